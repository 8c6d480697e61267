"""Finds the fewest cache operations and barriers that repair a protocol, and the existing barriers that do nothing."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from ptolab.protocols.explorer import DEFAULT_LIMIT, Exploration, Explorer
from ptolab.protocols.language import Protocol
from ptolab.protocols.models import BARRIER_BITS, SC, Model, models_named
from ptolab.protocols.ops import DCCI, DCCI_ON_MISS, LOADS, STORES, CodePosition, Edits, OpKind, RepairEdit
from ptolab.protocols.trace import Counterexample

MAX_CANDIDATES = 200_000  # sets of edits considered for one repair


class Existing(NamedTuple):
    """A barrier in the source, judged with the repair in place.

    `use` is "needed"; "idle" if it can go, together with all other idle ones; "covered" if it can go only while an idle
    one stays; or "unknown" if a search was incomplete.
    """

    kind: str
    site: CodePosition
    use: str


class Advice(NamedTuple):
    repair: tuple[RepairEdit, ...] | None  # empty if none is needed
    why_not: str  # the reason, if `repair` is None
    existing: tuple[Existing, ...]


def advise(protocol: Protocol, model: str = "armv8", *, limit: int = DEFAULT_LIMIT) -> Advice:
    """Which cache operations and barriers `protocol` lacks under `model`, and which of its barriers do nothing."""
    return advise_with(Explorer(protocol, limit), models_named([model])[0])


def advise_with(explorer: Explorer, model: Model) -> Advice:
    try:
        added = _repair(explorer, model)
    except _NoRepair as reason:
        return Advice(None, str(reason), _judge(explorer, model, frozenset()))
    return Advice(tuple(sorted(added, key=_place)), "", _judge(explorer, model, added))


class _NoRepair(Exception):
    pass


def _repair(explorer: Explorer, model: Model) -> frozenset[RepairEdit]:
    """Cache operations mend what fails with no reordering, and barriers then mend the rest."""
    flushes: frozenset[RepairEdit] = frozenset()
    if explorer.run(SC, Edits()).violations:
        # A line may be evicted at any time, so a `dcci` only rules executions out. If all do not help, none does.
        for violation in explorer.run(SC, Edits(_every_dcci(explorer))).violations:
            caches = ", whatever dcci is added" if explorer.unfolding.protocol.cached else ""
            raise _NoRepair(f"none, as this happens with no reordering{caches}: {violation.message}")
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
                raise _NoRepair(f"none, as this happens with no reordering: {violation.message}")
            demands.append(demand)
        size = len(added)
        while not (found := list(_hitting_sets(_undominated(demands), frozenset(), size, budget))):
            size += 1
        added = min(found, key=lambda edits: sorted(map(_cost, edits), reverse=True))
    if result.incomplete:
        raise _NoRepair(f"unknown: {result.incomplete}")
    return added


def _place(edit: RepairEdit) -> tuple[CodePosition, bool, str]:
    return edit.site, not edit.before, edit.kind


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
        raise _NoRepair(f"unknown: none found among {MAX_CANDIDATES} sets of up to {size} edits")
    unmet = [demand for demand in demands if not demand & chosen]
    if not unmet:
        yield chosen
    elif len(chosen) < size:
        for edit in min(unmet, key=len):
            yield from _hitting_sets(unmet, chosen | {edit}, size, budget)


def _judge(explorer: Explorer, model: Model, added: frozenset[RepairEdit]) -> tuple[Existing, ...]:
    """A barrier does nothing if, without it, the violations and the outcomes are the same."""
    base = explorer.run(model, Edits(added))

    def without(sites: frozenset[CodePosition], otherwise: str) -> str:
        result = explorer.run(model, Edits(added, sites))
        return "unknown" if result.incomplete else "idle" if _behaviour(result) == _behaviour(base) else otherwise

    idle: frozenset[CodePosition] = frozenset()
    judged = []
    # Weak barriers first: one next to a full barrier is the one that does nothing.
    for site, kind in sorted(_written(explorer).items(), key=lambda item: (item[1] == "full", item[0])):
        use = "unknown" if base.incomplete else without(idle | {site}, "needed")
        if use == "idle":
            idle |= {site}
        elif use == "needed" and idle and without(frozenset({site}), "needed") == "idle":
            use = "covered"
        judged.append(Existing(kind, site, use))
    return tuple(sorted(judged, key=lambda existing: existing.site))


def _behaviour(result: Exploration) -> tuple[set[CodePosition | None], set[tuple[object, ...]]]:
    outcomes = {tuple(outcome.values()) for outcome in result.outcomes}
    return {violation.key for violation in result.violations}, outcomes


def _written(explorer: Explorer) -> dict[CodePosition, str]:
    ops = (op for thread in explorer.unfolding.tops for op in explorer.unfolding.ops(thread))
    return {op.site: op.value for op in ops if op.kind is OpKind.BARRIER}
