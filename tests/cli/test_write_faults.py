"""Every command that writes a file leaves the old one whole after a kill, a full disk or a damaged input."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import click
import pytest

from sparsebandit.cli import main

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="the faults need fork and a limit on file sizes"
)
SIMULATION = "g.basis --rewards r.csv --steps 5"
COMMANDS = [
    "embed g.csv -k 4 -o out.basis",
    "extend g.basis more.csv -o out.basis",
    f"run {SIMULATION} --trace out.csv --plot out.png",
    "diagnose g.basis --rewards r.csv --plot out.png",
    f"compare {SIMULATION} --policies random,neighbours --seeds 2 --workers 1 -o out --html out.html",
    "build points p.csv -o out.csv",
    "build ratings ratings.csv -o out.csv --rewards users.csv --users 2",
    "build table t.csv --ignore yield -o out.basis",
    "build candidates levels.csv -o out.csv",
    "suggest t.csv --target yield -o out.csv",
    "reproduce barabasi-albert --seeds 2 --workers 1 -o out",
    "population recommend ratings.csv --repeat -n 2 -k 4 --no-cache -o out.csv",
    "datasets fetch ring",
    "campaign init new.db --basis g.basis",
    "campaign ask c.db -n 3 -o out.csv",
    "campaign tell c.db told.csv",
    "campaign fail c.db 7",
    "campaign withdraw c.db 1",
    "campaign expire c.db --older-than 0",
    "campaign rebase c.db more.basis",
    "campaign copy c.db new.db",
    "campaign top c.db -o out.csv",
    "campaign export c.db -o out.csv",
    "campaign report c.db --plot out.png --html out.html",
]
WRITE_NOTHING = {
    "population compare",
    "info",
    "cache",
    "datasets list",
    "campaign status",
    "campaign explain",
}


def command_names(command=main, words=()):
    if not isinstance(command, click.Group):
        return [" ".join(words)]
    inner = ((command.get_command(None, name), (*words, name)) for name in command.list_commands(None))
    return [name for pair in inner for name in command_names(*pair)]


def test_no_command_is_left_out():
    tried = {name for name in command_names() if any(line.startswith(f"{name} ") for line in COMMANDS)}
    assert set(command_names()) - tried == WRITE_NOTHING


@pytest.fixture(scope="module")
def try_faults(tmp_path_factory):
    from tests.cli import write_faults

    base = tmp_path_factory.mktemp("faults") / "base"
    base.mkdir()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(write_faults.set_up, base).result()
        yield lambda *arguments: pool.submit(write_faults.try_faults, base, *arguments).result()


@pytest.mark.parametrize("command", COMMANDS)
def test_the_old_files_stay_whole(try_faults, command):
    tried = try_faults(command, "ring/ring.csv" if "fetch" in command else None)
    print(dict(tried))
    assert tried["kill"] and tried["full disk"]
    assert tried["damaged input"] or command.startswith("reproduce")
