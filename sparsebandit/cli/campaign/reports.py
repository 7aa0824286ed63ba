"""`status`, `top`, `explain`, `report` and `export`, none of which changes the ledger."""

import re
import warnings
from typing import Any

import click

from sparsebandit.advice import as_flags
from sparsebandit.cli.campaign import options
from sparsebandit.cli.campaign.options import number, say, settings_in_words
from sparsebandit.cli.printing import print_json, print_rows
from sparsebandit.numerals import counted

_INFLUENCE = ["trial", "node", "reward", "effect", "distance"]


def _aside(text: str, value: Any) -> str:
    return text.format(value) if value else ""


def _minute(timestamp: str | None) -> str | None:
    return timestamp and f"{timestamp[:10]} {timestamp[11:16]} UTC"


@options.on_campaign
@options.user
def status(campaign: Any, user: str | None, as_json: bool) -> None:
    """Show how many trials are asked, pending and recorded.

    \b
      sparsebandit campaign status c.db
    """
    facts = campaign.status(user=user)
    if as_json:
        return print_json(facts)
    policy = f"{facts['policy']} with the {facts['model']['name']} model"
    policy = "pooled over users" if facts["pool"] else policy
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
        "policy": f"{policy}, {settings_in_words(facts)}, seed {facts['seed']}",
        "basis": f"{facts['basis']} ({facts['nodes']:,} nodes, fingerprint {facts['fingerprint'][:12]})",
    }
    print_rows(row for row in rows.items() if row[1])


@options.on_campaign
@click.option("-n", "count", default=10, type=click.IntRange(min=1), help="How many nodes.")
@click.option("--tried/--untried", default=None, help="Only nodes with a reward, or only those without.")
@options.user
@options.output
def top(campaign: Any, output: str | None, as_json: bool, **given: Any) -> None:
    """List the most promising nodes, with 95% intervals.

    \b
      sparsebandit campaign top c.db -n 20 --untried

    Until the rewards show a scale, the figures are blank. --untried leaves out nodes that failed.
    """
    nodes, figures = campaign.top(**given), ("mean", "sd", "low", "high", "rewards", "observed")
    if output is not None and not (as_json and output == "-"):
        options.write_rows(output, nodes, ("node", *figures))
    options.end_predictions(as_json, "nodes", nodes)
    if output is None and not as_json:
        mean = f"predicted {campaign.goal}" if campaign.goal else "mean"
        settings = [name for node in nodes[:1] for name in node if name not in ("node", *figures)]
        for node in nodes:
            node["95% interval"] = number(node["low"]) + _aside(" to {}", number(node["high"]))
            node |= {mean: number(node["mean"]), "observed": number(node["observed"])}
        _print_table([*(settings or ["node"]), mean, "95% interval", "rewards", "observed"], nodes)


def _print_table(names: list[str], rows: list[dict[str, Any]], indent: int = 0) -> None:
    cells = (["" if row.get(name) is None else row[name] for name in names] for row in rows)
    print_rows([names, *cells], indent=indent)


@options.on_campaign
@click.argument("trial", type=click.IntRange(min=0), required=False)
@click.option("--node", help="Explain this node's mean now, in place of a trial.")
@click.option("-n", "count", default=5, type=click.IntRange(min=1), help="How many past trials to name.")
@options.user
def explain(campaign: Any, as_json: bool, **given: Any) -> None:
    """Say why a node was picked, and which trials led to it.

    \b
      sparsebandit campaign explain c.db 42

    It splits the node's predicted reward into parts, and names the trials that moved it most. Far trials can
    matter too, through the eigenvectors, degrees and features.
    """
    found = campaign.explain(**given)
    if as_json:
        return print_json(found)
    _print_mean(found)
    if found["parts"]:
        say("It is made up of:")
        level, *parts = found["parts"]
        rows = [(_signed(part["effect"]), part["words"]) for part in parts]
        print_rows([(f" {level['effect']:.4g}", level["words"]), *rows], indent=2)
    if found["note"]:
        say(found["note"])
    if found["influences"]:
        say("These trials moved it most:")
        _print_influences(found["influences"], found["rewards_known"], found["others"])


def _signed(effect: float | None) -> str:
    return "" if effect is None else f"{effect:+.3g}"


