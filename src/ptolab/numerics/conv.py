"""Unrolls a feature map into the left factor of a convolution."""

from __future__ import annotations

import numpy as np

from ptolab.numerics.plan import Array, OperandError, Step


def img2col(
    src: Array,
    dst: Array,
    start: list[Array],
    fmatrix: list[Array],
    pad_value: Array,
    window: list[Array],
    channels: Array,
) -> Step:
    """`src` has a row for each pixel of each plane, and a plane holds one block of channels.

    A row of the unrolled matrix belongs to one output pixel. Its columns go by plane, by the filter's row, by the
    filter's column, and then by channel (pto-isa `docs/isa/TIMG2COL.md`). `dst` is the part of it from `start` on.

    fmatrix  the height and width of the map, then its padding on the left, right, top and bottom
    window   the filter's size, dilation and stride, each as height and width
    """

    def step() -> None:
        first_row, first_col = map(int, start)
        height, width, left, right, top, _ = map(int, fmatrix)
        filter_h, filter_w, dilation_h, dilation_w, stride_h, stride_w = map(int, window)
        block = src.shape[1]
        planes = int(channels) // block
        out_width = (width + left + right - dilation_w * (filter_w - 1) - 1) // stride_w + 1
        if out_width <= 0 or not height:
            raise OperandError("invalid", f"the filter does not fit a feature map of {height}x{width} with its padding")
        if planes * height * width > len(src):
            message = f"{planes} planes of {height}x{width} pixels are more than the {len(src)} pixels of the tile"
            raise OperandError("out-of-bounds", message)
        if first_row < 0 or not 0 <= first_col < planes * filter_h * filter_w * block:
            raise OperandError("out-of-bounds", f"({first_row}, {first_col}) lies outside the unrolled feature map")
        out_y, out_x = np.divmod(first_row + np.arange(dst.shape[0])[:, None], out_width)
        tap, channel = np.divmod(first_col + np.arange(dst.shape[1]), block)
        plane, tap = np.divmod(tap, filter_h * filter_w)
        y = out_y * stride_h + tap // filter_w * dilation_h - top
        x = out_x * stride_w + tap % filter_w * dilation_w - left
        inside = (plane < planes) & (y >= 0) & (y < height) & (x >= 0) & (x < width)
        pixels = np.where(inside, (plane * height + y) * width + x, 0)
        dst[...] = np.where(inside, src[pixels, channel], pad_value.astype(dst.dtype))

    return step
