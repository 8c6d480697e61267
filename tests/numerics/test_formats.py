"""Conversions, against exact arithmetic on fractions."""

import math
from bisect import bisect_left
from fractions import Fraction

import numpy as np
import pytest

from ptolab.numerics import lookup
from ptolab.numerics.formats import convert, dtype_of, name_of, pad_value, scalar, widen

MODES = ("RINT", "ROUND", "FLOOR", "CEIL", "TRUNC", "ODD")
# fraction bits, exponent of the least normal, largest finite value
FLOATS = {
    "f32": (23, -126, (2 - Fraction(1, 2**23)) * 2**127),
    "f16": (10, -14, 65504),
    "bf16": (7, -126, (2 - Fraction(1, 2**7)) * 2**127),
    "f8E4M3FN": (3, -6, 448),
    "f8E5M2": (2, -14, 57344),
}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def whole(value, mode):
    below, above = math.floor(value), math.ceil(value)
    inner, outer = (below, above) if value > 0 else (above, below)
    return {
        "RINT": round(value),
        "ROUND": outer if abs(value - inner) >= Fraction(1, 2) else inner,
        "FLOOR": below,
        "CEIL": above,
        "TRUNC": inner,
        "ODD": below if below % 2 else above,
    }[mode]


def nearest_float(value, name, mode):
    """Saturating."""
    bits, least, top = FLOATS[name]
    unit = Fraction(2) ** (max(math.floor(math.log2(abs(value))) if value else least, least) - bits)
    return float(max(-top, min(whole(Fraction(value) / unit, mode) * unit, top)))


def converted(values, source, result, mode="RINT", saturate=True):
    out = np.zeros(len(values), dtype_of(result))
    convert(np.array(values, dtype_of(source)), out, mode, saturate)
    return widen(out).tolist()


def awkward_floats():
    """Of every size, with their low bits on, and one step either side of, the ties of every narrower format."""
    random = np.random.default_rng(0)
    bits = random.integers(95, 150, 300) << 23 | random.integers(0, 1 << 23, 300) | random.integers(0, 2, 300) << 31
    place = random.choice([12, 13, 15, 16, 19, 20, 21, 22], 300)
    bits = (bits >> place << place) + random.integers(-1, 2, 300)
    return [*bits.astype(np.uint32).view(np.float32).tolist(), 0.0, 0.5, -0.5, 0.49999997, 2.5, 1e-40, 3.4e38, -3.4e38]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("result", ["f16", "bf16", "f8E4M3FN", "f8E5M2"])
def test_narrowing_a_float(result, mode):
    values = np.float32(awkward_floats()).tolist()
    assert converted(values, "f32", result, mode) == [nearest_float(value, result, mode) for value in values]


@pytest.mark.parametrize("mode", MODES)
def test_a_nan_with_only_low_bits_stays_one_in_bf16(mode):
    values = np.uint32([0x7F800001, 0xFFFFFFFF, 0x7F800000]).view(np.float32)
    np.testing.assert_equal(converted(values, "f32", "bf16", mode, saturate=False), [math.nan, math.nan, math.inf])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("result", "low", "high"),
    [("ui8", 0, 255), ("i16", -(2**15), 2**15 - 1), ("i32", -(2**31), 2**31 - 1), ("i64", -(2**63), 2**63 - 1)],
)
def test_float_to_integer(result, low, high, mode):
    values = np.float32(awkward_floats()).tolist()
    for chosen in (values, [value for value in values if 0 <= value < 200]):  # the second needs no clamping
        wanted = [max(low, min(whole(Fraction(value), mode), high)) for value in chosen]
        assert converted(chosen, "f32", result, mode) == wanted


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("source", "result"), [("i16", "f16"), ("i32", "f16"), ("i32", "f32"), ("i64", "f32")])
def test_integer_to_float(source, result, mode):
    top = 2 ** (int(source[1:]) - 2)
    ties = [top + (top >> shift) + nudge for shift in (10, 11, 23, 24) for nudge in (-1, 0, 1)]
    for values in ([0, 1, -2047, *ties, *(-tie for tie in ties)], [0, 5, -2047]):
        assert converted(values, source, result, mode) == [nearest_float(value, result, mode) for value in values]


@pytest.mark.parametrize(
    ("source", "result", "values", "saturated", "wrapped"),
    [
        ("i32", "i16", [70000, -70000, 5], [32767, -32768, 5], [4464, -4464, 5]),
        ("i16", "ui8", [-1, 300], [0, 255], [255, 44]),
        ("f32", "i16", [40000, math.nan], [32767, 0], [-25536, 0]),
        ("f32", "f16", [65520, -math.inf], [65504, -65504], [math.inf, -math.inf]),
        ("f32", "f8E5M2", [1e6, -1e6], [57344, -57344], [math.inf, -math.inf]),
        ("f32", "hif8", [1e6, -math.inf], [32768, -math.inf], [math.inf, -math.inf]),
    ],
)
@pytest.mark.parametrize("mode", ["RINT", "ROUND"])
def test_saturation(source, result, values, saturated, wrapped, mode):
    assert converted(values, source, result, mode) == saturated
    assert converted(values, source, result, mode, saturate=False) == wrapped


