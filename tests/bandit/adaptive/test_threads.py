"""The default model's refits keep BLAS to one thread, and give its threads back."""

from threadpoolctl import threadpool_info, threadpool_limits

import sparsebandit as sb
from sparsebandit.bandit.adaptive import belief


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_a_refit_runs_on_one_blas_thread(monkeypatch):
    policy, fit, seen = sb.SpectralTS(sb.embed(sb.generators.lattice((6, 6)), 5)), belief.fit_weights, []

    def watched(*arguments):
        seen.append(blas_threads())
        return fit(*arguments)

    monkeypatch.setattr(belief, "fit_weights", watched)
    with threadpool_limits(2, user_api="blas"):
        before = blas_threads()
        policy.update_many(range(20), range(20))
        assert seen and all(threads <= {1} for threads in seen)
        assert blas_threads() == before
