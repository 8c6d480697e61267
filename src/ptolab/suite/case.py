"""The case format, which docs/suites.md describes.

Stored cases must mean the same in every later release. So the fields and defaults of a version never change, and a
new field needs a new version, which older releases then refuse rather than misread.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple, get_args

from ptolab import __version__
from ptolab.diagnostics import InputError, Kind, Location, Source
from ptolab.files import CPP_SUFFIXES
from ptolab.suite.fields import Document, JsonField
from ptolab.target import TARGETS

VERSION = 2
CASE_FILE, INPUTS, EXPECTED, KERNEL = "case.json", "inputs.npz", "expected.npz", "kernel.pto"
MAX_SECONDS = 1_000_000

_BROKEN, _REPAIRED = "bad.pto", "good.pto"
_MAX_BYTES = 1 << 20
_RULE_FIELDS = ("rtol", "atol", "compare")
_FAULT_FIELDS = ("also_accept", "lines", "fault_file", "repaired")
CPP_FIELDS = ("main", "include", "defines", "cores", "null")  # all that version 2 adds
_FIELDS = (
    *("version", "program", "arch", "also_arch", "entry", "blocks", "devices", "sync", "check", "strict", "seed"),
    *("limits", "timeout", "skip", "scalars", "windows", "context", "dtypes", "tolerances", "fault"),
    *_RULE_FIELDS,
    *_FAULT_FIELDS,
)
_NOT_FINITE = ("nan", "inf", "-inf")  # JSON has no numbers for them

Number = int | float


class Rule(NamedTuple):
    """How an output is compared."""

    rtol: float = 0.0
    atol: float = 0.0
    bits: bool = False


class Named(NamedTuple):
    """A name that can be looked up only when the program is loaded."""

    name: str
    at: Location


class ExpectedFault(NamedTuple):
    """The finding that a case expects."""

    kinds: tuple[str, ...]
    lines: tuple[int, ...]  # it must name one of them, if there are any
    file: str  # those lines' file, within a build folder


class CppSettings(NamedTuple):
    """The paths are relative to the program, which is a folder if there are any."""

    main: str = ""
    include: tuple[str, ...] = ()
    defines: Mapping[str, str] | None = None
    cores: str | None = None
    null: tuple[Named, ...] = ()


class Case(NamedTuple):
    file: Path
    program: Path
    repaired: Path | None
    inputs: Path | None
    expected: Path | None
    archs: tuple[str | None, ...]
    entry: tuple[str, ...]
    blocks: int
    devices: int
    insert_sync: bool
    check: bool
    strict: bool
    seed: int
    limits: Mapping[Named, int]
    timeout: float | None
    scalars: Mapping[Named, Number | list[Number]]
    windows: tuple[Named, ...]
    context: tuple[Named, ...]
    dtypes: Mapping[Named, str]
    rule: Rule
    tolerances: Mapping[Named, Rule]
    fault: ExpectedFault | None
    cpp: CppSettings = CppSettings()


class Skipped(Exception):
    """The case asks not to be run; the text says why."""


def read_case(folder: Path) -> Case:
    file = folder / CASE_FILE
    if not os.path.isfile(file):
        raise InputError(f"{file}: there is no such file")
    root = Document(Source.read(file, _MAX_BYTES)).root
    if not root:
        raise root.refusal("an object")
    get = root.member
    version = _version(get("version"))
    _refuse_misspellings(root, _FIELDS if version == 1 else (*_FIELDS, *CPP_FIELDS))
    if get("skip"):
        raise Skipped(get("skip").text())
    fault, rule = _fault(root), _rule(root, Rule())
    program, repaired = _programs(folder, root)
    if version == 1 and program.suffix in CPP_SUFFIXES:
        for name in filter(get, CPP_FIELDS):
            raise get(name).error(f'"{name}" needs "version": 2; in version 1 it would be taken for a note')
    if get("fault_file") and not os.path.isdir(program):
        raise get("fault_file").error(f"fault_file names a file of a build folder, which {program} is not")
    return Case(
        file=file,
        program=program,
        repaired=repaired,
        inputs=_if_present(folder / INPUTS),
        expected=_if_present(folder / EXPECTED),
        archs=(
            get("arch").choice(TARGETS) if get("arch") else None,
            *(arch.choice(TARGETS) for arch in get("also_arch").items()),
        ),
        entry=tuple(name.text() for name in get("entry").items()),
        blocks=get("blocks").integer(1, default=1),
        devices=get("devices").integer(1, default=1),
        insert_sync=bool(get("sync")) and get("sync").choice(("manual", "auto")) == "auto",
        check=get("check").flag(True),
        strict=get("strict").flag(False),
        seed=get("seed").integer(0, default=0),
        limits={_key(limit): limit.integer(0) for limit in get("limits").members()},
        timeout=_timeout(get("timeout")),
        scalars={_key(scalar): _scalar(scalar) for scalar in get("scalars").members()},
        windows=_names(get("windows")),
        context=_names(get("context")),
        dtypes={_key(dtype): dtype.text() for dtype in get("dtypes").members()},
        rule=rule,
        tolerances={_key(own): _own_rule(own, rule) for own in get("tolerances").members()},
        fault=fault,
        cpp=CppSettings() if version == 1 else _cpp_settings(program, root),
    )


def _version(field: JsonField) -> int:
    if (version := field.integer(1, default=1)) > VERSION:
        raise field.error(
            f"this case has format version {version}, but ptolab {__version__} reads only up to version {VERSION}; "
            "upgrade ptolab"
        )
    return version


def _cpp_settings(program: Path, root: JsonField) -> CppSettings:
    get = root.member
    for field in (*get("main").items(), *get("include").items()):
        if not _path(program, field).resolve().is_relative_to(program.resolve()):
            raise field.refusal("a path inside the program's folder")
    return CppSettings(
        main=get("main").text() if get("main") else "",
        include=tuple(folder.text() for folder in get("include").items()),
        defines={macro.key: _macro(macro) for macro in get("defines").members()},
        cores=get("cores").choice(("vector", "cube", "mix")) if get("cores") else None,
        null=_names(get("null")),
    )


def _macro(field: JsonField) -> str:
    if type(field.value) not in (str, int):
        raise field.refusal("text or an integer")
    return str(field.value)


def _refuse_misspellings(root: JsonField, known: Collection[str]) -> None:
    """Other fields are the author's notes, but a misspelled one must not quietly switch a check off."""
    for field in root.members():
        if field.key not in known and (meant := _nearly(field.key, known)):
            raise field.error(f'there is no field "{field.key}"; did you mean "{meant}"?')


