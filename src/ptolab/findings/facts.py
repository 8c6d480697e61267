"""The facts that problems are made of: who did what, where in the source, and to which bytes."""

from __future__ import annotations

from typing import Literal

from ptolab.diagnostics import Location
from ptolab.findings.frozen import Frozen
from ptolab.target import Pipe


class TaskFact(Frozen):
    name: str
    number: int
    blocks: int
    managed: bool  # the runtime started it; otherwise it is a plain launch
    location: Location | None  # where the orchestration submits it


class CoreFact(Frozen):
    task: TaskFact
    device: int
    block: int
    slot: int  # 0 for the cube core, 1 and 2 for the lanes


class StepFact(Frozen):
    """One execution of one op."""

    op: str  # as the IR spells it, such as "pto.tload"
    location: Location
    core: CoreFact
    pipe: Pipe | None  # None for the DMA engine of the asynchronous copies
    position: int  # in the core's trace
    iterations: tuple[tuple[str, int], ...] = ()  # the variable of each loop around it and its value, outermost first
    internal: bool = False  # a library op did it by itself


class AccessFact(Frozen):
    """One step's access to some bytes."""

    step: StepFact
    effect: Literal["read", "write", "add", "scratch"]
    operand: str  # the name of the tile, view or pointer, as the author wrote it
    space: str  # "gm", or the label of a local buffer such as "UB"
    # The global buffer, or the tile with no address, that `start` and `end` count from. Empty for a local buffer.
    buffer: str
    start: int
    end: int
    runs: tuple[int, int] | None = None  # if there are gaps in global memory: the number of runs, and the bytes of each
    owner: int | None = None  # the slot of the core whose local buffer it is, if that is another core

    @property
    def writes(self) -> bool:
        return self.effect != "read"
