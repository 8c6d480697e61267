"""`ptolab audit`: runs a tile kernel and ptoas's lowering of it on the same inputs, and compares what they store."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from ptolab.api.kernel_program import KernelProgram
from ptolab.api.load import load_source
from ptolab.diagnostics import InputError, Location, Source, Verdict
from ptolab.driver.options import Keywords, Options
from ptolab.driver.ptoas import lowered_by_ptoas
from ptolab.explain.stores import stores_in
from ptolab.inputs.arguments import copies_of
from ptolab.inputs.compare import Golden, GoldenComparison, ResultArrays, Tolerance, as_numbers
from ptolab.inputs.parameters import Parameter
from ptolab.limits import Limits
from ptolab.numerics.formats import dtype_of
from ptolab.numerics.plan import Array
from ptolab.ops.functions import wants_sync
from ptolab.ordering.path import Path as CommandPath
from ptolab.report import Report
from ptolab.timeline.recording import Recording
from ptolab.trace import BUFFER_BITS, OFFSET_MASK, Site


class Difference(NamedTuple):
    """The first store of the tile kernel that covers an element which the two runs leave different."""

    argument: str
    element: int  # its index in the flattened array
    expected: Any  # what the tile kernel leaves there
    found: Any
    total: int  # of such elements in this argument
    store: Location | None  # None if only the lowering writes the element
    lowered_store: Location | None  # None if only the tile kernel does


@dataclass(frozen=True)
class Audit:
    tile_report: Report
    lowered_report: Report
    lowered_text: str
    difference: Difference | None

    @property
    def verdict(self) -> Verdict:
        """Nothing can be said of the lowering of a kernel that is itself at fault."""
        if not self.tile_report.passed or self.lowered_report.verdict == "incomplete":
            return "incomplete"
        return "error" if self.difference else self.lowered_report.verdict

    def to_json(self) -> dict[str, Any]:
        fields = self.difference._asdict() if self.difference else None
        return {
            "verdict": self.verdict,
            "difference": fields and {k: str(v) if isinstance(v, Location) else v for k, v in fields.items()},
            "tile": self.tile_report.to_json(),
            "lowered": self.lowered_report.to_json(),
        }


def audit(
    path: str | os.PathLike[str],
    *args: Any,
    lowered: str | os.PathLike[str] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    **keywords: Unpack[Keywords],
) -> Audit:
    """Compares a tile kernel on A5 with its lowering, which ptoas makes unless `lowered` names a file that has it.

    `args` and the keywords are those of `Program.check`. The arrays are left as they are.
    """
    options = Options.of(keywords)
    tile = load_tile_kernel(Path(path), options)
    return audit_kernel(tile, args, Path(lowered) if lowered else None, Tolerance(rtol, atol), options)


def load_tile_kernel(path: Path, options: Options) -> KernelProgram:
    return load_source(Source.read(path, options.limits.file_bytes), "a5", options.limits)


def audit_kernel(
    tile: KernelProgram, args: Sequence[Any], lowered: Path | None, tolerance: Tolerance, options: Options
) -> Audit:
    if options.devices > 1:
        raise InputError("audit runs a kernel on one device")
    if lowered:
        source = Source.read(lowered, options.limits.file_bytes)
    else:
        source = lowered_by_ptoas(tile.module, wants_sync(tile.module, options.insert_sync))
    parameters, inputs = tile.parameters(options), _inputs(tile, args, options)
    before = _Run(tile, inputs, options)
    after = _Run(_loaded_like(tile, source, options.limits), inputs, options._replace(insert_sync=False))
    return Audit(before.report, after.report, source.text, _first_difference(parameters, before, after, tolerance))


def _loaded_like(tile: KernelProgram, source: Source, limits: Limits) -> KernelProgram:
    """ptoas drops the names of parameters, and some names say that the launch supplies the value."""
    lowered = load_source(source, "a5", limits)
    originals = {function.attrs["sym_name"]: function for function, _ in tile.module.functions() if function.defined}
    for function, _ in lowered.module.functions():
        if function.defined and (original := originals.get(function.attrs["sym_name"])):
            for parameter, named in zip(function.body.args, original.body.args, strict=False):
                parameter.name = named.name
    return lowered


def _inputs(program: KernelProgram, args: Sequence[Any], options: Options) -> list[Any]:
    parameters = program.parameters(options)
    given = [*args, *[None] * (len(parameters) - len(args))]
    if all(arg is not None or parameter.optional for parameter, arg in zip(parameters, given, strict=False)):
        return given
    # A check finds out how long each array must be. It leaves its results in them, which would hide a missing store.
    report, made = program.run_on_copies(given, options.silenced())
    return [
        arg if arg is not None else np.roll(ours, 1) if parameter.name in report.written else ours
        for parameter, arg, ours in zip(parameters, given, made, strict=True)
    ]


class _Run:
    """One recorded run on copies of the inputs."""

    def __init__(self, program: KernelProgram, inputs: Sequence[Any], options: Options) -> None:
        self.arguments = copies_of(inputs)
        self._names = [f"%{parameter.name}" for parameter in program.parameters(options)]
        self._recording = recording = Recording(program.target)
        self.report = program.execute(self.arguments, options._replace(observers=[*options.observers, recording]))

    def stores(self) -> Iterator[tuple[Site, int, Array]]:
        """In order within each core: the op, the position of the argument, and the offsets of the bytes."""
        buffers = self._recording.buffers.items()
        positions = {number: self._names.index(buffer.name) for number, buffer in buffers if buffer.name in self._names}
        for trace in sorted(chain(*self._recording.blocks), key=lambda trace: trace.core):
            for _, _, site, access, addresses in stores_in(trace, CommandPath(trace.table, trace.steps, shorten=False)):
                if (position := positions.get(addresses[0] >> BUFFER_BITS)) is not None:
                    boxes = [np.add.outer(box.starts(), range(box.length)).ravel() for box in access.footprint]
                    bases = np.asarray(addresses, np.int64) & OFFSET_MASK
                    yield access.site or site, position, np.add.outer(bases, np.concatenate(boxes))


def _elements(array: Array, dtype: np.dtype[Any]) -> Array:
    """The array as its declared type, or as the bits of that if NumPy lacks it."""
    return array.reshape(-1).view(np.uint8).view(dtype if dtype.kind in "fiu" else f"u{dtype.itemsize}")


def _first_difference(
    parameters: Sequence[Parameter], tile: _Run, lowered: _Run, tolerance: Tolerance
) -> Difference | None:
    sizes, wrong = {}, {}
    for position, (parameter, want, got) in enumerate(zip(parameters, tile.arguments, lowered.arguments, strict=False)):
        if isinstance(want, np.ndarray):
            dtype = dtype_of(parameter.element)
            want, got = (_elements(array, dtype) for array in (want, got))
            differing = GoldenComparison(
                Golden(parameter.name, want, tolerance), ResultArrays([got], parameter.element)
            ).wrong
            if len(differing):
                sizes[position], wrong[position] = dtype.itemsize, np.zeros(want.size, bool)
                wrong[position][differing] = True
    if not wrong:
        return None

    def first_store(run: _Run, marked: Mapping[int, Array]) -> tuple[Site, int, int] | None:
        for site, position, offsets in run.stores():
            if position in marked:
                elements = offsets.ravel() // sizes[position]
                if len(hits := elements[marked[position][elements]]):
                    return site, position, int(hits.min())
        return None

    ours = first_store(tile, wrong)
    position, element = ours[1:] if ours else (min(wrong), int(wrong[min(wrong)].argmax()))
    theirs = first_store(lowered, {position: np.arange(len(wrong[position])) == element})
    parameter = parameters[position]
    numbers = (as_numbers(run.arguments[position], parameter.element) for run in (tile, lowered))
    expected, found = (values[element * len(values) // len(wrong[position])].item() for values in numbers)
    store, lowered_store = (side[0].location if side else None for side in (ours, theirs))
    return Difference(f"%{parameter.name}", element, expected, found, int(wrong[position].sum()), store, lowered_store)
