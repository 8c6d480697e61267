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


def _taken(log: AccessTable, hubs: count[int] | None) -> SyncEdges:
    """From each SEND to the RECEIVEs that took it. Given hubs, a round of an all-core event meets at one."""
    rounds: dict[tuple[int, int], int] = {}
    ends: list[int] = []
    for number, record in enumerate(log.records):
        length = len(record.route.path)
        for position, sends in record.links.items():
            dest = number
            if position >= length:
                continue
            if len(sends) > 2 and hubs:
                key = id(sends[0][0]), sends[0][1]
                known = key in rounds
                dest = rounds[key] if known else rounds.setdefault(key, next(hubs))
                ends += dest, 0, number, position
                if known:
                    continue
                position = 0
            for trace, sent in sends:
                ends += log.numbers[trace.task, trace.core], sent, dest, position
    sources, sends_at, dests, taken = ints(ends).reshape(-1, 4).T
    return SyncEdges(at_steps(log, sources, sends_at), Points(dests, held(at_steps(log, dests, taken).chain), taken))


@per_path
def _on_several_pipes(route: PathAnalysis) -> set[EventUse]:
    pipes = route.path.pipes
    return {use for use, positions in uses(route).items() if (pipes(positions) != pipes(positions[:1])).any()}


def _credits_seen(log: AccessTable, number: int, use: EventUse) -> Ints:
    """Rows of chain, position and count: where a pipe comes to know that more of the receives have passed."""
    route = log.records[number].route
    receives, steps = uses(route)[use], np.arange(len(route.path))
    chains, waiting = route.holds(steps), route.holds(receives)
    reached = behind(log, Points(np.full(len(steps), number), chains, steps))
    seen = np.sum([np.searchsorted(receives[waiting == c], reached[c], "right") for c in route.chains], axis=0)
    grows = joined(rows[np.diff(seen[rows], prepend=0) > 0] for _, rows in grouped(chains))
    return np.array([chains[grows], grows, seen[grows]]).T


def event_links(log: AccessTable, hubs: count[int]) -> tuple[SyncEdges, list[Semaphore]]:
    """The edges that are sure, and tallies for the rest.

    The k-th receive takes the k-th send only where each side keeps to one pipe. Else they may overtake each other.
    """
    if not any(map(_on_several_pipes, log.routes)):
        return _taken(log, hubs), []
    links = _taken(log, None)
    sure = np.ones(len(links.source.record), bool)
    channels: dict[tuple[int, EventUse], dict[tuple[int, EventUse], None]] = defaultdict(dict)
    columns = np.array([links.source.record, links.source.position, links.dest.record, links.dest.position])
    for row, (sender, sent, receiver, taken) in enumerate(columns.T.tolist()):
        ours, theirs = log.records[sender].route, log.records[receiver].route
        if sent < len(ours.path):
            sending, receiving = (
                EventUse.of(ours.path.command(sent, Send)),
                EventUse.of(theirs.path.command(taken, Receive)),
            )
            if sending in _on_several_pipes(ours) or receiving in _on_several_pipes(theirs):
                sure[row] = False
                channels[sender, sending][receiver, receiving] = None
    tallies = []
    seen = cache(partial(_credits_seen, log))
    for (sender, sending), receivers in channels.items():
        route = log.records[sender].route
        sends = uses(route)[sending]
        tally = Semaphore(
            Points(np.full(len(sends), sender), route.path.pipes(sends), sends), np.ones_like(sends), next(hubs)
        )
        for receiver, receiving in receivers:
            tally.waits += [(receiver, c, at, min(n, len(sends))) for c, at, n in seen(receiver, receiving).tolist()]
        tallies.append(tally)
    return links.select(sure), tallies
