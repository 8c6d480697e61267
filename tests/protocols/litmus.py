"""Litmus tests as data, and an axiomatic reference for them that shares nothing with the explorer.

A test is a list of threads. A thread is a list of (method, variable, value or register) and ("barrier", kind).
"""

from graphlib import CycleError, TopologicalSorter
from itertools import combinations, pairwise, permutations, product

from ptolab.protocols import Protocol
from ptolab.protocols.explorer import explore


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
                elif method.startswith("load"):
                    registers.append((args[1], getattr(t, method)(variables[args[0]])))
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


def _preserved(model, first, second, between):
    """x86-TSO's `ppo` and fences, and Arm's `bob` and `lws` (Alglave et al., Armed Cats, TOPLAS 2021)."""
    writes = (first[0].startswith("store"), second[0].startswith("store"))
    if model == "sc" or "full" in between or (first[0], second[0]) == ("store_release", "load_acquire"):
        return True
    if model == "tso":
        return writes != (True, False)
    return (
        ("load" in between and not writes[0])
        or ("store" in between and all(writes))
        or first[0] == "load_acquire"
        or second[0] == "store_release"
        or (first[1] == second[1] and writes[1])
    )


def axiomatic(threads, model):
    """The outcomes of every choice of `rf` and `co` that is coherent and has no cycle in its global order."""
    events = {(t, i): op for t, ops in enumerate(threads) for i, op in enumerate(ops) if op[0] != "barrier"}
    program = [(a, b) for a, b in combinations(events, 2) if a[0] == b[0]]
    same_place = [(a, b) for a, b in program if events[a][1] == events[b][1]]
    preserved = [
        (a, b)
        for a, b in program
        if _preserved(model, events[a], events[b], [op[1] for op in threads[a[0]][a[1] : b[1]] if op[0] == "barrier"])
    ]
    writes = {op[1]: [] for op in events.values()}
    reads = []
    for event, op in events.items():
        (writes[op[1]] if op[0].startswith("store") else reads).append(event)
    outcomes = set()
    for orders in product(*map(permutations, writes.values())):
        co = {name: [None, *order] for name, order in zip(writes, orders, strict=True)}
        co_edges = [edge for order in orders for edge in pairwise(order)]
        for sources in product(*(co[events[read][1]] for read in reads)):
            rf = list(zip(sources, reads, strict=True))
            fr = [(r, w) for s, r in rf for w in co[events[r][1]][co[events[r][1]].index(s) + 1 :]]
            external = [(w, r) for w, r in rf if w and w[0] != r[0]]
            if _acyclic(same_place + co_edges + fr + rf) and _acyclic(preserved + co_edges + fr + external):
                loaded = [(events[r][2], events[w][2] if w else 0) for w, r in rf]
                final = [(name, events[order[-1]][2] if order[-1] else 0) for name, order in co.items()]
                outcomes.add(frozenset(loaded + final))
    return outcomes
