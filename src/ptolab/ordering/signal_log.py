"""What the notifies and polls of a run did to each signal word, as columns."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from ptolab.ordering.access_table import AccessTable
from ptolab.ordering.arrays import Ints, Mask, ints, joined, picked, ranges, ranked
from ptolab.ordering.command_set import CommandSet
from ptolab.ordering.memo import memoized
from ptolab.ordering.vector_clocks import keyed
from ptolab.trace import Command, Signal
from ptolab.trace import commands as c

WORD = 4  # bytes
KINDS = "add", "set", "eq", "ne", "lt", "le", "gt", "ge"  # the two kinds of notify, and the relations of polls
ADD, SET, EQ, NE, LT, LE, GT, GE = range(len(KINDS))


class WordUses(NamedTuple):
    """One row for each word of each signal, sorted by word and then by time."""

    word: Ints  # its index in `SignalLog.addresses`
    order: Ints
    record: Ints
    position: Ints
    kind: Ints
    operand: Ints
    value: Ints  # of the word, afterwards
    blocks: Ints  # 1 for a poll that waits until it passes
    internal: Ints

    def select(self, which: Ints | Mask) -> WordUses:
        return WordUses(*picked(self, which))

    def pass_on(self, lowest: Ints, highest: Ints) -> Mask:
        """Whether each poll passes on all the values between these two."""
        kind, operand = self.kind, self.operand
        above, below, equal = lowest > operand, highest < operand, (lowest == operand) & (highest == operand)
        cases = equal, above | below, below, highest <= operand, above, lowest >= operand
        passes: Mask = np.choose(kind - EQ, cases)
        return passes


def _described(command: Command) -> tuple[int, int, int, list[int]]:
    """Its kind, whether it blocks, whether it is internal, and the offsets of its words."""
    if not (isinstance(command, c.Notify | c.Poll) and command.gm):
        return 0, 0, 0, []
    boxes = command.gm[0].footprint
    offsets = [at for box in boxes for run in box.starts() for at in range(run, run + box.length, WORD)]
    if isinstance(command, c.Notify):
        return ADD if command.adds else SET, 0, command.internal, offsets
    return KINDS.index(command.relation), command.blocks, command.internal, offsets


@memoized
def _commands(shared: CommandSet) -> tuple[Ints, Ints]:
    """A row for each command, with its kind, `blocks`, `internal` and number of words; and all the words' offsets."""
    described = list(map(_described, shared.commands))
    rows = np.array([(*facts, len(offsets)) for *facts, offsets in described], np.int64)
    return rows, ints(chain.from_iterable(offsets for *_, offsets in described))


def _columns(signals: Iterable[Signal]) -> tuple[Ints, Ints, Ints, Ints, Ints]:
    """Their positions, orders and operands, how many values each has, and all those values."""
    positions, orders, operands, values = list(zip(*signals, strict=True)) or [()] * 4
    return ints(positions), ints(orders), ints(operands), ints(map(len, values)), ints(chain.from_iterable(values))


class SignalLog:
    def __init__(self, table: AccessTable) -> None:
        numbers = table.having(c.Notify, c.Poll)
        lists = [table.records[number].signals for number in numbers.tolist()]
        record = numbers.repeat(ints(map(len, lists)))
        position, order, operand, sizes, values = _columns(chain.from_iterable(lists))
        self.times = record, position, order  # of every signal
        parts = []
        for analysis, rows in table.by_path(record):
            path = analysis.path
            rows = rows[position[rows] < len(path)]  # a core that hung is cut short
            facts, offsets = _commands(path.shared)
            command, counts = path.members[path.command_index[position[rows]]], facts[:, -1]
            base = table.resolve(table.addresses[table.offset[record[rows]] + path.slots(position[rows])])
            signal, word = ranges(np.zeros_like(rows), np.minimum(counts[command], sizes[rows]))
            command = command[signal]
            address = base[signal] + offsets[(counts.cumsum() - counts)[command] + word]
            parts.append((rows[signal], word, address, *facts[command, :-1].T))
        row, word, address, kind, blocks, internal = (joined(part[field] for part in parts) for field in range(6))
        value = values[(sizes.cumsum() - sizes)[row] + word]
        self.addresses, word = ranked(address)
        uses = WordUses(word, order[row], record[row], position[row], kind, operand[row], value, blocks, internal)
        uses = uses.select(keyed(uses.word, uses.order).argsort(kind="stable"))
        is_notify = uses.kind <= SET
        self.notifies, self.polls = uses.select(is_notify), uses.select(~is_notify)
        self.arrived: Ints = is_notify.cumsum()[~is_notify]  # for each poll, how many of `notifies` stand before it
