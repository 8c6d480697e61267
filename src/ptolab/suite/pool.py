"""Runs cases in processes of their own, so that a crash or a hang costs only one."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager, suppress
from typing import Any

from ptolab.diagnostics import InputError
from ptolab.suite.results import CaseJob, Outcome, Stage

GRACE_SECONDS = 2.0  # for a case that is out of time to say where it is

_START_SECONDS = 120.0
_LOG_BYTES, _LOG_LINES = 8192, 12
# The cases fill the cores already, and a library reads its variable only as it loads.
_THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def overdue(job: CaseJob) -> str:
    return f"timed out after {job.seconds:g} s"


class _Process:
    """A `ptolab.suite.worker`. It is a fresh interpreter, since a fork would inherit the caller's BLAS threads."""

    def __init__(self) -> None:
        self.log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self.child = subprocess.Popen(
            [sys.executable, "-P", "-m", "ptolab.suite.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env=os.environ | dict.fromkeys(_THREAD_COUNTS, "1") | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # so that Ctrl-C reaches only the pool, and a kill reaches what a case started
        )
        self.ready = False
        self.fit = True
        self.expired = False

    def run(self, job: CaseJob) -> Outcome:
        stage: Stage = "load"
        started = time.monotonic()
        assert self.child.stdin
        try:
            if not self.ready:
                with self._within(_START_SECONDS):
                    self.ready = bool(self._receive())
            self.log.truncate(0)
            started = time.monotonic()
            with self._within(job.seconds + GRACE_SECONDS):
                self.child.stdin.write(pickle.dumps(job))
                self.child.stdin.flush()
                while not isinstance(answer := self._receive(), tuple):
                    stage = answer
            outcome: Outcome = answer[0]
            self.fit = answer[1] and not self.expired
        except (EOFError, OSError, pickle.UnpicklingError):
            self.fit = False
            outcome = Outcome("FAIL", stage, overdue(job) if self.expired and self.ready else self._last_words())
        return outcome._replace(seconds=time.monotonic() - started)

    def _receive(self) -> Any:
        assert self.child.stdout
        return pickle.load(self.child.stdout)

    @contextmanager
    def _within(self, seconds: float) -> Iterator[None]:
        def expire() -> None:
            self.expired = True
            self.kill()

        timer = threading.Timer(seconds, expire)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()

    def _last_words(self) -> str:
        with self._within(GRACE_SECONDS):
            status = self.child.wait()
        cause = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exit status {status}"
        self.log.seek(max(0, self.log.seek(0, os.SEEK_END) - _LOG_BYTES))
        log = self.log.read().decode(errors="replace")
        # faulthandler puts the innermost call first; in any other output the end matters most.
        _, fatal, dump = log.partition("Fatal Python error")
        lines = (fatal + dump).splitlines()[:_LOG_LINES] or log.splitlines()[-_LOG_LINES:]
        return "\n".join([f"{'crashed' if self.ready else 'could not start'} with {cause}", *filter(None, lines)])

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self.child.kill()
            else:
                os.killpg(self.child.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        with suppress(BrokenPipeError), self.log, self.child:
            pass  # leaving them closes the files and collects the exit status


class Pool:
    """Any number of threads may call `run` at once. It keeps as many processes as have been busy together."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.idle: list[_Process] = []
        self.busy: set[_Process] = set()
        self.closed = False

    def run(self, job: CaseJob) -> Outcome:
        process = self._take()
        try:
            return process.run(job)
        finally:
            with self.lock:
                self.busy.remove(process)
                if process.fit and not self.closed:
                    self.idle.append(process)
                else:
                    process.close()

    def _take(self) -> _Process:
        with self.lock:
            if self.closed:
                raise InputError("the run is over")
            while self.idle and self.idle[-1].child.poll() is not None:  # not the next case's fault
                self.idle.pop().close()
            try:
                process = self.idle.pop() if self.idle else _Process()
            except OSError as error:
                raise InputError(f"cannot start a process to run cases in: {error.strerror}") from None
            self.busy.add(process)
            return process

    def close(self) -> None:
        with self.lock:
            self.closed = True
            for process in self.busy:
                process.kill()
            while self.idle:
                self.idle.pop().close()


def run_here(jobs: Sequence[CaseJob], workers: int) -> Generator[tuple[CaseJob, Outcome], None, None]:
    """Yields the outcomes as they come."""
    with ThreadPoolExecutor(workers) as threads, closing(Pool()) as pool:
        futures = {threads.submit(pool.run, job): job for job in jobs}
        for future in as_completed(futures):
            yield futures[future], future.result()
