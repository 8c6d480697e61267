"""Which variables a piece of Python sets, and which it may read before setting them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence

Names = frozenset[str]

_OWN_SCOPE = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def _names(nodes: Iterable[ast.AST], context: type[ast.expr_context]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, context):
                yield node.id
        elif not isinstance(node, _OWN_SCOPE + _COMPREHENSIONS):
            yield from _names(ast.iter_child_nodes(node), context)
        elif context is ast.Load:
            own = {inner.arg for inner in ast.walk(node) if isinstance(inner, ast.arg)}
            own.update(_names(ast.iter_child_nodes(node), ast.Store))
            yield from set(_names(ast.iter_child_nodes(node), context)) - own


def stored(*nodes: ast.AST) -> Names:
    return frozenset(_names(nodes, ast.Store))


def loaded(*nodes: ast.AST) -> Names:
    return frozenset(_names(nodes, ast.Load))


def captured(function: ast.AST) -> Names:
    """What the functions inside it read. They may be called at any time."""
    return loaded(*(node for node in ast.walk(function) if isinstance(node, _OWN_SCOPE) and node is not function))


class Liveness:
    """`wanted` holds, for each loop and `if`, the variables that it sets and whose values may be read afterwards."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self.wanted: dict[ast.stmt, list[str]] = {}
        self._always = captured(function)
        self._mark(function.body, set())

    def _mark(self, body: Sequence[ast.stmt], live: set[str]) -> None:
        """Turns `live`, the variables that are read after `body`, into those that are read from its start on."""
        for node in reversed(body):
            if isinstance(node, ast.For | ast.While | ast.If):
                after = live | effect([node])[0] | effect(node.body)[0] if not isinstance(node, ast.If) else live
                if isinstance(node, ast.For):
                    after = after - stored(node.target)
                self.wanted[node] = sorted(stored(*node.body, *node.orelse) & (after | self._always))
                self._mark(node.body, set(after))
                self._mark(node.orelse, set(live))
            elif isinstance(node, ast.With):
                self._mark(node.body, set(live))
            elif not isinstance(node, _OWN_SCOPE):
                for inner in ast.walk(node):  # in a `try` or a `match`, anything may be read
                    if isinstance(inner, ast.For | ast.While | ast.If):
                        self.wanted[inner] = sorted(stored(*inner.body, *inner.orelse))
            reads, sets = effect([node])
            live -= sets
            live |= reads


def effect(body: Sequence[ast.stmt]) -> tuple[set[str], set[str]]:
    """What the statements may read before setting it, and what they are sure to set."""
    reads, sets = set[str](), set[str]()
    for node in body:
        more, sure = _effect(node)
        reads |= more - sets
        sets |= sure
    return reads, sets


def _effect(node: ast.stmt) -> tuple[Names, Names]:
    match node:
        case ast.If():
            (first, one), (second, other) = effect(node.body), effect(node.orelse)
            return loaded(node.test) | first | second, frozenset(one & other)
        case ast.For():
            return loaded(node.iter) | effect(node.body)[0] - stored(node.target) | effect(node.orelse)[0], Names()
        case ast.While():
            return loaded(node.test) | effect(node.body)[0] | effect(node.orelse)[0], Names()
        case ast.With():
            reads, sets = effect(node.body)
            return loaded(*node.items) | reads - stored(*node.items), stored(*node.items) | sets
        case ast.AugAssign():
            return loaded(node) | stored(node.target), Names()
        case ast.Assign() | ast.AnnAssign(value=ast.expr()):
            return loaded(node), stored(node)
    return loaded(node), Names()
