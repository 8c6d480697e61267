"""Finds every way in which a protocol can end, without trying every order of steps that commute.

The reduction is Valmari's stubborn sets, which keep every final state. A failed assertion stops only its own thread,
so failures, deadlocks and outcomes are all read from final states.
"""

from collections.abc import Iterator

from ptolab.protocols.ops import STORES
from ptolab.protocols.system import State, System, SystemAction, SystemStep


class Search:
    def __init__(self, system: System, values: list[list[int]], limit: int) -> None:
        self.system = system
        self.missing: set[tuple[int, int]] = set()  # stored values for which no branch is recorded yet
        self.finished = False
        self._values = [set(known) for known in values]
        self._limit = limit
        self._parents: dict[State, tuple[State, SystemStep] | None] = {system.start: None}

    @property
    def states(self) -> int:
        return len(self._parents)

    def final_states(self) -> Iterator[tuple[State, int]]:
        """Each state in which nothing more has to happen, with the number of steps that led to it."""
        stack = [(self.system.start, 0)]
        while stack and self.states <= self._limit:
            state, depth = stack.pop()
            steps = self.system.steps(state)
            if all(step.action is SystemAction.EVICT for step in steps):
                yield state, depth
            else:
                steps = stubborn(state, steps)
            for step in reversed(steps):
                if step.move and step.move.op.kind in STORES:
                    op = step.move.op
                    if op.value not in self._values[op.variable]:
                        self.missing.add((op.variable, op.value))
                        continue
                following = self.system.take(state, step)
                if self.system.has_atomics and following.breaks_an_update:
                    continue
                if following not in self._parents:
                    self._parents[following] = (state, step)
                    stack.append((following, depth + 1))
        self.finished = not stack

    def history(self, state: State) -> list[tuple[State, SystemStep]]:
        """The steps that lead to `state`, each with the state before it."""
        history = []
        while parent := self._parents[state]:
            history.append(parent)
            state = parent[0]
        return history[::-1]


def stubborn(state: State, steps: list[SystemStep]) -> list[SystemStep]:
    """A subset of `steps` that no sequence of the other steps can interfere with."""
    return _unshared(state, steps) or _smallest_closure(state, steps)


def _unshared(state: State, steps: list[SystemStep]) -> list[SystemStep]:
    """A thread's oldest access, if nothing that another thread may ever do conflicts with it."""
    dirty = {step.group for step in steps if step.copy and step.copy.dirty}
    for step in steps:
        if step.move is None or step.move.op is not state.threads[step.thread].op or step.group in dirty:
            continue
        stores = step.move.op.kind in STORES
        for thread, node in enumerate(state.threads):
            if thread != step.thread and step.group & (node.writes | node.reads if stores else node.writes):
                break
        else:
            return [
                other
                for other in steps
                if other.thread == step.thread and other.group == step.group and other.move in (step.move, None)
            ]
    return []


def _smallest_closure(state: State, steps: list[SystemStep]) -> list[SystemStep]:
    """All steps on some groups, such that any other access to those groups has to wait for one of them."""
    needs: dict[int, int] = {}
    best = steps
    for seed in dict.fromkeys(step.group for step in steps if step.action is not SystemAction.EVICT):
        closed = 0
        pending = seed
        while pending:
            group = pending & -pending
            closed |= group
            if group not in needs:
                needs[group] = 0
                for node in state.threads:
                    needs[group] |= node.needs.get(group, 0)
            pending = (pending | needs[group]) & ~closed
        chosen = [step for step in steps if step.group & closed]
        if len(chosen) < len(best):
            best = chosen
        if len(best) == 1:
            break
    return best
