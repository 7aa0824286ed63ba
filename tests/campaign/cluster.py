"""A PostgreSQL server of the tests' own: in a temporary folder, on 127.0.0.1, with a password."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PASSWORD = "tulip-7-Secret"


def find_programs():
    """The folder of the server's programs, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Cluster:
    def __init__(self, programs, fsync=False):
        """Without `fsync` it is quick, and survives its own crash but not the machine's."""
        self._programs, self._campaigns = programs, 0
        self.folder = Path(tempfile.mkdtemp(prefix="sparsebandit-"))
        self._owner = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # it refuses root
        if self._owner:
            shutil.chown(self.folder, self._owner)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        options = ["--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--no-locale", "--no-sync"]
        self._run("initdb", "--username=tester", *options)
        with (self.folder / "data" / "postgresql.conf").open("a") as file:
            file.write(f"listen_addresses = '127.0.0.1'\nport = {self.port}\nunix_socket_directories = ''\n")
            file.write(f"fsync = {'on' if fsync else 'off'}\n")
            # Settings that a ledger must not depend on.
            file.write("synchronous_commit = off\nextra_float_digits = -3\ntimezone = 'Asia/Tokyo'\n")
            file.write("default_transaction_isolation = 'serializable'\n")
        self.database = f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/postgres"

    def new_url(self):
        self._campaigns += 1
        return f"{self.database}?campaign=c{self._campaigns}"

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log=log")

    def stop(self):
        """As in a crash: without a checkpoint, or a goodbye to the clients."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def remove(self):
        try:
            self.stop()
        finally:
            shutil.rmtree(self.folder)

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata=data", *arguments]
        done = subprocess.run(command, cwd=self.folder, user=self._owner, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
