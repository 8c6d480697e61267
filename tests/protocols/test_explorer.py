"""Waits, loops, caches and limits."""

import pytest

from ptolab.diagnostics import InputError
from ptolab.protocols import Protocol
from ptolab.protocols.barriers import advise
from ptolab.protocols.explorer import explore


def pair(first, second, cached=False):
    """Two threads over x and y, which share a cache line, and z, which does not."""
    protocol = Protocol("pair")
    x, y = protocol.line("line", x=0, y=0)
    z = protocol.variable("z")
    protocol.thread(lambda t: first(t, x, y, z), "first")
    protocol.thread(lambda t: second(t, x, y, z), "second", cached=cached)
    return protocol


def idle(t, x, y, z):
    pass


def ends(protocol, name, model="sc"):
    result = explore(protocol, model)
    assert result.verdict == "clean"
    return {end[name] for end in result.outcomes}


def test_unlocked_counters_can_end_at_two():
    def count(t, x, y, z):
        for _ in range(3):
            t.store(z, t.load(z) + 1)

    assert ends(pair(count, count), "z") == {2, 3, 4, 5, 6}


def test_a_pulse_can_be_missed():
    def pulse(t, x, y, z):
        t.store(z, 1)
        t.store(z, 0)

    result = explore(pair(pulse, lambda t, x, y, z: t.wait_until(z, 1)), "sc")
    assert result.deadlocks
    assert result.outcomes


def test_a_wait_in_a_loop_is_unrolled_as_far_as_it_runs():
    def serve(t, x, y, z):
        served = 0
        while t.wait_until(x, {1 + served % 2, 9}.__contains__) != 9:
            served += 1
            t.store(z, served)
        return served

    def ask(t, x, y, z):
        for turn in range(7):
            t.store(x, 1 + turn % 2)
            t.wait_until(z, turn + 1)
        t.store(x, 9)

    assert ends(pair(serve, ask), "first", "armv8") == {7}


def test_a_wait_forks_only_if_its_result_is_used():
    def write(t, x, y, z):
        t.store(z, 1)
        t.store(z, 2)

    def discard(t, x, y, z):
        for _ in range(40):
            t.wait_until(z, bool)

    assert ends(pair(write, lambda t, x, y, z: t.wait_until(z, bool)), "second") == {1, 2}
    assert explore(pair(write, discard), "sc", limit=5000).verdict == "clean"


@pytest.mark.parametrize("barrier", [None, "store", "load", "full"])
def test_any_barrier_drains_a_lazy_buffer(barrier):
    def ask(t, x, y, z):
        t.store(x, 1)
        if barrier:
            t.barrier(barrier)
        t.wait_until(z, 1)

    def answer(t, x, y, z):
        t.wait_until(x, 1)
        t.store(z, 1)  # drained because the thread ends

    assert explore(pair(ask, answer), "lazy").deadlocks == (barrier is None)
    assert explore(pair(ask, answer), "armv8").verdict == "clean"


def test_a_flush_wipes_a_neighbour_but_not_another_line():
    def flush(t, x, y, z):
        t.store(y, 1)
        t.dcci(y)

    protocol = pair(lambda t, x, y, z: (t.store(x, 5), t.store(z, 5)), flush, cached=True)

    assert ends(protocol, "line.x") == {0, 5}
    assert ends(protocol, "z") == {5}

    @protocol.at_end
    def kept(end):
        assert end["line.x"] == 5

    (violation,) = explore(protocol, "sc").violations
    assert [line.mark for line in violation.trace.lines if line.mark] == ["wipes line.x (5 back to 0)"]
    assert advise(protocol).repair is None


def test_a_dirty_line_may_or_may_not_reach_memory():
    assert ends(pair(idle, lambda t, x, y, z: t.store(z, 1), cached=True), "z") == {0, 1}
    assert ends(pair(idle, lambda t, x, y, z: (t.store(z, 1), t.dcci()), cached=True), "z") == {1}


def test_an_eviction_can_publish_a_flag_before_its_data():
    def publish(t, x, y, z):
        t.store(x, 1)
        t.store(z, 1)
        t.dcci(x)
        t.dcci(z)

    def read(t, x, y, z):
        t.wait_until(z, 1)
        return t.load(x)

    assert ends(pair(read, publish, cached=True), "first") == {0, 1}


@pytest.mark.parametrize("dcci", [False, True])
def test_a_poll_needs_dcci(dcci):
    protocol = pair(lambda t, x, y, z: t.store(z, 1), lambda t, x, y, z: t.wait_until(z, 1, dcci=dcci), cached=True)
    assert explore(protocol, "sc").deadlocks != dcci


@pytest.mark.parametrize(("dcci", "seen"), [(False, {0, 1}), (True, {1})])
def test_a_line_read_earlier_is_stale_until_dropped(dcci, seen):
    def read(t, x, y, z):
        t.load(y)
        t.wait_until(z, 1, dcci=True)
        if dcci:
            t.dcci(x)
        return t.load(x)

    assert ends(pair(lambda t, x, y, z: (t.store(x, 1), t.store(z, 1)), read, cached=True), "second") == seen


def test_every_limit_gives_the_full_answer_or_says_incomplete():
    def count(t, x, y, z):
        t.store(z, t.load(z) + 1)

    verdicts = set()
    for limit in range(1, 40):
        result = explore(pair(count, count), limit=limit)
        verdicts.add(result.verdict)
        assert result.verdict == "incomplete" or {end["z"] for end in result.outcomes} == {1, 2}
    assert verdicts == {"incomplete", "clean"}
    assert advise(pair(count, count), limit=2).repair is None


def test_a_spin_loop_of_loads_is_incomplete():
    def spin(t, x, y, z):
        while not t.load(z):
            pass

    result = explore(pair(spin, lambda t, x, y, z: t.store(z, 1)))
    assert result.verdict == "incomplete"
    assert "wait_until" in result.incomplete


def test_an_error_counts_only_where_an_execution_gets_to():
    def divide(t, x, y, z):
        t.wait_until(z, 1)
        return 1 // t.load(x)

    protocol = pair(lambda t, x, y, z: (t.store(x, 1), t.store(z, 1)), divide)
    assert explore(protocol, "tso").verdict == "clean"
    with pytest.raises(InputError, match=r"test_explorer.py:\d+:16: ZeroDivisionError"):
        explore(protocol, "armv8")
