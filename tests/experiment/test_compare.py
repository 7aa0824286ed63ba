import csv
import itertools
import json
import os
import subprocess
import sys
import time
import warnings
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import sparse, stats
from threadpoolctl import threadpool_info

import sparsebandit as sb
from sparsebandit.experiment import execution
from sparsebandit.experiment.execution import Executor, read_result
from sparsebandit.kernels.runtime.threads import thread_count
from tests.experiment.worlds import Scripted, grid_basis, hill, without_times


def compare(policies=("spectral-ts", "random"), means=None, **options):
    environment = sb.Environment(grid_basis(), hill() if means is None else means, noise=0.1)
    return sb.compare(
        grid_basis(), environment, policies, **{"steps": 30, "seeds": 4, "workers": 1, **options}
    )


def test_each_run_is_the_one_that_simulate_makes():
    result = compare({"mine": partial(sb.SpectralUCB, exploration=0.5)}, seeds=[7, 2], repeat=False, batch=3)
    for row, seed in zip(result.runs, [7, 2], strict=True):
        policy = sb.SpectralUCB(grid_basis(), exploration=0.5, seed=seed, repeat=False, budget=30)
        run = sb.simulate(policy, sb.Environment(grid_basis(), hill(), noise=0.1), 30, batch=3, seed=seed)
        assert (row["seed"], row["regret"], row["total_reward"]) == (seed, run.regret, run.total_reward)


def test_intervals_are_students_over_seeds():
    result = compare()
    regrets = [run["regret"] for run in result.runs if run["policy"] == "random"]
    low, high = stats.ttest_1samp(regrets, 0).confidence_interval()
    assert result.mean()["random"] == pytest.approx((low + high) / 2)
    assert result.margin()["random"] == pytest.approx((high - low) / 2)
    assert np.isnan(compare(seeds=1).margin()["random"])


def test_several_users_count_once_each_and_have_their_own_luck():
    users = {name: sb.Environment(grid_basis(), hill()) for name in ("ann", "bo", "cy")}
    result = sb.compare(grid_basis(), users, ["random"], steps=10, seeds=2, workers=1)
    assert [run["user"] for run in result.runs] == ["ann", "ann", "bo", "bo", "cy", "cy"]
    regrets = np.array([run["regret"] for run in result.runs])
    assert len(set(regrets)) == 6
    low, high = stats.ttest_1samp(regrets.reshape(3, 2).mean(axis=1), 0).confidence_interval()
    assert result.margin()["random"] == pytest.approx((high - low) / 2)


def test_steps_and_the_warm_start_are_the_budget():
    known = (grid_basis().ids[:3], hill()[:3])
    result = compare({"named": "spectral-ucb", "class": sb.SpectralUCB}, seeds=1, warm_start=known)
    world = sb.Environment(grid_basis(), hill(), noise=0.1)
    run = sb.simulate(sb.SpectralUCB(grid_basis(), budget=33), world, warm_start=known)
    assert len(run.nodes) == 30 and result.mean() == {"named": run.regret, "class": run.regret}


def test_an_option_that_no_policy_takes_gets_a_warning():
    with pytest.warns(UserWarning, match="`prior_mean=` has no effect"):
        compare({"random": "random", "class": sb.SpectralUCB}, seeds=1, steps=1, prior_mean=hill())


def test_sparse_and_frame_features_equal_dense_ones():
    dense = np.column_stack([hill() > 0.5, np.arange(108) % 3 == 0]).astype(float)
    kinds = (None, dense, sparse.csr_array(dense), pd.DataFrame(dense, index=grid_basis().ids))
    blind, first, *others = (
        compare(["spectral-ucb"], seeds=1, steps=12, features=kind).mean() for kind in kinds
    )
    assert others == [pytest.approx(first)] * 2 and blind != first


