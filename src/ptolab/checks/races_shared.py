"""Races on memory that several cores reach: global memory, and local buffers that another core writes into."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ptolab.checks.causes import Diagnosis, Hints, diagnose
from ptolab.checks.facts import Side, side_of, step_fact
from ptolab.findings import Problem
from ptolab.findings.fixes import AddFence
from ptolab.findings.races import NotFenced, SharedRace
from ptolab.ordering.access_boxes import Field
from ptolab.ordering.access_table import AccessTable, Points, Rows
from ptolab.ordering.arrays import Ints, Mask, grouped, heads, ints
from ptolab.ordering.edges import THREADS
from ptolab.ordering.happens_before import HappensBefore
from ptolab.ordering.inter_core import on_thread
from ptolab.ordering.vector_clocks import NEVER
from ptolab.target import Pipe
from ptolab.trace import commands as c


class Pairs(NamedTuple):
    first: Rows
    second: Rows

    def select(self, which: Mask | Ints) -> Pairs:
        return Pairs(self.first.select(which), self.second.select(which))

    def __bool__(self) -> bool:
        return len(self.first.record) > 0


def representatives(table: AccessTable, pairs: Pairs) -> tuple[Pairs, list[int]]:
    """One pair for each two instructions, and how many it stands for."""
    lines = table.sites(pairs.first) << 32 | table.sites(pairs.second)
    groups = sorted((int(rows[0]), len(rows)) for _, rows in grouped(lines))
    return pairs.select(ints(row for row, _ in groups)), [size for _, size in groups]


def _sees_an_equal_store(happens_before: HappensBefore, pairs: Pairs) -> Mask:
    """Pairs of an equal store and a read that follows one of its twins, and so finds the same bytes in any case."""
    table = happens_before.table
    number = np.where(table.flag(Field.WRITES, pairs.second), 0, table.equal_stores(pairs.first))
    result, asked = np.zeros(len(number), bool), np.flatnonzero(number)
    if not len(asked):
        return result
    twins = table.rows.select(table.equal_stores(table.rows) > 0)
    numbers = table.equal_stores(twins)
    order = np.lexsort((twins.position, twins.record, numbers))
    firsts = order[heads(numbers[order], twins.record[order])]  # of each lane, the first with each number
    for index in (
        numbers[firsts].searchsorted(number[asked]),
        numbers[firsts].searchsorted(number[asked], "right") - 1,
    ):
        twin, read = twins.select(firsts[index]), pairs.second.select(asked)
        result[asked] |= _is_ordered(happens_before, Pairs(twin, read), either_way=False)
    return result


def _in_order_by_themselves(table: AccessTable, pairs: Pairs) -> Mask:
    """Pairs on one core that ptoas or the hardware orders, or that the check of its own buffers covers."""
    in_order: Mask = pairs.first.record == pairs.second.record
    first, second = pairs.select(in_order)
    roots = table.field(Field.ROOT, first), table.field(Field.ROOT, second)
    by_auto_sync = (np.minimum(*roots) == 1) | ((roots[0] == roots[1]) & (roots[0] > 0))
    pipe = table.field(Field.ENDS, first)
    itself = np.array([table.target.orders_itself(pipe) for pipe in Pipe])[pipe]
    itself &= table.field(Field.BEGINS, first) == table.field(Field.BEGINS, second)
    itself &= second.done == second.position
    in_order[in_order] = by_auto_sync | itself | (table.flag(Field.OWN, first) & table.flag(Field.OWN, second))
    return in_order


def _is_ordered(happens_before: HappensBefore, pairs: Pairs, either_way: bool) -> Mask:
    table = happens_before.table
    ordered = _in_order_by_themselves(table, pairs) & (either_way | (pairs.first.position < pairs.second.position))
    if (unproved := ~ordered).any():
        first, second = pairs.select(unproved)
        ordered[unproved] = happens_before.precedes(table.ends(first), table.begins(second))
    if either_way and len(rows := np.flatnonzero(~ordered)):
        # The pairs are in the order of time, but for equal stores and for steps of one core that a flag reorders.
        first, second = pairs.select(rows)
        rows = rows[(first.record == second.record) | (table.equal_stores(first) + table.equal_stores(second) > 0)]
        first, second = pairs.select(rows)
        ordered[rows] = happens_before.precedes(table.ends(second), table.begins(first))
    return ordered


def split(happens_before: HappensBefore, pairs: Pairs) -> tuple[Pairs, Pairs]:
    """Conflicts that are ordered within a task or by signals, and those that are not ordered at all."""
    pairs = pairs.select(~happens_before.by_tasks(pairs.first.record, pairs.second.record))
    ordered = _is_ordered(happens_before, pairs, either_way=True)
    racing = pairs.select(~ordered)
    return pairs.select(ordered), racing.select(~_sees_an_equal_store(happens_before, racing))


def _hints(happens_before: HappensBefore, first: Rows, second: Rows) -> list[Hints]:
    table = happens_before.table
    ends, begins = table.ends(first), table.begins(second)
    questions = [
        (on_thread(first.record, first.position), begins),
        (ends, on_thread(second.record, NEVER)),
        *((ends, on_thread(second.record, second.position, thread)) for thread in range(THREADS)),
    ]
    asked = (Points(*map(np.concatenate, zip(*side, strict=True))) for side in zip(*questions, strict=True))
    issued, later, *on_threads = happens_before.precedes(*asked).reshape(len(questions), -1)
    return list(map(Hints, issued.tolist(), np.any(on_threads, axis=0).tolist(), later.tolist()))


def _race(first: Side, second: Side, diagnosis: Diagnosis, count: int) -> SharedRace:
    places, accesses = (second.location, first.location), (second.fact, first.fact)
    cause, fix = diagnosis
    return SharedRace(kind="race", places=places, accesses=accesses, cause=cause, fix=fix, count=count)


def shared_races(happens_before: HappensBefore, racing: Pairs) -> Iterator[Problem]:
    if not racing:
        return
    table = happens_before.table
    shown, counts = representatives(table, racing)
    forwards, backwards = _hints(happens_before, *shown), _hints(happens_before, *shown[::-1])
    for row, count in enumerate(counts):
        one, other = (side_of(table, rows, row) for rows in shown)
        yield _race(*diagnose(one, other, forwards[row], backwards[row]), count)


def unpublished(happens_before: HappensBefore, ordered: Pairs) -> Iterator[Problem]:
    """Writes that a signal to another device follows after a drain, but with no `dsb`."""
    table, device = happens_before.table, happens_before.device
    first, second = ordered
    is_data = table.flag(Field.WRITES, first) & ~table.flag(Field.SIGNAL, first)
    pairs = ordered.select(is_data & (device[first.record] != device[second.record]))
    if pairs:
        pairs = pairs.select(~happens_before.published(table.ends(pairs.first), table.begins(pairs.second)))
    if not pairs:
        return
    shown, counts = representatives(table, pairs)
    for row, count in enumerate(counts):
        write, other = (side_of(table, rows, row) for rows in shown)
        signals = write.record.analysis.path.of(c.Notify)
        signal = next((step_fact(write.record, position) for position in signals if position > write.position), None)
        fix = AddFence(before=signal.location) if signal else None
        yield _race(write, other, Diagnosis(NotFenced(signal=signal), fix), count)
