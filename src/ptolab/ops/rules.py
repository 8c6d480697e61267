"""The words in which a row says what a target can do.

A rule yields one message for each fault. The caller puts the op's name in front, so a message starts with the operand:
"dst %t must be in vec, not mat". Rules run in order and the first message ends the check, so a rule may rely on those
before it.

`roles` is a list of roles in one string. A role that is absent, or that holds no tile where the rule is about tiles, is
passed over, so optional operands need no guard. Rules compare what the types declare, except for those built on
`OpView.known_valid`, which see the real valid shapes when they are applied in a run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache

from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.ir.nodes import constant_of
from ptolab.ir.types import dims as dims
from ptolab.ops.definition import OpView, Rule

Test = Callable[[OpView], object]

BLOCK_BYTES = 32  # the unit in which local buffers are addressed
AXES = ("rows", "columns")

# Element types. `i8` takes either sign, `si8` takes signed and signless, `ui8` takes unsigned.
FLOATS = "f16 f32"
INTS = "i8 i16 i32"
FP8 = "f8E4M3FN f8E5M2"
FP4 = "f4E2M1x2 f4E1M2x2"
LOW_PRECISION = f"{FP8} {FP4} hif8 f8E8M0"

# name: the `blayout` and `slayout` that it allows; None allows any
LAYOUTS = {
    "row_major": ("row_major", None),
    "col_major": ("col_major", None),
    "ND": ("row_major", "none_box"),
    "DN": ("col_major", "none_box"),
    "NZ": ("col_major", "row_major"),
    "ZN": ("row_major", "col_major"),
    "ZZ": ("row_major", "row_major"),
    "NN": ("col_major", "col_major"),
}
_LAYOUT_NAMES = {layout: name for name, layout in LAYOUTS.items()}


@cache
def _element_names(names: str) -> frozenset[str]:
    """A signless integer type stands for both signs, and a signed one also for the signless."""
    allowed = set(names.split())
    for name in names.split():
        if name.startswith("i"):
            allowed.update((f"s{name}", f"u{name}"))
        elif name.startswith("si"):
            allowed.add(name.removeprefix("s"))
    return frozenset(allowed)


def is_one_of(element: t.Scalar, names: str) -> bool:
    return element.name in _element_names(names)


def has_layout(tile: t.Tile, names: str) -> bool:
    allowed = (LAYOUTS[name] for name in names.split())
    return any(tile.blayout == outer and inner in (None, tile.slayout) for outer, inner in allowed)


def layout_name(tile: t.Tile) -> str:
    """ND, NZ and so on."""
    return _LAYOUT_NAMES[tile.blayout, tile.slayout]


def either(choices: Sequence[object]) -> str:
    """`a, b or c`"""
    words = [str(choice) for choice in choices]
    return " or ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def named(use: OpView, role: str) -> str:
    """An operand as messages name it: `dst %t`."""
    return f"{role} {use.inst[role]}"


def arch(use: OpView) -> str:
    return "A5" if use.target.is_a5 else "A2/A3"


def folder(use: OpView) -> str:
    """Where pto-isa keeps the target's headers, below `npu`."""
    return "a5" if use.target.is_a5 else "a2a3"


def differ(first: t.Shape, second: t.Shape) -> bool:
    """Whether two shapes are known to be different."""
    return first != second and any(
        a != b and a is not None and b is not None for a, b in zip(first, second, strict=True)
    )


def round_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def operands(use: OpView, roles: Sequence[str]) -> list[tuple[str, Value]]:
    return [(role, value) for role, value in zip(use.inst.roles, use.inst.operands, strict=True) if role in roles]


def tiles(use: OpView, roles: Sequence[str]) -> list[tuple[str, Value, t.Tile]]:
    return [(role, value, value.type) for role, value in operands(use, roles) if isinstance(value.type, t.Tile)]


def views(use: OpView, roles: Sequence[str]) -> list[tuple[str, Value, t.View]]:
    return [(role, value, value.type) for role, value in operands(use, roles) if isinstance(value.type, t.View)]


