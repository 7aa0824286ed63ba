"""`sparsebandit info`"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from sparsebandit.cli.bases import describe, open_source
from sparsebandit.cli.options import graph_options
from sparsebandit.cli.printing import json_option, print_json, print_rows
from sparsebandit.numerals import counted

if TYPE_CHECKING:
    from sparsebandit.graph import Graph
    from sparsebandit.spectrum import Basis

Facts = dict[str, Any]
Rows = Iterator[tuple[str, str]]


def _embedding_facts(graph: "Graph", k: int) -> Facts:
    from sparsebandit.graph.laplacian import choose_laplacian
    from sparsebandit.spectrum.memory import estimate_memory

    k = min(k, graph.n_nodes)
    memory = estimate_memory(graph.n_nodes, graph.n_edges, k)
    return {"k": k, "laplacian": choose_laplacian(graph), "embed_memory": memory}


def _basis_facts(basis: "Basis", horizon: int, regularization: float) -> Facts:
    from sparsebandit.bandit.theory import SpectralTheory

    theory = SpectralTheory(basis, horizon, regularization=regularization)
    return {
        "format": "basis",
        "k": basis.k,
        "laplacian": basis.laplacian,
        "solver": basis.evidence.solver,
        "horizon": horizon,
        "regularization": regularization,
        "effective_dimension": {
            str(year): theory.effective_dimension(year)._asdict() for year in (2014, 2020)
        },
        "eigenvalues": basis.eigenvalues,
    }


def _spread(values: Facts) -> str:
    return "{min:,.6g} to {max:,.6g}, median {median:,.6g}, mean {mean:,.4g}".format(**values)


def _file_rows(facts: Facts) -> Rows:
    parts = ["edge list" if facts["format"] == "edges" else facts["format"]]
    parts += [f"{name}: {facts[name]}" for name in ("sheet", "delimiter") if name in facts]
    if "header" in facts:
        parts.append("with a header" if facts["header"] else "no header")
    yield "format", ", ".join(parts)
    if columns := facts.get("columns"):
        yield "columns", ", ".join(f"{role}: {name}" for role, name in columns.items() if name is not None)
    if skipped := facts.get("skipped_lines"):
        yield "skipped", f"titles or totals on line {', '.join(map(str, skipped))}"
    if "listed" in facts:
        verb = "added up" if facts.get("repeats") else "merged"
        yield (
            "listed",
            f"{counted(facts['listed'], 'pair')}: {verb} {counted(facts['duplicates'], 'repeat')}, dropped "
            f"{counted(facts['self_loops'], 'self-loop')} and {facts['zero_weights']:,} of weight 0",
        )


def _graph_rows(facts: Facts, graph: "Graph") -> Rows:
    ids = ", ".join(repr(node)[:40] for node in graph.ids[:3].tolist())
    kind = f"{facts['ids']} ids{' from the labels' * facts.get('labels_as_ids', False)}"
    yield "nodes", f"{facts['nodes']:,}, with {kind} such as {ids}"
    if sides := facts.get("bipartite"):
        yield "bipartite", f"{sides[0]:,} on the left, {sides[1]:,} on the right"
    yield "edges", f"{facts['edges']:,}"
    attribute = f"attribute {facts['weight_attribute']}: " if "weight_attribute" in facts else ""
    yield "weights", attribute + _spread(facts["weights"]) if facts["weighted"] else "none"
    yield "degrees", _spread(facts["degrees"])
    largest, isolated = counted(facts["largest_component"], "node"), facts["isolated"]
    alone = f"{isolated:,} {'is' if isolated == 1 else 'are'} isolated"
    rest = f"; the largest has {largest}, and {alone}" * (facts["components"] > 1)
    yield "components", f"{facts['components']:,}{rest}"


def _basis_rows(facts: Facts, basis: "Basis") -> Rows:
    yield "basis", describe(basis)
    ranks = sorted({rank for rank in (1, 2, 3, 10, 30, 100, 300) if rank < basis.k} | {basis.k})
    yield "eigenvalues", ", ".join(f"#{rank} {basis.eigenvalues[rank - 1]:.4g}" for rank in ranks)
    dimensions = ", ".join(
        f"{'' if found['exact'] else 'at least '}{found['value']} ({year} definition)"
        for year, found in facts["effective_dimension"].items()
    )
    setting = f"horizon {facts['horizon']:,}, regularization {facts['regularization']:g}"
    yield "effective dim.", f"{dimensions}; {setting}"


@click.command("info")
@click.argument("source", metavar="GRAPH|BASIS")
@click.option(
    "-k", default=100, type=click.IntRange(min=1), help="For a graph: the k of the memory estimate."
)
@click.option(
    "--horizon", default=1000, type=click.IntRange(1, 10**15), help="For a basis: the number of steps."
)
@click.option("--regularization", default=0.01, help="For a basis: the papers' lambda.")
@graph_options
@json_option
def command(source: str, k: int, horizon: int, regularization: float, reading: Facts, as_json: bool) -> None:
    """Say how a file was understood, and what is in it.

    \b
      sparsebandit info edges.csv --weight similarity

    GRAPH is a file, - for standard input, or a name from `sparsebandit datasets list`. A basis also gives its
    spectrum and effective dimensions.
    """
    from sparsebandit.graph import Graph

    opened = open_source(source, **reading)
    if isinstance(opened, Graph):
        graph, facts = opened, opened.summary() | _embedding_facts(opened, k)
        memory = facts["embed_memory"]
        size = f"{memory / 1e9:,.1f} GB" if memory >= 1e9 else f"{max(memory / 1e6, 1):.0f} MB"
        rows = [
            ("embed", f"about {size} beside the graph, for k = {facts['k']}, {facts['laplacian']} Laplacian")
        ]
    else:
        graph, facts = opened.graph, opened.graph.summary() | _basis_facts(opened, horizon, regularization)
        rows = list(_basis_rows(facts, opened))
    if as_json:
        print_json(facts)
    else:
        print_rows([*_file_rows(facts), *_graph_rows(facts, graph), *rows])
