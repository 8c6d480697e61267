"""Comparing a kernel's results with expected ones, and looking at its values while it runs."""

from __future__ import annotations

import linecache
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptolab.diagnostics import Location
from ptolab.dsl.expected import Expected
from ptolab.dsl.places import misuse
from ptolab.inputs.arguments import Window, numpy_view
from ptolab.inputs.compare import Golden, Tolerance
from ptolab.ir import Inst, Module
from ptolab.jit.watch import Snapshot, Watch, is_line
from ptolab.numerics.formats import dtype_of, is_float

_POISON = 0xFF  # a NaN in every float type, so that an output which is never stored cannot pass for zeros


def outputs(argument: Any, element: str | None, found: list[Expected | None]) -> Any:
    """The argument with a new array for each expected one. `found` gets each rank's expectation, if any."""
    if isinstance(argument, Window):
        return Window(outputs(argument.arrays, element, found))
    if isinstance(argument, list | tuple):
        return [outputs(item, element, found) for item in argument]
    found.append(argument if isinstance(argument, Expected) else None)
    if not isinstance(argument, Expected):
        return argument
    want = np.asarray(numpy_view(argument.values))
    if argument.start is not None:
        array = np.array(numpy_view(argument.start), order="C")
    else:
        array = np.empty(
            want.shape, dtype_of(element) if element else np.float32 if want.dtype == float else want.dtype
        )
        array.reshape(-1).view(np.uint8)[:] = _POISON
    return array


def goldens(name: str, element: str, wanted: list[Expected | None]) -> Iterator[Golden]:
    """`wanted` has an item for each rank."""
    for rank, expected in enumerate(wanted):
        if expected is not None:
            values = np.asarray(numpy_view(expected.values))
            if is_float(dtype_of(element)) and values.dtype.kind in "ib":
                values = values.astype(np.float64)
            yield Golden(name, values, Tolerance(expected.rtol, expected.atol), rank=rank if wanted[1:] else None)


def _lines(inst: Inst) -> dict[tuple[str, int], Location]:
    """Its own line, and those of the calls that led to it."""
    return {(at.file, at.line): at for at in (inst.location, *inst.location.origins())}


def line_of(module: Module, line: int | str) -> Location:
    """The one line of the kernel that has this number or holds this text."""

    def matches(at: Location) -> bool:
        return line in (at.text or linecache.getline(at.file, at.line)) if isinstance(line, str) else line == at.line

    insts = (inst for inst in module.walk() if not inst.name.startswith(("func.", "arith.constant")))
    found = {key: at for inst in insts for key, at in _lines(inst).items() if matches(at)}
    if not found:
        raise misuse(f"no op of the kernel is on a line that matches {line!r}")
    if len(found) > 1 and isinstance(line, str):
        raise misuse(f"{line!r} is on the lines {', '.join(str(at.line) for at in found.values())}; pick one")
    return next(iter(found.values()))


def per_statement(watch: Watch, module: Module) -> Watch:
    """A Python line is often several ops. This hook is called only after the last of them."""
    last: set[Inst] = set()
    for block in (block for function, _ in module.functions() for block in function.walk_blocks()):
        insts = [inst for inst in block.insts if inst.name not in ("arith.constant", "scf.yield", "scf.condition")]
        lines = [*map(_lines, insts), {}]
        for inst, own, following in zip(insts, lines, lines[1:], strict=False):
            ending = (at for key, at in own.items() if key not in following)
            if any(is_line(at, line) for at in ending for line in watch.lines):
                last.add(inst)

    class PerStatement(Watch):
        def covers(self, inst: Inst) -> bool:
            return inst in last

    return PerStatement(*watch)


@dataclass(frozen=True)
class Moment:
    """A core's tiles and numbers just after a line, by the names of their variables."""

    device: int
    block: int
    core: str
    iteration: tuple[int, ...]  # the counter of each loop around the line, outermost first
    values: dict[str, Any]

    @classmethod
    def of(cls, snapshot: Snapshot) -> Moment:
        return cls(snapshot.device, snapshot.block, snapshot.core, snapshot.iteration, dict(snapshot))

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.values)
