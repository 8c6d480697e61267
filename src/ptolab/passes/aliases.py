"""Which values may stand for the same memory, whatever path the program takes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ptolab.ir import Function, Inst, Value
from ptolab.ir import types as t
from ptolab.ops import OPS

MEMORY = (t.Tile, t.MultiTile, t.View, t.Pointer)

# The actions whose result lies in the memory of their first operand.
_DERIVING = frozenset(
    (
        "addptr",
        "castptr",
        "make_tensor_view",
        "partition_view",
        "multi_tile_get",
        "subview",
        "retype",
        "tile_buf_addr",
        "copy_tile_descriptor",
    )
)


def parent(value: Value) -> Value | None:
    """The value that this one is a window on, or another view of."""
    maker = value.maker
    op = OPS.get(maker.name) if maker else None
    if maker is None or op is None:
        return None
    if op.action in _DERIVING or op.rebinds or op.compute == "cast":
        source = maker[op.operands[0].role]
        return source if isinstance(source.type, MEMORY) else None
    return None


class Aliases:
    """A root is a value with no parent. Roots that meet in a select, a branch or a loop form one group."""

    def __init__(self, function: Function) -> None:
        self.joins: set[Value] = set()  # the values that are one of several others
        self.rebound: dict[Value, list[Inst]] = {}  # the ops that change a root's address or valid shape in place
        self._roots: dict[Value, Value] = {}
        self._groups: dict[Value, list[Value]] = {}
        flows: list[tuple[Value, Value]] = []
        to_integer = from_integer = False
        for inst in function.walk():
            op = OPS.get(inst.name)
            if inst.name == "func.call" and inst.results:
                to_integer |= _has_global(inst.operands)
                from_integer |= _has_global(inst.results)
            elif op and (op.action == "castptr" or op.compute == "cast"):
                takes, gives = _has_global(inst.operands), _has_global(inst.results)
                to_integer |= takes and not gives
                from_integer |= gives and not takes
            if op is None or op.compute == "select":
                flows += (flow for flow in _flows(inst) if isinstance(flow[0].type, MEMORY))
            elif op.rebinds:
                self.rebound.setdefault(self.root(inst[op.rebinds]), []).append(inst)
        # A pointer may then come from any other, by way of an integer or a call.
        self.launders_pointers = to_integer and from_integer
        for join, source in flows:
            self.joins.add(join)
            self._unite(join, self.root(source))
        self._rebound_groups = set(map(self.leader, self.rebound))

    def root(self, value: Value) -> Value:
        path = []
        while value not in self._roots and (above := parent(value)):
            path.append(value)
            value = above
        root = self._roots.setdefault(value, value)
        for step in path:
            self._roots[step] = root
        return root

    def group(self, value: Value) -> list[Value]:
        """The roots, joins included, in the value's group."""
        root = self.root(value)
        return self._groups.get(root) or [root]

    def leader(self, value: Value) -> Value:
        """The root that stands for the value's group."""
        return self.group(value)[0]

    def is_rebound(self, value: Value) -> bool:
        """Whether some op may change its address or its valid shape in place."""
        return self.leader(value) in self._rebound_groups

    def _unite(self, one: Value, other: Value) -> None:
        small, large = sorted((self.group(one), self.group(other)), key=len)
        if small[0] is not large[0]:
            large += small
            self._groups |= dict.fromkeys([large[0], *small], large)


def _has_global(values: Iterable[Value]) -> bool:
    types = (value.type for value in values)
    return any(isinstance(type, t.View) or (isinstance(type, t.Pointer) and type.space == "gm") for type in types)


def _flows(inst: Inst) -> Iterator[tuple[Value, Value]]:
    """Pairs of a join and a value that may arrive in it."""
    if inst.name == "func.call":
        yield from ((r, v) for r in inst.results for v in inst.operands if isinstance(v.type, type(r.type)))
    elif inst.name in OPS:
        yield from ((inst.result, inst[role]) for role in ("lhs", "rhs"))
    for role, target in zip(("values", "else_values"), inst.targets, strict=False):
        yield from zip(target.args, inst.all(role), strict=True)
    if not inst.name.startswith("scf.") or not inst.regions:
        return
    carried = inst.body.args[1:] if inst.name == "scf.for" else inst.body.args
    arrivals = [(carried, inst.all("inits"))]
    for last in (block.insts[-1] for block in inst.blocks if block.insts):
        if last.name == "scf.condition":
            arrivals += [(inst.results, last.all("values")), (inst.regions[1][0].args, last.all("values"))]
        elif last.name == "scf.yield":
            arrivals.append((carried or inst.results, last.operands))
    if inst.name == "scf.for":
        arrivals.append((inst.results, carried))
    for joins, sources in arrivals:
        yield from zip(joins, sources, strict=False)
