"""The cost of each family of vector ops, beside the plain NumPy expression for the same result.

Usage: python benchmarks/op_families.py [ROWS COLS]
"""

import sys
import time
import timeit
from functools import partial

import numpy as np

from ptolab.numerics import lookup
from ptolab.numerics.formats import dtype_of

ROWS, COLS = map(int, sys.argv[1:3]) if len(sys.argv) == 3 else (64, 128)
RANDOM = np.random.default_rng(0)


def tile(element, rows=ROWS, cols=COLS, low=1, high=9):
    return RANDOM.uniform(low, high, (rows, cols)).astype(dtype_of(element))


def step(compute, **operands):
    return lookup(compute)(**operands)


def arithmetic(element):
    a, b, out = tile(element), tile(element), tile(element)
    column, row, scalar = tile(element, cols=1), tile(element, rows=1), np.array(1.5, a.dtype)
    for name, function in {"add": np.add, "div": np.divide, "maximum": np.maximum, "power": np.power}.items():
        yield name, step(f"elementwise.{name}", src0=a, src1=b, dst=out), partial(function, a, b, out=out)
    for name, function in {"exp": np.exp, "log": np.log, "sqrt": np.sqrt, "recip": np.reciprocal}.items():
        yield name, step(f"elementwise.{name}", src=a, dst=out), partial(function, a, out)
    yield "rsqrt", step("elementwise.rsqrt", src=a, dst=out), lambda: np.reciprocal(np.sqrt(a), out)
    yield "times a scalar", step("elementwise.mul", src0=a, src1=scalar, dst=out), partial(np.multiply, a, scalar, out)
    yield "times a column", step("broadcast.mul", src0=a, src1=column, dst=out), partial(np.multiply, a, column, out)
    yield "times a row", step("elementwise.mul", src0=a, src1=row, dst=out), partial(np.multiply, a, row, out)
    axpy = step("elementwise.axpy", src=a, scalar=scalar * 0, dst=out, a5=False)
    yield "axpy", axpy, lambda: np.add(a * scalar, b, out)
    yield "fill", step("broadcast.fill", scalar=scalar, dst=out), partial(out.fill, 1.5)
    yield "row sum", step("reduce.rowsum", src=a, dst=column), partial(np.add.reduce, a, 1)
    yield "row max", step("reduce.rowmax", src=a, dst=column), partial(np.maximum.reduce, a, 1)
    yield "row argmax", step("reduce.rowargmax", src=a, dst=tile("i32", cols=1)), partial(a.argmax, 1)
    yield "column sum", step("reduce.colsum", src=a, dst=row, is_binary=False, a5=False), partial(np.add.reduce, a)
    yield "tree sum", step("reduce.colsum", src=a, dst=row, is_binary=True, a5=False), partial(np.add.reduce, a)
    yield "partial add", step("partial.add", src0=a, src1=b[1:], dst=out), partial(np.add, a, b, out)
    mask = tile("ui8", cols=COLS // 8, high=255)
    compare = step("masks.compare", src0=a, src1=b, dst=mask.copy(), cmp_mode="lt", a5=False)
    yield "compare", compare, lambda: np.packbits(a < b, 1, "little")
    select = step("masks.select", mask=mask, src0=a, src1=b, dst=out)
    yield "select", select, lambda: np.where(np.unpackbits(mask, 1, None, "little").view(bool), a, b)


def movement(element):
    a, out = tile(element), tile(element)
    indices = RANDOM.permutation(a.size).astype(np.int32).reshape(a.shape)
    gather = partial(step, "rearrange.gather", src=a, axis="row", cmp_mode="eq", offset=0, a5=False, shape={})
    yield "gather", gather(dst=out, indices=indices, mask_pattern=""), partial(a.take, indices)
    yield "gather by mask", gather(dst=tile(element, cols=COLS // 2), mask_pattern="P0101"), a[:, ::2].copy
    offsets = tile("ui32", cols=a[0].nbytes // 32, low=0, high=a.nbytes // 32) * 32
    blocks = step("rearrange.gather_blocks", src=a, offsets=offsets, dst=out)
    yield "gather blocks", blocks, lambda: a.view("V32").take(offsets // 32)
    scatter = step("rearrange.scatter", src=a, dst=out, indices=indices, mask_pattern="", axis="row")
    yield "scatter", scatter, partial(out.put, indices, a)
    yield "transpose", step("rearrange.transpose", src=a, dst=tile(element, COLS, ROWS)), a.T.copy
    halves, lengths = [a[:, : COLS // 2]] * 2, tile("i32", cols=1, high=2 * COLS)
    yield "concat", step("rearrange.concat", src0=halves[0], src1=halves[1], dst=out), partial(np.hstack, halves)
    ragged = step("rearrange.concat_by_length", src0=a, src1=a, idx0=lengths, idx1=lengths, dst=out)
    yield "ragged concat", ragged, lambda: np.take_along_axis(a, np.arange(COLS) % (lengths // 4 + 1), 1)
    records = tile(element, cols=COLS * 8 // a.itemsize)
    sort = step("sorting.sort32", src=a, idx=indices, dst=records)
    yield "sort", sort, lambda: np.take_along_axis(runs := a.reshape(-1, 32), runs.argsort(kind="stable"), 1)
    sort()
    lists, length = records.reshape(1, -1), 32 * 8 // a.itemsize
    merge = step("sorting.merge", srcs=[lists], dst=lists.copy(), exhausted=False, block_len=length)
    keys = lists[0, :: 8 // a.itemsize].reshape(-1, 128)
    yield "merge", merge, lambda: np.take_along_axis(lists.view("u8").reshape(-1, 128), (-keys).argsort(1, "stable"), 1)


def conversions():
    pairs = [("f32", other) for other in ("f16", "bf16", "i32", "f8E4M3FN")] + [("f16", "i8"), ("i32", "f16")]
    for source, result in pairs + [pair[::-1] for pair in pairs]:
        a, out = tile(source), tile(result)
        rounds = "i" in result and "f" in source
        for mode in ("RINT", "ROUND", "FLOOR") if (source, result) in pairs else ("RINT",):
            plain = (
                (lambda a=a, out=out: np.copyto(out, np.rint(a), "unsafe")) if rounds else partial(a.astype, out.dtype)
            )
            convert = step("quantize.cvt", src=a, dst=out, rmode=mode, satmode="ON", a5=True, valid={"src": a.shape})
            yield f"{source} to {result}, {mode}", convert, plain
    a, scale, codes = tile("f32"), tile("f32", cols=1), tile("i8")
    quantize = step("quantize.quant", src=a, scale=scale, dst=codes)
    yield "quantize", quantize, lambda: np.rint(a * scale).clip(-128, 127).astype(np.int8)
    dequantize = step("quantize.dequant", src=codes, scale=scale, offset=scale, dst=a.copy())
    yield "dequantize", dequantize, lambda: (codes - scale) * scale


def microseconds(call):
    timer = timeit.Timer(call, timer=time.process_time)
    count = max(int(0.002 / (timer.timeit(3) / 3 + 1e-7)), 1)
    return min(timer.repeat(5, count)) / count * 1e6


def main():
    families = [(f"{element} ", family(element)) for element in ("f32", "f16") for family in (arithmetic, movement)]
    print(f"{f'{ROWS}x{COLS} tile':28} {'ptolab':>10} {'NumPy':>10}  ratio")
    for prefix, family in [*families, ("", conversions())]:
        for name, ours, plain in family:
            cost, floor = microseconds(ours), microseconds(plain)
            print(f"{prefix + name:28} {cost:7.1f} us {floor:7.1f} us {cost / floor:6.1f}")


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main()
