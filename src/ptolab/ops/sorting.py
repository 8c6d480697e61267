"""Vector ops that sort runs of values, and merge sorted lists."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops import library as lib
from ptolab.ops import rules as r
from ptolab.ops.definition import (
    Attr,
    Breach,
    Effect,
    InnerSync,
    OpView,
    Rect,
    RunView,
    SideEffect,
    position,
    reads,
    takes,
    tile_op,
    writes,
)
from ptolab.ops.extents import NOTHING
from ptolab.ops.library import a3_sync, must_build
from ptolab.ops.overlap import Overlap
from ptolab.ops.scratch import Need, Scratch, always_used, shaped_like, vec_tile
from ptolab.traits import Dataflow

_RECORD = 8  # the bytes of a sorted value with its index
_RUN = 32  # the values that `tsort32` sorts together
_SORTABLE = r.elements("dst", r.FLOATS)
_DATA = "src srcs dst"
_ALIKE = (r.in_space(f"{_DATA} idx"), r.layout(_DATA), r.same_element(_DATA))


def _sorted_values(use: OpView, tile: Value) -> Rect:
    return 0, 0, use.valid("dst")[0], use.valid("src")[1]


def _sorted_indices(use: OpView, tile: Value) -> Rect:
    return 0, 0, 1 if use.valid(tile)[0] == 1 else use.valid("dst")[0], use.valid("src")[1]


def _sorted_records(use: OpView, tile: Value) -> Rect:
    return 0, 0, use.valid("dst")[0], use.valid("src")[1] * _RECORD // use.element(tile).size


def _rest_of_run(use: OpView, tile: Value) -> Rect:
    """The instruction writes 32 records, however few values the last run has (pto-isa `TSort32.hpp`).

    What runs past the end of a row is overwritten by the next one. `_runs_fit` sees to the last.
    """
    _, _, rows, cols = _sorted_records(use, tile)
    return 0, cols, rows, min(_run_elements(use), use.tile(tile).cols) - cols


def _run_elements(use: OpView) -> int:
    """The elements of a row of dst that the records of whole runs fill."""
    return r.round_up(use.valid("src")[1], _RUN) * _RECORD // use.element("dst").size


def _runs_fit(use: RunView) -> Iterator[Breach]:
    rows, (height, width) = use.valid("dst")[0], use.allocated_shape("dst")
    excess = (rows - 1) * width + _run_elements(use) - height * width
    if rows and excess > 0:
        yield Breach(
            f"it writes {excess * use.element('dst').size} bytes past the end of {r.named(use, 'dst')}",
            why=f"a short last run is written as {_RUN} whole records ({lib.header(use, 'TSort32')})",
            help=f"give dst {_run_elements(use)} columns; its valid shape can stay",
            kind="out-of-bounds",
        )


def _sort_tile(use: OpView) -> t.Tile | None:
    """Only a last run of fewer than 32 needs one."""
    source = use.operand("src")
    cols = use.known_valid(source)[1]
    if cols is None and source.maker and source.maker.name == "pto.alloc_tile":
        cols = r.constant(use, source.maker["valid_col"])
    return None if cols is not None and cols % _RUN == 0 else shaped_like("src")(use)


def _sort_scratch(use: OpView) -> Need:
    """A row with a short last run is padded in tmp: all of it if one copy can move it, else only that run.

    On A5, ptoas's own expansion of the op needs only the run, so a tmp that holds no more is enough.
    """
    cols, size = use.valid("src")[1], use.element("src").size
    most = min(255 * _RUN, use.tile("tmp").size) if "tmp" in use else 255 * _RUN
    is_short = cols * size <= most if use.target.is_a5 else cols <= 255 * _RUN
    return (1, (r.round_up(cols, _RUN) if is_short else _RUN) * size) if cols % _RUN else (0, 0)


def _list(use: OpView, tile: Value) -> Rect:
    """Whole records, or whole sets of four blocks."""
    cols, unit = use.valid(tile)[1], _RECORD // use.element(tile).size
    if "block_len" in use:
        unit = 4 * (use.integer("block_len") or 0)
    return 0, 0, 1, cols - cols % unit if unit > 0 else cols


def _merged_count(use: OpView) -> int:
    return sum(_list(use, value)[3] for _, value, _ in r.tiles(use, ("srcs",)))


def _merged(use: OpView, tile: Value) -> Rect:
    """Several lists are merged in tmp, and the destination takes as much of that as it has valid columns."""
    if "block_len" in use:
        return _list(use, r.tiles(use, ("srcs",))[0][1]) if "srcs" in use else NOTHING
    return 0, 0, 1, min(use.valid(tile)[1], _merged_count(use))


def _copied_beyond_merge(use: OpView, tile: Value) -> Rect:
    """The copy from tmp covers all valid columns of dst, in whole blocks (pto-isa `TMrgSort.hpp`)."""
    if "block_len" in use or not use.target.uses_pto_isa:
        return NOTHING
    merged = _merged(use, tile)[3]
    return 0, merged, 1, r.round_up(use.valid(tile)[1], r.BLOCK_BYTES // use.element(tile).size) - merged


def _merge_tile(use: OpView) -> t.Tile | None:
    if "executed" not in use:
        return None
    total = sum(use.tile(source).cols for source in use.inst.all("srcs"))
    return vec_tile(1, max(total, use.tile("dst").cols), use.element("dst"))


def _merge_sync(use: OpView) -> InnerSync | None:
    """The scalar unit waits for the counts of a merge that stops early."""
    return InnerSync(during=(lib.V_TO_S,)) if use.attr("exhausted") and use.target.uses_pto_isa else None


def _merge_rules(use: OpView) -> Iterator[str]:
    lists, length = r.tiles(use, ("srcs",)), use.integer("block_len") if "block_len" in use else None
    if len(lists) not in ((1,) if "block_len" in use else (2, 3, 4)):
        yield "it takes one source and a block length, or two to four sources"
    yield from r.elements("block_len", f"{r.INTS} i64 index")(use)
    for role, value, tile in r.tiles(use, ("srcs", "dst", "tmp")):
        if tile.rows != 1:
            yield f"{role} {value} must have one row, not {tile.rows}"
    if length is not None and (length <= 0 or length % 64):
        yield f"the block length must be a positive multiple of 64, not {length}"


def _merge_call(use: OpView) -> str:
    if "block_len" in use:
        return "TMRGSORT($dst, $srcs, $block_len)"
    return "TMRGSORT<^dst, ^tmp, ^srcs, @exhausted>($dst, $executed, $tmp, $srcs)"


_SORT_SCRATCH = Scratch(_sort_scratch, _sort_tile, apart="idx dst", on_a5=always_used)
_MERGE_SCRATCH = Scratch(
    lambda use: (1, max(_merged_count(use), use.valid("dst")[1]) * use.element("dst").size),
    _merge_tile,
    apart="srcs",
    on_a5=always_used,
)

ROWS = (
    tile_op(
        "tsort32",
        "sorting.sort32",
        [
            reads("src", _sorted_values),
            reads("idx", _sorted_indices),
            _SORT_SCRATCH.operand,
            writes(extent=_sorted_records)._replace(side_effect=SideEffect(Effect.SCRATCH, _rest_of_run)),
        ],
        rules=(*_ALIKE, _SORTABLE, r.elements("idx", "i32"), _SORT_SCRATCH, Overlap("src idx")),
        limits=(must_build("TSort32", r.elements("idx", "ui32")), _runs_fit),
        inner_sync=a3_sync(lib.ENDS_IN_BARRIER),
        dataflow=Dataflow.ROW,
    ),
    tile_op(
        "tmrgsort",
        "sorting.merge",
        [
            reads("srcs*", _list),
            position("block_len?"),
            writes(extent=_merged)._replace(side_effect=SideEffect(Effect.SCRATCH, _copied_beyond_merge)),
            _MERGE_SCRATCH.operand,
            takes("executed?", (t.Array,)),
        ],
        "ins($srcs, $block_len : types) outs($dst : types)",
        "ins($srcs, $tmp{exhausted} : types) outs($dst, $executed : types)",
        "ins($srcs no_tmp{exhausted} : types) outs($dst, $executed : types)",
        attrs=[Attr("exhausted", False)],
        rules=(
            *_ALIKE,
            _SORTABLE,
            _merge_rules,
            _MERGE_SCRATCH,
            Overlap("srcs", lambda use: "block_len" in use, staged=True),
        ),
        inner_sync=_merge_sync,
        cpp=_merge_call,
    ),
)
