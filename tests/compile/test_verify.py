"""Each case is a kernel with one fault: on the line marked `// here`, or made by editing a kernel that compiles."""

import re
from pathlib import Path

import pytest
from compile.building import compiled, kernel

from ptolab import InputError, load

KERNELS = Path(__file__).parent / "kernels"
TILE = "%t = pto.alloc_tile : !t\n"
ADDRESS = "%at = arith.constant {} : i64\n%t = pto.alloc_tile addr = %at : !t // here"
RESERVED = "size = 64, location = #pto.address_space<vec>, auto = true"
STRUCT = "%s = pto.declare_struct -> !pto.struct<f32, i32>"


def refusal(text, arch="a3", **options):
    with pytest.raises(InputError) as raised:
        compiled(text, arch, **options)
    return raised.value


@pytest.mark.parametrize(
    ("body", "kind", "level", "message"),
    [
        ("%t = pto.alloc_tile : !pto.tile_buf<vec, 4x7xf32> // here", None, 2, "32 bytes, not 28; give it 8"),
        ("%t = pto.alloc_tile : !pto.tile_buf<vec, 4x8xf32, valid=5x8> // here", None, 2, "cannot be valid over 5x8"),
        ("%t = pto.alloc_tile : !pto.tile_buf<vec, 4x8xf32, valid=?x8> // here", None, 2, "needs `valid_row"),
        ("%t = pto.alloc_tile : !pto.tile_buf<mat, 8x16xf16, slayout=row_major> // here", None, 2, "16x16 fractal"),
        (ADDRESS.format(48), None, 3, "multiple of 32"),
        (ADDRESS.format(64), None, 2, "pass --pto-level=level3"),
        ("%t = pto.alloc_tile : !t // here", None, 3, "needs `addr"),
        (TILE + "pto.tload ins(%gm : !v) outs(%t : !t) // here", "cube", 2, "work for a vector core"),
        ("pto.barrier <PIPE_FIX> // here", "vector", 2, "has no PIPE_FIX"),
        ("pto.section.cube {\npto.set_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID0>] // here\n}", None, 2, "has no PIPE_V"),
        ("%c8 = arith.constant 8 : index\npto.set_flag_dyn[<PIPE_V>, <PIPE_S>, %c8] // here", None, 2, "0 to 7, not 8"),
        ("%c0 = arith.constant 0 : index\nscf.for %i = %c0 to %index step %c0 { // here\n}", None, 2, "above 0"),
        (TILE + "pto.tadds_ ins(%t : !t) outs(%t : !t) // here", None, 2, "did you mean pto.tadds"),
        (f"{STRUCT}\n%x = pto.struct_get %s[2] : !pto.struct<f32, i32> -> f32 // here", None, 2, "has no field 2"),
        ("%x = pto.load %words[%index] : !pto.ptr<i32>, index -> f32 // here", None, 2, "holds i32"),
        (TILE + "%r = pto.treshape %t : !t -> !pto.tile_buf<vec, 8x64xf32> // here", None, 2, "2048 bytes"),
        ("%f = arith.constant 1.0 : f32\npto.sync.set <PIPE_V>, %f // here", None, 2, "must be an integer"),
        (f"%b = pto.reserve_buffer {{name = [1], {RESERVED}}} -> i32 // here", "vector", 2, "must be a string"),
        ("pto.fence.barrier_all #pto.fence_scope<local_memory> // here", None, 2, "cannot be written as C"),
    ],
)
def test_fault(body, kind, level, message):
    error = refusal(kernel(body, kind), level=level)
    assert re.search(message, error.message)
    assert "// here" in error.location.text


