"""`pto.alloc_tile` and `pto.alloc_tiles`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ptolab.dsl.choices import choose
from ptolab.dsl.places import misuse
from ptolab.dsl.scalars import DType, Index, as_index
from ptolab.dsl.tile_buffer import allocated
from ptolab.dsl.tile_types import pair, tile_type, with_compact, with_valid
from ptolab.dsl.tiles import Tile
from ptolab.dsl.trace import Traced, current, describe
from ptolab.ir import Value
from ptolab.ir import types as t


class Tiles(Traced):
    """Several tiles of one type, of which a run-time index picks one."""

    def __init__(self, value: Value, rank: int) -> None:
        self._bind(value)
        assert isinstance(value.type, t.MultiTile)
        self._type = value.type
        self._rank = rank

    def __len__(self) -> int:
        return self._type.count

    def __getitem__(self, slot: Index) -> Tile:
        operands = {"source": self.operand(), "slot": as_index(slot)}
        inst = current().emit("pto.multi_tile_get", operands, None, [self._type.tile], f"{self.value.name}_slot")
        return Tile(inst.result, self._rank)

    def __iter__(self) -> Iterator[Tile]:
        return (self[slot] for slot in range(len(self)))


def alloc_tile(
    shape: Sequence[int],
    dtype: DType,
    memory_space: str = "ub",
    *,
    valid_shape: Sequence[Index] | None = None,
    blayout: str | None = None,
    slayout: str | None = None,
    fractal_size: int | None = None,
    pad: str = "null",
    compact: bool | str | None = None,
    addr: Index | None = None,
) -> Tile:
    """A tile with undefined contents. Left out, its layout is the usual one in its buffer, and `compile` places it.

    A tile in `left`, `right` or `acc` is compact if its valid shape needs that, unless `compact` says otherwise.
    """
    type = tile_type(shape, dtype, memory_space, blayout, slayout)
    type = replace(type, fractal=fractal_size or type.fractal, pad=choose(pad, t.PADS, "pad"))
    valid = type.shape if valid_shape is None else pair(valid_shape, "valid_shape")
    return Tile(allocated(with_compact(with_valid(type, valid), compact), valid, addr), len(shape))


def alloc_tiles(
    count: int,
    shape: Sequence[int],
    dtype: DType,
    memory_space: str = "ub",
    *,
    valid_shape: Sequence[Index] | None = None,
    blayout: str | None = None,
    slayout: str | None = None,
    compact: bool | None = None,
    addr: Index | None = None,
) -> Tiles:
    """`count` tiles for multi-buffering: `tiles[i % count]` picks one at run time."""
    type = tile_type(shape, dtype, memory_space, blayout, slayout)
    valid = type.shape if valid_shape is None else pair(valid_shape, "valid_shape")
    if not isinstance(count, int) or count < 2:
        raise misuse(f"count must be a Python int of at least 2, not {describe(count)}")
    return Tiles(allocated(with_compact(with_valid(type, valid), compact), valid, addr, count), len(shape))
