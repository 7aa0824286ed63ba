"""Output files that appear whole or not at all."""

import os
import re
import secrets
import shutil
import socket
import stat
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sparsebandit.errors import InputError

PathLike = str | os.PathLike[str]
# These resolve to the file that a stream was redirected to, which would then be replaced.
_STREAM = re.compile(r"-|/dev/std(in|out|err)|/(dev|proc/\w+)/fd/\d+")
_SCRATCH = re.compile(r"\.partial-(?:([0-9a-f]{8})([0-9a-f]{8}))?[0-9a-f]{12}(?:\.[^.]*)?")
_DAY = 86_400
_large_folders: set[Path] = set()  # which are searched for scratch files only once
_NOT_CSV = {".tsv", ".parquet", ".xlsx", ".npy", ".npz"}
_NOT_CSV |= {".mtx", ".graph", ".graphml", ".gml", ".gexf"}


def check_writable(path: PathLike) -> None:
    """Refuse a destination that cannot work, before long work is spent on it."""
    if _STREAM.fullmatch(os.path.normpath(path)):
        raise InputError(f"cannot write {path}: it is a standard stream. Give a file name.")
    try:
        target = Path(path).resolve()
        taken = not stat.S_ISREG(target.stat().st_mode)
    except (FileNotFoundError, NotADirectoryError):
        taken = False
    except (OSError, RuntimeError) as error:  # too long a name, or a loop of links
        raise InputError(f"cannot write {path}: {getattr(error, 'strerror', error)}.") from error
    if taken or os.fspath(path).endswith(os.sep):
        raise InputError(f"cannot write {path}: it is a folder or a device. Give a file name.")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: its folder does not exist. Create it first.")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is read-only. Choose another.")


def check_csv_output(path: PathLike, others: Iterable[PathLike | None] = ()) -> None:
    """As `check_writable`, for a CSV that must not replace any of the command's `others`."""
    check_writable(path)
    if Path(path).suffix.lower() in _NOT_CSV:
        raise InputError(f"{path} would hold CSV, whatever its name says. End the name in .csv.")
    check_distinct(path, others)


def check_distinct(path: PathLike, others: Iterable[PathLike | None]) -> None:
    """Refuse to write over another file of the command, under whatever name or link."""
    for other in filter(None, others):
        exist = os.path.exists(path) and os.path.exists(other)
        if os.path.samefile(path, other) if exist else os.path.realpath(path) == os.path.realpath(other):
            raise InputError(
                f"writing {path} would overwrite another file of this command. Choose a new name."
            )


def _machine() -> str:
    """Equal for the processes that can see each other's ids, as those of different containers cannot."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return f"{zlib.crc32((socket.gethostname() + namespace).encode()):08x}"


def _remove_abandoned(folder: Path) -> None:
    """Scratch files whose writer was killed: it no longer runs here, or has written nothing for a day."""
    with suppress(OSError):
        if len(names := [] if folder in _large_folders else os.listdir(folder)) > 1000:
            _large_folders.add(folder)
        for found in filter(None, map(_SCRATCH.fullmatch, names)):
            import psutil

            is_dead = found[1] == _machine() and not psutil.pid_exists(int(found[2], 16) % 2**31)
            with suppress(OSError):
                if is_dead or (folder / found[0]).stat().st_mtime < time.time() - _DAY:
                    (folder / found[0]).unlink()


@contextmanager
def whole_file(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block succeeds."""
    check_writable(path)
    target = Path(path).resolve()
    _remove_abandoned(target.parent)
    scratch = target.with_name(f".partial-{_machine()}{os.getpid():08x}{secrets.token_hex(6)}{target.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():  # a private file stays private
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}.") from error
    finally:
        scratch.unlink(missing_ok=True)
