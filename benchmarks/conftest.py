"""Records each case's peak memory beside its times."""

import re
from contextlib import suppress
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def peak_memory(benchmark):
    """Linux lets a process reset its high-water mark. A case that measures a child sets its own figure."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    yield
    with suppress(OSError):
        kilobytes = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
        benchmark.extra_info.setdefault("peak_gb", round(kilobytes * 1024 / 1e9, 3))


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("figures")
    for case in config._benchmarksession.benchmarks:
        figures = ", ".join(f"{name}={value}" for name, value in case.extra_info.items())
        terminalreporter.line(f"{case.name}: {figures}")
