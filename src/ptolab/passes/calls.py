"""The call graph of a module."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ptolab.ir import Function, Inst, Module


def callee_of(call: Inst, symbols: Mapping[str, Function]) -> Function:
    return symbols[str(call.attrs["callee"]).rpartition("::")[2]]


def callees_first(module: Module) -> Iterator[Function]:
    """The functions that have a body, each after those that it calls, as far as recursion allows."""
    symbols = module.symbols()
    seen: set[Function] = set()
    stack = [(function, False) for function, _ in module.functions()][::-1]
    while stack:
        function, ready = stack.pop()
        if ready:
            yield function
        elif function.defined and function not in seen:
            seen.add(function)
            stack.append((function, True))
            stack += [(callee_of(inst, symbols), False) for inst in function.walk() if inst.name == "func.call"]
