"""Runs many tasks, each on one thread: here, through joblib or on Dask. Finished ones can be kept on disk.

Each is then one JSON file, {"format": 1, "task": [...], "result": {...}}, named by a digest of everything
that its numbers depend on. So a change of input, settings or version can never meet a stale result.
"""

import json
import os
import pickle
import signal
import threading
import uuid
import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import joblib
import numpy as np
import psutil
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, which can be limited only once it is loaded)

from sparsebandit import __version__, checks, progress
from sparsebandit.errors import InputError, LimitError
from sparsebandit.experiment.simulation import stopwatch
from sparsebandit.kernels.runtime.threads import thread_limit
from sparsebandit.output import PathLike, check_writable, whole_file
from sparsebandit.resources import available_cores, available_memory, single_blas_thread

Task = tuple[Any, ...]
Result = dict[str, Any]
Work = Callable[..., Result]
"""Takes a task's plain values, and gives plain JSON."""
Results = Generator[tuple[Task, Result], None, None]

_FORMAT = 1
_MOST_RUNS, _MOST_WORKERS = 100_000, 1024
_MOST_BYTES_TO_SEND = 2e9  # they travel to Dask as one message
_SECONDS_WORTH_A_POOL = 6.0  # a worker process takes a second or two to import the library
_BYTES_PER_PROCESS = 400_000_000

_held: dict[str, Work] = {}


def check_run_count(count: int) -> None:
    if count > _MOST_RUNS:
        raise LimitError(f"that makes {count:,} runs, over the limit of {_MOST_RUNS:,}. Use fewer seeds.")


def digest(*parts: Any) -> str:
    return joblib.hash(parts, coerce_mmap=True)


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
        return dict(stored["result"]) if stored["format"] == _FORMAT else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


@dataclass(frozen=True)
class Executor:
    workers: int | None = None
    scheduler: str | None = None
    folder: PathLike | None = None

    def __post_init__(self) -> None:
        if self.workers is not None:
            if self.scheduler is not None:
                raise InputError(
                    "a Dask cluster has its own workers. Give `workers=` or `scheduler=`, not both."
                )
            if checks.whole_number("workers", self.workers, 1) > _MOST_WORKERS:
                raise LimitError(f"workers must be at most {_MOST_WORKERS:,}. Give one for each core.")

    def check_usable(self) -> None:
        """Fail now, rather than after the graph has been embedded. Nothing is written."""
        if self.folder is not None:
            folder = Path(self.folder).absolute()
            nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
            if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
                raise InputError(
                    f"cannot write to {self.folder}: {nearest} is not a writable folder. Choose another."
                )
        if self.scheduler is not None:
            from sparsebandit.cluster import connected

            with connected(self.scheduler):
                pass

    def _path(self, identity: str, task: Task) -> Path:
        return Path(self.folder or "", "finished", f"{digest(__version__, identity, task)}.json")

    def run(
        self, work: Work, tasks: Sequence[Task], identity: str, label: str = "Running", size: int = 0
    ) -> tuple[dict[Task, Result], int]:
        """The result of each task, in order, and how many of them were finished before.

        A result must depend only on its task and on what `identity` digests. `work` holds about `size` bytes.
        """
        results = {}
        if self.folder is not None:
            make_folder(make_folder(self.folder) / "finished")
            results = {task: found for task in tasks if (found := read_result(self._path(identity, task)))}
        resumed = len(results)
        if left := [task for task in tasks if task not in results]:
            if resumed:
                progress.remark(f"Resuming: {resumed:,} of {len(tasks):,} runs are finished.")
            if self.scheduler is None:
                arriving = _locally(work, left, self.workers, size)
            else:
                arriving = _on_cluster(work, left, self.scheduler, size)
            with closing(arriving), progress.bar(label, len(tasks), unit="run", initial=resumed) as bar:
                for task, result in arriving:
                    results[task] = result
                    if self.folder is not None:
                        with whole_file(self._path(identity, task)) as scratch:
                            scratch.write_text(json.dumps(dict(format=_FORMAT, task=task, result=result)))
                    bar.update()
        return {task: results[task] for task in tasks}, resumed

    def forget(self, identity: str, task: Task) -> None:
        if self.folder is not None:
            self._path(identity, task).unlink(missing_ok=True)


