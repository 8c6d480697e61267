"""Litmus tests as data, and an axiomatic reference for them that shares nothing with the explorer.

A test is a list of threads. A thread is a list of (method, variable, value or register) and ("barrier", kind).
An atomic update is (method, variable, register, *arguments).
"""

from graphlib import CycleError, TopologicalSorter
from itertools import combinations, pairwise, permutations, product
from typing import NamedTuple

from ptolab.protocols import Protocol
from ptolab.protocols.explorer import explore

UPDATES = ("exchange", "fetch_add", "compare_and_swap")


def build(threads):
    protocol = Protocol("litmus")
    names = sorted({op[1] for ops in threads for op in ops if op[0] != "barrier"})
    variables = {name: protocol.variable(name) for name in names}

    def body(ops):
        def run(t):
            registers = []
            for method, *args in ops:
                if method == "barrier":
                    t.barrier(args[0])
                elif method.startswith("load") or method in UPDATES:
                    registers.append((args[1], getattr(t, method)(variables[args[0]], *args[2:])))
                else:
                    getattr(t, method)(variables[args[0]], args[1])
            return tuple(registers)

        return run

    for index, ops in enumerate(threads):
        protocol.thread(body(ops), f"P{index}")
    return protocol


def explored(threads, model):
    """Each outcome as a set of (variable or register, value)."""
    protocol = build(threads)
    result = explore(protocol, model)
    assert result.verdict == "clean"
    return {
        frozenset(
            pair for name, value in end.items() for pair in (value if name in protocol.threads else [(name, value)])
        )
        for end in result.outcomes
    }


def allows(threads, model, outcome):
    return any(set(outcome.items()) <= end for end in explored(threads, model))


def _acyclic(edges):
    sorter = TopologicalSorter()
    for first, second in edges:
        sorter.add(second, first)
    try:
        sorter.prepare()
    except CycleError:
        return False
    return True


class Event(NamedTuple):
    thread: int
    index: int  # of its op in the thread
    writes: bool
    ordered: bool  # an acquiring read, or a releasing write
    op: tuple

    @property
    def variable(self):
        return self.op[1]

    @property
    def atomic(self):
        return self.op[0] in UPDATES


def _events(threads, failed):
    """In program order. The updates at the (thread, index) pairs in `failed` do not write."""
    for t, ops in enumerate(threads):
        for i, op in enumerate(ops):
            if op[0] in UPDATES:
                yield Event(t, i, False, op[-1] in ("acquire", "acq_rel"), op)
                if (t, i) not in failed:
                    yield Event(t, i, True, op[-1] in ("release", "acq_rel"), op)
            elif op[0] != "barrier":
                yield Event(t, i, op[0].startswith("store"), "_" in op[0], op)


def _preserved(model, first, second, barriers, writes):
    """x86-TSO's `ppo` and fences, and Arm's `bob`, `lws` and `aob` (Alglave et al., Armed Cats, TOPLAS 2021).

    `writes` are those to the first event's variable between the two.
    """
    acquires = second.ordered and not second.writes
    if model == "sc" or "full" in barriers or (first.writes and first.ordered and acquires):
        return True
    if model == "tso":
        return first.atomic or second.atomic or not first.writes or second.writes
    same = first.variable == second.variable
    return (
        ("load" in barriers and not first.writes)
        or ("store" in barriers and first.writes and second.writes)
        or (first.ordered and not first.writes)
        or (second.ordered and second.writes)
        or (same and second.writes)
        or (same and acquires and [write.index for write in writes] == [first.index])
    )


def _values(co):
    """What each write stores, given that an update reads the write just before its own."""
    values = {None: 0}
    for order in co.values():
        for before, write in pairwise(order):
            method, _, *args = write.op
            stored = args[-2] if write.atomic else args[0]
            values[write] = stored + values[before] if method == "fetch_add" else stored
    return values


def axiomatic(threads, model):
    """The outcomes of every choice of `rf` and `co` that is coherent and atomic, with no cycle in its global order."""
    swaps = [(t, i) for t, ops in enumerate(threads) for i, op in enumerate(ops) if op[0] == "compare_and_swap"]
    choices = (set(failed) for size in range(len(swaps) + 1) for failed in combinations(swaps, size))
    return {outcome for failed in choices for outcome in _outcomes(threads, model, failed)}


def _outcomes(threads, model, failed):
    events = list(_events(threads, failed))
    program = [(a, b) for a, b in combinations(events, 2) if a.thread == b.thread]
    same_place = [(a, b) for a, b in program if a.variable == b.variable]
    preserved = [
        (a, b)
        for a, b in program
        if _preserved(
            model,
            a,
            b,
            [op[1] for op in threads[a.thread][a.index : b.index] if op[0] == "barrier"],
            [e for e in events[events.index(a) + 1 : events.index(b)] if e.writes and e.variable == a.variable],
        )
    ]
    writes = {event.variable: [e for e in events if e.writes and e.variable == event.variable] for event in events}
    reads = [event for event in events if not event.writes]

    def sources(read, order):
        own = [at for at, write in enumerate(order) if write and write[:2] == read[:2]]
        return [order[own[0] - 1]] if own else order

    for orders in product(*map(permutations, writes.values())):
        co = {name: [None, *order] for name, order in zip(writes, orders, strict=True)}
        co_edges = [edge for order in orders for edge in pairwise(order)]
        if not _acyclic(same_place + co_edges):
            continue
        values = _values(co)
        for chosen in product(*(sources(read, co[read.variable]) for read in reads)):
            rf = list(zip(chosen, reads, strict=True))
            if any((values[w] != r.op[3]) != (r[:2] in failed) for w, r in rf if r.op[0] == "compare_and_swap"):
                continue
            fr = [(r, w) for s, r in rf for w in co[r.variable][co[r.variable].index(s) + 1 :]]
            external = [(w, r) for w, r in rf if w and w.thread != r.thread]
            if _acyclic(same_place + co_edges + fr + rf) and _acyclic(preserved + co_edges + fr + external):
                loaded = [(r.op[2], values[w]) for w, r in rf]
                yield frozenset(loaded + [(name, values[order[-1]]) for name, order in co.items()])
