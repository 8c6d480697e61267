"""Gives each flag an id, and turns the solver's decisions into instructions."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import permutations
from typing import NamedTuple

from ptolab.ir import Function, Inst, Number, Value
from ptolab.ir import types as t
from ptolab.ops.kinds import action_of, library_flag_ids, make_barrier, make_flag
from ptolab.passes.affine import Integers
from ptolab.passes.sync.solver import FlagPair, InsertionPoint, PlacedBarrier
from ptolab.passes.sync.summary import flag_of
from ptolab.target import FLAG_IDS, QUEUES, Pipe

_FIRST_RESERVED = 6  # the Ascend C manual keeps ids 6 and 7 for its own compiler, so they are the last resort
_VECTOR_PIPES = (Pipe.S, Pipe.V, Pipe.MTE2, Pipe.MTE3)


class Rank(IntEnum):
    """The order of what is added at one spot."""

    DRAIN = 0
    SET = 1
    WAIT = 2
    BARRIER = 3
    PRIME = 4


class Addition(NamedTuple):
    at: InsertionPoint
    rank: Rank
    insts: list[Inst]


def additions(
    function: Function,
    callers: Iterable[Function],
    integers: Integers,
    pairs: Sequence[FlagPair],
    barriers: Sequence[PlacedBarrier],
    flags: bool,
) -> Iterator[Addition]:
    """Without `flags`, a full barrier stands in for each pair."""
    for pipe, at in barriers:
        yield Addition(at, Rank.BARRIER, [make_barrier(pipe, at.inst)])
    if not pairs:
        return
    positions: dict[InsertionPoint, int] = {}
    _number(function, positions)
    calls = sorted(place for (inst, after), place in positions.items() if inst.name == "func.call" and not after)
    taken = _taken(function, callers, integers)

    def extent(pair: FlagPair) -> tuple[int, int]:
        if pair.around:
            return positions[InsertionPoint(pair.around, False)], positions[InsertionPoint(pair.around, True)]
        return positions[pair.set], positions[pair.wait]

    by_pipes: dict[tuple[Pipe, Pipe], list[FlagPair]] = {}
    for pair in sorted(pairs, key=extent):
        by_pipes.setdefault((pair.source, pair.dest), []).append(pair)
    for pipes, group in by_pipes.items():
        free = [id for id in range(FLAG_IDS) if flags and id not in taken[pipes]]
        # A called function uses any id that it likes, so no flag may be up while it runs.
        spans = {pair: extent(pair) for pair in group}
        spans = {
            pair: (start, end)
            for pair, (start, end) in spans.items()
            if bisect_left(calls, start) == bisect_left(calls, end)
        }
        ids = _assign_ids(spans, free)
        if len(ids) < len(group):  # one id is kept back for the pairs that got none
            ids = _assign_ids(spans, free[1:])
        for pair in group:
            yield from _spanning(pair, ids[pair]) if pair in ids else _on_the_spot(pair, free[:1])


def _number(owner: Inst, positions: dict[InsertionPoint, int]) -> None:
    """Numbers the insertion points in the order of the text."""
    for inst in (inst for block in owner.blocks for inst in block.insts):
        positions[InsertionPoint(inst, False)] = len(positions)
        if inst.regions:
            _number(inst, positions)
        positions[InsertionPoint(inst, True)] = len(positions)


def _taken(function: Function, callers: Iterable[Function], integers: Integers) -> dict[tuple[Pipe, Pipe], set[int]]:
    """The ids that the function's own flags, those of its callers, or library code may be using."""
    taken: dict[tuple[Pipe, Pipe], set[int]] = {(a, b): set() for a in QUEUES for b in QUEUES}
    library = {id for inst in function.walk() for id in library_flag_ids(inst)}
    for inst in (inst for owner in (function, *callers) for inst in owner.walk()):
        if action_of(inst) in ("set_flag", "wait_flag") and (held := flag_of(inst)):
            low, high = integers[held.id].bounds() if isinstance(held.id, Value) else (held.id, held.id)
            taken[held.source, held.dest].update(id for id in range(FLAG_IDS) if low <= id <= high)
    for pipes in permutations(_VECTOR_PIPES, 2):
        taken[pipes] |= library | ({0} if Pipe.S in pipes else set())  # many vector ops use id 0 to reach S and back
    taken[Pipe.V, Pipe.S].add(FLAG_IDS - 1)  # ptoas keeps this one back too
    taken[Pipe.S, Pipe.V].add(FLAG_IDS - 1)
    return taken


def _assign_ids(spans: dict[FlagPair, tuple[int, int]], free: Sequence[int]) -> dict[FlagPair, int]:
    """The first id of each pair that gets any. Ids are used in turn, so that each is down long before its next set."""
    ends = dict.fromkeys(free, -1)
    ids = {}
    for pair, (start, end) in spans.items():
        count = pair.slot.choices if pair.slot else 1
        runs = [range(id, id + count) for id in free]
        runs = [run for run in runs if all(ends.get(id, start) < start for id in run)]
        if runs:
            run = min(runs, key=lambda run: (run[-1] >= _FIRST_RESERVED, max(ends[id] for id in run)))
            ids[pair] = run[0]
            ends |= dict.fromkeys(run, end)
    return ids


def _spanning(pair: FlagPair, first: int) -> Iterator[Addition]:
    source, dest, set_at, wait_at, around, slot = pair
    for name, at, rank in (("set_flag", set_at, Rank.SET), ("wait_flag", wait_at, Rank.WAIT)):
        sums = _offset(slot.number, first, at.inst) if slot and first else []
        id = sums[-1].result if sums else slot.number if slot else first
        yield Addition(at, rank, [*sums, make_flag(name, source, dest, id, at.inst)])
    if around:
        ids = range(first, first + (slot.choices if slot else 1))
        for name, after, rank in (("set_flag", False, Rank.PRIME), ("wait_flag", True, Rank.DRAIN)):
            flags = [make_flag(name, source, dest, id, around) for id in ids]
            yield Addition(InsertionPoint(around, after), rank, flags)


def _offset(index: Value, first: int, at: Inst) -> list[Inst]:
    base = Inst.build("arith.constant", None, {"value": Number(first, index.type)}, {"first_event": index.type}, at)
    return [base, Inst.build("arith.addi", {"lhs": index, "rhs": base.result}, None, {"event": t.INDEX}, at)]


def _on_the_spot(pair: FlagPair, spare: Sequence[int]) -> Iterator[Addition]:
    """With no id to hold for long, the set moves down to its wait. With no id at all, they become a full barrier."""
    spots = [(pair.wait, Rank.WAIT)]
    if pair.around:
        spots.append((InsertionPoint(pair.around, True), Rank.DRAIN))
    for at, rank in spots:
        halves = [
            make_flag(name, pair.source, pair.dest, id, at.inst) for id in spare for name in ("set_flag", "wait_flag")
        ]
        yield Addition(at, rank, halves or [make_barrier(Pipe.ALL, at.inst)])
