"""`sparsebandit embed`"""

from pathlib import Path
from typing import Any

import click

from sparsebandit.cli.bases import check_output, open_source, settings_options
from sparsebandit.cli.options import graph_options
from sparsebandit.cli.printing import json_option, peak_memory, print_json, print_rows


@click.command("embed")
@click.argument("source", metavar="GRAPH")
@click.option("-o", "--output", required=True, metavar="G.basis", help="Where to save the basis.")
@settings_options
@click.option("--tol", default=1e-3, help="Each eigenvalue's error, as a share of their spread.")
@click.option("--seed", default=0, type=click.IntRange(min=0), help="Seeds the solver's start.")
@click.option("--scheduler", metavar="ADDRESS", help="Compute on the Dask cluster at tcp://HOST:PORT.")
@graph_options
@json_option
def command(
    source: str,
    output: str,
    embedding: dict[str, Any],
    tol: float,
    seed: int,
    scheduler: str | None,
    reading: dict[str, Any],
    as_json: bool,
) -> None:
    """Compute a graph's basis and save it.

    \b
      sparsebandit embed edges.csv -o graph.basis

    The basis holds the graph and the smoothest eigenvectors of its Laplacian. Other commands take it in place
    of the graph. GRAPH may itself be a basis, to embed its graph afresh.
    """
    import time
    from dataclasses import asdict

    from sparsebandit.spectrum import Basis, embed

    check_output(output, source)
    if scheduler is not None:  # before the graph is read, which may take long
        from sparsebandit.cluster import connected

        with connected(scheduler):
            pass
    opened = open_source(source, **reading)
    graph = opened.graph if isinstance(opened, Basis) else opened
    started = time.perf_counter()
    basis = embed(graph, **embedding, seed=seed, tol=tol, scheduler=scheduler, output=output)
    seconds = time.perf_counter() - started
    evidence, values = basis.evidence, basis.eigenvalues
    if as_json:
        facts = {"nodes": graph.n_nodes, "edges": graph.n_edges, "k": basis.k, "laplacian": basis.laplacian}
        costs = {"seconds": seconds, "peak_memory": peak_memory()}
        print_json({**facts, **asdict(evidence), **costs, "output": output, "eigenvalues": values})
        return
    left_out = f"; {evidence.left_out:,} nodes of tiny components left out" if evidence.left_out else ""
    accuracy = f"error about {evidence.error:.1e} of their spread (tol {tol:g})"
    print_rows(
        [
            ("graph", f"{graph.n_nodes:,} nodes, {graph.n_edges:,} edges"),
            ("laplacian", basis.laplacian + left_out),
            ("solver", f"{evidence.solver}, {evidence.iterations} iterations: {evidence.reason}"),
            ("eigenvalues", f"{basis.k}, from {values[0]:.6g} to {values[-1]:.6g}; {accuracy}"),
            ("vectors", f"orthonormal to {evidence.orthogonality:.1e}"),
            ("cost", f"{seconds:.1f} s, peak memory {peak_memory() / 1e9:.2f} GB"),
            ("saved", f"{output} ({Path(output).stat().st_size / 1e6:,.1f} MB)"),
        ]
    )
