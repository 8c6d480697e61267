"""Vector ops that move elements within UB: transposing, joining, gathering, scattering and sorting."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops import library as lib
from ptolab.ops import rules as r
from ptolab.ops import sorting
from ptolab.ops.definition import (
    Attr,
    Breach,
    InnerSync,
    Operand,
    OpView,
    Rect,
    Rule,
    RunView,
    like_dst,
    reads,
    reads_like_dst,
    takes,
    tile_op,
    valid,
    whole,
    writes,
)
from ptolab.ops.extents import ceil_div, clipped, first_column, leading
from ptolab.ops.library import a3_sync, must_build
from ptolab.ops.overlap import Overlap, never
from ptolab.ops.scratch import Need, Scratch, shaped_like
from ptolab.traits import Dataflow

_COMPARED = 64  # the elements of a row that A5 holds against a threshold at once
_DATA = "src src0 src1 dst dst1"
_MASK = [Attr("maskPattern", "", "mask_pattern"), Attr("axis", "row")]
_BY_MASK = "ins($src,{maskPattern} : types[?, @axis?]) outs($dst : types)"

_IN_UB = (r.in_space(f"{_DATA} idx idx0 idx1 indices offsets counts"), r.layout(_DATA))
_ALIKE = (*_IN_UB, r.same_element(_DATA))
_MOVABLE = r.elements("dst", f"{r.INTS} bf16 {r.FLOATS}", a5=f"{r.FP8} hif8")
_NO_8_BIT_FLOATS = r.elements("dst", f"{r.INTS} bf16 {r.FLOATS}")


# Transposing and joining


def _index(operand: Operand) -> Operand:
    return operand._replace(dataflow=Dataflow.INDEX)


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


# Gathering and scattering


def _pattern(use: OpView) -> tuple[int, int, int]:
    """The axis that a mask pattern thins, the first element that it keeps, and the distance to the next."""
    pattern = str(use.attr("maskPattern")) or "1111"
    return int(use.attr("axis") != "col"), pattern[::-1].index("1"), 4 // pattern.count("1")


def _by_mask(use: OpView) -> bool:
    return bool(use.attr("maskPattern"))


def _thinned(dense: str, sparse: str) -> Rule:
    def rule(use: OpView) -> Iterator[str]:
        axis, _, step = _pattern(use)
        few, many = use.tile(dense).valid[axis], use.tile(sparse).valid[axis]
        yield from r.attr_in("axis", ("row", "col"))(use)
        yield from r.same_valid("src dst", 1 - axis)(use)
        if few is not None and many is not None and few * step != many:
            yield f"{r.named(use, sparse)} must have {step} x {few} valid {r.AXES[axis]} for this pattern, not {many}"

    return rule


def _one_form(*roles: str) -> Rule:
    return r.require(
        lambda use: sum(role in use for role in roles) + _by_mask(use) == 1,
        f"it takes exactly one of {r.either([*roles, 'maskPattern'])}",
    )


def _gathered_from(use: OpView, tile: Value) -> Rect:
    return whole(use, tile) if "indices" in use else valid(use, tile)


def _gathered(use: OpView, tile: Value) -> Rect:
    """What a pattern picks along the rows is packed, whatever the width of the destination."""
    rows, cols = use.valid("src")
    if "indices" in use:
        return valid(use, tile)
    if "threshold" in use:
        return 0, 0, rows, use.tile(tile).cols
    axis, first, step = _pattern(use)
    if axis == 0:
        return 0, 0, len(range(first, rows, step)), cols
    return leading(use, tile, rows * len(range(first, cols, step)))


def _gather_scratch(use: OpView) -> Need:
    """On A2/A3, byte offsets for 16-bit elements, or else a mask and every index. On A5, only the thresholds."""
    if "indices" in use:
        rows, cols = use.valid("dst")
        return (rows, 4 * cols) if use.element("src").size == 2 and not use.target.is_a5 else (0, 0)
    return 1, use.tile("src").rows * use.element("src").size if use.target.is_a5 else use.tile("tmp").size


def _gather_tile(use: OpView) -> t.Tile | None:
    return shaped_like("indices")(use) if "indices" in use else None


def _threshold_call(use: OpView) -> str:
    """pto-isa takes a tile with an integer for each row. It goes where this target writes nothing until later."""
    src = use.tile("src")
    integer = f"{'u' if use.target.is_a5 else ''}int{src.element.bits}_t"
    statements = (
        f"Tile<TileType::Vec, {integer}, 1, {r.round_up(src.rows, r.BLOCK_BYTES // src.element.size)}> _k",
        f"TASSIGN(_k, (uint64_t)${'tmp' if use.target.is_a5 else 'counts'}.data())",
        "pipe_barrier(PIPE_ALL)",
        f"for (int _row = 0; _row < {src.rows}; ++_row) _k.SetValue(_row, (int32_t)$threshold)",
        "pipe_barrier(PIPE_ALL)",
        "TGATHER<^dst, ^src, decltype(_k), ^counts, ^tmp, @cmpMode>($dst, $src, _k, $counts, $tmp, @offset)",
    )
    return f"do {{ {'; '.join(statements)}; }} while (0)"


def _gather_call(use: OpView) -> str:
    if "indices" in use:
        return "TGATHER($dst, $src, $indices, $tmp)"
    if "threshold" in use:
        return _threshold_call(use)
    # ptoas 0.80 leaves the axis out, and so gathers along the rows whatever was asked.
    axis = ", pto::GatherAxis::GATHER_COL" if use.attr("axis") == "col" else ""
    return f"TGATHER<^dst, ^src, @maskPattern{axis}>($dst, $src)"


@lib.in_a5_library
def _index_suits_data(use: RunView) -> Iterator[Breach]:
    wanted = {8: 16, 32: 32}.get(use.element("src").bits)
    if "indices" in use and wanted not in (None, use.element("indices").bits):
        yield Breach(
            f"for {use.element('src')}, {r.named(use, 'indices')} must have {wanted} bits on A5",
            f"it takes their bytes for indices of that width ({lib.header(use, 'TGather')})",
        )


@lib.in_a5_library
def _compares_16_bits(use: RunView) -> Iterator[Breach]:
    if "threshold" not in use or use.element("src").size != 2:
        return
    header, cols = lib.header(use, "TGather"), use.valid("src")[1]
    if cols % _COMPARED:
        yield Breach(
            f"{r.named(use, 'src')} has {cols} valid columns, but needs a multiple of {_COMPARED}",
            f"A5 compares 16-bit elements {_COMPARED} at a time, with no mask ({header})",
        )
    if r.is_one_of(use.element("src"), "ui16") and use.attr("cmpMode") == "gt":
        yield Breach("A5 cannot compare ui16 values with gt", f"it tests them for equality ({header})")


def _picks_rows(use: RunView) -> Iterator[Breach]:
    axis, _, step = _pattern(use)
    if _by_mask(use) and axis == 0 and step > 1 and use.target.uses_pto_isa:
        yield Breach(
            f"on a device it writes {use.valid('src')[0]} rows from the start of {r.named(use, 'dst')}",
            f"pto-isa loops over the rows of src, not over those that it picks ({lib.header(use, 'TGather')}); "
            "ptoas 0.80 drops the axis, and picks along the rows",
            "load the rows through a view with a larger stride",
            "warning",
        )


_GATHERS = (
    *_IN_UB,
    _one_form("indices", "threshold"),
    r.require(
        lambda use: "threshold" in use or use.tile("dst").valid[1] in (None, 0, use.tile("dst").cols),
        "dst is written without gaps, so all of its columns must be valid",
    ),
    r.when(
        "indices",
        r.same_element("src dst"),
        r.elements("dst", f"i16 i32 {r.FLOATS}", a5="i8 bf16 f8E4M3FN f8E5M2"),
        r.elements("indices", "i32", a5="i16"),
        r.on_a3(r.same_element("indices tmp"), r.same_valid("indices tmp")),
    ),
    r.when(
        _by_mask,
        r.elements("src dst", f"i16 i32 bf16 {r.FLOATS}", a5=f"i8 {r.FP8} hif8"),
        r.require(lambda use: use.element("src").size == use.element("dst").size, "src and dst differ in element size"),
        _thinned("dst", "src"),
    ),
    r.when(
        "threshold",
        r.require(lambda use: "counts" in use, "a threshold needs a tile for the counts"),
        r.attr_in("cmpMode", ("eq", "gt")),
        r.on_a3(r.when(lambda use: use.attr("cmpMode") == "gt", r.elements("src", r.FLOATS))),
        r.elements("src", f"i32 {r.FLOATS}", a5="i16"),
        r.elements("dst counts", "ui32", a3="si32"),
        r.same_element("src threshold"),
    ),
)


def _block_offsets(use: OpView, tile: Value) -> Rect:
    rows, cols = use.valid("dst")
    return 0, 0, rows, ceil_div(cols * use.element("dst").size, r.BLOCK_BYTES)


def _offsets_suffice(use: OpView) -> Iterator[str]:
    _, _, rows, cols = _block_offsets(use, use.operand("offsets"))
    if None not in use.known_valid("dst") and (rows > use.tile("offsets").rows or cols > use.tile("offsets").cols):
        yield f"{r.named(use, 'offsets')} must be at least {rows}x{cols}, with an offset for each 32 bytes of dst"


@lib.in_a5_library
def _has_columns(use: RunView) -> Iterator[Breach]:
    rows, cols = use.valid("dst")
    if rows and not cols:
        yield Breach(
            f"{r.named(use, 'dst')} has valid rows, but no valid columns",
            f"A5 then counts 65535 repeats, and writes far past the tile ({lib.header(use, 'TGatherB')})",
            "skip the op when there is nothing to gather",
        )


def _scattered_from(use: OpView, tile: Value) -> Rect:
    return valid(use, use.operand("indices" if "indices" in use else "src"))


def _scattered(use: OpView, tile: Value) -> Rect:
    """The whole destination is cleared first, except by the pattern that is only a move."""
    return valid(use, tile) if use.attr("maskPattern") == "P1111" else whole(use, tile)


def _index_width(use: OpView) -> Iterator[str]:
    bits = min(max(use.element("dst").bits, 16), 32)
    return r.elements("indices", f"i{bits}")(use)


def _scatter_sync(use: OpView) -> InnerSync | None:
    """A2/A3 clears dst on the vector pipe. The scalar unit then places the elements, unless they are whole rows."""
    if use.target.is_a5 or use.attr("maskPattern") == "P1111":
        return None
    return lib.SCALAR_FINISH._replace(ends_in_barrier=use.attr("axis") != "col")


def _scatter_call(use: OpView) -> str:
    if "indices" in use:
        return "TSCATTER($dst, $src, $indices)"
    return f"TSCATTER<pto::@maskPattern, pto::ScatterAxis::SCATTER_{str(use.attr('axis')).upper()}>($dst, $src)"


_JOIN_LIMITS = (must_build("TConcat", _NO_8_BIT_FLOATS), _places_fit_an_element)
_TRANSPOSE_SCRATCH = Scratch(_transpose_scratch, shaped_like("src"), apart="src")
_GATHER_SCRATCH = Scratch(_gather_scratch, _gather_tile, apart="src", on_a5=lambda use: "indices" not in use)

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
            _MOVABLE,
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
        rules=(*_ALIKE, _MOVABLE, r.same_valid(_DATA, 0), _parts_fit, Overlap("src1")),
        limits=_JOIN_LIMITS,
        inner_sync=a3_sync(InnerSync(during=(lib.V_TO_S, lib.MTE2_TO_S)), _joins_in_scalars),
        dataflow=Dataflow.ROUTE,
    ),
    tile_op(
        "tconcatidx",
        "rearrange.concat_by_length",
        [
            *(reads(role, _prefixes) for role in ("src0", "src1")),
            *(lib.by_element(_index(reads(role, first_column))) for role in ("idx0", "idx1")),
            writes(),
        ],
        rules=(
            *_ALIKE,
            _MOVABLE,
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
            rules=(r.only_a5, *_ALIKE, _MOVABLE, r.same_valid("dst dst1"), _splits_evenly, overlap),
            cpp=f"T{name.upper()}($dst1, $dst, $src1, $src0)",
            dataflow=Dataflow.ROUTE,
        )
        for name, second, overlap in (
            ("interleave", "src1", Overlap("src0 src1")),
            ("deinterleave", "src1?", Overlap("src0 src1", never, staged=True)),
        )
    ),
    tile_op(
        "tgather",
        "rearrange.gather",
        [
            reads("src", _gathered_from),
            writes(extent=_gathered),
            lib.by_element(writes("counts?", lambda use, tile: leading(use, tile, use.valid("src")[0]))),
            _index(reads_like_dst("indices?")),
            _GATHER_SCRATCH.operand,
            takes("threshold?"),
        ],
        "ins($src, $indices[?, $tmp?] : types) outs($dst : types)",
        _BY_MASK,
        "ins($src, $threshold[?, $tmp?] : types) outs($dst, $counts : types)",
        attrs=[*_MASK, Attr("cmpMode", "eq", "cmp"), Attr("offset", 0)],
        rules=(*_GATHERS, _GATHER_SCRATCH, Overlap("src indices", lambda use: "indices" in use, staged=True)),
        limits=(_index_suits_data, _compares_16_bits, _picks_rows),
        inner_sync=a3_sync(InnerSync(during=(lib.S_TO_V, lib.V_TO_S)), lambda use: "threshold" in use),
        cpp=_gather_call,
        instruction="vgather",
        dataflow=Dataflow.ROUTE,
    ),
    tile_op(
        "tgatherb",
        "rearrange.gather_blocks",
        [reads("src", whole), _index(reads("offsets", _block_offsets)), lib.in_whole_units(writes())],
        rules=(*_IN_UB, _MOVABLE, r.elements("offsets", "i32"), _offsets_suffice, Overlap("src offsets")),
        limits=[_has_columns],
        dataflow=Dataflow.ROUTE,
    ),
    tile_op(
        "tscatter",
        "rearrange.scatter",
        [
            reads("src", _scattered_from),
            writes(extent=_scattered),
            reads("indices?")._replace(dataflow=Dataflow.TARGET),
        ],
        "ins($src, $indices : types) outs($dst : types)",
        _BY_MASK,
        attrs=_MASK,
        rules=(
            *_ALIKE,
            _one_form("indices"),
            _MOVABLE,
            r.when("indices", _index_width, r.same_valid("src indices")),
            r.when(_by_mask, _thinned("src", "dst")),
            Overlap("src indices", lambda use: use.attr("maskPattern") != "P1111"),
        ),
        limits=[must_build("TScatter", r.when(lambda use: use.attr("maskPattern") != "P1111", _NO_8_BIT_FLOATS))],
        inner_sync=_scatter_sync,
        cpp=_scatter_call,
        dataflow=Dataflow.ROUTE,
    ),
    *sorting.ROWS,
)
