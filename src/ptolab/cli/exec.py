"""`ptolab exec`"""

from __future__ import annotations

import argparse
import os
import runpy
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path

from ptolab.cli import scripted
from ptolab.cli.output import exit_status, print_json, takes_colour
from ptolab.diagnostics import InputError
from ptolab.files import CPP_SUFFIXES, WRITE_FAILURES
from ptolab.report import KernelError, Report
from ptolab.scripts.adapters import install
from ptolab.scripts.session import ScriptSession


def configure(parser: argparse.ArgumentParser) -> None:
    scripted.configure(parser)
    parser.usage = "ptolab exec [OPTION ...] [-m] SCRIPT [ARG ...]"
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT names a module, as with `python -m`")
    parser.add_argument("script", metavar="SCRIPT", help="the Python file that you would give to `python`")
    parser.add_argument(
        "arguments",
        nargs=argparse.REMAINDER,
        metavar="ARG",
        help="passed on to the script; put ptolab's own options before SCRIPT",
    )


def execute(args: argparse.Namespace) -> int:
    if not (args.is_module or os.path.exists(args.script)):
        raise InputError(f"{args.script}: No such file or directory")
    if not args.is_module and args.script.endswith((".pto", *CPP_SUFFIXES)):
        raise InputError(f"{args.script} is not a Python script; use `ptolab check` or `ptolab run` for a kernel")
    ledger, process = scripted.ledger_of(args), os.getpid()
    colour = takes_colour(sys.stderr) and not args.json

    def show(report: Report) -> None:
        sys.stdout.flush()
        record = ledger.record_of(report, colour)
        for text in ledger.add(record):
            print(f"{text}\n", file=sys.stderr)
        if os.getpid() != process and ledger.failures(record, args.warnings_as_errors):
            raise KernelError(report)  # a forked process has no say in the verdict

    options = scripted.LaunchOptions(args, ledger, show)
    session = ScriptSession(options)
    install(session)
    try:
        with redirect_stdout(sys.stderr if args.json else sys.stdout):
            status = _run(args)
    finally:
        session.restore_folders()
    sys.stdout.flush()
    if session.refusals:
        raise session.refusals[0]
    remarks = [*options.remarks(), *filter(None, [ledger.save()]), *ledger.summary()]
    if status:
        remarks.append(f"the script failed with status {status}")
    if args.json:
        print_json(ledger.to_json() | {"script_status": status})
    print("\n".join(f"ptolab: {remark}" for remark in remarks), file=sys.stderr)
    return status or exit_status(ledger.verdict, args.warnings_as_errors)


def _run(args: argparse.Namespace) -> int:
    """Does what `python` does with the script, and gives the status that it would exit with."""
    sys.argv = [args.script, *args.arguments]
    sys.path[0] = os.getcwd() if args.is_module else str(Path(args.script).resolve().parent)
    try:
        if args.is_module:
            runpy.run_module(args.script, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(os.path.abspath(args.script), run_name="__main__")
    except SystemExit as exit:
        if exit.code is None or isinstance(exit.code, int):
            return int(exit.code or 0)
        print(exit.code, file=sys.stderr)
        return 1
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in WRITE_FAILURES:
            print(flush=True)  # if standard output is at fault, this fails too, and the command reports it
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, runpy.__name__):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    return 0
