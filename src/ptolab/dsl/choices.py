"""The enumerations, under PTODSL's names. Wherever one is taken, a string will do, in any case."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, StrEnum, auto

from ptolab.dsl.places import misuse

# Other words for a case: PTODSL's, and the hardware's names of the buffers.
_SYNONYMS = {
    "ub": "vec",
    "l1": "mat",
    "l0a": "left",
    "l0b": "right",
    "l0c": "acc",
    "aic": "cube",
    "aiv": "vector",
    "intrinsic": "default",
    "vec0": "singlemodevec0",
    "vec1": "singlemodevec1",
    "splitm": "dualmodesplitm",
    "splitn": "dualmodesplitn",
    "add": "atomicadd",
    "true": "on",
    "false": "off",
    "==": "eq",
    "!=": "ne",
    "<": "lt",
    "<=": "le",
    ">": "gt",
    ">=": "ge",
}


def _plain(word: str) -> str:
    return word.lower().replace("_", "").removeprefix("pipe")


def choose(given: object, cases: Iterable[str], what: str) -> str:
    """The case that `given` stands for."""
    word = _plain(given.name if isinstance(given, Enum) else str(given))
    by_word = {_plain(case): case for case in cases}
    case = by_word.get(word) or by_word.get(_SYNONYMS.get(word, ""))
    if case is None:
        raise misuse(f"{what} must be one of {', '.join(by_word.values())}, not {given!r}")
    return case


class Choice(StrEnum):
    """A case of one of the enumerations below."""


class MemorySpace(Choice):
    GM = auto()
    UB = auto()
    VEC = auto()
    MAT = auto()
    LEFT = auto()
    RIGHT = auto()
    ACC = auto()
    BIAS = auto()
    SCALING = auto()


class BLayout(Choice):
    ROW_MAJOR = auto()
    COL_MAJOR = auto()


class SLayout(Choice):
    NONE_BOX = auto()
    ROW_MAJOR = auto()
    COL_MAJOR = auto()


class CmpMode(Choice):
    EQ = auto()
    NE = auto()
    LT = auto()
    LE = auto()
    GT = auto()
    GE = auto()


class RoundMode(Choice):
    NONE = auto()
    RINT = auto()
    ROUND = auto()
    FLOOR = auto()
    CEIL = auto()
    TRUNC = auto()
    ODD = auto()
    CAST_RINT = auto()


class SatMode(Choice):
    ON = auto()
    OFF = auto()


class Precision(Choice):
    Default = auto()
    HighPrecision = auto()
    Intrinsic = auto()
    DiffCompensation = auto()
    Precision0UlpFtzFalse = auto()
    Precision0UlpFtzTrue = auto()
    Precision1UlpFtzFalse = auto()
    Precision1UlpFtzTrue = auto()


class SyncAllMode(Choice):
    HARD = auto()
    SOFT = auto()


class SyncCoreType(Choice):
    AIV_ONLY = auto()
    AIC_ONLY = auto()
    MIX = auto()
