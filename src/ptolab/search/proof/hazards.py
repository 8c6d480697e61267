"""What each op does to a core's sync state, and when that is a fault."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import count, product

from ptolab.ops import Effect
from ptolab.ops.functions import is_working
from ptolab.ops.sync import id_range, named_pipe
from ptolab.ordering.interlocks import interlocked
from ptolab.search.accesses import is_atomic, may_conflict, on_one_core
from ptolab.search.proof.sync_state import Activity, Instance, LocalRange, SyncState
from ptolab.search.solver import Solver
from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.model import KernelModel, LoopNode, OpNode
from ptolab.search.symbolic.terms import Expr
from ptolab.target import Pipe, Target
from ptolab.trace import Command, Site
from ptolab.trace import commands as c
from ptolab.trace.footprint import Box, first_common_byte, span
from ptolab.traits import Trait

_WORK = ("tile", "tload", "tstore", "move", "matmul", "tgetval", "tsetval", "load", "store", "tprint")
_SYNC = ("set_flag", "wait_flag", "barrier", "get_buf", "rls_buf", "dsb", "fence", "syncall")
# These order nothing within a core that a proof would need, and touch nothing.
_IGNORED = ("set_event", "wait_event", "set_ffts", "tsync", "flush_cache", "print", "tget_scale_addr")
_SIGNALS = ("notify", "poll")
# ptoas orders the accesses of these too, but the proof does not follow them through sync that is written by hand.
_LEFT_TO_PTOAS = ("mgather", "mscatter", "open_fifo", "alloc_entry", "push", "pop", "free", "set_quant")


class Unproved(Exception):
    """A possible fault. `when` narrows down the arguments that would show it."""

    def __init__(self, when: Expr = 1) -> None:
        self.when = when


class Hazards:
    """For the ops of one core. `commands` are those that the runs have issued, which give the exact bytes of an op."""

    def __init__(
        self,
        model: KernelModel,
        ops: Sequence[OpNode],
        commands: Mapping[Site, list[Command]],
        solver: Solver,
        target: Target,
        strict: bool,
    ) -> None:
        self._model, self._commands, self._solver, self._target, self._strict = model, commands, solver, target, strict
        self._ops = ops
        self._numbers = count()
        self._auto_sync = any(node.auto_sync for node in ops)
        self._activities: dict[tuple[OpNode, tuple[int, ...]], list[Activity]] = {}
        self._clashes: dict[tuple[Instance, Activity], Expr] = {}
        self._meetings: dict[tuple[OpNode, LoopNode | None, OpNode], Expr] = {}

    def are_followed(self) -> bool:
        """Whether these rules cover all the ops."""
        known = (*_WORK, *_SYNC, *_IGNORED, *_SIGNALS, *(_LEFT_TO_PTOAS if self._auto_sync else ()))
        for node in self._ops:
            is_idle = node.op and not (
                is_working(node.inst) or node.tiles or node.globals or node.action in _LEFT_TO_PTOAS
            )
            if not (is_idle or node.action in known) or node.auto_sync != self._auto_sync:
                return False
        signals = {use.buffer for node in self._ops if node.action in _SIGNALS for use in node.globals}
        data = [(node, use) for node in self._ops if node.action in (*_WORK, *_LEFT_TO_PTOAS) for use in node.globals]
        if signals and any(use.buffer in signals or None in (use.buffer, *signals) for _, use in data):
            return False
        if self._auto_sync and len({node.callees for node in self._ops if node.tiles}) > 1:
            return False  # ptoas inserts no sync across a call
        # ptoas orders two accesses to global memory only if they go through one parameter of one function.
        unordered = [use for node, use in data if use.buffer is None or node.callees]
        return not (self._auto_sync and any(may_conflict(use, other) for use in unordered for _, other in data))

    def matters(self, node: OpNode) -> bool:
        if not self._auto_sync:
            return node.action in (*_WORK, *_SYNC)
        return node.action in _SYNC or bool(node.tiles)

    def selectors(self, node: OpNode) -> list[Expr]:
        """The terms whose values `apply` needs."""
        if node.action in _SYNC:
            return [node.numbers.get("id", 0)]
        if self._auto_sync and not _is_plain_load(node):
            return [use.tile.address if x.is_constant(use.tile.address) else -1 for use in node.tiles]
        return [use.tile.address for use in node.tiles]

    def apply(self, node: OpNode, values: Sequence[int], state: SyncState) -> SyncState:
        if node.action in _SYNC:
            return self._synchronize(node, values[0], state)
        inner = (command.flag for command in self._commands.get(node.inst, ()) if isinstance(command, c.FlagCommand))
        if not state.raised.isdisjoint(inner):
            raise Unproved
        if self._auto_sync and not _is_plain_load(node):
            return _without_used_loads(node, values, state)
        key = node, tuple(values)
        if key not in self._activities:
            self._activities[key] = list(self._activities_of(node, values))
        for activity in self._activities[key]:
            self._solver.budget.spend(1 + len(state.running))
            unordered = [instance for instance, after in state.running if activity.pipe not in after]
            # In a fixed order, so that the solver's work is the same in every process.
            unordered.sort(key=lambda instance: (instance[0].number, instance[1].counter.number if instance[1] else 0))
            clashes = x.any_of(self._clash(instance, activity) for instance in unordered)
            if clashes != 0:
                raise Unproved(clashes)
        for activity in self._activities[key]:
            # The scalar unit waits for what it reads.
            is_read = not any(r.writes for r in activity.local) and not any(u.effect.writes for u in node.globals)
            state = state if activity.pipe is Pipe.S and is_read else state.started(activity)
        return state

    def _synchronize(self, node: OpNode, id: int, state: SyncState) -> SyncState:
        inst, action = node.inst, node.action
        if action in ("fence", "syncall", "dsb"):
            return state.barrier(Pipe.S if action == "dsb" else Pipe.ALL)
        pipes = [named_pipe(inst, name) for name in ("pipe", "src_pipe", "dst_pipe") if name in inst.attrs]
        source, dest = pipes[0], pipes[-1]
        if source is None or dest is None or ("id" in node.numbers and id not in id_range(inst.name, self._target)):
            raise Unproved
        if action == "barrier":
            return state.barrier(source)
        if action in ("get_buf", "rls_buf"):
            return _lock(node, source, id, state)
        flag = source, dest, id
        if (flag in state.raised) != (action == "wait_flag"):
            raise Unproved
        state = state._replace(raised=state.raised ^ {flag})
        return state.signalled(source, flag) if action == "set_flag" else state.awaited(dest, flag)

    def _activities_of(self, node: OpNode, addresses: Sequence[int]) -> Iterator[Activity]:
        """If an op's operands vary, it is taken to touch the whole of each tile, and as far beyond as any run did."""
        assert node.op and node.op.pipe
        issued = [command for command in self._commands.get(node.inst, ()) if isinstance(command, c.Work)]
        shapes = (size for use in node.globals for size in use.view.shape)
        uses = [
            other
            for other in self._model.at(node.inst.location)
            if isinstance(other, OpNode) and other.inst is node.inst
        ]
        is_fixed = uses == [node] and all(map(x.is_constant, [*node.local_terms, *shapes]))
        accesses = [access for command in issued for access in command.local]
        if any(access.owner is not None for access in accesses) or (accesses and not node.tiles):
            raise Unproved
        if is_fixed and issued and not any(access.based for access in accesses):
            for command in issued:
                ranges = (LocalRange(access.space, access.footprint, access.writes) for access in command.local)
                yield Activity(
                    next(self._numbers), node, command.pipe, tuple(ranges), command if len(issued) == 1 else None
                )
            return
        local = []
        for (operand, space, tile, effect), address in zip(node.tiles, addresses, strict=True):
            own = [access for access in accesses if access.name == repr(operand) and not access.based]
            reach = [span(access.footprint)[1] - access.tile.layout.address for access in own]
            if not x.is_constant(tile.size):
                raise Unproved
            if effect is not Effect.NONE or own:
                writes = effect.writes or any(access.writes for access in own)
                local.append(LocalRange(space, (Box(address, max([tile.size, *reach])),), writes))
        names = {repr(use.operand) for use in node.tiles}
        local += [LocalRange(a.space, a.footprint, a.writes) for a in accesses if a.name not in names and not a.based]
        for pipe in {node.op.pipe(node.inst, self._target), *(command.pipe for command in issued)}:
            yield Activity(next(self._numbers), node, pipe, tuple(local), None)

    def _clash(self, instance: Instance, later: Activity) -> Expr:
        """When an earlier access that nothing has ordered conflicts with this one; 0 if it never does."""
        if (instance, later) not in self._clashes:
            self._clashes[instance, later] = self._work_out_clash(instance, later)
        return self._clashes[instance, later]

    def _work_out_clash(self, instance: Instance, later: Activity) -> Expr:
        earlier, since = instance
        if earlier.pipe is later.pipe and self._target.orders_itself(later.pipe):
            return 0
        if any(_overlap(a, b) for a in earlier.local for b in later.local):
            first, second = earlier.command, later.command
            is_safe = first and second and interlocked(first, second, self._target, self._strict or since is not None)
            if not is_safe:
                return 1
        key = earlier.node, since, later.node
        if key not in self._meetings:
            self._meetings[key] = 0 if self._auto_sync else self._meeting(*key)
        return self._meetings[key]

    def _meeting(self, earlier: OpNode, since: LoopNode | None, later: OpNode) -> Expr:
        """When they touch the same bytes of global memory."""
        for a, b in product(earlier.globals, later.globals):
            if may_conflict(a, b) and not (is_atomic(earlier) and is_atomic(later)):
                meeting = on_one_core(self._model, earlier, a, later, b, since)
                if self._solver.possible(meeting.possible) is not False:
                    return meeting.possible
        return 0


