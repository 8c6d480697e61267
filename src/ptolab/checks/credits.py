"""Misuse of the event counters between cores: ids with two meanings, and credits that nobody takes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ptolab.checks.routes import Record, Route, per_route
from ptolab.checks.wording import at, core_name, op_name
from ptolab.diagnostics import Finding
from ptolab.events import CUBE, INTRA_BLOCK, Action, Step
from ptolab.events.arrays import Ints, grouped
from ptolab.target import EVENT_IDS

ALL_BLOCKS, BOTH_LANES = 0, 1  # FFTS modes; in mode 2 the cube and its lanes signal each other


class Use(NamedTuple):
    """The sends or the receives of one core on one event id, in one mode."""

    sends: bool
    mode: int
    id: int

    @classmethod
    def of(cls, step: Step) -> Use:
        sends = step.action is Action.SEND
        return cls(sends, step.mode if sends or step.mode == INTRA_BLOCK else 0, step.id)


class Counter(NamedTuple):
    slot: int
    intra_block: bool
    id: int

    @property
    def name(self) -> str:
        return f"{'intra-block' if self.intra_block else 'FFTS'} event {self.id}"


class Party(NamedTuple):
    record: Record
    mode: int
    positions: Ints

    def step(self, index: int = 0) -> Step:
        return self.record.route.path[self.positions[index]]


@per_route
def uses(route: Route) -> dict[Use, Ints]:
    positions = route.path.of(Action.SEND, Action.RECEIVE)
    numbers: dict[Use, int] = {}
    keys = route.path.column(lambda step: numbers.setdefault(Use.of(step), len(numbers)), positions)
    names = list(numbers)
    return {names[key]: positions[rows] for key, rows in grouped(keys)}


def _raised(slot: int, use: Use, lanes: Sequence[int]) -> list[Counter]:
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


def _owner(step: Step) -> str:
    if not step.internal:
        return "the kernel's own events"
    return "syncall" if "syncall" in step.site.name else "a cube-vector pipe"


def _shared_id(counter: Counter, senders: list[Party], takers: list[Party]) -> Iterator[Finding]:
    owners: dict[str, tuple[Record, int]] = {}
    for party in [*senders, *takers]:
        path = party.record.route.path
        for _, rows in grouped(path.kind[party.positions]):
            position = int(party.positions[rows[0]])
            owners.setdefault(_owner(path[position]), (party.record, position))
    if len(owners) > 1:
        ranked = sorted(owners, key=len, reverse=True)  # the kernel's own first
        yield Finding(
            "flag-misuse",
            "error",
            f"{counter.name} is used both by {' and by '.join(ranked)}",
            tuple(at(*owners[owner], "uses it") for owner in ranked),
            "they share one counter, so either can take a credit that was meant for the other",
            "pick an id that is free: pipes take ids upward from their flag_base, and syncall takes 11 to 14",
        )


def _left_over(counter: Counter, senders: list[Party], takers: list[Party], others: list[Party]) -> Iterator[Finding]:
    """`others` wait on the same id in the other bank of counters."""
    busiest = {party.mode: party for party in sorted(senders, key=lambda party: len(party.positions))}
    sent = sum(len(party.positions) for party in busiest.values())
    taken = sum(len(party.positions) for party in takers)
    if sent <= taken:
        return
    sender = max(busiest.values(), key=lambda party: int(party.positions[-1]))
    place = at(sender.record, int(sender.positions[-1]), "sends it")
    receiver = core_name(sender.record._replace(core=sender.record.core._replace(slot=counter.slot)))
    if others and not takers:
        yield Finding(
            "flag-misuse",
            "error",
            f"{counter.name} is sent, but {receiver} waits for that id in the other signal domain",
            (place, at(others[0].record, int(others[0].positions[0]), "waits")),
            "on A5, sync.set and sync.wait use FFTS, and the intra-block ops have counters of their own",
            "use set_intra_block with wait_intra_block, or sync.set with sync.wait",
        )
    else:
        step = sender.step(-1)
        yield Finding(
            "flag-misuse",
            "error",
            f"{counter.name} still holds {sent - taken} unused credit{'s' * (sent - taken > 1)} on {receiver} at exit",
            (place, *(at(party.record, int(party.positions[-1]), "last wait") for party in takers)),
            f"sends: {sent}, waits: {taken}; a credit left behind lets a wait of the next kernel through early",
            f"match each {op_name(step)} on the other side" if step.internal else "wait once for each send",
        )


def counters(block: Sequence[Record]) -> tuple[dict[Counter, list[Party]], dict[Counter, list[Party]]]:
    """Who raises each counter of a cluster, and who takes from it."""
    lanes = [record.core.slot for record in block if record.core.slot != CUBE] or [1]
    senders: dict[Counter, list[Party]] = defaultdict(list)
    takers: dict[Counter, list[Party]] = defaultdict(list)
    for record in block:
        slot = record.core.slot
        for use, positions in uses(record.route).items():
            party = Party(record, use.mode, positions)
            if use.sends:
                for counter in _raised(slot, use, lanes):
                    senders[counter].append(party)
            else:
                takers[Counter(slot, use.mode == INTRA_BLOCK, use.id)].append(party)
    return senders, takers


def credit_faults(block: Sequence[Record]) -> Iterator[Finding]:
    senders, takers = counters(block)
    ended = all(record.whole for record in block)
    for counter, parties in senders.items():
        yield from _shared_id(counter, parties, takers[counter])
        others = takers[counter._replace(intra_block=not counter.intra_block)]
        if ended or (others and not takers[counter] and not others[0].record.whole):
            yield from _left_over(counter, parties, takers[counter], others)
