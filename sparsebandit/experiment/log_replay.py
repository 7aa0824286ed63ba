"""Testing a population on a log, beside the most popular nodes, a low-rank model and EASE."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, svds

from sparsebandit import checks, progress
from sparsebandit.bandit import Rows, Values
from sparsebandit.build.item_graph import complete
from sparsebandit.build.ratings import Log, factorize, read_log
from sparsebandit.errors import InputError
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
RANK = 20
MOST_EASE_ITEMS = 10_000  # it inverts a dense matrix of them
_EASE_RIDGES = 100.0, 500.0
# Where pairs are unknown, a node's mean starts from this many rewards at the overall mean.
_PRIOR_REWARDS = 5

Bases = Basis | Callable[[Graph], Basis]
RewardOf = Callable[[int], float]


class Gaussian(NamedTuple):
    """Users' rewards have these means, and the covariance factors factors' + diag(noise)."""

    means: Values
    factors: Values
    noise: Values


def greedy(model: Gaussian, name: str, among: Rows | None, reward_of: RewardOf) -> Iterator[float]:
    """A user's rewards, if each pick is the untried node with the largest mean given those so far."""
    means, taste, covariance = model.means.copy(), np.zeros(rank := model.factors.shape[1]), np.eye(rank)
    while True:
        scores = means + model.factors @ taste
        row = int(scores.argmax() if among is None else among[scores[among].argmax()])
        yield (reward := reward_of(row))
        direction = covariance @ model.factors[row]
        gain = direction / (direction @ model.factors[row] + model.noise[row])
        taste += gain * (reward - scores[row])
        covariance -= np.outer(gain, direction)
        means[row] = -np.inf


def reward_table(history: History, n_nodes: int) -> sparse.csr_array:
    """Of shape (names, nodes): each pair's mean reward."""
    pairs, pair = np.unique(history.users * n_nodes + history.rows, return_inverse=True)
    means = np.bincount(pair, history.rewards) / np.bincount(pair)
    return sparse.csr_array((means, np.divmod(pairs, n_nodes)), (len(history.names), n_nodes))


def ease(table: sparse.csr_array) -> Iterator[Values]:
    """For each ridge, the weights of Steck's (2019) regression of every item on all the others."""
    scaled = (table / (abs(table).max() or 1.0)).astype(np.float32)
    gram = (scaled.T @ scaled).toarray()
    for ridge in _EASE_RIDGES:
        weights = gram.copy()
        np.fill_diagonal(weights, gram.diagonal() + ridge)
        weights = linalg.inv(weights, overwrite_a=True)
        weights /= -weights.diagonal()
        np.fill_diagonal(weights, 0.0)
        yield weights


def low_rank(history: History, n_nodes: int, rank: int = RANK) -> Gaussian:
    """The history's mean, and the best covariance of this rank. It learns nothing from later users."""
    table = reward_table(history, n_nodes)[np.unique(history.users)]
    rank = min(rank, min(table.shape) - 1)
    if history.missing_reward is None:
        return _from_observed(table, rank)
    table.data -= history.missing_reward
    means, factors = table.mean(axis=0), np.zeros((n_nodes, 0))
    variances = np.maximum(table.power(2).mean(axis=0) - means**2, 0.0)
    if rank and variances.any():
        centred = LinearOperator(
            table.shape,
            matvec=lambda nodes: table @ nodes.ravel() - means @ nodes.ravel(),
            rmatvec=lambda users: table.T @ users.ravel() - means * users.sum(),
            dtype=np.float64,
        )
        _, sizes, axes = svds(centred, rank, rng=0)
        factors = axes.T * sizes / np.sqrt(table.shape[0])
    # On MovieLens, a node's whole variance as its noise earns more than the part that the factors leave.
    return Gaussian(means + history.missing_reward, factors, variances + 0.01 * variances.mean() + 1e-300)


def _from_observed(table: sparse.csr_array, rank: int) -> Gaussian:
    n_nodes, level = table.shape[1], table.data.mean()
    counts = np.bincount(table.indices, minlength=n_nodes) + _PRIOR_REWARDS
    means = level + np.bincount(table.indices, table.data - level, n_nodes) / counts
    noise = np.full(n_nodes, (table.data - means[table.indices]).var() + 1e-300)
    if not rank or np.ptp(table.data) == 0:
        return Gaussian(means, np.zeros((n_nodes, 0)), noise)
    _, users, items = complete(table, rank, 0)
    sizes, axes = np.linalg.eigh(np.atleast_2d(np.cov(users.T)))
    return Gaussian(means, items @ axes * np.sqrt(np.maximum(sizes, 0.0)), noise)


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
    table = reward_table(new, basis.n_nodes)[present]
    return Split(basis, old.lines(~withheld[old.rows]), [new.names[user] for user in present], table)


def _play(split: Split, player: Callable[..., Iterator[float]], picks: int, label: str) -> Values:
    """Each user's mean reward, in turn. If unlisted rewards are unknown, they pick half of theirs at most."""
    missing, table, means = split.history.missing_reward, split.rewards, np.empty(len(split.names))
    with progress.bar(label, len(means), unit="user") as bar:
        for number, name in enumerate(split.names):
            own = slice(*table.indptr[number : number + 2])
            rows = table.indices[own].astype(np.int64)
            paid = defaultdict(lambda: missing, zip(rows.tolist(), table.data[own].tolist(), strict=True))
            among, most = (rows, (len(rows) + 1) // 2) if missing is None else (None, table.shape[1])
            means[number] = np.mean(list(islice(player(name, among, paid.__getitem__), min(picks, most))))
            bar.update()
    return means


def replay(split: Split, picks: int = 30, *, rivals: bool = True, seed: int = 0) -> dict[str, Values]:
    """For the population and each baseline, the mean reward of each new user's `picks`, without repeats."""
    picks, basis, history = checks.whole_number("picks", picks, 1), split.basis, split.history
    population = Population(basis, history, repeat=False, seed=seed)

    def pooled(name: str, among: Rows | None, reward_of: RewardOf) -> Iterator[float]:
        while True:
            node = population.select(name, None if among is None else basis.ids[among])
            population.update(name, node, reward := reward_of(basis.graph.row_of(node)))
            yield reward

    rewards = {"population": _play(split, pooled, picks, "population")}
    for label, rank in {"popular": 0, "low-rank": RANK}.items() if rivals else ():
        model = low_rank(history, basis.n_nodes, rank)
        rewards[label] = _play(split, partial(greedy, model), picks, label)
    return rewards


def list_rewards(split: Split) -> dict[str, Values]:
    """For the population and each baseline, the mean held-out reward of each user's list of ten.

    With clicks that is the precision at 10. EASE gets the better of its ridges, in hindsight.
    """
    basis, history, missing = split.basis, split.history, split.history.missing_reward or 0.0
    held = split.rewards.copy()
    held.data -= missing
    held.eliminate_zeros()
    judged = np.flatnonzero(np.diff(held.indptr))[:_MOST_LISTS]
    held, names = held[judged], [split.names[user] for user in judged]
    length, table = min(_LIST_LENGTH, basis.n_nodes), reward_table(history, basis.n_nodes)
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

    lists = Population(basis, history, repeat=False).recommend(names, length, allow_fewer=True)
    totals = table.sum(axis=0)
    rewards = {
        "population": paid(map(basis.graph.rows_of, lists)),
        "popular": best(lambda group: np.tile(totals, (group.shape[0], 1))),
    }
    if basis.n_nodes <= MOST_EASE_ITEMS:
        tried = [best(lambda group: group @ weights) for weights in ease(table)]  # noqa: B023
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
