"""PyPTO's built-in collectives, which upstream are C++ templates (`runtime/builtins/collectives`).

Each is one step that all ranks enter and leave together. It adds in the order that the template does, so the bits
agree, and like the template it leaves its signal words as it found them.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ptolab.numerics.plan import Array
from ptolab.runtime.faults import RuntimeFault

Ranks = Sequence[Sequence[Array]]  # for each rank, its tensors

_NAME = re.compile(r"builtin\.tensor\.(?P<kind>[a-z_]+?)(?:__(?P<op>sum|max|min|prod)|__root(?P<root>\d{1,4}))?__\w+")
_OPS: dict[str, np.ufunc] = {"sum": np.add, "max": np.maximum, "min": np.minimum, "prod": np.multiply}


def _own_first(op: np.ufunc, parts: Sequence[Array], rank: int) -> Array:
    return reduce(op, [*parts[:rank], *parts[rank + 1 :]], parts[rank].copy())


def _allreduce(ranks: Ranks, op: np.ufunc) -> None:
    data = [tensors[0] for tensors in ranks]
    for array, result in zip(data, [_own_first(op, data, rank) for rank in range(len(data))], strict=True):
        array[...] = result


def _allreduce_ring(ranks: Ranks, op: np.ufunc) -> None:
    count = len(ranks)
    if ranks[0][0].size % count:
        raise RuntimeFault(
            "invalid", f"the ring does nothing, as {count} ranks cannot share {ranks[0][0].size} elements evenly"
        )
    data = [tensors[0].reshape(count, -1) for tensors in ranks]
    for chunk in range(count):
        result = reduce(op, [data[(chunk + step) % count][chunk] for step in range(1, count + 1)])
        for array in data:
            array[chunk] = result


def _reduce_scatter(ranks: Ranks, op: np.ufunc) -> None:
    data = [tensors[0].reshape(-1, tensors[0].shape[-1]) for tensors in ranks]
    for rank, array in enumerate(data):
        array[rank] = _own_first(op, [peer[rank] for peer in data], rank)


def _broadcast(ranks: Ranks, root: int) -> None:
    for tensors in ranks:
        tensors[0][...] = ranks[root][0]


def _exchange(ranks: Ranks, length: int, same: bool) -> None:
    """Each rank sends `length` elements to each: the same ones, or a piece for each."""
    sources = [tensors[0].reshape(-1).copy() for tensors in ranks]
    for receiver, tensors in enumerate(ranks):
        start = 0 if same else receiver * length
        for sender, source in enumerate(sources):
            tensors[1].reshape(-1)[sender * length : (sender + 1) * length] = source[start : start + length]


def _allgather(ranks: Ranks) -> None:
    _exchange(ranks, ranks[0][1][0].size, same=True)


def _all_to_all(ranks: Ranks) -> None:
    _exchange(ranks, ranks[0][1][0].size, same=False)


def _all_to_all_v(ranks: Ranks) -> None:
    """Whole slots move. The counts only say how many of a slot's rows mean anything."""
    rows = len(ranks[0][1]) // len(ranks)
    _exchange(ranks, rows * ranks[0][1][0].size, same=False)
    counts = [np.minimum(tensors[3].reshape(-1), rows) for tensors in ranks]
    for receiver, tensors in enumerate(ranks):
        tensors[4].reshape(-1)[: len(ranks)] = [sent[receiver] for sent in counts]


_REDUCTIONS = {"allreduce": _allreduce, "allreduce_ring": _allreduce_ring, "reduce_scatter": _reduce_scatter}
_MOVES: dict[str, Callable[[Ranks], None]] = {
    "allgather": _allgather,
    "all_to_all": _all_to_all,
    "all_to_all_v": _all_to_all_v,
    "barrier": lambda ranks: None,
}


class Collective(NamedTuple):
    name: str
    compute: Callable[[Ranks], None]

    @classmethod
    def named(cls, name: str) -> Collective | None:
        match = _NAME.fullmatch(name)
        if match and match["op"] and match["kind"] in _REDUCTIONS:
            return cls(name, partial(_REDUCTIONS[match["kind"]], op=_OPS[match["op"]]))
        if match and match["root"] and match["kind"] == "broadcast":
            return cls(name, partial(_broadcast, root=int(match["root"])))
        if match and match["kind"] in _MOVES:
            return cls(name, _MOVES[match["kind"]])
        return None

    def run(self, ranks: Ranks) -> None:
        try:
            self.compute(ranks)
        except (IndexError, ValueError):
            shapes = "; ".join(", ".join(str(list(array.shape)) for array in tensors) for tensors in ranks)
            raise RuntimeFault(
                "invalid", f"{self.name} cannot work on {len(ranks)} ranks with these shapes: {shapes}"
            ) from None
