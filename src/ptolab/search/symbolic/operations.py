"""Ops with no regions, by the `action` of their row. One that is not listed gives opaque results."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from math import prod
from typing import TypeVar

from ptolab.diagnostics import InputError
from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.jit.scalars import as_type
from ptolab.ops import OPS, Effect, Op
from ptolab.ops.arithmetic import INTEGER, wrap
from ptolab.ops.descriptor_rules import slot_bytes
from ptolab.ops.functions import is_working
from ptolab.ops.sync import id_range, sync_id
from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.model import (
    GlobalUse,
    OpNode,
    Requirement,
    SymbolicTile,
    SymbolicView,
    TileUse,
    address_of,
    buffer_at,
)
from ptolab.search.symbolic.recurrences import lookup
from ptolab.search.symbolic.scalars import FLOAT_SORTS, scalar_result
from ptolab.search.symbolic.state import Meaning, SymbolicState, is_followed_array, leaves
from ptolab.search.symbolic.terms import COMPUTED, Expr

Handler = Callable[[SymbolicState, Inst], Meaning | None]  # gives the op's result, or None to leave it opaque
TAKES_ID = ("set_flag", "wait_flag", "get_buf", "rls_buf", "set_event", "wait_event")
PICKS_BY_DATA = ("mgather", "mscatter")
_Kind = TypeVar("_Kind")
_MAX_TABLE = 64  # the elements of a longer array of the caller's are known only by their range


def execute(s: SymbolicState, inst: Inst) -> None:
    op = OPS.get(inst.name)
    handler = _HANDLERS.get(op.action) if op else None
    if op is None or is_working(inst) or not (handler or inst.results):
        _record(s, op, inst)
    result = None
    if handler:
        with suppress(_Malformed):  # a run reports it
            result = handler(s, inst)
    if result is not None:
        s.define(inst.result, result)
    elif inst.results and not (handler and len(inst.results) > 1):
        # The only number that a vector op gives is what is left of a count.
        reads = op is None or (is_working(inst) and op.action != "vector")
        is_data = reads or any(isinstance(v.type, t.Opaque) for v in inst.operands)
        for value in inst.results:
            is_number = isinstance(value.type, t.Scalar)
            s.define(value, s.unknown(value, [*s.all(inst.operands), COMPUTED if is_data and is_number else 0]))
    if op and not handler:
        for role, value in zip(inst.roles, inst.operands, strict=True):
            if role == op.rebinds or (isinstance(value.type, t.Array) and op.by_role[role].effect.writes):
                s.define(value, s.unknown(value, [COMPUTED if isinstance(value.type, t.Array) else 0]))


class _Malformed(Exception):
    """An op's operands or result are not of the kind that it needs."""


def _need(condition: object) -> None:
    if not condition:
        raise _Malformed


def _as(kind: type[_Kind], thing: object) -> _Kind:
    if not isinstance(thing, kind):
        raise _Malformed
    return thing


# Work and sync


def _record(s: SymbolicState, op: Op | None, inst: Inst) -> None:
    node = OpNode(*s.place(inst), op, s.auto_sync, s.callees, [], [], {})
    s.nodes.append(node)
    if op is None:
        return
    operands = [(op.by_role[role], value) for role, value in zip(inst.roles, inst.operands, strict=True)]
    for row, value in operands:
        if isinstance(value.type, t.Tile):
            node.tiles.append(
                TileUse(value, value.type.space, s[value], Effect.UPDATE if row.side_effect else row.effect)
            )
            if row.effect.writes:
                s.filled_from.pop(value, None)
        elif isinstance(value.type, t.Scalar) and not value.type.is_float:
            is_data = op.action in ("store", "tsetval", "print") and not row.is_integer
            if row.is_integer or row.affects_extent or not (is_data or op.action in ("tile", "move", "tstore")):
                node.numbers[row.role] = s[value]
    for row, value in operands:
        if isinstance(value.type, t.View):
            view = s[value]
            node.globals.append(GlobalUse(view, _moved(node, view), value.type.element.size, row.effect, False))
        elif isinstance(value.type, t.Pointer) and value.type.space == "gm":
            is_scalar = op.action in ("load", "store")
            offset = node.numbers.pop("offset") if is_scalar else s.opaque([])
            element = SymbolicView(s[value], (), (1,), (offset,), (1,))
            node.globals.append(GlobalUse(element, (1,), value.type.element.size, row.effect, is_scalar))
        elif isinstance(value.type, t.Pointer):
            node.numbers[row.role] = s[value]
    if op.action in PICKS_BY_DATA:
        node.numbers["indices"] = s.opaque([COMPUTED])
    if op.action == "tload" and node.globals and node.tiles:
        s.filled_from[node.tiles[0].operand] = node.globals[0].view
    if op.action in TAKES_ID:
        with suppress(InputError):
            id, ids = sync_id(inst), id_range(inst.name, s.target)
            node.numbers["id"] = s[id] if isinstance(id, Value) else id
            s.require(inst, x.within(node.numbers["id"], 0, ids[-1]))


