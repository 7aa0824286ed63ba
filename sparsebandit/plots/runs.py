"""One run: its reward beside random play's, its regret, and where on the map it played."""

import numpy as np
from numpy.typing import NDArray

from sparsebandit.escaping import for_plot
from sparsebandit.output import PathLike
from sparsebandit.plots.comparisons import spaced_steps
from sparsebandit.plots.figure import figure

Values = NDArray[np.float64]
_MOST_POINTS = 2000


def _thinned(values: Values) -> tuple[NDArray[np.int64], Values]:
    steps = spaced_steps(len(values), _MOST_POINTS)
    return steps, values[steps - 1]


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
        left.plot(*_thinned(rewards), ".", color="C0", alpha=0.25, markersize=3, markeredgewidth=0)
        left.plot(*_thinned(recent), label=f"mean of the last {window:,}")
        left.plot(*_thinned(best), ":", color="C2", label="best possible")
        left.plot(*_thinned(random), **baseline)
        left.set(xlabel="step", ylabel="reward" + " (lower is better)" * (sign < 0), title=for_plot(title))
        left.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=3, columnspacing=1)
        right.plot(*_thinned(sign * np.cumsum(best - means)), label="this run")
        right.plot(*_thinned(sign * np.cumsum(best - random)), **baseline)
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
