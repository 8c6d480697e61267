"""One run of a program, from its bound arguments to its report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ptolab.device import Machine
from ptolab.driver.options import Options
from ptolab.driver.runner import Runner
from ptolab.driver.values import ArgumentArrays, examine, intermediates
from ptolab.findings import Problem
from ptolab.report import Report
from ptolab.report.outcome import is_waived
from ptolab.report.wording import Language, worded
from ptolab.target import Target


def execute(
    target: Target,
    options: Options,
    start: Callable[[Machine], None],
    results: ArgumentArrays,
    memo: dict[Any, Any],
    language: Language,
    known: Sequence[Problem],
) -> Report:
    """`known` has what was found without running. If the run stops at the same op, its own problem replaces that."""
    recording = None
    if options.record:
        from ptolab.timeline import Recording

        recording = Recording(target)
        options = options._replace(observers=[*options.observers, recording])
    keeps_intermediates = options.intermediates or not all(map(results.is_parameter, options.expect))
    runner = Runner(target, options, start, keeps_intermediates)
    checker = None
    if options.check:
        from ptolab.checks import Checker
        from ptolab.driver.poison import checked_problems

        def is_set_aside(problem: Problem) -> bool:
            finding = worded(problem, language)
            return is_waived(finding) or options.accepts(finding)

        checker = Checker(target, strict=options.strict, notes=options.notes, memo=memo)
        problems = checked_problems(runner, checker, is_set_aside)
    else:
        problems = runner.run().problems
    stops = [problem for problem in problems if problem.severity == "error" or problem.kind == "unsupported"]
    met = {str(problem.places[0]) for problem in stops if problem.places}
    unmet = [problem for problem in known if met.isdisjoint(map(str, problem.places))]
    mismatches, warnings = examine(runner, results, checker, explains=not stops)
    return Report.of(
        (worded(problem, language) for problem in [*problems, *unmet, *warnings]),
        checked=bool(options.check),
        printed=runner.printed,
        written=runner.written,
        overrun=runner.overrun,
        mismatches=mismatches,
        intermediates={name: result.arrays[0] for name, result in intermediates(runner.machine).items()},
        recording=recording,
    )
