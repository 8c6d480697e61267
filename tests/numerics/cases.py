"""A use of every vector op, with what it should give, worked out by plain Python on lists."""

import math
import operator
import struct
from itertools import accumulate, product

import numpy as np
from numerics.cases_convert import conversions, packed_microscaling
from numerics.harness import A3, A5, UNTOUCHED, VALID, Case, Scalar, Tile, blank, column, each, flat, grid, noise

ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "max": max, "min": min}
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
PATTERNS = {"P0101": (0, 2), "P1010": (1, 2), "P0001": (0, 4), "P0010": (1, 4), "P0100": (2, 4), "P1000": (3, 4)}


def pointwise(op, element, function, *ranges, scalar=None, tmp=None, **options):
    """Each of `ranges` bounds a source tile; the scalar comes second."""
    ins = [noise(element, 8, 32, *bounds, seed=seed, **VALID) for seed, bounds in enumerate(ranges)]
    if scalar is not None:
        ins.insert(1, Scalar(scalar, element))
    count = len(ins)
    return Case(op, ins + [tmp] * bool(tmp), [blank(element, 8, 32, **VALID)], each(function, count), **options)


def elementwise():
    any_, positive, small = (-8, 8), (1, 8), (0, 4)
    for (name, function), element in product(ARITHMETIC.items(), ("f32", "f16", "i16", "bf16", "i8")):
        archs = A5 if element in ("bf16", "i8") else A3 + A5
        if (name, element) != ("mul", "i8"):
            yield pointwise(f"t{name}", element, function, any_, any_, archs=archs)
            yield pointwise(f"t{name}s", element, function, any_, scalar=2.5 if "f" in element else 3, archs=archs)
    for element, tolerance in (("f32", 2e-7), ("f16", 1e-3)):
        for name, function in {"abs": abs, "neg": operator.neg, "relu": lambda x: max(x, 0)}.items():
            yield pointwise(f"t{name}", element, function, any_)
        for name, function in {"exp": math.exp, "log": math.log, "sqrt": math.sqrt, "recip": lambda x: 1 / x}.items():
            yield pointwise(f"t{name}", element, function, positive)
        yield pointwise("trsqrt", element, lambda x: x**-0.5, positive, tolerance=tolerance)
        yield pointwise("tdiv", element, operator.truediv, any_, positive)
        yield pointwise("tdivs", element, operator.truediv, any_, scalar=3.0)
        archs = A5 if element == "f16" else A3 + A5
        yield pointwise("tfmod", element, math.fmod, any_, positive, archs=archs)
        yield pointwise("tfmods", element, math.fmod, any_, scalar=1.5, archs=archs)
        yield pointwise("taddrelu", element, lambda x, y: max(x + y, 0), any_, any_, archs=A3)
        signs = blank("ui8", 9, 32)
        yield pointwise("tprelu", element, lambda x, y: x if x > 0 else x * y, any_, any_, tmp=signs)
    yield pointwise("texp", "f32", math.exp, any_, after="precisionType = #pto<exp_precision high_precision>", archs=A5)
    yield pointwise("tlrelu", "f32", lambda x, y: x if x > 0 else x * y, any_, scalar=0.25)
    yield pointwise("tdiv", "i32", lambda x, y: int(x / y), (-99, 99), positive, archs=A5)
    yield Case("tdivs", [Scalar(3.0, "f32"), noise("f32", 8, 8, 1)], [blank("f32", 8, 8)], each(operator.truediv, 2))
    for element, scalar in (("f32", -2.5), ("i32", -3)):
        yield pointwise("trem", element, operator.mod, any_, positive, tmp=blank(element, 1, 160))
        yield pointwise("trems", element, operator.mod, any_, scalar=scalar, tmp=blank(element, 1, 160))
    yield pointwise("tpow", "f32", math.pow, positive, (-2, 2), tmp=blank("f32", 8, 32, **VALID))
    yield pointwise("tpows", "f32", math.pow, any_, scalar=3.0, tmp=blank("f32", 8, 32, **VALID))
    yield pointwise("tpow", "i32", lambda x, y: int(x**y), (1, 4), (-3, 5), archs=A5)
    yield pointwise("tpows", "i16", pow, any_, scalar=3, archs=A5)
    yield pointwise("tnot", "i16", operator.invert, any_)
    for name, function in {"and": operator.and_, "or": operator.or_, "xor": operator.xor}.items():
        tmp = blank("i16", 8, 32, **VALID) if name == "xor" else None
        yield pointwise(f"t{name}", "i16", function, any_, any_, tmp=tmp)
        yield pointwise(f"t{name}s", "i16", function, any_, scalar=5, tmp=tmp)
    for name, function in {"shl": operator.lshift, "shr": operator.rshift}.items():
        yield pointwise(f"t{name}", "i32", function, (-99, 99), small)
        yield pointwise(f"t{name}s", "i32", function, (-99, 99), scalar=2)
    for name, function in {"add": lambda x, y, z: x + y + z, "sub": lambda x, y, z: x - y + z}.items():
        yield pointwise(f"t{name}c", "f32", function, any_, any_, any_)
        yield pointwise(f"t{name}sc", "f32", function, any_, any_, scalar=1.5)
    for element in ("f32", "f16"):
        axpy = each(lambda x, a: a * x + UNTOUCHED, 2)
        yield Case("taxpy", [noise(element, 8, 16), Scalar(0.5, element)], [blank("f32", 8, 16)], axpy)


