"""Turns the steps that the search took into a short counterexample, with only the reorderings that matter."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ptolab.protocols.ops import (
    DCCI,
    DCCI_ON_MISS,
    LOADS,
    NO_VARIABLE,
    STORES,
    CodePosition,
    MemoryOp,
    OpKind,
    RepairEdit,
)
from ptolab.protocols.residual import ResidualNode, Transition
from ptolab.protocols.system import State, System, SystemAction, SystemStep, mask, spinning


class TraceLine(NamedTuple):
    """One step of a counterexample. `mark` says what a sequential reading of the source would not expect."""

    thread: str
    site: CodePosition | None  # None for an eviction
    text: str
    mark: str = ""


class Counterexample(NamedTuple):
    lines: tuple[TraceLine, ...]
    reorderings: tuple[tuple[MemoryOp, ...], ...]  # stretches of one thread whose last access overtook the first
    cache_operations: frozenset[RepairEdit]  # the `dcci`s that could have changed this execution


@dataclass(slots=True, eq=False)
class _Event:
    step: SystemStep
    position: int  # in its thread's program order
    reads: int = 0  # memory touched, as masks of variables
    writes: int = 0
    past: int = 0  # the events that must come first, as a mask

    @property
    def op(self) -> MemoryOp | None:
        return self.step.move.op if self.step.move else None


def number(value: int) -> str:
    return f"{value:#x}" if value >= 0x1000 else str(value)


def explain(
    system: System, history: list[tuple[State, SystemStep]], final: State, failed: int | None
) -> Counterexample:
    """The trace of an execution: all of it, or just what led thread `failed` to its failure."""
    events, paths = _executed(system, history)
    _order(events, paths)
    wanted = (1 << len(events)) - 1 if failed is None else _causes(events, failed)
    story = _Story(system, paths)
    for event in _scheduled(events, wanted):
        story.tell(event)
    if failed is None:
        for thread, node in enumerate(final.threads):
            story.tell_wait(thread, node, final.memory)
    return Counterexample(tuple(story.lines), tuple(story.reorderings), frozenset(story.cache_operations))


def _executed(system: System, history: list[tuple[State, SystemStep]]) -> tuple[list[_Event], list[list[MemoryOp]]]:
    """The steps that were not wasted guesses, and each thread's accesses in program order."""
    loaded: list[dict[MemoryOp, int | None]] = [{} for _ in system.names]
    kept = []
    for before, step in reversed(history):
        if step.action is SystemAction.HOLD:
            continue
        if step.move and step.action in (SystemAction.ACCESS, SystemAction.CACHED):
            if not _on_path(before.threads[step.thread], step.move, loaded[step.thread]):
                continue
            loaded[step.thread][step.move.op] = step.value
        kept.append(step)
    paths = [list(_path(root, values)) for root, values in zip(system.start.threads, loaded, strict=True)]
    events = []
    for index, step in enumerate(reversed(kept)):
        event = _Event(step, index)
        if step.move and not system.cached[step.thread]:
            event.position = paths[step.thread].index(step.move.op)
        _set_footprint(system, event)
        events.append(event)
    return events, paths


def _on_path(node: ResidualNode, move: Transition, loaded: dict[MemoryOp, int | None]) -> bool:
    while node.op is not move.op:
        key = loaded.get(node.op)
        if key not in node.moves[move]:
            return False
        node, move = node.children[key], node.moves[move][key]
    return True


def _path(root: ResidualNode, loaded: dict[MemoryOp, int | None]) -> Iterator[MemoryOp]:
    node: ResidualNode | None = root
    while node:
        if node.op.variable != NO_VARIABLE:
            yield node.op
        node = node.children.get(loaded.get(node.op))


def _set_footprint(system: System, event: _Event) -> None:
    step = event.step
    if step.move and step.action is SystemAction.ACCESS:
        if step.move.op.kind in STORES:
            event.writes = 1 << step.move.op.variable
        elif step.move.forwarded is None:
            event.reads = 1 << step.move.op.variable
    elif step.action in (SystemAction.CACHED, SystemAction.STALL):
        if step.move and not step.copy:
            event.reads = mask(system.variables[step.move.op.variable].line)
    elif step.copy and step.copy.dirty:
        event.writes = mask(step.copy.line)


