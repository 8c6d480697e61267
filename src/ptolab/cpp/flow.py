"""A function's control-flow graph: its dominators, its loops, and the values that are live into each block."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ptolab.cpp.llvm import ARITHMETIC, CASTS, BasicBlock, Statement, Term

_PURE = (ARITHMETIC | CASTS | {"icmp", "select", "getelementptr"}) - {"udiv", "sdiv", "urem", "srem"}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}


class CountedLoop(NamedTuple):
    """`for (index = start; index < bound; index += step)`, with no other way out."""

    counter: Statement  # the phi of the index
    test: Statement
    bound: Term
    step: Term
    is_unsigned: bool
    is_inclusive: bool  # the test is `<=`
    body: str
    exit: str


class FlowGraph:
    def __init__(self, blocks: dict[str, BasicBlock]) -> None:
        self.blocks = blocks
        self.entry = next(iter(blocks))
        self.order = {label: number for number, label in enumerate(self._reverse_postorder())}
        self.predecessors: dict[str, list[str]] = {label: [] for label in self.order}
        for label in self.order:
            for target in blocks[label].end.labels:
                self.predecessors[target].append(label)
        self.definitions = {s.name: (label, s) for label in self.order for s in self._statements(label) if s.name}
        for label in self.order:
            self._restore_switch(label)
        self._dominators = self._immediate_dominators()
        self.loops: dict[str, set[str]] = {}  # the blocks of each loop, by its header; outer loops come first
        self.is_reducible = True
        self._find_loops()
        self.followers: defaultdict[str, list[str]] = defaultdict(list)  # joins, by the block that dominates them
        self.after_loop: defaultdict[str, list[str]] = defaultdict(list)  # by the header of the loop that they leave
        self.inlined: set[str] = set()  # the other blocks, whose code can stand where the one branch to them is
        self._place_blocks()
        self.users: defaultdict[str, list[str]] = defaultdict(list)  # a block for each use of a value
        self.live_in: dict[str, set[str]] = {label: set() for label in self.order}
        self._find_live_values()

    def _statements(self, label: str) -> Iterator[Statement]:
        block = self.blocks[label]
        yield from (*block.phis, *block.body, block.end)

    def _restore_switch(self, label: str) -> None:
        """Undoes what clang makes of a `switch (x)` over powers of two, which `check`'s solver cannot follow.

        That is `if (ctpop(x) == 1) switch (cttz(x))`. Under that test, the case k is the case `1 << k` of x itself.
        """
        switch, predecessors = self.blocks[label].end, self.predecessors[label]
        if switch.opcode != "switch" or len(predecessors) != 1:
            return
        branch = self.blocks[predecessors[0]].end
        if branch.opcode != "br" or not branch.operands or branch.labels[0] != label:
            return
        test = self.maker(branch.operands[0])
        if not test or (test.opcode, test.detail) != ("icmp", "eq") or test.operands[1].value != 1:
            return
        subject = self._argument(switch.operands[0], "cttz")
        if subject and subject == self._argument(test.operands[0], "ctpop"):
            sign_bit = int(str(subject.type).removeprefix("i")) - 1  # constants are signed
            powers = (-(1 << k) if k == sign_bit else 1 << k for _, k in switch.operands[1:])
            switch.operands = [subject, *(Term(subject.type, power) for power in powers)]

    def _argument(self, term: Term, intrinsic: str) -> Term | None:
        """The first argument, if the term is the result of that intrinsic."""
        call = self.maker(term)
        is_match = call and call.opcode == "call" and call.detail.startswith(f"@llvm.{intrinsic}.")
        return call.operands[0] if call and is_match else None

    def _reverse_postorder(self) -> list[str]:
        seen, postorder = {self.entry}, []
        stack = [(self.entry, list(self.blocks[self.entry].end.labels))]
        while stack:
            label, targets = stack[-1]
            if not targets:
                postorder.append(label)
                stack.pop()
            elif (target := targets.pop()) not in seen:
                seen.add(target)
                stack.append((target, list(self.blocks[target].end.labels)))
        return postorder[::-1]

    def _forward_predecessors(self, label: str) -> list[str]:
        return [source for source in self.predecessors[label] if self.order[source] < self.order[label]]

    def _immediate_dominators(self) -> dict[str, str]:
        """One pass is enough for a reducible graph, in which back edges change no dominator."""
        dominators: dict[str, str] = {}
        for label in list(self.order)[1:]:
            common, *others = self._forward_predecessors(label)
            for other in others:
                while common != other:
                    if self.order[common] > self.order[other]:
                        common = dominators[common]
                    else:
                        other = dominators[other]
            dominators[label] = common
        return dominators

    def _find_loops(self) -> None:
        for header in self.order:
            pending = [source for source in self.predecessors[header] if self.order[source] >= self.order[header]]
            if not pending:
                continue
            body = self.loops[header] = {header}
            while pending:
                if (label := pending.pop()) not in body:
                    body.add(label)
                    pending += self.predecessors[label]
            self.is_reducible &= header == self.entry or self.entry not in body
            # A block that only traps is no way out of the loop.
            targets = {target for label in body - {header} for target in self.blocks[label].end.labels}
            body |= {
                target
                for target in targets
                if self.blocks[target].end.opcode == "unreachable" and body.issuperset(self.predecessors[target])
            }

    def _place_blocks(self) -> None:
        around: defaultdict[str, list[str]] = defaultdict(list)
        for header, body in self.loops.items():
            for label in body:
                around[label].append(header)
        for label, dominator in self._dominators.items():
            left = [header for header in around[dominator] if label not in self.loops[header]]
            if left:
                self.after_loop[left[0]].append(label)
            elif len(self._forward_predecessors(label)) > 1:
                self.followers[dominator].append(label)
            else:
                self.inlined.add(label)

    def _find_live_values(self) -> None:
        for label in self.order:
            for statement in self._statements(label):
                places = statement.labels if statement.opcode == "phi" else [label] * len(statement.operands)
                for term, place in zip(statement.operands, places, strict=True):
                    if term.local in self.definitions and place in self.order:
                        self.users[term.value].append(label)
                        self._mark_live(term.value, place)

    def _mark_live(self, name: str, label: str) -> None:
        home, pending = self.definitions[name][0], [label]
        while pending:
            label = pending.pop()
            if label != home and name not in self.live_in[label]:
                self.live_in[label].add(name)
                pending += self.predecessors[label]

    def maker(self, term: Term) -> Statement | None:
        if isinstance(term.value, Statement):
            return term.value
        return self.definitions[term.value][1] if term.local in self.definitions else None

    def _is_invariant(self, term: Term, header: str) -> bool:
        return term.local not in self.definitions or self.definitions[term.value][0] not in self.loops[header]

    def counted(self, header: str) -> CountedLoop | None:
        block, body = self.blocks[header], self.loops[header]
        exits = [(label, target) for label in body for target in self.blocks[label].end.labels if target not in body]
        if len(exits) != 1 or exits[0][0] != header or block.end.opcode != "br":
            return None
        test = self.maker(block.end.operands[0])
        if not test or test.opcode != "icmp" or test.detail[1:] not in _MIRRORED or len(self.users[test.name]) > 1:
            return None
        if any(statement.opcode not in _PURE for statement in block.body):
            return None
        (counter, bound), relation, (stay, leave) = test.operands, test.detail[1:], block.end.labels
        if self._is_invariant(counter, header):
            counter, bound, relation = bound, counter, _MIRRORED[relation]
        if leave in body:
            stay, leave, relation = leave, stay, _NEGATED[relation]
        index, is_unsigned = self.maker(counter), test.detail[0] == "u"
        if index and index.opcode == ("zext" if is_unsigned else "sext"):
            index = self.maker(index.operands[0])
        if index not in block.phis or relation not in ("lt", "le") or not self._is_invariant(bound, header):
            return None
        assert index
        step = self._step(index, header)
        if not step or str(index.type).startswith("ptr") or (isinstance(step.value, int) and step.value <= 0):
            return None
        return CountedLoop(index, test, bound, step, is_unsigned, relation == "le", stay, leave)

    def _step(self, index: Statement, header: str) -> Term | None:
        """What every round adds to a phi."""
        incoming = zip(index.operands, index.labels, strict=True)
        first, *others = (self.maker(term) for term, label in incoming if label in self.loops[header])
        if not first or first.opcode != "add" or any(other is not first for other in others):
            return None
        steps = [term for term in first.operands if term.value != index.name]
        return steps[0] if len(steps) == 1 and self._is_invariant(steps[0], header) else None
