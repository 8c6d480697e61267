"""The record of one core's part in one block, and of the task and buffers that it belongs to."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Mapping, MutableSequence, Sequence
from typing import NamedTuple, Protocol

from ptolab.diagnostics import Location
from ptolab.findings.names import slot_name
from ptolab.target import CoreKind
from ptolab.trace.access import LocalAccess
from ptolab.trace.commands import Command, Site
from ptolab.traits import Dataflow

CUBE = 0  # the slot of the cube core in its cluster; the lanes are 1 and 2
BUFFER_BITS = 40  # a global address is its buffer's number shifted by this, plus an offset
OFFSET_MASK = (1 << BUFFER_BITS) - 1


class CoreId(NamedTuple):
    device: int
    block: int
    slot: int

    @property
    def kind(self) -> CoreKind:
        return "cube" if self.slot == CUBE else "vector"

    @property
    def name(self) -> str:
        return slot_name(self.slot)


class BufferInfo(NamedTuple):
    """A buffer in global memory. Buffers that share memory have origins that show it."""

    name: str
    size: int
    origin: int  # the address at which an observer should take it to start
    device: int
    defined: bool  # whether its contents at the start mean anything
    exposed: bool = False  # host code has had an array over it, and what that code did is in no trace


class Task:
    """A launch of blocks. Everything in the tasks that it comes `after`, and in theirs, happens before it."""

    __slots__ = ("after", "blocks", "device", "location", "managed", "name", "number", "together")

    def __init__(
        self,
        name: str,
        number: int,
        device: int = 0,
        blocks: int = 1,
        after: Sequence[Task] = (),
        location: Location | None = None,
        managed: bool = False,
        together: bool = False,
    ) -> None:
        self.name = name
        self.number = number  # unique in the run, and above those of the tasks in `after`
        self.device = device
        self.blocks = blocks
        self.after = after
        self.location = location  # where the orchestration submits it
        self.managed = managed  # by the runtime, which drains nothing between kernels; else it is a plain launch
        self.together = together  # its blocks are sure to start together

    def __repr__(self) -> str:
        return f"<task {self.number}: {self.name}>"


class Signal(NamedTuple):
    """What a `Notify` wrote, or what a `Poll` compared with."""

    position: int
    order: int  # on a clock that ticks for each signal, each event received and each core started
    operand: int
    values: tuple[int, ...]  # of the signal's words, afterwards


class Resumption(NamedTuple):
    """A wait for another core has ended, or work that stood behind a wait has run."""

    issued: int  # how many steps the core had issued by then
    tick: int  # on the clock of `Signal.order`
    position: int | None = None  # of that work


def selecting(command: Command) -> list[LocalAccess]:
    """The masks and indices by which a command routes data."""
    return [access for access in command.local if access.dataflow in (Dataflow.MASK, Dataflow.INDEX, Dataflow.TARGET)]


class Trace:
    """A *step* is one issue of a command, and its *position* is its index in `steps`."""

    __slots__ = (
        "addresses",
        "began",
        "core",
        "equal_stores",
        "function",
        "indexed",
        "loops",
        "matched_sends",
        "place",
        "received",
        "resumptions",
        "selectors",
        "signals",
        "steps",
        "table",
        "task",
        "whole",
    )

    def __init__(self, task: Task, core: CoreId, place: int, function: Site, table: Sequence[Command]) -> None:
        self.task = task
        self.core = core
        self.place = place  # which of the device's cores of its kind ran it
        self.function = function
        self.table = table  # shared by every run of the same module in the same mode; it only grows
        self.steps: list[int] = []  # indices into `table`
        # One for each `Command.gm` of each step, in order; 0 if it was refused.
        self.addresses: MutableSequence[int] = []
        self.indexed: dict[int, Sequence[int]] = {}  # by index in `addresses`: all the addresses of an indexed access
        self.loops: list[tuple[int, int]] = []  # the first index and the stride, for each `LoopStart`
        # For each `Receive` that ended: the sends that it took.
        self.matched_sends: dict[int, Sequence[tuple[Trace, int]]] = {}
        self.began = 0  # when it started, on the clock of `Signal.order`
        self.received: dict[int, int] = {}  # when each `Receive` ended, on the same clock
        self.resumptions: list[Resumption] = []
        self.signals: list[Signal] = []
        # For each command that routes data by masks or indices: the bytes of `selecting`, at each of its steps.
        self.selectors: dict[Command, list[tuple[bytes, ...]]] = {}
        # By index in `addresses`: a number for the stores by which both lanes in turn put the same bytes in one place.
        self.equal_stores: dict[int, int] = {}
        self.whole = False  # the core ran to its end; else it hung or was stopped, and its last steps may not have run

    def packed_addresses(self) -> bytes:
        """As 64-bit integers. NumPy and `array` both take longer to convert a list."""
        if isinstance(self.addresses, array):
            return self.addresses.tobytes()
        return struct.pack(f"{len(self.addresses)}q", *self.addresses)


class Observer(Protocol):
    def task_started(self, task: Task) -> None:
        """Called for every task, also one with no blocks, after those that it follows have ended."""

    def block_ended(self, traces: Sequence[Trace], buffers: Mapping[int, BufferInfo]) -> None:
        """`buffers` is the run's table, by number. Buffers are never taken out of it."""
