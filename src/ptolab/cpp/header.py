"""Puts the thin header together for one kernel. It declares only what the kernel names, which keeps clang fast."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache

from ptolab.cpp.enums import CPP_ENUMS, ELEMENTS
from ptolab.cpp.signatures import overloads
from ptolab.cpp.sources import INCLUDE

UNASSIGNED = 0xDEAD_0000  # the address of a tile before TASSIGN

# How the names of raw intrinsics, of the host's runtime and of the library's instructions begin.
_UNMODELLED = re.compile(
    r"(?:copy|load|img2col|mad|create|broadcast|scatter|set|get|clear|mem|st|ld|atomic|pto|acl|rt|__cce)_\w+"
    r"|(?:aclrt|acl|rt|atomic|Set|sbitset)[A-Z01]\w*|mad|[vp][a-z][a-z0-9_]+|[TM][A-Z][A-Z0-9_]+|SET[A-Z0-9_]+"
    r"|PTO_PREFETCH"
)
_DECLARED_BY_HAND = {"SetValue", "GetValue", "comm::TTEST", "comm::TPUT_ASYNC", "comm::TGET_ASYNC"} | {
    f"comm::T{name}" for name in ("BROADCAST", "GATHER", "SCATTER", "REDUCE")
}
# The cases of `Op` that do not run on the vector pipe (pto-isa `common/event.hpp`).
_OP_PIPES = {
    "PIPE_S": "SCALAR TRESHAPE TCI SETFMATRIX SET_IMG2COL_RPT SET_IMG2COL_PADDING",
    "PIPE_M": "TMATMUL TGEMV",
    "PIPE_MTE1": "TMOV_M2B TMOV_M2L TMOV_M2R TEXTRACT_M2LR TIMG2COL",
    "PIPE_MTE2": "TLOAD TPREFETCH TEXPANDS_MAT TFILLPAD_MAT MGATHER_MAT",
    "PIPE_MTE3": "TSTORE_VEC TSTORE_MAT",
    "PIPE_FIX": "TSTORE_ACC TMOV_V2M TMOV_M2S TMOV_A2V TMOV_A2M TEXTRACT_V2M TEXTRACT_A2M TINSERT_A2M",
    "PIPE_V": "VECTOR TMOV_V2V TFILLPAD_VEC MGATHER_VEC",
}
# Optional parts, and the names that call for each.
_PARTS = {
    "fifo": {"TPipe", "FixpipeParams", "SET_QUANT_SCALAR", "SET_QUANT_VECTOR"},
    "custom_sync": {"TSync_Custom", "TSYNC_CVID", "_getFFTSMsg", "kCvMaxCores"},
    "conv": {"ConvTile", "ConvTileShape"},
    "comm": {"comm", "TPREFETCH_ASYNC", "PrefetchAsyncContext"},
}
# For the explicit template arguments of an instruction: how many values may come first, and how many types next.
_TEMPLATE_SHAPES = [(0, types) for types in range(1, 7)] + [(1, types) for types in range(1, 6)] + [(2, 5), (2, 2)]


def is_called(name: str, text: str) -> bool:
    return bool(re.search(rf"\b{name}\s*[<(]", text))


def intrinsics_among(undeclared: Iterable[str], text: str) -> set[str]:
    return {name for name in undeclared if _UNMODELLED.fullmatch(name) and is_called(name, text)}


@cache
def header_part(name: str) -> str:
    text = (INCLUDE / f"{name}.hpp").read_text(encoding="utf-8")
    return f'#line 1 "ptolab/{name}.hpp"\n{text}'


def _enumerations(names: set[str]) -> Iterator[str]:
    yield from (enum.declaration() for enum in CPP_ENUMS.values())
    yield "namespace __ptolab { template <class T> constexpr const char* enum_name = nullptr;"
    for enum in CPP_ENUMS.values():
        if enum.is_scoped and enum.name in names:
            yield f'template <> constexpr const char* enum_name<{enum.namespace}::{enum.name}> = "{enum.name}";'
    pipes = dict.fromkeys(sorted(names & overloads().keys()), "PIPE_V")
    pipes |= {case: pipe for pipe, cases in _OP_PIPES.items() for case in cases.split()}
    cases = (f"{case} = {16 * number} + {pipe}" for number, (case, pipe) in enumerate(pipes.items()))
    yield f"}} namespace pto {{ enum class Op {{ {', '.join(cases)} }}; }}"


def _instruction(name: str, spelling: str, is_templated: bool) -> Iterator[str]:
    """C++ has no parameter that takes both types and values, so each mix of them needs an overload."""
    for values, types in [(0, 0), *(_TEMPLATE_SHAPES if is_templated else ())]:
        leading = [f"V{number}" for number in range(values)]
        parameters = [*(f"auto {value}" for value in leading), *["class"] * types, "auto... V", "class... A"]
        yield (
            f"template <{', '.join(parameters)}> RecordEvent {spelling}(A&&... operands) "
            f'{{ return __ptolab::issue<{", ".join([*leading, "V..."])}>("{name}", operands...), RecordEvent(); }}'
        )


def _instructions(names: set[str], templated: set[str]) -> Iterator[str]:
    for name in overloads().keys() - _DECLARED_BY_HAND:
        scope, _, bare = name.rpartition("::")
        for spelling in names & {bare, f"{bare}_IMPL"} if scope in ("", "comm") else ():
            declarations = " ".join(_instruction(name, spelling, spelling in templated))
            yield f"namespace {'pto::comm' if scope else 'pto'} {{ {declarations} }}"


def thin_header(text: str, unmodelled: Iterable[str]) -> str:
    """`text` is all of the kernel's source. `unmodelled` are the functions and constants that it turned out to lack."""
    names, templated = set(re.findall(r"[A-Za-z_]\w*", text)), set(re.findall(r"\b([A-Z][A-Z0-9_]+)\s*<", text))
    elements = " ".join(f'template <> constexpr const char* element<{cpp}> = "{ir}";' for cpp, ir in ELEMENTS.items())
    lines = [
        "#pragma clang system_header",
        "#include <stdint.h>",
        *(["#include <cstddef>", "#include <cstdint>", "#include <type_traits>"] if "std" in names else []),
        f"#define PTOLAB_UNASSIGNED {UNASSIGNED}u",
        f"#define PTOLAB_ELEMENT_NAMES {elements}",
        *_enumerations(names),
        "#pragma clang attribute push(__attribute__((nodebug)), apply_to = hasType(functionType))",
        *map(header_part, ["builtins", "types", "instructions"]),
        *(header_part(part) for part, keys in _PARTS.items() if keys & names),
        '#line 1 "ptolab/generated.hpp"',
        *sorted(_instructions(names, templated)),
        *(f"PTOLAB_UNMODELLED{'' if is_called(name, text) else '_CONSTANT'}({name})" for name in sorted(unmodelled)),
        "#pragma clang attribute pop",
    ]
    return "\n".join(lines) + "\n"
