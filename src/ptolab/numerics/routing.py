"""Which elements go where: in a gather or a scatter by indices, and in a collective."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ptolab.numerics.plan import Array
from ptolab.numerics.zeros import overwrite


def limited(indices: Array, entries: int, out_of_range: str) -> tuple[Array, Array]:
    """The indices to use in a table of so many entries, and which of them take part."""
    picks = indices.astype(np.int64)
    if out_of_range != "undefined":  # the hardware compares them as unsigned
        picks &= (1 << min(8 * indices.itemsize, 63)) - 1
    kept = picks < entries if out_of_range in ("zero", "skip") else np.ones(picks.shape, bool)
    if out_of_range == "clamp":
        picks = np.minimum(picks, entries - 1)
    elif out_of_range == "wrap":
        picks %= max(entries, 1)
    return picks, kept


def routed(route: str, sources: Sequence[Array], count: int) -> Sequence[Array]:
    """What each of `count` destinations receives. Scatter and gather cut and join along the rows."""
    sources = [np.atleast_2d(source) for source in sources]
    if route == "broadcast":
        return [sources[0]] * count
    if route == "scatter":
        return np.array_split(sources[0], count, axis=-2)
    if route == "gather":
        alike = len({source.shape for source in sources}) == 1
        return [np.concatenate(sources, axis=-2) if alike else np.concatenate([s.ravel() for s in sources])]
    size = min(source.size for source in sources)
    return [reduce(getattr(np, route), (source.ravel()[:size] for source in sources))]


def deposit(target: Array, values: Array, adds: bool) -> None:
    """Views of different shapes meet element by element, in order, for as long as both last."""
    if values.size == target.size:
        values = values.reshape(target.shape)
        if adds:
            np.add(target, values, out=target, casting="unsafe")
        else:
            overwrite(target, values)
    else:
        size = min(values.size, target.size)
        part = values.ravel()[:size]
        target.flat[:size] = target.flat[:size] + part if adds else part
