"""Translates the expressions of orchestration C++ to typed Python source.

Nothing that the user wrote reaches that source as code: variables are numbered, numbers are printed afresh, and names
of buffers are quoted.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tree_sitter import Node

from ptolab.diagnostics import InputError, Location, Source
from ptolab.runtime.pypto.c_library import (
    BITS,
    BOUNDARY_SCALAR,
    CALLS,
    CLASSES,
    CONSTANTS,
    FIELDS,
    GRAPH_ARGS,
    GRAPH_FUNCTION,
    KERNEL_ID,
    OVERLOADS,
    SYNONYMS,
    TASK_ID,
    TENSOR,
    Call,
)
from ptolab.runtime.pypto.c_values import (
    ARITHMETIC,
    RANGES,
    CExpression,
    common_type,
    convert,
    integer,
    narrow,
    promoted,
)

_INTEGER = re.compile(r"([-+]?)(0x[0-9a-f]{1,16}|0[0-7]{0,22}|[1-9][0-9]{0,19})(u?l{0,2}|l{1,2}u)")
_FLOAT = re.compile(r"([-+]?(?:\d+\.\d*|\.\d+|\d+(?=e))(?:e[-+]?\d+)?)(f?)")
_VECTOR = re.compile(r"std::vector<(\w+)>")
_FUNCTION = re.compile(r"(?:(?P<space>\w+)::)?(?P<name>\w+)(?:<(?P<generic>.*)>)?")
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


class CVariable(NamedTuple):
    code: CExpression
    constant: bool
    depth: int  # of the lambdas around its declaration


def _as_number(code: CExpression) -> CExpression:
    return CExpression(f"{code.text}.read()", "uint64_t") if code.type == BOUNDARY_SCALAR else code


def children(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def part(node: Node, field: str) -> Node:
    """A child that the grammar guarantees."""
    child = node.child_by_field_name(field)
    assert child is not None
    return child


class GraphFunction(NamedTuple):
    """A function that `rt_submit_graph` can record."""

    name: str  # in the translated code
    config: str | None  # the type of its second parameter, if it has one


class Expressions(ABC):
    def __init__(self, source: Source) -> None:
        self.source = source
        self.data = source.text.encode()
        self.variables: ChainMap[str, CVariable] = ChainMap()
        self.depth = 0
        self.locations: list[Location] = []  # the translated code's `at`
        self.kernel_ids: dict[int, Location] = {}
        self.graph_functions: dict[str, GraphFunction] = {}
        self.configs: dict[str, dict[str, CExpression]] = {}  # the fields of each graph's struct, with their defaults

    @abstractmethod
    def call_lambda(self, node: Node) -> CExpression: ...

    def text(self, node: Node) -> str:
        return self.data[node.start_byte : node.end_byte].decode()

    def locate(self, node: Node) -> Location:
        row, offset = node.start_point
        line = self.source.lines[row]
        return Location(self.source.name, row + 1, len(line.encode()[:offset].decode()) + 1, text=line)

    def error(self, node: Node, message: str) -> InputError:
        return InputError(message, self.locate(node))

    def unknown(self, node: Node) -> InputError:
        return self.error(node, f"unknown construct in orchestration code: {node.type.replace('_', ' ')}")

    def type_name(self, node: Node) -> str:
        name = "".join(self.text(node).split())
        name = SYNONYMS.get(name, name)
        if (vector := _VECTOR.fullmatch(name)) and SYNONYMS.get(vector[1], vector[1]) == TASK_ID:
            return TASK_ID + "[]"
        if name not in (*ARITHMETIC, *CLASSES, *self.configs, "void", "auto"):
            raise self.error(node, f"unknown type `{self.text(node)}`")
        return name

    def expression(self, node: Node) -> CExpression:
        method: Callable[[Node], CExpression] | None = getattr(self, "_" + node.type, None)
        if method is None:
            raise self.unknown(node)
        return method(node)

    def number(self, node: Node) -> CExpression:
        code = _as_number(self.expression(node))
        if code.type not in ARITHMETIC:
            raise self.error(node, f"expected a number, found {code.type}")
        return code

    def typed(self, node: Node, type: str) -> CExpression:
        return self.coerce(node, self.expression(node), type)

    def coerce(self, node: Node, code: CExpression, type: str) -> CExpression:
        if code.type == type:
            return code
        if code.type == BOUNDARY_SCALAR and type == BITS:
            return CExpression(f"{code.text}.bits", BITS)
        code = _as_number(code)
        if code.type in ARITHMETIC:
            if type in ARITHMETIC:
                return convert(code, type)
            if type == BITS:
                return code if code.type == "uint64_t" else CExpression(f"to_bits({code.text}, type_{code.type})", BITS)
            if type == KERNEL_ID and code.value is not None:
                self.kernel_ids.setdefault(code.value, self.locate(node))
                return code
        raise self.error(node, f"expected {'a number' if type == BITS else type}, found {code.type}")

    def _identifier(self, node: Node) -> CExpression:
        name = self.text(node)
        if variable := self.variables.get(name):
            return variable.code
        if name not in CONSTANTS:
            raise self.error(node, f"unknown name `{name}`")
        return CONSTANTS[name]

    _qualified_identifier = _true = _false = _null = _identifier

    def _number_literal(self, node: Node) -> CExpression:
        text = self.text(node).lower()
        if match := _INTEGER.fullmatch(text):
            sign, digits, suffix = match.groups()
            value = int(digits, 16 if "x" in digits else 8 if digits[0] == "0" else 10)
            for type in ("int32_t", "uint32_t", "int64_t", "uint64_t"):
                unsigned = type[0] == "u"
                if unsigned != ("u" in suffix) and not (unsigned and (digits[0] == "0" or type == "uint64_t")):
                    continue
                if value <= RANGES[type][1] and ("l" not in suffix or "64" in type):
                    return integer(-value if sign == "-" else value, type)
        elif match := _FLOAT.fullmatch(text):
            return narrow(f"float('{float(match[1])}')", "float" if match[2] else "double")
        raise self.error(node, f"cannot read the number `{self.text(node)}`")

    def _parenthesized_expression(self, node: Node) -> CExpression:
        return self.expression(children(node)[0])

    def _cast_expression(self, node: Node) -> CExpression:
        type = self.type_name(part(node, "type"))
        value = part(node, "value")
        return CExpression(self.expression(value).text, type) if type == "void" else self.typed(value, type)

    def _pointer_expression(self, node: Node) -> CExpression:
        if part(node, "operator").type != "&":
            raise self.unknown(node)
        return CExpression(self.typed(part(node, "argument"), TENSOR).text, "&" + TENSOR)

    def _unary_expression(self, node: Node) -> CExpression:
        operator, operand = part(node, "operator").type, self.number(part(node, "argument"))
        if operator == "!":
            return CExpression(f"(not {operand.text})", "bool")
        type = promoted(operand.type)
        if operator not in ("+", "-", "~") or (operator == "~" and type not in RANGES):
            raise self.unknown(node)
        sign = "-1 - " if operator == "~" else operator  # Python is dropping `~` for a bool
        return narrow(f"({sign}{operand.text})", type)

    def _binary_expression(self, node: Node) -> CExpression:
        left, right = self.number(part(node, "left")), self.number(part(node, "right"))
        return self.binary(node, part(node, "operator").type, left, right)

    def binary(self, node: Node, operator: str, left: CExpression, right: CExpression) -> CExpression:
        if operator in ("&&", "||"):
            word = "and" if operator == "&&" else "or"
            return CExpression(f"({convert(left, 'bool').text} {word} {convert(right, 'bool').text})", "bool")
        type = common_type(left.type, right.type)
        whole = type in RANGES
        if whole and operator in ("<<", ">>"):
            type = promoted(left.type)
            return narrow(f"({left.text} {operator} shift_count({right.text}, {ARITHMETIC[type].bits}))", type)
        a, b = convert(left, type).text, convert(right, type).text
        if operator in _COMPARISONS:
            return CExpression(f"({a} {operator} {b})", "bool")
        if operator in ("+", "-", "*") or (whole and operator in ("&", "|", "^")):
            return narrow(f"({a} {operator} {b})", type)
        if operator == "/":
            return narrow(f"{'quotient' if whole else 'ratio'}({a}, {b})", type)
        if operator == "%" and whole:
            return CExpression(f"remainder({a}, {b})", type)
        raise self.error(node, f"cannot apply `{operator}` to {left.type} and {right.type}")

    def _conditional_expression(self, node: Node) -> CExpression:
        chosen = node.child_by_field_name("consequence")
        if chosen is None:
            raise self.unknown(node)
        condition, other = self.number(part(node, "condition")), part(node, "alternative")
        yes, no = self.expression(chosen), self.expression(other)
        type = common_type(yes.type, no.type) if yes.type in ARITHMETIC and no.type in ARITHMETIC else yes.type
        yes, no = self.coerce(chosen, yes, type), self.coerce(other, no, type)
        return CExpression(f"({yes.text} if {condition.text} else {no.text})", type)

    def position(self, subscript: Node) -> str:
        indices = children(part(subscript, "indices"))
        if len(indices) != 1:
            raise self.unknown(subscript)
        code = _as_number(self.expression(indices[0]))
        if code.type not in RANGES:
            raise self.error(indices[0], f"expected an integer, found {code.type}")
        lowest = RANGES[code.type][0] if code.value is None else code.value
        return code.text if lowest >= 0 else f"index({code.text})"

    def _subscript_expression(self, node: Node) -> CExpression:
        array = self.expression(part(node, "argument"))
        if not array.type.endswith("[]"):
            raise self.error(node, f"expected an array, found {array.type}")
        return CExpression(f"{array.text}[{self.position(node)}]", array.type.removesuffix("[]"))

    def _field_expression(self, node: Node) -> CExpression:
        owner, field = self.expression(part(node, "argument")), part(node, "field")
        if default := self.configs.get(owner.type, {}).get(self.text(field)):
            return CExpression(f"{owner.text}[{self.text(field)!r}]", default.type)
        if (owner.type, self.text(field)) not in FIELDS:
            raise self.error(field, f"unknown field `{self.text(field)}` of {owner.type}")
        type, template = FIELDS[owner.type, self.text(field)]
        return CExpression(template.format(self=owner.text), type)

    def assignable(self, node: Node) -> CExpression:
        """The variable that `node` names, if it may be changed here."""
        variable = self.variables.get(self.text(node))
        if variable is None or variable.constant or variable.depth != self.depth or variable.code.type.endswith("[]"):
            self.expression(node)
            raise self.error(node, f"cannot assign to `{self.text(node)}` here")
        return variable.code

    def _update_expression(self, node: Node) -> CExpression:
        argument, operator = part(node, "argument"), part(node, "operator")
        old = self.assignable(argument)
        new = self.binary(node, operator.type[0], self.number(argument), integer(1, "int32_t"))
        update = f"({old.text} := {convert(new, old.type).text})"
        return CExpression(
            update if operator.start_byte < argument.start_byte else f"({old.text}, {update})[0]", old.type
        )

    def _call_expression(self, node: Node) -> CExpression:
        function, arguments = part(node, "function"), children(part(node, "arguments"))
        if function.type == "lambda_expression" and not arguments:
            return self.call_lambda(function)
        owner = CExpression("", "")
        if function.type == "field_expression":
            owner, function = self.expression(part(function, "argument")), part(function, "field")
        name, call, generic = self._callee(function, owner.type)
        if name == "rt_submit_graph":
            return self._submit_graph(node, call, arguments)
        codes = [self.expression(argument) for argument in arguments]
        call = OVERLOADS.get((owner.type, name, tuple(code.type for code in codes)), call)
        return self.apply(node, name, call, arguments, codes, owner.text, generic)

    def _callee(self, function: Node, owner: str) -> tuple[str, Call, str]:
        """The function's name, its entry in the table, and its template argument or else an empty string."""
        name, generic = "".join(self.text(function).split()), None
        if match := _FUNCTION.fullmatch(name):
            space, name, generic = match.group("space", "name", "generic")
            name = f"{SYNONYMS.get(space, space)}::{name}" if space else name
        plain, template = CALLS.get((owner, name)), CALLS.get((owner, f"{name}<>"))
        if plain and generic is None:
            return name, plain, ""
        if template and (type := SYNONYMS.get(generic or "", generic)) in ARITHMETIC:
            return name, template, str(type)
        if template:
            raise self.error(function, f"`{name}` needs a type of number between `<` and `>`")
        if plain:
            raise self.error(function, f"`{name}` takes no template argument")
        raise self.error(function, f"unknown function `{name}`" + (f" of {owner}" if owner else ""))

    def _submit_graph(self, node: Node, call: Call, arguments: Sequence[Node]) -> CExpression:
        if self.depth:
            raise self.error(node, "cannot call `rt_submit_graph` inside a lambda or a graph")
        function = self.graph_functions.get(self.text(arguments[0]).lstrip("& ")) if arguments else None
        if function is None:
            wanted = f"a function that is defined above and takes a `const {GRAPH_ARGS}&`"
            raise self.error(node, f"the first argument of `rt_submit_graph` must be {wanted}")
        codes = [CExpression(function.name, GRAPH_FUNCTION), *map(self.expression, arguments[1:])]
        # A function that reads no config may still be given one, which then only tells its recordings apart.
        config = function.config or next((code.type for code in codes[2:] if code.type in self.configs), None)
        if config:
            call = Call((*call.parameters, config), "void", "graphs.submit({0}, {1}, {2}, {at})")
        return self.apply(node, "rt_submit_graph", call, arguments, codes)

    def apply(
        self,
        node: Node,
        name: str,
        call: Call,
        arguments: Sequence[Node],
        codes: Sequence[CExpression],
        owner: str = "",
        generic: str = "",
    ) -> CExpression:
        types = [generic if type == "T" else type for type in call.parameters]
        if types and types[-1].endswith("*"):
            types[-1:] = [types[-1][:-1]] * (len(codes) - len(types) + 1)
        missing = len(types) - len(codes)
        if not 0 <= missing <= len(call.defaults):
            raise self.error(node, f"`{name}` takes {len(types)} arguments, not {len(codes)}")
        if self.depth and "yield" in call.template:
            raise self.error(node, f"cannot call `{name}` inside a lambda or a graph")
        texts = [self.coerce(*given).text for given in zip(arguments, codes, types, strict=False)]
        texts += call.defaults[len(call.defaults) - missing :]
        if "{at}" in call.template:
            self.locations.append(self.locate(node))
        text = call.template.format(
            *texts,
            self=owner,
            all=", ".join(texts),
            T=f"type_{generic}",
            at=f"at[{len(self.locations) - 1}]",
            name=repr(name.removesuffix("_ci")),
        )
        return CExpression(text, generic if call.result == "T" else call.result)
