"""`init`, `rebase` and `copy`"""

from typing import Any

import click

from sparsebandit.cli.campaign.options import (
    counted,
    id_column_option,
    ignore_unknown_option,
    ledger_argument,
    ledger_options,
    open_campaign,
    settings_in_words,
)
from sparsebandit.cli.options import Command, table_options
from sparsebandit.cli.printing import json_option, print_json
from sparsebandit.escaping import for_terminal

_NODE_VALUE_OPTIONS = [
    click.option(
        "--prior-mean", metavar="FILE", help="A guess at each node's reward, where every user starts."
    ),
    click.option("--features", metavar="FILE", help="Numeric attributes of each node, as further features."),
    click.option(
        "--cost", metavar="FILE", help="What a try of each node costs. Picks then seek reward per cost."
    ),
    id_column_option,
    click.option("--reward-column", metavar="COLUMN", help="The column of the prior mean."),
    ignore_unknown_option,
    table_options,
]


def _node_value_options(command: Command) -> Command:
    for option in reversed(_NODE_VALUE_OPTIONS):
        command = option(command)
    return command


def _take_reading(options: dict[str, Any], table: dict[str, Any]) -> dict[str, Any]:
    return table | {name: options.pop(name) for name in ("id_column", "reward_column", "ignore_unknown")}


@click.command()
@ledger_argument
@click.option("--basis", required=True, metavar="G.basis", help="From `embed` or `build table`.")
@click.option("--no-repeat", is_flag=True, help="Never give a user the same node twice.")
@click.option(
    "--holdout", default=0.0, metavar="SHARE", help="The share of picks made at random, for `report`."
)
@click.option(
    "--policy",
    default="spectral-ts",
    type=click.Choice(["spectral-ts", "spectral-ucb"]),
    help="Thompson sampling, or upper confidence bounds.",
)
@click.option(
    "--model",
    default="adaptive",
    type=click.Choice(["adaptive", "paper"]),
    help="Learn the settings from the rewards, or follow the papers.",
)
@click.option("--exploration", type=float, help="The weight of uncertainty; 0 takes the best predictions.")
@click.option("--seed", default=0, type=click.IntRange(min=0), help="Fixes all that is random.")
@click.option("--minimize", is_flag=True, help="Lower rewards are better.")
@click.option(
    "--budget", type=float, metavar="N", help="The tries planned for each user, or with --cost the spend."
)
@click.option(
    "--half-life", metavar="N|AGE", help="Let rewards fade: by a count such as 2000, or a time such as 30d."
)
@click.option("--pool", is_flag=True, help="Let users learn from each other.")
@click.option("--history", metavar="FILE", help="Earlier rewards as user, node and reward. Implies --pool.")
@click.option("--missing-reward", type=float, help="The reward of the pairs that the history lacks.")
@click.option("--goal", metavar="NAME", help="What the rewards measure. A table's basis knows its own.")
@_node_value_options
@json_option
def init(
    path: str, no_repeat: bool, model: str, table: dict[str, Any], as_json: bool, **options: Any
) -> None:
    """Start a campaign in a new ledger.

    \b
      sparsebandit campaign init c.db --basis g.basis --no-repeat --holdout 0.1

    The ledger holds the whole state. It is one SQLite file on a local disk or, for several hosts, a URL such
    as 'postgresql://HOST/DB?campaign=NAME'. The settings are fixed for good, and an existing campaign is
    never overwritten.

    Files of prior means and costs have a node and a value on each line. Nodes that they omit get the average.
    """
    from sparsebandit.bandit.models.paper import PaperModel
    from sparsebandit.campaign import Campaign

    reading = _take_reading(options, table)
    chosen = PaperModel() if model == "paper" else None
    campaign = Campaign.create(path, repeat=not no_repeat, model=chosen, reading=reading, **options)
    status = campaign.status()
    if as_json:
        print_json(status)
    else:
        on = f"{status['policy']} on {counted(status['nodes'], 'node')}"
        click.echo(for_terminal(f"Started {campaign.name}: {', '.join([on, *settings_in_words(status)])}."))


@click.command()
@ledger_argument
@click.argument("basis_argument", metavar="[NEW.basis]", required=False)
@click.option("--basis", metavar="NEW.basis", help="The same, as an option.")
@_node_value_options
@json_option
def rebase(
    path: str,
    basis_argument: str | None,
    basis: str | None,
    table: dict[str, Any],
    as_json: bool,
    **options: Any,
) -> None:
    """Move to a new basis, keeping every trial.

    \b
      sparsebandit campaign rebase c.db new.basis --cost new-costs.csv

    Nodes are matched by id. Trials of nodes that have gone stay in the ledger, and count again if those nodes
    return. Given the same basis in a new place, this only records the place.

    Files of costs, features or prior means may list just the new nodes. New nodes that get none have the
    average.
    """
    if (basis is None) == (basis_argument is None):
        raise click.UsageError("Give one new basis.")
    basis = basis or basis_argument or ""
    reading = _take_reading(options, table)
    result = open_campaign(path).rebase(basis, reading=reading, **options)
    if as_json:
        print_json(result)
        return
    for name in filter(options.get, ("prior_mean", "features", "cost")):
        click.echo(f"Every user now has the new {name.replace('_', ' ')}.")
    if not result["moved"]:
        click.echo(f"{for_terminal(basis)} is the basis in use. Its place is recorded.")
        return
    gone, tried = result["gone_nodes"], result["tried_nodes"]
    click.echo(
        f"Moved from {result['nodes_before']:,} nodes to {result['nodes']:,}. "
        f"Of {counted(tried, 'node')} tried, {gone:,} {'has' if gone == 1 else 'have'} gone. "
        "All trials are kept."
    )


@click.command()
@ledger_options
@click.argument("to")
@json_option
def copy(path: str, basis: str | None, to: str, as_json: bool) -> None:
    """Copy a whole campaign to a new file or URL.

    \b
      sparsebandit campaign copy c.db 'postgresql://HOST/DB?campaign=spring'

    The copy has every trial and setting, and makes the same next picks. The two then go their own ways, so
    stop all writers first if you are moving it. The basis is not copied.
    """
    copied = open_campaign(path, basis).copy(to)
    status = copied.status()
    if as_json:
        print_json(status)
    else:
        trials, rewards = (
            counted(status["asked"] + status["elsewhere"], "trial"),
            counted(status["recorded"], "reward"),
        )
        click.echo(f"Copied {trials} with {rewards} to {for_terminal(copied.name)}.")
