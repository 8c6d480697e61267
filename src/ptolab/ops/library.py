"""The words in which a vector op's row says what pto-isa's code for it does, beyond what the op's name promises."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ptolab.ir import Value
from ptolab.ops import rules as r
from ptolab.ops.definition import (
    Breach,
    Effect,
    InnerSync,
    Limit,
    Operand,
    OpView,
    Rect,
    Rule,
    RunView,
    SideEffect,
)
from ptolab.ops.extents import NOTHING
from ptolab.target import Pipe

MAX_FIELD = 255  # an A2/A3 vector instruction has 8 bits for its repeats, and 8 for the blocks between two of them

V_TO_S, S_TO_V, MTE2_TO_S = (Pipe.V, Pipe.S), (Pipe.S, Pipe.V), (Pipe.MTE2, Pipe.S)
ENDS_IN_BARRIER = InnerSync(ends_in_barrier=True)
# The scalar unit waits for the vector pipe, works through the elements, and lets the vector pipe go on.
SCALAR_LOOP = InnerSync(before=(V_TO_S,), after=(S_TO_V,), ends_in_barrier=True)
# The vector pipe starts the work, and the scalar unit finishes it.
SCALAR_FINISH = InnerSync(during=(V_TO_S,), after=(S_TO_V,), ends_in_barrier=True)


def is_a3(use: OpView) -> bool:
    """A2 counts too."""
    return not use.target.is_a5


def a3_sync(sync: InnerSync, test: r.Test = is_a3) -> Callable[[OpView], InnerSync | None]:
    return lambda use: sync if is_a3(use) and test(use) else None


def header(use: OpView, name: str) -> str:
    return f"pto-isa `npu/{r.folder(use)}/{name}.hpp`"


def must_build(source: str, *rules: Rule) -> Limit:
    """What ptoas lets pass, though the call that it writes fails a static assertion in the header `source`."""

    def limit(use: RunView) -> Iterator[Breach]:
        if use.target.uses_pto_isa:
            for rule in rules:
                for message in rule(use):
                    yield Breach(message, why=f"the C++ does not compile for a device ({header(use, source)})")

    return limit


class IfChanged:
    """A limit whose breach makes the device pass over elements of dst. That is harmless if the op changes none.

    Only the values tell, so it is reported when the op is carried out.
    """

    def __init__(self, limit: Limit) -> None:
        self.limit = limit

    def __call__(self, use: RunView) -> Iterator[Breach]:
        return iter(())


def in_a5_library(limit: Limit) -> Limit:
    """A limit of pto-isa's code for A5, which ptoas's own expansion need not have."""
    return lambda use: limit(use) if use.target.is_a5 and use.target.uses_pto_isa else iter(())


def signed_on_a3(source: str, role: str = "dst") -> Limit:
    return must_build(source, r.on_a3(r.elements(role, f"si16 si32 {r.FLOATS}")))


def blocks_per_row(use: RunView, role: str) -> int:
    """How far apart the rows of a row-major tile lie."""
    return use.allocated_shape(role)[1] * use.element(role).size // r.BLOCK_BYTES


def by_element(operand: Operand, test: Callable[[OpView], bool] = lambda use: True) -> Operand:
    return operand._replace(by_element=test)


def in_whole_units(result: Operand, unit: int = r.BLOCK_BYTES, test: r.Test = is_a3) -> Operand:
    """A result whose rows A2/A3 writes in whole units of this many bytes, whatever lies beyond their valid columns."""

    def spill(use: OpView, tile: Value) -> Rect:
        if not (is_a3(use) and test(use)) or use.tile(tile).blayout != "row_major":
            return NOTHING
        _, _, rows, cols = result.extent(use, tile)
        return 0, cols, rows, -cols % max(unit // use.element(tile).size, 1)

    return result._replace(side_effect=SideEffect(Effect.SCRATCH, spill))
