"""The way from GRAPH|BASIS to a basis, and the commands that make and keep them: embed, extend and cache."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sparsebandit import formats, progress
from sparsebandit.cli.options import graph_options, settings_options
from sparsebandit.cli.printing import json_option, peak_memory, print_json, print_rows
from sparsebandit.errors import InputError
from sparsebandit.escaping import for_terminal
from sparsebandit.output import check_writable
from sparsebandit.resources import cache_folder

if TYPE_CHECKING:
    from sparsebandit.graph import Graph
    from sparsebandit.spectrum import Basis


def is_basis(source: str) -> bool:
    from sparsebandit.spectrum import storage

    return source.endswith(".basis") or not storage.why_not_a_basis(source)


def open_source(source: str, /, **reading: Any) -> Graph | Basis:
    """The basis or graph that `source` names. Nothing is computed yet."""
    from sparsebandit.spectrum import Basis

    if not is_basis(source):
        return formats.read_graph(source, **reading)
    basis = Basis.load(source)
    if reading.get("unweighted") and (basis.graph.adjacency.data != 1).any():
        raise InputError("the basis is of a weighted graph. Drop --unweighted, or give the graph's own file.")
    # These three reach tables of nodes too.
    if unused := [name for name in reading if name not in ("unweighted", "encoding", "decimal", "comments")]:
        progress.remark(f"Ignoring --{', --'.join(unused)}: the basis holds its graph as it was first read.")
    return basis


def basis_for(opened: Graph | Basis, *, no_cache: bool = False, **flags: Any) -> Basis:
    """A graph's basis, through the cache; or a stored basis, if it agrees with the flags."""
    from sparsebandit.cli import precompile
    from sparsebandit.spectrum import Basis, embed
    from sparsebandit.spectrum.embedding import cached_embed

    if context := click.get_current_context(silent=True):  # a policy is played next
        context.with_resource(precompile.compiling_ahead(opened.n_nodes))
    if isinstance(opened, Basis):
        if flags.get("laplacian", "auto") not in ("auto", opened.laplacian):
            raise InputError(
                f"the basis is of the {opened.laplacian} Laplacian, not the {flags['laplacian']} one. "
                "Drop --laplacian, or make another with `sparsebandit embed`."
            )
        return opened.leading(min(flags.get("k", opened.k), opened.n_nodes))
    settings = {"k": 100, "laplacian": "auto", "solver": "auto", **flags}
    basis, reused = (embed(opened, **settings), False) if no_cache else cached_embed(opened, **settings)
    if reused:
        folder = for_terminal(cache_folder("bases"))
        progress.remark(f"Reusing a cached basis from {folder} (--no-cache to recompute).")
    return basis


def describe(basis: Basis) -> str:
    """One line for a summary."""
    left_out = basis.evidence.left_out
    text = f"k = {basis.k}, {basis.laplacian} Laplacian, {basis.evidence.solver} solver"
    return f"{text}; {left_out:,} nodes of tiny components left out" if left_out else text


def _open_graph(source: str, output: str, reading: dict[str, Any], scheduler: str | None = None) -> Graph:
    """Reading may take long, so it first refuses an `output` or a `scheduler` that cannot work."""
    check_writable(output)
    with suppress(OSError):
        if Path(output).samefile(source) and not is_basis(source):
            raise InputError(f"-o {output} would overwrite the graph. Choose another name, such as G.basis.")
    if scheduler is not None:
        from sparsebandit.cluster import connected

        with connected(scheduler):
            pass
    opened: Any = open_source(source, **reading)
    return getattr(opened, "graph", opened)


@click.command("embed")
@click.argument("source", metavar="GRAPH")
@click.option("-o", "--output", required=True, metavar="G.basis", help="Where to save the basis.")
@settings_options
@click.option("--tol", default=1e-3, help="Each eigenvalue's error, as a share of their spread.")
@click.option("--seed", default=0, type=click.IntRange(min=0), help="Seeds the solver's start.")
@click.option("--scheduler", metavar="ADDRESS", help="Compute on the Dask cluster at tcp://HOST:PORT.")
@graph_options
@json_option
def embed_command(
    source: str,
    output: str,
    embedding: dict[str, Any],
    reading: dict[str, Any],
    as_json: bool,
    **solving: Any,
) -> None:
    """Compute a graph's basis and save it.

    \b
      sparsebandit embed edges.csv -o graph.basis

    The basis holds the graph and the smoothest eigenvectors of its Laplacian. Other commands take it in place
    of the graph. GRAPH may itself be a basis, to embed its graph afresh.
    """
    from sparsebandit.spectrum import embed

    graph = _open_graph(source, output, reading, solving["scheduler"])
    started = time.perf_counter()
    basis = embed(graph, **embedding, **solving, output=output)
    seconds = time.perf_counter() - started
    evidence, values = basis.evidence, basis.eigenvalues
    if as_json:
        facts = {"nodes": graph.n_nodes, "edges": graph.n_edges, "k": basis.k, "laplacian": basis.laplacian}
        costs = {"seconds": seconds, "peak_memory": peak_memory()}
        print_json({**facts, **asdict(evidence), **costs, "output": output, "eigenvalues": values})
        return
    left_out = f"; {evidence.left_out:,} nodes of tiny components left out" if evidence.left_out else ""
    accuracy = f"error about {evidence.error:.1e} of their spread (tol {evidence.tol:g})"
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


@click.command("extend")
@click.argument("old", metavar="OLD.basis")
@click.argument("source", metavar="GRAPH")
@click.option("-o", "--output", required=True, metavar="NEW.basis", help="Where to save the extended basis.")
@graph_options
@json_option
def extend_command(old: str, source: str, output: str, reading: dict[str, Any], as_json: bool) -> None:
    """Add new nodes to a basis without solving again.

    \b
      sparsebandit extend monday.basis edges.csv -o tuesday.basis
      sparsebandit campaign rebase c.db tuesday.basis

    GRAPH is the whole graph as it is now, old nodes included. Each new node is placed from its neighbours. A
    warning says when the graph has changed enough that `sparsebandit embed` would give better picks.
    """
    from sparsebandit.spectrum import Basis

    before = Basis.load(old)
    basis = before.extend(_open_graph(source, output, reading))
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


@click.command("cache")
@click.argument("action", type=click.Choice(["show", "clear"]), default="show")
@json_option
def cache_command(action: str, as_json: bool) -> None:
    """Show or clear the cache of bases.

    \b
      sparsebandit cache clear

    A command that is given a graph keeps its basis here for next time. SPARSEBANDIT_CACHE names another
    folder. SPARSEBANDIT_CACHE_GB limits the size (5 by default; 0 turns the cache off).
    """
    from sparsebandit.spectrum.embedding import cache_entries, cache_limit, shrink_cache

    folder, limit, before = cache_folder("bases"), cache_limit(), cache_entries()
    if action == "clear":
        shrink_cache(0)
        if set(before) & set(cache_entries()):
            raise InputError(f"cannot clear {folder}. Check that you may write to it.")
    sizes = [size for _, size in cache_entries()]
    removed = len(before) if action == "clear" else 0
    if as_json:
        facts = {"bases": len(sizes), "bytes": sum(sizes), "limit_bytes": limit, "removed": removed}
        print_json({"folder": str(folder), **facts})
        return
    bases = f"{len(sizes)} ({removed} removed)" if action == "clear" else len(sizes)
    size = f"{sum(sizes) / 1e9:.2f} GB of at most {limit / 1e9:g} GB"
    print_rows([("folder", folder), ("bases", bases), ("size", size)])
