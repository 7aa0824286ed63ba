"""The keys under which `compare` keeps its finished runs. They cover all that a run's numbers depend on.

Settings that the first release lacked join a key only where they are used, so its runs are still found.
"""

from collections.abc import Collection, Mapping
from typing import Any

from sparsebandit.bandit.models.adaptive import AdaptiveModel
from sparsebandit.bandit.registry import POLICIES
from sparsebandit.experiment.driver import Driver
from sparsebandit.experiment.environment import Environment
from sparsebandit.experiment.execution.result_cache import digest
from sparsebandit.graph import Graph
from sparsebandit.spectrum import Basis
from sparsebandit.spectrum.basis import graph_arrays

_FIRST_OPTIONS = ("model", "exploration", "prior_mean", "features")
# The first release had one revision, and each of these stood for it in a key.
_FIRST_SPELLINGS = (AdaptiveModel(revision=1), None, "adaptive")


def identities(
    basis: Basis | Graph, environments: Collection[Environment], driver: Driver, given: Mapping[str, Any]
) -> dict[str | None, list[str]]:
    """For each policy's name, the digest to write under, then others to read. None stands for a maker."""
    graph, objective, schedule = next(iter(environments)).graph, driver.objective, driver.schedule
    shared: list[Any] = [basis.fingerprint] if isinstance(basis, Basis) else [*graph_arrays(basis).values()]
    shared += [part for one in environments for part in (one.means, one.noise, one.clicks)]
    shared += [schedule, graph.ids[driver.known[0]].tolist(), driver.known[1], *_FIRST_OPTIONS]
    features = None if given["features"] is None else given["features"].digest
    later = {**vars(objective), "spend": schedule.spend, "half_life": given["half_life"]}
    used = [part for item in later.items() if item[1] is not None and item[1] is not False for part in item]

    def identity(model: Any) -> str:
        return digest(*shared, model, given["exploration"], given["prior_mean"], features, *used)

    model = AdaptiveModel() if given["model"] in (None, "adaptive") else given["model"]
    own = identity(model)
    first = [identity(spelling) for spelling in _FIRST_SPELLINGS] if isinstance(model, AdaptiveModel) else []
    # The papers' formulas imply the paper model, whatever the default is.
    is_revised = model != _FIRST_SPELLINGS[0] and not isinstance(given["exploration"], str)
    follows_revision = [name for name, entry in POLICIES.items() if "budget" in entry.takes]
    found: dict[str | None, list[str]] = {
        name: [own] if is_revised and name in follows_revision else [own, *first] for name in POLICIES
    }
    return found | {None: [identity((model, AdaptiveModel()))]}  # a maker may well use the default model
