"""How each language that users write kernels in spells the ops that advice names."""

from __future__ import annotations

from typing import NamedTuple


class Language(NamedTuple):
    flag: str  # the words for setting one; `{}` stands for the two pipes, and then the id
    barrier: str  # `{}` stands for the pipe's name
    fence: str
    flush: str
    await_copy: str
    first_matmul: str


_IR = Language(
    flag="set {}->{} EVENT_ID{}",
    barrier="pto.barrier <PIPE_{}>",
    fence="pto.fence.barrier_all #pto.fence_scope<gm>",
    flush="pto.cmo.cacheinvalid",
    await_copy="pto.comm.wait_async_event",
    first_matmul="pto.tmatmul",
)
_DSL = Language(
    flag=_IR.flag,
    barrier="pto.pipe_barrier(pto.Pipe.{})",
    fence="pto.fence()",
    flush="pto.flush_cache",
    await_copy="pto.comm.wait_async_event",
    first_matmul="pto.tile.matmul",
)
_CPP = Language(
    flag="put `set_flag(PIPE_{}, PIPE_{}, EVENT_ID{});`",
    barrier="pipe_barrier(PIPE_{});",
    fence="pipe_barrier(PIPE_ALL); dsb(DSB_DDR);",
    flush="dcci(address, SINGLE_CACHE_LINE);",
    await_copy="event.Wait(session)",
    first_matmul="TMATMUL",
)
LANGUAGES = {"ir": _IR, "dsl": _DSL, "cpp": _CPP}
