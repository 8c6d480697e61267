"""Gathers the accesses and the faults of one command, and adds it to the table."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

from ptolab.diagnostics import Kind
from ptolab.findings import Problem
from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.ops import Effect, Op, broken_rule
from ptolab.ops.definition import Breach, Rect, RunView
from ptolab.steps.tiles import TileRef, TileRefs
from ptolab.target import CoreKind, Pipe
from ptolab.trace import BUFFER_BITS, Command, GlobalAccess, LocalAccess
from ptolab.trace.access import AccessShape
from ptolab.trace.commands import Origin, Work
from ptolab.trace.faults import fault, short_name
from ptolab.trace.storage import PRIVATE, arena_of
from ptolab.trace.table import CommandTable

_MAX_EXTENT = 1 << 24
_MAX_ELEMENTS = 1 << 32  # of one access; with strides of 0, its span does not bound them


class OpContext(NamedTuple):
    """An instruction in a function that is being translated for one kind of core."""

    table: CommandTable
    tiles: TileRefs
    kind: CoreKind
    origin: Origin


class ViewExtents(NamedTuple):
    """A tensor view apart from its address. Strides count elements."""

    name: str
    element: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    layout: str = ""
    root: str = ""


class CommandBuilder(RunView):
    """An instruction with the tiles, positions and view extents of one execution."""

    def __init__(self, op: Op, inst: Inst, context: OpContext, values: Mapping[Value, Any]) -> None:
        super().__init__(op, inst, context.table.storage.target)
        self.context = context
        self.storage = context.table.storage
        self.site = context.origin.site
        self.values = values
        self.name = short_name(self.site)
        self.local: list[LocalAccess] = []
        self.gm: list[GlobalAccess] = []
        self.faults: list[Problem] = [f for tile in values.values() if isinstance(tile, TileRef) for f in tile.faults]
        self._refused = False

    # Operands

    def ref(self, role: str | Value) -> TileRef:
        tile: TileRef = self.values[role if isinstance(role, Value) else self.inst[role]]
        return tile

    def extents(self, role: str | Value) -> ViewExtents:
        extents: ViewExtents = self.values[self.operand(role)]
        return extents

    def known_valid(self, role: str | Value) -> tuple[int, int]:
        return self.ref(role).valid

    valid = known_valid

    def integer(self, role: str | Value) -> int | None:
        value = self.values.get(self.operand(role))
        return int(value) if isinstance(value, int) else super().integer(role)

    def address(self, role: str | Value) -> int | None:
        tile = self.values.get(self.operand(role))
        return tile.address if isinstance(tile, TileRef) and tile.address < PRIVATE else None

    def start(self, role: str | Value) -> int:
        return self.ref(role).address

    def allocated_shape(self, role: str | Value) -> tuple[int, int]:
        return self.ref(role).layout.shape

    def extent(self, role: str, value: Value | None = None) -> Rect:
        return self.op.by_role[role].extent(self, value or self.inst[role])

    # Faults

    def check_rules(self) -> None:
        """Reports the first fault. The ops that a library op is lowered to keep the limits, but need no rules."""
        if self.faults:
            return
        if self.site is self.inst and (message := broken_rule(self)):
            self.faults.append(fault("invalid", self.site, message))
            return
        for limit in self.op.limits:
            for breach in limit(self):
                self.report(breach)
                self._refused |= breach.kind == "unsupported"
                if breach.severity == "error" or self._refused:
                    return

    def report(self, breach: Breach) -> None:
        problem = fault(breach.kind, self.site, f"{self.site.name}: {breach.message}", breach.help)
        self.faults.append(problem.replace(severity=breach.severity, why=breach.why))

    def refuse(self, kind: Kind, message: str) -> None:
        """The command cannot be performed at all."""
        self.faults.append(fault(kind, self.site, message))
        self._refused = True

    # Accesses

    def access(
        self, role: str, value: Value | None = None, rect: Rect | None = None, owner: int | None = None
    ) -> LocalAccess | None:
        """Records the effect that the op's row gives a tile. None if that covers nothing, or leaves the buffer."""
        value = value or self.inst[role]
        operand, ref = self.op.by_role[role], self.ref(value)
        if operand.pitch and (pitch := operand.pitch(self)):
            ref = self.context.tiles.repitched(ref, pitch)
        return self.access_tile(repr(value), role, ref, rect or operand.extent(self, value), operand.effect, owner)

    def access_tile(
        self, name: str, role: str, ref: TileRef, rect: Rect, effect: Effect, owner: int | None = None
    ) -> LocalAccess | None:
        row, col, rows, cols = rect
        if rows <= 0 or cols <= 0:
            return None
        if max(*ref.layout.shape, rows, cols) > _MAX_EXTENT:
            self.refuse("out-of-bounds", f"{name} has more rows or columns than any buffer holds")
            return None
        space = ref.layout.space
        tile = self.storage.slice(ref.layout, (ref.row + row, ref.col + col, rows, cols))
        if row < 0 or col < 0 or not self.storage.holds(tile):
            arena = arena_of(ref.layout.address)
            start, end = tile.start - arena * PRIVATE, tile.end - arena * PRIVATE
            size = self.storage.capacity(space, arena)
            label = self.target.spaces[space].label if space in self.target.spaces else space
            where = f"{name}, which has {size} bytes" if arena else f"{label}, which ends at {size:#x}"
            verb = "writes" if effect.writes else "reads"
            self.refuse("out-of-bounds", f"{self.name} {verb} bytes [{start:#x}, {end:#x}) of {where}")
            return None
        access = LocalAccess(
            name,
            role,
            space,
            tile.footprint,
            effect.reads,
            effect.writes,
            tile.shape,
            scratch=effect is Effect.SCRATCH,
            owner=owner,
            tile=tile,
            dataflow=self.op.by_role[role].dataflow or self.op.dataflow,
        )
        self.local.append(access)
        return access

    def access_flat(self, role: str, element: t.Scalar, count: int) -> LocalAccess | None:
        """For an op that takes a tile as nothing but the address of `count` elements."""
        ref = self.ref(role)
        flat = self.context.tiles.whole(t.Tile(ref.type.space, 1, count, element, (1, count)), ref.address)
        return self.access_tile(repr(self.inst[role]), role, flat, (0, 0, 1, count), self.op.by_role[role].effect)

    def global_access(
        self, role: str, view: ViewExtents, pattern: AccessShape, effect: Effect, **flags: Any
    ) -> GlobalAccess:
        """An access that the command need not make itself. `flags` are further fields of `Access`."""
        if pattern.box.end - pattern.lead >= 1 << BUFFER_BITS - 1 or prod(pattern.shape) > _MAX_ELEMENTS:
            message = f"{view.name} has the shape {view.shape} and strides {view.strides}, which no buffer holds"
            self.refuse("out-of-bounds", message)
        reads, writes = effect.reads, effect.writes
        return GlobalAccess(
            view.name, role, "gm", (pattern.box,), reads, writes, root=view.root, pattern=pattern, **flags
        )

    def access_gm(
        self, role: str, view: ViewExtents, pattern: AccessShape, effect: Effect, **flags: Any
    ) -> GlobalAccess:
        self.gm.append(self.global_access(role, view, pattern, effect, **flags))
        return self.gm[-1]

    # The command

    def common(
        self, pipe: Pipe | None = None
    ) -> tuple[Origin, Pipe, tuple[LocalAccess, ...], tuple[GlobalAccess, ...]]:
        """The fields that every command starts with. The pipe is that of the op's row, unless one is given."""
        if pipe is None:
            pipe = self.op.pipe(self.inst, self.target) if self.op.pipe else Pipe.S
        return self.context.origin, pipe, tuple(self.local), tuple(self.gm)

    def finish(self, command: Command) -> int:
        """Adds the command to the table, and gives its number. A refused one becomes work that accesses nothing."""
        pipe, kind = command.pipe, self.context.kind
        if not self.faults and not self.target.has_pipe(kind, pipe):
            message = f"{self.name} runs on {pipe.spelling}, which a {kind} core of {self.target.name} does not have"
            self.faults.append(fault("invalid", self.site, message))
        return self.context.table.add(Work(command.origin, pipe) if self._refused else command, self.faults)

    def idle(self, pipe: Pipe | None = None) -> int:
        """Finishes an op that has nothing to do, as when a valid shape is empty."""
        return self.finish(Work(*self.common(pipe)[:2]))
