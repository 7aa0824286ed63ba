"""Blocks of vectors on the workers of a Dask cluster. Importing this needs the `dask` extra.

A panel is held as tiles of some rows each, which Dask can move and spill in little memory. A task on its
columns joins them first. No task changes what another reads, and the scheduler keeps the matrix, so Dask can
make again whatever a lost worker held.
"""

import pickle
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, partialmethod
from itertools import repeat
from operator import getitem
from typing import Any

import numpy as np
from distributed import get_worker
from numpy.typing import NDArray

from sparsebandit import __version__
from sparsebandit.cluster import Cluster, check_version, make_room
from sparsebandit.kernels.runtime.threads import thread_limit
from sparsebandit.resources import single_blas_thread
from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.arrays import PANEL, Block, Doubles, Panel
from sparsebandit.spectrum.blocks.problem import Problem, Space, Task
from sparsebandit.spectrum.columns import PIECE_ROWS, fix_signs

Future = Any
_MESSAGE = 8 << 20  # bytes of the matrix that travel at once
_ROW = 4 * PANEL  # bytes
_SETTING_UP = 125  # bytes for each entry of the matrix, while multigrid is built
_one_at_a_time = threading.Lock()  # a worker's threads share one task, so that it needs memory for only one


@dataclass(eq=False)
class _RemotePanel:
    place: int
    tiles: list[Future] = field(default_factory=list)


Remote = list[_RemotePanel]


