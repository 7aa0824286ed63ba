"""Blocks of vectors on the workers of a Dask cluster. Importing this needs the `dask` extra.

A panel is held whole for work on its columns, and in tiles for work on its rows. No task changes what another
reads, and the scheduler keeps the matrix, so Dask can make again whatever a lost worker held.
"""

import pickle
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, partialmethod
from operator import getitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit import __version__
from sparsebandit.cluster import Cluster, check_version, make_room, worker_threads
from sparsebandit.kernels.runtime.threads import thread_limit
from sparsebandit.resources import single_blas_thread
from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.arrays import PANEL, Block, Doubles, Panel
from sparsebandit.spectrum.blocks.problem import Problem
from sparsebandit.spectrum.blocks.space import Space, Task
from sparsebandit.spectrum.columns import PIECE_ROWS, fix_signs

Future = Any
_MESSAGE = 8 << 20  # bytes of the matrix that travel at once
_ROOM = 2 * 4 * PANEL  # bytes a row: a task writes two panels, and the next may read as much from disk
_SETTING_UP = 125  # bytes for each entry of the matrix, while multigrid is built
_one_at_a_time = threading.Lock()  # a worker's threads share one task, so that it needs memory for only one


@dataclass(eq=False)
class _RemotePanel:
    """Futures of its consecutive rows: one for the whole, or one for each tile."""

    place: int
    pieces: list[Future] = field(default_factory=list)


Remote = list[_RemotePanel]


