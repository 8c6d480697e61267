"""Events between cores: FFTS in modes 0, 1 and 2, and A5's intra-block events.

An event is a credit in a 4-bit counter of the core that receives it. Credits never merge. Where a credit needs a send
from several cores, round k takes the k-th send of each (Ascend C manual, inter-core synchronization).
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence

from ptolab.device.state import MachineState
from ptolab.target import COUNTER_MAX, EVENT_IDS, LANES
from ptolab.trace import CUBE, INTRA_BLOCK, Trace
from ptolab.trace.commands import Receive, Send

Token = tuple[Trace, int]  # one send: the sender's trace, and the position in it
Credit = Sequence[Token]  # the sends that make up one event


class Counters:
    """The event counters of one core."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.slot = trace.core.slot
        self._credits: defaultdict[int, deque[Credit]] = defaultdict(deque)

    def counter(self, id: int, intra_block: bool = False) -> deque[Credit]:
        """Intra-block events have a bank of their own."""
        return self._credits[id + EVENT_IDS if intra_block else id]

    def awaited_by(self, command: Receive) -> deque[Credit]:
        return self.counter(command.id if self.slot == CUBE else command.id % EVENT_IDS, command.mode == INTRA_BLOCK)


class Rendezvous:
    """The sends that wait for those of the other senders."""

    def __init__(self, senders: int) -> None:
        self.senders = senders
        self.sends: defaultdict[Counters, deque[Token]] = defaultdict(deque)
        self.present = 0  # senders with a send waiting


RendezvousTable = dict[tuple[int, int, int], Rendezvous]  # of one launch, by mode, group of cores and id


class EventRouter:
    """Takes the sends of one block's cores to the counters that they are meant for."""

    def __init__(self, state: MachineState, cores: Sequence[Counters], rendezvous: RendezvousTable) -> None:
        self._state = state
        self._cubes = [core for core in cores if core.slot == CUBE]
        self._lanes = [core for core in cores if core.slot != CUBE]
        self.rendezvous = rendezvous

    def deliver(self, sender: Counters, command: Send, token: Token) -> bool:
        """False if a counter is full, in which case nothing has changed."""
        on_cube, lanes = sender.slot == CUBE, self._lanes
        if command.mode == INTRA_BLOCK:
            lane, id = divmod(command.id, EVENT_IDS)
            if on_cube:
                return self._credit(lanes[lane : lane + 1], id, (token,), intra_block=True)
            return self._credit(self._cubes, id + EVENT_IDS * (sender.slot - 1), (token,), intra_block=True)
        if command.mode == 2 and (on_cube or len(lanes) == 1):
            return self._credit(lanes if on_cube else self._cubes, command.id, (token,))
        return self._meet(self._rendezvous_of(sender, command), sender, command, token)

    def _rendezvous_of(self, sender: Counters, command: Send) -> Rendezvous:
        blocks, block = sender.trace.task.blocks, sender.trace.core.block
        if command.mode == 0:  # all the cube cores of the launch, or all its vector cores
            group, senders = (-2, blocks) if sender.slot == CUBE else (-1, blocks * len(self._lanes))
        elif len(self._cubes) + len(self._lanes) > 1:
            group, senders = block, len(self._lanes)
        else:  # in a launch of vector cores alone, two blocks in a row share a cluster
            group = block // LANES
            senders = min(LANES, blocks - group * LANES)
        key = command.mode, group, command.id
        return self.rendezvous.get(key) or self.rendezvous.setdefault(key, Rendezvous(senders))

    def _meet(self, rendezvous: Rendezvous, sender: Counters, command: Send, token: Token) -> bool:
        ours = rendezvous.sends[sender]
        if ours or rendezvous.present + 1 < rendezvous.senders:
            if len(ours) >= COUNTER_MAX and not self._state.overflowed:
                return False
            rendezvous.present += not ours
            ours.append(token)
            return True
        credit = tuple(token if core is sender else sends[0] for core, sends in rendezvous.sends.items())
        if not self._credit(self._cubes if command.mode == 2 else list(rendezvous.sends), command.id, credit):
            return False
        for sends in rendezvous.sends.values():
            if sends:
                sends.popleft()
                rendezvous.present -= not sends
        return True

    def _credit(self, receivers: Sequence[Counters], id: int, credit: Credit, intra_block: bool = False) -> bool:
        counters = [core.counter(id, intra_block) for core in receivers]
        for counter in counters:
            if len(counter) >= COUNTER_MAX and not self._state.overflowed:
                return False
        for counter in counters:
            counter.append(credit)
        return True
