"""`ptolab diff`"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from copy import deepcopy

from ptolab.cli import debugging, launch, viewing
from ptolab.cli.output import exit_status, print_json, rendered
from ptolab.diagnostics import InputError
from ptolab.inputs.compare import Golden, Tolerance
from ptolab.inputs.parameters import Parameter
from ptolab.report import text
from ptolab.report.wording.phrases import plural


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="A", help="the build to test: a .pto, C++ or Python file, or a PyPTO build folder")
    add("reference", metavar="B", help="the reference build, whose values count as right")
    debugging.configure(parser)
    launch.configure(parser)
    viewing.configure(parser)


def execute(args: argparse.Namespace) -> int:
    program = launch.prepare(args.source, args, check=False).program
    reference, options, given = launch.prepare(args.reference, args, check=False)
    parameters = reference.parameters(options)
    if _types(parameters) != _types(program.parameters(options)):
        raise InputError(f"{args.source} and {args.reference} do not take the same parameters")
    arguments = reference.search(given, options).arguments()

    results = deepcopy(arguments)
    expected = reference.execute(results, options._replace(intermediates=True, record=False))
    if not expected.passed:
        raise InputError(f"{args.reference} does not run to its end:\n{expected}")
    tolerance, arrays = Tolerance(args.rtol, args.atol), debugging.named_arrays(parameters, results)
    goldens = [
        Golden(ours.name, arrays[theirs], tolerance)
        for ours, theirs in zip(program.parameters(options), parameters, strict=True)
        if theirs in arrays
    ]
    goldens += [Golden(name, array, tolerance, optional=True) for name, array in expected.intermediates.items()]
    report = program.execute(arguments, debugging.applied(args, options._replace(expect=goldens, intermediates=True)))

    extras = viewing.show(report, args)
    shared = sum(name in report.intermediates for name in expected.intermediates)
    if args.json:
        print_json(report.to_json() | {"intermediates": shared} | extras)
    else:
        if not report.passed:
            print(rendered(report))
        elif report.mismatches:
            print("\n".join(text.wrong_values(report.mismatches)))
        compared = f"{plural(len(arrays), 'argument')} and {plural(shared, 'intermediate')}"
        print(f"{len(report.mismatches) or 'none'} of {compared} differ")
    return 1 if report.mismatches else exit_status(report.verdict, args.warnings_as_errors)


def _types(parameters: Sequence[Parameter]) -> list[tuple[str, bool]]:
    return [(parameter.element, parameter.is_array) for parameter in parameters]
