"""Vector ops that reduce each row, or each column, to one value."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops import library as lib
from ptolab.ops import rules as r
from ptolab.ops.definition import (
    Attr,
    Breach,
    InnerSync,
    Limit,
    Op,
    Operand,
    OpView,
    Rect,
    Rule,
    RunView,
    reads,
    tile_op,
    writes,
)
from ptolab.ops.extents import NOTHING, ceil_div
from ptolab.ops.library import ENDS_IN_BARRIER, a3_sync, is_a3, must_build
from ptolab.ops.overlap import Overlap, never, share_bytes
from ptolab.ops.scratch import Need, Scratch, always_used, shaped_like, vec_tile
from ptolab.target import REPEAT_BYTES
from ptolab.traits import Dataflow

_ROWS, _COLUMNS = 0, 1  # the axis that survives
_BINS = 256
_EXACT_IN_F16 = 2048  # f16 holds every integer up to this
_NUMBERS = r.elements("src", f"i16 i32 {r.FLOATS}", a5="i8 bf16")
_SOURCE = (r.in_space("src dst values"), r.layout("src", "ND"))
# The f32 shapes that pto-isa's `TRowReduceOps.hpp` reduces block by block, when the types alone show them.
_TUNED_SHAPES = ((64, 128), (32, 256), (16, 512), (8, 1024))
# The main instruction of a reduction of the rows, and of the columns.
_INSTRUCTIONS = {"sum": ("vcadd", "vadd"), "max": ("vcmax", "vmax"), "min": ("vcmin", "vmin"), "prod": ("vmul", "vmul")}


def _line(axis: int, use: OpView, tile: Value) -> Rect:
    rows, cols = use.valid("src")
    if not rows * cols:
        return NOTHING
    return (0, 0, rows, 1) if axis == _ROWS else (0, 0, 1, cols)


def _line_fits(axis: int, *, may_be_empty: bool) -> Rule:
    def rule(use: OpView) -> Iterator[str]:
        if may_be_empty and use.tile("dst").valid == (0, 0):  # how a producer marks a lane with nothing to do
            return
        if 0 in use.tile("src").valid and (axis == _ROWS or use.target.is_a5 or not may_be_empty):
            yield f"{r.named(use, 'src')} has no valid elements"
        yield from r.same_valid("src dst values", axis)(use)
        if axis == _ROWS or not may_be_empty:
            yield from r.valid_extent("dst", 1 - axis, 1)(use)

    return rule


def _ends_in_scalars(use: OpView) -> bool:
    """A2/A3 folds a row of integers, or any product, into one block, and leaves the rest to the scalar unit."""
    return not use.element("src").is_float or use.op.name == "pto.trowprod"


def _row_sync(use: OpView) -> InnerSync | None:
    return (lib.SCALAR_LOOP if _ends_in_scalars(use) else ENDS_IN_BARRIER) if is_a3(use) else None


def _row_scratch_suits(use: RunView) -> Iterator[Breach]:
    if use.target.is_a5 or "tmp" not in use:
        return
    source = lib.header(use, "TRowReduceOps")
    if _ends_in_scalars(use):
        if share_bytes(use, "tmp", "src", use.operand("src")):
            yield Breach(f"{r.named(use, 'tmp')} lies over {r.named(use, 'src')}", "tmp is filled before src is read")
    elif (
        REPEAT_BYTES < use.valid("src")[1] * use.element("src").size < 2 * REPEAT_BYTES
        and lib.blocks_per_row(use, "tmp") * r.BLOCK_BYTES < REPEAT_BYTES
    ):
        yield Breach(
            f"each row of {r.named(use, 'tmp')} must have {REPEAT_BYTES} bytes or more",
            why=f"otherwise the call returns without writing dst ({source})",
        )


def _results_keep_behind(use: RunView) -> Iterator[Breach]:
    """Unless A2/A3 first folds the rows into tmp, each row's result is stored before the next rows are read."""
    (rows, cols), size = use.valid("src"), use.element("src").size
    is_staged = is_a3(use) and cols * size > REPEAT_BYTES and not _ends_in_scalars(use)
    if is_staged or not share_bytes(use, "dst", "src", use.operand("src")):
        return
    pitch = use.allocated_shape("src")[1] * size
    step = use.element("dst").size * (use.allocated_shape("dst")[1] if use.tile("dst").blayout == "row_major" else 1)
    places = (divmod(use.start("dst") - use.start("src") + row * step, pitch) for row in range(rows))
    if any(row < hit < rows and byte < cols * size for row, (hit, byte) in enumerate(places)):
        yield Breach(f"{r.named(use, 'dst')} lies over {r.named(use, 'src')}, and overwrites rows before they are read")


