"""Which instructions run together as one vector scope. Where the author wrote no `pto.vecscope`, ptoas infers them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import groupby

from ptolab.ir import Block, Function, Inst
from ptolab.ir import types as t
from ptolab.ops import OPS
from ptolab.ops.functions import callee_name
from ptolab.ops.micro.simt import SIMT_ENTRY
from ptolab.ops.micro.vector import MEM_BARS

# The actions that only work out numbers and addresses, and so may stand among vector ops.
_PURE = ("constant", "scalar", "addptr", "castptr", "tile_buf_addr", "valid_extent", "get_validshape", "launch_value")
_PURE_CONTROL = ("scf.for", "scf.if", "scf.yield", "func.return")
_PLAIN_TYPES = (t.Scalar, t.Pointer, t.Tile, t.VReg, t.VMask, t.Align)


def is_vector_op(inst: Inst) -> bool:
    return inst.name in OPS and OPS[inst.name].action == "vector"


def scalar_side(inst: Inst) -> int | None:
    """For a `mem_bar` between vector and scalar accesses: 0 if the scalar ones are the earlier, and else 1."""
    sides = MEM_BARS.get(str(inst.attrs.get("kind")), ()) if inst.name == "pto.mem_bar" else ()
    scalar = [side for side, accesses in enumerate(sides) if accesses & {"LD", "ST"}]
    return scalar[0] if len(scalar) == 1 else None


def make_mem_bar(kind: str) -> Inst:
    return Inst.build("pto.mem_bar", attrs={"kind": kind})


class ScopeFinder:
    def __init__(self, symbols: Mapping[str, Function]) -> None:
        self._symbols = symbols
        self._fitting: dict[Inst, bool] = {}

    def callee(self, call: Inst) -> Function:
        return self._symbols[callee_name(call)]

    def children(self, inst: Inst) -> Iterator[Inst]:
        """The instructions directly inside it, or inside the function that it calls."""
        owner = self.callee(inst) if inst.name == "func.call" else inst
        return (child for block in owner.blocks for child in block.insts)

    def inside(self, inst: Inst) -> Iterator[Inst]:
        """Every instruction within one that `fits`."""
        for child in self.children(inst):
            yield child
            yield from self.inside(child)

    def fits(self, inst: Inst) -> bool:
        """Whether it can be part of a scope: all that it does is known once the scalars from outside are."""
        if inst not in self._fitting:
            self._fitting[inst] = False  # so a function that calls itself does not
            self._fitting[inst] = self._allowed(inst) and all(map(self.fits, self.children(inst)))
        return self._fitting[inst]

    def _allowed(self, inst: Inst) -> bool:
        if not all(isinstance(value.type, _PLAIN_TYPES) for value in (*inst.operands, *inst.results)):
            return False
        if inst.name == "func.call":
            callee = self.callee(inst)
            return len(callee.regions[0]) == 1 and SIMT_ENTRY not in callee.attrs
        return inst.name in _PURE_CONTROL or (inst.name in OPS and OPS[inst.name].action in (*_PURE, "vector"))

    def _joins(self, inst: Inst) -> bool:
        return self.fits(inst) and inst.name not in ("scf.yield", "func.return") and scalar_side(inst) is None

    def grouped(self, block: Block) -> Iterator[Inst]:
        """Its instructions, with each stretch from one vector op to the last that can join it inside a new scope."""
        for joins, group in groupby(block.insts, self._joins):
            insts = list(group)
            works = [joins and any(map(is_vector_op, (inst, *self.inside(inst)))) for inst in insts]
            if not any(works):
                yield from insts
                continue
            first, end = works.index(True), len(works) - works[::-1].index(True)
            scope = Inst.build("pto.vecscope", attrs={"inferred": True}, at=insts[first])
            scope.regions = [[Block(insts=insts[first:end])]]
            yield from (*insts[:first], scope, *insts[end:])
