"""`sparsebandit campaign`, and those of its commands that write to a ledger."""

import re
from typing import Any

import click

from sparsebandit import formats
from sparsebandit.cli.campaign import options
from sparsebandit.cli.campaign.options import answer, settings_in_words
from sparsebandit.cli.campaign.reports import explain, export, report, status, top
from sparsebandit.cli.options import Command, table_options
from sparsebandit.cli.printing import json_option
from sparsebandit.errors import InputError, SparseBanditError
from sparsebandit.numerals import counted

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
    from sparsebandit.bandit.published import PaperModel
    from sparsebandit.campaign import Campaign

    reading, chosen = _take_reading(given), PaperModel() if model == "paper" else None
    campaign = Campaign.create(repeat=not no_repeat, model=chosen, reading=reading, **given)
    facts = campaign.status()
    policy = f"{facts['policy']} on {counted(facts['nodes'], 'node')}"
    answer(as_json, facts, f"Started {campaign.name}: {policy}, {settings_in_words(facts)}.")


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
    facts = (copied := campaign.copy(to)).status()
    trials = counted(facts["asked"] + facts["elsewhere"], "trial")
    answer(as_json, facts, f"Copied {trials} with {counted(facts['recorded'], 'reward')} to {copied.name}.")


_FATES = {"unchanged": "already known", "blank": "left blank", "unknown": "not in the graph"}
_trials = click.argument("trials", metavar="TRIAL...", nargs=-1, required=True, type=click.IntRange(min=1))


@options.on_campaign
@click.option("-n", "count", default=1, type=click.IntRange(min=1), help="Picks for each user.")
@click.option("--only", metavar="FILE", help="Pick among the nodes listed here.")
@options.user
@click.option("--users", metavar="FILE", help="Pick for each user listed here.")
@click.option("--key", help="Names this job. A retry under the same key gets the same picks.")
@click.option("--random", is_flag=True, help="Pick all of them at random, for `report` to compare with.")
@options.output
@options.id_column
@options.ignore_unknown
@table_options
def ask(campaign: Any, output: str | None, table: dict[str, Any], as_json: bool, **given: Any) -> None:
    """Pick the next nodes to try, as pending trials.

    \b
      sparsebandit campaign ask c.db -n 20 --key monday -o monday.csv

    It writes CSV with the columns trial, user, node, mean, sd and reward. `mean` is the predicted reward, and
    `sd` is its uncertainty; both are blank until the rewards show a scale. A table's settings come after the
    node, and the last column has the goal's name. Fill in the rewards and `tell` the file. You may ask again
    while trials are pending.

    Give each scheduled job a --key, or a retry makes new trials. If any user has too few nodes left, nobody
    gets any.
    """
    joining = {name: given.pop(name) for name in ("id_column", "ignore_unknown")}
    if given["only"] is not None:
        given["only"] = formats.read_nodes(given["only"], campaign.basis.graph, **joining, **table)
    if given["users"] is not None:
        given["users"] = formats.read_nodes(given["users"], **table).tolist()
    picks = campaign.ask(**given)
    try:
        if output not in (None, "-") or not as_json:
            goal = campaign.goal or "reward"
            rows = [{goal if name == "reward" else name: pick[name] for name in pick} for pick in picks]
            options.write_rows(output, rows, ("trial", "user", "node", "mean", "sd", goal))
    except InputError as error:
        remedy = "The picks are recorded: `campaign export --pending` lists them."
        raise InputError(f"{error} {remedy}") from error
    options.end_predictions(as_json, "picks", picks)


@options.on_campaign
@click.argument("file")
@click.option("--correct", is_flag=True, help="Replace rewards that were recorded with another value.")
@click.option("--user", metavar="NAME", help="The user of rows that name none.")
@click.option("--key", help="Names these observations. Under a new key, they add to earlier ones.")
@options.ignore_unknown
@table_options
def tell(campaign: Any, file: str, table: dict[str, Any], as_json: bool, **given: Any) -> None:
    """Record rewards: the whole file, or none of it.

    \b
      sparsebandit campaign tell c.db monday.csv

    FILE is what `ask` wrote, with rewards filled in. A blank stays pending, "failed" closes a trial, and
    telling a file twice changes nothing. Keep the node column: it lets `tell` notice a column that was sorted
    alone.

    Other columns, such as notes, are kept for `export`.

    For results from elsewhere, FILE has the columns node and reward, or a table's settings and goal, or is a
    list of hits. Such a row answers the node's oldest pending trial, if it has one. Give each day's file its
    own --key, since a row that equals an earlier reward may be old or new.
    """
    told = campaign.tell(file, **given, **table)
    fates = filter(told.get, ("failed", "corrected", *_FATES))
    others = "".join(f", {told[fate]:,} {_FATES.get(fate, fate)}" for fate in fates)
    users = f" Added {counted(told['new_users'], 'new user')}." if told["new_users"] else ""
    answer(as_json, told, f"Recorded {counted(told['recorded'], 'reward')}{others}.{users}")


@options.on_campaign
@_trials
def fail(campaign: Any, trials: tuple[int, ...], as_json: bool) -> None:
    """Close trials that will never have a reward.

    \b
      sparsebandit campaign fail c.db 12 17

    They teach the model nothing, and their nodes are not offered again unless `ask --only` lists just those.
    Writing "failed" in the reward column of a file that you `tell` does the same.
    """
    count = campaign.fail(trials)
    answer(as_json, {"failed": count}, f"Marked {counted(count, 'trial')} as failed.")


@options.on_campaign
@_trials
def withdraw(campaign: Any, trials: tuple[int, ...], as_json: bool) -> None:
    """Take back rewards, or failures, that were told by mistake.

    \b
      sparsebandit campaign withdraw c.db 12

    The trials are pending again, and the model is as if the rewards had never come. `export` shows both.
    """
    count = campaign.withdraw(trials)
    said = f"Withdrew the result{'s' * (count > 1)} of {counted(count, 'trial')}."
    answer(as_json, {"withdrawn": count}, said)


@options.on_campaign
@click.option("--older-than", required=True, metavar="AGE", help="Such as 7d or 12h; 7 is 7 days.")
@options.user
def expire(campaign: Any, as_json: bool, **given: Any) -> None:
    """Give up on old pending trials.

    \b
      sparsebandit campaign expire c.db --older-than 7d

    They count as neither good nor bad. A reward that comes after all is still taken.
    """
    count = campaign.expire(**given)
    answer(as_json, {"expired": count}, f"Gave up on {counted(count, 'pending trial')}.")


_PASSWORD = re.compile(r"(:/+[^\s:/@]*:)\S*(?=@)|(password=)\S*")


def _without_passwords(message: object) -> str:
    return _PASSWORD.sub(r"\1\2***", str(message))


class _InOrderOfUse(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        """A URL given in the wrong place would be quoted whole, as a file or as an unexpected argument."""
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            raise click.UsageError(_without_passwords(error.format_message()), error.ctx) from None
        except SparseBanditError as error:
            raise SparseBanditError(_without_passwords(error)) from None


command = _InOrderOfUse(
    "campaign",
    [init, ask, tell, fail, withdraw, expire, status, top, explain, report, export, rebase, copy],
    help="""Run live trials: ask for nodes now, tell rewards later.

    \b
      sparsebandit campaign init c.db --basis g.basis --no-repeat --holdout 0.1
      sparsebandit campaign ask c.db -n 20 --key monday -o monday.csv
      sparsebandit campaign tell c.db monday.csv     # with the rewards filled in
      sparsebandit campaign report c.db --html report.html
    """,
)
