"""On a first run, compile the policies' kernels in other processes while this one solves for the basis.

numba compiles on one core, under a lock. Each child plays a few steps on a tiny graph, which leaves the
kernels in numba's cache on disk. A child that fails costs only time: its kernels are compiled here instead.
This is here to keep a first run within the limit of benchmarks/test_first_run.py.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from numba.core import event

from sparsebandit.resources import available_cores, available_memory

_INDEXED_NODES = 50_000  # from about here, a run searches through an index
_SPARE_BYTES = 2_000_000_000  # each child takes about 300 MB, which the eigensolver must not miss


class _Children(event.Listener):
    """Starts them when a kernel first misses the cache, and waits for them once a policy's kernel does."""

    def __init__(self, jobs: list[str]) -> None:
        self._jobs = jobs
        self.processes: list[subprocess.Popen[bytes]] = []

    def on_start(self, compiling: Any) -> None:
        kernel = compiling.data["dispatcher"]
        module = str(kernel.py_func.__module__)
        if not module.startswith("sparsebandit.") or not kernel.stats.cache_path:
            return
        jobs, self._jobs = self._jobs, []
        if jobs and available_cores() > 1 and available_memory() > _SPARE_BYTES:
            with suppress(OSError):
                self.processes.extend(map(_start, jobs))
        if not module.startswith("sparsebandit.spectrum."):
            for process in self.processes:
                process.wait()

    def on_end(self, compiled: Any) -> None:
        pass


def _start(job: str) -> subprocess.Popen[bytes]:
    """With this process's own search path, so that the child compiles this very copy of the package."""
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    command, quiet = [sys.executable, "-P", "-m", __name__, job], subprocess.DEVNULL
    return subprocess.Popen(command, env=env, stdin=quiet, stdout=quiet, stderr=quiet)


@contextmanager
def compiling_ahead(n_nodes: int) -> Iterator[None]:
    """For a block that will play a policy on so many nodes. With a full cache, nothing is started."""
    children = _Children(["index" if n_nodes >= _INDEXED_NODES else "scan", "model"])
    try:
        with event.install_listener("numba:compile", children):
            yield
    finally:
        for process in children.processes:
            process.kill()
            process.wait()


def exercise(job: str) -> None:
    """Call the default model's kernels, or those of one kind of search."""
    sb = import_module("sparsebandit")
    basis = sb.embed(sb.Graph.from_edges([(i, i // 2) for i in range(1, 300)]), 20)
    if job == "model":
        policy = sb.SpectralTS(basis)
        for step in range(40):
            policy.update(policy.select(), step % 7)
    else:
        policy = sb.SpectralTS(basis, model=sb.PaperModel(), search=job, repeat=False)
        for _ in range(40):
            policy.select()


if __name__ == "__main__":
    exercise(sys.argv[1])
