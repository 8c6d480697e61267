"""Compares a program's results with the arrays that were expected."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptolab.diagnostics import InputError
from ptolab.findings.values import Mismatch, WrongValue, ranges_of
from ptolab.inputs.arguments import numpy_lacks, numpy_view
from ptolab.numerics.formats import bits_of, dtype_of, is_float, widen
from ptolab.numerics.plan import Array

_SHOWN = 5
USUAL = {"f64": 1e-9, "f32": 1e-5, "f16": 1e-3, "bf16": 8e-3}


def as_numbers(array: Array, element: str) -> Array:
    """The values of an argument, which may be given as the bits of its element type."""
    dtype = dtype_of(element)
    return (
        widen(array.reshape(-1).view(dtype))
        if is_float(dtype) and array.itemsize == dtype.itemsize < 8
        else array.reshape(-1)
    )


class Tolerance(NamedTuple):
    rtol: float | None = None  # left out, it suits the element type
    atol: float | None = None
    bits: bool = False

    def for_type(self, element: str) -> tuple[float, float]:
        """The relative and the absolute tolerance."""
        usual = USUAL.get(element, 0.0)
        return usual if self.rtol is None else self.rtol, usual if self.atol is None else self.atol


class Golden(NamedTuple):
    """What one array should hold after a run. `values` may cover only its start."""

    key: str  # a parameter's name, `argN`, or the name of an intermediate
    values: Array
    tolerance: Tolerance = Tolerance()
    mask: Array | None = None  # which elements count
    where: str = "expect"  # where it comes from, for errors
    element: str | None = None  # the type of the bytes, if it is not the declared one
    rank: int | None = None  # compares one device's array; otherwise the first axis of `values` is the device
    optional: bool = False  # it is no error if the program has no such array


def goldens_of(expected: Mapping[str, Any], tolerance: Tolerance | None = None, where: str = "expect") -> list[Golden]:
    """`NAME_mask` says which elements of `NAME` count."""
    arrays = {key: np.asarray(numpy_view(values)) for key, values in expected.items()}
    masks = {f"{key}_mask" for key in arrays}
    return [
        Golden(key, values, tolerance or Tolerance(), arrays.get(f"{key}_mask"), where)
        for key, values in arrays.items()
        if key not in masks
    ]


def compares_anything(goldens: Sequence[Golden]) -> bool:
    return any(golden.values.size and (golden.mask is None or np.count_nonzero(golden.mask)) for golden in goldens)


class ResultArrays(NamedTuple):
    """An array that a run has left, or one for each device."""

    arrays: Sequence[Array]
    element: str


class GoldenComparison:
    """`wrong` has the indices of the elements that differ, counted through `arrays`."""

    def __init__(self, golden: Golden, result: ResultArrays) -> None:
        self.golden = golden
        self.arrays = result.arrays if golden.rank is None else [result.arrays[golden.rank]]
        self.name = golden.key if golden.rank is None else f"{golden.key} of rank {golden.rank}"
        element, want, mask = golden.element or result.element, golden.values, golden.mask
        got = np.stack(self.arrays) if len(self.arrays) > 1 else self.arrays[0]
        if numpy_lacks(want.dtype):
            want = bits_of(want) if want.dtype == got.dtype else widen(want)
        if mask is not None and (mask.size != want.size or mask.dtype.kind not in "fiub"):
            raise InputError(f"{golden.where}: {golden.key}_mask must have one truth value for each expected one")
        if want.size > got.size or want.dtype.kind not in "fiub":
            raise InputError(
                f"the expected {self.name} ({want.dtype}, {want.shape})"
                f" does not fit the result ({got.dtype}, {got.shape})"
            )
        got, want = got.reshape(-1)[: want.size], want.reshape(-1)
        self.wrong = np.zeros(0, np.intp)
        comparable = got.itemsize == want.itemsize and _same_kind(got, want)
        if not want.size or (comparable and np.array_equal(bits_of(got), bits_of(want))):
            return
        self._ours = as_numbers(got, element)
        self._theirs = as_numbers(want, element) if want.dtype.kind != "f" else want
        self._per_element = len(self._ours) // got.size  # a pair of 4-bit numbers is shown by its first
        bad = self._differs(got, want, element)
        self.wrong = np.flatnonzero(bad if mask is None else bad & mask.reshape(-1).astype(bool))

    def _differs(self, got: Array, want: Array, element: str) -> Array:
        tolerance = self.golden.tolerance
        rtol, atol = tolerance.for_type(element)
        exact = tolerance.bits or (element not in USUAL and (atol < 1 or is_float(dtype_of(element))))
        if exact and want.itemsize == got.itemsize and _same_kind(got, want):
            differs: Array = bits_of(got) != bits_of(want)
            return differs
        with np.errstate(all="ignore"):
            unequal: Array = self._ours != self._theirs
            ours, theirs = self._ours[unequal].astype(np.float64), self._theirs[unequal].astype(np.float64)
            unequal[unequal] = ~np.isclose(ours, theirs, rtol, atol, equal_nan=True)
        return unequal

    def mismatch(self) -> Mismatch:
        """Only if some element is wrong."""
        shape, picks = self.golden.values.shape or (1,), self.wrong * self._per_element
        with np.errstate(all="ignore"):
            errors = np.abs(self._ours[picks].astype(np.float64) - self._theirs[picks].astype(np.float64))
        return Mismatch(
            name=self.name,
            shape=shape,
            wrong=len(self.wrong),
            examples=tuple(self._value(at, shape) for at in self.wrong[:_SHOWN]),
            worst=self._value(self.wrong[np.argmax(errors)], shape),  # a NaN counts as the largest
            spread=tuple(
                ranges_of(np.flatnonzero(np.bincount(along)).tolist()) for along in np.unravel_index(self.wrong, shape)
            ),
        )

    def _value(self, at: int, shape: tuple[int, ...]) -> WrongValue:
        index, pick = tuple(map(int, np.unravel_index(at, shape))), at * self._per_element
        return WrongValue(index=index, got=self._ours[pick], expected=self._theirs[pick])


def _same_kind(got: Array, want: Array) -> bool:
    """Whether equal bits mean equal values."""
    return (want.dtype.kind == "f") == (got.dtype.kind == "f")
