"""What is asked of `suggest`: the batch, and the goals and limits on named columns."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit import checks
from sparsebandit.bandit import Rows, Values
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.bandit.rules import UpperBound
from sparsebandit.errors import InputError
from sparsebandit.escaping import shown
from sparsebandit.progress import caution
from sparsebandit.spectrum import Basis

_MOST_GOALS = 10
_AIM = re.compile("(max|min)(?:imi[sz]e)?", re.I)
_AIM_WORDS: dict[str | None, str] = {"max": "highest", "min": "lowest"}
_NUMBER = r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?"
_QUANTITY = rf"{_NUMBER}\s*(?:[^\d\s<>=.,][^<>=]*?)?"
_LIMIT = re.compile(rf"(?:({_QUANTITY})\s*(<=?)\s*)?([^<>=]+?)\s*([<>]=?)\s*({_QUANTITY})")


def learning_order(rows: Rows, rewards: Values) -> Rows:
    return np.random.default_rng(0).permutation(np.lexsort((rewards, rows)))


@dataclass(frozen=True)
class Request:
    count: int
    minimize: bool = False
    budget: int | None = None
    exploration: float | None = None
    seed: int = 0
    cache: bool = True

    def __post_init__(self) -> None:
        checks.whole_number("count", self.count, 1)
        checks.whole_number("seed", self.seed)
        checks.flag("minimize", self.minimize)
        if self.budget is not None:
            checks.whole_number("budget", self.budget, 1)
        if self.exploration is not None:
            checks.scale("exploration", self.exploration, zero=True)

    def batch_size(self, left: int) -> int:
        if left < self.count:
            caution(f"only {left:,} of the {self.count:,} that were asked for are left to try.")
        return min(int(self.count), left)

    def informed_core(self, basis: Basis, rows: Rows, rewards: Values, **options: Any) -> ModelCore:
        """The default model under upper bounds, told the rewards in an order that they alone fix."""
        options |= {name: getattr(self, name) for name in ("exploration", "seed", "budget", "minimize")}
        core = ModelCore(basis, None, UpperBound(), **options)
        core.refit()  # from now on, the weights are fitted on every reward
        order = learning_order(rows, rewards)
        core.update(rows[order], rewards[order])
        return core


@dataclass(frozen=True)
class Criterion:
    name: str
    aim: str | float | None = None
    """For a goal: "max", "min", or the value to come nearest to."""
    low: float = -math.inf
    high: float = math.inf
    level: str | None = None
    """The text that the cell must be, in place of a range."""
    barred: tuple[str, ...] = ()
    """Texts that it must not be."""
    unit: str = ""
    """Of the numbers above, if one was given."""

    @property
    def is_on_levels(self) -> bool:
        return self.level is not None or bool(self.barred)

    @property
    def has_range(self) -> bool:
        return math.isfinite(self.low) or math.isfinite(self.high)

    @property
    def direction(self) -> int:
        """1 if higher is better, -1 if lower is, and 0 if a middle value is."""
        if self.aim is None:
            return math.isfinite(self.low) - math.isfinite(self.high)
        return {"max": 1, "min": -1}.get(str(self.aim), 0)

    def utility(self, values: Values) -> Values:
        """A goal's values, so that higher is better."""
        return -np.abs(values - self.aim) if isinstance(self.aim, float) else self.direction * values

    def range_for(self, utility: Values) -> tuple[Values, Values]:
        """The values that are within the limits and have at least this utility."""
        if isinstance(self.aim, float):
            low, high = self.aim + utility, self.aim - utility
        else:
            endless = np.full(len(utility), np.inf)
            low, high = (utility, endless) if self.aim == "max" else (-endless, -utility)
        return np.maximum(low, self.low), np.minimum(high, self.high)

    def meets(self, values: Values) -> NDArray[np.bool_]:
        return (values >= self.low) & (values <= self.high)

    def describe(self) -> str:
        if self.is_on_levels:
            return f"not {' or '.join(self.barred)}" if self.barred else f"only {self.level}"
        aim = f"nearest {self.aim:g}" if isinstance(self.aim, float) else _AIM_WORDS.get(self.aim)
        words = [aim] if aim else []
        for bound, plain, strict in ((self.low, "at least", "above"), (self.high, "at most", "below")):
            if math.isfinite(bound):  # a strict bound is the next float to the number that was written
                written = round(float(f"{bound:.15g}"), 300) + 0.0
                words.append(f"{plain if written == bound else strict} {written:.15g}")
        return f"{', '.join(words)} {self.unit}".strip()


