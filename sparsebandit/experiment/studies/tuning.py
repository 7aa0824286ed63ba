"""Chooses each policy's exploration on seeds of its own, from one grid for all."""

from collections.abc import Sequence

import numpy as np

from sparsebandit.experiment.cores import Work
from sparsebandit.experiment.venue import Venue, check_run_count

SCALES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)


def split_seeds(count: int) -> tuple[range, range]:
    """The seeds that are reported, and the others that tuning may see: a fifth as many, and two at least."""
    check_run_count(20 * count)
    return range(count), range(count, count + max(2, count // 5))


def describe(others: range, unit: str = "seeds") -> tuple[str, str]:
    return "Tuning", f"exploration from {SCALES[0]:g} to {SCALES[-1]:g}, on {len(others):,} other {unit}"


def tune(work: Work, identity: str, labels: Sequence[str], seeds: range, venue: Venue) -> dict[str, float]:
    """The scale with the least mean regret for each label. `work` takes (label, exploration, seed)."""
    tasks = [(label, scale, seed) for seed in seeds for label in labels for scale in SCALES]
    results, _ = venue.run(work, tasks, identity, label="Tuning")
    regrets = np.reshape([result["regret"] for result in results], (len(seeds), len(labels), len(SCALES)))
    return {
        label: SCALES[best] for label, best in zip(labels, regrets.mean(axis=0).argmin(axis=1), strict=True)
    }
