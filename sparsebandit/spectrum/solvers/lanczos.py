"""SciPy's implicitly restarted Lanczos (ARPACK), one vector at a time, with its answer checked.

It drops copies of repeated eigenvalues without notice, so its vectors only start the block iteration,
which finds what is missing and otherwise ends at once.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from sparsebandit.spectrum.blocks import arrays
from sparsebandit.spectrum.blocks.arrays import Doubles, Panel
from sparsebandit.spectrum.blocks.problem import Problem
from sparsebandit.spectrum.blocks.space import Space
from sparsebandit.spectrum.memory import block_panels
from sparsebandit.spectrum.solvers import lobpcg, shift_invert
from sparsebandit.spectrum.solvers.accuracy import Goal, Solution, Stalled
from sparsebandit.spectrum.solvers.factor import Factoriser

MAX_PRODUCTS = 50_000


def solve(problem: Problem, factoriser: Factoriser | None, goal: Goal, rng: np.random.Generator) -> Solution:
    """On the inverse where there is a factor, else on 2 - M."""
    problem = factoriser.problem if factoriser else problem
    pole = shift_invert.first_shift(problem, goal)
    matrix, panel, products = problem.as_scipy(), arrays.new_block(1, problem.n)[0], 0

    def jacobi(x: Panel) -> Doubles:
        b = x.copy()
        return arrays.dots(b, np.divide(b, (problem.diagonal - pole).astype(np.float32)[:, None], out=x))

    precondition = shift_invert.first_inverse(factoriser, goal) if factoriser else jacobi

    def operator(x: Doubles) -> Doubles:
        nonlocal products
        products += 1
        if products > MAX_PRODUCTS:
            raise Stalled(f"it did not converge in {MAX_PRODUCTS:,} products")
        if factoriser:
            panel[:, 0] = x
            precondition(panel)
        y = panel[:, 0].astype(np.float64) if factoriser else 2 * x - matrix @ x
        if problem.nulls:
            y -= problem.ground * np.bincount(problem.labels, problem.ground * y)[problem.labels]
        return y

    panels = block_panels(goal.wanted)
    count, start = panels * arrays.PANEL, operator(rng.standard_normal(problem.n))
    linear = LinearOperator(matrix.shape, operator, dtype=np.float64)
    try:
        vectors = eigsh(linear, count, which="LA", v0=start, tol=goal.tol * (1 if factoriser else 0.01))[1]
    except ArpackError as error:
        raise Stalled(f"ARPACK failed ({error})") from error
    block = arrays.new_block(panels, problem.n)
    arrays.pack(vectors, block)
    del vectors
    solution = lobpcg.refine(Space(problem), goal, block, precondition, pole, rng)
    return replace(solution, iterations=products + solution.iterations)
