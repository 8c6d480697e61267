"""Replaces two flags between the same pipes by one, where the estimated time of the block does not suffer.

A flag that is set later, or waited for earlier, orders all that it did before. So any merge is safe, and only its cost
has to be judged.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf

from ptolab.passes.affine import LoopBounds
from ptolab.passes.sync.clocks import SyncEdge
from ptolab.passes.sync.summary import SyncNode
from ptolab.target import QUEUES, Pipe

_LONGEST = 256  # nodes; each trial replays the block, so longer ones are left as they are
_SLACK = 1.000001  # for rounding
_LOAD_TIMES = (0.5, 2)  # how fast global memory is depends on the other cores, so a merge must be free either way
_REPLAYED = 3  # iterations, after which a loop is taken to have settled
_USUAL_TRIPS = 8

Busy = list[tuple[Pipe, float, float]]


def estimate(nodes: Sequence[SyncNode], edges: Sequence[SyncEdge], loop: LoopBounds | None, loads: float = 1) -> Busy:
    """When each pipe starts and ends its work, if the block has the core to itself. `loads` scales MTE2's times."""
    trips = 1 if loop is None else max(int(loop.most), 1) if loop.most < inf else _USUAL_TRIPS
    waits: dict[int, list[SyncEdge]] = {}
    for edge in edges:
        if edge.source is not edge.dest and edge.slot is None:
            waits.setdefault(edge.end, []).append(edge)
    now = [0.0] * len(QUEUES)
    starts: dict[Pipe, float] = {}
    history = [now.copy()]
    period = 0.0
    for _ in range(min(trips, _REPLAYED)):
        origin, before = len(history) - 1, max(now)
        for gap in range(len(nodes) + 1):
            for source, dest, start, *_ in waits.get(gap, ()):
                if origin + start >= 0:
                    for held in QUEUES if dest is Pipe.S else (dest,):
                        now[held] = max(now[held], history[origin + start][source])
            if gap < len(nodes):
                if busy := nodes[gap].busy:
                    begin = max([now[pipe] - lead for pipe, lead, _ in busy])
                    for pipe, lead, finish in busy:
                        starts.setdefault(pipe, begin + lead)
                        now[pipe] = begin + (finish * loads if pipe is Pipe.MTE2 and len(busy) == 1 else finish)
                history.append(now.copy())
        period = max(now) - before
    rest = period * max(trips - _REPLAYED, 0)
    return [(pipe, start, now[pipe] + rest) for pipe, start in starts.items()]


def merge(nodes: Sequence[SyncNode], edges: list[SyncEdge], loop: LoopBounds | None) -> list[SyncEdge]:
    if len(nodes) > _LONGEST or any(edge.slot for edge in edges):
        return edges

    def duration(trial: Sequence[SyncEdge], loads: float) -> float:
        return max((finish for _, _, finish in estimate(nodes, trial, loop, loads)), default=0)

    limits: dict[float, float] = {}
    refused: set[tuple[SyncEdge, ...]] = set()
    while choice := next((c for c in _choices(edges, len(nodes), loop) if c not in refused), None):
        limits = limits or {loads: duration(edges, loads) * _SLACK for loads in _LOAD_TIMES}
        trial = [choice[0], *(edge for edge in edges if edge not in choice[1:])]
        if all(duration(trial, loads) <= limit for loads, limit in limits.items()):
            edges = trial
        else:
            refused.add(choice)
    return edges


def _choices(edges: Sequence[SyncEdge], length: int, loop: LoopBounds | None) -> Iterator[tuple[SyncEdge, ...]]:
    """A new edge, then those that it replaces."""
    flags = sorted(edge for edge in edges if edge.source is not edge.dest and not edge.written)
    for first, second in pairwise(flags):
        if first[:2] == second[:2] and second.start <= min(first.end, second.end):
            yield second._replace(end=min(first.end, second.end)), first, second
    if loop is None:
        return
    lasts = {edge[:2]: edge for edge in flags}
    for edge in flags:
        if edge.start <= 0 and not edge.pinned:
            last = lasts[edge[:2]]
            if last is not edge and edge.start + length <= last.end:
                yield last._replace(start=max(last.start, edge.start + length)), edge, last
    # A flag that stays within one iteration needs no set before the loop and no wait after it.
    for edge in flags:
        if edge.start < 0 and not edge.pinned:
            yield edge._replace(start=0), edge
            yield edge._replace(start=edge.start + length, end=length), edge
