"""Takes what an engine has to say about a command to the core's trace and the run's findings."""

from __future__ import annotations

from collections.abc import Hashable

from ptolab.device.state import MachineState
from ptolab.engine import ReferenceEngine
from ptolab.findings import Problem
from ptolab.findings.memory import OutsideBuffer
from ptolab.numerics import OperandError
from ptolab.numerics.plan import Array
from ptolab.trace import BUFFER_BITS, Access, Command, GlobalAccess, Trace
from ptolab.trace.faults import fault, short_name
from ptolab.trace.storage import PRIVATE, arena_of


def _same_bytes(old: Array, new: Array) -> bool:
    """Most stores change their very first row."""
    return (not new.ndim or old[:1].tobytes() == new[:1].tobytes()) and old.tobytes() == new.tobytes()


class EqualStores:
    """The latest stores to one place, which all wrote the same bytes."""

    __slots__ = ("footprint", "number", "stores")

    def __init__(self, footprint: Hashable, trace: Trace, entry: int) -> None:
        self.footprint = footprint
        self.stores = [(trace, entry)]  # those that are in no `Trace.equal_stores` yet
        self.number = 0  # given once both lanes have taken part


class Cluster:
    """What the cores of one block know of each other's memory."""

    def __init__(self) -> None:
        self.engines: dict[int, ReferenceEngine] = {}  # by slot
        self.last_stores: dict[int, EqualStores] = {}  # by address


class CoreListener:
    def __init__(self, state: MachineState, trace: Trace, cluster: Cluster, has_twin: bool) -> None:
        self._state = state
        self.trace = trace
        self._cluster = cluster
        self.has_twin = has_twin
        # While a queued command runs: how many addresses the trace held once it had been issued.
        self.issued_at: int | None = None

    def report(self, problem: Problem) -> None:
        self._state.report(problem, self.trace)

    def _entry(self, command: Command, index: int = 0) -> int:
        """Where in `Trace.addresses` a global access of the running command stands."""
        end = len(self.trace.addresses) if self.issued_at is None else self.issued_at
        return end - len(command.gm) + index

    def peer(self, slot: int) -> ReferenceEngine | None:
        return self._cluster.engines.get(slot)

    def refused(self, command: Command, access: Access, address: int) -> None:
        """Observers see a refused global access at address 0, which is in no buffer."""
        if not isinstance(access, GlobalAccess):
            self.report(self._outside_local_buffer(command, access, address))
        elif access in command.gm:  # or else it belongs to an earlier stage of a copy, which has reported it
            self.trace.addresses[self._entry(command, command.gm.index(access))] = 0
            self.report(self._outside_global_buffer(command, access, address))

    def _outside_global_buffer(self, command: Command, access: GlobalAccess, address: int) -> OutsideBuffer:
        memory, start, end = self._state.memory, address + access.pattern.lead, address + access.pattern.box.end
        number = memory.nearest(start, end)
        base = (number or 0) << BUFFER_BITS
        return OutsideBuffer(
            kind="out-of-bounds",
            places=(command.site.location,),
            op=command.site.name,
            operand=access.name,
            writes=access.writes,
            buffer=memory.info[number].name if number else None,
            start=start - base,
            end=end - base,
            size=memory.info[number].size if number and number in memory.buffers else None,
        )

    def _outside_local_buffer(self, command: Command, access: Access, address: int) -> OutsideBuffer:
        arena = arena_of(address)
        start = address - arena * PRIVATE
        return OutsideBuffer(
            kind="out-of-bounds",
            places=(command.site.location,),
            op=command.site.name,
            operand=access.name,
            writes=access.writes,
            buffer=access.name if arena else self._state.target.spaces[access.space].label,
            start=start,
            end=start + access.footprint[0].length,
            size=self._cluster.engines[self.trace.core.slot].storage.capacity(access.space, arena),
        )

    def failed(self, command: Command, error: OperandError) -> None:
        problem = fault(error.kind, command.site, f"{short_name(command.site)}: {error.message}")
        self.report(problem.replace(severity=error.severity or problem.severity))

    def storing(self, command: Command, address: int, old: Array, new: Array) -> None:
        footprint, last = command.gm[0].footprint, self._cluster.last_stores.get(address)
        self.stored(self._entry(command), address, footprint, last is not None and _same_bytes(old, new))

    def stored(self, entry: int, address: int, footprint: Hashable, unchanged: bool) -> None:
        """Both lanes often run the same code and store the same bytes. That is no race, but only the values show it."""
        trace, last = self.trace, self._cluster.last_stores.get(address)
        if last is None or last.footprint != footprint or not unchanged:
            self._cluster.last_stores[address] = EqualStores(footprint, trace, entry)
            return
        last.stores.append((trace, entry))
        if last.number or last.stores[0][0] is not trace:
            last.number = last.number or next(self._state.clock)
            for storer, index in last.stores:
                storer.equal_stores[index] = last.number
            last.stores.clear()

    def picked(self, command: Command, addresses: Array) -> None:
        self.trace.indexed[self._entry(command)] = addresses  # type: ignore[assignment]
