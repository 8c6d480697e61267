"""Where in the user's Python a traced op was written, and what the user calls its result."""

from __future__ import annotations

import linecache
import os
import re
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import NamedTuple

from ptolab.diagnostics import InputError, Location, Source
from ptolab.files import shown_path
from ptolab.ir import Inst
from ptolab.ir.nodes import loc_of, place_named

_OURS = os.path.dirname(__file__) + os.sep
_ASSIGNED = re.compile(r"\s*(\w+)\s*(?::[^=]+)?=\s*")


class Place(NamedTuple):
    source: Source
    offset: int
    loc: str  # as the IR spells it, so that findings in a saved copy still lead back to the Python
    name: str = ""  # the variable that the expression here is assigned to

    @property
    def location(self) -> Location:
        return self.source.locate(self.offset, _caller(self.loc))


class PlacedInst(Inst):
    """An instruction whose source is the Python itself, so the origin of its location is the call that led there."""

    __slots__ = ()

    @property
    def origin(self) -> Location | None:
        return _caller(self.loc)


def _caller(loc: str) -> Location | None:
    own = place_named(loc)
    return own and own.origin


def outermost_call(body: Callable[[], None]) -> None:
    """Calls a kernel's body. The callers of an op are the user's frames up to this one."""
    body()


def user_frame() -> FrameType:
    """The innermost frame that is not the DSL's own."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_OURS) and frame.f_back:
        frame = frame.f_back
    return frame


def _user_frames() -> list[FrameType]:
    """The innermost frame of the user's and, within a kernel, those that called it."""
    frames = [user_frame()]
    frame = frames[0].f_back
    while frame and frame.f_code is not outermost_call.__code__:
        if not frame.f_code.co_filename.startswith(_OURS):
            frames.append(frame)
        frame = frame.f_back
    return frames if frame else frames[:1]


class Places:
    """Reads each file and each function's table of positions once."""

    def __init__(self) -> None:
        self._sources: dict[str, Source] = {}
        # By id, as hashing a code object reads all of it. Holding the object keeps its id from being reused.
        self._positions: dict[int, tuple[CodeType, list[tuple[int | None, ...]]]] = {}
        self._known: dict[tuple[tuple[int, int], ...], Place] = {}

    def line(self, file: str, line: int, byte: int = 0) -> Place:
        source = self._sources.get(file)
        if source is None or line > len(source.lines):
            # Code typed at a prompt has no text, but its lines still have numbers.
            text = "".join(linecache.getlines(file))
            source = self._sources[file] = Source(shown_path(file), text + "\n" * max(0, 2 * line - text.count("\n")))
        column = _column(source.lines[line - 1], byte)
        return Place(source, source.line_starts[line - 1] + column, loc_of([(source.name, line, column + 1)]))

    def here(self) -> Place:
        frames = _user_frames()
        key = tuple([(id(frame.f_code), frame.f_lasti) for frame in frames])
        if key not in self._known:
            self._known[key] = _called_from([*map(self._of, frames)])
        return self._known[key]

    def _of(self, frame: FrameType) -> Place:
        code = frame.f_code
        if id(code) not in self._positions:
            self._positions[id(code)] = code, list(code.co_positions())
        first, last, start, end = self._positions[id(code)][1][frame.f_lasti // 2]
        line = first or frame.f_lineno
        place = self.line(code.co_filename, line, start or 0)
        source = place.source
        assigned = _ASSIGNED.fullmatch(source.text, source.line_starts[line - 1], place.offset)
        if assigned is None or not last or last > len(source.lines):
            return place
        text = source.lines[last - 1]
        rest = text[_column(text, end or 0) :].partition("#")[0]
        return place if rest.strip() else place._replace(name=assigned[1])


def _called_from(places: list[Place]) -> Place:
    """The first place, with the others as its callers. A comprehension or a lambda on its caller's line adds none."""
    if len(places) == 1:
        return places[0]
    columns: dict[tuple[str, int], int] = {}
    for at in (place.source.locate(place.offset) for place in places):
        columns.setdefault((at.file, at.line), at.column)
    return places[0]._replace(loc=loc_of([(file, line, column) for (file, line), column in columns.items()]))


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
