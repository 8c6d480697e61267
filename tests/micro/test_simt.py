"""Threads: what they compute, and the faults among them."""

import numpy as np
import pytest
from kernel_text import kinds, outcome
from micro_text import numbers, result, run, threads
from numpy.testing import assert_array_equal

from ptolab.findings.micro import DivergentBarrier, ThreadRace

X = numbers(np.int32) >> 8
V, IDS = X[:64], np.arange(64)
LOAD, STORE = "%v = pto.load %x[%me] : P[i32], index -> i32\n", "\npto.store %r, %y[%me] : P[i32], index, i32"
POSITIVE = "%p = arith.cmpi sgt, %v, %w0 : i32\n"


@pytest.mark.parametrize(
    ("lines", "want"),
    [
        ("%r = pto.get_laneid : i32", IDS % 32),
        ("%r = pto.shuffle_bfly %v, %w5 : i32, i32 -> i32", V[IDS ^ 5]),
        ("%r = pto.shuffle_down %v, %w3 : i32, i32 -> i32", V[np.where(IDS % 32 < 29, IDS + 3, IDS)]),
        ("%r = pto.redux_add %v signed : i32 -> i32", V.reshape(2, 32).sum(axis=1).repeat(32)),
        ("%r = pto.redux_maxi %v signed : i32 -> i32", V.reshape(2, 32).max(axis=1).repeat(32)),
        (
            POSITIVE + "%r = pto.vote_ballot %p : i1 -> i32",
            np.packbits(V > 0, bitorder="little").view(np.int32).repeat(32),
        ),
        ("%r = pto.mulhi %v, %v signed : i32, i32 -> i32", V.astype(np.int64) ** 2 >> 32),
        (
            POSITIVE + "%r = scf.if %p -> i32 {\nscf.yield %v : i32\n} else {\nscf.yield %tid : i32\n}",
            np.where(V > 0, V, IDS),
        ),
        (
            """%r = scf.for %i = %c0 to %me step %c1 iter_args(%sum = %w0) -> i32 {
%e = pto.load %x[%i] : P[i32], index -> i32
%more = arith.addi %sum, %e : i32
scf.yield %more : i32
}""",
            V.cumsum() - V,
        ),
    ],
)
def test_values(lines, want):
    assert_array_equal(result(threads(LOAD + lines + STORE), X)[:65], np.r_[want, 7])


def test_atomics_do_not_race():
    assert result(threads(LOAD + "%old = pto.atomic_add %y, %v : P[i32], i32 -> i32"), X)[0] == 7 + V.sum()


def reversal(between):
    return threads(f"""{LOAD}%mine = arith.addi %me, %c64 : index
pto.store %v, %y[%mine] : P[i32], index, i32
{between}
%theirs = arith.subi %c127, %me : index
%r = pto.load %y[%theirs] : P[i32], index -> i32{STORE}""")


def test_a_barrier_orders_threads():
    assert_array_equal(result(reversal("pto.syncthreads"), X)[:64], V[::-1])


@pytest.mark.parametrize("between", ["", "pto.threadfence_block"])
def test_a_fence_does_not(between):
    (finding,) = run(reversal(between), X)[0].findings
    assert isinstance(finding.problem, ThreadRace)
    assert (sum(finding.problem.threads), finding.problem.fenced) == (63, bool(between))


def test_a_barrier_that_some_threads_skip():
    body = "%low = arith.cmpi slt, %tid, %w40 : i32\nscf.if %low {\npto.syncthreads\n}"
    (finding,) = run(threads(body), X)[0].findings
    assert isinstance(finding.problem, DivergentBarrier)
    assert (finding.problem.arrived, finding.problem.absent) == (40, 40)


BOTH_LANES = """func.func @kernel(%out: !pto.ptr<i32, gm>) attributes {pto.aicore} {
  %one = arith.constant 1 : i32
  %count = arith.constant 32 : i32
  %wide = pto.get_subblock_idx
  %lane = arith.trunci %wide : i64 to i32
  pto.section.vector {
    pto.simt_launch @threads<<<%count, %one, %one>>>(%out, %lane) : (!pto.ptr<i32, gm>, i32) -> ()
  }
  pto.section.cube {
    pto.barrier <PIPE_ALL>
  }
  return
}
func.func @threads(%out: !pto.ptr<i32, gm>, %lane: i32) attributes {pto.simt_entry} {
  %tid = pto.get_tid_x : i32
  %me = arith.index_castui %tid : i32 to index
  VALUE
  pto.store %value, %out[%me] : !pto.ptr<i32, gm>, i32
  return
}"""


@pytest.mark.parametrize(
    ("value", "races"),
    [
        ("%value = arith.addi %tid, %tid : i32", False),
        ("%value = arith.addi %tid, %lane : i32", True),
        ("%value = pto.load %out[%me] : !pto.ptr<i32, gm> -> i32", True),
    ],
    ids=["equal values", "other values", "a read before the store"],
)
def test_two_lanes_may_store_equal_values(value, races):
    report = outcome(BOTH_LANES.replace("VALUE", value), np.ones(32, np.int32), arch="a5", check=True)
    assert set(kinds(report)) == ({"race"} if races else set())
