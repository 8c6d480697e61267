"""What the element-wise ops have in common: their operands, their rules, and how pto-isa steps through a tile."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ptolab.ops import library as lib
from ptolab.ops import rules as r
from ptolab.ops.definition import (
    Attr,
    Breach,
    InnerSync,
    Limit,
    Op,
    Operand,
    OpView,
    Rule,
    RunView,
    reads_like_dst,
    takes,
    tile_op,
    writes,
)
from ptolab.ops.library import is_a3, must_build
from ptolab.ops.overlap import Overlap
from ptolab.ops.scratch import Scratch
from ptolab.target import REPEAT_BYTES
from ptolab.traits import Dataflow

SRC, SRC0, SRC1, SRC2 = map(reads_like_dst, ("src", "src0", "src1", "src2"))
SCALAR_SRC, DST = takes("src1"), writes()
DATA = "src src0 src1 src2 dst"

ARITHMETIC = {"add": "add", "sub": "sub", "mul": "mul", "max": "maximum", "min": "minimum"}
FLOATS_ONLY = r.elements("dst", r.FLOATS)
NUMBERS = r.elements("dst", f"i16 i32 {r.FLOATS}", a5="i8 bf16")
MOVABLE = r.elements("dst", f"{r.INTS} bf16 {r.FLOATS}", a5=f"{r.FP8} hif8")
NO_8_BIT_FLOATS = r.elements("dst", f"{r.INTS} bf16 {r.FLOATS}")


def same_tile_element(use: OpView) -> Iterator[str]:
    """A scalar is left out: C++ converts it."""
    return r.same_element(" ".join(role for role, _, _ in r.tiles(use, DATA.split())))(use)


def _has_two_sources(use: OpView) -> bool:
    """pto-isa checks the layout only where it must line up two sources."""
    return len(r.tiles(use, ("src0", "src1", "src2"))) > 1


_ALIKE = (r.in_space(DATA), same_tile_element, r.when(_has_two_sources, r.layout(DATA)))
ROW_MAJOR = r.layout(DATA)
TYPED_SCALAR = r.same_element("dst src1")
_IN_STEP = Overlap()
_DATAFLOWS = {
    **dict.fromkeys(("mul", "bit_and", "bit_or", "shl", "shr"), Dataflow.PRODUCT),
    "masks.select": Dataflow.ROUTE,
}


def takes_on_a5(source: str, names: str) -> Limit:
    return must_build(source, r.on_a5(r.elements("dst", names)))


def reaches_all_columns(use: RunView) -> Iterator[Breach]:
    """With one source, A2/A3 steps from row to row in one instruction. Its fallback for a long pitch has a gap."""
    sources = r.tiles(use, ("src", "src0", "src1"))
    if use.target.is_a5 or len(sources) != 1 or use.tile("dst").blayout != "row_major":
        return
    role, (rows, cols), (height, width) = sources[0][0], use.valid("dst"), use.allocated_shape("dst")
    per_repeat = REPEAT_BYTES // use.element("dst").size
    falls_back = min(rows, use.tile(role).rows) > 1 and lib.blocks_per_row(use, role) > lib.MAX_FIELD
    if falls_back and max(width // per_repeat, 1) < height <= per_repeat < cols:
        yield Breach(
            f"the rows of {r.named(use, role)} lie more than {lib.MAX_FIELD * r.BLOCK_BYTES} bytes apart, "
            f"so A2/A3 computes at most {per_repeat} of the {cols} columns",
            why=f"it skips the whole repeats of a dst of up to {per_repeat} rows ({lib.header(use, 'TBinSOp')})",
            help="work on one row at a time, or copy the window to a tile of its own first",
        )


def needs_equal_valid_shapes(use: RunView) -> Iterator[Breach]:
    """A2/A3's code for these ops compares the valid shapes, and its assertion is empty in a release build."""
    for role, _, _ in r.tiles(use, ("src", "src0", "src1")):
        have, wanted = use.valid(role), use.valid("dst")
        if is_a3(use) and have != wanted and 0 not in wanted:
            yield Breach(
                f"{r.named(use, role)} is valid over {r.dims(have)}, but dst over {r.dims(wanted)}",
                why=f"if they differ, the call returns without writing dst ({lib.header(use, 'TAddS')})",
            )


def _column_major_faults(use: RunView) -> Iterator[Breach]:
    """With one source, pto-isa asks for no layout. A col_major tile works only where it is taken as one run."""
    found = r.tiles(use, DATA.split())
    if not use.target.uses_pto_isa or all(tile.blayout == "row_major" for _, _, tile in found):
        return
    rows, cols = use.valid("dst")
    for role, value, tile in found:
        height, width = use.allocated_shape(value)
        is_run = tile.blayout == "col_major" and tile.valid[1] == width and (cols == 1 or rows == height)
        if not is_run and rows * cols > 1:
            yield Breach(
                f"{role} {value} must be row_major, unless all the tiles are col_major, "
                "with no gaps between their valid elements and a static number of valid columns",
                why=f"otherwise the call steps through it as if it were row_major ({lib.header(use, 'TBinSOp')})",
                help="reshape a single column to a single row with pto.treshape",
            )


def _is_column_on_a3(use: OpView) -> bool:
    """There the rows of a col_major tile come out as 0 blocks apart, so only the first element is touched."""
    return is_a3(use) and use.tile("dst").cols == 1


def _steps_by_rows(use: RunView) -> Iterator[Breach]:
    if not _is_column_on_a3(use):
        yield from _column_major_faults(use)


def _reaches_all_rows(use: RunView) -> Iterator[Breach]:
    if _is_column_on_a3(use):
        yield from _column_major_faults(use)


ONE_SOURCE = (_steps_by_rows, lib.IfChanged(_reaches_all_rows), reaches_all_columns)


def elementwise_op(
    name: str,
    compute: str,
    operands: Sequence[Operand | Scratch],
    *rules: Rule,
    precision: str = "",
    instruction: str = "",
    overlap: Overlap = _IN_STEP,
    shapes: Rule = r.same_valid(DATA),  # noqa: B008
    limits: Sequence[Limit] = (),
    inner_sync: Callable[[OpView], InnerSync | None] | None = None,
    cpp: str | Callable[[OpView], str] = "",
) -> Op:
    scratch = [operand for operand in operands if isinstance(operand, Scratch)]
    return tile_op(
        name,
        compute if "." in compute else f"elementwise.{compute}",
        [operand.operand if isinstance(operand, Scratch) else operand for operand in operands],
        attrs=[Attr("precisionType", "default", f"{precision}_precision")] if precision else [],
        rules=(*_ALIKE, shapes, *rules, *scratch, overlap),
        limits=limits,
        inner_sync=inner_sync,
        cpp=cpp,
        instruction=instruction,
        dataflow=Dataflow.OVERLAY if compute.startswith("partial.") else _DATAFLOWS.get(compute, Dataflow.ELEMENT),
    )
