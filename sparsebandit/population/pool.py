"""All users' rewards and what is learned from them, on rows. `Population` and pooled campaigns drive it."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.model_core import ModelCore, checked_half_life
from sparsebandit.bandit.published import PaperModel
from sparsebandit.bandit.rules import Thompson
from sparsebandit.bandit.side_information import PerNode
from sparsebandit.population.fit import Descriptors, Fit, fit_log, from_arrays, main_components, to_arrays
from sparsebandit.population.reward_log import History, RewardLog
from sparsebandit.population.user import Offered, Shared, UserBelief, best_rows
from sparsebandit.spectrum import Basis

SETTINGS = ("exploration", "repeat", "budget", "minimize", "half_life")

_RULE = Thompson()
_LAST = 1e7  # taken off a value, this puts its node after all others in a list
_SMALL_LOG = 3000  # up to this many rewards a fit is quick, and so is used at once


class Pool:
    """Its state is a function of the history and the ordered rewards alone, however they are split into
    calls. It knows nothing of picks, and is not safe for threads. `Population` describes the arguments.

    The log may name `retired` more rows than the basis has. Those nodes teach, but are never offered.
    The `components` of an earlier pool may stand in for `features`.
    """

    def __init__(self, basis: Basis, history: History | None = None, retired: int = 0, **settings: Any):
        half_life, features = settings.pop("half_life", None), settings.pop("features", None)
        stored = settings.pop("components", None)
        if settings.get("cost") is not None:
            settings["cost"] = PerNode.of("cost", settings["cost"], basis.ids)
        checked = ModelCore(basis, PaperModel(), _RULE, **settings)  # as for any policy
        self.basis, self.search, self.costs = basis, settings.get("search", "auto"), checked.costs
        self.repeat, self.minimize, self.budget = checked.repeat, checked.minimize, checked.budget
        self.exploration = checked.exploration
        self.half_life = None if half_life is None else checked_half_life(half_life)
        self.components = stored if features is None else main_components(features, basis)
        self.log = RewardLog(basis.n_nodes + retired, history, checked.sign)
        # An index would stall a request after every fit, and each request has its own offsets.
        self._settings: dict[str, Any] = settings | {
            "search": "scan" if self.search == "auto" else self.search
        }
        self._mean_cost = 1.0 if self.costs is None else float(self.costs.array.mean())
        self._nodes = Descriptors(basis, self.components)
        self._cut = self.log.size
        self._shared: Shared | None = None
        self._stored: Fit | None = None
        self._coming: tuple[tuple[int, int], Future[Fit]] | None = None
        """A fit under way, with its size and its process, since a forked child lacks the thread."""
        self._offer: tuple[Any, Offered] | None = None

    def learn(self, names: Sequence[str], rows: Rows, rewards: Values, clock: Values | None = None) -> None:
        """Take in finite rewards, in order. To fade by time, always give each one's `clock` in half-lives."""
        if len(rows) == 0:
            return
        if self.half_life is not None:
            clock = (self.log.size - self.log.history_size + np.arange(1, len(rows) + 1)) / self.half_life
        self.log.append(names, rows, rewards, clock)

    def _next_fit(self) -> tuple[int, int]:
        """The log's size at which the next fit starts, and at which it comes into use."""
        size = self._cut
        period = min(size // 3, _SMALL_LOG // 3 + size // 20)  # early rewards teach the most
        if self.half_life is not None:
            period = min(period, max(int(self.half_life / 2), size // 1000))
        start = size + max(period, 1)
        if size < (scaled := [*self.log.values.values(), 0, 0][1]) <= start:
            return scaled, scaled  # two different rewards give the first scale
        return start, start + (period // 2 if size > _SMALL_LOG else 0)

    @property
    def fitted_on(self) -> int:
        """The count of rewards, history included, behind the fit in use. It never depends on timing."""
        while (sizes := self._next_fit())[1] <= self.log.size:
            self._cut = sizes[0]
        return self._cut

    def shared(self) -> Shared:
        """Up to date. It waits for a fit that is due, and starts the next one in a thread of its own."""
        size, shared = self.fitted_on, self._shared
        if shared is None or shared.fit.size != size:
            stored, coming, self._stored, self._coming = self._stored, self._coming, None, None
            if stored is not None and stored.size == size:
                fit = stored
            elif coming is not None and coming[0] == (size, os.getpid()):
                fit = coming[1].result()
            else:
                fit = fit_log(self.log, size, self._nodes)
            shared = self._shared = Shared(fit, self.log, self.basis.n_nodes, self.exploration)
        elif self._coming is None and shared.size < self.log.size >= (start := self._next_fit()[0]):
            thread = ThreadPoolExecutor(1, "sparsebandit-refit")
            self._coming = (start, os.getpid()), thread.submit(fit_log, self.log, start, self._nodes)
            thread.shutdown(wait=False)
        shared.follow()
        return shared

    def core(self, name: str, seed: int, unanswered: Sequence[int] = ()) -> ModelCore:
        """For one request. The user's rewards, and their picks of `unanswered` rows, count as tries."""
        planned, n = None if self.budget is None else self.budget / self._mean_cost, self.basis.n_nodes
        shared, picked = self.shared(), np.array([row for row in unanswered if row < n], np.int64)
        model = UserBelief(name, shared, self.learn, planned)
        core = ModelCore(self.basis, model, _RULE, seed=seed, **self._settings)
        if core.costs is not None:
            core.costs.worst, core.costs.best = min(shared.fit.low, 0.0), shared.fit.high
        if not self.repeat:
            rows = self.log.tries(name)[0]
            core.spend(np.append(rows[rows < n], picked))
        if self.budget is not None:
            rows, counts = self.log.tries(name, self.log.history_size)
            costs = 1.0 if core.cost is None else np.where(rows < n, core.cost[rows % n], self._mean_cost)
            core.used = float((counts * costs).sum()) + sum(map(core.cost_of, picked.tolist()))
        return core

    def best_rows(
        self, names: Sequence[str], count: int, among: Rows | None, closed: Sequence[Sequence[int]]
    ) -> Rows:
        """Of shape (users, count): the rows of the largest expected rewards, best first, padded with -1.

        Without repeats, a user's tried rows and their list in `closed` are left out.
        """
        lists = [() if self.repeat else rows for rows in closed]
        barred = np.cumsum([0, *map(len, lists)]), np.array([row for rows in lists for row in rows], np.int64)
        heads = np.array([self.log.head(name) for name in names], dtype=np.int64)
        scores, best = np.full((len(names), count), -np.inf), np.full((len(names), count), -1)
        fit, users = self.shared().fit, (heads, *barred, self.repeat)
        best_rows(fit, self.log.entries, self.log.time(), users, self._offered(fit, among), scores, best)
        return np.take_along_axis(best, np.lexsort((best, -scores)), axis=1)

    def _offered(self, fit: Fit, among: Rows | None) -> Offered:
        """It is kept while no reward comes."""
        key, n = (self.log.size, None if among is None else among.tobytes()), self.basis.n_nodes
        if self._offer is None or self._offer[0] != key:
            rows, last = np.arange(n) if among is None else among, (fit.high > fit.origin) * self.log.unproven
            sizes = np.column_stack([fit.means + 1e-9 - _LAST * last, self.shared().lengths])
            order, level, gains = rows[np.argsort(-sizes[rows, :2].sum(axis=1))], 0.0, np.zeros(len(sizes))
            gains[rows] = 1.0
            if self.costs is not None:
                level = ((0.0 if fit.high > 0 else min(fit.low, 0.0)) - fit.origin) / fit.scale
                gains[:n] *= self.costs.array.min() / self.costs.array
            tail = np.maximum.accumulate(sizes[order[::-1]])[::-1].copy()
            self._offer = key, Offered(order, sizes, tail, level, gains)
        return self._offer[1]

    def snapshot(self) -> dict[str, NDArray[Any]]:
        """The fit in use. It is a cache: the rewards give the same."""
        return to_arrays(self.shared().fitted)

    def restore(self, snapshot: Mapping[str, NDArray[Any]]) -> None:
        """Spare the next request its fit, if the `snapshot` of a pool with these rewards holds it."""
        self._stored = from_arrays(snapshot, self.log.n_rows)
