"""`candidates`: from each setting's list of levels to a table of their combinations."""

import math
import operator
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsebandit import checks
from sparsebandit.build.candidates import MOST_ROWS, as_list, plain_number
from sparsebandit.build.columns.cells import scales
from sparsebandit.errors import InputError, LimitError
from sparsebandit.escaping import shown
from sparsebandit.formats import read_table
from sparsebandit.progress import caution
from sparsebandit.tables.numbers import CODES, MISSING, SPREADSHEET_ERROR, is_number, split_unit

Codes = NDArray[np.int64]
Levels = dict[str, list[Any]]
Rule = list[tuple[str, NDArray[np.bool_]]]
"""For each clause, a setting and which of its levels meet the clause."""

_FIGURE = r"([-+]?\d*[.,]?\d+(?:e[-+]?\d{1,2})?)"
_RANGE = re.compile(rf"{_FIGURE}\s*(?:to|\.\.)\s*{_FIGURE}(?:[\s,]*(?:step|by)\s*{_FIGURE})?", re.I)
_LABEL = re.compile(r"0\d|\d+[Ee]\d")
_COMPARISONS = {"<=": operator.le, ">=": operator.ge, "!=": operator.ne, "==": operator.eq}
_COMPARISONS |= {"<": operator.lt, ">": operator.gt, "=": operator.eq}
_MOST_LEVELS = 100_000
_MOST_SUMS = 20_000_000  # in counting a mixture: its levels times the partial sums that each is added to
_CHUNK = 50_000


class _Axis(NamedTuple):
    """One setting, or the settings of a mixture. `codes` gives their levels in the numbered combinations."""

    names: Sequence[str]
    size: int
    codes: Callable[[Codes], list[Codes]]


def candidates(
    levels: Any,
    *,
    where: Callable[[dict[str, Any]], Any] | None = None,
    exclude: Iterable[str] | str = (),
    mixture: Iterable[str] | str = (),
    sample: int | None = None,
    seed: int = 0,
    **dialect: Any,
) -> list[dict[str, Any]]:
    """Every combination of some levels, as a list of dicts that `suggest` or a data frame can take.

    - `levels`: a dict from each setting to its levels, or a file or frame that lists them down each column.
      The text `"40 to 100 step 20"` stands for a range. A name with no levels gives a blank column,
      for results.
    - `where`: a function that takes a row, as a dict, and says whether to keep it.
    - `exclude`: combinations to leave out, each like `"solvent=water and heat>100"`.
    - `mixture`: settings that must sum to a total, like `"oil+water+soap=100"`. Give a list for several.
    - `sample`: keep this many rows, drawn at random with `seed`. The space may then be of any size.
    - `delimiter`, `decimal`, `encoding` and `sheet` are as in `read_graph`.

    Raises `LimitError` at once for more than 5,000,000 combinations with no `sample`, and `InputError` for a
    rule that names an unknown setting or level, or leaves no row.

    ```python
    rows = sb.candidates({"ligand": ["L1", "L2"], "heat": "40 to 80 step 20", "yield": []})
    first = sb.suggest(rows, "yield", 2)
    ```
    """
    if where is not None and not callable(where):
        raise InputError("`where=` must be a function of a row. For a rule in words, use `exclude=`.")
    sample = None if sample is None else checks.whole_number("sample", sample, 1)
    given = levels if isinstance(levels, Mapping) else _read_levels(levels, dialect)
    columns = {name: _expanded(name, values) for name, values in given.items()}
    settings = {name: values for name, values in columns.items() if values}
    if not settings:
        raise InputError("there are no levels to combine. List each setting's levels under its name.")
    axes = _axes(settings, as_list(mixture))
    rules = [_rule(text, settings) for text in as_list(exclude)]
    size = math.prod(axis.size for axis in axes)
    if min(size, sample or size) > MOST_ROWS:
        raise LimitError(
            f"refused: the levels make {size:,} combinations, and a table holds at most {MOST_ROWS:,}. "
            "Use fewer levels, or draw some at random, as with `sample=20000`."
        )
    sampled = sample is not None and sample < size
    chunks = _chunks(axes, size, sample if sampled else None, seed)
    rows = list(islice(filter(where, _rows(columns, axes, chunks, rules)), sample))
    if not rows:
        raise InputError("the rules leave no combination. Relax `exclude=` or the other conditions.")
    if sampled:
        caution(f"sampled {len(rows):,} of the {size:,} combinations at random.")
    return rows


