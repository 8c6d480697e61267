"""`ptolab check`"""

from __future__ import annotations

import argparse
import shlex
import sys
from dataclasses import replace

from ptolab.cli import launch, viewing
from ptolab.diagnostics import InputError
from ptolab.findings import Finding
from ptolab.inputs.npz import read_arrays
from ptolab.report import Report

_WORST_FIRST = ("error", "incomplete", "warning", "clean")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="SOURCE", help=".pto files or PyPTO build folders; - reads standard input")
    add("--inputs", metavar="X.npz", help="arrays to use, by parameter name or as argN; the rest are searched")
    add("--format", choices=("text", "github"), default="text", help="github: annotations for a pull request")
    launch.configure(parser)


def execute(args: argparse.Namespace) -> int:
    reports: dict[str, Report] = {}
    several, unreadable = len(args.sources) > 1, {}
    extras: dict[str, object] = {}
    if several and viewing.wanted(args):
        raise InputError("--trace, --profile and --report take one source")
    for source in args.sources:
        try:
            reports[source] = report = _check(source, args)
        except InputError as error:
            if not several and args.format == "text":
                raise
            unreadable[source] = error
            print(f"error: {error}", file=sys.stderr)
        else:
            extras = viewing.show(report, args)
            if not args.json and args.format == "text":
                print(f"{source}:\n{launch.rendered(report)}\n" if several else launch.rendered(report))
    verdict = min((report.verdict for report in reports.values()), key=_WORST_FIRST.index, default="incomplete")
    if args.json:
        import json

        each = {source: report.to_json() for source, report in reports.items()}
        merged = {"verdict": verdict, "findings": [finding for facts in each.values() for finding in facts["findings"]]}
        refused = {source: str(error) for source, error in unreadable.items()}
        print(
            json.dumps(
                merged | {"sources": each, "unreadable": refused}
                if several or refused
                else each[args.sources[0]] | extras,
                indent=2,
            )
        )
    elif args.format == "github":
        from ptolab.report.github import workflow_commands

        print("\n".join(workflow_commands(reports, unreadable)))
    return 2 if unreadable else launch.exit_status(verdict, args)


def _check(source: str, args: argparse.Namespace) -> Report:
    program, options = launch.open_program(source, args), launch.options_of(args)._replace(any_blocks=not args.blocks)
    arguments = []
    if args.inputs or args.arg:
        arrays = read_arrays(args.inputs, launch.limits_of(args)) if args.inputs else {}
        arguments = launch.arguments_of(args, program.parameters(options), arrays, may_list=True)
    with launch.progress(options) as options:
        report = program.check_all(arguments, options)
    report.findings = [_with_whole_command(finding, args) for finding in report.findings]
    return report


def _with_whole_command(finding: Finding, args: argparse.Namespace) -> Finding:
    """Adds the options to its witness that only the command line knows."""
    if not (finding.witness and finding.witness.command.startswith("ptolab ")):
        return finding
    marks = [text for text in args.arg if text.partition("=")[2].strip() in ("null", "window", "context")]
    files = [args.inputs] if args.inputs else []
    given = {"--inputs": files, "--arg": marks, "-I": args.include, "-D": args.defines, "--limit": args.limit}
    words = [word for option, values in given.items() for value in values for word in (option, value)]
    command = " ".join([finding.witness.command, *map(shlex.quote, words)])
    return replace(finding, witness=finding.witness._replace(command=command))
