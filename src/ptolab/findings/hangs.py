"""Waits that nothing can end."""

from __future__ import annotations

from ptolab.diagnostics import Location
from ptolab.findings.facts import CoreFact
from ptolab.findings.frozen import Frozen
from ptolab.findings.problem import Problem
from ptolab.findings.sync import FlagName
from ptolab.target import Pipe


class Awaited(Frozen):
    """What a blocked op is waiting for."""


class AwaitedFlag(Awaited):
    flag: FlagName
    sets: int  # that the core has issued
    waits: int


class AwaitedEvent(Awaited):
    id: int
    intra_block: bool
    number: int  # of this wait among those on the id, from 1


class AwaitedSignal(Awaited):
    name: str
    relation: str
    value: int
    held: tuple[int, ...]


class AwaitedBufferId(Awaited):
    id: int


class AwaitedMemory(Awaited):
    """A loop polls memory that nothing changes."""


class AwaitedRoom(Awaited):
    """The pipe's queue is full."""


class AwaitedWork(Awaited):
    pipes: tuple[Pipe, ...]


class PartialRound(Frozen):
    """An event that needs a send from several cores, and has one from only some."""

    mode: int
    needed: int
    present: tuple[CoreFact, ...]


class Blocked(Frozen):
    """The cores that cannot get past one op, for one reason."""

    op: str
    location: Location
    pipe: Pipe
    cores: tuple[CoreFact, ...]
    awaited: Awaited
    rounds: tuple[PartialRound, ...] = ()  # of an awaited event


class PossibleSender(Frozen):
    """An op that could have ended a wait."""

    location: Location
    event: tuple[int, int] | None  # the mode and the id, if it sends an event
    issued: int
    on_same_core: bool


class UnstartedBlocks(Frozen):
    task: str
    waiting: int
    blocks: int
    capacity: int  # how many of them the device holds at once


class Deadlock(Problem):
    waits: tuple[Blocked, ...]  # for sync
    behind: tuple[Blocked, ...]  # work that is held up by those waits
    hosts: tuple[tuple[str, Location | None], ...]  # what each orchestration waits for, and where
    senders: tuple[PossibleSender, ...]
    unstarted: tuple[UnstartedBlocks, ...]
    devices: int


class BlocksNotResident(Problem):
    """A barrier among blocks that need not be running at the same time."""

    op: str
    blocks: int
    capacity: int
