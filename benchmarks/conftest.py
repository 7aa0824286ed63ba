"""Records each case's peak memory beside its times."""

import pytest

from benchmarks.earlier import ROOT, Worker, earlier_source
from benchmarks.memory import peak_bytes, reset_peak
from benchmarks.tasks import Tasks


@pytest.fixture(scope="session")
def tasks(data, pytestconfig):
    return Tasks(data, pytestconfig.cache.mkdir("bases"))


@pytest.fixture(scope="session")
def workers(pytestconfig):
    now, earlier = Worker(ROOT), Worker(earlier_source(pytestconfig.cache))
    with now.process, earlier.process:
        yield now, earlier


@pytest.fixture(autouse=True)
def peak_memory(benchmark):
    """A case that measures a child sets its own figure."""
    reset_peak()
    yield
    benchmark.extra_info.setdefault("peak_gb", round(peak_bytes() / 1e9, 3))


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("figures")
    for case in config._benchmarksession.benchmarks:
        figures = ", ".join(f"{name}={value}" for name, value in case.extra_info.items())
        terminalreporter.line(f"{case.name}: {figures}")
