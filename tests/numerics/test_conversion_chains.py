"""Chains of conversions for the pairs of types that no single `tcvt` converts."""

import numpy as np
import pytest

from ptolab.ir.types import Scalar
from ptolab.numerics.formats import dtype_of
from ptolab.numerics.rounding import convert
from ptolab.ops.conversions import conversion_chain, converts_directly
from ptolab.target import TARGETS


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize("source", ["f32", "bf16", "i32", "i16", "ui8"])
@pytest.mark.parametrize("dest", ["i8", "ui8", "i16", "i32"])
def test_a_chain_to_an_integer_rounds_once_and_saturates(arch, source, dest):
    given = np.array([2.5001, 3.4999, 0.5, 200, 255] + ([] if source == "ui8" else [-2.5001, -300, 30000]))
    values = given.astype(dtype_of(source))
    limits = np.iinfo(dtype_of(dest))
    wanted = np.rint(values.astype(np.float64)).clip(limits.min, limits.max)
    last = Scalar(source)
    for step in conversion_chain(last, Scalar(dest), TARGETS[arch]):
        assert converts_directly(last, step, TARGETS[arch])
        result = np.empty(values.shape, dtype_of(step.name))
        convert(values, result)
        values, last = result, step
    np.testing.assert_array_equal(values, wanted)


def test_chains_between_floats_go_through_f32():
    assert conversion_chain(Scalar("f16"), Scalar("bf16"), TARGETS["a3"]) == [Scalar("f32"), Scalar("bf16")]
    assert conversion_chain(Scalar("f32"), Scalar("hif8"), TARGETS["a3"]) is None
