"""Known rewards, which may be a bare list of hits."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sparsebandit as sb
from sparsebandit import formats

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
PATH = sb.Graph.from_edges([(node, node + 1) for node in range(9)])
NAMED = sb.Graph.from_edges([("Ann Lee", "bob"), ("bob", "cy")])


def known(given, graph=PATH, **options):
    rows, rewards = formats.read_known(given, graph, **options)
    return list(zip(graph.ids[rows].tolist(), rewards.tolist(), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        *(
            "7\n3\n9\n",
            "7\r\n3\r\n9\r\n7",
            "node\n7\n3\n9\n",
            "hits\n7\n3\n9\n",
            "7,\n3,\n9,\n",
            "7.0\n3.0\n9.0\n",
        ),
        *(
            ",node\n0,7\n1,3\n2,9\n",
            ",page_id\n0,7\n1,3\n2,9\n",
            "# found in May\n7\n3\n9\n",
            "7,3,9\n",
            "7 3 9",
        ),
    ],
)
def test_a_file_of_hits(save, text):
    assert known(save(text)) == [(7, 1), (3, 1), (9, 1)]


@pytest.mark.parametrize(
    "kind", [list, np.array, iter, pd.Series, pl.Series, lambda ids: pl.DataFrame({"sku": ids})]
)
def test_hits_from_python(kind):
    assert known(kind([7, 3, 9])) == [(7, 1), (3, 1), (9, 1)]


@pytest.mark.parametrize("header", ["", "name\n", "node\n"])
def test_hits_with_text_ids(save, header):
    assert known(save(f"{header}cy\nAnn Lee\n"), NAMED) == [("cy", 1), ("Ann Lee", 1)]


def test_rewards_beside_their_ids(save):
    tables = [save("node,reward\n7,0.5\n4,\n3,0\n"), pd.Series([0.5, np.nan, 0], index=[7, 4, 3])]
    for given in tables:
        with pytest.warns(UserWarning, match="skipped 1 row with a blank reward, starting at (line 3|row 4)"):
            assert known(given) == [(7, 0.5), (3, 0)]
    for given in (save("7 0.5\n3 0\n", "bare"), {7: 0.5, 3: 0}):
        assert known(given) == [(7, 0.5), (3, 0)]
    assert known(save("id,kind\n7,tv\n3,film\n"), hit="kind=tv") == [(7, 1), (3, 0)]
    assert known(pd.Series([0, 1] * 5)) == [(node, node % 2) for node in range(10)]
    assert known([]) == known({}) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("node,note\n7,good\n", "keep only the column of ids"),
        ("7\n33\n", "line 2.*not in the graph: 33"),
        (",0\n0,7\n1,3\n2,9\n", "rewards, or the ids of hits"),
    ],
)
def test_bad_hits(save, text, message):
    with pytest.raises(sb.InputError, match=message):
        known(save(text))


def test_a_list_that_pandas_saved_with_its_index(save):
    assert formats.read_nodes(save(",sku\n0,7\n1,3\n"), PATH).tolist() == [7, 3]


@pytest.mark.parametrize("kind", [list, np.array, pl.Series, None])
@pytest.mark.parametrize(
    "values", [[True, False] * 5, [0, 1] * 5, [0.0, 1.0] * 2, [3, 5] * 5, [row / 7 for row in range(10)]]
)
def test_a_mask_or_a_vector_of_rewards_is_not_read_as_ids(save, kind, values):
    with pytest.raises(sb.InputError, match="a mask or rewards, not ids"):
        known(kind(values) if kind else save("\n".join(map(str, values))))


def test_the_nodes_0_and_1_can_be_hits(save):
    assert known([0, 1]) == known(save("node\n0\n1\n")) == [(0, 1), (1, 1)]
    with pytest.warns(UserWarning, match="header that pandas writes"):
        assert known(save("0\n7\n")) == [(0, 1), (7, 1)]


def test_ids_for_a_basis_that_numbers_its_rows():
    with pytest.raises(sb.InputError, match=r"numbers its rows from 0.*build it again with that.$"):
        known({"AB-1": 0.5, "AB-2": 2})


@pytest.mark.parametrize("kind", [int, float])
@pytest.mark.filterwarnings("error")
def test_a_filtered_series_of_ids_is_refused(kind):
    series = pd.Series([2, 7, 3, 9], dtype=kind)
    series = series[series > 3]
    with pytest.raises(sb.InputError, match=r"list\(series\).*rename"):
        known(series)
    assert known(list(series)) == [(7, 1), (9, 1)]
    assert known(series.rename("reward")) == known(series.to_dict()) == [(1, 7), (3, 9)]


@pytest.mark.parametrize("rewards", [[0, 1], [True, False], [4, 4], [4, 2.5], [4, 33]])
@pytest.mark.filterwarnings("error")
def test_a_series_that_cannot_list_hits_gets_no_warning(rewards):
    assert known(pd.Series(rewards, index=[7, 3])) == list(zip([7, 3], rewards, strict=True))
