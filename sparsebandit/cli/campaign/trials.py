"""`ask`, `tell`, `fail`, `withdraw` and `expire`"""

from typing import Any

import click

from sparsebandit import formats
from sparsebandit.cli.campaign import options
from sparsebandit.cli.campaign.options import answer, counted
from sparsebandit.cli.options import table_options
from sparsebandit.errors import InputError

_COLUMNS = ("trial", "user", "node", "mean", "sd", "reward")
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
            options.write_rows(output, list(rows[0]) if rows else _COLUMNS, rows)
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
