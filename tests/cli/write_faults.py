"""Runs a command that writes files with a kill, a full disk and damaged input.

A limit on the size of files stands for both of the first two: the write that passes it fails, or with the
signal's default action kills the process at that very byte. Each attempt is a fork of one warm process.
"""

import gzip
import hashlib
import os
import resource
import shlex
import shutil
import signal
import sqlite3
import sys
import threading
import traceback
from collections import Counter
from contextlib import closing, redirect_stdout
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from io import StringIO
from pathlib import Path

from sparsebandit.cli import main
from sparsebandit.experiment import studies
from sparsebandit.tables import catalogue

OLD = b"the old file\n"
NODES = range(40)
INPUTS = {
    "g.csv": "source,target\n" + "".join(f"{node},{(node + 1) % 40}\n" for node in NODES),
    "more.csv": "source,target\n" + "".join(f"{node},{(node + 1) % 40}\n" for node in NODES) + "3,40\n",
    "r.csv": "node,reward\n" + "".join(f"{node},{abs(node - 20)}\n" for node in NODES),
    "p.csv": "id,x,y\n" + "".join(f"{node},{node * 7 % 13}.5,{node}.25\n" for node in NODES),
    "t.csv": "heat,kind,yield\n"
    + "".join(f"{n // 4 * 10},{'abcd'[n % 4]},{n if n % 3 else ''}\n" for n in NODES),
    "ratings.csv": "user,item,rating\n"
    + "".join(f"{u},{i},{(u + i) % 5}\n" for u in range(12) for i in range(20)),
    "levels.csv": "heat,kind\n" + "".join(f"{n * 10},{'abcd'[n] if n < 4 else ''}\n" for n in range(12)),
    "told.csv": "trial,reward\n5,1.5\n6,2\n",
    "first.csv": "trial,reward\n1,1\n2,3\n3,0.5\n4,2\n",
}
SET_UP = [
    "embed g.csv -k 6 -o g.basis",
    "embed more.csv -k 6 -o more.basis",
    "campaign init c.db --basis g.basis",
    "campaign ask c.db -n 8",
    "campaign tell c.db first.csv",
]


def run(command):
    with redirect_stdout(StringIO()):
        main(shlex.split(command), standalone_mode=False)


def set_up(folder):
    """Make the inputs, and a mirror on loopback that serves one data set."""
    os.chdir(folder)
    studies.SCALES = (0.3,)  # the studies' own eight would only take longer
    for name, text in INPUTS.items():
        Path(name).write_text(text)
    for command in SET_UP:
        run(command)
    content = INPUTS["g.csv"].encode()
    Path("ring").mkdir()
    Path("ring/ring.csv").write_bytes(content)
    checksum = hashlib.sha256(content).hexdigest()
    catalogue.entries()["ring"] = catalogue.Entry(
        "ring", "graph", "", "/ring.csv", len(content), checksum, "", ""
    )
    server = HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=Path(folder, "..", "work"))
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ.update(SPARSEBANDIT_MIRROR=f"http://127.0.0.1:{server.server_port}", no_proxy="127.0.0.1")
    os.environ["SPARSEBANDIT_CACHE"] = str(Path(folder, "..", "work", "cache").resolve())


def content(path):
    """A ledger's is what SQLite reads, once it has rolled back what was left unfinished."""
    if not path.exists() or path.suffix != ".db":
        return path.read_bytes() if path.exists() else None
    with closing(sqlite3.connect(path)) as ledger:
        held = list(ledger.iterdump()), ledger.execute("PRAGMA integrity_check").fetchall()
    return held if path.stat().st_size else None  # `init` takes an empty file for none


def attempt(command, limit=None, fatal=False):
    """The exit status and the standard error of the command, in a fork."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        status = 1
        try:
            sys.stdout, sys.stderr = StringIO(), os.fdopen(writing, "w", buffering=1)
            if limit is not None:
                signal.signal(signal.SIGXFSZ, signal.SIG_DFL if fatal else signal.SIG_IGN)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
            main(shlex.split(command))
        except SystemExit as stop:
            status = stop.code
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
    os.close(writing)
    with os.fdopen(reading) as errors:
        said = errors.read()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), said


def _files(work):
    kept = (
        path
        for path in work.rglob("*")
        if path.is_file() and not path.name.endswith(("-wal", "-shm", "-journal"))
    )
    return {path for path in kept if "bases" not in path.parts and "finished" not in path.parts}


def try_faults(base, command, served=None):
    """Counts the faults that were tried. `served` is an input that the command line does not name."""
    work, tried = Path(base, "..", "work").resolve(), Counter()

    def reset(old=()):
        os.chdir(base)
        for path in work.iterdir() if work.exists() else ():
            if path.name != "cache":
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        shutil.copytree(base, work, dirs_exist_ok=True)
        os.chdir(work)
        for path in old:
            if path.suffix != ".db":
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(OLD)
        return {path: content(path) for path in _files(work)}

    before = reset()
    run(command)
    sizes = {path: path.stat().st_size for path in _files(work) if content(path) != before.get(path)}
    assert sizes, "the command wrote nothing"

    for limit in sorted({size // 2 for size in sizes.values()}):
        for fatal in (True, False):
            before = reset(sizes)
            status, said = attempt(command, limit, fatal)
            assert status == (-signal.SIGXFSZ if fatal else 2), (limit, status, said)
            assert fatal or said.splitlines()[-1].startswith("Error: "), said
            for path in {*before, *sizes}:
                finished = (
                    path.suffix != ".db" and path in sizes and 0.9 * sizes[path] < path.stat().st_size < limit
                )
                assert content(path) == before.get(path) or finished, (limit, fatal, path)
            assert fatal or _files(work) <= {*before, *sizes}, "a scratch file was left"
            if fatal and command.startswith("campaign") and "--plot" not in command:
                assert attempt(command)[0] == 0, "it cannot be run again"
            tried["kill" if fatal else "full disk"] += 1

    for name in filter(None, [served, *shlex.split(command)]):
        if not Path(base, name).is_file():
            continue
        reset(sizes)
        whole = Path(name).read_bytes()
        whole = gzip.compress(whole) if name.endswith(".csv") else whole
        Path(name).write_bytes(whole[: len(whole) // 2])
        before = {path: path.read_bytes() for path in _files(work)}
        status, said = attempt(command)
        assert status == 2 and said.splitlines()[-1].startswith("Error: "), (name, status, said)
        assert {path: path.read_bytes() for path in _files(work)} == before, name
        tried["damaged input"] += 1
    return tried
