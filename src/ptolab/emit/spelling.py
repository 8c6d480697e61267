"""How types, constants and names are spelled in C++."""

from __future__ import annotations

import math
import re

from ptolab.ir import Attribute
from ptolab.ir import types as t
from ptolab.ops import rules
from ptolab.ops.arithmetic import wrap
from ptolab.ops.enums import CPP_ELEMENTS, ENUMS
from ptolab.ops.views import packed_axis

_SCALARS = {
    **CPP_ELEMENTS,
    **{f"si{bits}": f"int{bits}_t" for bits in (8, 16, 32, 64)},
    "i1": "bool",
    "index": "int64_t",
    "f64": "double",
}
_QUALIFIERS = {"vec": "ubuf", "mat": "cbuf", "left": "ca", "right": "cb", "acc": "cc", "scaling": "fbuf"}
_HANDLES = {
    "!pto.async_session": "pto::comm::AsyncSession",
    "!pto.async_event": "pto::comm::AsyncEvent",
    "!pto.async_session<urma>": "pto::comm::AsyncSession",
    "!pto.async_event<urma>": "pto::comm::AsyncEvent",
    "!pto.prefetch_async_context": "pto::PrefetchAsyncContext",
    "vector<4xi16>": "pto::MrgSortExecutedNumList",
}

# What an author's name must not hide: the keywords, and what the emitted code or its headers define.
_TAKEN = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class compl
concept const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype default delete do
double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace
new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires return
short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try typedef
typeid typename union unsigned using virtual void volatile wchar_t while xor xor_eq
aicore assert block_idx block_num cache_line_t dcci dsb errno event_t ffts_cross_core_sync get_block_idx get_block_num
get_buf get_subblockdim get_subblockid getFFTSMsg GetScaleAddr GlobalTensor linux main mem_dsb_t pipe_barrier rls_buf
set_ffts_base_addr set_flag set_intra_block set_mask_norm set_vector_mask stderr stdin stdout Tile TPipe trap unix
wait_flag wait_flag_dev wait_intra_block BaseShape2D ConvTile FixpipeParams TileShape2D get_ctrl get_l2_cache_offset
sbitset0 sbitset1 set_ctrl
"""
_RESERVED = frozenset((*_TAKEN.split(), *_SCALARS.values()))
_ODD_CHARACTER = re.compile(r"\W", re.ASCII)


class NoSpellingError(Exception):
    """A type that C++ for pto-isa cannot express."""


def symbol(name: str) -> str:
    """A function's name, changed only as far as C++ forces."""
    plain = _ODD_CHARACTER.sub("_", name)
    if not plain or plain[0].isdigit():
        return f"f{plain}"
    return f"{plain}_" if plain in _RESERVED else plain


def identifier(name: str) -> str:
    """A value's name. One in capitals could be a macro of the toolchain's, so it gets a mark."""
    plain = _ODD_CHARACTER.sub("_", name).lstrip("_")
    if not plain or plain[0].isdigit():
        return f"v{plain}"
    like_a_type = plain[0].isupper() and plain.endswith("_t")
    like_a_macro = len(plain) > 2 and plain.isupper()
    return f"{plain}_" if plain in _RESERVED or like_a_type or like_a_macro else plain


def string(text: str) -> str:
    plain = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}" for byte in text.encode())
    return '"' + "".join(plain).replace("\\012", "\\n") + '"'


def plain_type(type: t.Type) -> str:
    """Any type but a tile or a view."""
    if isinstance(type, t.Pointer):
        return f"__{_QUALIFIERS.get(type.space, 'gm')}__ {plain_type(type.element)}*"
    if isinstance(type, t.Struct):
        return f"struct {{ {' '.join(f'{plain_type(field)} f{index};' for index, field in enumerate(type.fields))} }}"
    spelled = _SCALARS.get(type.name) if isinstance(type, t.Scalar) else _HANDLES.get(str(type))
    if spelled is None:
        raise NoSpellingError(f"a value of type {type} cannot be written in C++ here")
    return spelled


def literal(value: Attribute, type: t.Type) -> str:
    if not isinstance(type, t.Scalar):
        return "{" + ", ".join(map(str, value * 4 if len(value) == 1 else value)) + "}"
    if type.is_float:
        if math.isnan(value):
            return '__builtin_nanf("")'
        if math.isinf(value):
            return "-__builtin_inff()" if value < 0 else "__builtin_inff()"
        return repr(float(value)) if type.name == "f64" else f"{float(value)!r}f"
    number = wrap(int(value), type)
    if type.bits == 1:
        return "true" if number else "false"
    if number == -(1 << 63):
        return "-9223372036854775807 - 1"
    return f"{number}u" if number >= 1 << 63 else str(number)


def layout(name: str) -> str:
    return ENUMS["conv_layout" if name in t.CONV_LAYOUTS else "layout"].cpp[name]


def tile_type(tile: t.Tile) -> str:
    if isinstance(tile, t.ConvTile):
        dims = f"pto::ConvTileShape<{', '.join(map(str, tile.dims))}>"
        return f"ConvTile<TileType::Mat, {plain_type(tile.element)}, {tile.buffer_size}, {layout(tile.layout)}, {dims}>"
    shape, valid = list(tile.shape), list(tile.valid)
    role = ENUMS["address_space"].cpp[tile.space]
    if tile.space == "scaling" and tile.element.name == "f8E8M0" and tile.blayout == tile.slayout:
        role = "TileType::ScaleLeft" if tile.blayout == "row_major" else "TileType::ScaleRight"
    if tile.space in ("left", "right") and rules.is_one_of(tile.element, f"{rules.FP8} {rules.FP4}"):
        depth = 1 if tile.space == "left" else 0  # the cube reads narrow factors over the whole of K
        if valid[depth] is not None and (tile.space == "right" or tile.rows != 1):
            valid[depth] = shape[depth]
    if (axis := packed_axis(tile)) is not None:
        shape[axis] *= 2
        valid[axis] = None if (extent := valid[axis]) is None else extent * 2
    arguments = (
        role,
        plain_type(tile.element),
        *shape,
        f"BLayout::{_camel(tile.blayout)}",
        *(-1 if extent is None else extent for extent in valid),
        f"SLayout::{_camel(tile.slayout)}",
        tile.fractal,
        f"PadValue::{tile.pad.title()}",
        f"CompactMode::{_camel(t.COMPACT_MODES[tile.compact])}",
    )
    return f"Tile<{', '.join(map(str, arguments))}>"


def _camel(name: str) -> str:
    return name.title().replace("_", "")
