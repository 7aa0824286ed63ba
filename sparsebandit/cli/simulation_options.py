"""The options that `run`, `compare` and `reproduce` share."""

from collections.abc import Callable
from functools import reduce
from types import SimpleNamespace
from typing import Any

import click

from sparsebandit.cli.options import Command, basis_options, graph_options, reward_options

_FORMULAS = ("paper-2014", "paper-2020")


Request = SimpleNamespace
"""A simulation as the command line gave it: an attribute for each option, and a dict for each group."""


def input_files(request: Request) -> list[str | None]:
    names = ("source", "ratings", "rewards", "warm_start", "prior_mean", "features", "cost")
    return [getattr(request, name) for name in names]


def _exploration(context: click.Context, option: click.Parameter, text: str | None) -> float | str | None:
    if text is None or text in _FORMULAS:
        return text
    try:
        if 0 <= float(text) < float("inf"):
            return float(text)
    except ValueError:
        pass
    raise click.BadParameter(f"give a number from 0 up, {' or '.join(_FORMULAS)}, not {text!r}.")


def _file(flag: str, text: str) -> Any:
    return click.option(flag, metavar="FILE", help=text)


def count_option(flag: str, text: str, default: int | None = None, least: int = 1) -> Any:
    return click.option(flag, default=default, type=click.IntRange(min=least), metavar="N", help=text)


def _all_of(*decorators: Any) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


ignore_option = click.option(
    "--ignore", metavar="A,B", multiple=True, help="Columns of a table to leave out."
)
minimize_option = click.option("--minimize", is_flag=True, help="Lower rewards are better.")

simulation_options = _all_of(
    _file("--rewards", "Each node's expected reward.  [default: a synthetic smooth reward]"),
    ignore_option,
    minimize_option,
    count_option("--steps", "Nodes to try.  [default: the budget; else 1000, or a tenth of a table]"),
    click.option(
        "--budget",
        type=float,
        metavar="N",
        help="The tries, or the cost, to plan for, a warm start included.  [default: the steps]",
    ),
    _file("--cost", "Each node's cost (node, value), or a table's column: seek reward per cost."),
    click.option("--half-life", type=float, metavar="N", help="A reward counts half after this many more."),
    click.option(
        "--repeat/--no-repeat",
        default=None,
        show_default=False,
        help="Whether a node may be tried again.  [default: yes, except for `places` and tables]",
    ),
    click.option("--noise", default=0.0, metavar="SD", help="Add Gaussian noise to each reward."),
    click.option("--clicks", is_flag=True, help="Pay 1 with the reward as its probability, else 0."),
    count_option("--batch", "Distinct nodes picked at a time.", default=1),
    count_option("--delay", "Batches picked before a batch's rewards come.", default=0, least=0),
    click.option("--lost", default=0.0, metavar="SHARE", help="The share of rewards that never come."),
    click.option(
        "--model",
        type=click.Choice(["adaptive", "paper"]),
        help="Learn the settings from the rewards, or follow the papers.  [default: adaptive]",
    ),
    click.option(
        "--exploration",
        metavar="X",
        callback=_exploration,
        help="The weight of uncertainty, or paper-2014 or paper-2020 for that paper's formula.",
    ),
    _file("--warm-start", "Past rewards (node, reward), a trace or a list of hits, to learn first."),
    _file("--prior-mean", "A guess at each node's reward (node, value)."),
    _file("--features", "Attributes of the nodes: a table, or a SciPy sparse .npz."),
    count_option("--seed", "Fixes all that is random.", default=0, least=0),
    basis_options,
    reward_options,
    graph_options,
)
executor_options = _all_of(
    count_option("--workers", "Processes.  [default: all cores]"),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option(
        "-o", "--output", "folder", metavar="DIR", help="Write tables and plots here, and resume from here."
    ),
)