def _nearly(key: str, names: Collection[str]) -> str | None:
    """The name that differs only in capitals, punctuation, and one letter added, dropped or swapped with the next."""
    word = "".join(filter(str.isalnum, key.lower()))
    for name in names:
        plain = name.replace("_", "")
        if abs(len(plain) - len(word)) <= 1:
            at = next((i for i, letter in enumerate(plain) if letter != word[i : i + 1]), len(plain))
            ours, theirs = plain[at:], word[at:]  # from the first letter that differs
            dropped, added = theirs == ours[1:], theirs[1:] == ours
            swapped = theirs == ours[:2][::-1] + ours[2:]
            if dropped or added or swapped:
                return name
    return None


def _if_present(path: Path) -> Path | None:
    """A broken link counts as present, so that it fails the case and does not weaken it."""
    return path if os.path.lexists(path) else None


def _path(folder: Path, field: JsonField) -> Path:
    path = folder / field.text()
    if os.path.isabs(field.text()):
        raise field.refusal("a path relative to the case's folder")
    if not os.path.exists(path):
        raise field.error(f"{path} does not exist")
    return path


def _programs(folder: Path, root: JsonField) -> tuple[Path, Path | None]:
    """The program, and the repair of a program that has a fault."""
    given, repair, faulty = root.member("program"), root.member("repaired"), bool(root.member("fault"))
    repaired = None
    if faulty:
        repaired = _path(folder, repair) if repair else _if_present(folder / _REPAIRED)
    if given:
        return _path(folder, given), repaired
    if program := (faulty and _if_present(folder / _BROKEN)) or _if_present(folder / KERNEL):
        return program, repaired
    if any(os.path.isdir(folder / part) for part in ("orchestration", "next_levels")):
        return folder, repaired
    raise root.error(f'the folder has no {KERNEL} and is not a PyPTO build folder; name its kernel in "program"')


def _fault(root: JsonField) -> ExpectedFault | None:
    get = root.member
    if not get("fault"):
        if stray := next((name for name in _FAULT_FIELDS if get(name).items()), None):
            raise get(stray).error(f'"{stray}" means nothing without "fault"')
        return None
    return ExpectedFault(
        tuple(kind.choice(get_args(Kind)) for kind in (get("fault"), *get("also_accept").items())),
        tuple(line.integer(1) for line in get("lines").items()),
        get("fault_file").text() if get("fault_file") else "",
    )


def _rule(holder: JsonField, default: Rule) -> Rule:
    rtol, atol, compare = map(holder.member, _RULE_FIELDS)
    bits = compare.choice(("values", "bits")) == "bits" if compare else default.bits
    return Rule(rtol.amount(default.rtol), atol.amount(default.atol), bits)


def _own_rule(holder: JsonField, default: Rule) -> Rule:
    for field in holder.members():
        if field.key not in _RULE_FIELDS:
            raise field.error(f'a tolerance has no field "{field.key}"; it has {", ".join(_RULE_FIELDS)}')
    return _rule(holder, default)


def _timeout(field: JsonField) -> float | None:
    if field and not 0 < field.amount(0) <= MAX_SECONDS:
        raise field.refusal(f"above 0 and at most {MAX_SECONDS} seconds")
    return field.amount(0) or None


def _scalar(field: JsonField) -> Number | list[Number]:
    return list(map(_number, field.items())) if isinstance(field.value, list) else _number(field)


def _number(field: JsonField) -> Number:
    if field.value in _NOT_FINITE:
        return float(field.value)
    if not isinstance(field.value, int | float):
        raise field.refusal("a number")
    return field.value


def _key(field: JsonField) -> Named:
    return Named(field.key, field.location)


def _names(field: JsonField) -> tuple[Named, ...]:
    return tuple(Named(item.text(), item.location) for item in field.items())
