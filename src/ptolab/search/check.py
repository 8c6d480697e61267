"""`Program.check`: runs on copies of the arguments, with made-up ones for those that are missing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ptolab.driver.options import Options
from ptolab.driver.runnable import GeneratedInputs, Runnable
from ptolab.inputs.arguments import copied
from ptolab.numerics.plan import Array
from ptolab.report import Report
from ptolab.search.coverage import Coverage
from ptolab.search.dependence import InputDependence


def check_with_generated_inputs(program: Runnable, args: Sequence[Any], options: Options) -> tuple[Report, list[Any]]:
    total, reach = Report(checked=bool(options.check)), Coverage()
    cases = [options] if any(arg is not None for arg in args) else program.cases(options)
    for case in cases:
        made = _completed(program, args, case)
        report = program.execute(made.arguments, case._replace(observers=[*case.observers, reach]))
        if made.assumed and report.verdict == "error":
            report.findings = list(map(InputDependence(program.modules(), made.guessed).downgrade, report.findings))
        entry = f"for {' + '.join(case.entry or ())}: " * (len(cases) > 1)
        total.assumed += [entry + assumption for assumption in made.assumed]
        total.findings += report.findings
        total.printed += report.printed
        total.recording = total.recording or report.recording
        total.written |= report.written
        total.waived += report.waived
        total.mismatches, total.intermediates = report.mismatches, report.intermediates
    total.findings = Report.of(dict.fromkeys(total.findings)).findings
    total.unreached = [inst.location for inst in reach.missed(program.modules())]
    return total, made.arguments


def _completed(program: Runnable, args: Sequence[Any], options: Options) -> GeneratedInputs:
    parameters, copies = program.parameters(options), dict[int, Array]()
    arguments = [copied(arg, copies) for arg in args] + [None] * (len(parameters) - len(args))
    needed = [arg is None and not parameter.optional for arg, parameter in zip(arguments, parameters, strict=False)]
    return (
        program.generate_inputs(arguments, options)
        if any(needed) and len(args) <= len(parameters)
        else GeneratedInputs(arguments, [])
    )
