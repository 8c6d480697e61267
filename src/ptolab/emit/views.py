"""Views on global memory, as pto-isa's `GlobalTensor`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ptolab.emit import spelling
from ptolab.emit.writer import CppWriter, Term, ViewTerms, plus, times
from ptolab.ir import Function, Value
from ptolab.ir import types as t
from ptolab.ops import OpView, l2_cache
from ptolab.ops.descriptor_rules import MAX_RANK
from ptolab.ops.kinds import action_of, is_plain_load_or_store
from ptolab.ops.rules import dims, round_up
from ptolab.ops.views import (
    counts_nibbles,
    dense_strides,
    layout_from_strides,
    packed_axis,
    scale_layout,
    tile_and_view,
)


def suited_layouts(function: Function) -> dict[Value, set[str]]:
    """For each whole view, the layouts that suit the tiles which are loaded from it or stored to it."""
    suited: dict[Value, set[str]] = {}
    for inst in function.walk():
        if is_plain_load_or_store(inst):
            view, held = (inst["src"], inst["dst"]) if action_of(inst) == "tload" else (inst["dst"], inst["src"])
            while view.maker and action_of(view.maker) == "partition_view":
                view = view.maker["source"]
            if isinstance(held.type, t.Tile) and (wish := _layout_for(held.type)):
                suited.setdefault(view, set()).add(wish)
    return suited


def _layout_for(tile: t.Tile) -> str:
    if tile.space == "vec":
        return "nd" if tile.blayout == "row_major" else "dn"
    return scale_layout(tile)


def _inferred_layout(shape: Sequence[Term], strides: Sequence[Term], suited: set[str]) -> str:
    """Row-major unless the strides say otherwise. A single column is both, and then its tiles decide."""
    wish = next(iter(suited)) if len(suited) == 1 else ""
    if wish.startswith("mx"):
        return wish
    is_one_row = len(shape) < 2 or shape[-2] == 1
    return layout_from_strides(shape, strides) or wish or ("nd" if is_one_row else "dn")


def _padded(shape: Sequence[Term], strides: Sequence[Term]) -> tuple[list[Term], list[Term]]:
    """With axes of one element in front, up to the library's five."""
    missing = MAX_RANK - len(shape)
    outer = times(shape[0], strides[0]) if shape else 1
    return [1] * missing + list(shape), [outer] * missing + list(strides)


def _all_numbers(terms: Sequence[Term]) -> bool:
    return all(isinstance(term, int) for term in terms)


def _spelled(w: CppWriter, element: t.Scalar, static: t.Shape, window: ViewTerms, fixed: bool) -> tuple[str, str]:
    """A view's type and its constructor's arguments. Only if it is `fixed` are its strides part of the type."""
    wish = f"{'Gm' if fixed else 'Strided'}{dims(static).replace('?', 'N')}_{element.name}"
    if window.layout.startswith("mx") and element.name == "f8E8M0" and len(static) == 2:
        type, sizes = _scales_spelled(element, window, fixed)
        return w.alias(wish, type), window.data + sizes
    shape, strides = _padded(window.shape, window.strides)
    extents = [1] * (MAX_RANK - len(static)) + [-1 if extent is None else extent for extent in static]
    shown = ", ".join(map(str, extents)), ", ".join(map(str, strides if fixed else [-1] * MAX_RANK))
    type = (
        f"GlobalTensor<{spelling.plain_type(element)}, pto::Shape<{shown[0]}>, pto::Stride<{shown[1]}>, "
        f"{spelling.layout(window.layout)}>"
    )
    sizes = "" if fixed else "".join(f", {{{', '.join(map(str, terms))}}}" for terms in (shape, strides))
    return w.alias(wish, type), window.data + sizes


