"""Copies in bursts and matrix products, beside NumPy's slices and products."""

import numpy as np
import pytest
from kernel_text import kinds, outcome, view
from micro_text import flag, function, in_ub, module, numbers, result
from numpy.testing import assert_allclose, assert_array_equal

X = numbers(np.int32)
WORDS = ", i64" * 4


def through_ub(load, store):
    body = f"%ub = pto.castptr %l0 : i64 -> P[i32]\n{load}\n{flag('MTE2', 'MTE3')}{store}\npto.barrier <PIPE_ALL>"
    return result(module(function("k", "%gx: G[i32], %gy: G[i32]", body, "kernel")), X)


@pytest.mark.parametrize(
    ("load", "store"),
    [
        (
            f"pto.mte_gm_ub %gx, %ub, %l0, %l20 nburst(%l3, %l100, %l32) : G[i32], P[i32], i64{WORDS}",
            f"pto.mte_ub_gm %ub, %gy, %l20 nburst(%l3, %l32, %l40) : P[i32], G[i32]{WORDS}",
        ),
        (
            "%no = arith.constant false\n"
            "pto.copy_gm_to_ubuf %gx, %ub, %l0, %l3, %l20, %l0, %l0, %no, %l0, %l100, %l32"
            f" : G[i32], P[i32], i64{WORDS}, i1, i64, i64, i64",
            f"pto.copy_ubuf_to_gm %ub, %gy, %l0, %l3, %l20, %l0, %l40, %l32 : P[i32], G[i32], i64, i64{WORDS}",
        ),
    ],
)
def test_strides_in_the_written_and_the_emitted_form(load, store):
    rows = through_ub(load, store)[:30].reshape(3, 10)
    assert_array_equal(rows[:, :5], X[:75].reshape(3, 25)[:, :5])
    assert (rows[:, 5:] == 7).all()


def test_padding_fills_the_last_block():
    y = through_ub(
        f"pto.mte_gm_ub %gx, %ub, %l0, %l20 nburst(%l2, %l20, %l32) pad(%w9) : G[i32], P[i32], i64{WORDS}, pad i32",
        f"pto.mte_ub_gm %ub, %gy, %l64 nburst(%l1, %l0, %l0) : P[i32], G[i32]{WORDS}",
    )
    assert_array_equal(y[:16], np.r_[X[:5], 9, 9, 9, X[5:10], 9, 9, 9])


def test_a_view_gives_its_address():
    text, operand = view("part", "%gx", 1, 8, "i32", row="%c2", height="%c4")
    y = through_ub(
        f"{text}%from = pto.tensor_view_addr {operand} -> G[i32]\n"
        f"pto.mte_gm_ub %from, %ub, %l0, %l32 nburst(%l1, %l0, %l0) : G[i32], P[i32], i64{WORDS}",
        f"pto.mte_ub_gm %ub, %gy, %l32 nburst(%l1, %l0, %l0) : P[i32], G[i32]{WORDS}",
    )
    assert_array_equal(y[:8], X[16:24])


def test_a_copy_within_ub_counts_blocks_and_gaps():
    y = result(in_ub(f"pto.mte_ub_ub %x, %y, %l1 nburst(%l2, %l2, %l0) : P[i32], P[i32]{WORDS}", "i32"), X)
    assert_array_equal(y[:17], np.r_[X[:8], X[24:32], 7])


def product(m, k, n, clause="", synced=True):
    def into_l1(name, rows, cols):
        return (
            f"pto.mte_gm_l1_frac %{name}, %{name}1, nd2nz, shape(%l{rows}, %l{cols}), src_layout(%l{2 * cols}),"
            f" dst_group(%l1, %l1, %l{rows}, %l0), ctrl(%l0, %no) : G[f16], !pto.ptr<f16, l1>, nd2nz, shape i64, i64,"
            " src_layout(i64), dst_group i64, i64, i64, i64, ctrl i64, i1"
        )

    body = f"""%no = arith.constant false
%a1 = pto.castptr %l0 : i64 -> !pto.ptr<f16, l1>
%b1 = pto.castptr %l65536 : i64 -> !pto.ptr<f16, l1>
%a0 = pto.castptr %l0 : i64 -> !pto.ptr<f16, l0a>
%b0 = pto.castptr %l0 : i64 -> !pto.ptr<f16, l0b>
%acc = pto.castptr %l0 : i64 -> !pto.ptr<f32, l0c>
{into_l1("a", m, k)}
{into_l1("b", k, n)}
{flag("MTE2", "MTE1")}
pto.mte_l1_l0a %a1, %a0, m(%l{m}), k(%l{k}), start_row(%l0), start_col(%l0)
  : !pto.ptr<f16, l1>, !pto.ptr<f16, l0a>{WORDS}
pto.mte_l1_l0b %b1, %b0, %l{k}, %l{n}, %l0, %l0 {{transpose = true}} : !pto.ptr<f16, l1>, !pto.ptr<f16, l0b>{WORDS}
{flag("MTE1", "M") if synced else ""}
pto.mad %a0, %b0, %acc, %l{m}, %l{n}, %l{k} : !pto.ptr<f16, l0a>, !pto.ptr<f16, l0b>, !pto.ptr<f32, l0c>, i64, i64, i64
{flag("M", "FIX")}
pto.mte_l0c_gm %acc, %out, %l{m}, %l{n}, %l{m}, %l{n}, %l0, %l0, {clause}nz2nd
  : !pto.ptr<f32, l0c>, G[f32], i64, i64{WORDS}
pto.barrier <PIPE_ALL>"""
    text = module(function("k", "%a: G[f16], %b: G[f16], %out: G[f32]", body, "kernel"), "cube")
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape).astype(np.float16) for shape in ((m, k), (k, n)))
    out = np.zeros((m, n), np.float32)
    return outcome(text, a, b, out, arch="a5", check=True), out, a.astype(np.float64) @ b


@pytest.mark.parametrize("shape", [(16, 16, 16), (32, 64, 48)])
def test_a_product_in_fractals(shape):
    report, got, want = product(*shape)
    assert report.verdict == "clean", str(report)
    assert_allclose(got, want, atol=1e-4)


def test_the_fixpipe_applies_relu():
    _, got, want = product(16, 32, 32, "pre_relu(mode = normal_relu), ")
    assert_allclose(got, np.maximum(want, 0), atol=1e-4)


def test_cube_pipes_race():
    assert set(kinds(product(16, 16, 16, synced=False)[0])) == {"race"}