def _row_scratch(use: OpView) -> Need:
    """A row of more than one repeat is first folded into the same row of tmp. Integers and products take a block."""
    (rows, cols), src, dst = use.valid("src"), use.tile("src"), use.tile("dst")
    size = cols * src.element.size
    if _ends_in_scalars(use):
        return 1, r.BLOCK_BYTES
    is_tuned = src.valid == src.shape and src.shape in _TUNED_SHAPES
    if is_tuned and (src.element.size, dst.blayout, dst.valid[1]) == (4, "col_major", 1):
        return 1, rows * size // 8
    if size <= REPEAT_BYTES:
        return 0, 0
    return rows, max(size // REPEAT_BYTES // 2 if use.op.name == "pto.trowsum" else 1, 1) * REPEAT_BYTES


def _tree_scratch(use: OpView) -> Need:
    rows, cols = use.valid("src")
    return (rows // 2, cols * use.element("src").size) if use.attr("isBinary") else (0, 0)


def _tree_tile(use: OpView) -> t.Tile | None:
    rows, cols = use.valid("src")
    return vec_tile(ceil_div(rows, 2), cols, use.element("src")) if use.attr("isBinary") else None


def _candidates(use: OpView) -> int:
    """The bytes that hold a value and an index for each repeat of a row, and then the values by themselves."""
    size = use.element("src").size
    repeats = ceil_div(use.valid("src")[1] * size, REPEAT_BYTES)
    return r.round_up(2 * repeats * size, r.BLOCK_BYTES) + r.round_up(repeats * size, r.BLOCK_BYTES)


def _row_search_scratch(use: OpView) -> Need:
    (rows, cols), size = use.valid("src"), use.element("src").size
    if cols * size > REPEAT_BYTES:
        return rows, _candidates(use)
    return (1, 2 * rows * size) if "values" in use else (0, 0)


def _row_search_sync(use: OpView) -> InnerSync | None:
    """The scalar unit puts the answer together if a row has several repeats, or if values go to a row-major tile."""
    cols = use.known_valid("src")[1]
    if use.target.is_a5 or cols is None:
        return None
    scatters = "values" in use and max(use.tile("values").cols, use.tile("dst").cols) > 1
    return lib.SCALAR_FINISH if scatters or cols * use.element("src").size > REPEAT_BYTES else ENDS_IN_BARRIER


def _column_search_scratch(use: OpView) -> Need:
    """A repeat of row numbers and one of the best values. 16-bit indices that are to be widened take a third."""
    size = use.element("src").size
    parts = 3 if size == 2 and "values" not in use else 2
    return 1, parts * min(r.round_up(use.valid("src")[1] * size, r.BLOCK_BYTES), REPEAT_BYTES)


def _indices_fit_f16(use: RunView) -> Iterator[Breach]:
    if is_a3(use) and use.element("src").size == 2 and "values" not in use and use.valid("src")[0] > _EXACT_IN_F16 + 1:
        yield Breach(
            f"on A2/A3, {r.named(use, 'src')} can have at most {_EXACT_IN_F16 + 1} valid rows",
            why=f"the indices pass through f16, which rounds larger ones ({lib.header(use, 'TColReduceIdx')})",
        )


def _result(axis: int, role: str = "dst") -> Operand:
    """A row's result is stored as one element."""
    result = writes(role, partial(_line, axis))
    return lib.by_element(result) if axis == _ROWS else result


def _fold(
    axis: int,
    name: str,
    scratch: Scratch | None,
    *rules: Rule,
    limits: Sequence[Limit],
    forms: Sequence[str] = (),
    attrs: Sequence[Attr] = (),
    cpp: str | Callable[[OpView], str] = "",
) -> Op:
    """A2/A3 starts the result for the columns as a copy of the first row, in whole blocks (`TColReduceOps.hpp`)."""
    prefix, by_rows = ("row", "col")[axis], axis == _ROWS
    scratches = [scratch] if scratch else []
    return tile_op(
        f"t{prefix}{name}",
        f"reduce.{prefix}{name}",
        [
            reads("src"),
            *(s.operand for s in scratches),
            _result(axis) if by_rows else lib.in_whole_units(_result(axis)),
        ],
        *forms,
        attrs=attrs,
        instruction=_INSTRUCTIONS[name][axis],
        rules=(
            *_SOURCE,
            r.same_element("src dst"),
            _NUMBERS,
            _line_fits(axis, may_be_empty=True),
            *rules,
            *scratches,
            Overlap("src", never, staged=by_rows),
        ),
        limits=limits,
        inner_sync=_row_sync if by_rows else a3_sync(ENDS_IN_BARRIER),
        cpp=cpp,
        dataflow=Dataflow.ROW if by_rows else Dataflow.COLUMN,
    )


def _search(axis: int, name: str, scratch: Scratch, *rules: Rule, limits: Sequence[Limit]) -> Op:
    prefix, by_rows = ("row", "col")[axis], axis == _ROWS
    return tile_op(
        f"t{prefix}{name}",
        f"reduce.{prefix}{name}",
        [reads("src"), scratch.operand, _result(axis), _result(axis, "values?")],
        rules=(
            *_SOURCE,
            *rules,
            r.when(lambda use: "values" not in use, r.elements("dst", "i32")),
            r.elements("dst", "i16 i32"),
            _TMP_LIKE_SRC,
            r.same_element("src values"),
            _line_fits(axis, may_be_empty=False),
            scratch,
            Overlap("src", lambda use: is_a3(use) and not by_rows, staged=True),
        ),
        limits=limits,
        inner_sync=_row_search_sync if by_rows else a3_sync(ENDS_IN_BARRIER),
        cpp=f"T{prefix.upper()}{name.upper()}($values, $dst, $src, $tmp)",
        dataflow=Dataflow.ROW if by_rows else Dataflow.COLUMN,
    )


def _byte(use: OpView) -> int:
    """`isMSB` is the older way to choose a byte."""
    byte = use.inst.attrs.get("isMSB", use.attr("byte"))
    return int(byte) if isinstance(byte, int) else -1


def _filters(use: OpView, tile: Value) -> Rect:
    """The wanted higher bytes: one for each row of 16-bit values, or one for each byte of 32-bit ones."""
    size = use.element("src").size
    higher = max(size - 1 - _byte(use), 0)
    if size == 2:
        return 0, 0, use.valid("src")[0] if higher else 0, 1
    return 0, 0, min(higher, 3), 1


def _histogram_rules(use: OpView) -> Iterator[str]:
    size = use.element("src").size
    if "byte" in use.inst.attrs and use.attr("byte") != _byte(use):
        yield "byte and isMSB name different bytes"
    if not 0 <= _byte(use) < size:
        yield f"byte must be from 0 to {size - 1} for elements of {use.element('src')}, not {_byte(use)}"
    if use.tile("dst").cols < _BINS:
        yield f"{r.named(use, 'dst')} must have {_BINS} columns, one for each value of a byte"
    if size == 2:
        yield from r.layout("idx", "DN")(use)
        yield from r.same_valid("src idx", 0)(use)
    elif _byte(use) < 3:
        yield from r.layout("idx", "ND")(use)
        yield from r.valid_extent("idx", 0, 3 - _byte(use), 0)(use)


def _filter_shape(use: OpView) -> Iterator[str]:
    src, idx = use.tile("src"), use.tile("idx")
    wanted = (idx.rows, 1) if src.element.size == 2 else (3 - _byte(use), src.cols)
    if wanted[0] and idx.shape != wanted:
        yield f"{r.named(use, 'idx')} must be {r.dims(wanted)}, not {r.dims(idx.shape)}"


@lib.in_a5_library
def _bins_are_packed(use: RunView) -> Iterator[Breach]:
    pitch = use.allocated_shape("dst")[1]
    if use.valid("src")[0] > 1 and pitch != _BINS:
        yield Breach(
            f"the rows of {r.named(use, 'dst')} are {pitch} elements apart, but must be {_BINS}",
            f"each row's counts follow those of the last with no gap ({lib.header(use, 'THistogram')})",
        )


_ROW_TYPES = r.elements("src", f"i16 i32 {r.FLOATS}", a5="i8")
_TMP_LIKE_SRC = r.on_a3(r.same_element("src tmp"))
_ROW_RESULT = r.require(
    lambda use: use.tile("dst").blayout == "row_major" or use.tile("dst").cols == 1,
    "a col_major dst must have one column",
)
_COLUMN_RESULT = r.layout("dst tmp", "ND")

_SIGNED = f"si16 si32 {r.FLOATS}"
_ROW_BUILDS = must_build("TRowReduceOps", r.elements("src", _SIGNED, a5="i8"))
_COLUMN_BUILDS = lib.signed_on_a3("TColReduceOps", "src")
_PRODUCT_BUILDS = must_build("TColProd", r.elements("src", f"i16 i32 bf16 {r.FLOATS}"))
_WIDE_INDICES = r.when(lambda use: use.element("src").size == 4, r.elements("dst", "i32"))
_NARROW_INDICES = r.when(lambda use: "values" in use and use.element("src").size == 2, r.elements("dst", "i16"))
_ROW_SEARCH_BUILDS = must_build("TRowReduceIdxOps", r.elements("src", _SIGNED), _WIDE_INDICES)
_COLUMN_SEARCH_BUILDS = must_build(
    "TColReduceIdx", r.on_a3(r.elements("src", f"ui16 ui32 {r.FLOATS}")), _WIDE_INDICES, _NARROW_INDICES
)
_ROW_SCRATCH = Scratch(_row_scratch, shaped_like("src"))
_ROW_SEARCH_SCRATCH = Scratch(_row_search_scratch, shaped_like("src"))
_COLUMN_SEARCH_SCRATCH = Scratch(_column_search_scratch, shaped_like("src"), apart="src dst values")

ROWS = (
    *(
        _fold(
            _ROWS,
            name,
            _ROW_SCRATCH,
            _ROW_TYPES,
            _ROW_RESULT,
            _TMP_LIKE_SRC,
            limits=[_ROW_BUILDS, _row_scratch_suits, _results_keep_behind],
        )
        for name in ("sum", "max", "min", "prod")
    ),
    *(_fold(_COLUMNS, name, None, _COLUMN_RESULT, limits=[_COLUMN_BUILDS]) for name in ("max", "min")),
    _fold(_COLUMNS, "prod", None, _COLUMN_RESULT, limits=[_COLUMN_BUILDS, _PRODUCT_BUILDS]),
    _fold(
        _COLUMNS,
        "sum",
        Scratch(_tree_scratch, _tree_tile, on_a5=always_used),
        _COLUMN_RESULT,
        r.same_element("src tmp"),
        limits=[_COLUMN_BUILDS],
        forms=["ins($src, $tmp{isBinary} : types) outs($dst : types)", "ins($src : types) outs($dst : types)"],
        attrs=[Attr("isBinary", False)],
        cpp=lambda use: "TCOLSUM($dst, $src, $tmp, @isBinary)" if "tmp" in use else "TCOLSUM($dst, $src)",
    ),
    *(
        _search(
            _ROWS, name, _ROW_SEARCH_SCRATCH, _ROW_TYPES, _ROW_RESULT, limits=[_ROW_SEARCH_BUILDS, _results_keep_behind]
        )
        for name in ("argmax", "argmin")
    ),
    *(
        _search(
            _COLUMNS,
            name,
            _COLUMN_SEARCH_SCRATCH,
            r.elements("src", f"{r.INTS} bf16 {r.FLOATS}"),
            _COLUMN_RESULT,
            limits=[_COLUMN_SEARCH_BUILDS, _indices_fit_f16],
        )
        for name in ("argmax", "argmin")
    ),
    tile_op(
        "thistogram",
        "reduce.histogram",
        [reads("src"), reads("idx", _filters), writes(extent=lambda use, tile: (0, 0, use.valid("src")[0], _BINS))],
        attrs=[Attr("byte", 1), Attr("isMSB", True)],
        rules=(
            r.only_a5,
            *_SOURCE,
            r.elements("src", "i16 i32"),
            r.in_space("idx"),
            r.layout("dst", "ND"),
            r.elements("idx", "i8"),
            r.elements("dst", "i32"),
            r.same_valid("src dst", 0),
            _histogram_rules,
        ),
        limits=[
            must_build(
                "THistogram",
                r.elements("src", "ui16 ui32"),
                r.elements("idx", "ui8"),
                r.elements("dst", "ui32"),
                _filter_shape,
            ),
            _bins_are_packed,
        ],
        cpp=lambda use: f"THISTOGRAM<HistByte::BYTE_{_byte(use)}>($dst, $src, $idx)",
    ),
)
