"""Reduces a cube core's path to the sums of products that it stores.

The path is followed once, on references to global memory, just as the fast engine would follow it. Another block makes
the same products if it loads from the same places relative to its first load through each pointer.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from functools import cached_property

import numpy as np

from ptolab.engine.buffers import GlobalBuffer
from ptolab.engine.cube import CubeBuffer, Product, Ref, overlaps_of
from ptolab.engine.deferred.addresses import BlockAddresses
from ptolab.engine.deferred.path import Blocks, PointerUse, WorkPath
from ptolab.engine.fast import WORTH_DEFERRING
from ptolab.engine.memory import GlobalMemory
from ptolab.engine.pending import can_defer
from ptolab.numerics.fixpipe import finish
from ptolab.numerics.matmul import stacked_sums
from ptolab.numerics.plan import Array
from ptolab.trace import OFFSET_MASK
from ptolab.trace import commands as c
from ptolab.trace.access import AccessShape
from ptolab.trace.storage import LocalStorage
from ptolab.trace.tiles import TileSlice

_MAX_FORMS = 16  # of one path; with more, its blocks have too little in common


# Like a `Ref`, but into the bytes that start at a *base*: the address of the first load through a pointer. The base is
# given as its index in `Trace.addresses`.
_Factor = tuple[int, int, int, int]


class _StoredProduct:
    def __init__(self, product: Product, terms: list[tuple[_Factor, _Factor, int]], store: c.Store, entry: int) -> None:
        self.shape, self.dtypes = product.shape, product.dtypes
        self.terms = terms
        self.store = store
        self.entry = entry
        is_shaped_alike = store.gm[0].pattern.shape == product.shape
        self.is_small = is_shaped_alike and product.multiplications < WORTH_DEFERRING

    @cached_property
    def _reads(self) -> list[tuple[int, AccessShape, int]]:
        """For the left and the right factor of each term in turn: its base, its elements and its offset."""
        rows, cols = self.shape
        return [
            (base, AccessShape(dtype, shape, strides), offset)
            for *factors, depth in self.terms
            for (base, offset, *strides), dtype, shape in zip(
                factors, self.dtypes, [(rows, depth), (depth, cols)], strict=True
            )
        ]

    def store_for_all(self, addresses: BlockAddresses) -> None:
        factors, pattern = [addresses.read(*read) for read in self._reads], self.store.gm[0].pattern
        sums = stacked_sums(list(zip(factors[::2], factors[1::2], strict=True)))
        addresses.store(self.entry, pattern, finish(sums, pattern.dtype))


Form = list[list[_StoredProduct]]  # for each turn


class _Irreducible(Exception):
    """The path does something else than multiply what it loads and store the result."""


class ProductForms:
    """The core's turns end after as many issues as `ends` says. `rewritten` loads may bring what the launch stores."""

    def __init__(self, path: WorkPath, storage: LocalStorage, ends: Sequence[int], rewritten: Set[PointerUse]) -> None:
        self._path = path
        self._storage = storage
        self._ends = ends
        loaded = {use: entries for use, entries in path.entries.items() if not use.writes and not use.by_scalar_unit}
        self._rewritten = [entries[0] for use, entries in loaded.items() if use in rewritten]
        self._base_of = {entry: entries[0] for entries in loaded.values() for entry in entries}
        self._loads = np.array(list(self._base_of), np.intp)
        self._load_bases = np.array(list(self._base_of.values()), np.intp)
        self._forms: dict[bytes, Form | None] = {}

    def of(self, blocks: Blocks) -> list[Form | None]:
        """Each block's form, or None if it has to be run step by step."""
        relative = blocks.addresses.take(self._loads, axis=1) - blocks.addresses.take(self._load_bases, axis=1)
        forms = []
        for trace, row in zip(blocks.traces, relative, strict=True):
            key = row.tobytes()
            if key not in self._forms and len(self._forms) < _MAX_FORMS:
                try:
                    self._forms[key] = self._follow(trace.addresses)
                except _Irreducible:
                    self._forms[key] = None
            forms.append(self._forms.get(key))
        return forms

    def shared_by(self, blocks: Blocks) -> Form | None:
        """The form of the blocks, if they all have the same."""
        first, *others = self.of(blocks)
        return first if all(form is first for form in others) else None

    def are_small(self, blocks: Blocks) -> bool:
        """Whether the blocks gain by making their products side by side, instead of leaving them pending."""
        (form,) = self.of(blocks.part(0, 1))
        is_small = form is not None and all(stored.is_small for turn in form for stored in turn)
        return is_small and self.shared_by(blocks) is not None

    def run(self, form: Form, blocks: Blocks, memory: GlobalMemory) -> Iterator[None]:
        """Stores the products of some blocks, and pauses between turns."""
        addresses = BlockAddresses(blocks.addresses, memory)
        for turn, products in enumerate(form):
            if turn:
                yield
            for stored in products:
                if stored.is_small:
                    stored.store_for_all(addresses)
                else:
                    for trace in blocks.traces:
                        self.defer([stored], trace.addresses, memory)

    @staticmethod
    def defer(products: Sequence[_StoredProduct], addresses: Sequence[int], memory: GlobalMemory) -> None:
        """Adds products of one block to the pending ones. None may load from a buffer that an earlier one writes."""
        sources: dict[int, GlobalBuffer] = {}

        def placed(factor: _Factor) -> Ref:
            base, offset, down, across = factor
            source = sources.get(base) or sources.setdefault(base, memory.buffer_at(addresses[base]))
            return source.data, (addresses[base] & OFFSET_MASK) + offset, down, across

        for stored in products:
            product = Product(stored.shape, stored.dtypes, None)
            product.terms = [(placed(lhs), placed(rhs), depth) for lhs, rhs, depth in stored.terms]
            memory.defer_store(stored.store, addresses[stored.entry], product.as_sum(), sources.values())

    def _follow(self, addresses: Sequence[int]) -> Form:
        buffers = {space: CubeBuffer(0) for space in ("mat", "left", "right", "acc")}
        # In references, these stand for the bytes at each base. Bytes that may have changed get a new stand-in.
        stand_ins: dict[int, Array] = {base: np.empty(0, np.uint8) for base in set(self._base_of.values())}
        form: Form = [[]]
        turns_ending = Counter(self._ends)

        def forget_rewritten() -> None:
            stand_ins.update({base: np.empty(0, np.uint8) for base in self._rewritten})

        def factor(ref: Ref) -> _Factor:
            for base, stand_in in stand_ins.items():
                if ref[0] is stand_in:
                    return base, *ref[1:]
            raise _Irreducible

        def reference(tile: TileSlice) -> Ref:
            space = tile.layout.space
            found = None if space == "acc" else buffers[space].reference(overlaps_of(tile, self._storage))
            if found is None:
                raise _Irreducible
            return found

        def product_in(tile: TileSlice) -> Product:
            found = buffers["acc"].newest(overlaps_of(tile, self._storage))
            if not isinstance(found, Product) or found.is_full:
                raise _Irreducible
            return found

        for index, (number, entry, _) in enumerate(zip(*self._path.issues, strict=True)):
            command = self._path.commands[number]
            if index in turns_ending:
                form += [[] for _ in range(turns_ending.pop(index))]
                forget_rewritten()
            if any(access.scratch or access.space not in buffers for access in command.local):
                raise _Irreducible
            if isinstance(command, c.Load) and command.is_plain and entry is not None:
                base, (down, across) = self._base_of[entry], command.gm[0].pattern.strides
                ref = stand_ins[base], addresses[entry] - addresses[base], down, across
                buffers[command.dst.layout.space].write(command.dst, ref)
            elif isinstance(command, c.Move) and command.is_plain:
                dest = command.destinations[0].tile
                buffers[dest.layout.space].write(dest, reference(command.src))
            elif isinstance(command, c.Matmul) and command.is_plain and command.start in (None, command.dst):
                dtypes = command.lhs.dtype, command.rhs.dtype
                product = product_in(command.dst) if command.start else Product(command.dst.shape, dtypes, None)
                if product.dtypes != dtypes:
                    raise _Irreducible
                product.add(reference(command.lhs), reference(command.rhs), command.lhs.shape[1])
                buffers["acc"].write(command.dst, product)
            elif isinstance(command, c.Store) and can_defer(command) and entry is not None:
                product = product_in(command.src)
                terms = [(factor(lhs), factor(rhs), depth) for lhs, rhs, depth in product.terms]
                form[-1].append(_StoredProduct(product, terms, command, entry))
                forget_rewritten()
            else:
                raise _Irreducible
        return form + [[] for _ in range(turns_ending.total())]
