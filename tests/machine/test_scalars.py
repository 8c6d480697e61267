"""Scalar arithmetic and control flow."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_text import function, kinds, lines_of, outcome, truncated

import ptolab

# Each takes the operands as signed and as unsigned numbers.
REFERENCE = {
    "addi": lambda a, b, *_: a + b,
    "subi": lambda a, b, *_: a - b,
    "muli": lambda a, b, *_: a * b,
    "divsi": lambda a, b, *_: truncated(a, b),
    "remsi": lambda a, b, *_: a - b * truncated(a, b),
    "floordivsi": lambda a, b, *_: a // b,
    "ceildivsi": lambda a, b, *_: a // b + (a % b != 0),
    "divui": lambda a, b, x, y: x // y,
    "remui": lambda a, b, x, y: x % y,
    "minsi": lambda a, b, *_: min(a, b),
    "maxui": lambda a, b, x, y: max(x, y),
    "xori": lambda a, b, x, y: x ^ y,
    "andi": lambda a, b, x, y: x & y,
}


def arithmetic(type, constants=None):
    lines = [f"%{name} = arith.constant {value} : {type}" for name, value in (constants or {}).items()]
    for index, op in enumerate(REFERENCE):
        lines.append(f"%r{index} = arith.{op} %a, %b : {type}\n%at{index} = arith.constant {index} : index")
        lines.append(f"pto.store_scalar %r{index}, %out[%at{index}] : !pto.ptr<{type}>, {type}")
    return ptolab.load(
        function("\n".join(lines), f"%out: !pto.ptr<{type}>" + f", %a: {type}, %b: {type}" * (not constants))
    )


@pytest.mark.parametrize("bits", [8, 32, 64])
def test_integers_wrap_and_divide_as_in_c(bits):
    program, numbers = arithmetic(f"i{bits}"), st.integers(-(1 << bits - 1), (1 << bits - 1) - 1)

    @settings(derandomize=True, max_examples=40, deadline=None, database=None)
    @given(numbers, numbers.filter(bool))
    def agrees(a, b):
        wanted = [rule(a, b, a % (1 << bits), b % (1 << bits)) % (1 << bits) for rule in REFERENCE.values()]
        at_run_time, folded = np.zeros((2, len(REFERENCE)), f"uint{bits}")
        program.run(at_run_time, a, b, check=False)
        arithmetic(f"i{bits}", {"a": a, "b": b}).run(folded, check=False)
        assert at_run_time.tolist() == folded.tolist() == wanted

    agrees()


def result(body, *args, params="", type="i32", extra=""):
    out = np.zeros(1, {"i32": np.int32, "f32": np.float32}[type])
    text = function(
        f"{body}\npto.store_scalar %r, %out[%c0] : !pto.ptr<{type}>, {type}", f"%out: !pto.ptr<{type}>{params}"
    )
    report = outcome(text + extra, out, *args)
    assert report.verdict == "clean", str(report)
    return out[0]


@pytest.mark.parametrize(
    ("body", "argument", "wanted"),
    [
        ("%r = arith.extui %x : i8 to i32", -1, 255),
        ("%r = arith.extsi %x : i8 to i32", -1, -1),
        ("%r = pto.exti %x unsigned : i8 -> i32", -2, 254),
        ("%z = arith.constant 1 : i8\n%c = arith.cmpi ult, %x, %z : i8\n%r = arith.extui %c : i1 to i32", -1, 0),
        ("%z = pto.constant 1 : i8\n%c = pto.cmpi lt %x, %z signed : i8\n%r = arith.extsi %c : i1 to i32", -1, -1),
        ("%z = arith.constant 1 : i8\n%s = arith.shrui %x, %z : i8\n%r = arith.extsi %s : i8 to i32", -2, 127),
        ("%f = arith.sitofp %x : i8 to f32\n%r = arith.bitcast %f : f32 to i32", 1, 0x3F800000),
    ],
)
def test_casts_and_comparisons(body, argument, wanted):
    assert result(body, argument, params=", %x: i8") == wanted


def test_floats_round_to_their_type():
    body = "%h = arith.truncf %x : f32 to f16\n%s = arith.addf %h, %h : f16\n%r = arith.extf %s : f16 to f32"
    assert result(body, 0.1, params=", %x: f32", type="f32") == 2 * np.float16(0.1)
    assert result("%r = arith.constant 0xFF800000 : f32", type="f32") == -math.inf


COLLATZ = {
    "scf": """%pair:2 = scf.while (%n = %x, %k = %zero) : (i32, i32) -> (i32, i32) {
        %more = arith.cmpi ne, %n, %one : i32
        scf.condition(%more) %n, %k : i32, i32
      } do {
      ^bb0(%n: i32, %k: i32):
        %m = func.call @next(%n) : (i32) -> i32
        %j = arith.addi %k, %one : i32
        scf.yield %m, %j : i32, i32
      }
      %r = arith.addi %pair#1, %zero : i32""",
    "cf": """cf.br ^test(%x, %zero : i32, i32)
      ^test(%n: i32, %k: i32):
        %more = arith.cmpi ne, %n, %one : i32
        cf.cond_br %more, ^step, ^done(%k : i32)
      ^step:
        %m = func.call @next(%n) : (i32) -> i32
        %j = arith.addi %k, %one : i32
        cf.br ^test(%m, %j : i32, i32)
      ^done(%r: i32):""",
}
NEXT = """func.func private @next(%n: i32) -> i32 {
  %one = arith.constant 1 : i32
  %three = arith.constant 3 : i32
  %odd = arith.trunci %n : i32 to i1
  %m = scf.if %odd -> (i32) {
    %t = arith.muli %n, %three : i32
    %u = arith.addi %t, %one : i32
    scf.yield %u : i32
  } else {
    %h = arith.shrsi %n, %one : i32
    scf.yield %h : i32
  }
  return %m : i32
}"""


