"""Times a block, less what numba spends in it on compiling kernels or loading them from its cache."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from numba.core import event


class Stopwatch(event.Listener):
    """numba reports each entry to its compiler's lock, from every thread, nested entries included."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._thread = threading.get_ident()
        self._depth = 0

    def on_start(self, _: Any) -> None:
        if threading.get_ident() == self._thread:
            self._depth += 1
            if self._depth == 1:
                self.seconds += perf_counter()

    def on_end(self, _: Any) -> None:
        if threading.get_ident() == self._thread:
            self._depth -= 1
            if self._depth == 0:
                self.seconds -= perf_counter()


@contextmanager
def stopwatch() -> Iterator[Stopwatch]:
    """Its `seconds` can be read once the block has ended."""
    watch = Stopwatch()
    with event.install_listener("numba:compiler_lock", watch):
        watch.seconds -= perf_counter()
        yield watch
        watch.seconds += perf_counter()
