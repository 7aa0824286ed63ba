"""Bandits on large graphs. The names in `__all__` are the public interface; all else may change."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sparsebandit import kernels as kernels
    from sparsebandit.bandit import parts as parts
    from sparsebandit.bandit import theory as theory
    from sparsebandit.bandit.adaptive.belief import AdaptiveModel as AdaptiveModel
    from sparsebandit.bandit.published import PaperModel as PaperModel
    from sparsebandit.bandit.registry import make_policy as make_policy
    from sparsebandit.bandit.spectral import SpectralPolicy as SpectralPolicy
    from sparsebandit.bandit.spectral import SpectralTS as SpectralTS
    from sparsebandit.bandit.spectral import SpectralUCB as SpectralUCB
    from sparsebandit.bandit.vectors import FeatureBandit as FeatureBandit
    from sparsebandit.build.item_graph import item_graph as item_graph
    from sparsebandit.build.item_graph import simulate_users as simulate_users
    from sparsebandit.build.levels import candidates as candidates
    from sparsebandit.build.points import nearest_graph as nearest_graph
    from sparsebandit.build.ratings import read_ratings as read_ratings
    from sparsebandit.build.table_basis import embed_table as embed_table
    from sparsebandit.campaign import Campaign as Campaign
    from sparsebandit.errors import ConvergenceError as ConvergenceError
    from sparsebandit.errors import ExhaustedError as ExhaustedError
    from sparsebandit.errors import InputError as InputError
    from sparsebandit.errors import LimitError as LimitError
    from sparsebandit.errors import SparseBanditError as SparseBanditError
    from sparsebandit.errors import UnavailableError as UnavailableError
    from sparsebandit.experiment.comparison import compare as compare
    from sparsebandit.experiment.diagnosis import diagnose as diagnose
    from sparsebandit.experiment.environment import Environment as Environment
    from sparsebandit.experiment.environment import smooth_rewards as smooth_rewards
    from sparsebandit.experiment.log_replay import compare_population as compare_population
    from sparsebandit.experiment.simulation import simulate as simulate
    from sparsebandit.formats import read_graph as read_graph
    from sparsebandit.formats import read_rewards as read_rewards
    from sparsebandit.graph import Graph as Graph
    from sparsebandit.graph import generators as generators
    from sparsebandit.population.population import Population as Population
    from sparsebandit.spectrum import Basis as Basis
    from sparsebandit.spectrum import embed as embed
    from sparsebandit.suggestion import suggest as suggest

__version__ = "0.2.0"

# Each is imported on first use, so that `sparsebandit --help` loads neither numba nor SciPy.
_NAMES = {
    "bandit.adaptive.belief": "AdaptiveModel",
    "bandit.published": "PaperModel",
    "bandit.registry": "make_policy",
    "bandit.spectral": "SpectralPolicy SpectralTS SpectralUCB",
    "bandit.vectors": "FeatureBandit",
    "build.item_graph": "item_graph simulate_users",
    "build.levels": "candidates",
    "build.points": "nearest_graph",
    "build.ratings": "read_ratings",
    "build.table_basis": "embed_table",
    "campaign": "Campaign",
    "experiment.comparison": "compare",
    "experiment.diagnosis": "diagnose",
    "experiment.environment": "Environment smooth_rewards",
    "experiment.log_replay": "compare_population",
    "experiment.simulation": "simulate",
    "formats": "read_graph read_rewards",
    "graph": "Graph",
    "population.population": "Population",
    "spectrum": "Basis embed",
    "suggestion": "suggest",
    "errors": "ConvergenceError ExhaustedError InputError LimitError SparseBanditError UnavailableError",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
_MODULES = {"generators": "graph.", "kernels": "", "parts": "bandit.", "theory": "bandit."}
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{_MODULES[name]}{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
