"""Tables of node values."""

from contextlib import suppress
from random import Random

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sparsebandit as sb
from sparsebandit import formats
from sparsebandit.tables.table import read_results

NUMBERED = sb.Graph.from_edges([(1, 2), (2, 30)])
FROM_ZERO = sb.Graph.from_edges([(0, 1), (1, 2)])
NAMED = sb.Graph.from_edges([("007", "Zoë"), ("Zoë", "#tag")])


@pytest.mark.filterwarnings("ignore:.*skipped ")
@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("node,reward\n30,1250\n1,-0.5\n2,0\n", {}),
        (",0\n30,1250\n1,-0.5\n2,0\n", {}),
        ("page,paid\n30,1250\n1,-0.5\n2,0\n", {}),
        ("node,reward\n3e+01,1250\n1.000000000000000000e+00,-0.5\n2,0\n", {}),
        ("30 1250\n1 -0.5\n2 0\n", {}),
        ("Reward;Node ID\r\n1250;30\r\n-0,5;1\r\n0;2\r\n;\r\n", {}),
        ("page;clicks\n1;−0,5\n2;0\n30;1.250,0\n", {}),
        ('id,y\n1,-0.5\n2,0\n30,"1,250"\n', {}),
        ("1\t-0,5\n2\t0\n30\t1.250\n", {"decimal": "comma"}),
        ("Results of May\n\nnode,reward\n(id),(EUR)\n1,-.5\n2,0\n30,1.25e3\nTotal,1249.5\n", {}),
        ("node,reward\n1.0,-0.5\n2.0,0\n30.0,1250\n", {}),
        (",sku,reward\n1,30,1250\n2,1,-0.5\n30,2,0\n", {}),
        (",size,reward\n1,7,-0.5\n2,7,0\n30,7,1250\n", {}),
        ("name,placeid,y\na,1,-0.5\nb,2,0\nc,30,1250\n", {}),
        (",sku,label,sales\n0,1,a,-0.5\n1,2,b,0\n2,30,c,1250\n", {"id_column": "sku"}),
        ("id,a,b\n1,9,-0.5\n2,9,0\n30,9,1250\n30,8,1250\n", {"reward_column": "b"}),
        ("node,reward\n1,-0.5\n2,\n30,1250\n", {"missing_reward": 0}),
        ("node,reward\n1,-0.5\n30,1250\n77,x\n", {"missing_reward": 0, "ignore_unknown": True}),
    ],
)
def test_rewards_as_really_saved(save, text, options):
    assert formats.read_rewards(save(text), NUMBERED, **options).tolist() == [-0.5, 0, 1250]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "text",
    [
        "Unnamed: 0,page,reward\n0,2,7\n1,0,5\n2,1,6\n",
        "index,page,reward\n0,2.0,7\n1,0.0,5\n2,1.0,6\n",
        "page,valid,reward\n2,1,7\n0,1,5\n1,1,6\n",
        ",clicks\n2,7\n0,5\n1,6\n",
    ],
)
def test_row_numbers_and_flags_are_not_taken_for_ids(save, text):
    assert formats.read_rewards(save(text), FROM_ZERO).tolist() == [5, 6, 7]


def test_a_doubtful_column_of_ids_is_named(save):
    with pytest.raises(sb.InputError, match="`id_column=1` or `id_column='page'`"):
        formats.read_rewards(save(",page,reward\n0,70,1\n1,80,1\n2,90,1\n"), FROM_ZERO)
    with pytest.raises(sb.InputError, match=": 9"):
        formats.read_rewards(save(",page,reward\n0,2,1\n1,1,1\n2,9,1\n"), FROM_ZERO)


def test_typed_files_keep_their_values(tmp_path):
    book = openpyxl.Workbook()
    for row in [("node", "reward"), (0, 1.125), (1, "2,5"), (2, 3)]:
        book.active.append(row)
    book.save(tmp_path / "r.xlsx")
    assert formats.read_rewards(tmp_path / "r.xlsx", FROM_ZERO, decimal="comma").tolist() == [1.125, 2.5, 3]
    pq.write_table(pa.table({"won": [True, False, False], "__index_level_0__": [2, 0, 1]}), tmp_path / "r")
    assert formats.read_rewards(tmp_path / "r", FROM_ZERO).tolist() == [0, 0, 1]
    assert formats.read_rewards(tmp_path / "r", FROM_ZERO, hit="won=False").tolist() == [1, 1, 0]


