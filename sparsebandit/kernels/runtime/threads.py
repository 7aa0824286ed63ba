"""Runs a serial kernel on several threads.

numba's own `parallel=True` is not used: its OpenMP layer dies after a fork, its workqueue layer aborts
when two threads call it, and both spin against BLAS's threads. Kernels release the GIL instead, and a
plain pool runs them. `NUMBA_NUM_THREADS` and `numba.set_num_threads` set the number of threads.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import numba

from sparsebandit.resources import available_cores

Result = TypeVar("Result")

_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process id, since a forked child inherits the pool without its threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="sparsebandit")


@cache
def _most_threads(process: int) -> int:
    """numba's own default knows the affinity, but not a container's quota."""
    configured = int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    return configured if "NUMBA_NUM_THREADS" in os.environ else min(configured, available_cores())


def thread_count() -> int:
    if (limit := _limit.get()) is not None:
        return limit
    try:
        numba.threading_layer()
    except ValueError:
        # Nobody has called `set_num_threads`. Asking numba would start its own threads, and that fixes
        # multiprocessing's start method for the whole program.
        return _most_threads(os.getpid())
    return min(int(numba.get_num_threads()), _most_threads(os.getpid()))


@contextmanager
def thread_limit(threads: int) -> Iterator[None]:
    """Kernels that the calling thread starts within the block run on this many threads."""
    token = _limit.set(threads)
    try:
        yield
    finally:
        _limit.reset(token)


def split(worker: Callable[..., Result], size: int, *arguments: Any, grain: int = 1) -> list[Result]:
    """Call `worker(start, stop, *arguments)` on consecutive slices of `range(size)`, one per thread.

    No slice is shorter than `grain`: handing work to a thread costs some tens of microseconds.
    The results come in the order of the slices.
    """
    parts = 1 if size < 2 * grain else min(thread_count(), size // grain)
    if parts == 1:
        return [worker(0, size, *arguments)]
    cuts = [size * part // parts for part in range(parts + 1)]
    pool = _pool(os.getpid())
    others = [  # in the caller's context, which says whether to show progress
        pool.submit(copy_context().run, worker, cuts[part], cuts[part + 1], *arguments)
        for part in range(1, parts)
    ]
    try:
        results = [worker(0, cuts[1], *arguments)]
        for part, other in enumerate(others, 1):  # a worker may itself split, and find the pool busy
            results.append(
                worker(cuts[part], cuts[part + 1], *arguments) if other.cancel() else other.result()
            )
        return results
    finally:
        wait([other for other in others if not other.cancel()])