def criteria_of(goals: Any, limits: Any) -> list[Criterion]:
    """The goals, in their order, and then the limits. Each is a dict, or a list of texts."""
    if not isinstance(goals, Mapping | list | tuple) or not 0 < len(goals) <= _MOST_GOALS:
        raise InputError(f"goals must be a dict of 1 to {_MOST_GOALS} columns, such as {{'yield': 'max'}}.")
    if not isinstance(limits, Mapping | list | tuple):
        raise InputError("limits must be a dict, such as {'purity': (95, None)}.")
    aims = goals.items() if isinstance(goals, Mapping) else (str(text).rpartition(":")[::2] for text in goals)
    found = [_goal(str(name), aim) for name, aim in aims]
    if isinstance(limits, Mapping):
        return found + [_limit(str(name), limit) for name, limit in limits.items()]
    return found + [_parse_limit(str(text)) for text in limits]


def _quantity(value: Any) -> tuple[float, str]:
    """A number, or a text such as `2 h`, with its unit. The number is NaN for anything else."""
    if not isinstance(value, str):
        return math.nan if isinstance(value, bool) else checks.as_float(value), ""
    match = re.fullmatch(_QUANTITY, value.strip()) and re.match(rf"({_NUMBER})\s*(.*)", value.strip())
    return (float(match[1]), match[2]) if match else (math.nan, "")


def _goal(name: str, aim: Any) -> Criterion:
    if not name:
        raise InputError(f"cannot take the goal {shown(aim)}. Name its column, as in yield:max or ph:7.")
    if match := _AIM.fullmatch(str(aim).strip()):
        return Criterion(name, match[1].lower())
    value, unit = _quantity(aim)
    if not math.isfinite(value):
        raise InputError(f"the goal for {shown(name)} is {shown(aim)}. Give max, min, or a number to aim at.")
    return Criterion(name, value, unit=unit)


def _limit(name: str, limit: Any) -> Criterion:
    if isinstance(limit, str):
        barred = limit.startswith("!=")
        return Criterion(name, barred=(limit[2:].strip(),)) if barred else Criterion(name, level=limit)
    if isinstance(limit, tuple | list) and len(limit) == 2:
        ends = zip(limit, (-math.inf, math.inf), strict=True)
        (low, unit), (high, other) = (_quantity(endless if end is None else end) for end, endless in ends)
        if math.isfinite(low) + math.isfinite(high) and not (math.isnan(low) or math.isnan(high)):
            return joined(Criterion(name, low=low, unit=unit), Criterion(name, high=high, unit=other))
    raise InputError(
        f"the limit on {shown(name)} must be a pair (lowest, highest) with None for an open end, or the text "
        f"that a setting must be, not {shown(limit)}."
    )


def joined(one: Criterion, limit: Criterion) -> Criterion:
    """Of two criteria on one column."""
    if one.barred and limit.barred:
        return replace(one, barred=one.barred + limit.barred)
    if one.unit and limit.unit and one.unit != limit.unit:
        raise InputError(f"what is asked of {shown(one.name)} is in two units. Write it in one.")
    low, high = max(one.low, limit.low), min(one.high, limit.high)
    if limit.aim is not None or low > high or one.is_on_levels or limit.is_on_levels:
        raise InputError(f"what is asked of {shown(one.name)} is at odds with itself. Correct it.")
    return replace(one, low=low, high=high, unit=one.unit or limit.unit)


def _parse_limit(text: str) -> Criterion:
    """From a text such as `purity>=95`, `6<ph<8`, `time<=2 h`, `substrate=4a` or `solvent!=DMF`."""
    text = text.strip().replace("≥", ">=").replace("≤", "<=")
    if match := _LIMIT.fullmatch(text):
        first, first_sign, name, sign, last = match.groups()
        limit = _bound(name, sign, last)
        return joined(limit, _bound(name, f">{first_sign[1:]}", first)) if first else limit
    if match := re.fullmatch(r"([^<>=]*[^<>=!\s])\s*(?:(!=)|==?)\s*([^<>]+)", text):
        return _limit(match[1], (match[2] or "") + match[3])
    raise InputError(
        f'cannot read the limit {shown(text)}. Write it like "purity>=95", "6<=ph<=8", "solvent=water" or '
        '"solvent!=DMF", with the quotes.'
    )


def _bound(name: str, sign: str, figure: str) -> Criterion:
    inwards = math.inf if sign[0] == ">" else -math.inf
    value, unit = _quantity(figure)
    value = value if "=" in sign else math.nextafter(value, inwards)
    return Criterion(name, low=value, unit=unit) if inwards > 0 else Criterion(name, high=value, unit=unit)


def pareto_front(utilities: Values) -> NDArray[np.intp]:
    """The rows than which no other is as good in every column and better in one, best first by column 0."""
    left, front = np.lexsort(-utilities.T[::-1]), []
    while len(left):  # the first that is left is never beaten
        rest, first = utilities[left], utilities[left[0]]
        front += left[(rest == first).all(axis=1)].tolist()
        left = left[(rest > first).any(axis=1)]
    return np.array(front, dtype=np.intp)
