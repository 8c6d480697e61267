"""Rebuilds `scf.for`, `scf.while` and `scf.if` from a control-flow graph.

The code follows the dominator tree, as in Ramsey's "Beyond Relooper". Structured IR has no `break`, so a branch to a
join, to a loop's header or out of a loop only notes its target. Each piece of code gives the set of targets that may be
pending after it, and a block is guarded by a test only where it is not the only one.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Protocol

from ptolab.cpp.builder import CannotLift, CppValue, LiftedBuilder, lifted_type
from ptolab.cpp.flow import CountedLoop, FlowGraph
from ptolab.cpp.llvm import Statement, Term
from ptolab.ir import Block, Value
from ptolab.ir import types as t

Targets = frozenset[str]

_RETURN = "return"  # the target of a `ret`
_TARGET = "target"  # in the scope: the number of the pending target
_INT64_MAX = (1 << 63) - 1


class StatementLifter(Protocol):
    def locate(self, statement: Statement) -> None: ...

    def operand(self, term: Term) -> Value: ...

    def lift(self, statement: Statement) -> None: ...


def _incoming(phi: Statement) -> Hashable:
    """In the scope: the value that a branch has chosen for a phi of its target."""
    return "incoming", phi.name


class Structurer:
    def __init__(self, b: LiftedBuilder, flow: FlowGraph, lifter: StatementLifter) -> None:
        self.b = b
        self.flow = flow
        self.lifter = lifter

    def function(self) -> None:
        if self.flow.is_reducible:
            self._sequence(frozenset([self.flow.entry]), [self.flow.entry])
        else:
            self.b.halt(CannotLift("a jump into the middle of a loop is not modelled"))

    def _number(self, label: str) -> Value:
        return self.b.constant(self.flow.order.get(label, -1), t.I32)

    def _needs(self, targets: Targets, key: Hashable) -> bool:
        if key == _TARGET:
            return True
        labels = targets - {_RETURN}
        if isinstance(key, tuple):
            return key[0] == "incoming" and self.flow.definitions[key[1]][0] in labels
        return any(key in self.flow.live_in[label] for label in labels)

    # Straight code and branches

    def _sequence(self, pending: Targets, labels: Sequence[str]) -> Targets:
        """Runs each of `labels` if it is the pending target, and with it the blocks that it dominates."""
        stack = list(reversed(labels))
        while stack:
            label = stack.pop()
            if pending == {label} and label in self.flow.loops:
                pending = self._loop(label)
                stack += reversed(self.flow.after_loop[label])
            elif pending == {label}:
                pending = self._block(label)
                stack += reversed(self.flow.followers[label])
            elif label in pending:
                is_next = self.b.compare(self.b.scope[_TARGET], "eq", self._number(label))
                taken = partial(self._sequence, frozenset([label]), [label])
                pending = self._branch(is_next, taken, partial(frozenset, pending - {label}))
        return pending

    def _block(self, label: str) -> Targets:
        block = self.flow.blocks[label]
        for phi in block.phis:
            self.b.scope[phi.name] = self.b.scope[_incoming(phi)]
        try:
            for statement in block.body:
                self.lifter.lift(statement)
            return self._leave(label, block.end)
        except CannotLift as error:
            self.b.halt(error)
            return frozenset()

    def _leave(self, label: str, end: Statement) -> Targets:
        self.lifter.locate(end)
        if end.opcode == "ret":
            self.b.scope[_TARGET] = self._number(_RETURN)
            return frozenset([_RETURN])
        if end.opcode == "unreachable":
            raise CannotLift(
                "the kernel's behaviour is undefined here, so a compiler may leave the code out", "invalid"
            )
        if end.opcode == "switch":
            return self._switch(label, end, list(zip(end.operands[1:], end.labels[1:], strict=True)))
        if end.opcode != "br":
            raise CannotLift(f"LLVM's `{end.opcode}` is not modelled")
        jumps = [partial(self._jump, label, target) for target in end.labels]
        return self._branch(self.lifter.operand(end.operands[0]), *jumps) if end.operands else jumps[0]()

    def _switch(self, label: str, end: Statement, cases: list[tuple[Term, str]]) -> Targets:
        """A binary search, so that the depth of nesting stays small."""
        if not cases:
            return self._note(label, end.labels[0])
        cases, subject = sorted(cases, key=lambda case: case[0].value), self.lifter.operand(end.operands[0])
        if len(cases) == 1:
            matches = self.b.compare(subject, "eq", cases[0][0].value)
            pending = self._branch(matches, *(partial(self._note, label, to) for to in (cases[0][1], end.labels[0])))
        else:
            halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
            is_below = self.b.compare(subject, "slt", halves[1][0][0].value)
            pending = self._branch(is_below, *(partial(self._switch, label, end, half) for half in halves))
        if len(cases) < len(end.labels) - 1:
            return pending
        return self._sequence(pending, [target for target in end.labels if target in self.flow.inlined])

    def _note(self, source: str, target: str) -> Targets:
        try:
            for phi in self.flow.blocks[target].phis:
                self.b.scope[_incoming(phi)] = self.lifter.operand(phi.operands[phi.labels.index(source)])
        except CannotLift as error:
            self.b.halt(error)
            return frozenset()
        self.b.scope[_TARGET] = self._number(target)
        return frozenset([target])

    def _jump(self, source: str, target: str) -> Targets:
        pending = self._note(source, target)
        is_forward = self.flow.order[source] < self.flow.order[target]
        return self._sequence(pending, [target]) if is_forward and target in self.flow.inlined else pending

    def _branch(self, condition: Value, *arms: Callable[[], Targets]) -> Targets:
        b = self.b
        blocks, bindings, targets = b.conditional(condition), [], []
        inst, position = b.block.insts[-1], b.position
        for block, arm in zip(blocks, arms, strict=True):
            with b.inside(block) as bound:
                targets.append(arm())
            bindings.append(bound)
        pending, yielded, b.position = targets[0] | targets[1], (list[Value](), list[Value]()), position
        for key in dict.fromkeys(key for bound in bindings for key in bound if self._needs(pending, key)):
            options = [
                bound.get(key, b.scope.get(key)) if reached and self._needs(reached, key) else None
                for bound, reached in zip(bindings, targets, strict=True)
            ]
            values = list(dict.fromkeys(filter(None, options)))
            if key == _TARGET and len(pending) == 1:
                b.scope[key] = self._number(*pending)
            elif len(values) == 1 and not any(b.is_made_in(values[0], block) for block in blocks):
                b.scope[key] = values[0]
            elif values:
                b.scope[key] = b.result(inst, values[0].type)
                for results, option in zip(yielded, options, strict=True):
                    results.append(option or b.constant(0, values[0].type))
        for block, results in zip(blocks, yielded, strict=True):
            with b.inside(block):
                b.add("scf.yield", {"values": results})
        return pending

    # Loops

    def _loop(self, header: str) -> Targets:
        self.lifter.locate(self.flow.blocks[header].end)
        counted = self.flow.counted(header)
        return self._for(header, counted) if counted else self._while(header)

    def _carried(self, phis: Sequence[Statement]) -> list[Value]:
        return [CppValue(self._variable_name(phi), lifted_type(phi.type)) for phi in phis]

    def _variable_name(self, phi: Statement) -> str:
        """clang names a phi after its variable, and adds digits if the function has several of that name."""
        name = phi.name.strip('%"').partition(".")[0]
        words = re.findall(r"\w+", self.b.position.location.text)
        return max((word for word in words if re.fullmatch(rf"{word}\d*", name)), key=len, default=name)

    def _while(self, header: str) -> Targets:
        b, phis = self.b, self.flow.blocks[header].phis
        loop, position = b.add("scf.while", {"inits": [b.scope[_incoming(phi)] for phi in phis]}), b.position
        before = Block(self._carried(phis))
        with b.inside(before) as bound:
            b.scope.update(zip(map(_incoming, phis), before.args, strict=True))
            pending = self._sequence(self._block(header), self.flow.followers[header])
            exits, b.position = pending - {header}, position
            kept = [key for key in bound if exits and self._needs(exits, key) and (key != _TARGET or len(exits) > 1)]
            if exits and header in pending:
                goes_on = b.compare(b.scope[_TARGET], "eq", self._number(header))
            else:
                goes_on = b.constant(int(header in pending), t.I1)
            values = [b.scope[key] for key in (*map(_incoming, phis), *kept)]
            b.add("scf.condition", {"condition": goes_on, "values": values})
        after = Block(CppValue(value.name, value.type) for value in values)
        with b.inside(after):
            b.add("scf.yield", {"values": after.args[: len(phis)]})
        loop.regions = [[before], [after]]
        results = [b.result(loop, value.type) for value in values]
        b.scope.update(zip(kept, results[len(phis) :], strict=True))
        if len(exits) == 1:
            b.scope[_TARGET] = self._number(*exits)
        return exits

    def _bound(self, value: Value, counted: CountedLoop) -> Value:
        """An unsigned bound of 2^63 or more is far past the limit on steps either way."""
        if counted.is_unsigned and value.type == t.I64:
            value = self.b.binary("minui", value, _INT64_MAX - 1)
        return self.b.convert(value, t.INDEX, counted.is_unsigned)

    def _for(self, header: str, counted: CountedLoop) -> Targets:
        b, block, index = self.b, self.flow.blocks[header], counted.counter
        others = [statement for statement in block.body if statement is not counted.test]
        inside = self.flow.loops[header]
        is_index_kept = any(not inside.issuperset(self.flow.users[s.name]) for s in (index, *others))
        phis = [phi for phi in block.phis if phi is not index or is_index_kept]
        upper = self._bound(self.lifter.operand(counted.bound), counted)
        operands: dict[str, Value | list[Value]] = {
            "lower": self._bound(b.scope[_incoming(index)], counted),
            "upper": b.binary("addi", upper, 1) if counted.is_inclusive else upper,
            "step": b.convert(self.lifter.operand(counted.step), t.INDEX),
            "inits": [b.scope[_incoming(phi)] for phi in phis],
        }
        loop = b.add("scf.for", operands)
        body = Block([CppValue(self._variable_name(index), t.INDEX), *self._carried(phis)])
        loop.regions = [[body]]
        with b.inside(body):
            b.scope.update(zip((phi.name for phi in phis), body.args[1:], strict=True))
            b.scope[index.name] = b.convert(body.args[0], lifted_type(index.type))
            for statement in others:
                self.lifter.lift(statement)
            self._sequence(self._jump(header, counted.body), self.flow.followers[header])
            b.add("scf.yield", {"values": [b.scope[_incoming(phi)] for phi in phis]})
        b.scope.update({phi.name: b.result(loop, lifted_type(phi.type)) for phi in phis})
        if is_index_kept:
            for statement in others:
                self.lifter.lift(statement)
        return self._note(header, counted.exit)
