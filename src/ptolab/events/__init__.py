"""What a run tells its observers.

Each core writes a `Trace` of the `Step`s that it issues, in program order. A step is described once and then named by
its number, so tracing costs one list append per op, and two blocks that took the same path have equal lists. Only what
varies from block to block is logged beside them: global addresses, and which signal each wait received. The traces of a
block reach the observers as one batch when the block ends.
"""

from ptolab.events.footprint import Box, Footprint
from ptolab.events.steps import INTRA_BLOCK, Action, Site, Step, Touch
from ptolab.events.traces import BUFFER_BITS, CUBE, OFFSET_MASK, BufferInfo, CoreId, Observer, Signal, Task, Trace

__all__ = [
    "BUFFER_BITS",
    "CUBE",
    "INTRA_BLOCK",
    "OFFSET_MASK",
    "Action",
    "Box",
    "BufferInfo",
    "CoreId",
    "Footprint",
    "Observer",
    "Signal",
    "Site",
    "Step",
    "Task",
    "Touch",
    "Trace",
]
