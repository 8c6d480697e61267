"""`Program.check`: runs on copies of the arguments, with made-up ones for those that are missing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ptolab.api.arguments import copied
from ptolab.api.doubts import Doubts
from ptolab.api.options import Options
from ptolab.api.program import MadeUp, Program
from ptolab.api.reach import Reach
from ptolab.machine.memory import Array
from ptolab.report import Report


def improvise(program: Program, args: Sequence[Any], options: Options) -> tuple[Report, list[Any]]:
    total, reach = Report(checked=bool(options.check)), Reach()
    cases = [options] if any(arg is not None for arg in args) else program.cases(options)
    for case in cases:
        made = _completed(program, args, case)
        report = program.attempt(made.arguments, case._replace(observers=[*case.observers, reach]))
        if made.assumed and report.verdict == "error":
            report.findings = list(map(Doubts(program.modules(), made.guessed).temper, report.findings))
        entry = f"for {' + '.join(case.entry or ())}: " * (len(cases) > 1)
        total.assumed += [entry + assumption for assumption in made.assumed]
        total.findings += report.findings
        total.printed += report.printed
        total.recording = total.recording or report.recording
        total.written |= report.written
        total.waived += report.waived
    total.findings = Report.of(dict.fromkeys(total.findings)).findings
    total.unreached = [inst.location for inst in reach.missed(program.modules())]
    return total, made.arguments


def _completed(program: Program, args: Sequence[Any], options: Options) -> MadeUp:
    parameters, copies = program.parameters(options), dict[int, Array]()
    arguments = [copied(arg, copies) for arg in args] + [None] * (len(parameters) - len(args))
    needed = [arg is None and not parameter.optional for arg, parameter in zip(arguments, parameters, strict=False)]
    return (
        program.make_up(arguments, options) if any(needed) and len(args) <= len(parameters) else MadeUp(arguments, [])
    )
