"""Vector ops on two sources whose valid regions may differ. Where only one is valid, its element is the result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops import library as lib
from ptolab.ops import rules as r
from ptolab.ops.definition import (
    Breach,
    Limit,
    Op,
    Operand,
    OpView,
    Rect,
    Rule,
    RunView,
    reads,
    writes,
)
from ptolab.ops.elementwise_rules import (
    ARITHMETIC,
    DST,
    FLOATS_ONLY,
    NUMBERS,
    elementwise_op,
)
from ptolab.ops.library import is_a3, must_build
from ptolab.ops.overlap import Overlap, never, share_bytes


def _within_dst(use: OpView, tile: Value) -> Rect:
    (rows, cols), (most_rows, most_cols) = use.valid(tile), use.valid("dst")
    return 0, 0, min(rows, most_rows), min(cols, most_cols)


def _parts_fit(use: OpView) -> Iterator[str]:
    for role in ("src0", "src1"):
        yield from r.covers("dst", role)(use)
    if is_a3(use) and all(r.differ(use.known_valid(role), use.known_valid("dst")) for role in ("src0", "src1")):
        yield f"on A2/A3, src0 or src1 must have the valid shape of {r.named(use, 'dst')}"


def _is_copied_first(use: OpView) -> bool:
    """If one source is narrower, A2/A3 copies the other into dst, and then combines (pto-isa `TPartOp.hpp`)."""
    return is_a3(use) and r.differ(use.known_valid("src0")[1:], use.known_valid("src1")[1:])


def _narrower_survives(use: RunView) -> Iterator[Breach]:
    narrower = min(("src0", "src1"), key=lambda role: use.valid(role)[1])
    if _is_copied_first(use) and share_bytes(use, "dst", narrower, use.operand(narrower)):
        yield Breach(
            f"{r.named(use, 'dst')} lies over {r.named(use, narrower)}, the narrower source",
            why=f"A2/A3 first copies the wider one into dst ({lib.header(use, 'TPartOp')})",
        )


def _has_one_source_somewhere(use: OpView) -> bool:
    return use.valid("src0") != use.valid("src1")


def _partial(name: str, compute: str, operands: Sequence[Operand], *rules: Rule, types: Limit, cpp: str = "") -> Op:
    return elementwise_op(
        f"tpart{name}",
        f"partial.{compute}",
        operands,
        NUMBERS,
        *rules,
        instruction=f"v{name.removeprefix('arg')}",
        shapes=_parts_fit,
        overlap=Overlap("src0 src1", never),
        limits=(types, _narrower_survives),
        cpp=cpp,
    )


_PART_DST = lib.in_whole_units(DST, test=_has_one_source_somewhere)
_PARTS = [reads(role, _within_dst) for role in ("src0", "src1", "idx0", "idx1")]
_PART_INDICES = (
    r.elements("idx0 idx1 dst_idx", "i16 i32"),
    r.same_element("idx0 idx1 dst_idx"),
    *map(r.same_valid, ("src0 idx0", "src1 idx1", "dst dst_idx")),
)
_PART_ARG_TYPES = must_build(
    "TPartArgOp", FLOATS_ONLY, r.when(lambda use: use.element("dst") == t.F32, r.elements("dst_idx", "i32"))
)


ROWS = (
    *(
        _partial(name, compute, [*_PARTS[:2], _PART_DST], types=lib.signed_on_a3(f"TPart{name.title()}"))
        for name, compute in ARITHMETIC.items()
        if name != "sub"
    ),
    *(
        _partial(
            name,
            name,
            [*_PARTS, _PART_DST, lib.in_whole_units(writes("dst_idx"), test=_has_one_source_somewhere)],
            *_PART_INDICES,
            types=_PART_ARG_TYPES,
            cpp=f"TPART{name.upper()}($dst, $src0, $src1, $dst_idx, $idx0, $idx1)",
        )
        for name in ("argmax", "argmin")
    ),
)
