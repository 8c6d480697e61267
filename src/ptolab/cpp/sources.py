"""A kernel's own files: the one that is named and those that it includes, in a form that plain clang reads."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ptolab.diagnostics import InputError, Source

INCLUDE = Path(__file__).with_name("include")

_COMMENT_OR_LITERAL = re.compile(
    r'//(?:\\\n|.)*|/\*(?s:.*?)(?:\*/|(?P<open>\Z))|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n]){1,4}\''
)
_DIRECTIVE = re.compile(
    r'(?:^[ \t]*#[ \t]*include|__has_include\s*\()[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>|(\w))', re.MULTILINE
)
# Headers of pto-isa and of the vendor's toolkit. The thin header stands in for all of them.
_REPLACED = re.compile(r"(?:pto|acl|runtime|hccl)/[\w/-]+\.h(?:pp)?")
_SIMPLER = (
    "tensor.h",
    "intrinsic.h",
    "pipe_sync.h",
    "platform_comm/comm_context.h",
    "pto_orchestration_api.h",
    "pto_arg_with_deps.h",
)
_ARGUMENTS = r"\((?:[^()]|\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))*\)"
_LAUNCH = re.compile(rf"<<<(?:(?!<<<)[^;])*?>>>[\s\\]*{_ARGUMENTS}")
_KERNEL_NAME = re.compile(r"[\w:]+(?:[\s\\]*##[\s\\]*\w+)*[\s\\]*$")
_FOREIGN = re.compile(r"\[(?:aicore|host)(?:, *\w+)?\](?<!\]\])|(?<=\btemplate) +__global__")
# No other core sees a variable that is a plain number. Without its `volatile`, clang deletes a loop that only delays.
_VOLATILE_NUMBER = re.compile(r"\bvolatile(?=\s+(?:u?int\d+_t|int|long|unsigned|float)\s+\w+\s*=)")


def simpler_header(name: str) -> str:
    return (INCLUDE / "simpler" / name).read_text(encoding="utf-8")


def _blanked(text: str) -> str:
    """Spaces in place of everything, so that what follows keeps its line and column."""
    return re.sub(r"[^\n\\]", " ", text)


def without_comments(text: str) -> str:
    """A comment that never ends stays, for clang to report."""

    def replacement(found: re.Match[str]) -> str:
        return _blanked(found[0]) if found[0][0] == "/" and found["open"] is None else found[0]

    return _COMMENT_OR_LITERAL.sub(replacement, text)


def _kernel_start(code: str, end: int) -> int:
    """Where the kernel that is launched at `end` starts to be named."""
    head = code[max(0, end - 2000) : end]
    cut, depth = len(head.rstrip(" \t\n\\")), 0
    while cut and (depth or head[cut - 1] == ">"):
        cut -= 1
        depth += {">": 1, "<": -1}.get(head[cut], 0)
    name = _KERNEL_NAME.search(head, max(0, cut - 300), cut)
    return end - len(head) + name.start() if name else end


def _without_launches(code: str, keep_instances: bool) -> str:
    """`f<...><<<...>>>(...)` is blanked. Or else only `f<...>` stays, which makes clang build that instance."""
    pieces, done = [], 0
    for launch in _LAUNCH.finditer(code):
        start = max(done, _kernel_start(code, launch.start()))
        kernel = code[start : launch.start()]
        rest = f",{_blanked(launch[0][1:-1])}0" if keep_instances else _blanked(launch[0])
        pieces += [code[done:start], kernel if keep_instances else _blanked(kernel), rest]
        done = launch.end()
    return "".join([*pieces, code[done:]])


def _without_keywords(code: str) -> str:
    for pattern in (_FOREIGN, _VOLATILE_NUMBER):
        code = pattern.sub(lambda found: _blanked(found[0]), code)
    return code


def _without_vector_scopes(code: str) -> str:
    """What stands inside `__VEC_SCOPE__ { }` are micro-ops. The thin header reports the scope as not modelled."""
    for scope in re.finditer(r"\b__VEC_SCOPE__[\s\\]*\{", code):
        end, depth = scope.end(), 1
        while depth and end < len(code):
            depth, end = depth + {"{": 1, "}": -1}.get(code[end], 0), end + 1
        code = code[: scope.end()] + _blanked(code[scope.end() : end - 1]) + code[end - 1 :]
    return code


class KernelSources:
    """Includes are followed through every branch of an `#if`, so these are at least the files that clang reads."""

    def __init__(self, main: Source, include: Sequence[Path], limit: int) -> None:
        self.main = os.path.realpath(main.name)
        self.include = include
        self.files: dict[str, Source] = {}  # by real path
        self.code: dict[str, str] = {}  # the text of each, with its comments blanked
        self.replaced: dict[str, str] = {}  # the text that stands in for each header that ptolab has its own of
        self.is_complete = True  # false if a macro names an included file
        self._room = limit
        pending = [main]
        while pending:
            pending += self._add(pending.pop())

    def _add(self, source: Source) -> list[Source]:
        path = os.path.realpath(source.name)
        if path in self.files:
            return []
        self._room -= len(source.text)
        if self._room < 0:
            raise InputError(f"{source.name}: the kernel and its headers are larger than the limit on file_bytes")
        self.files[path], self.code[path] = source, without_comments(source.text)
        included = []
        for found in _DIRECTIVE.finditer(self.code[path]):
            name, beside = found[1] or found[2], [Path(source.name).parent] if found[1] else []
            if not name:
                self.is_complete = False
            elif name in _SIMPLER and not self._find(name, beside):
                self.replaced[name] = simpler_header(name)
            elif file := self._find(name, [*beside, *self.include]):
                if os.path.realpath(file) not in self.files:
                    included.append(Source.read(file, self._room))
            elif _REPLACED.fullmatch(name):
                self.replaced[name] = ""
        return included

    @staticmethod
    def _find(name: str, folders: Sequence[Path]) -> Path | None:
        candidates = () if name.startswith("pto/") else (folder / name for folder in folders)
        return next((Path(os.path.normpath(path)) for path in candidates if os.path.isfile(path)), None)

    @property
    def text(self) -> str:
        return "\n".join([*self.code.values(), *self.replaced.values()])

    def rewritten(self, keep_instances: bool) -> dict[str, str]:
        """The files that hold syntax of the device's compiler, with that taken out, and always the main one."""
        texts = {
            path: _without_keywords(_without_launches(_without_vector_scopes(code), keep_instances))
            for path, code in self.code.items()
        }
        return {path: text for path, text in texts.items() if text != self.code[path] or path == self.main}
