"""`status`, `top`, `explain`, `report` and `export`, none of which changes the ledger."""

import re
import warnings
from typing import Any

import click

from sparsebandit.advice import as_flags
from sparsebandit.cli.campaign import options
from sparsebandit.cli.campaign.options import counted, number, open_campaign, settings_in_words
from sparsebandit.cli.printing import json_option, print_json, print_rows
from sparsebandit.escaping import for_terminal

_INFLUENCE = ["trial", "node", "reward", "effect", "distance"]


def _say(text: str) -> None:
    click.echo(for_terminal(text))


def _aside(text: str, value: Any) -> str:
    return text.format(value) if value else ""


def _minute(timestamp: str | None) -> str | None:
    return timestamp and f"{timestamp[:10]} {timestamp[11:16]} UTC"


@click.command()
@options.ledger_options
@options.user_option
@json_option
def status(path: str, basis: str | None, user: str | None, as_json: bool) -> None:
    """Show how many trials are asked, pending and recorded.

    \b
      sparsebandit campaign status c.db
    """
    facts = open_campaign(path, basis).status(user=user)
    if as_json:
        print_json(facts)
        return
    policy = (
        "pooled over users" if facts["pool"] else f"{facts['policy']} with the {facts['model']['name']} model"
    )
    budget = facts["budget"] and number(facts["budget"]) + " a user" * (facts["users"] > 1)
    rows = {
        "asked": f"{facts['asked']:,}"
        + _aside(", {:,} at random", facts["random"])
        + _aside("; last on {}", _minute(facts["last_asked"])),
        "pending": f"{facts['pending']:,}" + _aside("; oldest from {}", _minute(facts["oldest_pending"])),
        "expired": f"{facts['expired']:,}",
        "failed": facts["failed"] and f"{facts['failed']:,}",
        "recorded": f"{facts['recorded']:,}"
        + _aside(", {:,} from elsewhere", facts["elsewhere"])
        + _aside(", {:,} corrected", facts["corrected"])
        + _aside(", {:,} withdrawn", facts["withdrawn"])
        + _aside("; last on {}", _minute(facts["last_told"])),
        "reward": facts["recorded"]
        and _aside("total {}, ", number(facts["total_reward"])) + f"mean {number(facts['mean_reward'])}",
        "spent": (budget or facts["cost"]) and number(facts["spent"]) + _aside(" of {}", budget),
        "users": facts["users"] > 1 and f"{facts['users']:,}",
        "policy": ", ".join([policy, *settings_in_words(facts), f"seed {facts['seed']}"]),
        "basis": f"{facts['basis']} ({facts['nodes']:,} nodes, fingerprint {facts['fingerprint'][:12]})",
    }
    print_rows(row for row in rows.items() if row[1])


@click.command()
@options.ledger_options
@click.option("-n", "count", default=10, type=click.IntRange(min=1), help="How many nodes.")
@click.option("--tried/--untried", default=None, help="Only nodes with a reward, or only those without.")
@options.user_option
@click.option("-o", "--output", metavar="FILE", help="Write CSV here, or to standard output with -.")
@json_option
def top(
    path: str,
    basis: str | None,
    count: int,
    tried: bool | None,
    user: str | None,
    output: str | None,
    as_json: bool,
) -> None:
    """List the most promising nodes, with 95% intervals.

    \b
      sparsebandit campaign top c.db -n 20 --untried

    Until the rewards show a scale, the figures are blank. --untried leaves out nodes that failed.
    """
    campaign = open_campaign(path, basis, output)
    nodes = campaign.top(count, user=user, tried=tried)
    figures = ("mean", "sd", "low", "high", "rewards", "observed")
    names = [name for name in (nodes[0] if nodes else ["node"]) if name not in figures]
    if output is not None and not (as_json and output == "-"):
        options.write_rows(output, [*names, *figures], nodes)
    if as_json:
        print_json({"nodes": nodes, "blank_reason": nodes.blank_reason})
        return
    options.say_why_blank(nodes.blank_reason)
    if output is None:
        names = names[1:] or names  # a table's settings, in place of the row's number
        rows = [
            (
                *("" if n[name] is None else n[name] for name in names),
                *(
                    number(n["mean"]),
                    "" if n["low"] is None else f"{number(n['low'])} to {number(n['high'])}",
                ),
                *(n["rewards"], number(n["observed"])),
            )
            for n in nodes
        ]
        mean = f"predicted {campaign.goal}" if campaign.goal else "mean"
        print_rows([(*names, mean, "95% interval", "rewards", "observed"), *rows])


def _distance(hops: int | None) -> str:
    return "not connected" if hops is None else counted(hops, "hop") if hops else "the node itself"


@click.command()
@options.ledger_options
@click.argument("trial", type=click.IntRange(min=0), required=False)
@click.option("--node", help="Explain this node's mean now, in place of a trial.")
@click.option("-n", "count", default=5, type=click.IntRange(min=1), help="How many past trials to name.")
@options.user_option
@json_option
def explain(
    path: str,
    basis: str | None,
    trial: int | None,
    node: str | None,
    count: int,
    user: str | None,
    as_json: bool,
) -> None:
    """Say why a node was picked, and which trials led to it.

    \b
      sparsebandit campaign explain c.db 42

    It splits the node's predicted reward into parts, and names the trials that moved it most. Far trials can
    matter too, through the eigenvectors, degrees and features.
    """
    found = open_campaign(path, basis).explain(trial, node=node, user=user, count=count)
    if as_json:
        print_json(found)
        return
    _print_mean(found)
    if found["parts"]:
        _say("It is made up of:")
        level, *parts = found["parts"]
        rows = [(_signed(part["effect"]), part["words"]) for part in parts]
        print_rows([(f" {level['effect']:.4g}", level["words"]), *rows], indent=2)
    if found["note"]:
        _say(found["note"])
    if found["influences"]:
        _say("These trials moved it most:")
        _print_influences(found)


