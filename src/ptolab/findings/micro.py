"""Faults inside one vector scope or one SIMT launch."""

from __future__ import annotations

from ptolab.findings.problem import Problem


class MissingMemBar(Problem):
    """`places` holds the later access, then the earlier one."""

    ops: tuple[str, str]  # in the order of `places`
    needed: str  # the kind of `mem_bar`, such as "VST_VLD"
    present: str  # a barrier of another kind that stands between the two, if there is one
    address: int  # of a byte that both access


class MisalignedAccess(Problem):
    op: str
    operand: str
    address: int
    alignment: int
    writes: bool
    unaligned_form: bool  # an unaligned stream could make this access


class UnflushedStream(Problem):
    """`places` holds the last store of the stream."""

    op: str
    lost: int | None  # bytes; None if that depends on the data


class MisplacedFlush(Problem):
    op: str
    address: int
    expected: int


class ThreadRace(Problem):
    """`places` holds the later access, then the earlier one."""

    ops: tuple[str, str]
    threads: tuple[int, int]
    writes: tuple[bool, bool]
    operand: str
    fenced: bool  # a fence stands between the two


class DivergentBarrier(Problem):
    arrived: int
    threads: int
    absent: int  # the first thread that did not come
