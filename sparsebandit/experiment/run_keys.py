"""The digest under which `compare` keeps its finished runs. It covers all that their numbers depend on."""

from collections.abc import Collection, Mapping
from typing import Any

from sparsebandit.experiment.driver import Driver
from sparsebandit.experiment.environment import Environment
from sparsebandit.experiment.execution.result_cache import digest
from sparsebandit.graph import Graph
from sparsebandit.spectrum import Basis
from sparsebandit.spectrum.basis import graph_arrays


def identity_of(
    basis: Basis | Graph, environments: Collection[Environment], driver: Driver, given: Mapping[str, Any]
) -> str:
    graph, features = next(iter(environments)).graph, given["features"]
    return digest(
        *([basis.fingerprint] if isinstance(basis, Basis) else graph_arrays(basis).values()),
        *(part for one in environments for part in (one.means, one.noise, one.clicks)),
        driver.schedule,
        driver.schedule.spend,
        graph.ids[driver.known[0]].tolist(),
        driver.known[1],
        *vars(driver.objective).values(),
        "AdaptiveModel()" if given["model"] in (None, "adaptive") else repr(given["model"]),
        *(given[option] for option in ("exploration", "prior_mean", "half_life")),
        features and features.digest,
    )
