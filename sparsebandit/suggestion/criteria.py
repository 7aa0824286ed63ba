"""Goals and limits: what is asked of each named column, and which results nothing beats."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsebandit import checks
from sparsebandit.errors import InputError
from sparsebandit.escaping import shown

Values = NDArray[np.float64]

MOST_GOALS = 10
_AIMS = {"max": "max", "maximize": "max", "maximise": "max", "min": "min", "minimize": "min"}
_AIMS |= {"minimise": "min"}
_FIGURE = r"([-+]?\d*\.?\d+(?:e[-+]?\d+)?)\s*%?"
_LIMIT = re.compile(rf"(?:{_FIGURE}\s*(<=?)\s*)?(.+?)\s*([<>]=?)\s*{_FIGURE}", re.I)


@dataclass(frozen=True)
class Criterion:
    name: str
    aim: str | float | None = None
    """For a goal: "max", "min", or the value to come nearest to."""
    low: float = -math.inf
    high: float = math.inf
    level: str | None = None
    """The text that the cell must be, in place of a range."""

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
        words = [] if self.aim is None else [{"max": "highest", "min": "lowest"}.get(str(self.aim), "")]
        if isinstance(self.aim, float):
            words = [f"nearest {self.aim:g}"]
        if self.level is not None or self.low == self.high:
            return ", ".join([*words, f"only {self.level or format(self.low, 'g')}"])
        for bound, plain, strict in ((self.low, "at least", "above"), (self.high, "at most", "below")):
            if math.isfinite(bound):  # a strict bound is the next float to the number that was written
                written = round(float(f"{bound:.15g}"), 300) + 0.0
                words.append(f"{plain if written == bound else strict} {written:.15g}")
        return ", ".join(words)


def criteria_of(goals: Any, limits: Any) -> list[Criterion]:
    """The goals, in their order, and then the columns that only have a limit."""
    if not isinstance(goals, Mapping) or not 0 < len(goals) <= MOST_GOALS:
        raise InputError(f"goals must be a dict of 1 to {MOST_GOALS} columns, such as {{'yield': 'max'}}.")
    if not isinstance(limits, Mapping):
        raise InputError("limits must be a dict, such as {'purity': (95, None)}.")
    found = [Criterion(str(name), _aim(name, aim)) for name, aim in goals.items()]
    return found + [_limit(str(name), limit) for name, limit in limits.items()]


def _aim(name: object, aim: Any) -> str | float:
    if isinstance(aim, str) and aim.lower() in _AIMS:
        return _AIMS[aim.lower()]
    if isinstance(aim, bool) or not math.isfinite(value := checks.as_float(aim)):
        raise InputError(f"the goal for {shown(name)} is {shown(aim)}. Give max, min, or a number to aim at.")
    return value


def _limit(name: str, limit: Any) -> Criterion:
    if isinstance(limit, str):
        return Criterion(name, level=limit)
    if isinstance(limit, tuple | list) and len(limit) == 2:
        ends = zip(limit, (-math.inf, math.inf), strict=True)
        low, high = (endless if end is None else checks.as_float(end) for end, endless in ends)
        if low > high:
            raise InputError(f"nothing can meet the limit on {shown(name)}, from {low:g} to {high:g}.")
        if (criterion := Criterion(name, low=low, high=high)).has_range and low <= high:
            return criterion
    raise InputError(
        f"the limit on {shown(name)} must be a pair (lowest, highest) with None for an open end, or the text "
        f"that a setting must be, not {shown(limit)}."
    )


def joined(one: Criterion, limit: Criterion) -> Criterion:
    """Of two criteria on one column."""
    low, high = max(one.low, limit.low), min(one.high, limit.high)
    if limit.aim is not None or limit.level is not None or one.level is not None or low > high:
        raise InputError(f"what is asked of {shown(one.name)} is at odds with itself. Name it once.")
    return replace(one, low=low, high=high)


def parse_goals(texts: Iterable[str]) -> dict[str, Any]:
    """From texts such as `yield:max` and `ph:7`."""
    goals: dict[str, Any] = {}
    for text in texts:
        name, _, aim = (part.strip() for part in text.rpartition(":"))
        if not name or name in goals:
            raise InputError(f"cannot take the goal {shown(text)}. Name each once, as in yield:max or ph:7.")
        goals[name] = float(match[1]) if (match := re.fullmatch(_FIGURE, aim, re.I)) else aim
    return goals


def parse_limits(texts: Iterable[str]) -> dict[str, Any]:
    """From texts such as `purity>=95`, `6<ph<8` and `substrate=4a`."""
    found: dict[str, Criterion] = {}
    for text in (text.strip().replace("≥", ">=").replace("≤", "<=") for text in texts):
        if match := _LIMIT.fullmatch(text):
            first, first_sign, name, sign, last = match.groups()
            limits = [
                _bound(name, sign, last),
                *([_bound(name, f">{first_sign[1:]}", first)] if first else []),
            ]
        elif match := re.fullmatch(r"([^<>=]*[^<>=!\s])\s*==?\s*([^<>]+)", text):
            limits = [Criterion(match[1], level=match[2])]
        else:
            raise InputError(
                f'cannot read the limit {shown(text)}. Write it in quotes, as in "purity>=95", "6<=ph<=8" or '
                '"solvent=water".'
            )
        for limit in limits:
            found[limit.name] = joined(found[limit.name], limit) if limit.name in found else limit
    return {name: limit.level or (limit.low, limit.high) for name, limit in found.items()}


def _bound(name: str, sign: str, figure: str) -> Criterion:
    inwards = math.inf if sign[0] == ">" else -math.inf
    value = float(figure) if "=" in sign else math.nextafter(float(figure), inwards)
    return Criterion(name, low=value) if inwards > 0 else Criterion(name, high=value)


def pareto_front(utilities: Values) -> NDArray[np.intp]:
    """The rows than which no other is as good in every column and better in one, best first by column 0."""
    left, front = np.lexsort(-utilities.T[::-1]), []
    while len(left):  # the first that is left is never beaten
        rest, first = utilities[left], utilities[left[0]]
        front += left[(rest == first).all(axis=1)].tolist()
        left = left[(rest > first).any(axis=1)]
    return np.array(front, dtype=np.intp)
