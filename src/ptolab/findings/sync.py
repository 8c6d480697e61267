"""Flags, buffer ids and events that are used against their rules, or to no purpose."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ptolab.findings.facts import CoreFact, StepFact
from ptolab.findings.problem import Problem
from ptolab.target import Pipe

FlagName = tuple[Pipe, Pipe, int]  # source, destination and id
BufferIdFault = Literal["not-held", "other-pipe", "held", "kept"]
UnitFlagFault = Literal["not-set", "not-cleared", "left-set"]
EventUser = Literal["kernel", "fifo", "syncall"]


class Counter(NamedTuple):
    """An event counter of the core in this slot of a cluster."""

    slot: int
    intra_block: bool
    id: int


class FlagSetTwice(Problem):
    flag: FlagName
    first: StepFact
    second: StepFact


class FlagLeftSet(Problem):
    flag: FlagName
    first: StepFact
    last: StepFact
    sets: int
    waits: int


class BufferIdMisused(Problem):
    id: int
    fault: BufferIdFault
    steps: tuple[tuple[StepFact, bool], ...]  # each with whether it releases the id


class UnitFlagMisused(Problem):
    fault: UnitFlagFault
    steps: tuple[StepFact, ...]  # the one at fault, and then any matmul that bears on it


class SignalLeftSet(Problem):
    """A word of an argument ends the run with a value that `wait` would pass on."""

    wait: StepFact
    notify: StepFact
    value: int


class SignalMovesOn(Problem):
    """`notify` can change a word before `wait` has seen the one value that it waits for."""

    wait: StepFact
    notify: StepFact
    value: int


class EventIdShared(Problem):
    counter: Counter
    users: tuple[tuple[EventUser, StepFact], ...]


class WrongSignalDomain(Problem):
    """On A5, an event is sent through FFTS and awaited as an intra-block event, or the other way round."""

    counter: Counter
    receiver: CoreFact
    send: StepFact
    wait: StepFact


class CreditsLeftOver(Problem):
    counter: Counter
    receiver: CoreFact
    last_send: StepFact
    last_waits: tuple[StepFact, ...]
    sends: int
    waits: int


class CounterOverflows(Problem):
    """It does so under every timing."""

    op: str
    id: int


class CounterMayOverflow(Problem):
    counter: Counter
    send: StepFact
    wait: StepFact  # which need not have passed when the credit of `send` arrives


class EventModesMixed(Problem):
    counter: Counter
    sends: tuple[tuple[int, StepFact], ...]  # one in each mode
    wait: StepFact


class RedundantSync(Problem):
    """`places` is a barrier, or all the sets and waits of a flag."""
