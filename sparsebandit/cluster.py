"""A connection to a Dask cluster, whose failures become this package's errors."""

import asyncio
import logging
import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from sparsebandit import __version__, progress
from sparsebandit.errors import InputError, SparseBanditError

try:
    from distributed import Client, KilledWorker, WorkerPlugin, as_completed, get_worker
except ImportError as error:
    raise InputError("a scheduler needs Dask. Install it: pip install 'dask[distributed]'") from error

_SECONDS_TO_CONNECT = 5
_FULLEST = 0.75  # of a worker's memory: by default, Dask pauses it at 0.8


class _Client(Client):
    def start(self, **options: Any) -> None:
        """A client left half started would stall the interpreter's exit.

        Dask's own timeout ends once a port accepts the connection, whether or not it ever answers.
        """
        try:
            super().start(callback_timeout=_SECONDS_TO_CONNECT, **options)
        except BaseException:
            self.close()
            raise


class Cluster:
    """`advice` says what to do after the scheduler was lost."""

    def __init__(self, address: str, advice: str) -> None:
        if not (isinstance(address, str) and address.strip()):
            raise InputError(f"scheduler must be an address such as tcp://HOST:8786, not {address!r}.")
        try:
            self.client = _Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError, TypeError, OverflowError) as error:
            silent = isinstance(error, TimeoutError)
            reason = f"no answer in {_SECONDS_TO_CONNECT} seconds" if silent else str(error).rstrip(".")
            raise InputError(
                f"cannot reach a Dask scheduler at {address}: {reason}. Check the address "
                "(tcp://HOST:PORT) and that `dask scheduler` runs there, or leave out `scheduler=`."
            ) from error
        self._lost = f"lost the Dask scheduler at {address}. {advice}"
        self._workers: list[str] = []

    def await_workers(self) -> None:
        if not self.client.nthreads():
            progress.remark("The Dask scheduler has no workers. Waiting for one; Ctrl-C stops.")
            self.client.wait_for_workers(1)
        self._workers = sorted(self.client.nthreads())

    def submit(
        self, place: int, function: Callable[..., Any], /, *arguments: Any, key: str = "copy", **options: Any
    ) -> Any:
        """A future. Tasks of one `place` prefer one worker, and consecutive places take turns."""
        preferred = [self._workers[place % len(self._workers)]] if self._workers else None
        options |= {"workers": preferred, "allow_other_workers": bool(preferred)}
        return self.client.submit(function, *arguments, key=f"{key}-{uuid.uuid4().hex}", **options)

    def gather(self, futures: list[Any]) -> list[Any]:
        """Wait for results, and note which workers have come or gone meanwhile."""
        with self.named_failures():
            while awaited := next((future for future in futures if not future.done()), None):
                try:
                    awaited.exception(timeout=2)
                except TimeoutError:
                    self.client.run_on_scheduler(_release_stranded)
            results = self.client.gather(futures)
            self._workers = sorted(self.client.nthreads())
        return list(results)

    def map(self, work: Callable[[Any], Any], tasks: Sequence[Any]) -> Iterator[Any]:
        """Results as they come. `work` goes once to each worker, late joiners included, as a plugin.

        Scattered data would not do: Dask drops its spare copies, and it is gone when the last holder dies.
        """
        name, plugin, futures = f"sparsebandit-{uuid.uuid4().hex}", WorkerPlugin(), []
        vars(plugin).update(work=work, version=__version__)

        def run(task: Any) -> Any:
            delivered: Any = get_worker().plugins[name]
            check_version(delivered.version)
            return delivered.work(task)

        try:
            self.await_workers()
            self.client.register_plugin(plugin, name=name)
            futures = self.client.map(run, tasks, key=name)
            yield from (future.result() for future in as_completed(futures, loop=self.client.loop))
        finally:
            if self.client.status == "running":
                with suppress(OSError, ValueError):  # the scheduler is gone, or never had the plugin
                    self.client.cancel(futures)
                    self.client.unregister_worker_plugin(name)

    @contextmanager
    def named_failures(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            raise InputError(
                f"the Dask cluster cannot load the work: {error}. Install sparsebandit, and the module of "
                "any policy of your own, for the scheduler and every worker."
            ) from error
        except KilledWorker as error:
            raise SparseBanditError(
                "one task killed several Dask workers, perhaps for lack of memory. Give each more."
            ) from error
        except SparseBanditError:
            raise
        except Exception as error:
            if isinstance(error, CancelledError | OSError) or self.client.status != "running":
                raise SparseBanditError(self._lost) from error
            raise


def _release_stranded(dask_scheduler: Any) -> None:
    """A task that prefers a lost worker may run on any. If none was running just then, Dask forgets that."""
    stranded = [task.key for task in dask_scheduler.unrunnable if task.loose_restrictions]
    dask_scheduler.transitions(dict.fromkeys(stranded, "processing"), "release-stranded")


@contextmanager
def connected(address: str, advice: str = "Start it again, and repeat the call.") -> Iterator[Cluster]:
    """Dask logs a traceback when it loses the scheduler, which is reported here as one error."""
    log = logging.getLogger("distributed.client")
    level = log.level
    log.setLevel(logging.CRITICAL)
    try:
        cluster = Cluster(address, advice)
        with cluster.client, cluster.named_failures():
            yield cluster
    finally:
        log.setLevel(level)


def check_version(version: str) -> None:
    """On a worker, with the client's version."""
    if version != __version__:
        raise InputError(
            f"a Dask worker has sparsebandit {__version__}, not {version}. Install the same on all."
        )


def make_room(size: int) -> None:
    """On a worker, spill results to disk until `size` more bytes fit.

    Dask spills only once memory is in use, which is too late for a task that takes much of it at once.
    """
    worker = get_worker()
    data: Any = worker.data

    async def spill() -> None:
        limit = _FULLEST * (worker.memory_manager.memory_limit or math.inf)
        while getattr(data, "fast", None) and worker.monitor.get_process_memory() + size > limit:
            if data.evict() < 0:
                break
            await asyncio.sleep(0)

    asyncio.run_coroutine_threadsafe(spill(), worker.loop.asyncio_loop).result()  # type: ignore[attr-defined]
