"""What scalar code has of a core while it runs ahead of its work."""

from __future__ import annotations

from array import array
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple, NoReturn

from ptolab.device.scalar_unit import ScalarUnit
from ptolab.device.shorthand import LONG_LOOP, OutOfTheOrdinary
from ptolab.device.state import MachineState
from ptolab.numerics.plan import Array
from ptolab.trace import Trace

_BYTES_PER_TRIP = 512  # of global memory, which can be compared in far less time than a trip takes


class LoopLog(NamedTuple):
    """What a loop logged, and all that this depends on."""

    inputs: tuple[Any, ...]
    words: list[int]
    addresses: array[int]


class AheadCore(ScalarUnit):
    """Stands in for a `Core`. Its trace's steps are in shorthand. `last_logs` is shared by the cores of one run."""

    calls = None
    queue = ()

    def __init__(
        self, state: MachineState, trace: Trace, values: dict[str, int], last_logs: dict[Hashable, LoopLog]
    ) -> None:
        super().__init__(state, trace, values)
        self.scalars: list[tuple[Any, ...]] = []
        self._last_logs = last_logs
        self._addresses = array("q")  # the earlier ones; the trace has those that were logged since

    def give_up(self, *_: object) -> NoReturn:
        raise OutOfTheOrdinary

    def send(self, number: int) -> tuple[()]:
        """Events are matched afterwards, once for all blocks that took the same paths."""
        return ()

    receive = send
    report = give_up
    flag = give_up  # only called for a wait that has to hold its pipe

    def unless_repeated(self, trips: range, loop: Hashable, values: list[Any], *read: Array) -> Iterable[int]:
        """The trips of a loop that does nothing but log. It has none to make if it would log what it did last time.

        The heads of an attention layer, for example, all walk through one list of positions. `values` are those that
        the loop takes from outside, and `read` is all the memory that it can read.
        """
        if len(trips) < LONG_LOOP or sum(part.nbytes for part in read) > _BYTES_PER_TRIP * len(trips):
            return trips
        inputs, last = (trips, values, [part.tobytes() for part in read]), self._last_logs.get(loop)
        self._pack_addresses()
        if last is None or last.inputs != inputs:
            return self._remembering(trips, loop, inputs)
        self.trace.steps += last.words
        self._addresses += last.addresses
        return ()

    def _remembering(self, trips: range, loop: Hashable, inputs: tuple[Any, ...]) -> Iterator[int]:
        words, addresses = len(self.trace.steps), len(self._addresses)
        yield from trips
        self._pack_addresses()
        self._last_logs[loop] = LoopLog(inputs, self.trace.steps[words:], self._addresses[addresses:])

    def _pack_addresses(self) -> None:
        self._addresses.frombytes(self.trace.packed_addresses())
        del self.trace.addresses[:]

    def end(self) -> None:
        """Packed, its addresses take a fifth of the memory."""
        self._pack_addresses()
        self.trace.addresses, self.trace.whole = self._addresses, True