def _read_levels(source: Any, dialect: dict[str, Any]) -> Levels:
    if isinstance(source, str | os.PathLike):
        dialect.setdefault("header", True)
    table = read_table(source, blanks=False, **dialect)
    levels: Levels = {}
    for column, name in enumerate(table.columns[(first := table.facts.get("index_columns", 0)) :], first):
        texts = ["" if text.strip() in MISSING - CODES else text.strip() for text in table.text(column)]
        errors = [bool(SPREADSHEET_ERROR.fullmatch(text)) for text in texts]
        table.refuse(errors, "is a spreadsheet's error. Correct it.", column)
        if name in levels or (any(texts) and not name):
            raise InputError(f"{table.name}: column {column + 1} needs a name of its own. Give it one.")
        # 007 and 1E5 are labels, such as a catalogue number and a well.
        numeric = np.array([is_number(text) and not _LABEL.match(text) for text in texts], dtype=bool)
        numbers = iter(table.select(numeric).numbers(column).tolist() if numeric.any() else [])
        if name:
            cells = zip(texts, numeric, strict=True)
            levels[name] = [plain_number(next(numbers)) if number else text for text, number in cells if text]
    return levels


def _exact(number: Any) -> Fraction:
    """The decimal that was meant, so that 0.1 and 0.2 sum to 0.3."""
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}|.*[.,].*[.,].*", str(number)):
        raise InputError(
            f"{shown(number)} may have a mark for thousands. Leave it out, or use a decimal point."
        )
    return Fraction(f"{float(str(number).replace(',', '.')):.12g}")


