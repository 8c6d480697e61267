"""Ops that change the element type: conversion, quantization and its inverse."""

from __future__ import annotations

from functools import partial

import numpy as np

from ptolab.numerics.encodings import F16, F32, PAIRS, bits_of, dtype_of, is_float, largest, name_of, widen
from ptolab.numerics.operands import arithmetic, pour
from ptolab.numerics.plan import Array, OperandError, Shapes, Step
from ptolab.numerics.rounding import converter, to_integral

_GROUP = 32  # the elements that share an MX scale
_MX_ELEMENTS = {"MXFP8": "f8E4M3FN", "MXFP4_E2M1": "f4E2M1x2"}


def cvt(src: Array, dst: Array, rmode: str, satmode: str, a5: bool, valid: Shapes) -> Step:
    """The modes are taken as in pto-isa's `TCvt.hpp`.

    On A2/A3 the saturation mode governs only conversions to integers, and with no tmp a float always saturates on its
    way to 32 or 64 bits. A float is cut to an integer if the rounding mode is not one that the instruction has.
    """
    to_integer = is_float(src.dtype) and not is_float(dst.dtype)
    saturate = satmode == "ON" and (a5 or not is_float(dst.dtype))
    if to_integer and not a5 and dst.itemsize >= 4 and "tmp" not in valid:
        saturate = True
    if rmode == "NONE" or (rmode == "ODD" and (src.dtype, dst.dtype) != (F32, F16)):
        rmode = "TRUNC" if to_integer else "RINT"
    if src.dtype == dst.dtype == F32:
        rounded = to_integral(rmode)
        return lambda: np.copyto(dst, rounded(src))
    if name_of(src.dtype) in PAIRS and name_of(dst.dtype) not in PAIRS:
        narrow = converter(F32, dst.dtype, rmode, saturate)
        return lambda: narrow(widen(src)[:, : dst.shape[1]], dst)
    return partial(converter(src.dtype, dst.dtype, rmode, saturate), src, dst)


def quant(src: Array, scale: Array, dst: Array, offset: Array | None = None) -> Step:
    arithmetic(src, dst, scale, scale if offset is None else offset)
    narrow = converter(F32, dst.dtype)
    scale, offset = scale.reshape(-1, 1), offset if offset is None else offset.reshape(-1, 1)  # either may be a row

    def run() -> None:
        values = np.multiply(src, scale, dtype=F32, casting="unsafe")
        if offset is not None:
            np.add(values, offset, values, dtype=F32, casting="unsafe")
        narrow(values, dst)

    return run


def dequant(src: Array, scale: Array, offset: Array, dst: Array) -> Step:
    arithmetic(src, scale, offset, dst)

    def run() -> None:
        values = src.astype(F32)
        np.subtract(values, offset, values, dtype=F32, casting="unsafe")
        np.multiply(values, scale, dst, dtype=F32, casting="unsafe")

    return run


def _shared_exponents(peaks: Array, top: float, algorithm: str) -> Array:
    """The e8m0 code of each group's scale: OCP rounds it down to a power of two, NV up (pto-isa `cpu/TQuant.hpp`)."""
    if algorithm == "ocp":
        codes = np.maximum((peaks.view(np.int32) >> 23) - int(np.log2(top)), 0)
    else:
        bits = (peaks * np.float32(1 / top)).view(np.uint32)
        codes = np.where(bits <= 1 << 22, 0, np.minimum(bits + 0x7FFFFF >> 23, 254))
    return np.where(np.isnan(peaks), 255, codes).astype(np.int32)


def _keep(values: Array, tile: Array, as_bf16: bool) -> None:
    """A5 scales f16 in bf16, and leaves those bits in the f16 tiles (pto-isa `npu/a5/TQuant.hpp`)."""
    if as_bf16:
        pour(values.view(np.uint32) >> 16, bits_of(tile))
    else:
        pour(values, tile)


def quant_mx(
    src: Array,
    dst: Array,
    exp: Array,
    max: Array,
    scaling: Array,
    quant_type: str,
    quant_scale_alg: str,
    grp_axis: str,
    interleave: bool,
    exp_zz: Array | None = None,
) -> Step:
    arithmetic(src, max, scaling)
    rows, cols = src.shape
    axis = int(grp_axis == "axis1")
    element = dtype_of(_MX_ELEMENTS.get(quant_type, "i8"))
    packing = 2 if element.names else 1
    if quant_type not in _MX_ELEMENTS or dst.itemsize != 1 or (rows, cols) != (len(dst), dst.shape[1] * packing):
        raise OperandError("invalid", f"the destination does not fit a {rows}x{cols} tile as {quant_type}")
    if src.shape[axis] % (2 * _GROUP if interleave else _GROUP):
        raise OperandError("invalid", f"a {rows}x{cols} tile does not divide into whole groups")
    if exp_zz is not None and (rows % 16 or cols % (2 * _GROUP)):
        raise OperandError("unsupported", f"the exponents of a {rows}x{cols} tile do not fill the 16x2 boxes of exp_zz")
    grouped = (rows, -1, _GROUP) if axis else (-1, _GROUP, cols)
    encode, codes = converter(F32, element), bits_of(dst).view(element)

    def run() -> None:
        values = src.astype(F32).reshape(grouped)
        peaks = np.abs(values).max(axis + 1, keepdims=True)
        exponents = _shared_exponents(peaks, largest(element), quant_scale_alg)
        factors = np.where(exponents == 255, peaks, np.ldexp(np.float32(1), 127 - exponents))
        encode((values * factors).reshape(rows, cols), codes)
        _keep(peaks, max, as_bf16=src.dtype == F16 and quant_scale_alg == "ocp")
        _keep(factors, scaling, as_bf16=src.dtype == F16)
        pour(exponents.reshape(-1, 2, cols).swapaxes(1, 2) if interleave and not axis else exponents, bits_of(exp))
        if exp_zz is not None:
            pour(exponents.reshape(rows // 16, 16, -1, 2).swapaxes(1, 2), bits_of(exp_zz))

    return run