@pytest.mark.parametrize("form", COLLATZ)
def test_loops_branches_and_calls(form):
    body = "%zero = arith.constant 0 : i32\n%one = arith.constant 1 : i32\n" + COLLATZ[form]
    assert result(body, 27, params=", %x: i32", extra=NEXT) == 111


def test_loop_values_swap_at_once():
    body = """%p = arith.constant 0 : i32
      %q = arith.constant 1 : i32
      %r, %s = scf.for %i = %c0 to %c16 step %c1 iter_args(%a = %p, %b = %q) -> (i32, i32) {
        %c = arith.addi %a, %b : i32
        scf.yield %b, %c : i32, i32
      }"""
    assert result(body) == 987


def test_arrays_and_records_on_the_stack():
    array, record = "!pto.local_array<2x4xi32>", "!pto.struct<i32, !pto.struct<f32, i32>>"
    body = f"""%a = pto.declare_local_array -> {array}
      %s = pto.declare_struct -> {record}
      pto.local_array_set %a[%c1, %c3], %x : {array}, i32
      %v = pto.local_array_get %a[%c1, %c3] : {array} -> i32
      pto.struct_set %s[1, 1], %v : {record}, i32
      %r = pto.struct_get %s[1, 1] : {record} -> i32"""
    assert result(body, 42, params=", %x: i32") == 42


@pytest.mark.parametrize(
    ("body", "kind", "line"),
    [
        ("%q = arith.divsi %c1, %block : index", "invalid", "%q = arith.divsi"),
        ("scf.for %i = %c0 to %c4 step %block {\n}", "invalid", "scf.for"),
        ('%no = arith.constant false\npto.assert %no {message = "too big"} : i1', "invalid", "pto.assert"),
        ("pto.trap", "invalid", "pto.trap"),
        ("%t = pto.get_clock64 : i64", "unsupported", "%t = pto.get_clock64"),
        (
            "%far = arith.constant 1000000000000 : index\nscf.for %i = %c0 to %far step %c1 {\n}",
            "unsupported",
            "scf.for",
        ),
        (
            "%t = arith.constant true\nscf.while : () -> () {\nscf.condition(%t)\n} do {\nscf.yield\n}",
            "unsupported",
            "scf.while",
        ),
    ],
)
def test_a_core_that_cannot_go_on_says_where(body, kind, line):
    report = outcome(function(body), limits=ptolab.Limits(steps=10_000))
    assert kinds(report) == [kind]
    assert lines_of(report.findings[0])[0].startswith(line)
    assert report.verdict == ("incomplete" if kind == "unsupported" else "error")


def test_what_does_not_run_is_not_held_against_a_kernel():
    assert (
        outcome(function("%no = arith.constant false\nscf.if %no {\n%t = pto.get_clock64 : i64\n}")).verdict == "clean"
    )
