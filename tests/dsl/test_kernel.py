"""Calling, checking, testing, compiling and watching a kernel."""

from __future__ import annotations

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ptolab
from ptolab import pto
from ptolab.dsl.stubs import stubs

X = np.arange(256, dtype=np.float32).reshape(4, 64)


@pto.jit(target="a3")
def scale(x, out, factor=2.0, *, bias=0):
    for row in pto.range(pto.get_block_idx(), x.shape[0], pto.get_block_num()):
        tile = pto.load(x[row])
        scaled = tile * factor + bias
        out[row] = scaled


@pto.jit(target="a3", insert_sync=False)
def unsynchronized(x: pto.Tensor[pto.f32, 4, 64], out: pto.Tensor[pto.f32, 4, 64]):
    größe = pto.load(x)
    out[:] = größe


def test_a_call_updates_its_arrays():
    out = np.zeros_like(X)
    assert scale(X, out=out, factor=3.0, bias=1, blocks=2).verdict == "clean"
    np.testing.assert_array_equal(out, X * 3 + 1)
    scale[4](X, out)
    np.testing.assert_array_equal(out, X * 2)


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    for dtype in (torch.float16, torch.bfloat16):
        x, out = torch.arange(128, dtype=dtype).reshape(2, 64), torch.zeros(2, 64, dtype=dtype)
        scale(x, out, arch="a5")
        assert torch.equal(out, x * 2)
        scale.test(x, pto.expect(x * 2), arch="a5")


def test_it_is_traced_once_for_each_set_of_types_and_constants():
    assert scale.program(X, X) is scale.program(X + 1, X, 5.0)
    others = [scale.program(X[:2], X), scale.program(X, X, bias=0.0), scale.program(X, X, arch="a5")]
    assert len({id(program) for program in [scale.program(X, X), *others]}) == 4


def test_threads_trace_apart():
    with ThreadPoolExecutor(4) as pool:
        reports = pool.map(lambda bias: scale.test(X, pto.expect(X * 2 + bias), bias=bias), range(10, 26))
    assert {report.verdict for report in reports} == {"clean"}


def test_findings_show_the_python():
    with pytest.raises(ptolab.KernelError) as caught:
        unsynchronized(X, np.zeros_like(X))
    (finding,) = caught.value.report.findings
    assert (finding.kind, "%größe" in finding.message) == ("race", True)
    assert {at.text[at.column - 1 :] for at in finding.locations} == {"pto.load(x)", "out[:] = größe"}


def test_saved_ir_leads_back_to_the_python():
    (direct,), (saved,) = unsynchronized.check().findings, ptolab.load(str(unsynchronized)).check().findings
    assert [str(at.origin) for at in saved.locations] == [str(at) for at in direct.locations]


def test_a_comment_waives_a_finding():
    @pto.jit(insert_sync=False)
    def kernel(x):
        x[1] = pto.load(x[0])  # ptolab: allow(race)

    assert kernel.check(X).waived == 1


def test_compile():
    assert "set_flag" not in unsynchronized.compile()
    assert "set_flag(PIPE_MTE2, PIPE_MTE3" in unsynchronized.compile(insert_sync=True)

    @pto.jit
    def too_large():
        pto.alloc_tile([512, 512], pto.f32).fill(0)

    with pytest.raises(ptolab.InputError, match=r"test_kernel\.py:\d+"):
        too_large.compile()


def test_tiles_with_addresses_compile_at_level_3():
    @pto.jit
    def placed():
        pto.alloc_tile([8], pto.f32, addr=4096).fill(0)

    assert "0x1000" in placed.compile()


