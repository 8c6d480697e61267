"""Rewrites a function's loops, and if asked its `if`s, so that they can work on run-time values.

Tracing alone cannot see that `total = total + x` hands a value to the next iteration. The new statements are calls of
`statements`, at the positions of the old ones, so tracebacks and findings still name the user's lines.
"""

from __future__ import annotations
import __future__

import ast
import dis
import linecache
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import CellType, FunctionType
from typing import Any

from ptolab.dsl import statements
from ptolab.dsl.liveness import Liveness, stored
from ptolab.dsl.python_state import nested_codes

_MODULE = "_pto_statements"
_BACKWARD_JUMPS = frozenset(code for name, code in dis.opmap.items() if "BACKWARD" in name)


def _filled(template: str, at: ast.expr, **holes: ast.expr) -> list[ast.stmt]:
    """Statements from text, placed where `at` is, with the expressions put in for the names in capitals."""

    class Filler(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            if isinstance(node, ast.Name) and node.id in holes:
                return holes[node.id]
            return ast.copy_location(self.generic_visit(node), at)

    return [Filler().visit(node) for node in ast.parse(template).body]  # type: ignore[misc]


def _expression(template: str, at: ast.expr, **holes: ast.expr) -> ast.expr:
    (statement,) = _filled(template, at, **holes)
    assert isinstance(statement, ast.Expr)
    return statement.value


def _updates(state: str, names: Sequence[str], at: ast.expr) -> list[ast.stmt]:
    return _filled("".join(f"if {n!r} in {state}.values: {n} = {state}.values[{n!r}]\n" for n in names), at)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, branches: bool) -> None:
        self.branches = branches
        self.wanted: dict[ast.stmt, list[str]] = {}

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self.wanted |= Liveness(node).wanted
        return self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef | ast.AsyncFunctionDef) -> ast.AST:
        return node

    visit_AsyncFunctionDef = visit_ClassDef

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        names, state, at = self.wanted[node], f"_pto_loop_{node.lineno}", node.iter
        self.generic_visit(node)
        call = node.iter
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.func.id == "range":
            call.func, call.args = _expression(f"{_MODULE}.span", at), [call.func, *call.args]
        counter = node.target.id if isinstance(node.target, ast.Name) else ""
        node.iter = _expression(f"{state}.over(ITEMS, {counter!r})", at, ITEMS=call)
        node.body[:0] = _updates(state, names, at)
        node.orelse[:0] = _updates(state, names, at)
        return [*_filled(f"{state} = {_MODULE}.For({names})", at), node]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        names, state, at = self.wanted[node], f"_pto_loop_{node.lineno}", node.test
        self.generic_visit(node)
        test = _filled(f"if not {state}.test(TEST): continue", at, TEST=node.test)
        node.test = _expression(f"{state}.begin()", at)
        node.body[:0] = [*_updates(state, names, at), *test, *_updates(state, names, at)]
        node.orelse[:0] = _updates(state, names, at)
        return [*_filled(f"{state} = {_MODULE}.While({names})", at), node]

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        names, state, at = sorted(stored(*node.body, *node.orelse)), f"_pto_if_{node.lineno}", node.test
        self.generic_visit(node)
        if not self.branches:
            return [node]
        start = _filled(f"{state} = {_MODULE}.If({names}, {self.wanted[node]}, TEST)", at, TEST=node.test)
        other = [*_updates(state, names, at), *node.orelse] or _filled("pass", at)
        first = ast.copy_location(ast.If(_expression(f"{state}.first()", at), node.body, []), node)
        second = ast.copy_location(ast.If(_expression(f"{state}.second()", at), other, []), node)
        return [*start, first, second, *_filled(f"{state}.join()", at), *_updates(state, self.wanted[node], at)]

    def _is_translated(self, node: ast.expr) -> bool:
        """`:=` would set a variable of the lambda that it was put in."""
        self.generic_visit(node)
        return self.branches and not any(isinstance(inner, ast.NamedExpr) for inner in ast.walk(node))

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        if not self._is_translated(node):
            return node
        template = f"{_MODULE}.either(TEST, lambda: THEN, lambda: ELSE)"
        return _expression(template, node, TEST=node.test, THEN=node.body, ELSE=node.orelse)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        if not self._is_translated(node):
            return node
        function = "conjunction" if isinstance(node.op, ast.And) else "disjunction"
        *others, result = node.values
        for value in reversed(others):
            result = _expression(f"{_MODULE}.{function}(FIRST, lambda: REST)", node, FIRST=value, REST=result)
        return result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if self._is_translated(node) and isinstance(node.op, ast.Not):
            return _expression(f"{_MODULE}.negation(VALUE)", node, VALUE=node.operand)
        return node


@lru_cache(maxsize=8)
def _extents(text: str) -> dict[tuple[str, int], int]:
    """The last line of each function in a file, by its name and its first line."""
    functions = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef))
    return {
        (f.name, f.decorator_list[0].lineno if f.decorator_list else f.lineno): f.end_lineno or 0 for f in functions
    }


def _definition(function: FunctionType) -> ast.FunctionDef | None:
    """None if there is no source, as for code typed at a prompt."""
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    try:
        last = _extents("".join(lines))[code.co_name, code.co_firstlineno]
    except (KeyError, SyntaxError):  # a notebook's cell may not be plain Python
        return None
    own = lines[code.co_firstlineno - 1 : last]
    indented = own[0][0].isspace()
    header = ["if 1:\n"] if indented else []  # so that an indented `def` parses
    blank_lines = "\n" * (code.co_firstlineno - 1 - len(header))  # so that it keeps its line numbers
    module = ast.parse("".join([blank_lines, *header, *own]))
    return next(node for node in ast.walk(module) if isinstance(node, ast.FunctionDef))


def rewritten(function: Callable[..., Any], branches: bool) -> Callable[..., Any]:
    if not isinstance(function, FunctionType):
        return function
    code = function.__code__
    linecache.checkcache(code.co_filename)  # the module may have been edited and reloaded
    loops = any(not _BACKWARD_JUMPS.isdisjoint(inner.co_code[::2]) for inner in nested_codes(code))
    definition = _definition(function) if loops or branches else None
    if definition is None:
        return function
    definition.decorator_list, definition.name = [], "_pto_function"
    # Inside a function of its free variables, it is compiled to read them from cells, as it did before.
    module = ast.parse(f"def outer({', '.join((*code.co_freevars, _MODULE))}): pass")
    outer = module.body[0]
    assert isinstance(outer, ast.FunctionDef)
    outer.body = [_Rewriter(branches).visit(definition)]
    flags = code.co_flags & __future__.annotations.compiler_flag
    compiled = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    new = next(inner for inner in nested_codes(compiled) if inner.co_name == definition.name)
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True)) | {_MODULE: CellType(statements)}
    closure = tuple(cells[name] for name in new.co_freevars)
    new = new.replace(co_name=code.co_name, co_qualname=code.co_qualname)
    result = FunctionType(new, function.__globals__, function.__name__, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result
