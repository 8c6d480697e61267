"""`ptolab diff`"""

from __future__ import annotations

import argparse
import json
from copy import deepcopy

from ptolab.cli import debugging, launch, viewing
from ptolab.cli.run import named_arrays
from ptolab.diagnostics import InputError
from ptolab.inputs.compare import Golden, Tolerance
from ptolab.report import text
from ptolab.report.wording.phrases import plural


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="A", help="the build in doubt: a kernel file, k.py[::kernel] or a PyPTO build folder")
    add("reference", metavar="B", help="the build whose values count as right")
    add("--inputs", metavar="X.npz", help="the arrays, by parameter name or as argN; left out, they are made up")
    debugging.configure(parser)
    launch.configure(parser)


def execute(args: argparse.Namespace) -> int:
    program = launch.prepare(args.source, args, check=False).program
    reference, options, given = launch.prepare(args.reference, args, check=False)
    parameters = reference.parameters(options)
    if [p[1:3] for p in parameters] != [p[1:3] for p in program.parameters(options)]:
        raise InputError(f"{args.source} and {args.reference} do not take the same parameters")
    arguments = reference.search(given, options).arguments()

    results = deepcopy(arguments)
    expected = reference.execute(results, options._replace(intermediates=True, record=False))
    if expected.verdict in ("error", "incomplete"):
        raise InputError(f"{args.reference} does not run to its end:\n{expected}")
    tolerance, arrays = Tolerance(args.rtol, args.atol), named_arrays(parameters, results)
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
        print(json.dumps(report.to_json() | {"intermediates": shared} | extras, indent=2))
    else:
        if report.verdict in ("error", "incomplete"):
            print(launch.rendered(report))
        elif report.mismatches:
            print("\n".join(text.wrong_values(report.mismatches)))
        compared = f"{plural(len(arrays), 'argument')} and {plural(shared, 'intermediate')}"
        print(f"{len(report.mismatches) or 'none'} of {compared} differ")
    return 1 if report.mismatches else launch.exit_status(report.verdict, args)
