"""Large products are worked out late and together, which nothing may be able to tell."""

from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from kernel_text import cube_tile, function, load, outcome, store

from ptolab.engine.memory import GlobalMemory
from ptolab.numerics.batch import Sum, sums_of_products
from ptolab.numerics.matmul import sum_of_products
from ptolab.trace.access import AccessShape, GlobalAccess

M, K, N = 64, 256, 128
KINDS = [("f16", np.float16, "f32"), ("bf16", ml_dtypes.bfloat16, "f32"), ("i8", np.int8, "i32")]


def product(element, result, after=""):
    """Each block multiplies its own rows of %a by all of %b."""
    shapes = {"ta": ("mat", M, K), "tb": ("mat", K, N), "l": ("left", M, K), "r": ("right", K, N)}
    t = {name: cube_tile(*shape, element) for name, shape in shapes.items()} | {"acc": cube_tile("acc", M, N, result)}
    body = "".join(f"%{name} = pto.alloc_tile : {type}\n" for name, type in t.items())
    body += f"""%row = arith.muli %block, %c64 : index
    {load("va", "%a", "%ta", t["ta"], M, K, element, row="%row")}{load("vb", "%b", "%tb", t["tb"], K, N, element)}
    pto.tmov ins(%ta : {t["ta"]}) outs(%l : {t["l"]})
    pto.tmov ins(%tb : {t["tb"]}) outs(%r : {t["r"]})
    pto.tmatmul ins(%l, %r : {t["l"]}, {t["r"]}) outs(%acc : {t["acc"]})
    {store("to", "%out", "%acc", t["acc"], M, N, result, row="%row")}{after}"""
    return function(body, f"%a: !pto.ptr<{element}>, %b: !pto.ptr<{element}>, %out: !pto.ptr<{result}>", kind="cube")


def run(text, a, b, result="f32"):
    out = np.zeros((len(a), N), np.float32 if result == "f32" else np.int32)
    assert outcome(text, a, b, out, blocks=len(a) // M, insert_sync=True).verdict == "clean"
    return out


@pytest.mark.parametrize(("element", "dtype", "result"), KINDS)
def test_the_products_of_many_blocks_all_arrive(element, dtype, result):
    random = np.random.default_rng(0)
    a, b = random.integers(-128, 128, (70 * M, K)), random.integers(-128, 128, (K, N))
    assert (run(product(element, result), a.astype(dtype), b.astype(dtype), result) == a @ b.astype(float)).all()


def test_a_factor_may_be_overwritten_once_the_product_is_stored():
    a, b = np.ones((M, K), np.float16), np.ones((K, N), np.float16)
    after = "%big = arith.constant 1000.0 : f16\npto.store_scalar %big, %b[%c0] : !pto.ptr<f16>, f16\n"
    assert (run(product("f16", "f32", after), a, b) == K).all()
    assert b[0, 0] == 1000


def test_a_stored_product_can_be_read_and_written_over():
    after = """%seen = pto.load_scalar %out[%c0] : !pto.ptr<f32> -> f32
    %twice = arith.addf %seen, %seen : f32
    pto.store_scalar %twice, %out[%c1] : !pto.ptr<f32>, f32"""
    out = run(product("f16", "f32", after), np.ones((M, K), np.float16), np.ones((K, N), np.float16))
    assert out[0, :3].tolist() == [K, 2 * K, K]


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, np.int8])
def test_a_product_has_the_same_bits_alone_and_in_a_batch(dtype):
    random = np.random.default_rng(1)
    weight = (random.normal(size=(256, 1024)) * 20).astype(dtype).T
    sums = [
        Sum([((random.normal(size=(rows, 1024)) * 20).astype(dtype), weight)], None, (rows, 0)) for rows in range(1, 20)
    ]
    for work, result in zip(sums, sums_of_products(sums, lambda _, result: result.whole()), strict=True):
        assert result.tobytes() == sum_of_products(work.factors).tobytes()


