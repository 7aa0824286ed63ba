"""What all users share, fitted to the start of the log: each node's mean, its factors and its links."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sparsebandit.bandit import Singles, Values
from sparsebandit.population.reward_log import RewardLog
from sparsebandit.population.tastes import RANK, RIDGE, Lists, implicit_tastes, lists_of, observed_tastes
from sparsebandit.spectrum import Basis

_DEGREE_SCALE = 0.3  # beside the eigenvectors, which together have length 1
_SMOOTH_COLUMNS = 10  # the weight of an eigenvector's variance halves at this many
_COMPONENTS = 32  # of the features, since every fit reads them for every node
_RIDGE = 1.0  # the graph's part of a node varies as much as the node's own part
_ROWS_AT_ONCE = 16_384


def main_components(features: Any, basis: Basis) -> Singles | None:
    """Of `features` as a policy takes them, largest first. The mean squared length of a row is 1."""
    if features is None:
        return None
    from sparsebandit.build.attributes.features import NodeFeatures
    from sparsebandit.build.columns.column import principal_components

    checked = NodeFeatures.of(features, basis.ids)
    if checked is None or not (columns := checked.columns(basis.graph).scaled()).any():
        return None
    scores = principal_components(columns, _COMPONENTS)
    return (scores / np.sqrt(np.square(scores).sum(axis=1).mean())).astype(np.float32)


def _unit_rows(matrix: Singles) -> Singles:
    matrix /= np.sqrt(np.einsum("ij,ij->i", matrix, matrix) + np.float32(1e-30))[:, None]
    return matrix


class Descriptors:
    """Arrays by row may be longer than the graph. Their last rows are of nodes that have left it."""

    def __init__(self, basis: Basis, components: Singles | None) -> None:
        self._vectors, adjacency = np.asarray(basis.vectors), basis.graph.adjacency
        self.n_nodes, k = self._vectors.shape
        features = main_components(basis.features, basis) if components is None else components
        self._features = np.empty((self.n_nodes, 0), np.float32) if features is None else features
        self._damping = ((1 + np.arange(k) / _SMOOTH_COLUMNS) ** -0.5).astype(np.float32)
        counts = np.diff(adjacency.indptr)
        degree = np.log1p(counts)
        # Degrees that hardly vary, as on roads and meshes, say little.
        degree = _DEGREE_SCALE * (degree - degree.mean()) / max(degree.std(), 0.5)
        self._others = np.column_stack([np.ones(self.n_nodes), degree]).astype(np.float32)
        weights = adjacency.data / np.repeat(adjacency.sum(axis=1), counts) * np.repeat(counts, counts)
        parts = weights.astype(np.float32), adjacency.indices, adjacency.indptr
        self._edges = sparse.csr_array(parts, adjacency.shape)
        """Each counts relative to the mean edge of its row."""

    def _of(self, rows: Any) -> Singles:
        smooth = _unit_rows(self._vectors[rows] * self._damping)
        return np.hstack([smooth, self._others[rows], self._features[rows]])

    def regions(self, count: int) -> Singles:
        """At most `count` columns, in rows of length 1: the smoothest eigenvectors, and features."""
        features = self._features[:, : count // 2]
        smooth = self._vectors[:, : count - features.shape[1]] * self._damping[: count - features.shape[1]]
        return _unit_rows(np.hstack([_unit_rows(smooth), features]))

    def predict(self, values: Singles, reliability: Values) -> Singles:
        """Each row of `values` from the others: a regression on the descriptors, and then on what that leaves
        of the neighbours. A row counts by its `reliability`, from 0 to 1."""
        n, result = self.n_nodes, np.zeros_like(values)
        weights = reliability[:n, None].astype(np.float32)
        width, known = self._of([0]).shape[1], np.flatnonzero(weights)
        gram, right = _RIDGE * np.eye(width), np.zeros((width, values.shape[1]))
        for rows in np.split(known, range(_ROWS_AT_ONCE, len(known), _ROWS_AT_ONCE)):
            weighted = (described := self._of(rows)).T * weights[rows, 0]
            gram += weighted @ described
            right += weighted @ values[rows]
        coefficients = np.linalg.solve(gram, right).astype(np.float32)
        for start in range(0, n, _ROWS_AT_ONCE):
            part = slice(start, min(start + _ROWS_AT_ONCE, n))
            result[part] = self._of(part) @ coefficients
        residuals = weights * (values[:n] - result[:n])
        near = self._edges @ residuals / (self._edges @ weights + 1)
        agreement = float(np.vdot(near, residuals)) / (float(np.vdot(near, weights * near)) + 1e-30)
        result[:n] += min(max(agreement, 0.0), 1.0) * near
        return result

    def stand_ins(self, reliability: Values) -> sparse.csr_array:
        """Square. Column j, of a node with few rewards, averages its neighbours that have many."""
        known = reliability[: self.n_nodes] >= 0.5
        new = np.flatnonzero(~known)
        edges = (self._edges[new] @ sparse.diags_array(known.astype(np.float32))).tocoo()
        shares = edges.data * ((1 - reliability[new]) / np.maximum(edges.sum(axis=1), 1e-30))[edges.row]
        return sparse.csr_array((shares, (edges.col, new[edges.row])), (len(reliability),) * 2)


_COLUMNS = 64  # of the design: the factors, popularity, a constant, and as many regions as then fit
_LEVEL_SHARE = 0.2  # the variance of a user's own level, as a share of the rewards' variance
_REGION_SHARE = 0.2  # the same for their liking of regions of the graph, as far as the factors leave room
_ACTIVITY = 0.3  # the deviation of a user's liking of what is popular
_EVIDENCE = 4.0  # what the graph's prediction of a node's mean is worth, in rewards, until the rewards tell
# A graph made from the same ratings seems to predict their means better than it does, hence the top.
_EVIDENCE_RANGE = 0.1, 12.0
_FACTOR_EVIDENCE = 20.0  # what its prediction of a node's factors is worth, in observed rewards
# The links were fitted to whole histories. From a single reward they go further, with a smaller ridge.
_SMALL_RIDGE = 15.0
_PRIOR_WEIGHT = 10.0  # of a guess at a variance, in observations
_FORGOTTEN = 20.0  # half-lives, after which a reward is left out
# The usual range of rewards leaves out this share of the users at each end. A user whose rewards lie more
# than so many usual ranges outside it is wild.
_UNUSUAL_USERS, _WILD = 0.1, 3.0


class Fit(NamedTuple):
    """A reward is clipped to [low, high], and its value is (reward - origin) / scale. For one user,

    value = means[row] + design[row] · taste + the links from their other rewards + noise.
    """

    size: int
    """The number of entries that it was fitted to."""
    seen: int
    """The number of nodes that those name."""
    low: float
    high: float
    origin: float
    scale: float
    level: float
    """The mean of a typical node."""
    graph_means: Values
    """Each node's mean as the other nodes predict it."""
    means: Values
    evidence: Values
    """What each mean is worth, in rewards."""
    noise: Values
    """The variance of each node's values over all users."""
    link_weights: Values
    """Of the links from an observed reward, which carry what the taste leaves unexplained of it."""
    design: Singles
    links: Lists
    stand_ins: Lists
    """What a node passes on, of the links that reach it, to neighbours that have few rewards."""
    known: Singles
    """For each user of an implicit history: the mean of the first of their tastes, and last the weight of the
    links from that history."""


