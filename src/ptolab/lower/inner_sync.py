"""Puts the flags and barriers of pto-isa's code for an op around that op."""

from __future__ import annotations

from ptolab.ir import Enum, Inst
from ptolab.lower.builder import InstBuilder, pipe_attribute
from ptolab.ops.definition import InnerSync
from ptolab.target import Pipe


def with_inner_sync(b: InstBuilder, inst: Inst, sync: InnerSync) -> None:
    def flags(name: str) -> None:
        for source, dest in sync.during:
            b.add(name, src_pipe=pipe_attribute(source), dst_pipe=pipe_attribute(dest), event_id=Enum("EVENT_ID0"))

    for pipes in sync.before:
        b.hand_over(*pipes)
    if sync.starts_with_barrier is not None:
        b.barrier(sync.starts_with_barrier)
    if sync.indices:
        b.add("ptolab.read_indices", {"idx": inst[sync.indices]})
    flags("pto.set_flag")
    b.insts.append(inst)
    flags("pto.wait_flag")
    for pipes in sync.after:
        b.hand_over(*pipes)
    if sync.ends_in_barrier:
        b.barrier(Pipe.V)
