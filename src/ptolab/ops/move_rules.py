"""What each target asks of the ops that move data. Source: the static checks of pto-isa's `npu/*` headers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import prod

from ptolab.ir import types as t
from ptolab.ops import rules as r
from ptolab.ops.definition import OpView, Rule

MAX_EXTENT = 4095  # the cube and the fixpipe take sizes in 12 bits
_PLAIN = f"{r.INTS} f16 bf16 f32"
_EIGHT_BIT_FLOATS = f"{r.FP8} hif8"

# For each op and whether the target is A5: where it can move a tile to, from each buffer.
_ROUTES: Mapping[tuple[str, bool], Mapping[str, str]] = {
    ("pto.tmov", False): {"mat": "left right bias scaling", "vec": "vec", "acc": "mat vec"},
    ("pto.tmov", True): {"mat": "left right bias scaling", "vec": "vec mat", "acc": "mat vec"},
    ("pto.textract", False): {"mat": "left right", "vec": "vec", "acc": "mat"},
    ("pto.textract", True): {"mat": "left right scaling", "vec": "vec mat", "acc": "mat vec"},
    ("pto.tinsert", False): {"vec": "vec", "acc": "mat"},
    ("pto.tinsert", True): {"vec": "vec mat", "acc": "mat vec"},
}

# For whether the target is A5 and whether there is a scale: what the fixpipe makes of f32 and of i32.
_CONVERSIONS = {
    (False, False): ("f16 bf16", ""),
    (False, True): ("i8", "i8 i16 f16"),
    (True, False): ("f16 bf16 f32", "i32"),
    (True, True): (f"i8 f16 bf16 f32 {_EIGHT_BIT_FLOATS}", "i8 f16 bf16"),
}


def _between(source: str, dest: str, *rules: Rule) -> Rule:
    return r.when(lambda use: (use.tile("src").space, use.tile("dst").space) == (source, dest), *rules)


def _is_not_zn_to_l1(use: OpView) -> bool:
    """pto-isa inserts a ZN tile into another in L1, which ptoas does not allow."""
    are_zn = all(r.has_layout(use.tile(role), "ZN") for role in ("src", "dst"))
    return not (use.inst.source.is_cpp and are_zn and use.tile("dst").space == "mat")


def _from(source: str, *rules: Rule) -> Rule:
    return r.when(lambda use: use.tile("src").space == source, *rules)


def split_factors(use: OpView) -> tuple[int, int]:
    """Into how many parts, by rows and by columns, an accumulator is cut on its way to the vector cores."""
    mode = use.attr("accToVecMode")
    return 2 if mode == "dual_mode_split_m" else 1, 2 if mode == "dual_mode_split_n" else 1


def _scaled(use: OpView) -> bool:
    return "fp" in use or "pre_quant" in use


def partitions(roles: str) -> Rule:
    """Views that a transfer names are partitions with no empty axis."""
    wanted = roles.split()

    def rule(use: OpView) -> Iterator[str]:
        for role, value, view in r.views(use, wanted):
            if not view.partition:
                yield f"{role} {value} is a whole tensor_view; take a pto.partition_view of it"
            if 0 in view.shape:
                yield f"{role} {value} is empty: its shape is {r.dims(view.shape)}"

    return rule


def flat(roles: str) -> Rule:
    """What a DMA engine can take: one row of a size that the type gives."""
    wanted = roles.split()

    def rule(use: OpView) -> Iterator[str]:
        for role, value, view in r.views(use, wanted):
            if None in view.shape or any(extent != 1 for extent in view.shape[:-1]):
                yield f"{role} {value} must be one row of a static size, but is {r.dims(view.shape)}"

    return rule


def _same_width(use: OpView) -> Iterator[str]:
    source, dest = use.element("src"), use.element("dst")
    if source.size != dest.size:
        yield f"a copy cannot turn {source} into {dest}: the elements of src and dst must have the same size"


def _fixpipe_options(use: OpView) -> Iterator[str]:
    source = use.tile("src")
    options = [role for role in ("fp", "pre_quant") if role in use]
    if len(options) > 1:
        yield "give either fp or pre_quant, not both"
    if use.attr("reluPreMode") != "no_relu":
        options.append("reluPreMode")
    if options and source.space != "acc":
        yield f"{options[0]} works in the fixpipe, so {r.named(use, 'src')} must be in acc, not {source.space}"
    if "accToVecMode" in use.inst.attrs and "accToVecMode" in use.op.attrs:
        if (source.space, use.tile("dst").space) != ("acc", "vec"):
            yield "accToVecMode applies only to a move from acc to vec"
        if _scaled(use) and use.attr("accToVecMode").startswith("dual"):
            yield "a move that scales cannot also be split between the two vector cores"


_FIXPIPE = (_fixpipe_options, r.in_space("fp", "scaling"), _from("acc", r.elements("src", "f32 i32")))


def conversion_faults(use: OpView) -> Iterator[str]:
    source, dest = use.element("src"), use.element("dst")
    allowed = _CONVERSIONS[use.target.is_a5, _scaled(use)][not source.is_float]
    if not r.is_one_of(dest, allowed):
        how = "with" if _scaled(use) else "without"
        choices = f"; it can give {r.either(allowed.split())}" if allowed else ""
        yield f"{how} a scale, the fixpipe of {r.arch(use)} cannot turn {source} into {dest}{choices}"


def _stores_all(use: OpView) -> Iterator[str]:
    valid, view = use.tile("src").valid, use.view("dst").shape
    have, room = (prod(extent or 0 for extent in shape) for shape in (valid, view))
    if have and room and have != room and "fp" not in use:
        yield f"{r.named(use, 'src')} has {r.dims(valid)} valid elements, but {r.named(use, 'dst')} is {r.dims(view)}"


def _route(use: OpView) -> Iterator[str]:
    routes = _ROUTES[use.inst.name, use.target.is_a5]
    source, dest = use.tile("src").space, use.tile("dst").space
    if dest not in routes.get(source, "").split():
        known = "; ".join(f"{start} to {r.either(ends.split())}" for start, ends in routes.items())
        yield f"{r.arch(use)} has no path from {source} to {dest} for this op. It has: {known}"


def _window(inner: str, outer: str) -> Rule:
    """The `inner` tile, put at the op's row and column, lies within the `outer` one."""

    def rule(use: OpView) -> Iterator[str]:
        size = use.tile(inner).shape if inner == "dst" else use.tile(inner).valid
        for axis, role in enumerate(("row", "col")):
            start, extent, limit = r.constant(use, role), size[axis] or 0, use.tile(outer).shape[axis]
            if start is not None and not 0 <= start <= limit - extent:
                yield f"{r.AXES[axis]} {start} to {start + extent} lie outside {r.named(use, outer)}, which has {limit}"

    return r.ptoas_only(rule)


