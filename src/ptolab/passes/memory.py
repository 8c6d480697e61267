"""Gives tiles their addresses.

Two tiles that share bytes must wait for each other, so bytes are shared only as far as fitting needs. Tiles are laid
end to end, and when the buffer is full the planner starts again at its bottom, which has been free for longest. Only if
that fails are they packed tightly.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import inf

from ptolab.diagnostics import InputError
from ptolab.ir import Function, Inst, Module, Number
from ptolab.ir import types as t
from ptolab.ir.nodes import constant_of
from ptolab.ops.descriptor_rules import allocated_bytes
from ptolab.ops.kinds import action_of
from ptolab.ops.move import is_mx_scale
from ptolab.ops.rules import round_up
from ptolab.passes.calls import call_counts, callee_of, callees_first, calls_in
from ptolab.passes.live_range import LiveRange
from ptolab.target import Space, Target

_ALLOCATIONS = ("alloc_tile", "alloc_multi_tile")
_NAMED = 8  # the most tiles that an error names

# The scales of an MX matmul follow their factors in L0A and L0B, so the addresses given here only tell them apart.
_MX_SCALES = Space("the MX scale buffer", "cube", 64 << 10, 32, 64 << 10)


@dataclass(eq=False, slots=True)
class _Claim:
    """Bytes that a tile, a ring's slots or a called function need for some time."""

    inst: Inst
    space: Space
    size: int
    life: LiveRange
    address: int | None = None
    fixed: bool = False

    @property
    def is_tile(self) -> bool:
        return action_of(self.inst) in _ALLOCATIONS

    @property
    def is_call(self) -> bool:
        return self.inst.name == "func.call"

    @property
    def end(self) -> int:
        assert self.address is not None
        return self.address + self.size

    @property
    def name(self) -> str:
        if isinstance(self.inst, Function):
            return "the tiles that outlive a call"
        return f"the call of @{self.inst.attrs['callee']}" if self.is_call else str(self.inst.result)

    def may_replace(self, other: _Claim) -> bool:
        """Whether one op reads `other` for the last time and may write this one over it, byte for byte."""
        meet = self.life.start == other.life.end and self.life.born_in_place and other.life.dies_in_place
        return meet and self.size == other.size


def plan_memory(module: Module, target: Target) -> set[Function]:
    """Places each tile with no address and each `reserve_buffer` with no base. Raises InputError if it cannot.

    Returns the functions in which different tiles have come to share bytes.
    """
    symbols, counts, functions = module.symbols(), call_counts(module), list(callees_first(module))
    floors = _place_lasting_tiles([function for function in functions if counts[function]], counts, target)
    tops: dict[Function, dict[Space, int]] = {}
    sharing = set()
    for function in functions:
        claims, calls = list(_claims(function, target)), calls_in(function)
        if calls or counts[function]:
            claims += [_Claim(function, space, floor, _forever(), 0, fixed=True) for space, floor in floors.items()]
        for call in calls:
            for space, top in tops.get(callee_of(call, symbols), {}).items():
                if top > (floor := floors.get(space, 0)):
                    claims.append(_Claim(call, space, top - floor, _forever(), floor, fixed=True))
        by_space: dict[Space, list[_Claim]] = {}
        for claim in claims:
            by_space.setdefault(claim.space, []).append(claim)
        _place(function, target, list(by_space.values()), called_again=counts[function] > 1)
        tops[function] = {space: max(claim.end for claim in group) for space, group in by_space.items()}
        if any(map(_shares_bytes, by_space.values())):
            sharing.add(function)
        _write_addresses(function, [claim for claim in claims if not claim.fixed])
    return sharing


def _place_lasting_tiles(callees: Sequence[Function], counts: Counter[Function], target: Target) -> dict[Space, int]:
    """A tile that its function returns, or keeps for its next call, gets bytes that no other function uses.

    They lie at the bottom of each buffer. Returns where they end.
    """
    floors: dict[Space, int] = {}
    for function in callees:
        tiles = [claim for claim in _claims(function, target) if claim.is_tile and not claim.fixed]
        if not tiles:
            continue
        from ptolab.passes.liveness import TileLiveness

        liveness = TileLiveness(function, target, called_again=counts[function] > 1)
        lasting = [claim for claim in tiles if liveness[claim.inst.result].outlives_call]
        for claim in lasting:
            claim.address = floors.get(claim.space, 0)
            floors[claim.space] = claim.end
            if claim.end > claim.space.usable:
                message = f"{claim.name} does not fit in {claim.space.label} beside the other tiles that outlive a call"
                raise claim.inst.error(message)
        _write_addresses(function, lasting)
    return floors


