"""One pass over a scope's instructions that finds its exact bytes, what depends on what, and missing barriers.

Sets of bytes are kept for each *page* of 256, as the bits of an integer.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from ptolab.findings import Problem
from ptolab.findings.micro import MissingMemBar
from ptolab.numerics.plan import Array
from ptolab.ops.extents import ceil_div
from ptolab.ops.micro.vector import MEM_BARS
from ptolab.steps.byte_sets import Run, outside_local_buffer
from ptolab.steps.vector.liveness import Observed, active_lanes, live_lanes, rescaled
from ptolab.trace.storage import PRIVATE, LocalStorage, arena_of
from ptolab.trace.vector import Accessor, Instruction, Opcode, Register, lane_mask

PAGE = 256
Pages = Sequence[tuple[int, int]]  # a page's number, and some of its bytes
_WHOLE_PAGE = (1 << PAGE) - 1
_NEVER = 1 << 62


@lru_cache(maxsize=16384)
def _contiguous(start: int, lanes: int, count: int, size: int) -> Pages:
    bits = rescaled(lanes, count, count * size) << start
    pages = ((page, bits >> page * PAGE & _WHOLE_PAGE) for page in range(ceil_div(bits.bit_length(), PAGE)))
    return [page for page in pages if page[1]]


def _scattered(starts: Array, size: int) -> Pages:
    page, within = np.divmod((starts[:, None] + np.arange(size)).ravel(), PAGE)
    numbers, rows = np.unique(page, return_inverse=True)
    touched = np.zeros((len(numbers), PAGE), bool)
    touched[rows, within] = True
    packed = np.packbits(touched, axis=1, bitorder="little")
    return [(number, int.from_bytes(row, "little")) for number, row in zip(numbers.tolist(), packed, strict=True)]


@lru_cache(maxsize=4096)
def _at_constant_offsets(start: int, offsets: Register, lanes: int, size: int) -> tuple[int, int, Pages]:
    assert offsets.value is not None
    return _at_offsets(start, offsets.value, lanes, size)


def _at_offsets(start: int, offsets: Array, lanes: int, size: int) -> tuple[int, int, Pages]:
    """The first byte, the one after the last, and all of them."""
    starts = start + offsets[0][lane_mask(lanes, offsets.shape[1])]
    return int(starts.min()), int(starts.max()) + size, _scattered(starts, size)


def _lowest_bit(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def runs_in(pages: dict[int, int]) -> list[Run]:
    runs: list[Run] = []
    for number, bits in sorted(pages.items()):
        start = number * PAGE
        while bits:
            gap = _lowest_bit(bits)
            length = _lowest_bit(~(bits >> gap))
            start, bits = start + gap, bits >> gap + length
            if runs and sum(runs[-1]) == start:
                runs[-1] = runs[-1][0], runs[-1][1] + length
            else:
                runs.append((start, length))
            start += length
    return runs


class ScopeAnalysis:
    """`observed` has the masks and offsets that come from data, if the scope has run. If not, they are `watched`."""

    def __init__(self, instructions: Sequence[Instruction], storage: LocalStorage, observed: Observed) -> None:
        self._instructions = instructions
        self._storage = storage
        self._observed = observed
        self.live = live_lanes(instructions, observed)
        self.depths = [0] * len(instructions)
        self.watched: dict[Register, None] = {}
        self.problems: dict[object, Problem] = {}
        # The bytes that each op writes, and those that it reads before the scope has written them.
        self.touched: defaultdict[tuple[Accessor, bool], defaultdict[int, int]] = defaultdict(lambda: defaultdict(int))

        # For each page: the accesses that a later one may conflict with, as their bytes and their position.
        self._stores: dict[int, list[tuple[int, int]]] = {}
        self._loads: dict[int, list[tuple[int, int]]] = {}
        self._makers: dict[Register, int] = {}
        # An access whose bytes are not known follows all before it, and precedes all after it.
        self._deepest = self._floor = 0

        self._barriers = {"VST_VLD": -1, "VLD_VST": -1, "VST_VST": -1}  # the position of the last with each effect
        self._last_barrier = -1
        self._settled = -1  # every store before this position precedes any store from here on
        self._behind_loads = -1  # every store before this position precedes some load so far
        self._fenced = [-1] * len(instructions)  # every store before this position precedes that instruction
        self._run()

    @cached_property
    def _first_store(self) -> dict[Register, int]:
        """The position of the first store that depends on each register."""
        first: dict[Register, int] = {}
        for position in range(len(self._instructions) - 1, -1, -1):
            instruction = self._instructions[position]
            store = first.get(instruction.result, _NEVER) if instruction.result else position
            if instruction.opcode not in (Opcode.OUTPUT, Opcode.SHOW):
                for operand in instruction.operands:
                    if store < first.get(operand, _NEVER):
                        first[operand] = store
        return first

    def _run(self) -> None:
        makers, depths, fenced = self._makers, self.depths, self._fenced
        for position, instruction in enumerate(self._instructions):
            depth, behind = 0, -1
            for operand in instruction.operands:
                if operand.value is None:
                    maker = makers[operand]
                    if depths[maker] > depth:
                        depth = depths[maker]
                    if fenced[maker] > behind:
                        behind = fenced[maker]
            depths[position], fenced[position] = depth + 1, behind
            if instruction.result:
                makers[instruction.result] = position
            if isinstance(instruction.detail, Accessor):
                self._access(position, instruction)
            elif not instruction.operands and instruction.opcode is Opcode.BARRIER:
                self._barrier(position, instruction.detail)

    def _barrier(self, position: int, kind: str) -> None:
        self._last_barrier = position
        earlier, later = MEM_BARS[kind]
        for effect in self._barriers:
            if effect[:3] in earlier and effect[4:] in later:
                self._barriers[effect] = position
        if self._barriers["VLD_VST"] == position:
            self._settled = max(self._settled, self._behind_loads)
        self._settled = max(self._settled, self._barriers["VST_VST"])

    def _pages(self, instruction: Instruction) -> Pages | None:
        """The bytes that matter, in pages counted from that of the address. None if they are not known yet."""
        type, start = instruction.type, instruction.address % PAGE
        lanes = self.live.get(instruction.result, 0) if instruction.result else type.every_lane
        if not lanes:
            return ()
        if instruction.opcode in (Opcode.READ, Opcode.WRITE):
            return _contiguous(start, lanes, type.lanes, type.dtype.itemsize)
        offsets, mask = instruction.operands[-2:]
        if unknown := [one for one in (offsets, mask) if one.value is None and one not in self._observed]:
            self.watched |= dict.fromkeys(unknown)
            return None
        if not (lanes := lanes & active_lanes(mask, self._observed)):
            return ()
        if offsets.value is None:
            low, high, pages = _at_offsets(start, self._observed[offsets], lanes, type.dtype.itemsize)
        else:
            low, high, pages = _at_constant_offsets(start, offsets, lanes, type.dtype.itemsize)
        arena = arena_of(instruction.address)
        shift = instruction.address - start - arena * PRIVATE
        if low + shift >= 0 and high + shift <= self._storage.capacity("vec", arena):
            return pages
        by, writes = instruction.detail, instruction.result is None
        problem = outside_local_buffer(self._storage, by, "vec", arena, (low + shift, high + shift), writes)
        self.problems.setdefault(by, problem)
        return None

    def _access(self, position: int, instruction: Instruction) -> None:
        writes, depths = instruction.result is None, self.depths
        if not writes:
            self._fenced[position] = max(self._fenced[position], self._barriers["VST_VLD"])
            self._behind_loads = self._barriers["VST_VLD"]
        pages = self._pages(instruction)
        depths[position] = max(depths[position], self._floor + 1)
        if pages is None:
            self._floor = depths[position] = max(depths[position], self._deepest + 1)
        elif pages:
            first, touched = instruction.address // PAGE, self.touched[instruction.detail, writes]
            for page, bits in pages:
                touched[first + page] |= (self._store if writes else self._load)(position, first + page, bits)
        self._deepest = max(self._deepest, depths[position])

    def _load(self, position: int, page: int, bits: int) -> int:
        """Gives those of the bytes that the scope has not written."""
        self._loads.setdefault(page, []).append((bits, position))
        for stored, earlier in self._stores.get(page, ()):
            if common := stored & bits:
                bits ^= common
                self.depths[position] = max(self.depths[position], self.depths[earlier] + 1)
                if earlier > self._fenced[position]:
                    self._report("VST_VLD", earlier, position, page, common)
        return bits

    def _store(self, position: int, page: int, bits: int) -> int:
        settled = max(self._settled, self._fenced[position])
        for kind, accesses in (("VLD_VST", self._loads), ("VST_VST", self._stores)):
            kept = []
            for theirs, earlier in accesses.get(page, ()):
                if common := theirs & bits:
                    self.depths[position] = max(self.depths[position], self.depths[earlier] + 1)
                    if not self._is_ordered(kind, earlier, position, settled):
                        self._report(kind, earlier, position, page, common)
                if theirs != common:
                    kept.append((theirs ^ common, earlier))
            accesses[page] = kept
        self._stores[page].append((bits, position))
        return bits

    def _is_ordered(self, kind: str, earlier: int, store: int, settled: int) -> bool:
        loaded = self._instructions[earlier].result
        if loaded is None:
            return earlier < settled
        first_store = self._first_store.get(loaded, _NEVER)
        if earlier < self._barriers[kind] or first_store == store or first_store < settled:
            return True
        return first_store < store and self._depends_on(store, earlier)

    def _depends_on(self, position: int, earlier: int) -> bool:
        seen, pending = set(), [position]
        while pending:
            for operand in self._instructions[pending.pop()].operands:
                maker = self._makers.get(operand, -1)
                if maker == earlier:
                    return True
                if maker > earlier and maker not in seen:
                    seen.add(maker)
                    pending.append(maker)
        return False

    def _report(self, kind: str, earlier: int, later: int, page: int, common: int) -> None:
        sites = self._instructions[later].detail.site, self._instructions[earlier].detail.site
        if sites not in self.problems:
            self.problems[sites] = MissingMemBar(
                kind="race",
                severity="warning",
                places=(sites[0].location, sites[1].location),
                ops=(sites[0].name, sites[1].name),
                needed=kind,
                present=self._instructions[self._last_barrier].detail if self._last_barrier > earlier else "",
                address=(page * PAGE + _lowest_bit(common)) % PRIVATE,
            )
