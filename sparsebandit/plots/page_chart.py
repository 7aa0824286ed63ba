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


def _ticks(low: float, high: float, *, whole: bool = False) -> Values:
    from matplotlib.ticker import MaxNLocator

    ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10], integer=whole).tick_values(low, high))
    return ticks[(ticks >= low) & (ticks <= high)]


def _path(x: Values, y: Values) -> str:
    return "M" + " ".join(f"{across:.1f},{down:.1f}" for across, down in zip(x, y, strict=True))


def _padded(*parts: Values) -> tuple[float, float]:
    values = np.concatenate(parts)
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    room = 0.06 * (high - low or abs(high) or 1)
    return low - room, high + room


class _Axes(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float

    def across(self, values: Values) -> Values:
        return _SIZE * (values - self.left) / (self.right - self.left)

    def down(self, values: Values) -> Values:
        return _SIZE * (self.top - values) / (self.top - self.bottom)

    def figure(
        self, shapes: list[Element], keys: Element, x_label: str, y_label: str, caption: str, whole: bool
    ) -> Element:
        x_ticks, y_ticks = _ticks(self.left, self.right, whole=whole), _ticks(self.bottom, self.top)
        grid = tag("path", d="".join(f"M0,{y:.1f}H{_SIZE}" for y in self.down(y_ticks)), stroke="#dfe3e9")
        frame = {"viewBox": f"0 0 {_SIZE} {_SIZE}", "preserveAspectRatio": "none", "overflow": "visible"}
        drawing = tag("svg", grid, *shapes, role="img", aria_label=caption, **frame)
        texts = [numerals.number(tick, numerals.digits_between(self.bottom, self.top)) for tick in y_ticks]
        labels = [
            tag("span.y", text, style=f"top:{y / 10:.1f}%")
            for text, y in zip(texts, self.down(y_ticks), strict=True)
        ]
        digits = numerals.digits_between(self.left, self.right)
        labels += [
            tag("span.x", numerals.number(tick, digits), style=f"left:{x / 10:.1f}%")
            for tick, x in zip(x_ticks, self.across(x_ticks), strict=True)
        ]
        plot = tag("div.plot", drawing, *labels, style=f"margin-left:{max(map(len, texts)) + 0.5}ch")
        axes = tag("div.axis", y_label), plot, tag("div.axis.x", x_label)
        return tag("figure", keys, *axes, tag("figcaption", caption))


def line_chart(lines: Sequence[Line], x_label: str, y_label: str, caption: str) -> Element:
    """At least one line must have a point."""
    heights = _padded(*(part for line in lines for part in (line.y, line.low, line.high)))
    axes = _Axes(0, max(line.x.max() for line in lines), *heights)
    shapes, strokes, keys = [], [], []
    for index, line in enumerate(lines):
        lap, turn = divmod(index, len(_COLOURS))
        colour, dashes = ("#566070", _DASHES[1]) if line.is_reference else (_COLOURS[turn], _DASHES[lap % 3])
        pen = {"stroke": colour, "stroke_dasharray": dashes, "stroke_width": "2.2"}
        across, known, banded = axes.across(line.x), np.isfinite(line.y), np.isfinite(line.low + line.high)
        if banded.any():
            edge = np.concatenate([line.low[banded], line.high[banded][::-1]])
            outline = _path(np.concatenate([across[banded], across[banded][::-1]]), axes.down(edge))
            shapes.append(tag("path.band", d=f"{outline}Z", style=f"fill:{colour}"))
        if known.any():
            x, y = across[known], axes.down(line.y[known])
            strokes.append(tag("path.line", d=_path(x, y), **pen))
            strokes.append(tag("path.dots", d=f"{_path(x[-1:], y[-1:])}h0", stroke=colour, stroke_width="7"))
            keys.append((tag("svg.key", tag("path", d="M0,7H24", **pen)), name_of(line.label)))
    return axes.figure(shapes + strokes, legend(keys), x_label, y_label, caption, whole=axes.right > 5)


def scatter_chart(groups: Sequence[Dots], x_label: str, y_label: str, caption: str) -> Element | None:
    """A group whose kind is `trace` or `guide` is a line through its points. None if nothing has a point."""
    known = [np.isfinite(group.x + group.y) for group in groups]
    groups = [g._replace(x=g.x[k], y=g.y[k]) for g, k in zip(groups, known, strict=True) if k.any()]
    if not groups:
        return None
    across = np.concatenate([group.x for group in groups])
    axes = _Axes(*_padded(across), *_padded(*(group.y for group in groups)))
    shapes, keys = [], []
    for label, x, y, kind in groups:
        path, key = _path(axes.across(x), axes.down(y)), "M0,7H24"
        if kind not in ("trace", "guide"):
            path, key = f"{path.replace(' ', 'h0M')}h0", "M12,7h0"
        shapes.append(tag(f"path.mark.{kind}", d=path))
        keys += [(tag("svg.key", tag(f"path.mark.{kind}", d=key)), label)] * bool(label)
    whole = not (across % 1).any() and bool(np.ptp(across))
    return axes.figure(shapes, legend(keys), x_label, y_label, caption, whole)
