"""The process in which cases run, one after another.

It reads pickled jobs from standard input. On standard output it says that it is ready, and then answers each job with
the stages as they begin and an `Outcome`.
"""

from __future__ import annotations

import _thread
import faulthandler
import gc
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from importlib import import_module

from ptolab.host import YOUNG_OBJECTS
from ptolab.suite.judge import Judge
from ptolab.suite.pool import GRACE_SECONDS, overdue
from ptolab.suite.results import CaseJob, Outcome, Stage

# Imported late elsewhere; here that would count against the first case's time.
_NEEDED = ("ptolab.inputs.bind", "ptolab.driver.run", "ptolab.driver.poison")


def _decide(job: CaseJob, tell: Callable[[object], None]) -> tuple[Outcome, bool]:
    """Also says whether the process is fit for another case."""
    stages: list[Stage] = ["load"]

    def entered(stage: Stage) -> None:
        stages.append(stage)
        tell(stage)

    # An interrupt makes the machine say where its cores are. If it is not heard, the pool kills this process.
    alarm = threading.Timer(job.seconds, _thread.interrupt_main)
    try:
        try:
            alarm.start()
            return Judge(job, entered).decide(), True
        finally:
            alarm.cancel()
            alarm.join()
    except KeyboardInterrupt as interrupt:
        lines = [overdue(job), *getattr(interrupt, "__notes__", ())]
    except BaseException as error:  # a build folder's Python may raise anything, or exit
        lines = [f"crashed with {error!r}", traceback.format_exc().rstrip()]
    return Outcome("FAIL", stages[-1], "\n".join(lines)), False


def main() -> None:
    # What a case prints or reads must not get mixed with the messages.
    jobs, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDWR), 0)
    os.dup2(0, 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    faulthandler.enable(all_threads=False)

    def tell(message: object) -> None:
        answers.write(pickle.dumps(message))
        answers.flush()

    for module in _NEEDED:
        import_module(module)
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
    home, fit = os.getcwd(), True
    tell("ready")
    while fit and jobs.peek(1):
        job: CaseJob = pickle.load(jobs)
        # Ends a hung case even if the pool itself has been killed.
        faulthandler.dump_traceback_later(job.seconds + 2 * GRACE_SECONDS, exit=True)
        started = time.process_time()
        outcome, fit = _decide(job, tell)
        faulthandler.cancel_dump_traceback_later()
        os.chdir(home)
        sys.stderr.flush()
        tell((outcome._replace(cpu_seconds=time.process_time() - started), fit))


if __name__ == "__main__":
    main()
