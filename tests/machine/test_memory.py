"""Loads, stores and the bytes behind tiles."""

import ml_dtypes
import numpy as np
import pytest
from kernel_text import ROW, cube_tile, function, kinds, lines_of, load, outcome, store, view

PARAMS = "%x: !pto.ptr<f32>, %out: !pto.ptr<f32>"


def run(body, x, shape, params=PARAMS, dtype=np.float32, **options):
    out = np.full(shape, -1, dtype)
    report = outcome(function(body, params), x, out, insert_sync=True, **options)
    assert report.verdict == "clean", str(report)
    return out


def at(name, address, type, valid=""):
    return f"%{name}_at = arith.constant {address} : i64\n%{name} = pto.alloc_tile addr = %{name}_at {valid} : {type}\n"


@pytest.mark.parametrize("row", ["%c4", "%minus"])
def test_a_store_outside_its_buffer_touches_nothing(row):
    memory = np.zeros((12, 8), np.float32)
    body = f"%minus = arith.subi %block, %c1 : index\n%a = pto.alloc_tile : {ROW}\n" + load("in", "%x", "%a", ROW, 1, 8)
    report = outcome(
        function(body + store("to", "%out", "%a", ROW, 1, 8, row=row), PARAMS), np.ones(8, np.float32), memory[4:8]
    )
    assert kinds(report) == ["out-of-bounds"]
    assert lines_of(report.findings[0])[0].startswith("pto.tstore")
    assert "of %out, which has 128 bytes" in report.findings[0].message
    assert not memory.any()


def test_a_view_may_be_larger_than_its_buffer():
    tile = "!pto.tile_buf<vec, 8x8xf32, valid=2x8>"
    loading = load("in", "%x", "%a", tile, 2, 8, height="%c8")
    body = f"%a = pto.alloc_tile : {tile}\n" + loading + store("to", "%out", "%a", tile, 2, 8)
    x = np.arange(16, dtype=np.float32)
    assert run(body, x, 16).tolist() == x.tolist()


@pytest.mark.parametrize(("arch", "found"), [("a3", ["out-of-bounds"]), ("a5", [])])
def test_ub_has_its_real_size(arch, found):
    text = function(at("a", 192 * 1024, ROW) + load("in", "%x", "%a", ROW, 1, 8), PARAMS)
    assert kinds(outcome(text, np.ones(8, np.float32), np.ones(8, np.float32), arch=arch))[-1:] == found


def test_two_layouts_at_one_address_share_their_bytes():
    rows, cols = "!pto.tile_buf<vec, 8x16xf32>", "!pto.tile_buf<vec, 16x8xf32, blayout=col_major>"
    x = np.arange(128, dtype=np.float32).reshape(8, 16)
    element = (
        f"%v = pto.tgetval ins(%b, %c3 : {cols}, index) outs : f32\npto.store_scalar %v, %out[%c0] : !pto.ptr<f32>, f32"
    )
    assert run(at("a", 64, rows) + at("b", 64, cols) + load("in", "%x", "%a", rows, 8, 16) + element, x, 1)[0] == 3


def test_a_fractal_tile_read_as_plain_bytes_shows_its_boxes():
    boxed, flat = cube_tile("mat", 32, 16, "f32"), "!pto.tile_buf<mat, 1x512xf32>"
    x = np.arange(512, dtype=np.float32).reshape(32, 16)
    body = (
        at("a", 0, boxed)
        + at("b", 0, flat)
        + load("in", "%x", "%a", boxed, 32, 16)
        + store("to", "%out", "%b", flat, 1, 512)
    )
    assert run(body, x, 512).tolist() == [*x[:, :8].ravel(), *x[:, 8:].ravel()]


def test_a_subview_is_a_window_on_its_parent():
    whole, part = "!pto.tile_buf<vec, 8x16xf32>", "!pto.tile_buf<vec, 2x8xf32>"
    cut = f"%p = pto.subview %a[%c3, %c8] sizes [2, 8] : {whole} -> {part}\n"
    body = (
        f"%a = pto.alloc_tile : {whole}\n"
        + load("in", "%x", "%a", whole, 8, 16)
        + cut
        + store("to", "%out", "%p", part, 2, 8)
    )
    x = np.arange(128, dtype=np.float32).reshape(8, 16)
    assert (run(body, x, (2, 8)) == x[3:5, 8:]).all()


def test_a_load_pads_its_last_block():
    narrow = "!pto.tile_buf<vec, 1x16xf32, valid=1x5, pad=3>"
    body = (
        at("a", 0, narrow)
        + at("b", 0, ROW)
        + load("in", "%x", "%a", narrow, 1, 5)
        + store("to", "%out", "%b", ROW, 1, 8)
    )
    assert run(body, np.ones(5, np.float32), 8).tolist() == [1] * 5 + [-np.inf] * 3


def test_atomic_stores_add_up():
    add = "{atomicType = #pto<atomic_type atomic_add>}"
    body = (
        f"%a = pto.alloc_tile : {ROW}\n"
        + load("in", "%x", "%a", ROW, 1, 8)
        + store("to", "%out", "%a", ROW, 1, 8, attrs=add)
    )
    assert run(body, np.full(8, 2, np.float32), 8, blocks=100, check=True).tolist() == [199] * 8


