"""Charts for a page. Unlike Matplotlib's, they stretch with the page while their labels keep their size."""

from collections.abc import Iterable, Sequence
from itertools import cycle, product
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from sparsebandit import numerals
from sparsebandit.plots.page import Content, name_of, tag

Values = NDArray[np.float64]

# Blue and orange come first, since they stay apart under the common kinds of colour blindness.
_COLOURS = ("#1f63c6", "#d9630c", "#12866a", "#a23b9c", "#8a6d1a", "#c22f48", "#2a9bbd", "#3d3d8f")
_DASHES = ("none", "6 4", "2 3")
_SIZE = 1000


class Series(NamedTuple):
    """A `line`, a grey dashed `guide`, or dots of a class in page.css: `best`, `other`, `out` or `next`."""

    label: str
    x: Values
    y: Values
    """NaN marks what is not known."""
    kind: str = "line"
    band: Sequence[Values] = ()
    """Its lower and upper edges."""


def legend(entries: Iterable[tuple[Element, Content]]) -> Element:
    return tag("ul.legend", *(tag("li", key, label) for key, label in entries))


def range_bar(start: float, stop: float, mark: float, scale: Values) -> Element:
    """A bar with a mark on it, in a track that spans the values of `scale`."""
    low, high, at = 100 * (np.array([*sorted([start, stop]), mark]) - scale.min()) / (np.ptp(scale) or 1)
    bar = tag("i", style=f"left:{low:.1f}%;width:{high - low:.1f}%")
    return tag("div.range", bar, tag("b", style=f"left:{at:.1f}%"))


class _Axis:
    """From values to places in the drawing, which run from 0 to `_SIZE`: rightwards, or downwards for y."""

    def __init__(self, name: str, values: Values) -> None:
        from matplotlib.ticker import MaxNLocator

        room = 0.06 * (np.nanmax(values) - np.nanmin(values) or abs(values[0]) or 1)
        low, high = np.nanmin(values) - room, np.nanmax(values) + room
        self._ends, side = ((high, low), "top") if name == "y" else ((low, high), "left")
        locator = MaxNLocator(6, steps=[1, 2, 5, 10], integer=name == "x" and not (values % 1).any())
        ticks = np.array([tick for tick in locator.tick_values(low, high) if low <= tick <= high])
        self.ticks, digits = self(ticks), numerals.digits_between(low, high)
        self.labels = [
            tag(f"span.{name}", numerals.number(tick, digits), style=f"{side}:{place / 10:.1f}%")
            for tick, place in zip(ticks, self.ticks, strict=True)
        ]

    def __call__(self, values: Values) -> Values:
        return _SIZE * (values - self._ends[0]) / (self._ends[1] - self._ends[0]) + 0.0


def chart(series: Sequence[Series], x_label: str, y_label: str, caption: str = "") -> Element | None:
    """None if nothing has a point."""
    if not (drawn := [(each, known) for each in series if (known := np.isfinite(each.x + each.y)).any()]):
        return None
    across = _Axis("x", np.concatenate([each.x[known] for each, known in drawn]))
    down = _Axis("y", np.concatenate([y[known] for each, known in drawn for y in (each.y, *each.band)]))

    def points(x: Values, y: Values) -> list[str]:
        return [f"{a:.1f},{b:.1f}" for a, b in zip(across(x), down(y), strict=True) if np.isfinite(a + b)]

    shapes, keys, pens = list[Element](), [], cycle(product(_DASHES, _COLOURS))
    for (label, x, y, kind, band), _ in drawn:
        if kind in ("line", "guide"):
            dashes, colour = next(pens) if kind == "line" else (_DASHES[1], "#566070")
            pen = {"stroke": colour, "stroke_dasharray": dashes, "stroke_width": "2.2"}
            if band and (edge := points(np.append(x, x[::-1]), np.append(band[0], band[1][::-1]))):
                shapes.insert(0, tag("path.band", d=f"M{' '.join(edge)}Z", style=f"fill:{colour}"))
            shapes.append(tag("path.line", d="M" + " ".join(line := points(x, y)), **pen))
            if kind == "line" or len(line) == 1:
                shapes.append(tag("path.dots", d=f"M{line[-1]}h0", stroke=colour, stroke_width="7"))
            key = tag("path", d="M0,7H24", **pen)
        else:
            shapes.append(tag(f"path.mark.{kind}", d="".join(f"M{point}h0" for point in points(x, y))))
            key = tag(f"path.mark.{kind}", d="M12,7h0")
        keys += [(tag("svg.key", key), name_of(label))] if label else []
    grid = tag("path", d="".join(f"M0,{y:.1f}H{_SIZE}" for y in down.ticks), stroke="#dfe3e9")
    frame = {"viewBox": f"0 0 {_SIZE} {_SIZE}", "preserveAspectRatio": "none", "overflow": "visible"}
    drawing = tag("svg", grid, *shapes, role="img", aria_label=caption or y_label, **frame)
    margin = max(len(label.text or "") for label in down.labels) + 0.5
    plot = tag("div.plot", drawing, *down.labels, *across.labels, style=f"margin-left:{margin}ch")
    axes = tag("div.axis", y_label), plot, tag("div.axis.x", x_label)
    return tag("figure", legend(keys), *axes, tag("figcaption", caption))
