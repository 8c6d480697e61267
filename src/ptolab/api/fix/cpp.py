"""Where and how `ptolab fix` writes sync in C++."""

from __future__ import annotations

import re
from typing import ClassVar

from ptolab.api.fix.by_trial import Sync
from ptolab.cpp.sources import without_comments
from ptolab.findings.fixes import AddBarrier


class CppSyntax:
    remark: ClassVar[str] = (
        "in C++, only races between the pipes of one core are repaired, and only before a statement of this file that "
        "starts its line; follow the help of each finding that is left"
    )

    def __init__(self, text: str) -> None:
        self._code = [line.strip() for line in without_comments(text).split("\n")]

    def start(self, line: int) -> int | None:
        """None in the body of an `if` or a loop with no braces, inside a statement, and inside a macro's definition."""
        before = next((text for text in reversed(self._code[: line - 1]) if text[:1] not in ("", "#")), "")
        continues = re.match(r"(else|case|default|if|for|while|do)\b|\}", self._code[line - 1])
        return line if before.endswith((";", "{", "}")) and not continues else None

    def statements(self, sync: Sync) -> tuple[str, ...]:
        if isinstance(sync, AddBarrier):
            return (f"pipe_barrier({sync.pipe.spelling});",)
        operands = f"{sync.source.spelling}, {sync.dest.spelling}, EVENT_ID{sync.id}"
        return f"set_flag({operands});", f"wait_flag({operands});"