def to_arrays(fit: Fit) -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {}
    for name, field in fit._asdict().items():
        parts = enumerate(field) if isinstance(field, tuple) else [("", field)]
        arrays |= {f"{name}{part}": np.asarray(array) for part, array in parts}
    return arrays


def from_arrays(arrays: Mapping[str, NDArray[Any]], n_rows: int) -> Fit:
    """Raises ValueError or KeyError for arrays that `to_arrays` cannot have given."""
    fields: dict[str, Any] = {name: arrays[name].item() for name in Fit._fields[:7]}
    for name in ("links", "stand_ins"):
        matrix = sparse.csr_array(tuple(arrays[f"{name}{part}"] for part in (2, 1, 0)), (n_rows, n_rows))
        matrix.check_format()
        fields[name] = lists_of(matrix)
    for name in ("graph_means", "means", "evidence", "noise", "link_weights"):
        fields[name] = arrays[name].astype(np.float64).reshape(n_rows)
    design, known = (np.ascontiguousarray(arrays[name], np.float32) for name in ("design", "known"))
    if (design.ndim, known.ndim, len(design)) != (2, 2, n_rows) or not 2 <= known.shape[1] <= design.shape[1]:
        raise ValueError("its fit is not of this graph")
    return Fit(design=design, known=known, **fields)


