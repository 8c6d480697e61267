"""Run-time arithmetic against Python's and NumPy's."""

import operator

import numpy as np
import pytest

from ptolab import pto

INTEGERS = {pto.i8: np.int8, pto.i32: np.int32, pto.i64: np.int64, pto.ui16: np.uint16, pto.ui32: np.uint32}
RELATIONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
SHARED = [operator.add, operator.sub, operator.mul, *RELATIONS]
WHOLE = [operator.floordiv, operator.mod, operator.and_, operator.or_, operator.xor]


def computed(functions, lhs, rhs, dtype):
    """A row for each function, applied in a kernel to each pair of elements."""

    @pto.jit
    def kernel(a, b, out):
        for i in pto.range(a.shape[0]):
            for row, function in enumerate(functions):
                out[row, i] = function(a[i], b[i])
        pto.flush_cache()

    out = np.zeros((len(functions), len(lhs)), dtype)
    kernel(lhs, rhs, out)
    return out


@pytest.mark.parametrize("dtype", INTEGERS.values())
def test_integer_operators(dtype):
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    lhs, rhs = random.integers(limits.min, limits.max, (2, 64), dtype)
    rhs[:32] = random.integers(-9, 9, 32).astype(dtype)
    rhs[rhs == 0] = 3
    rhs[-1] = lhs[-1]
    unary = [lambda a, b: -a, lambda a, b: ~a, lambda a, b: abs(a), lambda a, b: a >> 3, lambda a, b: a << 2]
    functions = [*SHARED, *WHOLE, *unary, lambda a, b: 7 - a**3, lambda a, b: a % 5, lambda a, b: a // 5]
    want = [function(lhs, rhs).astype(dtype) for function in functions]
    np.testing.assert_array_equal(computed(functions, lhs, rhs, dtype), want)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_float_operators(dtype):
    lhs, rhs = np.random.default_rng(0).standard_normal((2, 32)).astype(dtype)
    lhs[0] = np.nan
    functions = [*SHARED, operator.truediv, lambda a, b: -a, lambda a, b: abs(a), lambda a, b: 2 / b + 0.5]
    want = [function(lhs, rhs).astype(dtype) for function in functions]
    np.testing.assert_array_equal(computed(functions, lhs, rhs, dtype), want)


def test_functions():
    lhs, rhs = np.array([7, -7, 7, -7, 6], np.int32), np.array([2, 2, -2, -2, 3], np.int32)
    functions = [pto.div, pto.rem, pto.ceildiv, pto.min, pto.max, lambda a, b: pto.select((a > 0) & ~(b > 0), a, 1)]
    want = [[3, -3, -3, 3, 2], [1, -1, 1, -1, 0], [4, -3, -3, 4, 2], [2, -7, -2, -7, 3], [7, 2, 7, -2, 6]]
    assert computed(functions, lhs, rhs, np.int32).tolist() == [*want, [1, 1, 7, 1, 1]]


def test_conversions():
    floats, whole = np.array([2.75, -2.75, 100.0], np.float32), np.array([200, 1, 255], np.uint8)
    functions = [
        lambda a, b: pto.i32(a),
        lambda a, b: pto.index(a),
        lambda a, b: pto.i8(b),
        lambda a, b: a * b,
        lambda a, b: pto.sqrt(b),
        lambda a, b: pto.bitcast(a, pto.i32) >> 23,
        lambda a, b: pto.bf16(pto.f16(a)),
    ]
    want = [[2, -2, 100], [2, -2, 100], [-56, 1, -1], floats * whole, np.sqrt([200, 1, 255])]
    want += [floats.view(np.int32) >> 23, floats]
    np.testing.assert_allclose(computed(functions, floats, whole, np.float32), want, rtol=1e-6)


def test_local_arrays_and_structs():
    @pto.jit
    def kernel(out, at: pto.i32):
        squares = pto.LocalArray([8], pto.i32)
        for i in pto.range(8):
            squares[i] = i * i
        record = pto.declare_struct(pto.struct_type(pto.f32, pto.struct_type(pto.i32)))
        pto.struct_set(record, (1, 0), squares[at])
        out[0] = pto.struct_get(record, (1, 0))
        pto.flush_cache()

    kernel.test(pto.expect(np.array([25], np.int32)), 5)
