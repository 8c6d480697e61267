"""Convolution: feature maps and weights in L1, and `timg2col`, which unrolls a feature map into a left factor."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.ops import pitch
from ptolab.ops import rules as r
from ptolab.ops.definition import (
    TILE,
    Attr,
    Breach,
    Limit,
    Op,
    OpView,
    Rule,
    RunView,
    always,
    integer,
    reads,
    takes,
    writes,
)
from ptolab.ops.views import dense_strides
from ptolab.target import Pipe
from ptolab.traits import Trait

_FEATURE_MAPS = ("nc1hwc0", "ndc1hwc0")
_WEIGHTS = ("fractal_z", "fractal_z_3d")
# In bits, as the instruction takes them. The other fields have 16.
_WIDTHS = {"pad_list": 8, "repeat_time": 8, "repeat_mode": 8, "transpose": 1, "filter_h": 9, "filter_w": 9}
_WIDTHS |= {f"{name}_{axis}": 8 for name in ("stride", "dilation") for axis in "hw"}


class ConvConfig(NamedTuple):
    """The `config` of a conv tile's allocation, with pto-isa's defaults (`ConvTile` in `common/pto_tile.hpp`)."""

    fmap_h: int = 0
    fmap_w: int = 0
    pad_list: tuple[int, ...] = (0, 0, 0, 0)  # left, right, top, bottom
    filter_h: int = 1
    filter_w: int = 1
    dilation_h: int = 1
    dilation_w: int = 1
    stride_h: int = 1
    stride_w: int = 1
    pad_value: float = 0
    channel_size: int = 0
    repeat_stride: int = 0
    repeat_time: int = 1
    repeat_mode: int = 0
    dst_stride: int = 0
    dst_mposition: int = 0
    transpose: int = 0


def _field(key: str, text: str) -> float | tuple[int, ...]:
    """Raises ValueError, with a message for the user."""
    if key not in ConvConfig._fields:
        raise ValueError(f"the config has no field '{key}'")
    literal = text.partition(":")[0].strip()
    literal = {"true": "1", "false": "0"}.get(literal, literal)
    try:
        if key == "pad_value":
            return int(literal) if literal.lstrip("-").isdecimal() else float(literal)
        numbers = tuple(map(int, literal.split("x")))
    except ValueError:
        raise ValueError(f"{key} must be a decimal number, not '{text}'") from None
    count, limit = 4 if key == "pad_list" else 1, 1 << _WIDTHS.get(key, 16)
    if len(numbers) != count or not all(0 <= number < limit for number in numbers):
        raise ValueError(f"{key} must be {'four numbers' if count > 1 else 'a number'} below {limit}, not '{text}'")
    return numbers if count > 1 else numbers[0]


def written_config(allocation: Inst) -> ConvConfig:
    """Raises ValueError, with a message for the user."""
    written = allocation.attrs.get("config", {})
    if not isinstance(written, dict):
        raise ValueError("the config must be a #pto.conv_tile_config")
    return ConvConfig._make((ConvConfig()._asdict() | {k: _field(k, str(v)) for k, v in written.items()}).values())


def config_of(tile: Value) -> ConvConfig | None:
    """None if the text does not tell which allocation the tile comes from, or its config is malformed."""
    maker = tile.maker
    while maker and maker.name in ("pto.tassign", "pto.copy_tile_descriptor"):
        maker = maker.operands[0].maker
    try:
        return written_config(maker) if maker and maker.name == "pto.alloc_tile" else None
    except ValueError:
        return None


def conv_tile(use: OpView, role: str | Value) -> t.ConvTile:
    type = use.operand(role).type
    assert isinstance(type, t.ConvTile)
    return type


def has_conv_tile(inst: Inst) -> bool:
    return any(isinstance(value.type, t.ConvTile) for value in (*inst.operands, *inst.results))


def or_else(conv_rules: Sequence[Rule], plain_rules: Sequence[Rule]) -> tuple[Rule, ...]:
    """The rules of an op that has one set for conv tiles and another for all other tiles."""
    return (
        r.when(lambda use: has_conv_tile(use.inst), *conv_rules),
        r.when(lambda use: not has_conv_tile(use.inst), *plain_rules),
    )


def _loaded_in_runs(use: RunView) -> Iterator[Breach]:
    """The load goes by the tile's axes, and reads no stride within a row of blocks, or within a box of weights."""
    view, tile = use.extents("src"), conv_tile(use, "dst")
    if tile.layout not in ("nc1hwc0", *_WEIGHTS):
        return
    why = f"the load copies runs of whole blocks along the tile's axes (pto-isa `npu/{r.folder(use)}/TLoad.hpp`)"
    if tile.layout == "nc1hwc0" and (1,) * (len(tile.dims) - len(view.shape)) + view.shape != tile.dims:
        yield Breach(f"{r.named(use, 'src')} is {r.dims(view.shape)}, but the tile is {r.dims(tile.dims)}", why)
    dense = 3 if len(tile.dims) == 4 else 2
    axes = zip(view.shape[-dense:], view.strides[-dense:], dense_strides(view.shape[-dense:]), strict=True)
    for extent, stride, wanted in axes:
        if extent > 1 and stride != wanted:
            yield Breach(f"{r.named(use, 'src')} has a stride of {stride} where a device takes {wanted}", why)


def load_limits(limits: Sequence[Limit]) -> tuple[Limit, ...]:
    """A conv tile is loaded by other code of pto-isa's, which has limits of its own."""

    def limit(use: RunView) -> Iterator[Breach]:
        if has_conv_tile(use.inst):
            yield from _loaded_in_runs(use)
        else:
            yield from (breach for plain in limits for breach in plain(use))

    return (limit,)


