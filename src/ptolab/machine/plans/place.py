"""What a plan is made from, and the draft in which its touches and findings gather."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

from ptolab.diagnostics import Finding, Kind
from ptolab.events import BUFFER_BITS, Action, Site, Step, Touch
from ptolab.events.steps import PRIVATE
from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.machine.faults import fault, short_name
from ptolab.machine.memory import Pattern
from ptolab.machine.pad import Call, Pad
from ptolab.machine.tiles import Layout, Region, TileRef
from ptolab.ops import OPS, Effect, Use
from ptolab.ops.use import Rect
from ptolab.target import CoreKind, Pipe

if TYPE_CHECKING:
    from ptolab.machine.executable import Executable

_MAX_EXTENT = 1 << 24
_MAX_ELEMENTS = 1 << 32  # of one access; with strides of 0, its span does not bound them


def idle(pad: Pad) -> Call:
    """Binds a step that moves no data."""
    return lambda *arguments: 0


class Plan(NamedTuple):
    step: Step
    bind: Callable[[Pad], Call] = idle
    findings: tuple[Finding, ...] = ()  # reported whenever it runs


class Place(NamedTuple):
    """An instruction, in a function that is translated for one kind of core."""

    executable: Executable
    inst: Inst
    kind: CoreKind
    auto: bool
    loops: tuple[Site, ...]

    def step(self, action: Action, pipe: Pipe, **fields: Any) -> Step:
        return Step(self.inst, action, pipe, auto=self.auto, loops=self.loops, **fields)


class Extents(NamedTuple):
    """A tensor view apart from its address. Strides count elements."""

    name: str
    element: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    layout: str = ""
    root: str = ""


class Draft(Use):
    """An instruction with the tiles, positions and view extents of one execution."""

    def __init__(self, place: Place, values: Mapping[Value, Any]) -> None:
        super().__init__(OPS[place.inst.name], place.inst, place.executable.target)
        self.place = place
        self.values = values
        self.name = short_name(place.inst)
        self.local: list[Touch] = []
        self.gm: list[Touch] = []
        self.findings: list[Finding] = []
        self.broken = False  # it cannot be performed
        for value in values.values():
            if isinstance(value, TileRef):
                self.findings += value.faults

    def ref(self, role: str | Value) -> TileRef:
        tile: TileRef = self.values[self.operand(role)]
        return tile

    def extents(self, role: str | Value) -> Extents:
        extents: Extents = self.values[self.operand(role)]
        return extents

    def known_valid(self, role: str | Value) -> tuple[int, int]:
        return self.ref(role).valid

    def integer(self, role: str | Value) -> int | None:
        value = self.values.get(self.operand(role))
        return int(value) if isinstance(value, int) else super().integer(role)

    def address(self, role: str | Value) -> int | None:
        tile = self.values.get(self.operand(role))
        return tile.address if isinstance(tile, TileRef) and tile.address < PRIVATE else None

    def check_rules(self) -> None:
        if not self.findings and (message := next(self.op.faults(self), None)):
            self.findings.append(fault("invalid", self.inst, message))

    def refuse(self, kind: Kind, message: str) -> None:
        self.findings.append(fault(kind, self.inst, message))
        self.broken = True

    def extent(self, role: str, value: Value | None = None) -> Rect:
        return self.op.by_role[role].extent(self, value or self.inst[role])

    def touch(
        self, role: str, value: Value | None = None, rect: Rect | None = None, owner: int | None = None
    ) -> Region | None:
        """Records the effect that the op's row gives a tile. None if that covers nothing, or leaves the buffer."""
        value = value or self.inst[role]
        effect = self.op.by_role[role].effect
        return self.touch_tile(repr(value), role, self.ref(value), rect or self.extent(role, value), effect, owner)

    def touch_tile(
        self, name: str, role: str, tile: TileRef, rect: Rect, effect: Effect, owner: int | None = None
    ) -> Region | None:
        if min(rect[2:]) <= 0:
            return None
        executable, space = self.place.executable, tile.layout.space
        if max(*tile.layout.shape, *rect[2:]) > _MAX_EXTENT:
            self.refuse("out-of-bounds", f"{name} has more rows or columns than any buffer holds")
            return None
        region = executable.region(tile, rect)
        arena = max(tile.layout.address + PRIVATE // 2, 0) // PRIVATE
        start, end, size = (
            region.start - arena * PRIVATE,
            region.end - arena * PRIVATE,
            executable.capacity(space, arena),
        )
        if space != "mx_scale" and (start < 0 or end > size or min(rect[:2]) < 0):
            where = f"{name}, which has {size} bytes" if arena else f"{self._label(space)}, which ends at {size:#x}"
            verb = "writes" if effect.writes else "reads"
            self.refuse("out-of-bounds", f"{self.name} {verb} bytes [{start:#x}, {end:#x}) of {where}")
            return None
        scratch = effect is Effect.SCRATCH
        self.local.append(
            Touch(
                name,
                role,
                space,
                region.footprint,
                effect.reads,
                effect.writes,
                scratch,
                owner=owner,
                shape=region.shape,
                grid=region.grid,
            )
        )
        return region

    def touch_flat(
        self, name: str, role: str, tile: TileRef, element: t.Scalar, count: int, effect: Effect
    ) -> Region | None:
        """For an op that takes a tile as nothing but the address of `count` elements."""
        type = t.Tile(tile.type.space, 1, count, element, (1, count))
        flat = self.place.executable.tile(type, Layout.of(type, tile.address), 0, 0, type.shape)
        return self.touch_tile(name, role, flat, (0, 0, 1, count), effect)

    def _label(self, space: str) -> str:
        return self.target.spaces[space].label if space in self.target.spaces else space

    def touch_gm(
        self, role: str, view: Extents, pattern: Pattern, effect: Effect, shift: int = 0, **flags: Any
    ) -> None:
        if pattern.box.end - pattern.lead >= 1 << BUFFER_BITS - 1 or prod(pattern.shape) > _MAX_ELEMENTS:
            self.refuse(
                "out-of-bounds",
                f"{view.name} has the shape {view.shape} and strides {view.strides}, which no buffer holds",
            )
        footprint = (pattern.box._replace(start=pattern.lead + shift),)
        self.gm.append(Touch(view.name, role, "gm", footprint, effect.reads, effect.writes, root=view.root, **flags))

    def plan(
        self, bind: Callable[[Pad], Call] = idle, pipe: Pipe | None = None, action: Action = Action.WORK, **fields: Any
    ) -> Plan:
        if pipe is None:
            pipe = self.op.pipe(self.inst, self.target) if self.op.pipe else Pipe.S
        if not self.findings and not self.target.has_pipe(self.place.kind, pipe):
            message = (
                f"{self.name} runs on {pipe.spelling}, which a {self.place.kind} core"
                f" of {self.target.name} does not have"
            )
            self.findings.append(fault("invalid", self.inst, message))
        if self.broken:
            return Plan(self.place.step(Action.WORK, pipe), idle, tuple(self.findings))
        fields.setdefault("label", self.op.compute)
        step = self.place.step(action, pipe, local=tuple(self.local), gm=tuple(self.gm), **fields)
        return Plan(step, bind, tuple(self.findings))


def out_of_bounds(pad: Pad, site: Site, name: str, verb: str, address: int, pattern: Pattern, shift: int = 0) -> None:
    """Reports a refused access to global memory. Observers see it at address 0, which is in no buffer."""
    where = pad.memory.explain(address + shift + pattern.lead, address + shift + pattern.box.end)
    pad.core.report(fault("out-of-bounds", site, f"{short_name(site)} {verb} {where}", label=f"through {name}"))
    logged = pad.core.trace.addresses
    for index in range(len(logged) - 1, -1, -1):
        if logged[index] == address:
            logged[index] = 0
            break