def _signed(effect: float | None) -> str:
    return "" if effect is None else f"{effect:+.3g}"


def _print_mean(found: dict[str, Any]) -> None:
    trial, mean, then = found["trial"], found["mean"], found["mean_when_picked"]
    revised = None not in (then, mean) and abs(mean - then) > 1e-4 * (found["sd"] or abs(mean))
    node = found["settings"] or f"{'node' if trial else 'Node'} {found['node']}"
    verb = "is" if trial is None else "would have been" if revised else "was"
    _say(
        f"{_aside('Trial {}, ', trial)}{node}{_aside(' for {}', found['user'])}: its mean {verb} "
        f"{number(mean) or 'blank'}{_aside(' (sd {})', number(found['sd']))} "
        f"after {counted(found['rewards_known'], 'reward')}{_aside(': {}', found['blank_reason'])}."
    )
    if found["source"] == "random":
        _say("It was picked at random, for the holdout, so none of this led to it.")
    if found["rebased"]:
        _say("The campaign has been rebased since, and these figures are for today's graph.")
    if revised:
        _say(
            f"When it was picked, before a change of rewards, graph or release, its mean was {number(then)}."
        )


def _print_influences(found: dict[str, Any]) -> None:
    """A table's rows go by their settings, and not by their places in a graph."""
    settings = [name for name in found["influences"][0] if name not in _INFLUENCE]
    names = ["trial", *settings, "reward", "effect"] if settings else _INFLUENCE
    rows = [
        past
        | {
            "reward": number(past["reward"]),
            "effect": _signed(past["effect"]),
            "distance": _distance(past["distance"]),
        }
        for past in found["influences"]
    ]
    if rest := found["rewards_known"] - len(rows):
        rows.append({"trial": f"{rest:,} more", "effect": _signed(found["others"])})
    print_rows(
        [names, *(["" if row.get(name) is None else row[name] for name in names] for row in rows)], indent=2
    )


@click.command()
@options.ledger_options
@options.user_option
@click.option("--plot", metavar="P.png", help="Draw the lift as the evidence came in (.png, .svg or .pdf).")
@click.option(
    "--html", metavar="R.html", help="Write one self-contained page, for people who do not use this tool."
)
@json_option
def report(
    path: str, basis: str | None, user: str | None, plot: str | None, html: str | None, as_json: bool
) -> None:
    """Say whether it is working, and worth going on.

    \b
      sparsebandit campaign report c.db --html report.html

    The lift is the mean reward of the model's picks less that of random play. The report also estimates what
    the untried nodes still hold. Both need at least 10 rewards of random picks, from `init --holdout` or `ask
    --random`.

    Missing rewards are left out. The 95% holds for one look: if you stop on the first good day, you will be
    wrong more often.
    """
    from sparsebandit.campaign.reports.lift import MISSING_REWARDS

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*" + re.escape(MISSING_REWARDS))  # they are part of the result
        found = open_campaign(path, basis).report(user=user, plot=plot, html=html)
    if as_json:
        print_json(found)
        return
    if found["best"] and (found["table"] or found["goal"]):
        _say(found["best"]["message"])
    if not found["table"] or found["verdict"] != "no-holdout":
        _print_lift(found)
    _say(as_flags(found["remaining"]["message"]))
    if html is not None:
        _say(f"Wrote {html}.")


def _print_lift(found: dict[str, Any]) -> None:
    _say(as_flags(found["message"]))
    rows = [
        (
            f"{name} picks",
            f"{found[name]['picks']:,}",
            f"{found[name]['recorded']:,}",
            number(found[name]["mean"]),
        )
        for name in ("model", "random")
    ]
    print_rows(
        [("", "picks", "rewards", "mean" if found["per"] == "pick" else "mean per cost"), *rows], indent=2
    )
    if found["lift"] is not None and number(found["random_play"]) != number(found["random"]["mean"]):
        _say(f"Random play would average {number(found['random_play'])}, counting the nodes used up.")
    for warning in found["warnings"]:
        _say(f"Warning: {warning}")


@click.command()
@options.ledger_options
@click.option("--pending", is_flag=True, help="Only the trials that wait for a reward.")
@options.user_option
@options.output_option
@json_option
def export(
    path: str, basis: str | None, pending: bool, user: str | None, output: str | None, as_json: bool
) -> None:
    """Write every trial as CSV, which `tell` can read.

    \b
      sparsebandit campaign export c.db --pending -o pending.csv

    Beside the columns of `ask`, it gives each trial's state, its times in UTC, and whether it was picked at
    random.
    """
    from sparsebandit.campaign.records.queries import EXPORT_COLUMNS

    trials = open_campaign(path, basis, output).export(user=user, pending=pending)
    if output not in (None, "-") or not as_json:
        options.write_rows(output, list(trials[0]) if trials else EXPORT_COLUMNS, trials)
    if as_json:
        print_json({"trials": trials})
