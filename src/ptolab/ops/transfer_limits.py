"""What a device asks of an op that moves data to or from global memory. Paths are below pto-isa's `include/pto`."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

from ptolab.ir import types as t
from ptolab.ops import rules as r
from ptolab.ops.definition import Breach, RunView
from ptolab.ops.move_limits import no_fp4_on_cube, starts_on_blocks
from ptolab.ops.views import (
    Ends,
    StridedShape,
    converts_to_boxes,
    count,
    counts_nibbles,
    dense_strides,
    device_shape,
    ends_of,
    needs_own_expansion,
    picks_rows,
    uses_box_instruction,
    walk,
)

_MAX_RUNS = 4095  # of one instruction on A2/A3
_MAX_16_BITS = 65535
_PUT_HEADER = "pto-isa `comm/a2a3/TPut.hpp`"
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


def _sizes_in_type(use: RunView, ends: Ends) -> Iterator[Breach]:
    """The C++ of ptoas 0.80 takes an extent from a partition's type, if that has one, and drops the size operand."""
    view, written = use.extents(ends.view), use.view(ends.view).shape
    if len(written) != len(view.shape) or not r.differ(written, view.shape) or counts_nibbles(use):
        return
    shape = tuple(extent or size for extent, size in zip(written, view.shape, strict=True))
    typed = ends._replace(walk=walk(StridedShape(shape, view.strides, view.layout), use.tile(ends.tile)))
    moved = device_shape(use, typed)
    if moved != device_shape(use, ends):
        effect = f"moves {r.dims(moved)} elements"
    elif use.tile(ends.tile).space == "acc":
        effect = "counts no whole matrix to store" if moved[1] < typed.walk.shape[1] else ""
    else:
        effect = "" if use.target.is_a5 or typed.walk.step[0] == 1 else "miscounts the gaps between its runs"
    if effect and use.target.backend != "vpto" and not use.inst.source.is_cpp:
        yield Breach(
            f"{r.named(use, ends.view)} has the sizes {r.dims(view.shape)}, but its type says {r.dims(written)}",
            f"the C++ of ptoas 0.80 goes by the type, so a device {effect} ({_header(use, ends)})",
            "write `?` in the partition's type for each size that is computed, as `ptolab compile` does",
            "warning",
        )