def _place(function: Function, target: Target, groups: Sequence[list[_Claim]], called_again: bool) -> None:
    """Each group has the claims on one buffer."""
    crowded = [group for group in groups if not _lay_end_to_end(group)]
    if not crowded:
        return
    from ptolab.passes.liveness import TileLiveness  # most kernels fit without it

    liveness = TileLiveness(function, target, called_again)
    for group in crowded:
        for claim in group:
            if claim.inst in liveness.calls:
                claim.life = LiveRange(liveness.calls[claim.inst], liveness.calls[claim.inst])
            elif claim.is_tile and not claim.fixed:
                claim.life = liveness[claim.inst.result]
        if not _reuse(group):
            raise _overflow(function, group)


def _shares_bytes(claims: Sequence[_Claim]) -> bool:
    """Two calls of one function use the same tiles, and a tile that nothing accesses shares nothing."""
    placed = (claim for claim in claims if (claim.is_call or not claim.fixed) and claim.life.start <= claim.life.end)
    owners = {claim.inst.attrs["callee"] if claim.is_call else claim.inst: claim for claim in placed}
    spans = sorted((claim.end - claim.size, claim.end) for claim in owners.values())
    return any(start < end for (_, end), (start, _) in pairwise(spans))


def _forever() -> LiveRange:
    return LiveRange(-inf, inf)


def _claims(function: Function, target: Target) -> Iterator[_Claim]:
    for inst in function.walk():
        action = action_of(inst)
        if action in _ALLOCATIONS:
            type = inst.result.type
            if not isinstance(type, t.Tile | t.MultiTile):
                raise inst.error(f"{inst.name} must give a tile")
            tile = type.tile if isinstance(type, t.MultiTile) else type
            space = _MX_SCALES if is_mx_scale(tile) else _space(inst, tile.space, target)
            size = _align(allocated_bytes(type, target), space)
            if isinstance(type, t.Tile) and type.space == "scaling" and space is not _MX_SCALES and size > space.usable:
                size = _align(type.cols * type.element.size, space)  # the fixpipe reads only its first row
            address = constant_of(inst.get("addr"))
            if "addr" not in inst.roles:
                yield _Claim(inst, space, size, _forever())
            elif isinstance(address, int):
                yield _Claim(inst, space, size, _forever(), int(address), fixed=True)
        elif action == "reserve_buffer":
            space = _space(inst, str(inst.attrs["location"]), target)
            size, base = _align(inst.attrs.get("size", 0), space), inst.attrs.get("base", -1)
            fixed = not inst.attrs.get("auto") and base >= 0
            yield _Claim(inst, space, size, _forever(), int(base) if fixed else None, fixed)


def _space(inst: Inst, name: str, target: Target) -> Space:
    if name not in target.spaces:
        raise inst.error(f"{inst.result} cannot be placed in '{name}', which is not a local buffer")
    return target.spaces[name]


def _align(size: int, space: Space) -> int:
    return round_up(size, space.alignment)


def _lay_end_to_end(claims: Sequence[_Claim]) -> bool:
    top = max((claim.end for claim in claims if claim.fixed), default=0)
    top = _align(top, claims[0].space)
    loose = [claim for claim in claims if not claim.fixed]
    for claim in loose:
        claim.address = top
        top += claim.size
    return not loose or top <= claims[0].space.usable


