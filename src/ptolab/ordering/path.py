"""A path: the steps of a trace as arrays. Blocks that took the same way through a function share one."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ptolab.ordering.arrays import Ints, Mask, ints, ranges
from ptolab.ordering.command_set import CellAccesses, CommandSet, Touches
from ptolab.ordering.loop_summary import KEPT, find_loop_summary
from ptolab.target import Pipe
from ptolab.trace import Command

_Command = TypeVar("_Command", bound=Command)


class Path:
    """`commands` lists the distinct commands, and `command_index` says which of them stands at each position.

    A long path that is mostly equal rounds of one loop has a `summary` of them, and a `shortened` form with only a few.

    `shared` is a set that has at least its commands, and `members` says where each of them stands in that set.
    """

    def __init__(self, table: Sequence[Command], steps: list[int], shorten: bool = True) -> None:
        self.summary = summary = find_loop_summary(table, steps) if shorten else None
        self.shortened = None
        self.facts: dict[object, Any] = {}  # see `memoized`
        if summary:
            self.shortened = short = Path(
                table, steps[: summary.cut] + steps[summary.cut + summary.saved :], shorten=False
            )
            rounds = np.tile(short.command_index[summary.start :][: summary.period], summary.rounds - KEPT)
            self.command_index: Ints = np.concatenate(
                [short.command_index[: summary.cut], rounds, short.command_index[summary.cut :]]
            )
            self.numbers: Ints = short.numbers
        else:
            numbers = np.frombuffer(array("q", steps), np.int64)
            used = np.bincount(numbers) > 0
            self.command_index = (used.cumsum(dtype=np.int32) - 1)[numbers]
            self.numbers = np.flatnonzero(used)
        self.commands = [table[number] for number in self.numbers.tolist()]
        self._types = {base for own in set(map(type, self.commands)) for base in own.__mro__}
        self._own = self.shared = CommandSet(self.commands)
        self.members: Ints = np.arange(len(self.commands))

    def share(self, commands: CommandSet, numbers: Ints) -> None:
        """`numbers` are those of the commands in their table, in rising order."""
        for path in (self, self.shortened) if self.shortened else (self,):
            path.shared, path.members = commands, numbers.searchsorted(self.numbers)

    def __len__(self) -> int:
        return len(self.command_index)

    def __getitem__(self, position: int) -> Command:
        return self.commands[int(self.command_index[position])]

    def is_of(self, steps: Sequence[int]) -> bool:
        return np.array_equal(self.numbers[self.command_index], steps)

    @cached_property
    def firsts(self) -> Ints:
        """Where each command first stands."""
        if self.shortened and self.summary:
            return self.shortened.firsts + self.summary.saved * (self.shortened.firsts >= self.summary.cut)
        firsts = np.full(len(self.commands), len(self), np.int32)
        np.minimum.at(firsts, self.command_index, np.arange(len(self), dtype=np.int32))
        return firsts

    @cached_property
    def issues(self) -> Ints:
        """How often each command stands on the path."""
        return np.bincount(self.command_index, minlength=len(self.commands))

    def mask(self, test: Callable[[Command], object]) -> Mask:
        """Which of `commands` pass a test, which must be a named function."""
        return self.shared.mask(test).take(self.members)

    def column(self, value: Callable[[Command], int], positions: Ints) -> Ints:
        """A number for the command at each position."""
        indices = self.command_index[positions]
        values, used = np.zeros(len(self.commands), np.int64), np.bincount(indices).nonzero()[0]
        values[used] = [value(self.commands[index]) for index in used.tolist()]
        return values[indices]

    def both(self, test: Callable[[Command], object], first: Ints, second: Ints) -> Mask:
        """The test must be a named function."""
        passes = self.mask(test)
        return np.take(passes, self.command_index[first]) & np.take(passes, self.command_index[second])

    def where(self, test: Callable[[Command], object]) -> Ints:
        passes = [bool(test(command)) for command in self.commands]
        return self.positions_of(np.array(passes)) if any(passes) else np.zeros(0, np.int64)

    def marked(self, test: Callable[[Command], object]) -> Ints:
        """Like `where`, for a named function, whose answers all the paths that share the commands then have."""
        return self.positions_of(self.mask(test))

    def positions_of(self, commands: Mask) -> Ints:
        if self.shortened and self.summary:
            return self.summary.unfold(self.shortened.positions_of(commands))
        return commands.take(self.command_index).nonzero()[0]

    def shared_steps(self, chosen: Mask) -> list[int]:
        """The steps that issue the chosen ones of the shared commands, as indices of those."""
        steps = self.members.take(self.command_index)
        found: list[int] = steps[chosen.take(steps)].tolist()
        return found

    def has(self, *types: type[Command]) -> bool:
        return not self._types.isdisjoint(types)

    def of(self, *types: type[Command]) -> Ints:
        """The positions of the commands of these types."""
        if not self.has(*types):
            return np.zeros(0, np.int64)
        return self.positions_of(self.shared.of_types(types)[self.members])

    def are(self, kind: type[Command], positions: Ints) -> Mask:
        """Whether the commands at these positions are of this type."""
        return self.shared.of_types((kind,))[self.members].take(self.command_index[positions])

    def field(self, kind: type[_Command], value: Callable[[_Command], int], positions: Ints) -> Ints:
        """Like `column`, for positions whose commands are all of one type."""
        return self.column(lambda command: value(command) if isinstance(command, kind) else 0, positions)

    def command(self, position: int, kind: type[_Command]) -> _Command:
        """The command at a position where only this type can stand."""
        command = self[position]
        assert isinstance(command, kind)
        return command

    def pipes(self, positions: Ints) -> Ints:
        return self._pipes[self.command_index[positions]]

    @cached_property
    def _pipes(self) -> Ints:
        return self.shared.pipes[self.members]

    @cached_property
    def busy_pipes(self) -> list[int]:
        return sorted(set(self._pipes.tolist()) - {Pipe.ALL})

    @cached_property
    def address_counts(self) -> Ints:
        """How many entries of `Trace.addresses` each command takes."""
        return self.shared.address_counts[self.members]

    def slots(self, positions: Ints) -> Ints:
        """Where the addresses of these steps start in `Trace.addresses`."""
        return self._addressed.searchsorted(positions)

    @cached_property
    def _addressed(self) -> Ints:
        return self.spread(self.address_counts)[0]

    def spread(self, counts: Ints) -> tuple[Ints, Ints]:
        """Repeats each command's items at each of its positions. Gives the position and the item's index of each.

        The items are sorted by command, and `counts` says how many each command has.
        """
        positions = self.positions_of(counts > 0)
        command = self.command_index[positions]
        if counts.max(initial=0) <= 1:
            return positions, (np.cumsum(counts) - 1)[command]
        owner, item = ranges((np.cumsum(counts) - counts)[command], counts[command])
        return positions[owner], item

    def global_accesses(self) -> tuple[Ints, Ints]:
        """For each entry of `Trace.addresses`: its step's position, and its index among all the commands' `gm`."""
        return self.spread(ints(len(command.gm) for command in self.commands))

    def own_part(self, touches: Touches) -> Touches:
        """From the touches of the shared commands to those of `commands`."""
        index = np.full(len(self.shared.commands), -1)
        index[self.members] = np.arange(len(self.members))
        command = index[touches.command]
        return touches._replace(command=command).select(command >= 0)

    def uses(self, touches: Touches) -> CellAccesses:
        """Lays out along the path what each command does."""
        command, cell, reads, writes = touches
        cell = cell.astype(np.min_scalar_type(int(cell.max(initial=0))))  # short keys get a radix sort
        position, item = self.spread(np.bincount(command, minlength=len(self.commands)))
        order = np.argsort(cell[item], kind="stable")
        item = item[order]
        return CellAccesses(cell[item], position[order], reads[item], writes[item])

    def local_touches(self) -> Iterator[Touches]:
        return self._own.touches(self.issues)

    def local_uses(self) -> Iterator[CellAccesses]:
        """What the steps do to this core's own buffers, some cells at a time."""
        return map(self.uses, self.local_touches())

    def sites(self, positions: Ints) -> Ints:
        """A small number for the op of each step."""
        return self._sites[self.command_index[positions]]

    @cached_property
    def _sites(self) -> Ints:
        numbers: dict[int, int] = {}
        return ints(numbers.setdefault(id(command.site), len(numbers)) for command in self.commands)
