"""The accesses of a path to memory that other cores can reach, as boxes with a row of numbers each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import IntEnum
from math import gcd
from typing import NamedTuple

import numpy as np

from ptolab.ordering.arrays import Ints, ints, ranges
from ptolab.ordering.async_copies import copy_ends
from ptolab.ordering.auto_sync import Root, root_of
from ptolab.ordering.command_set import CommandSet
from ptolab.ordering.edges import ISSUE
from ptolab.ordering.memo import memoized
from ptolab.ordering.path import Path
from ptolab.target import Pipe
from ptolab.trace import Access, Box, Command
from ptolab.trace import commands as c
from ptolab.traits import Trait

_ATOMIC_KINDS = "add", "max", "min", "set"  # by their first three letters
Choice = Callable[[Command], Sequence[Access]]  # picks some accesses of a command; results are kept by it
ATOMIC_SET = _ATOMIC_KINDS.index("set") + 1  # the `Field.ATOMIC` of a notify that sets


class Field(IntEnum):
    """The columns of `BoxList.fields`."""

    START = 0
    EXTENT = 1  # from its first byte to its last
    LENGTH = 2  # of one run
    PITCH = 3  # what all its strides are a multiple of; 0 if it is one run
    WRITES = 4
    ATOMIC = 5  # 0, or a number that it shares with the updates that give the same result in either order
    CACHED = 6
    ROOT = 7  # 0 unless ptoas orders it; 1 if its pointer is not known; else a number for that pointer
    BEGINS = 8  # the thread that holds its start
    ENDS = 9  # the thread on which it ends
    OWN = 10  # it lies in the core's own buffers
    SIGNAL = 11  # it is the access of a notify
    COPY = 12  # the plain store of a transfer from global memory to global memory
    BYPASSES_L2 = 13


class AccessBox(NamedTuple):
    """One box of one access of memory that other cores can reach."""

    command: Command
    access: Access
    box: Box


class BoxList(NamedTuple):
    boxes: list[AccessBox]
    fields: Ints


class AccessBoxes(NamedTuple):
    """The boxes of a set of commands, and a row for each time that a path accesses one of them."""

    known: BoxList
    box_index: Ints
    position: Ints
    done: Ints  # the position by which it has ended on its thread
    slot: Ints  # its index in `Trace.addresses`


def _atomic_kind(command: Command, access: Access) -> int:
    """Notifies that set count as one kind, since a wait only asks which of them it may have seen."""
    if isinstance(command, c.Notify):
        return _ATOMIC_KINDS.index("add" if command.adds else "set") + 1
    if not access.atomic:
        return 0
    return _ATOMIC_KINDS.index(command.combine[:3] if isinstance(command, c.Indexed | c.Store) else "add") + 1


def _is_plain_copy(command: Command) -> bool:
    if not (isinstance(command, c.Copy | c.AsyncCopy) and Trait.POINT_TO_POINT in command.traits):
        return False
    source, dest = command.transfer.sources[0].pattern, command.transfer.dests[0].pattern
    return (source.shape, source.strides) == (dest.shape, dest.strides)


def _fields(access_box: AccessBox, roots: dict[Root | None, int]) -> tuple[int, ...]:
    command, access, box = access_box
    is_work = isinstance(command, c.Work)
    pipe = ISSUE if isinstance(command, c.AsyncCopy) else command.pipe
    return (
        box.start,
        box.end - box.start,
        box.length,
        gcd(*(stride for _, stride in box.dims)) if box.dims else 0,
        access.writes,
        _atomic_kind(command, access),
        access.cached and is_work,
        roots.setdefault(root_of(command, access), len(roots) + 1) if command.auto_sync and is_work else 0,
        ISSUE if pipe == Pipe.S else pipe,
        ISSUE if pipe == Pipe.S and not access.writes else pipe,  # the scalar unit waits for what it loads
        access.owner is None and access.space != "gm",
        isinstance(command, c.Notify),
        access.writes and not access.atomic and _is_plain_copy(command),
        isinstance(command, c.Load) and command.bypasses_l2,
    )


@memoized
def _boxes(shared: CommandSet, choose: Choice) -> tuple[BoxList, Ints, Ints]:
    """The boxes, how many each command has, and for each box the index of its access among the chosen ones."""
    boxes: list[AccessBox] = []
    counts, operands = [], []
    for command in shared.commands:
        before = len(boxes)
        for operand, access in enumerate(choose(command)):
            for box in access.footprint:
                boxes.append(AccessBox(command, access, box))
                operands.append(operand)
        counts.append(len(boxes) - before)
    roots: dict[Root | None, int] = {None: 1}
    fields = np.array([_fields(access_box, roots) for access_box in boxes], np.int64).reshape(-1, len(Field))
    return BoxList(boxes, fields), ints(counts), ints(operands)


def access_boxes(path: Path, choose: Choice) -> AccessBoxes:
    """`slot` only has a meaning if each command's global accesses are all chosen, or none."""
    boxes, counts, operands = _boxes(path.shared, choose)
    firsts, counts = (counts.cumsum() - counts)[path.members], counts[path.members]
    position, item = path.spread(counts)
    box_index = ranges(firsts, counts)[1].astype(np.int32)[item]
    slot: Ints = np.arange(len(position), dtype=np.int32)
    if (counts != path.address_counts).any():
        slot = (path.slots(position) + operands[box_index]).astype(np.int32)
    done = position = position.astype(np.int32)
    if path.has(c.AsyncCopy):
        is_async = path.are(c.AsyncCopy, position)
        done = position.astype(np.int64)
        done[is_async] = copy_ends(path)[np.searchsorted(path.of(c.AsyncCopy), position[is_async])]
    return AccessBoxes(boxes, box_index, position, done, slot)


def global_accesses(command: Command) -> Sequence[Access]:
    """Polls are left out, since a poll is meant to race with a write."""
    return command.gm if isinstance(command, c.Work | c.Notify | c.AsyncCopy) else ()
