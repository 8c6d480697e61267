"""Applies the rules of an op's row to one use of it.

Most rules look only at types, and a program has few combinations of those. So each rule is first tried on a stand-in
that has nothing but the types. A rule that is satisfied by that is satisfied by every op with those types.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import NoReturn

from ptolab.diagnostics import Source
from ptolab.ir import Inst, Value
from ptolab.ir.types import Type
from ptolab.ops.definition import Op, OpView, Pointed, Rule, RunView
from ptolab.ops.rules import Conditional
from ptolab.target import Target

_TYPE_OF = attrgetter("type")


def broken_rule(use: OpView) -> Pointed | None:
    """The message of the first rule that it breaks."""
    op, inst = use.op, use.inst
    if not op.rules:
        return None
    rules = _rules_beyond_types(
        op,
        use.target,
        inst.source.is_cpp,
        bool(inst.attrs),
        tuple(inst.roles),
        tuple(map(inst.operands.index, inst.operands)),
        *map(_TYPE_OF, inst.operands + inst.results),
    )
    for rule in rules:
        for message in rule(use):
            return Pointed(f"{op.name}: {message}", getattr(message, "piece", ""))
    return None


@lru_cache(maxsize=8192)
def _rules_beyond_types(
    op: Op,
    target: Target,
    is_cpp: bool,
    has_attrs: bool,
    roles: tuple[str, ...],
    firsts: tuple[int, ...],
    *types: Type,
) -> list[Rule]:
    """`firsts` says where each operand first occurs. `types` are those of the operands, then those of the results."""
    values = [_bare_value(type) for type in types]
    inst = Inst.__new__(Inst)
    inst.name, inst.roles, inst.source = op.name, roles, Source.__new__(Source)
    inst.operands, inst.results = [values[first] for first in firsts], values[len(roles) :]
    inst.source.is_cpp = is_cpp
    if not has_attrs:
        inst.attrs = {}
    use = _TypesOnly(op, inst, target)
    return list(_unsettled(op.rules, use))


def _bare_value(type: Type) -> Value:
    value = Value.__new__(Value)
    value.type = type
    return value


def _unsettled(rules: Sequence[Rule], use: _TypesOnly) -> Iterator[Rule]:
    for rule in rules:
        try:
            if isinstance(rule, Conditional):
                yield from _unsettled(rule.rules, use) if rule.test(use) else ()
            elif next(rule(use), None) is not None:
                yield rule
        except Exception:  # it asked for more than types, or it relies on an earlier rule; the real op will tell
            yield rule


class _TypesOnly(RunView):
    """Raises AttributeError for all that may differ between ops of the same types, as its instruction does."""

    def _unknown(self, role: str | Value) -> NoReturn:
        raise AttributeError(role)

    known_valid = integer = address = extents = start = allocated_shape = _unknown
