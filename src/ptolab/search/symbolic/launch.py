"""The model of one launch, in which the arguments that the caller has not given are variables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ptolab.inputs.arguments import as_scalar, numpy_view
from ptolab.inputs.bind import Entry, element_of, passable
from ptolab.inputs.parameters import plain_name
from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ops.arithmetic import limits
from ptolab.search.symbolic import control
from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.model import KernelModel, SymbolicView, address_of
from ptolab.search.symbolic.state import Meaning, SymbolicState
from ptolab.search.symbolic.terms import Expr, Variable
from ptolab.target import LANES, CoreKind

MAX_SIZE = (1 << 31) - 1
SIGNALLING = ("notify", "poll", "syncall")  # the buffers of these start as zeros


def model_of(entry: Entry, args: Sequence[Any], blocks: int | range) -> KernelModel:
    """A first execution tells which arguments are sizes, and which buffers change. The second makes use of that."""
    count = blocks if isinstance(blocks, int) else Variable("blocks", "blocks", 0, bounds=(blocks[0], blocks[-1]))
    arguments = [_argument(entry, position, arg) for position, arg in enumerate(args)]
    draft = _execute(entry, args, arguments, count, None)
    changed = {use.buffer for node, use in draft.uses if use.effect.writes or node.action in SIGNALLING}
    for size in draft.sizes:
        if size.type != t.I1:
            most = min(limits(size.type)[1], MAX_SIZE)
            arguments[size.number] = Variable("argument", size.name, size.number, size.type, (0, most))
    for node, use in draft.uses:
        if node.action in SIGNALLING and use.buffer is not None and use.buffer < len(arguments):
            arguments[use.buffer] = None
    if not any(source.role in ("argument", "contents", "computed") for source in draft.steering):
        return replace(draft, arguments=arguments)
    arrays = [array for arg in args if isinstance(array := numpy_view(arg), np.ndarray) and array.ndim]
    is_known = None not in changed and draft.is_complete and not overlapping(arrays)
    written = frozenset(position for position in changed if position is not None) if is_known else None
    return _execute(entry, args, arguments, count, written)


def overlapping(arrays: Sequence[Any]) -> bool:
    return any(np.may_share_memory(a, b) for at, a in enumerate(arrays) for b in arrays[:at])


def _argument(entry: Entry, position: int, arg: Any) -> Expr | None:
    value = entry.values[position]
    element, name = element_of(value), plain_name(value.name)
    if not isinstance(value.type, t.Scalar):
        return Variable("contents", name, position, element) if arg is None else None
    if arg is None:
        return None if value in entry.filled else Variable("argument", name, position, element)
    if isinstance(arg, list | tuple):  # one for each device
        return Variable("opaque", name, -1 - position, element)
    return as_scalar(arg, repr(value), element.name, entry.location)


def _execute(
    entry: Entry, args: Sequence[Any], arguments: list[Expr], blocks: Expr, written: frozenset[int] | None
) -> KernelModel:
    cube, vector, _ = entry.kernels
    most = x.bounds(blocks)[1]
    block = Variable("block", "block", 0, bounds=(0, most - 1)) if most > 1 else 0
    lane = Variable("lane", "lane", 0, bounds=(0, LANES - 1)) if cube and vector else 0
    model = KernelModel(list(arguments), blocks, block, lane)
    model.is_block_argument = "block_idx" in entry.filled.values()
    model.is_task = _is_from_pypto(entry)
    arrays = {at: array for at, arg in enumerate(args) if isinstance(array := numpy_view(arg), np.ndarray)}
    s = SymbolicState(entry.executable, model, written, arrays)
    shared = [position for position, value in enumerate(entry.values) if value not in entry.filled]
    overrides = {
        entry.filled[value]: given
        for value, given in zip(entry.values, arguments, strict=True)
        if value in entry.filled and given is not None
    }
    kind: CoreKind
    for kind, kernel in (("cube", cube), ("vector", vector)):
        if kernel is None:
            continue
        lanes = LANES if kind == "vector" and cube else 1
        s.kind, s.nodes = kind, model.cores.setdefault(kind, [])
        s.launch = {"block_idx": block, "block_num": blocks, "subblock_num": lanes}
        s.launch["subblock_idx"] = lane if lanes > 1 else 0
        positions = dict(zip((v for v in passable(kernel) if v not in entry.filled), shared, strict=False))
        launched = s.launch | overrides
        meanings = [
            launched[entry.filled[value]] if value in entry.filled else _parameter(s, value, positions.get(value))
            for value in kernel.function.body.args
        ]
        control.call(s, kernel.function, meanings)
    return model


def _is_from_pypto(entry: Entry) -> bool:
    """PyPTO's suffixes on the names of values show it."""
    values = (value for kernel in entry.members for inst in kernel.function.walk() for value in inst.results)
    return any("__ssa_v" in value.name or value.name.endswith("__tile") for value in values)


def _parameter(s: SymbolicState, value: Value, position: int | None) -> Meaning:
    type = value.type
    if position is None:
        return s.unknown(value, [])
    if isinstance(type, t.View):
        view = SymbolicView.whole(address_of(position), *type.dense())
        s.model.views.append((view, type.element.size))
        return view
    return s.model.arguments[position] if isinstance(type, t.Scalar) else address_of(position)
