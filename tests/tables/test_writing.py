"""The CSV that we write."""

import csv
import io
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest

import sparsebandit as sb
from sparsebandit import formats
from tests.formats.reference import edges_of, merged

AWKWARD = [
    *("=1+1", "+x", "-x", "-5", "@SUM(A1)", "'=x", "'", " =x", "\t=x", "<b>&amp;</b>", "$x$", "\x1b[31mred"),
    *(
        "#tag",
        "# remark",
        "%",
        "a,b",
        "a;b",
        "a|b",
        '"',
        'a"b',
        " pad ",
        "\xa0",
        "a\nb",
        "a\rb",
        "a\r\nb",
        "007",
    ),
]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_ids_that_we_write_stay_text_and_read_back(tmp_path):
    edges = [(u, v, 2.5) for u, v in pairwise(AWKWARD)]
    formats.write_csv(tmp_path / "g.csv.gz", ["source", "target", "weight"], edges)
    graph = sb.read_graph(tmp_path / "g.csv.gz")
    assert edges_of(graph) == merged(edges)
    for node in AWKWARD:
        formats.write_csv(tmp_path / "one.csv", ["node", "reward"], [(node, None)])
        assert formats.read_nodes(tmp_path / "one.csv", graph).tolist() == [node]
        with (tmp_path / "one.csv").open(newline="", encoding="utf-8") as file:
            cell = list(csv.reader(file))[1][0]
        assert cell == "-5" or not cell.lstrip().startswith(("=", "+", "-", "@"))


def test_a_terminal_gets_no_escapes_and_a_failure_no_file(tmp_path):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    formats.write_csv(screen := Terminal(), ["node", "x"], [("\x1b[2J", np.float64(-0.5)), (7, np.nan)])
    assert screen.getvalue() == "node,x\n\\x1b[2J,-0.5\n7,\n"
    with pytest.raises(ZeroDivisionError):
        formats.write_csv(tmp_path / "t.csv", ["x"], ([1 / x] for x in (1, 0)))
    assert not list(tmp_path.iterdir())


def test_writing_loads_no_heavy_library():
    code = "import sys; from sparsebandit.formats import write_csv; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "pyarrow", "numba", "scipy"} & set(loaded.split())


def test_excel_is_told_of_utf8_only_where_it_matters(tmp_path):
    formats.write_csv(tmp_path / "t.csv", ["node"], [("ann",)])
    assert (tmp_path / "t.csv").read_bytes() == b"node\nann\n"
    names = [*map("n{}".format, range(2500)), "Zoë", "北京"]
    formats.write_csv(tmp_path / "t.csv", ["node"], zip(names, strict=True))
    assert (tmp_path / "t.csv").read_text(encoding="utf-8") == "\n".join(["\ufeffnode", *names, ""])
    assert formats.read_nodes(tmp_path / "t.csv").tolist() == names


def test_ids_that_excel_took_for_another_encoding(tmp_path):
    graph = sb.Graph.from_edges([("Zoë", "北京")])
    (tmp_path / "r.csv").write_text(
        "node,reward\nZoë,1\n北京,2\n".encode().decode("cp1252"), encoding="utf-8"
    )
    assert sb.read_rewards(tmp_path / "r.csv", graph).tolist() == [1, 2]


def test_a_pipe_gets_utf8_whatever_the_locale(monkeypatch):
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252", newline=""))
    formats.write_csv(pipe, ["node"], [("北京",)])
    pipe.flush()
    assert pipe.buffer.getvalue().decode() == "node\n北京\n"
