"""One web page about a project's results so far and its next batch, for a group meeting."""

import math
import re
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from sparsebandit import numerals
from sparsebandit.bandit import Rows, Values
from sparsebandit.build.columns.column import Column, Numbers, Sequences
from sparsebandit.output import PathLike
from sparsebandit.plots.page import Content, definitions, name_of, section, table, tag, tiles, write_page
from sparsebandit.plots.page_chart import Series, chart, range_bar
from sparsebandit.suggestion.improvement import Learned
from sparsebandit.suggestion.result import Suggestions
from sparsebandit.suggestion.sheet import Sheet
from sparsebandit.suggestion.tables import Plan

HeldOut = dict[Learned, Values]

_SAMPLE = 20_000  # the candidates over which an effect is averaged
_MOST_LEVELS = 12
_MOST_SETTINGS = 12
_LEAST_SHARE = 0.02  # of the variation, for a setting to be drawn
_MOST_ROWS = 200
_ORDER = re.compile(r"(run|exp|experiment|batch|round|plate)?[\W_]*(no|nr|number|order|date)?\.?", re.I)


def write_report(path: PathLike, plan: Plan, picks: Suggestions) -> None:
    sheet = plan.sheet
    asked = "; ".join(f"{each.name}: {each.describe()}" for each in (*sheet.criteria, *sheet.levels))
    title = Path(picks.sources[0]).name if picks.sources else "Experiments"
    held_out = {model: model.held_out() for model in plan.models.values() if not model.why_blank()}
    body = (
        tiles(_headlines(sheet, picks)),
        *(tag("p.warning", note) for note in picks.summary["notes"]),
        section("progress", "Best result so far", *_progress(sheet, picks)),
        section("trade-off", "The trade-off", *_trade_off(plan)),
        section("effects", "Which settings matter", *_effects(sheet, held_out)),
        section("held-out", "How well it predicts", *_held_out(held_out)),
        section("next", "Run these next", *_next(plan, picks)),
        section("terms", "How the columns were read", definitions(picks.columns.items())),
    )
    write_page(path, "Experiments", title, tag("p", f"{asked}."), *body)


def _headlines(sheet: Sheet, picks: Suggestions) -> Iterator[tuple[str, str, Content]]:
    facts = picks.summary
    for goal in sheet.goals:
        if len(rows := np.flatnonzero(sheet.feasible & ~np.isnan(values := sheet.values[goal.name]))):
            best = sheet.candidates.cells(goal.name, [int(rows[goal.utility(values[rows]).argmax()])])[0]
            limited = any(each.has_range for each in sheet.criteria)
            yield f"Best {goal.name}", _cell(best), "within the limits" if limited else "so far"
    yield "Results", f"{facts['results']:,}", f"{facts['running']:,} running, {facts['failed']:,} failed"
    yield "Next batch", f"{len(picks):,}", f"of {facts['candidates']:,} candidates"


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def _records(sheet: Sheet, records: list[dict[str, Any]], figures: dict[str, list[str]]) -> Element:
    """The figures come before the settings, which may be too many for the screen."""
    listed = records[:_MOST_ROWS]
    columns: dict[str, Any] = {name: cells[:_MOST_ROWS] for name, cells in figures.items()}
    names = [n for n in records[0] if sheet.candidates.roles.get(n) == "setting" and n not in figures]
    columns |= {name: [name_of(_cell(each[name])) for each in listed] for name in names}
    more = tag("p.note", f"And {len(records) - _MOST_ROWS:,} more.") if len(records) > _MOST_ROWS else None
    return tag("div.records", table({"": [str(i + 1) for i in range(len(listed))], **columns}), more)


def _in_order(sheet: Sheet) -> tuple[Rows, str]:
    """The rows with results, by a column that numbers or dates them if there is one."""
    candidates, rows = sheet.candidates, np.flatnonzero(sheet.has_result & sheet.in_scope)
    for column, (name, role) in enumerate(candidates.roles.items()):
        blank = candidates.table.blank(column) if role != "setting" and _ORDER.fullmatch(name) else None
        if blank is not None and blank.any() and not blank[rows].any():
            texts = candidates.table.strings(column).take(rows).to_pylist()
            if all(re.fullmatch(r"\D*\d+(\.0)?|\d{4}-\d\d-\d\d[ T\d:]*", text) for text in texts):
                keys = [[int(digits) for digits in re.findall(r"\d+", text)] for text in texts]
                return rows[sorted(range(len(rows)), key=keys.__getitem__)], f"in the order of {name}"
    return rows, "in the order of the rows"


