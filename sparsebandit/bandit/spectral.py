"""SpectralTS and SpectralUCB."""

from typing import Any, ClassVar

from sparsebandit.bandit.belief import Model
from sparsebandit.bandit.composed import ComposedPolicy
from sparsebandit.bandit.paper import PaperModel
from sparsebandit.bandit.rules import Thompson, UpperBound
from sparsebandit.spectrum import Basis


class SpectralPolicy(ComposedPolicy):
    _RULE: ClassVar[type[Thompson] | type[UpperBound]]

    def __init__(
        self,
        basis: Basis,
        *,
        model: Model | None = None,
        exploration: float | None = None,
        seed: int = 0,
        repeat: bool = True,
        search: str = "auto",
        prior_mean: Any = None,
        features: Any = None,
    ) -> None:
        super().__init__(
            basis,
            PaperModel() if model is None else model,
            self._RULE,
            exploration=exploration,
            seed=seed,
            repeat=repeat,
            search=search,
            prior_mean=prior_mean,
            features=features,
        )


class SpectralTS(SpectralPolicy):
    """Thompson sampling on a basis: plays the best node under a draw from the posterior."""

    _RULE = Thompson


class SpectralUCB(SpectralPolicy):
    """Plays the node with the largest upper confidence bound."""

    _RULE = UpperBound
