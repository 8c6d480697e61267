"""What the translations of all the functions in one module share."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from ptolab.device.core import Routine
from ptolab.ir import Function, Inst, Module
from ptolab.jit.watch import Watch
from ptolab.ops import OPS
from ptolab.ops.functions import wants_sync
from ptolab.ops.rings import Ring, find_rings
from ptolab.steps.tiles import TileRefs
from ptolab.target import CoreKind, Target
from ptolab.trace.table import CommandTable


class TranslationUnit:
    routine: Callable[[Function, CoreKind], Routine]  # translates a function on first use

    def __init__(self, module: Module, target: Target, insert_sync: bool, watch: Watch | None) -> None:
        self.module = module
        self.target = target
        self.insert_sync = wants_sync(module, insert_sync)
        self.watch = watch
        self.symbols = module.symbols()
        self.attrs = dict(module.functions())
        self.table = CommandTable(target)
        self.tiles = TileRefs()

    @cached_property
    def rings(self) -> dict[Inst, Ring]:
        return find_rings(self.module, self.target)

    @cached_property
    def queues_work(self) -> bool:
        """Whether a pipe can be held while the scalar unit goes on. If not, generated code need not test for it."""
        holding = {"wait_flag", "get_buf"} | ({"wait_event", "open_fifo"} if self.target.is_a5 else set())
        return any(OPS[inst.name].action in holding for inst in self.module.walk() if inst.name in OPS)
