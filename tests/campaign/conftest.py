import pytest

import sparsebandit as sb
from tests.campaign.worlds import contents, save_ring


@pytest.fixture(scope="session")
def ring(tmp_path_factory):
    """The path of a basis on a ring of 120 nodes with the ids 1000, 1003, ..."""
    return save_ring(tmp_path_factory.mktemp("bases") / "ring.basis", [1000 + 3 * i for i in range(120)])


@pytest.fixture(params=["sqlite", "postgres"])
def path(request, tmp_path):
    """Where the test's ledger goes. Tests marked `file_only` have the first store alone."""
    return tmp_path / "c.db" if request.param == "sqlite" else request.getfixturevalue("postgres").new_url()


@pytest.fixture
def start(path, ring):
    return lambda basis=ring, **options: sb.Campaign.create(path, basis, **options)


@pytest.fixture
def tell(cli, path, tmp_path):
    """Tell a file with this text through the command line. A refusal must leave every byte as it was."""

    def run(text, *options, status=0):
        (tmp_path / "told.csv").write_text(text, encoding="utf-8")
        before = contents(path)
        result = cli("campaign", "tell", path, tmp_path / "told.csv", *options, status=status)
        assert status == 0 or contents(path) == before
        return result

    return run