def k_loop(element, result, between=""):
    """16x128 times 128x32, in four steps."""
    a, b, acc = cube_tile("mat", 16, 32, element), cube_tile("mat", 32, 32, element), cube_tile("acc", 16, 32, result)
    lhs, rhs = cube_tile("left", 16, 32, element), cube_tile("right", 32, 32, element)
    tiles = "".join(
        at(*tile) for tile in (("ta", 0, a), ("tb", 8192, b), ("l", 0, lhs), ("r", 0, rhs), ("acc", 0, acc))
    )
    body = f"""{tiles}scf.for %k = %c0 to %c128 step %c32 {{
      %from = pto.addptr %a, %k : !pto.ptr<{element}> -> !pto.ptr<{element}>
      {load("va", "%from", "%ta", a, 16, 32, element, pitch=128)}{load("vb", "%b", "%tb", b, 32, 32, element, row="%k")}
      pto.tmov ins(%ta : {a}) outs(%l : {lhs})
      pto.tmov ins(%tb : {b}) outs(%r : {rhs})
      %first = arith.cmpi eq, %k, %c0 : index
      scf.if %first {{
        pto.tmatmul ins(%l, %r : {lhs}, {rhs}) outs(%acc : {acc})
      }} else {{
        pto.tmatmul.acc ins(%acc, %l, %r : {acc}, {lhs}, {rhs}) outs(%acc : {acc})
      }}
    }}
    {between}{store("to", "%out", "%acc", acc, 16, 32, result)}"""
    return function(body, f"%a: !pto.ptr<{element}>, %b: !pto.ptr<{element}>, %out: !pto.ptr<{result}>", kind="cube")


@pytest.mark.parametrize(
    ("element", "dtype", "result"),
    [
        ("f32", np.float32, "f32"),
        ("f16", np.float16, "f32"),
        ("bf16", ml_dtypes.bfloat16, "f32"),
        ("i8", np.int8, "i32"),
    ],
)
def test_a_k_loop_is_the_whole_product(element, dtype, result):
    random = np.random.default_rng(0)
    a, b = random.integers(-128, 128, (16, 128)), random.integers(-128, 128, (128, 32))
    out = np.zeros((16, 32), np.float32 if result == "f32" else np.int32)
    assert outcome(k_loop(element, result), a.astype(dtype), b.astype(dtype), out, insert_sync=True).verdict == "clean"
    assert (out == a @ b).all()


def test_a_product_keeps_the_factors_that_were_loaded_when_their_source_is_overwritten():
    a, b, out = np.ones((16, 128), np.float32), np.ones((128, 32), np.float32), np.zeros((16, 32), np.float32)
    clobber = "%big = arith.constant 1000.0 : f32\npto.store_scalar %big, %b[%c0] : !pto.ptr<f32>, f32\n"
    outcome(k_loop("f32", "f32", clobber), a, b, out, insert_sync=True)
    assert b[0, 0] == 1000
    assert (out == 128).all()


def test_a_product_may_be_stored_over_its_own_factor():
    memory = np.ones(128 * 32, np.float32)
    outcome(k_loop("f32", "f32"), np.ones((16, 128), np.float32), memory, memory[:512], insert_sync=True)
    assert memory.tolist() == [128] * 512 + [1] * (len(memory) - 512)


@pytest.mark.parametrize(("relu", "scale"), [(False, 0.5), (True, 3.0)])
def test_the_fixpipe_scales_rounds_and_saturates(relu, scale):
    acc = cube_tile("acc", 16, 32, "i32")
    text, operand = view("q", "%narrow", 16, 32, "i8")
    bits = int(np.float32(scale).view(np.uint32))
    attrs = "{reluPreMode = #pto<relu_pre_mode normal_relu>}" * relu
    quantize = (
        f"{text}%s = arith.constant {bits} : i64\npto.tstore ins(%acc : {acc}, %s : i64) outs({operand}) {attrs}\n"
    )
    kernel = k_loop("i8", "i32", quantize).replace("%out: ", "%narrow: !pto.ptr<i8>, %out: ")
    random = np.random.default_rng(1)
    a, b = random.integers(-2, 3, (16, 128)), random.integers(-2, 3, (128, 32))
    narrow = np.zeros((16, 32), np.int8)
    outcome(kernel, a.astype(np.int8), b.astype(np.int8), narrow, np.zeros((16, 32), np.int32), insert_sync=True)
    assert (narrow == np.clip(np.rint(a @ b * scale), 0 if relu else -128, 127)).all()


