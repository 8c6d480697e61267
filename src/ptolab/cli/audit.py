"""`ptolab audit`"""

from __future__ import annotations

import argparse
from pathlib import Path

from ptolab.api.audit import Audit, audit_kernel, load_tile_kernel
from ptolab.cli import debugging, launch
from ptolab.cli.output import exit_status, print_json, rendered
from ptolab.diagnostics import InputError
from ptolab.files import replacing
from ptolab.inputs.compare import Tolerance
from ptolab.inputs.npz import read_arrays
from ptolab.report.wording.phrases import plural


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="IN.pto", help="a kernel of tile ops; it is run as on A5")
    add(
        "--lowered",
        type=Path,
        metavar="FILE",
        help="the lowered kernel to compare with (default: run `ptoas --emit-vpto`)",
    )
    add("--save-lowered", type=Path, metavar="FILE", help="save the lowered kernel, whose lines the findings refer to")
    debugging.configure_tolerance(parser)
    launch.configure(parser)


def execute(args: argparse.Namespace) -> int:
    if args.pto_arch not in (None, "a5"):
        raise InputError("only A5's lowering can be audited")
    options = launch.options_of(args)
    tile = load_tile_kernel(args.source, options)
    arrays = read_arrays(args.inputs, launch.limits_of(args)) if args.inputs else {}
    arguments = launch.arguments_of(args, tile.parameters(options), arrays)
    result = audit_kernel(tile, arguments, args.lowered, Tolerance(args.rtol, args.atol), options)
    if args.save_lowered:
        with replacing(args.save_lowered) as file:
            file.write(result.lowered_text.encode())
    if args.json:
        print_json(result.to_json())
    else:
        print(_text(result))
    return exit_status(result.verdict, args.warnings_as_errors)


def _text(result: Audit) -> str:
    if not result.tile_report.passed:
        return f"{rendered(result.tile_report)}\nthe tile kernel must run cleanly before it can judge its lowering"
    lines = [rendered(result.lowered_report)] if result.lowered_report.findings else []
    difference = result.difference
    if result.verdict == "incomplete":
        return "\n".join([*lines, "the lowering could not be run to its end"])
    if difference is None:
        return "\n".join([*lines, "the lowering stores the same values as the tile kernel"])
    name = difference.argument
    lines.append(f"the lowering leaves {plural(difference.total, 'element')} of {name} different")
    sides = (
        ("tile kernel", difference.store, difference.expected),
        ("lowering", difference.lowered_store, difference.found),
    )
    for side, store, value in sides:
        lines.append(f"  the {side} leaves {name}[{difference.element}] = {value}")
        lines.append(f"    {store}: {store.text.strip()[:100]}" if store else "    and never stores it")
    return "\n".join(lines)
