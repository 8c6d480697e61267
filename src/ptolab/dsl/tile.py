"""`pto.tile`: every tile op of the op table, under PTODSL's names. `tile.pyi` lists them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ptolab.dsl import table
from ptolab.dsl.scalars import DType
from ptolab.dsl.tensors import load_tile as load
from ptolab.dsl.tensors import store_tile as store
from ptolab.dsl.tiles import Tile

_OPS = table.tile_ops()
__all__ = ["load", "reshape", "store"]


def reshape(src: Tile, *, shape: Sequence[int], dtype: DType | None = None, blayout: str | None = None) -> Tile:
    """`pto.treshape`: the same bytes with another shape."""
    return src.reshape(shape, dtype, blayout)


def __getattr__(name: str) -> Callable[..., Any]:
    return table.lookup(globals(), _OPS, name)


def __dir__() -> list[str]:
    return [*__all__, *_OPS]
