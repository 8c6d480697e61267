"""What makes a pointer, a view or a tile well formed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from ptolab.ir import types as t
from ptolab.ops import rules as r
from ptolab.ops.definition import OpView, Pointed, Rule
from ptolab.target import Target

MAX_RANK = 5  # of pto-isa's GlobalTensor
MAX_SLOTS = 16  # of an alloc_multi_tile, as in ptoas
VALID_ROLES = ("valid_row", "valid_col")


def block_shape(tile: t.Tile) -> tuple[int, int]:
    """The rows and columns of one fractal block; 1x1 for a tile that has none."""
    if tile.slayout == "none_box":
        return 1, 1
    across = r.BLOCK_BYTES // tile.element.size
    return {1024: (16, 16), 32: (16, 2)}.get(
        tile.fractal, (16, across) if tile.slayout == "row_major" else (across, 16)
    )


@cache
def as_placed(tile: t.Tile, target: Target) -> t.Tile:
    """Each target has its own order of blocks in L0A, whatever the type says."""
    return replace(tile, blayout="col_major" if target.is_a5 else "row_major") if tile.space == "left" else tile


def slot_bytes(tile: t.Tile, target: Target) -> int:
    """How far apart the slots of an `alloc_multi_tile` lie."""
    return r.round_up(tile.size, target.spaces[tile.space].alignment if tile.space in target.spaces else 1)


def allocated_bytes(type: t.Tile | t.MultiTile, target: Target) -> int:
    if isinstance(type, t.Tile):
        return type.stored_size
    return slot_bytes(type.tile, target) * (type.count - 1) + type.tile.stored_size


def type_faults(tile: t.Tile) -> Iterator[str]:
    """What no op can use."""
    if tile.space == "gm":
        yield "a tile must be in a local buffer, not in gm"
    if 0 in tile.shape:
        yield f"a tile cannot be {r.dims(tile.shape)}; for an empty one, give it a valid shape of 0"
    if any((part or 0) > whole for part, whole in zip(tile.valid, tile.shape, strict=True)):
        yield f"a {r.dims(tile.shape)} tile cannot be valid over {r.dims(tile.valid)}"
    if tile.fractal not in (32, 512, 1024):
        yield f"fractal must be 32, 512 or 1024, not {tile.fractal}"
    if tile.element.bits < 8 or tile.element == t.INDEX:
        yield f"a tile cannot hold {tile.element}"


def _made_tile(use: OpView) -> t.Tile:
    made = use.inst.result.type
    tile = made.tile if isinstance(made, t.MultiTile) else made
    assert isinstance(tile, t.Tile)
    return tile


def _whole_blocks(use: OpView) -> Iterator[str]:
    tile = _made_tile(use)
    yield from type_faults(tile)
    if tile.slayout == "none_box":
        what, count = ("row", tile.cols) if tile.blayout == "row_major" else ("column", tile.rows)
        unit = r.BLOCK_BYTES // 2 if r.is_one_of(tile.element, r.FP4) else r.BLOCK_BYTES
        if (size := count * tile.element.size) % unit:
            yield (
                f"each {what} of a {tile.blayout} tile must be a multiple of {unit} bytes, not {size}; "
                f"give it {r.round_up(size, unit) // tile.element.size} elements and a smaller valid shape"
            )
        return
    rows, cols = block_shape(tile)
    ragged = tile.space == "vec" or tile.fractal == 32 or tile.rows == 1
    if tile.cols % cols or (tile.rows % rows and not ragged):
        yield f"a {r.dims(tile.shape)} tile is not a whole number of its {rows}x{cols} fractal blocks"


def _aligned(use: OpView) -> Iterator[str]:
    address = r.constant(use, "addr")
    if address is not None and (address < 0 or address % r.BLOCK_BYTES):
        yield f"the address must be a multiple of {r.BLOCK_BYTES} and not negative, but is {address}"


def _valid_operands(use: OpView) -> Iterator[str]:
    for role, extent in zip(VALID_ROLES, _made_tile(use).valid, strict=True):
        if extent is None and role not in use:
            yield f"the type leaves a valid extent open (?), so it needs `{role} = ...`"
        if extent is not None and role in use:
            yield f"the type fixes a valid extent at {extent}, so it takes no {role}"


def _valid_fits(role: str) -> Rule:
    def rule(use: OpView) -> Iterator[str]:
        tile = use.tile(role) if role else _made_tile(use)
        for name, limit in zip(VALID_ROLES, tile.shape, strict=True):
            if not 0 <= (extent := r.constant(use, name) or 0) <= limit:
                yield f"{name} must be from 0 to {limit}, not {extent}"

    return rule


def _slots(use: OpView) -> Iterator[str]:
    made = use.inst.result.type
    assert isinstance(made, t.MultiTile)
    if not 2 <= made.count <= MAX_SLOTS:
        yield Pointed(f"count must be from 2 to {MAX_SLOTS}, not {made.count}", "!pto.multi_tile_buf")
    if made.tile.compact == 2:
        yield "slots cannot have spare rows (compact=2); allocate such tiles one by one"
    if "pto.multi_buffer_addrs" in use.inst.attrs:
        yield "pto.multi_buffer_addrs is internal to ptoas; give the first slot's address with `addr = ...`"


def _slot(use: OpView) -> Iterator[str]:
    tiles, slot = use.inst["source"].type, r.constant(use, "slot") or 0
    assert isinstance(tiles, t.MultiTile)
    if use.inst.result.type != tiles.tile:
        yield f"the result must be {tiles.tile}, like the slots"
    if not 0 <= slot < tiles.count:
        yield f"{use.inst['source']} has slots 0 to {tiles.count - 1}, so there is no slot {slot}"


def _made_view(use: OpView) -> t.View:
    return use.view(use.inst.result)


def _tensor_view(use: OpView) -> Iterator[str]:
    view = _made_view(use)
    rank = len(view.shape)
    if view.element != use.element("ptr"):
        yield f"{r.named(use, 'ptr')} points to {use.element('ptr')}, but the view holds {view.element}"
    if not len(use.inst.all("shape")) == len(use.inst.all("strides")) == rank:
        yield f"a view of rank {rank} needs {rank} extents and {rank} strides"
    if rank > MAX_RANK:
        yield f"a view can have at most {MAX_RANK} axes, not {rank}"
    if (use.attr("layout") or view.layout) == "nz" and rank != MAX_RANK:
        yield f"a view with layout nz must have {MAX_RANK} axes, not {rank}"


def _partition(use: OpView) -> Iterator[str]:
    source, view = use.view("source"), _made_view(use)
    offsets, sizes = use.inst.all("offsets"), use.inst.all("sizes")
    if view.element != source.element:
        yield f"{r.named(use, 'source')} holds {source.element}, but the result holds {view.element}"
    if not len(offsets) == len(sizes) == len(source.shape):
        yield f"{r.named(use, 'source')} has {len(source.shape)} axes, and each needs an offset and a size"
    if len(view.shape) > MAX_RANK:
        yield f"a view can have at most {MAX_RANK} axes, not {len(view.shape)}"
    for axis, (offset, extent, limit) in enumerate(zip(offsets, sizes, source.shape, strict=True)):
        start, size = r.constant(use, offset), r.constant(use, extent)
        if (start or 0) < 0 or (size is not None and size <= 0):
            yield f"on axis {axis}, the offset must not be negative and the size must be above 0"
        if len(view.shape) == len(sizes) and r.differ((size,), (view.shape[axis],)):
            yield f"the size on axis {axis} is {size}, but the result type says {view.shape[axis]}"
        if limit is not None and size is not None and (start or 0) + size > limit:
            yield f"on axis {axis} it ends at {(start or 0) + size}, past the {limit} of {r.named(use, 'source')}"


def _subview(use: OpView) -> Iterator[str]:
    source, tile = use.tile("source"), _made_tile(use)
    offsets = [r.constant(use, offset) or 0 for offset in use.inst.all("offsets")]
    if len(offsets) != 2 or use.inst.attrs["sizes"] != list(tile.shape):
        yield f"it needs two offsets, and sizes that match the {r.dims(tile.shape)} of its result"
    for what in ("space", "element", "blayout", "slayout", "fractal", "pad", "compact"):
        if getattr(tile, what) != getattr(source, what):
            yield f"the result must keep the {what} of its source, {getattr(source, what)}, not {getattr(tile, what)}"
    for role, declared, offset, size, unit in zip(
        VALID_ROLES, tile.valid, offsets, tile.shape, block_shape(source), strict=True
    ):
        if offset < 0 or offset % unit or size % unit:
            yield f"offsets must not be negative, and the window must be whole {r.dims(block_shape(source))} blocks"
        given = r.constant(use, role) if role in use else size if declared is None else declared
        if given != declared:
            yield f"{role} is {r.dims((given,))}, but the result type says {r.dims((declared,))}"


def _retype(use: OpView) -> Iterator[str]:
    source, tile = use.inst["src"].type, use.inst.result.type
    if not isinstance(source, t.Tile) or not isinstance(tile, t.Tile):
        if not (isinstance(source, t.Scalar) and isinstance(tile, t.Scalar) and source.bits == tile.bits):
            yield f"{source} cannot be read as {tile}"
    elif tile.space != source.space:
        yield f"the result must stay in {source.space}, not move to {tile.space}"
    elif use.inst.name == "pto.bitcast":
        if tile.element == source.element or replace(tile, element=source.element) != source:
            yield "it changes the element type and nothing else; pto.treshape changes the shape and layout"
        if tile.size > source.size:
            yield f"the result needs {tile.size} bytes, but {r.named(use, 'src')} has {source.size}"
    elif (size := tile.rows * tile.cols * tile.element.size) != source.rows * source.cols * source.element.size:
        yield f"the result has {size} bytes, but {r.named(use, 'src')} has {source.size}"
    elif (tile.slayout == "none_box") != (source.slayout == "none_box"):
        yield "a tile of fractal blocks and a plain one cannot be reshaped into each other"


def _pointer_cast(use: OpView) -> Iterator[str]:
    types = use.inst["src"].type, use.inst.result.type
    spaces = [type.space for type in types if isinstance(type, t.Pointer)]
    if not spaces or any(not isinstance(type, t.Pointer | t.Scalar) for type in types):
        yield "it casts between two pointers, or between a pointer and an integer"
    if spaces[0] != spaces[-1]:
        yield f"a pointer into {spaces[0]} cannot become one into {spaces[-1]}"


_PLACED = (_whole_blocks, _aligned, _valid_operands)

ADD_POINTER = (r.gives(lambda use: use.inst["ptr"].type),)
CAST_POINTER = (_pointer_cast,)
TENSOR_VIEW = (r.gives_a(t.View), _tensor_view)
PARTITION = (r.gives_a(t.View), _partition)
ALLOC = (r.gives_a(t.Tile), *_PLACED)
ALLOC_MANY = (r.gives_a(t.MultiTile), *_PLACED, _slots)
SLOT = (_slot,)
ASSIGN = (r.gives(lambda use: use.inst["tile"].type), _aligned)
SUBVIEW = (r.gives_a(t.Tile), _valid_fits(""), _subview)
RETYPE = (_retype,)
SET_VALID = (
    r.require(lambda use: None in use.tile("tile").valid, "the tile's type must leave its valid shape open (?x?)"),
    _valid_fits("tile"),
)
SCALE_ADDRESS = (r.only_a5, r.in_space("src", "left right"), r.in_space("dst", "scaling"))