def _moved(node: OpNode, view: SymbolicView) -> tuple[Expr, ...]:
    """A load or a store moves no more than the valid shape of its tile."""
    if node.action not in ("tload", "tstore") or not node.tiles or len(view.shape) != 2:
        return view.shape
    operand, _, tile, _ = node.tiles[0]
    assert isinstance(operand.type, t.Tile)
    if any(x.bounds(count)[0] > whole for count, whole in zip(view.shape, operand.type.shape, strict=True)):
        return view.shape
    return x.minimum(view.shape[0], tile.rows), x.minimum(view.shape[1], tile.cols)


def _element(s: SymbolicState, address: Expr, type: t.Type, is_direct: bool) -> Expr | None:
    """What global memory holds. A read that is not direct may see something else, such as a tile's later contents."""
    position = buffer_at(address)
    if position is None or position >= len(s.model.arguments) or not isinstance(type, t.Scalar):
        return None
    index = x.floordiv(x.sub(address, address_of(position)), type.size)
    is_fixed = is_direct and s.written is not None and position not in s.written
    contents, given = s.model.arguments[position], s.given.get(position)
    if isinstance(contents, x.Variable) and contents.role == "contents" and contents.type == type:
        if type.is_float and type.name not in FLOAT_SORTS:
            return None
        return x.load(contents, index, 0 if is_fixed else s.opaque([COMPUTED]))
    if not is_fixed or given is None or type.is_float or given.itemsize != type.size or not given.size:
        return None
    numbers = given.reshape(-1).view(f"{'u' if type.is_unsigned else 'i'}{type.size}")
    if x.is_constant(index) and 0 <= index < len(numbers):
        return wrap(int(numbers[index]), type)
    if len(numbers) <= _MAX_TABLE:
        return x.choice(x.within(index, 0, len(numbers) - 1), lookup(numbers.tolist(), index), 0)
    return s.opaque([index], type, (min(int(numbers.min()), 0), max(int(numbers.max()), 0)))


def _load(s: SymbolicState, inst: Inst) -> Expr | None:
    pointer = _as(t.Pointer, inst["ptr"].type)
    _need(pointer.space == "gm")
    address = x.add(s[inst["ptr"]], x.mul(s[inst["offset"]], pointer.element.size))
    return _element(s, address, inst.result.type, is_direct=True)


def _tile_element(s: SymbolicState, inst: Inst) -> Expr | None:
    view, type = s.filled_from.get(inst["src"]), inst["src"].type
    if view is None or not isinstance(type, t.Tile):
        return None
    offset = s[inst["offset"]]
    row_stride = view.strides[-2] if view.strides[1:] else type.cols
    index = x.add(x.mul(x.floordiv(offset, type.cols), row_stride), x.mod(offset, type.cols))
    address = x.add(view.start(type.element.size), x.mul(index, type.element.size))
    return _element(s, address, inst.result.type, is_direct=False)


# Scalars


def _constant(s: SymbolicState, inst: Inst) -> Meaning | None:
    value, type = inst.attrs["value"], inst.result.type
    return as_type(value, type) if isinstance(type, t.Scalar) and isinstance(value, int | float) else None


def _scalar(s: SymbolicState, inst: Inst) -> Meaning | None:
    op = OPS[inst.name] if OPS[inst.name].action == "scalar" else OPS["arith.bitcast"]
    operands = s.all(inst.operands)
    if op.compute == "select":
        return s.merged(inst.result, *operands)
    if op.compute == "cast" and isinstance(inst.result.type, t.Pointer):
        return operands[0]
    result = scalar_result(op, inst, operands)
    if result is not None and op.compute in INTEGER and INTEGER[op.compute].divides:
        s.require(inst, x.differs(operands[-1], 0), halts=True)
    return result


def _declare_aggregate(s: SymbolicState, inst: Inst) -> Meaning:
    """A struct or a long array is one term, which only tells what its elements depend on."""
    type = inst.result.type
    return (0,) * type.count if isinstance(type, t.Array | t.EventIds) and is_followed_array(type) else 0


