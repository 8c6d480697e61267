"""Reads the spelling of a type. Types are half of a file's bytes and few are distinct, so each is read once."""

from __future__ import annotations

import re
from functools import lru_cache
from math import prod

from ptolab.ir import types as t

_SPACES = {"gm": "gm"} | {name: space for space, alias in t.POINTER_SPACES.items() for name in (space, alias)}
_PAIRS = ("bf16x2", "hif8x2")
_PTO_ELEMENTS = (*t.PTO_FLOATS, *_PAIRS)
_MAX_LANES = 1 << 16
_TILE_KEYS = {
    "loc",
    "dtype",
    "rows",
    "cols",
    "v_row",
    "v_col",
    "valid",
    "blayout",
    "slayout",
    "fractal",
    "pad",
    "compact",
}


@lru_cache(maxsize=8192)
def parse_type(text: str) -> t.Type:
    """Raises ValueError, with a message for the user, if `text` is not a type."""
    head, bracket, body = "".join(text.split()).partition("<")
    if head == "!pto.align":
        return t.Align()
    if not bracket:
        return t.Opaque(head) if head[:1] == "!" and head[5:] not in _PTO_ELEMENTS else _scalar(head)
    parts = split_commas(body[:-1])
    match head:
        case "!pto.tile_buf":
            return _tile(parts)
        case "!pto.conv_tile_buf" if len(parts) > 2:
            return _conv_tile(parts)
        case "!pto.multi_tile_buf" if len(parts) > 1 and parts[-1].startswith("count="):
            tile = parse_type(parts[0]) if parts[0].startswith("!") else _tile(parts[:-1])
            if isinstance(tile, t.Tile):
                return t.MultiTile(tile, _count(parts[-1].removeprefix("count=")))
        case "!pto.ptr" | "" if len(parts) <= 2:
            return t.Pointer(_pointee(parts[0]), _space(parts[1]) if parts[1:] else "gm")
        case "memref":
            spaces = [_space(part) for part in parts[1:] if "address_space" in part]
            return t.MemRef(_shaped(parts[0])[1], spaces[0] if spaces else "gm", " ".join(text.split()))
        case "!pto.tensor_view" | "!pto.partition_tensor_view" if len(parts) <= 2:
            layout = _inner(parts[1]) if parts[1:] else None
            return t.View(*_shaped(parts[0]), "partition" in head, layout)
        case "!pto.local_array" | "vector" if len(parts) == 1:
            shape, element = _shaped(parts[0])
            array = t.Array(head, _static(shape), element)
            if head == "vector":
                _lanes(str(array.count))
            return array
        case "!pto.vreg" | "!pto.vmi.vreg" if len(parts) <= 2:
            lanes, _, name = parts[0].partition("x")
            return t.VReg(_lanes(lanes), _scalar(name), "vmi" in head, _layout(parts))
        case "!pto.mask":
            return t.VMask(_granularity(body[:-1], ("b8", "b16", "b32")))
        case "!pto.vmi.mask" if len(parts) <= 2:
            lanes, _, name = parts[0].partition("x")
            return t.VMask(_granularity(name, ("pred", "b8", "b16", "b32")), _lanes(lanes), _layout(parts))
        case "!pto.eventid_array":
            return t.EventIds(_count(body[:-1]))
        case "!pto.struct":
            return t.Struct(tuple(parse_type(part) for part in parts if part))
        case _ if head.startswith(("!", "tensor")) and head not in ("!pto.ptr", "!pto.multi_tile_buf"):
            return t.Opaque(" ".join(text.split()))
    raise ValueError(f"malformed type '{text}'")


def split_commas(text: str) -> list[str]:
    """Splits at the commas that are outside all brackets."""
    if "<" not in text and "[" not in text:
        return text.split(",")
    parts = [""]
    for piece in text.split(","):
        last = parts[-1]
        if last.count("<") + last.count("[") > last.count(">") + last.count("]"):
            parts[-1] += "," + piece
        else:
            parts.append(piece)
    return parts[1:]


def _inner(text: str) -> str:
    return text.removesuffix(">").rpartition("<")[2]


def _scalar(text: str) -> t.Scalar:
    name = text.removeprefix("!pto.")
    if name in t.FLOAT_BITS or re.fullmatch(r"index|[su]?i(1|4|8|16|32|64)", name):
        return t.Scalar(name)
    if name in _PAIRS:
        return t.Packed(name.removesuffix("x2"), 2, f"!pto.{name}")
    raise ValueError(f"expected a type, found '{text}'")


