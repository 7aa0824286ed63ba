"""Models, rules and the named policies."""

from sparsebandit.bandit.paper import PaperModel
from sparsebandit.bandit.spectral import SpectralTS, SpectralUCB

__all__ = ["PaperModel", "SpectralTS", "SpectralUCB"]