def _flat_index(s: SymbolicState, inst: Inst) -> Expr:
    type, indices = inst["array"].type, s.all(inst.all("indices"))
    assert isinstance(type, t.Array | t.EventIds)
    shape = type.shape if isinstance(type, t.Array) else (type.count,)
    _need(len(shape) == len(indices) and type.count)
    s.require(inst, x.all_of(x.within(i, 0, n - 1) for i, n in zip(indices, shape, strict=True)), halts=True)
    return x.weighted((index, prod(shape[axis + 1 :])) for axis, index in enumerate(indices))


def _array_get(s: SymbolicState, inst: Inst) -> Expr | None:
    index, elements = _flat_index(s, inst), s[inst["array"]]
    return lookup(elements, index) if isinstance(elements, tuple) and inst["array"] not in s.shared else None


def _array_set(s: SymbolicState, inst: Inst) -> None:
    index, elements, value = _flat_index(s, inst), s[inst["array"]], s[inst["value"]]
    if isinstance(elements, tuple):
        s.define(inst["array"], tuple(x.choice(x.equals(index, at), value, old) for at, old in enumerate(elements)))
    else:
        s.define(inst["array"], s.opaque([elements, index, value]))


def _struct_set(s: SymbolicState, inst: Inst) -> None:
    s.define(inst["struct"], s.opaque([*leaves(s.all(inst.operands))]))


def _assert(s: SymbolicState, inst: Inst) -> None:
    s.require(inst, x.differs(s[inst["condition"]], 0), halts=True)


def _trap(s: SymbolicState, inst: Inst) -> None:
    s.require(inst, x.negated(s.guard), halts=True)


# Pointers and views


def _addptr(s: SymbolicState, inst: Inst) -> Expr:
    type = _as(t.Pointer, inst.result.type)
    return x.add(s[inst["ptr"]], x.mul(s[inst["offset"]], type.element.size))


def _castptr(s: SymbolicState, inst: Inst) -> Expr | None:
    source, type = s[inst["src"]], inst["src"].type
    _need(isinstance(inst.result.type, t.Pointer | t.Scalar))
    if isinstance(type, t.View):
        return source.start(type.element.size)
    return None if isinstance(source, tuple) else source


def _make_tensor_view(s: SymbolicState, inst: Inst) -> SymbolicView:
    type, shape, strides = _as(t.View, inst.result.type), s.all(inst.all("shape")), s.all(inst.all("strides"))
    _need(len(shape) == len(strides) and not isinstance(s[inst["ptr"]], tuple))
    view = SymbolicView.whole(s[inst["ptr"]], shape, strides)
    s.model.views.append((view, type.element.size))
    return view


def _partition_view(s: SymbolicState, inst: Inst) -> SymbolicView:
    source = _as(SymbolicView, s[inst["source"]])
    offsets, sizes = s.all(inst.all("offsets")), s.all(inst.all("sizes"))
    _need(len(offsets) == len(sizes) == len(source.strides))
    return source._replace(offsets=tuple(map(x.add, source.offsets, offsets)), shape=sizes)


def _view_property(s: SymbolicState, inst: Inst) -> Expr | None:
    view = s[inst["view"]]
    numbers = view.shape if OPS[inst.name].compute == "dim" else view.strides
    return lookup(numbers, s[inst["axis"]]) if numbers else None


# Tiles


def _valid(s: SymbolicState, inst: Inst, type: t.Tile) -> list[Expr]:
    """An operand wins over the type. An extent that neither gives is the whole one."""
    roles = zip(("valid_row", "valid_col"), type.valid, type.shape, strict=True)
    return [s[inst[role]] if role in inst.roles else whole if own is None else own for role, own, whole in roles]


def _clamped(s: SymbolicState, inst: Inst, type: t.Tile, valid: list[Expr]) -> list[Expr]:
    pairs = list(zip(valid, type.shape, strict=True))
    fits = x.all_of(x.within(count, 0, whole) for count, whole in pairs)
    s.require(inst, fits, full=x.all_of(x.equals(count, whole) for count, whole in pairs))
    return [x.maximum(x.minimum(count, whole), 0) for count, whole in pairs]


def _placed(s: SymbolicState, inst: Inst, type: t.Tile, address: Expr) -> Expr:
    if space := s.target.spaces.get(type.space):
        s.require(inst, x.within(address, 0, space.size - type.size))
        s.require(inst, x.equals(x.mod(address, space.alignment), 0))
    return address


def _alloc_tile(s: SymbolicState, inst: Inst) -> SymbolicTile:
    declared = inst.result.type
    type, count = (declared.tile, declared.count) if isinstance(declared, t.MultiTile) else (_as(t.Tile, declared), 1)
    if "addr" in inst.roles:
        address = _placed(s, inst, type, s[inst["addr"]])
    else:
        size = type.stored_size + (count - 1) * slot_bytes(type, s.target)
        address = s.executable.table.storage.private(inst.result, size)
    return SymbolicTile(address, type.stored_size, 0, 0, *_clamped(s, inst, type, _valid(s, inst, type)))


