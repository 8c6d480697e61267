"""What orchestration code can name: simpler's `orchestration_api.h`, as a table of Python spellings.

In a template, `{self}` is the object, `{0}` the first argument and `{all}` every argument, `{T}` the template's type,
`{at}` the location of the call and `{name}` the variable that is being declared. `rt` is the `Orchestrator`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from ptolab.runtime import scalars
from ptolab.runtime.elements import DATA_TYPES
from ptolab.runtime.faults import RuntimeFault
from ptolab.runtime.pypto import c_values
from ptolab.runtime.recorded_graphs import boundary_layout
from ptolab.runtime.requests import COMPARISONS, Predicate, Request, Role
from ptolab.runtime.tensors import MAX_RANK, Blueprint, TaskTensor

Item = TypeVar("Item")

MAX_ARRAY = 1 << 20
TENSOR, TASK_ID, ARGS, OUTPUTS = "Tensor", "TaskId", "CoreTaskArgs", "TaskOutputTensors"
INFO, PREDICATE, KERNEL_ID, EXTENTS = "TensorCreateInfo", "CoreTaskPredicate", "kernel id", "uint32_t[]"
BITS = "bits"  # any number, passed through `to_u64`
ENTRY_ARGS = "ChipTaskArgs"

# For recorded graphs: the arguments as their caller builds them, and as the graph's function sees them.
GRAPH_ARGS, BOUNDARY = "GraphTaskArgs", "const GraphTaskArgs"
GRAPH_FUNCTION, BOUNDARY_SCALAR, BOUNDARY_LAYOUT = "graph function", "InheritableScalar", "std::vector<uint64_t>"

# Other names of a type. simpler dropped the prefix PTO2 and renamed its tensor in the weeks up to September 2026.
SYNONYMS = {
    "int": "int32_t",
    "unsigned": "uint32_t",
    "long": "int64_t",
    "size_t": "uint64_t",
    "ChipTensor": TENSOR,
    "TaskTensor": TENSOR,
    "PTO2TaskId": TASK_ID,
    "PTO2ScopeMode": "ScopeMode",
}


class Call(NamedTuple):
    parameters: tuple[str, ...]  # a last one that ends in `*` repeats
    result: str
    template: str
    defaults: tuple[str, ...] = ()  # of the last parameters


def _adds(role: Role) -> Call:
    return Call((TENSOR,), "void", f"{{self}}.tensors.append(({{0}}, {role.name}))")


# The methods that a task's arguments and a graph's have in common.
_ARGUMENT_CALLS = {
    "add_input": _adds(Role.INPUT),
    "add_inout": _adds(Role.INOUT),
    "add_no_dep": _adds(Role.NO_DEP),
    "add_output": _adds(Role.OUTPUT),
    "add_scalar": Call((BITS,), "void", "{self}.scalars.append({0})"),
    "dump": Call((TENSOR + "*",), "void", "None"),
}
_BLOCKS = Call(("int32_t",), "void", "setattr({self}, 'blocks', {0})")
_ELEMENT = "{0}.at(first({2}, {1}))"

# By the type of the object (none for a function) and the name. A name that ends in `<>` takes a type of number.
CALLS: dict[tuple[str, str], Call] = {
    (ENTRY_ARGS, "tensor"): Call(("uint32_t",), "TensorRef", "argument(tensors, {0}, 'tensor')"),
    (ENTRY_ARGS, "scalar"): Call(("uint32_t",), "uint64_t", "argument(scalars, {0}, 'scalar')"),
    (ENTRY_ARGS, "scalar<>"): Call(("uint32_t",), "T", "from_bits(argument(scalars, {0}, 'scalar'), {T})"),
    (BOUNDARY, "tensor"): Call(("uint32_t",), "TensorRef", "argument(tensors, {0}, 'tensor')"),
    (BOUNDARY, "scalar"): Call(("uint32_t",), BOUNDARY_SCALAR, "argument(scalars, {0}, 'scalar')"),
    (BOUNDARY, "scalar<>"): Call(("uint32_t",), "T", "from_bits(argument(scalars, {0}, 'scalar').read(), {T})"),
    ("TensorRef", "ref"): Call((), TENSOR, "{self}"),
    (TENSOR, "view"): Call((EXTENTS, EXTENTS), TENSOR, "{self}.view({0}, {1})"),
    (TENSOR, "reshape"): Call((EXTENTS, "uint32_t"), TENSOR, "{self}.reshape(first({0}, {1}))"),
    (TENSOR, "transpose"): Call(("uint32_t", "uint32_t"), TENSOR, "{self}.transpose({0}, {1})"),
    (TENSOR, "numel"): Call((), "uint64_t", "{self}.size"),
    (INFO, "set_initial_value"): Call((BITS,), "void", "setattr({self}, 'fill', {0})"),
    (OUTPUTS, "get_ref"): Call(("uint32_t",), TENSOR, "{self}.tensors[{0}]"),
    (OUTPUTS, "task_id"): Call((), TASK_ID, "{self}.job"),
    (TASK_ID, "is_valid"): Call((), "bool", "({self} is not None)"),
    (TASK_ID + "[]", "data"): Call((), TASK_ID + "[]", "{self}"),
    **{(owner, name): call for owner in (ARGS, GRAPH_ARGS) for name, call in _ARGUMENT_CALLS.items()},
    (ARGS, "set_dependencies"): Call(
        (TASK_ID + "[]", "uint32_t"), "void", "setattr({self}, 'after', valid(first({0}, {1})))"
    ),
    (ARGS, "set_predicate"): Call((PREDICATE,), "void", "setattr({self}, 'predicate', {0}.resolve())"),
    (ARGS, "set_allow_early_resolve"): Call(("bool",), "void", "None"),
    (ARGS, "set_task_timing_slot"): Call(("int32_t",), "void", "None"),
    ("LaunchSpec", "set_block_num"): _BLOCKS,
    ("LaunchSpec", "set_core_num"): _BLOCKS,
    ("LaunchSpec", "set_require_sync_start"): Call(("bool",), "void", "setattr({self}, 'together', {0})"),
    # This pins each block to a core, which is one of the placements that are legal without it.
    ("LaunchSpec", "set_static_block_mapping"): Call(("bool",), "void", "None"),
    ("", "TaskId::invalid"): Call((), TASK_ID, "None"),
    ("", "alloc_tensors"): Call((INFO + "*",), OUTPUTS, "rt.allocate([{all}], {at})"),
    ("", "rt_submit_aic_task"): Call((KERNEL_ID, ARGS), OUTPUTS, "rt.submit(groups[{0}, -1, -1], {1}, {at})"),
    ("", "rt_submit_aiv_task"): Call((KERNEL_ID, ARGS), OUTPUTS, "rt.submit(groups[-1, {0}, -1], {1}, {at})"),
    ("", "rt_submit_task"): Call(("MixedKernels", ARGS), OUTPUTS, "rt.submit(groups[{0}], {1}, {at})"),
    ("", "rt_submit_dummy_task"): Call((ARGS,), OUTPUTS, "rt.submit(None, {0}, {at})"),
    ("", "rt_submit_graph"): Call((GRAPH_FUNCTION, GRAPH_ARGS), "void", "graphs.submit({0}, {1}, {{}}, {at})"),
    ("", "pypto_graph_boundary_layout"): Call((GRAPH_ARGS,), BOUNDARY_LAYOUT, "boundary_layout({0})"),
    ("", "rt_available_cluster_count"): Call((), "int32_t", "rt.target.clusters"),
    ("", "rt_available_aiv_count"): Call((), "int32_t", "rt.target.cores('vector')"),
    ("", "get_tensor_data<>"): Call(
        (TENSOR, "uint32_t", EXTENTS), "T", f"from_bits((yield from rt.read({{0}}, {_ELEMENT}, {{at}})), {{T}})"
    ),
    ("", "set_tensor_data<>"): Call(
        (TENSOR, "uint32_t", EXTENTS, "T"),
        "void",
        f"(yield from rt.write({{0}}, {_ELEMENT}, to_bits({{3}}, {{T}}), {{at}}))",
    ),
    ("", "from_u64<>"): Call(("uint64_t",), "T", "from_bits({0}, {T})"),
    ("", "to_u64"): Call((BITS,), "uint64_t", "{0}"),
    ("", "static_cast<>"): Call(("T",), "T", "{0}"),
    ("", "std::min<>"): Call(("T", "T"), "T", "min({0}, {1})"),
    ("", "std::max<>"): Call(("T", "T"), "T", "max({0}, {1})"),
    ("", "always_assert"): Call(("bool",), "void", "require({0})"),
}

# Taken instead, by the type of the object, the name and the exact types of the arguments.
OVERLOADS: dict[tuple[str, str, tuple[str, ...]], Call] = {
    (ARGS, "add_output", (INFO,)): Call((INFO,), "void", "{self}.tensors.append(({0}.build(rt.device), NEW))")
}

# How a variable of each class starts, from the arguments in its declaration.
CONSTRUCTORS = {
    TASK_ID: Call((), TASK_ID, "None"),
    TASK_ID + "[]": Call(("uint64_t",), TASK_ID + "[]", "vector({0})"),
    ARGS: Call((), ARGS, "Request()"),
    GRAPH_ARGS: Call((), GRAPH_ARGS, "Request()"),
    PREDICATE: Call((), PREDICATE, "Condition()"),
    "MixedKernels": Call((KERNEL_ID,) * 3, "MixedKernels", "({all})"),
    INFO: Call(
        (EXTENTS, "uint32_t", "DataType", "bool"),
        INFO,
        "Blueprint({name}, first({0}, {1}), {2}, not {3})",
        defaults=("0",),
    ),
}

# Each field's type and spelling. Assigning to one of a tensor's makes a new tensor: see `edited`.
FIELDS = {
    (TENSOR, "shapes"): (EXTENTS, "{self}.shape"),
    (TENSOR, "strides"): (EXTENTS, "{self}.strides"),
    (TENSOR, "ndims"): ("uint32_t", "len({self}.shape)"),
    (TENSOR, "is_contiguous"): ("bool", "{self}.contiguous"),
    (ARGS, "launch_spec"): ("LaunchSpec", "{self}"),
    (PREDICATE, "operand"): ("PredicateOperand", "{self}"),
    (PREDICATE, "op"): ("PredicateOp", "{self}.comparison"),
    (PREDICATE, "target"): ("int64_t", "{self}.target"),
    ("PredicateOperand", "tensor"): ("&" + TENSOR, "{self}.tensor"),
    ("PredicateOperand", "ndims"): ("uint32_t", "{self}.rank"),
    ("PredicateOperand", "indices"): (EXTENTS, "{self}.indices"),
}

CONSTANTS = {
    "INVALID_KERNEL_ID": c_values.integer(-1, "int32_t"),
    "true": c_values.integer(1, "bool"),
    "false": c_values.integer(0, "bool"),
    "nullptr": c_values.CExpression("()", EXTENTS),
    **{f"DataType::{name}": c_values.CExpression(name, "DataType") for name in DATA_TYPES},
    **{f"PredicateOp::{name}": c_values.CExpression(repr(name), "PredicateOp") for name in COMPARISONS},
}
CLASSES = frozenset((TENSOR, OUTPUTS, *CONSTRUCTORS))


class Condition:
    """`CoreTaskPredicate`, which is filled in field by field."""

    def __init__(self) -> None:
        self.tensor: TaskTensor | None = None
        self.rank = 0
        self.indices = [0] * MAX_RANK
        self.comparison = ""
        self.target = 0

    def resolve(self) -> Predicate | None:
        if not self.comparison:
            return None
        if self.tensor is None:
            raise RuntimeFault("invalid", "the predicate names no tensor")
        return Predicate(self.tensor.at(first(self.indices, self.rank)), self.comparison, self.target)


def edited(tensor: TaskTensor, field: str, axis: int, value: int) -> TaskTensor:
    """A tensor with one field changed. Whether it is contiguous follows from the others."""
    shape, strides = list(tensor.shape), list(tensor.strides)
    if field == "ndims":
        shape, strides = first(shape, value), first(strides, value)
    elif axis >= len(shape):
        raise RuntimeFault("out-of-bounds", f"{tensor!r} has no axis {axis}")
    elif field != "is_contiguous":
        (shape if field == "shapes" else strides)[axis] = value
    return TaskTensor(tensor.buffer, tensor.element, shape, strides, tensor.offset, tensor.tracked)


def first(items: Sequence[Item], count: int) -> list[Item]:
    if count > len(items):
        raise RuntimeFault("out-of-bounds", f"{count} items are taken from an array of {len(items)}")
    return list(items[:count])


def index(value: int) -> int:
    if value < 0:
        raise RuntimeFault("out-of-bounds", f"the index {value} is outside its array")
    return value


def argument(given: Sequence[Item], position: int, kind: str) -> Item:
    if position >= len(given):
        raise RuntimeFault("invalid", f"the orchestration takes {kind} {position}, but was given {len(given)} {kind}s")
    return given[position]


def valid(jobs: list[Item | None]) -> list[Item | None]:
    if None in jobs:
        raise RuntimeFault("invalid", "a dependency is not a valid task id")
    return jobs


def vector(length: int) -> list[None]:
    if length > MAX_ARRAY:
        raise RuntimeFault("invalid", f"a vector of {length} task ids is over the limit of {MAX_ARRAY}")
    return [None] * length


def require(condition: bool) -> None:
    if not condition:
        raise RuntimeFault("invalid", "an assertion of the orchestration fails")


def namespace() -> dict[str, object]:
    """All that translated code can reach."""
    functions = (
        *(Blueprint, Condition, Request, argument, boundary_layout, edited, first, index, require, valid, vector),
        *(c_values.quotient, c_values.ratio, c_values.remainder, c_values.shift_count),
        *(c_values.single, c_values.truncate, scalars.from_bits, scalars.to_bits),
        *(float, len, max, min, setattr),
    )
    return {
        "__builtins__": {function.__name__: function for function in functions},
        **DATA_TYPES,
        **{f"type_{name}": type for name, type in c_values.ARITHMETIC.items()},
        **Role.__members__,
    }
