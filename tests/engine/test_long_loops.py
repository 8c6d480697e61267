"""A block skips a long loop only if it would log just what the last block logged."""

import numpy as np
import pytest
from kernel_text import ROW, function, kinds, load, outcome, store

import ptolab
from ptolab import In, Out
from ptolab.device import known
from ptolab.device.ahead_core import AheadCore
from ptolab.engine.deferred import plans
from ptolab.engine.deferred.addresses import BlockAddresses

BLOCKS, TRIPS = 12, 128
PARAMETERS = "%x: !pto.ptr<f32>, %order: !pto.ptr<i32>, %y: !pto.ptr<f32>"
X = np.arange(128 * 8, dtype=np.float32).reshape(128, 8)
ORDER = np.random.default_rng(0).integers(0, 100, 2 * TRIPS).astype(np.int32)


@pytest.fixture
def skipped(monkeypatch):
    """For each start of a loop that might be skipped, whether it was."""
    answers, original = [], AheadCore.unless_repeated

    def unless_repeated(*arguments):
        trips = original(*arguments)
        answers.append(trips == ())
        return trips

    monkeypatch.setattr(AheadCore, "unless_repeated", unless_repeated)
    return answers


def summing(before="", first="%c0", pointer="%order", row="arith.addi %picked, %c0 : index", after=""):
    """Each block sums the rows of %x that a stretch of %order picks."""
    body = f"""%t = pto.alloc_tile : {ROW}
    %sum = pto.alloc_tile : {ROW}
    %zero = arith.constant 0.0 : f32
    pto.texpands ins(%zero : f32) outs(%sum : {ROW})
    %third = arith.divsi %block, %c4 : index
    {before}
    %end = arith.addi {first}, %c128 : index
    scf.for %trip = {first} to %end step %c1 {{
      %word = pto.load_scalar {pointer}[%trip] : !pto.ptr<i32> -> i32
      %picked = arith.index_cast %word : i32 to index
      %row = {row}
      {load("from", "%x", "%t", ROW, 1, 8, row="%row", height="%c128")}{after}
      pto.tadd ins(%sum, %t : {ROW}, {ROW}) outs(%sum : {ROW})
    }}
    {store("to", "%y", "%sum", ROW, 1, 8, row="%block")}"""
    return function(body, PARAMETERS, kind="vector")


def sums(text):
    y = np.zeros((BLOCKS, 8), np.float32)
    assert outcome(text, X, ORDER, y, blocks=BLOCKS, insert_sync=True, check=True).verdict == "clean"
    return y


def test_blocks_that_pick_the_same_rows_make_the_trips_once(skipped):
    assert (sums(summing()) == X[ORDER[:TRIPS]].sum(axis=0)).all()
    assert skipped == [False] + [True] * (BLOCKS - 1)


def test_a_loop_is_run_again_when_a_value_from_outside_changes(skipped):
    y = sums(summing(row="arith.addi %picked, %third : index"))
    assert (y == [X[ORDER[:TRIPS] + block // 4].sum(axis=0) for block in range(BLOCKS)]).all()
    assert skipped == [False, True, True, True] * 3


@pytest.mark.parametrize(
    "moved",
    [{"first": "%third"}, {"before": "%from_here = pto.addptr %order, %third : !pto.ptr<i32> -> !pto.ptr<i32>"}],
    ids=["bounds", "pointer"],
)
def test_blocks_may_walk_through_different_stretches(moved):
    y = sums(summing(**moved, pointer="%from_here" if "before" in moved else "%order"))
    assert (y == [X[ORDER[block // 4 :][:TRIPS]].sum(axis=0) for block in range(BLOCKS)]).all()


def test_runs_of_blocks_that_pick_the_same_rows_load_them_once(monkeypatch):
    monkeypatch.setattr(plans, "_WORTH_SHARING", 4)
    monkeypatch.setattr(plans, "MANY_REPEATS", 8)
    monkeypatch.setattr(known, "MANY_REPEATS", 8)
    loaded, original = [], BlockAddresses.load
    monkeypatch.setattr(BlockAddresses, "load", lambda *given: loaded.append(len(given[-1])) or original(*given))
    y = sums(summing(row="arith.addi %picked, %third : index"))
    assert (y == [X[ORDER[:TRIPS] + block // 4].sum(axis=0) for block in range(BLOCKS)]).all()
    assert loaded == [1] * 3 * TRIPS


def test_a_loop_may_hand_what_it_reads_to_its_work():
    after = f"%number = arith.sitofp %word : i32 to f32\npto.tadds ins(%t, %number : {ROW}, f32) outs(%t : {ROW})"
    assert (sums(summing(after=after)) == X[ORDER[:TRIPS]].sum(axis=0) + ORDER[:TRIPS].sum()).all()


def test_only_the_last_blocks_leave_their_buffer():
    text = summing("%shift = arith.muli %third, %c16 : index", row="arith.addi %picked, %shift : index")
    y = np.zeros((BLOCKS, 8), np.float32)
    assert kinds(outcome(text, X, ORDER, y, blocks=BLOCKS, insert_sync=True)) == ["out-of-bounds"]


def test_a_later_task_sees_that_the_list_has_changed(skipped):
    order, y = ORDER.copy(), np.zeros((3, 8), np.float32)

    async def tasks(graph, x, order, y):
        for index in range(3):
            await graph.wait(graph.submit("k", In(x), In(order), Out(y[index])))
            await graph.write(order, 5, value=127)

    assert ptolab.Orchestration(tasks, ptolab.load(summing())).run(X, order, y, insert_sync=True).verdict == "clean"
    assert (y == [X[picks[:TRIPS]].sum(axis=0) for picks in (ORDER, order, order)]).all()
    assert skipped == [False, False, True]