def test_test_fails_for_wrong_values_findings_and_outputs_never_stored():
    with pytest.raises(AssertionError, match=r"out: 255 of 256 values differ: \[0, 1\] is 2.0, expected 3.0"):
        scale.test(X, pto.expect(X * 3))
    with pytest.raises(AssertionError, match=r"error\[race\]"):
        unsynchronized.test(X, pto.expect(X))
    with pytest.raises(AssertionError, match="is nan"):
        scale.test(np.zeros_like(X[:2]), pto.expect(np.zeros_like(X)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: scale(X), "missing a required argument: 'out'"),
        (lambda: scale(X.astype(float), X), "holds float64"),
        (lambda: scale(X, "out"), "annotate it with pto.const_expr"),
        (lambda: scale(X, X.T), "contiguous|past|64"),
        (lambda: scale(X, X, bias=[1]), "must be hashable"),
        (lambda: scale.compile(), "pass an example, or annotate it"),
        (lambda: scale.test(X, X), "nothing would be compared"),
        (lambda: scale.watch(X, X, line="tile"), "pick one"),
        (lambda: scale.watch(X, X, line=1), "no op"),
        (lambda: unsynchronized(X[:2], X), r"must have the shape \(4, 64\)"),
        (lambda: unsynchronized(X.astype(np.float16), X), "must have f32 elements"),
        (lambda: pto.jit(lambda *arrays: None), "names each of its parameters"),
        (lambda: pto.jit(target="a9"), "unknown arch"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ptolab.InputError, match=message):
        call()


def test_watch():
    (moment,) = scale.watch(X, np.zeros_like(X), line="scaled =", iteration=3, blocks=2, bias=1)
    assert (moment.block, moment.core, moment["row"], moment["factor"]) == (1, "aiv0", 3, 2.0)
    np.testing.assert_array_equal(moment["tile"], X[3:])
    np.testing.assert_array_equal(moment["scaled"], X[3:] * 2 + 1)
    assert len(scale.watch(X, X, line="scaled =", block=0, blocks=2)) == 2


def test_a_watch_is_called_once_for_a_line():
    seen, line = [], scale.__wrapped__.__code__.co_firstlineno + 4
    scale(X, np.zeros_like(X), watch=ptolab.Watch([line], lambda now: seen.append(now["scaled"][0, 0])))
    assert seen == [0, 128, 256, 384]


def test_watch_in_a_kernel_for_two_kinds_of_core():
    @pto.jit
    def kernel(a):
        half = pto.alloc_tile([8, 16], pto.f32)
        with pto.section("cube"):
            product = pto.load(a, memory_space="mat") @ pto.load(a, memory_space="mat")  # noqa: F841
        with pto.section("vector"):
            half.fill(pto.get_subblock_idx())

    a = np.full((16, 16), 2, np.float16)
    (on_cube,), (on_lane,) = kernel.watch(a, line="product ="), kernel.watch(a, line="half.fill", core="aiv1")
    assert (on_cube["product"] == 64).all() and (on_lane["half"] == 1).all()


def test_printing():
    @pto.jit
    def kernel(x):
        for i in pto.range(2):
            pto.print("row %d\n", i)
        pto.print(x[0, 5] / 2)
        pto.print("100%")
        pto.print(pto.get_block_num() << 40)
        pto.print("%14lld\n", pto.index(pto.get_block_num()) << 40)
        head = pto.load(x[1, :2])
        pto.tprint(head)

    *lines, tile = kernel(X).printed
    assert lines == ["row 0", "row 1", "2.5", "100%", str(1 << 40), f"{1 << 40:14}"]
    assert tile.startswith("%head") and tile.split()[-2:] == ["64.0000", "65.0000"]


def test_an_assertion():
    @pto.jit
    def kernel(n):
        pto.assert_(n > 0, "n must be positive")

    assert kernel(1).printed == []
    report = kernel.check(0)
    assert (report.verdict, report.printed) == ("error", ["n must be positive"])


def test_the_stubs_are_current():
    stale = [path.name for path, text in stubs().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run: python -m ptolab.dsl.stubs"


def test_every_name_resolves():
    assert all(callable(getattr(module, name)) for module in (pto.tile, pto.comm) for name in dir(module))
    assert pto.tmatmul_acc is pto.tile.matmul_acc


def test_tracing_and_compiling_need_no_numpy():
    code = "from ptolab import pto; import sys\ndef f(x: pto.Tensor[pto.f32, 8]): x[:] = -pto.load(x)\n"
    subprocess.run([sys.executable, "-c", code + "pto.jit(f).compile(); assert 'numpy' not in sys.modules"], check=True)
