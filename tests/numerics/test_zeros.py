"""Sparing a buffer its zeros changes no byte."""

import numpy as np
import pytest

from ptolab.numerics.zeros import clear, overwrite


@pytest.mark.parametrize("old", [0, 7])
@pytest.mark.parametrize("row", [None, 0, 1, 7, 8, 31, 32, 63])
@pytest.mark.parametrize("value", [1.5, -0.0])
def test_a_tile_with_rows_of_zeros_is_copied_whole(old, row, value):
    matrix, tile = np.zeros((64, 512), np.float32), np.zeros((64, 128), np.float32)
    matrix[40, [5, 200, 300]] = old
    if row is not None:
        tile[row, 3] = value
    expected = matrix.copy()
    expected[:, 128:256] = tile
    overwrite(matrix[:, 128:256], tile)
    assert matrix.tobytes() == expected.tobytes()


@pytest.mark.parametrize("size", [0, 5, 1 << 14, 100_000])
def test_clearing_finds_every_byte_and_stops_at_the_end(size):
    data = np.zeros(size + 1, np.uint8)
    data[::20_011], data[-2:] = 2, 128
    clear(data[:size])
    assert data.nonzero()[0].tolist() == [size]