def _progress(sheet: Sheet, picks: Suggestions) -> Iterator[Content]:
    rows, order = _in_order(sheet)
    if not len(rows):
        return
    charts, x, within = [], np.arange(1.0, len(rows) + 1), sheet.feasible[rows]
    for goal in sheet.goals:
        y = sheet.values[goal.name][rows]
        utilities = np.nan_to_num(np.where(within, goal.utility(y), np.nan), nan=-np.inf, neginf=-np.inf)
        records = np.flatnonzero(utilities > np.maximum.accumulate(np.append(-np.inf, utilities))[:-1])
        steps = np.repeat(np.append(x[records], x[-1]), 2)[1:-1], np.repeat(y[records], 2)
        dots = [
            Series("not within the limits", x[~within], y[~within], "out"),
            Series("result", x[within], y[within], "other"),
            Series("best so far", *steps),
        ]
        charts.append(chart(dots, f"experiment, {order}", goal.name))
    yield tag("div.panels", *charts)
    if best := picks.summary["best"]:
        yield tag("h3", "The best result" if len(best) == 1 else "The results that no other beats")
        yield _records(sheet, best, {c.name: [_cell(each[c.name]) for each in best] for c in sheet.criteria})


def _trade_off(plan: Plan) -> Iterator[Content]:
    sheet = plan.sheet
    seen = sheet.has_result & sheet.in_scope
    if len(sheet.modelled) < 2 or not seen.any():
        return
    best = np.isin(np.arange(len(seen)), sheet.best_rows)
    expected = {name: values[plan.rows] for name, values in sheet.values.items()}
    expected |= {name: figures[0] for name, figures in plan.predicted.items()}
    charts = []
    groups = [("not within the limits", seen & ~sheet.feasible, "out")]
    groups += [("beaten", sheet.feasible & ~best, "other"), ("unbeaten", best, "best")]
    for up, across in [pair for pair in combinations(sheet.modelled, 2) if pair[0].aim is not None][:6]:
        x, y = sheet.values[across.name], sheet.values[up.name]
        dots = [Series(label, x[rows], y[rows], kind) for label, rows, kind in groups]
        dots.append(Series("next, as predicted", expected[across.name], expected[up.name], "next"))
        if len(heights := y[seen & ~np.isnan(y)]):
            ends = np.array([heights.min(), heights.max()])
            dots += [Series("", np.full(2, limit), ends, "guide") for limit in (across.low, across.high)]
        charts.append(chart(dots, *(f"{each.name} ({each.describe()})" for each in (across, up))))
    yield tag("p", "A result is beaten if another within the limits is better in one goal and worse in none.")
    yield tag("div.panels", *charts)


def _factors(sheet: Sheet, column: Column, rows: Rows) -> Iterator[tuple[str, Rows, list[str], bool]]:
    """A name, each row's group, the groups' labels, and whether they have an order."""
    levels, groups = np.unique(column.codes[rows], return_inverse=True)
    if isinstance(column, Sequences) and column.length > 1:
        letters = np.ascontiguousarray(column.levels[levels]).view("S1").reshape(len(levels), -1)[groups]
        for place, cells in enumerate(letters.T, 1):
            labels, codes = np.unique(cells, return_inverse=True)
            yield f"{column.name}, position {place}", codes, labels.astype(str).tolist(), False
        return
    first, ordered = rows[np.unique(groups, return_index=True)[1]], isinstance(column, Numbers)
    ranges = np.array_split(first, min(len(first), _MOST_LEVELS) if ordered else len(first))
    if len(ranges) > max(_MOST_LEVELS, len(rows) / 2):
        return  # nearly every row has a level of its own
    ends = sheet.candidates.cells(column.name, [int(part[end]) for part in ranges for end in (0, -1)])
    texts = [_cell(end) or "blank" for end in ends]
    spans = [" to ".join(dict.fromkeys(pair)) for pair in zip(texts[::2], texts[1::2], strict=True)]
    yield column.name, np.repeat(np.arange(len(ranges)), list(map(len, ranges)))[groups], spans, ordered


def _explained(model: Learned, means: Values) -> float:
    """The share of the results' variance that held-out predictions account for."""
    errors = (model.results - means)[~np.isnan(means)]
    return float(1 - np.mean(errors**2) / model.results.var()) if len(errors) else 0.0


