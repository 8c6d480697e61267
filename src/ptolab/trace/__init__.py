"""The machine's instruction set, and the record of a run.

A front end describes each thing that a core can issue once, as a `Command`, and then names it by its number. Each core
writes a `Trace` of the numbers that it issues, in program order. Tracing therefore costs one list append for each op,
and two blocks that took the same path have equal lists. Only what varies from block to block is logged beside them:
global addresses, and which signal each wait received. The observers get the traces of a block when it ends.
"""

from ptolab.trace.access import Access, GlobalAccess, LocalAccess
from ptolab.trace.commands import INTRA_BLOCK, Command, Site
from ptolab.trace.footprint import Box, Footprint
from ptolab.trace.records import BUFFER_BITS, CUBE, OFFSET_MASK, BufferInfo, CoreId, Observer, Signal, Task, Trace

__all__ = [
    "BUFFER_BITS",
    "CUBE",
    "INTRA_BLOCK",
    "OFFSET_MASK",
    "Access",
    "Box",
    "BufferInfo",
    "Command",
    "CoreId",
    "Footprint",
    "GlobalAccess",
    "LocalAccess",
    "Observer",
    "Signal",
    "Site",
    "Task",
    "Trace",
]
