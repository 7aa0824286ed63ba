"""The way from GRAPH|BASIS to one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from sparsebandit import formats, progress
from sparsebandit.errors import InputError
from sparsebandit.escaping import for_terminal

if TYPE_CHECKING:
    from sparsebandit.graph import Graph
    from sparsebandit.spectrum import Basis


def is_basis(source: str) -> bool:
    from sparsebandit.spectrum import storage

    return source.endswith(".basis") or storage.is_basis(source)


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
    from sparsebandit.spectrum import Basis, cache, embed

    if context := click.get_current_context(silent=True):  # a policy is played next
        context.with_resource(precompile.compiling_ahead(opened.n_nodes))
    if isinstance(opened, Basis):
        return _as_asked(opened, flags)
    settings = {"k": 100, "laplacian": "auto", "solver": "auto", **flags}
    basis, reused = (embed(opened, **settings), False) if no_cache else cache.cached_embed(opened, **settings)
    if reused:
        progress.remark(
            f"Reusing a cached basis from {for_terminal(cache.folder())} (--no-cache to recompute)."
        )
    return basis


def _as_asked(basis: Basis, flags: dict[str, Any]) -> Basis:
    k = min(flags.get("k", basis.k), basis.n_nodes)
    if flags.get("laplacian", "auto") not in ("auto", basis.laplacian):
        raise InputError(
            f"the basis is of the {basis.laplacian} Laplacian, not the {flags['laplacian']} one. "
            "Drop --laplacian, or make another with `sparsebandit embed`."
        )
    if k > basis.k:
        raise InputError(
            f"the basis holds {basis.k} eigenvectors, not {k}. Drop -k, or use `sparsebandit embed`."
        )
    return basis.leading(k)


def describe(basis: Basis) -> str:
    """One line for a summary."""
    left_out = basis.evidence.left_out
    text = f"k = {basis.k}, {basis.laplacian} Laplacian, {basis.evidence.solver} solver"
    return f"{text}; {left_out:,} nodes of tiny components left out" if left_out else text
