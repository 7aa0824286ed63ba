"""Frames and plain Python mean what their labels say, and get the checks that files get."""

import uuid
from decimal import Decimal
from random import Random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sparsebandit as sb
from sparsebandit import formats
from sparsebandit.formats.nodes.points import read_points
from tests.formats.reference import edges_of, merged

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
NUMBERED = sb.Graph.from_edges([(1, 2), (2, 30)])
FROM_ZERO = sb.Graph.from_edges([(0, 1), (1, 2), (2, 3), (3, 4)])
KINDS = [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, dict]
WEIGHTED = merged([(1, 2, 5), (2, 3, 7)])


def forms(random, columns, path):
    """The same columns as each kind of input, each time in another order and with other number types."""

    def typed(values):
        if isinstance(values[0], str):
            return values
        whole = [np.uint8, np.int16, np.int64, np.uint64] if isinstance(values[0], int) else []
        return np.array(values, dtype=random.choice([*whole, np.float32, np.float64]))

    def mixed(value):
        whole = [int, np.int8, np.uint32] if isinstance(value, int) else []
        return value if isinstance(value, str) else random.choice([*whole, float, np.float16, Decimal])(value)

    def shuffled(convert):
        return {name: convert(columns[name]) for name in random.sample(list(columns), len(columns))}

    pd.DataFrame(shuffled(list)).to_csv(path.with_suffix(".csv"), index=False)
    pl.DataFrame(shuffled(typed)).write_parquet(path.with_suffix(".parquet"))
    yield from (path.with_suffix(".csv"), path.with_suffix(".parquet"))
    yield from (kind(shuffled(typed)) for kind in KINDS)
    yield pd.DataFrame(shuffled(typed)).sample(frac=1, random_state=0).convert_dtypes()
    yield pd.DataFrame(shuffled(typed)).set_index(next(iter(columns)))
    yield pd.DataFrame(shuffled(typed)).astype("category")
    objects = shuffled(lambda values: [mixed(value) for value in values])
    yield pd.DataFrame(objects, dtype=object)
    yield [dict(zip(objects, row, strict=True)) for row in zip(*objects.values(), strict=True)]


@pytest.mark.parametrize("seed", range(4))
def test_every_form_gives_the_same_graph_and_the_same_picks(seed, tmp_path):
    random = Random(seed)
    ids = [f"n{node}" if seed % 2 else node for node in random.sample(range(120), 14)]
    edges = [(u, random.choice(ids[:i]), random.randint(1, 40) / 8) for i, u in enumerate(ids) if i] * 2
    rewards = {node: random.randint(-20, 20) / 4 for node in ids}

    def picks(graph, values):
        policy, chosen = sb.make_policy("neighbours", graph, seed=seed), []
        for _ in range(8):
            chosen.append(policy.select())
            policy.update(chosen[-1], values[graph.row_of(chosen[-1])])
        return chosen

    plain = sb.Graph.from_edges(edges)
    expected = picks(plain, [rewards[node] for node in sorted(ids)])
    links = dict(zip(("source", "target", "weight"), map(list, zip(*edges, strict=True)), strict=True))
    table = {"node": list(rewards), "reward": list(rewards.values())}
    for link_form, reward_form in zip(
        forms(random, links, tmp_path / "g"), forms(random, table, tmp_path / "r"), strict=True
    ):
        for build in [sb.read_graph, sb.Graph.from_edges][: 1 + formats.is_frame(link_form)]:
            graph = build(link_form)
            assert graph.ids.tolist() == sorted(ids) and edges_of(graph) == merged(edges)
            values = sb.read_rewards(reward_form, graph)
            assert values.tolist() == [rewards[node] for node in sorted(ids)]
            assert picks(graph, values) == expected


