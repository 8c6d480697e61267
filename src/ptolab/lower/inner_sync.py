"""Puts the flags and barriers of pto-isa's code for an op around that op."""

from __future__ import annotations

from ptolab.ir import Inst
from ptolab.lower.builder import InstBuilder
from ptolab.ops.definition import InnerSync
from ptolab.target import Pipe


def with_inner_sync(b: InstBuilder, inst: Inst, sync: InnerSync) -> None:
    for pipes in sync.before:
        b.hand_over(*pipes)
    if sync.starts_with_barrier is not None:
        b.barrier(sync.starts_with_barrier)
    if sync.indices:
        b.add("ptolab.read_indices", {"idx": inst[sync.indices]})
    for pipes in sync.during:
        b.flag("set", *pipes)
    b.insts.append(inst)
    for pipes in sync.during:
        b.flag("wait", *pipes)
    for pipes in sync.after:
        b.hand_over(*pipes)
    if sync.ends_in_barrier:
        b.barrier(Pipe.V)
