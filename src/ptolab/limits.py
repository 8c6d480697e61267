"""How large an input or a run may be. The defaults are far above real use."""

from __future__ import annotations

from typing import NamedTuple

from ptolab.diagnostics import MAX_FILE_BYTES, InputError, Location


class Limits(NamedTuple):
    file_bytes: int = MAX_FILE_BYTES
    nesting: int = 64  # of regions and brackets in a file; Python's own limits allow no more than 96
    steps: int = 50_000_000  # instructions in the loops of one core in one block, or of one orchestration
    tasks: int = 250_000  # that one orchestration submits
    blocks: int = 1 << 20  # in one launch
    devices: int = 64  # what a communication context can hold
    allocation: int = 16 << 30  # bytes of global memory that a run may allocate itself, at one time
    call_depth: int = 128
    search: int = 2_000_000  # units of work that `check` spends on one entry; a unit is about one op of a run
    clang_seconds: int = 60  # for one run of clang on a C++ kernel
    clang_bytes: int = 4 << 30  # of memory for that run, on Linux

    def admit(self, name: str, count: int, location: Location | None = None) -> None:
        if count > getattr(self, name):
            raise InputError(f"{count} {name} are more than the limit of {getattr(self, name)}", location)
