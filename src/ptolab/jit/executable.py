"""A module made ready to run. Its functions are translated on first use and then kept, for all runs and threads."""

from __future__ import annotations

import threading
from functools import cached_property

from ptolab.device.calls import EnginePool
from ptolab.device.core import Routine
from ptolab.device.shorthand import AheadRoutine
from ptolab.diagnostics import InputError
from ptolab.ir import Function, Module, Value
from ptolab.ir import types as t
from ptolab.jit import comm, control, descriptors, frame, memory_ops, scalars, sync
from ptolab.jit.emitter import PyEmitter
from ptolab.jit.unit import TranslationUnit
from ptolab.jit.watch import Watch
from ptolab.ops.functions import callee_name, declared_kind, is_micro_op, is_section, kinds_used
from ptolab.steps.tiles import TileRef, layout_of
from ptolab.target import CoreKind, Target

HANDLERS = {
    action: handler
    for module in (comm, control, descriptors, frame, memory_ops, scalars, sync)
    for action, handler in module.HANDLERS.items()
}


class Executable(TranslationUnit):
    def __init__(self, module: Module, target: Target, *, insert_sync: bool, watch: Watch | None = None) -> None:
        super().__init__(module, target, insert_sync, watch)
        self.routine = self._routine
        self._lock = threading.RLock()
        self._kernels: dict[str, CompiledKernel] = {}
        self._twins: dict[Function, CompiledKernel] = {}
        self._routines: dict[tuple[Function, CoreKind], Routine] = {}
        self._ahead_routines: dict[tuple[Function, CoreKind], AheadRoutine] = {}

    def kernel(self, name: str) -> CompiledKernel:
        if name not in self._kernels:
            function = self.symbols.get(name)
            if function is None or not function.defined:
                names = ", ".join(f"@{f.symbol}" for f in self.symbols.values() if f.defined)
                raise InputError(f"{self.module.source.name} defines no function @{name}; it has {names or 'none'}")
            self._kernels.setdefault(name, CompiledKernel(self, function))
        return self._kernels[name]

    def kernels(self, name: str) -> list[CompiledKernel]:
        """ptoas splits a mixed kernel into a module for each kind of core, whose functions keep the one name."""
        last = self.kernel(name)
        twins = [f for f in self.attrs if f.symbol == name and f.defined and f is not last.function]
        twins = [f for f in twins if declared_kind(self.attrs[f]) not in (None, *last.kinds)]
        return [*(self._twins.setdefault(twin, CompiledKernel(self, twin)) for twin in twins), last]

    @cached_property
    def has_micro_ops(self) -> bool:
        return any(map(is_micro_op, self.module.walk()))

    def _emitter(self, function: Function, kind: CoreKind) -> PyEmitter:
        if not self.has_micro_ops:
            return PyEmitter(self, function, kind, HANDLERS)
        from ptolab.jit.micro import emitter_for

        return emitter_for(self, function, kind, HANDLERS)

    def _routine(self, function: Function, kind: CoreKind) -> Routine:
        if (function, kind) not in self._routines:
            with self._lock:
                if (function, kind) not in self._routines:
                    emitter = self._emitter(function, kind)
                    control.function_body(emitter)
                    self._routines[function, kind] = emitter.finish()
        return self._routines[function, kind]

    def ahead_routine(self, function: Function, kind: CoreKind) -> AheadRoutine:
        if (function, kind) not in self._ahead_routines:
            from ptolab.jit.run_ahead import translate_scalar_code

            with self._lock:
                if (function, kind) not in self._ahead_routines:
                    self._ahead_routines[function, kind] = translate_scalar_code(self, function, kind, HANDLERS)
        return self._ahead_routines[function, kind]


class CompiledKernel:
    """A function that can be launched."""

    def __init__(self, executable: Executable, function: Function) -> None:
        self.executable = executable
        self.function = function
        self.engines = EnginePool(executable.table)
        self._can_run_ahead: dict[bool, bool] = {}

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
            # Not so with micro-ops, which ptoas splits into one module for each kind of section that is there.
            for_both = any(map(is_section, function.walk())) and not executable.has_micro_ops
            kinds |= {"cube", "vector"} if for_both else kinds_used(function)
            callees = {executable.symbols[callee_name(inst)] for inst in function.walk() if inst.name == "func.call"}
            pending += callees - seen
            seen |= callees
        return kinds or {"vector"}

    def routine(self, kind: CoreKind) -> Routine:
        return self.executable.routine(self.function, kind)

    def can_run_ahead(self, in_cluster: bool) -> bool:
        if in_cluster not in self._can_run_ahead:
            from ptolab.jit.run_ahead import can_run_ahead

            self._can_run_ahead[in_cluster] = can_run_ahead(self.executable, self.function, in_cluster)
        return self._can_run_ahead[in_cluster]

    def ahead_routine(self, kind: CoreKind) -> AheadRoutine:
        return self.executable.ahead_routine(self.function, kind)

    def tile_parameter(self, value: Value) -> TileRef:
        """For a function that is launched although it takes tiles: each gets storage of its own."""
        type = value.type
        assert isinstance(type, t.Tile)
        rows, cols = (whole if valid is None else valid for valid, whole in zip(type.valid, type.shape, strict=True))
        address = self.executable.table.storage.private(value, type.stored_size)
        return self.executable.tiles.get(type, layout_of(type, address), 0, 0, (rows, cols))