def _order(events: list[_Event], paths: list[list[MemoryOp]]) -> None:
    """Keep what each load reads and the order of writes, and then as much of program order as can be kept."""

    def link(first: int, second: int) -> None:
        gained = events[first].past | 1 << first
        for index, event in enumerate(events):
            if index == second or event.past >> second & 1:
                event.past |= gained

    inverted = []
    for second, late in enumerate(events):
        for first, early in enumerate(events[:second]):
            same = early.step.thread == late.step.thread
            conflict = early.writes & (late.reads | late.writes) or early.reads & late.writes
            if conflict or (same and early.position < late.position):
                late.past |= early.past | 1 << first
            elif same:
                inverted.append((second, first))
    for index, event in enumerate(events):
        if event.step.move and event.step.move.forwarded is not None:
            # A load served from the store buffer may move after that store, but not after the next one.
            source = _source(paths[event.step.thread], event.position)
            bit = 1 << source.variable
            writers = [at for at, other in enumerate(events) if other.writes & bit]
            own = [at for at in writers if events[at].op is source and events[at].step.thread == event.step.thread]
            for at in writers:
                if own and at > own[0]:
                    link(index, at)
    for first, second in inverted:
        if not events[first].past >> second & 1:
            link(first, second)


def _source(path: list[MemoryOp], position: int) -> MemoryOp:
    """The store from which the load at `position` is forwarded."""
    return next(op for op in reversed(path[:position]) if op.kind in STORES and op.variable == path[position].variable)


def _causes(events: list[_Event], failed: int) -> int:
    """A thread's events, the writes that they depend on, what came before those in their threads, and so on."""
    pending = [at for at, event in enumerate(events) if event.step.thread == failed and event.op]
    causes = sum(1 << at for at in pending)
    while pending:
        late = events[pending.pop()]
        for at, early in enumerate(events):
            precedes = early.step.thread == late.step.thread and early.position < late.position
            if (late.past & ~causes) >> at & 1 and (precedes or early.writes & (late.reads | late.writes)):
                causes |= 1 << at
                pending.append(at)
    return causes


def _scheduled(events: list[_Event], wanted: int) -> Iterator[_Event]:
    """The wanted events in an order that they allow, staying with one thread for as long as possible."""
    thread = 0
    while wanted:
        ready = [at for at, event in enumerate(events) if wanted >> at & 1 and not event.past & wanted]
        at = min(ready, key=lambda at: (events[at].step.thread != thread, events[at].step.thread, events[at].position))
        wanted &= ~(1 << at)
        thread = events[at].step.thread
        yield events[at]


