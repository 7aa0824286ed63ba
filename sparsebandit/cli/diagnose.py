"""`sparsebandit diagnose`."""

import math
import textwrap
from dataclasses import asdict, replace
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import click

from sparsebandit.advice import as_flags
from sparsebandit.cli.bases import basis_for, open_source
from sparsebandit.cli.options import (
    basis_options,
    graph_options,
    ignore_option,
    minimize_option,
    reward_options,
    split_names,
)
from sparsebandit.cli.printing import json_option, print_json, print_rows
from sparsebandit.errors import InputError
from sparsebandit.output import check_distinct
from sparsebandit.plots.figure import check_figure_path

if TYPE_CHECKING:
    from sparsebandit.experiment.diagnosis import Diagnosis
    from sparsebandit.experiment.diagnosis_advice import AttributeFit


def _print_fits(result: "Diagnosis") -> None:
    curves = result.curves()
    click.echo("Held-out R² (0: no better than the average; 1: perfect)")
    header = ["k", *(size for size, _, _ in next(iter(curves.values())))]
    print_rows([header, *([name, *(f"{p[1]:z.3f}" for p in points)] for name, points in curves.items())], 2)


def _print_attributes(found: "AttributeFit") -> None:
    fits = {"the graph alone": found.graph, "the attributes alone": found.alone, "both": found.both}
    rows = [(name, f"{fit.r_squared:z.3f}", f"{fit.top_reward:.4g}") for name, fit in fits.items()]
    click.echo()
    print_rows([("From", "held-out R²", "mean reward of the best 5%"), *rows])
    worths = {name: f"{worth:z.3f}" for name, worth in found.columns.items()}
    names = dict.fromkeys([*worths, *found.descriptions])
    rows = [(name, worths.get(name, ""), found.descriptions.get(name, "")) for name in names]
    click.echo()
    print_rows([("Column", "its part of R²", "read as"), *rows])


def _print_verdict(result: "Diagnosis") -> None:
    best = max(result.fits, key=lambda fit: fit.r_squared)
    label = "Best fit" if result.attributes is None else "Graph's best fit"
    agreement = f"correlation {result.agreement:z.2f} (p = {result.agreement_p_value:.3g})"
    lines = {
        "Rewards": f"{result.rewards:,} nodes, mean {result.mean_reward:.4g}",
        label: f"held-out R² {best.r_squared:z.3f} (p = {result.fit_p_value:.3g})",
        "Its best 5%": f"mean reward {best.top_reward:.4g}, among the held-out nodes",
        "Neighbours": "too few known rewards are adjacent" if math.isnan(result.agreement) else agreement,
    }
    click.echo()
    print_rows([*lines.items(), *((f"Not {name}", as_flags(why)) for name, why in result.failed.items())])
    click.echo(f"\n{textwrap.fill(result.recommendation, 100, break_on_hyphens=False)}")


@click.command()
@click.argument("source", metavar="GRAPH|BASIS|TABLE")
@click.option("--rewards", metavar="FILE", help="For a graph: nodes and their rewards; may be partial.")
@click.option("--features", metavar="TABLE", help="For a graph: a table of the nodes' attributes.")
@ignore_option
@minimize_option
@click.option("--plot", metavar="P.png", help="Plot the held-out fit against k.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Fixes which rewards are held out.")
@json_option
@basis_options
@reward_options
@graph_options
def command(minimize: bool, plot: str | None, seed: int, as_json: bool, **options: Any) -> None:
    """Test whether a graph, or a table, predicts its rewards.

    \b
      sparsebandit diagnose edges.csv --rewards sample.csv --features profiles.csv
      sparsebandit diagnose runs.csv --target yield

    It needs 20 rewards, and 200 before it will say no. Use a random sample, because rewards that a policy
    collected are crowded in the best regions.

    It tries each Laplacian. On a large graph, save that time with --laplacian auto, or by giving a basis.
    """
    request = SimpleNamespace(**options)
    features, ignore = request.features, request.ignore
    embedding, reading = request.embedding, request.reward_reading
    if plot is not None:
        check_figure_path(plot)
        check_distinct(plot, [request.source, request.rewards, features])

    from sparsebandit.build.attributes.features import NodeFeatures
    from sparsebandit.build.attributes.reading import declarations
    from sparsebandit.cli.simulation_setup import describe_table, open_table, shuffled_basis
    from sparsebandit.experiment.diagnosis import diagnose_with
    from sparsebandit.formats import read_rewards
    from sparsebandit.spectrum import Basis

    if (table := open_table(request)) is not None:
        if features is not None:
            raise InputError("--features is for a graph. Add them to the table as columns.")
        basis, rows = shuffled_basis(table, **embedding)
        opened: Any = basis
        values = table.results[rows]
    elif request.rewards is None:
        raise InputError(
            "say where the rewards are: --rewards FILE for a graph, --target COLUMN for a table."
        )
    else:
        opened = open_source(request.source, **request.reading)
        opened = basis_for(opened, **embedding) if isinstance(opened, Basis) else opened
        graph = opened.graph if isinstance(opened, Basis) else opened
        declared = {} if features is None else declarations(reading)
        values = read_rewards(request.rewards, graph, partial=True, **reading)
        features = NodeFeatures.of(features, graph.ids, ignore=split_names(ignore), **reading | declared)
    embedder = partial(basis_for, **embedding)
    result = diagnose_with(embedder, opened, values, embedding.get("laplacian"), seed, minimize, features)
    result = replace(result, recommendation=as_flags(result.recommendation))
    if plot is not None:
        result.plot(plot)
    if as_json:
        print_json(asdict(result) | ({} if table is None else {"columns": table.descriptions}))
        return
    if table is not None:
        print_rows(describe_table(table))
    elif isinstance(opened, Basis) and opened.features is not None:
        click.echo(f"The fit uses the table's columns, which the basis carries, and {opened.k} eigenvectors.")
    else:
        _print_fits(result)
    if result.attributes is not None:
        _print_attributes(result.attributes)
    _print_verdict(result)
