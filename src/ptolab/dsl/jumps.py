"""Refuses ways of using a run-time loop or branch that Python would let pass with another meaning."""

from __future__ import annotations

import ast
import dis
import linecache
from collections.abc import Iterable, Iterator
from functools import lru_cache

from ptolab.diagnostics import InputError
from ptolab.dsl.places import Places, misuse, user_frame
from ptolab.dsl.trace import NO_JUMPS, current


def _leaving(nodes: Iterable[ast.AST], in_loop: bool = False) -> Iterator[ast.stmt]:
    for node in nodes:
        if isinstance(node, ast.Return) or (isinstance(node, ast.Break | ast.Continue) and not in_loop):
            yield node
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
            yield from _leaving(ast.iter_child_nodes(node), in_loop or isinstance(node, ast.For | ast.While))


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from _statements(child)


def _jumps_in_lines(lines: list[str]) -> dict[int, ast.stmt]:
    return _jumps("".join(lines))


@lru_cache(maxsize=8)
def _jumps(text: str) -> dict[int, ast.stmt]:
    """For each line of the head of a `with`, the first statement that jumps out of its body."""
    if not any(word in text for word in ("break", "continue", "return")):
        return {}
    try:
        tree = ast.parse(text)
    except SyntaxError:  # a notebook's cell may not be plain Python
        return {}
    return {
        line: jump
        for node in _statements(tree)
        if isinstance(node, ast.With) and (jump := next(_leaving(node.body), None))
        for line in range(node.lineno, (node.items[-1].context_expr.end_lineno or 0) + 1)
    }


def refuse_jumps(kind: str) -> None:
    """To a `with` block, a `break` looks like reaching its end. It would be taken whatever the condition."""
    frame = user_frame()
    file = frame.f_code.co_filename
    jumps = current().unit.once(_jumps_in_lines, linecache.getlines(file))
    if jumps and (jump := jumps.get(frame.f_lineno)):
        raise InputError(NO_JUMPS.format(kind), Places().line(file, jump.lineno, jump.col_offset).location)


def require_for_statement() -> None:
    """`enumerate`, `zip` and `list` would see a run-time loop as one of a single step."""
    frame = user_frame()
    if not dis.opname[frame.f_code.co_code[frame.f_lasti]].endswith("_ITER"):
        raise misuse("a run-time loop has no items to hand out; write `for i in pto.range(...)`, and compute from i")