class _Story:
    def __init__(self, system: System, paths: list[list[MemoryOp]]) -> None:
        self.lines: list[TraceLine] = []
        self.reorderings: list[tuple[MemoryOp, ...]] = []
        self.cache_operations: set[RepairEdit] = set()
        self._system = system
        self._paths = paths
        self._done: list[set[MemoryOp]] = [set() for _ in paths]
        self._memory = list(system.start.memory)
        self._written: list[set[int]] = [set() for _ in paths]  # in each cache, since the line was fetched

    def tell(self, event: _Event) -> None:
        step = event.step
        op = event.op
        if op and self._system.cached[step.thread]:
            self.cache_operations.update(self._effective_dccis(step, op))
        if op is None or step.action in (SystemAction.DCCI, SystemAction.MISS):
            text, mark = self._drop(step)
        elif step.action is SystemAction.ACCESS:
            text = self._access(op, step.value)
            mark = "" if self._system.cached[step.thread] else self._overtaken(step.thread, event.position)
            if op.kind in STORES:
                self._memory[op.variable] = op.value
        else:
            text, mark = self._cached(step, op)
        self.lines.append(TraceLine(self._system.names[step.thread], op.site if op else None, text, mark))

    def tell_wait(self, thread: int, node: ResidualNode, memory: tuple[int, ...]) -> None:
        wait = spinning(node)
        if wait is None:
            return
        name = self._system.names[thread]
        text = f"waits for ever on {self._name(wait)}, which holds {number(memory[wait.variable])}"
        if node.op.kind is OpKind.STALE:
            text += " in memory; with no dcci, it keeps reading its cached copy"
        if node.held:
            path = self._paths[thread]
            self.reorderings.append(tuple(path[path.index(node.op) : path.index(wait) + 1]))
        while node.op.kind in STORES:
            self.lines.append(TraceLine(name, node.op.site, self._access(node.op, None), "stays in the store buffer"))
            node = node.children[None]
        self.lines.append(TraceLine(name, wait.site, text))

    def _effective_dccis(self, step: SystemStep, op: MemoryOp) -> Iterator[RepairEdit]:
        line = self._system.variables[op.variable].line
        if not line or op.kind is OpKind.DCCI:
            return
        copy = step.copy
        if op.atomic or (copy and (copy.dirty or list(copy.words) != self._memory[line.start : line.stop])):
            yield RepairEdit(DCCI, True, op.site)
        if step.action is SystemAction.CACHED and op.kind in STORES:
            yield RepairEdit(DCCI, False, op.site)
        if step.action is SystemAction.STALL:
            yield RepairEdit(DCCI_ON_MISS, False, op.site)

    def _overtaken(self, thread: int, position: int) -> str:
        path = self._paths[thread]
        op = path[position]
        self._done[thread].add(op)
        passed = [at for at in range(position) if path[at] not in self._done[thread]]
        self.reorderings.extend(tuple(path[at : position + 1]) for at in passed)
        if not passed:
            return ""
        nearest = path[passed[-1]]
        what = "wait on" if nearest.waits else "load of" if nearest.kind in LOADS else "store to"
        mark = f"reordered before the {what} {self._name(nearest)} (line {nearest.site.line})"
        if len(passed) > 1:
            mark += f" and {len(passed) - 1} more"
        if any(path[at].variable == op.variable for at in passed):
            mark += "; read from the store buffer"
        return mark

    def _cached(self, step: SystemStep, op: MemoryOp) -> tuple[str, str]:
        if op.kind in STORES:
            self._written[step.thread].add(op.variable)
            return f"{self._access(op, None)}, in its cache", ""
        text = self._access(op, step.value)
        if step.action is SystemAction.STALL:
            text = f"polls {self._name(op)} and caches {number(step.value or 0)}"
        current = self._memory[op.variable]
        stale = step.value != current and op.variable not in self._written[step.thread]
        return text, f"stale cache line: memory holds {number(current)}" if stale else ""

    def _drop(self, step: SystemStep) -> tuple[str, str]:
        verb = "eviction" if step.action is SystemAction.EVICT else "dcci"
        if step.copy is None:
            return "dcci finds nothing cached", ""
        first = self._system.variables[step.copy.line.start].name
        line = f"the line of {first.rpartition('.')[0] if len(step.copy.line) > 1 else first}"
        if not step.copy.dirty:
            return f"{verb} drops {line}", ""
        wiped = []
        for index, word in zip(step.copy.line, step.copy.words, strict=True):
            if word != self._memory[index] and index not in self._written[step.thread]:
                name = self._system.variables[index].name
                wiped.append(f"{name} ({number(self._memory[index])} back to {number(word)})")
            self._memory[index] = word
            self._written[step.thread].discard(index)
        return f"{verb} writes back {line}", f"wipes {', '.join(wiped)}" if wiped else ""

    def _access(self, op: MemoryOp, value: int | None) -> str:
        verb = "stores" if value is None else "sees" if op.waits else "loads"
        text = f"{verb} {self._name(op)} = {number(op.value if value is None else value)}"
        return f"{text} (atomic)" if op.atomic else text

    def _name(self, op: MemoryOp) -> str:
        return self._system.variables[op.variable].name
