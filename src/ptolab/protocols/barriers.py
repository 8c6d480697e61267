"""Finds a smallest set of barriers that repairs a protocol, and the existing barriers that do nothing."""

from collections.abc import Iterator
from typing import NamedTuple

from ptolab.protocols.explorer import DEFAULT_LIMIT, Exploration, Explorer
from ptolab.protocols.language import Protocol
from ptolab.protocols.models import BARRIER_BITS, Model, models_named
from ptolab.protocols.ops import BarrierEdit, CodePosition, Edits, OpKind
from ptolab.protocols.trace import Counterexample

MAX_CANDIDATES = 200_000  # sets of barriers considered for one repair


class Existing(NamedTuple):
    """A barrier in the source, judged with the repair in place.

    `use` is "needed"; "idle" if it can go, together with all other idle ones; "covered" if it can go only while an idle
    one stays; or "unknown" if a search was incomplete.
    """

    kind: str
    site: CodePosition
    use: str


class Advice(NamedTuple):
    repair: tuple[BarrierEdit, ...] | None  # empty if none is needed
    why_not: str  # the reason, if `repair` is None
    existing: tuple[Existing, ...]


def advise(protocol: Protocol, model: str = "armv8", *, limit: int = DEFAULT_LIMIT) -> Advice:
    """Which barriers `protocol` lacks under `model`, and which of its barriers do nothing."""
    return advise_with(Explorer(protocol, limit), models_named([model])[0])


def advise_with(explorer: Explorer, model: Model) -> Advice:
    try:
        added = _repair(explorer, model)
    except _NoRepair as reason:
        return Advice(None, str(reason), _judge(explorer, model, frozenset()))
    return Advice(tuple(sorted(added, key=lambda barrier: barrier.site)), "", _judge(explorer, model, added))


class _NoRepair(Exception):
    pass


def _repair(explorer: Explorer, model: Model) -> frozenset[BarrierEdit]:
    """Any repair must break every counterexample, so try the smallest set that breaks all those seen so far."""
    demands: list[frozenset[BarrierEdit]] = []
    added: frozenset[BarrierEdit] = frozenset()
    budget = iter(range(MAX_CANDIDATES))
    while (result := explorer.run(model, Edits(added))).violations:
        for violation in result.violations:
            demand = _breakers(violation.trace, model) - added
            if not demand:
                raise _NoRepair(f"none, as this happens with no reordering: {violation.message}")
            demands.append(demand)
        size = len(added)
        while not (found := list(_hitting_sets(_undominated(demands), frozenset(), size, budget))):
            size += 1
        added = min(found, key=lambda barriers: sorted(map(_cost, barriers), reverse=True))
    if result.incomplete:
        raise _NoRepair(f"unknown: {result.incomplete}")
    return added


def _cost(barrier: BarrierEdit) -> tuple[bool, bool, CodePosition, int]:
    """Weak barriers are preferred to full ones; the rest only makes the choice repeatable."""
    return barrier.kind == "full", barrier.before, barrier.site, BARRIER_BITS[barrier.kind]


def _breakers(trace: Counterexample, model: Model) -> frozenset[BarrierEdit]:
    """Every barrier that forbids one of the trace's reorderings."""
    breakers: set[BarrierEdit] = set()
    for stretch in trace.reorderings:
        for kind, bit in BARRIER_BITS.items():
            if model.orders(stretch[0], stretch[-1].kind, bit):
                breakers.update(BarrierEdit(kind, False, op.site) for op in stretch[:-1])
                breakers.update(BarrierEdit(kind, True, op.site) for op in stretch[1:])
    return frozenset(breakers)


def _undominated(demands: list[frozenset[BarrierEdit]]) -> list[frozenset[BarrierEdit]]:
    """The demands without the barriers for which a cheaper one does at least as much."""
    kept: dict[BarrierEdit, set[int]] = {}
    for barrier in sorted(frozenset().union(*demands), key=_cost):
        meets = {index for index, demand in enumerate(demands) if barrier in demand}
        if not any(meets <= other for other in kept.values()):
            kept[barrier] = meets
    return [demand.intersection(kept) for demand in demands]


def _hitting_sets(
    demands: list[frozenset[BarrierEdit]], chosen: frozenset[BarrierEdit], size: int, budget: Iterator[int]
) -> Iterator[frozenset[BarrierEdit]]:
    if next(budget, None) is None:
        raise _NoRepair(f"unknown: none found among {MAX_CANDIDATES} sets of up to {size} barriers")
    unmet = [demand for demand in demands if not demand & chosen]
    if not unmet:
        yield chosen
    elif len(chosen) < size:
        for barrier in min(unmet, key=len):
            yield from _hitting_sets(unmet, chosen | {barrier}, size, budget)


def _judge(explorer: Explorer, model: Model, added: frozenset[BarrierEdit]) -> tuple[Existing, ...]:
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
    stack = [branch for top in explorer.unfolding.tops.values() for branch in top.values()]
    barriers = {}
    while stack:
        branch = stack.pop()
        stack.extend(branch.children.values())
        if branch.op.kind is OpKind.BARRIER:
            barriers[branch.op.site] = branch.op.value
    return barriers
