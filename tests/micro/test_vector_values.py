"""What VPTO's vector ops compute, beside NumPy."""

import ml_dtypes
import numpy as np
import pytest
from micro_text import numbers, result, scope
from numpy.testing import assert_allclose, assert_array_equal

X, N = numbers(), numbers(np.int32)
DTYPES = {"f32": np.float32, "f16": np.float16, "i32": np.int32, "i16": np.int16, "ui16": np.uint16, "ui32": np.uint32}


def computed(lines, x, source="f32", dest=None, active=50):
    """%r, given %a and %b as the first two registers of `x`, and %m with `active` lanes."""
    dest = dest or source
    bits, out = (8 * np.dtype(DTYPES[name]).itemsize for name in (source, dest))
    body = f"""%a = pto.vlds %x[%c0] : P[{source}] -> V[{source}]
%b = pto.vlds %x[%c{2048 // bits}] : P[{source}] -> V[{source}]
%m, %left = pto.plt_b{bits} %w{active} : i32 -> M[{bits}], i32
{lines}
pto.vsts %r, %y[%c0], %all{out} : V[{dest}], P[{dest}], M[{out}]"""
    return result(scope(body, source, dest), x, DTYPES[dest])[: 2048 // out]


def padded(values, lanes=64):
    return np.pad(values, (0, lanes - len(values)))


BINARY = {"vadd": np.add, "vsub": np.subtract, "vmul": np.multiply, "vmax": np.maximum, "vmin": np.minimum}
BITWISE = {"vand": np.bitwise_and, "vor": np.bitwise_or, "vxor": np.bitwise_xor}


@pytest.mark.parametrize(
    ("op", "element"),
    [(op, e) for op in BINARY for e in ("f32", "f16", "i32")] + [(op, "ui16") for op in BITWISE] + [("vdiv", "f32")],
)
def test_two_registers_and_zeros_in_inactive_lanes(op, element):
    x = numbers(DTYPES[element])
    lanes = 256 // x.itemsize
    line = f"%r = pto.{op} %a, %b, %m : V[{element}], V[{element}], M[{8 * x.itemsize}] -> V[{element}]"
    want = (BINARY | BITWISE | {"vdiv": np.divide})[op](x[:50], x[lanes : lanes + 50])
    assert_array_equal(computed(line, x, element), padded(want, lanes))


@pytest.mark.parametrize(
    ("op", "function"), [("vabs", abs), ("vneg", np.negative), ("vexp", np.exp), ("vln", np.log), ("vsqrt", np.sqrt)]
)
def test_one_register(op, function):
    x = abs(X) if op in ("vln", "vsqrt") else X
    assert_allclose(computed(f"%r = pto.{op} %a, %m : V[f32], M[32] -> V[f32]", x), padded(function(x[:50])), 1e-6)


def test_scalars_and_shifts():
    assert_array_equal(computed("%r = pto.vadds %a, %w5, %m : V[i32], i32, M[32] -> V[i32]", N, "i32")[:50], N[:50] + 5)
    shift = "%n = arith.constant 3 : i16\n%r = pto.vshrs %a, %n, %m : V[i32], i16, M[32] -> V[i32]"
    assert_array_equal(computed(shift, N, "i32")[:50], N[:50] >> 3)


def test_compare_and_select():
    lines = """%less = pto.vcmp %a, %b, %m, "lt" : V[f32], V[f32], M[32] -> M[32]
%r = pto.vsel %a, %b, %less : V[f32], V[f32], M[32] -> V[f32]"""
    assert_array_equal(computed(lines, X), np.r_[np.minimum(X[:50], X[64:114]), X[114:128]])


def test_both_halves_of_a_product():
    both = N[:64].astype(np.int64) * N[64:128]
    for results, want in (("%r, %high", both.astype(np.int32)), ("%low, %r", both >> 32)):
        line = f"{results} = pto.vmull %a, %b, %all32 : V[i32], V[i32], M[32] -> V[i32], V[i32]"
        assert_array_equal(computed(line, N, "i32"), want)


def test_reductions():
    def reduced(op):
        return computed(f"%r = pto.{op} %a, %m : V[f32], M[32] -> V[f32]", X)

    assert_allclose(reduced("vcadd"), padded([X[:50].sum()]), 1e-5)
    assert_allclose(reduced("vcgadd"), padded(padded(X[:50]).reshape(8, 8).sum(axis=1)), atol=1e-6)
    assert_allclose(reduced("vcpadd")[:50], X[:50].cumsum(), atol=1e-5)
    largest = reduced("vcmax")
    assert (largest[0], largest.view(np.int32)[1]) == (X[:50].max(), X[:50].argmax())


@pytest.mark.parametrize(
    ("letter", "function"),
    [("R", np.rint), ("F", np.floor), ("C", np.ceil), ("Z", np.trunc), ("A", lambda x: np.trunc(x + np.sign(x) / 2))],
)
def test_rounding_to_integers(letter, function):
    x = np.rint(X * 20) / 4
    line = f'%r = pto.vcvt %a, %all32 {{rnd = "{letter}", sat = "SAT"}} : V[f32], M[32] -> V[i32]'
    assert_array_equal(computed(line, x, "f32", "i32"), function(x[:64]))


def test_narrowing_fills_every_second_lane_and_saturates():
    x = np.r_[np.float32([1e9, -np.inf, np.nan]), X[3:]]
    line = '%r = pto.vcvt %a, %all32 {part = "ODD", rnd = "R", sat = "SAT"} : V[f32], M[32] -> V[f16]'
    got = computed(line, x, "f32", "f16")
    assert_array_equal(got[1::2], np.r_[65504, -65504, 0, X[3:64].astype(np.float16)])
    assert not got[::2].any()


def test_widening_reads_every_second_lane():
    x = numbers(np.float16)
    line = '%r = pto.vcvt %a, %all16 {part = "EVEN"} : V[f16], M[16] -> V[f32]'
    assert_array_equal(computed(line, x, "f16", "f32"), x[:128:2])


def test_negative_halves_widen_to_unsigned_zeros():
    x = numbers(np.int16)
    line = '%r = pto.vcvt %a, %all16 {part = "ODD"} : V[i16], M[16] -> V[ui32]'
    assert_array_equal(computed(line, x, "i16", "ui32"), np.maximum(x[1:128:2], 0))


def test_bfloat16():
    lines = """%n = pto.vcvt %a, %all32 {part = "EVEN", rnd = "R", sat = "SAT"} : V[f32], M[32] -> V[bf16]
%r = pto.vbitcast %n : V[bf16] -> V[ui16]"""
    assert_array_equal(computed(lines, X, "f32", "ui16")[::2], X[:64].astype(ml_dtypes.bfloat16).view(np.uint16))


PAIR = "V[i32], V[i32] -> V[i32], V[i32]"


@pytest.mark.parametrize(
    ("lines", "want"),
    [
        (f"%low, %r = pto.vintlv %a, %b : {PAIR}", np.c_[N[32:64], N[96:128]].ravel()),
        (f"%even, %r = pto.vdintlv %a, %b : {PAIR}", N[1:128:2]),
        ('%r = pto.vci %w9 {order = "ASC"} : i32 -> V[i32]', np.arange(9, 73)),
        ("%r = pto.vbr %w9 : i32 -> V[i32]", np.full(64, 9)),
        (
            '%i = pto.vci %w63 {order = "DESC"} : i32 -> V[i32]\n%r = pto.vselr %a, %i : V[i32], V[i32] -> V[i32]',
            N[63::-1],
        ),
        (
            '%k = pto.vcmps %a, %w0, %all32, "gt" : V[i32], i32, M[32] -> M[32]\n'
            "%r = pto.vsqz %a, %k : V[i32], M[32] -> V[i32]",
            padded(N[:64][N[:64] > 0]),
        ),
        ('%r = pto.vlds %x[%c3] {dist = "BRC_B32"} : P[i32] -> V[i32]', np.full(64, N[3])),
        ('%r = pto.vlds %x[%c8] {dist = "BRC_BLK"} : P[i32] -> V[i32]', np.tile(N[8:16], 8)),
        ('%r = pto.vlds %x[%c8] {dist = "E2B_B32"} : P[i32] -> V[i32]', N[8:16].repeat(8)),
        ('%e, %r = pto.vldsx2 %x[%c8], "DINTLV_B32" : P[i32], index -> V[i32], V[i32]', N[9:136:2]),
        (
            "%p = pto.addptr %x, %c3 : P[i32] -> P[i32]\n%s = pto.vldas %p : P[i32] -> !pto.align\n"
            "%r, %t = pto.vldus %p, %s : P[i32], !pto.align -> V[i32], !pto.align",
            N[3:67],
        ),
        (
            "%k = pto.vbr %w1023 : i32 -> V[i32]\n%i = pto.vand %a, %k, %all32 : V[i32], V[i32], M[32] -> V[i32]\n"
            "%r = pto.vgather2 %x, %i, %m : P[i32], V[i32], M[32] -> V[i32]",
            padded(N[N[:50] & 1023]),
        ),
    ],
)
def test_moving_lanes(lines, want):
    assert_array_equal(computed(lines, N, "i32"), want)


@pytest.mark.parametrize(
    ("dist", "pick"),
    [
        ("US_B16", lambda x: x[:64].repeat(2)),
        ("DS_B16", lambda x: x[:256:2]),
        ("UNPK_B16", lambda x: x[:64].astype("u4").view("u2")),
    ],
)
def test_loads_of_halves(dist, pick):
    x = numbers(np.uint16)
    assert_array_equal(computed(f'%r = pto.vlds %x[%c0] {{dist = "{dist}"}} : P[ui16] -> V[ui16]', x, "ui16"), pick(x))


def stored(lines):
    head = "%a = pto.vlds %x[%c0] : P[i32] -> V[i32]\n%m, %left = pto.plt_b32 %w50 : i32 -> M[32], i32\n"
    return result(scope(head + lines, "i32"), N)


def test_a_store_leaves_inactive_lanes_alone():
    assert_array_equal(stored("pto.vsts %a, %y[%c8], %m : V[i32], P[i32], M[32]")[7:59], np.r_[7, N[:50], 7])


def test_a_packing_store_keeps_low_halves():
    y = stored('pto.vsts %a, %y[%c0], %m {dist = "PK_B32"} : V[i32], P[i32], M[32]')
    assert_array_equal(y.view(np.int16)[:51], np.r_[N[:50].astype(np.int16), 7])


def test_scatter():
    y = stored("""%i = pto.vci %w99 {order = "DESC"} : i32 -> V[i32]
pto.vscatter %a, %y, %i, %m : V[i32], P[i32], V[i32], M[32]""")
    assert_array_equal(y[49:101], np.r_[7, N[49::-1], 7])


def test_a_predicate_has_a_bit_for_each_byte():
    y = stored("""%k = pto.pnot %m, %all32 : M[32], M[32] -> M[32]
pto.psts %k, %y[%c0], "NORM" : M[32], P[i32], index""")
    assert_array_equal(np.unpackbits(y[:8].view(np.uint8), bitorder="little")[::4], np.arange(64) >= 50)


def test_a_store_that_advances_its_pointer_writes_at_the_old_one():
    y = stored("""%next = pto.vsts %a, %y[%c64], %all32 : V[i32], P[i32], M[32] -> P[i32]
pto.vsts %a, %next[%c0], %m : V[i32], P[i32], M[32]""")
    assert_array_equal(y[:115], np.r_[N[:64], N[:50], 7])


def test_a_stream_stores_what_was_squeezed():
    y = stored("""pto.sprclr "AR"
%k = pto.vcmps %a, %w0, %all32, "gt" : V[i32], i32, M[32] -> M[32]
%kept = pto.vsqz %a, %k : V[i32], M[32] -> V[i32]
%s = pto.init_align : !pto.align
%t = pto.vstur %s, %kept, %y, "POST_UPDATE" : !pto.align, V[i32], P[i32] -> !pto.align
pto.vstar %t, %y : !pto.align, P[i32]""")
    want = np.r_[N[:64][N[:64] > 0], 7]
    assert_array_equal(y[: len(want)], want)
