"""Which of the loops around a value can change it from one iteration to the next.

A set of loops is a bit mask. Bit 0 stands for the calls of the function, and bit n for the n-th loop from the outside.
"""

from __future__ import annotations

from collections.abc import Iterable

from ptolab.ir import Function, Inst, Value
from ptolab.ir import types as t
from ptolab.ops.kinds import action_of
from ptolab.passes.calls import repeats

# The actions whose result follows from their operands alone.
_PURE = ("constant", "scalar", "launch_value", "alloc_tile", "alloc_multi_tile", "multi_tile_get", "subview", "retype")


def outermost(count: int) -> int:
    """The set of the outermost `count` loops, the calls of the function among them."""
    return (1 << count) - 1


class Variation:
    """For a scalar, this is about its value; for a tile, its place and valid shape; for a view, its shape alone."""

    def __init__(self, function: Function) -> None:
        self._loops: dict[Value, int] = {}
        self._visit(function, 1)

    def of(self, values: Iterable[Value]) -> int:
        loops = 0
        for value in values:
            loops |= self._loops.get(value, -1)  # one that a jump leads back from is not known yet
        return loops

    def _visit(self, owner: Inst, depth: int) -> None:
        if repeats(owner):
            depth += 1
        blocks = owner.blocks
        self._loops |= {value: outermost(depth) for block in blocks for value in block.args}
        if owner.name == "scf.for":
            self._loops[owner.body.args[0]] = 1 << depth - 1 | self.of((owner["lower"], owner["step"]))
        for inst in (inst for block in blocks for inst in block.insts):
            if inst.regions:
                self._visit(inst, depth)
            for value in inst.results:
                self._loops[value] = self._of_result(inst, value) & outermost(depth)

    def _of_result(self, inst: Inst, value: Value) -> int:
        action = action_of(inst)
        if action in ("partition_view", "make_tensor_view"):
            return self.of((*inst.all("sizes"), *inst.all("shape")))
        return self.of(inst.operands) if action in _PURE and not isinstance(value.type, t.View) else -1
