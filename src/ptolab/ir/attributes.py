"""Attributes are plain Python values. The subclasses here compare like them and also remember their spelling."""

from __future__ import annotations

import math
import re
import struct
from functools import lru_cache
from typing import Any, Self

from ptolab.ir.type_parser import split_commas
from ptolab.ir.types import Scalar, Type

Attribute = Any  # bool, int, float, str, list, dict, a Type, or one of the classes below


class Enum(str):
    """One case of an enumeration: `#pto<round_mode RINT>` equals "RINT"."""

    spelling: str

    def __new__(cls, case: str, spelling: str = "") -> Self:
        self = super().__new__(cls, case)
        self.spelling = spelling or f"<{case}>"
        return self


class Symbol(str):
    """`@name`"""


def unqualified(symbol: str) -> str:
    """A reference to a function, without the modules around it."""
    return str(symbol).rpartition("::")[2]


class Number(int):
    """An integer with a type: `2 : i32`."""

    type: Type

    def __new__(cls, value: int, type: Type = Scalar("i32")) -> Self:  # noqa: B008
        self = super().__new__(cls, value)
        self.type = type
        return self


class Real(float):
    """A float with a type. The literal is kept because a NaN's bits have no decimal form."""

    type: Type
    literal: str

    def __new__(cls, value: float, type: Type = Scalar("f32"), literal: str = "") -> Self:  # noqa: B008
        self = super().__new__(cls, value)
        self.type = type
        self.literal = literal or _float_literal(value, type)
        return self


class Fields(dict[str, Attribute]):
    """An attribute with named parameters: `#pto.acc_push_epilogue<layout = nz2nd, ...>`."""

    spelling: str


class Elements(list[Attribute]):
    """`array<i32: 1, 0>` or `dense<0> : vector<4xi16>`"""

    spelling: str
    type: Type | None = None


class _Unit:
    """The value of an attribute that is only present or absent."""

    def __repr__(self) -> str:
        return "unit"


UNIT = _Unit()

_FLOAT_CODES = {"f16": "<e", "f32": "<f", "f64": "<d", "bf16": "<f"}
_ESCAPES = {b"n": b"\n", b"t": b"\t"}


def _float_literal(value: float, type: Type) -> str:
    if math.isfinite(value):
        mantissa, e, exponent = repr(float(value)).partition("e")
        return f"{mantissa}{'' if '.' in mantissa else '.0'}{e}{exponent}"
    bits = int.from_bytes(struct.pack(_FLOAT_CODES.get(str(type), "<f"), value), "little")
    return f"0x{bits >> 16 if str(type) == 'bf16' else bits:X}"


@lru_cache(maxsize=4096)
def number(literal: str, type: Type | None = None) -> int | float:
    """Raises ValueError, with a message for the user, if the literal does not suit the type."""
    hexadecimal = "x" in literal
    whole = hexadecimal or literal.lstrip("-").isdigit()
    if type is None:
        return int(literal, 16 if hexadecimal else 10) if whole else float(literal)
    if not isinstance(type, Scalar):
        raise ValueError(f"a number cannot have the type {type}")
    if not type.is_float:
        if not whole:
            raise ValueError(f"{literal} is not an integer, as {type} needs")
        value = int(literal, 16 if hexadecimal else 10)
        if not -(1 << type.bits - 1) <= value < 1 << type.bits:
            raise ValueError(f"{literal} does not fit in {type}")
        return Number(value, type)
    if not hexadecimal:
        return Real(float(literal), type, literal)
    bits = int(literal, 16)
    if type.name not in _FLOAT_CODES or not 0 <= bits < 1 << type.bits:
        raise ValueError(f"{literal} is not a bit pattern of {type}")
    code = _FLOAT_CODES[type.name]
    data = (bits << 16 if type.name == "bf16" else bits).to_bytes(struct.calcsize(code), "little")
    return Real(struct.unpack(code, data)[0], type, literal)


def bracketed(token: str) -> Attribute:
    """Reads an attribute that the lexer took whole, from its name to its closing `>`."""
    head, _, body = token[:-1].partition("<")
    if head in ("array", "dense"):
        literals = re.findall(r"-?\d[\w.+-]*|true|false", body.partition(":")[2] if head == "array" else body)
        elements = Elements(item == "true" if item.isalpha() else number(item) for item in literals)
        elements.spelling = " ".join(token.split())
        return elements
    if "=" in body:
        pairs = (part.partition("=") for part in split_commas(body))
        fields = Fields({key.strip(): value.strip() for key, _, value in pairs})
        fields.spelling = " ".join(token.split())
        return fields
    return _enum(token)


@lru_cache(maxsize=1024)
def _enum(token: str) -> Enum:
    words = token[:-1].partition("<")[2].split()
    return Enum(words[-1] if words else token, " ".join(token.split()))


def unquote(token: str) -> str:
    def unescape(match: re.Match[bytes]) -> bytes:
        code = match[1]
        return bytes([int(code, 16)]) if len(code) == 2 else _ESCAPES.get(code, code)

    text = token[1:-1]
    return re.sub(rb"\\([0-9a-fA-F]{2}|.)", unescape, text.encode()).decode(errors="replace") if "\\" in text else text


def quote(text: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda match: f"\\{ord(match[0]):02X}", text) + '"'


def spell_name(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_][\w.$]*", name, re.ASCII) else quote(name)


def spell(value: Attribute, typed: bool = True) -> str:
    match value:
        case bool():
            return "true" if value else "false"
        case Enum() | Fields():
            return value.spelling
        case Elements():
            return f"{value.spelling} : {value.type}" if value.type else value.spelling
        case Symbol():
            return "::".join("@" + spell_name(part) for part in value.split("::"))
        case Number():
            return f"{int(value)} : {value.type}" if typed else str(int(value))
        case Real():
            return f"{value.literal} : {value.type}"
        case float():
            return _float_literal(value, Scalar("f64"))
        case str():
            return quote(value)
        case list():
            return f"[{', '.join(spell(item, typed) for item in value)}]"
        case dict():
            entries = (spell_name(k) + ("" if v is UNIT else f" = {spell(v, typed)}") for k, v in value.items())
            return "{" + ", ".join(entries) + "}"
    return str(value)
