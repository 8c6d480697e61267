"""What a device asks of a move from one tile to another. Paths are below pto-isa's `include/pto`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from ptolab.ir import types as t
from ptolab.ops import library as lib
from ptolab.ops import pitch
from ptolab.ops import rules as r
from ptolab.ops.definition import Breach, OpView, RunView
from ptolab.ops.move_rules import conversion_faults, regroups_scales, split_factors

_VECTOR_BYTES = 512  # a left tile of one row moves in pieces of this size
_BIAS_TYPES = {"si32": "si32", "f32": "f32", "f16": "f32"}

Check = Callable[[RunView], Iterator[Breach]]


def _header(use: OpView) -> str:
    return lib.header(use, "T" + use.op.name.removeprefix("pto.t").title())


def _does_not_compile(use: OpView, message: str, help: str = "") -> Breach:
    return Breach(message, f"this does not compile ({_header(use)})", help)


def _position(use: OpView) -> tuple[int, int]:
    return (use.integer("row") or 0, use.integer("col") or 0) if "row" in use else (0, 0)


def _inner_and_outer(use: OpView) -> tuple[str, str]:
    """The role of the tile that moves whole, and of the one that it is a window of."""
    return ("src", "dst") if use.op.name == "pto.tinsert" else ("dst", "src")


def _window_inside(use: RunView) -> Iterator[Breach]:
    if "row" not in use:
        return
    inner, outer = _inner_and_outer(use)
    parts, size = split_factors(use), use.valid(inner)
    if inner == "src" and fills_whole_rows(use):
        size = use.tile("src").rows, size[1]
    for axis, start in enumerate(_position(use)):
        extent, limit = size[axis] // parts[axis] if inner == "src" else size[axis], use.tile(outer).shape[axis]
        if not 0 <= start <= limit - extent:
            yield Breach(
                f"{r.AXES[axis]} {start} to {start + extent} lie outside {r.named(use, outer)}, which has {limit}",
                f"only a debug build checks this, and the move goes on into whatever lies there ({_header(use)})",
                kind="out-of-bounds",
            )


def fills_whole_rows(use: OpView) -> bool:
    """Whether a `tinsert` writes every row of its accumulator, valid or not, as it does into a tile of boxes."""
    return use.tile("src").space == "acc" and r.has_layout(use.tile("dst"), "NZ")


def _aligned_position(use: RunView, units: Sequence[int], why: str) -> Iterator[Breach]:
    for axis, start in enumerate(_position(use)):
        if start % units[axis]:
            yield Breach(
                f"the window starts at {r.AXES[axis][:-1]} {start}, which is not a multiple of {units[axis]}",
                f"{why} ({_header(use)})",
            )


# From L1


def _to_factor(use: RunView) -> Iterator[Breach]:
    source, dest = use.tile("src"), use.tile("dst")
    if source.element != dest.element:
        yield Breach(
            f"{r.named(use, 'src')} holds {source.element}, but {r.named(use, 'dst')} holds {dest.element}",
            f"a move into L0A or L0B converts nothing ({_header(use)})",
        )
    if source.rows == 1 and source.blayout == "row_major" and dest.space == "left":
        unit = _VECTOR_BYTES // source.element.size
        if source.cols % unit or dest.cols % unit:
            yield _does_not_compile(use, f"a left tile of one row, and its source, need a multiple of {unit} columns")
        yield from _aligned_position(use, (1, unit), f"one row moves in pieces of {_VECTOR_BYTES} bytes")
        return
    if not r.has_layout(source, "NZ ZN"):
        yield Breach(
            f"{r.named(use, 'src')} is {r.layout_name(source)}, but must be NZ or ZN",
            f"the move copies boxes, and takes any other tile to be made of them ({_header(use)})",
        )
    address, space = use.address("dst"), use.target.spaces[dest.space]
    if pitch.moved_to(use) is None and address is not None and address + dest.size > space.size:
        yield Breach(
            f"{r.named(use, 'dst')} ends at {address + dest.size:#x}, past the {space.size:#x} bytes of {space.label}",
            f"unless the tile is compact, the move writes all of it, valid or not ({_header(use)})",
            kind="out-of-bounds",
        )
    unit = max(pitch.BOX_ROWS, r.BLOCK_BYTES // source.element.size)
    in_squares = pitch.transposes(use) and not use.target.is_a5
    if pitch.transposes(use) and (in_squares or pitch.moved_to(use) is None):
        roles = ("src", "dst") if pitch.moved_to(use) is None else ("src",)
        for role in roles:
            if any(extent % unit for extent in use.allocated_shape(role)):
                message = (
                    f"this move turns boxes over, so each side of {r.named(use, role)} must be a multiple of {unit}"
                )
                yield _does_not_compile(use, message)
    yield from _aligned_position(use, (unit, unit) if in_squares else source.box, "the move copies whole boxes")


def _one_row_of(use: RunView, unit: int) -> Iterator[Breach]:
    measured = use.tile("dst" if use.target.is_a5 else "src")
    if use.tile("src").rows != 1 or measured.cols * measured.element.size % unit:
        yield _does_not_compile(use, f"a {use.tile('dst').space} tile must be one row of a multiple of {unit} bytes")


def _to_bias(use: RunView) -> Iterator[Breach]:
    source, dest = use.element("src"), use.element("dst")
    pairs = _BIAS_TYPES | ({"bf16": "f32"} if use.target.is_a5 else {})
    if not any(r.is_one_of(source, given) and r.is_one_of(dest, made) for given, made in pairs.items()):
        yield _does_not_compile(use, f"{r.arch(use)} cannot make a bias of {dest} from {source}")
    yield from _one_row_of(use, 64)


def _to_scaling(use: RunView) -> Iterator[Breach]:
    if use.element("dst").size == 1:  # the scales of an MX matmul
        if not pitch.is_vector(use.tile("dst")):
            yield from _aligned_position(use, use.tile("src").box, "the move copies whole boxes")
        return
    if not r.is_one_of(use.element("dst"), "i64"):
        yield _does_not_compile(use, f"the fixpipe's scales are 64-bit words, not {use.element('dst')}")
    yield from _one_row_of(use, 128)


# From L0C


def _from_accumulator(use: RunView) -> Iterator[Breach]:
    dest, parts = use.tile("dst"), split_factors(use)
    if dest.space == "vec" and not use.target.is_a5:
        help = "store it to global memory, or push it through a pipe"
        yield _does_not_compile(use, "A2/A3 has no path from acc to vec", help)
    for message in conversion_faults(use):
        yield _does_not_compile(use, message)
    if not r.has_layout(dest, "ND DN NZ" if use.target.is_a5 else "NZ"):
        yield _does_not_compile(use, f"the fixpipe of {r.arch(use)} cannot write a tile that is {r.layout_name(dest)}")
    rows, cols = use.valid("src")
    if (parts[0] > 1 and rows % 2) or (parts[1] > 1 and cols % 32):
        yield Breach(
            f"{r.named(use, 'src')} is valid over {rows}x{cols}, which cannot be split between the lanes",
            "the fixpipe halves an even number of rows, or a multiple of 32 columns (pto-isa `npu/a5/TPush.hpp`)",
        )
    room = [extent * count for extent, count in zip(use.allocated_shape("dst"), parts, strict=True)]
    if "row" not in use and (rows > room[0] or cols > room[1]):
        yield Breach(
            f"{r.named(use, 'src')} is valid over {rows}x{cols}, which is more than {r.named(use, 'dst')} holds",
            f"the fixpipe moves all that is valid in its source ({_header(use)})",
            kind="out-of-bounds",
        )
    if "row" in use:
        outer = use.tile(_inner_and_outer(use)[1])
        unit = outer.box[1] if outer.slayout != "none_box" else r.BLOCK_BYTES // outer.element.size
        yield from _aligned_position(use, (1, unit), "the fixpipe reads and writes whole blocks")


# From UB


def _same_layout(use: RunView, others: str = "") -> Iterator[Breach]:
    """`others` are the layouts that an ND source can also be turned into."""
    source, dest = (r.layout_name(use.tile(role)) for role in ("src", "dst"))
    if source != dest and not (source == "ND" and dest in others.split()):
        yield Breach(
            f"{r.named(use, 'src')} is {source}, but {r.named(use, 'dst')} is {dest}",
            f"this move does not rearrange elements ({_header(use)})",
            "on A5, pto.tmov within UB turns ND into NZ" if dest == "NZ" else "pto.ttrans turns rows into columns",
        )


def copied_in_blocks(use: OpView, rows: int, cols: int) -> tuple[int, int]:
    """What a `tmov` within UB really copies of a shape: on A2/A3, whole blocks (pto-isa `npu/a2a3/TMov.hpp`)."""
    source, dest = use.tile("src"), use.tile("dst")
    if use.target.is_a5 or (source.space, dest.space) != ("vec", "vec") or dest.slayout != "none_box":
        return rows, cols
    unit = max(r.BLOCK_BYTES // dest.element.size, 1)
    return (rows, r.round_up(cols, unit)) if dest.blayout == "row_major" else (r.round_up(rows, unit), cols)


def _copy_in_ub(use: RunView) -> Iterator[Breach]:
    dest = use.tile("dst")
    if use.element("src").size != dest.element.size:
        yield _does_not_compile(use, f"a move cannot turn {use.element('src')} into {dest.element}", "use pto.tcvt")
    yield from _same_layout(use, "NZ ZN" if use.target.is_a5 else "")
    if use.target.is_a5:
        return
    rows, cols = (min(pair) for pair in zip(use.valid("src"), use.valid("dst"), strict=True))
    is_whole = all(use.allocated_shape(role) == (rows, cols) for role in ("src", "dst"))
    if not (r.has_layout(dest, "ND") or is_whole or dest.cols == 1):
        yield Breach(
            f"only {rows}x{cols} of {r.named(use, 'dst')} is copied, but the tile is {r.layout_name(dest)}",
            f"A2/A3 copies as if the tiles were stored by rows, which is right only for all of one ({_header(use)})",
        )
    copied = copied_in_blocks(use, rows, cols)
    is_window = use.allocated_shape("dst") != dest.shape
    if any(
        new > old and (is_window or valid > old)
        for new, old, valid in zip(copied, (rows, cols), use.valid("dst"), strict=True)
    ):
        yield Breach(
            f"it overwrites {r.dims(copied)} elements at {r.named(use, 'dst')}, not only the valid {rows}x{cols}",
            f"A2/A3 copies whole blocks of {r.BLOCK_BYTES} bytes ({_header(use)})",
            "pto.tinsert copies exactly the valid elements",
            "warning",
        )


def is_one_element(use: OpView) -> bool:
    """Whether a window within UB is one element by its type. The scalar unit copies that, from any position."""
    in_ub = sum(tile.space == "vec" for _, _, tile in r.tiles(use, ("src", "dst"))) == 2
    return in_ub and use.tile(_inner_and_outer(use)[0]).valid == (1, 1)


def _window_in_ub(use: RunView) -> Iterator[Breach]:
    inner, outer = _inner_and_outer(use)
    tile = use.tile(inner)
    yield from _same_layout(use)
    if not r.has_layout(tile, "ND NZ"):
        yield Breach(
            f"the tiles are {r.layout_name(tile)}, but must be ND or NZ",
            f"for other layouts no instruction is issued, so dst is left as it was ({_header(use)})",
        )
    if any(part > whole for part, whole in zip(use.allocated_shape(inner), use.allocated_shape(outer), strict=True)):
        yield _does_not_compile(use, f"{r.named(use, inner)} must not be larger than {r.named(use, outer)}")
    if is_one_element(use):
        return
    if r.has_layout(tile, "NZ"):
        units = 1 if use.target.is_a5 else pitch.BOX_ROWS, tile.box[1]
        yield from _aligned_position(use, units, "the move copies whole blocks")
    elif not use.target.is_a5:
        unit = r.BLOCK_BYTES // tile.element.size
        yield from _aligned_position(use, (1, unit), f"A2/A3 reaches UB only at multiples of {r.BLOCK_BYTES} bytes")
    if not use.target.is_a5 and use.valid(inner)[1] * tile.element.size % 2:
        yield Breach(
            f"{r.named(use, inner)} has {use.valid(inner)[1]} valid bytes in a row, but needs an even number",
            f"A2/A3 copies the end of a row in pairs of bytes ({_header(use)})",
        )


def _within_ub(use: RunView) -> Iterator[Breach]:
    return _window_in_ub(use) if "row" in use else _copy_in_ub(use)


def _ub_to_l1(use: RunView) -> Iterator[Breach]:
    yield from _same_layout(use)
    outer: t.Tile = use.tile(_inner_and_outer(use)[1])
    if r.has_layout(outer, "ND NZ"):
        yield from _aligned_position(use, (1, r.BLOCK_BYTES // outer.element.size), "the move copies whole blocks")
    if use.op.name == "pto.tinsert" and r.has_layout(outer, "ZN"):
        unit, rows = r.BLOCK_BYTES // outer.element.size, use.valid("src")[0]
        yield from _aligned_position(use, (unit, 1), "the move copies whole blocks")
        if rows % unit:
            yield Breach(
                f"{r.named(use, 'src')} has {rows} valid rows, which is not a multiple of {unit}",
                f"the move copies whole blocks ({_header(use)})",
            )
    if use.op.name == "pto.tinsert" or not r.has_layout(use.tile("dst"), "NZ"):
        return
    rows, cols = use.valid("dst")
    if r.round_up(rows, pitch.BOX_ROWS) != use.tile("dst").rows and cols > use.tile("dst").box[1]:
        yield Breach(
            f"only {rows} of the {use.tile('dst').rows} rows of {r.named(use, 'dst')} are valid",
            "this move packs the boxes to the valid rows, and no reader does (pto-isa `npu/a5/TExtract.hpp`)",
            "use pto.tinsert",
        )


_ROUTES: Mapping[tuple[str, str], Check] = {
    ("mat", "left"): _to_factor,
    ("mat", "right"): _to_factor,
    ("mat", "bias"): _to_bias,
    ("mat", "scaling"): _to_scaling,
    ("acc", "mat"): _from_accumulator,
    ("acc", "vec"): _from_accumulator,
    ("vec", "vec"): _within_ub,
    ("vec", "mat"): _ub_to_l1,
}


def starts_on_blocks(use: RunView) -> Iterator[Breach]:
    """Only a subview can start elsewhere."""
    for role, value, tile in r.tiles(use, ("src", "dst")):
        if tile.element.name != "f8E8M0" and (offset := use.start(value) % r.BLOCK_BYTES):
            yield Breach(
                f"{role} {value} starts {offset} bytes into a block of {r.BLOCK_BYTES}",
                "the instructions that move data reach a local buffer only at the start of a block",
                "move the whole tile, or cut it at a multiple of 32 bytes",
            )


def no_fp4_on_cube(use: RunView) -> Iterator[Breach]:
    for role, value, tile in r.tiles(use, ("src", "dst", "lhs", "rhs")):
        if tile.space != "vec" and r.is_one_of(tile.element, r.FP4):
            yield Breach(
                f"{role} {value} holds 4-bit floats in {tile.space}, and ptolab models tiles of those only in UB",
                "outside UB the shape of such a tile counts single numbers, so an element is half a byte",
                "convert them to an 8-bit float with pto.tcvt, or use micro-ops",
                "warning",
                "unsupported",
            )


def _on_route(use: RunView) -> Iterator[Breach]:
    if regroups_scales(use) or min(use.valid(_inner_and_outer(use)[0])) <= 0:
        return
    yield from starts_on_blocks(use)
    yield from _window_inside(use)
    if check := _ROUTES.get((use.tile("src").space, use.tile("dst").space)):
        yield from check(use)


MOVE = (no_fp4_on_cube, _on_route)
