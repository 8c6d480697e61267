"""What a device asks of a load or a store. Paths are below pto-isa's `include/pto`."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import types as t
from ptolab.ops import rules as r
from ptolab.ops.definition import Breach, RunView
from ptolab.ops.views import (
    Ends,
    converts_to_boxes,
    count,
    device_shape,
    ends_of,
    needs_own_expansion,
    uses_box_instruction,
)

_MAX_RUNS = 4095  # of one instruction on A2/A3
_MAX_16_BITS = 65535
_ONLY_EXPANDED = "pto-isa does not compile it, so it builds only with ptoas's own expansion into micro-ops"

# For a tile's buffer and layout: the layouts of the views that it can be loaded from or stored to.
_PAIRS = {
    "vec": {"ND": "nd", "DN": "dn", "NZ": "nz"},
    "mat": {"ND": "nd", "DN": "dn", "NZ": "nd nz", "ZN": "dn"},
    "acc": {"NZ": "nd nz"},
}


def _header(use: RunView, ends: Ends) -> str:
    family = "register" if use.target.is_a5 else "memory"
    return f"pto-isa `common/arch/{family}/{'tload' if ends.tile == 'dst' else 'tstore'}_common.hpp`"


def _is_contiguous(ends: Ends) -> bool:
    length, stride = ends.walk.run
    return length == 1 or stride == 1


def _layouts_pair(use: RunView, ends: Ends) -> Iterator[Breach]:
    tile, given, is_store = use.tile(ends.tile), use.extents(ends.view).layout, ends.tile == "src"
    own = r.layout_name(tile)
    allowed = _PAIRS.get(tile.space, {}).get(own, "").split()
    if tile.space == "mat" and own == "NZ":
        allowed = ["nz"] if is_store else [*allowed, *(["dn"] if use.target.is_a5 else [])]
    if is_store and 1 in tile.shape and tile.space != "acc":
        return
    if given in allowed or (not given and {"nd", "dn"} & set(allowed)):
        return
    message = f"{r.named(use, ends.tile)} is {own}, but {r.named(use, ends.view)} has the layout {given or 'nd'}"
    if use.target.is_a5 and tile.space == "vec" and allowed and _is_contiguous(ends):
        yield Breach(message, _ONLY_EXPANDED, severity="note")
        return
    takes = f"takes only a view that is {r.either(allowed)}" if allowed else "has no such transfer"
    if _is_contiguous(ends) and ends.walk.order in allowed:
        help = f"the strides suit the tile, so give the view {{layout = #pto.layout<{ends.walk.order}>}}"
    elif tile.space == "vec":
        help = "use a tile of the view's layout, and transpose it in UB; for one column, a row_major tile with 1 valid"
    else:
        help = "rows of a matrix go with an NZ tile, and columns (layout dn) with a ZN tile"
    yield Breach(
        message, f"this does not compile: a {tile.space} tile that is {own} {takes} ({_header(use, ends)})", help
    )


def _boxes_of_view(use: RunView, ends: Ends) -> Iterator[Breach]:
    """Of an nz view, only the stride between columns of boxes is read, and of an accumulator's not even that."""
    if ends.walk.order != "nz":
        return
    (_, _), (columns, _), *inner = ends.walk.dims[-5:]
    width, dense = inner[-1][0], 1
    for extent, stride in [*inner[::-1], *([ends.walk.dims[-4]] if use.tile(ends.tile).space == "acc" else [])]:
        if extent > 1 and stride != dense:
            message = f"the boxes of {r.named(use, ends.view)} are not dense: a stride is {stride}, not {dense}"
            yield Breach(message, f"the device never reads that stride ({_header(use, ends)})")
        dense *= extent
    wanted = {r.BLOCK_BYTES // use.element(ends.view).size, *([16] if use.tile(ends.tile).space == "acc" else [])}
    if use.extents(ends.view).layout == "nz" and columns and (inner[-2][0] != 16 or width not in wanted):
        message = f"the boxes of {r.named(use, ends.view)} must be 16x{min(wanted)}, not {inner[-2][0]}x{width}"
        yield Breach(message, f"this does not compile ({_header(use, ends)})")


def _two_axes(use: RunView, ends: Ends) -> Iterator[Breach]:
    on_cube = use.tile(ends.tile).space == "acc" or uses_box_instruction(use, ends)
    if on_cube and ends.walk.order != "nz" and count(ends.walk.dims[:-2]) > 1:
        yield Breach(
            f"{r.named(use, ends.view)} is {r.dims(use.extents(ends.view).shape)}, but only its last two axes may be "
            "longer than 1",
            f"one instruction turns one matrix into boxes or back, and no loop is put around it ({_header(use, ends)})",
            "order the axes of the view so that the rows and the columns come last",
        )


def _contiguous_runs(use: RunView, ends: Ends) -> Iterator[Breach]:
    """The stride along the tile's own fast axis is never read."""
    axis = int(ends.walk.order == "nd")
    if ends.walk.order == "nz" or _is_contiguous(ends) or use.valid(ends.tile)[axis] == 1:
        return
    line = "row" if axis else "column"
    is_lone_column = ends.tile == "src" and use.tile("src").cols == 1
    yield Breach(
        f"the elements of a {line} of {r.named(use, ends.view)} are {ends.walk.run[1]} apart, but a device "
        f"{'reads' if ends.tile == 'dst' else 'writes'} them side by side",
        f"each {line} of {use.inst[ends.tile]} moves as one run of bytes, whatever that stride ({_header(use, ends)})",
        "move a strided column through a row_major tile with one valid column; for other strides, move the whole rows "
        "and pick the elements in UB",
        # Shipped models do this, and pto-isa's issue 198 about it is closed, so a later library may honour the stride.
        "warning" if is_lone_column else "error",
    )


def _shapes_agree(use: RunView, ends: Ends) -> Iterator[Breach]:
    """The library asserts that the valid shape is the view's, but only in a debug build."""
    valid, seen, tile = use.valid(ends.tile), ends.walk.shape, use.tile(ends.tile)
    if valid == seen or r.layout_name(tile) not in _PAIRS.get(tile.space, {}):
        return
    message = f"{r.named(use, ends.tile)} is valid over {r.dims(valid)}, but {use.inst[ends.view]} is {r.dims(seen)}"
    if needs_own_expansion(use, ends):
        yield Breach(message, _ONLY_EXPANDED, severity="note")
        return
    moved = device_shape(use, ends)
    room = use.allocated_shape(ends.tile) if ends.tile == "dst" else valid
    axis = int(ends.walk.order == "nd")
    if any(extent > min(limits) for extent, *limits in zip(moved, seen, room, strict=True)):
        effect = f"moves {r.dims(moved)} elements"
    elif tile.space == "acc":
        effect = "counts no whole matrix to store" if valid[1] < seen[1] else ""
    elif use.target.is_a5 or uses_box_instruction(use, ends) or moved[axis] == seen[axis] or moved[1 - axis] == 1:
        effect = ""
    else:
        effect = f"steps over the gaps of a view of {r.dims(seen)} while it moves runs of {moved[axis]}"
    if effect:
        # A dense view that is loaded as one line of the tile gives the right values there, and spills others behind it.
        is_one_line = ends.tile == "dst" and valid[1 - axis] == 1 and valid[axis] == seen[0] * seen[1]
        yield Breach(
            message,
            f"a device does not stop at the smaller of the two: it {effect} ({_header(use, ends)})",
            "give the partition the same sizes as the tile's valid shape",
            "warning" if is_one_line else "error",
        )


def _fields_on_a3(use: RunView, ends: Ends) -> Iterator[Breach]:
    """A5's instructions take strides in bytes, in wide fields. Those of A2/A3 take gaps, in narrow ones."""
    tile, view, why = use.tile(ends.tile), r.named(use, ends.view), _header(use, ends)
    if use.target.is_a5 or tile.space == "acc":
        return
    if ends.walk.order == "nz":
        (runs, stride), length = ends.walk.dims[-4], count(ends.walk.dims[-3:])
    else:
        (runs, stride), length = ends.walk.step, ends.walk.run[0]
    if uses_box_instruction(use, ends):
        if runs > 1 and not 0 < stride <= _MAX_16_BITS:
            yield Breach(
                f"{view} has a stride of {stride} elements, but a load into L1 takes 1 to {_MAX_16_BITS} on A2/A3",
                f"the instruction holds it in 16 bits, and goes on with {stride % (_MAX_16_BITS + 1)} ({why})",
                "load one row at a time, or keep the matrix in narrower blocks",
            )
        return
    size = tile.element.size
    gap = (stride - length) * size
    if runs > _MAX_RUNS or (
        tile.space == "vec" and ends.tile == "dst" and r.has_layout(tile, "ND") and tile.rows > _MAX_RUNS
    ):
        yield Breach(f"on A2/A3 it moves at most {_MAX_RUNS} rows", f"the count has 12 bits ({why})")
    if runs > 1 and gap < 0:
        yield Breach(
            f"the runs of {view} are {length} elements long but only {stride} apart",
            f"A2/A3 takes the gap between runs as a number with no sign, so it jumps far ahead ({why})",
            "load the row once, and repeat it with pto.tcolexpand",
        )
    if tile.space == "mat" and (length * size % r.BLOCK_BYTES or (runs > 1 and gap % r.BLOCK_BYTES)):
        yield Breach(
            f"the runs of {view} and their stride must be multiples of {r.BLOCK_BYTES} bytes, "
            f"not {length * size} and {stride * size}",
            f"between L1 and global memory, A2/A3 counts in whole blocks and drops the rest ({why})",
        )
    limit = _MAX_16_BITS * r.BLOCK_BYTES if tile.space == "mat" else (1 << 32) - 1
    if runs > 1 and gap > limit:
        yield Breach(f"the runs of {view} are {gap} bytes apart, but A2/A3 takes at most {limit}", why)


def _wide_elements(use: RunView, ends: Ends) -> Iterator[Breach]:
    tile = use.tile(ends.tile)
    boxed = converts_to_boxes(tile, ends.walk.order) if use.target.is_a5 else tile.slayout != "none_box"
    if boxed and tile.element.size == 8:
        yield Breach("a tile of boxes cannot hold 64-bit elements", f"this does not compile ({_header(use, ends)})")
    if converts_to_boxes(tile, ends.walk.order) and tile.fractal != 512:
        yield Breach(
            f"{r.named(use, ends.tile)} must have fractal=512", f"this does not compile ({_header(use, ends)})"
        )


def geometry(use: RunView) -> Iterator[Breach]:
    """An empty transfer does nothing, and MX scales have an order of their own."""
    ends = ends_of(use)
    tile = use.tile(ends.tile)
    is_scale = ends.walk.order.startswith("mx") or r.is_one_of(tile.element, "f8E8M0")
    if is_scale or min(*use.valid(ends.tile), *use.extents(ends.view).shape) <= 0:
        return
    for limit in (
        _layouts_pair,
        _wide_elements,
        _two_axes,
        _boxes_of_view,
        _contiguous_runs,
        _shapes_agree,
        _fields_on_a3,
    ):
        yield from limit(use, ends)


def _stored_type(use: RunView) -> Iterator[Breach]:
    source, dest = use.element("src"), use.element("dst")
    header = f"pto-isa `npu/{r.folder(use)}/TStore.hpp`"
    if use.attr("atomicType") == "atomic_add" and not r.is_one_of(dest, "si8 si16 si32 f16 bf16 f32"):
        yield Breach(f"there is no atomic add of {dest}", f"this does not compile ({header})")
    if use.tile("src").space != "acc":
        return
    scaled = "fp" in use or "pre_quant" in use
    if not r.is_one_of(dest, allowed := _store_results(source, scaled, use.target.is_a5)):
        how = "with" if scaled else "without"
        yield Breach(
            f"{how} a scale, {r.arch(use)} stores {source} from acc as {r.either(allowed.split())}, not {dest}",
            f"the fixpipe has no such conversion ({header})",
        )


def _store_results(source: t.Scalar, scaled: bool, a5: bool) -> str:
    if not scaled:
        return "f32 f16 bf16" if source.is_float else "si32"
    if source.is_float:
        return "i8 f16 bf16 f32 hif8 f8E4M3FN" if a5 else "i8"
    return "i8 f16 bf16" if a5 else "i8 f16"


LOAD = (geometry,)
STORE = (_stored_type, geometry)
