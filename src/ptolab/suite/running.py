"""Runs a whole suite, here or on a cluster."""

from __future__ import annotations

import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

from ptolab.diagnostics import InputError
from ptolab.host import usable_cores
from ptolab.suite.case import MAX_SECONDS, Skipped, read_case
from ptolab.suite.pool import run_here
from ptolab.suite.results import CaseJob, Outcome, Result, Results, Settings

_NOT_RUN = Outcome("SKIP", message="the run was interrupted", incomplete=True)


def run_cases(
    cases: Mapping[str, Path],
    settings: Settings | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    done: Callable[[Result], None] = lambda result: None,
) -> Results:
    """Runs what `find_cases` gave, and calls `done` as each ends. After Ctrl-C it returns the results so far."""
    settings = settings or Settings()
    _check(settings, workers, scheduler)
    started, interrupted = time.monotonic(), False
    outcomes: dict[str, Outcome] = {}

    def record(name: str, outcome: Outcome) -> None:
        outcomes[name] = outcome
        done(Result(name, cases[name], outcome))

    try:
        jobs = []
        for name, folder in cases.items():
            try:
                jobs.append(CaseJob(name, read_case(folder), settings))
            except InputError as error:
                record(name, Outcome("FAIL", "load", str(error)))
            except Skipped as reason:
                record(name, Outcome("SKIP", message=str(reason)))
        with closing(_dispatch(jobs, workers, scheduler)) as finished:
            for job, outcome in finished:
                record(job.name, outcome)
    except KeyboardInterrupt:
        interrupted = True
    results = [Result(name, folder, outcomes.get(name, _NOT_RUN)) for name, folder in cases.items()]
    return Results(results, time.monotonic() - started, interrupted)


def _check(settings: Settings, workers: int | None, scheduler: str | None) -> None:
    if settings.timeout is not None and not 0 < settings.timeout <= MAX_SECONDS:
        raise InputError(f"the time limit must be above 0 and at most {MAX_SECONDS} seconds, not {settings.timeout}")
    if workers is not None and workers < 1:
        raise InputError(f"the number of cases at once must be at least 1, not {workers}")
    if scheduler is not None:
        if not scheduler.strip():
            raise InputError("the scheduler's address is empty")
        if workers is not None:
            raise InputError("on a cluster, its workers' threads set the number of cases at once")
        if not find_spec("distributed"):
            raise InputError('a scheduler needs dask.distributed: pip install "ptolab[cluster]"')


def _dispatch(
    jobs: Sequence[CaseJob], workers: int | None, scheduler: str | None
) -> Generator[tuple[CaseJob, Outcome], None, None]:
    if scheduler is None:
        return run_here(jobs, workers or usable_cores())
    from ptolab.suite.cluster import run_on_cluster

    return run_on_cluster(jobs, scheduler)
