"""Run jobs on Dask workers. They exchange rows through a shared folder or S3, or not at all."""

from __future__ import annotations

import logging
import os
import pickle
import signal
import threading
import unicodedata
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from splitgate.engine.object_scratch import ObjectScratch
from splitgate.engine.processes import safe_path
from splitgate.engine.runtime import Engine, running
from splitgate.engine.scratch import Scratch
from splitgate.engine.settings import Sizes
from splitgate.errors import InputError, SplitgateError, about

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 120  # with no worker for this long, nobody is coming


@cache
def _versions() -> str:
    return f"splitgate {version('splitgate')} with Unicode {unicodedata.unidata_version}"


def _on_worker(
    versions: str, scratch: Path | ObjectScratch | None, *call: Any
) -> tuple[Any, Exception | None]:
    """Checked for every job, since a worker can join at any time."""
    try:
        if versions != _versions():
            raise InputError(
                f"dask: a worker has {_versions()} and this machine has {versions}, so their "
                "keys could differ; install the same Python and splitgate on both"
            )
        if isinstance(scratch, ObjectScratch):
            with about("dask: on a worker"):
                _require_reachable(scratch)
        elif scratch and not scratch.is_dir():
            raise InputError(
                f"dask: a worker cannot see {scratch.parent}; set --scratch or engine.scratch "
                "to a folder that every machine shares, or to a prefix on S3"
            )
        return call[0](*call[1:]), None
    except Exception as error:
        # Raised here, it would go to the worker's log, and it may quote a cell.
        return None, error


@lru_cache(16)  # a request for each run, and not for each job
def _require_reachable(scratch: ObjectScratch) -> None:
    if not scratch.is_leased():
        raise InputError(
            f"{scratch.url} lacks the run's objects; give every machine the same AWS_ENDPOINT_URL"
        )


@dataclass(frozen=True)
class _Job:
    future: Any

    def cancel(self) -> None:
        self.future.cancel()

    def result(self) -> Any:
        from distributed import KilledWorker

        try:
            while True:
                try:
                    value, error = self.future.result(timeout=5)
                    break
                except TimeoutError:
                    _require_workers(self.future.client)
        except SplitgateError:
            raise
        except KilledWorker:
            raise SplitgateError(
                "dask: one job ended every worker that tried it; give the workers more memory"
            ) from None
        except Exception as lost:
            raise SplitgateError(
                f"dask: the cluster did not run a job ({type(lost).__name__}); check that the "
                "scheduler is up, and that splitgate is installed on the workers"
            ) from None
        if error:
            raise error
        return value


def _require_workers(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError:
        raise SplitgateError(
            f"dask: the scheduler has had no worker for {_WORKER_SECONDS} s; start one"
        ) from None


@contextmanager
def connect(address: str, scratch: Scratch, cores: int) -> Iterator[tuple[Callable[..., Any], int]]:
    """Yield a function that submits a call, and how many calls the cluster runs at once."""
    with _client(address, scratch, cores) as client:
        shared = scratch.objects or scratch.folder()
        yield partial(_submit, client, shared), sum(client.nthreads().values()) or 1


@contextmanager
def connect_apart(
    address: str, engine: Engine, common: object
) -> Iterator[tuple[Callable[..., Any], int]]:
    """Like `connect`, for workers that share no folder. Each is sent `common` once.

    `submit(work, job)` calls `work(common, job)`, with a scratch in the worker's own folder.
    """
    name = f"splitgate-{uuid.uuid4().hex}"
    with _client(address, engine.scratch, engine.width) as client:
        from distributed import WorkerPlugin

        # A plugin reaches the workers that join later too, and is not lost with those that die.
        class Common(WorkerPlugin):  # type: ignore[misc]
            def __init__(self, pickled: bytes) -> None:
                self.pickled = pickled  # until a job has checked the worker's version
                self.scratches: list[Scratch] = []

            def teardown(self, worker: Any) -> None:
                for scratch in list(self.scratches):
                    scratch.close()

        try:
            try:
                client.register_plugin(Common(pickle.dumps(common)), name=name)
            except OSError:  # a worker died as it was sent; the scheduler has it, and will notice
                _require_workers(client)
            call = partial(_submit, client, None, _apart, name, engine.sizes)
            yield call, sum(client.nthreads().values()) or 1
        finally:
            with suppress(Exception):  # the cluster may be gone
                client.unregister_worker_plugin(name)


_unpickling = threading.Lock()


def _apart(name: str, sizes: Sizes, work: Callable[[Any, Any], Any], job: Any) -> Any:
    from distributed import get_worker

    worker = get_worker()
    if (plugin := worker.plugins.get(name)) is None:
        raise SplitgateError("dask: a worker was not sent what its jobs need; run again")
    with _unpickling:
        if plugin.pickled:
            plugin.common, plugin.pickled = pickle.loads(plugin.pickled), b""
    scratch = Scratch.under(worker.local_directory, sizes.held_bytes, shared=False)
    plugin.scratches.append(scratch)
    try:
        with running(Engine(scratch, sizes=sizes, remote=True)):
            return work(plugin.common, job)
    finally:
        plugin.scratches.remove(scratch)
        scratch.remove()


def _submit(client: Any, scratch: Path | ObjectScratch | None, *call: Any) -> _Job:
    # Bound, or Dask would search the arguments for tasks of its own.
    job = partial(_on_worker, _versions(), scratch, *call)
    return _Job(client.submit(job, key=f"splitgate-{uuid.uuid4().hex}"))


def _kill(process: Any) -> None:
    """Dask kills a worker that is slow to end, and loky's own method raises AttributeError."""
    with suppress(ProcessLookupError):
        os.kill(process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))


@contextmanager
def _client(address: str, scratch: Scratch, cores: int) -> Iterator[Any]:
    try:
        import dask.config
        from distributed import Client, LocalCluster
    except ImportError:
        raise InputError("dask: it is not installed; install splitgate's `dask` extra") from None
    with ExitStack() as stack:
        target: Any = address
        if address == "local":
            # Importing loky adds its way to start a process, which does not run the script again.
            from joblib.externals.loky.backend.process import LokyProcess

            LokyProcess.kill = _kill
            method = {"distributed.worker.multiprocessing-method": "loky"}
            stack.enter_context(dask.config.set(method))
            stack.enter_context(safe_path())
            cluster = LocalCluster(
                n_workers=cores,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
                local_directory=str(scratch.folder()),
                silence_logs=logging.CRITICAL,
            )
            target = stack.enter_context(cluster)
        try:
            client = Client(target, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError):
            raise SplitgateError(
                f"dask: no scheduler answers at {address}; start it, or use `local`"
            ) from None
        stack.callback(client.close)
        _require_workers(client)
        yield client
