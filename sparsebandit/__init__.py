"""Bandits on large graphs. The names in `__all__` are the public interface; all else may change."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparsebandit import kernels as kernels
    from sparsebandit.bandit import parts as parts
    from sparsebandit.bandit import theory as theory
    from sparsebandit.bandit.models.adaptive.belief import AdaptiveModel as AdaptiveModel
    from sparsebandit.bandit.models.paper import PaperModel as PaperModel
    from sparsebandit.bandit.registry import make_policy as make_policy
    from sparsebandit.bandit.spectral import SpectralPolicy as SpectralPolicy
    from sparsebandit.bandit.spectral import SpectralTS as SpectralTS
    from sparsebandit.bandit.spectral import SpectralUCB as SpectralUCB
    from sparsebandit.bandit.vectors import FeatureBandit as FeatureBandit
    from sparsebandit.build.item_graph import item_graph as item_graph
    from sparsebandit.build.levels import candidates as candidates
    from sparsebandit.build.points import nearest_graph as nearest_graph
    from sparsebandit.build.ratings import read_ratings as read_ratings
    from sparsebandit.build.simulated_users import simulate_users as simulate_users
    from sparsebandit.build.table_basis import embed_table as embed_table
    from sparsebandit.campaign import Campaign as Campaign
    from sparsebandit.errors import ConvergenceError as ConvergenceError
    from sparsebandit.errors import ExhaustedError as ExhaustedError
    from sparsebandit.errors import InputError as InputError
    from sparsebandit.errors import LimitError as LimitError
    from sparsebandit.errors import SparseBanditError as SparseBanditError
    from sparsebandit.errors import UnavailableError as UnavailableError
    from sparsebandit.experiment import Environment as Environment
    from sparsebandit.experiment import compare as compare
    from sparsebandit.experiment import simulate as simulate
    from sparsebandit.experiment import smooth_rewards as smooth_rewards
    from sparsebandit.experiment.diagnosis import diagnose as diagnose
    from sparsebandit.experiment.log_replay import compare_population as compare_population
    from sparsebandit.formats import read_graph as read_graph
    from sparsebandit.formats import read_rewards as read_rewards
    from sparsebandit.graph import Graph as Graph
    from sparsebandit.graph import generators as generators
    from sparsebandit.population.population import Population as Population
    from sparsebandit.spectrum import Basis as Basis
    from sparsebandit.spectrum import embed as embed
    from sparsebandit.suggestion import suggest as suggest

__version__ = "0.2.0"

# Loaded on first use, so that `sparsebandit --help` imports neither numba nor SciPy.
_HOMES = {
    "SparseBanditError": "errors",
    "InputError": "errors",
    "ConvergenceError": "errors",
    "ExhaustedError": "errors",
    "LimitError": "errors",
    "UnavailableError": "errors",
    "Graph": "graph",
    "read_graph": "formats",
    "Basis": "spectrum",
    "embed": "spectrum",
    "AdaptiveModel": "bandit.models.adaptive.belief",
    "PaperModel": "bandit.models.paper",
    "SpectralPolicy": "bandit.spectral",
    "SpectralTS": "bandit.spectral",
    "SpectralUCB": "bandit.spectral",
    "make_policy": "bandit.registry",
    "FeatureBandit": "bandit.vectors",
    "nearest_graph": "build.points",
    "suggest": "suggestion",
    "candidates": "build.levels",
    "embed_table": "build.table_basis",
    "Environment": "experiment",
    "simulate": "experiment",
    "compare": "experiment",
    "compare_population": "experiment.log_replay",
    "smooth_rewards": "experiment",
    "diagnose": "experiment.diagnosis",
    "read_rewards": "formats",
    "read_ratings": "build.ratings",
    "item_graph": "build.item_graph",
    "simulate_users": "build.simulated_users",
    "Campaign": "campaign",
    "Population": "population.population",
}
_MODULES = {
    "kernels": "kernels",
    "parts": "bandit.parts",
    "theory": "bandit.theory",
    "generators": "graph.generators",
}
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{_MODULES[name]}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