def _scales_spelled(element: t.Scalar, window: ViewTerms, fixed: bool) -> tuple[str, str]:
    """MX scales lie in blocks of 16 by 2, whose five axes the library works out from the two given."""
    units = (16, 2) if window.layout == "mx_a_zz" else (2, 16)
    whole = [round_up(n, unit) if isinstance(n, int) else n for n, unit in zip(window.shape, units, strict=True)]
    extents = ", ".join(map(str, whole))
    name, layout = spelling.plain_type(element), spelling.layout(window.layout)
    arguments = f"<{name}, {extents if fixed else '-1, -1'}, {layout}>"
    sizes = "" if fixed else f", {{{extents}}}" * 2
    return f"GlobalTensor<{name}, TileShape2D{arguments}, BaseShape2D{arguments}, {layout}>", sizes


def _view_type(value: Value) -> t.View:
    assert isinstance(value.type, t.View)
    return value.type


def _declare(w: CppWriter, value: Value, static: t.Shape, window: ViewTerms, fixed: bool) -> str:
    type, arguments = _spelled(w, _view_type(value).element, static, window, fixed)
    name = w.bind(value, type)
    w.windows[value] = window
    w.line(f"{type} {name}({arguments});", only_for=name)
    return name


def make(w: CppWriter, use: OpView, suited: Mapping[Value, set[str]]) -> None:
    inst, view = use.inst, use.view(use.inst.result)
    shape, strides = (tuple(map(w.term, inst.all(role))) for role in ("shape", "strides"))
    layout = use.attr("layout") or view.layout or _inferred_layout(shape, strides, suited.get(inst.result, set()))
    _declare(w, inst.result, view.shape, ViewTerms(w.names[inst["ptr"]], shape, strides, layout), fixed=False)


def partition(w: CppWriter, use: OpView) -> None:
    inst, view = use.inst, use.view(use.inst.result)
    source = w.windows[inst["source"]]
    offset = plus(*map(times, map(w.term, inst.all("offsets")), source.strides))
    sizes = tuple(map(w.term, inst.all("sizes")))
    # The library would go by an extent in the type, and ignore a size that is only known at run time.
    extents = view.shape if len(view.shape) == len(sizes) else sizes
    static = tuple(
        extent if isinstance(extent, int) and isinstance(size, int) else None
        for extent, size in zip(extents, sizes, strict=True)
    )
    layout = str(inst.attrs.get("layout") or view.layout or source.layout)
    window = ViewTerms(str(plus(source.data, offset)), sizes, source.strides, layout)
    fixed = None not in static and _all_numbers((*sizes, *source.strides))
    name = _declare(w, inst.result, static, window, fixed)
    w.windows[inst.result] = window._replace(data=f"{name}.data()")


def transfer(w: CppWriter, use: OpView) -> None:
    """A load or a store. If the library counts the tile in 4-bit numbers, the view is recounted to match."""
    tile_role, view_role = tile_and_view(use)
    view, axis = use.inst[view_role], packed_axis(use.tile(tile_role))
    if l2_cache.bypasses(use):
        view = _uncached(w, view, use.inst["l2_offset"])
    if axis is not None and len(_view_type(view).shape) > 1 - axis and not counts_nibbles(use):
        view = _in_halves(w, view, axis)
    w.call(use, use.op.template(use).replace(f"${view_role}", w.names[view]).replace(f"^{view_role}", w.types[view]))


def _uncached(w: CppWriter, view: Value, offset: Value) -> Value:
    """A copy of the view that lies `offset` bytes further on."""
    alias = Value(f"{view.name}_uncached", view.type)
    name, pointer = w.bind(alias, w.types[view]), spelling.plain_type(t.Pointer(_view_type(view).element))
    address = f"({pointer})((__gm__ uint8_t*){w.names[view]}.data() + {w.operand(offset)})"
    w.line(f"{w.types[view]} {name} = {w.names[view]};", f"TASSIGN({name}, {address});")
    w.windows[alias] = w.windows[view]._replace(data=f"{name}.data()")
    return alias


def _in_halves(w: CppWriter, view: Value, axis: int) -> Value:
    """The view, with 4-bit numbers counted along one axis instead of pairs of them."""
    window, static = w.windows[view], list(_view_type(view).shape)
    shape, strides = list(window.shape), [times(stride, 2) for stride in window.strides]
    shape[axis - 2] = times(shape[axis - 2], 2)
    static[axis - 2] = None if (extent := static[axis - 2]) is None else extent * 2
    if axis == 1:
        strides[-1] = window.strides[-1]
    halves = Value(f"{view.name}_halves", view.type)
    recounted = window._replace(shape=tuple(shape), strides=tuple(strides))
    _declare(w, halves, tuple(static), recounted, None not in static and _all_numbers(strides))
    return halves