class _Parcel:
    """Tells Dask the size of an object that holds arrays, by which it decides what to move and to spill."""

    def __init__(self, value: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        self.value, self._size = value, len(pickle.dumps(value, 5, buffer_callback=buffers.append))
        self._size += sum(buffer.raw().nbytes for buffer in buffers)

    def __sizeof__(self) -> int:
        return self._size

    def unwrap(self) -> Any:
        """For its only reader. A worker would otherwise keep a task's input for as long as the task."""
        return vars(self).pop("value")


class ClusterSpace(Space):
    """A block is a list of remote panels."""

    window = 1 << 30

    def __init__(self, cluster: Cluster, problem: Problem) -> None:
        self.n, self.nulls, self.rows = problem.n, problem.nulls, problem.rows
        self._cluster, self._cuts = cluster, _cuts(problem.n)
        cluster.await_workers()
        parts = problem.__getstate__()
        for name, array in parts.items():
            if isinstance(array, np.ndarray):
                messages = enumerate(np.array_split(array, -(-array.nbytes // _MESSAGE)))
                pieces = [cluster.submit(place, _Parcel(piece).unwrap) for place, piece in messages]
                parts[name] = cluster.submit(0, np.concatenate, pieces)
        self._problem = self._submit(0, _prepare, Problem, **parts)

    def new(self, panels: int, reserve: int = 0) -> Remote:
        return self.resized([], panels)

    def resized(self, block: Remote, panels: int) -> Remote:
        return block[:panels] + [_RemotePanel(place) for place in range(len(block), panels)]

    def prepare(self, task: Task, *arguments: Any) -> Future:
        return self._submit(0, _prepare, task, self._problem, *arguments)

    def _each(self, mode: str, task: Task, *each: Iterable[Any], **shared: Any) -> list[Any]:
        results = []
        for first, *others in zip(*each, strict=True):
            place, cuts = getattr(first, "place", 0), [] if mode == "read" else self._cuts
            arguments = self._parcels(place, [None if mode == "write" else first, *others])
            options = {name: self._parcels(place, value) for name, value in shared.items()}
            made = self._submit(place, _on_panel, task, cuts, self._problem, *arguments, **options)
            *tiles, result = self._split(place, made, len(cuts) + 1)
            if tiles:
                first.tiles = tiles
            results.append(result)
            del arguments, options, made, tiles
        return self._cluster.gather(results)

    read = partialmethod(_each, "read")
    update = partialmethod(_each, "update")
    write = partialmethod(_each, "write")

    def inner(self, left: Remote, right: Remote) -> Doubles:
        rows = enumerate(zip(_by_rows(left), _by_rows(right), strict=True))
        return np.sum(self._cluster.gather([self._submit(at, _inner, *pair) for at, pair in rows]), axis=0)

    def upper(self, block: Remote, known: int, shift: float | None) -> Doubles:
        right = block[known:]
        if shift is not None:
            right = self.new(len(right))
            self.write(Problem.multiply, right, block[known:], shift=shift)
        return self.inner(block, right)

    def combine(self, source: Remote, weights: Doubles, out: Remote, *, add: bool = False) -> None:
        rows = enumerate(zip(_by_rows(source), _by_rows(out) if add else repeat(()), strict=False))
        made = [
            self._split(place, self._submit(place, _combine, tiles, weights, old), len(out))
            for place, (tiles, old) in rows
        ]
        for panel, *tiles in zip(out, *made, strict=True):
            panel.tiles = tiles

    def in_graph_order(self, block: Remote, count: int, n_nodes: int) -> Iterator[NDArray[np.float32]]:
        """At least `count` columns with their signs fixed, a few rows at a time. Unsolved nodes get zeros."""
        cuts, block = _cuts(n_nodes), block[: max(arrays.panels_for(count), 1)]
        for panel in block:
            place = panel.place
            made = self._submit(place, _in_graph_order, self._problem, self._parcels(place, panel), cuts)
            panel.tiles = self._split(place, made, len(cuts))
        del made
        for tiles in _by_rows(block):
            yield np.hstack(self._cluster.gather(list(tiles)))

    def _parcels(self, place: int, value: Any) -> Any:
        """A task's argument, with parcels of its own for each panel in it."""
        if isinstance(value, _RemotePanel):
            return [self._cluster.submit(place, _Parcel, tile, key="parcel") for tile in value.tiles]
        return [self._parcels(place, item) for item in value] if isinstance(value, list) else value

    def _split(self, place: int, items: Future, count: int) -> list[Future]:
        return [self._cluster.submit(place, getitem, items, index, key="item") for index in range(count)]

    def _submit(self, place: int, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future:
        task = partial(_on_worker, function, __version__)
        return self._cluster.submit(place, task, *arguments, key=function.__name__.strip("_"), **options)


def _cuts(n: int) -> list[slice]:
    """They depend on n alone, so that the basis does not depend on the number of workers."""
    step = min(-(-n // 4), PIECE_ROWS)
    return [slice(first, min(first + step, n)) for first in range(0, n, step)]


def _by_rows(block: Remote) -> Iterator[tuple[Future, ...]]:
    """For each cut of the rows, its tile of each panel."""
    return zip(*(panel.tiles for panel in block), strict=True)


def _on_worker(function: Callable[..., Any], version: str, /, *arguments: Any, **options: Any) -> Any:
    check_version(version)
    with _one_at_a_time, thread_limit(get_worker().state.nthreads), single_blas_thread():
        return function(*arguments, **options)


def _opened(value: Any) -> Any:
    """A task's argument, with each panel's tiles joined."""
    if not isinstance(value, list):
        return value.value if isinstance(value, _Parcel) else value
    if not (value and isinstance(value[0], _Parcel)):
        return [_opened(item) for item in value]
    panel = arrays.new_block(1, sum(len(parcel.value) for parcel in value))[0]
    make_room(panel.nbytes)
    for cut, parcel in zip(_cuts(len(panel)), value, strict=True):
        panel[cut] = parcel.unwrap()
    return panel


def _prepare(make: Task, /, *arguments: Any, **options: Any) -> _Parcel:
    make_room(_SETTING_UP * len(arguments[0].value.columns) if arguments else 0)
    return _Parcel(make(*map(_opened, arguments), **options))


def _on_panel(
    task: Task, cuts: list[slice], matrix: _Parcel, first: Any, /, *others: Any, **shared: Any
) -> Any:
    """The tiles of the task's first panel, which None stands for if it is new, and then its result."""
    problem = matrix.value
    panel = arrays.new_block(1, problem.n)[0] if first is None else _opened(first)
    arguments, options = [*map(_opened, others)], {name: _opened(shared[name]) for name in shared}
    make_room(_ROW * problem.n)  # a task writes one new panel: its output, or a spare
    result = task(problem, panel, *arguments, **options)
    del arguments, options, problem.spares[:]
    return [*(panel[cut].copy() for cut in cuts), result]


def _stacked(tiles: Sequence[Panel]) -> Block:
    return np.stack(tiles, out=arrays.new_block(len(tiles), len(tiles[0])))


def _inner(left: Sequence[Panel], right: Sequence[Panel]) -> Doubles:
    return arrays.inner(_stacked(left), _stacked(right))


def _combine(source: Sequence[Panel], weights: Doubles, before: Sequence[Panel]) -> list[Panel]:
    out = _stacked(before) if before else arrays.new_block(weights.shape[1] // PANEL, len(source[0]))
    arrays.combine(_stacked(source), weights, out, add=bool(before))
    return [tile.copy() for tile in out]


def _in_graph_order(matrix: _Parcel, parcels: list[_Parcel], cuts: list[slice]) -> list[Panel]:
    out, panel = np.zeros((cuts[-1].stop, PANEL), dtype=np.float32), _opened(parcels)
    make_room(out.nbytes)
    out[matrix.value.rows] = panel
    del panel
    fix_signs(out)
    return [out[cut].copy() for cut in cuts]
