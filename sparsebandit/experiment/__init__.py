"""Environments, the run loop, comparisons and studies."""

from sparsebandit.experiment.environment import Environment, smooth_rewards
from sparsebandit.experiment.loop import simulate
from sparsebandit.experiment.outcome import Run

__all__ = ["Environment", "Run", "simulate", "smooth_rewards"]
