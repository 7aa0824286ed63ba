"""The examples of an earlier commit's README and guides, run unchanged on this checkout. See `earlier.py`."""

import os
import sysconfig

import pytest

from benchmarks.earlier import earlier_source, git
from tests.test_docs import fill_download_cache, run_examples

COMMIT = os.environ.get("EARLIER_COMMIT", "ec16f62")
PAGES = git("ls-tree", "-r", "--name-only", COMMIT, "README.md", "docs/guides").decode().split()


@pytest.mark.parametrize("page", PAGES)
def test_its_examples_still_run(page, data, pytestconfig, tmp_path, monkeypatch):
    text = (earlier_source(pytestconfig.cache) / page).read_text("utf-8")
    monkeypatch.setenv("SPARSEBANDIT_DATA", str(data))
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    fill_download_cache(data)
    assert all(printed.strip() for _, printed in run_examples(text, page))
