import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import sparsebandit as sb
from sparsebandit import escaping
from sparsebandit.output import check_writable, whole_file


def test_imports_run_one_way():
    command = [Path(sysconfig.get_path("scripts")) / "lint-imports", "--no-cache"]
    result = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_help_loads_no_numerical_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sparsebandit", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numba", "numpy", "scipy", "matplotlib"}


@pytest.mark.parametrize("name", sb.__all__)
def test_every_public_name_is_there_and_documented(name):
    assert getattr(sb, name).__doc__
    reference = Path(__file__).parent.parent / "docs" / "reference" / "python.md"
    assert f"::: sparsebandit.{name}" in reference.read_text(encoding="utf-8").splitlines()


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(sb.InputError, match="No space"), whole_file(tmp_path / "out.csv") as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


@pytest.mark.parametrize("name", ["-", "/dev/fd/1", "new/", "x" * 300])
def test_what_cannot_be_a_file_is_refused(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(sb.InputError, match="cannot write"):
        check_writable(name)


@pytest.mark.parametrize("text", ["=1+1", "'=1", "''@x", " -a", "-5", "'-5", "\tx", "'plain", "+1", ""])
def test_cells_are_never_formulas_and_read_back(text):
    cell = escaping.for_cell(text)
    assert escaping.from_cell(cell) == text
    assert cell == "-5" or not cell.lstrip(" ").startswith(tuple("=+-@\t"))


def test_type_checkers_see_every_public_name():
    source = Path(sb.__file__).read_text("utf-8")
    assert sorted(re.findall(r"import \w+ as (\w+)", source)) == sorted(sb.__all__)
