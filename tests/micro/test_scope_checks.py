"""Faults within a vector scope and around it, each beside its repair; and the tools that explain and mend them."""

import numpy as np
import pytest
from kernel_text import kinds, lines_of
from micro_text import flag, numbers, result, run, scope, threads
from numpy.testing import assert_array_equal

import ptolab
from ptolab.findings import micro as m

X = numbers()


def load(name, pointer, offset=0):
    return f"%{name} = pto.vlds %{pointer}[%c{offset}] : P[f32] -> V[f32]\n"


def store(name, pointer, offset=0, mask="all32"):
    return f"pto.vsts %{name}, %{pointer}[%c{offset}], %{mask} : V[f32], P[f32], M[32]\n"


def only_problem(text):
    (finding,), (plain,) = (run(text, X, engine=engine)[0].findings for engine in ("fast", "reference"))
    assert finding.message == plain.message
    return finding.problem


HAZARDS = {
    "VST_VLD": (load("a", "x") + store("a", "y"), load("b", "y", 8) + store("b", "y", 128)),
    "VLD_VST": (load("a", "x") + load("b", "y"), store("a", "y") + store("b", "y", 128)),
    "VST_VST": (load("a", "x") + store("a", "y"), store("a", "y", 8)),
}


@pytest.mark.parametrize("needed", HAZARDS)
def test_each_hazard_needs_its_own_barrier(needed):
    before, after = HAZARDS[needed]
    assert only_problem(scope(before + after)).needed == needed
    for kind in (*HAZARDS, "VV_ALL", "SS_ALL"):
        text = scope(f'{before}pto.mem_bar "{kind}"\n{after}')
        if kind in (needed, "VV_ALL"):
            assert run(text, X)[0].verdict == "clean"
        else:
            assert only_problem(text).present == kind


def test_updating_in_place_needs_no_barrier():
    body = load("a", "y") + "%b = pto.vadd %a, %a, %all32 : V[f32], V[f32], M[32] -> V[f32]\n" + store("b", "y")
    assert (result(scope(body), X)[:64] == 14).all()


def test_a_hazard_between_trips():
    body = """scf.for %i = %c0 to %c256 step %c64 {
%next = arith.addi %i, %c64 : index
%a = pto.vlds %y[%i] : P[f32] -> V[f32]
pto.vsts %a, %y[%next], %all32 : V[f32], P[f32], M[32]
}"""
    assert only_problem(scope(body)).needed == "VST_VLD"


def test_a_misaligned_load():
    problem = only_problem(scope(load("a", "x", 3) + store("a", "y")))
    assert (type(problem), problem.address) == (m.MisalignedAccess, 12)


def test_a_stream_must_be_flushed_where_it_stopped():
    body = (
        load("a", "x")
        + """%s = pto.init_align : !pto.align
%t, %end = pto.vstus %s, %w13, %a, %y : !pto.align, i32, V[f32], P[f32] -> !pto.align, P[f32]
"""
    )
    flush = "pto.vstas %t, %{}, %w0 : !pto.align, P[f32], i32"
    assert_array_equal(result(scope(body + flush.format("end")), X)[:14], np.r_[X[:13], 7])
    assert only_problem(scope(body)).lost == 20
    assert isinstance(only_problem(scope(body + flush.format("y"))), m.MisplacedFlush)


@pytest.mark.parametrize(("lanes", "found"), [(40, []), (41, ["uninitialized"])])
def test_only_the_lanes_that_are_stored_must_have_been_written(lanes, found):
    body = f"""{load("a", "x")}%m, %left = pto.plt_b32 %w{lanes} : i32 -> M[32], i32
%b = pto.vexp %a, %all32 : V[f32], M[32] -> V[f32]
{store("b", "y", mask="m")}"""
    text = scope(body, loaded=160)
    assert kinds(run(text, X)[0]) == found
    assert ptolab.load(text).check().verdict == ("error" if found else "clean")


def test_a_race_between_pipes_names_the_op_within_the_scope():
    text = scope(load("a", "x") + store("a", "y")).replace(flag("V", "MTE3"), flag("MTE2", "MTE3"))
    (finding,) = run(text, X)[0].findings
    assert finding.kind == "race"
    assert any("pto.vsts" in line for line in lines_of(finding))


def test_an_op_that_is_not_modelled_is_named_if_it_runs():
    body = load("a", "x") + "%b = pto.vselrv2 %a, %a : V[f32], V[f32] -> V[f32]\n"
    report = run(scope(body), X)[0]
    assert report.verdict == "incomplete"
    assert "vselrv2" in report.findings[0].message
    assert run(scope(f"%no = arith.constant false\nscf.if %no {{\n{body}}}"), X)[0].verdict == "clean"


@pytest.mark.parametrize("dropped", ["", flag("MTE2", "V"), flag("MTE2", "V") + "|" + flag("V", "MTE3")])
def test_fix_adds_barriers_and_flags(tmp_path, dropped):
    text = scope("".join(HAZARDS["VST_VLD"]))
    for pair in dropped.split("|"):
        text = text.replace(pair, "")
    (tmp_path / "k.pto").write_text(text)
    fixed = ptolab.fix(tmp_path / "k.pto")
    assert fixed.after.verdict == "clean", str(fixed.after)
    inside = fixed.data.decode().partition("pto.vecscope {")[2].partition("\n}")[0]
    assert inside.count('pto.mem_bar "VST_VLD"') == 1
    assert "_flag" not in inside


LOOP = """scf.for %i = %c0 to %c192 step %c64 {
%a = pto.vlds %x[%i] : P[f32] -> V[f32]
pto.vsts %a, %y[%i], %all32 : V[f32], P[f32], M[32]
}"""


def test_watch_sees_registers_on_each_trip():
    text, seen = scope(LOOP), []
    line = next(number for number, line in enumerate(text.splitlines(), 1) if "pto.vsts" in line)
    run(text, X, watch=ptolab.Watch([line], lambda at: seen.append((at["i"], at["a"][1]))))
    assert seen == [(0, X[1]), (64, X[65]), (128, X[129])]


def test_check_tells_a_misaligned_load_from_a_condition_on_an_argument():
    text = scope("%a = pto.vlds %x[%n] : P[f32] -> V[f32]\n" + store("a", "y")).replace("(%gx", "(%n: index, %gx")
    assert "n keeps the operands of vlds in range" in ptolab.load(text).check().assumed
    (finding,) = ptolab.load(scope(load("a", "x", 3) + store("a", "y"))).check().findings
    assert (type(finding.problem), finding.severity) == (m.MisalignedAccess, "error")


@pytest.mark.parametrize(
    "text", [scope(LOOP), threads("pto.store %tid, %y[%me] : P[i32], index, i32")], ids=["scope", "simt"]
)
def test_check_reaches_every_op_and_claims_no_proof(text):
    report = ptolab.load(text).check()
    assert (report.verdict, report.unreached, report.exploration.proved) == ("clean", [], ())
