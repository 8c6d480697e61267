"""The options that describe a launch, and the program and the arguments that they stand for."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from ptolab.api.load import load, load_source
from ptolab.api.program import Program
from ptolab.cli import viewing
from ptolab.cli.sources import defines_of, python_kernel
from ptolab.diagnostics import InputError, Source
from ptolab.driver.options import CORES, ENGINE_NAMES, Options
from ptolab.inputs.arguments import COMM_CONTEXT, NULL, OneOf, Window, unstacked
from ptolab.inputs.npz import read_arrays
from ptolab.inputs.parameters import Parameter, position_of
from ptolab.limits import Limits
from ptolab.numerics.plan import Array

_TRUTHS = {"true": True, "false": False}


def configure(parser: argparse.ArgumentParser, searching: bool = False) -> None:
    rest = "; ptolab chooses the rest" if searching else " (default: random data)"
    parser.add_argument(
        "--inputs", metavar="X.npz", help=f"the arrays, named after the parameters or arg0, arg1, ...{rest}"
    )
    add = parser.add_argument_group("how the kernel is built and launched").add_argument
    add(
        "--arg",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="the value of a scalar; `check` also takes a list to try, as in M=1,130. A pointer can be `null`, "
        "a `window` that other devices can reach, or the communication `context`",
    )
    add(
        "--entry",
        action="append",
        metavar="FUNCTION",
        help="the function to launch; give it twice for a cube and a vector function that run together",
    )
    add("--cores", choices=CORES, help="the cores that a block of a C++ kernel runs on (default: those that have work)")
    add(
        "-I",
        dest="include",
        action="append",
        default=[],
        metavar="DIR",
        help="a folder to search for a C++ kernel's headers",
    )
    add(
        "-D",
        dest="defines",
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="define a C++ macro, or set a constant of a Python kernel",
    )
    add(
        "--assume",
        action="append",
        default=[],
        metavar="CONDITION",
        help="a condition that the arguments always meet, such as 'n %% 16 == 0'",
    )
    add(
        "--blocks",
        type=int,
        metavar="N",
        help="the number of blocks to launch (default: 1, but `check` also tries other numbers)",
    )
    add(
        "--devices",
        type=int,
        metavar="N",
        help="the number of devices; the first axis of each array is then the device",
    )
    add("--pto-arch", metavar="ARCH", help="the chip: a2, a3 or a5 (default: the one that the source names, or a3)")
    add(
        "--enable-insert-sync",
        action="store_true",
        help="the kernel will be compiled with this flag, so count on the sync that ptoas inserts",
    )
    configure_machine(parser)


def configure_machine(parser: argparse.ArgumentParser) -> None:
    """The options that say nothing about the launch, and so also suit a script."""
    add = parser.add_argument_group("how it is simulated and checked").add_argument
    add(
        "--engine",
        choices=ENGINE_NAMES,
        default="fast",
        help="`reference` computes slowly, with no short cuts; use it to rule out a bug in ptolab",
    )
    add(
        "--strict",
        action="store_true",
        help="also demand the barriers that the Ascend C manual asks for and ptoas leaves out",
    )
    add("--notes", action="store_true", help="also list the flags and barriers that were not needed")
    add(
        "--seed",
        type=int,
        default=0,
        metavar="N",
        help="pick another order for cores and tasks, and other random data (default: 0)",
    )
    add("--limit", action="append", default=[], metavar="NAME=N", help=f"change a limit: {', '.join(Limits._fields)}")


class Prepared(NamedTuple):
    program: Program
    options: Options
    arguments: list[Any]  # one for each parameter, which is None if nothing gives it; empty if none is given at all


def prepare(
    source: str, args: argparse.Namespace, check: bool = True, searching: bool = False, draft: Source | None = None
) -> Prepared:
    """Loads a source, with the options and arguments of the command line. `draft` is another text for a Python file."""
    limits = limits_of(args)
    arrays = read_arrays(args.inputs, limits) if args.inputs else {}
    own: list[Any] = []
    program: Program
    if python := python_kernel(source):
        from ptolab.dsl.files import Given, load_kernel

        given = Given(_examples(args, arrays), defines_of(args.defines), args.pto_arch, args.enable_insert_sync or None)
        kernel = load_kernel(draft or Source.read(python[0], limits.file_bytes), python[1], given)
        program, own = kernel, kernel.arguments
        launched = {name: kernel.options.get(name) for name in ("blocks", "devices")}
        args = argparse.Namespace(**vars(args) | {name: getattr(args, name) or launched[name] for name in launched})
    elif source == "-":
        program = load_source(Source.read(0, limits.file_bytes), args.pto_arch, limits)
    else:
        program = load(Path(source), args.pto_arch, limits, include=args.include, defines=defines_of(args.defines))
    options = options_of(args, check)._replace(any_blocks=searching and not args.blocks)
    if searching and not (args.inputs or args.arg or any(item is not None for item in own)):
        return Prepared(program, options, [])
    stated = arguments_of(args, program.parameters(options), arrays, may_list=searching)
    return Prepared(program, options, [theirs if ours is None else ours for ours, theirs in zip_longest(stated, own)])


def _examples(args: argparse.Namespace, arrays: Mapping[str, Array]) -> dict[str, Any]:
    """One rank's arrays and numbers, from which a Python kernel takes its types."""
    examples: dict[str, Any] = {}
    for name, array in arrays.items():
        own = array[0, ...] if (args.devices or 1) > 1 and array.ndim else array
        examples[name] = own if own.ndim else own.item()
    for name, value in _pairs(args.arg, "--arg"):
        if value == "context":
            examples[name] = COMM_CONTEXT
        elif value not in ("null", "window"):
            first = value.partition(",")[0]
            examples[name] = _TRUTHS[first.lower()] if first.lower() in _TRUTHS else _number(first, f"--arg {name}")
    return examples