def _unrolled_pitch(use: OpView) -> int | None:
    """The result is packed to its valid shape, unless A5 is given a stride (pto-isa `npu/*/TImg2col.hpp`)."""
    config = config_of(use.inst["src"])
    if config and config.dst_stride:
        return config.dst_stride * pitch.BOX_ROWS
    return pitch.packed(use, "dst", use.valid("dst"))


def _is_conv(role: str, layouts: tuple[str, ...] = t.CONV_LAYOUTS) -> Rule:
    def rule(use: OpView) -> Iterator[str]:
        type = use.operand(role).type
        if not isinstance(type, t.ConvTile):
            yield f"{r.named(use, role)} must be a !pto.conv_tile_buf"
        elif type.layout not in layouts:
            yield f"{r.named(use, role)} must have the layout {r.either(layouts)}, not {type.layout}"

    return rule


def _allocation(use: OpView) -> Iterator[str]:
    tile = conv_tile(use, use.inst.result)
    block = r.BLOCK_BYTES // tile.element.size
    if tile.layout in (*_FEATURE_MAPS, *_WEIGHTS) and tile.dims[-1] != block:
        yield f"in the layout {tile.layout} the last axis must be one block, {block} elements, not {tile.dims[-1]}"
    if "valid_row" in use or "valid_col" in use or tile.valid_dims != tile.dims:
        yield "ptolab supports only conv tiles that are valid as a whole; give the tile the shape that is loaded"
    try:
        config = written_config(use.inst)
    except ValueError as error:
        yield str(error)
        return
    if 0 in (config.filter_h, config.filter_w, config.dilation_h, config.dilation_w, config.stride_h, config.stride_w):
        yield "the filter's size, its dilation and its stride must be above 0"
    if (config.dst_stride or config.dst_mposition) and not use.target.is_a5:
        yield "dst_stride and dst_mposition exist only on A5"


def _view_matches(use: OpView) -> Iterator[str]:
    view, tile = use.view("src"), conv_tile(use, "dst")
    if view.layout != tile.layout:
        yield f"{r.named(use, 'src')} must have the layout of the tile, #pto.conv_layout<{tile.layout}>"
    if None not in view.shape and prod(extent or 0 for extent in view.shape) != tile.count:
        yield f"{r.named(use, 'src')} is {r.dims(view.shape)}, which does not fill a tile of {r.dims(tile.dims)}"
    if view.element.size != tile.element.size:
        yield f"it cannot load {view.element} elements into a tile of {tile.element}"


def _window_starts_inside(use: OpView) -> Iterator[str]:
    config, start = config_of(use.inst["src"]), r.constant(use, "pos_k") if "pos_k" in use else 0
    if config and config.channel_size and start is not None:
        depth = config.channel_size * config.filter_h * config.filter_w
        if not 0 <= start < depth:
            yield f"pos_k is {start}, but the unrolled feature map has {depth} columns"


UNROLLED = writes()._replace(pitch=_unrolled_pitch)
ALLOCATE = (_allocation,)
LOAD = (_is_conv("dst"), _view_matches)
EXTRACT = (
    _is_conv("src", _WEIGHTS),
    r.in_space("dst", "right"),
    r.layout("dst", "ZN"),
    r.same_element("src dst"),
    r.require(lambda use: len(use.inst.operands) == 4, "nothing is converted on the way from a conv tile"),
)
_UNROLL = (
    _is_conv("src", _FEATURE_MAPS),
    r.in_space("dst", "left"),
    r.elements("src", "i8 f16 bf16 f32", a5="i16 i32"),
    r.same_element("src dst"),
    _window_starts_inside,
)
_SET_UP = (_is_conv("src"), r.attr_in("fmatrixMode", ("a_manual", "b_manual")))
_MODE = Attr("fmatrixMode", "a_manual", "fmatrix_mode")


def _has_default_mode(use: OpView) -> bool:
    return bool(use.attr("fmatrixMode") == _MODE.default)


def _unroll_call(use: OpView) -> str:
    options = "" if _has_default_mode(use) else "<^dst, ^src, @fmatrixMode>"
    positions = ", ".join(f"(uint16_t)${role}" if role in use else "0" for role in ("pos_m", "pos_k"))
    return f"TIMG2COL{options}($dst, $src, {positions})"


def _set_up(name: str, callee: str, register: str) -> Op:
    """Copies part of a tile's config to the register that a `timg2col` in a manual mode reads."""
    return Op(
        name,
        [takes("src", TILE)],
        "$src{} : types",
        action="set_img2col",
        compute=register,
        attrs=[_MODE],
        rules=_SET_UP,
        traits=Trait.CONV_TILES,
        cpp=lambda use: f"{callee}($src)" if _has_default_mode(use) else f"{callee}<^src, @fmatrixMode>($src)",
    )


ROWS = (
    Op(
        "timg2col",
        [UNROLLED, reads("src"), integer("pos_m?"), integer("pos_k?")],
        "$dst, $src[?, pos_m = $pos_m?][?, pos_k = $pos_k?]{} : ^dst, ^src",
        action="img2col",
        pipe=always(Pipe.MTE1),
        attrs=[_MODE],
        rules=_UNROLL,
        traits=Trait.CONV_TILES,
        cpp=_unroll_call,
    ),
    _set_up("set_fmatrix", "SETFMATRIX", "fmatrix"),
    _set_up("set_img2col_rpt", "SET_IMG2COL_RPT", "repeat"),
    _set_up("set_img2col_padding", "SET_IMG2COL_PADDING", "padding"),
)
