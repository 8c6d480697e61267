"""Words for results that are wrong or not finite."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

from ptolab.diagnostics import Location
from ptolab.findings import StepFact
from ptolab.findings.values import Mismatch, NotFinite, ValueOrigin, WrongStores, WrongValue, ranges_of
from ptolab.report.wording.languages import Language
from ptolab.report.wording.phrases import Words, at, op_name, plural, spelled_ranges

_STORES = 2  # how many ops are named

_ADVICE = {
    "nan": "keep its operands where the op is defined, with a clamp or a small constant",
    "infinity": "keep its operand away from zero, with a clamp or a small constant",
    "overflow": "scale its operands down, or compute in a wider type if there is one",
    "saturation": "scale the values into the range of the new type first",
}


def _what_arises(origin: ValueOrigin) -> str:
    return {
        "nan": "makes a NaN",
        "infinity": "makes an infinity",
        "overflow": f"overflows {origin.element}",
        "saturation": f"saturates {origin.element}",
    }[origin.anomaly]


def _example(origin: ValueOrigin) -> str:
    made_from = f" from {' and '.join(f'{operand:g}' for operand in origin.operands)}" if origin.operands else ""
    return f"element {list(origin.index)} of its result is {origin.result:g}{made_from}"


def _in_task(step: StepFact) -> str:
    task = step.core.task
    return f" in task {task.number} ({task.name})" if task.managed else ""


def not_finite(problem: NotFinite, language: Language) -> Words:
    origin = problem.origin
    return Words(
        f"{op_name(origin.step)}{_in_task(origin.step)} {_what_arises(origin)},"
        f" which reaches {plural(origin.reached, 'element')} of {problem.output}",
        [at(origin.step, _what_arises(origin))],
        _example(origin),
        _ADVICE[origin.anomaly],
    )


def _value(value: WrongValue) -> str:
    return f"{list(value.index)} is {value.got!s}, expected {value.expected!s}"


def _pattern(mismatch: Mismatch) -> str:
    """Names the axes along which only some indices are wrong."""
    names = {1: ["element"], 2: ["row", "column"]}.get(len(mismatch.shape))
    parts, counts = [], [sum(map(len, ranges)) for ranges in mismatch.spread]
    axes = [axis for axis, extent in enumerate(mismatch.shape) if counts[axis] < extent]
    narrow = [axis for axis in axes if 4 * counts[axis] <= 3 * mismatch.shape[axis]]  # other gaps may be luck
    for axis in narrow or axes:
        indices, is_one = spelled_ranges(mismatch.spread[axis]), counts[axis] == 1
        if names:
            parts.append(f"{names[axis]} {indices}" if is_one else f"{names[axis]}s {indices}")
        else:
            parts.append(f"{'index' if is_one else 'indices'} {indices} of axis {axis}")
    if not parts:
        return "everywhere" if mismatch.wrong == prod(mismatch.shape) else "spread over the whole array"
    is_whole = mismatch.wrong == prod(counts) and len(parts) == len(axes)
    return f"{'all of' if is_whole else 'only within'} {', '.join(parts)}"


def _share(stores: WrongStores) -> str:
    """Which of an op's stores are wrong."""
    parts = []
    if stores.stores < stores.all_stores:
        parts.append(f"{stores.stores} of its {stores.all_stores} stores")
    if stores.only_last or stores.only_first:
        parts.append(f"only the {'last' if stores.only_last else 'first'} tile of a core")
    if 2 * len(stores.blocks) <= stores.all_blocks:
        noun = "blocks" if len(stores.blocks) > 1 else "block"
        parts.append(f"only {noun} {spelled_ranges(ranges_of(stores.blocks))} of {stores.all_blocks}")
    return f" ({'; '.join(parts)})" if parts else ""


def headline(mismatch: Mismatch) -> str:
    examples = "; ".join(map(_value, mismatch.examples))
    return f"{mismatch.name}: {mismatch.wrong} of {prod(mismatch.shape)} values differ: {examples}"


def details(mismatch: Mismatch) -> Iterator[str | Location]:
    """Remarks, each followed by the places that it speaks of."""
    worst = mismatch.worst
    yield f"largest error: {abs(float(worst.got) - float(worst.expected)):.4g}, where {_value(worst)}"
    yield f"pattern: {_pattern(mismatch)}"
    for stores in mismatch.stores[:_STORES]:
        step = stores.first
        yield f"stored by: {op_name(step)}{_in_task(step)}, {plural(stores.elements, 'wrong value')}{_share(stores)}"
        yield at(step, "stores the first of them")
    if len(mismatch.stores) > _STORES:
        yield f"stored by: {plural(len(mismatch.stores) - _STORES, 'other op')} too"
    if mismatch.unstored:
        yield f"never stored: {mismatch.unstored} of the wrong values are not written by any kernel"
    if origin := mismatch.origin:
        yield (
            f"origin: {op_name(origin.step)}{_in_task(origin.step)} {_what_arises(origin)},"
            f" which reaches {origin.reached} of the wrong values; {_example(origin)}"
        )
        yield at(origin.step, _what_arises(origin))
        yield f"help: {_ADVICE[origin.anomaly]}"
    if (left := mismatch.wrong_when_widened) is not None:
        verdict = "all match, so rounding or range is the cause" if not left else f"{left} still differ"
        yield f"widened: with f16 and bf16 kept as f32, {verdict}"


def first_to_diverge(mismatches: Sequence[Mismatch]) -> str | None:
    """The mismatches are in the order of the tasks that stored them."""
    first = mismatches[0].stores[0].first.core.task if mismatches[0].stores else None
    if first is None or not first.managed or len(mismatches) == 1:
        return None
    return f"the first task that diverges is task {first.number} ({first.name}), in {mismatches[0].name}"
