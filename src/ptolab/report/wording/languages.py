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
    add_all_sync: str  # the advice for a function that has none


_IR = Language(
    flag="set {}->{} EVENT_ID{}",
    barrier="pto.barrier <PIPE_{}>",
    fence="pto.fence.barrier_all #pto.fence_scope<gm>",
    flush="pto.cmo.cacheinvalid",
    await_copy="pto.comm.wait_async_event",
    first_matmul="pto.tmatmul",
    add_all_sync="if the compiler is to add the sync, pass --enable-insert-sync (insert_sync=True); "
    "otherwise `ptolab fix` can write it into a .pto file",
)
_DSL = Language(
    flag=_IR.flag,
    barrier="pto.pipe_barrier(pto.Pipe.{})",
    fence="pto.fence()",
    flush="pto.flush_cache",
    await_copy="pto.comm.wait_async_event",
    first_matmul="pto.tile.matmul",
    add_all_sync="give `pto.jit` insert_sync=True, so that the compiler adds the sync, or write the flags yourself",
)
_CPP = Language(
    flag="put `set_flag(PIPE_{}, PIPE_{}, EVENT_ID{});`",
    barrier="pipe_barrier(PIPE_{});",
    fence="pipe_barrier(PIPE_ALL); dsb(DSB_DDR);",
    flush="dcci(address, SINGLE_CACHE_LINE);",
    await_copy="event.Wait(session)",
    first_matmul="TMATMUL",
    add_all_sync="nothing inserts sync into C++, so write the flags yourself, or let `ptolab fix` add them",
)
LANGUAGES = {"ir": _IR, "dsl": _DSL, "cpp": _CPP}
