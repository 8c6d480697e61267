"""Instructions that only C++ has, simpler's entry, and the C++ that ptolab itself writes."""

from pathlib import Path

import numpy as np
from runtime import builds

import ptolab
from ptolab.driver.options import Options

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_instructions_that_the_dialect_lacks(kernel):
    program = kernel("""
        template <class T, class Step> void apply(__gm__ float* x, __gm__ T* out, Step step) {
            Tile<TileType::Vec, float, 1, 16> a, b;
            Tile<TileType::Vec, T, 1, 16> c;
            TASSIGN(a, 0), TASSIGN(b, 64), TASSIGN(c, 128);
            GlobalTensor<float, Shape<1, 1, 1, 1, 16>, Stride<16, 16, 16, 16, 1>> first(x), second(x + 16);
            GlobalTensor<T, Shape<1, 1, 1, 1, 16>, Stride<16, 16, 16, 16, 1>> result(out);
            TLOAD(a, first), TLOAD(b, second), TEXPANDS(c, 3), pipe_barrier(PIPE_ALL);
            step(c, a, b), pipe_barrier(PIPE_ALL);
            TSTORE(result, c), pipe_barrier(PIPE_ALL);
        }
        #define APPLY(out, ...) apply(x, out, [](auto& c, auto& a, auto& b) { __VA_ARGS__; })
        __global__ AICORE void f(__gm__ float* x, __gm__ float* out, __gm__ half* narrow) {
            APPLY(out, TFUSEDMULADD(c, a, b));
            APPLY(out + 16, TFUSEDMULADDRELU(c, a, b));
            APPLY(out + 32, TMULADDDST(c, a, b));
            APPLY(out + 48, TSUBRELU(c, a, b));
            APPLY(out + 64, TPAIRREDUCESUM(c, a));
            APPLY(narrow, TADDRELUCONV(c, a, b));
            APPLY(narrow + 16, TSUBRELUCONV(c, a, b));
        }""")
    x = a, b = np.random.default_rng(0).integers(-9, 10, (2, 16)).astype(np.float32)
    out, narrow = np.zeros((5, 16), np.float32), np.zeros((2, 16), np.float16)
    assert program.run(x, out, narrow, entry="f").verdict == "clean"
    pairs = [*a.reshape(8, 2).sum(1), *[3] * 8]
    np.testing.assert_array_equal(out, [3 * a + b, (3 * a + b).clip(0), a * b + 3, (a - b).clip(0), pairs])
    np.testing.assert_array_equal(narrow, [(a + b).clip(0), (a - b).clip(0)])


def test_padding_in_place_need_not_wait_for_the_load(kernel):
    program = kernel("""
        __global__ AICORE void f(__gm__ float* x, __gm__ float* out) {
            Tile<TileType::Vec, float, 2, 16, BLayout::RowMajor, 1, 5, SLayout::NoneBox, 512, PadValue::Zero> part;
            Tile<TileType::Vec, float, 2, 16, BLayout::RowMajor, 2, 16, SLayout::NoneBox, 512, PadValue::Zero> whole;
            using Matrix = GlobalTensor<float, TileShape2D<float>, BaseShape2D<float>>;
            Matrix from(x, {1, 5}, {1, 5}), to(out, {2, 16}, {2, 16});
            TASSIGN(part, 0), TASSIGN(whole, 0);
            TLOAD(part, from), TFILLPAD_INPLACE(whole, part), pipe_barrier(PIPE_ALL);
            TSTORE(to, whole), pipe_barrier(PIPE_ALL);
        }""")
    out = np.ones(32, np.float32)
    assert program.run(np.full(5, 7, np.float32), out, entry="f").verdict == "clean"
    assert out.tolist() == [7] * 5 + [0] * 27


TASK = """
    #include "tensor.h"
    #include "intrinsic.h"
    #include "pipe_sync.h"
    extern "C" __aicore__ void kernel_entry(__gm__ int64_t* args) {
        __gm__ ChipTensor* data_tensor = reinterpret_cast<__gm__ ChipTensor*>(args[0]);
        float step = from_u64<float>(args[1]);
        __gm__ float* data = reinterpret_cast<__gm__ float*>(data_tensor->buffer.addr) + data_tensor->start_offset;
        for (uint32_t r = get_block_idx(args); r < data_tensor->shapes[0]; r += get_block_num(args)) {
            Row row; Eight gm(data + r * data_tensor->strides[0]);
            TASSIGN(row, 0);
            TLOAD(row, gm), pipe_barrier(PIPE_ALL);
            TADDS(row, row, step * r), pipe_barrier(PIPE_ALL);
            TSTORE(gm, row);
            pipe_sync();
        }
    }"""


