"""`init`, `rebase` and `copy`"""

from typing import Any

import click

from sparsebandit.cli.campaign import options
from sparsebandit.cli.campaign.options import answer, counted, settings_in_words
from sparsebandit.cli.options import Command, table_options
from sparsebandit.cli.printing import json_option

_POLICIES, _POLICY_HELP = ("spectral-ts", "spectral-ucb"), "Thompson sampling, or upper confidence bounds."
_MODEL_HELP = "Learn the settings from the rewards, or follow the papers."
_VALUES = {
    "prior-mean": "A guess at each node's reward, where every user starts.",
    "features": "Attributes of each node, as further features.",
    "cost": "What a try of each node costs. Picks then seek reward per cost.",
}


def _value_options(command: Command) -> Command:
    column = click.option("--reward-column", metavar="COLUMN", help="The column of the prior mean.")
    command = options.id_column(column(options.ignore_unknown(table_options(command))))
    for name, text in reversed(_VALUES.items()):
        command = click.option(f"--{name}", metavar="FILE", help=text)(command)
    return command


def _take_reading(given: dict[str, Any]) -> dict[str, Any]:
    joining = {name: given.pop(name) for name in ("id_column", "reward_column", "ignore_unknown")}
    return given.pop("table") | joining


@click.command()
@options.ledger
@click.option("--basis", required=True, metavar="G.basis", help="From `embed` or `build table`.")
@click.option("--no-repeat", is_flag=True, help="Never give a user the same node twice.")
@click.option("--holdout", default=0.0, metavar="SHARE", help="The share of random picks, for `report`.")
@click.option("--policy", default=_POLICIES[0], type=click.Choice(_POLICIES), help=_POLICY_HELP)
@click.option("--model", default="adaptive", type=click.Choice(["adaptive", "paper"]), help=_MODEL_HELP)
@click.option("--exploration", type=float, help="The weight of uncertainty; 0 takes the best predictions.")
@click.option("--seed", default=0, type=click.IntRange(min=0), help="Fixes all that is random.")
@click.option("--minimize", is_flag=True, help="Lower rewards are better.")
@click.option("--budget", type=float, metavar="N", help="Each user's planned tries or, with --cost, spend.")
@click.option("--half-life", metavar="N|AGE", help="Fade rewards by a count, as 2000, or by a time, as 30d.")
@click.option("--pool", is_flag=True, help="Let users learn from each other.")
@click.option("--history", metavar="FILE", help="Earlier rewards as user, node and reward. Implies --pool.")
@click.option("--missing-reward", type=float, help="The reward of the pairs that the history lacks.")
@click.option("--goal", metavar="NAME", help="What the rewards measure. A table's basis knows its own.")
@_value_options
@json_option
def init(no_repeat: bool, model: str, as_json: bool, **given: Any) -> None:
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

    reading, chosen = _take_reading(given), PaperModel() if model == "paper" else None
    campaign = Campaign.create(repeat=not no_repeat, model=chosen, reading=reading, **given)
    status = campaign.status()
    policy = f"{status['policy']} on {counted(status['nodes'], 'node')}"
    answer(as_json, status, f"Started {campaign.name}: {policy}, {settings_in_words(status)}.")


@click.command()
@options.ledger
@click.argument("new", metavar="[NEW.basis]", required=False)
@click.option("--basis", metavar="NEW.basis", help="The same, as an option.")
@_value_options
@json_option
def rebase(path: str, new: str | None, basis: str | None, as_json: bool, **given: Any) -> None:
    """Move to a new basis, keeping every trial.

    \b
      sparsebandit campaign rebase c.db new.basis --cost new-costs.csv

    Nodes are matched by id. Trials of nodes that have gone stay in the ledger, and count again if those nodes
    return. Given the same basis in a new place, this only records the place.

    Files of costs, features or prior means may list just the new nodes. New nodes that get none have the
    average.
    """
    from sparsebandit.campaign import Campaign

    if (basis is None) == (new is None):
        raise click.UsageError("Give one new basis.")
    basis, reading = basis or new or "", _take_reading(given)
    result = Campaign(path).rebase(basis, reading=reading, **given)
    gone, tried = result["gone_nodes"], counted(result["tried_nodes"], "node")
    moved = (
        f"Moved from {result['nodes_before']:,} nodes to {result['nodes']:,}. "
        f"Of {tried} tried, {gone:,} {'has' if gone == 1 else 'have'} gone. All trials are kept."
    )
    lines = [f"Every user now has the new {name.replace('_', ' ')}." for name in given if given[name]]
    lines += [moved if result["moved"] else f"{basis} is the basis in use. Its place is recorded."]
    answer(as_json, result, *lines)


@options.on_campaign
@click.argument("to")
def copy(campaign: Any, to: str, as_json: bool) -> None:
    """Copy a whole campaign to a new file or URL.

    \b
      sparsebandit campaign copy c.db 'postgresql://HOST/DB?campaign=spring'

    The copy has every trial and setting, and makes the same next picks. The two then go their own ways, so
    stop all writers first if you are moving it. The basis is not copied.
    """
    status = (copied := campaign.copy(to)).status()
    trials = counted(status["asked"] + status["elsewhere"], "trial")
    answer(as_json, status, f"Copied {trials} with {counted(status['recorded'], 'reward')} to {copied.name}.")
