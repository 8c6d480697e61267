"""Loads that bypass L2, of bytes that their own kernel has stored through it.

The two routes are not coherent. PyPTO's description of its cache policies makes it the author's promise that nothing
writes those bytes while the kernel runs.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ptolab.checks.facts import side_of
from ptolab.checks.races_shared import Pairs, representatives
from ptolab.findings import Problem
from ptolab.findings.cache import BypassedStore
from ptolab.ordering.access_boxes import Field
from ptolab.ordering.conflicts import exact_cells
from ptolab.ordering.happens_before import HappensBefore
from ptolab.trace import BUFFER_BITS


def bypassed_stores(happens_before: HappensBefore) -> Iterator[Problem]:
    table = happens_before.table
    if not table.fields[Field.BYPASSES_L2].any():
        return
    rows = table.rows
    group = table.task[rows.record] << 24 | rows.start >> BUFFER_BITS
    loads, stores = table.flag(Field.BYPASSES_L2, rows), table.flag(Field.WRITES, rows)
    kept = (loads | stores) & np.isin(group, np.intersect1d(group[loads], group[stores]))
    kept &= rows.start >> BUFFER_BITS > 0  # where refused accesses lie
    if not kept.any():
        return
    rows, group = rows.select(kept), np.unique(group[kept], return_inverse=True)[1]
    order = happens_before.by_time(rows)
    rows, is_store = rows.select(order), stores[kept][order]
    missed = np.full(len(order), len(order))  # for each load, the first store to its bytes
    for row, cell in exact_cells(table, rows, group[order]):
        first = np.full(int(cell.max(initial=0)) + 1, len(order))
        np.minimum.at(first, cell[is_store[row]], row[is_store[row]])
        np.minimum.at(missed, row, first[cell])
    stale = np.flatnonzero(~is_store & (missed < np.arange(len(order))))
    if len(stale):
        shown, counts = representatives(table, Pairs(rows.select(stale), rows.select(missed[stale])))
        for index, count in enumerate(counts):
            load, store = (side_of(table, side, index) for side in shown)
            places, accesses = (load.location, store.location), (load.fact, store.fact)
            yield BypassedStore(kind="stale-cache", places=places, accesses=accesses, count=count)
