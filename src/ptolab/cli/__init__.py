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

from ptolab import __version__
from ptolab.diagnostics import InputError
from ptolab.files import refuse_overwriting
from ptolab.host import YOUNG_OBJECTS

_COMMANDS = {
    "exec": "run a script that was written for an NPU, with ptolab as its device",
    "run": "execute a kernel or a PyPTO build folder, and check it",
    "check": "find races, hangs and stale reads, with no inputs needed",
    "compile": "turn PTO into pto-isa C++; takes ptoas's flags",
    "stand-in": "install a program called ptoas that runs `ptolab compile`",
    "fix": "add the sync that a kernel is missing",
    "diff": "run two builds of one program, and name the first task at which they differ",
    "audit": "compare a tile kernel with the micro-ops that ptoas lowers it to",
    "test": "run folders of cases",
    "explore": "check a shared-memory protocol under a weak memory model",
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
_EXITS = "exit status: 0 clean or warning, 1 error or wrong values, 2 bad input or usage, 3 incomplete"
_INTERRUPTED = 130


def script() -> None:
    """The whole process. Collecting cycles, during imports and at exit, would be a quarter of a small job."""
    if sys.argv[1:2] == ["exec"]:  # the process is the script's, and its libraries may rely on the collector
        sys.exit(main())
    gc.set_threshold(YOUNG_OBJECTS)
    if sys.stdout is None:  # it was closed
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    status = main()
    gc.freeze()
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    if not argv or argv[0] not in _COMMANDS:
        _overview().parse_args(argv)  # it prints the help, the version or an error, and exits
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each matmul uses one BLAS thread, and starting more takes time
    command = import_module(f"{__name__}.{argv[0].replace('-', '_')}")
    parser = argparse.ArgumentParser(
        f"ptolab {argv[0]}", description=_COMMANDS[argv[0]], epilog=_EXITS, allow_abbrev=False
    )
    command.configure(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--warnings-as-errors", action="store_true", help="exit with 1 on a warning")
    parse = parser.parse_args if argv[0] == "exec" else parser.parse_intermixed_args  # a script takes the rest
    args = parse(command.respelled(argv[1:]) if argv[0] == "compile" else argv[1:])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        refuse_overwriting(_outputs(args), _inputs(args))
        status = int(command.execute(args))
        sys.stdout.flush()
        return status
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except MemoryError:
        print("error: this machine has too little free memory for the job", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        print("\n  ".join(["interrupted", *getattr(interrupt, "__notes__", ())]), file=sys.stderr)
        return _INTERRUPTED
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again at exit
        if error.errno == errno.EPIPE:  # the reader, such as `head`, has had enough
            return 1
        print(f"error: cannot write the output: {error.strerror}", file=sys.stderr)
        return 2


def _outputs(args: argparse.Namespace) -> list[tuple[Path, str]]:
    given = {option: getattr(args, option, None) for option in _OUTPUT_OPTIONS}
    return [(Path(path), _OUTPUT_OPTIONS[option]) for option, path in given.items() if path not in (None, "-")]


def _inputs(args: argparse.Namespace) -> list[Path]:
    given = (getattr(args, option, None) or [] for option in _INPUT_OPTIONS)
    names = (str(name) for value in given for name in (value if isinstance(value, list) else [value]))
    return [Path("/dev/stdin" if name == "-" else name.partition("::")[0]) for name in names]


def _overview() -> argparse.ArgumentParser:
    description = "Run, check and compile PTO kernels for Ascend NPUs on any CPU."
    parser = argparse.ArgumentParser("ptolab", description=description, epilog=_EXITS)
    parser.add_argument("--version", action="version", version=f"ptolab {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
