"""What `check` has to say about the arguments that it chose."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from ptolab.findings.problem import Problem


class Witness(NamedTuple):
    """`program.check(*args, blocks=blocks)` shows a finding again. An argument is None if its value does not matter."""

    args: tuple[Any, ...]
    blocks: int
    command: str = ""  # the same, as its user would type it
    condition: str = ""  # such as "when K > 128" or "unless M % 128 == 0", if it is that simple
    is_chosen: bool = False  # the search chose some of its values, so they are news to the caller


# What a proof rules out: races, hangs and flag faults among the pipes of a core, or among cores.
Property = Literal["within cores", "between cores"]


class Exploration(NamedTuple):
    """What a verdict rests on, if `check` had arguments to choose."""

    runs: int
    ops: int  # that touch memory or synchronize
    reached: int
    dead: int  # proved never to run
    proved: tuple[Property, ...]
    work: int  # as counted against `Limits.search`

    @property
    def is_proved(self) -> bool:
        return len(self.proved) == 2

    def joined(self, other: Exploration) -> Exploration:
        runs, ops, reached, dead = (ours + theirs for ours, theirs in zip(self[:4], other[:4], strict=True))
        proved = tuple(claim for claim in self.proved if claim in other.proved)
        return Exploration(runs, ops, reached, dead, proved, self.work + other.work)


class Precondition(NamedTuple):
    """Something that the inputs are taken to respect, since the kernel cannot work otherwise."""

    rule: Literal["natural", "in-view", "distinct", "in-range", "own-ring", "blocks", "stated", "signalled"]
    subject: str  # the buffer, the op or the relation that it is about
    inputs: tuple[str, ...] = ()


class OpsUnreached(Problem):
    """`places` holds the first of the ops that no run reached, and that may not be dead."""

    ops: int


class SearchCutShort(Problem):
    """Arguments that could show a fault were left untried."""

    limit: int
    cases: int


class NeedsValues(Problem):
    """In a run with no tile arithmetic: only the values could tell whether this read of unwritten bytes matters."""


class AssumptionBroken(Problem):
    """A run's arguments break a precondition that the source states."""

    text: str
