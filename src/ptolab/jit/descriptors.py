"""Pointers, views and tiles. Most of them fold away."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from typing import Any

from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.jit.emitter import Handler, PyEmitter, Untranslatable
from ptolab.jit.scalars import arithmetic
from ptolab.jit.values import ViewValue
from ptolab.ops import OPS
from ptolab.ops.descriptor_rules import as_placed, slot_bytes
from ptolab.ops.rings import reservation, reserving
from ptolab.steps.builder import OpContext
from ptolab.steps.tiles import TileRef, layout_of
from ptolab.trace.faults import Halt, fault
from ptolab.trace.storage import PRIVATE
from ptolab.trace.tiles import Layout

Valid = tuple[Any, Any]
_MAX_VALID = 1 << 24  # an op refuses a tile with more rows or columns


def _result(inst: Inst, kind: type[Any]) -> Any:
    if not isinstance(inst.result.type, kind):
        raise Untranslatable(f"{inst.name} cannot give {inst.result.type}", "invalid")
    return inst.result.type


def _checked(handler: Handler) -> Handler:
    """Applies the op's rules first. What they say of a descriptor is the same on every execution."""

    def handle(w: PyEmitter, inst: Inst) -> None:
        w.check_rules()
        handler(w, inst)

    return handle


def make_tile(
    context: OpContext,
    name: str,
    type: t.Tile,
    layout: Layout,
    at: tuple[int, int],
    valid: tuple[int, int],
    faults: Any = (),
) -> TileRef:
    """A valid shape outside the tile is cut to it, and is reported when an op uses the tile."""
    kept = max(0, min(valid[0], type.rows)), max(0, min(valid[1], type.cols))
    if kept != valid:
        problem = "is negative" if min(valid) < 0 else f"exceeds its {type.rows}x{type.cols} elements"
        help = "clamp each extent to between 0 and the tile's size, or skip the work when there is none"
        faults = (
            *faults,
            fault("invalid", context.origin.site, f"the valid shape of {name}, {valid[0]}x{valid[1]}, {problem}", help),
        )
    return context.tiles.get(type, layout, *at, kept, faults)


def place_tile(context: OpContext, name: str, type: t.Tile, address: int, valid: tuple[int, int]) -> TileRef:
    target = context.table.storage.target
    type = as_placed(type, target)
    layout, space, faults = layout_of(type, address), target.spaces.get(type.space), []
    if space and layout.space == type.space and address % space.alignment:
        message = (
            f"{name} is at {address % PRIVATE:#x}, but a tile in {space.label} must"
            f" start at a multiple of {space.alignment}"
        )
        faults.append(fault("invalid", context.origin.site, message))
    return make_tile(context, name, type, layout, (0, 0), valid, tuple(faults))


def private_address(w: PyEmitter, owner: Hashable, type: t.Tile, count: int = 1) -> int:
    return w.unit.table.storage.private(owner, type.stored_size + (count - 1) * slot_bytes(type, w.target))


def valid_of(w: PyEmitter, type: t.Tile) -> Valid:
    """An operand wins over the type. An extent that neither gives is the whole one."""
    roles, (rows, cols) = w.inst.roles, type.valid
    return (
        w["valid_row"] if "valid_row" in roles else type.rows if rows is None else rows,
        w["valid_col"] if "valid_col" in roles else type.cols if cols is None else cols,
    )


def stand_in_tile(w: PyEmitter, value: Value) -> Any:
    """A tile with storage of its own."""
    assert isinstance(value.type, t.Tile)
    address = private_address(w, value, value.type)
    return w.memo(partial(place_tile, w.context, repr(value), value.type), address, valid_of(w, value.type))


def _alloc_tile(w: PyEmitter, inst: Inst) -> None:
    type = _result(inst, t.Tile)
    if "addr" in inst.roles:
        tile = w.memo(partial(place_tile, w.context, repr(inst.result), type), w["addr"], valid_of(w, type))
    else:
        tile = stand_in_tile(w, inst.result)
    w.define(inst.result, tile)


def _alloc_multi_tile(w: PyEmitter, inst: Inst) -> None:
    type = _result(inst, t.MultiTile)
    address = w["addr"] if "addr" in inst.roles else private_address(w, inst.result, type.tile, type.count)
    w.define(
        inst.result,
        w.memo(partial(place_tile, w.context, repr(inst.result), type.tile), address, valid_of(w, type.tile)),
    )


