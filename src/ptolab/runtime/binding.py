"""From a task's tensors and scalars to a kernel's parameters: the work of the wrapper that PyPTO puts around a kernel.

The parameters are, in order: a pointer for each tensor; the scalars; an index for each dynamic extent; pointers to
workspaces of the runtime; the offset of global memory's uncached alias; and the block's index, the number of blocks
and the lane. The last four are known by name. A kernel written by hand may also mix its pointers with its scalars.
Source: `_generate_arg_unpacking` in PyPTO's `backend/pto_backend.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ptolab.ir import Function, Inst, Value
from ptolab.ir.nodes import constant_of
from ptolab.ir.types import I64, Pointer, Scalar
from ptolab.ops import OPS
from ptolab.ops.lifted import DESCRIPTOR_FIELDS, DescriptorField
from ptolab.report.wording.phrases import plural
from ptolab.runtime.faults import RuntimeFault
from ptolab.runtime.scalars import can_carry, from_bits
from ptolab.runtime.tensors import TaskTensor

_IDENTITY = tuple(f"__pypto_spmd_{name}" for name in ("block_idx", "block_num", "subblock_idx"))
_L2_OFFSET = "__pypto_l2_cache_offset"  # it gets 0, as on a device that has no such alias

# How to get x back from `x OP constant`, and from `constant OP x`.
Inverse = Callable[[int, int], int]
_INVERSES: dict[str, tuple[Inverse, Inverse | None]] = {
    "arith.addi": (lambda result, c: result - c, lambda result, c: result - c),
    "arith.subi": (lambda result, c: result + c, lambda result, c: c - result),
    "arith.muli": (lambda result, c: result // c, lambda result, c: result // c),
    "arith.divsi": (lambda result, c: result * c, None),
    "arith.floordivsi": (lambda result, c: result * c, None),
}


class Extent(NamedTuple):
    """Where a dynamic extent is read from."""

    tensor: int
    axis: int
    inverse: Inverse = lambda result, _: result
    constant: int = 0

    def of(self, tensors: Sequence[TaskTensor]) -> int:
        tensor = tensors[self.tensor]
        if self.axis >= len(tensor.shape):
            raise RuntimeFault(
                "invalid", f"the kernel needs extent {self.axis} of its tensor {self.tensor}, which is {tensor!r}"
            )
        packed = tensor.element.name == "f4E2M1x2" and self.axis == len(tensor.shape) - 1
        return self.inverse(tensor.shape[self.axis] * (2 if packed else 1), self.constant)


def _action(inst: Inst) -> str | None:
    return OPS[inst.name].action if inst.name in OPS else None


def _extents(function: Function, pointers: Sequence[Value]) -> dict[Value, Extent]:
    """The first view of a tensor whose shape uses a parameter tells how to work that parameter out."""
    found: dict[Value, Extent] = {}
    for inst in function.body.insts:
        if _action(inst) != "make_tensor_view" or inst["ptr"] not in pointers:
            continue
        tensor = pointers.index(inst["ptr"])
        for axis, extent in enumerate(inst.all("shape")):
            maker = extent.maker
            if maker is None:
                found.setdefault(extent, Extent(tensor, axis))
            elif maker.name in _INVERSES:
                sides = zip(maker.operands, reversed(maker.operands), _INVERSES[maker.name], strict=True)
                for operand, other, inverse in sides:
                    constant = constant_of(other)
                    if inverse and isinstance(constant, int) and (constant or maker.name != "arith.muli"):
                        found.setdefault(operand, Extent(tensor, axis, inverse, constant))
    return found


def _pointers(function: Function) -> list[Value]:
    return [value for value in function.body.args if isinstance(value.type, Pointer)]


def _is_used(function: Function, value: Value) -> bool:
    return any(value in inst.operands for inst in function.walk())


def takes_block_index(function: Function) -> bool:
    return any(parameter.name == _IDENTITY[0] for parameter in function.body.args)


def pipe_workspace(function: Function) -> int | None:
    """Which of the function's pointers its pipes between cube and lanes go through."""
    pointers = _pointers(function)
    for inst in function.walk():
        value = inst.get("gm_slot_buffer")
        while value and value.maker and _action(value.maker) == "addptr":
            value = value.maker["ptr"]
        if value in pointers:
            return pointers.index(value)
    return None


class Binding:
    """How to call one kernel with a given number of tensors and scalars."""

    def __init__(self, function: Function, tensors: int, scalars: int) -> None:
        declared = function.body.args
        pointers = _pointers(function)[:tensors]
        others = [value for value in declared if value not in pointers and value.name not in _IDENTITY]
        given = f"the task gives {plural(tensors, 'tensor')} and {plural(scalars, 'scalar')}"

        def misfit(parameter: Value, problem: str) -> RuntimeFault:
            return RuntimeFault(
                "invalid", f"{given}, so {parameter}: {parameter.type} of @{function.symbol} gets {problem}"
            )

        if tensors > len(pointers) or scalars > len(others):
            raise RuntimeFault(
                "invalid",
                f"{given}, which is too many for @{function.symbol}{function.signature}".removesuffix(" -> ()"),
            )
        # Where each parameter is among the pointers, then `values`, then the block's index, the count and the lane.
        names = [value.name for value in pointers + others] + list(_IDENTITY)
        self.order = [names.index(value.name) for value in declared]
        self.scalars: list[Scalar] = []
        for parameter in others[:scalars]:
            type = I64 if isinstance(parameter.type, Pointer) else parameter.type  # a communication context
            if not isinstance(type, Scalar) or not can_carry(type):
                raise misfit(parameter, "a scalar that it cannot hold")
            self.scalars.append(type)
        rest = others[scalars:]
        extents = _extents(function, pointers) if rest else {}
        fields = [DescriptorField(*field) for field in function.attrs.get(DESCRIPTOR_FIELDS, ())]
        self.rest: list[DescriptorField | Extent | Pointer | None] = [*fields]
        for parameter in rest[len(fields) :]:
            if parameter in extents:
                self.rest.append(extents[parameter])
            elif isinstance(parameter.type, Pointer) and _is_workspace(function, parameter):
                self.rest.append(parameter.type)
            elif parameter.name != _L2_OFFSET and _is_used(function, parameter):
                raise misfit(parameter, "nothing")
            else:
                self.rest.append(None)

    def values(
        self, tensors: Sequence[TaskTensor], scalars: Sequence[int], workspace: Callable[[], int]
    ) -> list[float]:
        """The parameters between the tensors and the block's identity."""
        values = list(map(from_bits, scalars, self.scalars))
        for source in self.rest:
            if isinstance(source, DescriptorField):
                tensor = tensors[source.tensor]
                values.append(source.of(tensor.shape, tensor.strides, tensor.buffer.size - tensor.start))
                continue
            values.append(source.of(tensors) if isinstance(source, Extent) else workspace() if source else 0)
        return values


def _is_workspace(function: Function, pointer: Value) -> bool:
    """The runtime's own memory only goes to a prefetch, or to the C++ function that registers a deferred wait."""
    users = [inst for inst in function.walk() if pointer in inst.operands]
    return bool(users) and all(_action(inst) == "handle" or inst.name == "func.call" for inst in users)
