"""`ask`, `tell` and `expire`"""

from datetime import timedelta
from typing import Any

import click

from sparsebandit import formats
from sparsebandit.cli.campaign import options
from sparsebandit.cli.campaign.options import counted, open_campaign
from sparsebandit.cli.options import Command, table_options
from sparsebandit.cli.printing import json_option, print_json
from sparsebandit.errors import InputError

_COLUMNS = ("trial", "user", "node", "mean", "sd", "reward")


@click.command()
@options.ledger_options
@click.option("-n", "count", default=1, type=click.IntRange(min=1), help="Picks for each user.")
@click.option("--only", metavar="FILE", help="Pick among the nodes listed here.")
@options.user_option
@click.option("--users", metavar="FILE", help="Pick for each user listed here.")
@click.option("--key", help="Names this job. A retry under the same key gets the same picks.")
@click.option("--random", is_flag=True, help="Pick all of them at random, for `report` to compare with.")
@options.output_option
@options.id_column_option
@options.ignore_unknown_option
@table_options
@json_option
def ask(
    path: str,
    basis: str | None,
    count: int,
    only: str | None,
    user: str | None,
    users: str | None,
    key: str | None,
    random: bool,
    output: str | None,
    id_column: str | None,
    ignore_unknown: bool,
    table: dict[str, Any],
    as_json: bool,
) -> None:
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
    if user is not None and users is not None:
        raise click.UsageError("Give --user or --users, not both.")
    campaign = open_campaign(path, basis, output)
    joining: dict[str, Any] = {"id_column": id_column, "ignore_unknown": ignore_unknown}
    picks = campaign.ask(
        count,
        only=None if only is None else formats.read_nodes(only, campaign.basis.graph, **joining, **table),
        user=user,
        users=None if users is None else formats.read_nodes(users, **table).tolist(),
        key=key,
        random=random,
    )
    try:
        if output not in (None, "-") or not as_json:
            goal = campaign.goal or "reward"
            rows = [{goal if name == "reward" else name: pick[name] for name in pick} for pick in picks]
            options.write_rows(output, list(rows[0]) if rows else _COLUMNS, rows)
    except InputError as error:
        raise InputError(
            f"{error} The picks are recorded: `campaign export --pending` lists them."
        ) from error
    if as_json:
        print_json({"picks": picks, "blank_reason": picks.blank_reason})
    else:
        options.say_why_blank(picks.blank_reason)


@click.command()
@options.ledger_options
@click.argument("file")
@click.option("--correct", is_flag=True, help="Replace rewards that were recorded with another value.")
@click.option("--user", metavar="NAME", help="The user of rows that name none.")
@click.option(
    "--key", help="Names these observations. Under a new key, a node's rewards add to its earlier ones."
)
@options.ignore_unknown_option
@table_options
@json_option
def tell(
    path: str,
    basis: str | None,
    file: str,
    correct: bool,
    user: str | None,
    key: str | None,
    ignore_unknown: bool,
    table: dict[str, Any],
    as_json: bool,
) -> None:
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
    told = open_campaign(path, basis).tell(
        file, user=user, key=key, correct=correct, ignore_unknown=ignore_unknown, **table
    )
    if as_json:
        print_json(told)
    else:
        fates = {
            "failed": "failed",
            "corrected": "corrected",
            "unchanged": "already known",
            "blank": "left blank",
            "unknown": "not in the graph",
        }
        others = "".join(f", {told[fate]:,} {words}" for fate, words in fates.items() if told[fate])
        users = f" Added {counted(told['new_users'], 'new user')}." if told["new_users"] else ""
        click.echo(f"Recorded {counted(told['recorded'], 'reward')}{others}.{users}")


def _trials_command(function: Command) -> click.Command:
    trials = click.argument("trials", metavar="TRIAL...", nargs=-1, required=True, type=click.IntRange(min=1))
    return click.command()(options.ledger_options(trials(json_option(function))))


@_trials_command
def fail(path: str, basis: str | None, trials: tuple[int, ...], as_json: bool) -> None:
    """Close trials that will never have a reward.

    \b
      sparsebandit campaign fail c.db 12 17

    They teach the model nothing, and their nodes are not offered again unless `ask --only` lists just those.
    Writing "failed" in the reward column of a file that you `tell` does the same.
    """
    failed = open_campaign(path, basis).fail(trials)
    if as_json:
        print_json({"failed": failed})
    else:
        click.echo(f"Marked {counted(failed, 'trial')} as failed.")


@_trials_command
def withdraw(path: str, basis: str | None, trials: tuple[int, ...], as_json: bool) -> None:
    """Take back rewards, or failures, that were told by mistake.

    \b
      sparsebandit campaign withdraw c.db 12

    The trials are pending again, and the model is as if the rewards had never come. `export` shows both.
    """
    withdrawn = open_campaign(path, basis).withdraw(trials)
    if as_json:
        print_json({"withdrawn": withdrawn})
    else:
        click.echo(f"Withdrew the result{'s' * (withdrawn > 1)} of {counted(withdrawn, 'trial')}.")


def _age(context: click.Context, parameter: click.Parameter, text: str) -> timedelta:
    from sparsebandit.campaign.durations import parse_duration

    age = parse_duration(text)
    if age is None and (age := parse_duration(f"{text.strip()}d")) is None:
        raise click.BadParameter(f"{text!r} is not an age. Write it like 7d, 12h, 30min or 2w.")
    return age


@click.command()
@options.ledger_options
@click.option(
    "--older-than", required=True, metavar="AGE", callback=_age, help="Such as 7d or 12h; 7 is 7 days."
)
@options.user_option
@json_option
def expire(path: str, basis: str | None, older_than: timedelta, user: str | None, as_json: bool) -> None:
    """Give up on old pending trials.

    \b
      sparsebandit campaign expire c.db --older-than 7d

    They count as neither good nor bad. A reward that comes after all is still taken.
    """
    expired = open_campaign(path, basis).expire(older_than, user=user)
    if as_json:
        print_json({"expired": expired})
    else:
        click.echo(f"Gave up on {counted(expired, 'pending trial')}.")
