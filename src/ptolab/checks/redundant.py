"""Notes on flags and barriers that ordered nothing: without them, every conflict of the run would still be ordered."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ptolab.checks.facts import by_sites
from ptolab.checks.races_local import hazards, unordered
from ptolab.checks.races_shared import Pairs
from ptolab.findings import Problem
from ptolab.findings.sync import RedundantSync
from ptolab.ordering.access_table import AccessTable
from ptolab.ordering.arrays import Ints
from ptolab.ordering.auto_sync import local_edges
from ptolab.ordering.edges import ISSUE, flags
from ptolab.ordering.path_analysis import PathAnalysis
from ptolab.ordering.vector_clocks import NEVER, CoreOrder
from ptolab.target import Pipe, Target
from ptolab.trace import Command, Site
from ptolab.trace import commands as c


def _is_written_sync(command: Command) -> bool:
    return isinstance(command, c.WaitFlag | c.Barrier) and not command.internal


class _SyncEffects:
    """What the sync of one path achieves."""

    def __init__(self, analysis: PathAnalysis, pairs: list[Ints], managed: bool, target: Target, strict: bool) -> None:
        self.analysis, self.pairs, self.managed, self.target, self.strict = analysis, pairs, managed, target, strict
        self.edges = local_edges(analysis.path)
        self.hazards = hazards(analysis, target, strict)
        self.achieved = list(self._achieved(analysis.order))

    def _achieved(self, order: CoreOrder) -> Iterator[Ints]:
        """All work counts for a signal, since another core may rely on any of it."""
        analysis, path = self.analysis, self.analysis.path
        yield unordered(analysis, order, self.hazards, self.target, self.strict).later
        yield np.flatnonzero(order.precedes(*self.pairs))
        work, waits = path.of(c.Work, c.AsyncCopy), path.of(c.Receive)
        signals = path.of(c.Send, c.Notify, c.Dsb)
        senders = path.pipes(signals)
        if self.managed:  # the end of a task is a signal to its successors
            senders, signals = np.append(senders, ISSUE), np.append(signals, NEVER)
        threads = analysis.threads[:-1]
        sent = order.passed(threads, senders, signals)
        for thread, told, heard in zip(threads, sent, order.passed(threads, analysis.holds(work), work), strict=True):
            yield np.searchsorted(work[path.pipes(work) == thread], told, "right")
            yield np.searchsorted(waits[analysis.holds(waits) == thread], heard, "right")

    def hold_without(self, sites: set[int]) -> bool:
        dropped = self.analysis.path.column(
            lambda command: _is_written_sync(command) and id(command.site) in sites, self.edges.since
        )
        order = CoreOrder(self.edges.select(dropped == 0))
        return all(map(np.array_equal, self._achieved(order), self.achieved))


def _units(analyses: Sequence[PathAnalysis]) -> list[list[Site]]:
    """The sync that can only be taken out together: a barrier, or all the sets and waits that meet."""
    units: dict[int, dict[int, Site]] = {}
    for path in (analysis.path for analysis in analyses):
        last_work = path.of(c.Work).max(initial=-1)
        for index, command in enumerate(path.commands):
            closes = command.pipe is Pipe.ALL and path.firsts[index] > last_work  # it makes the function safe as a task
            if isinstance(command, c.Barrier) and _is_written_sync(command) and not closes:
                units.setdefault(id(command.site), {id(command.site): command.site})
        for sets, waits in flags(path):
            count = min(len(sets), len(waits))
            for row in (rows[0] for rows in by_sites(path, sets[:count], waits[:count])):
                if _is_written_sync(path[waits[row]]):
                    unit: dict[int, Site] = {}
                    for site in (path[sets[row]].site, path[waits[row]].site):
                        unit |= units.get(id(site), {id(site): site})
                    units |= dict.fromkeys(unit, unit)
    distinct = {id(unit): sorted(unit.values(), key=lambda site: site.location.line) for unit in units.values()}
    return sorted(distinct.values(), key=lambda unit: -unit[0].location.line)


def redundant_sync(table: AccessTable, ordered: Pairs, strict: bool) -> Iterator[Problem]:
    """Each is judged without those noted before it, so all of them can go together."""
    own = ordered.select(ordered.first.record == ordered.second.record)
    managed = {record.analysis for record in table.records if record.task.managed}
    effects: dict[int, list[_SyncEffects]] = defaultdict(list)
    for number, analysis in enumerate(table.analyses):
        if sites := {id(command.site) for command in analysis.path.commands if _is_written_sync(command)}:
            first, second = own.select(table.analysis[own.first.record] == number)
            pairs = [*table.ends(first)[1:], *table.begins(second)[1:]]
            effect = _SyncEffects(analysis, pairs, analysis in managed, table.target, strict)
            for site in sites:
                effects[site].append(effect)
    gone: set[int] = set()
    for unit in _units(table.analyses):
        sites = set(map(id, unit))
        if all(effect.hold_without(gone | sites) for effect in {effect for site in sites for effect in effects[site]}):
            gone |= sites
            yield RedundantSync(kind="redundant-sync", severity="note", places=tuple(site.location for site in unit))
