"""What has been worked out about the paths that blocks took. It is kept for later runs, and holds no values."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from ptolab.device.calls import EnginePool
from ptolab.device.state import MachineState
from ptolab.device.turns import Turns
from ptolab.engine.deferred.path import PointerUse, WorkPath
from ptolab.engine.deferred.plans import FEWEST_BLOCKS, MANY_REPEATS, LockstepPlans
from ptolab.engine.deferred.products import ProductForms
from ptolab.target import CoreKind
from ptolab.trace import Trace


class KnownPath:
    """The path of one core."""

    def __init__(self, path: WorkPath, engines: EnginePool, kind: CoreKind) -> None:
        self.path = path
        self.engines = engines
        self.kind = kind

    @cached_property
    def plans(self) -> LockstepPlans:
        return LockstepPlans(self.path, self.engines.table.storage)


class KnownBlock:
    """The paths of all the cores of a block. `traces` are those of any block that took them."""

    def __init__(self, state: MachineState, cores: Sequence[KnownPath], traces: Sequence[Trace]) -> None:
        self.cores = cores
        self.turns = Turns(state, [core.path for core in cores], traces)
        self.has_atomics = any(core.path.has_atomics for core in cores)
        # The rounds of a loop are planned once, so with many of them a plan soon pays for itself.
        self.fewest_blocks = 2 if all(core.path.repeats >= MANY_REPEATS for core in cores) else FEWEST_BLOCKS
        self.blocks_done = 0
        self._products: dict[frozenset[PointerUse], ProductForms] = {}

    def products(self, rewritten: frozenset[PointerUse]) -> ProductForms:
        """Those of its cube core, which is the first."""
        if rewritten not in self._products:
            cube = self.cores[0]
            forms = ProductForms(cube.path, cube.engines.table.storage, self.turns.ends[0], rewritten)
            self._products[rewritten] = forms
        return self._products[rewritten]
