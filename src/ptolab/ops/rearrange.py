"""Vector ops that move elements within UB: transposing and joining, and those of `gather` and `sorting`."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import Value
from ptolab.ops import gather, sorting
from ptolab.ops import library as lib
from ptolab.ops import rules as r
from ptolab.ops.definition import (
    Breach,
    InnerSync,
    OpView,
    Rect,
    RunView,
    like_dst,
    reads,
    reads_like_dst,
    tile_op,
    writes,
)
from ptolab.ops.elementwise_rules import MOVABLE, NO_8_BIT_FLOATS
from ptolab.ops.extents import clipped, first_column
from ptolab.ops.library import a3_sync, must_build
from ptolab.ops.overlap import Overlap, never
from ptolab.ops.scratch import Need, Scratch, shaped_like
from ptolab.traits import Dataflow

_DATA = "src src0 src1 dst dst1"
_ALIKE = (r.in_space(f"{_DATA} idx0 idx1"), r.layout(_DATA), r.same_element(_DATA))


def _turned(use: OpView, tile: Value) -> Rect:
    rows, cols = use.valid("src")
    return 0, 0, cols, rows


def _strip(use: OpView) -> int:
    """The rows that one instruction transposes."""
    return 32 if use.element("src").size == 1 else 16


def _transposes_in_scalars(use: OpView) -> bool:
    """Unless the pitches suit its vector transpose, A2/A3 copies element by element (pto-isa `TTrans.hpp`)."""
    src, dst = (
        use.allocated_shape(role) if isinstance(use, RunView) else use.tile(role).shape for role in ("src", "dst")
    )
    blocks, rest = divmod(src[1] * use.element("src").size, r.BLOCK_BYTES)
    return bool(dst[1] % _strip(use) or rest or blocks > lib.MAX_FIELD)


def _transpose_scratch(use: OpView) -> Need:
    """The transpose of whole strips and whole blocks, from which dst is then copied."""
    (rows, cols), size = use.valid("src"), use.element("src").size
    if _transposes_in_scalars(use):
        return 0, 0
    return 1, r.round_up(cols * size, r.BLOCK_BYTES) * r.round_up(rows, _strip(use))


def _joins_in_scalars(use: OpView) -> bool:
    """If src0 ends within a block, the scalar unit copies src1, and nothing waits for it (pto-isa `TConcat.hpp`)."""
    return bool((use.known_valid("src0")[1] or 0) * use.element("dst").size % r.BLOCK_BYTES)


def _joins_past_the_end(use: OpView) -> bool:
    """Each source that starts a block is copied in whole blocks."""
    per_block = r.BLOCK_BYTES // use.element("dst").size
    first, second = use.valid("src0")[1], use.valid("src1")[1]
    return first % per_block == 0 or first % per_block + second < per_block


def _part(use: OpView, tile: Value) -> Rect:
    return 0, 0, use.valid("dst")[0], use.valid(tile)[1]


def _joined(use: OpView, tile: Value) -> Rect:
    return 0, 0, use.valid("dst")[0], use.valid("src0")[1] + use.valid("src1")[1]


def _parts_fit(use: OpView) -> Iterator[str]:
    cols = sum(use.known_valid(role)[1] or 0 for role in ("src0", "src1"))
    if cols > use.tile("dst").cols:
        yield f"{r.named(use, 'dst')} has {use.tile('dst').cols} columns, but the sources have {cols} between them"


@lib.in_a5_library
def _places_fit_an_element(use: RunView) -> Iterator[Breach]:
    (rows, cols), bits = use.valid("dst"), use.element("dst").bits
    if (rows - 1) * use.allocated_shape("dst")[1] + cols > 1 << bits:
        yield Breach(
            f"A5 may misplace src1 beyond the first {1 << bits} elements of {r.named(use, 'dst')}",
            f"it scatters them, by indices that have the {bits} bits of an element ({lib.header(use, 'TConcat')})",
            "pto.tinsert copies a tile to any place",
            "warning",
        )


def _prefixes(use: OpView, tile: Value) -> Rect:
    return clipped(use, tile, *use.valid("dst"))


def _split_from(use: OpView, tile: Value) -> Rect:
    """A single source holds the elements of both results."""
    rows, cols = use.valid("dst")
    return 0, 0, rows, cols if "src1" in use else 2 * cols


def _splits_evenly(use: OpView) -> Iterator[str]:
    rows, cols = use.tile("dst").valid
    if "src1" in use:
        yield from r.same_valid("src0 src1 dst")(use)
    elif r.differ((rows, cols and 2 * cols), use.tile("src0").valid):
        yield f"{r.named(use, 'src0')} must have the valid rows of {r.named(use, 'dst')}, and twice its valid columns"


_JOIN_LIMITS = (must_build("TConcat", NO_8_BIT_FLOATS), _places_fit_an_element)
_TRANSPOSE_SCRATCH = Scratch(_transpose_scratch, shaped_like("src"), apart="src")

ROWS = (
    tile_op(
        "ttrans",
        "rearrange.transpose",
        [
            reads("src"),
            _TRANSPOSE_SCRATCH.operand,
            lib.in_whole_units(writes(extent=_turned), test=lambda use: not _transposes_in_scalars(use)),
        ],
        rules=(
            r.in_space(_DATA),
            r.same_element(f"{_DATA} tmp"),
            MOVABLE,
            r.on_a3(r.layout("src")),
            _TRANSPOSE_SCRATCH,
            Overlap("src", lambda use: use.target.is_a5 or _transposes_in_scalars(use), staged=True),
        ),
        limits=[must_build("TTrans", r.layout("src"))],
        inner_sync=a3_sync(lib.SCALAR_LOOP, _transposes_in_scalars),
        dataflow=Dataflow.TRANSPOSE,
    ),
    tile_op(
        "tconcat",
        "rearrange.concat",
        [
            reads("src0", _part),
            reads("src1", _part),
            lib.in_whole_units(writes(extent=_joined), test=_joins_past_the_end),
        ],
        rules=(*_ALIKE, MOVABLE, r.same_valid(_DATA, 0), _parts_fit, Overlap("src1")),
        limits=_JOIN_LIMITS,
        inner_sync=a3_sync(InnerSync(during=(lib.V_TO_S, lib.MTE2_TO_S)), _joins_in_scalars),
        dataflow=Dataflow.ROUTE,
    ),
    tile_op(
        "tconcatidx",
        "rearrange.concat_by_length",
        [
            *(reads(role, _prefixes) for role in ("src0", "src1")),
            *(lib.by_element(reads(role, first_column)._replace(dataflow=Dataflow.INDEX)) for role in ("idx0", "idx1")),
            writes(),
        ],
        rules=(
            *_ALIKE,
            MOVABLE,
            r.elements("idx0 idx1", r.INTS),
            r.same_element("idx0 idx1"),
            r.same_valid(f"{_DATA} idx0 idx1", 0),
            Overlap("src1 idx0 idx1"),
        ),
        limits=_JOIN_LIMITS,
        inner_sync=a3_sync(InnerSync(before=(lib.MTE2_TO_S, lib.S_TO_V))),
        cpp="TCONCAT($dst, $src0, $src1, $idx0, $idx1)",
        dataflow=Dataflow.ROUTE,
    ),
    *(
        tile_op(
            f"t{name}",
            f"rearrange.{name}",
            [reads("src0", _split_from), reads_like_dst(second), writes(), writes("dst1", like_dst)],
            rules=(r.only_a5, *_ALIKE, MOVABLE, r.same_valid("dst dst1"), _splits_evenly, overlap),
            cpp=f"T{name.upper()}($dst1, $dst, $src1, $src0)",
            dataflow=Dataflow.ROUTE,
        )
        for name, second, overlap in (
            ("interleave", "src1", Overlap("src0 src1")),
            ("deinterleave", "src1?", Overlap("src0 src1", never, staged=True)),
        )
    ),
    *gather.ROWS,
    *sorting.ROWS,
)
