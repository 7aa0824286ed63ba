"""Frames and files of values for each node are matched by id."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sparsebandit as sb
from sparsebandit.build.attributes.features import NodeFeatures

N = 60
VALUES, ORDER = np.random.default_rng(0).random(N) + 1, np.random.default_rng(1).permutation(N)
IDS = {
    "counted": np.arange(N),
    "numbers": 1000 + 3 * np.arange(N),
    "text": np.array([f"{i:05}" for i in range(N)], dtype=object),
}


def shuffled(name, ids, make=pd.DataFrame):
    return make({"a": VALUES[ORDER], name: ids[ORDER].tolist()})


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, dict])
@pytest.mark.parametrize("name", ["node", "user_id", "user", "account"])
@pytest.mark.parametrize("kind", IDS)
def test_the_column_that_lists_the_nodes_holds_the_ids(make, name, kind):
    features = NodeFeatures(shuffled(name, IDS[kind], make), IDS[kind])
    assert (features.table.names, features.matrix[:, 0].tolist()) == (("a",), VALUES.tolist())


def test_a_named_index_holds_the_ids():
    frame = shuffled("paper", IDS["counted"]).set_index("paper")
    assert NodeFeatures(frame, IDS["counted"]).matrix[:, 0].tolist() == VALUES.tolist()


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_whole_features_are_not_taken_for_ids(make):
    counts = np.random.default_rng(0).integers(N, size=N)
    frame = make({"step": np.arange(N), "rank": ORDER, "count": counts, "group_id": ORDER % 4})
    assert np.array_equal(NodeFeatures(frame, IDS["counted"]).matrix, np.c_[np.arange(N), ORDER, counts])


def test_ids_that_do_not_quite_match_are_never_ignored():
    with pytest.raises(sb.InputError, match="leading zeros"):
        NodeFeatures(shuffled("user_id", IDS["counted"]), IDS["text"])
    shifted = NodeFeatures(shuffled("account", IDS["numbers"] + 3), IDS["numbers"])
    assert "rows not in the graph (1)" in shifted.describe()
    with pytest.raises(sb.InputError, match="'z' may hold the ids"):
        NodeFeatures(shuffled("z", IDS["counted"]), IDS["counted"])
    with pytest.raises(sb.InputError, match="'user_id' are not in the graph"):
        NodeFeatures(shuffled("user_id", IDS["counted"]), IDS["numbers"])


@pytest.mark.parametrize("argument", ["features", "prior_mean", "cost"])
def test_frames_and_files_give_the_picks_of_arrays(tmp_path, argument):
    ids = IDS["numbers"]
    basis = sb.embed(sb.Graph.from_edges(np.c_[ids[1:], ids[:-1]]), k=5)
    shuffled("account", ids)[["account", "a"]].to_csv(tmp_path / "values.csv", index=False)
    frames = shuffled("account", ids)[["account", "a"]], shuffled("user_id", ids, pl.DataFrame)
    basis.save(saved := tmp_path / "path.basis")
    picks = []
    for number, given in enumerate([VALUES, *frames, str(tmp_path / "values.csv")]):
        policy = sb.SpectralUCB(basis, **{argument: given})
        policy.update_many(ids[::4], np.sin(ids[::4]))
        campaign = sb.Campaign.create(tmp_path / f"{number}.db", saved, **{argument: given})
        campaign.tell(pd.DataFrame({"node": ids[::4], "reward": np.sin(ids[::4])}))
        picks.append((policy.select_many(5), [trial["node"] for trial in campaign.ask(5)]))
    assert picks[1:] == picks[:1] * 3
