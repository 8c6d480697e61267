"""One run of a program, from its bound arguments to its report."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ptolab.device import Machine
from ptolab.driver.options import Options
from ptolab.driver.runner import Runner
from ptolab.host import relaxed_gc
from ptolab.report import Report
from ptolab.report.wording import Language, worded
from ptolab.target import Target


@relaxed_gc()
def execute(
    target: Target, options: Options, start: Callable[[Machine], None], memo: dict[Any, Any], language: Language
) -> Report:
    recording = None
    if options.record:
        from ptolab.timeline import Recording

        recording = Recording(target)
        options = options._replace(observers=[*options.observers, recording])
    runner = Runner(target, options, start)
    if options.check:
        from ptolab.driver.poison import checked_problems

        problems = checked_problems(runner, memo, lambda problem: not Report.of([worded(problem, language)]).findings)
    else:
        problems = runner.run().problems
    return Report.of(
        (worded(problem, language) for problem in problems),
        checked=bool(options.check),
        printed=runner.printed,
        written=runner.written,
        overrun=runner.overrun,
        recording=recording,
    )
