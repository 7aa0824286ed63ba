"""Numbers as people read them."""

import math


def number(value: float, digits: int = 4) -> str:
    """About `digits` significant digits, with an exponent only for the very large or small."""
    if not math.isfinite(value):
        return "n/a"
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def digits_between(low: float, high: float) -> int:
    """The digits that tell numbers in this range apart: four, and those that they all share."""
    if not high > low:
        return 4
    return 4 + min(8, max(0, math.floor(math.log10(max(abs(low), abs(high)) / (high - low)))))


def with_margin(mean: float, margin: float, digits: int = 4) -> str:
    return f"{number(mean, digits)} ± {number(margin, 2)}" if math.isfinite(margin) else number(mean, digits)


def score(value: float) -> str:
    return f"{round(value, 2) + 0.0:.2f}" if math.isfinite(value) else "n/a"


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
