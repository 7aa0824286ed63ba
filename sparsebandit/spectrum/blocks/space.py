"""Where a solver's blocks of vectors live. A solver that sees only this runs on a cluster too."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sparsebandit.kernels.runtime.threads import split, thread_count, thread_limit
from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.arrays import Block, Doubles
from sparsebandit.spectrum.blocks.problem import Problem
from sparsebandit.spectrum.memory import NARROW_WINDOW, is_large, require_more

Task = Callable[..., Any]
"""Called where the vectors are, with the `Problem` first. It must give the same result each time."""
Panels = Any
"""A block of a space: a sequence of panels of 16 columns, whose slices are views."""


class Space(Protocol):
    """All work on a block is either on each panel alone, or on each row alone."""

    n: int
    nulls: int
    rows: NDArray[np.int32]
    window: int
    """The panels that `temporary` should be asked for at once."""

    def new(self, panels: int, reserve: int = 0) -> Panels:
        """A block to be written. `reserve` is the count of numbers that it may grow to."""

    def resized(self, block: Panels, panels: int) -> Panels:
        """The block with more panels. The old one may not be used again."""

    def temporary(self, panels: int) -> AbstractContextManager[Panels]:
        """A block to be written, and forgotten afterwards."""

    def prepare(self, task: Task, *arguments: Any) -> Any:
        """Run a task once, and keep its result to be a `shared` argument of others."""

    def read(self, task: Task, *each: Iterable[Any], **shared: Any) -> list[Any]:
        """As `map`: call `task(problem, each[0][i], each[1][i], ..., **shared)` for each i."""

    def update(self, task: Task, *each: Iterable[Any], **shared: Any) -> list[Any]:
        """As `read`, for a task that changes its panel of the first block."""

    def write(self, task: Task, *each: Iterable[Any], **shared: Any) -> list[Any]:
        """As `update`, for a task that does not read that panel."""

    def inner(self, left: Panels, right: Panels) -> Doubles:
        """left' right"""

    def combine(self, source: Panels, weights: Doubles, out: Panels, *, add: bool = False) -> None:
        """out = source weights, or += with `add`. The two may overlap."""


class LocalSpace:
    """Blocks are arrays in this process."""

    window = 1
    inner, combine = staticmethod(arrays.inner), staticmethod(arrays.combine)

    def __init__(self, problem: Problem) -> None:
        self.problem, self.n, self.nulls, self.rows = problem, problem.n, problem.nulls, problem.rows

    def new(self, panels: int, reserve: int = 0) -> Block:
        return arrays.new_block(panels, self.n, reserve)

    def resized(self, block: Block, panels: int) -> Block:
        if panels * block[0].nbytes > block.base.nbytes:  # type: ignore[union-attr]
            require_more((panels - len(block)) * block[0].nbytes)
        return arrays.resized(block, panels)

    @contextmanager
    def temporary(self, panels: int) -> Iterator[Block]:
        assert panels == 1
        with self.problem.spare() as panel:
            yield panel[None]

    def prepare(self, task: Task, *arguments: Any) -> Any:
        return task(self.problem, *arguments)

    def read(self, task: Task, *each: Iterable[Any], **shared: Any) -> list[Any]:
        """Threads take a panel each, unless they had better share one panel's place in the cache."""
        calls, threads = list(enumerate(zip(*each, strict=True))), thread_count()
        apart = self.problem.is_banded or "precondition" in shared  # a preconditioner runs on one thread
        lanes = min(len(calls), threads, NARROW_WINDOW if is_large(self.n) else threads) if apart else 1
        results: list[Any] = [None] * len(calls)
        waiting = reversed(calls)  # the last panels take longest

        def work(*_: int) -> None:
            try:
                with thread_limit(threads // max(lanes, 1)):
                    for place, arguments in waiting:
                        results[place] = task(self.problem, *arguments, **shared)
            except KeyboardInterrupt:
                self.problem.cancelled[0] = True
                raise

        split(work, lanes)
        return results

    update = write = read