def test_rounding_towards_zero_never_overflows():
    assert converted([1e6, -1e6, math.inf], "f32", "f16", "FLOOR", saturate=False) == [65504, -math.inf, math.inf]


@pytest.mark.parametrize(("a5", "wanted"), [(False, -math.inf), (True, -65504)])
def test_only_a5_saturates_floats(a5, wanted):
    out = np.zeros((1, 1), np.float16)
    lookup("quantize.cvt")(src=np.float32([[-1e9]]), dst=out, rmode="RINT", satmode="ON", a5=a5, valid={})()
    assert out[0, 0] == wanted


def test_hif8_values():
    """From the format's paper (Luo et al., 2024): 38 binades, with 3, 2, 1 and then no bits of fraction."""
    values = widen(np.arange(128, dtype=np.uint8).view(dtype_of("hif8"))).tolist()
    wanted = {0.0, math.inf, 2.0**15}
    for exponent in range(-22, 15):
        steps = 8 if abs(exponent) <= 3 else 4 if abs(exponent) <= 7 else 2 if abs(exponent) <= 15 else 1
        wanted |= {2.0**exponent * (1 + step / steps) for step in range(steps)}
    assert set(values) == wanted
    assert [values[code] for code in (0x01, 0x08, 0x10, 0x18, 0x6E)] == [2**-22, 1, 2, 0.5, 2**15]

    ladder = sorted(wanted)[:-1]
    inputs = np.float32([abs(value) for value in awkward_floats() if 0 < abs(value) < 2**15]).tolist()
    pairs = [ladder[bisect_left(ladder, value) - 1 :][:2] for value in inputs]
    rounded = [low if value - low < high - value else high for value, (low, high) in zip(inputs, pairs, strict=True)]
    assert converted(inputs, "f32", "hif8") == rounded


def test_four_bit_floats_pack_the_first_value_low():
    out = np.zeros(3, dtype_of("f4E2M1x2"))
    convert(np.array([0.5, -6, 2.5, 3.5, 100, 0.2], dtype_of("bf16")), out)
    assert out.view(np.uint8).tolist() == [0xF1, 0x64, 0x07]
    assert widen(out).tolist() == [0.5, -6, 2, 4, 6, 0]


@pytest.mark.parametrize("name", [*FLOATS, "f64", "f8E8M0", "hif8", "f4E2M1x2", "f4E1M2x2", "i1", "i8", "ui16", "i64"])
def test_a_type_keeps_its_name(name):
    assert name_of(dtype_of(name)) == name


@pytest.mark.parametrize(
    ("value", "name", "wanted"),
    [
        (-1, "ui8", 255),
        (2**31, "i32", -(2**31)),
        (-2.9, "i16", -2),
        (1 + 2**-8 + 2**-40, "bf16", 1 + 2**-7),
        (1e9, "f16", math.inf),
    ],
)
def test_scalars_are_cast_as_in_c(value, name, wanted):
    assert widen(scalar(value, dtype_of(name)).reshape(1)).tolist() == [wanted]


@pytest.mark.parametrize(
    ("name", "pad", "bits"),
    [("bf16", "min", 0xFF80), ("f16", "max", 0x7C00), ("i8", "min", 0x80), ("ui16", "max", 0xFFFF), ("hif8", "max", 0)],
)
def test_padding(name, pad, bits):
    assert int.from_bytes(pad_value(dtype_of(name), pad).tobytes(), "little") == bits


def test_large_f16_tiles_give_the_bits_of_small_ones():
    """They take the CPU's own conversions, where small ones take NumPy's."""
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(256, 256)
    other, out = every.T[::-1], np.zeros((256, 512), np.float16)[:, ::2]
    np.testing.assert_array_equal(widen(other), other.astype(np.float32))
    for name, function in {"add": np.add, "mul": np.multiply, "div": np.divide, "minimum": np.minimum}.items():
        lookup(f"elementwise.{name}")(src0=every, src1=other, dst=out)()
        np.testing.assert_array_equal(out, function(every, other))
    values = np.float32(awkward_floats() * 4).tolist()
    for mode in ("RINT", "ROUND"):
        assert converted(values, "f32", "f16", mode) == [nearest_float(value, "f16", mode) for value in values]