def test_a_percentage_has_one_reading(save, tmp_path):
    book = openpyxl.Workbook()
    for row in [("node", "reward"), (0, 0.45), (1, 0.005), (2, 0)]:
        book.active.append(row)
        book.active.cell(book.active.max_row, 2).number_format = "0.0%"
    book.save(tmp_path / "r.xlsx")
    text = "node,reward\n0,45%\n1,0.5 %\n2,0\n"
    for given in (save(text), tmp_path / "r.xlsx", {"node": [0, 1, 2], "reward": ["45%", "0.5%", "0%"]}):
        assert sb.read_rewards(given, FROM_ZERO).tolist() == [45, 0.5, 0]
        assert formats.read_known(given, FROM_ZERO)[1].tolist() == [45, 0.5, 0]
        assert formats.read_node_values(given, FROM_ZERO)[1].ravel().tolist() == [45, 0.5, 0]
        assert read_results(formats.read_table(given), 1).values.tolist() == [45, 0.5, 0]
    assert sb.read_graph(save("u,v,weight\n1,2,45%\n2,3,50\n")).adjacency.data.tolist() == [45, 45, 50, 50]
    with pytest.raises(sb.InputError, match=r"line 3: '0\.3'.*no percentage"):
        sb.read_graph(save("u,v,weight\n1,2,45%\n2,3,0.3\n"))


def test_a_code_is_a_label_and_a_missing_value_is_none(save):
    path = save("id,kind\n0,TV show\n1,NA\n2,N/A\n")
    np.testing.assert_equal(
        formats.read_rewards(path, FROM_ZERO, hit="kind=tvshow", partial=True), [1, 0, np.nan]
    )


def test_ids_are_read_as_the_graphs_kind(save):
    rewards = formats.read_rewards(save("name,y\n007,1\n#tag,2\nZoe\u0308,3\n"), NAMED)
    assert dict(zip(NAMED.ids, rewards, strict=True)) == {"007": 1, "#tag": 2, "Zoë": 3}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("node,reward\n1,1\n2,\n30,1\n", {}, "line 3.*blank is not zero"),
        ("node,reward\n1,1\n2,inf\n30,1\n", {"partial": True}, "line 3.*'inf'.*not a finite"),
        ("node,reward\n1,1\n2,n/a\n30,1\n", {}, "line 3.*blank or missing"),
        ("node,reward\n1,1\n2,failed\n30,1\n", {}, "line 3: 'failed'.*no reward"),
        ("node,found_at\n1,1700000000\n", {}, "reward_column="),
        ("node,reward\n1,1.5\n2,no\n30,1\n", {}, "line 3.*'no'.*not a number, as the other"),
        ("node;reward\n1;0,5\n2;1.5\n30;1\n", {}, "line 3.*decimal comma"),
        ("node,reward\n1,1\n2,1\n", {}, "no reward for 1 of the graph's 3 nodes: 30"),
        ("node,reward\n1,1\n2,1\n30,1\n9,1\n", {}, "line 5: 1 of 4 ids.*: 9.*ignore_unknown=True"),
        ("node,reward\n0,1\n1,1\n29,1\n", {}, "one from 0 and one from 1"),
        ("node,reward\n1,1\n2,1\n30,1\n1,2\n", {}, "line 5: node 1 has another value on line 2"),
        ("node,reward\n", {}, "no rows"),
        ("node,degree,status\n1,7,fraud\n2,6,ok\n30,6,ok\n", {}, "hit="),
        ("node,score,label\n1,0.7,1\n2,0.6,0\n", {}, "`reward_column='score'` or `reward_column='label'`"),
        ("node,reward\n1,45%\n2,50\n30,0.3\n", {}, "line 4.*one unit"),
        ("node,reward\n1,1\n2,2\n30,3\n", {"types": {"reward": "category"}}, "declares it category"),
        ("node\n1\n2\n30\n", {}, "reward_column="),
        ("id,a,b\n1,1,1\n", {}, "'id', 'a', 'b'.*reward_column="),
        ("id,x,y,sales\n1,1,1,1\n", {}, "reward_column="),
        ("node,reward\n1.00001e+01,1\n", {}, "rounded"),
        ("id,kind\n1,tv\n", {}, "hit="),
        ("id,kind\n1,tv\n", {"hit": "kind=film"}, "such as 'tv'"),
        ("id,kind\n1,tv\n", {"hit": "kind"}, "COLUMN=VALUE"),
        ("id,kind\n1,tv\n2,\n30,x\n", {"hit": "kind=tv"}, "line 3.*blank"),
    ],
)
def test_bad_rewards(save, text, options, message):
    with pytest.raises(sb.InputError, match=message):
        formats.read_rewards(save(text), NUMBERED, **options)


