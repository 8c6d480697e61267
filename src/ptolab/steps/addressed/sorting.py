"""The two vector ops that work from UB to UB. They sort records of 8 bytes, as `tsort32` and `tmrgsort` do."""

from __future__ import annotations

from typing import Any

import numpy as np

from ptolab.ir import types as t
from ptolab.steps.addressed.builder import TransferBuilder, field, rows_layout
from ptolab.trace import LocalAccess
from ptolab.trace.commands import Compute, Runtime

_RUN, _RECORD, _WAYS = 32, 8, 4


def _row(b: TransferBuilder, role: str, size: int, element: str = "") -> LocalAccess | None:
    """An access to `size` bytes."""
    type = t.Scalar(element) if element else b.element(role)
    b.require_alignment(role, b[role], _RECORD)
    layout = rows_layout("vec", b[role], type.name, (1, size // type.size), 0)
    return b.local[-1] if b.region(role, layout) else None


def sort_runs(b: TransferBuilder) -> None:
    count = b["runs"] * _RUN
    arguments = {
        "src": _row(b, "src", count * b.element("src").size),
        "idx": _row(b, "indices", 4 * count, "ui32"),
        "dst": _row(b, "dst", count * _RECORD, b.element("src").name),
    }
    if all(arguments.values()):
        b.issue(Compute(*b.common(), function="sorting.sort32", arguments=arguments))


def merge_lists(b: TransferBuilder) -> None:
    """Its one operand is the list that takes the number of records used from each source."""
    repeats, used, exhausted = field(b["config"], 0, 8), field(b["config"], 8, 4), bool(field(b["config"], 12, 1))
    sizes = {f"src{way}": field(b["lengths"], 16 * way, 16) * _RECORD for way in range(_WAYS) if used >> way & 1}
    arguments: dict[str, Any] = {"exhausted": exhausted, "executed": Runtime(0, np.dtype(np.int16), (_WAYS,))}
    if repeats > 1:  # the four lists follow each other, and so do the repeats
        arguments["block_len"] = sizes.get("src0", 0) // b.element("src0").size
        sizes = {"src0": sizes.get("src0", 0) * _WAYS * repeats}
    sources = [_row(b, role, size) for role, size in sizes.items()]
    if (dst := _row(b, "dst", sum(sizes.values()))) and all(sources):
        b.issue(Compute(*b.common(), function="sorting.merge", arguments=arguments | {"srcs": sources, "dst": dst}))
