"""Bandits on large graphs. The names in `__all__` are the public interface; all else may change."""

import ast
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # the one list of public names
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
_HOMES = {
    alias.asname: node.module
    for node in ast.walk(ast.parse(__loader__.get_source(__name__)))  # type: ignore[name-defined]
    if isinstance(node, ast.ImportFrom)
    for alias in node.names
    if alias.asname and node.module
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name in ("generators", "kernels", "parts", "theory"):
        return import_module(f"{_HOMES[name]}.{name}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
