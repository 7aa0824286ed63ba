"""The next rows of a table. Rows with equal settings are one node, and their results are its replicates."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sparsebandit.bandit.core import Rows, Values
from sparsebandit.build.columns.cells import title
from sparsebandit.build.columns.numbers import Numbers
from sparsebandit.build.sheet_roles import combinations
from sparsebandit.build.table_basis import basis_of_settings
from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.formats.tables.results import State
from sparsebandit.progress import caution
from sparsebandit.suggestion.criteria import Criterion
from sparsebandit.suggestion.forecast import Forecast, Learned
from sparsebandit.suggestion.improvement import Improvement
from sparsebandit.suggestion.request import Request
from sparsebandit.suggestion.result import Suggestions
from sparsebandit.suggestion.sheet import Mask, Sheet
from sparsebandit.suggestion.spread import spread_batch

_REACH = 3  # a number is predicted up to this many times the tried span beyond it
_PREDICTION = re.compile(r"(.+_)?(mean|sd)|chance")


class Planner:
    """A model of each measured column whose results differ, and the batch that they choose."""

    def __init__(self, sheet: Sheet, request: Request) -> None:
        self.sheet, self._request, self._settings = sheet, request, sheet.candidates.settings
        self._offered = self._settings[sheet.open_rows]  # ascending
        self._tried = self._settings[sheet.candidates.tried]
        self._basis = basis_of_settings(sheet.candidates, request.cache)
        self.models: dict[str, Learned] = {}
        for criterion in filter(sheet.is_measured, sheet.criteria):
            given = ~np.isnan(values := sheet.values[criterion.name])
            nodes, results = self._settings[given], values[given]
            if len(np.unique(nodes)) > 1 and np.ptp(results):
                budget = request.budget and request.budget + int((given & ~sheet.in_scope).sum())
                own = replace(request, budget=budget)
                self.models[criterion.name] = Learned(criterion, nodes, results, self._basis, own)

    def choose(self, same: Sequence[str]) -> list[int]:
        """The rows to run next. A blank replicate of a tried row comes after all that are new."""
        request, among = self._request, self._offered
        improvement, count = self._improvement(), request.batch_size(len(among))
        if same:
            among = self._best_group(same, count, improvement)
            count = min(count, len(among))
        again = np.isin(among, self._tried)
        new = min(count, int((~again).sum()))
        stages = [stage for stage in ((new, among[~again]), (count - new, among[again])) if stage[0]]
        if improvement is None:
            nodes = [node for stage in stages for node in self._spread(*stage)]
        elif self._is_plain():
            (model,) = self.models.values()
            nodes = [node for stage in stages for node in model.core.select(*stage)]
        else:
            nodes = [node for stage in stages for node in improvement.select(*stage)]
        return list(self.sheet.open_rows[np.searchsorted(self._offered, nodes)].tolist())

    def _is_plain(self) -> bool:
        """Whether one result is to be high or low and nothing else counts, as in any policy's own search."""
        sheet = self.sheet
        modelled = [each for each in sheet.criteria if each.aim is not None or sheet.is_measured(each)]
        plain = len(modelled) == 1 and modelled[0].aim in ("max", "min") and not modelled[0].has_range
        return plain and not sheet.having(State.FAILED).any()

    def _spread(self, count: int, among: Rows) -> list[int]:
        assert self._basis.features is not None
        return spread_batch(
            self._basis.features.matrix, among, np.unique(self._tried), count, self._request.seed
        )

    def _improvement(self) -> Improvement | None:
        sheet, settings, request = self.sheet, self._settings, self._request
        if not self.models:
            return None
        forecasts: list[Forecast] = list(self.models.values())
        for goal in (goal for goal in sheet.goals if not sheet.is_measured(goal)):
            by_node = np.full(self._basis.n_nodes, np.nan)
            for rows in (sheet.has_result, sheet.open_rows):
                by_node[settings[rows]] = sheet.values[goal.name][rows]
            forecasts.append(Forecast(Criterion(goal.name, goal.aim), by_node))
        achieved = self._achieved(forecasts)
        for name, model in self.models.items():  # there is nothing more to learn where a run failed, either
            model.hold(
                settings[np.isin(sheet.candidates.outcomes[name].states, (State.RUNNING, State.FAILED))]
            )
        if (failed := sheet.having(State.FAILED) & ~sheet.has_result).any():
            ended = failed | sheet.has_result
            runs = Criterion("failed", high=0.5), settings[ended], failed[ended].astype(np.float64)
            forecasts.append(Learned(*runs, self._basis, request))
        exploration = 1.0 if request.exploration is None else request.exploration
        new = np.setdiff1d(self._offered, self._tried)
        improvement = Improvement(
            forecasts, achieved, new if len(new) else self._offered, exploration, request.seed
        )
        improvement.expect(
            np.unique(settings[sheet.having(State.RUNNING) & ~sheet.has_result & sheet.allowed])
        )
        return improvement

    def _achieved(self, forecasts: list[Forecast]) -> Values:
        """The goals' utilities at each tried setting within the limits. A missing result is predicted."""
        sheet = self.sheet
        rows = np.flatnonzero(sheet.has_result & sheet.allowed)
        nodes, places = np.unique(self._settings[rows], return_inverse=True)
        utilities, within = [], np.ones(len(nodes), dtype=bool)
        for forecast in forecasts:
            criterion, cells = forecast.criterion, sheet.values[forecast.criterion.name][rows]
            counts, sums = np.bincount(places, ~np.isnan(cells)), np.bincount(places, np.nan_to_num(cells))
            values = np.divide(sums, counts, out=forecast.values(nodes), where=counts > 0)
            within &= criterion.meets(values)
            utilities += [] if criterion.aim is None else [criterion.utility(values)]
        return np.reshape(utilities, (len(utilities), len(nodes))).T[within]

    def _best_group(self, same: Sequence[str], count: int, improvement: Improvement | None) -> Rows:
        """Of the candidates that agree in the settings `same`, the group whose best rows promise most."""
        candidates, offered = self.sheet.candidates, self._offered
        names = {title(candidates.table, candidates.table.column(name, "`same=`")) for name in same}
        for name in names:
            if candidates.roles[name] != "setting" and "same in every" not in candidates.descriptions[name]:
                raise InputError(
                    f"`same=` needs settings, and {shown(name)} is not one ({candidates.descriptions[name]})."
                )
        columns = [column for column in candidates.columns if column.name in names]
        groups = combinations(columns, len(self._settings))[self.sheet.open_rows]
        sizes = np.bincount(groups)
        if sizes.max() < count:
            caution(f"only {sizes.max():,} untried rows agree in {', '.join(sorted(names))}, not {count:,}.")
        fresh = np.minimum(np.bincount(groups, ~np.isin(offered, self._tried)), count)
        rank = np.minimum(sizes, count) * (count + 1) + fresh  # a full batch first, and then one of new rows
        among = offered[(rank == rank.max())[groups]]
        if improvement is None:
            return offered[groups == groups[np.searchsorted(offered, self._spread(1, among)[0])]]
        pool = improvement.shortlist(among, count)
        scores, of_pool = improvement.scores(pool), groups[np.searchsorted(offered, pool)]
        order = np.lexsort((-scores, of_pool))
        leading = order[np.arange(len(pool)) - np.searchsorted(of_pool[order], of_pool[order]) < count]
        totals = np.bincount(of_pool[leading], scores[leading] + 1e-300)
        return offered[groups == totals.argmax()]

    def suggestions(self, rows: list[int]) -> Suggestions:
        sheet, candidates = self.sheet, self.sheet.candidates
        predictions = self._predictions(rows)
        stale = {
            name
            for name, said in candidates.descriptions.items()
            if said == "left out: earlier predictions"
            or (said == "left out: empty" and _PREDICTION.fullmatch(name))
        }
        while predictions.keys() & (candidates.descriptions.keys() - stale):
            predictions = {f"predicted_{name}": values for name, values in predictions.items()}

        def records(rows: list[int]) -> list[dict[str, Any]]:
            return [{k: v for k, v in each.items() if k not in stale} for each in candidates.records(rows)]

        picks = [
            record | {name: values.item(i) for name, values in predictions.items()}
            for i, record in enumerate(records(rows))
        ]
        summary = {
            "results": int(sheet.has_result.sum()),
            "running": int(sheet.having(State.RUNNING).sum()),
            "failed": int(sheet.having(State.FAILED).sum()),
            "candidates": int((~np.isin(self._offered, self._tried)).sum()) or len(self._offered),
            "replicates": len(self._settings) - self._basis.n_nodes,
            "method": "model" if self.models else "spread",
            "best": records(sheet.best_rows.tolist()) if len(sheet.best_rows) else [],
            "best_rows": sheet.best_rows.tolist(),
            "notes": list(self._notes(rows)),
        }
        columns = {name: said for name, said in candidates.descriptions.items() if name not in stale}
        for criterion in (*sheet.criteria, *sheet.levels):
            columns[criterion.name] = self._description(criterion)
        found = Suggestions(picks, rows, columns, summary)
        found.predictions, found.to_fill = tuple(predictions), tuple(candidates.outcomes)
        return found

    def _untested(self, name: str, rows: list[int]) -> dict[str, Mask]:
        """The settings that the results in a column have hardly varied, with which of `rows` lie far outside.

        After one plate at one temperature, nothing says how large the effect of temperature may be.
        """
        given, found = ~np.isnan(self.sheet.values[name]), {}
        for column in self.sheet.candidates.columns:
            if isinstance(column, Numbers):
                cells = np.nan_to_num(column.levels)[column.codes]
                low, high = cells[given].min(), cells[given].max()
                others = np.maximum(low - cells[rows], cells[rows] - high) > _REACH * (high - low)
            else:
                seen = column.codes[given]
                others = (column.codes[rows] != seen[0]) & (np.ptp(seen) == 0)
            if others.any():
                found[column.name] = others
        return found

    def _predictions(self, rows: list[int]) -> dict[str, Values]:
        """A lone goal has `mean` and `sd`. Other measured columns have their names before those words."""
        sheet = self.sheet
        found: dict[str, Values] = {}
        chances = []
        for criterion in filter(sheet.is_measured, sheet.criteria):
            means, deviations, chance = figures = np.full((3, len(rows)), np.nan)
            if model := self.models.get(criterion.name):
                figures[:] = model.predict(self._settings[rows])
                for others in self._untested(criterion.name, rows).values():
                    figures[:, others] = np.nan
            prefix = "" if sheet.goals == [criterion] else f"{criterion.name}_"
            found |= {f"{prefix}mean": means, f"{prefix}sd": deviations}
            chances += [chance] if criterion.has_range else []
        return found | ({"chance": np.prod(chances, axis=0).clip(0.01, 0.99).round(2)} if chances else {})

    def _description(self, criterion: Criterion) -> str:
        asked = f"{'limit' if criterion.aim is None else 'goal'}: {criterion.describe()}"
        if not self.sheet.is_measured(criterion):
            return f"{asked}; known, {self.sheet.candidates.descriptions[criterion.name]}"
        counts = np.bincount(self.sheet.candidates.outcomes[criterion.name].states, minlength=len(State))
        bounds = counts[State.BELOW] + counts[State.ABOVE]
        more = {"only as a bound": bounds, "running": counts[State.RUNNING], "failed": counts[State.FAILED]}
        words = [f"{count:,} {word}" for word, count in more.items() if count]
        return f"{asked}; " + ", ".join([f"{counts[State.MEASURED] + bounds:,} measured", *words])

    def _notes(self, rows: list[int]) -> Iterator[str]:
        sheet = self.sheet
        blank: dict[str, list[str]] = {}
        for criterion in filter(sheet.is_measured, sheet.criteria):
            model = self.models.get(criterion.name)
            if reason := model.why_blank() if model else "no two results differ yet":
                blank.setdefault(f": {reason}", []).append(criterion.name)
            elif untested := ", ".join(self._untested(criterion.name, rows)):
                reason = f" at another {untested}, which the results have hardly varied"
                blank.setdefault(reason, []).append(criterion.name)
            if model and model.penalties:
                yield (
                    f"{model.penalties:,} of the results in {criterion.name} would dwarf the others. Such "
                    "a result is taken for a penalty, and counts as just worse than the rest."
                )
        for reason, names in blank.items():
            yield f"Nothing is predicted for {', '.join(names)}{reason}."
        if sheet.has_result[sheet.in_scope].any() and not sheet.feasible.any():
            yield "No result so far is within the limits."
