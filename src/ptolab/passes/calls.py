"""The call graph of a module."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from ptolab.ir import Function, Inst, Module
from ptolab.ops.functions import callee_name


def callee_of(call: Inst, symbols: Mapping[str, Function]) -> Function:
    return symbols[callee_name(call)]


def calls_in(owner: Inst) -> list[Inst]:
    return [inst for inst in owner.walk() if inst.name == "func.call"]


def repeats(owner: Inst) -> bool:
    """Whether its blocks form a loop. Jumps between blocks may form any, so they count as one around them all."""
    return owner.name in ("scf.for", "scf.while") or len(owner.regions[0]) > 1


def callees_first(module: Module) -> Iterator[Function]:
    """The functions that have a body, each after those that it calls, as far as recursion allows."""
    symbols = module.symbols()
    seen: set[Function] = set()
    stack = [(function, False) for function, _ in module.functions()][::-1]
    while stack:
        function, ready = stack.pop()
        if ready:
            yield function
        elif function.defined and function not in seen:
            seen.add(function)
            stack.append((function, True))
            stack += [(callee_of(call, symbols), False) for call in calls_in(function)]


def call_counts(module: Module) -> Counter[Function]:
    """How often each function may be called in one launch. Any number above 1 means only "more than once"."""
    symbols = module.symbols()
    counts: Counter[Function] = Counter()
    for function in reversed(list(callees_first(module))):
        if calls := calls_in(function):
            loops = [owner for owner in (function, *function.walk()) if owner.regions and repeats(owner)]
            in_loops = {call for loop in loops for call in calls_in(loop)}
            for call in calls:
                counts[callee_of(call, symbols)] += 2 if call in in_loops or counts[function] > 1 else 1
    return counts
