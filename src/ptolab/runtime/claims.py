"""Races that only the tasks' claims can show, because the accesses are in no trace or the run tries only one order."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

from ptolab.diagnostics import Location
from ptolab.findings.runtime import UnorderedClaims
from ptolab.runtime.requests import Role
from ptolab.runtime.tensors import TaskTensor, TensorBuffer
from ptolab.runtime.writers import ViewOverlap, overlap


class Claimant(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def location(self) -> Location | None: ...

    @property
    def claims(self) -> Sequence[tuple[TaskTensor, Role]]: ...


Work = TypeVar("Work", bound=Claimant)


class _Use(NamedTuple):
    position: int  # of its task, in the order of submission
    tensor: TaskTensor
    writes: bool


def unordered_claims(
    work: Sequence[Work], subjects: Collection[Work], may_race: Callable[[Work, Work], bool]
) -> Iterator[UnorderedClaims]:
    """Pairs of a subject and another task that claim the same elements, one of them to write, and that `may_race`.

    That is called with the earlier task first. These are warnings, as a task may touch less than it claims.
    """
    uses: dict[TensorBuffer, list[_Use]] = {}
    for position, task in enumerate(work):
        for tensor, role in task.claims:
            if role is not Role.NO_DEP:
                uses.setdefault(tensor.buffer, []).append(_Use(position, tensor, role is not Role.INPUT))
    for buffer, users in uses.items():
        writers = [use for use in users if use.writes]
        for own in (use for use in users if work[use.position] in subjects):
            for other in users if own.writes else writers:
                if work[other.position] in subjects and other.position <= own.position:
                    continue  # the same task, or a pair that was met from the other side
                first, second = (own, other) if own.position < other.position else (other, own)
                earlier, later = work[first.position], work[second.position]
                if may_race(earlier, later) and overlap(first.tensor, second.tensor) is not ViewOverlap.NONE:
                    yield UnorderedClaims(
                        kind="race",
                        severity="warning",
                        places=tuple(filter(None, (earlier.location, later.location))),
                        buffer=buffer.name,
                        tasks=(earlier.name, later.name),
                        writes=(first.writes, second.writes),
                    )