def test_worker_processes_give_the_same_numbers_in_any_order():
    policies = {"ts": "spectral-ts", "own": lambda basis, **options: sb.SpectralUCB(basis, **options)}
    here = compare(policies, batch=2, lost=0.1)
    there = compare(dict(reversed(policies.items())), batch=2, lost=0.1, seeds=[3, 2, 1, 0], workers=2)
    assert without_times(there.runs) == without_times(here.runs)[::-1]


def test_workers_play_on_what_was_given_whatever_its_files_hold_now(tmp_path):
    grid_basis().save(tmp_path / "g.basis")
    np.save(tmp_path / "prior.npy", hill())
    basis, prior = sb.Basis.load(tmp_path / "g.basis"), np.load(tmp_path / "prior.npy", mmap_mode="r")
    world, settings = sb.Environment(basis, hill()), {"steps": 20, "seeds": 2, "prior_mean": prior}
    before = sb.compare(basis, world, ["spectral-ts"], workers=1, **settings)
    parts = (basis.eigenvalues, basis.vectors[::-1], basis.laplacian, basis.evidence)
    sb.Basis(basis.graph, *parts).save(tmp_path / "g.basis")
    (tmp_path / "prior.npy").unlink()
    after = sb.compare(basis, world, ["spectral-ts"], workers=2, **settings)
    assert without_times(after.runs) == without_times(before.runs)


def test_a_workers_warning_reaches_the_caller():
    def work(task):
        warnings.warn("mind the gap", stacklevel=1)
        return {"pid": os.getpid()}

    with pytest.warns(UserWarning, match="mind the gap"):
        results, _ = Executor(2).run(work, [(0,), (1,)], "")
    assert results[0,]["pid"] != os.getpid()


def test_a_dead_worker_is_put_down_to_memory():
    with pytest.raises(sb.LimitError, match="fewer `workers=`"):
        Executor(2).run(os._exit, [(1,), (2,)], "")


@pytest.mark.parametrize(("cores", "memory", "workers"), [(3, 10**12, 3), (64, 10**9, 2), (1, 10**12, None)])
def test_the_pool_keeps_to_the_containers_limits(monkeypatch, cores, memory, workers):
    started = []
    monkeypatch.setattr(execution, "available_cores", lambda: cores)
    monkeypatch.setattr(execution, "available_memory", lambda: memory)
    monkeypatch.setattr(execution, "stopwatch", lambda: nullcontext(itertools.count(step=10).__next__))
    monkeypatch.setattr(execution, "_in_pool", lambda work, tasks, count: started.append(count) or ())
    list(execution._locally(dict, [()] * 100, None, 0))
    assert started == ([workers] if workers else [])


