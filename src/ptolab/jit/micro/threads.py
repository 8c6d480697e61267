"""Turns the code that SIMT threads run into the statements of a `ThreadLaunch`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from ptolab.ir import Block, Function, Inst, Value
from ptolab.ir import types as t
from ptolab.ir.control import TERMINATORS
from ptolab.ir.nodes import constant_of
from ptolab.ir.type_parser import parse_type
from ptolab.jit.emitter import Untranslatable
from ptolab.jit.micro.thread_scalars import ADDRESS, casting, on_numbers, query, scalar_function, type_in_threads
from ptolab.numerics import lanes, warps
from ptolab.numerics.formats import bits_of, scalar
from ptolab.numerics.plan import Array
from ptolab.ops import OPS, Op
from ptolab.ops.functions import callee_name
from ptolab.ops.micro.definition import MicroOp
from ptolab.ops.scalar import is_thread_conversion
from ptolab.target import Pipe
from ptolab.trace import GlobalAccess
from ptolab.trace import threads as s
from ptolab.trace.access import AccessShape
from ptolab.trace.commands import Origin
from ptolab.trace.vector import Accessor

_MAX_STACK = 1 << 15  # bytes for each thread
_SHARED_ACTIONS = {"load": "load", "store": "store", "launch_value": "query", "retype": "scalar"}
_CONTROL = {"scf.for": "counted_loop", "scf.if": "branch", "scf.while": "loop", "func.call": "call"}


def _is_signed(inst: Inst, type: t.Type) -> bool:
    unsigned = isinstance(type, t.Scalar) and type.is_unsigned
    return bool(inst.attrs.get("signedness", "unsigned" if unsigned else "signed") == "signed")


def _usual_rounding(inst: Inst) -> str:
    """The generic form gives the mode as a number."""
    code = inst.attrs.get("roundingmode")
    if isinstance(code, int):
        return dict(enumerate("RFCZAOH")).get(code, "")
    return "Z" if inst.name == "pto.ftoi" else "R"


def _variant(op: Op) -> str:
    return op.variant if isinstance(op, MicroOp) else op.compute


class ThreadCompiler:
    """The method `_on_X` takes the ops whose row names X. Calls are inlined."""

    def __init__(self, symbols: Mapping[str, Function]) -> None:
        self._symbols = symbols
        self._variables: dict[Value, int] = {}
        self._numbers = count()
        self._statements: list[s.Statement] = []
        self._gm: list[GlobalAccess] = []
        self._stack_bytes = 0
        self._sites: list[Inst] = []
        self._callers: list[Function] = []

    def compile(self, origin: Origin, body: Block, parameters: Sequence[Value], pipe: Pipe) -> s.ThreadLaunch:
        typed = tuple((self._define(value), type_in_threads(value.type)) for value in parameters)
        statements, results = self._sequel(body)
        return s.ThreadLaunch(
            origin,
            pipe,
            gm=tuple(self._gm),
            issues=len(self._variables),
            sites=frozenset(self._sites),
            parameters=typed,
            statements=statements,
            results=results,
            stack_bytes=self._stack_bytes,
        )

    # Variables and blocks

    def _define(self, value: Value) -> int:
        self._variables[value] = next(self._numbers)
        return self._variables[value]

    def _of(self, values: Sequence[Value]) -> tuple[int, ...]:
        return tuple(self._variables[value] for value in values)

    def _let(self, function: Callable[..., Array], *operands: int) -> int:
        result = next(self._numbers)
        self._statements.append(s.Let(result, function, operands))
        return result

    def _gives(self, inst: Inst, function: Callable[..., Array], *roles: str) -> None:
        """Left out, the roles are all, in the order of the text."""
        operands = [inst[role] for role in roles] or inst.operands
        self._variables[inst.result] = self._let(function, *self._of(operands))

    def _computes(self, inst: Inst, function: Callable[..., Array], *roles: str) -> None:
        _check_types(inst, function, [inst[role] for role in roles] or inst.operands)
        self._gives(inst, function, *roles)

    def _together(self, inst: Inst, function: Callable[..., Array]) -> None:
        result = self._define(inst.result) if inst.results else next(self._numbers)
        self._statements.append(s.Together(result, function, self._of(inst.operands)))

    def _sequel(self, block: Block) -> s.Sequel:
        self._sites += block.insts
        outer, self._statements = self._statements, []
        handed: Sequence[Value] = ()
        for inst in block.insts:
            if inst.name in TERMINATORS:
                handed = [*inst.all("condition"), *inst.all("values")]
            else:
                self._instruction(inst)
        sequel, self._statements = s.Sequel(self._statements, self._of(handed)), outer
        return sequel

    def _instruction(self, inst: Inst) -> None:
        op = OPS.get(inst.name)
        name = _CONTROL.get(inst.name, "")
        if op:
            name = op.compute if op.action == "thread" else _SHARED_ACTIONS.get(op.action, op.action)
        if not hasattr(self, f"_on_{name}"):
            raise Untranslatable(f"{inst.name}, on line {inst.location.line}, is not modelled in SIMT code")
        getattr(self, f"_on_{name}")(inst)

    # Control flow

    def _on_branch(self, inst: Inst) -> None:
        then, otherwise = (self._sequel(region[0]) if region else s.Sequel(()) for region in inst.regions)
        results = tuple(map(self._define, inst.results))
        self._statements.append(s.ThreadBranch(results, self._variables[inst["condition"]], then, otherwise))

    def _on_loop(self, inst: Inst) -> None:
        after = inst.regions[1][0]
        carried, results = tuple(map(self._define, inst.body.args)), tuple(map(self._define, after.args))
        test, body = self._sequel(inst.body), self._sequel(after)
        self._variables.update(zip(inst.results, results, strict=True))
        self._statements.append(s.ThreadLoop(results, carried, self._of(inst.all("inits")), test, body))

    def _on_counted_loop(self, inst: Inst) -> None:
        lower, upper, step = self._of([inst[role] for role in ("lower", "upper", "step")])
        results = tuple(map(self._define, inst.body.args))
        carried, goes_on, advanced = (
            tuple(next(self._numbers) for _ in results),
            next(self._numbers),
            next(self._numbers),
        )
        test = s.Sequel([s.Let(goes_on, np.less, (carried[0], upper))], (goes_on, *carried))
        body = self._sequel(inst.body)
        body = s.Sequel([*body.statements, s.Let(advanced, np.add, (results[0], step))], (advanced, *body.values))
        self._variables.update(zip(inst.results, results[1:], strict=True))
        self._statements.append(s.ThreadLoop(results, carried, (lower, *self._of(inst.all("inits"))), test, body))

    def _on_call(self, inst: Inst) -> None:
        callee = self._symbols[callee_name(inst)]
        if len(callee.regions[0]) != 1 or callee in self._callers:
            raise Untranslatable(
                f"threads can call only functions of one block that do not recurse, not @{callee.symbol}"
            )
        self._variables.update(zip(callee.body.args, self._of(inst.operands), strict=True))
        self._callers.append(callee)
        statements, values = self._sequel(callee.body)
        self._callers.pop()
        self._statements += statements
        self._variables.update(zip(inst.results, values, strict=True))

    def _on_barrier(self, inst: Inst) -> None:
        self._statements.append(s.ThreadSync(inst, waits=True))

    def _on_fence(self, inst: Inst) -> None:
        self._statements.append(s.ThreadSync(inst, waits=False))

    # Values

    def _on_constant(self, inst: Inst) -> None:
        type, given = type_in_threads(inst.result.type), inst.attrs["value"]
        numbers = [scalar(number, type.dtype) for number in (given if isinstance(given, list) else [given])]
        value = np.resize(np.array(numbers, type.dtype), (1, type.lanes))
        self._gives(inst, lambda: value)

    def _on_undefined(self, inst: Inst) -> None:
        type = type_in_threads(inst.result.type)
        self._gives(inst, partial(np.zeros, (1, type.lanes), type.dtype))

    def _on_scalar(self, inst: Inst) -> None:
        if is_thread_conversion(inst):
            self._on_convert(inst)
        else:
            self._gives(inst, scalar_function(OPS[inst.name], inst))

    def _on_extended(self, inst: Inst) -> None:
        """A sum and its carry, or the two halves of a product."""
        name, type, pair = _variant(OPS[inst.name]), inst.result.type, self._of(inst.operands)
        low = self._let(on_numbers(name, True, type_in_threads(type)), *pair)
        if name == "mul":
            high = self._let(on_numbers("mulhi", _is_signed(inst, type), type_in_threads(type)), *pair)
        else:
            high = self._let(lambda total, lhs: bits_of(total) < bits_of(lhs), low, pair[0])
        self._variables.update(zip(inst.results, (low, high), strict=True))

    def _on_math(self, inst: Inst) -> None:
        signed = _is_signed(inst, inst.result.type)
        self._computes(inst, on_numbers(_variant(OPS[inst.name]), signed, type_in_threads(inst.result.type)))

    def _on_convert(self, inst: Inst) -> None:
        rounding = lanes.ROUNDINGS.get(str(inst.attrs.get("rounding", _usual_rounding(inst))).upper())
        if rounding is None:
            raise Untranslatable(f"{inst.name} has no such rounding", "invalid")
        signed, saturates = _is_signed(inst, inst.result.type), inst.attrs.get("saturation") == "sat"
        self._computes(inst, casting(signed, type_in_threads(inst.result.type), rounding, saturates))

    def _on_bitcast(self, inst: Inst) -> None:
        self._computes(inst, lanes.reinterpretation(type_in_threads(inst.result.type).dtype).call)

    def _on_insert(self, inst: Inst) -> None:
        def insert(vector: Array, value: Array, index: Array) -> Array:
            return lanes.SELECT.call(np.arange(vector.shape[1]) == index, value.view(vector.dtype), vector)

        self._computes(inst, insert, "src", "value", "index")

    def _on_extract(self, inst: Inst) -> None:
        self._computes(inst, lanes.PERMUTE.call, "src", "index")

    # What threads do together

    def _on_query(self, inst: Inst) -> None:
        self._together(inst, partial(query, _variant(OPS[inst.name]), type_in_threads(inst.result.type)))

    def _on_vote(self, inst: Inst) -> None:
        name = _variant(OPS[inst.name])
        self._together(inst, lambda grid, active, votes: warps.vote(name, active, votes))

    def _on_redux(self, inst: Inst) -> None:
        name, signed = _variant(OPS[inst.name]), _is_signed(inst, inst.result.type)
        self._together(
            inst, lambda grid, active, v: warps.redux(name, active, lanes.with_sign(v, signed)).view(v.dtype)
        )

    def _on_shuffle(self, inst: Inst) -> None:
        op = OPS[inst.name]
        if (width := int(op.attr(inst, "width"))) not in (16, 32) or "bound" in inst.attrs:
            raise Untranslatable(f"{inst.name} is modelled with a width of 16 or 32, and no bound")
        self._gives(inst, partial(warps.shuffle, _variant(op), width))

    def _on_keep(self, inst: Inst) -> None:
        def keep(grid: s.ThreadGrid, active: Array, value: Array) -> Array:
            grid.kept[inst.attrs["slot"]] = bits_of(value)
            return value

        self._together(inst, keep)

    def _on_resume(self, inst: Inst) -> None:
        dtype = type_in_threads(inst.result.type).dtype

        def resume(grid: s.ThreadGrid, active: Array) -> Array:
            bits, kept = np.zeros((len(active), 1), f"u{dtype.itemsize}"), grid.kept.get(inst.attrs["slot"], ())
            bits[: len(kept)] = kept[: len(bits)] if len(kept) else 0
            return bits.view(dtype)

        self._together(inst, resume)

    # Memory

    def _on_castptr(self, inst: Inst) -> None:
        dtype = type_in_threads(inst.result.type).dtype
        self._gives(inst, lambda address: address.astype(dtype))

    def _address(self, inst: Inst, size: int) -> int:
        if "offset" not in inst.roles:
            pointer, step = self._variables[inst["ptr"]], int(inst.attrs.get("index", 0)) * size
            return self._let(lambda start: start + step, pointer) if step else pointer
        operands = self._of([inst["ptr"], inst["offset"]])
        return self._let(lambda pointer, offset: pointer + offset.astype(ADDRESS) * size, *operands)

    def _on_addptr(self, inst: Inst) -> None:
        type = inst["ptr"].type
        assert isinstance(type, t.Pointer)
        self._variables[inst.result] = self._address(inst, type.element.size)

    def _stack_element(self, inst: Inst) -> int:
        try:
            return type_in_threads(parse_type(str(inst.attrs["elem_type"]))).size
        except ValueError as error:
            raise Untranslatable(f"{inst.name}: {error}", "invalid") from None

    def _on_element_pointer(self, inst: Inst) -> None:
        self._variables[inst.result] = self._address(inst, self._stack_element(inst))

    def _on_allocate(self, inst: Inst) -> None:
        elements, start = constant_of(inst["count"]), self._stack_bytes
        if not isinstance(elements, int) or not 0 <= start + elements * self._stack_element(inst) <= _MAX_STACK:
            raise Untranslatable(f"a thread's stack is modelled only with a constant size, of up to {_MAX_STACK} bytes")
        self._stack_bytes += elements * self._stack_element(inst)
        self._gives(inst, lambda elements: np.array([[start]], ADDRESS))

    def _access(self, inst: Inst, *roles: str, combine: Callable[..., Array] | None = None) -> None:
        pointer, type = inst["ptr"].type, type_in_threads((inst.get("value") or inst.result).type)
        space, size = (pointer.space, pointer.element.size) if isinstance(pointer, t.Pointer) else ("stack", 0)
        if space not in ("gm", "vec", "stack"):
            raise Untranslatable("threads reach only UB and global memory", "invalid")
        by, entry = Accessor(inst, repr(inst["ptr"])), len(self._gm)
        if space == "gm":
            pattern = AccessShape(type.dtype, (type.lanes,), (type.dtype.itemsize,))
            flags: dict[str, Any] = {"atomic": bool(combine), "indexed": True, "pattern": pattern, "site": inst}
            self._gm.append(
                GlobalAccess(by.pointer, "ptr", "gm", (pattern.box,), bool(inst.results), bool(roles), **flags)
            )
        address, operands = self._address(inst, size), self._of([inst[role] for role in roles])
        result = self._define(inst.result) if inst.results else None
        self._statements.append(s.ThreadAccess(by, space, type, address, result, operands, combine, entry))

    def _on_load(self, inst: Inst) -> None:
        self._access(inst)

    def _on_store(self, inst: Inst) -> None:
        self._access(inst, "value")

    def _on_atomic(self, inst: Inst) -> None:
        name, type = _variant(OPS[inst.name]), inst.result.type
        if any(type_in_threads(value.type).size != type_in_threads(type).size for value in inst.operands[1:]):
            raise _misfit(inst)
        if name == "cas":
            self._access(inst, "expected", "value", combine=_swap_if_equal)
        elif name == "exch":
            self._access(inst, "value", combine=lambda old, new: new)
        else:
            combine = on_numbers(name, _is_signed(inst, type), type_in_threads(type))
            _check_types(inst, combine, [inst.result, inst["value"]])
            self._access(inst, "value", combine=combine)


def _check_types(inst: Inst, function: Callable[..., Array], operands: Sequence[Value]) -> None:
    """Tries the function on the zeros of one thread."""
    types = [type_in_threads(value.type) for value in operands]
    try:
        with np.errstate(all="ignore"):
            size = function(*(np.zeros((1, type.lanes), type.dtype) for type in types)).nbytes
    except (ValueError, TypeError, IndexError):
        raise _misfit(inst) from None
    if size != type_in_threads(inst.result.type).size:
        raise _misfit(inst)


def _misfit(inst: Inst) -> Untranslatable:
    types = ", ".join(str(value.type) for value in (*inst.operands, *inst.results))
    message = f"the types of {inst.name}, on line {inst.location.line}, do not fit together: {types}"
    return Untranslatable(message, "invalid")


def _swap_if_equal(old: Array, expected: Array, new: Array) -> Array:
    return lanes.SELECT.call((bits_of(old) == bits_of(expected)).all(axis=1, keepdims=True), new, old)
