"""What the timeline needs to know about a path. Every block that took the path shares it."""

from __future__ import annotations

from collections import defaultdict
from functools import cache

import numpy as np

from ptolab.ordering.arrays import Ints, grouped, ints
from ptolab.ordering.auto_sync import local_edges
from ptolab.ordering.edges import flags
from ptolab.ordering.interlocks import interlocked
from ptolab.ordering.path import Path
from ptolab.target import QUEUES, CoreKind, Pipe, Target
from ptolab.timeline.command_costs import CostModel, Workload, workload
from ptolab.trace import Command
from ptolab.trace import commands as c

# A track is a pipe, or the DMA engine of the asynchronous copies.
TRACKS = (*(pipe.name for pipe in QUEUES), "DMA")
DMA = len(TRACKS) - 1
WORKING = (c.Work, c.AsyncCopy, c.Notify)
FROM_AFAR = (c.Receive, c.Poll)
_MARKS = (c.LoopStart, c.Iteration)


def track_of(command: Command) -> int:
    return DMA if isinstance(command, c.AsyncCopy) else int(Pipe.S if command.pipe is Pipe.ALL else command.pipe)


def _needs_no_sync(target: Target, earlier: Command, later: Command) -> bool:
    """Of two conflicting ops on one pipe: whether ptoas lets the second follow the first at full speed."""
    if not isinstance(later, c.Work) or earlier.pipe is not later.pipe:
        return False
    return target.orders_itself(later.pipe) or interlocked(earlier, later, target, strict=False)


class PathTiming:
    """
    work    what all its steps move and compute
    loaded  for each command, the bytes that all its issues read from global memory
    issued  the positions of the steps that take time, which are all but the marks of loops
    queues  those of each track
    needs   for a position, those that must have ended first, along with all before them on their tracks
    room    for a position, the one that has to leave the track's full queue before it can enter; or -1
    unset   the waits for a flag that have no set
    waiting all the positions that may have to wait for something
    """

    def __init__(self, path: Path, kind: CoreKind, cost_model: CostModel) -> None:
        self.path = path
        self.kind = kind
        issues = np.bincount(path.command_index, minlength=len(path.commands))
        each = np.array([workload(command) for command in path.commands], np.int64).reshape(-1, len(Workload._fields))
        self.loaded: Ints = issues * each[:, 0]
        self.work = Workload(*(issues @ each).tolist())
        self.track: Ints = ints(map(track_of, path.commands))[path.command_index]
        self.issued = path.where(lambda command: not isinstance(command, _MARKS))
        self.queues = {track: self.issued[rows] for track, rows in grouped(self.track[self.issued])}
        self.unset = {wait for sets, waits in flags(path) for wait in waits[len(sets) :].tolist()}
        self.needs = self._needs(cost_model.target)
        self.waiting = {*self.needs, *self.unset, *path.of(*FROM_AFAR).tolist()}
        self.room = np.full(len(path), -1)
        for pipe, depth in cost_model.target.queue_depths[kind].items():
            if pipe in self.queues:
                self.room[self.queues[pipe][depth:]] = self.queues[pipe][:-depth]

    def _needs(self, target: Target) -> dict[int, list[int]]:
        path = self.path
        edges = local_edges(path)
        awaits = path.of(c.AwaitCopies)
        source = np.concatenate([edges.source, np.full(len(awaits), DMA)])
        later = np.concatenate([edges.since, awaits])
        upto = np.concatenate([edges.upto - (edges.upto == edges.since), awaits])
        indices = path.command_index.tolist()

        @cache
        def is_free(first: int, second: int) -> bool:
            return _needs_no_sync(target, path.commands[first], path.commands[second])

        needs: dict[int, list[int]] = defaultdict(list)
        for track, rows in grouped(source):
            queue = self.queues.get(track, self.issued[:0])
            last = np.searchsorted(queue, upto[rows], "right") - 1
            latest: dict[int, int] = {}  # on one track, the last that a step needs stands for the others
            for first, second in zip(queue[last[last >= 0]].tolist(), later[rows][last >= 0].tolist(), strict=True):
                if first > latest.get(second, -1) and not is_free(indices[first], indices[second]):
                    latest[second] = first
            for second, first in latest.items():
                needs[second].append(first)
        return dict(needs)
