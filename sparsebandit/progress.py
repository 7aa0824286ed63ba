"""Progress bars and remarks on standard error. The library is silent unless the command line asks."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from sparsebandit.advice import as_flags

_shown = ContextVar("progress_shown", default=False)
_said_compiling = threading.Event()


@contextmanager
def shown(on: bool = True) -> Iterator[None]:
    """Turn bars and remarks on (or off) within the block."""
    token = _shown.set(on)
    try:
        yield
    finally:
        _shown.reset(token)


@cache
def _bar_type() -> Any:
    from tqdm import tqdm

    class Bar(tqdm):
        # tqdm's own lock is shared with forked processes, and one killed while holding it hangs the rest.
        _lock = threading.RLock()
        monitor_interval = 0

    return Bar


def bar(description: str, total: float | None = None, unit: str = "it", **options: Any) -> Any:
    """A tqdm bar that appears on a terminal once the work has lasted half a second."""
    disable = None if _shown.get() else True
    return _bar_type()(
        desc=description, total=total, unit=unit, delay=0.5, leave=False, disable=disable, **options
    )


@contextmanager
def ticking(bar: Any) -> Iterator[None]:
    """Keep a bar's clock running through steps that report nothing."""
    ended = threading.Event()

    def tick() -> None:
        while not ended.wait(0.5):
            bar.update(0)

    thread = threading.Thread(target=tick, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def remark(text: str) -> None:
    """Tell the person at the command line something. Users' text in it must be escaped already."""
    if _shown.get():
        print(as_flags(text), file=sys.stderr, flush=True)


def compiling() -> None:
    """Explain the wait for numba, once in a process."""
    if _shown.get() and not _said_compiling.is_set():
        _said_compiling.set()
        remark("Compiling kernels for this machine. Later runs reuse them and start sooner.")


def caution(text: str) -> None:
    """Voice a doubt about the input: a remark on the command line, and a warning in Python."""
    if _shown.get():
        remark(text)
    else:
        warnings.warn(text, stacklevel=3)
