"""What is wrong with a vector op is reported at the op, in words, and never as a Python exception."""

from dataclasses import replace

import numpy as np
import pytest
from numerics.cases import CASES
from numerics.harness import Case, Scalar, Tile, at, blank, column, noise

import ptolab
from ptolab.numerics.formats import dtype_of

WIDE, TALL = noise("f32", 8, 256), column(blank("f32", 8, 1))


def findings(case, arch):
    try:
        case.run(arch)
    except ptolab.KernelError as error:
        return [(finding.kind, finding.message) for finding in error.report.findings]
    return []


@pytest.mark.parametrize(
    ("case", "arch", "words"),
    [
        (Case("tadd", [noise("i8", 8, 32)] * 2, [blank("i8", 8, 32)]), "a3", "on A2/A3, not i8"),
        (Case("tadd", [noise("f16", 8, 32), noise("f32", 8, 32)], [blank("f32", 8, 32)]), "a5", "same element type"),
        (Case("tcvt", [noise("f32", 8, 32)], [blank("hif8", 8, 32)]), "a3", "cannot convert f32 to !pto.hif8"),
        (Case("trowmax", [WIDE, blank("f32", 8, 8)], [TALL]), "a3", "uses 8 rows of 256"),
        (Case("trowsum", [WIDE, blank("f32", 8, 64)], [TALL]), "a3", "uses 8 rows of 512"),
        (Case("trowexpandmul", [WIDE, TALL, blank("f32", 1, 8)], [WIDE]), "a3", "holds 32 bytes, and A2/A3 uses 256"),
        (
            Case("tcolsum", [WIDE, blank("f32", 2, 256)], [blank("f32", 1, 256)], inner="isBinary = true"),
            "a5",
            "4 rows",
        ),
        (Case("tcmps", [noise("f32", 2, 512), Scalar(0.0, "f32")], [blank("ui8", 2, 32)]), "a3", "a bit for each"),
        (Case("tconcat", [noise("f32", 8, 16)] * 2, [at(blank("f32", 8, 32), 0)]), "a3", "before they are read"),
        (Case("tcvt", [noise("f16", 1, 256)], [at(blank("f32", 1, 256), 0)]), "a5", "before they are read"),
        (Case("tabs", [WIDE], [at(WIDE, 256)]), "a3", "before they are read"),
        (Case("trecip", [WIDE], [at(WIDE, 0)]), "a3", "still read after the first write"),
        (Case("ttrans", [noise("f32", 8, 8)] * 2, [at(blank("f32", 8, 8), 0)]), "a5", "still read"),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_invalid(case, arch, words):
    ((kind, message),) = findings(case, arch)
    assert kind == "invalid"
    assert words in message


@pytest.mark.parametrize(
    ("case", "arch"),
    [
        (Case("trowmax", [WIDE, blank("f32", 8, 8)], [TALL]), "a5"),
        (Case("trowmax", [WIDE, blank("f32", 8, 64)], [TALL]), "a3"),
        (Case("trowmax", [noise("f32", 8, 64), blank("f32", 1, 8)], [TALL]), "a3"),
        (Case("tabs", [WIDE], [at(WIDE, 0)]), "a3"),
        (Case("trecip", [WIDE], [at(WIDE, 0)]), "a5"),
        (Case("tcvt", [WIDE], [at(blank("f16", 8, 256), 0)]), "a3"),
        (Case("tabs", [noise("f32", 8, 16, valid=(8, 8))], [at(blank("f32", 8, 16, valid=(8, 8)), 32)]), "a3"),
        (Case("tfillpad", [replace(WIDE, valid=(4, 9))], [at(replace(WIDE, options="pad=1"), 0)]), "a3"),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_near_misses_are_clean(case, arch):
    assert findings(case, arch) == []


@pytest.mark.parametrize("index", [-1, 64])
@pytest.mark.parametrize("op", ["tgather", "tscatter"])
def test_an_index_outside_the_tile(op, index):
    indices = blank("i32", 8, 8)
    indices.data[2, 5] = index
    ((kind, message),) = findings(Case(op, [noise("f32", 8, 8), indices], [blank("f32", 8, 8)]), "a5")
    assert kind == "out-of-bounds"
    assert f"{index}, at row 2 and column 5" in message


def altered(operand, random):
    if isinstance(operand, Scalar):
        if "vector" in operand.type:
            return operand
        return [Scalar(-3, "i64"), Scalar(0, "i32"), Scalar(1e30, "f32"), Scalar(1.0, "bf16")][random.integers(4)]
    rows, cols = operand.data.shape
    match random.integers(4):
        case 0:
            element = random.choice(["f32", "f16", "bf16", "i8", "ui16", "i32", "ui64", "f8E5M2", "hif8", "f4E2M1x2"])
            return replace(operand, data=np.zeros((rows, cols), dtype_of(str(element))))
        case 1:
            return replace(operand, valid=(int(random.integers(rows + 1)), int(random.integers(cols + 1))))
        case 2:
            return replace(operand, options="blayout=col_major")
    return Tile(np.ones(random.choice([1, 8, 32], 2), operand.data.dtype))


@pytest.mark.parametrize("case", {(case.op, len(case.ins)): case for case in CASES}.values(), ids=lambda case: case.op)
def test_odd_operands_give_findings_or_results(case):
    random = np.random.default_rng(list(case.op.encode()))
    for _ in range(6):
        operands = [altered(operand, random) if random.random() < 0.4 else operand for operand in case.operands]
        odd = replace(case, ins=operands[: len(case.ins)], outs=operands[len(case.ins) :])
        kinds = {kind for kind, _ in findings(odd, str(random.choice(["a3", "a5"])))}
        assert kinds <= {"invalid", "out-of-bounds", "unsupported", "uninitialized"}
