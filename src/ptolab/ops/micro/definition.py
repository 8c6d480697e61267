"""What the row of a micro-op holds besides that of any op, and the operands that most of them share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.ops.definition import POINTER, Attr, Kinds, Op, Operand, Rule, always, integer, listed, reads, takes, writes
from ptolab.ops.micro.rules import gives_a_predicate
from ptolab.target import CoreKind, Pipe
from ptolab.traits import Dataflow, Trait

REGISTER: Kinds = (t.VReg,)
PREDICATE: Kinds = (t.VMask,)

SRC, LHS, RHS, ACC, VALUE = (takes(role, REGISTER) for role in ("src", "lhs", "rhs", "acc", "value"))
MASK = takes("mask", PREDICATE)
READ_PTR, WRITE_PTR = reads("ptr", kinds=POINTER), writes("ptr", kinds=POINTER)
OFFSET = integer("offset")
FROM, TO = reads("src", kinds=POINTER), writes("dst", kinds=POINTER)

_CORES = {"cube": Trait.ON_CUBE, "vector": Trait.ON_VECTOR, None: Trait.NONE}


def integers(roles: str) -> list[Operand]:
    return [integer(role) for role in roles.split()]


class MicroOp(Op):
    """Left out, the form is `operands {attributes} : types -> results`, with `after` behind the operands.

    action    "vector" for work in a vector scope, "addressed" for a copy or a product, "set_register" for state outside
              SSA, "thread" for SIMT code, and "unmodelled" for an op that only loads and prints
    compute   the function that says what it does, in the package of its action
    variant   tells apart the ops that share that function
    advances  it may have one more result: its pointer, moved on by its offset
    core      the kind of core that has it, if only one does
    manual    what ptolab assumes where only the manual, and no golden, decides
    """

    def __init__(
        self,
        name: str,
        operands: Sequence[Operand] = (),
        *forms: str,
        action: str,
        compute: str = "",
        variant: str = "",
        after: str = "",
        results: int = 0,
        infer: Callable[[Inst], Sequence[t.Type]] | None = None,
        advances: bool = False,
        pipe: Pipe | None = None,
        core: CoreKind | None = None,
        attrs: Sequence[Attr] = (),
        rules: Sequence[Rule] = (),
        traits: Trait = Trait.NONE,
        keywords: Mapping[str, Sequence[str]] | None = None,
        manual: str = "",
    ) -> None:
        outputs = " -> results" if results else "[? -> results?]" if advances else ""
        if operands:
            usual = f"{listed(operands)}{after}{{}} : types{outputs}"
        else:
            usual = f"{after}{{}} : results" if results else after
        super().__init__(
            name,
            operands,
            *(forms or [usual]),
            action=action,
            compute=compute,
            pipe=None if pipe is None else always(pipe),
            attrs=attrs,
            results=results,
            infer=infer,
            traits=traits | Trait.MICRO | _CORES[core],
            dataflow=Dataflow.ANY,
            rules=rules,
            keywords=keywords,
        )
        self.syntax.most_results += advances
        self.variant = variant
        self.manual = manual


def vector_op(
    name: str,
    compute: str,
    operands: Sequence[Operand] = (),
    *forms: str,
    variant: str = "",
    after: str = "",
    results: int = 1,
    advances: bool = False,
    attrs: Sequence[Attr] = (),
    rules: Sequence[Rule] = (),
    manual: str = "",
) -> MicroOp:
    """An op of a vector scope. `compute` names a function of `steps.vector`; with none, the op is not modelled."""
    if compute.startswith("predicates."):
        rules = [gives_a_predicate, *rules]
    return MicroOp(
        name,
        operands,
        *forms,
        action="vector" if compute else "unmodelled",
        compute=compute,
        variant=variant,
        after=after,
        results=results,
        advances=advances,
        pipe=Pipe.V,
        core="vector",
        attrs=attrs,
        rules=rules,
        manual=manual,
    )
