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
from ptolab.runtime.pypto.c_statements import SCOPE_MACRO, Statements
from ptolab.runtime.recorded_graphs import RecordedGraphs
from ptolab.runtime.tensors import TaskTensor

if TYPE_CHECKING:
    from ptolab.device.scheduler import Actor
    from ptolab.runtime.kernel_group import KernelGroup
    from ptolab.runtime.orchestrator import Orchestrator

ENTRY = "aicpu_orchestration_entry"
_CONTAINERS = ("translation_unit", "linkage_specification", "declaration_list", "namespace_definition")
_REFERENCE = r"const\s+%s\s*&\s*(\w+)"
_ENTRY_PARAMETERS = re.compile(_REFERENCE % "ChipTaskArgs")
_GRAPH_PARAMETERS = re.compile(_REFERENCE % "GraphTaskArgs" + r"(?:, " + _REFERENCE % r"(\w+)" + ")?")


def _parse(data: bytes) -> Node:
    """The grammar knows no macros and no type names, so two forms are respelled, each in as many bytes."""
    macro = SCOPE_MACRO.encode()
    data = re.sub(rb"\b%b\(\)" % macro, lambda match: b"switch(0)".ljust(len(match[0])), data)
    data = re.sub(rb"\b%b(?=\()" % macro, lambda match: b"switch".ljust(len(match[0])), data)
    data = re.sub(rb"(std::vector<\w+> \w+)\(([^;\n]{1,999})\);", rb"\1{\2};", data)
    return Parser(Language(tree_sitter_cpp.language())).parse(data).root_node


def _first_error(node: Node) -> Node:
    while not node.is_error and (inner := next((child for child in node.children if child.has_error), None)):
        node = inner
    return node


def _definitions(node: Node) -> Iterator[Node]:
    """The functions and structs of the file, in order."""
    for child in node.named_children:
        if child.type in ("function_definition", "struct_specifier"):
            yield child
        elif child.type in _CONTAINERS:
            yield from _definitions(child)


class CppOrchestration:
    def __init__(self, source: Source, entry: str = ENTRY) -> None:
        translator = self._translator = Statements(source)
        root = _parse(translator.data)
        if root.has_error:
            node = _first_error(root)
            raise translator.error(node, f"expected `{node.type}`" if node.is_missing else "this is not valid C++")
        try:
            self._translate(root, entry)
            code = compile("\n".join(translator.lines), "<orchestration>", "exec")
        except (RecursionError, SyntaxError, MemoryError):  # each is how Python refuses some kind of depth
            raise translator.error(translator.origins[-1], "the orchestration code is nested too deeply") from None
        self.kernel_ids = {id: location for id, location in translator.kernel_ids.items() if id != -1}
        self._globals: dict[str, Any] = namespace() | {"at": translator.locations}
        exec(code, self._globals)

    def _translate(self, root: Node, entry: str) -> None:
        """Translates the entry, and the graphs and their configs above it. A call of any other function is refused."""
        translator = self._translator
        for node in _definitions(root):
            if node.type == "struct_specifier":
                if any(c.type == "base_class_clause" and "ConfigBase" in translator.text(c) for c in children(node)):
                    translator.config_struct(node)
                continue
            declarator = part(node, "declarator")
            if declarator.type != "function_declarator":
                continue
            name = translator.text(part(declarator, "declarator"))
            parameters = ", ".join(map(translator.text, children(part(declarator, "parameters"))))
            if name == entry:
                if not (match := _ENTRY_PARAMETERS.fullmatch(parameters)):
                    raise translator.error(declarator, f"`{entry}` must take one `const ChipTaskArgs&`")
                return translator.entry(node, match[1])
            result = node.child_by_field_name("type")
            if result and translator.text(result) == "void" and (match := _GRAPH_PARAMETERS.fullmatch(parameters)):
                if match[2] and match[2] not in translator.configs:
                    raise translator.error(declarator, f"unknown type `{match[2]}`")
                translator.graph_function(node, name, match[1], (match[2], match[3]) if match[2] else None)
        raise InputError(f"{translator.source.name}: there is no function `{entry}`")

    def run(
        self,
        orchestrator: Orchestrator,
        groups: Mapping[tuple[int, int, int], KernelGroup],
        tensors: Sequence[TaskTensor],
        scalars: Sequence[int],
    ) -> Actor:
        try:
            graphs = RecordedGraphs(orchestrator, groups)
            yield from self._globals["orchestrate"](orchestrator, groups, graphs, tensors, scalars)
        except RuntimeFault as fault:
            orchestrator.fail(fault, self._line_of(fault))
        except IndexError as error:
            if list(walk_tb(error.__traceback__))[-1][0].f_globals is not self._globals:
                raise  # from a stand-in
            orchestrator.fail(RuntimeFault("out-of-bounds", "an index is outside its array"), self._line_of(error))

    def _line_of(self, error: Exception) -> Location:
        lines = [line for frame, line in walk_tb(error.__traceback__) if frame.f_globals is self._globals]
        return self._translator.locate(self._translator.origins[lines[-1] - 1])
