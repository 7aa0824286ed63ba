"""The default model: a Gaussian process whose kernel is a sum of parts, and its calibrated forecasts.

A node's expected reward is a common part, which a `GraphProcess` or a `TableProcess` learns, plus a part of
its own. That one is integrated out: after p rewards with mean r, the expected reward is
g × common + (1 - g) r, with the gain g = noise / (noise + p × own).
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # it loads `special` on first use, which picking never needs
from numpy.typing import NDArray

from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.adaptive.graph import DEGREE, SPECTRUM, GraphProcess
from sparsebandit.bandit.adaptive.history import History
from sparsebandit.bandit.adaptive.prior import NOISE, OWN, fit_weights
from sparsebandit.bandit.adaptive.recipe import RECIPE, Recipe
from sparsebandit.bandit.belief import StoredBelief
from sparsebandit.bandit.posterior import fit_logistic
from sparsebandit.bandit.search.scoring import TALLY, Terms
from sparsebandit.bandit.side_information import SideInformation
from sparsebandit.kernels.runtime.compiler import kernel
from sparsebandit.resources import single_blas_thread


class Calibration:
    """Turns the common part's standard means and variances, and nodes' tallies, into the rewards' units.

    It learns from the forecast that was made just before each node's first reward. Those nodes were chosen
    as the next ones will be, so their errors include the bias of choosing the best.
    """

    def __init__(self, tally: NDArray[Any], history: History, own: float, noise: float) -> None:
        self.played = tally[tally["pulls"] > 0]  # in the order of first play
        self._forecast = self.played[self.played["variance"] > 0]
        self.units, self.recipe, self.own, self.noise = history.units, history.recipe, own, noise
        self.forgotten = history.forgotten  # it widens what rests on the prior, and not on a node's rewards

    @cached_property
    def _widening(self) -> float:
        """For errors that were larger than forecast, and for a scale that was measured on few rewards."""
        played = self._forecast[-self.recipe.most_fitted :]
        errors = played["clipped"] / played["pulls"] - played["forecast"]
        squares = errors**2 / (played["variance"] + self.own + self.noise / played["pulls"])
        freedom = max(self.played["pulls"].sum() - 1, 1)
        student = scipy.special.stdtrit(freedom, 0.975) / scipy.special.ndtri(0.975)
        return float(student * np.sqrt(max(1.0, squares.sum() / max(len(squares), 1))))

    @cached_property
    def _link(self) -> tuple[float, float]:
        """The intercept and slope that turn a standard mean into the log odds of a hit (Platt's scaling)."""
        recipe = self.recipe
        played = self._forecast[:: 1 + len(self._forecast) // recipe.most_exact]
        hits = np.clip(recipe.hit_rate + recipe.hit_scale * played["clipped"] / played["pulls"], 0.0, 1.0)
        # The prior starts at the hit rate, and is half as steep as the linear model, which may know nothing.
        odds = scipy.special.logit(recipe.hit_rate)
        start = np.array([odds, -odds * recipe.hit_scale / (1 - 2 * recipe.hit_rate)])
        rows = np.column_stack([np.ones(len(played)), played["forecast"]])
        intercept, slope = start + fit_logistic(rows, hits, np.ones(2), rows @ start)[0]
        if slope < (least := recipe.hit_rate * start[1]):  # so that chances keep the order of the means
            slope = least
            intercept = odds + fit_logistic(rows[:, :1], hits, np.ones(1), odds + slope * rows[:, 1])[0][0]
        return float(intercept), float(slope)

    def means(self, common: Values, tried: NDArray[Any]) -> Values:
        units, recipe, ratio = self.units, self.recipe, self.own / self.noise
        if units.binary:
            chances = scipy.special.expit(self._link[0] + self._link[1] * common)
            common = (chances - recipe.hit_rate) / recipe.hit_scale
        means = units.centre + units.scale * (common + ratio * tried["total"]) / (1 + ratio * tried["pulls"])
        return means.clip(*units.levels) if units.binary and units.levels else means

    def deviations(self, common: Values, variances: Values, tried: NDArray[Any], pending: bool) -> Values:
        """Until there are repeats, the noise may be a part of the node's own, or that part may be noise. So a
        result that is far from its common part, as a winner's is, stays uncertain by a share of the gap."""
        units, pulls = self.units, tried["pulls"]
        ambiguity = 1 / (1 + 2 * np.maximum(self.played["pulls"] - 1, 0).sum()) ** 0.5
        gains = self.noise / (self.noise + self.own * (pulls + pending * tried["pending"]))
        variances = gains**2 * (variances + ambiguity * self.noise + self.forgotten) + gains * self.own
        gaps = tried["total"] / np.where(pulls > 0, pulls, 1.0) - common
        leads = (pulls > 0) * 2 * ambiguity * gains * (1 - gains) * gaps
        deviations = units.scale * np.hypot(self._widening * np.sqrt(variances), leads)
        if not (units.binary and units.levels):
            return deviations
        (miss, hit), means = units.levels, self.means(common, tried)
        return np.minimum(deviations, np.sqrt(means - miss) * np.sqrt(hit - means))  # a chance's largest


@dataclass(frozen=True)
class AdaptiveModel:
    """The default model. It learns from the rewards how far to trust the eigenvectors, the degree, shared
    neighbours, any features and each node's own part.

    ```python
    policy = sb.SpectralTS(basis, model=sb.AdaptiveModel())
    ```
    """

    def start(self, side: SideInformation) -> StoredBelief:
        return AdaptiveBelief(side, RECIPE)

    def default_exploration(self, rule: str) -> float:
        return RECIPE.thompson if rule == "thompson" else RECIPE.upper_bound


@kernel
def _count(
    rows: Rows, values: Values, raw: Values, own: float, noise: float, slots: Any, tally: Any, used: int
) -> tuple[Values, int]:
    """Count rewards, and return what each says of the common part that its node's earlier ones have not."""
    observations = np.empty((2, len(rows)))
    for i in range(len(rows)):
        if slots[rows[i]] == 0:
            slots[rows[i]], tally[used].row, used = used, rows[i], used + 1
        tried = tally[slots[rows[i]]]
        gain = noise / (noise + tried.pulls * own)
        observations[0, i] = values[i] / gain - tried.clipped * own / noise
        observations[1, i] = (gain * own + noise) / gain**2
        tried.pulls += 1
        tried.total += raw[i]
        tried.clipped += values[i]
    return observations, used


class AdaptiveBelief(StoredBelief):
    """All of it is derived from the history of rewards and from the pending picks."""

    def __init__(self, side: SideInformation, recipe: Recipe) -> None:
        table = (side.features and side.features.grouped) or side.basis.features
        self._side, self._recipe, self._is_table = side, recipe, table is not None
        if table is not None:
            from sparsebandit.bandit.adaptive.table import TableProcess
        self.process = GraphProcess(side, recipe) if table is None else TableProcess(side, table, recipe)
        self.design, self.posterior = self.process.design, self.process.posterior
        self.history = History(side, recipe, self._is_table)
        self._pending: dict[int, None] = {}  # the rows that have a pending pick, oldest first
        self._slots, self._tally = np.zeros(self.design.shape[0], np.int32), np.zeros(1, TALLY)
        self._used = 1  # of the tally's places
        self._always_fitted = False
        self._calibration: Calibration | None = None
        self._sample: Rows | None = None
        self._refit()

    # Choosing

    def exploration_factor(
        self, pick: int, random: bool, spent: float | None = None, warm: bool = False
    ) -> float:
        recipe = self._recipe
        if spent is None or spent >= 1:
            usual = min(recipe.usual_budget, self.design.shape[0])
            steady, spent = 1.0, max(pick, self.history.count) / usual
        else:
            steady = min(1.0, (1 - spent) / recipe.opening_share)
        if self._is_table:
            return recipe.table_exploration * steady
        if self.history.units.flat and not warm:  # nothing has been found yet
            return steady + recipe.opening
        if warm:
            return steady
        opening = recipe.opening
        if self.history.units.levels and self.history.count > 2:
            # Nothing beats a hit, so only UCB, which is deterministic, must look beyond its first few.
            opening = 0.0 if random else math.sqrt(opening)
        return steady + opening * max(0.0, 1 - spent / recipe.opening_share) ** 2

    def opening_rows(self, factor: float, seed: int) -> Rows | None:
        """The opening maps a large graph's regions. Nearly all bounds then tie, so a sample will do."""
        n, most = self.design.shape[0], self._recipe.opening_nodes
        if self._is_table or factor < 2 or n < 16 * most:
            return None
        if self._sample is None:
            self._sample = np.unique(np.random.default_rng(seed).integers(n, size=most))
        return self._sample

    def terms(self, boost: float) -> Terms:
        common = self.process.offsets(boost, self._pending)
        # The bonus grows slowly, or a node whose first tries were unlucky might never get another.
        growth = 1 + math.log1p(self.history.count / self._recipe.usual_budget)
        bonus = self._recipe.own_bonus * math.sqrt(self._own * growth)
        tally, ratio = self._tally[: self._used], self._own / self._noise
        return Terms(common.offsets, common.changes, self._slots, tally, ratio, bonus)

    def pending_row(self, row: int) -> Values | None:
        # With noise of variance 1, so that the row is the same whenever a stored policy works it out again.
        return None if self._is_table else self.design.rows(row)

    def count_pending(self, row: int, change: int) -> None:
        if not self._slots[row]:
            self._reserve(1)
            self._slots[row], self._tally["row"][self._used] = self._used, row
            self._used += 1
        counts, slot = self._tally["pending"], self._slots[row]
        counts[slot] += change
        if counts[slot]:
            self._pending[row] = None
        else:
            del self._pending[row]

    # Learning

    def learn(self, rows: Rows, rewards: Values, clock: Values | None = None) -> None:
        history, done = self.history, self.history.count
        history.extend(rows, rewards, clock)
        if self._always_fitted:
            self.refit()
        elif history.fitted > done:
            self._refit()
        else:
            self._add(done)

    learn_fading = learn

    def refit(self) -> None:
        self._always_fitted = True
        if self.history.count:
            self.history.fit_on(self.history.count)
            self._refit()

    def _reserve(self, more: int) -> None:
        if (need := min(self._used + more, 1 + len(self._slots))) > len(self._tally):
            self._tally = np.append(self._tally, np.zeros(need, TALLY))

    def _add(self, start: int) -> None:
        history = self.history
        if start < history.count:
            rows = history.rows[start : history.count]
            told = history.clipped(start, history.count), history.rewards[start : history.count]
            values, raw = map(history.units.standard, told)
            self._reserve(len(rows))
            state = self._slots, self._tally
            observations, self._used = _count(rows, values, raw, self._own, self._noise, *state, self._used)
            self.process.observe(rows, observations, *state)
            self._calibration = None

    @single_blas_thread()  # NumPy and SciPy each bring a BLAS, and their idle threads spin against each other
    def _refit(self) -> None:
        history, recipe, process, units = self.history, self._recipe, self.process, self.history.units
        played, (centred, deviation) = history.played(history.fitted), self._side.centred_prior
        # A prior mean starts as given, unless it varies so much more than the rewards that it only ranks.
        slope, level = min(deviation / units.scale, recipe.outlier_gap), 0.0
        if centred is not None and deviation and len(played.rows) and not units.levels:
            level = -slope * centred[played.rows].mean() / deviation  # rewards were centred on these nodes
        level_variance = recipe.hit_level if units.levels and not self._is_table else recipe.level
        slope_variance = recipe.prior_mean * max(slope**2, 1.0) * min(history.fitted / recipe.fewest, 1.0)
        prior = process.prior.with_variances(level_variance + level**2 * recipe.prior_mean, slope_variance)
        process.centre(level, slope, centred is None and not units.only_hits)
        weights = None
        # Hits alone, or misses alone, would only shrink the variances, and so end all exploring.
        one_sided = units.only_hits or (units.levels and history.most <= units.levels[0])
        if history.fitted >= recipe.fewest and not one_sided:
            sample = played.sample(process.most_fitted)
            stands_for = len(played.rows) / len(sample.rows)
            weights = fit_weights(prior, process.sample(sample.rows), sample, stands_for)
        self.variances = prior.variances(weights)
        if units.only_hits and not self._is_table:
            self.variances[[SPECTRUM, DEGREE]] *= recipe.hits_only
        own, noise = self._own, self._noise = self.variances.item(OWN), self.variances.item(NOISE)

        waiting, self._used = self._tally[self._tally["pending"] > 0], 1 + len(played.rows)
        self._slots[self._tally["row"]], self._tally = 0, np.zeros(2 * self._used, TALLY)
        # The number of fresh rewards that would say as much as each node's faded ones.
        pulls = 1 / (1 / played.pulls + own / noise * (1 / played.freshness - 1))
        self._slots[played.rows], tried = np.arange(1, self._used), self._tally[1 : self._used]
        tried["row"], tried["pulls"] = played.rows, pulls
        tried["total"], tried["clipped"] = pulls * played.raw_means, pulls * played.means
        for row, count in waiting[["row", "pending"]].tolist():
            self.count_pending(row, count)
        self._calibration = None
        process.reset(self.variances, played, played.noise(own, noise), self._slots, self._tally)
        self._add(history.fitted)

    def snapshot(self) -> dict[str, NDArray[Any]]:
        history = self.history
        return {name: getattr(history, name)[: history.count].copy() for name in ("rows", "rewards", "clock")}

    def restore(self, snapshot: Mapping[str, NDArray[Any]]) -> None:
        rows, rewards = snapshot["rows"].astype(np.int64), snapshot["rewards"].astype(np.float64)
        if rows.shape != rewards.shape or not np.isfinite(rewards).all():
            raise ValueError("its rewards do not add up")
        self.learn(rows, rewards, snapshot["clock"] if len(snapshot.get("clock", ())) else None)

    # Predicting

    def units(self) -> tuple[float, float]:
        return self.history.units.centre, self.history.units.scale

    def bounds(self) -> tuple[float, float]:
        units = self.history.units
        return (units.binary and not units.unknown and units.levels) or super().bounds()

    def blank_reason(self) -> str | None:
        return self.history.units.unknown

    def _calibrated(self) -> Calibration:
        if self._calibration is None:
            self._calibration = Calibration(self._tally[: self._used], self.history, self._own, self._noise)
        return self._calibration

    def means(self, rows: Rows) -> Values:
        if self._side.prior_mean is not None and not self.history.count:
            return self._side.prior_mean[rows]  # the design holds it in single precision only
        return self._calibrated().means(self.process.means(rows), self._tally[self._slots[rows]])

    def deviations(self, rows: Rows, pending: bool = False) -> Values:
        means, tried = self.process.means(rows), self._tally[self._slots[rows]]
        variances = self.process.variances(rows, self._pending if pending else ())
        return self._calibrated().deviations(means, variances, tried, pending)

    def noise(self) -> float:
        return self.history.units.scale * self._noise**0.5

    def parts(self, row: int) -> dict[str, float]:
        parts, untried = self.process.parts(row), np.zeros(2, TALLY)
        level, common = parts.pop("level"), self.process.means(np.array([row]))[0]
        before, after = self._calibrated().means(np.array([level, common]), untried).tolist()
        slope = self._slope(common, common - level)
        moves = {source: float(slope * effect) for source, effect in parts.items()}
        return {"level": before} | moves | {"own": float(self.means(np.array([row]))[0] - after)}

    def _slope(self, mean: float, change: float) -> float:
        """Of the reward against the standard mean, on the way from `mean - change` to `mean`."""
        if not (self.history.units.binary and change):
            return self.history.units.scale
        before, after = self._calibrated().means(np.array([mean - change, mean]), np.zeros(2, TALLY))
        return float(after - before) / change

    @single_blas_thread()
    def influences(self, row: int, rows: Rows, rewards: Values) -> Values:
        """By the exact Gaussian process on the nodes most like `row`. So they add up only roughly."""
        history, effects = self.history, np.zeros(self.history.count)
        if not history.count:
            return effects
        played = history.played(history.count)
        likeness = self.process.covariances(row, played.rows) + self._own * (played.rows == row)
        chosen = np.sort(np.argsort(-np.abs(likeness))[: self.process.most_fitted])
        played, likeness = played.take(chosen), likeness[chosen]
        sample = self.process.sample(played.rows)
        covariance = sample.covariance(self.variances) + np.diag(played.noise(self._own, self._noise))
        weights = np.linalg.solve(covariance, likeness) / played.pulls
        rows, values, _, counts = history.counted(history.count)
        order = np.argsort(played.rows)
        node = order[np.searchsorted(played.rows, rows, sorter=order).clip(max=len(order) - 1)]
        is_chosen = played.rows[node] == rows
        effects[history.first :] = is_chosen * weights[node] * counts * (values - sample.means[node])
        return effects * self._slope(self.process.means(np.array([row]))[0], effects.sum())
