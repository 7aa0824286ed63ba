"""Fixtures shared by the tests and the benchmarks."""

import os
import signal
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.campaign.cluster import Cluster, find_programs


@pytest.fixture(scope="session")
def data():
    """The folder of real graphs. Without it a test skips, or fails where the data is required."""
    folder = Path(os.environ.get("SPARSEBANDIT_DATA", Path(__file__).parent / ".." / "shared" / "data"))
    if not folder.is_dir():
        give_up = pytest.fail if os.environ.get("SPARSEBANDIT_REQUIRE_DATA") else pytest.skip
        give_up("no real graphs here: set SPARSEBANDIT_DATA to their folder (see datasets/README.md)")
    return folder.resolve()


@pytest.fixture(scope="session")
def postgres():
    """A running server. Without its programs a test skips, or fails where PostgreSQL is required."""
    if not (programs := find_programs()) or not find_spec("psycopg"):
        give_up = pytest.fail if os.environ.get("SPARSEBANDIT_REQUIRE_POSTGRES") else pytest.skip
        give_up("the ledger is not tested on PostgreSQL: install its server, and the postgres extra")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PG")]:
            patch.delenv(name)  # so that no test reaches the user's own server
        cluster = Cluster(programs)
        usual = signal.signal(signal.SIGTERM, signal.default_int_handler)  # or it would outlive a time-out
        try:
            cluster.start()
            yield cluster
        finally:
            signal.signal(signal.SIGTERM, usual)
            cluster.remove()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep cached bases and downloads out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARSEBANDIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
