"""Locations, kinds of finding, and errors: what every other package reports with."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, islice
from pathlib import Path
from typing import Literal

Severity = Literal["error", "warning", "note"]
Verdict = Literal["error", "incomplete", "warning", "clean"]
Kind = Literal[
    "race",
    "deadlock",
    "flag-misuse",
    "stale-cache",
    "out-of-bounds",
    "uninitialized",
    "not-finite",
    "invalid",
    "unsupported",
    "redundant-sync",
]

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")  # worst first
VERDICTS: tuple[Verdict, ...] = ("error", "incomplete", "warning", "clean")  # worst first
MAX_FILE_BYTES = 64 << 20
_CHUNK = 1 << 20  # a file is read in pieces, since one call would reserve memory for the whole limit


def printable(text: str) -> str:
    """With a space in place of each character that would break a line or drive a terminal."""
    return "".join(char if char.isprintable() else " " for char in text)


@dataclass(frozen=True, slots=True)
class Location:
    """A place in a source text. `label` says what happens there; `origin` is the line that led to it.

    That is the Python line that the text came from, or in C++ the call of the function around it.
    """

    file: str
    line: int
    column: int
    label: str = ""
    origin: Location | None = None
    text: str = field(default="", compare=False, repr=False)  # the source line itself
    # The very execution that a finding means: a task's number, a block, a core's slot, and a position in its trace.
    moment: tuple[int, int, int, int] | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def labelled(self, label: str, moment: tuple[int, int, int, int] | None = None) -> Location:
        return Location(self.file, self.line, self.column, label, self.origin, self.text, moment)

    def origins(self) -> list[Location]:
        return [self.origin, *self.origin.origins()] if self.origin else []

    def excerpt(self, width: int = 110) -> tuple[str, int]:
        """The source line cut to `width` around the column, and the column's offset in what is left."""
        text = printable(self.text.rstrip())
        start = max(0, self.column - 1 - width // 2) if self.column > width - 20 else 0
        shown = ("..." if start else "") + text[start : start + width] + ("..." if len(text) > start + width else "")
        return shown, self.column - 1 - start + (3 if start else 0)


class Source:
    """A named text in which offsets can be turned into locations."""

    is_cpp = False  # whether the instructions at its offsets were lifted from C++

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text

    @classmethod
    def read(cls, path: Path | int, limit: int = MAX_FILE_BYTES) -> Source:
        """`path` may be 0, for standard input."""
        name = "<stdin>" if isinstance(path, int) else str(path)
        try:
            with open(path, encoding="utf-8-sig", errors="replace", closefd=not isinstance(path, int)) as file:
                text = "".join(islice(iter(lambda: file.read(_CHUNK), ""), limit // _CHUNK + 1))
        except OSError as error:
            raise InputError(f"{name}: {error.strerror}") from None
        if len(text) > limit:
            raise InputError(f"{name}: the file is larger than the limit of {limit} bytes")
        if text.startswith("\ufffd\ufffd"):
            raise InputError(f"{name}:1:1: the file is not UTF-8; if it is UTF-16, save it again as UTF-8")
        return cls(name, text)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def line_starts(self) -> Sequence[int]:
        return array("q", accumulate((len(line) + 1 for line in islice(self.lines, len(self.lines) - 1)), initial=0))

    def locate(self, offset: int, origin: Location | None = None) -> Location:
        line = bisect_right(self.line_starts, offset)
        return Location(self.name, line, offset - self.line_starts[line - 1] + 1, "", origin, self.lines[line - 1])


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=VERDICTS.index, default="clean")


def severity_of(kind: Kind) -> Severity:
    """An error, or for what cannot be modelled a warning, which makes the verdict incomplete."""
    return "warning" if kind == "unsupported" else "error"


def did_you_mean(name: str, known: Iterable[str], prefix: str = "", cutoff: float = 0.6) -> str:
    """The end of a message about an unknown name. It is empty unless a known one is at least `cutoff` alike."""
    from difflib import get_close_matches

    close = get_close_matches(name, known, 1, cutoff)
    return f"; did you mean {prefix}{close[0]}?" if close else ""


class InputError(Exception):
    """Input that cannot be read, verified or bound."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message, location)
        self.message = message
        self.location = location

    def __str__(self) -> str:
        at = self.location
        if at is None:
            return self.message
        lines = [f"{at}: {self.message}"]
        shown, column = at.excerpt()
        if shown.strip():
            lines += [f"{at.line} | {shown}", f"{' ' * len(str(at.line))} | {' ' * column}^"]
        lines += [f"from {origin}" for origin in at.origins()]
        return "\n".join(lines)
