"""The data that a push or a pop moves, and where in its slot each lane's part lies (pto-isa `npu/*/TPush.hpp`)."""

from __future__ import annotations

from dataclasses import replace

from ptolab.ir import Attribute, Enum, Inst, Value
from ptolab.ir import types as t
from ptolab.ir.nodes import constant_of
from ptolab.lower.builder import CannotLower, InstBuilder
from ptolab.ops.rings import BY_COLS, BY_COLS_ODD, BY_ROWS, BY_ROWS_ODD, NO_SPLIT, Ring

_QUANT_RESULTS = (("bf16", "bf16"), ("f16", "f16"), ("hif8", "hif8"), ("fp8", "f8E4M3FN"), ("8", "i8"))


def entry_of(inst: Inst) -> Value:
    """The tile or view that a fifo op moves: its result, or in the lowered spelling its operand."""
    return inst.result if inst.results else inst["entry"]


def _split(inst: Inst) -> int:
    return int(inst.attrs.get("split", NO_SPLIT))


def _lane(b: InstBuilder, inst: Inst) -> Value:
    if b.kind == "cube" or _split(inst) == NO_SPLIT:
        return b.index(0)
    return b.index(inst["lane"]) if "lane" in inst.roles else b.launch_value("pto.get_subblock_idx")


def _valid_shape(b: InstBuilder, tile: Value) -> list[Value]:
    query = b.add("pto.get_validshape", {"src": tile})
    query.results = [Value(name, t.INDEX, query) for name in ("rows", "cols")]
    return query.results


def slot_view(b: InstBuilder, inst: Inst, ring: Ring, offset: Value, tile: Value, element: t.Scalar) -> Value:
    """This core's part of the slot that lies `offset` bytes into a ring in global memory."""
    assert ring.gm and isinstance(tile.type, t.Tile)
    rows, cols = _valid_shape(b, tile)
    split = _split(inst) if tile.type.space == "vec" else NO_SPLIT
    if split in (BY_ROWS, BY_ROWS_ODD):  # where the extent is odd, lane 0 has the extra row or column
        start, stride = b.times(b.times(_lane(b, inst), b.plus(rows, int(split == BY_ROWS_ODD))), cols), cols
    elif split == BY_COLS:
        start, stride = b.times(_lane(b, inst), cols), b.times(cols, 2)
    elif split == BY_COLS_ODD:
        lane = _lane(b, inst)
        start, stride = b.times(lane, b.plus(cols, 1)), b.plus(b.times(b.plus(cols, lane), 2), -1)
    else:
        start, stride = b.index(0), cols
    end = b.times(b.plus(b.plus(start, b.times(b.plus(rows, -1), stride)), cols), element.size)
    with b.when(b.compare(end, "sgt", ring.slot_size)), b.when(b.compare(b.times(rows, cols), "sgt", 0)):
        name = inst.name.removeprefix("pto.")
        b.halt("out-of-bounds", f"{name} moves {{}} bytes through a slot of {ring.slot_size}", end)
    view = Value("slot", t.View((None, None), element, layout="nd"))
    return b.view_at(ring.gm, b.plus(offset, b.times(start, element.size)), [rows, cols], [stride, 1], view)


def point_at_slot(b: InstBuilder, inst: Inst, ring: Ring, offset: Value) -> None:
    """For an entry that is a view: makes it the slot itself. A lane gets its own half."""
    entry = entry_of(inst)
    if not isinstance(entry.type, t.View) or ring.gm is None:
        raise CannotLower("an entry that is a view needs a pipe whose ring is in global memory")
    if None in entry.type.shape:
        raise CannotLower(f"the shape of {entry.type} is not known", "unsupported")
    shape, strides = entry.type.dense()
    rows, cols = (1, *shape)[-2:]
    half = {BY_ROWS: rows * cols, BY_COLS: cols}.get(_split(inst), 0) * entry.type.element.size
    offset = b.plus(offset, b.times(_lane(b, inst), half))
    written = [constant_of(stride) for stride in ring.gm.maker.all("strides")] if ring.gm.maker else []
    if len(written) == len(shape) and None not in written:
        strides = tuple(int(stride or 0) for stride in written)
    view = b.view_at(ring.gm, offset, shape, strides, entry if inst.results else Value("slot", entry.type))
    if not inst.results:
        b.value("pto.tassign", {"tile": entry, "addr": b.value("pto.ptrtoint", {"src": view}, t.I64)}, entry.type)


def pushed_element(ring: Ring, tile: t.Tile) -> t.Scalar:
    """What the fixpipe makes of an accumulator. The consumer's tile tells signed bytes from unsigned ones."""
    quant = ring.epilogue.get("quant", "no_convert")
    if quant == "no_convert" or tile.space != "acc":
        return tile.element
    named = next((name for word, name in _QUANT_RESULTS if word in quant), tile.element.name)
    return next((popped.element for popped in ring.popped()), t.Scalar(named))


def epilogue_attributes(ring: Ring) -> dict[str, Attribute]:
    return {"reluPreMode": Enum("normal_relu")} if ring.epilogue.get("relu") == "normal_relu" else {}


def write_local_slot(b: InstBuilder, inst: Inst, ring: Ring, address: Value, scale: dict[str, Value]) -> None:
    """On A5 the producer writes straight into the consumer's slot, at `address` in its UB or L1."""
    tile, attrs = inst["entry"], epilogue_attributes(ring)
    type = tile.type
    assert isinstance(type, t.Tile)
    by_rows, by_cols = _split(inst) in (BY_ROWS, BY_ROWS_ODD), _split(inst) in (BY_COLS, BY_COLS_ODD)
    down, across = 2 if by_rows else 1, 2 if by_cols else 1
    if type.space == "vec":
        shape = type.rows * down, type.cols * across
        whole = t.Tile("mat", *shape, type.element, shape, "col_major", "row_major")
        slot = b.value("pto.alloc_tile", {"addr": address}, Value("slot", whole))
        (rows, cols), lane = _valid_shape(b, tile), _lane(b, inst)
        row, col = b.times(lane, rows if by_rows else 0), b.times(lane, cols if by_cols else 0)
        b.add("pto.tinsert", {"src": tile, "row": row, "col": col, "dst": slot})
        return
    shape = type.rows // down, type.cols // across
    part = t.Tile("vec", *shape, pushed_element(ring, type), shape)
    if (layout := ring.epilogue.get("layout", "nz2nd")) != "nz2nd":
        part = replace(part, blayout="col_major", slayout="row_major" if layout == "nz2nz" else "none_box")
    if by_rows or by_cols:
        attrs["accToVecMode"] = Enum("dual_mode_split_m" if by_rows else "dual_mode_split_n")
    slot = b.value("pto.alloc_tile", {"addr": address}, Value("slot", part))
    b.add("pto.tmov", {"src": tile, "dst": slot, **scale}, **attrs)
