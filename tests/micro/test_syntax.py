"""Micro-ops are parsed, verified and printed like any other op."""

import subprocess
import sys

import numpy as np
import pytest
from kernel_text import function, outcome
from micro_text import function as micro_function
from micro_text import module, numbers, result, scope, threads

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


def reprinted(text):
    printed = write_module(ptolab.load(text).module)
    assert write_module(ptolab.load(printed).module) == printed
    return printed


def test_keywords_may_come_in_any_order():
    operands = "k_step(%l4), m_step(%l3), dst_stride(%l6), src_stride(%l5), k_start(%l2), m_start(%l1)"
    body = f"pto.mte_l1_l0a %a, %b, {operands} : !pto.ptr<f16, l1>, !pto.ptr<f16, l0a>{', i64' * 6}"
    text = micro_function("k", "%a: !pto.ptr<f16, l1>, %b: !pto.ptr<f16, l0a>", body, "kernel")
    assert "%a, %b, %l1, %l2, %l3, %l4, %l5, %l6 :" in reprinted(module(text, "cube"))


def test_a_loop_may_be_numbered():
    body = "pto.mte_gm_ub %g, %u, %l0, %l32 nburst(%l1, %l0, %l0) loop(%l2, %l32, %l32) loop1(%l3, %l64, %l64)"
    types = f" : G[f32], P[f32]{', i64' * 5}, loop i64, i64, i64, loop1 i64, i64, i64"
    text = module(micro_function("k", "%g: G[f32], %u: P[f32]", body + types, "kernel"))
    assert "loop(%l2, %l32, %l32) loop(%l3, %l64, %l64)" in reprinted(text)


SESSION = "!pto.dma_session<sdma>"
SDMA = f"""%s = pto.session_init %g : !pto.ptr<i8, gm> -> {SESSION}
%n = arith.constant 8 : i64
%r = pto.sdma_gm_gm %g, %g, %n session(%s) : !pto.ptr<i8, gm>, !pto.ptr<i8, gm>, i64, {SESSION} -> !pto.ptr<i64, gm>"""


@pytest.mark.parametrize("body", [SDMA, "pto.ctrl_state_guard controlled_bits(8) required_bits(0) {\n}"])
def test_ops_that_only_load_are_incomplete(body):
    text = reprinted(function(body, "%g: !pto.ptr<i8, gm>", kind="vector"))
    assert outcome(text, np.zeros(8, np.int8), arch="a5").verdict == "incomplete"


@pytest.mark.parametrize(("selector", "wanted"), [(0, 2), (5, 6), (1, 4)])
def test_ops_that_spell_other_control_flow(selector, wanted):
    body = """%picked = scf.index_switch %selector -> index
      case 0 { scf.yield %c1 : index }
      case 5 { scf.yield %c3 : index }
      default { scf.yield %c2 : index }
      %twice = pto.fusion_region {
        %sum = arith.addi %picked, %picked overflow<nsw, nuw> : index
        pto.yield(%sum) : (index) -> ()
      } : index
      %value = arith.index_cast %twice : index to i32
      pto.store %value, %out[%c0] : !pto.ptr<i32>, i32"""
    text = function(body, "%out: !pto.ptr<i32>, %selector: index", kind="vector")
    for spelling in (text, reprinted(text)):
        out = np.zeros(1, np.int32)
        ptolab.load(spelling).run(out, selector)
        assert out[0] == wanted


WIDE = "%v = pto.vmi.vload %x[%c0] : P[f32] -> L[64xf32]\n%m = pto.vmi.create_mask %c8 : index -> K[64]\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (scope('%p = pto.pset_b8 "PAT_ALL" : i64'), "it gives a predicate, not i64"),
        (scope(WIDE + '%h = pto.vmi.vcvt %v {rounding = "N"} : L[64xf32] -> L[64xf16]'), "its rounding must be one of"),
        (scope(WIDE + "%p = pto.vmi.vcmp %v, %v, %m {cmp = 7} : L[64xf32], L[64xf32], K[64] -> K[64]"), "its cmp must"),
        (scope("%i = pto.vmi.vci %w0 {group = 4294967296} : i32 -> L[64xi32]"), "its group must be a whole number"),
        (scope("%i = pto.vmi.vci %w0 {group = 1e999} : i32 -> L[64xi32]"), "its group must be a whole number"),
        (scope('pto.mem_bar ["VV_ALL"]'), "its kind must be one of"),
        (scope(WIDE + f"pto.vmi.group_store %v, %y[%c0], %c{2**62} {{num_groups = 8}} : L[64xf32], P[f32]"), "64 bits"),
        (threads("%r = pto.atomic_add %y, %tid : P[i32], i32 -> i64"), "pto.atomic_add, on line .* do not fit"),
        (threads("%r = llvm.bitcast %tid : i32 to f64"), "llvm.bitcast, on line .* do not fit"),
    ],
    ids=range(9),
)
def test_a_wrong_attribute_or_result_is_an_error_and_no_crash(text, words):
    with pytest.raises(ptolab.KernelError, match=words):
        ptolab.load(text).run(*np.zeros((2, 1024), np.int32 if "simt" in text else np.float32))


def test_a_cube_core_keeps_the_scalars_that_stand_between_vector_ops():
    body = """%p = pto.pset_b32 "PAT_ALL" : M[32]
%bytes = arith.constant 32 : i64
%q = pto.pset_b32 "PAT_ALL" : M[32]
%l1a = pto.castptr %l0 : i64 -> !pto.ptr<f32, l1>
pto.mte_gm_l1 %x, %l1a, %bytes nburst(%l1, %l0, %l0) : G[f32], !pto.ptr<f32, l1>, i64, i64, i64, i64
pto.barrier <PIPE_ALL>"""
    program = ptolab.load(micro_function("k", "%x: G[f32]", body, "kernel"), "a5")
    assert program.run(numbers()).verdict == "clean"


def test_a_short_vector_of_billions_is_refused():
    with pytest.raises(ptolab.InputError, match="a vector has from 1 to"):
        ptolab.load(threads("%v = llvm.mlir.undef : vector<2147483648xi32>"))
