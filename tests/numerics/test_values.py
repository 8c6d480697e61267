"""Every vector op, run as a kernel, gives what plain Python gives, and writes nothing else of its results."""

import numpy as np
import pytest
from numerics.cases import CASES, philox
from numerics.harness import Tile

from ptolab.ops import broadcast, convert, elementwise, rearrange, reduce

OLDER_NAMES = {"pto.tfillpad_expand", "pto.tfillpad_inplace"}


def test_every_op_has_a_case():
    names = {op.name for family in (broadcast, convert, elementwise, rearrange, reduce) for op in family.ROWS}
    assert names - OLDER_NAMES == {f"pto.{case.op}" for case in CASES}


def test_the_reference_philox_gives_the_published_vector():
    """The first known answer of the Random123 library."""
    assert philox(0, (0, 0), 10) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def plain(operand):
    if not isinstance(operand, Tile):
        return operand.value
    return (operand.live if operand.data.dtype.kind in "iu" else operand.live.astype(float)).tolist()


@pytest.mark.parametrize(
    ("case", "arch"), [pytest.param(case, arch, id=f"{case.name}-{arch}") for case in CASES for arch in case.archs]
)
def test_values(case, arch):
    with np.errstate(invalid="ignore"):  # a sorted record is not a number
        expected = case.expected(*map(plain, case.ins))
    expected = expected if isinstance(expected, tuple) else (expected,)
    for tile, values, result in zip(case.outs, expected, case.run(arch), strict=False):
        if values is None:
            continue
        wanted = Tile(tile.data.copy(), tile.valid)
        wanted.live[...] = np.array(values)
        if case.op in ("tsort32", "tmrgsort"):
            assert result.tobytes() == wanted.data.tobytes()
        else:
            np.testing.assert_allclose(result.astype(float), wanted.data.astype(float), rtol=case.tolerance)
