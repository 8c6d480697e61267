"""The edges that events between cores give."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, partial
from itertools import count
from typing import NamedTuple

import numpy as np

from ptolab.ordering.access_table import AccessTable, Points
from ptolab.ordering.arrays import Ints, distinct, grouped, ints, joined
from ptolab.ordering.edges import held
from ptolab.ordering.event_uses import EventUse, uses
from ptolab.ordering.inter_core import SyncEdges, at_steps, behind
from ptolab.ordering.memo import memoized
from ptolab.ordering.path_analysis import PathAnalysis, TraceRecord
from ptolab.ordering.semaphores import Semaphore
from ptolab.trace import Command, Trace
from ptolab.trace.commands import Notify, Poll, Receive, Send


class Events(NamedTuple):
    """A task is *closed* if no block of it signals another, and the paths alone decide which sends the receives take.

    Blocks of closed tasks on the same paths have the same order, so the first stands in for all.
    """

    stand_in: Ints  # for each record
    within_blocks: SyncEdges  # of the blocks of closed tasks that stand in for themselves
    between_blocks: SyncEdges  # of all other tasks
    semaphores: list[Semaphore]  # in place of the edges that are not sure


def meets_other_blocks(command: Command) -> bool:
    return isinstance(command, Send) and command.mode in (0, 1)


def _taken(table: AccessTable, records: Iterable[int], join_nodes: count[int] | None) -> SyncEdges:
    """From each send to the receives that took it. Given join nodes, a round of an all-core event meets at one."""
    rounds: dict[int, int] = {}  # by the id of their credit
    senders: dict[Trace, int] = {}
    ends: list[int] = []
    for number in records:
        record = table.records[number]
        length = len(record.analysis.path)
        for position, sends in record.matched_sends.items():
            dest = number
            if position >= length:
                continue
            if len(sends) > 2 and join_nodes:
                known = id(sends) in rounds
                dest = rounds[id(sends)] if known else rounds.setdefault(id(sends), next(join_nodes))
                ends += dest, 0, number, position
                if known:
                    continue
                position = 0
            for trace, sent in sends:
                if trace not in senders:
                    senders[trace] = table.numbers[trace.task, trace.core]
                ends += senders[trace], sent, dest, position
    sources, sends_at, dests, taken = ints(ends).reshape(-1, 4).T
    return SyncEdges(
        at_steps(table, sources, sends_at), Points(dests, held(at_steps(table, dests, taken).thread), taken)
    )


@memoized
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


def _is_open(record: TraceRecord) -> bool:
    path = record.analysis.path
    is_signalled = path.has(Notify, Poll) or path.mask(meets_other_blocks).any()
    return bool(is_signalled or _on_several_pipes(record.analysis) or not record.whole)


def event_edges(table: AccessTable, join_nodes: count[int]) -> Events:
    stand_in, closed, others = np.arange(len(table.records)), [], []
    groups = table.alike_blocks(table.having(Send, Receive))
    open_tasks = [table.task[b[:, 0]] for b in groups if any(_is_open(table.records[number]) for number in b[0])]
    is_open = np.isin(table.task, joined(open_tasks))
    for blocks in groups:
        others.append(blocks[is_open[blocks[:, 0]]].ravel())
        alike = blocks[~is_open[blocks[:, 0]]]
        stand_in[alike] = alike[:1]
        closed.append(alike[:1].ravel())
    within_blocks, records = _taken(table, joined(closed).tolist(), None), np.sort(joined(others))
    if not any(_on_several_pipes(table.analyses[number]) for number in distinct(table.analysis[records])):
        return Events(stand_in, within_blocks, _taken(table, records.tolist(), join_nodes), [])
    return Events(stand_in, within_blocks, *_sure_edges(table, _taken(table, records.tolist(), None), join_nodes))


def _sure_edges(table: AccessTable, sync_edges: SyncEdges, join_nodes: count[int]) -> tuple[SyncEdges, list[Semaphore]]:
    """The edges that are sure, and semaphores for the rest.

    The k-th receive takes the k-th send only where each side keeps to one pipe. Else they may overtake each other.
    """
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
