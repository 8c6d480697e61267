"""Ops that move data: between global memory and tiles, between tiles, and between a tile and the scalar unit."""

from __future__ import annotations

from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.ops import conv, l2_cache, move_limits, pitch, transfer_limits
from ptolab.ops import move_rules as m
from ptolab.ops import rules as r
from ptolab.ops.definition import (
    HANDLE,
    POINTER,
    TILE,
    VIEW,
    Attr,
    Extent,
    InnerSync,
    Op,
    Operand,
    OpView,
    Rect,
    always,
    position,
    reads,
    scratch,
    takes,
    whole,
    writes,
)
from ptolab.ops.move_rules import split_factors
from ptolab.target import Pipe, Target
from ptolab.traits import Trait


def space_of(value: Value) -> str:
    """The buffer that a tile lies in, or "gm" for a view."""
    return value.type.space if isinstance(value.type, t.Tile | t.Pointer) else "gm"


def is_mx_scale(type: t.Type) -> bool:
    """The scales of an MX matmul are written `scaling`, but lie beside L0A and L0B and not in the fixpipe's buffer."""
    return isinstance(type, t.Tile) and type.space == "scaling" and type.element.size == 1


def store_pipe(inst: Inst, target: Target) -> Pipe:
    return Pipe.FIX if space_of(inst["src"]) == "acc" else Pipe.MTE3


def move_pipe(inst: Inst, target: Target) -> Pipe:
    """As the hardware has it (pto-isa `common/event.hpp`). From vec to mat, ptoas assumes other pipes than MTE3."""
    source, dest = space_of(inst["src"]), space_of(inst["dst"])
    if source == "vec":
        return Pipe.MTE3 if dest == "mat" else Pipe.V
    if source == "acc" or (dest == "scaling" and not is_mx_scale(inst["dst"].type)):
        return Pipe.FIX
    return Pipe.MTE1


def _gather_pipe(inst: Inst, target: Target) -> Pipe:
    if space_of(inst["dst"]) == "mat" or (inst.attrs.get("coalesce") == "row" and not target.is_a5):
        return Pipe.MTE2
    return Pipe.V if target.is_a5 else Pipe.S


def _moved(use: OpView) -> tuple[int, int]:
    """The shape that `tmov` reads: what is valid in both tiles."""
    (rows, cols), (dst_rows, dst_cols), (by_rows, by_cols) = use.valid("src"), use.valid("dst"), split_factors(use)
    if use.tile("src").space == "mat":
        return dst_rows, dst_cols
    return move_limits.copied_in_blocks(use, min(rows, dst_rows * by_rows), min(cols, dst_cols * by_cols))


def _moved_from(use: OpView, tile: Value) -> Rect:
    return whole(use, tile) if m.regroups_scales(use) else (0, 0, *_moved(use))


def _moved_to(use: OpView, tile: Value) -> Rect:
    if m.regroups_scales(use):
        return whole(use, tile)
    (rows, cols), (by_rows, by_cols) = _moved(use), split_factors(use)
    return 0, 0, rows // by_rows, cols // by_cols


def _window(use: OpView, rows: int, cols: int) -> Rect:
    row, col = use.integer("row"), use.integer("col")
    return row or 0, col or 0, rows, cols


def _extracted(use: OpView, tile: Value) -> Rect:
    """Split between the lanes, the window has the valid shape of the source (pto-isa `npu/a5/TExtract.hpp`)."""
    return _window(use, *use.valid("dst" if split_factors(use) == (1, 1) else "src"))


def _extracted_to(use: OpView, tile: Value) -> Rect:
    (rows, cols), (by_rows, by_cols) = _extracted(use, tile)[2:], split_factors(use)
    return 0, 0, rows // by_rows, cols // by_cols


def _inserted_from(use: OpView, tile: Value) -> Rect:
    """Into boxes, the fixpipe writes every row of an accumulator and whole blocks (pto-isa `npu/*/TInsert.hpp`)."""
    rows, cols = use.valid("src")
    if move_limits.fills_whole_rows(use) and rows:
        source = use.tile("src")
        return 0, 0, source.rows, min(r.round_up(cols, use.tile("dst").box[1]), source.cols)
    return 0, 0, rows, cols


