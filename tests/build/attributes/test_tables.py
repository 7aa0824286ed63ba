"""Tables and matrices of node attributes, from how they are read to the picks."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import sparsebandit as sb
from sparsebandit.build.attributes import encoding
from sparsebandit.build.attributes.features import NodeFeatures

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
GRAPH = sb.generators.lattice((20, 20))
N, IDS = GRAPH.n_nodes, GRAPH.ids
NOISE = np.random.default_rng(1).normal(size=N)


def profiles():
    random = np.random.default_rng(0)
    words = np.array(["tea", "coffee", "chess", "sailing", "jazz", "maps", "cats", "bread", "film", "rain"])
    table = {
        "node": IDS,
        "age": np.where(random.random(N) < 0.1, np.nan, random.integers(18, 80, N)),
        "plan": random.choice(["free", "team", "pro", None], N),
        "active": random.random(N) < 0.3,
        "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1500, N), "D"),
        "bio": [f"I like {', '.join(random.choice(words, 3, replace=False))}." for _ in IDS],
        "email_id": [f"u{number}" for number in random.permutation(N)],
        "planet": "Earth",
    }
    return pd.DataFrame(table)


TABLE = profiles()


@pytest.fixture(scope="module")
def basis():
    return sb.embed(GRAPH, 20)


def columns(features):
    return NodeFeatures.of(features, IDS).columns(GRAPH)


def test_the_summary_says_how_each_column_was_read():
    extra = TABLE.iloc[:2].assign(node=[1000, 1001], email_id=["v", "w"])
    said = NodeFeatures(
        pd.concat([TABLE[10:], extra], ignore_index=True).drop(columns="planet"), IDS
    ).descriptions()
    assert {name: text.split(",")[0].split(";")[0] for name, text in said.items()} == {
        "node": "the ids",
        "age": "numbers",
        "plan": "categories",
        "active": "yes or no",
        "joined": "dates",
        "bio": "text",
        "email_id": "left out: ids",
        "nodes with no row:": "10",
        "rows not in the graph:": "2",
    }
    assert NodeFeatures(TABLE, IDS).descriptions()["planet"] == "left out: the same in every row"
    assert said["age"].endswith(f"; {10 + TABLE.age[10:].isna().sum()} blank")


def test_lists_of_tags_go_by_their_tags_and_words_that_never_recur_are_ids():
    tags = [f"{'abcdefg'[node % 7]}x|{'hijkl'[node % 5]}x" for node in IDS]
    said = NodeFeatures(pd.DataFrame({"node": IDS, "tags": tags, "handle": [f"z{n}" for n in IDS]}), IDS)
    assert said.describe() == "tags (text, 12 words that recur), node (the ids), handle (left out: ids)"


@pytest.mark.parametrize("form", ["csv", "semicolons", "parquet", "polars", "index", "position"])
def test_every_form_of_a_table_gives_the_same_columns(form, tmp_path):
    shuffled, given = TABLE.sample(frac=1, random_state=0), tmp_path / "f"
    if form in ("csv", "semicolons"):
        shuffled.to_csv(given, **({"sep": ";", "decimal": ",", "na_rep": "NA"} if form != "csv" else {}))
    elif form == "parquet":
        shuffled.to_parquet(given)
    else:
        frames = {"polars": pl.from_pandas(shuffled), "index": shuffled.set_index("node")}
        given = frames.get(form, TABLE.drop(columns=["node", "email_id"]))
    made, expected = columns(given), columns(TABLE)
    assert made.names == expected.names
    kernels = [one.scaled() @ one.scaled().T for one in (made, expected)]
    assert np.allclose(*kernels, atol=0.02)


def test_an_unnamed_index_holds_the_ids_unless_sorting_could_have_left_it():
    ages = TABLE[["age"]]
    assert np.array_equal(NodeFeatures(ages[:0:-1], IDS).matrix[1:], ages[1:], equal_nan=True)
    with pytest.raises(sb.InputError, match="index"):
        NodeFeatures(ages[::-1], IDS)


def test_a_table_of_other_nodes_is_refused():
    with pytest.raises(sb.InputError, match="not in the graph"):
        NodeFeatures(TABLE.assign(node=IDS + 350), IDS)
    with pytest.raises(sb.InputError, match="one from 0 and one from 1"):
        NodeFeatures(TABLE.assign(node=IDS + 1)[5:], IDS)


def test_nearby_columns_are_averages_over_one_hop_and_two():
    made = columns(TABLE[["active"]])
    walk = GRAPH.adjacency.toarray()
    walk /= walk.sum(axis=1, keepdims=True)
    flags = TABLE.active.to_numpy(float)
    assert made.names == ("active", "active nearby")
    for column, expected in zip(made.matrix.T, (flags, (walk + walk @ walk) @ flags), strict=True):
        assert abs(np.corrcoef(column, expected)[0, 1]) == pytest.approx(1, abs=1e-5)
        assert (column.mean(), column.var()) == pytest.approx((0, 1), abs=1e-4)


def test_a_sample_and_slices_of_the_nodes_give_about_the_same_columns(monkeypatch):
    table = TABLE[["age", "active"]].assign(row=IDS // 20, rare=IDS == 7)
    whole = columns(table)
    monkeypatch.setattr(encoding, "_SAMPLE", 150)
    monkeypatch.setattr(encoding, "_ROWS_AT_ONCE", 64)
    sampled = columns(table)
    assert sampled.names == whole.names
    kernels = [(one.scaled() @ one.scaled().T).ravel() for one in (whole, sampled)]
    assert np.corrcoef(kernels)[0, 1] > 0.95


def test_what_neighbours_share_starts_with_more_weight_than_noise():
    made = columns(np.c_[IDS // 20, np.random.default_rng(0).normal(size=(N, 50))])
    assert made.matrix.shape[1] <= 96
    shared = np.isin(made.names, ["column 1", "column 1 nearby"])
    assert made.variances[shared].sum() > 2 * made.variances[~shared].sum()


@pytest.mark.parametrize(
    "features",
    [
        np.full(N, np.nan),
        np.ones((N, 100)),
        sparse.csr_array((N, 500)),
        sparse.eye_array(N),
        TABLE[["planet"]],
    ],
)
def test_attributes_that_say_nothing_leave_no_columns(basis, features):
    assert columns(features).matrix.shape == (N, 0)
    assert sb.SpectralTS(basis, features=features).select() in IDS


@pytest.mark.parametrize("scale", [1e-90, 1e90])
@pytest.mark.parametrize("shape", [(3, 1), (100, 1), (100, 0.1)])
def test_units_do_not_matter(scale, shape):
    values = sparse.random_array((N, shape[0]), density=shape[1], rng=0).toarray()
    assert np.allclose(columns(values * scale).matrix, columns(values).matrix, atol=0.02)


def test_a_matrix_may_have_any_width():
    topics = np.random.default_rng(0).integers(4, size=N)
    places = (topics * 10**8)[:, None] + np.random.default_rng(1).integers(20, size=(N, 6))
    words = sparse.csr_array((np.ones(6 * N), (IDS.repeat(6), places.ravel())), (N, 10**9))
    made = columns(words)
    own = made.matrix[:, made.groups == 0]
    similarity, same = own @ own.T, topics[:, None] == topics
    assert similarity[same].mean() > 0.2 > 0 > similarity[~same].mean()


SIGNALS = {
    "age": (TABLE.age - 45).abs() < 10,
    "plan": TABLE.plan == "pro",
    "active": TABLE.active,
    "joined": TABLE.joined > "2023-01-01",
    "bio": TABLE.bio.str.contains("chess"),
}


REASONS = {
    "age": ("middling age (", "low age (3"),
    "plan": "plan pro",
    "active": "active yes",
    "joined": "late joined (202",
    "bio": "'chess' in bio",
}


@pytest.mark.parametrize("name", SIGNALS)
def test_each_kind_of_column_leads_to_the_picks_and_is_their_reason(basis, name):
    good = SIGNALS[name].to_numpy()
    known = {int(node): good[node] + 0.2 * NOISE[node] for node in IDS[::3]}
    picks = sb.suggest(basis, known, 10, features=TABLE, exploration=0)
    assert good[picks.rows].mean() >= 0.9
    assert sum(pick["reason"].startswith(REASONS[name]) for pick in picks) >= 8


@pytest.mark.parametrize("name", ["spectral-ts", "spectral-ucb", "logistic-ts"])
def test_policies_learn_from_a_table(basis, name):
    world = sb.Environment(basis, (SIGNALS["plan"] & SIGNALS["active"]).to_numpy(float))
    policy = sb.make_policy(name, basis, features=TABLE, repeat=False, budget=100)
    assert sb.simulate(policy, world, 100).score > 0.5


def test_stored_and_pickled_features_give_the_same_columns():
    features = NodeFeatures(TABLE.assign(zip=IDS % 7), IDS, types={"zip": "category"})
    for copy in (NodeFeatures.from_arrays(features.arrays(), IDS), pickle.loads(pickle.dumps(features))):
        assert copy.descriptions()["zip"] == "categories, 7"
        assert np.array_equal(copy.columns(GRAPH).matrix, features.columns(GRAPH).matrix)
        assert copy.digest == features.digest
    assert NodeFeatures(TABLE.assign(plan=TABLE.plan[::-1].to_numpy()), IDS).digest != features.digest


def test_a_campaign_joins_new_rows_to_the_table_that_it_keeps(basis, tmp_path):
    basis.save(path := tmp_path / "b.basis")
    with pytest.warns(UserWarning, match="omits 3 nodes"):
        grown = sb.Campaign.create(tmp_path / "grown.db", path, features=TABLE[:-3])
    with pytest.raises(sb.InputError, match="not those of the old ones"):
        grown.rebase(path, features=TABLE[-3:].drop(columns="bio"))
    grown.rebase(path, features=TABLE[-3:].iloc[:, ::-1])
    picks = []
    for campaign in (grown, sb.Campaign.create(tmp_path / "whole.db", path, features=TABLE)):
        campaign.tell(pd.DataFrame({"node": IDS[::5], "reward": (SIGNALS["plan"] + 0.1 * NOISE)[::5]}))
        picks.append([trial["node"] for trial in campaign.ask(8)])
    assert picks[0] == picks[1]


AMOUNTS, HITS, TRIED = np.exp(NOISE), (NOISE > 0.7) * 1.0, IDS % 4 == 0
LEAKS = {
    "a copy": (AMOUNTS, AMOUNTS, "the reward itself"),
    "another scale": (AMOUNTS, -np.log(AMOUNTS).round(3), "the reward itself"),
    "a copy with blanks": (AMOUNTS, np.where(IDS % 3, AMOUNTS, np.nan), "the reward itself"),
    "words for it": (HITS, np.where(HITS, "fraud", "fine"), "the reward itself"),
    "its consequence": (HITS, np.where(HITS, IDS / 7, np.nan), "blank gives the reward away"),
    "a reviewer's mark": (HITS, np.where(TRIED, IDS % 5, np.nan), "only where the reward is known"),
    "a flag on known hits": (HITS, TRIED * HITS, "only where the reward is known"),
}


@pytest.mark.parametrize("case", LEAKS)
def test_a_leak_changes_no_pick(basis, case):
    rewards, column, reason = LEAKS[case]
    known = dict(zip(IDS[TRIED].tolist(), rewards[TRIED], strict=True))
    with pytest.warns(UserWarning, match="left out 'leak'"):
        picks = sb.suggest(basis, known, features=TABLE.assign(leak=column))
    assert reason in picks.columns["leak"]
    assert picks.rows == sb.suggest(basis, known, features=TABLE).rows


def test_a_leak_is_found_among_many_words():
    words = sparse.random_array((N, 300), density=0.05, rng=0, format="csr")
    features = NodeFeatures(sparse.hstack([words, HITS[:, None]]), IDS)
    with pytest.warns(UserWarning, match="left out 'column 301'"):
        kept = features.without_leaks(IDS[TRIED], HITS[TRIED])
    assert np.array_equal(kept.columns(GRAPH).matrix, columns(words).matrix)


@pytest.mark.parametrize(
    ("rows", "rewards", "column"),
    [
        (IDS, AMOUNTS, NOISE + 0.1 * NOISE[::-1]),
        (IDS, HITS, NOISE),
        (IDS, SIGNALS["plan"].to_numpy(float), TABLE.plan),
        (IDS[:4], np.array([0.0, 1, 0, 1]), IDS % 2),
        (IDS[:20], AMOUNTS[:20], NOISE),
        (IDS[2:], AMOUNTS[2:], IDS // 100),
        (IDS[:5], np.ones(5), IDS // 100),
    ],
)
def test_a_good_predictor_or_a_match_by_chance_is_no_leak(rows, rewards, column):
    features = NodeFeatures(pd.DataFrame({"x": column}), IDS)
    assert features.without_leaks(rows, rewards) is features


def test_a_column_named_reward_is_left_out_for_any_policy():
    assert columns(TABLE.assign(reward=AMOUNTS)).names == columns(TABLE).names


def test_a_comparison_leaves_out_the_reward(basis):
    def score(**options):
        world = sb.Environment(basis, AMOUNTS)
        return sb.compare(basis, world, ["spectral-ts"], steps=20, seeds=1, workers=1, **options).mean(
            "score"
        )

    with pytest.warns(UserWarning, match="the reward itself"):
        assert score(features=TABLE.assign(price=3 * AMOUNTS)) == score(features=TABLE)


def test_a_policy_and_a_campaign_refuse_earlier_rewards_that_show_a_leak(basis, tmp_path):
    table, known = TABLE.assign(checked=TRIED * HITS), pd.DataFrame({"node": IDS, "reward": HITS})[TRIED]
    policy = sb.SpectralTS(basis, features=table)
    with pytest.raises(sb.InputError, match=r"checked.*filled only where"):
        policy.update_many(known.node.tolist(), known.reward.tolist())
    basis.save(tmp_path / "b.basis")
    campaign = sb.Campaign.create(tmp_path / "c.db", tmp_path / "b.basis", features=table)
    with pytest.raises(sb.InputError, match=r"checked.*filled only where"):
        campaign.tell(known)
    campaign.rebase(tmp_path / "b.basis", features=TABLE)
    assert campaign.tell(known)["recorded"] == len(known)


def test_ids_in_doubt_are_refused():
    shuffled = TABLE[["node", "age"]].sample(frac=1, random_state=0, ignore_index=True)
    with pytest.raises(sb.InputError, match="'who' looks like ids"):
        NodeFeatures(shuffled.assign(who="u" + shuffled.node.astype(str))[["who", "age"]], IDS)
    with pytest.raises(sb.InputError, match="may hold the nodes"):
        NodeFeatures(shuffled.rename(columns={"node": "account_id"}).assign(id=IDS), IDS)
    assert "by position" in NodeFeatures(TABLE[["age"]], IDS).describe()


def test_codes_are_categories_and_words_among_numbers_are_blanks():
    ages = np.where(IDS % 20 == 0, "unknown", np.where(IDS % 50 == 1, "65+", (20 + IDS % 40).astype(str)))
    table = {"node": IDS, "zip": 10_001 + 977 * (IDS % 7), "age": ages, "ratio": np.where(IDS, NOISE, np.inf)}
    said = NodeFeatures(pd.DataFrame(table), IDS).descriptions()
    assert (said["zip"], said["age"]) == ("categories, 7", "numbers, 39 values from 21 to 65; 20 blank")
    assert said["ratio"].endswith("; 1 blank")


def test_the_column_of_the_hits_is_left_out_and_a_declared_one_is_kept(basis):
    picks = sb.suggest(basis, TABLE[TRIED].dropna(subset="plan"), features=TABLE, hit="plan=pro")
    assert picks.columns["plan"] == "left out: the reward"
    known, table = dict(zip(IDS[TRIED].tolist(), HITS[TRIED], strict=True)), TABLE.assign(flag=HITS)
    assert HITS[sb.suggest(basis, known, 5, features=table, types={"flag": "boolean"}).rows].all()


def test_a_blank_can_be_what_marks_the_hits(basis):
    table = pd.DataFrame({"node": IDS, "phone": np.where(NOISE > 1.2, np.nan, NOISE[::-1])})
    picks = sb.suggest(basis, IDS[NOISE > 1.2][::5].tolist(), 10, features=table, exploration=0)
    assert np.mean([pick["reason"].startswith("no phone") for pick in picks]) >= 0.8