def _print_mean(found: dict[str, Any]) -> None:
    trial, mean, then = found["trial"], found["mean"], found["mean_when_picked"]
    revised = None not in (then, mean) and abs(mean - then) > 1e-4 * (found["sd"] or abs(mean))
    node = found["settings"] or f"{'node' if trial else 'Node'} {found['node']}"
    verb = "is" if trial is None else "would have been" if revised else "was"
    say(
        f"{_aside('Trial {}, ', trial)}{node}{_aside(' for {}', found['user'])}: its mean {verb} "
        f"{number(mean) or 'blank'}{_aside(' (sd {})', number(found['sd']))} "
        f"after {counted(found['rewards_known'], 'reward')}{_aside(': {}', found['blank_reason'])}."
    )
    if found["source"] == "random":
        say("It was picked at random, for the holdout, so none of this led to it.")
    if found["rebased"]:
        say("The campaign has been rebased since, and these figures are for today's graph.")
    if revised:
        say(f"When it was picked, before a change of rewards, graph or release, its mean was {number(then)}.")


def _print_influences(rows: list[dict[str, Any]], known: int, others: float | None) -> None:
    """A table's rows go by their settings, and not by their places in a graph."""
    settings = [name for name in rows[0] if name not in _INFLUENCE]
    for row in rows:
        hops = row["distance"]
        distance = "not connected" if hops is None else counted(hops, "hop") if hops else "the node itself"
        row.update(reward=number(row["reward"]), effect=_signed(row["effect"]), distance=distance)
    if rest := known - len(rows):
        rows.append({"trial": f"{rest:,} more", "effect": _signed(others)})
    _print_table(["trial", *settings, "reward", "effect"] if settings else _INFLUENCE, rows, indent=2)


@options.on_campaign
@options.user
@click.option("--plot", metavar="P.png", help="Draw the lift as the evidence came in (.png, .svg or .pdf).")
@click.option("--html", metavar="R.html", help="Write one self-contained page, to send to colleagues.")
def report(campaign: Any, as_json: bool, **given: Any) -> None:
    """Say whether it is working, and worth going on.

    \b
      sparsebandit campaign report c.db --html report.html

    The lift is the mean reward of the model's picks less that of random play. The report also estimates what
    the untried nodes still hold. Both need at least 10 rewards of random picks, from `init --holdout` or `ask
    --random`.

    Missing rewards are left out. The 95% holds for one look: if you stop on the first good day, you will be
    wrong more often.
    """
    from sparsebandit.campaign.reports.estimates import MISSING_REWARDS

    warnings.filterwarnings("ignore", ".*" + re.escape(MISSING_REWARDS))  # they are part of the result
    found = campaign.report(**given)
    if as_json:
        return print_json(found)
    if found["best"] and (found["table"] or found["goal"]):
        say(found["best"]["message"])
    if not found["table"] or found["verdict"] != "no-holdout":
        _print_lift(found)
    say(as_flags(found["remaining"]["message"]))
    if given["html"] is not None:
        say(f"Wrote {given['html']}.")


def _print_lift(found: dict[str, Any]) -> None:
    say(as_flags(found["message"]))
    rows = [("", "picks", "rewards", "mean" if found["per"] == "pick" else "mean per cost")]
    for name, group in (("model picks", found["model"]), ("random picks", found["random"])):
        rows.append((name, f"{group['picks']:,}", f"{group['recorded']:,}", number(group["mean"])))
    print_rows(rows, indent=2)
    if found["lift"] is not None and number(found["random_play"]) != number(found["random"]["mean"]):
        say(f"Random play would average {number(found['random_play'])}, counting the nodes used up.")
    say(*(f"Warning: {warning}" for warning in found["warnings"]))


@options.on_campaign
@click.option("--pending", is_flag=True, help="Only the trials that wait for a reward.")
@options.user
@options.output
def export(campaign: Any, output: str | None, as_json: bool, **given: Any) -> None:
    """Write every trial as CSV, which `tell` can read.

    \b
      sparsebandit campaign export c.db --pending -o pending.csv

    Beside the columns of `ask`, it gives each trial's state, its times in UTC, and whether it was picked at
    random.
    """
    from sparsebandit.campaign.wording import EXPORT_COLUMNS

    trials = campaign.export(**given)
    if output not in (None, "-") or not as_json:
        options.write_rows(output, trials, EXPORT_COLUMNS)
    if as_json:
        print_json({"trials": trials})