@pytest.mark.parametrize("workers", [1, 2])
def test_each_run_keeps_to_one_thread(workers):
    def threads(task):
        return {
            "threads": {
                thread_count(),
                *(one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"),
            },
            "pid": os.getpid(),
        }

    before = thread_count()
    results, _ = Executor(workers).run(threads, [(0,), (1,)], "")
    assert all(result["threads"] == {1} for result in results.values())
    assert (results[0,]["pid"] == os.getpid()) == (workers == 1)
    assert thread_count() == before


def test_an_interrupted_comparison_resumes(tmp_path):
    made = []

    def maker(basis, seed, repeat):
        made.append(seed)
        if made == [0, 1, 2]:
            raise KeyboardInterrupt
        return sb.SpectralTS(basis, seed=seed, repeat=repeat)

    policies = {"random": "random", "mine": maker}
    with pytest.raises(KeyboardInterrupt):
        compare(policies, folder=tmp_path)
    resumed = compare(policies, folder=tmp_path)
    assert (resumed.resumed, made) == (5, [0, 1, 2, 2, 3])
    again = compare(policies, folder=tmp_path)
    assert again.resumed == 4, "a maker's code may have changed since it finished"
    assert without_times(resumed.runs) == without_times(again.runs) == without_times(compare(policies).runs)


@pytest.mark.parametrize(
    "change",
    [
        {"steps": 31},
        {"repeat": False},
        {"lost": 0.1},
        {"means": hill()[::-1]},
        {"model": "paper"},
        {"exploration": 0.1},
        {"prior_mean": hill()},
        {"features": hill()[:, None]},
        {"warm_start": ([1000], [1.0])},
        {"features": sparse.eye_array(108)},
        {"minimize": True},
        {"budget": 60},
        {"cost": 1 + hill()},
        {"half_life": 20},
        {"policies": {"spectral-ts": "spectral-ucb"}},
    ],
    ids=lambda change: next(iter(change)),
)
def test_finished_runs_of_other_settings_are_not_reused(tmp_path, change):
    compare(seeds=1, folder=tmp_path)
    assert compare(seeds=2, folder=tmp_path).resumed == 2
    assert compare(seeds=1, folder=tmp_path, **change).resumed == 0


def test_workers_end_when_their_parent_is_killed(tmp_path):
    script = (
        "import os, pathlib, time\n"
        "from sparsebandit.experiment.execution import Executor\n"
        "def work(task): pathlib.Path(str(os.getpid())).touch(); time.sleep(90)\n"
        "Executor(2).run(work, [(0,), (1,)], '')"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stderr=subprocess.DEVNULL) as parent:
        while len(list(tmp_path.iterdir())) < 2 and parent.poll() is None:
            time.sleep(0.05)
        first, second = (psutil.Process(int(path.name)) for path in tmp_path.iterdir())
        parent.kill()
    _, left = psutil.wait_procs([first, second], timeout=10)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in left)


def test_a_damaged_finished_run_is_made_again(tmp_path):
    first = compare(folder=tmp_path)
    cut, newer, *_ = (tmp_path / "finished").iterdir()
    cut.write_text(cut.read_text()[:50])
    newer.write_text(json.dumps(json.loads(newer.read_text()) | {"format": 2}))
    second = compare(folder=tmp_path)
    assert second.resumed == 6 and without_times(second.runs) == without_times(first.runs)


def test_a_stored_run_of_format_1_opens():
    result = read_result(Path(__file__).parents[1] / "stored" / "finished-run-1.json")
    assert result["regret"] == result["curve"][-1] == 9


def test_saved_tables_agree_with_the_result(tmp_path):
    result = compare({"=cmd $x^$": "random", "_ts": "spectral-ts"}, steps=600)
    runs, curves, *plots = result.save(tmp_path / "new" / "folder")
    rows = list(csv.DictReader(runs.read_text(encoding="utf-8-sig").splitlines()))
    assert [float(row["regret"]) for row in rows] == [run["regret"] for run in result.runs]
    assert rows[0]["policy"] == "'=cmd $x^$"
    last = list(csv.DictReader(curves.read_text(encoding="utf-8-sig").splitlines()))[-1]
    assert last["step"] == "600"
    assert float(last["high"]) == pytest.approx(result.mean()["_ts"] + result.margin()["_ts"])
    assert all(plot.read_bytes().startswith(b"\x89PNG") for plot in plots)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policies": ["spectral-st"]}, "Did you mean spectral-ts"),
        ({"policies": iter([])}, "a list of names"),
        ({"policies": "random"}, "a list of names"),
        ({"policies": {"made": Scripted([])}}, "makes a new policy"),
        ({"policies": ["logistic-ts"]}, "`clicks=True`"),
        ({"features": np.ones((5, 2))}, "each of the 108 nodes"),
        ({"seeds": [1, 1]}, "distinct"),
        ({"seeds": 10**12}, "over the limit"),
        ({"steps": 10**12}, "at most"),
        ({"scheduler": "tcp://127.0.0.1:1"}, "not both"),
    ],
)
def test_bad_comparisons_are_refused(options, message):
    with pytest.raises(sb.InputError, match=message):
        compare(**options)
