"""`ptolab fix`"""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from ptolab.api.fix import Fix, fix_file
from ptolab.cli import launch
from ptolab.inputs.npz import read_arrays
from ptolab.report.wording.phrases import plural


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="IN.pto", help="the kernel; the lines to add are printed as a unified diff")
    add("--write", action="store_true", help="also put them in the file")
    add("--inputs", metavar="X.npz", help="arrays to check with, by parameter name or as argN; the rest are searched")
    launch.configure(parser)


def execute(args: argparse.Namespace) -> int:
    options, arguments = launch.options_of(args)._replace(any_blocks=not args.blocks), []
    if args.inputs or args.arg:
        parameters = launch.open_program(str(args.source), args).parameters(options)
        arguments = launch.arguments_of(
            args, parameters, read_arrays(args.inputs) if args.inputs else {}, may_list=True
        )
    result = fix_file(args.source, arguments, args.pto_arch, args.write, options, args.include, launch.defines_of(args))
    if args.json:
        print(json.dumps(result.to_json() | {"written": args.write and result.added > 0}, indent=2))
    else:
        sys.stdout.buffer.write(result.diff)  # as bytes, so that `patch` sees the file's own line endings
        sys.stdout.flush()
        print(_outcome(result, args), launch.rendered(result.after), *result.remarks, sep="\n", file=sys.stderr)
    return launch.exit_status(result.after.verdict, args)


def _outcome(result: Fix, args: argparse.Namespace) -> str:
    if not result.added:
        return f"nothing to add to {args.source}"
    lines = plural(result.added, "line")
    if args.write:
        return f"added {lines} to {args.source}; checked again:"
    return f"{lines} to add to {args.source} (--write adds them); checked with them:"