def _reuse(claims: Sequence[_Claim]) -> bool:
    """Tries ever tighter ways of packing them."""
    by_start = sorted(claims, key=lambda claim: claim.life.start)
    neighbours: dict[_Claim, list[_Claim]] = {claim: [] for claim in claims}
    for claim, alive in _sweep(by_start):
        if sum(other.size for other in alive if not other.fixed and not claim.may_replace(other)) > claim.space.usable:
            return False
        for other in alive:
            neighbours[claim].append(other)
            neighbours[other].append(claim)
    # The claims that never end go first, or they would cut the buffer in pieces.
    by_start.sort(key=lambda claim: claim.life.end < inf)
    by_size = sorted(by_start, key=lambda claim: -claim.size)
    by_length = sorted(by_size, key=lambda claim: claim.life.start - claim.life.end)
    return _pack(by_start, neighbours, rotate=True) or any(
        _pack(order, neighbours, in_place=in_place)
        for in_place in (False, True)
        for order in (by_size, by_start, by_length)
    )


def _sweep(by_start: Sequence[_Claim]) -> Iterator[tuple[_Claim, list[_Claim]]]:
    """Each claim that is ever used, with the earlier ones that are alive when it starts."""
    alive: list[_Claim] = []
    for claim in by_start:
        if claim.life.start <= claim.life.end:
            alive = [other for other in alive if other.life.end >= claim.life.start]
            yield claim, alive
            alive.append(claim)


def _pack(
    order: Sequence[_Claim], neighbours: dict[_Claim, list[_Claim]], rotate: bool = False, in_place: bool = False
) -> bool:
    loose = [claim for claim in order if not claim.fixed]
    for claim in loose:
        claim.address = None
    cursor = 0
    for claim in loose:
        placed = [(other.address, other) for other in neighbours[claim] if other.address is not None]
        taken = sorted((address, address + other.size) for address, other in placed)
        claim.address = _first_gap(claim, taken, cursor)
        if claim.address is None and cursor:
            claim.address = _first_gap(claim, taken, 0)
        if in_place:
            twins = [(at, other) for at, other in placed if claim.may_replace(other) or other.may_replace(claim)]
            for address, _ in twins:
                rest = sorted(
                    (at, at + other.size) for at, other in placed if at != address or (at, other) not in twins
                )
                if _first_gap(claim, rest, address) == address:
                    claim.address = address
        if claim.address is None:
            return False
        if rotate:
            cursor = claim.address + claim.size
    return True


def _first_gap(claim: _Claim, taken: Sequence[tuple[int, int]], address: int) -> int | None:
    for start, end in taken:
        if address + claim.size <= start:
            break
        address = max(address, _align(end, claim.space))
    return address if address + claim.size <= claim.space.usable else None


def _overflow(function: Function, claims: Sequence[_Claim]) -> InputError:
    """Blames the first tile that does not fit beside those that are alive with it."""
    space = claims[0].space
    worst = [max(claims, key=lambda claim: claim.size)]
    for claim, alive in _sweep(sorted(claims, key=lambda claim: claim.life.start)):
        if sum(other.size for other in worst) > space.usable:
            break
        worst = max(worst, [*alive, claim], key=lambda group: sum(other.size for other in group))
    totals = list(accumulate(claim.size for claim in worst))
    blamed = next((claim for claim, total in zip(worst, totals, strict=True) if total > space.usable), worst[-1])
    names = [f"{claim.name} ({claim.size})" for claim in sorted(worst, key=lambda claim: -claim.size)[:_NAMED]]
    if len(worst) > _NAMED:
        names.append(f"{len(worst) - _NAMED} more")
    gaps = "" if totals[-1] > space.usable else ", but no gap is left that is large enough"
    return blamed.inst.error(
        f"{blamed.name} does not fit in {space.label}: @{function.symbol} needs {totals[-1]} of its {space.usable} "
        f"bytes at once{gaps}: {', '.join(names)}"
    )


def _write_addresses(function: Function, claims: Sequence[_Claim]) -> None:
    constants: dict[int, Inst] = {}
    for claim in claims:
        inst, address = claim.inst, claim.address
        assert address is not None
        if not claim.is_tile:
            inst.attrs |= {"auto": False, "base": Number(address)}
            continue
        if address not in constants:
            attrs, results = {"value": Number(address, t.I64)}, {f"addr{address}": t.I64}
            constants[address] = Inst.build("arith.constant", None, attrs, results, at=function)
        inst.set("addr", constants[address].result)
    function.body.insts[:0] = [constants[address] for address in sorted(constants)]
