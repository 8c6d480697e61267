"""`Program.check`: one search for each entry, and for each combination of the values that the caller lists."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from math import prod
from typing import Any

from ptolab.diagnostics import InputError
from ptolab.driver.options import Options
from ptolab.driver.runnable import Runnable
from ptolab.findings import Finding
from ptolab.findings.search import Exploration, Witness
from ptolab.inputs.arguments import OneOf, copies_of
from ptolab.report import Report
from ptolab.search.command_line import command_for
from ptolab.search.coverage import Coverage, identity, never_ran

_MAX_COMBINATIONS = 4096


def check(program: Runnable, args: Sequence[Any], options: Options) -> Report:
    cases = [options] if any(arg is not None for arg in args) else program.cases(options)
    reports = []
    for case in cases:
        for listed in _combinations(args):
            arguments = _padded(program, listed, case)
            if _lacks_some(program, arguments, case) or (case.any_blocks and not arguments and program.has_blocks):
                report = program.search(arguments, case).check()
            else:
                report = run_on_copies(program, arguments, case)[0]
            if len(cases) > 1:
                report.assumed = [f"for {' + '.join(case.entry or ())}: {line}" for line in report.assumed]
            reports.append(report)
    return _merged(reports)


def run_on_copies(program: Runnable, args: Sequence[Any], options: Options) -> tuple[Report, list[Any]]:
    """One run, with typical values for the arguments that are missing. It also gives them all as it left them."""
    args = _padded(program, args, options)
    if _lacks_some(program, args, options):
        return program.search(args, options).run_once()
    arguments, coverage = copies_of(args), Coverage({})
    report = program.execute(arguments, options._replace(observers=[*options.observers, coverage]))
    report.unreached = [inst.location for inst in never_ran(program.modules(), coverage.sites)]
    if report.findings:
        witness = Witness(tuple(args), options.blocks, command_for(program, args, options))
        report.findings = [replace(finding, witness=witness) for finding in report.findings]
    return report, arguments


def _padded(program: Runnable, args: Sequence[Any], options: Options) -> list[Any]:
    return [*args, *[None] * (len(program.parameters(options)) - len(args))]


def _lacks_some(program: Runnable, args: Sequence[Any], options: Options) -> bool:
    """With too many arguments nothing is chosen, and the run refuses them."""
    parameters = program.parameters(options)
    return len(args) == len(parameters) and any(
        a is None and not p.optional for a, p in zip(args, parameters, strict=True)
    )


def _combinations(args: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    choices = [arg.values if isinstance(arg, OneOf) else (arg,) for arg in args]
    if not 1 <= (count := prod(map(len, choices))) <= _MAX_COMBINATIONS:
        raise InputError(f"the listed values have {count} combinations; there must be 1 to {_MAX_COMBINATIONS}")
    return product(*choices)


def _merged(reports: Sequence[Report]) -> Report:
    if len(reports) == 1:
        return reports[0]
    findings: dict[object, Finding] = {}
    for finding in Report.of(finding for report in reports for finding in report.findings).findings:
        findings.setdefault(identity(finding), finding)
    total = Report(list(findings.values()), sum(report.waived for report in reports), reports[0].checked)
    total.assumed = list(dict.fromkeys(line for report in reports for line in report.assumed))
    total.unreached = list(dict.fromkeys(place for report in reports for place in report.unreached))
    total.printed = [line for report in reports for line in report.printed]
    total.written = {name for report in reports for name in report.written}
    total.mismatches, total.intermediates = reports[-1].mismatches, reports[-1].intermediates
    total.recording = next((report.recording for report in reports if report.recording), None)
    if explorations := [report.exploration for report in reports if report.exploration]:
        total.exploration = reduce(Exploration.joined, explorations)
    return total
