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
    "AdaptiveModel": "bandit.adaptive",
    "PaperModel": "bandit.paper",
    "SpectralTS": "bandit.spectral",
    "SpectralUCB": "bandit.spectral",
    "make_policy": "bandit.named",
    "FeatureBandit": "bandit.vectors",
    "nearest_graph": "graph.nearest",
    "Environment": "experiment",
    "simulate": "experiment",
    "compare": "experiment",
    "smooth_rewards": "experiment",
    "diagnose": "experiment.diagnosis",
    "read_rewards": "formats",
    "read_ratings": "experiment.ratings",
    "item_graph": "experiment.ratings_graph",
    "simulate_users": "experiment.ratings_users",
    "Campaign": "campaign",
}
_MODULES = {"kernels": "kernels", "theory": "bandit.theory", "generators": "graph.generators"}
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{_MODULES[name]}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
