"""Preconditions that the user states, such as `n % 16 == 0`. They are parsed, and never run as Python."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple, Protocol

import numpy as np

from ptolab.diagnostics import InputError, Location, printable
from ptolab.findings.search import AssumptionBroken
from ptolab.inputs.arguments import arrays_of
from ptolab.inputs.parameters import Parameter, position_of
from ptolab.ir import Function

_COMMENT = re.compile(r"(?://|#)[ \t]*ptolab:[ \t]*assume\b(.*)")
_ABOVE = re.compile(r"[ \t]*(//|#|@)")  # a comment or a decorator
_MAX_LENGTH = 2000
_MAX_NODES = 400
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.And: "and",
    ast.Or: "or",
}


class Algebra(Protocol):
    """What the parts of an assumption stand for. It refuses a part with an ArithmeticError or an IndexError."""

    def blocks(self) -> Any: ...

    def parameter(self, position: int, index: int | None) -> Any:
        """An array with no index stands for each of its elements."""

    def extent(self, position: int, axis: int) -> Any: ...

    def apply(self, operation: str, a: Any, b: Any) -> Any: ...


class Assumption(NamedTuple):
    text: str
    location: Location | None = None

    @property
    def _title(self) -> str:
        return f"assume '{printable(self.text[:80])}'"

    def error(self, message: str) -> InputError:
        return InputError(f"{self._title}: {message}", self.location)

    def meaning(self, parameters: Sequence[Parameter], algebra: Algebra) -> Any:
        def visit(node: ast.expr) -> Any:
            match node:
                case ast.Constant(int() | float() as number):
                    return number
                case ast.Name("blocks") if all(parameter.name != "blocks" for parameter in parameters):
                    return algebra.blocks()
                case ast.Name(name):
                    return algebra.parameter(position(name), None)
                case ast.Subscript(ast.Name(name), ast.Constant(int() as index)) if parameters[position(name)].is_array:
                    return algebra.parameter(position(name), index)
                case ast.Subscript(ast.Attribute(ast.Name(name), "shape"), ast.Constant(int() as axis)):
                    return algebra.extent(position(name), axis)
                case ast.UnaryOp(ast.USub(), operand):
                    return algebra.apply("sub", 0, visit(operand))
                case ast.UnaryOp(ast.Not(), operand):
                    return algebra.apply("eq", visit(operand), 0)
                case ast.BinOp(_, ast.FloorDiv() | ast.Mod(), ast.Constant(0)):
                    raise self.error("it divides by zero")
                case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                    return algebra.apply(_OPERATORS[type(op)], visit(left), visit(right))
                case ast.BoolOp(op, values):
                    return joined(_OPERATORS[type(op)], [algebra.apply("ne", visit(value), 0) for value in values])
                case ast.Compare(left, [ast.In()], [ast.Tuple(options) | ast.List(options)]) if options:
                    return joined("or", [algebra.apply("eq", visit(left), visit(option)) for option in options])
                case ast.Compare(left, ops, others) if all(type(op) in _OPERATORS for op in ops):
                    sides = [visit(side) for side in (left, *others)]
                    names = (_OPERATORS[type(op)] for op in ops)
                    return joined("and", list(map(algebra.apply, names, sides, sides[1:])))
            raise self.error(
                f"cannot use `{ast.unparse(node)}`; there are parameters, `blocks`, numbers, + - * // %, "
                "comparisons, `in (...)`, `and`, `or` and `not`"
            )

        def position(name: str) -> int:
            return position_of(name, parameters, self._title, self.location)

        def joined(operation: str, tests: list[Any]) -> Any:
            return reduce(lambda a, b: algebra.apply(operation, a, b), tests)

        try:
            return algebra.apply("ne", visit(self._tree()), 0)
        except (ArithmeticError, IndexError) as error:
            raise self.error(str(error)) from None

    def _tree(self) -> ast.expr:
        """A name may have the `%` of the IR before it, and `and` and `or` may be written as in C++."""
        if len(self.text) > _MAX_LENGTH:
            raise self.error(f"it is longer than {_MAX_LENGTH} characters")
        text = self.text.replace("&&", " and ").replace("||", " or ").strip()
        text = re.sub(r"(^|[-+*/%<>=(,]|\band|\bor|\bnot)(\s*)%(?=\w)", r"\1\2", text)
        try:
            tree = ast.parse(text, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self.error("this is not an expression, such as `n % 16 == 0`") from None
        if sum(1 for _ in ast.walk(tree)) > _MAX_NODES:
            raise self.error("it has too many parts; split it")
        return tree


def stated_in(functions: Sequence[Function]) -> list[Assumption]:
    """The comments `ptolab: assume(...)` inside these functions, or directly above them."""
    return list(dict.fromkeys(assumption for function in functions for assumption in _comments(function)))


def _comments(function: Function) -> Iterator[Assumption]:
    source = function.source
    if "ptolab:" not in source.text:
        return
    first = source.locate(function.offset).line
    last = source.locate(max(inst.offset for inst in (function, *function.walk()) if inst.source is source)).line
    while first > 1 and _ABOVE.match(source.lines[first - 2]):
        first -= 1
    for number in range(first - 1, last):
        if match := _COMMENT.search(source.lines[number]):
            at, text = source.locate(source.line_starts[number] + match.start()), match[1].strip()
            if not (text.startswith("(") and text.endswith(")")):
                raise InputError("write this as `ptolab: assume(CONDITION)`, with nothing after it", at)
            yield Assumption(text[1:-1].strip(), at)


class _Values:
    """Arrays are compared element by element."""

    def __init__(self, args: Sequence[Any], blocks: int, device: int) -> None:
        self._args, self._blocks, self._device = args, blocks, device

    def blocks(self) -> int:
        return self._blocks

    def extent(self, position: int, axis: int) -> int:
        return int(np.shape(arrays_of(self._args[position])[0])[axis])

    def parameter(self, position: int, index: int | None) -> Any:
        values = arrays_of(self._args[position])
        array = np.asarray(values[self._device % len(values)]).reshape(-1)
        if array.dtype.kind == "O":
            raise IndexError("it names a parameter that has no value of its own")
        if index is not None or array.size == 1:
            return array[index or 0].item()
        return array.astype(np.int64 if array.dtype.kind in "iub" else np.float64)

    def apply(self, operation: str, a: Any, b: Any) -> Any:
        """So that `n == 0 or m % n == 0` has a value, `m // 0` is 0 and `m % 0` is `m`."""
        function = getattr(operator, f"__{operation}__")
        try:
            with np.errstate(all="ignore"):
                result = function(a, b)
            if operation == "mod" and np.ndim(result):
                result = np.where(b == 0, a, result)
        except ZeroDivisionError:
            return a if operation == "mod" else 0
        except ValueError:
            raise IndexError("its arrays differ in length") from None
        return result.astype(np.int64) if np.ndim(result) and result.dtype == bool else result


def broken(
    assumptions: Sequence[Assumption], parameters: Sequence[Parameter], args: Sequence[Any], blocks: int, devices: int
) -> list[AssumptionBroken]:
    """Those that these arguments do not meet."""
    padded = [*args, *[None] * (len(parameters) - len(args))]
    return [
        AssumptionBroken(kind="invalid", places=(each.location,) if each.location else (), text=each.text)
        for each in assumptions
        if not all(np.all(each.meaning(parameters, _Values(padded, blocks, device))) for device in range(devices))
    ]
