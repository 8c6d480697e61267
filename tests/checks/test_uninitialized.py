"""The marks of uninitialized data, against NumPy on random programs: a NaN is put wherever nothing has written."""

import random

import numpy as np
import pytest

import ptolab

ROWS, COLS = 8, 16
HEAD = """
!tile = !pto.tile_buf<vec, 8x16xf32, valid=?x?>
!line = !pto.tile_buf<vec, 1x16xf32>
!part = !pto.partition_tensor_view<?x?xf32>
func.func @k(%x: !pto.ptr<f32>) attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {
  %one = arith.constant 1.0 : f32
"""
HEAD += "".join(f"  %c{n} = arith.constant {n} : index\n" for n in range(33))
HEAD += "".join(f"  %at{n} = arith.constant {64 * n} : i64\n" for n in range(25))
HEAD += "  %X = pto.make_tensor_view %x, shape = [%c32, %c16], strides = [%c16, %c1] : !pto.tensor_view<?x?xf32>\n"


def random_program(seed):
    """Ops on overlapping windows of 24 rows of UB and 32 rows of memory. Gives the text, and what ends up unwritten."""
    rng, lines = random.Random(seed), []
    ub, memory = np.full((24, COLS), np.nan), np.ones((32, COLS))
    for number in range(rng.randint(4, 14)):
        rows, cols = rng.choice([3, 8]), rng.choice([8, 16])
        source, dest, place = rng.randint(0, 4), rng.randint(12, 16), rng.randint(0, 24)
        if rng.random() < 0.5:
            source, dest = dest, source
        a, b, part = f"%a{number}", f"%b{number}", f"%p{number}"
        valid = f"valid_row = %c{rows} valid_col = %c{cols} : !tile"
        lines += [
            f"{a} = pto.alloc_tile addr = %at{source} {valid}",
            f"{b} = pto.alloc_tile addr = %at{dest} {valid}",
            f"{part} = pto.partition_view %X, offsets = [%c{place}, %c0], sizes = [%c{rows}, %c{cols}]"
            " : !pto.tensor_view<?x?xf32> -> !part",
        ]
        src, dst, window = ub[source:, :cols][:rows], ub[dest:, :cols][:rows], memory[place:, :cols][:rows]
        match rng.choice(["load", "load", "load", "store", "store", "max", "min", "sum"]):
            case "load":
                lines.append(f"pto.tload ins({part} : !part) outs({b} : !tile)")
                dst[...] = window
            case "store":
                lines.append(f"pto.tstore ins({a} : !tile) outs({part} : !part)")
                window[...] = src
            case "max":
                lines.append(f"pto.tmax ins({a}, {b} : !tile, !tile) outs({b} : !tile)")
                dst[...] = np.maximum(src, dst)
            case "min":
                lines.append(f"pto.tmins ins({a}, %one : !tile, f32) outs({b} : !tile)")
                dst[...] = np.minimum(src, 1)
            case "sum" if cols == COLS:
                lines.append(f"%l{number} = pto.alloc_tile addr = %at{dest} : !line")
                lines.append(f"pto.tcolmax ins({a} : !tile) outs(%l{number} : !line)")
                dst[0] = src.max(axis=0)
        lines.append("pto.barrier <PIPE_ALL>")
    return HEAD + "\n".join(lines) + "\n  return\n}", np.isnan(memory)


@pytest.mark.parametrize("first", [0, 40])
def test_there_is_a_finding_exactly_if_unwritten_bytes_reach_the_argument(first):
    outcomes = set()
    for seed in range(first, first + 40):
        text, unwritten = random_program(seed)
        report = ptolab.load(text, arch="a5").check(np.ones((32, COLS), np.float32))
        assert {finding.kind for finding in report.findings} <= {"uninitialized"}, f"{text}\n{report}"
        assert bool(report.findings) == unwritten.any(), f"{text}\n{report}"
        outcomes.add(bool(report.findings))
    assert outcomes == {False, True}
