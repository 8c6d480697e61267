"""The pool of pages gives zeros, and never gives one page to two arrays that are alive."""

import random

import numpy as np

from ptolab.engine import pages


def test_random_arrays_start_as_zeros_and_keep_their_values(monkeypatch):
    monkeypatch.setattr(pages, "_SMALLEST", 100)
    monkeypatch.setattr(pages, "_CHUNK", 1 << 17)
    choose, pool, alive, starts = random.Random(0), pages.PagePool(), {}, []
    for step in range(1, 2000):
        data = pool.take(choose.choice([50, 4096, 5000, 40_000, 1 << 17, 200_000]))
        assert not data.any()
        data[...] = step % 251
        starts.append(data.ctypes.data)
        alive[step] = choose.choice([data, data[1:], np.ndarray((4, 4), np.uint8, data, 8)])
        for gone in choose.sample(list(alive), max(len(alive) - choose.randrange(12), 0)):
            assert (alive.pop(gone) == gone % 251).all()
    assert len(set(starts)) < len(starts) / 2
