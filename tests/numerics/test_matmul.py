"""Each fast way to multiply, against exact arithmetic."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import ml_dtypes
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ptolab.numerics.matmul import pack_scales, scaled, stacked_sums, sum_of_products
from ptolab.numerics.threads import keeping_threads

BF16 = ml_dtypes.bfloat16


@pytest.mark.parametrize("dtype", [np.int8, BF16, np.float16, np.float32])
@pytest.mark.parametrize("along_k", [False, True])
@pytest.mark.parametrize("shape", [(1, 7, 3), (16, 2100, 40), (48, 1024, 64)])
def test_every_path_gives_the_exact_product(dtype, along_k, shape):
    rows, depth, cols = shape
    random, high = np.random.default_rng(0), 128 if dtype == np.int8 else 16
    a, b = random.integers(-high, high, (rows, depth + 3)), random.integers(-high, high, (depth, cols))
    a[1::3] = 0
    start = random.integers(-9, 9, (1, cols))
    factors = a.astype(dtype)[:, 3:], b.astype(dtype, order="F" if along_k else "C")
    assert (sum_of_products([factors, factors], start) == 2 * a[:, 3:] @ b + start).all()


@pytest.mark.parametrize("order", ["C", "F"])
def test_int8_sums_stay_exact_past_what_a_float_holds(order):
    a, b = np.full((16, 8191), -128, np.int8), np.full((8191, 16), 127, np.int8, order)
    assert (sum_of_products([(a, b)]) == -128 * 127 * 8191).all()


@pytest.mark.parametrize(("value", "wanted"), [(2.0**-130, 2.0**-120), (np.inf, np.inf)])
def test_large_bf16_products_keep_subnormals_and_infinities(value, wanted):
    a, b = np.ones((16, 1024), BF16), np.full((1024, 64), value, BF16, "F")
    assert (sum_of_products([(a, b)]) == wanted).all()


@pytest.mark.parametrize("rows", [16, 256])
@pytest.mark.parametrize("tiny", ["row", "column"])
def test_one_line_of_subnormals_counts_among_ordinary_ones(rows, tiny):
    a, b = np.full((rows, 1024), 2.0**-120, BF16), np.full((1024, 64), 2.0**120, BF16, "F")
    if tiny == "row":
        a[3] = 2.0**-127
    else:
        a[:], b[:], b[:, 3] = 2.0**120, 2.0**-120, 2.0**-127
    np.testing.assert_array_equal(sum_of_products([(a, b)]), a.astype(float) @ b.astype(float))


def test_an_mx_scale_covers_32_elements():
    ones, exponents = np.ones((1, 40), ml_dtypes.float8_e4m3fn), np.array([[128, 126]], np.uint8)
    assert scaled(ones, exponents).tolist() == [[2.0] * 32 + [0.5] * 8]


def test_scales_are_packed_in_boxes_of_16_by_2():
    scales = np.arange(64, dtype=np.uint8).reshape(16, 4)
    packed = np.zeros((1, 64), np.uint8)
    pack_scales(scales.reshape(1, 64), packed, 16, by_columns=False)()
    assert packed.ravel().tolist() == [*scales[:, :2].ravel(), *scales[:, 2:].ravel()]


def test_float_products_have_the_same_bits_with_any_number_of_blas_threads_from_any_thread():
    a, b = np.random.default_rng(0).standard_normal((2, 250, 250), np.float32)
    with threadpool_limits(1):
        wanted = sum_of_products([(a, b)]).tobytes()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: sum_of_products([(a, b)]).tobytes(), range(16))) == {wanted}


def test_blas_gets_its_threads_back_when_another_thread_than_the_first_ends_last():
    def blas_threads():
        return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

    def hold(stack):
        stack.enter_context(keeping_threads()).hold_blas()
        return blas_threads()

    with threadpool_limits(2), ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as last:
        stacks = {first: ExitStack(), last: ExitStack()}
        for pool, stack in stacks.items():
            assert pool.submit(hold, stack).result() <= {1}
        for pool, stack in stacks.items():
            pool.submit(stack.close).result()
        assert blas_threads() <= {2}


def test_a_deep_product_has_the_same_bits_on_any_number_of_cores(monkeypatch):
    a, b = np.random.default_rng(0).standard_normal((2, 128, 5000), np.float32)
    results = set()
    for cores in (1, 2, 4):
        monkeypatch.setattr("ptolab.numerics.threads.usable_cores", lambda cores=cores: cores)
        results.add(sum_of_products([(a, b.T)]).tobytes())
    assert len(results) == 1
    np.testing.assert_allclose(np.frombuffer(results.pop(), np.float32), (a.astype(float) @ b.T).ravel(), atol=1e-3)


@pytest.mark.parametrize("dtype", [np.int8, BF16])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize(("rows", "depth", "cols"), [(3, 40, 5), (16, 1100, 48), (70, 4200, 300)])
def test_factors_may_be_stored_in_either_order(dtype, orders, rows, depth, cols):
    random = np.random.default_rng(0)
    a, b = random.integers(-8, 8, (rows, depth)), random.integers(-8, 8, (depth, cols))
    a[1] = 0
    result = sum_of_products([(a.astype(dtype, order=orders[0]), b.astype(dtype, order=orders[1]))])
    assert (result == a.astype(float) @ b.astype(float)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float16, BF16])
def test_equal_rows_give_equal_results_as_on_the_cube_unit(dtype):
    random = np.random.default_rng(0)
    row, b = random.standard_normal((1, 128)).astype(dtype), random.standard_normal((128, 128)).astype(dtype)
    a = row.repeat(16, axis=0)
    result = sum_of_products([(a, b)])
    assert (result == result[0]).all()
    a[7] *= 2  # the first row still equals the last
    np.testing.assert_allclose(sum_of_products([(a, b)]), a.astype(float) @ b.astype(float), atol=1e-4)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, BF16, np.float32])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC"])
@pytest.mark.parametrize("equal_rows", [0, 1, 3])
@pytest.mark.parametrize(("rows", "depth", "cols", "rights"), [(16, 48, 40, 3), (24, 256, 128, 1), (1, 1100, 8, 3)])
def test_each_sum_of_a_stack_has_the_bits_that_it_has_alone(dtype, orders, equal_rows, rows, depth, cols, rights):
    random = np.random.default_rng(0)

    def stack(count, shape, order):
        values = (random.standard_normal((count, *shape)) * 30).astype(dtype)
        return values if order == "C" else values.mT.copy().mT

    lhs, rhs = stack(3, (rows, depth), orders[0]), stack(rights, (depth, cols), orders[1])
    lhs[:equal_rows] = lhs[:equal_rows, :1]
    for index, total in enumerate(stacked_sums([(lhs, rhs), (lhs[:1], rhs[:1])])):
        assert total.tobytes() == sum_of_products([(lhs[index], rhs[index % rights]), (lhs[0], rhs[0])]).tobytes()


def test_a_product_can_be_made_after_the_main_thread_has_ended():
    script = """if True:
        import atexit, concurrent.futures.thread, numpy as np
        from ptolab.numerics.matmul import sum_of_products
        ones = np.ones((128, 5000), np.float32)
        atexit.register(lambda: print(sum_of_products([(ones, ones.T)]).min()))"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "5000.0\n"


@pytest.mark.parametrize("dtype", [np.float16, BF16, np.float32])
@pytest.mark.parametrize("live", [0, 1, 9, 30])
def test_rows_of_padding_still_meet_an_infinite_weight(dtype, live):
    a, b = np.zeros((32, 1024), dtype), np.ones((1024, 64), dtype)
    a[:live], b[5, 3] = 1, np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(sum_of_products([(a, b)]), a.astype(float) @ b.astype(float))
