"""Vector ops that spread a row or a column over a tile, and those of `fill`."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops import fill
from ptolab.ops import library as lib
from ptolab.ops import rules as r
from ptolab.ops.definition import (
    Attr,
    Breach,
    InnerSync,
    Op,
    OpView,
    Rect,
    RunView,
    like_dst,
    reads,
    tile_op,
    writes,
)
from ptolab.ops.elementwise_rules import NO_8_BIT_FLOATS, NUMBERS
from ptolab.ops.extents import ceil_div, first_column, first_row
from ptolab.ops.library import a3_sync, is_a3
from ptolab.ops.overlap import Overlap, never
from ptolab.ops.scratch import TOP_OF_UB_BYTES, Need, Scratch, vec_tile
from ptolab.target import REPEAT_BYTES
from ptolab.traits import Dataflow

_DATA = "src src0 src1 dst"
_BINARY = {  # the numeric function and the element types
    "add": ("add", NUMBERS),
    "sub": ("sub", NUMBERS),
    "mul": ("mul", NUMBERS),
    "max": ("maximum", NUMBERS),
    "min": ("minimum", NUMBERS),
    "div": ("div", r.elements("dst", r.FLOATS, a5=f"{r.INTS} bf16")),
    "expdif": ("expdif", r.elements("dst", r.FLOATS)),
}
_ALIKE = (r.in_space(_DATA), r.same_element(_DATA), r.layout("dst"))


def _spread_role(use: OpView) -> str:
    """Which source is spread. It is the second, unless only the second has the shape of the result."""
    first, second, result = map(use.valid, ("src0", "src1", "dst"))
    return "src0" if first != result and second == result and use.tile("src1").blayout == "row_major" else "src1"


def _whole_role(use: OpView) -> str:
    return "src0" if _spread_role(use) == "src1" else "src1"


def _row_source(use: OpView, tile: Value) -> Rect:
    """A column-major tile gives each row a single value, and a row-major one a block of 32 bytes.

    pto-isa repeats that block along the row (`TRowExpandBinOp.hpp`). ptoas's own expansion takes its first value.
    """
    if tile is not use.operand(_spread_role(use)) or use.operand("src0") is use.operand("src1"):
        return like_dst(use, tile)
    rows, cols = use.valid("dst")
    is_block = use.tile(tile).blayout == "row_major" and use.target.uses_pto_isa
    return 0, 0, rows, min(r.BLOCK_BYTES // use.element(tile).size, cols) if is_block else 1


def _spreads_column(use: OpView) -> bool:
    return use.tile(_spread_role(use)).blayout != "row_major"


def _blocks_are_packed(use: RunView) -> Iterator[Breach]:
    role = _spread_role(use)
    if (
        use.target.uses_pto_isa
        and not _spreads_column(use)
        and use.valid("dst")[0] > 1
        and lib.blocks_per_row(use, role) > 1
    ):
        yield Breach(
            f"the rows of {r.named(use, role)} must lie {r.BLOCK_BYTES} bytes apart",
            why=f"each row takes the next block, whatever the tile's width ({lib.header(use, 'TRowExpandBinOp')})",
            help="pass a col_major tile of one column, or a row_major one that is a single block wide",
        )


def _has_results_pitch(use: RunView) -> Iterator[Breach]:
    """A5 takes rows that are shorter than a repeat as one run, if the type of dst says that they have no gaps."""
    whole, dst, width = _whole_role(use), use.tile("dst"), use.allocated_shape("dst")[1]
    is_run = dst.valid[1] == width and width * dst.element.size < REPEAT_BYTES and use.valid("dst")[0] > 1
    if use.target.is_a5 and use.target.uses_pto_isa and is_run and use.allocated_shape(whole)[1] != width:
        yield Breach(
            f"the rows of {r.named(use, whole)} must lie as far apart as those of {r.named(use, 'dst')}",
            why=f"for so narrow a dst, both are read at its pitch ({lib.header(use, 'TRowExpandBinOp')})",
        )


def _backends_agree(use: RunView) -> Iterator[Breach]:
    role = _spread_role(use)
    if use.target.backend == "unknown" and use.target.is_a5 and not _spreads_column(use) and use.valid(role)[1] > 1:
        yield Breach(
            f"each row takes the first value of its block of {r.named(use, role)}, as in ptoas's VPTO back end",
            why=f"built as C++, it repeats the whole block ({lib.header(use, 'TRowExpandBinOp')})",
            help='give the module pto.backend = "vpto", or else mark the entry with pto.entry, as C++ kernels are',
            severity="note",
        )


def _fits_one_instruction(use: RunView) -> Iterator[Breach]:
    """If its type says that all of dst is valid, A2/A3 makes a repeat of each row."""
    dst, rows = use.tile("dst"), use.valid("dst")[0]
    if use.target.is_a5 or dst.valid[1] != use.allocated_shape("dst")[1] or rows < 2:
        return
    pitch = max(lib.blocks_per_row(use, role) for role in ("dst", _whole_role(use)))
    if max(rows, pitch) > lib.MAX_FIELD:
        yield Breach(
            f"A2/A3 takes up to {lib.MAX_FIELD} rows that lie up to {lib.MAX_FIELD * r.BLOCK_BYTES} bytes apart, "
            f"but here {rows} rows lie {pitch * r.BLOCK_BYTES} bytes apart",
            why=f"both numbers are cut to 8 bits ({lib.header(use, 'TColExpandBinOp')})",
            help="use smaller tiles, or give dst a dynamic number of valid columns, which makes it go row by row",
        )


def _copied_row(use: OpView, tile: Value) -> Rect:
    """A2/A3 copies whole blocks, and so whatever follows the valid columns (pto-isa `TColExpand.hpp`)."""
    rows, cols = use.valid("dst")
    unit = r.BLOCK_BYTES // use.element(tile).size if is_a3(use) else 1
    return 0, 0, rows, r.round_up(cols, unit)


def _is_block_broadcast(use: OpView) -> bool:
    """The one form of `trowexpand` that A2/A3 has an instruction for. Otherwise the scalar unit fetches each value."""
    src, dst = use.tile("src"), use.tile("dst")
    line = (1, dst.rows) if src.blayout == "row_major" else (dst.rows, 1)
    is_whole = src.valid == src.shape == line and dst.valid == dst.shape
    return is_whole and dst.element.size > 1 and dst.cols * dst.element.size == r.BLOCK_BYTES


def _column_source(use: OpView, tile: Value) -> Rect:
    is_spread = tile is use.operand(_spread_role(use)) and use.operand("src0") is not use.operand("src1")
    return first_row(use, tile) if is_spread else like_dst(use, tile)


def _row_blocks(use: OpView) -> Need:
    """A2/A3 first copies each row's value across a block, 8 rows to a repeat and at most 30 repeats at a time."""
    rows = use.valid("dst")[0]
    return 1, (ceil_div(rows, 8) if rows < 256 else 30) * REPEAT_BYTES


