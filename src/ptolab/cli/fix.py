"""`ptolab fix`"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

from ptolab.api.fix import fix_file
from ptolab.api.fix.result import FixResult
from ptolab.cli import launch
from ptolab.cli.output import exit_status, print_json, rendered
from ptolab.cli.sources import defines_of, python_kernel
from ptolab.diagnostics import Source
from ptolab.report import Report
from ptolab.report.wording.phrases import plural


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        metavar="SOURCE",
        help="a .pto, C++ or Python file (k.py[::kernel]); the lines to add are printed as a diff",
    )
    add("--write", action="store_true", help="also add the lines to the file")
    launch.configure(parser, searching=True)


def execute(args: argparse.Namespace) -> int:
    result = _fixed(args)
    if args.json:
        print_json(result.to_json() | {"written": args.write and result.added > 0})
    else:
        sys.stdout.buffer.write(result.diff)  # as bytes, so that `patch` sees the file's own line endings
        sys.stdout.flush()
        print(_outcome(result, args), rendered(result.after, sys.stderr), *result.remarks, sep="\n", file=sys.stderr)
    return exit_status(result.after.verdict, args.warnings_as_errors)


def _fixed(args: argparse.Namespace) -> FixResult:
    if python := python_kernel(args.source):
        from ptolab.api.fix.by_trial import fix_by_trial
        from ptolab.api.fix.python import PythonSyntax

        def check(draft: Source) -> Report:
            program, options, arguments = launch.prepare(args.source, args, searching=True, draft=draft)
            return program.check_all(arguments, options.silenced())

        return fix_by_trial(python[0], args.write, launch.limits_of(args), PythonSyntax, check)
    options, arguments = launch.options_of(args)._replace(any_blocks=not args.blocks), list[Any]()
    if args.inputs or args.arg:
        arguments = launch.prepare(args.source, args, searching=True).arguments
    defines = defines_of(args.defines)
    return fix_file(Path(args.source), arguments, args.pto_arch, args.write, options, args.include, defines)


def _outcome(result: FixResult, args: argparse.Namespace) -> str:
    if not result.added:
        return f"nothing to add to {args.source}"
    lines = plural(result.added, "line")
    if args.write:
        return f"added {lines} to {args.source}; checked again:"
    return f"{lines} to add to {args.source} (--write adds them); checked with them:"
