"""Vector ops that pick elements from a tile, or spread them over one."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops import library as lib
from ptolab.ops import rules as r
from ptolab.ops.definition import (
    Attr,
    Breach,
    InnerSync,
    OpView,
    Rect,
    Rule,
    RunView,
    reads,
    reads_like_dst,
    takes,
    tile_op,
    valid,
    whole,
    writes,
)
from ptolab.ops.elementwise_rules import MOVABLE, NO_8_BIT_FLOATS
from ptolab.ops.extents import ceil_div, leading
from ptolab.ops.library import a3_sync, must_build
from ptolab.ops.overlap import Overlap
from ptolab.ops.scratch import Need, Scratch, shaped_like
from ptolab.traits import Dataflow

_COMPARED = 64  # the elements of a row that A5 holds against a threshold at once
_MASK = [Attr("maskPattern", "", "mask_pattern"), Attr("axis", "row")]
_BY_MASK = "ins($src,{maskPattern} : types[?, @axis?]) outs($dst : types)"
_IN_UB = (r.in_space("src dst indices offsets counts"), r.layout("src dst"))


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


_GATHER_SCRATCH = Scratch(_gather_scratch, _gather_tile, apart="src", on_a5=lambda use: "indices" not in use)

ROWS = (
    tile_op(
        "tgather",
        "rearrange.gather",
        [
            reads("src", _gathered_from),
            writes(extent=_gathered),
            lib.by_element(writes("counts?", lambda use, tile: leading(use, tile, use.valid("src")[0]))),
            reads_like_dst("indices?")._replace(dataflow=Dataflow.INDEX),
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
        [
            reads("src", whole),
            reads("offsets", _block_offsets)._replace(dataflow=Dataflow.INDEX),
            lib.in_whole_units(writes()),
        ],
        rules=(*_IN_UB, MOVABLE, r.elements("offsets", "i32"), _offsets_suffice, Overlap("src offsets")),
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
            *_IN_UB,
            r.same_element("src dst"),
            _one_form("indices"),
            MOVABLE,
            r.when("indices", _index_width, r.same_valid("src indices")),
            r.when(_by_mask, _thinned("src", "dst")),
            Overlap("src indices", lambda use: use.attr("maskPattern") != "P1111"),
        ),
        limits=[must_build("TScatter", r.when(lambda use: use.attr("maskPattern") != "P1111", NO_8_BIT_FLOATS))],
        inner_sync=_scatter_sync,
        cpp=_scatter_call,
        dataflow=Dataflow.ROUTE,
    ),
)