def constant(use: OpView, role: str | Value) -> int | None:
    """An integer operand's value, if it is there and the text gives it."""
    value = constant_of(role if isinstance(role, Value) else use.inst.get(role))
    return int(value) if isinstance(value, int) else None


# Putting rules together


class Conditional:
    """Rules that hold only if the test passes."""

    def __init__(self, test: Test, rules: Sequence[Rule]) -> None:
        self.test = test
        self.rules = rules

    def __call__(self, use: OpView) -> Iterator[str]:
        if self.test(use):
            for rule in self.rules:
                yield from rule(use)


def when(test: Test | str, *rules: Rule) -> Rule:
    """Rules that hold only if the test passes or, given a role, if that operand is present."""
    return Conditional((lambda use: test in use) if isinstance(test, str) else test, rules)


def ptoas_only(*rules: Rule) -> Rule:
    """Rules of ptoas that pto-isa does not have, and that a kernel written in C++ therefore need not keep."""
    return when(lambda use: not use.inst.source.is_cpp, *rules)


def on_a5(*rules: Rule) -> Rule:
    return when(lambda use: use.target.is_a5, *rules)


def on_a3(*rules: Rule) -> Rule:
    """Rules for A2 and A3."""
    return when(lambda use: not use.target.is_a5, *rules)


def require(test: Test, message: str) -> Rule:
    def rule(use: OpView) -> Iterator[str]:
        if not test(use):
            yield message

    return rule


only_a5 = require(lambda use: use.target.is_a5, "this exists only on A5")
only_a3 = require(lambda use: not use.target.is_a5, "this exists only on A2/A3")


def attr_in(name: str, choices: Sequence[object]) -> Rule:
    def rule(use: OpView) -> Iterator[str]:
        if use.attr(name) not in choices:
            yield f"{name} must be {either(choices)}, not {use.attr(name)}"

    return rule


# Results


def gives(wanted: Callable[[OpView], t.Type]) -> Rule:
    def rule(use: OpView) -> Iterator[str]:
        if use.inst.result.type != wanted(use):
            yield f"the result must be {wanted(use)}, not {use.inst.result.type}"

    return rule


def gives_a(*kinds: type[t.Type]) -> Rule:
    def rule(use: OpView) -> Iterator[str]:
        if not isinstance(use.inst.result.type, kinds):
            yield f"the result cannot be {use.inst.result.type}"

    return rule


# Element types


def elements(roles: str, both: str = "", *, a3: str = "", a5: str = "") -> Rule:
    """The element type (of a tile, view, pointer or scalar) is one of `both`, or of those that the target adds."""
    wanted = roles.split()
    allowed = {False: f"{both} {a3}", True: f"{both} {a5}"}

    def rule(use: OpView) -> Iterator[str]:
        names = allowed[use.target.is_a5]
        for role, value in operands(use, wanted):
            if not is_one_of(use.element(value), names):
                where = f" on {arch(use)}" if a3 or a5 else ""
                yield f"{role} {value} must hold {either(names.split())}{where}, not {use.element(value)}"

    return rule


def _alike(roles: str, what: str, read: Callable[[t.Tile], t.Shape]) -> Rule:
    wanted = roles.split()

    def rule(use: OpView) -> Iterator[str]:
        found = tiles(use, wanted)
        for role, value, tile in found[1:]:
            first_role, first, first_tile = found[0]
            if differ(read(first_tile), read(tile)):
                yield (
                    f"{first_role} {first} and {role} {value} must have the same {what}, "
                    f"not {dims(read(first_tile))} and {dims(read(tile))}"
                )

    return rule


def same_element(roles: str) -> Rule:
    wanted = roles.split()

    def rule(use: OpView) -> Iterator[str]:
        found = operands(use, wanted)
        for role, value in found[1:]:
            first_role, first = found[0]
            if use.element(value) != use.element(first):
                yield (
                    f"{first_role} {first} and {role} {value} must have the same element type, "
                    f"not {use.element(first)} and {use.element(value)}"
                )

    return rule


