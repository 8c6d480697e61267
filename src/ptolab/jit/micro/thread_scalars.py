"""Scalar ops and queries as functions on the arrays that hold one value for each thread."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

import numpy as np

from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.jit.emitter import Untranslatable
from ptolab.numerics import lanes, warps
from ptolab.numerics.encodings import F64, dtype_of, is_float
from ptolab.numerics.plan import Array
from ptolab.ops import Op
from ptolab.ops.scalar import is_unsigned, relation
from ptolab.trace.threads import ThreadGrid
from ptolab.trace.vector import RegisterType, register_type

ADDRESS = np.dtype(np.int64)
_LANE_FUNCTIONS = {"divf": "div", "remf": "rem", "maximum": "max", "minimum": "min"}


def type_in_threads(type: t.Type) -> RegisterType:
    if isinstance(type, t.Array | t.Packed):
        return register_type(dtype_of(type.name if isinstance(type, t.Packed) else type.element.name), type.count)
    if isinstance(type, t.Scalar):
        return register_type(dtype_of(type.name), 1)
    if isinstance(type, t.Pointer | t.Opaque):
        return register_type(ADDRESS, 1)
    raise Untranslatable(f"values of type {type} are not modelled in SIMT code")


def on_numbers(name: str, signed: bool, result: RegisterType) -> Callable[..., Array]:
    """A function of `numerics.lanes`, on integers with or without a sign."""
    if name == "mul_wide":
        return lambda *pair: np.multiply(*(lanes.with_sign(value, signed).astype(np.int64) for value in pair))
    if result.dtype == bool and name in ("add", "sub"):
        name = "xor"
    dtype = lanes.with_sign(np.zeros(1, result.dtype), signed).dtype
    function = lanes.arithmetic(name, dtype).call
    return lambda *operands: function(*(lanes.with_sign(value, signed) for value in operands)).view(result.dtype)


def casting(signed: bool, result: RegisterType, rounding: str, saturates: bool) -> Callable[..., Array]:
    """`signed` speaks of the integers on either side."""
    target = lanes.with_sign(np.zeros(1, result.dtype), signed).dtype

    def cast(values: Array) -> Array:
        if values.dtype == bool:
            values = values * np.int8(-1 if signed else 1)
        values = lanes.with_sign(values, signed)
        if target.kind == "b" and not is_float(values.dtype):
            return np.asarray(values & 1 != 0)
        if values.dtype == F64 and target == np.float32:
            return values.astype(target)
        return lanes.conversion(target, rounding, saturates).call(values).view(result.dtype)

    return cast


def scalar_function(op: Op, inst: Inst) -> Callable[..., Array]:
    """For an op that the scalar unit has too."""
    result, signed = type_in_threads(inst.result.type), not is_unsigned(op, inst)
    if op.compute == "select":
        return lanes.SELECT.call
    if op.compute == "bitcast" or op.action == "retype":
        return lanes.reinterpretation(result.dtype).call
    if op.compute.startswith("compare"):
        compare = lanes.comparison(relation(inst)).call
        return lambda *pair: compare(*(lanes.with_sign(value, signed) for value in pair))
    if op.compute == "cast":
        to_integer = not is_float(result.dtype) and is_float(type_in_threads(inst.operands[0].type).dtype)
        return casting(signed, result, "TRUNC" if to_integer else "RINT", to_integer)
    return on_numbers(_LANE_FUNCTIONS.get(op.compute, op.compute), signed, result)


def query(name: str, result: RegisterType, grid: ThreadGrid, active: Array) -> Array:
    """What a thread can ask about its place."""
    count, (topic, _, detail) = prod(grid.dims), name.rpartition("_")
    axis, thread = "xyz".find(detail), np.arange(count)
    answer: Array | int
    if topic == "tid":
        answer = thread // prod(grid.dims[:axis]) % grid.dims[axis]
    elif topic == "block_dim":
        answer = grid.dims[axis]
    elif topic == "block_idx":
        answer = 0 if axis else grid.launch_values["block_idx"]
    elif topic == "grid_dim":
        answer = 0  # as on the simulator, by the golden of PTOAS's `simt-scalar-core`
    elif topic == "lanemask":
        answer = warps.lane_mask(detail, count)
    elif name == "laneid":
        answer = thread % warps.WARP
    elif name == "veccoreid":
        values = grid.launch_values
        answer = values["block_idx"] * values["subblock_num"] + values["subblock_idx"]
    else:
        answer = grid.launch_values[name]
    return np.reshape(answer, (-1, 1)).astype(result.dtype)