def partial():
    def merged(function):
        return lambda a, b: grid(6, 8, lambda i, j: function(a[i][j], b[i][j]) if i < 3 and j < 5 else a[i][j])

    def chosen(beats):
        def expected(a, b, a_at, b_at):
            def pick(first, second):
                return grid(
                    6, 8, lambda i, j: (second if i < 3 and j < 5 and not beats(a[i][j], b[i][j]) else first)[i][j]
                )

            return pick(a, b), pick(a_at, b_at)

        return expected

    def pair(element, seed, *bounds):
        return [noise(element, 8, 8, *bounds, seed=seed + n, valid=valid) for n, valid in enumerate([(6, 8), (3, 5)])]

    for name in ("add", "mul", "max", "min"):
        yield Case(f"tpart{name}", pair("f32", 0), [blank("f32", 8, 8, valid=(6, 8))], merged(ARITHMETIC[name]))
    for name, beats in (("max", operator.gt), ("min", operator.lt)):
        outs = [blank(element, 8, 8, valid=(6, 8)) for element in ("f32", "i32")]
        yield Case(f"tpartarg{name}", pair("f32", 0, 0, 0.5) + pair("i32", 2, 0, 999), outs, chosen(beats))


def masks():
    def packed(truth):
        return [[sum(bit << n for n, bit in enumerate(row[at : at + 8])) for at in range(0, 19, 8)] for row in truth]

    def selected(mask, a, b):
        return grid(
            5, 19, lambda i, j: a[i][j] if mask[i][j // 8] >> j % 8 & 1 else b[i][j] if isinstance(b, list) else b
        )

    a, b = (noise("f32", 8, 32, 0, 0.5, seed, **VALID) for seed in (0, 1))
    mask = noise("ui8", 8, 32, 0, 256, valid=(5, 3))
    for (mode, holds), (op, right) in product(COMPARISONS.items(), [("tcmp", b), ("tcmps", Scalar(0.25, "f32"))]):
        expected = lambda *operands, holds=holds: packed(each(holds, 2)(*operands))  # noqa: E731
        yield Case(op, [a, right], [blank("ui8", 8, 32, valid=(5, 3))], expected, inner=f"cmpMode = #pto<cmp {mode}>")
    out = blank("f32", 8, 32, **VALID)
    for op in ("tsel", "tpartsel"):
        yield Case(op, [mask, a, b, blank("i32", 1, 8)], [out], lambda m, a, b, _: selected(m, a, b))
    yield Case(
        "tsels", [mask, a, blank("f32", 1, 32), Scalar(-1.0, "f32")], [out], lambda m, a, _, s: selected(m, a, s)
    )


def philox(counter, key, rounds):
    words = [counter >> shift & 0xFFFFFFFF for shift in (0, 32, 64, 96)]
    for _ in range(rounds):
        (high0, low0), (high1, low1) = divmod(words[0] * 0xD2511F53, 2**32), divmod(words[2] * 0xCD9E8D57, 2**32)
        words = [high1 ^ words[1] ^ key[0], low1, high0 ^ words[3] ^ key[1], low0]
        key = (key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32
    return words


def broadcasts():
    full, out = noise("f32", 8, 32, **VALID), blank("f32", 8, 32, **VALID)
    per_row = column(noise("f32", 8, 1, 1, 4, valid=(5, 1)))
    per_block, per_column = noise("f32", 8, 8, 1, 4, valid=(5, 8)), noise("f32", 1, 32, 1, 4, valid=(1, 19))

    def spread(function):
        return lambda *tiles: grid(5, 19, lambda i, j: function(*(x[i % len(x)][j % len(x[0])] for x in tiles[:2])))

    for name, function in (ARITHMETIC | {"div": operator.truediv, "expdif": lambda x, y: math.exp(x - y)}).items():
        yield Case(f"trowexpand{name}", [full, per_row, blank("f32", 1, 64)], [out], spread(function))
        yield Case(f"trowexpand{name}", [full, per_block], [out], spread(function))
        yield Case(f"tcolexpand{name}", [full, per_column], [out], spread(function))
    yield Case("trowexpandsub", [per_row, full, blank("f32", 1, 64)], [out], spread(operator.sub))
    yield Case("trowexpand", [per_row], [out], spread(float))
    yield Case("tcolexpand", [per_column], [out], spread(float))
    yield Case("texpands", [Scalar(1.5, "bf16")], [blank("bf16", 8, 32, **VALID)], lambda x: [[x] * 19] * 5)
    for element, pad, value in (("f32", 1, 0), ("f32", 2, math.inf), ("f16", 3, -math.inf), ("i16", 3, -32768)):
        for cols in (32, 64):
            yield Case(
                "tfillpad",
                [noise(element, 8, 32, **VALID)],
                [blank(element, 8, cols, options=f"pad={pad}")],
                lambda a, value=value, cols=cols: grid(8, cols, lambda i, j: a[i][j] if i < 5 and j < 19 else value),
            )
    for element, step in (("i32", 1), ("i16", -1)):
        yield Case(
            "tci",
            [Scalar(5 if step > 0 else 0, element), blank("f32", 1, 512)],
            [blank(element, 1, 32, valid=(1, 19))],
            lambda start, _, step=step: [[start + step * j for j in range(19)]],
            after=f"descending = {str(step < 0).lower()}",
        )
    for upper, inside in enumerate((operator.le, operator.ge)):
        triangle = lambda d, inside=inside: grid(5, 19, lambda i, j: inside(j, i + d))  # noqa: E731
        yield Case("ttri", [Scalar(-1 + 3 * upper, "i32")], [out], triangle, inner=f"upperOrLower = {upper} : i32")
    for rounds in (7, 10):
        yield Case(  # the counter carries into its third word
            "trandom",
            [Scalar(word, "i32") for word in (11, 22, -9, -1, 0, 4)],
            [blank("ui32", 2, 256)],
            lambda *_, n=rounds: grid(
                2, 256, lambda i, j: philox((4 << 96) + 2**64 - 9 + 64 * i + j // 4, (11, 22), n)[j % 4]
            ),
            inner=f"rounds = {rounds} : i32",
            archs=A5,
        )


def reductions():
    def first(extreme):
        return lambda line: line.index(extreme(line))

    folds = {"sum": sum, "max": max, "min": min, "prod": math.prod, "argmax": first(max), "argmin": first(min)}
    for (name, fold), element in product(folds.items(), ("f32", "f16", "i32")):
        result = "i32" if "arg" in name else element
        src = noise(element, 8, 256, *((0.75, 1.375) if name == "prod" and "f" in element else (-2, 2)), valid=(5, 150))
        if name == "prod":
            src.valid = (5, 9)
        cols, tolerance = src.valid[1], 1e-3 * (name == "prod")
        by_row = lambda a, _, fold=fold: [[fold(row)] for row in a]  # noqa: E731
        by_column = lambda a, *_, fold=fold: [[fold(list(line)) for line in zip(*a, strict=True)]]  # noqa: E731
        tmp = blank(element, 8, 384)
        yield Case(f"trow{name}", [src, tmp], [column(blank(result, 16, 1, valid=(5, 1)))], by_row, tolerance=tolerance)
        line = blank(result, 1, 256, valid=(1, cols))
        ins, archs = ([src, tmp], A5 if element == "i32" else A3 + A5) if "arg" in name else ([src], A3 + A5)
        yield Case(f"tcol{name}", ins, [line], by_column, tolerance=tolerance, archs=archs)
        if name == "sum":
            yield Case("tcolsum", [src, tmp], [line], by_column, inner="isBinary = true")

    def histogram(shift, wanted):
        def counts(row, prefix):
            bytes_ = [value >> shift & 255 for value in row if prefix is None or value >> shift + 8 == prefix]
            return list(accumulate(bytes_.count(bin_) for bin_ in range(256)))

        return lambda src, idx: [counts(row, wanted(idx, i)) for i, row in enumerate(src)]

    words, bins = noise("ui16", 32, 64, 0, 600, valid=(2, 64)), blank("ui32", 32, 256, valid=(2, 256))
    bins.address, prefixes = 65536, column(noise("ui8", 32, 1, 0, 3, valid=(2, 1)))
    for byte, wanted in ((0, lambda idx, i: idx[i][0]), (1, lambda idx, i: None)):
        yield Case(
            "thistogram", [words, prefixes], [bins], histogram(8 * byte, wanted), after=f"byte = {byte} : i32", archs=A5
        )
    yield Case(
        "thistogram",
        [noise("ui32", 2, 64, 0, 3 << 16), Tile(np.repeat(np.uint8([[0], [2]]), 64, 1))],
        [blank("ui32", 2, 256)],
        histogram(8, lambda idx, i: 2),
        archs=A5,
    )


def rearrangements():
    src = noise("f32", 8, 32, **VALID)
    turned = lambda a, _: grid(19, 5, lambda i, j: a[j][i])  # noqa: E731
    yield Case("ttrans", [src, blank("f32", 8, 32)], [blank("f32", 32, 8, valid=(19, 5))], turned)
    joined = lambda a, b: [left + right for left, right in zip(a, b, strict=True)]  # noqa: E731
    yield Case("tconcat", [src, noise("f32", 8, 8, valid=(5, 6))], [blank("f32", 8, 32, valid=(5, 25))], joined)
    yield Case(
        "tconcatidx",
        [noise("f32", 8, 16, seed=n) for n in (0, 1)] + [noise("i32", 8, 8, 0, 60, n, valid=(8, 1)) for n in (2, 3)],
        [blank("f32", 8, 16)],
        lambda a, b, m, n: [(a[i][: m[i][0] // 4] + b[i][: n[i][0] // 4] + [UNTOUCHED] * 16)[:16] for i in range(8)],
    )
    halves, results = [noise("f32", 8, 64, seed=n) for n in (0, 1)], [blank("f32", 8, 64)] * 2

    def interleaved(a, b):
        return tuple(grid(8, 64, lambda i, j, n=n: (a, b)[j % 2][i][n + j // 2]) for n in (0, 32))

    def parted(*sources):
        return tuple(grid(8, 64, lambda i, j, n=n: flat(x[i] for x in sources)[2 * j + n]) for n in (0, 1))

    yield Case("tinterleave", halves, results, interleaved, archs=A5)
    yield Case("tdeinterleave", halves, results, parted, archs=A5)
    yield Case("tdeinterleave", [noise("f32", 8, 128)], results, parted, archs=A5)
    for element, index in (("f32", "i32"), ("f16", "i16")):
        table = noise(element, 8, 32)
        gathered = lambda a, at, _: [[flat(a)[n] for n in row] for row in at]  # noqa: E731
        yield Case(
            "tgather", [table, noise("i32", 4, 16, 0, 256), blank("i32", 4, 16)], [blank(element, 4, 16)], gathered
        )

        def scattered(a, at):
            sent = dict(zip(flat(at), flat(a), strict=True))
            return grid(8, 32, lambda i, j: sent.get(32 * i + j, 0))

        yield Case("tscatter", [noise(element, 4, 16), noise(index, 4, 16, 0, 256)], [blank(element, 8, 32)], scattered)
    for (pattern, (first, step)), axis in product(PATTERNS.items(), ("row", "col")):
        shape = (8, 32 // step) if axis == "row" else (8 // step, 32)
        picks = slice(first, None, step)
        options = {"inner": f"maskPattern = #pto.mask_pattern<{pattern}>", "tail": f', "{axis}"'}

        def picked(a, axis=axis, picks=picks):
            return [row[picks] for row in a] if axis == "row" else a[picks]

        def spread(a, picked=picked):
            sent = dict(zip(flat(picked(grid(8, 32, lambda i, j: (i, j)))), flat(a), strict=True))
            return grid(8, 32, lambda i, j: sent.get((i, j), 0))

        yield Case("tgather", [noise("f32", 8, 32)], [blank("f32", *shape)], picked, **options)
        yield Case("tscatter", [noise("f32", *shape)], [blank("f32", 8, 32)], spread, **options)
    for archs, unit in ((A3, 1), (A5, 4)):

        def matches(a, bound, _, unit=unit):
            found = [[100 + 64 * i + j for j, value in enumerate(row) if value > bound] for i, row in enumerate(a)]
            return [(row + [UNTOUCHED] * 64)[:64] for row in found], [[unit * len(row) for row in found]]

        yield Case(
            "tgather",
            [Tile(np.floor(noise("f32", 8, 64, 0).data)), Scalar(2.0, "f32"), blank("ui8", 8, 512)],
            [blank("ui32", 8, 64), blank("ui32", 1, 8)],
            matches,
            after="cmpMode = #pto<cmp gt>, offset = 100 : i32",
            archs=archs,
        )
    offsets = Tile(noise("ui32", 2, 8, 0, 32).data * 32)
    blocks = lambda a, at: [flat(flat(a)[n // 4 : n // 4 + 8] for n in row) for row in at]  # noqa: E731
    yield Case("tgatherb", [noise("f32", 8, 32), offsets], [blank("f32", 2, 64)], blocks)


def records(pairs, element):
    """Values with their indices, as the elements of a tile."""
    data = b"".join(struct.pack("<fI" if element == "f32" else "<exxI", *pair) for pair in pairs)
    return np.frombuffer(data, "f4" if element == "f32" else "f2")


def sorts():
    def descending(pairs):
        return sorted(pairs, key=lambda pair: -pair[0])

    def lists(count, length):
        values = noise("f32", count, length, -2, 2).data.tolist()
        return [descending((value, length * n + at) for at, value in enumerate(row)) for n, row in enumerate(values)]

    for element, width in (("f32", 2), ("f16", 4)):
        for cols in (64, 45):

            def runs(a, at, _, element=element):
                pairs = [list(zip(row, at[0], strict=True)) for row in a]
                return [records(descending(row[:32]) + descending(row[32:]), element) for row in pairs]

            ins = [noise(element, 2, 64, -2, 2, valid=(2, cols)), noise("ui32", 1, 64, 0, 999, valid=(1, cols))]
            out = blank(element, 2, 64 * width, valid=(2, cols * width))
            yield Case("tsort32", [*ins, blank(element, 2, 64)], [out], runs)
        eight = lists(8, 64 // width)
        merged = [records(descending(flat(eight[:4])) + descending(flat(eight[4:])), element)]
        src = Tile(records(flat(eight), element)[None])
        yield Case("tmrgsort", [src, Scalar(64, "i32")], [blank(element, 1, 512)], lambda *_, merged=merged: merged)
    three = lists(3, 32)
    order = descending(flat(three))
    for exhausted, taken in (("false", 96), ("true", min(order.index(pairs[-1]) for pairs in three) + 1)):
        result = np.append(records(order[:taken], "f32"), np.full(192 - 2 * taken, UNTOUCHED, "f4"))
        yield Case(
            "tmrgsort",
            [*(Tile(records(pairs, "f32")[None]) for pairs in three), blank("f32", 1, 192)],
            [blank("f32", 1, 192), Scalar(0, "vector<4xi16>")],
            lambda *_, result=result: [result],
            inner=f"exhausted = {exhausted}",
        )


FAMILIES = (
    elementwise,
    partial,
    masks,
    broadcasts,
    reductions,
    rearrangements,
    sorts,
    conversions,
    packed_microscaling,
)
CASES = [case for family in FAMILIES for case in family()]
