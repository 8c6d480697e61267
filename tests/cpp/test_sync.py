"""Races, hangs and stale data in C++ kernels, and their repair."""

from pathlib import Path

import numpy as np
import pytest

import ptolab

HANDOFF = (Path(__file__).parents[2] / "examples" / "ffts_handoff.cpp").read_text(encoding="utf-8")


def handoff(tmp_path, old="", new=""):
    assert old in HANDOFF
    (tmp_path / "k.cpp").write_text(HANDOFF.replace(old, new) if old else HANDOFF, encoding="utf-8")
    return tmp_path / "k.cpp"


def shown(finding):
    return [at.text.strip().partition("(")[0] for at in finding.locations]


def test_the_hand_off_computes_the_product_and_has_a_timeline(tmp_path):
    a, b = np.random.default_rng(0).standard_normal((2, 64, 64)).astype(np.float16)
    product, out = np.zeros((2, 64, 64), np.float32)
    report = ptolab.load(handoff(tmp_path)).run(a, b, product, out, ptolab.NULL, record=True)
    assert report.verdict == "clean"
    np.testing.assert_allclose(out, np.maximum(a.astype(np.float32) @ b.astype(np.float32), 0), atol=1e-4)
    assert report.timeline()


def test_a_signal_on_the_wrong_pipe_is_a_race_with_its_chain_of_calls(tmp_path):
    (race,) = ptolab.load(handoff(tmp_path, "sync(PIPE_FIX", "sync(PIPE_M")).check().findings
    assert race.kind == "race"
    assert "product" in race.message
    assert shown(race)[:2] == ["TLOAD", "TSTORE"]
    assert [at.origin.text.strip() for at in race.locations[:2]] == [
        "rectify(product, out);",
        "multiply(a, b, product);",
    ]


def test_a_signal_in_the_wrong_mode_is_a_deadlock(tmp_path):
    report = ptolab.load(handoff(tmp_path, "getFFTSMsg(2,", "getFFTSMsg(0,")).check()
    assert "wait_flag_dev" in shown(next(f for f in report.findings if f.kind == "deadlock"))


def test_fix_adds_the_missing_flags_and_keeps_the_line_endings(tmp_path):
    path = handoff(tmp_path, "    hand_over<PIPE_MTE2, PIPE_V>();\n")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    result = ptolab.fix(path, write=True)
    assert "trelu can read rows" in result.before.findings[0].message
    assert "`set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);`" in result.before.findings[0].help
    assert (result.added, result.after.verdict) == (2, "clean")
    assert b"    wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);\r\n    TRELU(rows" in path.read_bytes()


def test_fix_leaves_the_body_of_an_if_with_no_braces(write):
    path = write("""
        __global__ AICORE void f(__gm__ float* x) {
            Row row; Eight gm(x);
            TASSIGN(row, 0);
            TLOAD(row, gm);
            if (get_block_idx() == 0)
                TSTORE(gm, row);
            pipe_barrier(PIPE_ALL);
        }""")
    result = ptolab.fix(path)
    assert (result.added, result.after.verdict) == (0, "error")
    assert "follow the help" in result.remarks[0]


def test_events_set_and_wait_for_flags(kernel):
    program = kernel("""
        template <bool Waits> __global__ AICORE void f(__gm__ float* x) {
            Row row; Eight gm(x);
            TASSIGN(row, 0);
            Event<Op::TLOAD, Op::TADDS> loaded = TLOAD(row, gm);
            Event<Op::TADDS, Op::TSTORE_VEC> added = TADDS(row, row, 2, loaded);
            if constexpr (Waits) TSTORE(gm, row, added);
            else TSTORE(gm, row), added.Wait();
            pipe_barrier(PIPE_ALL);
        }
        void launch(float* x, void* stream) {
            f<true><<<1, nullptr, stream>>>(x);
            f<false><<<1, nullptr, stream>>>(x);
        }""")
    x = np.arange(8, dtype=np.float32)
    program.run(x, entry="f<true>")
    assert x.tolist() == list(range(2, 10))
    report = program.check()  # every instance that is launched
    assert {finding.kind for finding in report.findings} == {"race"}
    assert all("else TSTORE" in finding.locations[0].text for finding in report.findings)
    with pytest.raises(ptolab.InputError, match="choose an entry from: f<true>; f<false>"):
        program.run(x)


@pytest.mark.parametrize(("flush", "verdict"), [("", "error"), ("dcci(x, SINGLE_CACHE_LINE);", "clean")])
def test_another_core_sees_a_scalar_store_only_after_a_flush(kernel, flush, verdict):
    report = kernel(f"""
        __global__ AICORE void f(__gm__ float* x) {{
        #ifdef __DAV_CUBE__
            *x = 1; {flush} dsb(DSB_DDR); pipe_barrier(PIPE_ALL);
            ffts_cross_core_sync(PIPE_FIX, getFFTSMsg(2, 0));
        #else
            Row row; Eight gm(x);
            TASSIGN(row, 0);
            wait_flag_dev(0);
            TLOAD(row, gm), pipe_barrier(PIPE_ALL);
        #endif
        }}""").check(np.zeros(16, np.float32))
    assert report.verdict == verdict


