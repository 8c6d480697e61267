"""Advises on a protocol: what would repair it, and which of its barriers do nothing."""

from typing import NamedTuple

from ptolab.protocols.explorer import DEFAULT_LIMIT, Exploration, Explorer
from ptolab.protocols.language import Protocol
from ptolab.protocols.models import Model, models_named
from ptolab.protocols.ops import CodePosition, Edits, OpKind, RepairEdit
from ptolab.protocols.repair import NoRepair, smallest_repair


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
        added = smallest_repair(explorer, model)
    except NoRepair as reason:
        return Advice(None, str(reason), _judge(explorer, model, frozenset()))
    return Advice(tuple(sorted(added, key=_place)), "", _judge(explorer, model, added))


def _place(edit: RepairEdit) -> tuple[CodePosition, bool, str]:
    return edit.site, not edit.before, edit.kind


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
