"""What goes wrong in a program outside its kernels."""

from __future__ import annotations

from ptolab.findings.problem import Problem


class HostRace(Problem):
    """`places` holds the orchestration's access, and then where it submits the task, as far as these are known."""

    buffer: str
    task: str
    host_writes: bool
    task_writes: bool


class KernelSkipped(Problem):
    """A kernel that has no IR."""

    name: str
    sources: tuple[str, ...]


class DroppedSlice(Problem):
    """IR that is valid, but that PyPTO writes only by mistake."""

    tile: str
