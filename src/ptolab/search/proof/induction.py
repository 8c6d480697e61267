"""Proves a core free of races, hangs and flag faults, by induction over the trips of its loops.

This is abstract interpretation with predicate abstraction. A path has a sync state, and facts about the variables. At a
loop's head, the facts about one trip are cut down to the values of a few terms: the conditions, ids and addresses that
the body uses. Heads then have finitely many states, so once no new one turns up, all trip counts have been covered.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ptolab.search.proof.hazards import Hazards, Unproved
from ptolab.search.proof.sync_state import SyncState
from ptolab.search.solver import Solver
from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.model import BranchNode, LoopNode, Node, OpNode, walk
from ptolab.search.symbolic.terms import Expr

_MAX_PATHS = 16  # more are merged, where their flags agree
_MAX_VALUATIONS = 512
_MAX_HEADS = 2048
_MAX_SUSPECTS = 8
_COUNTED_TRIPS = 4  # the first trips are told apart, since tests such as `i >= 2` are common
_WORK_PER_STEP = 4


class ProofPath(NamedTuple):
    sync: SyncState
    facts: frozenset[Expr] = frozenset()

    def knowing(self, *facts: Expr) -> ProofPath:
        return self._replace(facts=self.facts | {fact for fact in facts if fact != 1})


class GaveUp(Exception):
    pass


class Induction:
    """Without `precise`, every branch may go either way and every loop has any number of trips."""

    def __init__(self, hazards: Hazards, solver: Solver, precise: bool, allowed: int) -> None:
        self._hazards, self._solver, self._precise = hazards, solver, precise
        self._stop = solver.budget.spent + allowed
        self._relevant: dict[Node, bool] = {}
        self.suspects: list[Expr] = []  # for each possible fault, what the arguments that show it would have to meet

    def proves(self, nodes: Sequence[Node]) -> bool:
        try:
            for path in self._sequence(nodes, [ProofPath(SyncState())]):
                if path.sync.raised:
                    self._suspect(path, 1)
        except GaveUp:
            return False
        return not self.suspects

    def _suspect(self, path: ProofPath, when: Expr) -> None:
        self.suspects.append(x.all_of([*path.facts, when]))
        if not self._precise or len(self.suspects) >= _MAX_SUSPECTS:
            raise GaveUp

    def _matters(self, node: Node) -> bool:
        if node not in self._relevant:
            self._relevant[node] = any(isinstance(n, OpNode) and self._hazards.matters(n) for n in walk([node]))
        return self._relevant[node]

    def _given(self, path: ProofPath, test: Expr) -> list[ProofPath]:
        """The path, if the test can hold on it."""
        if not self._precise or x.is_constant(test):
            return [path] if test != 0 else []
        return [path.knowing(test)] if self._solver.possible(*path.facts, test) is not False else []

    def _valuations(self, path: ProofPath, terms: Sequence[Expr]) -> Iterator[list[int]]:
        """All the values that some terms can have together on a path."""
        if all(map(x.is_constant, terms)):
            yield list(terms)
            return
        if not self._precise:
            raise GaveUp
        found: list[list[int]] = []
        with self._solver.assuming(*path.facts, about=terms):
            while (answer := self._solver.check()) is not False:
                if answer is None or len(found) > _MAX_VALUATIONS:
                    raise GaveUp
                found.append(self._solver.values(terms))
                self._solver.insist(x.any_of(map(x.differs, terms, found[-1])))
        yield from sorted(found)

    def _sequence(self, nodes: Sequence[Node], paths: list[ProofPath]) -> list[ProofPath]:
        for node in filter(self._matters, nodes):
            self._solver.budget.spend(_WORK_PER_STEP * len(paths))
            if self._solver.budget.spent > self._stop:
                raise GaveUp
            if isinstance(node, OpNode):
                paths = [after for path in paths for after in self._op(node, path)]
            elif isinstance(node, BranchNode):
                sides = zip(node.sides, (node.condition, x.negated(node.condition)), strict=True)
                entered = [(body, [p for path in paths for p in self._given(path, test)]) for body, test in sides]
                paths = self._merged([path for body, starts in entered for path in self._sequence(body, starts)])
            elif isinstance(node, LoopNode):
                paths = self._merged([after for path in paths for after in self._loop(node, path)])
        return paths

    def _op(self, node: OpNode, path: ProofPath) -> Iterator[ProofPath]:
        selectors = self._hazards.selectors(node)
        for values in self._valuations(path, selectors):
            here = path.knowing(*map(x.equals, selectors, values))
            try:
                yield here._replace(sync=self._hazards.apply(node, values, here.sync))
            except Unproved as fault:
                self._suspect(here, fault.when)

    def _merged(self, paths: list[ProofPath]) -> list[ProofPath]:
        """Paths with one sync state lose nothing by becoming one."""
        is_coarse = not self._precise or len({path.sync for path in paths}) > _MAX_PATHS
        groups: dict[object, list[ProofPath]] = {}
        for path in paths:
            groups.setdefault(path.sync.raised if is_coarse else path.sync, []).append(path)
        merged = []
        for first, *others in groups.values():
            sync, common = first.sync, first.facts.intersection(*(path.facts for path in others))
            for path in others:
                sync = sync.joined(path.sync)
            merged.append(
                ProofPath(sync, common).knowing(x.any_of(x.all_of(p.facts - common) for p in (first, *others)))
            )
        return merged

    def _loop(self, loop: LoopNode, entry: ProofPath) -> Iterator[ProofPath]:
        if self._solver.possible(loop.guard, loop.endless) is not False:
            raise GaveUp
        yield from self._given(entry, x.negated(loop.runs(0)))
        tracked = self._tracked(loop)
        heads: list[ProofPath] = []
        pending = [
            head for path in self._given(entry, loop.runs(0)) for head in self._heads(loop, tracked, path, 0, entry)
        ]
        following = x.add(loop.counter, 1)
        while pending:
            head = pending.pop(0)
            if any(old.facts == head.facts and old.sync.covers(head.sync) for old in heads):
                continue
            heads.append(head)
            self._solver.budget.spend(len(heads) // 8)
            if len(heads) > _MAX_HEADS:
                raise GaveUp
            for end in self._sequence(loop.body, [head]):
                yield from self._given(end, x.negated(loop.runs(following)))
                for path in self._given(end, loop.runs(following)):
                    pending += self._heads(
                        loop, tracked, path._replace(sync=path.sync.next_trip(loop)), following, entry
                    )

    def _heads(
        self, loop: LoopNode, tracked: Sequence[Expr], path: ProofPath, trip: Expr, entry: ProofPath
    ) -> Iterator[ProofPath]:
        """The states at the start of the trip with this number."""
        start = ProofPath(path.sync, entry.facts).knowing(loop.runs(loop.counter) if self._precise else 1)
        for values in self._valuations(path, [x.substitute(term, {loop.counter: trip}) for term in tracked]):
            yield start.knowing(*map(x.equals, tracked, values))

    def _tracked(self, loop: LoopNode) -> list[Expr]:
        """The terms whose values a loop's head remembers. Inner loops are taken at their first trip."""
        if not self._precise:
            return []
        terms: list[Expr] = []
        for node in filter(self._matters, walk(loop.body)):
            if isinstance(node, OpNode):
                own = self._hazards.selectors(node)
            elif isinstance(node, BranchNode):
                own = [node.condition]
            else:
                own = [node.runs(0)] if isinstance(node, LoopNode) else []
            for inner in reversed(node.loops[len(loop.loops) + 1 :]):
                own = [x.substitute(term, {inner.counter: 0}) for term in own]
            terms += own
        parts = (
            part for term in terms for part in (term.args if getattr(term, "op", "") in ("all", "any") else [term])
        )
        kept = [t for t in dict.fromkeys(parts) if not x.is_constant(t) and loop.varies(t) <= {loop.counter}]
        # What is read in one trip says nothing about the next.
        kept = [t for t in kept if not any(r.op == "load" and loop.counter in r.free for r in t.free)]
        moves = any(loop.counter in term.free for term in kept)
        return [*kept, x.minimum(loop.counter, _COUNTED_TRIPS)] if moves else kept
