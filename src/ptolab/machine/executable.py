"""A module made ready to run: its functions as Python code, and the table of the steps that they issue."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

from ptolab.diagnostics import Finding, InputError
from ptolab.events import Step
from ptolab.events.steps import PRIVATE
from ptolab.ir import Function, Inst, Module, Value
from ptolab.ir import types as t
from ptolab.machine.core import Stall
from ptolab.machine.cube_store import Overlaps
from ptolab.machine.pad import Call, Pad
from ptolab.machine.plans.place import Plan
from ptolab.machine.tiles import Layout, Region, TileRef
from ptolab.machine.translate import translate
from ptolab.machine.watch import Watch
from ptolab.ops import OPS
from ptolab.ops.functions import declared_kind, kinds_used
from ptolab.ops.rings import Ring, find_rings
from ptolab.ops.use import Rect
from ptolab.target import CoreKind, Target

_MAX_PRIVATE_BYTES = 64 << 20  # for one tile with no address, which is outside the capacity check


class Executable:
    """Everything here is made on first use and then kept. Runs in several threads may share it."""

    def __init__(self, module: Module, target: Target, *, insert_sync: bool, watch: Watch | None = None) -> None:
        self.module = module
        self.target = target
        self.insert_sync = insert_sync
        self.watch = watch
        self.symbols = module.symbols()
        self.attrs = dict(module.functions())
        self.table: list[Step] = []
        self.lock = threading.RLock()
        self._plans: list[Plan] = []
        self._kernels: dict[str, Kernel] = {}
        self._private: dict[Hashable, int] = {}
        self._private_sizes = [0]
        self._tiles: dict[Hashable, TileRef] = {}
        self._regions: dict[tuple[Layout, Rect], Region] = {}
        self._overlaps: dict[Region, Overlaps] = {}

    def kernel(self, name: str) -> Kernel:
        if name not in self._kernels:
            function = self.symbols.get(name)
            if function is None or not function.defined:
                names = ", ".join(f"@{f.symbol}" for f in self.symbols.values() if f.defined)
                raise InputError(f"{self.module.source.name} defines no function @{name}; it has {names or 'none'}")
            self._kernels.setdefault(name, Kernel(self, function))
        return self._kernels[name]

    @cached_property
    def rings(self) -> dict[Inst, Ring]:
        return find_rings(self.module, self.target)

    @cached_property
    def defers(self) -> bool:
        """Whether a pipe can be held while the scalar unit goes on. If not, generated code need not test for it."""
        holding = {"wait_flag", "get_buf"} | ({"wait_event", "open_fifo"} if self.target.is_a5 else set())
        return any(OPS[inst.name].action in holding for inst in self.module.walk() if inst.name in OPS)

    def add(self, plan: Plan) -> int:
        with self.lock:
            self._plans.append(plan)
            self.table.append(plan.step)
            return len(self.table) - 1

    def bind(self, number: int, pad: Pad) -> Call:
        plan = self._plans[number]
        call = plan.bind(pad)
        if not plan.findings:
            return call

        def report_and_call(*arguments: Any) -> Any:
            for finding in plan.findings:
                pad.core.report(finding)
            try:
                return call(*arguments)
            except (ValueError, TypeError, IndexError):  # operands that break a rule need not fit together
                return 0

        return report_and_call

    def private(self, owner: Hashable, size: int) -> int:
        """The address of storage that only `owner` has."""
        with self.lock:
            if owner not in self._private:
                self._private[owner] = len(self._private_sizes) * PRIVATE
                self._private_sizes.append(min(size, _MAX_PRIVATE_BYTES))
            return self._private[owner]

    def capacity(self, space: str, arena: int) -> int:
        """The size of a space's real buffer (arena 0), or of private storage."""
        if arena or space not in self.target.spaces:
            return self._private_sizes[arena] if 0 < arena < len(self._private_sizes) else 0
        return self.target.spaces[space].size

    def tile(
        self, type: t.Tile, layout: Layout, row: int, col: int, valid: tuple[int, int], faults: tuple[Finding, ...] = ()
    ) -> TileRef:
        key = type, layout, row, col, valid, faults
        return self._tiles.get(key) or self._tiles.setdefault(key, TileRef(*key))

    def region(self, tile: TileRef, rect: Rect) -> Region:
        return self.region_of(tile.layout, (tile.row + rect[0], tile.col + rect[1], rect[2], rect[3]))

    def region_of(self, layout: Layout, rect: Rect) -> Region:
        return self._regions.get((layout, rect)) or self._regions.setdefault((layout, rect), Region(layout, rect))

    def overlaps(self, region: Region) -> Overlaps:
        return self._overlaps.setdefault(region, Overlaps(region))


class Kernel:
    def __init__(self, executable: Executable, function: Function) -> None:
        self.executable = executable
        self.function = function
        self._routines: dict[CoreKind, Callable[..., Stall]] = {}
        self._pads: dict[CoreKind, list[Pad]] = {"cube": [], "vector": []}

    @cached_property
    def kinds(self) -> set[CoreKind]:
        """The kinds of core that it has work for, with the functions that it calls."""
        executable, kinds = self.executable, set[CoreKind]()
        seen, pending = {self.function}, [self.function]
        while pending:
            function = pending.pop()
            if kind := declared_kind(executable.attrs[function]):
                kinds.add(kind)
                continue
            # A function with sections is built for both kinds of core, even if one of them has nothing to do.
            sections = any(inst.name.startswith("pto.section.") for inst in function.walk())
            kinds |= {"cube", "vector"} if sections else kinds_used(function)
            calls = (inst.attrs["callee"] for inst in function.walk() if inst.name == "func.call")
            callees = {executable.symbols[name.rpartition("::")[2]] for name in calls} - seen
            seen |= callees
            pending += callees
        return kinds or {"vector"}

    def routine(self, kind: CoreKind) -> Callable[..., Stall]:
        """A generator function of the core and the function's parameters."""
        if kind not in self._routines:
            with self.executable.lock:
                if kind not in self._routines:
                    self._routines[kind] = translate(self.executable, self.function, kind)
        return self._routines[kind]

    def tile_parameter(self, value: Value) -> TileRef:
        """For a function that is launched although it takes tiles: each gets storage of its own."""
        type = value.type
        assert isinstance(type, t.Tile)
        rows, cols = (whole if valid is None else valid for valid, whole in zip(type.valid, type.shape, strict=True))
        address = self.executable.private(value, type.stored_size)
        return self.executable.tile(type, Layout.of(type, address), 0, 0, (rows, cols))

    def take_pad(self, kind: CoreKind) -> Pad:
        try:
            return self._pads[kind].pop()
        except IndexError:
            return Pad(self.executable)

    def return_pad(self, kind: CoreKind, pad: Pad) -> None:
        self._pads[kind].append(pad)
