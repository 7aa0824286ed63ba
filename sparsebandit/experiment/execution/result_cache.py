"""The results of finished runs, kept on disk so that an interrupted comparison can go on.

Each is one JSON file, {"format": 1, "task": [...], "result": {...}}, named by a digest of everything that
its numbers depend on. So a change of input, settings or version can never meet a stale result.
"""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from sparsebandit import __version__
from sparsebandit.errors import InputError
from sparsebandit.output import PathLike, check_writable, whole_file

Task = tuple[Any, ...]
Result = dict[str, Any]
Identity = str | Callable[[Task], tuple[str, Task]]
"""A digest of all that the tasks share, or a function that gives a task's digest and its name."""
FORMAT = 1


def digest(*parts: Any) -> str:
    """Numeric arrays count by their content, and anything else by its repr."""
    whole = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            part = (part.shape, part.dtype.str, hashlib.sha256(np.ascontiguousarray(part).data).digest())
        whole.update(repr(part).encode() + b"\0")
    return whole.hexdigest()[:32]


def make_folder(folder: PathLike) -> Path:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}. Choose another.") from error
    check_writable(Path(folder) / "runs.csv")
    return Path(folder)


def read_result(path: Path) -> Result | None:
    """None for a file that is missing, damaged or of another format: its run is simply made again."""
    try:
        stored = json.loads(path.read_bytes())
        return dict(stored["result"]) if stored["format"] == FORMAT else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


class ResultCache:
    """Lives in `folder`/finished."""

    def __init__(self, folder: PathLike, identity: Identity) -> None:
        self._folder = make_folder(make_folder(folder) / "finished")
        self._identity = identity

    def _path(self, task: Task) -> Path:
        key = self._identity(task) if callable(self._identity) else (self._identity, task)
        return self._folder / f"{digest(__version__, *key)}.json"

    def get(self, task: Task) -> Result | None:
        return read_result(self._path(task))

    def put(self, task: Task, result: Result) -> None:
        with whole_file(self._path(task)) as scratch:
            scratch.write_text(json.dumps({"format": FORMAT, "task": task, "result": result}))

    def discard(self, task: Task) -> None:
        self._path(task).unlink(missing_ok=True)
