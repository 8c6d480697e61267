"""Reduces a cube core's path to the sums of products that it stores.

The path is followed once, on references to global memory, just as the fast engine would follow it. Another block makes
the same products if it loads from the same places relative to its first load through each pointer.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ptolab.engine.cube import CubeBuffer, Product, Ref, overlaps_of
from ptolab.engine.deferred.path import Blocks, WorkPath
from ptolab.engine.memory import GlobalMemory
from ptolab.engine.pending import can_defer
from ptolab.numerics.plan import Array
from ptolab.trace import OFFSET_MASK
from ptolab.trace import commands as c
from ptolab.trace.storage import LocalStorage
from ptolab.trace.tiles import TileSlice

_MAX_FORMS = 16  # of one path; with more, its blocks have too little in common


class _StoredProduct(NamedTuple):
    product: Product
    store: c.Store
    entry: int


class _Irreducible(Exception):
    """The path does something else than multiply what it loads and store the result."""


class ProductForms:
    def __init__(self, path: WorkPath, storage: LocalStorage) -> None:
        self._path = path
        self._storage = storage
        loaded = [entries for use, entries in path.entries.items() if not use.writes and not use.by_scalar_unit]
        self._bases = [entries[0] for entries in loaded]
        self._loads = np.array([entry for entries in loaded for entry in entries], np.intp)
        self._base_of = {entry: entries[0] for entries in loaded for entry in entries}
        self._load_bases = np.array(list(self._base_of.values()), np.intp)
        # In a form's references, these stand for the bytes that start at each base.
        self._stand_ins = {base: np.empty(0, np.uint8) for base in self._bases}
        self._forms: dict[bytes, list[_StoredProduct] | None] = {}

    def of(self, blocks: Blocks) -> list[list[_StoredProduct] | None]:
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

    def store(self, form: list[_StoredProduct], addresses: list[int], memory: GlobalMemory) -> None:
        """Hands one block's products to those that are pending. It must not load from a buffer that it stores to."""
        sources = [memory.buffer_at(addresses[base]) for base in self._bases]
        places: dict[int, tuple[Array, int]] = {
            id(self._stand_ins[base]): (source.data, addresses[base] & OFFSET_MASK)
            for base, source in zip(self._bases, sources, strict=True)
        }

        def placed(ref: Ref) -> Ref:
            data, offset = places[id(ref[0])]
            return data, offset + ref[1], ref[2], ref[3]

        for template, store, entry in form:
            product = Product(template.shape, template.dtypes, None)
            product.terms = [(placed(lhs), placed(rhs), depth) for lhs, rhs, depth in template.terms]
            memory.defer_store(store, addresses[entry], product.as_sum(), sources)

    def _follow(self, addresses: list[int]) -> list[_StoredProduct]:
        buffers = {space: CubeBuffer(0) for space in ("mat", "left", "right", "acc")}
        stored = []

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

        for _, command, entry, _ in self._path.issues:
            if any(access.scratch or access.space not in buffers for access in command.local):
                raise _Irreducible
            if isinstance(command, c.Load) and command.is_plain and entry is not None:
                base, (down, across) = self._base_of[entry], command.gm[0].pattern.strides
                ref = self._stand_ins[base], addresses[entry] - addresses[base], down, across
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
                stored.append(_StoredProduct(product_in(command.src).copy(), command, entry))
            else:
                raise _Irreducible
        return stored
