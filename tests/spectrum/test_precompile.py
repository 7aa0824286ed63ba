"""The children that compile a policy's kernels on a first run."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from numba.core import event

from sparsebandit.cli import precompile


def miss(module, cache_path="folder"):
    """What numba announces when a kernel is not in its cache."""
    kernel = SimpleNamespace(
        py_func=SimpleNamespace(__module__=module), stats=SimpleNamespace(cache_path=cache_path)
    )
    with event.trigger_event("numba:compile", data={"dispatcher": kernel}):
        pass


@pytest.fixture
def children(monkeypatch):
    """Each lives until its input is closed."""
    started = {}

    def start(job):
        started[job] = subprocess.Popen(
            [sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE
        )
        return started[job]

    monkeypatch.setattr(precompile, "_start", start)
    monkeypatch.setattr(precompile, "available_cores", lambda: 2)
    monkeypatch.setattr(precompile, "_SPARE_BYTES", 0)
    return started


def test_they_start_at_the_first_miss_and_never_outlive_the_command(children):
    with precompile.compiling_ahead(10**6):
        miss("users_own")
        miss("sparsebandit.spectrum.solvers.factor", cache_path=None)
        assert not children
        miss("sparsebandit.spectrum.solvers.factor")
        assert {job: child.poll() for job, child in children.items()} == {"index": None, "model": None}
    assert all(child.returncode for child in children.values())


def test_a_policys_kernel_waits_for_them(children):
    with precompile.compiling_ahead(100):
        miss("sparsebandit.spectrum.solvers.factor")
        for child in children.values():
            child.stdin.close()
        miss("sparsebandit.kernels.search.full_scan")
        assert {job: child.returncode for job, child in children.items()} == {"scan": 0, "model": 0}


@pytest.mark.parametrize("job", ["scan", "index"])
def test_each_search_can_be_exercised(job):
    """A child's failure is silent, so a renamed argument would otherwise only slow the first run."""
    precompile.exercise(job)


def test_a_real_child_succeeds():
    assert precompile._start("model").wait() == 0
