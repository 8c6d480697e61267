"""Vector ops that reduce each row, or each column, to one value."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ptolab.ir import Value
from ptolab.ops import rules as r
from ptolab.ops.definition import Attr, Op, OpView, Rect, Rule, reads, tile_op, writes
from ptolab.ops.extents import NOTHING, Need, Scratch, ceil_div
from ptolab.ops.overlap import Overlap, never
from ptolab.target import REPEAT_BYTES
from ptolab.traits import Dataflow

_ROWS, _COLUMNS = 0, 1  # the axis that survives
_BINS = 256
_NUMBERS = r.elements("src", f"i16 i32 {r.FLOATS}", a5="i8 bf16")
_SOURCE = (r.in_space("src dst values"), r.layout("src", "ND"))
# The f32 shapes that pto-isa's `TRowReduceOps.hpp` reduces block by block, when the types alone show them.
_TUNED_SHAPES = ((64, 128), (32, 256), (16, 512), (8, 1024))


def _line(axis: int, use: OpView, tile: Value) -> Rect:
    rows, cols = use.valid("src")
    if not rows * cols:
        return NOTHING
    return (0, 0, rows, 1) if axis == _ROWS else (0, 0, 1, cols)


def _line_fits(axis: int, *, may_be_empty: bool) -> Rule:
    def rule(use: OpView) -> Iterator[str]:
        if may_be_empty and use.tile("dst").valid == (0, 0):  # how a producer marks a lane with nothing to do
            return
        if 0 in use.tile("src").valid and (axis == _ROWS or use.target.is_a5 or not may_be_empty):
            yield f"{r.named(use, 'src')} has no valid elements"
        yield from r.same_valid("src dst values", axis)(use)
        if axis == _ROWS or not may_be_empty:
            yield from r.valid_extent("dst", 1 - axis, 1)(use)

    return rule


def _row_scratch(use: OpView) -> Need:
    """A row of more than one repeat is first folded into the same row of tmp. Integers and products take a block."""
    (rows, cols), src, dst = use.valid("src"), use.tile("src"), use.tile("dst")
    size = cols * src.element.size
    if not src.element.is_float or use.op.name == "pto.trowprod":
        return 1, r.BLOCK_BYTES
    if src.valid == src.shape in _TUNED_SHAPES and (src.element.size, dst.blayout, dst.valid[1]) == (4, "col_major", 1):
        return 1, rows * size // 8
    if size <= REPEAT_BYTES:
        return 0, 0
    return rows, max(size // REPEAT_BYTES // 2 if use.op.name == "pto.trowsum" else 1, 1) * REPEAT_BYTES


def _tree_scratch(use: OpView) -> Need:
    rows, cols = use.valid("src")
    return (rows // 2, cols * use.element("src").size) if use.attr("isBinary") else (0, 0)


def _candidates(use: OpView) -> int:
    """The bytes that hold a value and an index for each repeat of a row, and then the values by themselves."""
    size = use.element("src").size
    repeats = ceil_div(use.valid("src")[1] * size, REPEAT_BYTES)
    return r.round_up(2 * repeats * size, r.BLOCK_BYTES) + r.round_up(repeats * size, r.BLOCK_BYTES)


def _row_search_scratch(use: OpView) -> Need:
    (rows, cols), size = use.valid("src"), use.element("src").size
    if cols * size > REPEAT_BYTES:
        return rows, _candidates(use)
    return 1, 2 * rows * size * ("values" in use)


def _column_search_scratch(use: OpView) -> Need:
    """A repeat of row numbers; with 16-bit elements, also of the best values and of their rows."""
    size = use.element("src").size
    return 1, min(r.round_up(use.valid("src")[1] * size, r.BLOCK_BYTES), REPEAT_BYTES) * (3 if size == 2 else 1)


def _fold(axis: int, name: str, scratch: Scratch | None, *rules: Rule) -> Op:
    prefix = ("row", "col")[axis]
    is_tree = scratch is not None and axis == _COLUMNS
    return tile_op(
        f"t{prefix}{name}",
        f"reduce.{prefix}{name}",
        [reads("src"), *([scratch.operand] if scratch else []), writes(extent=partial(_line, axis))],
        *["ins($src, $tmp{isBinary} : types) outs($dst : types)", "ins($src : types) outs($dst : types)"] * is_tree,
        attrs=[Attr("isBinary", False)] * is_tree,
        rules=(
            *_SOURCE,
            r.same_element("src dst"),
            _NUMBERS,
            _line_fits(axis, may_be_empty=True),
            *rules,
            *([scratch] if scratch else []),
            Overlap("src", never),
        ),
        cpp=(lambda use: f"TCOLSUM($dst, $src{', $tmp, @isBinary' * ('tmp' in use)})") if is_tree else "",
        dataflow=Dataflow.ROW if prefix == "row" else Dataflow.COLUMN,
    )


def _search(axis: int, name: str, scratch: Scratch, *rules: Rule) -> Op:
    prefix = ("row", "col")[axis]
    line = partial(_line, axis)
    return tile_op(
        f"t{prefix}{name}",
        f"reduce.{prefix}{name}",
        [reads("src"), scratch.operand, writes(extent=line), writes("values?", line)],
        rules=(
            *_SOURCE,
            *rules,
            r.when(lambda use: "values" not in use, r.elements("dst", "i32")),
            r.elements("dst", "i16 i32"),
            _TMP_LIKE_SRC,
            r.same_element("src values"),
            _line_fits(axis, may_be_empty=False),
            scratch,
            Overlap("src", never),
        ),
        cpp=f"T{prefix.upper()}{name.upper()}($values, $dst, $src, $tmp)",
        dataflow=Dataflow.ROW if prefix == "row" else Dataflow.COLUMN,
    )


def _byte(use: OpView) -> int:
    """`isMSB` is the older way to choose a byte."""
    byte = use.inst.attrs.get("isMSB", use.attr("byte"))
    return int(byte) if isinstance(byte, int) else -1


def _filters(use: OpView, tile: Value) -> Rect:
    """The wanted higher bytes: one for each row of 16-bit values, or one for each byte of 32-bit ones."""
    size = use.element("src").size
    higher = max(size - 1 - _byte(use), 0)
    return 0, 0, use.valid("src")[0] * min(higher, 1) if size == 2 else min(higher, 3), 1


def _histogram_rules(use: OpView) -> Iterator[str]:
    size = use.element("src").size
    if "byte" in use.inst.attrs and use.attr("byte") != _byte(use):
        yield "byte and isMSB name different bytes"
    if not 0 <= _byte(use) < size:
        yield f"byte must be from 0 to {size - 1} for elements of {use.element('src')}, not {_byte(use)}"
    if use.tile("dst").cols < _BINS:
        yield f"{r.named(use, 'dst')} must have {_BINS} columns, one for each value of a byte"
    if size == 2:
        yield from r.layout("idx", "DN")(use)
        yield from r.same_valid("src idx", 0)(use)
    elif _byte(use) < 3:
        yield from r.layout("idx", "ND")(use)
        yield from r.valid_extent("idx", 0, 3 - _byte(use), 0)(use)


_ROW_TYPES = r.elements("src", f"i16 i32 {r.FLOATS}", a5="i8")
_TMP_LIKE_SRC = r.on_a3(r.same_element("src tmp"))
_ROW_RESULT = r.require(
    lambda use: use.tile("dst").blayout == "row_major" or use.tile("dst").cols == 1,
    "a col_major dst must have one column",
)
_COLUMN_RESULT = r.layout("dst tmp", "ND")

ROWS = (
    *(
        _fold(_ROWS, name, Scratch(_row_scratch), _ROW_TYPES, _ROW_RESULT, _TMP_LIKE_SRC)
        for name in ("sum", "max", "min", "prod")
    ),
    *(_fold(_COLUMNS, name, None, _COLUMN_RESULT) for name in ("max", "min", "prod")),
    _fold(_COLUMNS, "sum", Scratch(_tree_scratch, on_a5=True), _COLUMN_RESULT, r.same_element("src tmp")),
    *(_search(_ROWS, name, Scratch(_row_search_scratch), _ROW_TYPES, _ROW_RESULT) for name in ("argmax", "argmin")),
    *(
        _search(
            _COLUMNS,
            name,
            Scratch(_column_search_scratch),
            r.elements("src", f"{r.INTS} bf16 {r.FLOATS}"),
            _COLUMN_RESULT,
        )
        for name in ("argmax", "argmin")
    ),
    tile_op(
        "thistogram",
        "reduce.histogram",
        [reads("src"), reads("idx", _filters), writes(extent=lambda use, tile: (0, 0, use.valid("src")[0], _BINS))],
        attrs=[Attr("byte", 1), Attr("isMSB", True)],
        rules=(
            r.only_a5,
            *_SOURCE,
            r.elements("src", "i16 i32"),
            r.in_space("idx"),
            r.layout("dst", "ND"),
            r.elements("idx", "i8"),
            r.elements("dst", "i32"),
            r.same_valid("src dst", 0),
            _histogram_rules,
        ),
        cpp=lambda use: f"THISTOGRAM<HistByte::BYTE_{_byte(use)}>($dst, $src, $idx)",
    ),
)
