"""Dumps, descriptor copies, URMA transfers, L2 options and TF32."""

import numpy as np
import pytest
from kernel_text import ROW, cube_tile, function, load, outcome, store, view

import ptolab

XY = "%x: !pto.ptr<f32>, %y: !pto.ptr<f32>"
OPEN = "!pto.tile_buf<vec, 2x8xf32, valid=?x?>"
BYPASS = "{cache_policy = #pto.load_cache_policy<l2_bypass>} offset = %offset : i64"


def run(text, *args, arch="a3"):
    return outcome(text, *args, arch=arch, check=True, insert_sync=True)


def test_a_dump_is_a_header_and_then_the_valid_elements():
    tile = "!pto.tile_buf<vec, 4x8xf32, valid=2x8>"
    text, target = view("to", "%y", 2, 8)
    body = f"%t = pto.alloc_tile : {tile}\n{load('in', '%x', '%t', tile, 2, 8)}{text}"
    kernel = function(f"{body}pto.tdump ins(%t : {tile}) outs({target})", XY)
    x, y = np.arange(16, dtype=np.float32), np.ones(40, np.float32)
    assert run(kernel, x, y).verdict == "clean"
    assert y[:1].tobytes() == b"PTD0"
    assert y[1:16].view(np.uint32).tolist() == [1, 4, 3, 2, 4, 8, 2, 8, 64, 0, 0, 0, 0, 0, 0]
    assert y[16:].tolist() == [*x, *[1] * 8]
    assert [finding.kind for finding in run(kernel, x, y[:16].copy()).findings] == ["out-of-bounds"]
    with pytest.raises(ptolab.InputError, match=r"cannot be written as C\+\+"):
        ptolab.load(kernel).compile()


def test_a_copied_descriptor_shares_the_bytes_and_has_its_own_valid_shape():
    body = f"""%t = pto.alloc_tile valid_row = %c2 valid_col = %c8 : {OPEN}
%first = pto.copy_tile_descriptor %t : {OPEN}
pto.set_validshape %first, %c1, %c8 : {OPEN}
{load("in", "%x", "%t", OPEN, 2, 8)}
pto.tneg ins(%first : {OPEN}) outs(%first : {OPEN})
{store("out", "%y", "%t", OPEN, 2, 8)}"""
    source = ptolab.load(function(body, XY))
    for program, insert_sync in ((source, True), (ptolab.load(source.compile(insert_sync=True, emit="ir")), False)):
        x, y = np.ones((2, 8), np.float32), np.zeros((2, 8), np.float32)
        assert program.run(x, y, insert_sync=insert_sync).verdict == "clean"
        assert y.tolist() == [[-1] * 8, [1] * 8]


def copy_row(before, options, params=""):
    text, source = view("in", "%x", 1, 8)
    body = f"{before}\n%t = pto.alloc_tile : {ROW}\n{text}pto.tload ins({source}) outs(%t : {ROW}) {options}\n"
    return function(body + store("out", "%y", "%t", ROW, 1, 8), XY + params)


def test_buffer_ids_are_read_as_ptoas_prints_them():
    program = ptolab.load(
        function('pto.get_buf "PIPE_V", 3, 0\npto.rls_buf_dyn "TVEC", %c3, 0', kind="vector"), arch="a5"
    )
    assert program.run().verdict == "clean"
    assert "pto.get_buf[#pto.pipe<PIPE_V>, 3, 0]" in program.compile(emit="ir")
    assert "rls_buf(PIPE_V, 3, 0);" in program.compile()


def test_the_uncached_alias_holds_the_same_bytes():
    x, y = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    kernel = copy_row("%offset = pto.get_l2_cache_offset", BYPASS)
    assert run(kernel, x, y).verdict == "clean" and y.tolist() == x.tolist()
    assert (
        "TASSIGN(in_uncached, (__gm__ float*)((__gm__ uint8_t*)in.data() + offset));" in ptolab.load(kernel).compile()
    )


def test_an_offset_that_cannot_reach_the_alias_is_a_fault():
    kernel, x = copy_row("", BYPASS, ", %offset: i64"), np.zeros(8, np.float32)
    assert [run(kernel, x, x.copy(), offset).verdict for offset in (0, 1 << 43, 256)] == ["clean", "clean", "error"]


@pytest.mark.parametrize(
    ("options", "arch", "words"),
    [
        ("{l2_hint = #pto.load_l2_hint<not_alloc_keep>}", "a3", "only on A5"),
        ("{init_out_buffer = true}", "a5", "'init_out_buffer' has no form in C"),
        ("{l2hint = #pto.load_l2_hint<not_alloc_keep>}", "a5", "did you mean l2_hint"),
    ],
)
def test_no_attribute_is_dropped_in_silence(options, arch, words):
    with pytest.raises(ptolab.InputError, match=words):
        ptolab.load(copy_row("", options), arch=arch).compile()


