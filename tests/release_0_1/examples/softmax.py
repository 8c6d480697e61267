"""The softmax of each row. The blocks take turns at groups of rows, and the last group may be short."""

import numpy as np

from ptolab import pto

ROWS = 16


@pto.jit(target="a3")
def softmax(x, out):
    rows, cols = x.shape
    for row in pto.range(pto.get_block_idx() * ROWS, rows, pto.get_block_num() * ROWS):
        count = pto.min(rows - row, ROWS)
        scores = pto.alloc_tile([ROWS, cols], pto.f32, valid_shape=[count, cols])
        pto.tile.load(x[row : row + count], scores)
        weights = pto.tile.exp(scores - pto.tile.rowmax(scores))
        out[row : row + count] = weights / pto.tile.rowsum(weights)


if __name__ == "__main__":
    x = 10 * np.random.default_rng(0).standard_normal((100, 256), np.float32)
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    print(softmax.test(x, pto.expect(weights / weights.sum(axis=1, keepdims=True)), blocks=4))