def _multi_tile_get(w: PyEmitter, inst: Inst) -> None:
    type, context = inst["source"].type, w.context
    assert isinstance(type, t.MultiTile)
    pitch = slot_bytes(type.tile, w.target)

    def pick(first: TileRef, slot: int) -> TileRef:
        faults = first.faults
        if not 0 <= slot < type.count:
            faults = (
                *faults,
                fault("out-of-bounds", inst, f"slot {slot} is outside the {type.count} of {inst['source']}"),
            )
        layout = first.layout._replace(address=first.layout.address + slot % max(type.count, 1) * pitch)
        return context.tiles.get(first.type, layout, 0, 0, first.valid, faults)

    w.define(inst.result, w.memo(pick, w["source"], w["slot"]))


def _subview(w: PyEmitter, inst: Inst) -> None:
    type, context = as_placed(_result(inst, t.Tile), w.target), w.context
    offsets, sizes = w.all("offsets"), inst.attrs["sizes"]
    if (
        len(offsets) != 2
        or not isinstance(sizes, list)
        or len(sizes) != 2
        or not all(isinstance(n, int) for n in sizes)
    ):
        raise Untranslatable("a subview takes two offsets and two sizes", "invalid")
    rows, cols = valid_of(w, type)
    if "valid_row" not in inst.roles:
        rows, cols = min(rows, sizes[0]), min(cols, sizes[1])

    def cut(parent: TileRef, row: int, col: int, valid: tuple[int, int]) -> TileRef:
        return make_tile(
            context, repr(inst.result), type, parent.layout, (parent.row + row, parent.col + col), valid, parent.faults
        )

    w.define(inst.result, w.memo(cut, w["source"], *offsets, (rows, cols)))


def _retype(w: PyEmitter, inst: Inst) -> None:
    """`treshape` and `bitcast`: the same bytes under another type."""
    if isinstance(inst["src"].type, t.Scalar):
        return arithmetic(w, inst)
    if not isinstance(inst["src"].type, t.Tile):
        raise Untranslatable(f"{inst.name} of {inst['src'].type} is not supported")
    type, context = as_placed(_result(inst, t.Tile), w.target), w.context

    def retype(source: TileRef) -> TileRef:
        same_shape = type.shape == source.type.shape
        options = zip(type.valid, source.valid if same_shape else type.shape, strict=True)
        rows, cols = (inherited if written is None else written for written, inherited in options)
        return make_tile(
            context, repr(inst.result), type, layout_of(type, source.address), (0, 0), (rows, cols), source.faults
        )

    return w.define(inst.result, w.memo(retype, w["src"]))


def rebind(w: PyEmitter, role: str, meaning: Any) -> None:
    w.emit(f"{w.address_of(role).text} = {w.code(meaning)}")


def _set_validshape(w: PyEmitter, inst: Inst) -> None:
    context = w.context

    def change(tile: TileRef, valid: tuple[int, int]) -> TileRef:
        return make_tile(context, repr(inst["tile"]), tile.type, tile.layout, (tile.row, tile.col), valid)

    rebind(w, "tile", w.memo(change, w["tile"], (w["valid_row"], w["valid_col"])))


def _tassign(w: PyEmitter, inst: Inst) -> None:
    """Lowered IR moves a view with this op too."""
    context, name = w.context, repr(inst["tile"])

    def moved(tile: TileRef, address: int) -> TileRef:
        return place_tile(context, name, tile.type, address, tile.valid)

    if isinstance(w["tile"], ViewValue):
        rebind(w, "tile", w["addr"])
    else:
        rebind(w, "tile", w.memo(moved, w["tile"], w["addr"]))
        w.define(inst.result, w.assign(w["tile"].text))


def _copy_descriptor(w: PyEmitter, inst: Inst) -> None:
    source = w["src"]
    w.define(inst.result, source if isinstance(source, TileRef) else w.assign(source.text))


def _valid_extent(w: PyEmitter, axis: int) -> Any:
    tile = _source_tile(w)
    return tile.valid[axis] if isinstance(tile, TileRef) else w.assign(f"{tile.text}.valid[{axis}]", _MAX_VALID)


def _source_tile(w: PyEmitter) -> Any:
    if not isinstance(w.inst["src"].type, t.Tile):
        raise Untranslatable(f"{w.inst.name} of {w.inst['src'].type} is not supported")
    return w["src"]


