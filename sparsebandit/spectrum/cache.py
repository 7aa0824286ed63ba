"""Bases kept between runs, keyed by the graph's content and the settings."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sparsebandit import __version__, progress
from sparsebandit.errors import InputError
from sparsebandit.resources import cache_folder
from sparsebandit.spectrum.basis import Basis, basis_arrays, digest, graph_arrays
from sparsebandit.spectrum.embedding import embed

if TYPE_CHECKING:
    from sparsebandit.graph import Graph

_DEFAULT_GIGABYTES = 5.0
# Only files that the cache wrote are ever removed, wherever the folder points.
_ENTRY = re.compile(r"[0-9a-f]{40}\.basis|\.partial-[0-9a-f]+\.basis")


def cache_limit() -> int:
    """The most bytes of bases that are kept between runs."""
    text = os.environ.get("SPARSEBANDIT_CACHE_GB") or _DEFAULT_GIGABYTES
    with suppress(ValueError, OverflowError):
        if float(text) >= 0:
            return int(float(text) * 1e9)
    raise InputError(f"SPARSEBANDIT_CACHE_GB is {text!r}. Set it to a number of gigabytes, such as 5.")


def cache_entries() -> list[tuple[Path, int]]:
    """Each file and its size, the most recently used first."""
    found = []
    for path in cache_folder("bases").glob("*.basis"):
        with suppress(OSError):  # another process may be evicting
            if _ENTRY.fullmatch(path.name):
                found.append((path.stat().st_mtime_ns, path, path.stat().st_size))
    return [(path, size) for _, path, size in sorted(found, reverse=True)]


def shrink_cache(limit: int) -> None:
    """Remove the least recently used files until the rest take at most `limit` bytes."""
    total = 0
    for path, size in cache_entries():
        total += size
        if total > limit or limit == 0:
            with suppress(OSError):
                path.unlink()


def cached_embed(graph: Graph, **settings: Any) -> tuple[Basis, bool]:
    """`embed(graph, **settings)`, and whether it came from the cache."""
    key = digest(f"{__version__} {sorted(settings.items())}", graph_arrays(graph).values())
    return cached(key, lambda: embed(graph, **settings), graph)


def cached(key: str, make: Callable[[], Basis], graph: Graph | None = None) -> tuple[Basis, bool]:
    """The basis kept under `key` or else a new one, and whether it was kept. A failing cache costs only time.

    `key` is a `digest` of all that `make` depends on. A caller that has the basis's `graph` spares its copy.
    """
    limit = cache_limit()
    if limit == 0:
        return make(), False
    path = cache_folder("bases") / f"{key[:40]}.basis"
    with suppress(InputError, OSError):
        basis = Basis.load(path)
        if graph is not None:
            basis.graph, basis.ids = graph, graph.ids
        _ = basis.vectors, basis.graph, basis.features  # damage shows while it can still be made again
        with suppress(OSError):
            os.utime(path)
        return basis, True
    basis = make()
    size = sum(array.nbytes for array in basis_arrays(basis).values()) + 4096
    if size > limit:
        progress.remark("The basis is too large for the cache. Keep it with `sparsebandit embed`.")
        return basis, False
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        shrink_cache(limit - size)
        basis.save(path)
    except (InputError, OSError):
        progress.remark("The basis could not be cached. Set SPARSEBANDIT_CACHE to a writable folder.")
    return basis, False
