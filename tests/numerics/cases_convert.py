"""Uses of the ops that change the element type."""

import math
import struct
from itertools import product

import numpy as np
from numerics.harness import A5, VALID, Case, Tile, blank, column, each, flat, grid, noise


def e4m3(value):
    """The nearest code, and of two the even one."""
    steps = [(code & 7) * 2.0**-9 if code < 8 else (8 + (code & 7)) * 2.0 ** ((code >> 3) - 10) for code in range(127)]
    return min(range(127), key=lambda code: (abs(steps[code] - abs(value)), code % 2)) + 128 * (value < 0)


def conversions():
    def half_away(x):
        return math.copysign(math.floor(abs(x) + 0.5), x)

    modes = {"RINT": round, "ROUND": half_away, "FLOOR": math.floor, "CEIL": math.ceil, "TRUNC": math.trunc}
    for (mode, function), result in product(modes.items(), ("i32", "f32")):
        out = blank(result, 8, 32, **VALID)
        yield Case(
            "tcvt", [noise("f32", 8, 32, **VALID)], [out], each(function, 1), inner=f"rmode = #pto<round_mode {mode}>"
        )
    large = noise("f16", 8, 32, -255, 255)
    yield Case("tcvt", [large], [blank("i8", 8, 32)], each(lambda x: max(-128, min(round(x), 127)), 1))
    wrapped = each(lambda x: (round(x) + 128) % 256 - 128, 1)
    yield Case(
        "tcvt", [large, blank("i32", 1, 64)], [blank("i8", 8, 32)], wrapped, inner="satmode = #pto<saturation_mode OFF>"
    )
    src, (scale, offset) = noise("f32", 8, 32, -99, 99), (column(noise("f32", 8, 1, 1, 4, seed)) for seed in (1, 2))
    for kind, extra, element, low in (("SYM", [], "i8", -128), ("ASYM", [offset], "ui8", 0)):

        def quantized(a, s, o=((0,),) * 8, low=low):
            return grid(8, 32, lambda i, j: max(low, min(round(a[i][j] * s[i][0] + o[i][0]), low + 255)))

        after = f"quant_type = #pto<quant_type INT8_{kind}>"
        outs = [blank(element, 8, 32), blank("f32", 8, 32)]
        yield Case("tquant", [src, scale, *extra], outs, lambda *ins, f=quantized: (f(*ins), None), after=after)
    restored = lambda a, s, o: grid(8, 32, lambda i, j: (a[i][j] - o[i][0]) * s[i][0])  # noqa: E731
    yield Case("tdequant", [noise("i8", 8, 32, -128, 127), scale, offset], [blank("f32", 8, 32)], restored)

    exponents = {
        "ocp": lambda peak: math.floor(math.log2(peak)) - 8,
        "nv": lambda peak: math.ceil(math.log2(peak / 448)),
    }
    for (algorithm, exponent), axis in product(exponents.items(), (0, 1)):

        def microscaled(a, exponent=exponent, axis=axis):
            peaks = [max(map(abs, line)) for line in (a if axis else zip(*a, strict=True))]
            scales = [2.0 ** -exponent(peak) for peak in peaks]
            codes = grid(32, 32, lambda i, j: e4m3(a[i][j] * scales[i if axis else j]))
            return codes, [[127 + exponent(peak) for peak in peaks]], [peaks], [scales]

        outs = [
            blank("ui8", 32, 32),
            blank("ui8", 1, 32),
            blank("f32", 1, 32),
            blank("f32", 1, 32 << axis, valid=(1, 32)),
        ]
        after = (
            f"quant_type = #pto<quant_type MXFP8>, quantScaleAlg = #pto<quant_scale_alg {algorithm}>,"
            f" grpAxis = #pto<mx_group_axis axis{axis}>"
        )
        yield Case("tquant.mx", [noise("f32", 32, 32, -60, 60)], outs, microscaled, after=after, archs=A5)


def packed_microscaling():
    def scaled(groups, top):
        """The exponents, peaks and scales of a grid of groups."""
        peaks = [[max(map(abs, group)) for group in row] for row in groups]
        exponents = [[math.floor(math.log2(peak)) - top for peak in row] for row in peaks]
        return [[127 + e for e in row] for row in exponents], peaks, [[2.0**-e for e in row] for row in exponents]

    def e2m1(value):
        steps = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
        return min(range(8), key=lambda code: (abs(steps[code] - abs(value)), code % 2)) + 8 * (value < 0)

    def interleaved(a):
        exponents, peaks, scales = scaled(grid(2, 64, lambda g, j: [a[32 * g + i][j] for i in range(32)]), 2)
        nibbles = grid(64, 64, lambda i, j: e2m1(a[i][j] * scales[i // 32][j]))
        pairs = grid(64, 32, lambda i, j: nibbles[i][2 * j] + 16 * nibbles[i][2 * j + 1])
        return pairs, [[exponents[j % 2][j // 2] for j in range(128)]], peaks, scales

    def boxed(a):
        exponents, peaks, scales = scaled(grid(16, 4, lambda i, g: a[i][32 * g : 32 * g + 32]), 8)
        boxes = [exponents[i][2 * box + n] for box in range(2) for i in range(16) for n in range(2)]
        codes = grid(16, 128, lambda i, j: e4m3(a[i][j] * scales[i][j // 32]))
        return codes, [flat(exponents)], [flat(peaks)], [flat(scales)], [boxes]

    def from_f16(a):
        def upper_half(value):
            return struct.unpack("<2e", struct.pack("<f", value))[1]

        exponents, peaks, scales = scaled(grid(2, 64, lambda g, j: [a[32 * g + i][j] for i in range(32)]), 8)
        codes = grid(64, 64, lambda i, j: e4m3(a[i][j] * scales[i // 32][j]))
        return codes, exponents, each(upper_half, 1)(peaks), each(upper_half, 1)(scales)

    def varied(element, rows, cols):
        sizes = 2.0 ** np.floor(noise("f32", rows, cols, -9, 9).data)
        return Tile((noise("f32", rows, cols, seed=1).data * sizes).astype(noise(element, 1, 1).data.dtype))

    outs = [blank("f4E2M1x2", 64, 32), blank("ui8", 1, 128), blank("bf16", 2, 64), blank("bf16", 2, 64)]
    after = "quant_type = #pto<quant_type MXFP4_E2M1>, grpAxis = #pto<mx_group_axis axis0>, interleave = true"
    yield Case("tquant.mx", [varied("bf16", 64, 64)], outs, interleaved, after=after, archs=A5)
    outs = [blank("ui8", 64, 64), blank("ui8", 2, 64), blank("f16", 2, 64), blank("f16", 2, 64)]
    after = "quant_type = #pto<quant_type MXFP8>, grpAxis = #pto<mx_group_axis axis0>"
    yield Case("tquant.mx", [varied("f16", 64, 64)], outs, from_f16, after=after, archs=A5)
    outs = [blank("ui8", 16, 128), blank("ui8", 1, 64), blank("f32", 1, 64), blank("f32", 1, 128, valid=(1, 64))]
    after = "quant_type = #pto<quant_type MXFP8>, storeMode = #pto<vec_store_mode nz>"
    yield Case("tquant.mx", [varied("f32", 16, 128)], [*outs, blank("ui8", 1, 64)], boxed, after=after, archs=A5)
