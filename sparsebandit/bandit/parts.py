"""The parts from which to make a rule or a model of your own, for `SpectralPolicy`.

A `Model` starts a `Belief`, which learns from the rewards. At each pick, a `Rule` turns the belief's
posterior into a `Query`, and the search finds the node with the best score. The parts do not check their
arguments; the policy checks nodes and rewards before they reach a belief.
"""

from sparsebandit.bandit.belief import Belief, Model
from sparsebandit.bandit.posterior import Design
from sparsebandit.bandit.published import LinearBelief
from sparsebandit.bandit.rules import Query, Rule, Thompson, UpperBound

__all__ = ["Belief", "Design", "LinearBelief", "Model", "Query", "Rule", "Thompson", "UpperBound"]
