"""Finds the fewest cache operations and barriers that repair a protocol."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

from ptolab.protocols.explorer import Explorer
from ptolab.protocols.models import BARRIER_BITS, SC, Model
from ptolab.protocols.ops import DCCI, DCCI_ON_MISS, LOADS, STORES, CodePosition, Edits, RepairEdit
from ptolab.protocols.trace import Counterexample

MAX_CANDIDATES = 200_000  # sets of edits considered for one repair


class NoRepair(Exception):
    """Its text says why there is none, or why that is not known."""


def smallest_repair(explorer: Explorer, model: Model) -> frozenset[RepairEdit]:
    """Cache operations mend what fails with no reordering, and barriers then mend the rest."""
    flushes: frozenset[RepairEdit] = frozenset()
    if explorer.run(SC, Edits()).violations:
        # A line may be evicted at any time, so a `dcci` only rules executions out. If all do not help, none does.
        for violation in explorer.run(SC, Edits(_every_dcci(explorer))).violations:
            caches = ", whatever dcci is added" if explorer.unfolding.protocol.cached else ""
            raise NoRepair(f"none, as this happens with no reordering{caches}: {violation.message}")
        flushes = _smallest(explorer, SC, frozenset(), lambda trace: trace.cache_operations)
    return flushes | _smallest(explorer, model, flushes, partial(_breakers, model=model))


def _smallest(
    explorer: Explorer,
    model: Model,
    given: frozenset[RepairEdit],
    breakers: Callable[[Counterexample], frozenset[RepairEdit]],
) -> frozenset[RepairEdit]:
    """Any repair must break every counterexample, so try the smallest set that breaks all those seen so far."""
    demands: list[frozenset[RepairEdit]] = []
    added: frozenset[RepairEdit] = frozenset()
    budget = iter(range(MAX_CANDIDATES))
    while (result := explorer.run(model, Edits(given | added))).violations:
        for violation in result.violations:
            demand = breakers(violation.trace) - added
            if not demand:
                raise NoRepair(f"none, as this happens with no reordering: {violation.message}")
            demands.append(demand)
        size = len(added)
        while not (found := list(_hitting_sets(_undominated(demands), frozenset(), size, budget))):
            size += 1
        added = min(found, key=lambda edits: sorted(map(_cost, edits), reverse=True))
    if result.incomplete:
        raise NoRepair(f"unknown: {result.incomplete}")
    return added


def _cost(edit: RepairEdit) -> tuple[bool, bool, CodePosition, int]:
    """Weak barriers are preferred to full ones; the rest only makes the choice repeatable."""
    return edit.kind == "full", edit.before, edit.site, BARRIER_BITS.get(edit.kind, 0)


def _every_dcci(explorer: Explorer) -> frozenset[RepairEdit]:
    ops = [op for thread in explorer.unfolding.protocol.cached for op in explorer.unfolding.ops(thread)]
    return frozenset(
        [RepairEdit(DCCI, True, op.site) for op in ops if op.kind in LOADS | STORES]
        + [RepairEdit(DCCI, False, op.site) for op in ops if op.kind in STORES]
        + [RepairEdit(DCCI_ON_MISS, False, op.site) for op in ops if op.waits and not op.atomic]
    )


def _breakers(trace: Counterexample, model: Model) -> frozenset[RepairEdit]:
    """Every barrier that forbids one of the trace's reorderings."""
    breakers: set[RepairEdit] = set()
    for stretch in trace.reorderings:
        kinds = [kind for kind, bit in BARRIER_BITS.items() if model.orders(stretch[0], stretch[-1].kind, bit)]
        for earlier, later in pairwise(stretch):
            if not later.ends_update:
                breakers.update(RepairEdit(kind, False, earlier.site) for kind in kinds)
                breakers.update(RepairEdit(kind, True, later.site) for kind in kinds)
    return frozenset(breakers)


def _undominated(demands: list[frozenset[RepairEdit]]) -> list[frozenset[RepairEdit]]:
    """The demands without the edits for which a cheaper one does at least as much."""
    kept: dict[RepairEdit, set[int]] = {}
    for edit in sorted(frozenset().union(*demands), key=_cost):
        meets = {index for index, demand in enumerate(demands) if edit in demand}
        if not any(meets <= other for other in kept.values()):
            kept[edit] = meets
    return [demand.intersection(kept) for demand in demands]


def _hitting_sets(
    demands: list[frozenset[RepairEdit]], chosen: frozenset[RepairEdit], size: int, budget: Iterator[int]
) -> Iterator[frozenset[RepairEdit]]:
    if next(budget, None) is None:
        raise NoRepair(f"unknown: none found among {MAX_CANDIDATES} sets of up to {size} edits")
    unmet = [demand for demand in demands if not demand & chosen]
    if not unmet:
        yield chosen
    elif len(chosen) < size:
        for edit in min(unmet, key=len):
            yield from _hitting_sets(unmet, chosen | {edit}, size, budget)
