"""Where a solver's blocks of vectors live. A solver that sees only this runs on a cluster too."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from sparsebandit.kernels.runtime.threads import split, thread_count, thread_limit
from sparsebandit.spectrum.blocks import arrays, sparse_kernels
from sparsebandit.spectrum.blocks.arrays import GRAIN, PANEL, Doubles
from sparsebandit.spectrum.blocks.problem import Problem
from sparsebandit.spectrum.memory import NARROW_WINDOW, is_large, require_more

Task = Callable[..., Any]
"""Called where the vectors are, with the `Problem` first. It must give the same result each time."""
Panels = Any
"""A block of a space: a sequence of panels of 16 columns, whose slices are views."""


class Space:
    """Blocks as arrays in this process. All work on one is on each panel alone, or on each row alone."""

    window = NARROW_WINDOW
    """The panels that a solver should work on at once, if the graph is large."""
    inner: Callable[..., Doubles] = staticmethod(arrays.inner)
    combine: Callable[..., None] = staticmethod(arrays.combine)

    def __init__(self, problem: Problem) -> None:
        self.problem, self.n, self.nulls, self.rows = problem, problem.n, problem.nulls, problem.rows

    def new(self, panels: int, reserve: int = 0) -> Panels:
        """A block to be written. `reserve` is the count of numbers that it may grow to."""
        return arrays.new_block(panels, self.n, reserve)

    def resized(self, block: Panels, panels: int) -> Panels:
        """The block with more panels or, at the very end, with fewer. The old one may not be used again."""
        self.problem.spares.extend(block[panels:])
        if panels * block[0].nbytes > block.base.nbytes:
            require_more((panels - len(block)) * block[0].nbytes)
        return arrays.resized(block, panels)

    def prepare(self, task: Task, *arguments: Any) -> Any:
        """Run a task once, and keep its result to be a `shared` argument of others."""
        return task(self.problem, *arguments)

    def read(self, task: Task, *each: Iterable[Any], **shared: Any) -> list[Any]:
        """As `map`: call `task(problem, each[0][i], each[1][i], ..., **shared)` for each i.

        Threads take a panel each, unless they had better share one panel's place in the cache.
        """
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

    update = read
    """For a task that changes its panel of the first block."""
    write = read
    """For a task that changes that panel without reading it."""

    def upper(self, block: Panels, known: int, shift: float | None) -> Doubles:
        """The upper triangle of block' (M - shift) block, or else of block' block, past `known` panels.

        The product with M is made a few rows at a time, so that it takes no memory.
        """

        def add(start: int, stop: int, out: Doubles) -> None:
            product, factors = arrays.new_block(1, GRAIN), arrays.factors(np.float64, 1, -(shift or 0), 0)
            for first in range(start, stop, GRAIN):
                rows = first, min(first + GRAIN, stop)
                for end, sums in enumerate(out, known + 1):
                    x = block[end - 1]
                    if shift is not None:
                        sparse_kernels.multiply(*rows, self.problem.exact, factors, x, x, product[0], first)
                    right = (x[None], 0) if shift is None else (product, first)
                    arrays.add_inner(*rows, block[:end], *right, sums[None, : end * PANEL])

        shape = len(block) - known, len(block) * PANEL, PANEL
        return np.hstack(list(arrays.summed(add, shape, self.n, shape[0] * len(block))))
