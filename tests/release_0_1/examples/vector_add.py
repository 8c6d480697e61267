"""out = a + b, 1,024 elements at a time. The compiler places the tiles and orders the pipes."""

import numpy as np

from ptolab import pto


@pto.jit(target="a3")
def vector_add(a, b, out):
    for i in pto.range(0, a.shape[0], 1024):
        x = pto.load(a[i : i + 1024])
        y = pto.load(b[i : i + 1024])
        out[i : i + 1024] = x + y


if __name__ == "__main__":
    a, b = np.random.default_rng(0).standard_normal((2, 8192), np.float32)
    print(vector_add.test(a, b, pto.expect(a + b)))