class _Prepared:
    """Tells Dask the size of an object that holds arrays, by which it decides what to move and to spill."""

    def __init__(self, value: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        self.value, self._size = value, len(pickle.dumps(value, 5, buffer_callback=buffers.append))
        self._size += sum(buffer.raw().nbytes for buffer in buffers)

    def __sizeof__(self) -> int:
        return self._size


class _Parcel:
    """Part of the matrix, as a task. A worker keeps the tasks that it ran, so this lets go of its data."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._contents = [array]

    def unwrap(self) -> NDArray[Any]:
        return self._contents.pop()


class ClusterSpace(Space):
    """A block is a list of remote panels."""

    window = 1 << 30

    def __init__(self, cluster: Cluster, problem: Problem) -> None:
        self.n, self.nulls, self.rows = problem.n, problem.nulls, problem.rows
        self._cluster, self._cuts = cluster, _cuts(problem.n)
        cluster.await_workers()
        parts = problem.parts()
        for name, array in parts.items():
            if isinstance(array, np.ndarray):
                messages = np.array_split(array, -(-array.nbytes // _MESSAGE))
                pieces = [
                    cluster.submit(place, _Parcel(piece).unwrap) for place, piece in enumerate(messages)
                ]
                parts[name] = cluster.submit(0, np.concatenate, pieces)
        self._problem = self._submit(0, _prepare, Problem, **parts)

    def new(self, panels: int, reserve: int = 0) -> Remote:
        return self.resized([], panels)

    def resized(self, block: Remote, panels: int) -> Remote:
        return block[:panels] + [_RemotePanel(place) for place in range(len(block), panels)]

    def prepare(self, task: Task, *arguments: Any) -> Future:
        return self._submit(0, _prepare, task, self._problem, *arguments)

    def _each(self, mode: str, task: Task, *each: Iterable[Any], **shared: Any) -> list[Any]:
        shared = {name: self._whole(value) for name, value in shared.items()}
        results = []
        for first, *others in zip(*each, strict=True):
            place, arguments = getattr(first, "place", 0), [self._whole(other) for other in others]
            if mode == "read":
                results.append(
                    self._submit(place, _read, task, self._problem, self._whole(first), *arguments, **shared)
                )
                continue
            # Only this task sees the copy. Once it is made, the worker need not hold the old panel too.
            copy = self._submit(place, _joined, first.pieces, self.n) if mode == "update" else None
            both = self._submit(place, _write, task, self._problem, copy, *arguments, **shared)
            first.pieces = [self._submit(place, getitem, both, 0)]
            results.append(self._cluster.submit(place, getitem, both, 1))
            del both, copy
        return self._cluster.gather(results)

    read = partialmethod(_each, "read")
    update = partialmethod(_each, "update")
    write = partialmethod(_each, "write")

    def inner(self, left: Remote, right: Remote) -> Doubles:
        rows = zip(self._tiles(left), self._tiles(right), strict=True)
        sums = [self._submit(place, _inner, *pair) for place, pair in enumerate(rows)]
        return np.sum(self._cluster.gather(sums), axis=0)

    def upper(self, block: Remote, known: int, shift: float | None) -> Doubles:
        right = block[known:]
        if shift is not None:
            right = self.new(len(right))
            self.write(Problem.multiply, right, block[known:], shift=shift)
        return self.inner(block, right)

    def combine(self, source: Remote, weights: Doubles, out: Remote, *, add: bool = False) -> None:
        before = self._tiles(out) if add else [()] * len(self._cuts)
        rows = enumerate(zip(self._tiles(source), before, strict=True))
        made = [self._submit(place, _combine, tiles, weights, old) for place, (tiles, old) in rows]
        for column, panel in enumerate(out):
            panel.pieces = [
                self._cluster.submit(place, getitem, some, column) for place, some in enumerate(made)
            ]

    def in_graph_order(self, block: Remote, count: int, n_nodes: int) -> Iterator[NDArray[np.float32]]:
        """At least `count` columns with their signs fixed, a few rows at a time. Unsolved nodes get zeros."""
        cuts, block = _cuts(n_nodes), block[: max(arrays.panels_for(count), 1)]
        for panel in block:
            pieces, panel.pieces = panel.pieces, []
            whole = self._submit(panel.place, _in_graph_order, self._problem, pieces, n_nodes)
            panel.pieces = [self._submit(panel.place, _tile, whole, cut) for cut in cuts]
            del whole, pieces
        for place in range(len(cuts)):
            yield np.hstack(self._cluster.gather([panel.pieces[place] for panel in block]))

    def _whole(self, value: Any) -> Any:
        """A task's argument, with a future for each panel in it."""
        if isinstance(value, list):
            return [self._whole(item) for item in value]
        if not isinstance(value, _RemotePanel):
            return value
        if len(value.pieces) > 1:
            value.pieces = [self._submit(value.place, _joined, value.pieces, self.n)]
        return value.pieces[0]

    def _tiles(self, block: Remote) -> list[tuple[Future, ...]]:
        """For each cut of the rows, its tile of each panel."""
        for panel in block:
            if len(panel.pieces) < len(self._cuts):
                panel.pieces = [self._submit(panel.place, _tile, panel.pieces[0], cut) for cut in self._cuts]
        return list(zip(*(panel.pieces for panel in block), strict=True))

    def _submit(self, place: int, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future:
        task = partial(_on_worker, function, __version__, _ROOM * self.n)
        return self._cluster.submit(place, task, *arguments, key=function.__name__.strip("_"), **options)


def _cuts(n: int) -> list[slice]:
    """They depend on n alone, so that the basis does not depend on the number of workers."""
    step = min(-(-n // 4), PIECE_ROWS)
    return [slice(first, first + step) for first in range(0, n, step)]


def _on_worker(
    function: Callable[..., Any], version: str, room: int, /, *arguments: Any, **options: Any
) -> Any:
    def plain(value: Any) -> Any:
        return value.value if isinstance(value, _Prepared) else value

    check_version(version)
    with _one_at_a_time, thread_limit(worker_threads()), single_blas_thread():
        make_room(room)
        result = function(*map(plain, arguments), **{name: plain(value) for name, value in options.items()})
        make_room(room)
    return result


def _prepare(make: Task, /, *arguments: Any, **options: Any) -> _Prepared:
    make_room(_SETTING_UP * sum(len(one.columns) for one in arguments if isinstance(one, Problem)))
    return _Prepared(make(*arguments, **options))


def _read(task: Task, problem: Problem, /, *arguments: Any, **shared: Any) -> Any:
    try:
        return task(problem, *arguments, **shared)
    finally:
        problem.spares.clear()


def _write(
    task: Task, problem: Problem, copy: Panel | None, /, *arguments: Any, **shared: Any
) -> tuple[Panel, Any]:
    panel = arrays.new_block(1, problem.n)[0] if copy is None else np.require(copy, requirements="W")
    return panel, _read(task, problem, panel, *arguments, **shared)


def _joined(pieces: list[Panel], n: int) -> Panel:
    return np.concatenate(pieces, out=arrays.new_block(1, n)[0])


def _tile(panel: Panel, cut: slice) -> Panel:
    return panel[cut].copy()


def _stacked(tiles: Sequence[Panel]) -> Block:
    return np.stack(tiles, out=arrays.new_block(len(tiles), len(tiles[0])))


def _inner(left: Sequence[Panel], right: Sequence[Panel]) -> Doubles:
    return arrays.inner(_stacked(left), _stacked(right))


def _combine(source: Sequence[Panel], weights: Doubles, before: Sequence[Panel]) -> list[Panel]:
    out = _stacked(before) if before else arrays.new_block(weights.shape[1] // PANEL, len(source[0]))
    arrays.combine(_stacked(source), weights, out, add=bool(before))
    return [tile.copy() for tile in out]


def _in_graph_order(problem: Problem, pieces: list[Panel], n_nodes: int) -> Panel:
    out, first = np.zeros((n_nodes, PANEL), dtype=np.float32), 0
    for piece in pieces:
        out[problem.rows[first : first + len(piece)]] = piece
        first += len(piece)
    fix_signs(out)
    return out
