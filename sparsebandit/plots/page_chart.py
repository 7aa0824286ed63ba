"""Charts for a page. The drawings stretch with the page, while the labels are HTML and keep their size."""

from collections.abc import Iterable, Sequence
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


class Line(NamedTuple):
    """NaN marks what is not known. `low` and `high` bound a band."""

    label: str
    x: Values
    y: Values
    low: Values
    high: Values
    is_reference: bool = False
    """Drawn grey and dashed, as random play is."""


class Dots(NamedTuple):
    """`kind` is a class of page.css: best, other, out or next."""

    label: str
    x: Values
    y: Values
    kind: str


def legend(entries: Iterable[tuple[Element, Content]]) -> Element:
    return tag("ul.legend", *(tag("li", key, label) for key, label in entries))


class _Axis:
    """From values to places in the drawing, which run from 0 to `_SIZE`: rightwards, or downwards for y."""

    def __init__(self, name: str, low: float, high: float, whole: bool = False) -> None:
        from matplotlib.ticker import MaxNLocator

        self._ends = (high, low) if name == "y" else (low, high)
        ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole).tick_values(low, high))
        ticks, side = ticks[(ticks >= low) & (ticks <= high)], "top" if name == "y" else "left"
        self.ticks, digits = self(ticks), numerals.digits_between(low, high)
        self.labels = [
            tag(f"span.{name}", numerals.number(tick, digits), style=f"{side}:{place / 10:.1f}%")
            for tick, place in zip(ticks, self.ticks, strict=True)
        ]

    def __call__(self, values: Values) -> Values:
        return _SIZE * (values - self._ends[0]) / (self._ends[1] - self._ends[0]) + 0.0


def _path(x: Values, y: Values) -> str:
    return "M" + " ".join(f"{across:.1f},{down:.1f}" for across, down in zip(x, y, strict=True))


def _padded(*parts: Values) -> tuple[float, float]:
    values = np.concatenate(parts)
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    room = 0.06 * (high - low or abs(high) or 1)
    return low - room, high + room


def _chart(across: _Axis, down: _Axis, shapes: list[Element], keys: Element, *texts: str) -> Element:
    x_label, y_label, caption = texts
    grid = tag("path", d="".join(f"M0,{y:.1f}H{_SIZE}" for y in down.ticks), stroke="#dfe3e9")
    frame = {"viewBox": f"0 0 {_SIZE} {_SIZE}", "preserveAspectRatio": "none", "overflow": "visible"}
    drawing = tag("svg", grid, *shapes, role="img", aria_label=caption, **frame)
    margin = max(len(label.text or "") for label in down.labels) + 0.5
    plot = tag("div.plot", drawing, *down.labels, *across.labels, style=f"margin-left:{margin}ch")
    axes = tag("div.axis", y_label), plot, tag("div.axis.x", x_label)
    return tag("figure", keys, *axes, tag("figcaption", caption))


def line_chart(lines: Sequence[Line], x_label: str, y_label: str, caption: str) -> Element:
    """At least one line must have a point."""
    across = _Axis("x", 0, right := max(line.x.max() for line in lines), whole=right > 5)
    down = _Axis("y", *_padded(*(part for line in lines for part in (line.y, line.low, line.high))))
    bands, strokes, keys = [], [], []
    for index, (label, x, y, low, high, is_reference) in enumerate(lines):
        lap, turn = divmod(index, len(_COLOURS))
        colour, dashes = ("#566070", _DASHES[1]) if is_reference else (_COLOURS[turn], _DASHES[lap % 3])
        pen = {"stroke": colour, "stroke_dasharray": dashes, "stroke_width": "2.2"}
        edge_x, edge_y = across(np.append(x, x[::-1])), down(np.append(low, high[::-1]))
        if (known := np.isfinite(edge_y + edge_y[::-1])).any():
            outline = _path(edge_x[known], edge_y[known])
            bands.append(tag("path.band", d=f"{outline}Z", style=f"fill:{colour}"))
        if (known := np.isfinite(y)).any():
            x, y = across(x[known]), down(y[known])
            strokes.append(tag("path.line", d=_path(x, y), **pen))
            strokes.append(tag("path.dots", d=f"{_path(x[-1:], y[-1:])}h0", stroke=colour, stroke_width="7"))
            keys.append((tag("svg.key", tag("path", d="M0,7H24", **pen)), name_of(label)))
    return _chart(across, down, bands + strokes, legend(keys), x_label, y_label, caption)


def scatter_chart(groups: Sequence[Dots], x_label: str, y_label: str, caption: str) -> Element | None:
    """A group whose kind is `trace` or `guide` is a line through its points. None if nothing has a point."""
    groups = [g._replace(x=g.x[k], y=g.y[k]) for g in groups if (k := np.isfinite(g.x + g.y)).any()]
    if not groups:
        return None
    every_x, shapes, keys = np.concatenate([group.x for group in groups]), [], []
    across = _Axis("x", *_padded(every_x), whole=not (every_x % 1).any() and bool(np.ptp(every_x)))
    down = _Axis("y", *_padded(*(group.y for group in groups)))
    for label, x, y, kind in groups:
        path, key = _path(across(x), down(y)), "M0,7H24"
        if kind not in ("trace", "guide"):
            path, key = f"{path.replace(' ', 'h0M')}h0", "M12,7h0"
        shapes.append(tag(f"path.mark.{kind}", d=path))
        keys += [(tag("svg.key", tag(f"path.mark.{kind}", d=key)), label)] * bool(label)
    return _chart(across, down, shapes, legend(keys), x_label, y_label, caption)
