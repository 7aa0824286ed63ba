"""Held-out fit against the number of eigenvectors."""

import textwrap
from collections.abc import Mapping, Sequence

from sparsebandit.output import PathLike
from sparsebandit.plots.figure import figure


def plot_fits(
    path: PathLike,
    curves: Mapping[str, Sequence[tuple[int, float, float]]],
    levels: Mapping[str, tuple[float, float]],
    mean_reward: float,
    title: str,
) -> None:
    """`curves` maps a label to its points (k, R², mean reward of the nodes predicted best), and `levels` to
    the last two alone."""
    with figure(path, columns=2, size=(9, 3.8)) as (fit, top):
        for label, points in curves.items():
            sizes, r_squared, top_reward = zip(*points, strict=True)
            fit.plot(sizes, r_squared, "o-", markersize=3, label=label)
            top.plot(sizes, top_reward, "o-", markersize=3)
        for (label, heights), style in zip(levels.items(), ("-", ":"), strict=False):
            for axes, height in zip((fit, top), heights, strict=True):
                axes.axhline(height, color="black", linestyle=style, label=label)
        fit.axhline(0, color="0.4", linestyle="--", linewidth=1, label="no graph")
        top.axhline(mean_reward, color="0.4", linestyle="--", linewidth=1)
        fit.set_ylim(top=max(fit.get_ylim()[1], 0.05))  # so that noise around 0 looks as small as it is
        for axes, label in ((fit, "held-out R²"), (top, "mean reward of the predicted best 5%")):
            axes.set(xscale="log", xlabel="eigenvectors (k)", ylabel=label)
            axes.set_xticks(sizes, [str(size) for size in sizes])
            axes.minorticks_off()
        fit.legend()
        fit.figure.suptitle(textwrap.fill(title, 110), x=0.01, ha="left", fontsize=10)
