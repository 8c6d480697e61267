"""The edges that events between cores give."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from itertools import count

import numpy as np

from ptolab.ordering.access_table import AccessTable, Points
from ptolab.ordering.arrays import Ints, grouped, ints, joined
from ptolab.ordering.edges import held
from ptolab.ordering.event_uses import ALL_BLOCKS, BOTH_LANES, EventUse, uses
from ptolab.ordering.inter_core import SyncEdges, at_steps, behind
from ptolab.ordering.memo import memoized
from ptolab.ordering.path_analysis import PathAnalysis, TraceRecord
from ptolab.ordering.semaphores import Semaphores
from ptolab.trace import Command, Trace
from ptolab.trace.commands import Notify, Poll, Receive, Send

_WIDE_MODES = ALL_BLOCKS, BOTH_LANES  # in which the cores of several blocks can meet


def meets_other_blocks(command: Command) -> bool:
    return isinstance(command, Send) and command.mode in _WIDE_MODES


def _send(sender: Trace, position: int) -> Send:
    command = sender.table[sender.steps[position]]
    assert isinstance(command, Send)
    return command


def _taken(table: AccessTable, records: Ints, join_nodes: count[int] | None, in_block: bool = False) -> SyncEdges:
    """From each send to the receives that took it.

    Given join nodes, an all-core event meets at one. Its rounds stand there in order, at the positions of one sender.
    """
    nodes: dict[tuple[Trace, int], int] = {}  # by that sender, and the event's id
    rounds: dict[int, tuple[int, int]] = {}  # by the id of their credit
    senders: dict[Trace, int] = {}
    ends: list[int] = []
    for number in records.tolist():
        record = table.records[number]
        length = len(record.analysis.path)
        for position, sends in record.matched_sends.items():
            dest = number, position
            if id(sends) in rounds and position < length:
                ends += rounds[id(sends)] + dest
                continue
            if position >= length or (in_block and meets_other_blocks(_send(*sends[0]))):
                continue
            if len(sends) > 2 and join_nodes:
                event = sends[0][0], _send(*sends[0]).id
                if event not in nodes:
                    nodes[event] = next(join_nodes)
                rounds[id(sends)] = nodes[event], sends[0][1]
                ends += rounds[id(sends)] + dest
                dest = rounds[id(sends)]
            for trace, sent in sends:
                if trace not in senders:
                    senders[trace] = table.numbers[trace.task, trace.core]
                ends += senders[trace], sent, *dest
    sources, sends_at, dests, taken = ints(ends).reshape(-1, 4).T
    return SyncEdges(
        at_steps(table, sources, sends_at), Points(dests, held(at_steps(table, dests, taken).thread), taken)
    )


@memoized
def on_several_pipes(analysis: PathAnalysis) -> set[EventUse]:
    pipes = analysis.path.pipes
    return {use for use, positions in uses(analysis).items() if (pipes(positions) != pipes(positions[:1])).any()}


def _credits_seen(table: AccessTable, number: int, use: EventUse) -> tuple[Ints, Ints, Ints]:
    """Where a pipe comes to know that more of the receives have passed: the thread, the position and how many."""
    analysis = table.records[number].analysis
    receives, steps = uses(analysis)[use], np.arange(len(analysis.path))
    threads, waiting = analysis.holds(steps), analysis.holds(receives)
    reached = behind(table, Points(np.full(len(steps), number), threads, steps))
    seen = np.sum([np.searchsorted(receives[waiting == c], reached[c], "right") for c in analysis.threads], axis=0)
    grows = joined(rows[np.diff(seen[rows], prepend=0) > 0] for _, rows in grouped(threads))
    return threads[grows], grows, seen[grows]


def _is_regular(block: Sequence[TraceRecord]) -> bool:
    """Whether the paths alone decide which of the block's own sends each of its receives takes."""
    sends = [use for record in block for use in uses(record.analysis) if use.sends]
    shared_ids = {use.id for use in sends if use.mode in _WIDE_MODES}
    is_mixed = any(use.id in shared_ids for use in sends if use.mode not in _WIDE_MODES)
    return not is_mixed and all(record.whole and not on_several_pipes(record.analysis) for record in block)


def edges_within_blocks(table: AccessTable) -> tuple[SyncEdges, Ints]:
    """The edges between a cube core and its lanes, and for each record the one that stands in for it in those.

    Regular blocks on the same paths have the same edges, so only the first of them gets any.
    """
    stand_in, firsts = np.arange(len(table.records)), []
    for blocks in table.alike_blocks(table.having(Receive)):
        if _is_regular([table.records[number] for number in blocks[0]]):
            stand_in[blocks] = blocks[0]
            firsts.append(blocks[0])
    return _taken(table, joined(firsts), None, in_block=True), stand_in


def open_records(table: AccessTable) -> Ints:
    """The records that receive in the tasks of which `edges_within_blocks` does not tell the whole order."""
    unusual = [
        table.records_where(
            lambda analysis: analysis.path.has(Notify, Poll) or analysis.path.mask(meets_other_blocks).any()
        )
    ]
    receiving = table.having(Receive)
    for blocks in table.alike_blocks(receiving):
        if not _is_regular([table.records[number] for number in blocks[0]]):
            unusual.append(blocks[:, 0])
    return receiving[np.isin(table.task[receiving], table.task[joined(unusual)])]


def event_edges(table: AccessTable, records: Ints, join_nodes: count[int]) -> tuple[SyncEdges, list[Semaphores]]:
    """For the receives of these records: the edges that are sure, and semaphores for the rest.

    The k-th receive takes the k-th send only where each side keeps to one pipe. Else they may overtake each other.
    """
    if not any(map(on_several_pipes, table.analyses)):
        return _taken(table, records, join_nodes), []
    sync_edges = _taken(table, records, None)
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
            if sending in on_several_pipes(ours) or receiving in on_several_pipes(theirs):
                sure[row] = False
                channels[sender, sending][receiver, receiving] = None
    seen = cache(partial(_credits_seen, table))
    sent_by, waiting = [], []
    for counter, ((sender, sending), receivers) in enumerate(channels.items()):
        analysis = table.records[sender].analysis
        sends = uses(analysis)[sending]
        sent_by.append(np.broadcast_arrays(sender, analysis.path.pipes(sends), sends, counter))
        for receiver, receiving in receivers:
            thread, position, credits = seen(receiver, receiving)
            waiting.append(np.broadcast_arrays(receiver, thread, position, counter, np.minimum(credits, len(sends))))
    *signals, counters = (joined(part[field] for part in sent_by) for field in range(4))
    *waits, awaited, needs = (joined(part[field] for part in waiting) for field in range(5))
    semaphores = Semaphores(Points(*signals), counters, np.ones_like(counters), Points(*waits), awaited, needs)
    return sync_edges.select(sure), [semaphores]
