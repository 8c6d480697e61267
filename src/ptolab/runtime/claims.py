"""Races that only the tasks' claims can show, because the accesses are in no trace or the run tries only one order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol, TypeVar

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


def unordered_claims(work: Sequence[Work], may_race: Callable[[Work, Work], bool]) -> Iterator[UnorderedClaims]:
    """The pairs with overlapping claims, one of them to write, for which `may_race(earlier, later)` holds.

    These are warnings, as a task may touch less than it claims.
    """
    writers: dict[TensorBuffer, list[tuple[Work, TaskTensor, bool]]] = {}
    users: dict[TensorBuffer, list[tuple[Work, TaskTensor, bool]]] = {}
    for later in work:
        claims = [(tensor, role is not Role.INPUT) for tensor, role in later.claims if role is not Role.NO_DEP]
        for tensor, writes in claims:
            for earlier, view, wrote in (users if writes else writers).get(tensor.buffer, ()):
                if may_race(earlier, later) and overlap(view, tensor) is not ViewOverlap.NONE:
                    yield UnorderedClaims(
                        kind="race",
                        severity="warning",
                        places=tuple(filter(None, (earlier.location, later.location))),
                        buffer=tensor.buffer.name,
                        tasks=(earlier.name, later.name),
                        writes=(wrote, writes),
                    )
        for tensor, writes in claims:
            users.setdefault(tensor.buffer, []).append((later, tensor, writes))
            if writes:
                writers.setdefault(tensor.buffer, []).append((later, tensor, writes))
