"""The next rows of a table. Rows with equal settings are one node, and their results are its replicates."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from sparsebandit.bandit import Rows, Values
from sparsebandit.build.candidates import as_list, combinations
from sparsebandit.build.columns.cells import title
from sparsebandit.build.columns.column import Numbers
from sparsebandit.build.table_basis import basis_of_settings
from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.output import PathLike
from sparsebandit.progress import caution
from sparsebandit.suggestion.improvement import Forecast, Improvement, Learned
from sparsebandit.suggestion.request import Criterion, Request
from sparsebandit.suggestion.result import Suggestions
from sparsebandit.suggestion.sheet import Mask, Sheet
from sparsebandit.suggestion.spread import spread_batch
from sparsebandit.tables.table import State

_REACH = 3  # a number is predicted up to this many times the tried span beyond it


def _is_stale(name: str, description: str) -> bool:
    """Whether a column holds the predictions of an earlier batch, which may have been blank."""
    is_blank = description == "left out: empty" and re.fullmatch("(.+_)?(mean|sd)|chance", name)
    return bool(is_blank) or description == "left out: earlier predictions"


class Plan:
    """A model of each measured column whose results differ, and the `rows` that they choose to run next."""

    def __init__(self, sheet: Sheet, request: Request, same: Iterable[str] | str) -> None:
        self.sheet, self._request, self._settings = sheet, request, sheet.candidates.settings
        self._offered = self._settings[sheet.open_rows]  # ascending
        self._tried = self._settings[sheet.candidates.tried]
        self._basis = basis_of_settings(sheet.candidates, request.cache)
        self.models: dict[str, Learned] = {}
        for criterion in sheet.measured:
            given = ~np.isnan(values := sheet.values[criterion.name])
            nodes, results = self._settings[given], values[given]
            if len(np.unique(nodes)) > 1 and np.ptp(results):
                budget = request.budget and request.budget + int((given & ~sheet.in_scope).sum())
                own = replace(request, budget=budget)
                self.models[criterion.name] = Learned(criterion, nodes, results, self._basis, own)
        self.rows = self._choose(as_list(same))
        self.predicted = {criterion.name: self._predict(criterion.name) for criterion in sheet.measured}
        """For each measured column, the picks' means, deviations, and chances of being within its limits."""
        chances = [self.predicted[each.name][2] for each in sheet.measured if each.has_range]
        self.chance = np.prod(chances, axis=0).clip(0.01, 0.99).round(2) if chances else None

    def _choose(self, same: list[str]) -> list[int]:
        """A blank replicate of a tried row comes after all that are new."""
        request, among = self._request, self._offered
        improvement, count = self._improvement(), request.batch_size(len(among))
        if same:
            among = self._best_group(same, count, improvement)
            count = min(count, len(among))
        again = np.isin(among, self._tried)
        new = min(count, int((~again).sum()))
        select = self._spread if improvement is None else improvement.select
        goal, *others = self.sheet.modelled
        is_plain = not others and goal.aim in ("max", "min") and not goal.has_range
        if improvement and is_plain and not self.sheet.having(State.FAILED).any():
            select = self.models[goal.name].core.select  # as in any policy's own search
        stages = (new, among[~again]), (count - new, among[again])
        nodes = [node for size, some in stages if size for node in select(size, some)]
        return list(self.sheet.open_rows[np.searchsorted(self._offered, nodes)].tolist())

    def _spread(self, count: int, among: Rows) -> list[int]:
        assert self._basis.features is not None
        features = self._basis.features.matrix
        return spread_batch(features, among, np.unique(self._tried), count, self._request.seed)

    def _improvement(self) -> Improvement | None:
        sheet, settings, request = self.sheet, self._settings, self._request
        if not self.models:
            return None
        forecasts: list[Forecast] = list(self.models.values())
        for goal in (goal for goal in sheet.goals if goal in sheet.known):
            by_node = np.full(self._basis.n_nodes, np.nan)
            for rows in (sheet.has_result, sheet.open_rows):
                by_node[settings[rows]] = sheet.values[goal.name][rows]
            forecasts.append(Forecast(Criterion(goal.name, goal.aim), by_node))
        achieved = self._achieved(forecasts)
        for name, model in self.models.items():  # there is nothing more to learn where a run failed, either
            states = sheet.candidates.outcomes[name].states
            model.hold(settings[np.isin(states, (State.RUNNING, State.FAILED))])
        if (failed := sheet.having(State.FAILED) & ~sheet.has_result).any():
            ended = failed | sheet.has_result
            runs = Criterion("failed", high=0.5), settings[ended], failed[ended].astype(np.float64)
            forecasts.append(Learned(*runs, self._basis, request))
        exploration = 1.0 if request.exploration is None else request.exploration
        among = new if len(new := np.setdiff1d(self._offered, self._tried)) else self._offered
        improvement = Improvement(forecasts, achieved, among, exploration, request.seed)
        running = sheet.having(State.RUNNING) & ~sheet.has_result & sheet.allowed
        improvement.expect(np.unique(settings[running]))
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

    def _best_group(self, same: list[str], count: int, improvement: Improvement | None) -> Rows:
        """Of the candidates that agree in the settings `same`, the group whose best rows promise most."""
        candidates, offered = self.sheet.candidates, self._offered
        names = {title(candidates.table, candidates.table.column(name, "`same=`")) for name in same}
        for name, said in ((name, candidates.descriptions[name]) for name in names):
            if candidates.roles[name] != "setting" and "same in every" not in said:
                raise InputError(f"`same=` needs settings, and {shown(name)} is not one ({said}).")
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

    def suggestions(self, sources: tuple[PathLike, ...]) -> Suggestions:
        """A lone goal has `mean` and `sd`. Other measured columns have their names before those words."""
        sheet, candidates, predictions = self.sheet, self.sheet.candidates, dict[str, Values]()
        for name, (means, deviations, _) in self.predicted.items():
            prefix = "" if [goal.name for goal in sheet.goals] == [name] else f"{name}_"
            predictions |= {f"{prefix}mean": means, f"{prefix}sd": deviations}
        if self.chance is not None:
            predictions["chance"] = self.chance
        columns = {name: said for name, said in candidates.descriptions.items() if not _is_stale(name, said)}
        while predictions.keys() & columns.keys():
            predictions = {f"predicted_{name}": values for name, values in predictions.items()}
        picks = candidates.records(self.rows, columns)
        for place, pick in enumerate(picks):
            pick |= {name: values.item(place) for name, values in predictions.items()}
        summary = {
            "notes": list(self._notes()),
            "results": int(sheet.has_result.sum()),
            "running": int(sheet.having(State.RUNNING).sum()),
            "failed": int(sheet.having(State.FAILED).sum()),
            "candidates": int((~np.isin(self._offered, self._tried)).sum()) or len(self._offered),
            "replicates": len(self._settings) - self._basis.n_nodes,
            "method": "model" if self.models else "spread",
            "best": candidates.records(sheet.best_rows.tolist(), columns),
            "best_rows": sheet.best_rows.tolist(),
        }
        for criterion in (*sheet.criteria, *sheet.levels):
            columns[criterion.name] = self._description(criterion)
        to_fill = tuple(candidates.outcomes)
        return Suggestions(picks, self.rows, columns, summary, tuple(predictions), to_fill, sources)

    def _untested(self, name: str) -> dict[str, Mask]:
        """The settings that the results in a column have hardly varied, with the picks that lie far outside.

        After one plate at one temperature, nothing says how large the effect of temperature may be.
        """
        given, rows, found = ~np.isnan(self.sheet.values[name]), self.rows, {}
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

    def _predict(self, name: str) -> Values:
        figures = np.full((3, len(self.rows)), np.nan)
        if model := self.models.get(name):
            figures[:] = model.predict(self._settings[self.rows])
            for others in self._untested(name).values():
                figures[:, others] = np.nan
        return figures

    def _description(self, criterion: Criterion) -> str:
        asked = f"{'limit' if criterion.aim is None else 'goal'}: {criterion.describe()}"
        if criterion not in self.sheet.measured:
            return f"{asked}; known, {self.sheet.candidates.descriptions[criterion.name]}"
        counts = np.bincount(self.sheet.candidates.outcomes[criterion.name].states, minlength=len(State))
        bounds = counts[State.BELOW] + counts[State.ABOVE]
        more = {"only as a bound": bounds, "running": counts[State.RUNNING], "failed": counts[State.FAILED]}
        words = [f"{count:,} {word}" for word, count in more.items() if count]
        return f"{asked}; " + ", ".join([f"{counts[State.MEASURED] + bounds:,} measured", *words])

    def _notes(self) -> Iterator[str]:
        sheet = self.sheet
        blank: dict[str, list[str]] = {}
        for criterion in sheet.measured:
            model = self.models.get(criterion.name)
            if reason := model.why_blank() if model else "no two results differ yet":
                blank.setdefault(f": {reason}", []).append(criterion.name)
            elif untested := ", ".join(self._untested(criterion.name)):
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
