"""The edges that events between cores give."""

from __future__ import annotations

from collections import defaultdict
from functools import cache, partial
from itertools import count

import numpy as np

from ptolab.ordering.access_table import AccessTable, Points
from ptolab.ordering.arrays import Ints, grouped, ints, joined
from ptolab.ordering.edges import held
from ptolab.ordering.event_uses import EventUse, uses
from ptolab.ordering.inter_core import SyncEdges, at_steps, behind
from ptolab.ordering.path_analysis import PathAnalysis, per_path
from ptolab.ordering.semaphores import Semaphore
from ptolab.trace.commands import Receive, Send


def _taken(table: AccessTable, join_nodes: count[int] | None) -> SyncEdges:
    """From each send to the receives that took it. Given join nodes, a round of an all-core event meets at one."""
    rounds: dict[tuple[int, int], int] = {}
    ends: list[int] = []
    for number, record in enumerate(table.records):
        length = len(record.analysis.path)
        for position, sends in record.matched_sends.items():
            dest = number
            if position >= length:
                continue
            if len(sends) > 2 and join_nodes:
                key = id(sends[0][0]), sends[0][1]
                known = key in rounds
                dest = rounds[key] if known else rounds.setdefault(key, next(join_nodes))
                ends += dest, 0, number, position
                if known:
                    continue
                position = 0
            for trace, sent in sends:
                ends += table.numbers[trace.task, trace.core], sent, dest, position
    sources, sends_at, dests, taken = ints(ends).reshape(-1, 4).T
    return SyncEdges(
        at_steps(table, sources, sends_at), Points(dests, held(at_steps(table, dests, taken).thread), taken)
    )


@per_path
def _on_several_pipes(analysis: PathAnalysis) -> set[EventUse]:
    pipes = analysis.path.pipes
    return {use for use, positions in uses(analysis).items() if (pipes(positions) != pipes(positions[:1])).any()}


def _credits_seen(table: AccessTable, number: int, use: EventUse) -> Ints:
    """Rows of thread, position and count: where a pipe comes to know that more of the receives have passed."""
    analysis = table.records[number].analysis
    receives, steps = uses(analysis)[use], np.arange(len(analysis.path))
    threads, waiting = analysis.holds(steps), analysis.holds(receives)
    reached = behind(table, Points(np.full(len(steps), number), threads, steps))
    seen = np.sum([np.searchsorted(receives[waiting == c], reached[c], "right") for c in analysis.threads], axis=0)
    grows = joined(rows[np.diff(seen[rows], prepend=0) > 0] for _, rows in grouped(threads))
    return np.array([threads[grows], grows, seen[grows]]).T


def event_edges(table: AccessTable, join_nodes: count[int]) -> tuple[SyncEdges, list[Semaphore]]:
    """The edges that are sure, and semaphores for the rest.

    The k-th receive takes the k-th send only where each side keeps to one pipe. Else they may overtake each other.
    """
    if not any(map(_on_several_pipes, table.analyses)):
        return _taken(table, join_nodes), []
    sync_edges = _taken(table, None)
    sure = np.ones(len(sync_edges.source.record), bool)
    channels: dict[tuple[int, EventUse], dict[tuple[int, EventUse], None]] = defaultdict(dict)
    columns = np.array(
        [sync_edges.source.record, sync_edges.source.position, sync_edges.dest.record, sync_edges.dest.position]
    )
    for row, (sender, sent, receiver, taken) in enumerate(columns.T.tolist()):
        ours, theirs = table.records[sender].analysis, table.records[receiver].analysis
        if sent < len(ours.path):
            sending, receiving = (
                EventUse.of(ours.path.command(sent, Send)),
                EventUse.of(theirs.path.command(taken, Receive)),
            )
            if sending in _on_several_pipes(ours) or receiving in _on_several_pipes(theirs):
                sure[row] = False
                channels[sender, sending][receiver, receiving] = None
    semaphores = []
    seen = cache(partial(_credits_seen, table))
    for (sender, sending), receivers in channels.items():
        analysis = table.records[sender].analysis
        sends = uses(analysis)[sending]
        semaphore = Semaphore(
            Points(np.full(len(sends), sender), analysis.path.pipes(sends), sends),
            np.ones_like(sends),
            next(join_nodes),
        )
        for receiver, receiving in receivers:
            semaphore.waits += [
                (receiver, c, at, min(n, len(sends))) for c, at, n in seen(receiver, receiving).tolist()
            ]
        semaphores.append(semaphore)
    return sync_edges.select(sure), semaphores
