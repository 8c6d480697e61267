"""What micro-ops cost: a softmax of tile ops beside ptoas's lowering of it, under both engines; and parsing."""

import re
import shutil
import sys
from functools import partial

import numpy as np
from machine import race

import ptolab
from ptolab import pto
from ptolab.driver.ptoas import lowered_by_ptoas

ROWS, STEP = 4096, 16


def by_rows(reduce, tile):
    """ptoas's templates want a scratch tile."""
    result = pto.alloc_tile([STEP, 1], pto.f32, blayout="col_major")
    reduce(tile, result, tmp=pto.alloc_tile(tile.shape, pto.f32))
    return result


@pto.jit(target="a5")
def softmax(x, out):
    for row in pto.range(0, x.shape[0], STEP):
        scores = pto.load(x[row : row + STEP])
        weights = pto.tile.exp(scores - by_rows(pto.tile.rowmax, scores))
        out[row : row + STEP] = weights / by_rows(pto.tile.rowsum, weights)


def lowered(text):
    text = lowered_by_ptoas(ptolab.load(text).module, insert_sync=False).text
    # ptoas 0.80 fetches the one value of a row with a plain load, which is misaligned. A broadcasting load is not.
    for loaded in re.findall(r"pto\.vdup (%\w+), %\w+ \{position", text):
        text = re.sub(rf"({loaded} = pto\.vlds \S+) :(?=[^}}]*?vdup {loaded},)", r'\1 {dist = "BRC_B32"} :', text)
    return text


def compare(cols):
    x = np.random.default_rng(0).standard_normal((ROWS, cols), np.float32)
    out = np.zeros_like(x)
    tiles = softmax.compile(x, out, emit="ir")
    texts = tiles, lowered(tiles)
    first = race(*(lambda text=text: ptolab.load(text).run(x, out) for text in texts), rounds=3)
    programs = [ptolab.load(text) for text in texts]
    later = race(*(partial(program.run, x, out) for program in programs), rounds=5)
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    np.testing.assert_allclose(out, weights / weights.sum(axis=1, keepdims=True), rtol=1e-4)
    (plain,) = race(partial(programs[1].run, x, out, engine="reference"), rounds=1)
    pairs = "".join(f"{tile:8.3f}{micro:8.3f}{micro / tile:6.1f}x" for tile, micro in (first, later))
    print(f"{f'softmax, {ROWS}x{cols}':22}{pairs}{plain:11.3f}")
    return texts[1]


def parsing(text, copies=200):
    function = text[text.index("func.func") : text.rindex("return")] + "return\n}\n"
    text = "".join(function.replace("@softmax", f"@softmax{n}") for n in range(copies))
    (seconds,) = race(lambda: ptolab.load(text, arch="a5"), rounds=3)
    print(f"parsing lowered code: {len(text.splitlines()) / seconds:,.0f} lines a second")


if __name__ == "__main__":
    if not shutil.which("ptoas"):
        print("skipped: this needs ptoas on the PATH")
        sys.exit()
    print(f"{'seconds, checks on':22}{'load and run':^23}{'run again':^23}")
    print(f"{'':22}{'   tiles lowered       ' * 2}  reference")
    parsing([compare(cols) for cols in (128, 256, 512)][-1])
