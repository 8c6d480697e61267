"""One core's trace in time: what it awaits from other cores and, once it is placed, where and when it ran."""

from __future__ import annotations

import operator
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ptolab import costs
from ptolab.ordering.arrays import ints
from ptolab.target import LANES
from ptolab.timeline.command_costs import CostModel
from ptolab.timeline.path_timing import PathTiming
from ptolab.timeline.timing import UNKNOWN, Timing
from ptolab.trace import BUFFER_BITS, BufferInfo, Signal, Trace
from ptolab.trace import commands as c

_WORD = 4


class Link(NamedTuple):
    """A step of another core, and how long its signal takes to arrive."""

    timed: TimedTrace
    position: int
    delay: int

    @property
    def left(self) -> int:
        return self.timed.begin + self.timed.timing.end[self.position]


class TimedTrace:
    timing: Timing  # traces that are alike share one

    def __init__(self, trace: Trace, path_timing: PathTiming) -> None:
        self.trace = trace
        self.path_timing = path_timing
        self.links: dict[int, Sequence[Link]] = {}  # for each wait for other cores that ended
        self.misses: tuple[float, ...] = ()  # for each command of the path, the share of its bytes that is not in L2
        self.begin = UNKNOWN
        self.place = 0  # which of the device's cores of its kind

    @property
    def end(self) -> int:
        return self.begin + self.timing.cycles

    @cached_property
    def from_hbm(self) -> int:
        """How many bytes it loads that are not in L2."""
        return round(float(self.path_timing.loaded @ np.array(self.misses)))

    @property
    def core(self) -> str:
        return f"{'aic' if self.trace.core.kind == 'cube' else 'aiv'}{self.place}"

    def last_link(self, position: int) -> Link | None:
        return max(self.links.get(position, ()), key=lambda link: link.left + link.delay, default=None)

    def arrows(self) -> Iterator[tuple[Link, int]]:
        """To each wait for other cores that ended. Of the many senders of a barrier, the last stands for all."""
        for position, links in self.links.items():
            if self.timing.start[position] != UNKNOWN:
                last = self.last_link(position)
                yield from ((link, position) for link in links if len(links) <= LANES or link is last)

    def arrival(self, position: int) -> tuple[int, int] | None:
        links = self.links.get(position)
        if links is None or any(timed.begin == UNKNOWN or timed.timing.end[at] == UNKNOWN for timed, at, _ in links):
            return None
        last = self.last_link(position)
        return (last.left - self.begin, last.left + last.delay - self.begin) if last else (0, 0)


class _Write(NamedTuple):
    signal: Signal
    timed: TimedTrace
    value: int  # of the word, afterwards


def connect(traces: Sequence[TimedTrace], buffers: Mapping[int, BufferInfo], cost_model: CostModel) -> None:
    """Fills in the links of each trace."""
    by_trace = {id(timed.trace): timed for timed in traces}
    writes: dict[int, list[_Write]] = defaultdict(list)
    polls: list[tuple[int, _Write]] = []
    for timed in traces:
        delay = cost_model.use(costs.EVENT) if timed.trace.matched_sends else 0
        for position, sends in timed.trace.matched_sends.items():
            timed.links[position] = [Link(by_trace[id(trace)], at, delay) for trace, at in sends]
        for address, write in _words(timed, buffers):
            if isinstance(timed.path_timing.path[write.signal.position], c.Notify):
                writes[address].append(write)
            else:
                polls.append((address, write))
    for history in writes.values():
        history.sort(key=lambda write: write.signal.order)
    known: dict[tuple[TimedTrace, int], int] = {}  # how much of a word's history a core has already waited for
    for address, (signal, timed, _) in polls:
        history = writes.get(address, [])
        first = known.get((timed, address), 0)
        stop = known[timed, address] = _needed(
            history, first, signal, timed.path_timing.path.command(signal.position, c.Poll).relation
        )
        links = list(timed.links.get(signal.position, ()))
        for write in reversed(history[first:stop]):
            if write.timed is not timed:
                far = write.timed.trace.core.device != timed.trace.core.device
                links.append(
                    Link(write.timed, write.signal.position, cost_model.use(costs.LINK if far else costs.SIGNAL))
                )
            if not _adds(write):
                break
        timed.links[signal.position] = links


def _adds(write: _Write) -> bool:
    return write.timed.path_timing.path.command(write.signal.position, c.Notify).adds


def _needed(history: Sequence[_Write], first: int, poll: Signal, comparison: str) -> int:
    """How many writes it took for the word to pass. Those that only happened to arrive before the poll do not count."""
    passes = getattr(operator, comparison)
    stop = bisect_left(history, poll.order, key=lambda write: write.signal.order)
    while stop > first:
        write = history[stop - 1]
        before = write.value - write.signal.operand if _adds(write) else history[stop - 2].value if stop > 1 else None
        if before is None or not passes(before, poll.operand):
            break
        stop -= 1
    return stop


def _words(timed: TimedTrace, buffers: Mapping[int, BufferInfo]) -> Iterator[tuple[int, _Write]]:
    """Each word that the core notified or polled, by its address."""
    trace, path = timed.trace, timed.path_timing.path
    if not trace.signals:
        return
    owners = path.global_accesses()[0]
    slots = np.searchsorted(owners, ints(signal.position for signal in trace.signals)).tolist()
    for signal, slot in zip(trace.signals, slots, strict=True):
        number, offset = divmod(trace.addresses[slot], 1 << BUFFER_BITS)
        base = offset + (buffers[number].origin if number in buffers else 0)
        boxes = path[signal.position].gm[0].footprint
        words = (word for box in boxes for start in box.starts() for word in range(start, start + box.length, _WORD))
        for word, value in zip(words, signal.values, strict=False):
            yield base + word, _Write(signal, timed, value)
