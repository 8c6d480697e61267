"""The memory models against the literature, against herdtools7, and against an axiomatic reference."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from protocols.litmus import allows, axiomatic, explored

from ptolab.protocols import Protocol
from ptolab.protocols.explorer import explore

VERDICTS = Path(__file__).resolve().parents[3] / "shared" / "litmus" / "verdicts.json"
METHODS = {"W": "store", "R": "load", "L": "store_release", "A": "load_acquire"}


def parse(text):
    """`Wx1 full Rya | ...`: W stores, R loads into a register, L releases, A acquires; a word is a barrier."""

    def op(word):
        if word.islower():
            return ("barrier", word)
        return (METHODS[word[0]], word[1], int(word[2]) if word[2].isdigit() else word[2])

    return [[op(word) for word in thread.split()] for thread in text.split("|")]


# The standard shapes, and the models that allow the outcome. Armv8 is multi-copy atomic since its 2017 revision.
CLASSICS = {
    "SB": ("Wx1 Rya | Wy1 Rxb", {"a": 0, "b": 0}, "tso armv8 lazy"),
    "SB+full": ("Wx1 full Rya | Wy1 full Rxb", {"a": 0, "b": 0}, ""),
    "SB+st": ("Wx1 store Rya | Wy1 store Rxb", {"a": 0, "b": 0}, "tso armv8"),
    "SB+ld": ("Wx1 load Rya | Wy1 load Rxb", {"a": 0, "b": 0}, "tso armv8"),
    "SB+rel-acq": ("Lx1 Aya | Ly1 Axb", {"a": 0, "b": 0}, ""),
    "SB+rfi": ("Wx1 Rxa Ryb | Wy1 Ryc Rxd", {"a": 1, "b": 0, "c": 1, "d": 0}, "tso armv8 lazy"),
    "MP": ("Wx1 Wy1 | Rya Rxb", {"a": 1, "b": 0}, "armv8"),
    "MP+st+po": ("Wx1 store Wy1 | Rya Rxb", {"a": 1, "b": 0}, "armv8"),
    "MP+po+ld": ("Wx1 Wy1 | Rya load Rxb", {"a": 1, "b": 0}, "armv8"),
    "MP+st+ld": ("Wx1 store Wy1 | Rya load Rxb", {"a": 1, "b": 0}, ""),
    "MP+ld+st": ("Wx1 load Wy1 | Rya store Rxb", {"a": 1, "b": 0}, "armv8"),
    "MP+rel+acq": ("Wx1 Ly1 | Aya Rxb", {"a": 1, "b": 0}, ""),
    "LB": ("Rxa Wy1 | Ryb Wx1", {"a": 1, "b": 1}, "armv8"),
    "LB+ld": ("Rxa load Wy1 | Ryb load Wx1", {"a": 1, "b": 1}, ""),
    "LB+st": ("Rxa store Wy1 | Ryb store Wx1", {"a": 1, "b": 1}, "armv8"),
    "2+2W": ("Wx1 Wy2 | Wy1 Wx2", {"x": 1, "y": 1}, "armv8"),
    "2+2W+st": ("Wx1 store Wy2 | Wy1 store Wx2", {"x": 1, "y": 1}, ""),
    "CoRR": ("Wx1 | Rxa Rxb", {"a": 1, "b": 0}, ""),
    "WRC": ("Wx1 | Rxa Wy1 | Ryb Rxc", {"a": 1, "b": 1, "c": 0}, "armv8"),
    "WRC+ld": ("Wx1 | Rxa load Wy1 | Ryb load Rxc", {"a": 1, "b": 1, "c": 0}, ""),
    "IRIW": ("Wx1 | Wy1 | Rxa Ryb | Ryc Rxd", {"a": 1, "b": 0, "c": 1, "d": 0}, "armv8"),
    "IRIW+acq": ("Wx1 | Wy1 | Axa Ryb | Ayc Rxd", {"a": 1, "b": 0, "c": 1, "d": 0}, ""),
}


@pytest.mark.parametrize("name", CLASSICS)
def test_classic(name):
    text, outcome, allowed = CLASSICS[name]
    assert [model for model in ("sc", "tso", "armv8", "lazy") if allows(parse(text), model, outcome)] == allowed.split()


@pytest.mark.skipif(not VERDICTS.exists(), reason="no herdtools7 verdicts beside the checkout")
def test_herdtools_verdicts():
    tests = json.loads(VERDICTS.read_text(encoding="utf-8"))["tests"]
    cases = [(test, model) for test in tests for model in ("tso", "armv8") if model in test]
    assert cases
    for test, model in cases:
        assert allows(test["threads"], model, test["outcome"]) == (test[model] == "allowed"), (test["name"], model)


@st.composite
def straight_line_tests(draw):
    access = st.tuples(st.sampled_from([*METHODS.values(), "load", "store"]), st.sampled_from("xy"))
    barrier = st.tuples(st.just("barrier"), st.sampled_from(["full", "store", "load"]))
    count = draw(st.integers(2, 3))
    ops = st.lists(st.one_of(access, access, access, barrier), min_size=2, max_size=8 // count)
    return [
        [
            op if op[0] == "barrier" else (*op, f"r{t}{i}" if op[0].startswith("load") else 10 * t + i + 1)
            for i, op in enumerate(draw(ops))
        ]
        for t in range(count)
    ]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(straight_line_tests())
def test_models_nest_and_match_their_axioms(threads):
    outcomes = {model: explored(threads, model) for model in ("sc", "tso", "armv8")}
    assert outcomes["sc"] <= outcomes["tso"] <= outcomes["armv8"]
    assert outcomes == {model: axiomatic(threads, model) for model in outcomes}


def independent(t, value, y, other):
    t.store(y, 1)


def by_data(t, value, y, other):
    t.store(y, value)


def by_control(t, value, y, other):
    if value:
        t.store(y, 1)


def by_address(t, value, y, other):
    t.store(y if value else other, 1)


@pytest.mark.parametrize("write", [independent, by_data, by_control, by_address])
def test_a_dependency_orders_a_store(write):
    protocol = Protocol("LB")
    x, y, other = map(protocol.variable, ("x", "y", "other"))

    @protocol.thread
    def first(t):
        value = t.load(x)
        write(t, value, y, other)
        return value

    @protocol.thread
    def second(t):
        value = t.load_acquire(y)
        t.store(x, 1)
        return value

    outcomes = {(end["first"], end["second"]) for end in explore(protocol).outcomes}
    assert ((1, 1) in outcomes) == (write is independent)


def test_a_branch_does_not_order_a_load():
    protocol = Protocol("MP+rel+ctrl")
    data, flag = map(protocol.variable, ("data", "flag"))
    protocol.thread(lambda t: (t.store(data, 1), t.store_release(flag, 1)), "writer")
    protocol.thread(lambda t: t.load(data) if t.load(flag) else None, "reader")
    assert {end["reader"] for end in explore(protocol, "armv8").outcomes} == {None, 0, 1}
    assert {end["reader"] for end in explore(protocol, "tso").outcomes} == {None, 1}