def indexed(op, attrs):
    data, picks = "!pto.tile_buf<vec, 8x8xf32>", "!pto.tile_buf<vec, 1x8xi32>"
    text, table = view("table", "%x" if op == "mgather" else "%out", 4, 8)
    name, type = table.split(" : ")
    body = f"{text}%d = pto.alloc_tile : {data}\n%i = pto.alloc_tile : {picks}\n" + load(
        "vi", "%picks", "%i", picks, 1, 8, "i32"
    )
    attrs = f"{{coalesce = #pto<coalesce row>{attrs}}}"
    if op == "mgather":
        body += f"pto.mgather ins({name}, %i : {type}, {picks}) outs(%d : {data}) {attrs}\n" + store(
            "to", "%out", "%d", data, 8, 8
        )
    else:
        body += (
            load("in", "%x", "%d", data, 8, 8) + f"pto.mscatter ins(%d, %i : {data}, {picks}) outs({table}) {attrs}\n"
        )
    return function(body, PARAMS + ", %picks: !pto.ptr<i32>")


PICKS = np.array([3, 0, 0, 2, 5, 1, 9, 3], np.int32)


@pytest.mark.parametrize(
    ("policy", "rows"),
    [("clamp", [3, 0, 0, 2, 3, 1, 3, 3]), ("wrap", [3, 0, 0, 2, 1, 1, 1, 3]), ("zero", [3, 0, 0, 2, 4, 1, 4, 3])],
)
def test_mgather_limits_its_indices(policy, rows):
    x, out = np.arange(1, 33, dtype=np.float32).reshape(4, 8), np.ones((8, 8), np.float32)
    outcome(indexed("mgather", f", gatherOob = #pto<gather_oob {policy}>"), x, out, PICKS.copy(), insert_sync=True)
    assert (out == np.vstack([x, np.zeros(8)])[rows]).all()


def test_mgather_with_no_policy_reports_an_index_outside_the_table():
    report = outcome(
        indexed("mgather", ""), np.ones(32, np.float32), np.ones(64, np.float32), PICKS.copy(), insert_sync=True
    )
    assert kinds(report) == ["out-of-bounds"]


def test_mgather_reads_a_column_of_indices_from_a_view_of_any_rank():
    data, column = "!pto.tile_buf<mat, 16x8xf32, blayout=col_major, slayout=row_major>", "1x1x1x16x1xi32"
    text, table = view("table", "%x", 4, 8)
    name, type = table.split(" : ")
    body = f"""{text}%n0 = arith.constant 0 : index
%n1 = arith.constant 1 : index
%n16 = arith.constant 16 : index
%all = pto.make_tensor_view %picks, shape = [%n1, %n1, %n1, %n16, %n1], strides = [%n16, %n16, %n16, %n1, %n1]
  : !pto.tensor_view<{column}>
%i = pto.partition_view %all, offsets = [%n0, %n0, %n0, %n0, %n0], sizes = [%n1, %n1, %n1, %n16, %n1]
  : !pto.tensor_view<{column}> -> !pto.partition_tensor_view<{column}>
%d = pto.alloc_tile : {data}
pto.mgather ins({name}, %i : {type}, !pto.partition_tensor_view<{column}>) outs(%d : {data})
  {{coalesce = #pto<coalesce row>}}
"""
    x, picks = np.ones(32, np.float32), np.zeros(16, np.int32)
    report = outcome(function(body, PARAMS + ", %picks: !pto.ptr<i32>"), x, x.copy(), picks, insert_sync=True)
    assert report.verdict == "clean"


def test_mscatter_adds_repeated_rows_and_skips_those_outside():
    attrs = ", scatterAtomicOp = #pto<scatter_atomic_op add>, scatterOob = #pto<scatter_oob skip>"
    x, out = np.repeat(np.arange(1, 9, dtype=np.float32), 8), np.zeros((4, 8), np.float32)
    assert outcome(indexed("mscatter", attrs), x, out, PICKS.copy(), insert_sync=True, arch="a5").verdict == "clean"
    assert out[:, 0].tolist() == [2 + 3, 6, 4, 1 + 8]


def test_tprint_and_print_show_values():
    body = f"%a = pto.alloc_tile : {ROW}\n{load('in', '%x', '%a', ROW, 1, 8)}pto.tprint ins(%a : {ROW})\n"
    text = function(body + '%n = arith.constant 7 : i32\npto.print ins("n is %03d {x}%%\\n", %n : i32)', PARAMS)
    x = np.arange(8, dtype=np.float32)
    report = outcome(text, x, x.copy(), insert_sync=True, output=lambda line: None)
    assert report.printed[0].split("\n")[1].split() == [f"{n}.0000" for n in range(8)]
    assert report.printed[1] == "n is 007 {x}%"


def test_half_floats_may_lie_at_an_odd_address():
    tile, memory = "!pto.tile_buf<vec, 32x64xf16>", np.zeros(2 * 32 * 64 + 1, np.uint8)
    x = memory[1:].view(np.float16)
    x[:] = 1.5
    body = at("a", 1, tile) + load("in", "%x", "%a", tile, 32, 64, "f16") + f"pto.tprint ins(%a : {tile})"
    report = outcome(function(body, "%x: !pto.ptr<f16>"), x, insert_sync=True, output=len)
    assert set(kinds(report)) == {"invalid"}
    assert "1.5" in "".join(report.printed)