def _get_validshape(w: PyEmitter, inst: Inst) -> None:
    for axis, result in enumerate(inst.results):
        w.define(result, _valid_extent(w, axis))


def _reserved_buffer(w: PyEmitter, inst: Inst) -> None:
    """The address of a fifo's slots in a local buffer, which this function or its peer reserves."""
    key = reservation(w.function, inst.result)
    assert key
    reserve = reserving(w.unit.symbols.get(key[0]), key[1])
    if reserve is None:
        raise Untranslatable(f"@{key[0]} reserves no buffer named '{key[1]}'", "invalid")
    base = int(reserve.attrs.get("base", -1))
    w.define(inst.result, base if base >= 0 else w.unit.table.storage.private(key, reserve.attrs.get("size", 0)))


def _addptr(w: PyEmitter, inst: Inst) -> None:
    size = _result(inst, t.Pointer).element.size
    w.define(inst.result, w.settled(w.linear(w["ptr"], [(w["offset"], size)])))


def _make_tensor_view(w: PyEmitter, inst: Inst) -> None:
    _result(inst, t.View)
    if len(w.all("shape")) != len(w.all("strides")):
        raise Untranslatable("a view needs as many strides as it has dimensions", "invalid")
    w.define(inst.result, ViewValue(w["ptr"], w.all("shape"), w.all("strides")))


def _partition_view(w: PyEmitter, inst: Inst) -> None:
    size, source, offsets, sizes = _result(inst, t.View).element.size, w["source"], w.all("offsets"), w.all("sizes")
    if not len(offsets) == len(sizes) == len(source.strides):
        raise Untranslatable(
            f"{inst['source']} has {len(source.strides)} dimensions; give an offset and a size for each", "invalid"
        )
    address = w.linear(
        source.address, [(offset, stride, size) for offset, stride in zip(offsets, source.strides, strict=True)]
    )
    w.define(
        inst.result, ViewValue(w.settled(address) if inst["source"] in w.rebound else address, sizes, source.strides)
    )


def _view_property(w: PyEmitter, inst: Inst) -> None:
    def pick(numbers: tuple[int, ...], axis: int) -> int:
        if not 0 <= axis < len(numbers):
            raise Halt("invalid", f"{inst['view']} has no dimension {axis}")
        return numbers[axis]

    numbers = w["view"].shape if OPS[inst.name].compute == "dim" else w["view"].strides
    w.define(inst.result, w.assign(f"{w.code(pick)}([{w.codes(numbers)}], {w.code(w['axis'])})"))


def dense_view(type: t.View, address: Any) -> ViewValue:
    """A row-major view of a type's static shape."""
    if None in type.shape:
        raise Untranslatable(f"the shape of {type} is not known")
    return ViewValue(address, *type.dense())


def _declare_global(w: PyEmitter, inst: Inst) -> None:
    view = dense_view(_result(inst, t.View), 0)
    strides = inst.attrs.get("__pto.globaltensor_strides")
    w.define(inst.result, view._replace(strides=tuple(strides)) if isinstance(strides, list) else view)


HANDLERS: dict[str, Handler] = {
    action: _checked(handler)
    for action, handler in {
        "addptr": _addptr,
        "castptr": lambda w, inst: w.define(inst.result, w.address_of("src")),
        "make_tensor_view": _make_tensor_view,
        "partition_view": _partition_view,
        "view_property": _view_property,
        "declare_global": _declare_global,
        "alloc_tile": _alloc_tile,
        "declare_tile": _alloc_tile,
        "alloc_multi_tile": _alloc_multi_tile,
        "multi_tile_get": _multi_tile_get,
        "subview": _subview,
        "retype": _retype,
        "tassign": _tassign,
        "copy_tile_descriptor": _copy_descriptor,
        "set_validshape": _set_validshape,
        "get_validshape": _get_validshape,
        "valid_extent": lambda w, inst: w.define(inst.result, _valid_extent(w, int(w.op.compute == "cols"))),
        "tile_buf_addr": lambda w, inst: w.define(inst.result, w.assign(f"{w.code(_source_tile(w))}.address")),
        # A scale tile keeps the storage that it was given; only the hardware needs it beside its factor.
        "tget_scale_addr": lambda w, inst: None,
        "handle": lambda w, inst: w.define(inst.result, 0),
    }.items()
} | {"reserve_buffer": _reserved_buffer, "import_reserved_buffer": _reserved_buffer}
