"""What pto-isa does with an op's `tmp` tile, and the tile that a compiler supplies when the IR leaves it out."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops import rules as r
from ptolab.ops.definition import Breach, Op, Operand, OpView, Rect, RunView, scratch
from ptolab.ops.extents import ceil_div, clipped, leading
from ptolab.ops.overlap import never, share_bytes
from ptolab.target import KIB

Need = tuple[int, int]  # rows, and the bytes of each; a single row may run on into the next
Supply = Callable[[OpView], t.Tile | None]

# What A2/A3's library uses when it is given no tile (pto-isa `common/constants.hpp`).
TOP_OF_UB, TOP_OF_UB_BYTES = 184 * KIB, 8 * KIB


def vec_tile(rows: int, cols: int, element: t.Scalar) -> t.Tile:
    """The smallest tile in UB that is valid over this shape."""
    rows, cols = max(rows, 1), max(cols, 1)
    return t.Tile("vec", rows, r.round_up(cols, r.BLOCK_BYTES // element.size), element, (rows, cols))


def shaped_like(role: str) -> Callable[[OpView], t.Tile]:
    def supply(use: OpView) -> t.Tile:
        tile = use.tile(role)
        return replace(vec_tile(tile.rows, tile.cols, tile.element), valid=use.valid(role))

    return supply


def one_row_of(role: str) -> Supply:
    def supply(use: OpView) -> t.Tile:
        tile = use.tile(role)
        return replace(vec_tile(1, tile.cols, tile.element), valid=(1, use.valid(role)[1]))

    return supply


def always_used(use: OpView) -> bool:
    return True


@dataclass(eq=False, repr=False, slots=True)
class Scratch:
    """An op's scratch tile. It is one of the row's rules, and it gives the operand.

    need        the bytes that the library overwrites
    supply      the tile to pass if the IR has none; it gives None if the call does without one
    apart       the operands that the library still reads, or has already written, when it overwrites the tile
    on_a5       whether A5 uses it; most of its ops work in registers
    idle_on_a5  whether A5's call takes the tile all the same
    optional    whether the call can do without it, so that a kernel which places its own tiles need not give one
    top_of_ub   whether the library, given no tile, takes the top of UB
    """

    need: Callable[[OpView], Need]
    supply: Supply = lambda use: None
    apart: str = ""
    on_a5: r.Test = never
    idle_on_a5: bool = True
    optional: bool = False
    top_of_ub: Callable[[OpView], bool] | None = None

    @property
    def operand(self) -> Operand:
        return scratch(extent=self._extent)

    def _is_used(self, use: OpView) -> bool:
        return not use.target.is_a5 or bool(self.on_a5(use))

    def needed(self, use: OpView) -> Need:
        return self.need(use) if self._is_used(use) else (0, 0)

    def _extent(self, use: OpView, tile: Value) -> Rect:
        rows, size = self.needed(use)
        count = ceil_div(size, use.element(tile).size)
        return clipped(use, tile, *(leading(use, tile, count)[2:] if rows == 1 else (rows, count)))

    def missing(self, use: OpView) -> t.Tile | None:
        """The tile that this use lacks, if the library writes to it."""
        tile = self.supply(use) if "tmp" not in use and self._is_used(use) else None
        if tile is None or _holds(tile, need := self.need(use)):
            return tile
        return vec_tile(need[0], ceil_div(need[1], tile.element.size), tile.element)

    def missing_idle(self, use: OpView) -> t.Tile | None:
        """The tile that this use lacks, if its call takes one and never touches it."""
        tile = self.supply(use) if "tmp" not in use and self.idle_on_a5 and not self._is_used(use) else None
        return tile and vec_tile(1, r.BLOCK_BYTES // tile.element.size, tile.element)

    def takes_top_of_ub(self, use: OpView) -> bool:
        return "tmp" not in use and self._is_used(use) and self.top_of_ub is not None and self.top_of_ub(use)

    def unplaced(self, use: OpView) -> Iterator[str]:
        """For a kernel that places its own tiles, where nothing would place one that is supplied."""
        if not self.optional and (tile := self.missing(use)):
            yield f"here it needs a tmp tile such as {tile}. At level 3 you must place one and pass it"

    def __call__(self, use: OpView) -> Iterator[str]:
        if "tmp" not in use:
            return
        yield from r.in_space("tmp")(use)
        if any(None in use.known_valid(value) for _, value, _ in r.tiles(use, ("src", "src0", "srcs", "dst"))):
            return
        (rows, size), tile = self.needed(use), use.tile("tmp")
        if _holds(tile, (rows, size)):
            return
        too_small, arch = f"{r.named(use, 'tmp')} is too small", r.arch(use)
        if rows == 1:
            yield f"{too_small}: it holds {tile.size} bytes, and {arch} uses {size}"
        else:
            pitch = tile.cols * tile.element.size
            yield f"{too_small}: it has {tile.rows} rows of {pitch} bytes, and {arch} uses {rows} rows of {size}"

    def limit(self, use: RunView) -> Iterator[Breach]:
        if "tmp" not in use:
            if use.address("dst") is not None and not use.inst.source.is_cpp:  # in C++ it is the call with no tmp
                yield from map(Breach, self.unplaced(use))
            return
        for role, value, _ in r.tiles(use, self.apart.split()):
            if share_bytes(use, "tmp", role, value):
                yield Breach(
                    f"{r.named(use, 'tmp')} lies over {role} {value}",
                    why=f"pto-isa overwrites tmp while {role} is still in use",
                    help="give tmp memory of its own",
                )


def _holds(tile: t.Tile, need: Need) -> bool:
    rows, size = need
    if rows == 1:
        return tile.size >= size
    return not rows * size or (tile.rows >= rows and tile.cols * tile.element.size >= size)


@cache
def scratch_of(op: Op) -> Scratch | None:
    return next((rule for rule in op.rules if isinstance(rule, Scratch)), None)
