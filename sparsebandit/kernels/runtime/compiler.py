"""How every kernel is compiled and cached."""

import gc
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, event
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from sparsebandit import progress

# Enough to vectorise sums, without the flags that make isnan and isinf false.
FASTMATH = {"reassoc", "contract", "arcp", "nsz"}

_ROOT = Path(__file__).parents[3]
_IMPORT = re.compile(r"^from (sparsebandit[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_COMPILES = re.compile(r"^(from|import) (numba|sparsebandit\.kernels\.runtime)", re.MULTILINE)


@cache
def _source(module: str) -> str:
    """The text of a module of the package, or "" for a name that is not one."""
    path = _ROOT.joinpath(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return path.read_text(encoding="utf-8") if path.is_file() else ""


@cache
def _imports(module: str) -> list[str]:
    """The modules of the package that may give this one compiled code or a CONSTANT, which numba inlines."""
    found = []
    for parent, names in _IMPORT.findall(_source(module)):
        for name in re.findall(r"\w+", re.sub(r" as \w+|#.*", "", names)):
            origin = f"{parent}.{name}" if _source(f"{parent}.{name}") else parent
            if (
                name.isupper()
                or origin.startswith("sparsebandit.kernels")
                or _COMPILES.search(_source(origin))
            ):
                found.append(origin)
    return found


@cache
def source_digest(module: str) -> str:
    """A hash of a module's source and of every module that its kernels may reach through imports."""
    reached, unread = set(), [module]
    while unread:
        if (name := unread.pop()) not in reached:
            reached.add(name)
            unread += _imports(name)
    return hashlib.sha256("".join(map(_source, sorted(reached))).encode()).hexdigest()[:12]


class _Cache(caching.FunctionCache):
    """Before it loads a kernel, numba imports all of its compiler. That takes 20 MB, and a fifth of a short
    command (benchmarks/test_start_up.py). Compiled code needs only the runtime."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return super().load_overload(sig, target_context.subtarget(refresh=lambda: None))


def _compiler(fastmath: set[str] | bool) -> Callable[[Callable[..., Any]], Any]:
    def compile_lazily(function: Callable[..., Any]) -> Any:
        options: dict[str, Any] = {"nogil": True, "fastmath": fastmath, "error_model": "numpy"}
        options["no_cfunc_wrapper"] = True  # only passing a kernel as a C function pointer would need it
        # numba notices a change only in the kernel's own file, though cached code includes its callees and
        # their constants. It names cache files after the function, so this name makes stale ones unreachable.
        function.__qualname__ += f"_{source_digest(function.__module__)}"
        compiled: Any = numba.njit(**options)(function)
        with suppress(RuntimeError):  # numba found no writable folder for its cache
            compiled._cache = _Cache(function)  # noqa: SLF001
        return compiled

    return compile_lazily


kernel = _compiler(FASTMATH)
"""Decorator: serial, free of the GIL, vectorised and cached on disk. `threads.split` runs it in parallel."""

strict_kernel = _compiler(False)
"""As `kernel`, with floating-point operations in the order written."""

inner: Any = register_jitable(fastmath=FASTMATH, error_model="numpy", _nrt=False, forceinline=True)
"""Decorator for a function that only kernels call, and that neither makes nor returns an array.

It counts no references and is always inlined: passing a tuple of arrays would cost as much as a tile's work.
"""

strict_inner: Any = register_jitable(fastmath=False, error_model="numpy", _nrt=False)
"""As `inner`, not inlined, and with floating-point operations in the order written."""


class _Compilations(event.Listener):
    """Announces that a kernel is being compiled, and pauses the garbage collector meanwhile.

    Collections would take an eighth of the time. numba sends these events under its lock, one within another
    for callees, and not when it loads cached code.
    """

    def __init__(self) -> None:
        self._paused: list[bool] = []

    def on_start(self, started: Any) -> None:
        ours = str(started.data["dispatcher"].py_func.__module__).startswith("sparsebandit.")
        if ours:
            progress.compiling()
        self._paused.append(ours and gc.isenabled())
        if ours:
            gc.disable()

    def on_end(self, ended: Any) -> None:
        if self._paused and self._paused.pop():
            gc.enable()


event.register("numba:compile", _Compilations())
