"""What can be told about a function's integers: each is a constant plus multiples of unknowns, which have bounds."""

from __future__ import annotations

from collections.abc import Hashable
from functools import lru_cache
from math import inf
from typing import NamedTuple

from ptolab.ir import Function, Inst, Value
from ptolab.ir import types as t
from ptolab.ops import OPS, Op
from ptolab.ops.arithmetic import fold, wrap
from ptolab.ops.scalar import is_unsigned

_MAX_TERMS = 8  # a longer sum becomes one unknown, so that a step takes constant time
_MAX_FACTOR = 1 << 62  # past this, the machine's integers wrap
_FOLLOWED = frozenset(("add", "sub", "mul", "cast", "min", "max", "div", "floordiv", "rem", "and"))


class Unknown:
    """An integer from `low` to `high`. It may change in each iteration of the `depth` outermost loops around it."""

    __slots__ = ("depth", "high", "low", "remainder_of")

    def __init__(self, depth: int, low: float = -inf, high: float = inf) -> None:
        self.depth = depth
        self.low = low
        self.high = high
        self.remainder_of: tuple[Affine, int] | None = None


Terms = frozenset[tuple[Unknown, int]]  # each unknown with its factor


class Affine(NamedTuple):
    constant: int
    terms: Terms = frozenset()

    @classmethod
    def unknown(cls, depth: int, low: float = -inf, high: float = inf) -> Affine:
        return cls(0, frozenset([(Unknown(depth, low, high), 1)]))

    @property
    def known(self) -> int | None:
        return None if self.terms else self.constant

    @property
    def depth(self) -> int:
        return max((unknown.depth for unknown, _ in self.terms), default=0)

    def plus(self, other: Affine, times: int = 1) -> Affine:
        constant = self.constant + other.constant * times
        if not other.terms:
            return Affine(constant, self.terms)
        factors = dict(self.terms)
        for unknown, factor in other.terms:
            factors[unknown] = factors.get(unknown, 0) + factor * times
        return Affine(constant, frozenset(term for term in factors.items() if term[1]))

    def bounds(self) -> tuple[float, float]:
        low: float = self.constant
        high = low
        for unknown, factor in self.terms:
            low += factor * (unknown.low if factor > 0 else unknown.high)
            high += factor * (unknown.high if factor > 0 else unknown.low)
        return low, high


ZERO = Affine(0)


class LoopBounds(NamedTuple):
    depth: int  # of its body
    counter: Unknown | None  # rises from one iteration to the next
    fewest: float  # iterations
    most: float


def distance(earlier: Affine, later: Affine, loop: LoopBounds | None) -> tuple[float, float]:
    """Bounds on `later - earlier`. If there is a loop, `later` is worked out in some later iteration of it."""
    low, high = _distance_of_terms(earlier.terms, later.terms, loop)
    return low + later.constant - earlier.constant, high + later.constant - earlier.constant


@lru_cache(maxsize=1024)  # the accesses of an unrolled loop differ only in their constants
def _distance_of_terms(earlier: Terms, later: Terms, loop: LoopBounds | None) -> tuple[float, float]:
    difference = Affine(0, later).plus(Affine(0, earlier), -1)
    if loop is None:
        return difference.bounds()
    for unknown, factor in later:
        if unknown is loop.counter:
            difference = difference.plus(Affine.unknown(0, 1, loop.most - 1), factor)
        elif unknown.depth >= loop.depth:
            change = Affine(0, frozenset([(Unknown(0, unknown.low, unknown.high), 1), (unknown, -1)]))
            difference = difference.plus(change, factor)
    return difference.bounds()


def differ_as_remainders(one: Affine, other: Affine) -> bool:
    """Whether they are `x % n` and `(x + c) % n`, for a c that is no multiple of n."""
    if one.constant != other.constant or len(one.terms) != 1 or len(other.terms) != 1:
        return False
    ((first, factor),), ((second, other_factor),) = one.terms, other.terms
    if factor != other_factor or first.remainder_of is None or second.remainder_of is None:
        return False
    (x, n), (y, m) = first.remainder_of, second.remainder_of
    return n == m and x.terms == y.terms and (x.constant - y.constant) % n != 0