@pytest.mark.parametrize(
    ("node", "cause"), [("7", "leading zeros"), ("ZOË", "letter case"), ("1.2E+15", "rounded")]
)
def test_the_likely_cause_of_a_mismatch(save, node, cause):
    with pytest.raises(sb.InputError, match=cause):
        formats.read_rewards(save(f"node,reward\n{node},1\n"), NAMED)


def test_partial_rewards_and_observations(save):
    path = save("node,reward\n30,4\n2,\n30,4\n")
    np.testing.assert_equal(formats.read_rewards(path, NUMBERED, partial=True), [np.nan, np.nan, 4])
    rows, rewards = formats.read_known(save("node,reward\n30,4\n30,5\n"), NUMBERED)
    assert (rows.tolist(), rewards.tolist()) == ([2, 2], [4, 5])


def test_a_label_gives_the_published_rewards(data):
    folder = data / "facebook-pages"
    graph = sb.read_graph(folder / "facebook_edges.csv")
    hits = formats.read_rewards(folder / "facebook_target.csv", graph, hit="page_type=tvshow")
    assert hits.any() and np.array_equal(hits, formats.read_rewards(folder / "rewards.csv", graph))


def test_node_values(save, tmp_path):
    names, values = formats.read_node_values(save("node,a,note,b\n30,5,x,6\n1,1,y,2\n2,3,z,4\n"), NUMBERED)
    assert names == ["a", "b"] and values.tolist() == [[1, 2], [3, 4], [5, 6]]
    pq.write_table(pa.table({"id": [30, 1, 2], "v": [[5, 6.0], [1, 2], [3, 4]]}), tmp_path / "v.parquet")
    assert np.array_equal(formats.read_node_values(tmp_path / "v.parquet", NUMBERED)[1], values)


def test_lists_of_ids(save):
    assert formats.read_nodes(save("30\n1\n30\n"), NUMBERED).tolist() == [30, 1]
    with pytest.warns(UserWarning, match="skipped 1 row"):
        assert formats.read_nodes(save("sku\n30\n9\n"), NUMBERED, ignore_unknown=True).tolist() == [30]
    assert formats.read_nodes(save("user\nAnn Lee\nBo Li\n")).tolist() == ["Ann Lee", "Bo Li"]
    with pytest.raises(sb.InputError, match="whatever column 'eligible' says"):
        formats.read_nodes(save("node,eligible\n30,1\n1,0\n"), NUMBERED)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_mutated_tables_give_values_or_our_error(save):
    for seed in range(150):
        random, text = Random(seed), "Title\n\nnode,reward,note\n1,0.5,a\n2,,b\n30,7,c\n"
        for _ in range(3):
            start = random.randrange(len(text) + 1)
            text = text[:start] + random.choice(',;"\n\t #1e.') + text[start + random.choice([0, 1, 8, 99]) :]
        with suppress(sb.InputError):
            assert formats.read_rewards(save(text), NUMBERED, partial=True).shape == (3,)
        with suppress(sb.InputError):
            assert set(formats.read_nodes(save(text), NUMBERED).tolist()) <= {1, 2, 30}


def test_a_list_keeps_a_first_node_that_looks_like_a_header(save):
    graph = sb.Graph.from_edges([("new", "007"), ("007", "8")])
    assert formats.read_nodes(save("new\n007\n8\n"), graph).tolist() == ["new", "007", "8"]
    assert formats.read_nodes(save("stock\n007\n8\n"), graph).tolist() == ["007", "8"]
    with pytest.raises(sb.InputError, match="'ann' may be a header or an id"):
        formats.read_nodes(save("ann\n1\n2\n"))


def test_true_and_false_are_features(save):
    names, values = formats.read_node_values(
        save("node,new,size\n1,True,5\n2,False,6\n30,True,7\n"), NUMBERED
    )
    assert (names, values[:, 0].tolist()) == (["new", "size"], [1, 0, 1])
