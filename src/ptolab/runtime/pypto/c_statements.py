"""Translates the body of an orchestration function to the source of a Python generator."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tree_sitter import Node

from ptolab.diagnostics import Source
from ptolab.runtime.pypto.c_expressions import CVariable, Expressions, GraphFunction, children, part
from ptolab.runtime.pypto.c_library import (
    BOUNDARY,
    BOUNDARY_LAYOUT,
    BOUNDARY_SCALAR,
    CONSTRUCTORS,
    ENTRY_ARGS,
    MAX_ARRAY,
    OUTPUTS,
    SYNONYMS,
    TASK_ID,
    TENSOR,
)
from ptolab.runtime.pypto.c_values import ARITHMETIC, CExpression, integer

SCOPE_MACRO = r"(?:SIMPLER|PTO2)_SCOPE"
_SCOPE = re.compile(SCOPE_MACRO + r"\((?:(?P<enum>\w+)::(?P<mode>AUTO|MANUAL))?\)")
_STEPS_A_LINE = 4  # a statement is several instructions
# The Python values of these types never change, so a copy costs nothing.
_COPIED = (*ARITHMETIC, TENSOR, TASK_ID, OUTPUTS, BOUNDARY_SCALAR, BOUNDARY_LAYOUT, "MixedKernels")


class Statements(Expressions):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.lines: list[str] = []
        self.origins: list[Node] = []  # of each line
        self._indent = 0
        self._names = 0
        self._result = "void"

    def entry(self, node: Node, parameter: str) -> None:
        self.emit(node, "def orchestrate(rt, groups, graphs, tensors, scalars):")
        with self.indented(node):
            self.variables[parameter] = CVariable(CExpression("None", ENTRY_ARGS), True, 0)
            self.emit(node, "yield from ()")
            self.statement(part(node, "body"))

    def graph_function(self, node: Node, name: str, boundary: str, config: tuple[str, str] | None) -> None:
        """`config` is the type and the name of the second parameter. A graph cannot wait, so this is no generator."""
        function = GraphFunction(self.fresh(), config[0] if config else None)
        self.depth += 1
        self.emit(node, f"def {function.name}(rt, groups, tensors, scalars, config):")
        with self.indented(node):
            self.variables[boundary] = CVariable(CExpression("None", BOUNDARY), True, self.depth)
            if config:
                self.variables[config[1]] = CVariable(CExpression("config", config[0]), True, self.depth)
            self.statement(part(node, "body"))
        self.depth -= 1
        self.graph_functions[name] = function

    def config_struct(self, node: Node) -> None:
        """Its methods only hash and compare the fields, so they are not read."""
        fields = {}
        for member in children(part(node, "body")):
            if member.type == "function_definition":
                continue
            name = member.child_by_field_name("declarator")
            if member.type != "field_declaration" or name is None or name.type != "field_identifier":
                raise self.unknown(member)
            if "".join(self.text(part(member, "type")).split()) == BOUNDARY_LAYOUT:
                fields[self.text(name)] = CExpression("()", BOUNDARY_LAYOUT)
                continue
            type, value = self.type_name(part(member, "type")), member.child_by_field_name("default_value")
            fields[self.text(name)] = self.typed(value, type) if value else self._zero(member, type)
        self.configs[self.text(part(node, "name"))] = fields

    def _zero(self, node: Node, type: str) -> CExpression:
        return self.coerce(node, integer(0, "bool"), type)

    def emit(self, node: Node, line: str) -> None:
        self.lines.append(" " * self._indent + line)
        self.origins.append(node)

    def fresh(self) -> str:
        self._names += 1
        return f"v{self._names}"

    @contextmanager
    def indented(self, node: Node) -> Iterator[None]:
        self._indent += 1
        before = len(self.lines)
        with self.nested():
            yield
        if len(self.lines) == before:
            self.emit(node, "pass")
        self._indent -= 1

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.variables = self.variables.new_child()
        yield
        self.variables = self.variables.parents

    def statement(self, node: Node) -> None:
        method: Callable[[Node], None] | None = getattr(self, "_run_" + node.type, None)
        if method is None:
            raise self.unknown(node)
        method(node)

    def _run_compound_statement(self, node: Node) -> None:
        with self.nested():
            for child in children(node):
                self.statement(child)

    def _run_preproc_if(self, node: Node) -> None:
        if self.text(part(node, "condition")) != "SIMPLER_ORCH_PROFILING" or node.child_by_field_name("alternative"):
            raise self.unknown(node)

    def _run_switch_statement(self, node: Node) -> None:
        """A scope, whose macro was shown to the parser as `switch`."""
        body = part(node, "body")
        head = "".join(self.data[node.start_byte : body.start_byte].decode().split())
        if head.startswith("switch"):
            raise self.unknown(node)
        scope = _SCOPE.fullmatch(head)
        if scope is None or (scope["enum"] and SYNONYMS.get(scope["enum"], scope["enum"]) != "ScopeMode"):
            raise self.error(node, f"unknown kind of scope `{head}`")
        self.emit(node, f"rt.open_scope({scope['mode'] == 'MANUAL'})")
        self.statement(body)
        self.emit(node, "rt.close_scope()")

    def _run_if_statement(self, node: Node) -> None:
        clause = children(part(node, "condition"))
        if len(clause) != 1:
            raise self.unknown(clause[0])
        self.emit(node, f"if {self.number(clause[0]).text}:")
        with self.indented(node):
            self.statement(part(node, "consequence"))
        if other := node.child_by_field_name("alternative"):
            self.emit(other, "else:")
            with self.indented(other):
                self.statement(children(other)[0])

    def _run_for_statement(self, node: Node) -> None:
        start, condition, update = map(node.child_by_field_name, ("initializer", "condition", "update"))
        if condition is None or update is None:
            raise self.error(node, "a `for` loop needs a condition and a step")
        with self.nested():
            if start:
                (self.statement if start.type == "declaration" else self.evaluate)(start)
            self.emit(condition, f"while {self.number(condition).text}:")
            with self.indented(node):
                calls, first = len(self.locations), len(self.lines)
                self.statement(part(node, "body"))
                if len(self.locations) > calls and not self.depth:
                    self.emit(node, "if rt.full: yield from rt.make_room()")
                self.evaluate(update)
                self.emit(node, f"rt.spend({_STEPS_A_LINE * (len(self.lines) - first)})")

    def _run_return_statement(self, node: Node) -> None:
        values = children(node)
        if bool(values) == (self._result == "void"):
            raise self.error(node, f"this function returns {self._result}")
        self.emit(node, f"return {self.typed(values[0], self._result).text}" if values else "return")

    def call_lambda(self, node: Node) -> CExpression:
        declarator = node.child_by_field_name("declarator")
        parts = children(declarator) if declarator else []
        if [child.type for child in parts] != ["parameter_list", "trailing_return_type"] or children(parts[0]):
            raise self.error(node, "a lambda must take no parameters and state what it returns")
        body = part(node, "body")
        if [child.type for child in children(body)[-1:]] != ["return_statement"]:
            raise self.error(node, "a lambda must end with `return`")
        name, outer = self.fresh(), self._result
        result = self._result = self.type_name(children(parts[1])[0])
        self.depth += 1
        self.emit(node, f"def {name}():")
        with self.indented(node):
            self.statement(body)
        self.depth -= 1
        self._result = outer
        return CExpression(f"{name}()", result)

    def _run_expression_statement(self, node: Node) -> None:
        for child in children(node):
            self.evaluate(child)

    def evaluate(self, node: Node) -> None:
        if node.type == "assignment_expression":
            self.assign(node)
        elif (text := self.expression(node).text) != "None":
            self.emit(node, text)

    def assign(self, node: Node) -> None:
        left, right, operator = part(node, "left"), part(node, "right"), part(node, "operator").type
        place = self.assignable(left) if left.type == "identifier" else self.expression(left)
        value = self.expression(right)
        if operator != "=":
            if ":=" in place.text or not {place.type, value.type} <= ARITHMETIC.keys():
                raise self.error(node, f"cannot apply `{operator}` here")
            value = self.binary(node, operator[:-1], place, value)
        value = self.coerce(right, value, place.type)
        member = part(left, "argument") if left.type == "subscript_expression" else left
        assignable = member.type in ("identifier", "field_expression")
        if not assignable or place.type not in (*_COPIED, "PredicateOp", "&" + TENSOR):
            raise self.error(left, f"cannot assign to `{self.text(left)}`")
        if member.type == "field_expression" and self.expression(part(member, "argument")).type == TENSOR:
            tensor = self.assignable(part(member, "argument")).text
            axis = "0" if member is left else self.position(left)
            self.emit(node, f"{tensor} = edited({tensor}, {self.text(part(member, 'field'))!r}, {axis}, {value.text})")
        else:
            self.emit(node, f"{place.text} = {value.text}")

    def _run_declaration(self, node: Node) -> None:
        type = self.type_name(part(node, "type"))
        words = [child for child in children(node) if child.type in ("type_qualifier", "storage_class_specifier")]
        if odd := [word for word in words if self.text(word) not in ("const", "constexpr")]:
            raise self.error(odd[0], f"unknown construct in orchestration code: `{self.text(odd[0])}`")
        for declarator in node.children_by_field_name("declarator"):
            value = None
            if declarator.type == "init_declarator":
                declarator, value = part(declarator, "declarator"), part(declarator, "value")
            if declarator.type == "array_declarator":
                name, code = part(declarator, "declarator"), self.array(declarator, type, value)
            elif declarator.type == "reference_declarator" and value:
                name, code = children(declarator)[0], self.initial(declarator, type, value)
                if value.type == "identifier" and code == self.expression(value):
                    # A reference follows the variable that it was bound to.
                    self.variables[self.text(name)] = CVariable(code, True, self.depth)
                    continue
            else:
                name, code = declarator, self.initial(declarator, type, value)
            if name.type != "identifier":
                raise self.unknown(name)
            variable = self.fresh()
            self.emit(node, f"{variable} = {code.text}")
            constant = bool(words) or declarator.type == "reference_declarator"
            self.variables[self.text(name)] = CVariable(CExpression(variable, code.type), constant, self.depth)

    def initial(self, declarator: Node, type: str, value: Node | None) -> CExpression:
        if declarator.type not in ("identifier", "reference_declarator"):
            raise self.unknown(declarator)
        if value and value.type not in ("argument_list", "initializer_list"):
            code = self.expression(value)
            # A reference to a graph's scalar stays that argument, where a copy would be a number.
            is_reference = declarator.type == "reference_declarator"
            if type != "auto" and not (code.type == BOUNDARY_SCALAR and is_reference and type == "uint64_t"):
                code = self.coerce(value, code, type)
            if code.type not in _COPIED:
                raise self.error(value, f"cannot copy a value of type {code.type}")
            return code
        arguments = children(value) if value else []
        if type in ARITHMETIC and len(arguments) <= 1:
            return self.typed(arguments[0], type) if arguments else self._zero(declarator, type)
        if type in self.configs and not arguments:
            fields = ", ".join(f"{name!r}: {default.text}" for name, default in self.configs[type].items())
            return CExpression(f"{{{fields}}}", type)
        if type not in CONSTRUCTORS:
            raise self.error(declarator, f"a variable of type {type} needs a value after `=`")
        codes = [self.expression(argument) for argument in arguments]
        return self.apply(declarator, self.text(declarator), CONSTRUCTORS[type], arguments, codes)

    def array(self, declarator: Node, type: str, value: Node | None) -> CExpression:
        if type not in (*ARITHMETIC, TASK_ID) or (value and value.type != "initializer_list"):
            raise self.error(declarator, "an array holds numbers or task ids, listed between braces")
        items = [self.typed(item, type).text for item in children(value)] if value else []
        size = declarator.child_by_field_name("size")
        length = self.number(size).value if size else len(items)
        if length is None or not len(items) <= length <= MAX_ARRAY:
            raise self.error(declarator, f"the length of this array must be a number from {len(items)} to {MAX_ARRAY}")
        default = "None" if type == TASK_ID else "0"
        padding = f" + [{default}] * {length - len(items)}" if length > len(items) else ""
        return CExpression(f"[{', '.join(items)}]{padding}", type + "[]")