def _pointee(text: str) -> t.Scalar:
    vector = parse_type(text) if text.startswith("vector<") else None
    return t.Packed(vector.element.name, vector.count, text) if isinstance(vector, t.Array) else _scalar(text)


def _lanes(text: str) -> int:
    if not 0 < _count(text) <= _MAX_LANES:
        raise ValueError(f"a vector has from 1 to {_MAX_LANES} lanes, not {text}")
    return int(text)


def _granularity(text: str, choices: tuple[str, ...]) -> str:
    if text not in choices:
        raise ValueError(f"a mask's granularity is one of {', '.join(choices)}, not '{text}'")
    return text


def _layout(parts: list[str]) -> str:
    return "".join(f", {part}" for part in parts[1:])


def _space(text: str) -> str:
    if _inner(text) not in _SPACES:
        raise ValueError(f"unknown address space '{text}'")
    return _SPACES[_inner(text)]


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 20):
        raise ValueError(f"expected a size, found '{text}'")
    return int(text)


def _extent(text: str) -> int | None:
    return None if text in ("?", "-1") else _count(text)


def _static(shape: t.Shape) -> tuple[int, ...]:
    if None in shape:
        raise ValueError("this type needs a static shape")
    return tuple(extent or 0 for extent in shape)


def _shaped(text: str) -> tuple[t.Shape, t.Scalar]:
    element = re.sub(r"^((\d+|\?)x)*", "", text)
    return tuple(map(_extent, text.removesuffix(element).split("x")[:-1])), _scalar(element)


def _choice(key: str, value: str, choices: tuple[str, ...]) -> str:
    if value in choices:
        return value
    if value not in map(str, range(len(choices))):
        raise ValueError(f"{key} must be one of {', '.join(choices)}, not '{value}'")
    return choices[int(value)]


def _by_key(parts: list[str]) -> dict[str, str]:
    return {key: value for key, _, value in (part.partition("=") for part in parts)}


def _conv_tile(parts: list[str]) -> t.ConvTile:
    keys = _by_key(parts[2:])
    if unknown := keys.keys() - {"buffer_size", "layout", "valid_shape"}:
        raise ValueError(f"a conv tile type has no field '{min(unknown)}'")
    shape, element = _shaped(parts[1])
    dims = _static(shape)
    size = _count(keys["buffer_size"].partition(":")[0]) if "buffer_size" in keys else prod(dims)
    if _space(parts[0]) != "mat" or not 1 <= len(dims) <= 6 or not 0 < prod(dims) <= size:
        raise ValueError("a conv tile lies in mat, has one to six axes, and fits its buffer_size")
    return t.ConvTile(
        "mat",
        -(-size // dims[-1]),
        dims[-1],
        element,
        (prod(dims[:-1]), dims[-1]),
        dims=dims,
        valid_dims=tuple(map(_extent, keys["valid_shape"].split("x"))) if "valid_shape" in keys else dims,
        layout=_choice("layout", _inner(keys.get("layout", "")), t.CONV_LAYOUTS),
        buffer_size=size,
    )


def _tile(parts: list[str]) -> t.Tile:
    """Reads both the long form (`loc=vec, dtype=f32, rows=...`) and the short one (`vec, 8x8xf32`)."""
    short = len(parts) >= 2 and "=" not in parts[0]
    keys = _by_key(parts[2:] if short else parts)
    if unknown := keys.keys() - _TILE_KEYS:
        raise ValueError(f"a tile type has no field '{min(unknown)}'")
    if short:
        space = parts[0]
        shape, element = _shaped(parts[1])
        valid = tuple(map(_extent, keys["valid"].split("x"))) if "valid" in keys else shape
    else:
        if missing := {"loc", "dtype", "rows", "cols", "v_row", "v_col"} - keys.keys():
            raise ValueError(f"the tile type lacks '{min(missing)}'")
        space, element = keys["loc"], _scalar(keys["dtype"])
        shape = _extent(keys["rows"]), _extent(keys["cols"])
        valid = _extent(keys["v_row"]), _extent(keys["v_col"])
    if len(shape) != 2 or len(valid) != 2:
        raise ValueError("a tile has two dimensions")
    rows, cols = _static(shape)
    return t.Tile(
        _space(space),
        rows,
        cols,
        element,
        (valid[0], valid[1]),
        _choice("blayout", keys.get("blayout", "0"), t.BLAYOUTS),
        _choice("slayout", keys.get("slayout", "0"), t.SLAYOUTS),
        _count(keys.get("fractal", "512")),
        _choice("pad", keys.get("pad", "0"), t.PADS),
        t.COMPACT_MODES.index(_choice("compact", keys.get("compact", "0"), t.COMPACT_MODES)),
    )