def _tame_range(least: Values, greatest: Values) -> tuple[float, float]:
    """The range of the rewards of all users but the wild ones, given each user's extremes.

    It counts users and not rewards, so a flood has no say. Users who never got more than the usual least
    reward have no say in the top either, so rare hits are not taken for wild ones.
    """
    floor, ceiling = np.quantile(least, 0.5, method="lower"), np.quantile(greatest, 0.5, method="higher")
    tops, bottoms = greatest[greatest > floor], least[least < ceiling]
    high = np.quantile(tops, 1 - _UNUSUAL_USERS, method="lower") if len(tops) else floor
    low = np.quantile(bottoms, _UNUSUAL_USERS, method="higher") if len(bottoms) else ceiling
    low, high = min(low, high, floor), max(low, high, ceiling)
    reach = _WILD * (high - low)
    return float(least[least >= low - reach].min()), float(greatest[greatest <= high + reach].max())


class _Pairs:
    """The start of the log by user and node. A user's rewards of one node count as one, their mean."""

    def __init__(self, log: RewardLog, size: int) -> None:
        entries, n, missing = log.entries, log.n_rows, log.missing_reward
        clock = entries.clock[:size] if len(entries.clock) else np.zeros(size)
        ages = clock.max(initial=-np.inf) - clock
        kept = np.flatnonzero(ages < _FORGOTTEN)
        weights, implicit = np.exp2(-ages[kept]), kept < log.entries.implicit
        keys = entries.users[kept].astype(np.int64) * n + entries.rows[kept]
        keys, pair = np.unique(keys, return_inverse=True)
        self.rows, totals = keys % n, np.bincount(pair, weights)
        rewards = np.bincount(pair, weights * entries.rewards[kept]) / totals
        self.numbers, starts, self.users = np.unique(keys // n, return_index=True, return_inverse=True)
        self.starts, self.weights = np.append(starts, len(keys)), np.minimum(totals, 1.0)
        self.user_weights = np.maximum.reduceat(self.weights, starts)

        least, greatest = np.minimum.reduceat(rewards, starts), np.maximum.reduceat(rewards, starts)
        if missing is not None:
            least, greatest = np.minimum(least, missing), np.maximum(greatest, missing)
        low, high = _tame_range(least, greatest) if size else (0.0, 0.0)
        origin = low if missing is None else missing
        self.units = low, high, origin, high - low or abs(origin) or 1.0
        self.values = (rewards.clip(low, high) - origin) / self.units[3]

        # The users of an implicit history count for every node that it names. Any other node may be new.
        complete, listed = np.zeros(len(starts)), np.zeros(n)
        np.maximum.at(complete, self.users[pair[implicit]], weights[implicit])
        listed[self.rows[pair[implicit]]] = 1.0
        beyond = np.maximum(self.weights - complete[self.users] * listed[self.rows], 0.0)
        self.counts = complete.sum() * listed + np.bincount(self.rows, beyond, n)

    def by_node(self, values: Values) -> Values:
        return np.bincount(self.rows, self.weights * values, len(self.counts)).astype(np.float64)

    def matrix(self, values: Values) -> sparse.csr_array:
        """Of shape (users, nodes), with each entry faded relative to the user's newest."""
        faded = (values * self.weights / self.user_weights[self.users]).astype(np.float32)
        shape = len(self.user_weights), len(self.counts)
        matrix = sparse.csr_array((faded, self.rows, self.starts), shape, copy=True)
        matrix.eliminate_zeros()
        return matrix


def _shrinkage(counts: Values, errors: Values, noise: float) -> tuple[float, float]:
    """The typical value of `errors`, each a mean of `counts` rewards of variance `noise`, and the number
    of rewards that it is worth as a prediction of one more node."""
    level, evidence = 0.0, _EVIDENCE
    for _ in range(4):
        reliability = counts / (counts + evidence)
        level = float(reliability @ errors / max(reliability.sum(), 1e-30))
        squares = np.square(reliability * (errors - level)).sum()
        variance = (squares + _PRIOR_WEIGHT * noise / _EVIDENCE) / (reliability.sum() + _PRIOR_WEIGHT)
        evidence = float(np.clip(noise / variance, *_EVIDENCE_RANGE))
    return level, evidence


def _noise_within_nodes(counts: Values, sums: Values, squares: Values) -> float:
    """Until nodes have several rewards, half of all the variance is taken to be noise."""
    total = max(counts.sum(), 1e-30)
    overall = max(squares.sum() / total - (sums.sum() / total) ** 2, 0.0)
    within = max((squares - sums**2 / np.maximum(counts, 1e-30)).sum(), 0.0)
    guess = overall / 2 if overall > 1e-12 else 0.25
    return float((within + _PRIOR_WEIGHT * guess) / (np.maximum(counts - 1, 0).sum() + _PRIOR_WEIGHT))


def fit_log(log: RewardLog, size: int, nodes: Descriptors) -> Fit:
    """A function of the log's first `size` entries alone."""
    pairs = _Pairs(log, size)
    (low, high, origin, scale), counts, sums = pairs.units, pairs.counts, pairs.by_node(pairs.values)
    noise = _noise_within_nodes(counts, sums, pairs.by_node(pairs.values**2))
    observed = sums / np.maximum(counts, 1e-30)
    level, evidence = _shrinkage(counts, observed, noise)
    centred = (observed - level).astype(np.float32)[:, None]
    graph_means = level + nodes.predict(centred, counts / (counts + evidence))[:, 0].astype(np.float64)
    _, evidence = _shrinkage(counts, observed - graph_means, noise)
    means = (sums + evidence * graph_means) / (counts + evidence)

    # The rewards of a node near either end of their range cannot vary much: its variance goes by p (1 - p).
    edge = 0.5 / (counts + evidence + 1)
    share = np.clip(means - (low - origin) / scale, edge, 1 - edge) if low < high else 0 * means + 0.5
    spread = share * (1 - share)
    noises = noise * spread * (counts.sum() + 1e-30) / (counts @ spread + 0.25e-30)

    if implicit := log.missing_reward is not None:
        matrix, worth = pairs.matrix(pairs.values), _EVIDENCE
        tastes = implicit_tastes(matrix, pairs.user_weights)
    else:
        residuals = pairs.values - means[pairs.rows]
        levels = np.bincount(pairs.users, residuals) / (np.diff(pairs.starts) + 1 / _LEVEL_SHARE)
        matrix, worth = pairs.matrix(residuals - levels[pairs.users]), _FACTOR_EVIDENCE
        tastes = observed_tastes(matrix, pairs.user_weights, counts + worth)
    reliability, rank = counts / (counts + worth), tastes.factors.shape[1]
    factors = tastes.factors / np.maximum(counts, 1e-30).astype(np.float32)[:, None]
    regions = nodes.regions(_COLUMNS - rank - 2)
    design = np.zeros((log.n_rows, rank + 2 + regions.shape[1]), np.float32)
    if rank:
        predicted = nodes.predict(factors, reliability)
        design[:, :rank] = predicted + reliability.astype(np.float32)[:, None] * (factors - predicted)
    design[:, rank], design[:, rank + 1] = implicit * _ACTIVITY * means, np.sqrt(_LEVEL_SHARE * noise)
    lengths = np.sqrt(_REGION_SHARE * (1 - reliability * rank / RANK) * noises).astype(np.float32)
    design[: nodes.n_nodes, rank + 2 :] = lengths[: nodes.n_nodes, None] * regions

    # The users of a history come first. Their means carry popularity once already.
    known = np.zeros((log.entries.users[: log.entries.implicit].max(initial=-1) + 1, rank + 2), np.float32)
    if tastes.known is not None:
        returning = pairs.numbers[pairs.numbers < len(known)]
        known[returning] = tastes.known[: len(returning)]
        known[returning, rank] = (known[returning, rank] - 1) / _ACTIVITY
    users = np.bincount(matrix.indices, minlength=log.n_rows)
    link_weights = (users + RIDGE) / (users + _SMALL_RIDGE)
    links = lists_of(tastes.links), lists_of(nodes.stand_ins(reliability))
    by_node = graph_means, means, counts + evidence, noises, link_weights
    return Fit(size, int(np.count_nonzero(counts)), *pairs.units, level, *by_node, design, *links, known)
