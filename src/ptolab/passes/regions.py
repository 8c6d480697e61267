"""The bytes behind an operand, as far as the text tells, and whether two accesses can meet."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from math import inf
from typing import NamedTuple

from ptolab.ir import Block, Function, Inst, Value
from ptolab.ir import types as t
from ptolab.ops import OPS, Op, OpView
from ptolab.ops.definition import Rect
from ptolab.ops.descriptor_rules import allocated_bytes, slot_bytes
from ptolab.ops.kinds import action_of
from ptolab.ops.move import is_mx_scale, space_of
from ptolab.ops.rings import Ring
from ptolab.passes.affine import ZERO, Affine, Integers, LoopBounds, differ_as_remainders, distance
from ptolab.passes.aliases import Aliases, parent
from ptolab.target import Target

_PRIVATE_PITCH = 1 << 32  # between the made-up addresses of tiles that have none
_MOST_CHOICES = 16  # a value that may be any of more tiles than this counts as its whole buffer
_MX_SIDE = 1 << 47  # between the made-up addresses of the scales beside L0A and of those beside L0B
_MX_SHIFT = 16  # a scale lies at its factor's address divided by this (pto-isa `GetScaleAddr`)

Span = tuple[Affine, float]  # a start, and a length that is at least the true one


class BufferSlot(NamedTuple):
    """One of the `choices` buffers of an `alloc_multi_tile`."""

    tiles: Value
    number: Value
    choices: int


class ByteRegion(NamedTuple):
    """Bytes that lie within `span`. Two regions with the same `frame` are boxes in one array, given by their `axes`."""

    memory: Hashable  # the name of a local buffer, or the pointer that a global address derives from
    low: float  # bounds that hold in every iteration
    high: float
    span: Span | None = None  # None: it may be anywhere between the bounds
    frame: tuple[Hashable, ...] = ()
    axes: tuple[Span, ...] = ()
    depth: int = 0  # how many of the loops around it move its frame
    slot: BufferSlot | None = None

    @classmethod
    def at(cls, memory: Hashable, start: Affine, length: float) -> ByteRegion:
        low, high = start.bounds()
        return cls(memory, low, high + length, (start, length))

    @property
    def is_static(self) -> bool:
        """Whether it is the same each time that its op runs."""
        spans = (self.span, *self.axes) if self.span else self.axes
        return not self.depth and not any(start.terms for start, _ in spans)

    @property
    def is_local(self) -> bool:
        return isinstance(self.memory, str) and self.memory != "gm"

    def bounds_meet(self, other: ByteRegion) -> bool:
        return self.memory == other.memory and self.low < other.high and other.low < self.high

    def bounds_only(self) -> ByteRegion:
        """The same bounds, with nothing known of where it lies between them."""
        return ByteRegion(self.memory, self.low, self.high)


def may_overlap(earlier: ByteRegion, later: ByteRegion, loop: LoopBounds | None) -> bool:
    """For regions of one memory whose bounds overlap. With a loop, `later` belongs to a later iteration of it."""
    if earlier.span is None or later.span is None:
        return True
    if earlier.slot and later.slot and earlier.slot.tiles is later.slot.tiles and loop is None:
        starts = (Affine(0, region.span[0].terms) for region in (earlier, later) if region.span)
        if differ_as_remainders(*starts):
            return False
    spans = [(earlier.span, later.span)]
    if earlier.frame == later.frame and (loop is None or earlier.depth < loop.depth):
        spans += zip(earlier.axes, later.axes, strict=False)
    for (start, length), (later_start, later_length) in spans:
        least, most = distance(start, later_start, loop)
        if least >= length or most <= -later_length:
            return False
    return True


class _Array(NamedTuple):
    """A window on a strided array. Strides count elements; a tile of fractal blocks has none."""

    whole: ByteRegion  # a region that holds it all
    base: Affine
    itemsize: int
    strides: tuple[Affine, ...] | None
    shape: tuple[float, ...]  # of the array
    axes: tuple[Span, ...]  # of the window
    layout: Hashable = None

    def window(self, offsets: Sequence[Affine], sizes: Sequence[float]) -> _Array:
        axes = ((start.plus(offset), size) for (start, _), offset, size in zip(self.axes, offsets, sizes, strict=True))
        return self._replace(axes=tuple(axes))

    def span(self) -> Span | None:
        if self.strides is None:
            return None
        start, length = self.base, float(self.itemsize)
        for (offset, size), stride in zip(self.axes, self.strides, strict=True):
            if offset == ZERO and size == 1:
                continue
            if stride.terms or stride.constant < 0:
                return None
            start = start.plus(offset, stride.constant * self.itemsize)
            length += (size - 1) * stride.constant * self.itemsize if stride.constant else 0
        return start, length

    def region(self) -> ByteRegion:
        region = self.whole
        if span := self.span():
            exact = ByteRegion.at(region.memory, *span)
            low, high = exact.low, exact.high
            if span[0].terms:  # it moves, so the bounds of the whole may be the tighter ones
                low, high = max(low, region.low), min(high, region.high)
            region = ByteRegion(region.memory, low, high, span, slot=region.slot)
        order = self._nesting()
        if order is None:
            return region
        depth = max(value.depth for value in (self.base, *(self.strides or ())))
        frame = self.base, self.itemsize, self.strides, self.layout, order
        return region._replace(span=region.span or (ZERO, inf), frame=frame, axes=self.axes, depth=depth)

    def _nesting(self) -> tuple[int, ...] | None:
        """The axes from the innermost out, if other indices are sure to mean other bytes; otherwise None.

        That is so if the window never runs on from one axis into the next. Nothing keeps a window within the shape of
        its view, so this must follow from its offsets and sizes, and from the strides.
        """
        ends = [start.bounds()[1] + size for start, size in self.axes]
        if self.strides is None:  # a window that leaves a tile of fractal blocks is a fault in itself
            beyond = any(inf > end > extent for end, extent in zip(ends, self.shape, strict=True))
            return None if beyond else ()
        if any(extent == 1 and axis != (ZERO, 1) for extent, axis in zip(self.shape, self.axes, strict=True)):
            return None
        strides = [stride.bounds() for stride in self.strides]
        order = sorted((axis for axis, extent in enumerate(self.shape) if extent != 1), key=strides.__getitem__)
        if order and strides[order[0]][0] < 1:
            return None
        for inner, outer in pairwise(order):
            if self.axes[inner][0].bounds()[0] < 0 or ends[inner] * strides[inner][1] > strides[outer][0]:
                return None
        return tuple(order)


class StaticOpView(OpView):
    """A view of an op that also knows the valid shapes and positions that follow from constants."""

    def __init__(self, op: Op, inst: Inst, analysis: RegionAnalysis) -> None:
        super().__init__(op, inst, analysis.target)
        self._analysis = analysis

    def known_valid(self, role: str | Value) -> tuple[int | None, int | None]:
        return self._analysis.valid(self.operand(role))

    def integer(self, role: str | Value) -> int | None:
        return self._analysis.integers[self.operand(role)].known


class RegionAnalysis:
    """Where the tiles, views and pointers of one function lie."""

    def __init__(self, function: Function, target: Target, rings: Mapping[Inst, Ring], one_gm: bool) -> None:
        """`one_gm` says that its pointer parameters may be the same pointer."""
        self.target = target
        self.integers = Integers(function)
        self.aliases = Aliases(function)
        self._rings = rings
        self._one_gm = one_gm or self.aliases.launders_pointers
        self._found: dict[Value, _Array | list[ByteRegion]] = {}
        self._placed: dict[tuple[Affine, t.Tile], _Array | list[ByteRegion]] = {}  # PyPTO declares each tile many times
        self._regions: dict[tuple[int, Rect | None], list[ByteRegion]] = {}
        self._valid: dict[Value, tuple[int | None, int | None]] = {}
        self._choices: dict[Value, list[ByteRegion]] = {}
        self._private: dict[Hashable, Affine] = {}
        self._pop_slots: dict[Inst, int | None] = {}
        self._body = function.body
        self._blocks = _blocks_of_pops(function) if rings else {}

    def valid(self, tile: Value) -> tuple[int | None, int | None]:
        if tile not in self._valid:
            self._valid[tile] = self._find_valid(tile)
        return self._valid[tile]

    def _find_valid(self, tile: Value) -> tuple[int | None, int | None]:
        assert isinstance(tile.type, t.Tile)
        (rows, cols), maker = tile.type.valid, tile.maker
        if maker and action_of(maker) == "subview" and "valid_row" not in maker.roles:
            return (rows, cols) if maker.attrs["sizes"] == list(tile.type.shape) else (None, None)
        if (rows is None or cols is None) and maker and not self.aliases.is_rebound(tile):
            given = [maker.get("valid_row"), maker.get("valid_col")]
            known = [self.integers[value].known if value else None for value in given]
            return known[0] if rows is None else rows, known[1] if cols is None else cols
        return rows, cols

    def regions(self, value: Value, part: Rect | None = None) -> list[ByteRegion]:
        """The regions, one of which holds the value, or that part of it."""
        found = self._find(value)
        if isinstance(found, list):
            return found
        key = id(found), part  # `_found` keeps every array alive
        if key not in self._regions:
            window = found.window([Affine(at) for at in part[:2]], part[2:]) if part else found
            self._regions[key] = [window.region()]
        return self._regions[key]

    def memories(self, value: Value) -> list[Hashable]:
        return [region.memory for region in self._bounding_regions(self.aliases.root(value))]

    def element(self, pointer: Value, offset: Value) -> list[ByteRegion]:
        found = self._find(pointer)
        return found if isinstance(found, list) else [found.window([self.integers[offset]], [1]).region()]

    def slots(self, ring: Ring, space: str) -> ByteRegion:
        """All of the local slots of a ring."""
        buffer = ring.to_vector if space == "vec" else ring.to_cube
        base = self.integers[buffer].known if buffer else None
        start = self._private_address((ring, space)) if base is None else Affine(base)
        return ByteRegion.at(space, start, ring.slot_size * (ring.local_slots if ring.gm else ring.slots)).bounds_only()

    def _find(self, value: Value) -> _Array | list[ByteRegion]:
        path = []
        step: Value | None = value
        while step and step not in self._found:
            path.append(step)
            step = parent(step)
        for child in reversed(path):
            self._found[child] = self._derive(child, self._found[step]) if step else self._root(child)
            step = child
        return self._found[value]

    def _private_address(self, key: Hashable) -> Affine:
        return self._private.setdefault(key, Affine(_PRIVATE_PITCH * (len(self._private) + 1)))

    def _bounding_regions(self, value: Value) -> list[ByteRegion]:
        found = self._find(value)
        return found if isinstance(found, list) else [found.whole.bounds_only()]

    def _root(self, value: Value) -> _Array | list[ByteRegion]:
        type, maker = value.type, value.maker
        tile = type.tile if isinstance(type, t.MultiTile) else type
        space = tile.space if isinstance(tile, t.Tile) else space_of(value)
        space = "mx_scale" if is_mx_scale(tile) else space
        anywhere = ByteRegion(space, -inf, inf)
        if value in self.aliases.joins:
            group = self.aliases.group(value)
            is_returned = any(root.maker and root.maker.name == "func.call" for root in group)
            if space != "gm" and (len(group) > _MOST_CHOICES or is_returned):
                return [anywhere]
            if group[0] not in self._choices:
                roots = (root for root in group if root not in self.aliases.joins)
                self._choices[group[0]] = list({hull: None for root in roots for hull in self._bounding_regions(root)})
            return self._choices[group[0]] or [anywhere]
        if isinstance(type, t.Tile) and maker and "addr" in maker.roles and value not in self.aliases.rebound:
            start = self.integers[maker["addr"]]
            if (start, type) not in self._placed:
                self._placed[start, type] = _tile_array(ByteRegion.at(space, start, type.stored_size), start, type)
            return self._placed[start, type]
        movers = [inst for inst in self.aliases.rebound.get(value, ()) if action_of(inst) != "set_validshape"]
        if maker and maker in self._rings:
            movers.append(maker)
        if space == "gm":
            return self._global(value, self._rings.get(movers[0]) if movers else None)
        if not isinstance(type, t.Tile | t.MultiTile) or not isinstance(tile, t.Tile) or maker is None:
            return [anywhere]
        size = allocated_bytes(type, self.target)
        homes = [self._moved(inst, value, space, size) for inst in movers]
        if action_of(maker) in ("alloc_tile", "alloc_multi_tile"):
            start = self.integers[maker["addr"]] if "addr" in maker.roles else self._private_address(value)
            homes.append(ByteRegion.at(space, start, size))
        if len(homes) == 1 and homes[0].span and not (movers and homes[0].span[0].terms):
            return _tile_array(homes[0], homes[0].span[0], tile)
        return [home.bounds_only() for home in homes] if 0 < len(homes) <= _MOST_CHOICES else [anywhere]

    def _global(self, value: Value, ring: Ring | None) -> _Array | list[ByteRegion]:
        """Each parameter and each ring is a memory of its own. All pointers made from integers share one."""
        is_made = ring is None and value.maker is not None and bool(value.maker.operands)
        memory: Hashable = "gm" if self._one_gm or is_made else ring or value
        whole = ByteRegion(memory, -inf, inf)
        if memory is not value or not isinstance(value.type, t.Pointer):
            return [whole]
        return _Array(whole, ZERO, value.type.element.size, (Affine(1),), (inf,), ((ZERO, inf),))

    def _moved(self, inst: Inst, tile: Value, space: str, size: int) -> ByteRegion:
        """Where an op puts a tile."""
        if inst in self._rings:
            ring = self._rings[inst]
            slots = self.slots(ring, space)
            turn = self._pop_slot(inst, ring) if len(self.aliases.group(tile)) == 1 else None
            if turn is None:
                return slots
            return ByteRegion.at(space, Affine(int(slots.low) + turn * ring.slot_size), min(size, ring.slot_size))
        if "addr" in inst.roles:
            return ByteRegion.at(space, self.integers[inst["addr"]], size)
        factors = self._bounding_regions(inst["src"])
        low, high = min(region.low for region in factors), max(region.high for region in factors)
        side = 2 * _MX_SIDE if space_of(inst["src"]) == "right" else _MX_SIDE
        return ByteRegion(space, side + low / _MX_SHIFT, side + high / _MX_SHIFT)

    def _pop_slot(self, pop: Inst, ring: Ring) -> int | None:
        """One slot by which a pop can be ordered; None if it must be ordered against all of them.

        Pops take the n slots in turn. Suppose that one block holds all k pops of the ring. If n divides k, each pop
        always gets the same slot. If k is below n, the slot that a pop gets was last filled no later than that pop's
        previous run, so it is enough to wait for the readers of that run.
        """
        if pop not in self._pop_slots:
            pops = [inst for inst in ring.users if inst in self._blocks]
            count = ring.local_slots if ring.gm else ring.slots
            blocks = {self._blocks[inst] for inst in pops}
            regular = len(blocks) == 1 and (self._body in blocks or len(pops) <= count or len(pops) % count == 0)
            self._pop_slots |= {inst: index % count if regular else None for index, inst in enumerate(pops)}
        return self._pop_slots.get(pop)

    def _derive(self, value: Value, source: _Array | list[ByteRegion]) -> _Array | list[ByteRegion]:
        inst, type = value.maker, value.type
        assert inst is not None
        if isinstance(source, list):
            return source
        action, span = OPS[inst.name].action, source.span()
        if action in ("tassign", "copy_tile_descriptor"):
            return source
        if action in ("subview", "partition_view"):
            offsets = [self.integers[offset] for offset in inst.all("offsets")]
            sizes = type.shape if isinstance(type, t.Tile) else [self._upper_bound(size) for size in inst.all("sizes")]
            if len(offsets) == len(sizes) == len(source.axes):
                return source.window(offsets, sizes)
        elif action == "multi_tile_get" and isinstance(type, t.Tile):
            tiles = inst["source"].type
            assert isinstance(tiles, t.MultiTile)
            start = source.base.plus(self.integers[inst["slot"]], slot_bytes(type, self.target))
            slot = BufferSlot(inst["source"], inst["slot"], tiles.count) if start.terms else None
            whole = source.whole._replace(span=(start, type.stored_size), slot=slot)
            return _tile_array(whole if slot else ByteRegion.at(whole.memory, start, type.stored_size), start, type)
        elif span and isinstance(type, t.Tile):
            return _tile_array(source.whole, span[0], type)
        elif span and isinstance(type, t.Pointer):
            step = self.integers[inst["offset"]] if action == "addptr" else ZERO
            base = span[0].plus(step, type.element.size)
            return _Array(source.whole, base, type.element.size, (Affine(1),), (inf,), ((ZERO, inf),))
        elif span and action == "make_tensor_view" and isinstance(type, t.View):
            shape = tuple(self._upper_bound(extent) for extent in inst.all("shape"))
            strides = tuple(self.integers[stride] for stride in inst.all("strides"))
            # The strides of the fractal layouts do not say where an element lies.
            if len(shape) == len(strides) and inst.attrs.get("layout", type.layout or "nd") in ("nd", "dn"):
                return _Array(source.whole, span[0], type.element.size, strides, shape, tuple((ZERO, n) for n in shape))
        return [source.whole.bounds_only()]

    def _upper_bound(self, size: Value) -> float:
        return max(self.integers[size].bounds()[1], 1)


def _tile_array(whole: ByteRegion, start: Affine, tile: t.Tile) -> _Array | list[ByteRegion]:
    if tile.compact:
        return [whole.bounds_only()]
    strides = (Affine(tile.cols), Affine(1)) if tile.blayout == "row_major" else (Affine(1), Affine(tile.rows))
    layout = tile.shape, tile.blayout, tile.slayout, tile.fractal
    axes = (ZERO, tile.rows), (ZERO, tile.cols)
    plain = tile.slayout == "none_box"
    return _Array(whole, start, tile.element.size, strides if plain else None, tile.shape, axes, layout)


def _blocks_of_pops(function: Function) -> dict[Inst, Block]:
    return {inst: block for block in function.walk_blocks() for inst in block.insts if action_of(inst) == "pop"}
