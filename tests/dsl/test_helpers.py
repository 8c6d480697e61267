"""Kernels that call helper functions, and what their IR records."""

import inspect
from types import SimpleNamespace

import numpy as np
import pytest

import ptolab
from ptolab import pto

X = np.arange(64, dtype=np.float32).reshape(2, 32)


def fetch(x):
    return pto.load(x)


def doubled(x):
    tile = fetch(x)
    return tile + tile


@pto.jit(target="a3")
def double(x, out):
    result = doubled(x)
    out[...] = result


def line(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(number for number, own in enumerate(lines) if text in own)


def test_a_finding_shows_the_callers_of_a_helper():
    chain = [line(fetch, "load"), line(doubled, "fetch"), line(double.__wrapped__, "doubled(")]
    report = double.check(X, X.copy(), insert_sync=False)
    assert chain in ([at.line for at in (place, *place.origins())] for f in report.findings for place in f.locations)
    saved = ptolab.load(double.ir(X, X, insert_sync=False)).check(X, X.copy())
    assert chain in ([at.line for at in place.origins()] for f in saved.findings for place in f.locations)


def test_an_error_shows_the_callers_of_a_helper():
    with pytest.raises(ptolab.InputError) as caught:
        pto.jit(lambda x: doubled(3)).ir(X)
    assert caught.value.location.origin.line == line(doubled, "fetch")


def test_a_call_is_watched_once_after_its_last_op():
    (moment,) = double.watch(X, X.copy(), line="= doubled(x)", core="aiv0")
    assert "tile" in moment and "absent" not in moment
    assert np.array_equal(moment["tile"], X)


def test_the_ir_records_insert_sync():
    program = ptolab.load(double.ir(X, X))
    assert program.check(X, X.copy()).verdict == "clean"
    assert "set_flag" in program.compile()
    compiled = program.compile(emit="ir")
    unsynchronized = "\n".join(text for text in compiled.split("\n") if "_flag" not in text)
    assert ptolab.load(unsynchronized).check(X, X.copy()).verdict == "error"


def test_a_loop_may_keep_its_own_values_in_an_object():
    @pto.jit(target="a3")
    def copy(x, out):
        held, total = SimpleNamespace(), 0

        def row():
            return total

        for _ in pto.range(2):
            held.tile = pto.load(x[row()])
            pto.set_flag("MTE2", "MTE3", 1)
            pto.wait_flag("MTE2", "MTE3", 1)
            out[total] = held.tile
            pto.pipe_barrier("ALL")
            total += 1

    copy.test(X, pto.expect(X))
