"""One execution of a micro-op that is given pointers and numbers in place of tiles and views."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from itertools import product
from math import prod
from typing import Any, NamedTuple

from ptolab.findings.micro import MisalignedAccess
from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.numerics.formats import dtype_of
from ptolab.ops import Effect, Op
from ptolab.ops.micro.definition import MicroOp
from ptolab.ops.micro.dma import ATOMIC_OP_SHIFT, ATOMIC_OPS, ATOMIC_TYPE_SHIFT, ATOMIC_TYPES
from ptolab.ops.rules import BLOCK_BYTES
from ptolab.steps.builder import CommandBuilder, OpContext, ViewExtents
from ptolab.trace import Command
from ptolab.trace.access import AccessShape
from ptolab.trace.commands import Destination, Epilogue, Move
from ptolab.trace.faults import Halt
from ptolab.trace.storage import PRIVATE
from ptolab.trace.tiles import Axis, Layout, TileSlice

NO_SATURATION = 48  # a bit of CTRL
FIRST_CTRL = 1 << NO_SATURATION  # so that, until a kernel says otherwise, values convert as tile ops do
_MAX_COMMANDS = 1 << 16

Registers = tuple[tuple[str, tuple[Any, ...]], ...]  # the operands of the last `set_*` op of each name
Loop = tuple[int, int, int]  # a count, and the distances in bytes by which the source and the destination move


class Issue(NamedTuple):
    number: int
    offset: int = 0  # of its access to global memory, from the op's pointer


def field(word: int, first: int, bits: int) -> int:
    return word >> first & (1 << bits) - 1


def trips(loops: Sequence[Loop]) -> Iterator[tuple[int, int]]:
    """The offsets of the source and the destination on each trip. The first loop is the innermost."""
    if prod(max(count, 0) for count, _, _ in loops) > _MAX_COMMANDS:
        raise Halt("unsupported", f"the loops of this copy pass the limit of {_MAX_COMMANDS} trips")
    steps = [[(index * src, index * dst) for index in range(count)] for count, src, dst in reversed(loops)]
    return ((sum(step[0] for step in trip), sum(step[1] for step in trip)) for trip in product(*steps))


def rows_layout(space: str, address: int, element: str, shape: tuple[int, int], pitch: int) -> Layout:
    """Rows that lie `pitch` bytes apart."""
    size = dtype_of(element).itemsize
    return Layout(
        space, address, element, Axis(1, 0, pitch if shape[0] > 1 else shape[1] * size), Axis(1, 0, size), shape
    )


class TransferBuilder(CommandBuilder):
    """The function of an op's row takes this, and calls `issue` for each command."""

    def __init__(
        self, op: Op, inst: Inst, context: OpContext, values: Mapping[Value, Any], registers: Registers
    ) -> None:
        super().__init__(op, inst, context, values)
        self.variant = op.variant if isinstance(op, MicroOp) else ""
        self.registers = dict(registers)
        self.issues: list[Issue] = []

    def build(self, compute: str) -> tuple[Issue, ...]:
        family, _, name = compute.partition(".")
        function: Callable[[TransferBuilder], None] = getattr(import_module(f"{__package__}.{family}"), name)
        function(self)
        return tuple(self.issues or [Issue(self.idle())])

    def __getitem__(self, role: str) -> Any:
        return self.values[self.inst[role]]

    def get(self, role: str, default: Any = 0) -> Any:
        return self.values[self.inst[role]] if role in self else default

    def numbers(self, roles: str) -> list[int]:
        return [self[role] for role in roles.split()]

    def register(self, name: str, default: int = 0) -> Any:
        return self.registers.get(name, (default,))[0]

    @property
    def ctrl(self) -> int:
        word: int = self.register("ctrl", FIRST_CTRL)
        return word

    def atomic_mode(self) -> tuple[str, str] | None:
        """The type and the operation that CTRL gives stores to global memory, if it makes them atomic."""
        type, operation = field(self.ctrl, ATOMIC_TYPE_SHIFT, 3), field(self.ctrl, ATOMIC_OP_SHIFT, 2)
        if type >= len(ATOMIC_TYPES) or operation >= len(ATOMIC_OPS):
            raise Halt("invalid", f"CTRL is {self.ctrl:#x}, which names no atomic mode")
        return (ATOMIC_TYPES[type].replace("s", "i"), ATOMIC_OPS[operation]) if type else None

    def space(self, role: str) -> str:
        type = self.inst[role].type
        assert isinstance(type, t.Pointer)
        return type.space

    def require_alignment(self, role: str, address: int, alignment: int = BLOCK_BYTES) -> None:
        if address % alignment:
            problem = MisalignedAccess(
                kind="invalid",
                places=(self.site.location,),
                op=self.site.name,
                operand=repr(self.inst[role]),
                address=address % PRIVATE,
                alignment=alignment,
                writes=self.op.by_role[role].effect.writes,
                unaligned_form=False,
            )
            self.faults.append(problem)

    def region(
        self, role: str, layout: Layout, effect: Effect | None = None, owner: int | None = None
    ) -> TileSlice | None:
        """Records an access to all of a layout. None if that is empty, or leaves its buffer."""
        if layout.space == "scaling" and layout.address < PRIVATE:  # the fixpipe takes only the low 16 bits
            layout = layout._replace(address=field(layout.address, 0, 16))
        type = t.Tile(layout.space, *layout.shape, t.Scalar(layout.element), layout.shape)
        ref = self.context.tiles.get(type, layout, 0, 0, layout.shape)
        name = repr(self.inst[role]) if role in self else role
        effect = effect or self.op.by_role[role].effect
        access = self.access_tile(name, role if role in self else "src", ref, (0, 0, *layout.shape), effect, owner)
        return access.tile if access else None

    def in_gm(
        self, role: str, element: str, shape: Sequence[int], strides: Sequence[int], atomic: bool = False
    ) -> None:
        view: ViewExtents = self[role]
        pattern, effect = AccessShape(dtype_of(element), shape, strides), self.op.by_role[role].effect
        self.access_gm(role, view, pattern, effect, atomic=atomic, shape=(shape[0], prod(shape[1:])))

    def move(self, src: TileSlice | None, dst: TileSlice | None, owner: int | None = None) -> None:
        if src and dst:
            self.issue(Move(*self.common(), src=src, destinations=(Destination(dst, owner),), epilogue=Epilogue()))
        else:
            self.issue(None)

    def issue(self, command: Command | None, offset: int = 0) -> None:
        """None stands for a command that was refused, or has nothing to do."""
        self.issues.append(Issue(self.finish(command) if command else self.idle(), offset))
        self.local, self.gm, self.faults = [], [], []
