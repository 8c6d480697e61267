"""Atomic updates: against Arm's published verdicts, against an axiomatic reference, and in locks and counters."""

import random

import pytest
from protocols.litmus import allows, axiomatic, explored

from ptolab.protocols import Protocol
from ptolab.protocols.barriers import advise
from ptolab.protocols.explorer import explore

MODELS = ("sc", "tso", "armv8", "lazy")
PUBLISH = [("store", "x", 1), ("store_release", "y", 1)]
READ = ("load", "x", "b")
STALE = {"a": 1, "b": 0}


def store_buffering(order):
    return [[("exchange", "x", "c", 1, order), ("load", "y", "a")], [("exchange", "y", "d", 1, order), READ]]


# Each test, and the models that allow its outcome. Under these names, herdtools7's catalogue/aarch64 forbids them.
FORBIDDEN_BY_ARM = {
    "MP+rel+SWPacq": [("exchange", "y", "a", 2, "acquire"), READ],
    "MP+rel+SWP-dmb.ld": [("exchange", "y", "a", 2, "relaxed"), ("barrier", "load"), READ],
    "MP+rel+LDADD-dmb.ld": [("fetch_add", "y", "a", 1, "relaxed"), ("barrier", "load"), READ],
    "MP+rel+CASacq-ok": [("compare_and_swap", "y", "a", 1, 2, "acquire"), READ],
    "MP+rel+CAS-ok-dmb.ld": [("compare_and_swap", "y", "a", 1, 2, "relaxed"), ("barrier", "load"), READ],
    "MP+rel+rmw-lrs-acq": [("exchange", "y", "a", 2, "relaxed"), ("load_acquire", "y", "c"), READ],
}


@pytest.mark.parametrize("name", FORBIDDEN_BY_ARM)
def test_message_passing_that_arm_forbids(name):
    assert not [model for model in MODELS if allows([PUBLISH, FORBIDDEN_BY_ARM[name]], model, STALE)]


@pytest.mark.parametrize("order", ["relaxed", "release"])
def test_an_update_that_does_not_acquire_lets_a_later_load_pass(order):
    threads = [PUBLISH, [("exchange", "y", "a", 2, order), READ]]
    assert [model for model in MODELS if allows(threads, model, STALE)] == ["armv8"]


@pytest.mark.parametrize("order", ["relaxed", "acquire", "release", "acq_rel", "seq_cst"])
def test_an_update_is_a_full_barrier_on_x86_but_not_on_arm(order):
    """C11 allows this outcome too, with any order on the updates, because the loads are relaxed."""
    assert [model for model in MODELS if allows(store_buffering(order), model, {"a": 0, "b": 0})] == ["armv8"]


def test_an_update_continues_a_release_sequence():
    threads = [PUBLISH, [("fetch_add", "y", "c", 1, "relaxed")], [("load_acquire", "y", "a"), READ]]
    assert not allows(threads, "armv8", {"a": 2, "b": 0})
    assert allows(threads, "armv8", {"a": 1, "b": 0})


@pytest.mark.parametrize("write", ["fetch_add", "compare_and_swap"])
def test_an_update_is_ordered_by_what_it_depends_on(write):
    """LB+rel+LDADD and LB+rel+CAS, with dependencies that change a value."""
    protocol = Protocol("LB")
    x, y = map(protocol.variable, "xy")
    protocol.thread(lambda t: (t.load(y), t.store_release(x, 1))[0], "first")

    @protocol.thread
    def second(t):
        value = t.load(x)
        t.fetch_add(y, value + 1) if write == "fetch_add" else t.compare_and_swap(y, 1 - value, 2)
        return value

    assert {(end["first"], end["second"]) for end in explore(protocol).outcomes} & {(2, 1), (0, 1)} == {(0, 1)}


def random_threads(seed):
    rng = random.Random(seed)

    def op(t, i):
        variable, register, value = rng.choice("xy"), f"r{t}{i}", 10 * t + i + 1
        order = rng.choice(["relaxed", "relaxed", "acquire", "release", "acq_rel"])
        return rng.choice(
            [
                (rng.choice(["load", "load", "load_acquire"]), variable, register),
                (rng.choice(["load", "load_acquire"]), variable, register),
                (rng.choice(["store", "store", "store_release"]), variable, value),
                ("barrier", rng.choice(["full", "store", "load"])),
                ("exchange", variable, register, value, order),
                ("fetch_add", variable, register, value, order),
                ("compare_and_swap", variable, register, rng.choice([0, 0, 1, 11]), value, order),
            ]
        )

    return [[op(t, i) for i in range(size)] for t, size in enumerate(rng.choice([(2, 3), (3, 3), (2, 2, 2)]))]


@pytest.mark.parametrize("model", MODELS[:3])
def test_random_updates_match_the_axioms(model):
    for seed in range(60):
        threads = random_threads(seed)
        assert explored(threads, model) == axiomatic(threads, model), seed


def workers(body, count, cached=False):
    protocol = Protocol("workers")
    lock, total = map(protocol.variable, ("lock", "total"))
    for index in range(count):
        protocol.thread(lambda t: body(t, lock, total), f"worker{index}", cached=cached)

    @protocol.at_end
    def nothing_is_lost(end):
        assert end["total"] == count

    return protocol


def add(t, lock, total):
    t.fetch_add(total, 1)


def retry(t, lock, total):
    old = t.load(total)
    while (seen := t.compare_and_swap(total, old, old + 1)) != old:
        old = seen


def locked(t, lock, total):
    t.compare_and_swap(lock, 0, 1, "acquire", wait=True)
    t.store(total, t.load(total) + 1)
    t.store_release(lock, 0)


def loosely_locked(t, lock, total):
    t.compare_and_swap(lock, 0, 1, wait=True)
    t.store(total, t.load(total) + 1)
    t.store(lock, 0)


def ticket(t, lock, total):
    t.wait_until(total, t.fetch_add(lock, 1), acquire=True)
    t.fetch_update(total, lambda old: old + 1, "release")


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("body", [add, retry, locked, ticket])
def test_no_increment_is_lost(body, model):
    result = explore(workers(body, 3), model)
    assert result.verdict == "clean"
    assert result.outcomes


def test_a_relaxed_lock_fails_on_arm_and_two_barriers_repair_it():
    protocol = workers(loosely_locked, 2)
    assert [explore(protocol, model).verdict for model in ("tso", "armv8")] == ["clean", "error"]
    first = loosely_locked.__code__.co_firstlineno
    assert [(edit.kind, edit.site.line - first) for edit in advise(protocol).repair] == [("load", 1), ("store", 2)]


def test_a_lock_that_is_never_released_is_a_deadlock():
    assert explore(workers(lambda t, lock, total: t.compare_and_swap(lock, 0, 1, wait=True), 2)).deadlocks


def test_a_spin_of_updates_is_incomplete_and_says_what_to_write():
    def spin(t, lock, total):
        while t.compare_and_swap(lock, 1, 2) != 1:
            pass

    assert "wait=True" in explore(workers(spin, 1), "sc").incomplete


def test_an_aicore_updates_memory_past_its_cache():
    def look_twice(t, lock, total):
        t.load(total)
        t.fetch_add(total, 1)
        return t.load(total)

    result = explore(workers(look_twice, 1, cached=True), "sc")
    assert result.verdict == "clean"
    assert {end["worker0"] for end in result.outcomes} == {0, 1}
