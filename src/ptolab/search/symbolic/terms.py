"""Formulas over unknown integers and floats.

A constant is a plain number, and a truth value is 0 or 1. Sums are kept in a normal form, and each term has bounds, so
many questions are settled without the solver. What an operation means comes from `ops/arithmetic.py`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from hashlib import blake2b
from operator import attrgetter
from typing import Any, Literal, NamedTuple, TypeAlias

from ptolab.ir import types as t
from ptolab.ops.arithmetic import INTEGER, function_of, limits, wrap

Expr: TypeAlias = Any  # a `Term`, an int or a float
_MAX_PRODUCTS = 16  # a product of longer sums is not multiplied out


class Term:
    """`free` holds the variables and loads in it, and `sources` the inputs on which its value depends."""

    __slots__ = ("args", "data", "depth", "free", "high", "key", "low", "op", "sources")

    def __init__(self, op: str, args: tuple[Expr, ...], low: float, high: float, data: Any = None) -> None:
        self.op, self.args, self.low, self.high, self.data = op, args, low, high, data
        self.depth: int = 1
        self.free: frozenset[Term] = frozenset()
        self.sources: frozenset[Variable] = frozenset()
        keys: list[object] = []
        for arg in args:
            if isinstance(arg, Term):
                keys.append(arg.key)
                self.depth = max(self.depth, arg.depth + 1)
                self.free = self.free | arg.free if self.free else arg.free
                self.sources = self.sources | arg.sources if self.sources else arg.sources
            else:
                keys.append((arg,))
        self.key: int = int.from_bytes(blake2b(repr((op, data, keys)).encode(), digest_size=12).digest())

    def __hash__(self) -> int:
        return self.key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self.key == other.key

    def __repr__(self) -> str:
        return f"{self.op}{self.data or ''}{list(self.args)}"


# The search chooses the first three. A buffer's `contents` is the value of each element that is not set singly.
# `computed` stands for all that tile ops and stores produce, and `opaque` for a value that the model does not follow.
Role = Literal["argument", "contents", "blocks", "block", "lane", "computed", "counter", "opaque"]


class Variable(Term):
    __slots__ = ("name", "number", "role", "type")

    def __init__(
        self,
        role: Role,
        name: str,
        number: int,
        type: t.Scalar = t.INDEX,
        bounds: tuple[float, float] | None = None,
        depends_on: Iterable[Expr] = (),
    ) -> None:
        """`number` is the position of a parameter. Counters and opaque values are numbered as they are met."""
        low, high = bounds or ((-math.inf, math.inf) if type.is_float else limits(type))
        super().__init__("variable", (), low, high, (role, name, number, low, high))
        self.role, self.name, self.number, self.type = role, name, number, type
        self.free = frozenset([self])
        self.sources = sources(depends_on) if self.is_local else frozenset([self])

    @property
    def is_local(self) -> bool:
        """Whether it can differ from one execution of an op to the next, on one core."""
        return self.role in ("counter", "opaque")

    def twin(self) -> Variable:
        """The same variable in a second execution."""
        return Variable(self.role, f"{self.name}'", self.number, self.type, (self.low, self.high), [self])

    def __repr__(self) -> str:
        return self.name


COMPUTED = Variable("computed", "computed data", 0)


class Formula(NamedTuple):
    """An operation on floats."""

    smt: str
    operand: t.Scalar
    result: t.Scalar
    function: Callable[..., Any]

    def __repr__(self) -> str:
        return f"{self.smt} {self.operand}"


def is_constant(x: Expr) -> bool:
    return not isinstance(x, Term)


def type_of(term: Term) -> t.Scalar:
    """That of a float, or of an integer that is an input. Other integers are unbounded."""
    if isinstance(term, Variable):
        return term.type
    type: t.Scalar = term.data.type if term.op == "load" else term.data.result if term.op == "formula" else t.INDEX
    return type


def bounds(x: Expr) -> tuple[float, float]:
    return (x.low, x.high) if isinstance(x, Term) else (x, x)


def free(terms: Iterable[Expr]) -> frozenset[Term]:
    return frozenset().union(*(x.free for x in terms if isinstance(x, Term)))


def sources(terms: Iterable[Expr]) -> frozenset[Variable]:
    return frozenset().union(*(x.sources for x in terms if isinstance(x, Term)))


def ordered(terms: Iterable[Any]) -> list[Any]:
    """Distinct terms, in an order that is the same in every process."""
    return sorted(set(terms), key=attrgetter("key"))


def subterms(terms: Iterable[Expr]) -> Iterator[Term]:
    seen: set[Term] = set()
    pending = list(terms)[::-1]
    while pending:
        if isinstance(term := pending.pop(), Term) and term not in seen:
            seen.add(term)
            pending += term.args
            yield term


def _node(op: str, args: tuple[Expr, ...], low: float, high: float, data: Any = None) -> Expr:
    return int(low) if low == high else Term(op, args, low, high, data)


# Sums and products


def linear(x: Expr) -> tuple[int, dict[Term, int]]:
    """Its constant, and the factor of each other part."""
    if not isinstance(x, Term):
        return x, {}
    return (x.data[0], dict(zip(x.args, x.data[1:], strict=True))) if x.op == "sum" else (0, {x: 1})


def _sum(constant: int, factors: Mapping[Term, int]) -> Expr:
    parts = ordered(part for part, factor in factors.items() if factor)
    if not parts:
        return constant
    if not constant and len(parts) == 1 and factors[parts[0]] == 1:
        return parts[0]
    low: float = constant
    high: float = constant
    weights = [factors[part] for part in parts]
    for part, weight in zip(parts, weights, strict=True):
        low += weight * (part.low if weight > 0 else part.high)
        high += weight * (part.high if weight > 0 else part.low)
    return _node("sum", tuple(parts), low, high, (constant, *weights))


def weighted(pairs: Iterable[tuple[Expr, int]]) -> Expr:
    total = 0
    factors: dict[Term, int] = {}
    for x, weight in pairs:
        if not isinstance(x, Term):
            total += x * weight
        elif x.op == "sum":
            total += x.data[0] * weight
            for part, factor in zip(x.args, x.data[1:], strict=True):
                factors[part] = factors.get(part, 0) + factor * weight
        else:
            factors[x] = factors.get(x, 0) + weight
    return _sum(total, factors) if factors else total


def add(*terms: Expr) -> Expr:
    return weighted((x, 1) for x in terms)


def sub(a: Expr, b: Expr) -> Expr:
    return weighted([(a, 1), (b, -1)])


def mul(a: Expr, b: Expr) -> Expr:
    if is_constant(a) or is_constant(b):
        return weighted([(b, a) if is_constant(a) else (a, b)])
    for factor, other in ((a, b), (b, a)):
        if switch := _as_switch(factor):
            test, step, base = switch
            return weighted([(_times_test(test, other), step), (other, base)])
    (ours, our_parts), (theirs, their_parts) = linear(a), linear(b)
    if len(our_parts) * len(their_parts) > _MAX_PRODUCTS:
        return _product(a, b)
    crossed = [(_product(x, y), m * n) for x, m in our_parts.items() for y, n in their_parts.items()]
    return weighted([(a, theirs), (b, ours), (-ours * theirs, 1), *crossed])


def _as_switch(x: Expr) -> tuple[Term, int, int] | None:
    """A test, a step and a base such that `x == test * step + base`. The base is 0 if it can be."""
    constant, parts = linear(x)
    if len(parts) != 1:
        return None
    ((part, factor),) = parts.items()
    if part.op not in TESTS:
        return None
    return (negated(part), constant, 0) if constant == -factor else (part, factor, constant)


def _times_test(test: Term, x: Term) -> Expr:
    """A product of unknowns is hard for the solver, and a conjunction or a choice is not."""
    if switch := _as_switch(x):
        other, step, base = switch
        return weighted([(all_of([test, other]), step), (test, base)])
    return choice(test, x, 0)


def _product(a: Term, b: Term) -> Expr:
    if a.op in TESTS or b.op in TESTS:
        return _times_test(a, b) if a.op in TESTS else _times_test(b, a)
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return _node("mul", (a, b) if a.key < b.key else (b, a), min(corners), max(corners))


def floordiv(a: Expr, b: Expr) -> Expr:
    if not is_constant(b) or b <= 0:
        return integer("floordiv", a, b)
    constant, parts = linear(a)
    whole = _sum(constant // b, {part: factor // b for part, factor in parts.items() if factor % b == 0})
    rest = sub(a, mul(whole, b))
    low, high = bounds(rest)
    return add(whole, _node("floordiv", (rest, b), low // b, high // b))


def ceildiv(a: Expr, b: Expr) -> Expr:
    return floordiv(add(a, b, -1), b) if bounds(b)[0] > 0 else integer("ceildiv", a, b)


def mod(a: Expr, modulus: int) -> Expr:
    """From 0 to `modulus - 1`, whatever the sign of `a`."""
    if switch := _as_switch(a):
        test, step, base = switch
        return weighted([(test, (step + base) % modulus - base % modulus), (base % modulus, 1)])
    constant, parts = linear(a)
    kept = [(part, factor) for part, factor in parts.items() if factor % modulus]
    inner = [(x.args[0] if x.op == "mod" and x.args[1] % modulus == 0 else x, factor) for x, factor in kept]
    rest = weighted([(constant % modulus, 1), *inner])
    if inner != kept:
        return mod(rest, modulus)
    low, high = bounds(rest)
    if low // modulus == high // modulus:
        return sub(rest, int(low // modulus) * modulus)
    return _node("mod", (rest, modulus), 0, modulus - 1)


def wrapped(a: Expr, type: t.Scalar) -> Expr:
    if is_constant(a):
        return wrap(a, type)
    low, high = limits(type)
    return a if low <= a.low and a.high <= high else add(mod(sub(a, low), high - low + 1), low)


def minimum(a: Expr, b: Expr) -> Expr:
    return _extreme("min", min, a, b)


def maximum(a: Expr, b: Expr) -> Expr:
    return _extreme("max", max, a, b)


def _extreme(op: str, pick: Callable[..., float], a: Expr, b: Expr) -> Expr:
    low, high = bounds(sub(a, b))
    if low >= 0 or high <= 0:
        return a if (low >= 0) == (op == "max") else b
    return _node(op, (a, b), *map(pick, bounds(a), bounds(b)))


def integer(op: str, a: Expr, b: Expr = 0) -> Expr:
    """An operation of `ops.arithmetic.INTEGER`, before its result is wrapped. Division by zero gives 0."""
    operation = INTEGER[op]
    if operation.divides and b == 0:
        return 0
    if is_constant(a) and is_constant(b):
        return function_of(operation.python)(a, b)
    simple = _simplified(op, a, b)
    if simple is not None:
        return simple
    bound = operation.bound(*(int(max(map(abs, bounds(x)))) for x in ((a,) if op == "abs" else (a, b))))
    if op in ("and", "or", "xor"):  # the formula gives the low 64 bits, which the caller wraps
        return mod(_node(op, (a, b), 0, (1 << 64) - 1), 1 << 64)
    natural = op == "abs" or (operation.keeps_sign and min(bounds(a)[0], bounds(b)[0]) >= 0)
    return _node(op, (a, b), 0 if natural else -bound, bound)


_DIRECT: Mapping[str, Callable[..., Expr]] = {
    "add": add,
    "sub": sub,
    "mul": mul,
    "min": minimum,
    "max": maximum,
}


def _simplified(op: str, a: Expr, b: Expr) -> Expr | None:
    if op in ("cast", "bitcast", "neg"):
        return sub(0, a) if op == "neg" else a
    if op in _DIRECT:
        return _DIRECT[op](a, b)
    if op in ("and", "or", "xor") and all(0 <= bounds(x)[0] <= bounds(x)[1] <= 1 for x in (a, b)):
        return {"and": all_of, "or": any_of}[op]([a, b]) if op != "xor" else differs(a, b)
    if op in ("and", "or", "xor") and is_constant(a):
        a, b = b, a
    if not is_constant(b) or b < 0:
        return None
    natural = bounds(a)[0] >= 0
    if op in ("shl", "shr"):
        return (mul if op == "shl" else floordiv)(a, 1 << (b & 127))
    if op == "floordiv" or (op == "div" and natural):
        return floordiv(a, b)
    if op == "ceildiv":
        return ceildiv(a, b)
    if op == "rem" and natural:
        return mod(a, b)
    if op == "and" and (b + 1).bit_count() == 1:
        return mod(a, b + 1)
    if op in ("and", "or", "xor") and b.bit_count() <= 4:
        shared = weighted((mod(floordiv(a, 1 << n), 2), 1 << n) for n in range(b.bit_length()) if b >> n & 1)
        return shared if op == "and" else weighted([(a, 1), (b, 1), (shared, -1 if op == "or" else -2)])
    return None


# Truth values

TESTS = ("at_most_0", "is_0", "is_not_0", "all", "any")


def at_most(a: Expr, b: Expr) -> Expr:
    difference = sub(a, b)
    low, high = bounds(difference)
    return int(high <= 0) if high <= 0 or low > 0 else Term("at_most_0", (difference,), 0, 1)


def less(a: Expr, b: Expr) -> Expr:
    return at_most(add(a, 1), b)


def equals(a: Expr, b: Expr) -> Expr:
    return negated(differs(a, b))


def differs(a: Expr, b: Expr) -> Expr:
    difference = sub(a, b)
    low, high = bounds(difference)
    if low == high or not low <= 0 <= high:
        return int(low != 0)
    constant, parts = linear(difference)
    (part, factor), *others = parts.items()
    if not others and part.op in TESTS:
        return 1 if constant and constant + factor else negated(part) if constant else part
    return Term("is_not_0", (difference if factor > 0 else sub(0, difference),), 0, 1)


def compare(relation: str, a: Expr, b: Expr) -> Expr:
    if relation in ("gt", "ge"):
        a, b = b, a
    return {"eq": equals, "ne": differs, "lt": less, "gt": less, "le": at_most, "ge": at_most}[relation](a, b)


def within(x: Expr, low: Expr, high: Expr) -> Expr:
    return all_of([at_most(low, x), at_most(x, high)])


def negated(x: Expr) -> Expr:
    if is_constant(x):
        return int(not x)
    if x.op == "at_most_0":
        return less(0, x.args[0])
    if x.op in ("all", "any"):
        return (any_of if x.op == "all" else all_of)(map(negated, x.args))
    if x.op in ("is_0", "is_not_0"):
        return Term("is_0" if x.op == "is_not_0" else "is_not_0", x.args, 0, 1)
    return Term("is_0", (x,), 0, 1)


def all_of(tests: Iterable[Expr]) -> Expr:
    return _connected("all", 1, tests)


def any_of(tests: Iterable[Expr]) -> Expr:
    return _connected("any", 0, tests)


def _connected(op: str, neutral: int, tests: Iterable[Expr]) -> Expr:
    parts: list[Term] = []
    for test in tests:
        if isinstance(test, Term):
            parts += test.args if test.op == op else [test]
        elif bool(test) != neutral:
            return 1 - neutral
    parts = ordered(parts)
    return Term(op, tuple(parts), 0, 1) if parts[1:] else parts[0] if parts else neutral


def implies(premise: Expr, conclusion: Expr) -> Expr:
    return any_of([negated(premise), conclusion])


def choice(test: Expr, a: Expr, b: Expr) -> Expr:
    """Between two integers."""
    if is_constant(test) or a == b:
        return b if test == 0 else a
    return _node("choice", (test, a, b), min(bounds(a)[0], bounds(b)[0]), max(bounds(a)[1], bounds(b)[1]))


# Memory and floats


def load(contents: Variable, index: Expr, version: Expr = 0) -> Term:
    """An element of a buffer. If the kernel can change the buffer, each read has a `version` of its own."""
    term = Term("load", (index, version), contents.low, contents.high, contents)
    term.free |= {term}
    term.sources |= {contents}
    return term


def applied(formula: Formula, *operands: Expr) -> Expr:
    if all(map(is_constant, operands)):
        return formula.function(*operands)
    low, high = (-math.inf, math.inf) if formula.result.is_float else limits(formula.result)
    return Term("formula", operands, low, high, formula)


# Substitution


def substitute(x: Expr, values: Mapping[Any, Expr], read: Callable[..., Expr] = load) -> Expr:
    """Replaces variables. `read` takes the place of `load`."""
    done: dict[Term, Expr] = dict(values)

    def visit(term: Expr) -> Expr:
        if not isinstance(term, Term) or (read is load and term.free.isdisjoint(values)):
            return term
        if term not in done:
            args = [visit(arg) for arg in term.args]
            done[term] = read(term.data, *args) if term.op == "load" else _rebuilt(term, args)
        return done[term]

    return visit(x)


def _rebuilt(term: Term, args: list[Expr]) -> Expr:
    match term.op:
        case "variable":
            return term
        case "sum":
            return weighted(zip([1, *args], term.data, strict=True))
        case "formula":
            return applied(term.data, *args)
        case "at_most_0" | "is_0" | "is_not_0":
            return {"at_most_0": at_most, "is_0": equals, "is_not_0": differs}[term.op](args[0], 0)
        case "all" | "any":
            return (all_of if term.op == "all" else any_of)(args)
        case "choice":
            return choice(*args)
        case "mod":
            return mod(*args)
    return integer(term.op, *args)