def test_other_things_with_labels():
    frame = pd.DataFrame({"weight": [5, 7], "source": [1, 2], "target": [2, 3]}, index=[8, 4])
    ends = frame[["target", "source"]]
    for edges, weights in [
        (frame, None),
        (frame.itertuples(), None),
        (pd.Series([(1, 2, 5), (2, 3, 7)]), None),
        (pd.Series({(1, 2): 5, (2, 3): 7}), None),
        (frame.to_records(index=False), None),
        (frame.set_index(["source", "target"])["weight"], None),
        (frame.rename(columns={"weight": "r"}), "r"),
        (pd.DataFrame([(1, 2, 5), (2, 3, 7)]), None),
        (pl.DataFrame([(1, 2, 5), (2, 3, 7)], orient="row"), None),
        (ends, frame["weight"][::-1]),
        (ends, {"a": 5, "b": 7}.values()),
        (pd.DataFrame({"key": [1, 2], "value": [2, 3]}), [5, 7]),
    ]:
        assert edges_of(sb.Graph.from_edges(edges, weights)) == WEIGHTED
    assert sb.Graph.from_edges(frame, ids=[9, 3, 2, 1]).adjacency[1, 2] == 7
    assert sb.Graph.from_edges(frame[:0], ids=[9]).n_nodes == 1
    with pytest.raises(sb.InputError, match="index of `weights=`"):
        sb.Graph.from_edges(ends, pd.Series([5, 7], index=[8, 5]))


def test_a_third_column_that_may_be_the_weight_is_asked_about():
    with pytest.raises(sb.InputError, match="`weights='r2'`"):
        sb.Graph.from_edges(pd.DataFrame({"u": [1, 2], "r2": [5, 7], "v": [2, 3]}))
    graph = sb.Graph.from_edges(pd.DataFrame({"u": [1, 2], "v": [2, 3], "timestamp": [5, 7]}))
    assert not graph.summary()["weighted"]


@pytest.mark.parametrize("kind", KINDS)
def test_frames_get_the_checks_of_files(kind):
    for build in (sb.read_graph, sb.Graph.from_edges):
        for ends in ([1, None], [1.0, np.nan], ["a", None]):
            with pytest.raises(sb.InputError, match="row 1: column 'u' is blank or missing"):
                build(kind({"u": ends, "v": [2, 3]}))
        with pytest.raises(sb.InputError, match="row 0: the weight is -1"):
            build(kind({"u": [1], "v": [2], "weight": [-1]}))
        with pytest.raises(sb.InputError, match=r"'2' is in both.*bipartite=True"):
            build(kind({"user_id": [1, 2], "item_id": [2, 3]}))
    with pytest.raises(sb.InputError, match=r"row 1.*blank is not zero"):
        sb.read_rewards(kind({"node": [1, 2, 30], "reward": [1.0, np.nan, 2.0]}), NUMBERED)
    with pytest.raises(sb.InputError, match="row 2: node 1 has another value on row 0"):
        sb.read_rewards(kind({"node": [1, 2, 1], "reward": [1, 2, 3]}), NUMBERED)


def test_an_error_names_the_rows_label():
    with pytest.raises(sb.InputError, match="row 'second'"):
        sb.read_graph(pd.DataFrame({"u": pd.array([1, pd.NA]), "v": [2, 3]}, index=["first", "second"]))


def test_text_stays_text_and_tuples_are_ids():
    assert sb.Graph.from_edges(pd.DataFrame({"u": ["1"], "v": ["2"]})).ids.tolist() == ["1", "2"]
    graph = sb.read_graph(pd.DataFrame({"u": [(0, 0), (0, 1)], "v": [(0, 1), (np.int64(1), 1)]}))
    assert graph.ids.tolist() == ["(0, 0)", "(0, 1)", "(1, 1)"]
    rewards = {(1, 1): 3, (0, 0): 1, (0, 1): 2}
    for form in (rewards, pd.Series(rewards)):
        assert sb.read_rewards(form, graph).tolist() == [1, 2, 3]


@pytest.mark.parametrize("name", ["node", "page", None])
def test_an_index_holds_ids_in_a_frame_and_in_parquet(name, tmp_path):
    frame = pd.DataFrame({"reward": [4.5, 3, 2, 1, 0]}, index=pd.RangeIndex(4, -1, -1, name=name))
    frame.to_parquet(tmp_path / "r.parquet")
    frame[::-1].reset_index(drop=True).to_parquet(tmp_path / "plain.parquet")
    for form in (frame, frame["reward"], *tmp_path.iterdir(), frame[::-1].reset_index(drop=True)):
        assert sb.read_rewards(form, FROM_ZERO).tolist() == [0, 1, 2, 3, 4.5]


