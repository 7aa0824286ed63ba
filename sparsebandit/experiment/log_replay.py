"""Testing a population on a log, beside the baselines: on new users, and on known users' held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from sparsebandit import checks, progress
from sparsebandit.bandit import Rows, Values
from sparsebandit.build.ratings import Log, factorize, read_log
from sparsebandit.errors import InputError
from sparsebandit.experiment import log_baselines
from sparsebandit.experiment.comparison import interval
from sparsebandit.formats.nodes.joining import find_rows
from sparsebandit.graph import Graph
from sparsebandit.population.population import Population
from sparsebandit.population.reward_log import History, as_hits, graph_of, history_of, missing_reward_of
from sparsebandit.spectrum import Basis, embed

_HELD_SHARE = 0.2
_LIST_LENGTH = 10
_MOST_LISTS = 5000
_LISTS_AT_ONCE = 250

Bases = Basis | Callable[[Graph], Basis]


@dataclass(frozen=True)
class Split:
    """A history, and the rewards that were kept out of it."""

    basis: Basis
    history: History
    names: list[str]
    rewards: sparse.csr_array
    """Of shape (names, nodes)."""


def split_log(
    log: Log,
    basis: Bases = embed,
    *,
    users: int | None = 100,
    at_least: float | None = None,
    missing_reward: float | None = None,
    min_ratings: int = 5,
    withhold: float = 0.0,
    seed: int = 0,
) -> Split:
    """Hold out so many random `users`, or with None a random fifth of the pairs of user and item.

    If `basis` is a function, it is given the item graph of the rest. `compare_population` has the others.
    """
    distinct, user_of_line = factorize(log.table.ids(log.user))
    random = np.random.default_rng(checks.whole_number("seed", seed))
    if users is None:
        keys = factorize(log.table.ids(log.item))[1] * len(distinct) + user_of_line
        pairs, pair = np.unique(keys, return_inverse=True)
        held = (random.random(len(pairs)) < _HELD_SHARE)[pair]
    elif 2 <= checks.whole_number("users", users) <= len(distinct) - 2:
        held = np.isin(user_of_line, random.permutation(len(distinct))[:users])
    else:
        raise InputError(
            f"{log.table.name} has {len(distinct):,} users, so {users:,} cannot be held out: at least two "
            "must be new, and two be history. Change `users=`."
        )
    if checks.scale("withhold", withhold, zero=True) >= 1:
        raise InputError(f"`withhold=` is a share of the nodes, and must be below 1, not {withhold!r}.")
    if not isinstance(basis, Basis):
        basis = basis(graph_of(log.select(~held), missing_reward, min_ratings, seed))
    hits, known = as_hits(log, at_least), find_rows(log.table, log.item, basis.graph) >= 0
    if not (known & held).any() or not (known & ~held).any():
        raise InputError(
            f"too few of the rows of {log.table.name} name nodes of the graph to be split in two."
        )
    old = history_of(hits.select(~held), basis.graph, missing_reward, own_graph=True)
    new = history_of(hits.select(held), basis.graph, missing_reward, own_graph=True)
    withheld = random.permutation(basis.n_nodes) < withhold * basis.n_nodes
    present = random.permutation(np.unique(new.users))
    table = log_baselines.reward_table(new, basis.n_nodes)[present]
    return Split(basis, old.lines(~withheld[old.rows]), [new.names[user] for user in present], table)


class _PooledUser:
    """Played by row, as `baselines.GreedyUser` is."""

    def __init__(self, population: Population, basis: Basis, name: str) -> None:
        self._population, self._graph, self._name = population, basis.graph, name

    def select(self, among: Rows | None) -> int:
        node = self._population.select(self._name, None if among is None else self._graph.ids[among])
        return self._graph.row_of(node)

    def update(self, row: int, reward: float) -> None:
        self._population.update(self._name, self._graph.ids.item(row), reward)


def _play(split: Split, start: Callable[[str], Any], picks: int, label: str) -> Values:
    """Each user's mean reward. If unlisted rewards are unknown, picks are at most half of a user's nodes."""
    missing, table, means = split.history.missing_reward, split.rewards, np.empty(len(split.names))
    with progress.bar(label, len(means), unit="user") as bar:
        for number, name in enumerate(split.names):
            own = slice(*table.indptr[number : number + 2])
            rows = table.indices[own].astype(np.int64)
            known = dict(zip(rows.tolist(), table.data[own].tolist(), strict=True))
            among, most = (rows, (len(rows) + 1) // 2) if missing is None else (None, table.shape[1])
            user, rewards = start(name), []
            for _ in range(min(picks, most)):
                rewards.append(known.get(row := user.select(among), missing or 0.0))
                user.update(row, rewards[-1])
            means[number] = np.mean(rewards)
            bar.update()
    return means


def replay(
    split: Split, picks: int = 30, *, rivals: bool = True, seed: int = 0, **settings: Any
) -> dict[str, Values]:
    """For the population and each baseline, the mean reward of each new user's `picks`, without repeats.

    The users come one after another. `settings` go to the population.
    """
    picks, basis, history = checks.whole_number("picks", picks, 1), split.basis, split.history
    population = Population(basis, history, repeat=False, seed=seed, **settings)
    rewards = {"population": _play(split, partial(_PooledUser, population, basis), picks, "population")}
    for label, rank in {"popular": 0, "low-rank": log_baselines.RANK}.items() if rivals else ():
        model = log_baselines.low_rank(history, basis.n_nodes, rank)
        rewards[label] = _play(split, lambda _: log_baselines.GreedyUser(model), picks, label)  # noqa: B023
    return rewards


def list_rewards(split: Split, **settings: Any) -> dict[str, Values]:
    """For the population and each baseline, the mean held-out reward of each user's list of ten.

    With clicks that is the precision at 10. EASE gets the better of its ridges, in hindsight.
    """
    basis, history, missing = split.basis, split.history, split.history.missing_reward or 0.0
    held = split.rewards.copy()
    held.data -= missing
    held.eliminate_zeros()
    judged = np.flatnonzero(np.diff(held.indptr))[:_MOST_LISTS]
    held, names = held[judged], [split.names[user] for user in judged]
    length, table = min(_LIST_LENGTH, basis.n_nodes), log_baselines.reward_table(history, basis.n_nodes)
    numbers = {name: number for number, name in enumerate(history.names)}
    table.data -= missing
    table.resize(len(numbers) + 1, basis.n_nodes)  # its last row is for users who have no history left
    known = table[[numbers.get(name, len(numbers)) for name in names]]

    def paid(lists: Any) -> Values:
        sums = [held[[user] * len(rows), rows].sum() if len(rows) else 0.0 for user, rows in enumerate(lists)]
        return missing + np.array(sums) / length

    def best(score: Callable[[sparse.csr_array], Values]) -> Values:
        lists: list[Rows] = []
        for start in range(0, len(names), _LISTS_AT_ONCE):
            scores = score(group := known[start : start + _LISTS_AT_ONCE])
            scores[group.tocoo().coords] = -np.inf
            lists += list(np.argpartition(-scores, length - 1, axis=1)[:, :length])
        return paid(lists)

    lists = Population(basis, history, repeat=False, **settings).recommend(names, length, allow_fewer=True)
    totals = table.sum(axis=0)
    rewards = {
        "population": paid(map(basis.graph.rows_of, lists)),
        "popular": best(lambda group: np.tile(totals, (group.shape[0], 1))),
    }
    if basis.n_nodes <= log_baselines.MOST_EASE_ITEMS:
        tried = [best(lambda group: group @ weights) for weights in log_baselines.ease(table)]  # noqa: B023
        rewards["EASE"] = max(tried, key=np.sum)
    return rewards


def summarise(rewards: dict[str, Values]) -> list[dict[str, Any]]:
    """Each policy's mean reward, and the population's lead on the same users, with 95% half-widths."""
    rows = []
    for label, means in rewards.items():
        figures = *interval(means), *interval(rewards["population"] - means)
        names = "reward", "reward_half_width", "lead", "lead_half_width"
        rows.append({"policy": label, **dict(zip(names, map(float, figures), strict=True))})
    return rows


def compare_population(
    log: Any,
    basis: Bases = embed,
    *,
    users: int = 100,
    picks: int = 30,
    at_least: float | None = None,
    missing_reward: float | None = None,
    min_ratings: int = 5,
    withhold: float = 0.0,
    seed: int = 0,
    **reading: Any,
) -> dict[str, Any]:
    """Test a `Population` on a frame or file of user, item and perhaps reward, beside the baselines.

    - `policies` in the result is for new users. So many `users` are held out, and each gets `picks` in turn.
      The baselines are the most popular items and a low-rank model.
    - `lists` is for known users. A fifth of the log is held out, and each user gets a list of ten. The
      baselines are the most popular items and, on up to 10,000 items, EASE. It is empty if the pairs that
      the log lacks are unknown, since most of a list could then not be scored.

    Each is a list of records with the `policy`, its mean `reward`, the population's `lead` over it, and the
    half-widths of their 95% intervals.

    - `basis`: of the items. By default it is made from the rest of the log, without the items that have
      fewer than `min_ratings`.
    - `at_least`: a rating of this or more pays 1, and any other 0. `missing_reward` is as for `Population`.
    - `withhold`: the share of the items that lose their history, as if they were new.
    - Other keywords say how to read the log, as for `read_ratings`.

    ```python
    result = sb.compare_population("clicks.csv", users=5, picks=5, min_ratings=1)
    ```
    """
    log = log if isinstance(log, Log) else read_log(log, **reading)
    options: dict[str, Any] = {"at_least": at_least, "missing_reward": missing_reward, "seed": seed}
    options |= {"min_ratings": min_ratings, "withhold": withhold}
    split = split_log(log, basis, users=users, **options)
    result = {"history": split.history.summary(), "new_users": len(split.names), "picks": picks}
    result |= {"policies": summarise(replay(split, picks, seed=seed)), "lists": []}
    if missing_reward_of(log, missing_reward) is not None:
        result["lists"] = summarise(list_rewards(split_log(log, basis, users=None, **options)))
    return result
