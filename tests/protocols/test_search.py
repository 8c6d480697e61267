"""The reduction, the traces and the repairs, each against a slow and obvious way to the same answer."""

import re
from itertools import combinations

import pytest
from protocols.programs import behaviour, compiled, source

from ptolab.protocols import Protocol, search
from ptolab.protocols.barriers import advise
from ptolab.protocols.explorer import explore

MODELS = ("sc", "tso", "armv8", "lazy")


@pytest.mark.parametrize("caches", [False, True])
def test_the_reduction_loses_nothing(caches, monkeypatch):
    cases = [(compiled(source(seed, caches)), model) for seed in range(150) for model in MODELS]
    reduced = [explore(*case) for case in cases]
    monkeypatch.setattr(search, "stubborn", lambda state, steps: steps)
    full = [explore(*case) for case in cases]
    assert list(map(behaviour, reduced)) == list(map(behaviour, full))
    assert sum(result.states for result in reduced) < sum(result.states for result in full)


def test_models_nest_with_branches_and_waits():
    for seed in range(200):
        protocol = compiled(source(seed, caches=seed % 2))
        sc, tso, armv8 = (behaviour(explore(protocol, model)) for model in MODELS[:3])
        assert sc[0] <= tso[0] <= armv8[0], seed
        assert sc[1] <= tso[1] <= armv8[1], seed


def test_a_trace_reads_what_it_last_stored():
    checked = 0
    for seed in range(400):
        for violation in explore(compiled(source(seed, caches=False))).violations:
            memory = {}
            for line in violation.trace.lines:
                if step := re.fullmatch(r"(stores|loads|sees) (\S+) = (\d+)(?: \(atomic\))?", line.text):
                    verb, name, value = step.groups()
                    if verb == "stores":
                        memory[name] = value
                    elif "store buffer" not in line.mark:
                        assert memory.get(name, "0") == value, seed
                        checked += 1
    assert checked > 100


def test_barriers_can_restore_sequential_consistency():
    repaired = 0
    for seed in range(200):
        protocol = compiled(source(seed, caches=seed % 2))
        sequential = explore(protocol, "sc")

        @protocol.at_end
        def check(end, allowed=sequential.outcomes):
            assert end in allowed

        repair = advise(protocol).repair
        if not (sequential.violations and protocol.cached):  # a `dcci` may or may not mend those
            assert (repair is None) == bool(sequential.violations), seed
        repaired += bool(repair)
    assert repaired >= 5


SHAPES = {
    "MP": (["t.store(x, 1)", "t.store(y, 1)"], ["a = t.load(y)", "b = t.load(x)"], "e['t1'] == (1, 0)"),
    "SB": (["t.store(x, 1)", "a = t.load(y)"], ["t.store(y, 1)", "a = t.load(x)"], "e['t0'] == e['t1'] == (0, 0)"),
    "LB": (["a = t.load(y)", "t.store(x, 1)"], ["a = t.load(x)", "t.store(y, a)"], "e['t0'] == e['t1'] == (1, 0)"),
    "two data": (
        ["t.store(x, 1)", "t.store(z, 1)", "t.store(y, 1)"],
        ["t.wait_until(y, 1)", "a = t.load(x)", "b = t.load(z)"],
        "e['t1'] != (1, 1)",
    ),
    "round trip": (
        ["t.store(x, 1)", "t.store(y, 1)", "t.wait_until(z, 1)"],
        ["t.wait_until(y, 1)", "a = t.load(x)", "t.store(z, 1)", "t.wait_until(x, 2 - a)"],
        "False",
    ),
}


def shape(name, barriers=()):
    """The shape's source with each (kind, line, before) written in, and the lines of its accesses."""
    *threads, forbidden = SHAPES[name]
    lines = ["p = Protocol('shape')", "x, y, z = map(p.variable, 'xyz')"]
    for index, statements in enumerate(threads):
        lines += ["@p.thread", f"def t{index}(t):", "    a = b = 0", *(f"    {s}" for s in statements)]
        lines.append("    return a, b")
    lines += ["@p.at_end", "def check(e):", f"    assert not ({forbidden})"]
    accesses = [number for number, line in enumerate(lines, 1) if " t." in line]
    for kind, number, before in barriers:
        barrier = f"t.barrier({kind!r})"
        line = lines[number - 1].strip()
        lines[number - 1] = f"    {barrier}; {line}" if before else f"    {line}; {barrier}"
    return compiled("\n".join(lines)), accesses


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", SHAPES)
def test_a_repair_works_and_no_smaller_one_does(name, model):
    protocol, accesses = shape(name)
    repair = advise(protocol, model).repair
    written = [(barrier.kind, barrier.site.line, barrier.before) for barrier in repair]
    assert explore(shape(name, written)[0], model).verdict == "clean"
    for lines in combinations(accesses, len(repair) - 1) if repair else ():
        assert explore(shape(name, [("full", line, False) for line in lines])[0], model).verdict == "error"


@pytest.mark.parametrize(("name", "kinds"), [("MP", ["store", "load"]), ("SB", ["full", "full"]), ("LB", ["load"])])
def test_a_repair_uses_the_weakest_barriers(name, kinds):
    assert [barrier.kind for barrier in advise(shape(name)[0]).repair] == kinds


def test_of_two_barriers_that_do_one_job_only_one_is_idle():
    protocol = Protocol("twice")
    data, flag = map(protocol.variable, ("data", "flag"))

    @protocol.thread
    def writer(t):
        t.barrier("load")
        t.store(data, 1)
        t.barrier("full")
        t.barrier("store")
        t.store(flag, 1)

    @protocol.thread
    def reader(t):
        t.wait_until(flag, 1)
        t.barrier("load")
        return t.load(data)

    assert [barrier.use for barrier in advise(protocol).existing] == ["idle", "covered", "idle", "needed"]
