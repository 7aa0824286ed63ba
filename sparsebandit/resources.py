"""The memory, cores and cache that this process may use, and a limit on BLAS that its threads can share.

psutil knows no container's limits, and `joblib.cpu_count` misses those of a nested group, as under Slurm.
"""

import ctypes
import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

# For cgroups v2 and v1: the limit, the use, and the prefix in memory.stat of totals that include children.
_MEMORY_FILES = [
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
]
_CPU_FILES = [("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")]


def cache_folder(name: str) -> Path:
    """The folder `name` in the one cache root. It need not exist."""
    import platformdirs

    root = os.environ.get("SPARSEBANDIT_CACHE") or platformdirs.user_cache_dir("sparsebandit")
    return Path(root, name).expanduser()


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's group and of every group above it, since a limit on any of them binds.

    A container often has its own group mounted as the root, and then only that folder exists.
    """
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text(errors="surrogateescape").splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                root = _CGROUPS / controller if controllers else _CGROUPS
                yield from (root / folder for folder in (group, *group.parents))


def available_memory() -> int:
    """Free bytes, within the limits of this process and of its container."""
    import psutil

    free = [psutil.virtual_memory().available]
    for group in _cgroups("memory"):
        for limit, used, prefix in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # no such file, or "max"
                free.append(int((group / limit).read_text()))
                counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                cache = sum(int(counts.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
                free[-1] -= int((group / used).read_text()) - cache  # the kernel gives cached files back
    process = psutil.Process()
    for limit, used in (("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")):
        if hasattr(psutil, limit) and (most := process.rlimit(getattr(psutil, limit))[0]) > 0:
            free.append(most - getattr(process.memory_info(), used))
    return max(int(min(free)), 0)


def release_freed_memory() -> None:
    """glibc keeps freed arrays of up to 32 MB for reuse, though a far larger allocation cannot use them."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def available_cores() -> int:
    """Cores, within this process's affinity and its container's quota of CPU time."""
    cores = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _cgroups("cpu"):
        for names in _CPU_FILES:
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join((group / name).read_text() for name in names).split())
                if quota > 0:
                    cores.append(math.ceil(quota / period))
    return min(cores)


@lru_cache(maxsize=1)
def _blas_libraries(modules: int) -> Any:
    """Finding them takes milliseconds. Only an import loads one, so the count of `modules` is the key."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """The limit is for the whole process, so the last block to end lifts it, whichever thread began it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.blocks: list[int] = []  # the thread of each
        self.limited: list[tuple[Any, int]] = []  # libraries, and the threads that they had

    def after_fork(self) -> None:
        """The child has only the forking thread."""
        self.lock.release()
        self.blocks = [thread for thread in self.blocks if thread == threading.get_ident()]


_blas = _BlasLimit()
if hasattr(os, "register_at_fork"):
    # A fork waits for the lock: OpenBLAS holds one of its own while it is set, which no child could release.
    os.register_at_fork(
        before=_blas.lock.acquire, after_in_parent=_blas.lock.release, after_in_child=_blas.after_fork
    )


def _set_threads(library: Any, threads: int) -> None:
    library.set_num_threads(threads)
    if hasattr(library, "clear_controlling_thread"):  # else threadpoolctl would ignore every other thread
        library.clear_controlling_thread()


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Keep BLAS to one thread within the block. Under `threadpool_limits`, one thread's exit would lift
    another's limit, and change its results."""
    own: list[tuple[Any, int]] = []  # under OpenMP, each thread has its own limit
    with _blas.lock:
        for library in _blas_libraries(len(sys.modules)).lib_controllers:
            if (threads := library.num_threads) != 1:
                is_own = getattr(library, "threading_layer", None) == "openmp"
                (own if is_own else _blas.limited).append((library, threads))
                _set_threads(library, 1)
        _blas.blocks.append(threading.get_ident())
    try:
        yield
    finally:
        with _blas.lock:
            _blas.blocks.remove(threading.get_ident())
            if not _blas.blocks:
                own, _blas.limited = own + _blas.limited, []
            for library, threads in own:
                _set_threads(library, threads)
