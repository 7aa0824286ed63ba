"""Runs the jobs of `commit_worker.py` on this checkout and on an earlier commit.

EARLIER_COMMIT names that commit; by default it is the latest release.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

from benchmarks.timing import Seconds

ROOT = Path(__file__).parent.parent


class Worker:
    def __init__(self, source):
        path = os.pathsep.join(filter(None, [str(source), os.environ.get("PYTHONPATH")]))
        self.process = subprocess.Popen(
            [sys.executable, "-P", ROOT / "benchmarks" / "commit_worker.py"],
            env=os.environ | {"PYTHONPATH": path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, *job):
        print(json.dumps(job, default=str), file=self.process.stdin, flush=True)
        seconds, self.result = json.loads(self.process.stdout.readline())
        return Seconds(seconds)

    def ask(self, *job):
        self.run(*job)
        return self.result


def git(*arguments):
    return subprocess.check_output(["git", "-C", ROOT, *arguments])


def earlier_source(cache):
    """Kept in pytest's cache, and with it the kernels that it compiles."""
    commit = git("rev-parse", os.environ.get("EARLIER_COMMIT", "ec16f62")).decode().strip()
    folder = cache.mkdir(commit)
    if not (folder / "sparsebandit").exists():
        with tarfile.open(fileobj=io.BytesIO(git("archive", commit))) as archive:
            archive.extractall(folder, filter="data")
    return folder