def _nibbles(use: RunView, ends: Ends) -> Iterator[Breach]:
    if counts_nibbles(use) and not use.inst.source.is_cpp:  # pto-isa itself counts them so
        yield Breach(
            f"{r.named(use, ends.view)} is taken to count 4-bit numbers, as it is twice as long as the tile",
            "ptoas 0.57, which PyPTO pins, takes its sizes and strides so, though its offsets count bytes; ptoas 0.80 "
            "counts pairs throughout, and would step twice as far from row to row",
            "with ptoas 0.80, halve the view's last size and its other strides",
            "warning",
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


def _geometry(use: RunView) -> Iterator[Breach]:
    """An empty transfer does nothing, and MX scales have an order of their own."""
    ends = ends_of(use)
    tile = use.tile(ends.tile)
    is_scale = ends.walk.order.startswith("mx") or r.is_one_of(tile.element, "f8E8M0")
    if is_scale or min(*use.valid(ends.tile), *use.extents(ends.view).shape) <= 0:
        return
    yield from starts_on_blocks(use)
    for limit in (
        _layouts_pair,
        _wide_elements,
        _two_axes,
        _boxes_of_view,
        _contiguous_runs,
        _shapes_agree,
        _sizes_in_type,
        _nibbles,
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


def _indexed(use: RunView) -> Iterator[Breach]:
    """`mgather` and `mscatter`."""
    role = "dst" if "dst" in use else "src"
    tile, table, cols = use.tile(role), use.extents("mem"), use.valid(role)[1]
    header = f"pto-isa `npu/{r.folder(use)}/{'MGather' if role == 'dst' else 'MScatter'}.hpp`"
    if not use.target.is_a5 and tile.space == "vec":
        for name in (role, "idx"):
            if not r.has_layout(use.tile(name), "ND"):
                yield Breach(f"on A2/A3 {r.named(use, name)} must be row_major", f"this does not compile ({header})")
    atomic = use.attr("scatterAtomicOp") if role == "src" and not use.target.is_a5 else "none"
    if atomic in ("max", "min") or (atomic == "add" and r.is_one_of(tile.element, "ui32")):
        yield Breach(f"A2/A3 has no atomic {atomic} of {tile.element}", f"this does not compile ({header})")
    if "scratch" in use and (room := prod(use.extents("scratch").shape)) < tile.rows * tile.cols:
        yield Breach(
            f"{r.named(use, 'scratch')} has {room} elements, but needs the {tile.rows * tile.cols} of all of dst",
            f"the scalar unit lays the whole tile out there, valid or not ({header})",
            kind="out-of-bounds",
        )
    if min(*use.valid(role), *table.shape) <= 0:
        return
    dims = list(zip(table.shape, table.strides, strict=True))
    if not picks_rows(use):
        wanted, manner = dense_strides(table.shape), "an index counts elements from the table's first, with no strides"
    elif use.target.is_a5 and tile.space == "vec":
        wanted, manner = [*table.strides[:-2], cols, 1], "A5 takes the rows to be as long as the tile's valid ones"
    else:
        pitch = (0, *table.strides)[-2]
        wanted = [*(stride * pitch for stride in dense_strides(table.shape[:-1])), 1]
        manner = "a row moves as one run of bytes, and only the stride between the last rows is read"
    if any(extent > 1 and stride != used for (extent, stride), used in zip(dims, wanted[-len(dims) :], strict=True)):
        yield Breach(
            f"{r.named(use, 'mem')} has the strides {list(table.strides)}, but a device goes by {wanted[-len(dims) :]}",
            f"{manner} ({header})",
        )


def _rows_are_runs(use: RunView) -> Iterator[Breach]:
    """For a copy from views to views."""
    for value in (*use.inst.all("src"), *use.inst.all("dst")):
        view = use.extents(value)
        if min(view.shape) > 0 and view.shape[-1] > 1 and view.strides[-1] != 1:
            yield Breach(
                f"the elements of a row of {value} are {view.strides[-1]} apart, but a device takes them side by side",
                f"each row moves as one run of bytes ({_PUT_HEADER})",
            )


def _whole_chunks(use: RunView) -> Iterator[Breach]:
    """A copy through UB loads and stores one chunk after another, each of the staging tile's valid shape."""
    why, staging = _PUT_HEADER, use.inst.all("staging")[0]
    views = [use.extents(value) for value in (*use.inst.all("src"), *use.inst.all("dst"))]
    tile, (chunk_rows, chunk_cols) = use.tile(staging), use.valid(staging)
    if use.attr("in_bytes") or not r.has_layout(tile, "ND") or any(min(view.shape) <= 0 for view in views):
        return
    *outer, rows, cols = (1, *min((view.shape for view in views), key=prod))
    if min(chunk_rows, chunk_cols) <= 0:
        yield Breach(f"{staging} has no valid elements to copy through", f"the loop over chunks never ends ({why})")
    elif prod(outer) * rows <= chunk_rows and cols <= chunk_cols:
        if cols < chunk_cols:
            yield Breach(
                f"{staging} has {chunk_cols} valid columns, but the views have {cols}",
                f"a copy that fits in the tile is one load and one store, of all its valid columns ({why})",
                f"give {staging} a valid shape of {prod(outer) * rows}x{cols}",
            )
    elif (tile.valid[1] is not None and cols % chunk_cols) or (tile.valid[0] is not None and rows % chunk_rows):
        yield Breach(
            f"the {rows}x{cols} elements of the views are no whole number of chunks of {chunk_rows}x{chunk_cols}",
            f"the library can shorten the last chunk only if the tile's type leaves its valid shape open ({why})",
            f"give {staging} the type valid=?x?, or a shape that divides the views",
            "error" if cols % chunk_cols else "warning",  # a load and a store count their rows by the view
        )


LOAD = (no_fp4_on_cube, _geometry)
STORE = (no_fp4_on_cube, _stored_type, _geometry)
INDEXED = (_indexed,)
STAGED = (_rows_are_runs, _whole_chunks)
ASYNC = (_rows_are_runs,)