def _is_plain_load(node: OpNode) -> bool:
    return node.op is not None and Trait.PLAIN_LOAD in node.op.traits


def _overlap(a: LocalRange, b: LocalRange) -> bool:
    return a.space == b.space and (a.writes or b.writes) and first_common_byte(a.footprint, b.footprint) is not None


def _without_used_loads(node: OpNode, addresses: Sequence[int], state: SyncState) -> SyncState:
    """ptoas orders all but two loads in a row. An op that uses a tile comes after its load, and before the next."""
    used = [
        (use.space, address, address + use.tile.size)
        for use, address in zip(node.tiles, addresses, strict=True)
        if use.effect is not Effect.NONE and address >= 0 and x.is_constant(use.tile.size)
    ]

    def is_used(loaded: LocalRange) -> bool:
        start, end = span(loaded.footprint)
        return any(space == loaded.space and low <= start and end <= high for space, low, high in used)

    return state._replace(running=frozenset(item for item in state.running if not all(map(is_used, item[0][0].local))))


def _lock(node: OpNode, pipe: Pipe, id: int, state: SyncState) -> SyncState:
    """Two brackets on one pipe do not order it against itself, so each pipe's releases have a token of their own."""
    assert node.op
    holders = {held for held in state.raised if isinstance(held, tuple) and held[:2] == ("buffer", id)}
    acquires = node.action == "get_buf"
    if node.op.attr(node.inst, "mode") != 0 or holders != (set() if acquires else {("buffer", id, pipe)}):
        raise Unproved
    state = state._replace(raised=state.raised ^ {("buffer", id, pipe)})
    for other in Pipe:
        token = "released", id, other
        if acquires and other is not pipe:
            state = state.awaited(pipe, token, consumes=False)
        elif not acquires:
            state = state.signalled(pipe if other is pipe else Pipe.ALL, token)
    return state
