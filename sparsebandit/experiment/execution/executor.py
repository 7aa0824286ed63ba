"""Where many runs happen, and where the finished ones are kept."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from sparsebandit import checks, progress
from sparsebandit.errors import InputError, LimitError
from sparsebandit.experiment.execution.pool import Work, run_locally
from sparsebandit.experiment.execution.result_cache import Identity, Result, ResultCache, Task
from sparsebandit.output import PathLike

MOST_RUNS = 100_000
_MOST_WORKERS = 1024
_MOST_BYTES_TO_SEND = 2e9  # they travel as one message


def check_run_count(count: int) -> None:
    if count > MOST_RUNS:
        raise LimitError(f"that makes {count:,} runs, over the limit of {MOST_RUNS:,}. Use fewer seeds.")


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

    def run(
        self, work: Work, tasks: Sequence[Task], identity: Identity, *, label: str = "Running", size: int = 0
    ) -> tuple[list[Result], int]:
        """The result of each task, in order, and how many of them were finished before.

        A task is a tuple of plain values and its result is plain JSON. That result must depend only on the
        task and on what `identity` digests. `size` is about the bytes that `work` holds.
        """
        store = None if self.folder is None else ResultCache(self.folder, identity)
        results = {task: result for task in tasks if store and (result := store.get(task))}
        resumed = len(results)
        if left := [task for task in tasks if task not in results]:
            if resumed:
                progress.remark(f"Resuming: {resumed:,} of {len(tasks):,} runs are finished.")
            if self.scheduler is None:
                # Each process builds its own feature rows and index from the shared basis.
                arriving = run_locally(work, left, self.workers, 3 * size)
            elif size > _MOST_BYTES_TO_SEND:
                raise LimitError(
                    f"the basis and rewards take {size / 1e9:.1f} GB, and a Dask cluster can be sent at most "
                    f"{_MOST_BYTES_TO_SEND / 1e9:g} GB. Use a smaller `k=`, or leave out `scheduler=`."
                )
            else:
                from sparsebandit.experiment.execution.cluster import on_cluster

                arriving = on_cluster(work, left, self.scheduler)
            with closing(arriving), progress.bar(label, len(tasks), unit="run", initial=resumed) as bar:
                for task, result in arriving:
                    results[task] = result
                    if store:
                        store.put(task, result)
                    bar.update()
        return [results[task] for task in tasks], resumed
