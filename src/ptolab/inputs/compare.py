"""Compares a program's results with the arrays that were expected."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ptolab.diagnostics import InputError
from ptolab.inputs.parameters import Parameter, position_of
from ptolab.numerics.formats import dtype_of, is_float, widen
from ptolab.numerics.plan import Array

_SHOWN = 5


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


USUAL = {"f64": 1e-9, "f32": 1e-5, "f16": 1e-3, "bf16": 8e-3}


def mismatch(name: str, element: str, got: Array, want: Array, mask: Array | None, tolerance: Tolerance) -> str | None:
    """Says how `got` differs from `want`, which may cover only its start. Only elements where `mask` is true count."""
    if want.size > got.size or want.dtype.kind not in "fiub" or (mask is not None and mask.size != want.size):
        raise InputError(
            f"the expected {name} ({want.dtype}, {want.shape}) does not fit the result ({got.dtype}, {got.shape})"
        )
    got, usual = got.reshape(-1)[: want.size], USUAL.get(element, 0.0)
    rtol, atol = (usual if given is None else given for given in tolerance[:2])
    exact = tolerance.bits or (element not in USUAL and (atol < 1 or is_float(dtype_of(element))))
    ours = as_numbers(got, element)
    theirs = as_numbers(want, element) if want.dtype.kind != "f" else want.reshape(-1)
    if exact and want.itemsize == got.itemsize and (want.dtype.kind == "f") == (got.dtype.kind == "f"):
        bad = got.view(f"u{got.itemsize}") != want.reshape(-1).view(f"u{got.itemsize}")
    else:
        with np.errstate(all="ignore"):
            bad = ~np.isclose(ours.astype(np.float64), theirs.astype(np.float64), rtol, atol, equal_nan=True)
    wrong = np.flatnonzero(bad if mask is None else bad & mask.reshape(-1).astype(bool))
    if not wrong.size:
        return None
    per_element = len(ours) // got.size  # a pair of 4-bit numbers is shown by its first
    shown = (
        f"{list(map(int, np.unravel_index(at, want.shape)))} is"
        f" {ours[at * per_element]}, expected {theirs[at * per_element]}"
        for at in wrong[:_SHOWN]
    )
    return f"{name}: {wrong.size} of {want.size} values differ: {'; '.join(shown)}"


def _is_mask(key: str, expected: Mapping[str, Array]) -> bool:
    return key.endswith("_mask") and key.removesuffix("_mask") in expected


def compares_anything(expected: Mapping[str, Array]) -> bool:
    arrays = ((key, want) for key, want in expected.items() if not _is_mask(key, expected))
    return any(want.size and np.any(expected.get(f"{key}_mask", True)) for key, want in arrays)


def mismatches(
    parameters: Sequence[Parameter],
    results: Sequence[object],
    expected: Mapping[str, Array],
    tolerance: Tolerance,
    where: str,
) -> list[str]:
    """Compares each expected array with its argument. `NAME_mask` says which elements of `NAME` count."""
    found = []
    for key, want in expected.items():
        if not _is_mask(key, expected):
            position = position_of(key, parameters, where)
            got = results[position]
            got = np.stack(got) if isinstance(got, list) else got
            if not isinstance(got, np.ndarray):
                raise InputError(f"{where}: {key} is a scalar, so it has no result")
            found.append(mismatch(key, parameters[position].element, got, want, expected.get(f"{key}_mask"), tolerance))
    return [text for text in found if text]
