"""Where a statement stands in the author's files, and through which inlined calls it was reached."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from ptolab.cpp.llvm import LlvmFunction, LlvmModule, unescaped
from ptolab.diagnostics import Location, Source

_FIELD = re.compile(r'(\w+): (?:!?(\d+)|"([^"]*)")')


class InlinedSource(Source):
    """A C++ file as one chain of calls sees it. The origin of each location is the call that led there."""

    is_cpp = True

    def __init__(self, file: Source, caller: Location | None) -> None:
        super().__init__(file.name, file.text)
        self.file = file
        self.caller = caller

    def locate(self, offset: int, origin: Location | None = None) -> Location:
        return self.file.locate(offset, self.caller)


class SourcePosition(NamedTuple):
    source: InlinedSource
    offset: int

    @property
    def location(self) -> Location:
        return self.source.locate(self.offset)

    def argument_texts(self, callee: str) -> list[str]:
        """The arguments of the call that is written here, after the object of a method. Empty inside a macro."""
        text = re.sub(r"/\*.*?\*/|//[^\n]*", "", self.source.text[self.offset : self.offset + 1000], flags=re.DOTALL)
        start = re.match(rf"(?:\w*::)*{callee.partition('_')[0]}\w*\s*(?:<[^;]*?>\s*)?\(", text)
        if not start:
            return []
        receiver = re.search(
            r"([\w.]+(?:\[[^\]]*\])*)(?:\.|->)$", self.source.text[max(0, self.offset - 100) : self.offset]
        )
        arguments, depth = [receiver[1], ""] if receiver else [""], 0
        for char in text[start.end() :]:
            depth += 1 if char in "([{" else -1 if char in ")]}" else 0
            if depth < 0:
                break
            if char == "," and not depth:
                arguments.append("")
            else:
                arguments[-1] += char
        return [" ".join(argument.split()).lstrip("&") for argument in arguments]


class DebugInfo:
    """`files` are the author's, by real path. Code in any other file counts as part of the call that led to it."""

    def __init__(self, module: LlvmModule, files: Mapping[str, Source]) -> None:
        self._metadata = module.metadata
        self._files = files
        self._fields: dict[str, dict[str, str]] = {}
        self._positions: dict[str, SourcePosition | None] = {"": None}
        self._sources: dict[str, Source | None] = {}

    def _field(self, node: str, name: str) -> str:
        if node not in self._fields:
            found = _FIELD.findall(self._metadata.get(node, ""))
            self._fields[node] = {key: number or text for key, number, text in found}
        return self._fields[node].get(name, "")

    def _source(self, scope: str) -> Source | None:
        if scope not in self._sources:
            file = self._field(scope, "file")
            parts = (os.fsdecode(unescaped(self._field(file, part))) for part in ("directory", "filename"))
            self._sources[scope] = self._files.get(os.path.realpath(os.path.join(*parts)))
        return self._sources[scope]

    def position(self, node: str) -> SourcePosition | None:
        if node not in self._positions:
            caller = self.position(self._field(node, "inlinedAt"))
            self._positions[node] = self._placed(node, self._field(node, "scope"), caller) or caller
        return self._positions[node]

    def _placed(self, node: str, scope: str, caller: SourcePosition | None) -> SourcePosition | None:
        file, line = self._source(scope), int(self._field(node, "line") or 0)
        if not file or not 0 < line <= len(file.lines):
            return None
        bytes_before = max(int(self._field(node, "column") or 0) - 1, 0)
        column = len(file.lines[line - 1].encode()[:bytes_before].decode(errors="ignore"))
        return SourcePosition(InlinedSource(file, caller and caller.location), file.line_starts[line - 1] + column)

    def definition(self, function: LlvmFunction) -> SourcePosition | None:
        return self._placed(function.debug, function.debug, None)

    def name(self, function: LlvmFunction) -> str:
        """As it is written in C++, with its template arguments."""
        return unescaped(self._field(function.debug, "name")).decode(errors="replace") or function.symbol[1:]

    def is_inlined(self, function: LlvmFunction) -> bool:
        """Whether another function holds a copy of it."""
        return function.debug in self._inlined_scopes

    @cached_property
    def _inlined_scopes(self) -> set[str]:
        return {self._field(node, "scope") for node, text in self._metadata.items() if "inlinedAt" in text}
