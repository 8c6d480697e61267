"""Where a call of pto-isa means something else than the op with the same operands, or may do what ptoas refuses."""

from __future__ import annotations

from dataclasses import replace

from ptolab.cpp.builder import CannotLift, LiftedBuilder
from ptolab.cpp.operands import CallArgument, TensorArgument, TileArgument
from ptolab.ir import Attribute
from ptolab.ir import types as t
from ptolab.ops import Op
from ptolab.ops.enums import ENUMS
from ptolab.ops.overlap import never
from ptolab.ops.rules import FP4, has_layout, is_one_of
from ptolab.ops.scratch import scratch_of
from ptolab.ops.views import Walk
from ptolab.target import Target

RoleArguments = dict[str, list[CallArgument]]
Attributes = dict[str, Attribute]

# Unless it is told to, TCVT does not saturate between these types (pto-isa `npu/*/TCvt.hpp`).
_WRAPPING = {("f16", "i8"), ("f16", "ui8"), ("f16", "i16"), ("f32", "i16"), ("i32", "i16"), ("i64", "i32")}


def as_library_means(b: LiftedBuilder, op: Op, target: Target, roles: RoleArguments, attrs: Attributes) -> None:
    """Changes `roles` and `attrs` in place."""
    tiles = {role: given[0] for role, given in roles.items() if isinstance(given[0], TileArgument)}
    if "satmode" in op.attrs:
        attrs["satmode"] = _saturation(tiles, attrs, target)
    if "coalesce" in op.attrs:
        attrs.setdefault("coalesce", ENUMS["coalesce"]("row"))
    if "maskPattern" in op.attrs and "indices" not in roles:
        attrs.setdefault("maskPattern", ENUMS["mask_pattern"]("P1111"))
    if "core_type" in op.attrs:
        attrs.setdefault("core_type", ENUMS["sync_core_type"]("aiv_only"))
        if attrs.setdefault("mode", ENUMS["sync_all_mode"]("hard")) == "hard":
            roles.clear()
    if attrs.get("quant_type") == "INT8_SYM" and "offset" in roles:
        roles["tmp"] = roles.pop("offset")
    for role, tile in tiles.items():
        if is_one_of(tile.type.element, FP4):
            roles[role] = [_in_pairs(b, tile)]
    if op.action in ("tload", "tstore"):
        _transfer(b, roles, tiles)
    if op.action == "tstore":
        roles["dst"] = list(map(_stored_to, roles["dst"]))
    if "below" in op.by_role:
        roles["below"] = roles["dst"]
    if op.action == "matmul":
        _matmul(b, op, roles, tiles)
    if "tinsertMode" in op.attrs and has_layout(tiles["src"].type, "NZ") and tiles["dst"].type.space == "mat":
        roles["dst"] = [_as_nz(tiles["dst"])]
    if "tmp" in tiles:
        _scratch(b, op, target, roles, tiles)


def _saturation(tiles: dict[str, TileArgument], attrs: Attributes, target: Target) -> Attribute:
    """With no tmp, A2/A3 saturates between all other types, whatever it is told."""
    source, result = tiles["src"].type.element, tiles["dst"].type.element
    may_wrap = (source.name, result.name) in _WRAPPING
    if not target.is_a5 and "tmp" not in tiles and not may_wrap:
        return ENUMS["saturation_mode"]("ON")
    return attrs.get("satmode") or ENUMS["saturation_mode"]("OFF" if may_wrap else "ON")


def _with_open_valid_shape(b: LiftedBuilder, tile: TileArgument) -> TileArgument:
    rows, cols = (
        given or b.constant(fixed or 0, t.I32) for given, fixed in zip(tile.valid, tile.type.valid, strict=True)
    )
    return tile._replace(type=replace(tile.type, valid=(None, None)), valid=(rows, cols))


def _matmul(b: LiftedBuilder, op: Op, roles: RoleArguments, tiles: dict[str, TileArgument]) -> None:
    """M and K come from the left factor and N from the right one. No other valid extent has to agree with them."""
    for role in ("rhs", "dst", "acc", "lhs_scale", "rhs_scale"):
        if role in tiles:
            roles[role] = [_with_open_valid_shape(b, tiles[role])]
    if "acc" in op.by_role:
        roles.setdefault("acc", roles["dst"])


def _in_pairs(b: LiftedBuilder, tile: TileArgument) -> TileArgument:
    """The library counts 4-bit numbers, and the IR pairs of them."""
    type = tile.type
    if type.space != "vec" or not has_layout(type, "ND"):
        raise CannotLift("4-bit floats are modelled only in row-major tiles in UB")
    (rows, cols), (given_rows, given_cols) = type.valid, tile.valid
    halved = replace(type, cols=type.cols // 2, valid=(rows, cols and cols // 2))
    return tile._replace(type=halved, valid=(given_rows, given_cols and b.binary("shrsi", given_cols, 1)))


def _transfer(b: LiftedBuilder, roles: RoleArguments, tiles: dict[str, TileArgument]) -> None:
    role = "src" if "dst" in tiles else "dst"
    (view,), tile = roles[role], tiles.get("dst") or tiles["src"]
    assert isinstance(view, TensorArgument)
    shape = view.type.shape
    if is_one_of(tile.type.element, FP4):
        *strides, cols = (b.binary("shrsi", number, 1) for number in (*view.strides[:-1], view.shape[-1]))
        type = replace(view.type, shape=(*shape[:-1], shape[-1] and shape[-1] // 2))
        roles[role] = [TensorArgument(type, view.pointer, (*view.shape[:-1], cols), (*strides, view.strides[-1]))]
    elif role == "src" and str(view.type.layout).startswith("mx") and None not in shape:
        # Scales move in whole boxes, whatever the valid shape (pto-isa `npu/a5/TLoad.hpp`).
        moved = Walk(str(view.type.layout), [(extent or 0, 0) for extent in shape]).shape
        valid = min(moved[0], tile.type.rows), min(moved[1], tile.type.cols)
        roles["dst"] = [TileArgument(replace(tile.type, valid=valid), tile.address)]


def _stored_to(view: CallArgument) -> CallArgument:
    """One image in NC1HWC0 lies as an NZ matrix does, with a row for each pixel."""
    if not isinstance(view, TensorArgument) or view.type.layout not in t.CONV_LAYOUTS:
        return view
    if view.type.layout != "nc1hwc0" or view.type.shape[0] != 1:
        raise CannotLift(f"a store to Layout::{view.type.layout.upper()} is modelled only for one image in NC1HWC0")
    return view._replace(type=replace(view.type, layout="nz"))


def _as_nz(tile: TileArgument) -> TileArgument:
    """TINSERT writes NZ boxes to L1 whatever the type says, and takes its major extent for the rows."""
    type = tile.type
    if type.blayout == "col_major":
        return tile._replace(type=replace(type, slayout="row_major"))
    shape = type.cols, type.rows
    return TileArgument(t.Tile("mat", *shape, type.element, shape, "col_major", "row_major"), tile.address)


def _scratch(b: LiftedBuilder, op: Op, target: Target, roles: RoleArguments, tiles: dict[str, TileArgument]) -> None:
    """The library wants a tmp even where it never touches one, and it does not look at a tmp's valid shape."""
    scratch, tmp = scratch_of(op), tiles["tmp"]
    if scratch and target.is_a5 and scratch.on_a5 is never:
        del roles["tmp"]
        return
    rows, cols = (
        given and b.binary("minui", given, most) for given, most in zip(tmp.valid, tmp.type.shape, strict=True)
    )
    roles["tmp"] = [tmp._replace(valid=(rows, cols))]
