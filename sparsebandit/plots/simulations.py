"""Plots of simulations: curves and bars with their intervals, one run, and its map."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsebandit.escaping import for_plot
from sparsebandit.output import PathLike
from sparsebandit.plots.figure import figure

Band = tuple[Any, Any]
"""Means, and the half-widths of their intervals (NaN where there is none)."""
Values = NDArray[np.float64]
_MOST_NAMES_INSIDE = 7


def spaced_steps(steps: int, most: int) -> NDArray[np.int64]:
    """Evenly spaced steps, counted from 1, at which to keep or draw a long curve."""
    return np.unique(np.linspace(1, steps, most).round().astype(np.int64))


def thinned(values: Values, most: int = 2000) -> tuple[Values, Values]:
    steps = spaced_steps(len(values), most)
    return steps.astype(float), values[steps - 1]


def draw_curves(axes: Any, x: ArrayLike, curves: Mapping[str, Band], **style: Any) -> None:
    lines = []
    for place, band in enumerate(curves.values()):
        mean, margin = map(np.asarray, band)
        dashes = ["-", "--", ":"][place // 10 % 3]
        lines += axes.plot(x, mean, color=f"C{place}", linestyle=dashes, **style)
        axes.fill_between(x, mean - margin, mean + margin, color=f"C{place}", alpha=0.18, linewidth=0)
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if len(curves) > _MOST_NAMES_INSIDE else {}
    # Given explicitly, since Matplotlib would skip a label that starts with an underscore.
    axes.legend(lines, [for_plot(name) for name in curves], **beside)


def draw_bars(axes: Any, bars: Mapping[str, tuple[float, float]]) -> None:
    """One horizontal bar a policy, in the colours of `draw_curves`."""
    means, margins = np.array(list(bars.values())).T
    places, colours = range(len(bars)), [f"C{place}" for place in range(len(bars))]
    drawn = axes.barh(places, means, xerr=np.nan_to_num(margins), color=colours, height=0.6)
    axes.bar_label(drawn, [f"{float(f'{mean:.3g}'):,g}" for mean in means], padding=3)
    axes.set_yticks(places, [for_plot(name) for name in bars])
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set_xlim(left=0)
    axes.grid(axis="y", visible=False)


def plot_run(
    path: PathLike, title: str, rewards: Values, means: Values, random: Values, best: Values, sign: int = 1
) -> None:
    """Each step's reward, its mean, and what random and perfect play expect. `sign` is -1 to minimise."""
    window, totals = max(1, len(rewards) // 20), np.append(0, np.cumsum(rewards))
    ends = np.arange(1, len(rewards) + 1)
    starts = np.maximum(ends - window, 0)
    recent = (totals[ends] - totals[starts]) / (ends - starts)
    baseline = {"linestyle": "--", "color": "0.4", "linewidth": 1, "label": "random play"}
    with figure(path, columns=2) as (left, right):
        left.plot(*thinned(rewards), ".", color="C0", alpha=0.25, markersize=3, markeredgewidth=0)
        left.plot(*thinned(recent), label=f"mean of the last {window:,}")
        left.plot(*thinned(best), ":", color="C2", label="best possible")
        left.plot(*thinned(random), **baseline)
        left.set(xlabel="step", ylabel="reward" + " (lower is better)" * (sign < 0), title=for_plot(title))
        left.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=3, columnspacing=1)
        right.plot(*thinned(sign * np.cumsum(best - means)), label="this run")
        right.plot(*thinned(sign * np.cumsum(best - random)), **baseline)
        right.set(xlabel="step", ylabel="cumulative regret")
        right.legend(loc="upper left")


def plot_map(
    path: PathLike,
    title: str,
    credit: str,
    coordinates: Values,
    played: NDArray[np.int64],
    names: dict[int, str],
) -> None:
    """`coordinates` (n, 2) are latitudes and longitudes. `played` are rows, and `names` labels some."""
    latitude, longitude = coordinates.T
    with figure(path, size=(11, 4.4)) as axes:
        axes.plot(longitude, latitude, ",", color="0.8", rasterized=True)
        dots = axes.scatter(
            longitude[played], latitude[played], c=np.arange(1, len(played) + 1), s=9, linewidths=0, zorder=3
        )
        taken: list[complex] = []
        for row, name in names.items():
            spot = complex(longitude[row] / 25, latitude[row] / 5)  # in units of a label's size
            if all(abs(spot - other) > 1 for other in taken):
                taken.append(spot)
                where = (longitude[row], latitude[row])
                axes.plot(*where, "o", color="C3", markerfacecolor="none", zorder=4)
                axes.annotate(for_plot(name), where, xytext=(5, 3), textcoords="offset points", zorder=5)
        axes.set(xlim=(-182, 182), ylim=(-58, 81), aspect="equal", title=for_plot(title))
        axes.set_axis_off()
        axes.text(0, 0, for_plot(credit), transform=axes.transAxes, color="0.4", fontsize=7, va="top")
        axes.figure.colorbar(dots, label="step", shrink=0.6, pad=0.01, aspect=30)
