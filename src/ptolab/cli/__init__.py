"""The `ptolab` command. Only the chosen subcommand's module is imported, as start-up is most of a small job."""

from __future__ import annotations

import argparse
import errno
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TextIO

from ptolab import __version__
from ptolab.diagnostics import InputError
from ptolab.files import WRITE_FAILURES, refuse_overwriting
from ptolab.host import YOUNG_OBJECTS

# Each command's summary, and an example of its arguments.
_COMMANDS = {
    "check": ("find races, hangs, stale reads and bad accesses; needs no inputs", "kernel.pto --enable-insert-sync"),
    "run": ("run a kernel or a PyPTO build folder once, and check that run", "kernel.pto --inputs in.npz -o out.npz"),
    "exec": ("run a PyPTO, ptodsl or simpler script, with ptolab in place of the NPU", "model.py --its-own-option"),
    "fix": ("add the flags and barriers that a kernel is missing", "kernel.pto --write"),
    "compile": ("turn PTO into C++ for pto-isa; takes ptoas's flags", "kernel.pto --enable-insert-sync -o kernel.cpp"),
    "stand-in": ("write a program called ptoas that runs `ptolab compile`, for PyPTO to use", "tools"),
    "diff": ("run two builds of one program, and name the first task whose values differ", "build/new build/old"),
    "audit": ("compare an A5 tile kernel with the micro-ops that ptoas lowers it to", "kernel.pto --inputs in.npz"),
    "test": ("run the cases that `ptolab run --save-case` has saved", "cases --junit results.xml"),
    "explore": ("check a shared-memory protocol between threads under weak memory models", "handshake"),
}
# The options of any command that name what it reads, and those that name a file to write, with its usual suffix.
_INPUT_OPTIONS = ("script", "baseline", "source", "sources", "reference", "folders", "inputs", "expect", "lowered")
_OUTPUT_OPTIONS = {
    "save_lowered": ".pto",
    "output": ".npz",
    "trace": ".json",
    "report": ".html",
    "tsv": ".tsv",
    "junit": ".xml",
}
_EXITS = """exit status:
  0  clean, or only warnings
  1  an error was found, or values are wrong
  2  bad input or usage
  3  incomplete: something is not modelled, or a limit was reached"""
_FIRST_STEPS = """where to start:
  a PyPTO or ptodsl script          ptolab exec script.py
  a .pto file or a C++ kernel       ptolab check FILE
  a PyPTO or simpler test suite     pytest --ptolab"""
_INTERRUPTED = 130


def script() -> None:
    """The whole process. Collecting cycles, during imports and at exit, would be a quarter of a small job."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it was closed
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    if sys.argv[1:2] == ["exec"]:  # the process is the script's, and its libraries may rely on the collector
        sys.exit(main())
    gc.set_threshold(YOUNG_OBJECTS)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        try:
            return _execute(list(sys.argv[1:] if argv is None else argv))
        finally:
            sys.stdout.flush()
    except InputError as error:
        return _give_up(f"error: {error}", 2)
    except MemoryError:
        return _give_up("error: this machine has too little free memory for the job", 2)
    except KeyboardInterrupt as interrupt:
        return _give_up("\n  ".join(["interrupted", *getattr(interrupt, "__notes__", ())]), _INTERRUPTED)
    except OSError as error:
        if error.errno not in WRITE_FAILURES:
            raise
        _discard(sys.stdout)
        if error.errno == errno.EPIPE:  # the reader, such as `head`, has had enough
            return 1
        return _give_up(f"error: cannot write the output: {error.strerror}", 2)


def _give_up(message: str, status: int) -> int:
    try:
        print(message, file=sys.stderr)
    except OSError:
        _discard(sys.stderr)
    return status


def _discard(stream: TextIO) -> None:
    """Python flushes a stream again at exit, and would complain of the same failure."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _execute(argv: list[str]) -> int:
    if not argv or argv[0] not in _COMMANDS:
        _overview().parse_args(argv)  # it prints the help, the version or an error, and exits
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each matmul uses one BLAS thread, and starting more takes time
    command = import_module(f"{__name__}.{argv[0].replace('-', '_')}")
    summary, example = _COMMANDS[argv[0]]
    parser = _parser(f"ptolab {argv[0]}", summary, f"example:\n  ptolab {argv[0]} {example}", allow_abbrev=False)
    command.configure(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--warnings-as-errors", action="store_true", help="exit with status 1 if there is a warning")
    parse = parser.parse_args if argv[0] == "exec" else parser.parse_intermixed_args  # a script takes the rest
    args = parse(command.respelled(argv[1:]) if argv[0] == "compile" else argv[1:])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    refuse_overwriting(_outputs(args), _inputs(args))
    return int(command.execute(args))


def _outputs(args: argparse.Namespace) -> list[tuple[Path, str]]:
    given = {option: getattr(args, option, None) for option in _OUTPUT_OPTIONS}
    return [(Path(path), _OUTPUT_OPTIONS[option]) for option, path in given.items() if path not in (None, "-")]


def _inputs(args: argparse.Namespace) -> list[Path]:
    given = (getattr(args, option, None) or [] for option in _INPUT_OPTIONS)
    names = (str(name) for value in given for name in (value if isinstance(value, list) else [value]))
    return [Path("/dev/stdin" if name == "-" else name.partition("::")[0]) for name in names]


def _parser(name: str, description: str, examples: str, allow_abbrev: bool) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        name,
        description=description,
        epilog=f"{examples}\n\n{_EXITS}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=allow_abbrev,
    )


def _overview() -> argparse.ArgumentParser:
    description = "Run, check and compile PTO kernels for Ascend NPUs on any CPU."
    parser = _parser("ptolab", description, _FIRST_STEPS, allow_abbrev=True)
    parser.add_argument("--version", action="version", version=f"ptolab {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (summary, _) in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
