"""Misuse of the event counters between cores: ids with two meanings, and credits that nobody takes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

from ptolab.checks.facts import step_fact
from ptolab.findings import Problem, StepFact
from ptolab.findings.sync import Counter, CreditsLeftOver, EventIdShared, EventUser, WrongSignalDomain
from ptolab.ordering.arrays import Ints, grouped
from ptolab.ordering.event_uses import ALL_BLOCKS, BOTH_LANES, EventUse, uses
from ptolab.ordering.path_analysis import TraceRecord
from ptolab.target import EVENT_IDS
from ptolab.trace import CUBE, INTRA_BLOCK, Command
from ptolab.traits import Trait


class Party(NamedTuple):
    record: TraceRecord
    mode: int
    positions: Ints

    def command(self, index: int = 0) -> Command:
        return self.record.analysis.path[self.positions[index]]

    def fact(self, index: int) -> StepFact:
        return step_fact(self.record, self.positions[index])


def _raised(slot: int, use: EventUse, lanes: Sequence[int]) -> list[Counter]:
    """The counters in its own cluster that a send goes to."""
    if use.mode == INTRA_BLOCK:
        lane, number = divmod(use.id, EVENT_IDS)
        return [
            Counter(1 + lane, True, number) if slot == CUBE else Counter(CUBE, True, number + (slot - 1) * EVENT_IDS)
        ]
    if use.mode == ALL_BLOCKS:
        return [Counter(slot, False, use.id)]
    to_lanes = use.mode == BOTH_LANES or slot == CUBE
    return [Counter(receiver, False, use.id) for receiver in (lanes if to_lanes else [CUBE])]


def _user(step: Command) -> EventUser:
    if not step.internal:
        return "kernel"
    return "syncall" if Trait.SYNCALL in step.traits else "fifo"


def _shared_id(counter: Counter, senders: list[Party], takers: list[Party]) -> Iterator[Problem]:
    firsts: dict[EventUser, tuple[Party, int]] = {}
    for party in [*senders, *takers]:
        for _, rows in grouped(party.record.analysis.path.command_index[party.positions]):
            firsts.setdefault(_user(party.command(rows[0])), (party, rows[0]))
    if len(firsts) > 1:
        users = tuple((user, firsts[user][0].fact(firsts[user][1])) for user in get_args(EventUser) if user in firsts)
        places = tuple(step.location for _, step in users[:2])
        yield EventIdShared(kind="flag-misuse", places=places, counter=counter, users=users)


def _left_over(counter: Counter, senders: list[Party], takers: list[Party], others: list[Party]) -> Iterator[Problem]:
    """`others` wait on the same id in the other bank of counters."""
    busiest = {party.mode: party for party in sorted(senders, key=lambda party: len(party.positions))}
    sent = sum(len(party.positions) for party in busiest.values())
    taken = sum(len(party.positions) for party in takers)
    if sent <= taken:
        return
    sender = max(busiest.values(), key=lambda party: int(party.positions[-1]))
    send = sender.fact(-1)
    receiver = send.core.replace(slot=counter.slot)
    if others and not takers:
        wait = others[0].fact(0)
        places = send.location, wait.location
        yield WrongSignalDomain(
            kind="flag-misuse", places=places, counter=counter, receiver=receiver, send=send, wait=wait
        )
        return
    last_waits = tuple(party.fact(-1) for party in takers)
    yield CreditsLeftOver(
        kind="flag-misuse",
        places=tuple(step.location for step in (send, *last_waits[:1])),
        counter=counter,
        receiver=receiver,
        last_send=send,
        last_waits=last_waits,
        sends=sent,
        waits=taken,
    )


def counters(block: Sequence[TraceRecord]) -> tuple[dict[Counter, list[Party]], dict[Counter, list[Party]]]:
    """Who raises each counter of a cluster, and who takes from it."""
    lanes = [record.core.slot for record in block if record.core.slot != CUBE] or [1]
    senders: dict[Counter, list[Party]] = defaultdict(list)
    takers: dict[Counter, list[Party]] = defaultdict(list)
    for record in block:
        slot = record.core.slot
        for use, positions in uses(record.analysis).items():
            party = Party(record, use.mode, positions)
            if use.sends:
                for counter in _raised(slot, use, lanes):
                    senders[counter].append(party)
            else:
                takers[Counter(slot, use.mode == INTRA_BLOCK, use.id)].append(party)
    return senders, takers


def credit_faults(block: Sequence[TraceRecord]) -> Iterator[Problem]:
    senders, takers = counters(block)
    ended = all(record.whole for record in block)
    for counter, parties in senders.items():
        yield from _shared_id(counter, parties, takers[counter])
        others = takers[counter._replace(intra_block=not counter.intra_block)]
        if ended or (others and not takers[counter] and not others[0].record.whole):
            yield from _left_over(counter, parties, takers[counter], others)
