"""The options that help to find out why values are wrong."""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ptolab.driver.options import Options
from ptolab.inputs.arguments import Window
from ptolab.inputs.npz import write_folder
from ptolab.inputs.parameters import Parameter
from ptolab.numerics.formats import widen
from ptolab.numerics.plan import Array
from ptolab.report import Report

if TYPE_CHECKING:
    from ptolab.jit.watch import Snapshot


def configure(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("wrong values")
    configure_tolerance(group)
    add = group.add_argument
    add(
        "--widen",
        action="store_true",
        help="if values differ, run again with f16 and bf16 kept as f32, to see whether rounding is the cause",
    )
    add(
        "--watch",
        action="append",
        metavar="FILE:LINE",
        help="print the operands of each op on this line, after it has run",
    )


def configure_results(parser: argparse.ArgumentParser) -> None:
    """What is done with a run, besides running it."""
    add = parser.add_argument
    add("--expect", metavar="E.npz", help="compare the results with these arrays, or with a folder that --dump wrote")
    add("--dump", type=Path, metavar="DIR", help="save each output and intermediate tensor as DIR/NAME.npy")
    add(
        "--no-check",
        action="store_true",
        help="do not look for races and stale reads; hangs and bad accesses are still reported",
    )


def configure_tolerance(parser: argparse._ActionsContainer) -> None:
    add = parser.add_argument
    add("--rtol", type=_tolerance, help="relative tolerance of a comparison (default: by element type)")
    add("--atol", type=_tolerance, help="absolute tolerance of a comparison (default: by element type)")


def applied(args: argparse.Namespace, options: Options) -> Options:
    if args.watch:
        from ptolab.jit.watch import Watch

        options = options._replace(watch=Watch(args.watch, _show))
    return options._replace(widen=args.widen)


def named_arrays(parameters: Sequence[Parameter], arguments: Sequence[Any]) -> dict[Parameter, Array]:
    results = [arg.arrays if isinstance(arg, Window) else arg for arg in arguments]
    stacked = (np.stack(result) if isinstance(result, list) else result for result in results)
    return {
        p: array for p, array in zip(parameters, stacked, strict=True) if p.is_array and isinstance(array, np.ndarray)
    }


def dump(folder: Path, report: Report, arrays: Mapping[Parameter, Array]) -> None:
    written = {parameter.name: array for parameter, array in arrays.items() if parameter.name in report.written}
    write_folder(folder, report.intermediates | written)


def _tolerance(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"'{text}' is not a finite number of at least 0")


def _show(now: Snapshot) -> None:
    iteration = f", iteration {', '.join(map(str, now.iteration))}" if now.iteration else ""
    where = f"{now.task}, device {now.device}, block {now.block}, {now.core}{iteration}"
    print(f"{now.location}: {now.op} in {where}", file=sys.stderr)
    for name in now.operands:
        head, value = f"  %{name} = ", widen(np.asarray(now[name]))
        print(head + np.array2string(value, 120, 4, threshold=64, prefix=head), file=sys.stderr)