@pytest.mark.parametrize(
    ("name", "arch", "old", "new", "op", "message"),
    [
        ("matmul", "a3", "<right, 32x32xf16", "<right, 32x32xbf16", "textract", "same element type"),
        ("matmul", "a3", "<bias, 1x32xf32", "<bias, 1x32xf16", "tmatmul.bias", "same element type"),
        ("matmul", "a5", "<scaling, 1x32", "<mat, 1x32", "tstore", "must be in scaling"),
        ("matmul", "a3", "%mat, %c0, %at : !mat", "%left, %c0, %at : !left", "textract", "no path from left to right"),
        ("matmul", "a3", "constant 0 :", "constant 16 :", "textract", "rows 16 to 48 lie outside"),
        ("matmul", "a3", "view<32x32xf32>", "view<16x32xf32>", "tstore", "32x32 valid elements"),
        ("views", "a3", "constant 8 :", "constant -8 :", "subview", "must not be negative"),
        ("views", "a3", "%t[%c8, %c16]", "%t[%c8, %c2]", "subview", "not a multiple of 32 bytes"),
        ("views", "a3", "%slots[%turn]", "%slots[%c2]", "multi_tile_get", "no slot 2"),
        ("views", "a5", "1x16xi32", "1x8xi32", "mgather", "an index for each row"),
        ("comm", "a3", "root = 1", "root = 2", "tbroadcast", "has 2 members"),
        ("comm", "a3", "1x128xf32", "1x128xf16", "tput", "same element type"),
        ("fifo", "a3", "16x32xsi8", "16x32xf16", "aiv_initialize_pipe", "gives si8 or ui8"),
        ("fifo", "a3", "pto.set_quant_scalar(%scale : f32) {id = 1}", "", "tpush_to_aiv", "needs a scale"),
        ("fifo", "a5", "{id = 0, split = 1} ->", "{id = 0, split = 0} ->", "aiv_initialize_pipe", "both with split"),
        ("fifo", "a5", "slot_num = 2", "slot_num = 4", "aic_initialize_pipe", "same dir_mask, slot_size and slot_num"),
        ("fifo", "a3", 'name = "plain", peer', 'name = "other", peer', "import_reserved", "reserves no buffer"),
        ("fifo", "a3", "relu = normal_relu", "relu = pwl", "acc_push_epilogue", "no_relu or normal_relu"),
        ("fifo", "a3", "{id = 0, split = 1}", "{id = 0, split = 1, stPhase = 1}", "tpush", "no attribute 'stPhase'"),
    ],
)
def test_edited_kernel(name, arch, old, new, op, message):
    text = (KERNELS / f"{name}.pto").read_text()
    compiled(text, arch)
    error = refusal(text.replace(old, new, 1), arch)
    assert re.search(message, error.message)
    assert op in error.location.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("func.func @k(%x: i32) -> i32 attributes {pto.entry} { return %x : i32 }", "cannot return a value"),
        ("func.func @a() { call @b() : () -> ()\nreturn }\nfunc.func @b() { call @a() : () -> ()\nreturn }", "recurse"),
        ("func.func @k(%s: !pto.struct<f32>) { return }", "takes or returns a struct"),
        (
            "func.func @k() attributes {pto.kernel_kind = #pto.kernel_kind<vectr>} { return }",
            "cube or vector, not vectr",
        ),
        (kernel("pto.set_flag[<PIPE_MTE2>, <PIPE_S>, <EVENT_ID0>]"), "mark the function"),
    ],
)
def test_function_fault(text, message):
    assert message in refusal(text).message


def test_level_3_asks_for_the_scratch_that_level_2_supplies():
    column = "!pto.tile_buf<vec, 16x1xf32, blayout=col_major>"
    body = (
        f"%t = pto.alloc_tile AT : !t\n%c = pto.alloc_tile AT : {column}\npto.trowsum ins(%t : !t) outs(%c : {column})"
    )
    placed = kernel("%at = arith.constant 0 : i64\n" + body.replace("AT", "addr = %at"))
    assert "TROWSUM(c, t, tmp);" in compiled(kernel(body.replace("AT", "")))
    assert "TROWSUM(c, t, tmp);" in compiled(placed, "a5", level=3)
    assert "needs a tmp tile" in refusal(placed, level=3).message


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_a_sort_with_a_short_last_run_is_given_its_scratch(arch):
    shapes = {"src": "64xf32, valid=1x48", "idx": "64xui32, valid=1x48", "dst": "128xf32, valid=1x96"}
    src, idx, dst = types = [f"!pto.tile_buf<vec, 1x{shape}>" for shape in shapes.values()]
    tiles = "".join(f"%{name} = pto.alloc_tile : {type}\n" for name, type in zip(shapes, types, strict=True))
    body = f"{tiles}pto.tsort32 ins(%src, %idx : {src}, {idx}) outs(%dst : {dst})"
    assert "TSORT32(dst, src, idx, tmp);" in compiled(kernel(body), arch)


def test_compiling_leaves_the_program_as_it_was():
    program = load(KERNELS / "rows_and_columns.pto")
    before = str(program)
    assert program.compile(insert_sync=True) == program.compile(insert_sync=True)
    assert str(program) == before
