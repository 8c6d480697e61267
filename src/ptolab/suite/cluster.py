"""Runs cases on a dask.distributed cluster. Each case's files travel with it, so no file system need be shared."""

# mypy: allow-untyped-calls

from __future__ import annotations

import logging
import os
import tempfile
import threading
import time
import uuid
import warnings
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import distributed

from ptolab import __version__
from ptolab.diagnostics import InputError
from ptolab.suite.folders import pack, unpack
from ptolab.suite.pool import Pool
from ptolab.suite.results import CaseJob, Outcome

_CONNECT_SECONDS = 10
_WORKERLESS_SECONDS = 120  # how long a cluster may have no worker before the remaining cases fail
_POLL_SECONDS = 1
_QUEUED = 3  # cases sent ahead for each thread; the rest stay on disk
_PATHS = ("program", "repaired", "inputs", "expected")


class _Parcel:
    """A job with its files. It is not a tuple or a dataclass, because dask would search those for tasks."""

    def __init__(self, job: CaseJob) -> None:
        self.job = job
        self.files = {field: pack(path) for field in _PATHS if (path := getattr(job.case, field))}
        self.release = __version__


class _Pools(distributed.WorkerPlugin):
    """Gives each worker a pool for the length of a run, so that a case cannot crash or hang the worker itself."""

    def setup(self, worker: distributed.Worker) -> None:
        self.pool = Pool()

    def teardown(self, worker: distributed.Worker) -> None:
        self.pool.close()


def _run_parcel(parcel: _Parcel, plugin: str) -> Outcome:
    """Runs on a worker."""
    job = parcel.job
    if parcel.release != __version__:
        return Outcome("FAIL", "load", f"the worker has ptolab {__version__}, but this run needs {parcel.release}")
    worker = distributed.get_worker()
    pools = worker.plugins[plugin]
    assert isinstance(pools, _Pools)
    with tempfile.TemporaryDirectory(prefix="ptolab-", dir=worker.local_directory) as scratch:
        places: dict[str, Any] = {}
        originals = {}
        for field, packed in parcel.files.items():
            original: Path = getattr(job.case, field)
            places[field] = place = Path(scratch, field, os.path.basename(os.path.abspath(original)))
            originals[str(place)] = str(original)
            place.parent.mkdir()
            unpack(packed, place)
        outcome = pools.pool.run(job._replace(case=job.case._replace(**places)))
    return outcome._replace(
        message=_renamed(outcome.message, originals), findings=_renamed(list(outcome.findings), originals)
    )


def _renamed(value: Any, originals: Mapping[str, str]) -> Any:
    """Text, or JSON, that names the user's files in place of the worker's copies."""
    if isinstance(value, list):
        return [_renamed(item, originals) for item in value]
    if isinstance(value, dict):
        return {key: _renamed(item, originals) for key, item in value.items()}
    if isinstance(value, str):
        for copy, original in originals.items():
            value = value.replace(copy, original)
    return value


class _Run:
    def __init__(self, client: distributed.Client, jobs: Sequence[CaseJob], plugin: str) -> None:
        self.client, self.plugin = client, plugin
        self.waiting = deque(jobs)
        self.sent: dict[distributed.Future[Outcome], CaseJob] = {}
        self.news = threading.Event()
        self.threads = 0
        self.counted = -float(_POLL_SECONDS)
        self.staffed = time.monotonic()

    def outcomes(self) -> Iterator[tuple[CaseJob, Outcome]]:
        while self.waiting or self.sent:
            try:
                self._count_threads()
            except OSError as error:
                lost = Outcome("FAIL", "run", f"the cluster did not run it: {error}")
                yield from ((job, lost) for job in (*self.sent.values(), *self.waiting))
                return
            yield from self._send()
            if self.sent:
                self.news.wait(_POLL_SECONDS)
                self.news.clear()
            for future in [future for future in self.sent if future.done()]:
                if outcome := _collect(future):
                    yield self.sent.pop(future), outcome

    def _count_threads(self) -> None:
        now = time.monotonic()
        if self.client.status != "running":
            raise ConnectionError("the connection to the scheduler was lost")
        if now - self.counted >= _POLL_SECONDS:
            self.threads, self.counted = sum(self.client.nthreads().values()), now
            if self.threads:
                self.staffed = now
            elif now - self.staffed > _WORKERLESS_SECONDS:
                raise TimeoutError(f"it had no workers for {_WORKERLESS_SECONDS} s")

    def _send(self) -> Iterator[tuple[CaseJob, Outcome]]:
        """Yields the cases whose files cannot be read."""
        while self.waiting and len(self.sent) < _QUEUED * max(self.threads, 1):
            job = self.waiting.popleft()
            try:
                parcel = _Parcel(job)
            except InputError as error:
                yield job, Outcome("FAIL", "load", str(error))
                continue
            # The files go in the task, which the scheduler keeps. Scattered data would die with its worker.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                future = self.client.submit(_run_parcel, parcel, self.plugin, key=f"ptolab-{uuid.uuid4()}")
            future.add_done_callback(lambda _: self.news.set())
            self.sent[future] = job


def _collect(future: distributed.Future[Outcome]) -> Outcome | None:
    """None if the result died with its worker, and is being worked out again."""
    try:
        return future.result(_POLL_SECONDS)
    except TimeoutError:
        return None
    except Exception as error:  # such as KilledWorker, once the scheduler has tried the case on several workers
        return Outcome("FAIL", "run", f"the cluster did not run it: {type(error).__name__}: {error}")


def run_on_cluster(jobs: Sequence[CaseJob], address: str) -> Generator[tuple[CaseJob, Outcome], None, None]:
    """Yields the outcomes as they come. The scheduler gives the cases of a worker that dies to another."""
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot connect to the scheduler at {address}: {error}") from None
    plugin = f"ptolab-{uuid.uuid4()}"
    try:
        try:
            client.register_plugin(_Pools(), plugin)
        except ImportError as error:
            raise InputError(f"the scheduler and every worker need ptolab {__version__} installed: {error}") from None
        yield from _Run(client, jobs, plugin).outcomes()
    finally:
        _leave(client, plugin)


def _leave(client: distributed.Client, plugin: str) -> None:
    if client.status == "running":
        with suppress(OSError, ValueError, KeyError):
            client.unregister_worker_plugin(plugin)
    # A client that is closed while it tries to reconnect logs a traceback. The cases have reported the loss.
    logger = logging.getLogger("distributed.client")
    disabled, logger.disabled = logger.disabled, True
    try:
        client.close()
    finally:
        logger.disabled = disabled
