"""Adds instructions to a text as whole new lines, leaving every byte of the old lines as it is."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain, count, pairwise
from typing import NamedTuple

from ptolab.ir import Inst, Module
from ptolab.ops import write_module
from ptolab.passes.sync.insert import SyncPlan

_CONTEXT = 3  # lines around a change in a diff
_BRACES = re.compile(r'//[^\n]*|"(?!scf\.yield")(?:[^"\\]|\\.)*"|[{}]|"?\bscf\.yield\b')


class SourceLine(NamedTuple):
    data: bytes  # with its line ending
    number: int = 0  # in the original text; 0 for a new line

    @property
    def added(self) -> bool:
        return not self.number


class SharedLine(Exception):
    """A new line is needed where the text has no line break."""

    def __init__(self, inst: Inst) -> None:
        super().__init__()
        self.inst = inst


def splice(lines: Sequence[SourceLine], module: Module, plan: SyncPlan) -> list[SourceLine]:
    """`module` is what the lines parse to. New lines take the indentation and ending of the op that they are for."""
    following = dict(pair for block in module.walk_blocks() for pair in pairwise(block.insts))
    new: dict[int, list[SourceLine]] = {}
    _name_new_values(module, plan)
    for (inst, after), insts in sorted(plan.items(), key=lambda item: not item[0].after):
        own = _line_at(inst, _start(inst), alone=not after)
        if not after:
            number = _above_comments(lines, own)
        elif inst in following:
            number = _line_at(inst, _start(following[inst]))
        else:
            number = _line_at(inst, _end_of_block(inst))
        while after and _is_remark(lines[number - 1]):
            number -= 1
        model = lines[own].data
        indent, ending = model[: -len(model.lstrip())], model[len(model.rstrip(b"\r\n")) :]
        texts = (text for added in insts for text in _printed(added))
        new.setdefault(number, []).extend(SourceLine(indent + text.encode() + ending) for text in texts)
    return [line for number, old in enumerate(lines) for line in (*new.get(number, ()), old)]


def _name_new_values(module: Module, plan: SyncPlan) -> None:
    """Gives each a name that nothing else in the file has."""
    taken = set(re.findall(r"%([\w.$-]+)", module.source.text))
    for value in (value for insts in plan.values() for inst in insts for value in inst.results):
        names = chain([value.name], (f"{value.name}_{number}" for number in count(1)))
        value.name = next(name for name in names if name not in taken)
        taken.add(value.name)


def _printed(inst: Inst) -> list[str]:
    return write_module(inst).replace(f" {inst.loc}\n", "\n").splitlines()


def _start(inst: Inst) -> int:
    """The offset of its first result's name, if it has one."""
    name = inst.result.name.partition("#")[0] if inst.results else None
    found = inst.source.text.rfind(f"%{name}", 0, inst.offset) if name else -1
    before = inst.source.text[found : inst.offset]
    return found if found >= 0 and re.fullmatch(r"(%[\w.$:-]+[\s,]*)+=\s*", before) else inst.offset


def _end_of_block(last: Inst) -> int:
    """The offset of the closing brace, or of the empty yield before it, which the IR does not keep."""
    depth = 0
    for match in _BRACES.finditer(last.source.text, last.offset):
        if depth == 0 and (match[0] == "}" or match[0].lstrip('"') == "scf.yield"):
            return match.start()
        depth += {"{": 1, "}": -1}.get(match[0], 0)
    raise AssertionError("a block that was parsed has an end")


def _line_at(inst: Inst, offset: int, alone: bool = True) -> int:
    """The index of a line. With `alone`, nothing may stand on it before the offset."""
    at = inst.source.locate(offset)
    if alone and at.text[: at.column - 1].strip():
        raise SharedLine(inst)
    return at.line - 1


def _is_remark(line: SourceLine) -> bool:
    return line.data.lstrip()[:2] in (b"", b"//")


def _above_comments(lines: Sequence[SourceLine], number: int) -> int:
    """A comment stays with the op below it."""
    while lines[number - 1].data.lstrip().startswith(b"//"):
        number -= 1
    return number


def unified_diff(name: bytes, lines: Sequence[SourceLine]) -> bytes:
    """Written directly, as difflib would search for changes that are known, and may present them as removals."""
    parts = []
    shift = 0
    for start, end in _hunks(lines):
        added = sum(line.added for line in lines[start:end])
        parts.append(b"@@ -%d,%d +%d,%d @@\n" % (start + 1 - shift, end - start - added, start + 1, end - start))
        for data, number in lines[start:end]:
            parts += [b" " if number else b"+", data]
            if not data.endswith((b"\r", b"\n")):
                parts.append(b"\n\\ No newline at end of file\n")
        shift += added
    return b"".join([b"--- %b\n+++ %b\n" % (name, name), *parts]) if parts else b""


def _hunks(lines: Sequence[SourceLine]) -> Iterator[tuple[int, int]]:
    start = end = 0
    for number in (number for number, line in enumerate(lines) if line.added):
        if not end or number - _CONTEXT > end:
            if end:
                yield start, end
            start = max(number - _CONTEXT, 0)
        end = min(number + _CONTEXT + 1, len(lines))
    if end:
        yield start, end
