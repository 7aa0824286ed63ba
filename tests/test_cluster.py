"""A real scheduler and real worker processes, all on loopback."""

import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster

import sparsebandit as sb
from sparsebandit.cluster import connected
from sparsebandit.experiment import studies
from sparsebandit.experiment.execution import Executor
from sparsebandit.spectrum.solvers.ritz import Goal
from tests.experiment.worlds import as_json, grid_basis, grid_files, hill, without_times
from tests.spectrum import reference as ref

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The address, a client, and three workers by process id, each in an empty folder of its own."""
    port, started = free_port(), []
    address = f"tcp://127.0.0.1:{port}"

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
        folder = tmp_path_factory.mktemp("dask")
        started.append(subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL))
        return started[-1]

    try:
        start("scheduler", "--port", str(port))
        workers = [start("worker", address, "--no-nanny", "--nthreads", "1") for _ in range(3)]
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(3, timeout=120)
            yield address, client, {worker.pid: worker for worker in workers}
    finally:
        for process in started:
            process.kill()
            process.wait()


def test_a_worker_killed_in_mid_embedding_changes_no_bit(cluster, tmp_path, monkeypatch):
    """The graph has an outlying eigenvalue, components that are solved densely, and isolated nodes."""
    address, client, workers = cluster
    graph = ref.union(ref.clique(30), ref.uniform(1300, 8, 0), ref.isolated(3), ref.clique(9))
    whole = sb.embed(graph, 20, "regularized", scheduler=address)
    met, rounds = Goal.met, []

    def fatal(goal, *arguments):
        rounds.append(goal)
        if len(rounds) == 1:
            workers[client.run(os.getpid)[min(client.nthreads())]].kill()  # the one that built the matrix
        return met(goal, *arguments)

    monkeypatch.setattr(Goal, "met", fatal)
    sb.embed(graph, 20, "regularized", scheduler=address, output=tmp_path / "g.basis")
    basis = sb.Basis.load(tmp_path / "g.basis")
    assert len(client.nthreads()) == 2 and basis.fingerprint == whole.fingerprint
    assert basis.with_features(None).fingerprint == basis.fingerprint
    ref.assert_right(basis, ref.laplacian(graph, "regularized"), 20)
    np.testing.assert_allclose(basis.vectors, sb.embed(graph, 20, "regularized").vectors, atol=1e-3)
    assert not list(Path(os.environ["SPARSEBANDIT_CACHE"]).rglob(".partial*"))


def test_multigrid_on_a_cluster_from_the_command_line(cluster, cli, tmp_path):
    graph, edges = ref.product(ref.path(300), ref.path(5)), tmp_path / "edges.txt"
    np.savetxt(edges, np.transpose(graph.nonzero()), "%d")
    cli("embed", edges, "-k", 5, "--solver", "lobpcg", "--scheduler", cluster[0], "-o", tmp_path / "g.basis")
    spectrum = ref.sums(ref.path_spectrum(300), ref.path_spectrum(5))
    ref.assert_right(sb.Basis.load(tmp_path / "g.basis"), ref.laplacian(graph, "combinatorial"), 5, spectrum)


def test_an_exact_basis_is_written_in_pieces_too(cluster, monkeypatch):
    monkeypatch.setattr("sparsebandit.spectrum.assembly.PIECE_ROWS", 7)
    graph = ref.union(ref.path(30), ref.cycle(11))
    np.testing.assert_array_equal(
        sb.embed(graph, 9, scheduler=cluster[0]).vectors, sb.embed(graph, 9).vectors
    )
    with pytest.raises(sb.InputError, match="one machine only"):
        sb.embed(graph, solver="shift-invert", scheduler=cluster[0])


class Watched:
    """Makes SpectralUCB, notes each arrival in a process, and stalls the first attempt at seed 3."""

    def __init__(self, folder):
        self.folder = folder

    def __setstate__(self, state):
        vars(self).update(state)
        with (self.folder / "arrivals").open("a") as arrivals:
            print(os.getpid(), file=arrivals)

    def __call__(self, basis, seed, repeat):
        if seed == 3 and not any(self.folder.glob("stalled-*")):
            (self.folder / f"stalled-{os.getpid()}").touch()
            time.sleep(600)
        return sb.SpectralUCB(basis, seed=seed, repeat=repeat)


def test_a_worker_killed_in_mid_run_changes_nothing(cluster, tmp_path):
    address, client, workers = cluster
    alive = client.run(os.getpid).values()
    grid_basis().save(tmp_path / "grid.basis")
    basis = sb.Basis.load(tmp_path / "grid.basis")
    (tmp_path / "grid.basis").unlink()
    job = (basis, sb.Environment(basis, hill(), noise=0.1), {"ts": "spectral-ts", "ucb": Watched(tmp_path)})
    with ThreadPoolExecutor(1) as pool:
        remote = pool.submit(sb.compare, *job, steps=40, seeds=8, scheduler=address)
        while not (remote.done() or any(tmp_path.glob("stalled-*"))):
            time.sleep(0.05)
        for stalled in tmp_path.glob("stalled-*"):
            workers[int(stalled.name.removeprefix("stalled-"))].kill()
        runs = remote.result().runs
    assert len(client.nthreads()) == len(alive) - 1
    assert without_times(runs) == without_times(sb.compare(*job, steps=40, seeds=8, workers=1).runs)
    arrivals = [int(line) for line in (tmp_path / "arrivals").read_text().split()]
    assert [arrivals.count(pid) for pid in alive] == [1] * len(alive)
    plugins = set().union(*client.run(lambda dask_worker: list(dask_worker.plugins)).values())
    assert not [name for name in plugins if name.startswith("sparsebandit")]


@pytest.mark.parametrize("command", ["compare", "reproduce"])
def test_the_commands_give_the_same_on_a_cluster(cluster, cli, tmp_path, monkeypatch, command):
    monkeypatch.setattr(studies, "SCALES", (0.1,))
    edges, rewards = grid_files(tmp_path)
    subject = [edges, "--rewards", rewards, "--steps", 20] if command == "compare" else ["thompson"]
    arguments = [command, *subject, "--seeds", 2, "--json"]
    there, here = (
        as_json(cli(*arguments, "--scheduler", cluster[0])),
        as_json(cli(*arguments, "--workers", 1)),
    )
    assert there["regret"] == here["regret"]


def test_an_error_in_a_run_comes_back_as_itself(cluster):
    environment = sb.Environment(grid_basis(), hill())
    with pytest.raises(sb.InputError, match="each of the 108 nodes"):
        sb.compare(
            grid_basis(), environment, ["spectral-ts"], steps=5, features=[[1.0]], scheduler=cluster[0]
        )


def test_an_unreachable_scheduler_is_named_before_the_graph_is_read(cli, tmp_path):
    address = f"tcp://127.0.0.1:{free_port()}"
    result = cli("compare", tmp_path / "absent.csv", "--scheduler", address, "-o", tmp_path / "out", status=2)
    assert f"cannot reach a Dask scheduler at {address}" in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_port_that_accepts_but_never_answers_is_given_up_on(cli, monkeypatch):
    monkeypatch.setattr("sparsebandit.cluster._SECONDS_TO_CONNECT", 1)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"tcp://127.0.0.1:{mute.getsockname()[1]}"
        assert "no answer" in cli("reproduce", "lattice", "--scheduler", address, status=2).stderr


def test_a_basis_too_large_to_send_is_refused_at_once():
    with pytest.raises(sb.LimitError, match="smaller `k=`"):
        Executor(scheduler=f"tcp://127.0.0.1:{free_port()}").run(dict, [(0,)], "", size=3 * 10**9)


def test_an_address_without_a_port_gets_one_line_and_a_clean_exit():
    command = [sys.executable, "-m", "sparsebandit", "reproduce", "lattice", "--scheduler", "127.0.0.1"]
    done = subprocess.run(command, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and "tcp://HOST:PORT" in line


def test_a_task_outlives_the_loss_of_every_worker():
    local = {"processes": False, "dashboard_address": None, "host": "127.0.0.1", "protocol": "tcp"}
    with LocalCluster(n_workers=1, **local) as machines, connected(machines.scheduler_address) as cluster:
        cluster.await_workers()
        machines.scale(0)
        while cluster.client.nthreads():
            time.sleep(0.02)
        future = cluster.submit(0, abs, -3)
        while not machines.scheduler.unrunnable:
            time.sleep(0.02)
        machines.scale(1)
        assert cluster.gather([future]) == [3]
