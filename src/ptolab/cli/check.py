"""`ptolab check`"""

from __future__ import annotations

import argparse
import shlex
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ptolab.cli import launch, viewing
from ptolab.cli.output import exit_status, print_json, rendered
from ptolab.cli.sources import programs_in
from ptolab.diagnostics import VERDICTS, InputError, worst
from ptolab.findings import Finding
from ptolab.report import Report


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a .pto, C++ or Python file (k.py[::kernel]), a PyPTO build folder, a folder to search, or - for stdin",
    )
    add(
        "--format",
        choices=("text", "github"),
        default="text",
        help="github prints the findings as annotations for a pull request",
    )
    launch.configure(parser, searching=True)
    viewing.configure(parser)


def execute(args: argparse.Namespace) -> int:
    reports: dict[str, Report] = {}
    unreadable: dict[str, InputError] = {}
    sources = list(dict.fromkeys(_expanded(args.sources, unreadable)))
    several = len(sources) + len(unreadable) > 1
    extras: dict[str, object] = {}
    if several and viewing.wanted(args):
        raise InputError("--trace, --profile and --report take one source")
    for source in sources:
        try:
            reports[source] = report = _check(source, args)
        except InputError as error:
            unreadable[source] = error
            print(f"error: {error}", file=sys.stderr)
        else:
            extras = viewing.show(report, args)
            if not args.json and args.format == "text":
                print(f"{source}:\n{rendered(report)}\n" if several else rendered(report))
    if unreadable and not several and args.format == "text":
        return 2
    verdict = worst(report.verdict for report in reports.values()) if reports else "incomplete"
    if args.json:
        each = {source: report.to_json() for source, report in reports.items()}
        merged = {"verdict": verdict, "findings": [finding for facts in each.values() for finding in facts["findings"]]}
        refused = {source: str(error) for source, error in unreadable.items()}
        if several or refused:
            print_json(merged | {"sources": each, "unreadable": refused})
        else:
            print_json(each[sources[0]] | extras)
    elif args.format == "github":
        from ptolab.report.github import workflow_commands

        print("\n".join(workflow_commands(reports, unreadable)))
    elif several:
        counts = Counter[str](report.verdict for report in reports.values())
        parts = [f"{counts[name]} {name}" for name in VERDICTS if counts[name]]
        parts += [f"{len(unreadable)} unreadable"] if unreadable else []
        print(f"{len(reports) + len(unreadable)} sources: {', '.join(parts)}")
    return 2 if unreadable else exit_status(verdict, args.warnings_as_errors)


def _expanded(sources: Sequence[str], unreadable: dict[str, InputError]) -> Iterator[str]:
    for source in sources:
        try:
            found = programs_in(source)
        except InputError as error:
            unreadable[source] = error
            print(f"error: {error}", file=sys.stderr)
        else:
            yield from _expanded(found, unreadable) if found != [source] else found


def _check(source: str, args: argparse.Namespace) -> Report:
    program, options, arguments = launch.prepare(source, args, searching=True)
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