def declare_slot(w: CppWriter, value: Value, like: ViewTerms | None) -> None:
    """A view that a fifo op will point at one of its slots, which are laid out `like` this."""
    view = _view_type(value)
    if like is None or len(like.shape) != len(view.shape):
        shape = tuple(extent or 1 for extent in view.shape)
        like = ViewTerms("", shape, tuple(dense_strides(shape)), view.layout or "nd")
    window = like._replace(data="nullptr")
    name = _declare(w, value, view.shape, window, None not in view.shape and _all_numbers(window.strides))
    w.windows[value] = window._replace(data=f"{name}.data()")


def general_type(w: CppWriter, view: t.View, layout: str) -> str:
    """The type of a view that may come from several places: its strides are not part of it."""
    blank = ViewTerms("", (1,) * len(view.shape), (1,) * len(view.shape), layout)
    return _spelled(w, view.element, view.shape, blank, fixed=False)[0]


def receive(w: CppWriter, value: Value, layout: str) -> None:
    """Notes that a variable which already has its name holds a view of the general type."""
    view, name = _view_type(value), w.names[value]
    axes = range(MAX_RANK - len(view.shape), MAX_RANK)
    shape = (f"{name}.GetShape({axis})" if n is None else n for axis, n in zip(axes, view.shape, strict=True))
    w.types[value] = general_type(w, view, layout)
    w.windows[value] = ViewTerms(f"{name}.data()", tuple(shape), tuple(f"{name}.GetStride({a})" for a in axes), layout)


def generalized(w: CppWriter, value: Value) -> tuple[str, str]:
    """The general type of a view, and an expression for it with that type."""
    view = _view_type(value)
    type, arguments = _spelled(w, view.element, view.shape, w.windows[value], fixed=False)
    return type, w.names[value] if type == w.types[value] else f"{type}({arguments})"


def property_of(w: CppWriter, use: OpView) -> None:
    view, axis = use.inst["view"], w.term(use.inst["axis"])
    window = w.windows[view]
    terms = window.shape if use.op.compute == "dim" else window.strides
    if isinstance(axis, int) and not 0 <= axis < len(terms):
        raise use.inst.error(f"{use.inst.name}: {view} has no axis {axis}")
    method = "GetShape" if use.op.compute == "dim" else "GetStride"
    found = terms[axis] if isinstance(axis, int) else f"{w.names[view]}.{method}({plus(axis, MAX_RANK - len(terms))})"
    w.define(use.inst.result, str(found))


def data_of(w: CppWriter, value: Value) -> str:
    """The address of a view's first element, or a pointer itself."""
    return w.windows[value].data if value in w.windows else w.names[value]


def over_pointer(w: CppWriter, pointer: Value, count: int) -> str:
    """Declares a view of `count` elements at a pointer, and gives its name."""
    assert isinstance(pointer.type, t.Pointer)
    view = Value(f"{pointer.name}_view", t.View((count,), pointer.type.element))
    return _declare(w, view, (count,), ViewTerms(w.names[pointer], (count,), (1,), "nd"), fixed=True)


def collective(w: CppWriter, use: OpView) -> None:
    """The library takes the members of a group as one array, so they must have one type."""
    members = use.inst.all("group")
    pairs = [(w.types[member], w.names[member]) for member in members]
    if len({type for type, _ in pairs}) > 1:
        pairs = [generalized(w, member) for member in members]
    type, array, group = pairs[0][0], w.claim("members"), w.claim("group")
    w.line(f"{type} {array}[] = {{{', '.join(text for _, text in pairs)}}};")
    w.line(f"auto {group} = pto::comm::ParallelGroup<{type}>::Create({array}, {len(pairs)}, {int(use.attr('root'))});")
    w.call(use, use.op.template(use).replace("$group", group))
