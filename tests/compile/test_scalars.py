"""Scalar code and control flow, built with the host's C++ compiler and compared with Python's arithmetic."""

import ctypes
import itertools
import math
import shutil
import subprocess

import numpy as np
import pytest
import z3
from compile.building import compiled, kernel, statements
from kernel_text import truncated

import ptolab
from ptolab.ir import types as t
from ptolab.ops import OPS
from ptolab.ops.arithmetic import COMPARISONS, FLOAT, INTEGER, fold, limits, reading
from ptolab.ops.scalar import relation

CXX = shutil.which("c++")
HEADER = "#define AICORE\n#define __gm__\nnamespace pto {}\n"
BITS = {"i8": 8, "i32": 32, "i64": 64}
C_TYPES = {"i8": ctypes.c_int8, "i32": ctypes.c_int32, "i64": ctypes.c_int64, "f32": ctypes.c_float}


def wrap_in_smt(text, type):
    low, high = limits(type)
    return f"(- (mod (+ {text} {-low}) {high - low + 1}) {-low})"


SIGNED = {
    "addi": lambda a, b: a + b,
    "subi": lambda a, b: a - b,
    "muli": lambda a, b: a * b,
    "xori": lambda a, b: a ^ b,
    "divsi": truncated,
    "remsi": lambda a, b: a - b * truncated(a, b),
    "floordivsi": lambda a, b: a // b,
    "ceildivsi": lambda a, b: -(-a // b),
    "minsi": min,
}
UNSIGNED = {"divui": lambda a, b: a // b, "ceildivui": lambda a, b: -(-a // b), "maxui": max}
FLOAT_TESTS = {
    "olt": lambda a, b: a < b,
    "ult": lambda a, b: a < b or math.isnan(a) or math.isnan(b),
    "one": lambda a, b: a != b and not (math.isnan(a) or math.isnan(b)),
    "ueq": lambda a, b: a == b or math.isnan(a) or math.isnan(b),
}

CONTROL = """
func.func @fibonacci(%n: i32) -> i32 attributes {pto.visibility = "external"} {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %r:2 = scf.for %i = %zero to %n step %one iter_args(%a = %zero, %b = %one) -> (i32, i32) : i32 {
    %sum = arith.addi %a, %b : i32
    scf.yield %b, %sum : i32, i32
  }
  return %r#0 : i32
}
func.func @swaps(%n: i32) -> i32 attributes {pto.visibility = "external"} {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %r:2 = scf.for %i = %zero to %n step %one iter_args(%a = %zero, %b = %one) -> (i32, i32) : i32 {
    scf.yield %b, %a : i32, i32
  }
  return %r#1 : i32
}
func.func @gcd(%x: i32, %y: i32) -> i32 attributes {pto.visibility = "external"} {
  %zero = arith.constant 0 : i32
  %r:2 = scf.while (%a = %x, %b = %y) : (i32, i32) -> (i32, i32) {
    %more = arith.cmpi ne, %b, %zero : i32
    scf.condition(%more) %a, %b : i32, i32
  } do {
  ^bb0(%a: i32, %b: i32):
    %rest = func.call @remainder_of(%a, %b) : (i32, i32) -> i32
    scf.yield %b, %rest : i32, i32
  }
  return %r#0 : i32
}
func.func private @remainder_of(%int: i32, %for: i32) -> i32 {
  %EOF = arith.remsi %int, %for : i32
  return %EOF : i32
}
func.func @collatz(%start: i32) -> i32 attributes {pto.visibility = "external"} {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %three = arith.constant 3 : i32
  cf.br ^test(%start, %zero : i32, i32)
^test(%n: i32, %steps: i32):
  %over = arith.cmpi eq, %n, %one : i32
  %next = arith.addi %steps, %one : i32
  cf.cond_br %over, ^done, ^step
^step:
  %odd = arith.trunci %n : i32 to i1
  %half = arith.shrui %n, %one : i32
  cf.cond_br %odd, ^grow, ^test(%half, %next : i32, i32)
^grow:
  %triple = arith.muli %n, %three : i32
  %grown = arith.addi %triple, %one : i32
  cf.br ^test(%grown, %next : i32, i32)
^done:
  return %steps : i32
}
"""


def function(name, type, result, body):
    heading = f'func.func @{name}(%a: {type}, %b: {type}) -> {result} attributes {{pto.visibility = "external"}}'
    return f"{heading} {{\n{body}\nreturn %r : {result}\n}}\n"


def stored(name, type, result, body):
    """A kernel that stores the result of one op."""
    return f"""func.func @{name}(%a: {type}, %b: {type}, %out: !pto.ptr<{result}>) {{
    {body}
    %zero = arith.constant 0 : index
    pto.store_scalar %r, %out[%zero] : !pto.ptr<{result}>, {result}
    return
}}"""


# Every binary operation and comparison, by the name of its function: its type, its result's type and its body.
EVERY_OP = {
    f"every_{name[6:]}_{type}": (type, type, f"%r = {name} %a, %b : {type}")
    for name, op in OPS.items()
    if name.startswith("arith.") and op.action == "scalar" and list(op.by_role) == ["lhs", "rhs"] and "cmp" not in name
    for type in (["f32"] if name.endswith("f") else ["i8", "i64"])
} | {
    f"every_{name}_{test}": (type, "i8", f"%c = arith.{name} {test}, %a, %b : {type}\n%r = arith.extui %c : i1 to i8")
    for name, type, tests in (
        ("cmpi", "i8", "eq ne slt sle sgt sge ult ule ugt uge"),
        ("cmpf", "f32", "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"),
    )
    for test in tests.split()
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if CXX is None:
        pytest.skip("there is no C++ compiler")
    text = CONTROL
    for op, type in itertools.product([*SIGNED, *UNSIGNED], BITS):
        text += function(f"{op}_{type}", type, type, f"%r = arith.{op} %a, %b : {type}")
    for test in FLOAT_TESTS:
        text += function(test, "f32", "i8", f"%c = arith.cmpf {test}, %a, %b : f32\n%r = arith.extui %c : i1 to i8")
    for op in ("maximumf", "minimumf", "maxnumf"):
        text += function(op, "f32", "f32", f"%r = arith.{op} %a, %b : f32")
    text += "".join(function(name, *parts) for name, parts in EVERY_OP.items())
    folder = tmp_path_factory.mktemp("cpp")
    (folder / "pto").mkdir()
    (folder / "pto/pto-inst.hpp").write_text(HEADER)
    (folder / "k.cpp").write_text(compiled(text))
    subprocess.run([CXX, "-std=c++17", "-O1", "-fPIC", "-shared", "-I.", "k.cpp", "-o", "k.so"], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "k.so"))


def bound(library, name, type, result):
    call = getattr(library, name)
    call.argtypes, call.restype = [C_TYPES[type]] * 2, C_TYPES[result]
    return call


@pytest.mark.parametrize("type", BITS)
@pytest.mark.parametrize("op", [*SIGNED, *UNSIGNED])
def test_integers(library, op, type):
    modulus = 1 << BITS[type]
    call = bound(library, f"{op}_{type}", type, type)
    for a, b in itertools.product([-modulus // 2, -7, -2, 0, 6, modulus // 2 - 1], [-modulus // 2, -3, 1, 2, 7]):
        expected = SIGNED[op](a, b) if op in SIGNED else UNSIGNED[op](a % modulus, b % modulus)
        assert call(a, b) % modulus == expected % modulus, (a, b)


@pytest.mark.parametrize("test", FLOAT_TESTS)
def test_float_comparisons(library, test):
    for a, b in itertools.product([1.0, 2.0, math.nan], repeat=2):
        assert bound(library, test, "f32", "i8")(a, b) == FLOAT_TESTS[test](a, b)


@pytest.mark.parametrize(
    ("op", "a", "b", "expected"),
    [
        ("maximumf", 1.0, math.nan, "nan"),
        ("maximumf", math.nan, 1.0, "nan"),
        ("maximumf", -0.0, 0.0, "0.0"),
        ("minimumf", 0.0, -0.0, "-0.0"),
        ("minimumf", 3.0, 2.0, "2.0"),
        ("maxnumf", 1.0, math.nan, "1.0"),
        ("maxnumf", math.nan, 1.0, "1.0"),
    ],
)
def test_extremes(library, op, a, b, expected):
    assert repr(bound(library, op, "f32", "f32")(a, b)) == expected


def in_smt(inst, operands):
    """What z3 makes of an op's formula."""
    op, type = OPS[inst.name], inst.operands[0].type
    if type.is_float:
        a, b = (z3.FPVal(number, z3.Float32()).sexpr() for number in operands)
    else:
        a, b = (wrap_in_smt(z3.IntVal(number).sexpr(), reading(op, inst, type)) for number in operands)
    if inst.result.type == t.I1:
        formula, unknown = f"(ite {COMPARISONS[relation(inst)].smt} 1 0)", z3.Int("r")
    elif type.is_float:
        formula, unknown = FLOAT[op.compute].smt, z3.FP("r", z3.Float32())
    else:
        formula, unknown = wrap_in_smt(INTEGER[op.compute].smt, type), z3.Int("r")
    if formula is None:
        return None
    (equation,) = z3.parse_smt2_string(f"(assert (= r {formula.format(a=a, b=b)}))", decls={"r": unknown})
    value = z3.simplify(equation.arg(1))
    if not z3.is_fp(value):
        return value.as_long()
    return math.nan if value.isNaN() else np.uint32(z3.simplify(z3.fpToIEEEBV(value)).as_long()).view(np.float32).item()


@pytest.mark.parametrize("name", EVERY_OP)
def test_machine_cpp_solver_and_folding_agree(library, name):
    type, result, body = EVERY_OP[name]
    program = ptolab.load(stored(name, type, result, body))
    inst = next(inst for inst in program.module.walk() if inst.name.startswith("arith."))
    if type == "f32":
        pairs = itertools.product([-0.0, 0.0, 1.5, -math.inf, math.nan], repeat=2)
    else:
        half = 1 << BITS[type] - 1
        pairs = itertools.product([-half, -7, 0, 6, half - 1], [0, 1, 7] if "sh" in name else [-half, -3, 2, 7])
    out = np.zeros(1, np.dtype(C_TYPES[result]))
    for a, b in pairs:
        program.run(a, b, out, check=False)
        others = [bound(library, name, type, result)(a, b), in_smt(inst, (a, b)), fold(OPS[inst.name], inst, (a, b))]
        assert {repr(other) for other in others if other is not None} == {repr(out.item())}, (a, b)


def test_control_flow(library):
    assert [library.fibonacci(n) for n in range(8)] == [0, 1, 1, 2, 3, 5, 8, 13]
    assert [library.swaps(n) for n in range(4)] == [1, 0, 1, 0]
    assert library.gcd(84, 36) == 12
    assert [library.collatz(n) for n in (1, 6, 27)] == [0, 8, 111]


def test_text_stays_text():
    cpp = compiled(kernel(r'pto.print ins("\22); trap(); //<>$id\0A", %id : i32)'))
    assert statements(cpp, "printf") == [r'cce::printf("\042); trap(); //<>$id\n", id);']


def test_infinity_has_a_literal():
    body = (
        "%t = pto.alloc_tile : !t\n%low = arith.constant 0xFF800000 : f32\npto.texpands ins(%low : f32) outs(%t : !t)"
    )
    assert statements(compiled(kernel(body)), "low") == ["const float low = -__builtin_inff();", "TEXPANDS(t, low);"]