@pytest.mark.parametrize(
    ("down", "across"), [(M, 0), (0, N), (M, N), (0, 0), (M // 2, 0), (0, N // 2), (1, N), (0, 192)]
)
def test_results_that_overlap_are_written_in_the_order_of_their_stores(down, across):
    """The tiles lie in a matrix that is two tiles wide, and may run on into its next row."""
    random, memory, count = np.random.default_rng(2), GlobalMemory(0), 12
    out, pitch = np.zeros(16 * M * 2 * N, np.int32), 2 * N
    address, expected = memory.attach(out, "out"), out.copy()
    pattern = AccessShape(out.dtype, (M, N), (4 * pitch, 4))
    access = GlobalAccess("%to", "dst", "gm", (pattern.box,), False, True, pattern=pattern)
    weights = random.integers(-9, 9, (2, 4096, N), np.int8)
    for index in range(count):
        lhs, first = random.integers(-9, 9, (M, 4096), np.int8), index * (down * pitch + across)
        work = Sum([(lhs, weights[index % 2])], None, (object(), index % 2))  # so that later ones are computed sooner
        memory.defer_store(SimpleNamespace(gm=[access]), address + 4 * first, work, [])
        expected[first:][: M * pitch].reshape(M, pitch)[:, :N] = lhs.astype(np.float32) @ weights[index % 2]
    memory.pending.materialize()
    assert (out == expected).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.int8])
@pytest.mark.parametrize("order", ["C", "F"])
def test_padded_tiles_of_one_weight_have_the_bits_that_they_have_alone(dtype, order):
    random = np.random.default_rng(3)
    weight = (random.normal(size=(1500, 96)) * 20).astype(dtype, order=order)
    tiles = (random.normal(size=(8, 32, 1500)) * 20).astype(dtype)
    for tile, live in zip(tiles, [32, 32, 0, 0, 5, 5, 30, 32], strict=True):
        tile[live:] = 0
    tiles[7] = tiles[7, 0]
    sums = [Sum([(tile, weight)], None, (index, 0)) for index, tile in enumerate(tiles)]
    for tile, result in zip(tiles, sums_of_products(sums, lambda _, result: result.whole()), strict=True):
        assert result.tobytes() == sum_of_products([(tile, weight)]).tobytes()
        np.testing.assert_allclose(result, tile.astype(float) @ weight.astype(float), atol=0.1)


def test_weights_that_are_stored_in_different_orders_each_keep_their_own_method(monkeypatch):
    """One takes dot products and the other BLAS, although they have one shape and one left factor."""
    pytest.importorskip("numkong")
    monkeypatch.setattr("ptolab.numerics.dot_products.has_dot_products", lambda dtype: True)
    random = np.random.default_rng(4)
    lhs, weight = (random.normal(size=shape).astype(ml_dtypes.bfloat16) for shape in [(32, 128), (128, 512)])
    sums = [Sum([(lhs, weight.copy("CF"[index % 2]))], None, (0, index)) for index in range(32)]
    for work, result in zip(sums, sums_of_products(sums, lambda _, result: result.whole()), strict=True):
        assert result.tobytes() == sum_of_products(work.factors).tobytes()


@pytest.mark.parametrize("only_avx2", [False, True])
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.int8])
@pytest.mark.parametrize("order", ["C", "F"])
def test_tiles_of_a_wide_weight_are_stored_exactly_by_the_methods_of_any_cpu(only_avx2, dtype, order, monkeypatch):
    """The tiles of the left factor are full, padded with zeros, and padded with a row. Small integers sum exactly."""
    pytest.importorskip("numkong")
    for module in ("matmul", "dot_products"):
        monkeypatch.setattr(f"ptolab.numerics.{module}.has_only_avx2", lambda: only_avx2)
    monkeypatch.setattr(
        "ptolab.numerics.dot_products.has_dot_products", lambda given: given == np.int8 or not only_avx2
    )
    random, memory, (rows, depth, cols) = np.random.default_rng(5), GlobalMemory(0), (32, 3000, 300)
    tiles, weight = random.integers(-9, 9, (3, rows, depth)), random.integers(-9, 9, (depth, 2 * cols))
    tiles[1, 5:], tiles[2, 9:] = 0, tiles[2, 9]
    expected = tiles.reshape(-1, depth).astype(float) @ weight.astype(float)
    out = np.ones(expected.shape, np.int32 if dtype is np.int8 else np.float32)
    address, pattern = memory.attach(out, "out"), AccessShape(out.dtype, (rows, cols), out.strides)
    access = GlobalAccess("%to", "dst", "gm", (pattern.box,), False, True, pattern=pattern)
    halves = np.hsplit(weight.astype(dtype, order=order), 2)
    for down, across in np.ndindex(3, 2):
        work = Sum([(tiles[down].astype(dtype), halves[across])], None, (down, across))
        memory.defer_store(SimpleNamespace(gm=[access]), address + 4 * cols * (2 * rows * down + across), work, [])
    memory.pending.materialize()
    assert (out == expected).all()
