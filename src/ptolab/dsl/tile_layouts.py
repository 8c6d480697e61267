"""Copies, fills and converts tiles in UB, whatever their layouts.

Vector ops work along rows, while reductions give, and broadcasts take, a column-major column.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ptolab.dsl.places import misuse
from ptolab.dsl.rows import issue
from ptolab.dsl.scalars import (
    DTYPES,
    Index,
    Number,
    Scalar,
    index,
)
from ptolab.dsl.tile_buffer import AnyTile, TileBuffer, allocated
from ptolab.dsl.tile_types import padded, with_valid
from ptolab.dsl.trace import current
from ptolab.ir import types as t
from ptolab.ops.rules import BLOCK_BYTES, round_up

_DATA_ROLES = ("src", "src0", "src1", "src2", "dst")
_MULTIPLIABLE = ("f16", "f32", "i16", "i32")  # on A2/A3
_I16 = t.Scalar("i16")


def is_plain(tile: TileBuffer) -> bool:
    return tile.type.space == "vec" and tile.type.slayout == "none_box"


def is_column_major(tile: TileBuffer) -> bool:
    return tile.type.blayout == "col_major" and is_plain(tile)


def unit_axes(tile: TileBuffer) -> tuple[bool, bool]:
    """Whether it is known to have just one valid row, and just one valid column."""
    return 1 in (tile.type.rows, tile.known_valid[0]), 1 in (tile.type.cols, tile.known_valid[1])


def flipped(tile: AnyTile) -> AnyTile:
    """The transpose over the same bytes: a column-major tile seen as a row-major one, or the other way round."""
    if tile.is_strided:
        raise misuse("this part of a tile has gaps, so it cannot be read in the other order; slice the tensor instead")
    blayout = "row_major" if tile.type.blayout == "col_major" else "col_major"
    type = replace(tile.type, rows=tile.type.cols, cols=tile.type.rows, blayout=blayout)
    return reinterpreted(tile, type, tile.extents()[::-1])


def reinterpreted(tile: AnyTile, type: t.Tile, valid: Sequence[Index]) -> AnyTile:
    """The same bytes as another type. `treshape` takes no valid shape, so one that is not static is set afterwards."""
    type = with_valid(type, valid)
    is_static = None not in type.valid
    declared = type if is_static else replace(type, valid=(None, None))
    result = tile.__class__(issue("pto.treshape", {"src": tile}, [declared], tile.value.name).result)
    if not is_static:
        result.valid_shape = valid
        result.known_valid = type.valid
    return result


def incidental(tile: AnyTile, source: AnyTile) -> AnyTile:
    current().incidental(tile.value, f"{source.value.name}_t")
    return tile


def held_shape(tile: TileBuffer) -> tuple[int, int]:
    """The valid shape, with the whole extent where that is not known."""
    return tile.known_valid[0] or tile.type.rows, tile.known_valid[1] or tile.type.cols


def _transpose(src: TileBuffer, dst: TileBuffer) -> None:
    """Both are row-major. ptoas supplies the scratch tile only if the valid shape is static."""
    if src.is_strided:
        src = incidental(copy(src, src.like()), src)
    tmp = None
    if None in src.type.valid:
        tmp = src.scratch((src.type.cols, round_up(src.type.rows, BLOCK_BYTES)), src.type.element)
    issue("pto.ttrans", {"src": src, "tmp": tmp, "dst": dst})


def transposed_by_rows(tile: AnyTile) -> AnyTile:
    """A row-major tile that holds the transpose."""
    if is_column_major(tile):
        return incidental(flipped(tile), tile)
    result = tile.fitted(tile.extents()[::-1], held_shape(tile)[::-1], tile.type.element, "vec", "nd")
    _transpose(tile, result)
    return incidental(result, tile)


def by_rows(tile: AnyTile) -> AnyTile:
    """The tile, or a row-major copy of it."""
    if not is_column_major(tile):
        return tile
    result = tile.fitted(tile.extents(), held_shape(tile), tile.type.element, "vec", "nd")
    _transpose(transposed_by_rows(tile), result)
    return incidental(result, tile)


def by_columns(tile: AnyTile) -> AnyTile:
    """The tile, or a column-major copy of it."""
    if is_column_major(tile) or not is_plain(tile):
        return tile
    result = tile.fitted(tile.extents(), held_shape(tile), tile.type.element, "vec", "dn")
    _transpose(tile, transposed_by_rows(result))
    return incidental(result, tile)


def issue_elementwise(name: str, given: Mapping[str, object]) -> None:
    """The op only ever sees row-major tiles. For a column-major result, it works on the transposes."""
    dst = given["dst"]
    tiles = {role: tile for role in _DATA_ROLES if isinstance(tile := given.get(role), TileBuffer)}
    if isinstance(dst, TileBuffer) and any(map(is_column_major, tiles.values())) and all(map(is_plain, tiles.values())):
        arrange = transposed_by_rows if is_column_major(dst) else by_rows
        distinct = {id(tile): tile for tile in tiles.values()}  # by id, as `==` on tiles is an error
        arranged = {key: arrange(tile) for key, tile in distinct.items()}
        given = {**given, **{role: arranged[id(tile)] for role, tile in tiles.items()}}
    issue(name, given)


def convert(given: Mapping[str, object]) -> None:
    """`tcvt`. ptoas wants both tiles of one shape, but a narrower type may need more padding than the source has."""
    src, dst = given["src"], given["dst"]
    if isinstance(src, TileBuffer) and isinstance(dst, TileBuffer):
        given = {**given, "src": _shaped_like(src, dst)}
    issue_elementwise("pto.tcvt", given)


def _shaped_like(src: AnyTile, dst: TileBuffer) -> AnyTile:
    """A copy of `src` in a tile of the shape of `dst`, if it needs one and can have one."""
    if not is_plain(src) or src.type.blayout != dst.type.blayout:
        return src
    alike = replace(dst.type, element=src.type.element)
    is_packed = any(tile.type.element.name.endswith("x2") for tile in (src, dst))  # two numbers to an element
    fits = all(ours <= theirs for ours, theirs in zip(held_shape(src), alike.shape, strict=True))
    if (src.type.shape != alike.shape or src.is_strided) and padded(alike) == alike and fits and not is_packed:
        return incidental(copy(src, src.__class__(allocated(alike, src.extents()))), src)
    return src


def copy(src: AnyTile, dst: AnyTile) -> AnyTile:
    """On A2/A3 a move within UB takes two tiles of one shape, and writes whole blocks. Others are multiplied by 1."""
    if not (is_plain(src) and is_plain(dst)):
        issue("pto.tmov", {"src": src, "dst": dst})
        return dst
    arrange = transposed_by_rows if is_column_major(dst) else by_rows
    source, dest, element = arrange(src), arrange(dst), dst.type.element
    is_part = source.is_strided or dest.is_strided
    is_subview = dst.value.maker is not None and dst.value.maker.name == "pto.subview"
    spills = held_shape(dest)[1] * element.size % BLOCK_BYTES and is_subview
    suits_move = source.type.shape == dest.type.shape and not is_part and not spills
    can_multiply = src.type.element == element and element.size > 1 and (element.name in _MULTIPLIABLE or not is_part)
    if suits_move or current().target.is_a5 or not can_multiply:
        issue("pto.tmov", {"src": source, "dst": dest})
    elif element.name in _MULTIPLIABLE:
        issue("pto.tmuls", {"src0": source, "src1": 1, "dst": dest})
    else:
        issue("pto.tmuls", {"src0": _as_halfwords(source), "src1": 1, "dst": _as_halfwords(dest)})
    return dst


def _as_halfwords(tile: AnyTile) -> AnyTile:
    """The bytes of a row-major tile, as i16."""
    (rows, cols), parts = tile.extents(), tile.type.element.size // 2
    if parts == 1:
        return incidental(tile.bitcast(DTYPES[_I16]), tile)
    type = replace(tile.type, element=_I16, cols=tile.type.cols * parts)
    return incidental(reinterpreted(tile, type, (rows, cols * parts)), tile)


def fill(tile: AnyTile, value: Number) -> AnyTile:
    """A2/A3 fills one run of elements if the valid columns are static, so a tile with gaps needs a detour."""
    is_on_a3 = is_plain(tile) and not current().target.is_a5
    if is_on_a3 and tile.is_strided:
        return copy(incidental(fill(tile.like(), value), tile), tile)
    dst = transposed_by_rows(tile) if is_column_major(tile) and not tile.is_strided else tile
    if is_on_a3 and dst.type.valid[1] not in (None, dst.type.cols) and not unit_axes(dst)[0]:
        run_time = [extent if isinstance(extent, Scalar) else index(extent) for extent in dst.extents()]
        dst = incidental(reinterpreted(dst, dst.type, run_time), dst)
    issue("pto.texpands", {"scalar": value, "dst": dst})
    return tile
