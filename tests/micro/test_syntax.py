"""Micro-ops are parsed, verified and printed like any other op."""

import subprocess
import sys

import pytest
from kernel_text import function
from micro_text import numbers, result, scope, threads

import ptolab
from ptolab.ops import write_module

AUGUST = """%a = pto.vlds %x[%c8] : P[f32] -> V[f32]
pto.vsts %a, %y[%c0], %all32 {dist = "NORM_B32"} : V[f32], P[f32], M[32]"""
TYPED_OFFSETS = """%a = pto.vlds %x[%w8] : P[f32], i32 -> V[f32]
pto.vsts %a, %y[%c0], %all32 {dist = "NORM_B32"} : V[f32], P[f32], index, M[32]"""
BROKEN_LINES = AUGUST.replace(" : ", "\n  : ").replace(", ", ",\n").replace("\npto.vsts", " pto.vsts")


@pytest.mark.parametrize("body", [AUGUST, TYPED_OFFSETS, BROKEN_LINES])
def test_spellings_and_their_printed_form(body):
    x = numbers()
    printed = write_module(ptolab.load(scope(body)).module)
    assert write_module(ptolab.load(printed).module) == printed
    for text in (scope(body), printed):
        assert (result(text, x)[:64] == x[8:72]).all()


def test_threads_are_printed():
    printed = write_module(ptolab.load(threads("%r = pto.redux_add %tid unsigned : i32 -> i32")).module)
    assert "unsigned" in printed
    assert write_module(ptolab.load(printed).module) == printed


@pytest.mark.parametrize(
    ("old", "new"),
    [("NORM_B32", "NORM_B33"), ("pto.vlds", "pto.vldz"), ("-> V[f32]", "-> M[32]"), ("V[f32]", "!pto.vreg<63xf32>")],
)
def test_faults_are_refused_at_their_line(old, new):
    with pytest.raises((ptolab.InputError, ptolab.KernelError), match=r"pto\.v(ld|st)"):
        ptolab.load(scope(AUGUST.replace(old, new))).run(numbers(), numbers())


def test_a_function_of_registers_cannot_be_launched():
    with pytest.raises(ptolab.InputError, match="%v lives in a vector register"):
        ptolab.load(function("", "%v: !pto.vreg<64xf32>", kind="vector"), arch="a5").check()


def test_a3s_own_micro_ops_load_and_are_incomplete():
    body = "%n = arith.constant 1 : i64\npto.ub.set_mask_norm\npto.ub.set_mask %n, %n : i64, i64"
    program = ptolab.load(function(body, kind="vector"), arch="a3")
    assert "pto.ub.set_mask %n, %n : i64, i64" in write_module(program.module)
    report = program.check()
    assert report.verdict == "incomplete"
    assert "pto.ub.set_mask_norm" in report.findings[0].message


def test_a_kernel_of_tile_ops_loads_nothing_of_this_level():
    script = f"import sys, ptolab; ptolab.load({function('')!r}).run(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "ptolab.ops" in loaded
    assert not {"ptolab.ops.micro", "ptolab.jit.micro", "ptolab.steps.vector"} & set(loaded)