def test_a_polling_loop_that_nobody_ends_is_a_proved_hang(kernel):
    program = kernel("__global__ AICORE void f(volatile __gm__ int* flag) { while (*flag == 0) {} }")
    assert [finding.kind for finding in program.check(np.zeros(16, np.int32)).findings] == ["deadlock"]


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_a_tpipe_carries_more_tiles_than_it_has_slots(kernel, arch):
    program = kernel(
        """
        using Square = GlobalTensor<float, TileShape2D<float, 16, 16>, BaseShape2D<float, 16, 16>>;
        __global__ AICORE void f(__gm__ float* x, __gm__ float* out, __gm__ float* ring, int count) {
            using Ring = TPipe<0, Direction::DIR_C2V, 1024, 2>;
            Ring pipe(ring, 0, 0);
        #ifdef __DAV_CUBE__
            Tile<TileType::Mat, float, 16, 16, BLayout::ColMajor, 16, 16, SLayout::RowMajor> l1;
            TileLeft<float, 16, 16> left; TileRight<float, 16, 16> right; TileAcc<float, 16, 16> sum;
            TASSIGN(l1, 0), TASSIGN(left, 0), TASSIGN(right, 0), TASSIGN(sum, 0);
            for (int i = 0; i < count; ++i) {
                Square gm(x + 256 * i);
                TLOAD(l1, gm), pipe_barrier(PIPE_ALL);
                TMOV(left, l1), TMOV(right, l1), pipe_barrier(PIPE_ALL);
                TMATMUL(sum, left, right), pipe_barrier(PIPE_ALL);
                TPUSH<Ring, decltype(sum), TILE_UP_DOWN>(pipe, sum), pipe_barrier(PIPE_ALL);
            }
        #else
            Tile<TileType::Vec, float, 8, 16> rows, copy;
            TASSIGN(copy, 4096);
            for (int i = 0; i < count; ++i) {
                GlobalTensor<float, TileShape2D<float, 8, 16>, BaseShape2D<float, 8, 16>> gm(out + 256 * i);
                TASSIGN(gm, gm.data() + 128 * get_subblockid());
                TPOP<Ring, decltype(rows), TILE_UP_DOWN>(pipe, rows), pipe_barrier(PIPE_ALL);
                TMOV(copy, rows), pipe_barrier(PIPE_ALL);
                TFREE<Ring, TILE_UP_DOWN>(pipe);
                TSTORE(gm, copy), pipe_barrier(PIPE_ALL);
            }
        #endif
        }""",
        arch=arch,
    )
    x = np.random.default_rng(0).integers(-3, 4, (5, 16, 16)).astype(np.float32)
    out = np.zeros_like(x)
    assert program.run(x, out, np.zeros(512, np.float32), 5, entry="f").verdict == "clean"
    np.testing.assert_array_equal(out, x @ x)


def test_a_series_of_long_chains_orders_its_first_op_before_its_last(kernel):
    program = kernel("""
        template <int N> __global__ AICORE void f() {
            Tile<TileType::Vec, half, 1, N> narrow; Tile<TileType::Vec, float, 1, N> wide;
            TASSIGN(narrow, 0), TASSIGN(wide, 4 * N);
            TEXPANDS(narrow, 1), pipe_barrier(PIPE_V);
            TCVT(wide, narrow, RoundMode::CAST_NONE);
            TMULS(wide, wide, 2);
            TCVT(narrow, wide, RoundMode::CAST_NONE);
            pipe_barrier(PIPE_ALL);
        }""")
    assert program.check(entry="f<1024>").verdict == "clean"
    assert program.check(entry="f<1024>", strict=True).verdict == "error"
    assert program.check(entry="f<512>").verdict == "error"


def test_a_switch_over_powers_of_two_compares_its_value_directly(tmp_path):
    (tmp_path / "k.cpp").write_text("""#include <pto/pto-inst.hpp>
__global__ AICORE void f(__gm__ int* out, unsigned size) {
    switch (size) {
        case 1 << 27: out[0] = 1; pipe_barrier(PIPE_V); break;
        case 1 << 28: out[1] = 1; pipe_barrier(PIPE_MTE2); break;
        case 1 << 30: out[2] = 1; pipe_barrier(PIPE_MTE3); break;
        case 1u << 31: out[3] = 1; pipe_barrier(PIPE_ALL); break;
    }
}
""")
    program, cases = ptolab.load(tmp_path / "k.cpp"), [1 << 27, 1 << 28, 1 << 30, -(1 << 31)]
    for size in [*cases, 0, 28, 1 << 29, 3 << 28]:
        out = np.zeros(4, np.int32)
        program.run(out, size, check=False)
        assert out.tolist() == [size == case for case in cases]
    assert f"%size, %{1 << 30}" in str(program)  # `check` cannot solve for its count of trailing zeros


def test_check_reaches_the_cases_of_an_evenly_spaced_switch(tmp_path):
    (tmp_path / "k.cpp").write_text("""#include <pto/pto-inst.hpp>
__global__ AICORE void f(unsigned size) {
    switch (size) {
        case 160: pipe_barrier(PIPE_V); break;
        case 176: pipe_barrier(PIPE_MTE2); break;
        case 208: pipe_barrier(PIPE_MTE3); break;
        case 240: wait_flag(PIPE_V, PIPE_MTE2, EVENT_ID0); break;
        case 272: pipe_barrier(PIPE_ALL); break;
    }
}
""")
    (finding,) = ptolab.load(tmp_path / "k.cpp").check().findings
    assert (finding.kind, finding.witness.args) == ("deadlock", (240,))
