"""Tiles: declaring them, placing them, and looking at their bytes in other ways."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ptolab.emit import conv, scalars
from ptolab.emit.writer import CppWriter, Term, plus, times
from ptolab.ir import Function, Value
from ptolab.ir import types as t
from ptolab.ops import OPS, OpView
from ptolab.ops.descriptor_rules import VALID_ROLES, block_shape, slot_bytes
from ptolab.ops.kinds import action_of, is_bitcast, is_plain_move
from ptolab.ops.rules import BLOCK_BYTES, has_layout
from ptolab.ops.views import packed_axis


def moving_tiles(function: Function) -> set[Value]:
    """The tiles that some op puts at another address."""
    moved = set()
    for inst in function.walk():
        if (op := OPS.get(inst.name)) and op.rebinds and op.action != "set_validshape":
            moved.add(inst[op.rebinds])
    return moved


def tile_of(w: CppWriter, value: Value) -> t.Tile:
    assert isinstance(value.type, t.Tile)
    return w.tiles.get(value) or w.placed(value.type)


def _in_library_units(tile: t.Tile, extents: Sequence[Term]) -> list[Term]:
    return [times(extent, 2) if axis == packed_axis(tile) else extent for axis, extent in enumerate(extents)]


def _given_valid(w: CppWriter, holder: OpView, whole: Sequence[Term]) -> list[Term]:
    given = (holder.inst.get(role) for role in VALID_ROLES)
    return [w.operand(value) if value else extent for value, extent in zip(given, whole, strict=True)]


def _valid_of(w: CppWriter, value: Value) -> list[Term]:
    tile, name = tile_of(w, value), w.names[value]
    halved = [" / 2" if axis == packed_axis(tile) else "" for axis in range(2)]
    asked = f"{name}.GetValidRow(){halved[0]}", f"{name}.GetValidCol(){halved[1]}"
    return [text if extent is None else extent for extent, text in zip(tile.valid, asked, strict=True)]


def declare(w: CppWriter, value: Value, tile: t.Tile, valid: Sequence[Term], placing: str = "") -> str:
    """`placing` is a statement in which `{}` stands for the new tile."""
    name = w.bind(value, w.spell(tile))
    w.tiles[value] = w.placed(tile)
    open_extents = [
        str(extent) for extent, fixed in zip(_in_library_units(tile, valid), tile.valid, strict=True) if fixed is None
    ]
    arguments = f"({', '.join(open_extents)})" if open_extents else ""
    declaration = f"{w.types[value]} {name}{arguments};"
    statements = [declaration, placing.replace("{}", name)] if placing else [declaration]
    w.line(*statements, only_for=name)
    return name


def _declare_at(w: CppWriter, value: Value, tile: t.Tile, valid: Sequence[Term], address: Term) -> None:
    w.addresses[value] = address
    declare(w, value, tile, valid, f"TASSIGN({{}}, {_address_text(address)});")


def _address_text(address: Term) -> str:
    return f"{address:#x}" if isinstance(address, int) else address


def _address_of(w: CppWriter, value: Value) -> Term:
    fixed = value in w.addresses and value not in w.moving
    return w.addresses[value] if fixed else f"(uint64_t){w.names[value]}.data()"


def declare_result(w: CppWriter, use: OpView) -> None:
    """A tile with no address yet."""
    tile = use.tile(use.inst.result)
    declare(w, use.inst.result, tile, _given_valid(w, use, tile.shape))


def allocate(w: CppWriter, use: OpView) -> None:
    result = use.inst.result
    if isinstance(result.type, t.ConvTile):
        conv.allocate(w, use)
        return
    if "addr" not in use:
        declare_result(w, use)
        return
    tile = use.tile(result)
    _declare_at(w, result, tile, _given_valid(w, use, tile.shape), w.term(use.inst["addr"]))


def slot(w: CppWriter, use: OpView) -> None:
    maker, tile = use.inst["source"].maker, use.tile(use.inst.result)
    if maker is None or action_of(maker) != "alloc_multi_tile":
        raise use.inst.error(f"{use.inst.name}: {use.inst['source']} must come straight from pto.alloc_multi_tile")
    address = plus(w.term(maker["addr"]), times(w.term(use.inst["slot"]), slot_bytes(tile, w.target)))
    valid = _given_valid(w, OpView(OPS[maker.name], maker, w.target), tile.shape)
    _declare_at(w, use.inst.result, tile, valid, address)


def assign(w: CppWriter, use: OpView) -> None:
    w.line(f"TASSIGN({w.names[use.inst['tile']]}, {_address_text(w.term(use.inst['addr']))});")
    w.share(use.inst.result, use.inst["tile"])


def copy_descriptor(w: CppWriter, use: OpView) -> None:
    source, result = use.inst["src"], use.inst.result
    name = w.bind(result, w.types[source])
    w.tiles[result] = tile_of(w, source)
    w.line(f"{w.types[source]} {name} = {w.names[source]};", only_for=name)


def _strides(tile: t.Tile) -> tuple[int, int]:
    """The elements between a row, or a column, and the next; in a tile of blocks, as averaged over a block."""
    (block_rows, block_cols), spare = block_shape(tile), 1 if tile.compact == 2 else 0
    return (tile.cols + spare, block_rows) if tile.blayout == "row_major" else (block_cols, tile.rows + spare)


def subview(w: CppWriter, use: OpView) -> None:
    """The library has no strides apart from the shape, so a narrower window keeps the shape of its source."""
    inst = use.inst
    source, tile = tile_of(w, inst["source"]), w.placed(use.tile(inst.result))
    offset = plus(*map(times, map(w.term, inst.all("offsets")), _strides(source)))
    address = plus(_address_of(w, inst["source"]), times(offset, tile.element.size))
    if isinstance(address, int) and address % BLOCK_BYTES:
        raise inst.error(f"{inst.name}: it would start at {address:#x}, which is not a multiple of {BLOCK_BYTES} bytes")
    valid = _given_valid(w, use, tile.shape)
    lines, length = tile.shape if tile.blayout == "row_major" else tile.shape[::-1]
    one_line = lines == 1 and tile.slayout == "none_box" and length * tile.element.size % BLOCK_BYTES == 0
    if _strides(tile) != _strides(source) and not one_line:
        tile = replace(tile, rows=source.rows, cols=source.cols)
    _declare_at(w, inst.result, tile, valid, address)


def retype(w: CppWriter, use: OpView) -> None:
    source, result = use.inst["src"], use.inst.result
    if not isinstance(result.type, t.Tile):
        scalars.bit_cast(w, use)
        return
    tile, seen = result.type, tile_of(w, source)
    if is_bitcast(use.inst):
        _declare_at(w, result, replace(seen, element=tile.element), _valid_of(w, source), _address_of(w, source))
    elif seen.shape != use.tile(source).shape:  # TRESHAPE would compare its size with that of the subview's source
        _declare_at(w, result, tile, tile.shape, _address_of(w, source))
    else:
        declare(w, result, tile, tile.shape, f"TRESHAPE({{}}, {w.names[source]});")
        if source in w.addresses and source not in w.moving:
            w.addresses[result] = w.addresses[source]


def set_valid(w: CppWriter, use: OpView) -> None:
    tile = tile_of(w, use.inst["tile"])
    rows, cols = _in_library_units(tile, _given_valid(w, use, tile.shape))
    w.line(f"{w.names[use.inst['tile']]}.SetValidShape({rows}, {cols});")


def get_valid(w: CppWriter, use: OpView) -> None:
    extents = _valid_of(w, use.inst["src"])
    for result, extent in zip(use.inst.results, extents[1:] if use.op.compute == "cols" else extents, strict=False):
        w.define(result, str(extent))


def move(w: CppWriter, use: OpView) -> None:
    """A5 copies within UB by rows only, so tiles that are stored by columns are copied as their transposes."""
    operands = use.inst["dst"], use.inst["src"]
    tiles = [tile_of(w, value) for value in operands]
    if not (is_plain_move(use.inst) and w.target.is_a5 and all(_is_vec_by_columns(tile) for tile in tiles)):
        w.call(use)
        return
    names = []
    for value, tile in zip(operands, tiles, strict=True):
        turned = replace(tile, rows=tile.cols, cols=tile.rows, valid=tile.valid[::-1], blayout="row_major")
        reshaping = f"TRESHAPE({{}}, {w.names[value]});"
        names.append(declare(w, Value(f"{value.name}_rows", turned), turned, _valid_of(w, value)[::-1], reshaping))
    w.line(f"TMOV({', '.join(names)});")


def matmul(w: CppWriter, use: OpView) -> None:
    """TF32 is a mode of the core: bit 46 of its control register turns it on, and bit 47 rounds ties away from zero."""
    mode = use.inst.attrs.get("tf32_mode")
    if not mode:
        w.call(use)
        return
    saved, ties = w.claim("saved_ctrl"), "sbitset1" if mode == "round_away" else "sbitset0"
    w.line(f"const uint64_t {saved} = get_ctrl();", f"set_ctrl({ties}(sbitset1({saved}, 46), 47));")
    w.call(use)
    w.line(f"set_ctrl({saved});")


def _is_vec_by_columns(tile: t.Tile) -> bool:
    return tile.space == "vec" and has_layout(tile, "DN")
