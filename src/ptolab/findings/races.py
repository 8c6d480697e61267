"""Conflicting accesses that nothing orders."""

from __future__ import annotations

from ptolab.findings.facts import StepFact
from ptolab.findings.frozen import Frozen
from ptolab.findings.problem import Problem


class Cause(Frozen):
    """Why the first access is not sure to end before the second starts. As it is: no sync comes close to that."""


class FlagSetTooEarly(Cause):
    set: StepFact
    wait: StepFact


class FlagAwaitedTooLate(Cause):
    set: StepFact
    wait: StepFact


class FlagPointsBackwards(Cause):
    set: StepFact


class BarrierOnOnePipe(Cause):
    barrier: StepFact


class SeparatePointers(Cause):
    """ptoas orders accesses to global memory only if they go through one pointer parameter."""

    roots: tuple[str, str]


class AcrossCall(Cause):
    """ptoas inserts sync into each function by itself, and the two accesses lie in different ones."""


class SignalOvertakes(Cause):
    """The first access had been issued, but had not ended, when its core signalled."""

    signal: StepFact
    is_notify: bool


class WaitHoldsOtherPipe(Cause):
    wait: StepFact


class SlotFreedEarly(Cause):
    free: StepFact


class WaitNeedsNoSignal(Cause):
    """A wait stands before the second access, but can pass without any signal that follows the first."""

    wait: StepFact
    is_poll: bool


class WaitComesLater(Cause):
    wait: StepFact | None


class NotFenced(Cause):
    """The write ends before a signal to another device, but no dsb makes it visible there."""

    signal: StepFact | None


class Race(Problem):
    """`accesses` holds the one that its author seems to have meant to come second, and then the first."""

    cause: Cause


class PipeRace(Race):
    """Between the pipes of one core, on its own buffers."""

    between_loads: bool = False


class SharedRace(Race):
    """On global memory, or on a local buffer that another core writes into."""


class NoPipeSync(Problem):
    """Stands for all the races of a function that has no sync of its own."""

    races: tuple[PipeRace, ...]


class LeftRunning(Problem):
    """Work that may outlive its task."""

    step: StepFact
