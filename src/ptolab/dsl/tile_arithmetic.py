"""Arithmetic on tiles and numbers, with NumPy's rules for repeating a row or a column."""

from __future__ import annotations

from ptolab.dsl.places import misuse
from ptolab.dsl.rows import issue
from ptolab.dsl.scalars import (
    Number,
    cast,
)
from ptolab.dsl.tile_buffer import AnyTile, TileBuffer
from ptolab.dsl.tile_layouts import (
    by_columns,
    by_rows,
    fill,
    held_shape,
    is_column_major,
    issue_elementwise,
    transposed_by_rows,
    unit_axes,
)
from ptolab.dsl.trace import current


def with_number(name: str, tile: AnyTile, number: Number, dst: AnyTile, reflected: bool = False) -> AnyTile:
    if name == "sub" and reflected:
        return with_number("add", with_number("mul", tile, -1, dst), number, dst)
    if name == "sub" and not tile.type.element.is_float and not tile.type.element.is_unsigned:
        # On A2/A3 `tsubs` negates its number as an f32, which rounds a large integer.
        name, number = "add", -cast(number, tile.dtype)
    lhs, rhs = (number, tile) if reflected and name == "div" else (tile, number)
    issue_elementwise(f"pto.t{name}s", {"src0": lhs, "src1": rhs, "dst": dst})
    return dst


def repeated_axes(tile: TileBuffer, other: TileBuffer) -> tuple[bool, bool]:
    """Whether the tile's one row, and its one column, must be repeated to match the other."""
    (one_row, one_col), (other_row, other_col) = unit_axes(tile), unit_axes(other)
    return one_row and not other_row, one_col and not other_col


def expanded(tile: AnyTile, other: AnyTile) -> AnyTile:
    """A row, a column or one element, repeated to match the other tile."""
    down, across = repeated_axes(tile, other)
    tall, wide = other if down else tile, other if across else tile
    valid, shape = (tall.extents()[0], wide.extents()[1]), (held_shape(tall)[0], held_shape(wide)[1])
    result = tile.fitted(valid, shape, tile.type.element, "vec", "nd")
    current().incidental(result.value, "repeated")
    if all(unit_axes(tile)):
        return fill(result, tile.element_at((0, 0)))
    issue("pto.tcolexpand" if down else "pto.trowexpand", {"src": by_rows(tile) if down else tile, "dst": result})
    return result


def combine(name: str, lhs: AnyTile, rhs: AnyTile, dst: AnyTile | None) -> AnyTile:
    """As in NumPy, an operand of one column or one row is repeated."""
    if dst is None and any(repeated_axes(lhs, rhs)):
        if name in ("add", "mul") and not any(repeated_axes(rhs, lhs)):
            lhs, rhs = rhs, lhs
        else:
            lhs = expanded(lhs, rhs)
    down, across = repeated_axes(rhs, lhs)
    dst = lhs.like() if dst is None else dst
    if not (down or across):
        issue_elementwise(f"pto.t{name}", {"src0": lhs, "src1": rhs, "dst": dst})
    elif name == "pow":
        raise misuse("`**` takes a number, or a tile of the same shape")
    elif all(unit_axes(rhs)):
        with_number(name, lhs, rhs.element_at((0, 0)), dst)
    elif is_column_major(dst):
        full = transposed_by_rows(lhs)
        combine(name, full, transposed_by_rows(rhs), full if dst is lhs else transposed_by_rows(dst))
    elif across:
        issue(f"pto.trowexpand{name}", {"src0": lhs, "src1": by_columns(rhs), "dst": dst})
    else:
        issue(f"pto.tcolexpand{name}", {"src0": lhs, "src1": by_rows(rhs), "dst": dst})
    return dst
