"""SpectralEliminator (Valko, Munos, Kveton and Kocák, 2014)."""

from typing import Any

import numpy as np

from sparsebandit.bandit import Rows
from sparsebandit.bandit.model_core import ModelCore
from sparsebandit.bandit.models.paper import PaperModel
from sparsebandit.bandit.posterior import GaussianPosterior
from sparsebandit.bandit.rules import Query, UpperBound, step_key
from sparsebandit.bandit.search.scoring import Terms
from sparsebandit.spectrum import Basis


class Eliminator(ModelCore):
    """Phases start at picks 1, 2, 4, 8, ... Each forgets the rewards before it, and plays the active node
    with the largest width. At its end, a node stays active if its upper bound reaches the best lower bound.

    Widths count the phase's picks, answered or not. Bounds count the rewards that came during the phase.
    Where no active node is on offer, the last phase's upper bounds choose among the others.
    """

    def __init__(self, basis: Basis, model: Any, **options: Any) -> None:
        model = model if isinstance(model, PaperModel) else PaperModel()
        super().__init__(basis, model, UpperBound(), **options)
        self._precision = model.precision(basis.eigenvalues)
        self._this_phase = GaussianPosterior(self._precision)
        self._last_phase = GaussianPosterior(self._precision)
        self._active: Rows | None = None  # None while every node is
        self._next_phase = 1

    def _choose(self, among: Rows | None) -> int:
        if self.picks >= self._next_phase:
            self._end_phase()
        key, active = step_key(self.seed, self.picks), self._active
        if among is not None:
            active = among if active is None else np.intersect1d(active, among, assume_unique=True)
        if self.open_count(active):
            widest = Query(np.zeros(len(self._precision)), key, exploration=1.0)
            return self.search.best(widest, self._this_phase, Terms(), active)[0]
        highest = Query(self._last_phase.mean(), key, self.exploration)
        return self.search.best(highest, self._last_phase, self.belief.terms(0.0), among)[0]

    def hold(self, pick: int, row: int) -> None:
        super().hold(pick, row)
        self._this_phase.add(self.belief.design.rows(row), 0.0)

    def _end_phase(self) -> None:
        rows = np.arange(self.n_nodes) if self._active is None else self._active
        mean, width = self._predict(rows)
        margin = self.exploration * width
        stays = mean + margin >= (mean - margin).max()
        if not stays.all():
            self._active = rows[stays]
        self._this_phase = GaussianPosterior(self._precision)
        self._last_phase.state, self.belief.posterior.state = (
            self.belief.posterior.state,
            self._this_phase.state,
        )
        self._next_phase = 2 * self.picks + 1