def test_binary_and_uuid_columns_are_text(tmp_path):
    one, other = uuid.UUID(int=2**127), uuid.UUID(int=2**128 - 1)
    columns = {
        "u": pa.array([one.bytes], pa.uuid()),
        "v": pa.array([other.bytes], pa.uuid()),
        "blob": [b"\xff"],
    }
    pq.write_table(pa.table(columns), tmp_path / "g.parquet")
    for form in (tmp_path / "g.parquet", pd.DataFrame({"u": [one], "v": [other]})):
        assert sb.read_graph(form).ids.tolist() == [str(one), str(other)]
    assert formats.read_table(tmp_path / "g.parquet").text(2) == ["ff"]


def test_columns_of_unusual_types(tmp_path):
    levels = ["low", "mid", "high"]
    frame = pd.DataFrame(
        {
            "level": pd.Categorical(["high", None], levels, ordered=True),
            "bin": pd.cut([1, 9], [0, 5, 10]),
            "rare": pd.arrays.SparseArray([0.0, 2.5], fill_value=0.0),
            "half": np.array([0.5, np.nan], dtype=np.float16),
            "swapped": np.array([1, 2], dtype=">i4"),
            "huge": [2**70, 1],
            "day": pd.to_datetime(["2024-01-02", None]).date,
        }
    )
    table = formats.read_table(frame)
    assert [table.text(column) for column in range(7)] == [
        *(["high", ""], ["(0, 5]", "(5, 10]"], ["0", "2.5"], ["0.5", ""]),
        *(["1", "2"], [str(2**70), "1"], ["2024-01-02", ""]),
    ]
    frame[["level"]].to_parquet(tmp_path / "t.parquet")
    assert (
        table.facts["ordered"]["level"]
        == formats.read_table(tmp_path / "t.parquet").facts["ordered"]["level"]
        == levels
    )
    polars = pl.DataFrame(
        {"level": pl.Series(["high"], dtype=pl.Enum(levels)), "kind": pl.Series(["b"], dtype=pl.Categorical)}
    )
    assert formats.read_table(polars).facts["ordered"] == {"level": levels}
    with pytest.warns(UserWarning, match="unequal length: 'tags'"):
        assert formats.read_table(pl.DataFrame({"tags": [[1], [1, 2]], "v": [[1, 2], [3, 4]]})).columns == [
            "v_0",
            "v_1",
        ]


def test_points_go_by_their_labels():
    frame = pd.DataFrame({"lon": [179, -179, 0, 3.5], "id": [40, 10, 30, 20], "lat": [0, 0, 50, 50.5]})
    for form in (frame, frame.set_index("id"), pl.DataFrame(frame.to_dict("list"))):
        graph = sb.nearest_graph(form, neighbours=1, metric="sphere")
        assert edges_of(graph) == merged([(40, 10, 1), (30, 20, 1)])
    assert edges_of(
        sb.nearest_graph(frame.assign(note="x", size=[1, 9e6, 2, 8e6]), neighbours=1)
    ) == edges_of(graph)
    assert read_points(frame.assign(size=2.5)).dropped == {"size": "the latitude and longitude are used"}


def test_columns_by_number_or_by_integer_label(tmp_path):
    assert (
        edges_of(sb.read_graph(pd.DataFrame([(5, 1, 2), (7, 2, 3)]), source=1, target=2, weight=0))
        == WEIGHTED
    )
    frame = pd.DataFrame({"s": [5, 7], "a": [1, 2], "b": [2, 3]}, index=pd.Index([9, 4], name="edge"))
    frame.to_parquet(tmp_path / "g.parquet")
    for form in (frame, tmp_path / "g.parquet"):
        assert edges_of(sb.read_graph(form, source=2, target=3, weight=1)) == WEIGHTED


def test_values_that_would_mislead():
    with pytest.raises(sb.InputError, match="may have been rounded"):
        sb.read_graph(pd.DataFrame({"u": np.float32([2**24 + 1]), "v": [2]}))
    with pytest.raises(sb.InputError, match="neighbours"):
        sb.Graph.from_edges({"a": ["b", "c"], "b": ["c", "d"]})
    with pytest.raises(sb.InputError, match="are lists"):
        sb.Graph.from_edges(pl.DataFrame({"source": [(0, 0)], "target": [(0, 1)]}))
    waits = pd.Series(pd.to_timedelta([1500, 2000, 0], "ms"), index=[1, 2, 30])
    assert sb.read_rewards(waits, NUMBERED).tolist() == [1.5, 2, 0]