def _tile(s: SymbolicState, value: Value) -> SymbolicTile:
    return _as(SymbolicTile, s[value])


def _multi_tile_get(s: SymbolicState, inst: Inst) -> SymbolicTile:
    type, first, slot = _as(t.MultiTile, inst["source"].type), _tile(s, inst["source"]), s[inst["slot"]]
    s.require(inst, x.within(slot, 0, type.count - 1))
    offset = x.mul(x.mod(slot, max(type.count, 1)), slot_bytes(type.tile, s.target))
    return first._replace(address=x.add(first.address, offset))


def _subview(s: SymbolicState, inst: Inst) -> SymbolicTile:
    type, parent, offsets = _as(t.Tile, inst.result.type), _tile(s, inst["source"]), s.all(inst.all("offsets"))
    whole, sizes = _as(t.Tile, inst["source"].type), inst.attrs["sizes"]
    _need(isinstance(sizes, list) and len(offsets) == len(sizes) == 2)
    valid = _valid(s, inst, type)
    if "valid_row" not in inst.roles:
        valid = [x.minimum(count, int(size)) for count, size in zip(valid, sizes, strict=True)]
    rows, cols = _clamped(s, inst, type, valid)
    room = x.sub(whole.rows, rows), x.sub(whole.cols, cols)
    if (fits := x.all_of(map(x.within, offsets, (0, 0), room))) != 1:
        s.nodes.append(Requirement(*s.place(inst), fits, is_subview=True))
    return parent._replace(row=x.add(parent.row, offsets[0]), col=x.add(parent.col, offsets[1]), rows=rows, cols=cols)


def _retype(s: SymbolicState, inst: Inst) -> Meaning | None:
    type, before = inst.result.type, inst["src"].type
    if not isinstance(type, t.Tile) or not isinstance(before, t.Tile):
        return _scalar(s, inst)
    source = _tile(s, inst["src"])
    inherited = (source.rows, source.cols) if type.shape == before.shape else type.shape
    rows, cols = (kept if own is None else own for own, kept in zip(type.valid, inherited, strict=True))
    if (source.row, source.col) != (0, 0):  # it starts somewhere in its parent
        return SymbolicTile(source.address, source.size, s.opaque(source), s.opaque(source), rows, cols)
    return SymbolicTile(source.address, x.maximum(source.size, type.stored_size), 0, 0, rows, cols)


def _set_validshape(s: SymbolicState, inst: Inst) -> None:
    tile, type = _tile(s, inst["tile"]), _as(t.Tile, inst["tile"].type)
    rows, cols = _clamped(s, inst, type, _valid(s, inst, type))
    s.define(inst["tile"], tile._replace(rows=rows, cols=cols))


def _tassign(s: SymbolicState, inst: Inst) -> SymbolicTile:
    tile, type = _tile(s, inst["tile"]), _as(t.Tile, inst["tile"].type)
    moved = tile._replace(address=_placed(s, inst, type, s[inst["addr"]]), size=type.stored_size, row=0, col=0)
    s.define(inst["tile"], moved)
    return moved


def _get_validshape(s: SymbolicState, inst: Inst) -> None:
    tile = _tile(s, inst["src"])
    for value, count in zip(inst.results, (tile.rows, tile.cols), strict=False):
        s.define(value, count)


_HANDLERS: dict[str, Handler] = {
    "constant": _constant,
    "scalar": _scalar,
    "launch_value": lambda s, inst: s.launch.get(OPS[inst.name].compute),
    "load": _load,
    "tgetval": _tile_element,
    "declare_aggregate": _declare_aggregate,
    "array_get": _array_get,
    "array_set": _array_set,
    "struct_set": _struct_set,
    "assert": _assert,
    "trap": _trap,
    "ptolab.halt": _trap,
    "copy_tile_descriptor": lambda s, inst: s[inst["src"]],
    "addptr": _addptr,
    "castptr": _castptr,
    "make_tensor_view": _make_tensor_view,
    "partition_view": _partition_view,
    "view_property": _view_property,
    "alloc_tile": _alloc_tile,
    "declare_tile": _alloc_tile,
    "alloc_multi_tile": _alloc_tile,
    "multi_tile_get": _multi_tile_get,
    "subview": _subview,
    "retype": _retype,
    "set_validshape": _set_validshape,
    "tassign": _tassign,
    "get_validshape": _get_validshape,
    "valid_extent": lambda s, inst: getattr(_tile(s, inst["src"]), OPS[inst.name].compute),
}
