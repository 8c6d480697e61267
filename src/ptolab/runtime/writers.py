"""Which tasks declared that they write which views of a buffer: the source of inferred edges.

The overlap test must give the same answers as simpler's (`pto_tensormap.h`): an extra edge would hide a race, and a
missing one would invent a race.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from enum import Enum
from itertools import pairwise
from typing import Generic, Protocol, TypeVar

from ptolab.ir.types import Scalar

Writer = TypeVar("Writer")
Key = tuple[int, tuple[int, ...], tuple[int, ...], str]


class TensorView(Protocol):
    """A strided view of a buffer. `start` and `end` count bytes, and the rest elements."""

    element: Scalar
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    start: int
    end: int

    @property
    def buffer_elements(self) -> int: ...


class ViewOverlap(Enum):
    NONE = 0
    SOME = 1  # or cannot be ruled out
    COVERS = 2


def _corner(tensor: TensorView) -> list[int] | None:
    """Where a view starts along each axis, if it is a box in the row-major array that its strides imply."""
    strides = tensor.strides
    if not strides or strides[-1] != 1 or 0 in strides:
        return None
    corner, rest = [], tensor.offset
    steps = pairwise((tensor.buffer_elements, *strides))
    for extent, (outer, stride) in zip(tensor.shape, steps, strict=True):
        start, rest = divmod(rest, stride)
        if outer % stride or start + extent > outer // stride:
            return None
        corner.append(start)
    return corner


def overlap(new: TensorView, old: TensorView) -> ViewOverlap:
    """Exact for two boxes with the same strides. Otherwise any common range of addresses counts."""
    if new.start >= old.end or old.start >= new.end:
        return ViewOverlap.NONE
    if new.strides != old.strides or new.element.name != old.element.name:
        return ViewOverlap.SOME
    ours, theirs = _corner(new), _corner(old)
    if ours is None or theirs is None:
        return ViewOverlap.SOME
    result = ViewOverlap.COVERS
    for start, extent, other, other_extent in zip(ours, new.shape, theirs, old.shape, strict=True):
        if start >= other + other_extent or other >= start + extent:
            return ViewOverlap.NONE
        if start > other or start + extent < other + other_extent:
            result = ViewOverlap.SOME
    return result


def _key(tensor: TensorView) -> Key:
    return tensor.start, tensor.shape, tensor.strides, tensor.element.name


class Writers(Generic[Writer]):
    """The writers of one buffer, grouped by view and sorted by where the view starts."""

    __slots__ = ("_groups", "_joins", "_keys", "_longest")

    def __init__(self) -> None:
        self._groups: dict[Key, tuple[TensorView, list[Writer]]] = {}
        self._keys: list[Key] = []
        self._longest = 0
        self._joins: dict[Key, Writer] = {}  # valid until a writer comes or goes

    def add(self, tensor: TensorView, writer: Writer) -> None:
        if tensor.start == tensor.end:
            return
        key = _key(tensor)
        self._joins.clear()
        if key not in self._groups:
            self._groups[key] = tensor, []
            insort(self._keys, key)
            self._longest = max(self._longest, tensor.end - tensor.start)
        self._groups[key][1].append(writer)

    def note_join(self, tensor: TensorView, join: Writer) -> None:
        """Lets one that follows all the writers of a view stand for them in `find`."""
        self._joins[_key(tensor)] = join

    def find(self, tensor: TensorView, replace: bool = False) -> list[list[Writer]]:
        """The groups whose views overlap `tensor`. With `replace`, those that it covers are forgotten."""
        keys = self._keys
        if not keys or tensor.start == tensor.end:
            return []
        found = []
        own = _key(tensor)
        if replace:
            self._joins.clear()
        elif own in self._joins:
            return [[self._joins[own]]]
        for key in keys[bisect_left(keys, (tensor.start - self._longest + 1,)) : bisect_left(keys, (tensor.end,))]:
            view, group = self._groups[key]
            how = ViewOverlap.COVERS if key == own else overlap(tensor, view)
            if how is ViewOverlap.NONE:
                continue
            found.append(group)
            if replace and how is ViewOverlap.COVERS:
                del self._groups[key], keys[bisect_left(keys, key)]
        return found