def test_a_kernel_entry_gets_its_descriptors_from_the_arrays(kernel):
    data = np.zeros((5, 12), np.float32)
    assert kernel(TASK).run(data, int(np.float32(0.5).view(np.uint32)), blocks=2).verdict == "clean"
    np.testing.assert_array_equal(data, np.outer(np.arange(5) / 2, np.arange(12) < 8))


def test_an_external_kernel_of_a_pypto_folder_needs_no_stand_in(tmp_path, write):
    body = builds.task("a", 3, "add_inout(x)", "add_scalar(to_u64(0.5f))", "launch_spec.set_block_num(2)")
    program = ptolab.load(builds.single(tmp_path, body, [builds.tensor("x", (4, 8))], external=["native"]))
    write(TASK, "native.cpp")
    x = np.zeros((4, 8), np.float32)
    assert program.run(x).verdict == "clean"
    np.testing.assert_array_equal(x, np.outer(np.arange(4) / 2, np.ones(8)))


def test_a_broken_external_kernel_is_skipped_with_the_error_of_clang(tmp_path, write):
    body = builds.task("a", 3, "add_inout(x)")
    folder = builds.single(tmp_path, body, [builds.tensor("x")], external=["native"])
    write("void kernel_entry() { nothing(); }", "native.cpp")
    report = ptolab.load(folder).check()
    assert report.verdict == "incomplete"
    assert "undeclared identifier 'nothing'" in str(report)


def test_our_own_cpp_computes_what_its_ir_does(tmp_path):
    source = ptolab.load(EXAMPLES / "matmul_relu.pto")
    (tmp_path / "k.cpp").write_text(source.compile(), encoding="utf-8")
    (_, want), (report, got) = (
        program.run_on_copies(source.search([None] * 5, Options()).arguments(), Options())
        for program in (source, ptolab.load(tmp_path / "k.cpp"))
    )
    assert report.verdict == "clean"
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_our_own_cpp_moves_only_the_rows_of_a_computed_size(tmp_path):
    part, tile = "!pto.partition_tensor_view<4x8xf32>", "!pto.tile_buf<vec, 4x8xf32, valid=?x?>"
    source = ptolab.load(f"""
        func.func @f(%x: !pto.ptr<f32>, %rows: index) attributes {{pto.entry}} {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c8 = arith.constant 8 : index
          %one = arith.constant 1.0 : f32
          %all = pto.make_tensor_view %x, shape = [%rows, %c8], strides = [%c8, %c1] : !pto.tensor_view<?x?xf32>
          %part = pto.partition_view %all, offsets = [%c0, %c0], sizes = [%rows, %c8]
            : !pto.tensor_view<?x?xf32> -> {part}
          %tile = pto.alloc_tile valid_row = %rows valid_col = %c8 : {tile}
          pto.texpands ins(%one : f32) outs(%tile : {tile})
          pto.tstore ins(%tile : {tile}) outs(%part : {part})
          return
        }}""")
    (tmp_path / "k.cpp").write_text(source.compile(insert_sync=True), encoding="utf-8")
    x = np.zeros((4, 8), np.float32)
    assert ptolab.load(tmp_path / "k.cpp").run(x, 3).verdict == "clean"
    assert x.sum(1).tolist() == [8, 8, 8, 0]


def test_a_zn_tile_is_inserted_into_l1(kernel):
    program = kernel(
        """
        template <TileType Space, int Rows>
        using Zn = Tile<Space, half, Rows, 16, BLayout::RowMajor, Rows, 16, SLayout::ColMajor>;
        __global__ AICORE void f(int row) {
        #ifdef __DAV_VEC__
            Tile<TileType::Vec, half, 16, 16> plain; Zn<TileType::Vec, 16> part; Zn<TileType::Mat, 32> whole;
            TASSIGN(plain, 0), TASSIGN(part, 0), TASSIGN(whole, 0);
            if (get_subblockid() == 0) TEXPANDS(plain, 1), pipe_barrier(PIPE_ALL), TINSERT(whole, part, row, 0);
        #endif
        }""",
        arch="a5",
    )
    assert program.check(16).verdict == "clean"
    assert "not a multiple of 16" in program.check(8).findings[0].message
