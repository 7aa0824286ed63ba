"""Finding fifty more from five known hits, beside personalised PageRank and the last release."""

import numpy as np

from benchmarks.tasks import HITS

DRAWS = 12
PLAIN, GRADED = [1] * 5, [5, 4, 3, 4, 5]


def test_known_hits(benchmark, tasks, workers):
    now, earlier = workers
    players = {
        "ts": (now, "spectral-ts", PLAIN),
        "ucb": (now, "spectral-ucb", PLAIN),
        "ts, graded": (now, "spectral-ts", GRADED),
        "released ts": (earlier, "spectral-ts", PLAIN),
        "pagerank": (now, "pagerank", PLAIN),
    }

    def found(name):
        stem = tasks.stem(name)
        return [
            worker.ask("from_hits", stem, policy, DRAWS, grades)
            for worker, policy, grades in players.values()
        ]

    table = np.mean(benchmark.pedantic(lambda: [found(name) for name in HITS], rounds=1), axis=2)
    for name, row in zip([*HITS, "mean"], [*table, means := table.mean(axis=0)], strict=True):
        benchmark.extra_info[name] = " | ".join("{:.1f}, {:.1f}".format(*cell) for cell in row)
    benchmark.extra_info["columns"] = f"{' | '.join(players)}; each in one batch, and one at a time"
    ts, _, graded, released, pagerank = means
    assert (ts > pagerank).all() and (ts >= released).all() and (graded >= 0.9 * ts).all()
