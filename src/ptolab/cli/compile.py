"""`ptolab compile`"""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from ptolab import __version__
from ptolab.cli.output import print_json
from ptolab.cli.sources import defines_of, python_kernel
from ptolab.diagnostics import InputError, Source
from ptolab.driver.compile import CompileSettings, compile_source
from ptolab.files import refuse_overwriting, replacing
from ptolab.target import TARGETS

_LEVELS = {f"{prefix}{level}": level for prefix in ("level", "") for level in (1, 2, 3)}
_SWITCH_VALUES = {"true": True, "1": True, "false": False, "0": False}  # how LLVM's tools also take a switch

# Flags of ptoas that builds often pass, and why there is no such thing here. Any other is refused as unknown.
_LACKING = {
    "ptolab inserts flags and barriers only, with --enable-insert-sync": (
        "--enable-bufid_sync --enable-inject-barrier-all-sync --enable-unified-sync"
    ),
    "ptolab neither fuses tile ops nor expands them to micro-ops": "--enable-op-fusion --enable-tile-op-expand",
    "ptolab writes C++ or IR, and no object code": "--emit-vpto-llvm-ir --emit-vpto-device-object",
    "ptolab has no MLIR passes to print; --emit-pto-ir gives the result of its own": (
        "--mlir-print-ir-after-all --mlir-print-ir-before-all --mlir-print-ir-module-scope --mlir-print-ir-tree-dir"
    ),
}
# Flags of ptoas that ask for what ptolab does anyway, or change only comments, diagnostics or the order of tiles.
_HARMLESS = re.compile(
    r"--(color|emit-addptr-trace|enable-shape-inference|plan-memory-order-by-size)(=(true|false|0|1))?"
    r"|--enable-plan-memory(=true|=1)?|--disable-infer-layout=(false|0)|--pto-insert-sync-debug=\d"
)


class _Lacking(argparse.Action):
    """Refuses a flag, unless it is switched off."""

    def __call__(self, parser: argparse.ArgumentParser, _: object, value: object, flag: str | None = None) -> None:
        if _SWITCH_VALUES.get(str(value), True):
            parser.exit(2, f"error: ptoas's flag {flag} is not supported: {self.const}\n")


def respelled(words: Sequence[str]) -> list[str]:
    """LLVM's tools also take a long flag with one dash. Harmless flags are dropped."""
    doubled = (f"-{word}" if re.match(r"-(?!o)[a-z][\w-]{3}", word) else word for word in words)
    return [word for word in doubled if not _HARMLESS.fullmatch(word)]


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        metavar="IN.pto",
        help="a .pto or Python file (k.py[::kernel]), a folder of .pto files, or - for stdin",
    )
    add(
        "-o",
        dest="output",
        metavar="OUT",
        help="the file to write, or a folder if there are several inputs (default: stdout)",
    )
    add(
        "--pto-arch",
        type=str.lower,
        choices=list(TARGETS),
        help="the chip (default: the one that the module names, or a3)",
    )
    add(
        "--pto-level",
        choices=list(_LEVELS),
        metavar="{level1,level2,level3}",
        help="level3: you give every tile an address; level1 and level2: the compiler does (default: level2)",
    )
    add(
        "--enable-insert-sync",
        action="store_true",
        default=None,
        help="add the flags and barriers that order each core's pipes",
    )
    for word, value in _SWITCH_VALUES.items():
        add(
            f"--enable-insert-sync={word}",
            dest="enable_insert_sync",
            action="store_const",
            const=value,
            help=argparse.SUPPRESS,
        )
    add(
        "-D",
        dest="defines",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a constant of a Python kernel",
    )
    add("--emit-pto-ir", action="store_true", help="write the IR, with addresses and sync, instead of C++")
    add(
        "--pto-backend",
        choices=("emitc", "vpto"),
        help="emitc (the default) writes C++; vpto is for micro-ops, and needs --emit-vpto or --emit-pto-ir",
    )
    add("--emit-vpto", action="store_true", help="verify a module of micro-ops, and write it as IR")
    add(
        "--builtin-intrinsics", action="store_true", help="write cross-core intrinsics as __builtin_cce_*, for CANN 9.1"
    )
    add("--version", action="version", version=f"ptolab {__version__}", help="print ptolab's version")
    for reason, flags in _LACKING.items():
        add(*flags.split(), dest="lacking", action=_Lacking, nargs="?", const=reason, help=argparse.SUPPRESS)


