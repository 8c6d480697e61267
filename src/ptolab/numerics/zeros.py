"""Avoids writing zeros over zeros.

A page of a new buffer takes no memory until it is written, and that first write costs ten to a hundred times as much as
a later one. Models size their buffers for the largest batch, and fill the rows that they do not need with zeros.
"""

from __future__ import annotations

from ptolab.numerics.encodings import bits_of
from ptolab.numerics.plan import Array

WORTH_SPARING = 1 << 14  # bytes
_PIECE = 1 << 14


def is_zero(array: Array) -> bool:
    """Whether no bit is set in an array that is not empty."""
    bits = bits_of(array)
    return not (bits.item(0) or bits.item(-1) or bits.max())


def overwrite(target: Array, values: Array) -> None:
    """`target[...] = values`, for one shape and type. Rows of zeros at the end are written only if need be."""
    if values.nbytes < WORTH_SPARING or bits_of(values).item(-1):
        target[...] = values
        return
    live = 0 if is_zero(values) else len(values)
    while live > 1 and is_zero(values[live // 2 : live]):
        live //= 2
    target[:live] = values[:live]
    if live < len(target):
        _set_to_zero(target[live:])


def repeat_row(target: Array, row: Array) -> None:
    """`target[...] = row`, for one type. Zeros are written only if need be."""
    if is_zero(row):
        _set_to_zero(target)
    else:
        target[...] = row


def _set_to_zero(target: Array) -> None:
    if not is_zero(target):
        bits_of(target)[...] = 0


def clear(data: Array) -> None:
    """Sets an array of bytes to zero."""
    whole = len(data) - len(data) % _PIECE
    pieces = data[:whole].view(bool).reshape(-1, _PIECE)
    pieces[pieces.any(axis=1)] = False
    data[whole:] = 0
