import numpy as np
import pandas as pd
import polars as pl
import pytest

import sparsebandit as sb
from sparsebandit.population.reward_log import read_history
from tests.population.worlds import click_log, star_log


def lines(history):
    users = [history.names[user] for user in history.users]
    return users, history.rows.tolist(), history.rewards.round(9).tolist(), history.missing_reward


@pytest.mark.parametrize(("log", "missing"), [(star_log(6), None), (click_log(6), 0)])
def test_files_and_frames_read_alike(basis, tmp_path, log, missing):
    log = log[log.node % 2 == 0].sort_values(["user", "node"])  # its index now has gaps
    expected = (
        log.user.astype(str).tolist(),
        (log.node - 1000).tolist(),
        log.reward.round(9).tolist(),
        missing,
    )
    log = log if missing is None else log[["user", "node"]]
    log.to_csv(tmp_path / "index.csv")
    log.astype(float).to_csv(tmp_path / "floats.csv", index=False)
    log.to_csv(tmp_path / "bare.tsv", sep="\t", index=False, header=False)
    for source in [
        log,
        log[log.columns[::-1]],
        log.assign(timestamp=10**9),
        pl.from_pandas(log),
        *tmp_path.iterdir(),
    ]:
        assert lines(read_history(source, basis.graph)) == expected


@pytest.mark.parametrize("bad", ["ann,1001,", "ann,1001,much", "ann,1001,inf", ",1001,1", "ann,,1"])
def test_a_bad_line_is_named(basis, tmp_path, bad):
    (tmp_path / "log.csv").write_text(f"user,node,reward\nann,1000,1\nbob,1002,0\n{bad}\nbob,1003,1\n")
    with pytest.raises(sb.InputError, match="line 4"):
        sb.Population(basis, tmp_path / "log.csv")


def test_a_bad_row_of_a_frame_is_named(basis):
    with pytest.raises(sb.InputError, match=r"(row|index|position) 1\b"):
        sb.Population(basis, pd.DataFrame({"user": "a", "node": [1000, 1001], "reward": [1, np.nan]}))


def test_unknown_nodes_are_counted_and_reported(basis):
    log = pd.DataFrame({"user": "ann", "node": [1000, 7, 1001, 8], "reward": [1, 2, 3, 4]})
    with pytest.warns(UserWarning, match="2 of 4 ids"):
        assert sb.Population(basis, log).summary()["history"]["unknown"] == 2
    with pytest.raises(sb.InputError, match="not in the graph"):
        sb.Population(basis, log.assign(node=7))


def test_clicks_without_a_missing_reward_get_a_warning(basis):
    with pytest.warns(UserWarning, match="missing_reward=0"):
        sb.Population(basis, click_log(6))


TIMES = {
    "seconds": lambda n: 1_700_000_000 + np.arange(n),
    "milliseconds": lambda n: 1_700_000_000_000 + np.arange(n),
    "dates": lambda n: pd.date_range("2025-03-12", periods=n, freq="h"),
    "days": lambda n: ["12/03/2025"] * n,
}


@pytest.mark.parametrize("title", ["ts", "created_at", "event_time", "clicked_at", "clicked", None])
@pytest.mark.parametrize("kind", TIMES)
def test_a_log_whose_only_other_column_is_a_time_lists_clicks(basis, tmp_path, title, kind):
    log = click_log(3)[["user", "node"]]
    timed = log.assign(**{title or "when": TIMES[kind](len(log))})
    timed.to_csv(tmp_path / "log.csv", index=False, header=title is not None)
    for source in (timed, tmp_path / "log.csv"):
        assert lines(read_history(source, basis.graph)) == lines(read_history(log, basis.graph))


@pytest.mark.parametrize(("log", "missing"), [(click_log(30), 0), (star_log(30), None)])
def test_the_order_of_a_history_changes_nothing(basis, log, missing):
    log = pd.concat([log, log[:50].assign(reward=0.3), log[:50].assign(reward=0.7)])
    one, other = (
        sb.Population(basis, rows, missing_reward=missing)
        for rows in (log, log.sample(frac=1, random_state=0))
    )
    assert np.array_equal(one.predict(3, basis.ids), other.predict(3, basis.ids))


@pytest.mark.filterwarnings("error")
def test_two_forms_of_an_accent_are_one_user(basis):
    log = pd.DataFrame({"user": ["Zo\xeb", "Zoe\u0308"], "node": [1000, 1001], "reward": [1, 2]})
    assert sb.Population(basis, log).summary()["users"] == 1


@pytest.mark.parametrize("header", ["user,item,rating", "user,item"])
def test_an_empty_history_gets_a_warning(basis, tmp_path, header):
    (tmp_path / "log.csv").write_text(f"{header}\n")
    for source in (tmp_path / "log.csv", pd.read_csv(tmp_path / "log.csv")):
        with pytest.warns(UserWarning, match="the history is empty"):
            assert sb.Population(basis, source).summary()["rewards"] == 0