def _spread_by_column(use: OpView) -> Iterator[str]:
    if use.tile(_spread_role(use)).blayout == "row_major":
        yield f"with a tmp on A2/A3, {r.named(use, _spread_role(use))} must be col_major, with one value for each row"


def _spread_fits(use: OpView) -> Iterator[str]:
    role = _spread_role(use)
    is_block = use.tile(role).blayout == "row_major"
    yield from r.layout(_whole_role(use))(use)
    if use.tile("dst").valid != (0, 0):
        yield from r.same_valid(f"{_whole_role(use)} dst")(use)
        yield from r.same_valid(f"{role} dst", 0)(use)
        yield from r.valid_extent(role, 1, r.BLOCK_BYTES // use.element(role).size if is_block else 1)(use)


def _row_blocks_tile(use: OpView) -> t.Tile | None:
    element = use.element("dst")
    return vec_tile(1, TOP_OF_UB_BYTES // element.size, element) if _spreads_column(use) else None


_ROW_BLOCKS = Scratch(
    _row_blocks, _row_blocks_tile, apart="src0 src1 dst", idle_on_a5=False, optional=True, top_of_ub=_spreads_column
)


def _precision(name: str) -> list[Attr]:
    return [Attr("precisionType", "default", "div_precision")] if name == "div" else []


def _row_binary(name: str) -> Op:
    compute, types = _BINARY[name]
    # ptoas lets any shapes through for the three oldest of these ops, and kernels rely on that.
    shapes = () if name in ("sub", "mul", "div") else (_spread_fits,)
    spread = lib.by_element(reads("src1", _row_source), lambda use: use.target.is_a5 and _spreads_column(use))
    return tile_op(
        f"trowexpand{name}",
        f"broadcast.{compute}",
        [reads("src0", _row_source), spread, _ROW_BLOCKS.operand, writes()],
        attrs=_precision(name),
        instruction="vexp" if name == "expdif" else f"v{name}",
        rules=(
            *_ALIKE,
            types,
            *shapes,
            r.on_a3(r.when("tmp", _spread_by_column)),
            _ROW_BLOCKS,
            Overlap("src1", _spreads_second),
        ),
        limits=(lib.signed_on_a3(f"TRowExpand{name.title()}"), _blocks_are_packed, _has_results_pitch, _backends_agree),
        dataflow=Dataflow.PRODUCT if name == "mul" else Dataflow.ELEMENT,
    )


def _column_binary(name: str) -> Op:
    compute, types = _BINARY[name]
    return tile_op(
        f"tcolexpand{name}",
        f"elementwise.{compute}",
        [reads("src0", _column_source), reads("src1", _column_source), writes()],
        attrs=_precision(name),
        instruction="vexp" if name == "expdif" else f"v{name}",
        rules=(
            *_ALIKE,
            types,
            r.layout(_DATA),
            r.same_valid(_DATA, 1),
            r.same_valid("src0 dst"),
            Overlap("src1", _spreads_second),
        ),
        limits=(lib.signed_on_a3("TColExpandBinOp"), _fits_one_instruction),
        dataflow=Dataflow.PRODUCT if name == "mul" else Dataflow.ELEMENT,
    )


def _spreads_second(use: OpView) -> bool:
    """Whether several rows, or several repeats of a row, are made from `src1`."""
    return _spread_role(use) == "src1" and use.known_valid("src1") != use.known_valid("dst")


def _is_empty_on_both_axes_or_none(use: OpView) -> bool:
    return use.tile("dst").valid.count(0) != 1


ROWS = (
    *fill.ROWS,
    tile_op(
        "trowexpand",
        "broadcast.expand",
        [
            lib.by_element(reads("src", first_column), lambda use: use.target.is_a5 or not _is_block_broadcast(use)),
            lib.in_whole_units(writes(), 2),
        ],
        rules=(
            *_ALIKE,
            NO_8_BIT_FLOATS,
            r.same_valid(_DATA, 0),
            r.require(_is_empty_on_both_axes_or_none, "dst must have valid rows and valid columns, or neither"),
            Overlap("src", lambda use: use.tile("src").blayout == "col_major", staged=True),
        ),
        inner_sync=a3_sync(InnerSync(before=(lib.V_TO_S, lib.S_TO_V)), lambda use: not _is_block_broadcast(use)),
        dataflow=Dataflow.ELEMENT,
    ),
    tile_op(
        "tcolexpand",
        "broadcast.expand",
        [reads("src", lambda use, tile: (0, 0, 1, _copied_row(use, tile)[3])), writes(extent=_copied_row)],
        rules=(
            *_ALIKE,
            NO_8_BIT_FLOATS,
            r.layout(_DATA, "ND"),
            r.same_valid(_DATA, 1),
            Overlap("src", never, staged=True),
        ),
        dataflow=Dataflow.ELEMENT,
    ),
    *map(_row_binary, _BINARY),
    *map(_column_binary, _BINARY),
)