# Places and layouts


def in_space(roles: str, spaces: str = "vec") -> Rule:
    wanted, allowed = roles.split(), spaces.split()

    def rule(use: OpView) -> Iterator[str]:
        for role, value, tile in tiles(use, wanted):
            if tile.space not in allowed:
                yield f"{role} {value} must be in {either(allowed)}, not {tile.space}"

    return rule


def layout(roles: str, names: str = "row_major") -> Rule:
    """The tile has one of these entries of `LAYOUTS`."""
    wanted = roles.split()

    def spelled(name: str) -> str:
        outer, inner = LAYOUTS[name]
        return f"{name} (blayout={outer}, slayout={inner})" if inner else name

    def rule(use: OpView) -> Iterator[str]:
        for role, value, tile in tiles(use, wanted):
            if not has_layout(tile, names):
                choices = either([spelled(name) for name in names.split()])
                yield f"{role} {value} must be {choices}, but has blayout={tile.blayout}, slayout={tile.slayout}"

    return rule


def _first_view(tile: Value) -> Value:
    """The tile from which this one is derived without moving its start."""
    while (maker := tile.maker) and maker.name in ("pto.treshape", "pto.bitcast", "pto.subview"):
        if any(constant_of(offset) != 0 for offset in maker.all("offsets")):
            break
        tile = maker.get("src") or maker["source"]
    return tile


def distinct(roles: str) -> Rule:
    """The tiles share no bytes: they are different values and, where their addresses are known, lie apart."""
    wanted = roles.split()

    def rule(use: OpView) -> Iterator[str]:
        found = tiles(use, wanted)
        for index, (role, value, tile) in enumerate(found):
            for other_role, other, other_tile in found[:index]:
                same = _first_view(value) is _first_view(other)
                start, other_start = use.address(value), use.address(other)
                placed = start is not None and other_start is not None and tile.space == other_tile.space
                if same or (placed and -tile.size < (start or 0) - (other_start or 0) < other_tile.size):
                    yield f"{other_role} {other} and {role} {value} must not share memory"

    return rule


# Shapes


def same_shape(roles: str) -> Rule:
    return _alike(roles, "shape", lambda tile: tile.shape)


def same_valid(roles: str, axis: int | None = None) -> Rule:
    """The declared valid shapes agree, on one axis or on both. A `?` agrees with anything."""
    if axis is None:
        return _alike(roles, "valid shape", lambda tile: tile.valid)
    return _alike(roles, f"number of valid {AXES[axis]}", lambda tile: (tile.valid[axis],))


def covers(roles: str, other: str = "dst") -> Rule:
    """The valid region of each tile is at least that of `other`."""
    wanted = roles.split()

    def rule(use: OpView) -> Iterator[str]:
        needed = use.known_valid(other)
        for role, value, _ in tiles(use, wanted):
            have = use.known_valid(value)
            if any(a is not None and b is not None and a < b for a, b in zip(have, needed, strict=True)):
                yield f"{role} {value} is valid over {dims(have)}, less than the {dims(needed)} of {named(use, other)}"

    return rule


def valid_extent(role: str, axis: int, *choices: int) -> Rule:
    """The declared number of valid rows (axis 0) or columns (axis 1) is one of these, or `?`."""

    def rule(use: OpView) -> Iterator[str]:
        for _, value, tile in tiles(use, (role,)):
            if tile.valid[axis] not in (None, *choices):
                yield f"{role} {value} must have {either(choices)} valid {AXES[axis]}, not {tile.valid[axis]}"

    return rule


def holds_bytes(role: str, needed: int | Callable[[OpView], int]) -> Rule:
    """A scratch tile, if it is given, is large enough."""

    def rule(use: OpView) -> Iterator[str]:
        for _, value, tile in tiles(use, (role,)):
            count = needed if isinstance(needed, int) else needed(use)
            if tile.size < count:
                yield f"{role} {value} must hold at least {count} bytes, but holds {tile.size}"

    return rule
