"""One message serves Python callers and the command line."""

import ast
import re
from pathlib import Path

import networkx as nx
import pytest

import sparsebandit as sb
from sparsebandit.advice import as_flags, type_name


@pytest.mark.parametrize(
    ("argument", "flag"),
    [
        ("`id_column=`", "--id-column"),
        ("`unweighted=True`", "--unweighted"),
        ("`header=False`", "--no-header"),
        ("`decimal='comma'`", "--decimal comma"),
        ("`weight='edge weight'`", "--weight 'edge weight'"),
        ("`columns=['lat', 'lon']`", "--columns lat,lon"),
        ("`k=20`", "-k 20"),
        ("`ratings=FILE`", "--ratings FILE"),
        ("`adjacency != 0`", "`adjacency != 0`"),
    ],
)
def test_arguments_become_flags(argument, flag):
    assert as_flags(f"Pass {argument}.") == f"Pass {flag}."


def test_one_fault_gets_the_advice_of_each_caller(cli, tmp_path):
    (tmp_path / "g.csv").write_text("1,2,-1\n")
    with pytest.raises(sb.InputError, match="pass `unweighted=True` to"):
        sb.read_graph(tmp_path / "g.csv")
    assert "pass --unweighted to" in cli("info", tmp_path / "g.csv", status=2).stderr


def test_a_declaration_becomes_a_flag_for_each_column():
    assert as_flags("`roles={'a b': 'note', 3: 'id'}`") == "--role 'a b=note' --role 3=id"


def test_advice_names_only_options_that_the_command_has(cli, tmp_path):
    (tmp_path / "p.csv").write_text("id,x\na,1\nb,2,3\n")
    said = cli("build", "points", tmp_path / "p.csv", "-o", tmp_path / "e.csv", status=2).stderr
    assert "--delimiter" in said and "--format" not in said and "--table-" not in said


def test_only_a_possible_similarity_is_proposed_as_the_weight(cli, tmp_path):
    (tmp_path / "g.csv").write_text(
        "u,v,edge_key,km,fusion,combined_score\n1,2,7,1.5,0,150\n2,3,8,2.5,9,900\n"
    )
    assert "pass --weight 'combined_score'." in cli("info", tmp_path / "g.csv").stderr
    assert sb.read_graph(tmp_path / "g.csv").summary()["unused_weights"] == ["combined_score", "fusion"]
    assert "150 to 900" in cli("info", tmp_path / "g.csv", "--role", "combined_score=weight").stdout


def test_types_are_named_with_their_library():
    assert (type_name(nx.Graph()), type_name([])) == ("networkx.Graph", "list")


def test_no_message_of_the_library_names_a_flag():
    package, found = Path(sb.__file__).parent, []
    for path in package.rglob("*.py"):
        if path.relative_to(package).parts[0] in ("formats", "graph"):
            nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
            texts = [
                node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)
            ]
            found += [f"{path.name}: {text}" for text in texts if re.search(r"(^|[ (])--[a-z]", text)]
    assert not found