def _effects(sheet: Sheet, models: HeldOut) -> Iterator[Content]:
    if not models:
        return
    settings, scope = sheet.candidates.settings, np.flatnonzero(sheet.in_scope)
    rows = np.random.default_rng(0).permutation(scope[np.unique(settings[scope], return_index=True)[1]])
    tried = np.flatnonzero(sheet.has_result)  # they follow the sample, to show which levels have a result
    size, rows = min(len(rows), _SAMPLE), np.concatenate([rows[:_SAMPLE], tried])
    factors = [f for c in sheet.candidates.columns for f in _factors(sheet, c, rows) if len(f[2]) > 1]
    if not factors:
        yield tag("p", "Each candidate has settings of its own, so there are no levels to compare.")
        return
    yield tag("p", "Each figure is the average prediction for the candidates with that level.")
    yield tag("p", "A percentage is the share of the predictions' variation that goes with a setting alone.")
    for model in models:
        values, found, unvaried = model.values(settings[rows[:size]]), [], []
        given = ~np.isnan(sheet.values[model.criterion.name][tried])
        for name, groups, labels, ordered in factors:
            counts, sums = (np.bincount(groups[:size], each, len(labels)) for each in (None, values))
            means = sums / np.maximum(counts, 1)
            share = means[groups[:size]].var() / (values.var() or 1.0)
            means[(counts == 0) | (np.bincount(groups[size:][given], minlength=len(labels)) == 0)] = np.nan
            if np.isfinite(means).sum() > 1:
                found.append((share, name, means, labels, ordered))
            elif np.count_nonzero(counts) > 1:
                unvaried.append(name)
        found.sort(key=lambda each: -each[0])
        scale = np.concatenate([*(each[2] for each in found), [values.mean()]])
        scale = scale[np.isfinite(scale)]
        cards = [_effect(*each, scale) for each in found[:_MOST_SETTINGS] if each[0] >= _LEAST_SHARE]
        yield tag("h3", "On ", name_of(model.criterion.name))
        if _explained(model, models[model][0]) < _LEAST_SHARE:
            yield tag("p.warning", "These effects are tentative: they do not yet predict unseen results.")
        yield tag("div.effects", *cards)
        slight = [each[1] for each in found[len(cards) :]]
        for words, names in (("Little effect so far: ", slight), ("Not varied yet: ", unvaried)):
            yield tag("p.note", words, name_of(", ".join(names)), ".") if names else None


def _effect(
    share: float, name: str, means: Values, labels: list[str], ordered: bool, scale: Values
) -> Element:
    """Bars run from the average over all candidates, which is the last of `scale`."""
    order = np.arange(len(means)) if ordered else np.argsort(-means, kind="stable")
    order, untried = order[np.isfinite(means[order])], [labels[i] for i in np.flatnonzero(np.isnan(means))]
    hidden = len(order) - _MOST_LEVELS
    items, digits = [], numerals.digits_between(scale.min(), scale.max()) - 1
    for level in order if hidden <= 0 else [*order[: _MOST_LEVELS // 2], *order[-_MOST_LEVELS // 2 :]]:
        drawing = range_bar(scale[-1], means[level], means[level], scale)
        figure = tag("span", numerals.number(means[level], digits))
        items.append(tag("li", name_of(labels[level]), drawing, figure, title=labels[level]))
    if hidden > 0:
        items.insert(_MOST_LEVELS // 2, tag("li.note", f"{hidden:,} more"))
    rest = tag("p.note", "Untried: ", name_of(", ".join(untried))) if untried else None
    return tag("div", tag("p", tag("b", name_of(name)), f" {share:.0%}"), tag("ul", *items), rest)


def _held_out(models: HeldOut) -> Iterator[Content]:
    charts = []
    for model, (means, deviations) in models.items():
        if (known := ~np.isnan(means)).sum() < len(known) / 2:
            continue
        measured, errors = model.results[known], (model.results - means)[known]
        said = "The predictions are no better than the average yet"
        if (explained := _explained(model, means)) >= _LEAST_SHARE:
            said = f"The predictions explain {explained:.0%} of the variation"
        inside = int((np.abs(errors) <= 1.96 * deviations[known]).sum())
        ends = np.array([measured.min(), measured.max()])
        dots = [Series("exact", ends, ends, "guide"), Series("result", measured, means[known], "other")]
        caption = f"{said}, and {inside:,} of {len(measured):,} results lie within their 95% intervals."
        name = model.criterion.name
        charts.append(chart(dots, f"measured {name}", f"predicted {name}", caption))
    if charts:
        yield tag("p", "Each fifth of the results is predicted by a model that saw only the others.")
        yield tag("div.panels", *charts)


def _estimate(mean: float, deviation: float) -> str:
    """To the second digit of the deviation."""
    if math.isnan(mean):
        return ""
    digits = 2 + math.floor(math.log10(abs(mean) or 1)) - math.floor(math.log10(deviation or 1))
    return numerals.with_margin(mean, deviation, min(max(digits, 2), 12))


def _next(plan: Plan, picks: Suggestions) -> Iterator[Content]:
    figures = {each.name: [_cell(pick[each.name]) for pick in picks] for each in plan.sheet.criteria}
    figures |= {name: list(map(_estimate, *predicted[:2])) for name, predicted in plan.predicted.items()}
    if plan.chance is not None:
        figures["chance within limits"] = ["" if math.isnan(each) else f"{each:.0%}" for each in plan.chance]
    yield _records(plan.sheet, picks, {name: cells for name, cells in figures.items() if any(cells)})
    if any("±" in cell for cells in figures.values() for cell in cells):
        note = "Predictions are a mean ± one standard deviation. A modest mean may hide a good chance."
        yield tag("p.note", note)
