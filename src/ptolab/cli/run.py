"""`ptolab run`"""

from __future__ import annotations

import argparse
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from ptolab.cli import debugging, launch, viewing
from ptolab.cli.output import exit_status, print_json, rendered
from ptolab.diagnostics import InputError
from ptolab.files import new_folder
from ptolab.inputs.compare import Tolerance, as_numbers, compares_anything, goldens_of
from ptolab.inputs.npz import read_arrays, write_arrays
from ptolab.inputs.parameters import Parameter, left_out
from ptolab.numerics.plan import Array

_SHOWN = 4


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        metavar="SOURCE",
        help="a .pto, C++ or Python file (k.py[::kernel]), a PyPTO build folder, or - for stdin",
    )
    add("-o", "--output", metavar="OUT.npz", help="save all the arrays after the run")
    add("--save-case", type=Path, metavar="DIR", help="save this run as a case for `ptolab test`")
    debugging.configure_results(parser)
    debugging.configure(parser)
    launch.configure(parser)
    viewing.configure(parser)


def execute(args: argparse.Namespace) -> int:
    program, options, arguments = launch.prepare(args.source, args, check=not args.no_check)
    parameters = program.parameters(options)
    expected = read_arrays(args.expect, launch.limits_of(args)) if args.expect else {}
    tolerance, saved = Tolerance(args.rtol, args.atol), ""
    goldens = goldens_of(expected, tolerance, args.expect)
    if args.expect and not compares_anything(goldens):
        raise InputError(f"{args.expect} has no element to compare: its arrays are missing, empty or masked out")
    missing = left_out(parameters, arguments)
    if args.inputs and missing:
        raise InputError(
            f"nothing is given for {', '.join(missing)}; arrays go in {args.inputs}, scalars there or in --arg"
        )
    with ExitStack() as drafts:  # so that bad input which only the run shows leaves no folder behind
        dump = args.dump and drafts.enter_context(new_folder(args.dump))
        if args.save_case:
            from ptolab.suite.case import CASE_FILE
            from ptolab.suite.saving import SavedRun, save_case

            run = SavedRun(Path(args.source), program, arguments, options, expected, tolerance, args.warnings_as_errors)
            saved = save_case(drafts.enter_context(new_folder(args.save_case, last=CASE_FILE)), run)
        options = debugging.applied(args, options._replace(expect=goldens, intermediates=bool(dump)))
        with launch.progress(options) as options:
            if missing:
                report, arguments = program.run_on_copies(arguments, options)
            else:
                report = program.execute(arguments, options)
        program.refuse_short_arrays(report, arguments, options)
        arrays = debugging.named_arrays(parameters, arguments)
        if dump:
            debugging.dump(dump, report, arrays)
    if args.output:
        write_arrays(args.output, {parameter.name: array for parameter, array in arrays.items()})
    extras = viewing.show(report, args) | ({"case": {"folder": str(args.save_case), "expects": saved}} if saved else {})
    if args.json:
        print_json(report.to_json() | extras)
    else:
        if not (args.output or args.expect or report.verdict == "error"):
            for parameter, array in arrays.items():
                if parameter.name in report.written:
                    print(_summary(parameter, array))
        print(rendered(report))
        if args.expect and not report.mismatches:
            print(f"the values match {args.expect}")
        if saved:
            print(f"saved the case {args.save_case}, which expects {saved}")
    return 1 if report.mismatches else exit_status(report.verdict, args.warnings_as_errors)


def _summary(parameter: Parameter, array: Array) -> str:
    numbers = as_numbers(array, parameter.element)
    first = ", ".join(f"{number:.4g}" for number in numbers[:_SHOWN].tolist())
    extremes = ""
    if array.size > _SHOWN:
        extremes = f", from {np.fmin.reduce(numbers):.4g} to {np.fmax.reduce(numbers):.4g}"
        if nans := np.isnan(numbers).sum():
            extremes += f", and {nans} NaN"
    shape = "x".join(map(str, array.shape))
    more = ", ..." if array.size > _SHOWN else ""
    return f"{parameter.name} = [{first}{more}]  ({shape} x {parameter.element}{extremes})"
