"""ptodsl gives its ops no location. This records the Python line of each, and has findings speak of those lines."""

from __future__ import annotations

import linecache
import re
import sys
from collections.abc import Iterator
from functools import cache
from types import FrameType
from typing import Any

from ptolab.diagnostics import Source
from ptolab.files import shown_path
from ptolab.ir import Module
from ptolab.ir.nodes import MAX_CALLERS, loc_of
from ptolab.scripts.upstream import Upstream

_IR = "ptoas.mlir.ir"
_NOT_THE_USERS = frozenset({*sys.stdlib_module_names, "ptodsl", "ptoas", "ptolab"}) - {"__main__"}
_COUNTER = re.compile(r"\s*(?:for|with .*for_\(.* as) (\w+)(?: in |:)")
_STATEMENT_START = re.compile(r"\s*(?:(\w+)\s*=(?!=)\s*)?")


class OpLocator:
    """Every op is made by one of two functions of MLIR's bindings."""

    def __init__(self, upstream: Upstream) -> None:
        self._location = upstream.require(f"{_IR}:Location")
        self._view, self._operation = upstream.require(f"{_IR}:OpView"), upstream.require(f"{_IR}:Operation")
        self._build_generic = upstream.require(f"{_IR}:OpView.build_generic.__func__")
        self._create = upstream.require(f"{_IR}:Operation.create")
        self._outermost = upstream.require("ptodsl._tracing.runtime:TracingRuntime.build_module.__code__")

    def install(self) -> None:
        def build_generic(view: type, /, *args: Any, loc: Any = None, **keywords: Any) -> Any:
            return self._build_generic(view, *args, loc=loc or self._here(), **keywords)

        def create(*args: Any, loc: Any = None, **keywords: Any) -> Any:
            return self._create(*args, loc=loc or self._here(), **keywords)

        self._view.build_generic, self._operation.create = classmethod(build_generic), staticmethod(create)

    def _frames(self) -> Iterator[FrameType]:
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_code is not self._outermost:
            if str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_THE_USERS:
                yield frame
            frame = frame.f_back

    def _here(self) -> Any:
        lines = dict.fromkeys((frame.f_code.co_filename, frame.f_lineno) for frame in self._frames())
        places = [self._location.file(file, line, _start(file, line).end() + 1) for file, line in lines]
        if len(places) > 1:
            return self._location.callsite(places[0], places[1 : MAX_CALLERS + 1])
        return places[0] if places else None


def _start(file: str, line: int) -> re.Match[str]:
    """The line's indentation, and the variable that it assigns, if any."""
    match = _STATEMENT_START.match(linecache.getline(file, line).rstrip())
    assert match
    return match


def move_to_python(module: Module) -> None:
    """Makes its Python line the place of each op, and names a result after the variable that the line assigns."""

    @cache
    def source_of(file: str) -> Source:
        return Source(shown_path(file), "".join(linecache.getlines(file)))

    for inst in module.walk():
        at = inst.origin
        if at and linecache.getline(at.file, at.line):
            inst.source = source_of(at.file)
            inst.offset = inst.source.line_starts[at.line - 1] + at.column - 1
            inst.loc = loc_of([(shown_path(caller.file), caller.line, caller.column) for caller in at.origins()])
            if len(inst.results) == 1 and (variable := _start(at.file, at.line)[1]):
                inst.result.name = variable
            if inst.name == "scf.for" and (counter := _COUNTER.match(linecache.getline(at.file, at.line))):
                inst.body.args[0].name = counter[1]
