"""The scalar unit's accesses to single elements. The address comes with each issue, in a local buffer too."""

from __future__ import annotations

from ptolab.ir import types as t
from ptolab.numerics.formats import dtype_of
from ptolab.steps.builder import CommandBuilder, ViewExtents
from ptolab.steps.tiles import layout_of
from ptolab.trace import LocalAccess
from ptolab.trace.access import AccessShape
from ptolab.trace.commands import ScalarAccess
from ptolab.traits import Trait


def build_global_access(b: CommandBuilder, view: ViewExtents) -> int:
    """Values are coherent here. Whether a cache line could be stale is for the checker to say."""
    b.check_rules()
    pattern = AccessShape(dtype_of(view.element), (), ())
    b.access_gm(
        "ptr", view, pattern, b.op.by_role["ptr"].effect, cached=Trait.UNCACHED not in b.op.traits, shape=(1, 1)
    )
    return b.finish(ScalarAccess(*b.common()))


def build_local_access(b: CommandBuilder, role: str) -> int:
    """`role` is a tile, or a pointer into a local buffer."""
    b.check_rules()
    value, effect = b.inst[role], b.op.by_role[role].effect
    assert isinstance(value.type, t.Tile | t.Pointer)
    if value.type.space != "vec":
        b.refuse("invalid", "the scalar unit reaches only UB and global memory")
    element = b.storage.slice(layout_of(t.Tile("vec", 1, 1, value.type.element, (1, 1)), 0), (0, 0, 1, 1))
    reads, writes = effect.reads, effect.writes
    b.local.append(
        LocalAccess(repr(value), role, "vec", element.footprint, reads, writes, (1, 1), tile=element, based=True)
    )
    return b.finish(ScalarAccess(*b.common()))