def _run_alone(work: Work, task: Task) -> tuple[Task, Result]:
    """On one thread, so that rounding is the same wherever it runs, and without a progress bar of its own."""
    with thread_limit(1), single_blas_thread(), progress.shown(False):
        return task, work(*task)


def _locally(work: Work, tasks: Sequence[Task], workers: int | None, size: int) -> Results:
    """Unless `workers` is given, tasks run here until the rest look long enough to repay a pool."""
    # Each process builds its own feature rows and index from the shared basis.
    most = workers or min(available_cores(), available_memory() // (3 * size + _BYTES_PER_PROCESS))
    with stopwatch() as elapsed:
        for done, task in enumerate(tasks):
            spent, left = elapsed(), len(tasks) - done
            is_long = done > 0 and spent > 1 and spent / done * left > _SECONDS_WORTH_A_POOL
            if min(most, left) > 1 and (is_long or workers):
                yield from _in_pool(work, tasks[done:], min(most, left))
                return
            yield _run_alone(work, task)


def _end_with(parent: int) -> None:
    """A worker whose parent was killed would otherwise wait on the pool's queue, and keep its memory."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _run_in_worker(token: str, packed: list[Any], task: Task) -> tuple[tuple[Task, Result], list[Any]]:
    """The work is kept, with the features and the index that its runs have built. Warnings go back."""
    if token not in _held:
        _held.clear()
        _held[token] = pickle.loads(packed[0], buffers=packed[1:])
    with warnings.catch_warnings(record=True, action="default", category=UserWarning) as caught:
        return _run_alone(_held[token], task), [(str(one.message), one.category) for one in caught]


def _in_pool(work: Work, tasks: Sequence[Task], workers: int) -> Results:
    # joblib maps large arrays into its workers, so that they share one copy. But it would send a mapped
    # basis as the name of its file, which may hold something else by now. So all goes as plain bytes.
    buffers: list[pickle.PickleBuffer] = []
    rest = cloudpickle.dumps(work, protocol=5, buffer_callback=buffers.append)
    packed = [np.frombuffer(part, np.uint8) for part in (rest, *(buffer.raw() for buffer in buffers))]
    token, earlier = uuid.uuid4().hex, set(threading.enumerate())
    lifetime: dict[str, Any] = dict(idle_worker_timeout=10, initializer=_end_with, initargs=(os.getpid(),))
    with joblib.parallel_config("loky", inner_max_num_threads=1, **lifetime), ExitStack() as starting:
        # Workers inherit this, and so never see Ctrl-C, which would make each print a traceback.
        if threading.current_thread() is threading.main_thread():
            starting.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        pool = joblib.Parallel(workers, return_as="generator_unordered", mmap_mode="c", batch_size=1)
        results = pool(joblib.delayed(_run_in_worker)(token, packed, task) for task in tasks)
    try:
        for result, raised in results:
            for message, category in raised:
                warnings.warn(message, category, stacklevel=1)
            yield result
    except BaseException as error:
        with warnings.catch_warnings(action="ignore"):  # joblib warns of the tasks that it cancels
            results.close()
        # Its queue frees semaphores on a daemon thread, and it reports a leak if the process exits first.
        for thread in set(threading.enumerate()) - earlier:
            if thread.name == "QueueFeederThread":
                thread.join(timeout=0.5)  # one that is stuck on a full pipe never ends, and frees nothing
        if isinstance(error, BrokenProcessPool):
            message = "a worker process died, perhaps for lack of memory. Use fewer `workers=`."
            raise LimitError(message) from error
        raise


def _on_cluster(work: Work, tasks: Sequence[Task], address: str, size: int) -> Results:
    if size > _MOST_BYTES_TO_SEND:
        raise LimitError(
            f"the basis and rewards take {size / 1e9:.1f} GB, and a Dask cluster can be sent at most "
            f"{_MOST_BYTES_TO_SEND / 1e9:g} GB. Use a smaller `k=`, or leave out `scheduler=`."
        )
    from sparsebandit.cluster import connected

    advice = "With `folder=`, the same comparison goes on from the runs that finished."
    with connected(address, advice) as cluster:
        yield from cluster.map(partial(_run_alone, work), tasks)
