"""What goes wrong in a program outside its kernels."""

from __future__ import annotations

from ptolab.diagnostics import Location
from ptolab.findings.problem import Problem


class HostRace(Problem):
    """`places` holds the orchestration's access, and then where it submits the task, as far as these are known."""

    buffer: str
    task: str
    host_writes: bool
    task_writes: bool
    never_waits: bool = False  # it is the host script of several devices


class KernelSkipped(Problem):
    """A kernel that has no IR."""

    name: str
    refusal: str  # why its source cannot run; "" if the source is not there
    sources: tuple[str, ...]


class DroppedSlice(Problem):
    """IR that is valid, but that PyPTO writes only by mistake."""

    tile: str


class UnorderedClaims(Problem):
    """Two tasks claim the same elements, and no edge orders them. `places` holds where each is submitted."""

    buffer: str
    tasks: tuple[str, str]
    writes: tuple[bool, bool]


class RuntimeCapacityExceeded(Problem):
    """More tasks, or more bytes of buffers, must be kept at once than the runtime has room for."""

    is_heap: bool  # or else it is the task window
    whole: bool  # the whole graph is kept, and not only one scope
    used: int
    size: int
    needed: int
    variable: str  # of the environment, which sets the size


class OutputPartlyWritten(Problem):
    name: str
    missing: int
    elements: int
    first: tuple[int, ...]  # the index of the first element that is not written


class WaitersTakeEveryCore(Problem):
    """`places` holds the wait, and then a signal of the block that may get no core."""

    waiter: str
    waiters: int  # blocks
    sender: str
    submitted: Location | None  # the sender's task
    same_task: bool
