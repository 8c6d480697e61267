"""The fast engine runs the trips of a scope together. It must leave what the reference engine leaves trip by trip."""

import random

import numpy as np
import pytest
from micro_text import numbers, result, run, scope
from numpy.testing import assert_allclose

X = numbers()


def random_nest(rng):
    """Loads and stores that may overlap, within a trip and between trips; a tail; and a register that is carried."""
    lines, registers = [], ["carried"]
    for number in range(rng.randint(3, 9)):
        pointer, mask, a, b = rng.choice("xy"), rng.choice(["all32", "tail"]), *rng.choices(registers, k=2)
        lines.append(f"%at{number} = arith.addi %start, %c{rng.choice([0, 0, 8, 64, 256])} : index")
        match rng.choice(["load", "load", "store", "vadd", "vmax", "vcadd", "barrier"]) if number else "load":
            case "store":
                lines.append(f"pto.vsts %{a}, %y[%at{number}], %{mask} : V[f32], P[f32], M[32]")
                continue
            case "barrier":
                lines.append('pto.mem_bar "VV_ALL"')
                continue
            case "load":
                lines.append(f"%r{number} = pto.vlds %{pointer}[%at{number}] : P[f32] -> V[f32]")
            case "vcadd":
                lines.append(f"%r{number} = pto.vcadd %{a}, %{mask} : V[f32], M[32] -> V[f32]")
            case op:
                lines.append(f"%r{number} = pto.{op} %{a}, %{b}, %{mask} : V[f32], V[f32], M[32] -> V[f32]")
        registers.append(f"r{number}")
    width, body = rng.choice([40, 128, 150]), "\n".join(lines)
    return scope(f"""scf.for %row = %c0 to %c{rng.randint(1, 4)} step %c1 {{
%first = arith.muli %row, %c{rng.choice([0, 64, 160])} : index
%seed = pto.vlds %x[%first] : P[f32] -> V[f32]
%last, %none = scf.for %col = %c0 to %c{width} step %c64
    iter_args(%carried = %seed, %left = %w{width}) -> (V[f32], i32) {{
%tail, %rest = pto.plt_b32 %left : i32 -> M[32], i32
%start = arith.addi %first, %col : index
{body}
scf.yield %{rng.choice(registers)}, %rest : V[f32], i32
}}
%end = arith.addi %first, %c448 : index
pto.vsts %last, %y[%end], %all32 : V[f32], P[f32], M[32]
}}""")


@pytest.mark.parametrize("seed", range(60))
def test_random_nests(seed):
    text = random_nest(random.Random(seed))
    (fast_report, fast), (report, plain) = (run(text, X, engine=engine) for engine in ("fast", "reference"))
    assert report.verdict in ("clean", "warning"), str(report)
    assert str(fast_report) == str(report)
    assert fast.tobytes() == plain.tobytes()


def test_a_softmax_over_rows_with_a_tail():
    body = """%m, %left = pto.plt_b32 %w50 : i32 -> M[32], i32
scf.for %row = %c0 to %c896 step %c56 {
%a = pto.vlds %x[%row] : P[f32] -> V[f32]
%e = pto.vexp %a, %m : V[f32], M[32] -> V[f32]
%sum = pto.vcadd %e, %m : V[f32], M[32] -> V[f32]
%sums = pto.vdup %sum, %m {position = "LOWEST"} : V[f32], M[32] -> V[f32]
%r = pto.vdiv %e, %sums, %m : V[f32], V[f32], M[32] -> V[f32]
pto.vsts %r, %y[%row], %m : V[f32], P[f32], M[32]
}"""
    rows, weights = result(scope(body), X)[:896].reshape(16, 56), np.exp(X[:896].reshape(16, 56)[:, :50])
    assert_allclose(rows[:, :50], weights / weights.sum(axis=1, keepdims=True), 1e-5)
    assert (rows[:, 50:] == 7).all()