def _entry_names(text: str) -> list[str]:
    """Commas part two functions, except among the arguments of a template."""
    return [text] if "<" in text else text.split(",")


def _pairs(texts: Sequence[str], option: str) -> Iterator[tuple[str, str]]:
    for pair in texts:
        name, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"{option} {pair}: write it as NAME=VALUE")
        yield name.strip(), value.strip()


def _number(value: str, where: str) -> int | float:
    import ast

    if value.lower() in _TRUTHS:
        return int(_TRUTHS[value.lower()])
    try:
        number = float(value) if value.isalpha() else ast.literal_eval(value)  # inf and nan are not literals
        return number if isinstance(number, int | float) else float(value)
    except (ValueError, SyntaxError):
        raise InputError(f"{where}: '{value}' is not a number") from None


def limits_of(args: argparse.Namespace) -> Limits:
    limits = {name: _number(value, f"--limit {name}") for name, value in _pairs(args.limit, "--limit")}
    for name, value in limits.items():
        if name not in Limits._fields:
            raise InputError(f"there is no limit '{name}'; there are {', '.join(Limits._fields)}")
        if not 1 <= value < 1 << 62:
            raise InputError(f"--limit {name}: {value} is not a count")
    return Limits(**{name: int(value) for name, value in limits.items()})


def options_of(args: argparse.Namespace, check: bool = True) -> Options:
    options = Options.of(
        {
            "entry": [name for names in args.entry for name in _entry_names(names)] if args.entry else None,
            "cores": args.cores,
            "blocks": 1 if args.blocks is None else args.blocks,
            "assume": args.assume,
            "devices": 1 if args.devices is None else args.devices,
            "insert_sync": args.enable_insert_sync,
            "check": check,
            "strict": args.strict,
            "engine": args.engine,
            "seed": args.seed,
            "notes": args.notes,
            "record": viewing.wanted(args),
            "limits": limits_of(args),
        }
    )
    return options.silenced() if args.json or getattr(args, "format", "") == "github" else options


def arguments_of(
    args: argparse.Namespace, parameters: Sequence[Parameter], arrays: Mapping[str, Array], may_list: bool = False
) -> list[Any]:
    """One for each parameter; None where neither `--inputs` nor `--arg` gives it."""
    arguments: list[Any] = [None] * len(parameters)
    devices = args.devices or 1
    for key, array in arrays.items():
        position = position_of(key, parameters, args.inputs)
        arguments[position] = unstacked(array, devices, parameters[position].is_array, f"{args.inputs}: {key}")
    for name, value in _pairs(args.arg, "--arg"):
        position = position_of(name, parameters, "--arg")
        given = arguments[position]
        if not parameters[position].is_array:
            numbers = [
                _number(part, f"--arg {name}") for part in (value.split(",") if devices > 1 or may_list else [value])
            ]
            arguments[position] = numbers[0] if len(numbers) == 1 else numbers if devices > 1 else OneOf(*numbers)
        elif value == "null":
            arguments[position] = NULL
        elif value == "context":
            arguments[position] = COMM_CONTEXT
        elif value == "window" and given is not None:
            arguments[position] = Window(given if isinstance(given, list) else [given])
        else:
            raise InputError(
                f"--arg {name}: an array comes from --inputs; here it can only be `null`, `window` or `context`"
            )
    return arguments


@contextmanager
def progress(options: Options) -> Iterator[Options]:
    """On a terminal, a run that takes a while shows how far it is."""
    if not sys.stderr.isatty():
        yield options
        return
    from ptolab.report.progress import Progress

    with Progress() as meter:
        yield options._replace(observers=[*options.observers, meter])
