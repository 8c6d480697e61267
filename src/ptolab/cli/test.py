"""`ptolab test`"""

from __future__ import annotations

import argparse
import os
from collections.abc import Mapping
from pathlib import Path

from ptolab.cli.output import exit_status, print_json
from ptolab.diagnostics import InputError
from ptolab.files import replacing
from ptolab.suite import Settings, find_cases, run_cases, selection, writers
from ptolab.suite.progress import progress
from ptolab.suite.results import DEFAULT_SECONDS


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", metavar="DIR", help="a case, or a folder with cases at any depth")
    add("-k", action="append", default=[], metavar="REGEX", help="run only the cases whose name matches REGEX")
    add("--exclude", action="append", default=[], metavar="REGEX", help="leave out the cases whose name matches REGEX")
    add("--failed", action="store_true", help="run only the cases that failed when they last ran on this machine")
    add("--failed-in", type=Path, metavar="TSV", help="run only the cases that failed in a table that --tsv wrote")
    add("--list", action="store_true", help="print the names of the chosen cases, and run none")
    add("-j", "--jobs", type=int, metavar="N", help="how many cases run at once (default: one for each CPU core)")
    add("--scheduler", metavar="ADDRESS", help="run the cases on this dask.distributed cluster")
    add(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help=f"the time limit of each case (default: its own, or {DEFAULT_SECONDS:g})",
    )
    add(
        "--no-check",
        action="store_true",
        help="do not look for races and stale reads, except in cases that expect a finding",
    )
    add(
        "--strict",
        action="store_true",
        help="also demand the barriers that the Ascend C manual asks for and ptoas leaves out",
    )
    add("--tsv", type=Path, metavar="FILE", help="write a table with a row for each case")
    add("--junit", type=Path, metavar="FILE", help="write JUnit XML")
    add("-v", "--verbose", action="store_true", help="print the name of each case as it ends")


def execute(args: argparse.Namespace) -> int:
    cases = _chosen(args)
    if args.list:
        if args.json:
            print_json({"cases": [{"name": name, "folder": str(cases[name])} for name in cases]})
        else:
            print("".join(writers.one_line(name) + "\n" for name in cases), end="")
        return 0
    files = [(path, write) for path, write in ((args.tsv, writers.tsv), (args.junit, writers.junit)) if path]
    for path, _ in files:
        _prepare(path)
    settings = Settings(not args.no_check, args.strict, args.warnings_as_errors, args.timeout)
    with progress(len(cases), args.verbose) as advance:
        results = run_cases(cases, settings, workers=args.jobs, scheduler=args.scheduler, done=advance)
    selection.remember(results.cases)
    try:
        for path, write in files:
            with replacing(path) as file:
                file.write(write(results))
    finally:
        if args.json:
            print_json(results.to_json())
        else:
            print(writers.text(results))
    if results.interrupted:
        raise KeyboardInterrupt
    return exit_status(results.verdict)  # each case has judged its own warnings


def _chosen(args: argparse.Namespace) -> Mapping[str, Path]:
    found = find_cases(args.folders)
    cases = selection.matching(found, args.k, args.exclude)
    if args.failed_in:
        cases = {name: folder for name, folder in selection.failed_in(found, args.failed_in).items() if name in cases}
    return selection.failed_last(cases) if args.failed else cases


def _prepare(path: Path) -> None:
    """A place that cannot be written is better found before a long run than after it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"cannot write {path}: it is a folder, or read-only")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