def _inserted(use: OpView, tile: Value) -> Rect:
    (rows, cols), (by_rows, by_cols) = _inserted_from(use, tile)[2:], split_factors(use)
    return _window(use, rows // by_rows, cols // by_cols)


def _one_element(use: OpView, tile: Value) -> Rect:
    """The offset counts elements in the order in which they are stored, which in a subview is its source's."""
    type, offset = use.tile(tile), use.integer("offset") or 0
    is_window = tile.maker is not None and tile.maker.name == "pto.subview"
    if type.slayout != "none_box" or (is_window and 1 not in type.shape):
        return whole(use, tile)
    if type.blayout == "row_major":
        return *divmod(offset, max(type.cols, 1)), 1, 1
    return *divmod(offset, max(type.rows, 1))[::-1], 1, 1


def _scale_argument(use: OpView) -> str:
    """Uncast, a signed scale would pick the overload that takes events (pto-isa `common/pto_instr.hpp`)."""
    return "(uint64_t)$pre_quant" if "pre_quant" in use and not use.element("pre_quant").is_float else "$pre_quant"


def _store_call(use: OpView) -> str:
    """The library's overloads take the options in a fixed order, after the operands' types."""
    relu = use.attr("reluPreMode") != "no_relu"
    atomic = use.attr("atomicType") != "atomic_none"
    if "fp" in use:
        options = ", ^src, ^dst, ^fp, @atomicType, @reluPreMode" if atomic or relu else ""
        return f"{'TSTORE' if use.attr('l2_hint') else 'TSTORE_FP'}<@l2_hint{options}>($dst, $src, $fp)"
    if relu or "pre_quant" in use:
        return f"TSTORE<@l2_hint, @stPhase?, ^src, ^dst, @atomicType, @reluPreMode>($dst, $src, {_scale_argument(use)})"
    options = ", ^src, ^dst, @atomicType" if atomic else ""
    return f"TSTORE<@l2_hint, @stPhase?{options}>($dst, $src)"


def _has_phase(use: OpView) -> bool:
    return "stPhase" in use.op.attrs and use.attr("stPhase") != "unspecified"


def _move_call(use: OpView) -> str:
    if m.regroups_scales(use):
        return "TMOV<@grpAxis?>($dst, $src, $fp)"
    # A wider position would pick the overload with a scale.
    place = ", (uint16_t)$row, (uint16_t)$col" if "row" in use else ""
    if "tinsertMode" in use.inst.attrs and "tinsertMode" in use.op.attrs:
        return f"TINSERT<@tinsertMode>($dst, $src{place})"
    name, has_mode = use.inst.name.removeprefix("pto.").upper(), "accToVecMode" in use.inst.attrs
    if has_mode:
        options = "^dst, ^src, ^fp, @accToVecMode, @reluPreMode"
    elif use.attr("reluPreMode") != "no_relu" or (name == "TINSERT" and "pre_quant" in use):
        options = "^dst, ^src, ^fp, @reluPreMode"
    elif name == "TMOV" and ("fp" in use or "pre_quant" in use or _has_phase(use)):
        options = "^dst, ^src, ^fp"
    else:
        options = ""
    if _has_phase(use):
        options = f"@stPhase, {options}"
    suffix = "_FP" if "fp" in use and not has_mode else ""
    return f"{name}{suffix}<{options}>($dst, $src, $fp, {_scale_argument(use)}{place})"


def _scatter_call(use: OpView) -> str:
    """Template arguments go by position, so those before the last one that matters are spelled out."""
    if "scatterConflict" in use.inst.attrs:
        options = "@scatterAtomicOp, @scatterOob, @scatterConflict"
    else:
        options = "@scatterAtomicOp?" if use.attr("scatterOob") == "undefined" else "@scatterAtomicOp, @scatterOob"
    return f"MSCATTER<@coalesce?, {options}>($mem, $src, $idx)"


def _print_call(use: OpView) -> str:
    return "TPRINT<@printFormat>($src, $tmp)" if "printFormat" in use.inst.attrs else "TPRINT($src, $tmp)"


def _store_sync(use: OpView) -> InnerSync | None:
    """On A2/A3 a store waits for the move of its scales (pto-isa `common/arch/memory/tstore_common.hpp`)."""
    return InnerSync(starts_with_barrier=Pipe.FIX) if "fp" in use and not use.target.is_a5 else None


def _window_sync(use: OpView) -> InnerSync | None:
    """The scalar unit copies a lone element between two flags (pto-isa `common/arch/memory/textract_common.hpp`)."""
    if not move_limits.is_one_element(use):
        return None
    return InnerSync(before=((Pipe.V, Pipe.S),), after=((Pipe.S, Pipe.V),), ends_in_barrier=True)


def _gather_sync(use: OpView) -> InnerSync | None:
    """pto-isa `npu/a2a3/MGather.hpp`. By rows, it does not wait for a load of its indices.

    The flags after a gather by rows are left out, as ptoas 0.80 asks for the form that has none.
    """
    if use.target.is_a5 or not isinstance(use.inst["idx"].type, t.Tile):
        return None
    if use.attr("coalesce") == "row":
        return InnerSync(before=((Pipe.V, Pipe.S), (Pipe.MTE3, Pipe.S)), indices="idx")
    return InnerSync(
        before=tuple((pipe, Pipe.S) for pipe in _UB_PIPES), after=tuple((Pipe.S, pipe) for pipe in _UB_PIPES)
    )


def _scatter_sync(use: OpView) -> InnerSync | None:
    """pto-isa `npu/a2a3/MScatter.hpp`."""
    if use.target.is_a5:
        return None
    before = (Pipe.V, Pipe.S), (Pipe.MTE2, Pipe.S), (Pipe.S, Pipe.MTE3)
    return InnerSync(before, after=((Pipe.MTE3, Pipe.V), (Pipe.MTE3, Pipe.MTE2)))


def _source(extent: Extent) -> Operand:
    return reads("src", extent)._replace(pitch=pitch.moved_from)


def _destination(extent: Extent) -> Operand:
    return writes("dst", extent)._replace(pitch=pitch.moved_to)


_UB_PIPES = (Pipe.V, Pipe.MTE2, Pipe.MTE3)
_RELU = Attr("reluPreMode", "no_relu", "relu_pre_mode")
_PHASE = Attr("stPhase", "unspecified", "st_phase")
_TO_VEC = Attr("accToVecMode", "single_mode_vec0", "acc_to_vec_mode")
_QUANT = (reads("fp?"), takes("pre_quant?"))  # the fixpipe's scales: one for each column, or one for all
_AT = (position("row"), position("col"))
_LOAD = (reads("src", kinds=VIEW), writes())
# The dialect has these, and ptoas drops them. They are here so that the generic form can be read, and refused.
_UNUSED_PADDING = [takes(f"{role}?") for role in ("pad_value", "left_padding", "right_padding", "init_condition")]
_NO_PADDING = r.require(
    lambda use: not any(operand.role in use for operand in _UNUSED_PADDING),
    "pto-isa's load has no padding operands; give the tile a pad value, or use pto.tfillpad",
)

ROWS = (
    Op(
        "tload",
        [*_LOAD, *_UNUSED_PADDING, l2_cache.OFFSET],
        "ins($src : types) outs($dst : types){}[? offset = $l2_offset : types?]",
        traits=Trait.PLAIN_LOAD | Trait.POLLS | Trait.IDEMPOTENT | Trait.CONV_TILES,
        pipe=always(Pipe.MTE2),
        attrs=l2_cache.LOAD_ATTRS,
        rules=(_NO_PADDING, *l2_cache.LOAD_RULES, *conv.or_else(conv.LOAD, m.LOAD)),
        cpp="TLOAD<@l2_hint>($dst, $src)",
        limits=conv.load_limits(transfer_limits.LOAD),
    ),
    Op(
        "tprefetch",
        _LOAD,
        action="tload",
        traits=Trait.PLAIN_LOAD | Trait.POLLS | Trait.IDEMPOTENT,
        pipe=always(Pipe.MTE2),
        rules=m.LOAD,
    ),
    Op(
        "tstore",
        [reads("src")._replace(pitch=pitch.stored_from), writes(kinds=VIEW), *_QUANT],
        "ins($src : types[? fp $fp : types?][?, $pre_quant : types?]) outs($dst : types)",
        pipe=store_pipe,
        attrs=[_PHASE, Attr("atomicType", "atomic_none", "atomic_type"), _RELU, l2_cache.STORE_HINT],
        rules=(*m.STORE, l2_cache.HINT_RULE),
        limits=transfer_limits.STORE,
        inner_sync=_store_sync,
        cpp=_store_call,
    ),
    Op(
        "tmov",
        [_source(_moved_from), _destination(_moved_to), *_QUANT],
        "ins($src : types[?, $fp : types?][?, $pre_quant : types?]) outs($dst : types)",
        action="move",
        pipe=move_pipe,
        attrs=[_TO_VEC, _RELU, _PHASE, Attr("grpAxis", "axis1", "mx_group_axis")],
        rules=(*m.MOVE, r.when(_has_phase, r.in_space("src", "acc"))),
        limits=move_limits.MOVE,
        cpp=_move_call,
    ),
    Op(
        "textract",
        [_source(_extracted), *_AT, _destination(_extracted_to), *_QUANT],
        "ins($src, $row, $col[?, $pre_quant?] : types[? fp $fp : types?]) outs($dst : types)",
        action="move",
        pipe=move_pipe,
        attrs=[_TO_VEC, _RELU],
        traits=Trait.CONV_TILES,
        rules=conv.or_else(conv.EXTRACT, m.EXTRACT),
        limits=move_limits.MOVE,
        inner_sync=_window_sync,
        cpp=_move_call,
    ),
    Op(
        "tinsert",
        [_source(_inserted_from), *_AT, writes("dst", _inserted), *_QUANT],
        "ins($src, $row, $col : types[? fp $fp : types?][? pre_quant $pre_quant : types?]) outs($dst : types)",
        action="move",
        pipe=move_pipe,
        attrs=[_TO_VEC, _RELU, Attr("tinsertMode", "", "tinsert_mode")],
        rules=m.INSERT,
        limits=move_limits.MOVE,
        inner_sync=_window_sync,
        cpp=_move_call,
    ),
    Op(
        "mgather",
        [reads("mem", kinds=VIEW), reads("idx", kinds=TILE + VIEW), writes(), scratch("scratch?", kinds=VIEW)],
        pipe=_gather_pipe,
        attrs=[Attr("coalesce", "", "coalesce"), Attr("gatherOob", "undefined", "gather_oob")],
        rules=m.GATHER,
        limits=transfer_limits.INDEXED,
        inner_sync=_gather_sync,
        cpp="MGATHER<@coalesce, @gatherOob?>($dst, $mem, $idx, $scratch)",
    ),
    Op(
        "mscatter",
        [reads("src"), reads("idx"), writes("mem", kinds=VIEW)],
        pipe=lambda inst, target: Pipe.V if target.is_a5 else Pipe.MTE3,
        attrs=[
            Attr("coalesce", "", "coalesce"),
            Attr("scatterAtomicOp", "none", "scatter_atomic_op"),
            Attr("scatterOob", "undefined", "scatter_oob"),
            Attr("scatterConflict", "default", "scatter_conflict"),
        ],
        rules=m.SCATTER,
        limits=transfer_limits.INDEXED,
        inner_sync=_scatter_sync,
        cpp=_scatter_call,
    ),
    Op(
        "tgetval",
        [reads("src", _one_element), position("offset")],
        "ins($src, $offset : types) outs : results",
        pipe=always(Pipe.S),
        results=1,
        rules=m.GET_VALUE,
        traits=Trait.IDEMPOTENT,
        cpp="$src.GetValue($offset)",
    ),
    Op(
        "tsetval",
        [writes("dst", _one_element), position("offset"), takes("value")],
        pipe=always(Pipe.S),
        rules=m.SET_VALUE,
        cpp="$dst.SetValue($offset, $value)",
    ),
    Op(
        "tprint",
        [reads("src", kinds=TILE + VIEW), scratch(kinds=VIEW)],
        "ins($src[?, $tmp?] : types)",
        pipe=always(Pipe.V),
        attrs=[Attr("printFormat", "width8_precision4", "print_format")],
        rules=m.PRINT,
        cpp=_print_call,
    ),
    # Prefetching into L2 changes timing only.
    Op(
        "make_prefetch_async_context",
        [takes("workspace", POINTER)],
        "($workspace : types){} -> results",
        action="handle",
        results=1,
        rules=[r.elements("workspace", "i8")],
        cpp="pto::PrefetchAsyncContext((__gm__ uint8_t*)$workspace)",
    ),
    Op(
        "get_prefetch_async_session",
        [takes("context", HANDLE)],
        "$context{} : types -> results",
        action="handle",
        results=1,
        cpp="$context.session",
    ),
    Op(
        "tprefetch_async",
        [takes("src", VIEW), takes("context", HANDLE)],
        "($src, $context : types){} -> results",
        action="handle",
        results=1,
        rules=[m.flat("src")],
    ),
)