def _fractal(role: str, size: int) -> Rule:
    return r.require(lambda use: use.tile(role).fractal == size, f"{role} must have fractal={size}")


def regroups_scales(use: OpView) -> bool:
    """Whether a `tmov` lays out MX scales in ZZ blocks. Its third tile is then scratch space, and not a scale."""
    return "fp" in use and use.tile("fp").space != "scaling"


def _regrouped_shapes(use: OpView) -> Iterator[str]:
    source, dest = use.tile("src"), use.tile("dst")
    (rows, cols), (dst_rows, dst_cols) = source.valid, dest.valid
    if rows is None or cols is None or dst_rows is None or dst_cols is None:
        yield "laying out scales needs src and dst with static valid shapes"
        return
    if rows * cols != dst_rows * dst_cols:
        yield f"src has {rows * cols} scales, but dst has {dst_rows * dst_cols}"
    if cols != source.cols and (rows != 1 or use.attr("grpAxis") == "axis0"):
        yield f"the valid scales of src must be contiguous, but only {cols} of its {source.cols} columns are valid"
    if use.attr("grpAxis") == "axis0":
        if rows < 2 or rows % 2 or cols % 16:
            yield f"along axis0, src needs an even number of rows and a multiple of 16 columns, not {rows}x{cols}"
        return
    if dst_cols % 2:
        yield f"dst must have an even number of valid columns, not {dst_cols}"
    padded = r.round_up(dst_rows, 16)
    for role, needed in (("src", padded * dst_cols), ("dst", padded * dst_cols), ("fp", 64 + padded // 16 * dst_cols)):
        yield from r.holds_bytes(role, needed)(use)


def _row_or_element_indices(data: str) -> Rule:
    def rule(use: OpView) -> Iterator[str]:
        index, valid, mode = use.tile("idx"), use.tile(data).valid, use.attr("coalesce")
        along = index.valid[::-1] if index.blayout == "row_major" and mode else index.valid
        by_row = along[1] in (None, 0, 1) and not r.differ(along[:1], valid[:1])
        by_element = not r.differ(index.valid, valid)
        if not {"row": by_row, "elem": by_element, "": by_row or by_element}[mode]:
            needs = f"an index for each {'element' if mode == 'elem' else 'row'}"
            yield f"idx is valid over {r.dims(index.valid)}, but {data} ({r.dims(valid)}) needs {needs}"

    return rule


def _indexed(data: str) -> tuple[Rule, ...]:
    return (
        r.elements(data, _PLAIN, a5=_EIGHT_BIT_FLOATS),
        r.elements("idx", "i32"),
        r.same_element(f"{data} mem"),
        partitions("mem idx scratch"),
        r.when(
            lambda use: isinstance(use.inst["idx"].type, t.Tile) and use.tile(data).space != "mat",
            r.in_space(f"{data} idx"),
            r.layout(data, "row_major" if data == "src" else "ND DN"),
            r.layout("idx", "ND DN"),
            _row_or_element_indices(data),
        ),
    )


def _gather_operands(use: OpView) -> Iterator[str]:
    to_l1 = use.tile("dst").space == "mat"
    if not use.attr("coalesce"):
        yield "say whether it gathers rows or elements: add coalesce = #pto<coalesce row> or #pto<coalesce elem>"
    if isinstance(use.inst["idx"].type, t.View) != to_l1:
        yield "idx must be a view in global memory if dst is in mat, and a vec tile otherwise"
    if ("scratch" in use) != (to_l1 and use.attr("coalesce") == "elem"):
        yield "a scratch view is needed when elements are gathered into mat, and only then"


def _scatter_options(use: OpView) -> Iterator[str]:
    atomic = use.attr("scatterAtomicOp")
    ordered = "scatterConflict" in use.inst.attrs
    if not use.attr("coalesce") and (ordered or atomic != "none" or use.attr("scatterOob") != "undefined"):
        yield "scatterAtomicOp, scatterOob and scatterConflict need coalesce as well"
    if ordered and not use.target.is_a5:
        yield "scatterConflict exists only on A5"
    if atomic != "none":
        yield from r.elements("src", "i32 f32 f16" if atomic == "add" else "i32 f32")(use)


def _printable(use: OpView) -> Iterator[str]:
    if isinstance(use.inst["src"].type, t.View):
        if "tmp" in use:
            yield "a view is printed directly, with no tmp"
        return
    staged = "vec acc" if use.target.is_a5 else "vec mat acc"
    yield from r.in_space("src", staged if "tmp" in use else "vec")(use)
    yield from r.elements("src", f"{r.INTS} {r.FLOATS}")(use)


_TRANSFERABLE = r.elements("src dst", f"{_PLAIN} i64", a5=r.LOW_PRECISION)
_ACC_TO_MAT = _between("acc", "mat", r.layout("dst", "NZ"), r.on_a3(_fractal("dst", 512)))

LOAD = (
    partitions("src"),
    _TRANSFERABLE,
    r.in_space("dst", "vec mat"),
    _same_width,
    r.on_a5(
        r.when(lambda use: use.tile("dst").space == "vec", r.layout("dst", "ND DN NZ")),
        r.require(
            lambda use: use.element("dst").size < 8 or use.tile("dst").pad in ("null", "zero"),
            "a tile of 64-bit elements can be padded only with zero",
        ),
    ),
)
STORE = (
    partitions("dst"),
    _TRANSFERABLE,
    r.on_a3(r.in_space("src", "vec mat acc")),
    r.on_a5(r.in_space("src", "vec acc")),
    *_FIXPIPE,
    _stores_all,
    r.when("fp", r.attr_in("stPhase", ["unspecified"])),
    r.when(lambda use: use.tile("src").space != "acc", _same_width),
    r.on_a5(_from("vec", r.when(lambda use: 1 not in use.tile("src").shape, r.layout("src", "ND DN NZ")))),
    _from(
        "acc",
        r.when(
            "pre_quant",
            conversion_faults,
            r.require(lambda use: use.element("dst").name != "f8E5M2", "a store cannot convert to f8E5M2"),
        ),
        r.when(lambda use: not _scaled(use), r.elements("dst", "i32 f32 f16 bf16")),
        r.on_a3(r.require(lambda use: use.tile("src").cols <= MAX_EXTENT, f"src has over {MAX_EXTENT} columns")),
    ),
)
MOVE = (
    r.when(
        regroups_scales,
        r.require(lambda use: use.target.is_a5, "laying out MX scales (a third tile not in scaling) exists only on A5"),
        r.require(
            lambda use: (
                "pre_quant" not in use and "accToVecMode" not in use.inst.attrs and use.attr("reluPreMode") == "no_relu"
            ),
            "laying out scales takes no pre_quant, accToVecMode or reluPreMode",
        ),
        r.in_space("src dst fp"),
        r.distinct("src dst fp"),
        r.same_element("src dst fp"),
        r.elements("src", "ui8 hif8 f8E8M0"),
        r.layout("src", "ND"),
        r.layout("dst", "ZZ"),
        _regrouped_shapes,
    ),
    r.when(
        lambda use: not regroups_scales(use),
        r.require(lambda use: "grpAxis" not in use.inst.attrs, "grpAxis applies only where MX scales are laid out"),
        _TRANSFERABLE,
        _route,
        r.when(lambda use: use.tile("src").space == "mat" or not use.target.is_a5, r.same_shape("src dst")),
        *_FIXPIPE,
        r.when(lambda use: "fp" in use or use.attr("reluPreMode") != "no_relu", r.layout("src", "NZ")),
        r.on_a3(_between("acc", "mat", _fractal("dst", 512), r.when("fp", r.layout("dst", "NZ")))),
    ),
)
EXTRACT = (
    _route,
    _window("dst", "src"),
    *_FIXPIPE,
    r.when(
        lambda use: use.tile("src").space != "acc",
        r.same_element("src dst"),
        r.ptoas_only(r.elements("dst", "i8 f16 bf16 f32", a5=r.LOW_PRECISION)),
    ),
    _from("acc", r.layout("src", "NZ"), conversion_faults),
    _ACC_TO_MAT,
    _between("acc", "vec", r.layout("dst", "ND")),
    _between("mat", "left", r.layout("src", "row_major NZ"), r.layout("dst", "ZZ NZ")),
    _between("mat", "right", r.on_a3(r.layout("src", "row_major NZ")), r.on_a5(r.layout("src", "ZN NZ"))),
    _between("mat", "right", r.layout("dst", "ZN")),
    _between("mat", "scaling", r.elements("src", "f8E8M0")),
    r.on_a5(_between("vec", "vec", r.layout("src dst", "ND"))),
)
INSERT = (
    _route,
    _window("src", "dst"),
    *_FIXPIPE,
    _from("acc", r.layout("src", "NZ"), r.layout("dst", "ND NZ"), conversion_faults),
    _ACC_TO_MAT,
    _from("vec", r.same_element("src dst"), r.elements("src", "i8 f16 bf16 f32", a5=f"i32 {r.LOW_PRECISION}")),
    r.when(
        _is_not_zn_to_l1,
        r.on_a5(_from("vec", r.layout("src dst", "ND NZ"))),
        _between("vec", "mat", r.layout("dst", "NZ")),
    ),
    r.on_a5(
        _between(
            "vec",
            "vec",
            r.require(lambda use: use.tile("src").slayout == use.tile("dst").slayout, "src and dst differ in layout"),
        )
    ),
    r.when(
        lambda use: use.attr("tinsertMode"),
        r.in_space("src"),
        r.in_space("dst", "mat"),
        r.layout("src", "NZ"),
    ),
)
GATHER = (
    _gather_operands,
    *_indexed("dst"),
    r.when(lambda use: use.tile("dst").space == "mat", r.layout("dst", "NZ"), _fractal("dst", 512)),
    r.same_element("dst scratch"),
)
SCATTER = (r.in_space("src"), *_indexed("src"), _scatter_options)
GET_VALUE = (r.in_space("src"), r.gives(lambda use: use.element("src")))
SET_VALUE = (r.in_space("dst"),)
PRINT = (_printable, partitions("src tmp"), r.same_element("src tmp"))