class Integers:
    """The integers of one function, and the trip counts of its loops."""

    def __init__(self, function: Function) -> None:
        self.loops: dict[Inst, LoopBounds] = {}
        self._values: dict[Value, Affine] = {}
        self._pure: dict[Hashable, Affine] = {}  # one op on the same operands gives the same unknown
        self._visit(function, 0)

    def __getitem__(self, value: Value) -> Affine:
        if value not in self._values:
            self._values[value] = Affine.unknown(0)
        return self._values[value]

    def _visit(self, owner: Inst, depth: int) -> None:
        for block in owner.blocks:
            for value in block.args:
                if value not in self._values:
                    counts = value.name.startswith("__pypto_spmd_")  # block numbers and counts
                    self._values[value] = Affine.unknown(depth, 0 if counts else -inf)
            for inst in block.insts:
                if inst.name == "scf.for":
                    self._enter(inst, depth + 1)
                elif inst.name == "scf.while":
                    self.loops[inst] = LoopBounds(depth + 1, None, 0, inf)
                if inst.regions:
                    self._visit(inst, depth + 1 if inst in self.loops else depth)
                for value in inst.results:
                    if isinstance(value.type, t.Scalar) and not value.type.is_float:
                        self._values[value] = self._evaluate(inst, value.type, depth)

    def _enter(self, loop: Inst, depth: int) -> None:
        lower, step = self[loop["lower"]], self[loop["step"]].known
        shortest, longest = self[loop["upper"]].plus(lower, -1).bounds()
        if step is None or step <= 0:
            step, fewest, most = 1, float(shortest > 0), longest  # the counter may then rise by more than 1
        else:
            fewest, most = (span if abs(span) == inf else -(-span // step) for span in (shortest, longest))
        counter = Unknown(depth, 0, max(most - 1, 0))
        self.loops[loop] = LoopBounds(depth, counter, fewest, most)
        self._values[loop.body.args[0]] = lower.plus(Affine(0, frozenset([(counter, step)])))

    def _evaluate(self, inst: Inst, type: t.Scalar, depth: int) -> Affine:
        op = OPS.get(inst.name)
        action = op.action if op else ""
        if action == "constant" and isinstance(inst.attrs["value"], int):
            return Affine(wrap(int(inst.attrs["value"]), type))
        if action == "reserve_buffer" and inst.attrs.get("base", -1) >= 0:
            return Affine(int(inst.attrs["base"]))
        if action == "launch_value":
            return self._pure.setdefault(inst.name, Affine.unknown(0, 0))
        if op is None or action != "scalar" or not all(value in self._values for value in inst.operands):
            return Affine.unknown(depth)
        operands = [self._values[value] for value in inst.operands]
        if not any(operand.terms for operand in operands):
            folded = fold(op, inst, [operand.constant for operand in operands])
            return Affine.unknown(depth) if folded is None else Affine(folded)
        if op.compute not in _FOLLOWED or type.bits < 32:
            return Affine.unknown(depth)
        exact = _exact(op, inst, operands[0], operands[-1])
        if exact is not None and _is_small(exact):
            return exact
        key = inst.name, is_unsigned(op, inst), type, *operands
        if key not in self._pure:
            self._pure[key] = _bounded(op, inst, operands[0], operands[-1])
        return self._pure[key]


def _is_small(value: Affine) -> bool:
    factors = (value.constant, *(factor for _, factor in value.terms))
    return len(value.terms) <= _MAX_TERMS and max(map(abs, factors)) < _MAX_FACTOR


def _exact(op: Op, inst: Inst, a: Affine, b: Affine) -> Affine | None:
    match op.compute:
        case "add" | "sub":
            return a.plus(b, 1 if op.compute == "add" else -1)
        case "mul" if not (a.terms and b.terms):
            return ZERO.plus(b, a.constant) if b.terms else ZERO.plus(a, b.constant)
    if is_unsigned(op, inst) and min(a.bounds()[0], b.bounds()[0]) < 0:
        return None
    match op.compute:
        case "cast":
            source = inst.operands[0].type
            return a if isinstance(source, t.Scalar) and not source.is_float and source.bits >= 32 else None
        case "min" | "max":
            low, high = a.plus(b, -1).bounds()
            if low >= 0 or high <= 0:
                return a if (low >= 0) == (op.compute == "max") else b
        case "div" | "floordiv" | "rem" if not b.terms and b.constant > 0 and a.bounds()[0] >= 0:
            if all(factor % b.constant == 0 for _, factor in a.terms):
                quotient, remainder = divmod(a.constant, b.constant)
                terms = frozenset((unknown, factor // b.constant) for unknown, factor in a.terms)
                return Affine(remainder) if op.compute == "rem" else Affine(quotient, terms)
    return None


def _bounded(op: Op, inst: Inst, a: Affine, b: Affine) -> Affine:
    """A new unknown, with what bounds the operands give it."""
    result = Unknown(max(a.depth, b.depth))
    (low, high), (other_low, other_high) = a.bounds(), b.bounds()
    natural = low >= 0 and other_low >= 0
    if op.compute in ("min", "max") and (natural or not is_unsigned(op, inst)):
        pick = min if op.compute == "min" else max
        result.low, result.high = pick(low, other_low), pick(high, other_high)
    elif op.compute == "rem" and natural:
        result.low, result.high = 0, other_high - 1
        if b.known:
            result.remainder_of = a, b.constant
    elif op.compute == "and" and natural:
        result.low, result.high = 0, other_high
        if b.known and (b.constant + 1).bit_count() == 1:  # a mask of the low bits
            result.remainder_of = a, b.constant + 1
    elif op.compute in ("div", "floordiv") and natural:
        result.low, result.high = 0, high // other_low if high < inf and other_low else high
    elif natural and op.compute in ("add", "mul"):
        result.low = 0
    return Affine(0, frozenset([(result, 1)]))
