"""Limits are read from a mock of the kernel's cgroup files."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from sparsebandit import resources


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(resources.os, "sched_getaffinity", lambda _: range(64), raising=False)

    def write(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.mark.parametrize("limited", ["", "pod/", "pod/job/"])
def test_a_limit_at_any_level_binds_under_v2(cgroups, limited):
    limits = {"memory.max": 9000, "memory.current": 5000, "cpu.max": "250000 100000"}
    limits["memory.stat"] = "anon 2000\nactive_file 1000\ninactive_file 2000"
    unlimited = {"pod/job/memory.max": "max", "pod/job/cpu.max": "max 100000"}
    cgroups("0::/pod/job", unlimited | {limited + name: text for name, text in limits.items()})
    assert (resources.available_memory(), resources.available_cores()) == (7000, 3)


def test_a_parent_binds_under_v1(cgroups):
    files = {
        "memory/slurm/memory.limit_in_bytes": 9000,
        "memory/slurm/memory.usage_in_bytes": 5000,
        "memory/slurm/memory.stat": "inactive_file 0\ntotal_inactive_file 500",
        "memory/slurm/job/memory.limit_in_bytes": 2**63 - 4096,
        "cpu/slurm/cpu.cfs_quota_us": 50_000,
        "cpu/slurm/cpu.cfs_period_us": 100_000,
        "cpu/slurm/job/cpu.cfs_quota_us": -1,
        "cpu/slurm/job/cpu.cfs_period_us": 100_000,
    }
    cgroups("4:memory:/slurm/job\n1:cpu,cpuacct:/slurm/job", files)
    assert (resources.available_memory(), resources.available_cores()) == (4500, 1)


def test_without_cgroups_the_machine_is_the_limit(cgroups):
    assert resources.available_cores() == 64 and resources.available_memory() > 1e7


def test_overlapping_blocks_give_blas_its_threads_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    entered, may_leave = threading.Event(), threading.Event()

    def other():
        with resources.single_blas_thread():
            entered.set()
            may_leave.wait()

    np.ones(2) @ np.ones(2)  # loads it
    with threadpool_limits(2, user_api="blas"):
        before, thread = threads(), threading.Thread(target=other)
        with resources.single_blas_thread():
            thread.start()
            entered.wait()
        during = threads()  # the block that began first has ended, and the other has not
        may_leave.set()
        thread.join()
        assert during <= {1} and threads() == before


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_fork_waits_until_the_limit_is_set_and_the_child_can_set_it_too():
    begun, finished = threading.Event(), threading.Event()

    def set_slowly():
        with resources._blas.lock:
            begun.set()
            time.sleep(0.2)
            finished.set()

    threading.Thread(target=set_slowly).start()
    begun.wait()
    if (child := os.fork()) == 0:
        signal.alarm(200)
        with resources.single_blas_thread():
            os._exit(not finished.is_set())
    assert os.waitpid(child, 0)[1] == 0
