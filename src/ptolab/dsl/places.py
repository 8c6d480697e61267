"""Where in the user's Python a traced op was written, and what the user calls its result."""

from __future__ import annotations

import linecache
import os
import re
import sys
from types import CodeType, FrameType
from typing import NamedTuple

from ptolab.diagnostics import InputError, Location, Source

_OURS = os.path.dirname(__file__) + os.sep
_ASSIGNED = re.compile(r"\s*(\w+)\s*(?::[^=]+)?=\s*")


class Place(NamedTuple):
    source: Source
    offset: int
    name: str = ""  # the variable that the expression here is assigned to

    @property
    def location(self) -> Location:
        return self.source.locate(self.offset)


def user_frame() -> FrameType:
    """The innermost frame that is not the DSL's own."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_OURS) and frame.f_back:
        frame = frame.f_back
    return frame


class Places:
    """Reads each file and each function's table of positions once."""

    def __init__(self) -> None:
        self._sources: dict[str, Source] = {}
        # By id, as hashing a code object reads all of it. Holding the object keeps its id from being reused.
        self._positions: dict[int, tuple[CodeType, list[tuple[int | None, ...]]]] = {}

    def line(self, file: str, line: int, byte: int = 0) -> Place:
        source = self._sources.get(file)
        if source is None or line > len(source.lines):
            # Code typed at a prompt has no text, but its lines still have numbers.
            text = "".join(linecache.getlines(file))
            source = self._sources[file] = Source(_shown(file), text + "\n" * max(0, 2 * line - text.count("\n")))
        return Place(source, source.line_starts[line - 1] + _column(source.lines[line - 1], byte))

    def here(self) -> Place:
        frame = user_frame()
        code = frame.f_code
        if id(code) not in self._positions:
            self._positions[id(code)] = code, list(code.co_positions())
        first, last, start, end = self._positions[id(code)][1][frame.f_lasti // 2]
        line = first or frame.f_lineno
        source, offset, _ = place = self.line(code.co_filename, line, start or 0)
        assigned = _ASSIGNED.fullmatch(source.text, source.line_starts[line - 1], offset)
        if assigned is None or not last or last > len(source.lines):
            return place
        text = source.lines[last - 1]
        return (
            place if text[_column(text, end or 0) :].partition("#")[0].strip() else Place(source, offset, assigned[1])
        )


def _shown(file: str) -> str:
    return file.removeprefix(os.getcwd() + os.sep)


def _column(text: str, byte: int) -> int:
    """Python counts columns in bytes."""
    return min(byte, len(text)) if text.isascii() else len(text.encode()[:byte].decode(errors="ignore"))


def misuse(message: str) -> InputError:
    """An error at the line of the user's that is running."""
    return InputError(message, Places().here().location)


def variable_holding(item: object) -> str:
    """The name of the user's local variable that holds `item`, alone or in a list; "" if there is none."""
    for name, held in user_frame().f_locals.items():
        if held is item:
            return name
        if isinstance(held, list | tuple):
            for index, member in enumerate(held):
                if member is item:
                    return f"{name}_{index}"
    return ""