def execute(args: argparse.Namespace) -> int:
    settings = CompileSettings(
        _LEVELS[args.pto_level or "2"], bool(args.enable_insert_sync), _output_kind(args), args.builtin_intrinsics
    )
    jobs = _jobs(args.sources, args.output, ".cpp" if settings.emit == "cpp" else ".pto")
    results = [_compile(source, output, args, settings) for source, output in jobs]
    failed = sum("error" in result for result in results)
    if args.json:
        print_json({"files": results, "failed": failed})
    elif failed and len(jobs) > 1:
        print(f"{failed} of {len(jobs)} files did not compile", file=sys.stderr)
    return 2 if failed else 0


def _output_kind(args: argparse.Namespace) -> str:
    if args.emit_vpto and (args.emit_pto_ir or args.pto_backend == "emitc"):
        raise InputError("--emit-vpto goes with --pto-backend=vpto, and not with --emit-pto-ir")
    if args.pto_backend == "vpto" and not (args.emit_vpto or args.emit_pto_ir):
        raise InputError("ptolab writes no object code; with --pto-backend=vpto, add --emit-vpto or --emit-pto-ir")
    return "vpto" if args.emit_vpto else "ir" if args.emit_pto_ir else "cpp"


def _jobs(sources: Sequence[str], output: str | None, suffix: str) -> list[tuple[str, Path | None]]:
    """Each input and where its result goes. The files of a folder keep their places within it."""
    folder = None if output in (None, "-") else Path(str(output))
    several = len(sources) > 1 or Path(sources[0]).is_dir()
    if not several and not (folder and folder.is_dir()):
        return [(sources[0], folder)]
    if folder is None:
        raise InputError("several files need -o FOLDER")
    jobs: dict[Path, str] = {}
    for source in map(Path, sources):
        root, paths = (source, sorted(source.rglob("*.pto"))) if source.is_dir() else (source.parent, [source])
        if not paths:
            raise InputError(f"{source}: there is no .pto file in it")
        for path in paths:
            kernel = path.name.partition(".py::")[2]
            result = folder / Path(kernel or path.relative_to(root)).with_suffix(suffix)
            if jobs.setdefault(result, str(path)) != str(path):
                raise InputError(f"{jobs[result]} and {path} would both be written to {result}")
    refuse_overwriting(
        [(result, suffix) for result in jobs], (Path(source.partition("::")[0]) for source in jobs.values())
    )
    try:
        for parent in {result.parent for result in jobs}:
            parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {error.filename}: {error.strerror}") from None
    return [(source, result) for result, source in jobs.items()]


def _compiled(source: str, args: argparse.Namespace, settings: CompileSettings) -> str:
    if python := python_kernel(source):
        from ptolab.dsl.files import Given, load_kernel

        given = Given({}, defines_of(args.defines), args.pto_arch, args.enable_insert_sync)
        program = load_kernel(Source.read(python[0]), python[1], given)
        return program.compile(**settings._replace(level=settings.level if args.pto_level else program.level)._asdict())
    return compile_source(Source.read(0 if source == "-" else Path(source)), args.pto_arch, settings)


def _compile(source: str, output: Path | None, args: argparse.Namespace, settings: CompileSettings) -> dict[str, str]:
    try:
        text = _compiled(source, args, settings)
        if output:
            with replacing(output) as file:
                file.write(text.encode())
        elif not args.json:
            sys.stdout.buffer.write(text.encode())
    except InputError as error:
        if not args.json:
            print(f"error: {error}", file=sys.stderr)
        return {"source": source, "error": str(error)}
    return {"source": source, "output": str(output)} if output else {"source": source, "text": text}
