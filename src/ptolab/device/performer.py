"""Does the work of blocks that took the same paths, by the best short cut that each of their cores has."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from math import ceil

from ptolab.device.calls import BoundCommands
from ptolab.device.known import KnownBlock, KnownPath
from ptolab.device.listener import Cluster, CoreListener
from ptolab.device.state import MachineState
from ptolab.engine.deferred.lockstep import BlockEngine, Lockstep
from ptolab.engine.deferred.path import Blocks, PointerUse
from ptolab.engine.deferred.plans import WORKSPACE_BYTES, LockstepPlan
from ptolab.engine.deferred.products import ProductForms
from ptolab.engine.pages import PAGES
from ptolab.numerics import OperandError
from ptolab.target import LANES
from ptolab.trace import Trace

# Does one core's work for a batch of blocks. It pauses after each of the core's turns, but for the last.
Worker = Iterator[None]

_CUBE_BLOCKS = 32  # in a batch, unless the vector cores want fewer


class Performer:
    def __init__(self, state: MachineState) -> None:
        self._state = state
        self._workspace = cache(lambda lane: PAGES.take(WORKSPACE_BYTES, zeroed=False))
        self._locksteps: dict[tuple[LockstepPlan, int, int], tuple[Lockstep, list[BoundCommands]]] = {}

    def perform(self, known: KnownBlock, cores: Sequence[Blocks], rewritten: frozenset[PointerUse]) -> None:
        """`rewritten` are the loads that may bring what the launch itself stores."""
        if len(cores) == 1 and known.cores[0].kind == "vector":
            for group in known.cores[0].plans.sharing_groups(cores[0]):
                self._perform(known, [group], rewritten)
        else:
            self._perform(known, cores, rewritten)

    def _perform(self, known: KnownBlock, cores: Sequence[Blocks], rewritten: frozenset[PointerUse]) -> None:
        waiting, has_cube = len(cores[0].traces), known.cores[0].kind == "cube"
        # The order of atomic stores decides how their sums round.
        may_batch = waiting >= known.fewest_blocks and not known.has_atomics
        if has_cube and len(cores) == 1 and not rewritten:
            products = known.products(rewritten)
            if not (may_batch and products.are_small(cores[0])):
                self._defer_products(known.cores[0], products, cores[0])
                return
        plans = [
            self._plan(core, blocks, bool(rewritten)) if may_batch else None
            for core, blocks in zip(known.cores, cores, strict=True)
        ]
        most = min((plan.most for plan in plans if plan), default=0)
        if may_batch and has_cube and not most and known.products(rewritten).shared_by(cores[0]):
            most = _CUBE_BLOCKS
        done = 0
        while done < waiting:
            count = ceil((waiting - done) / ceil((waiting - done) / most)) if most else 1  # so that all are about equal
            workers = [
                self._worker(known, core, blocks.part(done, count), plans[core], rewritten)
                for core, blocks in enumerate(cores)
            ]
            for core in known.turns.order:
                next(workers[core], None)
            done += count
            known.blocks_done += count

    def _plan(self, core: KnownPath, blocks: Blocks, may_reload: bool) -> LockstepPlan | None:
        """A run that looks for undefined data fills scratch tiles in its own way, which only single engines do."""
        memory = self._state.memory
        if core.kind == "cube" or memory.fill:
            return None
        return core.plans.choose(blocks, None if may_reload else memory)

    def _defer_products(self, core: KnownPath, products: ProductForms, blocks: Blocks) -> None:
        for index, (form, trace) in enumerate(zip(products.of(blocks), blocks.traces, strict=True)):
            if form is None:
                next(self._step_by_step(core, blocks.part(index, 1), ()), None)
            else:
                products.defer(form[0], trace.addresses, self._state.memory)

    def _worker(
        self, known: KnownBlock, core: int, blocks: Blocks, plan: LockstepPlan | None, rewritten: frozenset[PointerUse]
    ) -> Worker:
        own, ends, count = known.cores[core], known.turns.ends[core], len(blocks.traces)
        if own.kind == "cube" and known.blocks_done + count > 1:  # for one block, reducing the path saves nothing
            products = known.products(rewritten)
            if form := products.shared_by(blocks):
                return products.run(form, blocks, self._state.memory)
        if count > 1 and plan and (bound := self._lockstep(own, plan, count, core % LANES)):
            return self._in_lockstep(*bound, blocks, ends)
        return self._step_by_step(own, blocks, ends)

    def _listener(self, trace: Trace) -> CoreListener:
        return CoreListener(self._state, trace, Cluster(), has_twin=False)

    def _step_by_step(self, core: KnownPath, blocks: Blocks, ends: Sequence[int]) -> Worker:
        state, engines, replays = self._state, [], []
        for trace, scalars in blocks.each():
            calls = core.engines.take(state.engine, core.kind, poisons=state.memory.fill != 0)
            calls.begin(state.memory, self._listener(trace))
            engines.append(calls)
            replays.append(core.path.replay(calls, trace.addresses, scalars, ends))
        for _ in ends:
            for replay in replays:
                next(replay)
            yield
        for calls, replay in zip(engines, replays, strict=True):
            next(replay, None)
            core.engines.give_back(calls, core.kind)

    def _in_lockstep(
        self, lockstep: Lockstep, calls: list[BoundCommands], blocks: Blocks, ends: Sequence[int]
    ) -> Worker:
        memory = self._state.memory
        for own, trace in zip(calls, blocks.traces, strict=False):
            own.begin(memory, self._listener(trace))
        yield from lockstep.run(blocks, memory, self._listener, calls, ends)
        for own in calls:
            own.end()

    def _lockstep(
        self, core: KnownPath, plan: LockstepPlan, count: int, lane: int
    ) -> tuple[Lockstep, list[BoundCommands]] | None:
        """None if an op cannot be bound. Run step by step, it is reported."""
        if (plan, count, lane) not in self._locksteps:
            try:
                lockstep, table = Lockstep(plan, count, self._workspace(lane)), core.engines.table
            except OperandError:
                return None
            rows = lockstep.rows if plan.one_by_one else ()
            engines = [BlockEngine(table.storage, plan.liveness.arenas, row) for row in rows]
            calls = [BoundCommands(table, engine, poisons=False) for engine in engines]
            self._locksteps[plan, count, lane] = lockstep, calls
        return self._locksteps[plan, count, lane]
