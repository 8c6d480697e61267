"""Shows how far a suite is: a bar on a terminal, and a line now and then in a log."""

from __future__ import annotations

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ptolab.suite.results import STATUSES, Result
from ptolab.suite.writers import heading

_LOG_SECONDS = 15.0


@contextmanager
def progress(total: int, verbose: bool) -> Iterator[Callable[[Result], None]]:
    """Gives the call to make for each result. All of it goes to standard error."""
    counts = Counter[str]()
    with (_bar if sys.stderr.isatty() else _log)(total) as show:

        def advance(result: Result) -> None:
            counts[result.outcome.status] += 1
            if verbose:
                print(f"{heading(result)} ({result.outcome.seconds:.2f} s)", file=sys.stderr)
            show(counts.total(), ", ".join(f"{counts[status]} {status}" for status in STATUSES if counts[status]))

        yield advance


@contextmanager
def _bar(total: int) -> Iterator[Callable[[int, str], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = BarColumn(), MofNCompleteColumn(), "cases", TimeElapsedColumn(), "{task.description}"
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, counts: bar.update(task, completed=done, description=counts)


@contextmanager
def _log(total: int) -> Iterator[Callable[[int, str], None]]:
    shown = time.monotonic()

    def show(done: int, counts: str) -> None:
        nonlocal shown
        if time.monotonic() - shown > _LOG_SECONDS:
            shown = time.monotonic()
            print(f"{done} of {total} cases: {counts}", file=sys.stderr)

    yield show
