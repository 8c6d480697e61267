"""How every command shows its result, and what it exits with."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, TextIO

from ptolab.diagnostics import Verdict

if TYPE_CHECKING:
    from ptolab.report import Report


def print_json(facts: object) -> None:
    import json

    print(json.dumps(facts, indent=2))


def takes_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR")


def rendered(report: Report, stream: TextIO | None = None) -> str:
    """For standard output, unless another stream is given."""
    from ptolab.report import text

    return text.render(report, colour=takes_colour(stream or sys.stdout))


def exit_status(verdict: Verdict, warnings_as_errors: bool = False) -> int:
    return {"error": 1, "incomplete": 3, "warning": int(warnings_as_errors), "clean": 0}[verdict]
