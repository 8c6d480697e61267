"""The states of a protocol under one model, and the steps between them."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from ptolab.protocols.models import SC, Model
from ptolab.protocols.ops import LOADS, NO_VARIABLE, STORES, Edits, MemoryOp, OpKind
from ptolab.protocols.residual import ResidualNode, Residuals, Transition
from ptolab.protocols.unfold import Unfolding


class CachedLine(NamedTuple):
    """A line in one thread's cache."""

    thread: int
    line: range
    words: tuple[int, ...]
    dirty: bool


class State(NamedTuple):
    threads: tuple[ResidualNode, ...]
    memory: tuple[int, ...]
    copies: frozenset[CachedLine]

    @property
    def breaks_an_update(self) -> bool:
        """Whether some thread's atomic update has been interrupted, or must be, because two have begun on one word."""
        updating = [node for node in self.threads if node.op.ends_update]
        return any(node.held for node in updating) or len({node.op.variable for node in updating}) < len(updating)


class SystemAction(Enum):
    ACCESS = auto()  # a load or store that bypasses any cache, as an atomic one always does
    HOLD = auto()  # a store stays buffered for good
    CACHED = auto()  # a load or store in the thread's cache, which fetches the line if need be
    DCCI = auto()
    MISS = auto()  # the `dcci` after a poll that failed
    EVICT = auto()  # may happen at any time, and may never happen
    STALL = auto()  # a poll without `dcci` keeps reading one old copy


class SystemStep(NamedTuple):
    thread: int
    group: int
    action: SystemAction
    move: Transition | None  # None for an eviction
    value: int | None = None  # what a load reads
    copy: CachedLine | None = None  # the line concerned, if it is in the cache