@pytest.mark.parametrize(("mode", "ulps"), [("round_even", [0, 2, 1]), ("round_away", [1, 2, 1])])
def test_tf32_keeps_ten_bits_of_each_factor(mode, ulps):
    mat, right, acc = (cube_tile(space, 16, 16, "f32") for space in ("mat", "right", "acc"))
    left = cube_tile("left", 16, 16, "f32", "blayout=col_major, ")
    tiles = {"a": mat, "b": mat, "l": left, "r": right, "sum": acc}
    body = "".join(f"%{name} = pto.alloc_tile : {type}\n" for name, type in tiles.items())
    body += f"""{load("pa", "%x", "%a", mat, 16, 16)}{load("pb", "%y", "%b", mat, 16, 16)}
pto.tmov ins(%a : {mat}) outs(%l : {left})
pto.tmov ins(%b : {mat}) outs(%r : {right})
pto.tmatmul ins(%l, %r : {left}, {right}) outs(%sum : {acc}) {{tf32_mode = #pto<tf32_mode {mode}>}}
{store("out", "%y", "%sum", acc, 16, 16)}"""
    x, y = np.zeros((16, 16), np.float32), np.eye(16, dtype=np.float32)
    x[0, :3] = 1 + np.array([0.5, 1.5, 0.75]) / 1024
    assert run(function(body, XY, kind="cube"), x, y, arch="a5").verdict == "clean"
    assert ((y[0, :3] - 1) * 1024).tolist() == ulps


def urma(op, table, segment_count=3, options=""):
    """The local segments are bytes 0-3, 8-9 and 16-23. The first two belong to remote byte 0, and the last to 16."""
    lines = ["%tables = pto.castptr %work : !pto.ptr<i8> -> !pto.ptr<i64>"]
    entries = [("far", 0, 2), ("far", 16, 1), ("near", 0, 4), ("near", 8, 2), ("near", 16, 8)]
    for n, (pointer, offset, count) in enumerate(entries):
        lines += [
            f"%at{n} = pto.addptr %{pointer}, %c{offset} : !pto.ptr<i8> -> !pto.ptr<i8>",
            f"%word{2 * n} = pto.castptr %at{n} : !pto.ptr<i8> -> i64",
            f"%word{2 * n + 1} = arith.constant {count} : i64",
        ]
    for n in range(2 * len(entries)):
        lines += [
            f"%i{n} = arith.constant {n} : index",
            f"pto.store_scalar %word{n}, %tables[%i{n}] : !pto.ptr<i64>, i64",
        ]
    body = f"""
%segments = pto.addptr %work, %c32 : !pto.ptr<i8> -> !pto.ptr<i8>
%n = arith.constant 2 : i32
%m = arith.constant {segment_count} : i32
%s, %built = pto.comm.build_urma_session workspace(%work : !pto.ptr<i8>) -> !pto.async_session<urma>, i1
%e, %posted = pto.comm.{op} {table}(%work, %n : !pto.ptr<i8>, i32) segments(%segments, %m : !pto.ptr<i8>, i32)
    session(%s : !pto.async_session<urma>) {options} -> !pto.async_event<urma>, i1
scf.if %posted {{
  %done = pto.comm.wait_async_event(%e, %s : !pto.async_event<urma>, !pto.async_session<urma>) -> i1
}}"""
    params = ", ".join(f"%{name}: !pto.ptr<i8>" for name in ("near", "far", "work"))
    return function("\n".join(lines) + body, params, kind="vector")


def urma_arrays():
    return np.arange(1, 25, dtype=np.int8), -np.arange(1, 25, dtype=np.int8), np.zeros(128, np.int8)


NEAR, FAR = np.r_[0:4, 8:10, 16:24], np.r_[0:6, 16:24]


@pytest.mark.parametrize(("op", "table"), [("tput_async_gather", "destinations"), ("tget_async_scatter", "sources")])
def test_urma_joins_and_splits_segments(op, table):
    (near, far, work), (wanted_near, wanted_far, _) = urma_arrays(), urma_arrays()
    assert run(urma(op, table), near, far, work, arch="a5").verdict == "clean"
    if table == "destinations":
        wanted_far[FAR] = wanted_near[NEAR]
    else:
        wanted_near[NEAR] = wanted_far[FAR]
    assert (near.tolist(), far.tolist()) == (wanted_near.tolist(), wanted_far.tolist())


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({"segment_count": 2}, "error"),
        ({"segment_count": 4}, "error"),
        ({"options": "{submit_mode = #pto.async_submit_mode<defer>}"}, "incomplete"),
    ],
)
def test_urma_tables_must_agree(change, verdict):
    assert run(urma("tput_async_gather", "destinations", **change), *urma_arrays(), arch="a5").verdict == verdict


def test_an_event_that_is_never_signalled_cannot_be_waited_for():
    text = urma("tput_async_gather", "destinations", options="{cqe_policy = #pto.urma_cqe_policy<no_cqe>}")
    with pytest.raises(ptolab.InputError, match="never signalled"):
        ptolab.load(text, arch="a5").compile()
    assert run(text, *urma_arrays(), arch="a5").verdict == "error"
