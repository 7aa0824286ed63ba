"""The options that commands share. Each group for reading or embedding arrives as one dictionary."""

import csv
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce, wraps
from typing import Any

import click

from sparsebandit import advice, formats

Command = Callable[..., Any]
Options = dict[str, tuple[str, dict[str, Any]]]


def _declared(
    context: click.Context, option: click.Parameter, flags: tuple[str, ...]
) -> dict[str, str] | None:
    pairs = [flag.rpartition("=") for flag in flags]
    if not all(column for column, _, _ in pairs):
        raise click.BadParameter(f"write it as {option.metavar}.")
    return {column: value.strip().lower() for column, _, value in pairs} or None


def _declaration(flag: str, what: str, text: str) -> tuple[str, dict[str, Any]]:
    return flag, {"metavar": f"COLUMN={what}", "multiple": True, "callback": _declared, "help": text}


_TABLE: Options = {
    "roles": _declaration(
        "--role", "ROLE", "What a column is for, such as setting, weight, or note to skip it."
    ),
    "types": _declaration("--type", "TYPE", "What a column holds, such as number, category, date or text."),
    "header": ("--header/--no-header", {"help": "Whether the first row names the columns."}),
    "delimiter": ("--delimiter", {"help": "The separator of cells: tab, blanks, or a sign like ';'."}),
    "decimal": ("--decimal", {"metavar": "point|comma", "help": "The decimal mark."}),
    "encoding": ("--encoding", {"help": "The encoding of files that are not UTF-8, such as cp1252."}),
    "sheet": ("--sheet", {"help": "The sheet of an xlsx workbook."}),
    "comments": ("--comments/--no-comments", {"help": "Whether a line such as '#a,b' is a comment."}),
}
DIALECT = frozenset(_TABLE)
_GRAPH: Options = {
    "format": ("--format", {"metavar": "NAME", "help": f"Override the guess: {', '.join(formats.FORMATS)}."}),
    "source": ("--source", {"metavar": "COLUMN", "help": "One end of each edge, by name or number."}),
    "target": ("--target", {"metavar": "COLUMN", "help": "The other end; or a table's column of results."}),
    "weight": ("--weight", {"metavar": "COLUMN", "help": "The column or attribute of similarities."}),
    "unweighted": ("--unweighted", {"is_flag": True, "help": "Ignore the weights."}),
    "bipartite": ("--bipartite/--no-bipartite", {"help": "Whether the two columns have separate ids."}),
    "repeats": ("--repeats", {"metavar": "add|largest", "help": "What the rows of one pair come to."}),
    **_TABLE,
}
_REWARDS: Options = {
    "id_column": ("--id-column", {"metavar": "COLUMN", "help": "The column of node ids, by name or number."}),
    "reward_column": ("--reward-column", {"metavar": "COLUMN", "help": "The column of rewards."}),
    "hit": (
        "--hit",
        {"metavar": "COLUMN=VALUE", "help": "Reward 1 where the column has this value, else 0."},
    ),
    "missing_reward": ("--missing-reward", {"type": float, "help": "The reward of absent or blank nodes."}),
    "ignore_unknown": (
        "--ignore-unknown",
        {"is_flag": True, "help": "Skip rows whose id is not in the graph."},
    ),
    "roles": _declaration("--table-role", "ROLE", "As --role, for tables of nodes."),
    "types": _declaration("--table-type", "TYPE", "As --type, for tables of nodes."),
    "header": ("--table-header/--no-table-header", {"help": "As --header, for tables of nodes."}),
    "delimiter": ("--table-delimiter", {"metavar": "TEXT", "help": "As --delimiter, for tables of nodes."}),
    "sheet": ("--table-sheet", {"metavar": "TEXT", "help": "As --sheet, for tables of nodes."}),
}
_LAPLACIANS = click.Choice(["auto", "combinatorial", "normalized", "regularized"])
_SOLVERS = click.Choice(["auto", "shift-invert", "lobpcg", "chebyshev", "lanczos", "dense"])
_AUTO = "auto: regularized where there are hubs, else combinatorial.  [default: auto]"
_EMBEDDING: Options = {
    "k": ("-k", {"type": click.IntRange(min=1), "metavar": "K", "help": "Eigenvectors.  [default: 100]"}),
    "laplacian": ("--laplacian", {"type": _LAPLACIANS, "help": _AUTO}),
    "solver": ("--solver", {"type": _SOLVERS, "help": "The eigensolver.  [default: auto]"}),
}
_CACHE: Options = {
    "no_cache": ("--no-cache", {"is_flag": True, "help": "Neither reuse a cached basis nor cache this one."})
}


def _group(name: str, options: Options, borrowed: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """A decorator that adds the options, and passes those that were given as the argument `name`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gathered(*arguments: Any, **values: Any) -> Any:
            context = click.get_current_context()
            flags = frozenset(flag for option in context.command.params for flag in option.opts)
            context.find_root().call_on_close(partial(advice.offered.reset, advice.offered.set(flags)))
            given = {key: context.params.get(f"reading_{key}") for key in borrowed}
            given |= {key: values.pop(f"{name}_{key}") for key in options}
            chosen = {key: value for key, value in given.items() if value is not None}
            return command(*arguments, **values, **{name: chosen})

        for key, (flag, settings) in reversed(options.items()):
            click.option(flag, f"{name}_{key}", default=None, **settings)(gathered)
        return gathered

    return decorate


graph_options = _group("reading", _GRAPH)
settings_options = _group("embedding", _EMBEDDING)
basis_options = _group("embedding", _EMBEDDING | _CACHE)
table_options = _group("table", _TABLE)
reward_options = _group("reward_reading", _REWARDS, borrowed=("encoding", "decimal", "comments"))


def node_reading(reward_reading: dict[str, Any]) -> dict[str, Any]:
    """Those of the reward options that apply to any table of nodes."""
    return {k: v for k, v in reward_reading.items() if k not in ("reward_column", "hit", "missing_reward")}


def split_names(flags: tuple[str, ...]) -> list[str]:
    """Column names from repeated flags of A,B. A name that holds a comma goes in double quotes."""
    return [name.strip() for row in csv.reader(flags, skipinitialspace=True) for name in row if name.strip()]


def _exploration(context: click.Context, option: click.Parameter, text: str | None) -> float | str | None:
    if text is None or text in ("paper-2014", "paper-2020"):
        return text
    with suppress(ValueError):
        if 0 <= float(text) < float("inf"):
            return float(text)
    raise click.BadParameter(f"give a number from 0 up, paper-2014 or paper-2020, not {text!r}.")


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
