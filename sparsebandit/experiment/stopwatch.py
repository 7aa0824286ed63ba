"""A clock that stands still while numba compiles kernels or loads them from its cache."""

import threading
from functools import cache
from time import perf_counter
from typing import Any

from numba.core import event


class _Compiling(threading.local):
    depth = 0
    seconds = 0.0


_compiling = _Compiling()


class _Listener(event.Listener):
    """numba reports each entry to its compiler's lock, nested ones included, on the thread that enters."""

    def on_start(self, _: Any) -> None:
        _compiling.depth += 1
        if _compiling.depth == 1:
            _compiling.seconds -= perf_counter()

    def on_end(self, _: Any) -> None:
        if _compiling.depth == 1:
            _compiling.seconds += perf_counter()
        _compiling.depth = max(0, _compiling.depth - 1)


@cache
def _listen() -> None:
    event.register("numba:compiler_lock", _Listener())


def clock() -> float:
    """Seconds from an arbitrary start. Only readings on one thread can be compared."""
    _listen()
    return perf_counter() - _compiling.seconds
