"""Every vector op, run as a kernel, gives what plain Python gives, and writes nothing else of its results."""

import numpy as np
import pytest
from numerics.cases import CASES, philox, records
from numerics.harness import Tile

from ptolab.numerics import lookup
from ptolab.ops import broadcast, convert, elementwise, rearrange, reduce

OLDER_NAMES = {"pto.tfillpad_expand", "pto.tfillpad_inplace"}
# These write on to the end of a block, or of a run of records. test_device.py has the cases for that.
WHOLE_BLOCKS = {"tcolexpand", "tcolmax", "tcolmin", "tcolprod", "tcolsum", "tgatherb", "tsort32"}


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
        if result.dtype.names:
            tile, result = Tile(tile.data.view(np.uint8)), result.view(np.uint8)
        wanted = Tile(tile.data.copy(), tile.valid)
        wanted.live[...] = np.array(values)
        if case.op in WHOLE_BLOCKS and (arch == "a3" or case.op == "tsort32"):
            unit = (256 if case.op == "tsort32" else 32) // result.itemsize
            rows, cols = wanted.live.shape
            wanted.data[:rows, cols : cols + -cols % unit] = result[:rows, cols : cols + -cols % unit]
        if case.op in ("tsort32", "tmrgsort"):
            assert result.tobytes() == wanted.data.tobytes()
        else:
            np.testing.assert_allclose(result.astype(float), wanted.data.astype(float), rtol=case.tolerance)


def merged(lists, exhausted):
    """The values in the order of the merge, and how many records each list gave."""
    srcs = [records([(value, 0) for value in values], "f32")[None] for values in lists]
    out, executed = np.zeros((1, sum(src.size for src in srcs)), np.float32), np.zeros(4, np.int16)
    lookup("sorting.merge")(srcs=srcs, dst=out, exhausted=exhausted, executed=executed)()
    return out[0, ::2].tolist(), executed.tolist()


def test_a_merge_that_stops_early_counts_what_it_took():
    assert merged([[9, 5, 1], [8, 7, 2], [6, 3]], exhausted=True) == ([9, 8, 7, 6, 5, 3, 0, 0], [2, 2, 2, 0])


def test_a_merge_does_not_sort_unsorted_lists():
    assert merged([[1, 9], [5, 2]], exhausted=False)[0] == [5, 2, 1, 9]


def test_column_sums_round_at_every_step():
    """In f16, 2048 + 1 is 2048 again."""
    src, out = np.float16([[2048], [1], [1], [1], [2]]).repeat(16, 1), np.zeros((1, 16), np.float16)
    for is_binary, a5, wanted in ((False, False, 2050), (True, False, 2052), (True, True, 2052)):
        lookup("reduce.colsum")(src=src, dst=out, is_binary=is_binary, a5=a5)()
        assert out.tolist() == [[wanted] * 16]
