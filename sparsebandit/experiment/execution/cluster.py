"""Runs tasks on a dask.distributed cluster. Importing this needs the `dask` extra."""

import uuid
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

from distributed import WorkerPlugin, as_completed, get_worker

from sparsebandit import __version__
from sparsebandit.cluster import check_version, connected
from sparsebandit.experiment.execution.pool import Results, Work, run_alone
from sparsebandit.experiment.execution.result_cache import Result, Task
from sparsebandit.resources import single_blas_thread

_AFTER_A_LOSS = "With `folder=`, the same comparison goes on from the runs that finished."


class _Delivery(WorkerPlugin):
    """The scheduler sends a plugin once to each worker, late joiners included.

    Scattered data would not do: Dask drops its spare copies, and it is gone when the last holder dies.
    """

    def __init__(self, work: Work) -> None:
        self.work, self.version = work, __version__

    def setup(self, worker: Any) -> None:
        self.limits = ExitStack()
        self.limits.enter_context(single_blas_thread())

    def teardown(self, worker: Any) -> None:
        self.limits.close()


def _run_delivered(name: str, task: Task) -> tuple[Task, Result]:
    delivery: Any = get_worker().plugins[name]
    check_version(delivery.version)
    return run_alone(delivery.work, task)


def on_cluster(work: Work, tasks: Sequence[Task], address: str) -> Results:
    """Yield each task with its result, in any order. Dask runs a dead worker's tasks again elsewhere."""
    name = f"sparsebandit-{uuid.uuid4().hex}"
    with connected(address, _AFTER_A_LOSS) as cluster:
        client, futures = cluster.client, []
        try:
            cluster.await_workers()
            client.register_plugin(_Delivery(work), name=name)
            futures = client.map(_run_delivered, [name] * len(tasks), list(tasks), key=name)
            for future in as_completed(futures, loop=client.loop):
                yield future.result()
        finally:
            if client.status == "running":
                with suppress(OSError, ValueError):  # the scheduler is gone, or never had the plugin
                    client.cancel(futures)
                    client.unregister_worker_plugin(name)
