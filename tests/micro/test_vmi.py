"""VMI's vectors have any length, and behave like plain arrays."""

import ml_dtypes
import numpy as np
from micro_text import numbers, result, scope
from numpy.testing import assert_allclose, assert_array_equal

X = numbers()
F = "L[256xf32]"
HEAD = f"""%a = pto.vmi.vload %x[%c0] : P[f32], index -> {F}
%b = pto.vmi.vload %x[%c256] : P[f32] -> {F}
%m = pto.vmi.create_mask %c200 : index -> K[256]
%whole = pto.vmi.create_mask %c256 : index -> K[256]
"""


def test_arithmetic_and_a_masked_store():
    body = f"""%p = pto.vmi.vmul %a, %b : {F}, {F} -> {F}
%less = pto.vmi.vcmp %a, %b, %whole {{cmp = "lt"}} : {F}, {F}, K[256] -> K[256]
%r = pto.vmi.vsel %less, %p, %a : K[256], {F}, {F} -> {F}
pto.vmi.vstore %r, %y[%c0], %m : {F}, P[f32], index, K[256]"""
    a, b = X[:200], X[256:456]
    assert_array_equal(result(scope(HEAD + body), X)[:201], np.r_[np.where(a < b, a * b, a), 7])


def test_pairs_are_split_and_joined():
    body = f"""%even, %odd = pto.vmi.vload %x[%c0] {{dist_mode = "dintlv"}} : P[f32] -> {F}, {F}
pto.vmi.vstore %odd, %even, %y[%c0] {{dist_mode = "intlv"}} : {F}, {F}, P[f32]"""
    assert_array_equal(result(scope(body), X)[:512].reshape(256, 2), X[:512].reshape(256, 2)[:, ::-1])


def test_a_group_count_counts_groups():
    body = f"""%sums = pto.vmi.vcadd %a, %whole {{group = 8, reassoc}} : {F}, K[256] -> L[8xf32]
%r = pto.vmi.vbrc %sums {{group = 8}} : L[8xf32] -> {F}
pto.vmi.vstore %r, %y[%c0] : {F}, P[f32]"""
    assert_allclose(result(scope(HEAD + body), X)[:256], X[:256].reshape(8, 32).sum(axis=1).repeat(32), atol=1e-5)


def test_a_conversion_keeps_the_order_of_lanes():
    body = f"""%n = pto.vmi.vcvt %a {{rounding = "R", saturate = "SAT"}} : {F} -> L[256xf8E4M3FN]
%r = pto.vmi.vcvt %n : L[256xf8E4M3FN] -> {F}
pto.vmi.vstore %r, %y[%c0] : {F}, P[f32]"""
    assert_array_equal(result(scope(HEAD + body), X)[:256], X[:256].astype(ml_dtypes.float8_e4m3fn).astype(np.float32))


def test_floats_become_integers_with_ties_to_even():
    x = np.rint(X * 10) / 2
    body = f"""%r = pto.vmi.vcvt %a {{saturate = "SAT"}} : {F} -> L[256xi32]
pto.vmi.vstore %r, %y[%c0] : L[256xi32], P[i32]"""
    assert_array_equal(result(scope(HEAD + body, "f32", "i32"), x, np.int32)[:256], np.rint(x[:256]))


def test_a_repeat_stride_starts_the_access_so_many_blocks_later():
    body = """%m = pto.vmi.create_mask %c64 : index -> K[64]
%a = pto.vmi.stride_load %x[%c0], %w2, %w3, %m : P[f32], i32, i32, K[64] -> L[64xf32]
pto.vmi.vstore %a, %y[%c0] : L[64xf32], P[f32]"""
    assert_array_equal(result(scope(body), X)[:64].reshape(8, 8), X[24:152].reshape(8, 16)[:, :8])
