"""Bandits on large graphs. The names in `__all__` are the public interface; all else may change."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that `sparsebandit --help` imports neither numba nor SciPy.
_HOMES = {
    "SparseBanditError": "errors",
    "InputError": "errors",
    "ConvergenceError": "errors",
    "ExhaustedError": "errors",
    "LimitError": "errors",
    "Graph": "graph",
    "read_graph": "formats",
    "Basis": "spectrum",
    "embed": "spectrum",
    "AdaptiveModel": "bandit",
    "PaperModel": "bandit",
    "SpectralTS": "bandit",
    "SpectralUCB": "bandit",
    "Campaign": "campaign",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "kernels":
        return import_module(f"{__name__}.kernels")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "kernels"]
