"""Runs a folder's Python files with some of their imports replaced. Threads share `sys.modules`, so it is spared."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from traceback import walk_stack, walk_tb
from types import FrameType
from typing import Any

from ptolab.diagnostics import InputError, Location, Source
from ptolab.runtime.pypto.config import locate, parse_python


class Script:
    def __init__(self, path: Path) -> None:
        self.source = Source.read(path)
        try:
            self._code = compile(parse_python(self.source), self.source.name, "exec", dont_inherit=True)
        except SyntaxError as error:
            raise InputError(error.msg, locate(self.source, error.lineno or 1, 0)) from None

    def execute(self, modules: Mapping[str, object]) -> dict[str, Any]:
        """Returns the names that it defines."""

        def importing(
            name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
        ) -> object:
            return modules[name] if name in modules else __import__(name, globals, locals, fromlist, level)

        names = {"__name__": Path(self.source.name).stem, "__builtins__": vars(builtins) | {"__import__": importing}}
        exec(self._code, names)
        return names

    def raised_at(self, error: BaseException) -> Location:
        return self._innermost(list(walk_tb(error.__traceback__))[::-1])

    def current_line(self) -> Location:
        return self._innermost(list(walk_stack(sys._getframe())))

    def _innermost(self, frames: Sequence[tuple[FrameType, int]]) -> Location:
        line = next((line for frame, line in frames if frame.f_code.co_filename == self.source.name), 1)
        text = self.source.lines[line - 1]
        return locate(self.source, line, len(text) - len(text.lstrip()))
