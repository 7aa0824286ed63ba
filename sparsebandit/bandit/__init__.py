"""Models, rules and the named policies."""

from sparsebandit.bandit.adaptive import AdaptiveModel
from sparsebandit.bandit.paper import PaperModel
from sparsebandit.bandit.spectral import SpectralTS, SpectralUCB

__all__ = ["AdaptiveModel", "PaperModel", "SpectralTS", "SpectralUCB"]
