"""What sync insertion orders when one function calls another."""

import numpy as np
import pytest
from kernel_text import ROW, function, kinds, load, outcome, store

POINTER = "%x: !pto.ptr<f32>"
TILE = f"%t = pto.alloc_tile : {ROW}\n"
LOAD, STORE = load("in", "%x", "%t", ROW, 1, 8), store("out", "%x", "%t", ROW, 1, 8)
ABS = f"pto.tabs ins(%t : {ROW}) outs(%t : {ROW})\n"
BARRIER = "pto.barrier <PIPE_ALL>\n"
WITH_TILE, WITH_POINTER = f"func.call @g(%t) : ({ROW}) -> ()\n", "func.call @g(%x) : (!pto.ptr<f32>) -> ()\n"


def checked(body, callee, parameter):
    text = function(callee, parameter, name="g") + function(TILE + body, POINTER)
    return outcome(text, np.ones(8, np.float32), entry="k", insert_sync=True, check=True)


@pytest.mark.parametrize(
    ("before", "call", "callee", "parameter"),
    [(LOAD, WITH_TILE, ABS + ABS, f"%t: {ROW}"), (LOAD + STORE, WITH_POINTER, TILE + LOAD + ABS, POINTER)],
    ids=["tile", "pointer"],
)
def test_nothing_orders_the_work_before_a_call_with_that_of_the_callee(before, call, callee, parameter):
    (finding,) = checked(before + call, callee, parameter).findings
    assert (finding.kind, "across a call" in finding.why) == ("race", True)
    assert checked(before + BARRIER + call, callee, parameter).findings == []


@pytest.mark.parametrize(("callee", "found"), [(ABS + ABS, []), (ABS, ["race"])], ids=["two ops", "one op"])
def test_a_callee_ends_in_a_barrier_unless_it_is_a_single_op(callee, found):
    assert kinds(checked(LOAD + BARRIER + WITH_TILE + STORE, callee, f"%t: {ROW}")) == found
