"""The manifests of a build folder: `kernel_config.py`, which is read and never run, and the two `*_meta.json`."""

from __future__ import annotations

import ast
import json
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from ptolab.diagnostics import InputError, Location, Source
from ptolab.inputs.parameters import plain_name
from ptolab.ir.types import Scalar
from ptolab.runtime.elements import ELEMENTS

_ARCHES = {"Ascend910B": "a3", "Ascend950": "a5"}
_NZ_ROWS, _NZ_LINE_BYTES = 16, 32  # of one block
_TYPES = {names.pypto: names.element for names in ELEMENTS} | {"index": Scalar("i64")}


class EntryParameter(NamedTuple):
    key: str  # as the folder spells it
    direction: str  # "In", "Out" or "InOut"
    element: Scalar
    shape: tuple[int | None, ...] | None  # None for a scalar; an extent of None is dynamic
    layout: str = "ND"

    @property
    def name(self) -> str:
        return plain_name(self.key)

    def accepts(self, shape: Sequence[int]) -> bool:
        """An NZ tensor is declared in blocks, but its caller may pass the same bytes in their logical shape."""
        assert self.shape is not None
        shapes = [shape]
        block_columns = _NZ_LINE_BYTES // self.element.size
        if self.layout == "NZ" and len(shape) >= 2 and not (shape[-2] % _NZ_ROWS or shape[-1] % block_columns):
            shapes.append(
                [prod(shape[:-2]), shape[-1] // block_columns, shape[-2] // _NZ_ROWS, _NZ_ROWS, block_columns]
            )
        return any(
            len(given) == len(self.shape)
            and all(ours in (None, theirs) for ours, theirs in zip(self.shape, given, strict=True))
            for given in shapes
        )


def spell_shape(shape: Sequence[int | None]) -> str:
    return f"[{', '.join('?' if extent is None else str(extent) for extent in shape)}]"


class Meta(NamedTuple):
    parameters: tuple[EntryParameter, ...]
    arch: str
    devices: int


class KernelEntry(NamedTuple):
    name: str
    external: str  # the C++ source, if there is no IR
    location: Location
    include: tuple[str, ...] = ()  # the folders of that source's headers


class Config(NamedTuple):
    orchestration: str  # the name of the file
    entry: str
    runtime: str | None
    directions: list[object]  # of the entry's tensors, as the compiler inferred them: "IN", "OUT" or "INOUT"
    kernels: dict[int, KernelEntry]
    external: KernelEntry | None = None  # an orchestration that PyPTO did not write


def _field(record: object, key: str, kind: Any, where: str) -> Any:
    if not isinstance(record, dict) or key not in record:
        raise InputError(f"{where} has no `{key}`")
    if not isinstance(record[key], kind):
        raise InputError(f"{where}: `{key}` cannot be {record[key]!r}")
    return record[key]


def _parameter(record: object, where: str) -> EntryParameter:
    name, direction, dtype = (_field(record, key, str, where) for key in ("name", "direction", "dtype"))
    shape = _field(record, "shape", list | None, where)
    if dtype not in _TYPES:
        raise InputError(f"{where}: unknown dtype {dtype!r}")
    if direction not in ("In", "Out", "InOut"):
        raise InputError(f"{where}: unknown direction {direction!r}")
    if not all(type(extent) is int and extent >= -1 for extent in shape or ()):
        raise InputError(f"{where}: `shape` cannot be {shape!r}")
    if shape is None:
        return EntryParameter(name, direction, _TYPES[dtype], None)
    extents = [None if extent == -1 else extent for extent in shape]
    assert isinstance(record, dict)
    layout = _field({"layout": None} | record, "layout", str | None, where)
    return EntryParameter(name, direction, _TYPES[dtype], tuple(extents), layout or "ND")


def read_meta(path: Path) -> Meta:
    source = Source.read(path)
    try:
        meta = json.loads(source.text)
    except json.JSONDecodeError as error:
        raise InputError(error.msg, source.locate(error.pos)) from None
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None
    records = _field(meta, "params", list, str(path))
    parameters = tuple(_parameter(record, f"{path}: parameter {index}") for index, record in enumerate(records))
    backend = _field(meta, "backend_type", str, str(path))
    if backend not in _ARCHES:
        raise InputError(f"{path}: unknown backend {backend!r}; the known ones are {', '.join(_ARCHES)}")
    devices = 1
    if "distributed_config" in meta:
        devices = len(_field(meta["distributed_config"], "device_ids", list, f"{path}: `distributed_config`"))
    return Meta(parameters, _ARCHES[backend], devices)


def parse_python(source: Source) -> ast.Module:
    try:
        return ast.parse(source.text, source.name)
    except SyntaxError as error:
        raise InputError(error.msg, locate(source, error.lineno or 1, (error.offset or 1) - 1)) from None
    except (RecursionError, MemoryError, ValueError) as error:
        raise InputError(f"{source.name}: {error or 'nested too deeply'}") from None


def locate(source: Source, line: int, column: int) -> Location:
    return Location(source.name, line, column + 1, text=source.lines[min(line, len(source.lines)) - 1])


def _value(node: ast.expr) -> Any:
    """A literal, with a dotted name or a path built by `/` reduced to its last part. Anything else is None."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            return {key.value: _value(value) for key, value in pairs if isinstance(key, ast.Constant)}
        case ast.List(items):
            return list(map(_value, items))
        case ast.Attribute(_, name):
            return name
        case ast.Call(ast.Name("str"), [path]) | ast.BinOp(_, ast.Div(), path):
            return _value(path)
    return None


def _entry(name: str, record: dict[str, Any], location: Location, where: str) -> KernelEntry:
    folders = record.get("extra_include_dirs")
    include = tuple(folder for folder in folders if isinstance(folder, str)) if isinstance(folders, list) else ()
    return KernelEntry(name, _field(record, "source", str, where) if record.get("external") else "", location, include)


def read_config(path: Path) -> Config:
    source = Source.read(path)
    nodes = {
        target.id: statement.value
        for statement in parse_python(source).body
        if isinstance(statement, ast.Assign)
        for target in statement.targets
        if isinstance(target, ast.Name)
    }
    kernels = {}
    for node in _field(nodes, "KERNELS", ast.List, str(path)).elts:
        record, location = _value(node), locate(source, node.lineno, node.col_offset)
        where = f"{location}: this kernel"
        id, name = _field(record, "func_id", int, where), _field(record, "name", str, where)
        if id in kernels:
            raise InputError(f"two kernels have the id {id}", location)
        kernels[id] = _entry(name, record, location, where)
    orchestration, where = _value(_field(nodes, "ORCHESTRATION", ast.Dict, str(path))), f"{path}: `ORCHESTRATION`"
    runtime = _value(nodes["RUNTIME_CONFIG"]) if "RUNTIME_CONFIG" in nodes else None
    return Config(
        Path(_field(orchestration, "source", str, where)).name,
        _field(orchestration, "function_name", str, where),
        runtime.get("runtime") if isinstance(runtime, dict) else None,
        _field({"signature": []} | orchestration, "signature", list, where),
        kernels,
        _entry("", orchestration, locate(source, 1, 0), where) if orchestration.get("external") else None,
    )