def _expanded(name: str, values: Any) -> list[Any]:
    """The distinct levels, with each range spelled out."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [] if values is None else [values]
    found: list[Any] = []
    for value in islice(values, _MOST_LEVELS + 1):
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, str) and (match := _RANGE.fullmatch(value.strip())):
            low, high, step = (_exact(figure or 0) for figure in match.groups())
            if step <= 0 or high < low:
                problem = f"{shown(value)} in {shown(name)} must rise by a step."
                raise InputError(f"{problem} Write it as '40 to 100 step 20'.")
            steps = min((high - low) // step, _MOST_LEVELS)
            found += [plain_number(low + i * step) for i in range(steps + 1)]
        else:
            found.append(float(f"{value:.12g}") if isinstance(value, float) else value)
        if len(found) > _MOST_LEVELS:
            raise LimitError(f"{shown(name)} has more than {_MOST_LEVELS:,} levels. Use a larger step.")
    return list(dict.fromkeys(found))


def _unknown(option: str, text: object, example: str, settings: Levels) -> InputError:
    names = ", ".join(map(shown, list(settings)[:12]))
    advice = f"Write it like {example!r}, with these settings: {names}."
    return InputError(f"cannot read {shown(text)} in `{option}=`. {advice}")


def _numbers(name: str, settings: Levels) -> list[Fraction]:
    for level in settings[name]:
        if not math.isfinite(checks.as_float(level)):
            problem = f"{shown(name)} has the level {shown(level)}"
            raise InputError(f"{problem}, where the rule needs numbers or a unit.")
    return [_exact(level) for level in settings[name]]


def _in_one_unit(texts: list[Any]) -> list[Fraction] | None:
    """If all are quantities of one kind, such as 30 min and 2 h."""
    parts = [part for text in texts if (part := split_unit(str(text))) and part[1]]
    if len(parts) < len(texts) or not (factors := scales({unit for _, unit in parts})):
        return None
    return [_exact(number) * _exact(factors[unit]) for number, unit in parts]


def _names(settings: Levels) -> str:
    return "|".join(re.escape(str(name)) for name in sorted(settings, key=lambda name: -len(str(name))))


def _rule(text: str, settings: Levels) -> Rule:
    start, clauses = rf"({_names(settings)})\s*({'|'.join(_COMPARISONS)})\s*", []
    for clause in re.split(rf"\s*(?:,|&|\sand\s)\s*(?=(?:{_names(settings)})\s*[<>=!])", str(text).strip()):
        if not (match := re.fullmatch(f"{start}(.+)", clause)):
            raise _unknown("exclude", text, "solvent=water and heat>100", settings)
        name, sign, value = match.groups()
        figure = _exact(value) if re.fullmatch(_FIGURE, value) else None
        if sign[0] in "<>" and figure is not None:
            meets = [_COMPARISONS[sign](level, figure) for level in _numbers(name, settings)]
        elif sign[0] in "<>" and (amounts := _in_one_unit([*settings[name], value])):
            meets = [_COMPARISONS[sign](amount, amounts[-1]) for amount in amounts[:-1]]
        else:
            same = [str(x) == value or (figure is not None and x == float(figure)) for x in settings[name]]
            if sign[0] in "<>" or not any(same):
                wanted = "a number" if sign[0] in "<>" else f"a level of {shown(name)}"
                raise InputError(f"{shown(value)} in `exclude=` is not {wanted}. Correct it.")
            meets = [_COMPARISONS[sign](one, True) for one in same]
        clauses.append((name, np.array(meets)))
    return clauses


def _axes(settings: Levels, mixtures: Iterable[str]) -> list[_Axis]:
    axes = {name: _Axis([name], len(levels), lambda ranks: [ranks]) for name, levels in settings.items()}
    for text in mixtures:
        name = rf"(?:{_names(settings)})"
        if not (match := re.fullmatch(rf"\s*({name}(?:\s*\+\s*{name})+)\s*=\s*{_FIGURE}\s*", str(text))):
            raise _unknown("mixture", text, "oil+water+soap=100", settings)
        parts = re.findall(name, match[1])
        if len(set(parts)) < len(parts) or any(len(axes[part].names) > 1 for part in parts):
            raise InputError(f"{shown(text)} repeats a setting. Each may be in one mixture, once.")
        axes |= dict.fromkeys(parts, _mixture(parts, settings, _exact(match[2])))
    return [axis for name, axis in axes.items() if name == axis.names[0]]


def _mixture(names: list[str], settings: Levels, total: Fraction) -> _Axis:
    """The ways to reach the total are counted and numbered, so that no other combination is ever made."""
    amounts, listed = [_numbers(name, settings) for name in names], ", ".join(names)
    too_fine = LimitError(f"the mixture of {listed} is too fine to count. Use larger steps.")
    unit = math.lcm(total.denominator, *(amount.denominator for part in amounts for amount in part))
    parts, goal = [[int(amount * unit) for amount in part] for part in amounts], int(total * unit)
    ways = [Counter({0: 1})]  # ways[i][s]: how many combinations of the parts from i on sum to s
    for part in reversed(parts):
        if len(part) * len(ways[0]) * len(parts) > _MOST_SUMS:
            raise too_fine
        ways.insert(0, sums := Counter[int]())
        for amount in part:
            sums.update({amount + rest: count for rest, count in ways[1].items()})
    if not ways[0][goal]:
        raise InputError(f"no levels of {listed} sum to {plain_number(total)}. Change them, or the total.")
    if max(ways[0][goal], *map(abs, ways[0])) >= 2**62:
        raise too_fine

    def codes(ranks: Codes) -> list[Codes]:
        ranks, left, found = ranks.copy(), np.full(len(ranks), goal), []
        for part, later in zip(parts, ways[1:], strict=True):
            found.append(chosen := np.zeros(len(ranks), np.int64))
            for rest in np.unique(left).tolist():
                rows, starts = left == rest, np.cumsum([0, *(later[rest - amount] for amount in part)])
                chosen[rows] = np.searchsorted(starts, ranks[rows], side="right") - 1
                ranks[rows] -= starts[chosen[rows]]
            left = left - np.array(part)[chosen]
        return found

    return _Axis(names, ways[0][goal], codes)


def _chunks(axes: list[_Axis], size: int, sample: int | None, seed: int) -> Iterator[list[Codes]]:
    """Each axis's part in all combinations, with the last varying fastest, or in random ones.

    Many more than `sample` are drawn, since the rules may reject most of them.
    """
    rng = np.random.default_rng(checks.whole_number("seed", seed))
    count = size if sample is None else min(size, MOST_ROWS, max(100 * sample, 1_000_000))
    if size >= 2**63:  # in so large a space, independent draws do not repeat
        yield from ([rng.integers(axis.size, size=_CHUNK) for axis in axes] for _ in range(0, count, _CHUNK))
        return
    numbers = np.arange(size) if sample is None else rng.choice(size, count, replace=False)
    strides = [math.prod(axis.size for axis in axes[place + 1 :]) for place in range(len(axes))]
    for part in np.split(numbers, range(_CHUNK, count, _CHUNK)):
        yield [part // stride % axis.size for axis, stride in zip(axes, strides, strict=True)]


def _rows(columns: Levels, axes: list[_Axis], chunks: Iterable[Any], rules: list[Rule]) -> Iterator[Any]:
    levels = {name: np.fromiter(values or [None], dtype=object) for name, values in columns.items()}
    for ranks in chunks:
        codes = dict.fromkeys(columns, np.zeros(len(ranks[0]), np.int64))
        for axis, rank in zip(axes, ranks, strict=True):
            codes |= dict(zip(axis.names, axis.codes(rank), strict=True))
        kept = np.ones(len(ranks[0]), dtype=bool)
        for rule in rules:
            kept &= ~np.logical_and.reduce([meets[codes[name]] for name, meets in rule])
        for cells in zip(*(levels[name][codes[name][kept]] for name in columns), strict=True):
            yield dict(zip(columns, cells, strict=True))
