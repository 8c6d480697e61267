"""Which functions of a module are meant to be launched."""

from __future__ import annotations

from ptolab.ir import Function, Module
from ptolab.ops.functions import ENTRY_MARKS, callee_name, declared_kind


def candidates(module: Module) -> list[tuple[str, ...]]:
    """Each is one function, or a cube and a vector function that work together."""
    attrs = {function: merged for function, merged in module.functions() if function.defined}
    called = {
        callee_name(inst)
        for function in attrs
        for inst in function.walk()
        if inst.name == "func.call" and inst.attrs["callee"] != function.symbol
    }
    roots = [function for function in attrs if function.symbol not in called]
    marked = [function for function in roots if any(mark in function.attrs for mark in ENTRY_MARKS)]
    public = [function for function in roots if function.attrs.get("sym_visibility") != "private"]
    chosen = marked or public or roots
    cubes, vectors = ([f for f in roots if declared_kind(attrs[f]) == kind] for kind in ("cube", "vector"))
    pairs = [(cube, vector) for cube in cubes for vector in vectors if _names(cube, vector) or _names(vector, cube)]
    if not pairs and len(cubes) == len(vectors) == 1:
        pairs = [(cubes[0], vectors[0])]
    paired = {function for pair in pairs for function in pair}
    together = [(cube.symbol, vector.symbol) for cube, vector in pairs if cube in chosen or vector in chosen]
    return [*together, *((function.symbol,) for function in chosen if function not in paired)]


def _names(function: Function, peer: Function) -> bool:
    return any(inst.attrs.get("peer_func") == peer.symbol for inst in function.walk())
