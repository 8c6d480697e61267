"""`tdump`, which writes a tile to global memory behind a header that describes it."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import types as t
from ptolab.ops import rules as r
from ptolab.ops.definition import VIEW, Op, OpView, always, reads, writes
from ptolab.target import Pipe

# The format is that of ptoas's `LowerPTOTensorDump.cpp`.
HEADER_BYTES = 64
_MAGIC, _VERSION = 0x30445450, 1  # "PTD0"
_TYPE_CODES = {"f16": 1, "bf16": 2, "f32": 3, "i8": 4, "i16": 5, "i32": 6, "i64": 7}


def header(tile: t.Tile) -> list[int]:
    """Its 32-bit words. A valid extent that the type leaves open is -1."""
    code = _TYPE_CODES[tile.element.name.lstrip("su")]
    valid = [-1 if extent is None else extent for extent in tile.valid]
    words = [_MAGIC, _VERSION, tile.element.size, code, len(tile.shape), *tile.shape, *valid, HEADER_BYTES]
    return words + [0] * (HEADER_BYTES // 4 - len(words))


def _fits(use: OpView) -> Iterator[str]:
    tile, view = use.tile("src"), use.view("dst")
    if tile.element.name.lstrip("su") not in _TYPE_CODES:
        yield f"it dumps {r.either(list(_TYPE_CODES))}, not {tile.element}"
    if len(view.shape) < 2 or r.differ(view.shape, (1,) * (len(view.shape) - 2) + tile.valid):
        yield f"{r.named(use, 'dst')} must have the valid shape of src, {r.dims(tile.valid)}, not {r.dims(view.shape)}"


def _no_call(use: OpView) -> str:
    raise use.inst.error("pto.tdump: pto-isa has no such call, so it cannot be written as C++; use pto.tstore")


ROWS = (
    Op(
        "tdump",
        [reads("src"), writes(kinds=VIEW)],
        pipe=always(Pipe.MTE3),
        rules=[r.in_space("src"), r.layout("src", "ND"), r.same_element("src dst"), _fits],
        cpp=_no_call,
    ),
)