class System:
    def __init__(self, unfolding: Unfolding, model: Model, edits: Edits) -> None:
        protocol = unfolding.protocol
        self.model = model
        self.has_atomics = unfolding.has_atomics
        self._intern = unfolding.op
        self.names = list(protocol.threads)
        self.variables = protocol.variables
        self.cached = [name in protocol.cached for name in self.names]
        self._groups = [
            1 << (variable.line.start if protocol.cached and variable.line else variable.index)
            for variable in self.variables
        ]
        in_order = Residuals(SC, self._groups)
        reordered = Residuals(model, self._groups)
        self._residuals = [in_order if cached else reordered for cached in self.cached]
        roots = (
            residuals.root(unfolding.tops[name][None], edits, name in protocol.cached)
            for name, residuals in zip(self.names, self._residuals, strict=True)
        )
        self.start = State(tuple(roots), tuple(variable.initial for variable in self.variables), frozenset())

    def uses_cache(self, op: MemoryOp) -> bool:
        return op.kind is OpKind.DCCI or (bool(self.variables[op.variable].line) and not op.atomic)

    def steps(self, state: State) -> list[SystemStep]:
        """Everything that can happen next."""
        steps: list[SystemStep] = []
        for thread, node in enumerate(state.threads):
            for move in node.moves:
                op = move.op
                group = self._groups[op.variable]
                if self.cached[thread] and self.uses_cache(op):
                    steps.extend(self._cache_steps(state, thread, group, move))
                elif op.kind in STORES:
                    steps.append(SystemStep(thread, group, SystemAction.ACCESS, move))
                    if self.model.holds_stores and node.spins and not self.cached[thread] and not op.atomic:
                        steps.append(SystemStep(thread, group, SystemAction.HOLD, move))
                else:
                    value = state.memory[op.variable] if move.forwarded is None else move.forwarded
                    if value in move.accepts:
                        steps.append(SystemStep(thread, group, SystemAction.ACCESS, move, value))
        # Last, so that the first path found to a state has as few evictions as may be.
        steps.extend(self._eviction(copy) for copy in sorted(state.copies, key=_place) if copy.dirty)
        return steps

    def take(self, state: State, step: SystemStep) -> State:
        node = state.threads[step.thread]
        residuals = self._residuals[step.thread]
        threads = state.threads
        memory = state.memory
        copies = state.copies - {step.copy} if step.copy else state.copies
        if step.copy and step.copy.dirty and step.action in (SystemAction.DCCI, SystemAction.MISS, SystemAction.EVICT):
            memory = _patched(memory, step.copy.line.start, step.copy.words)
            threads = self._interrupted(threads, mask(step.copy.line))
        if step.move is None or step.action is SystemAction.MISS:
            return State(threads, memory, copies)
        op = step.move.op
        if step.action is SystemAction.HOLD:
            node = residuals.node(op, node.children, held=True)
        elif step.action is SystemAction.STALL:
            node = residuals.node(self._intern(OpKind.STALE, op.site, NO_VARIABLE, op), {})
            copies = state.copies
        else:
            node = residuals.perform(node, step.move, step.value)
        if step.action is SystemAction.ACCESS and op.kind in STORES:
            memory = _patched(memory, op.variable, (op.value,))
            threads = self._interrupted(threads, 1 << op.variable)
        if step.action is SystemAction.CACHED:
            line = self.variables[op.variable].line
            copy = step.copy or CachedLine(step.thread, line, memory[line.start : line.stop], False)
            if op.kind in STORES:
                copy = CachedLine(step.thread, line, _patched(copy.words, op.variable - line.start, (op.value,)), True)
            if copy.dirty or step.group in node.needs:  # a clean line that is never used again cannot matter
                copies |= {copy}
        return State((*threads[: step.thread], node, *threads[step.thread + 1 :]), memory, copies)

    def _interrupted(self, threads: tuple[ResidualNode, ...], written: int) -> tuple[ResidualNode, ...]:
        if not self.has_atomics:
            return threads
        return tuple(each.interrupt(node, written) for each, node in zip(self._residuals, threads, strict=True))

    def _cache_steps(self, state: State, thread: int, group: int, move: Transition) -> Iterator[SystemStep]:
        op = move.op
        line = self.variables[op.variable].line
        copy = next((copy for copy in state.copies if copy.thread == thread and copy.line == line), None)
        if op.kind is OpKind.DCCI:
            yield SystemStep(thread, group, SystemAction.DCCI, move, None, copy)
            return
        value = None
        if op.kind in LOADS:
            value = copy.words[op.variable - line.start] if copy else state.memory[op.variable]
        if value in move.accepts:
            yield SystemStep(thread, group, SystemAction.CACHED, move, value, copy)
        elif op.waits and not op.dcci:
            yield SystemStep(thread, group, SystemAction.STALL, move, value, copy)
        elif op.waits and copy:
            yield SystemStep(thread, group, SystemAction.MISS, move, value, copy)
        # Losing a clean line shows only when it is next used, and only if memory has changed since.
        if copy and not copy.dirty and copy.words != state.memory[line.start : line.stop]:
            yield self._eviction(copy)

    def _eviction(self, copy: CachedLine) -> SystemStep:
        return SystemStep(copy.thread, self._groups[copy.line.start], SystemAction.EVICT, None, None, copy)


def spinning(node: ResidualNode) -> MemoryOp | None:
    """The wait that a thread with no step left is stuck in, with any stores before it still buffered."""
    if node.op.kind is OpKind.STALE:
        wait: MemoryOp = node.op.value
        return wait
    below = node
    while below.op.kind in STORES:
        below = below.children[None]
    drains = node.held and below.op.dcci
    return below.op if below.op.waits and not drains and any(move.op is below.op for move in node.moves) else None


def mask(line: range) -> int:
    return (1 << line.stop) - (1 << line.start)


def _place(copy: CachedLine) -> tuple[int, int]:
    return copy.thread, copy.line.start


def _patched(words: tuple[int, ...], start: int, new: tuple[int, ...]) -> tuple[int, ...]:
    return words[:start] + new + words[start + len(new) :]
