"""`sparsebandit embed`, `extend` and `cache`: the commands that make and keep bases."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from sparsebandit.cli.bases import is_basis, open_source
from sparsebandit.cli.options import graph_options, settings_options
from sparsebandit.cli.printing import json_option, peak_memory, print_json, print_rows
from sparsebandit.errors import InputError
from sparsebandit.output import check_writable


def _check_output(output: str, source: str) -> None:
    """Refuse, before any work, a place for a basis that cannot be written or that holds the graph's file."""
    check_writable(output)
    with suppress(OSError):
        if Path(output).samefile(source) and not is_basis(source):
            raise InputError(f"-o {output} would overwrite the graph. Choose another name, such as G.basis.")


@click.command()
@click.argument("source", metavar="GRAPH")
@click.option("-o", "--output", required=True, metavar="G.basis", help="Where to save the basis.")
@settings_options
@click.option("--tol", default=1e-3, help="Each eigenvalue's error, as a share of their spread.")
@click.option("--seed", default=0, type=click.IntRange(min=0), help="Seeds the solver's start.")
@click.option("--scheduler", metavar="ADDRESS", help="Compute on the Dask cluster at tcp://HOST:PORT.")
@graph_options
@json_option
def embed(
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

    from sparsebandit import spectrum

    _check_output(output, source)
    if scheduler is not None:  # before the graph is read, which may take long
        from sparsebandit.cluster import connected

        with connected(scheduler):
            pass
    opened = open_source(source, **reading)
    graph = opened.graph if isinstance(opened, spectrum.Basis) else opened
    started = time.perf_counter()
    basis = spectrum.embed(graph, **embedding, seed=seed, tol=tol, scheduler=scheduler, output=output)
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


@click.command()
@click.argument("old", metavar="OLD.basis")
@click.argument("source", metavar="GRAPH")
@click.option("-o", "--output", required=True, metavar="NEW.basis", help="Where to save the extended basis.")
@graph_options
@json_option
def extend(old: str, source: str, output: str, reading: dict[str, Any], as_json: bool) -> None:
    """Add new nodes to a basis without solving again.

    \b
      sparsebandit extend monday.basis edges.csv -o tuesday.basis
      sparsebandit campaign rebase c.db tuesday.basis

    GRAPH is the whole graph as it is now, old nodes included. Each new node is placed from its neighbours. A
    warning says when the graph has changed enough that `sparsebandit embed` would give better picks.
    """
    from sparsebandit.spectrum import Basis

    _check_output(output, source)
    before = Basis.load(old)
    opened = open_source(source, **reading)
    basis = before.extend(opened.graph if isinstance(opened, Basis) else opened)
    basis.save(output)
    graph, evidence = basis.graph, basis.evidence
    added = int((before.graph.find_rows(basis.ids) < 0).sum())
    removed = before.n_nodes + added - basis.n_nodes
    if as_json:
        facts = {"nodes": graph.n_nodes, "edges": graph.n_edges, "added": added, "removed": removed}
        state = {"k": basis.k, "left_out": evidence.left_out, "changed": evidence.changed}
        print_json({**facts, **state, "output": output})
        return
    left_out = f"; {evidence.left_out:,} with no path to an embedded node" if evidence.left_out else ""
    print_rows(
        [
            ("graph", f"{graph.n_nodes:,} nodes, {graph.n_edges:,} edges"),
            ("nodes", f"{added:,} added, {removed:,} removed{left_out}"),
            ("changed", f"{evidence.changed:.1%} of the graph since it was embedded"),
            ("saved", f"{output} (k = {basis.k})"),
        ]
    )


@click.command()
@click.argument("action", type=click.Choice(["show", "clear"]), default="show")
@json_option
def cache(action: str, as_json: bool) -> None:
    """Show or clear the cache of bases.

    \b
      sparsebandit cache clear

    A command that is given a graph keeps its basis here for next time. SPARSEBANDIT_CACHE names another
    folder. SPARSEBANDIT_CACHE_GB limits the size (5 by default; 0 turns the cache off).
    """
    from sparsebandit.spectrum import cache

    limit, before = cache.size_limit(), cache.entries()
    if action == "clear":
        cache.shrink(0)
        if set(before) & set(cache.entries()):
            raise InputError(f"cannot clear {cache.folder()}. Check that you may write to it.")
    sizes = [size for _, size in cache.entries()]
    removed = len(before) if action == "clear" else 0
    if as_json:
        facts = {"bases": len(sizes), "bytes": sum(sizes), "limit_bytes": limit, "removed": removed}
        print_json({"folder": str(cache.folder()), **facts})
        return
    bases = f"{len(sizes)} ({removed} removed)" if action == "clear" else len(sizes)
    size = f"{sum(sizes) / 1e9:.2f} GB of at most {limit / 1e9:g} GB"
    print_rows([("folder", cache.folder()), ("bases", bases), ("size", size)])
