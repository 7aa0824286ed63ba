"""A campaign's picks against random play, as the evidence came in."""

from typing import Any

import numpy as np

from sparsebandit.output import PathLike
from sparsebandit.plots.figure import figure
from sparsebandit.plots.page_chart import Values


def _band(axes: Any, picks: Values, curve: Values, colour: str, label: str) -> None:
    axes.fill_between(picks, curve[:, 1], curve[:, 2], color=colour, alpha=0.2, linewidth=0)
    axes.plot(picks, curve[:, 0], color=colour, label=label, marker="o", markersize=4, markevery=[-1])


def plot_lift(path: PathLike, picks: Values, curves: Values, title: str, per: str) -> None:
    """`curves[i, j]` is (value, low, high) after `picks[i]` picks, for j = model, random play, lift."""
    with figure(path, columns=2, sharex=True) as (means, lift):
        means.figure.suptitle(title, x=0.01, ha="left", fontsize=10, wrap=True)
        means.set(title="Mean reward so far, with 95% intervals", xlabel="picks", ylabel=f"reward per {per}")
        lift.set(title="Lift over random play, with its 95% interval", xlabel="picks")
        means.set_xlim(0, 1.02 * max(picks[-1], 1))
        if np.isnan(curves).all():
            for axes in (means, lift):
                axes.set_yticks([])
                axes.annotate("nothing to compare yet", (0.5, 0.5), xycoords=axes, ha="center", color="0.4")
            return
        _band(means, picks, curves[:, 0], "tab:blue", "the model's picks")
        _band(means, picks, curves[:, 1], "0.35", "random play")
        _band(lift, picks, curves[:, 2], "tab:green", "lift")
        lift.axhline(0, color="black", linewidth=0.8)
        means.legend()
