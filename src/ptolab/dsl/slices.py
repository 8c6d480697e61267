"""What a subscript selects."""

from __future__ import annotations

from collections.abc import Sequence

from ptolab.dsl.places import misuse
from ptolab.dsl.scalars import Index, difference, static


def _position(given: object, extent: Index) -> Index:
    position = static(given)
    return extent + position if isinstance(position, int) and position < 0 else position


def window(key: object, shape: Sequence[Index]) -> tuple[list[Index], list[Index], list[bool]]:
    """The offset and size on each axis, and whether the axis stays. Unlike NumPy's, a slice is never cut short."""
    keys = list(key) if isinstance(key, tuple) else [key]
    gap = next((at for at, each in enumerate(keys) if each is Ellipsis), len(keys))
    del keys[gap : gap + 1]
    if len(keys) > len(shape):
        raise misuse(f"there are {len(keys)} subscripts for {len(shape)} axes")
    keys[gap:gap] = [slice(None)] * (len(shape) - len(keys))
    offsets: list[Index] = []
    sizes: list[Index] = []
    for axis, (each, extent) in enumerate(zip(keys, shape, strict=True)):
        size: Index = 1
        if not isinstance(each, slice):
            start = _position(each, extent)
        elif each.step is None or (isinstance(each.step, int) and each.step == 1):
            start = 0 if each.start is None else _position(each.start, extent)
            size = difference(extent if each.stop is None else _position(each.stop, extent), start)
        else:
            raise misuse("a slice cannot have a step; make a view with larger strides, with pto.make_tensor_view(...)")
        if isinstance(size, int):
            first = start if isinstance(start, int) else 0
            if size < 1:
                raise misuse(f"the slice on axis {axis} is empty")
            if first < 0 or (isinstance(extent, int) and first + size > extent):
                raise misuse(f"axis {axis} has {extent} elements, but this takes {size} of them, from {first} on")
        offsets.append(start)
        sizes.append(size)
    return offsets, sizes, [isinstance(each, slice) for each in keys]
