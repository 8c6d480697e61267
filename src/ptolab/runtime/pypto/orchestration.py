"""An orchestration file, parsed with tree-sitter and translated once to a Python generator."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from traceback import walk_tb
from typing import TYPE_CHECKING, Any

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

from ptolab.diagnostics import InputError, Location, Source
from ptolab.runtime.faults import RuntimeFault
from ptolab.runtime.pypto.c_expressions import children, part
from ptolab.runtime.pypto.c_library import namespace
from ptolab.runtime.pypto.c_statements import SCOPE, Statements
from ptolab.runtime.tensors import TaskTensor

if TYPE_CHECKING:
    from ptolab.runtime.devices import Actor
    from ptolab.runtime.kernel_group import KernelGroup
    from ptolab.runtime.orchestrator import Orchestrator

ENTRY = "aicpu_orchestration_entry"
_CONTAINERS = ("translation_unit", "linkage_specification", "declaration_list")


def _parse(data: bytes) -> Node:
    """The grammar knows no macros and no type names, so two forms are respelled, each in as many bytes."""
    data = re.sub(rb"\b%b\(\)" % SCOPE.encode(), b"switch(AUTO)", data)
    data = re.sub(rb"\b%b\(" % SCOPE.encode(), b"switch    (", data)
    data = re.sub(rb"(std::vector<\w+> \w+)\(([^;\n]{1,999})\);", rb"\1{\2};", data)
    return Parser(Language(tree_sitter_cpp.language())).parse(data).root_node


def _first_error(node: Node) -> Node:
    while not node.is_error and (inner := next((child for child in node.children if child.has_error), None)):
        node = inner
    return node


def _functions(node: Node) -> Iterator[Node]:
    for child in node.named_children:
        if child.type == "function_definition":
            yield child
        elif child.type in _CONTAINERS:
            yield from _functions(child)


class CppOrchestration:
    def __init__(self, source: Source, entry: str = ENTRY) -> None:
        translator = self._translator = Statements(source)
        root = _parse(translator.data)
        if root.has_error:
            node = _first_error(root)
            raise translator.error(node, f"expected `{node.type}`" if node.is_missing else "this is not valid C++")
        function, parameter = self._find(root, entry)
        self.location = translator.locate(part(function, "declarator"))
        try:
            code = compile(translator.function(function, parameter), "<orchestration>", "exec")
        except (RecursionError, SyntaxError, MemoryError):  # each is how Python refuses some kind of depth
            raise translator.error(translator.origins[-1], "the orchestration code is nested too deeply") from None
        self.kernel_ids = {id: location for id, location in translator.kernel_ids.items() if id != -1}
        self._globals: dict[str, Any] = namespace() | {"at": translator.locations}
        exec(code, self._globals)

    def _find(self, root: Node, entry: str) -> tuple[Node, str]:
        translator = self._translator
        for function in _functions(root):
            declarator = part(function, "declarator")
            if declarator.type != "function_declarator" or translator.text(part(declarator, "declarator")) != entry:
                continue
            parameters = [translator.text(node) for node in children(part(declarator, "parameters"))]
            match = re.fullmatch(r"const\s+ChipTaskArgs\s*&\s*(\w+)", ", ".join(parameters))
            if not match:
                raise translator.error(declarator, f"`{entry}` must take one `const ChipTaskArgs&`")
            return function, match[1]
        raise InputError(f"{translator.source.name}: there is no function `{entry}`")

    def run(
        self,
        orchestrator: Orchestrator,
        groups: Mapping[tuple[int, int, int], KernelGroup],
        tensors: Sequence[TaskTensor],
        scalars: Sequence[int],
    ) -> Actor:
        try:
            yield from self._globals["orchestrate"](orchestrator, groups, tensors, scalars)
        except RuntimeFault as fault:
            orchestrator.fail(fault, self._line_of(fault))
        except IndexError as error:
            if list(walk_tb(error.__traceback__))[-1][0].f_globals is not self._globals:
                raise  # from a stand-in
            orchestrator.fail(RuntimeFault("out-of-bounds", "an index is outside its array"), self._line_of(error))

    def _line_of(self, error: Exception) -> Location:
        lines = [line for frame, line in walk_tb(error.__traceback__) if frame.f_globals is self._globals]
        return self._translator.locate(self._translator.origins[lines[-1] - 1])
