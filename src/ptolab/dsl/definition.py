"""A Python function as a kernel: its parameters, and tracing it to an IR function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ptolab.diagnostics import InputError
from ptolab.dsl.parameters import Constant, Kind, const_expr, ir_type, kind_of, received
from ptolab.dsl.places import Place, Places, misuse, user_frame
from ptolab.dsl.rewrite import rewritten
from ptolab.dsl.trace import FunctionTrace, Unit, describe
from ptolab.host import relaxed_gc
from ptolab.ir import UNIT, Function, Module, Value
from ptolab.ir import types as t
from ptolab.ops.enums import ENUMS
from ptolab.ops.functions import INSERT_SYNC_MARK, is_section, only_kind, syncs_itself

Kinds = tuple[Kind, ...]


class Definition:
    def __init__(self, function: Callable[..., Any], name: str | None, core: str | None, branches: bool) -> None:
        if (
            not inspect.isfunction(function)
            or inspect.isgeneratorfunction(function)
            or inspect.iscoroutinefunction(function)
        ):
            raise misuse(f"a kernel is a plain function, not {describe(function)}")
        self.name = name or function.__name__.strip("<>")
        self.core = core
        self.code = function.__code__
        self.body = rewritten(function, branches)
        self.signature = inspect.signature(function, eval_str=True, locals=user_frame().f_locals)
        self.annotations: dict[str, object] = {}
        for parameter in self.signature.parameters.values():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise self.error(f"a kernel names each of its parameters, so it cannot take `{parameter}`")
            constant = parameter.kind is parameter.KEYWORD_ONLY
            self.annotations[parameter.name] = const_expr if constant else parameter.annotation

    def place(self, places: Places) -> Place:
        """Its `def`, which comes after its decorators."""
        source, start, *_ = places.line(self.code.co_filename, self.code.co_firstlineno)
        at = source.locate(max(start, source.text.find(f"def {self.code.co_name}", start)))
        return places.line(self.code.co_filename, at.line, at.column - 1)

    def error(self, message: str) -> InputError:
        return InputError(message, self.place(Places()).location)

    def bind(self, args: Sequence[Any], named: Mapping[str, Any], partial: bool) -> dict[str, Any]:
        """Every parameter's argument. If `partial`, an array or a number may be missing, and is then None."""
        try:
            bound = (self.signature.bind_partial if partial else self.signature.bind)(*args, **named)
        except TypeError as error:
            raise misuse(f"{self.name}({', '.join(self.annotations)}): {error}") from None
        bound.apply_defaults()
        for name, annotation in self.annotations.items():
            if annotation is const_expr and name not in bound.arguments:
                raise misuse(f"{self.name} needs a value for the constant `{name}`")
        return {name: bound.arguments.get(name) for name in self.annotations}

    def kinds(self, arguments: Mapping[str, Any]) -> Kinds:
        return tuple(kind_of(name, self.annotations[name], argument) for name, argument in arguments.items())

    @relaxed_gc()
    def trace(self, unit: Unit, kinds: Kinds, entry: bool) -> Function:
        """Adds it to the unit, unless it is there already."""
        if (self, kinds) in unit.functions:
            return unit.functions[self, kinds]
        place, named = self.place(unit.places), dict(zip(self.annotations, kinds, strict=True))
        values = {name: Value(name, ir_type(kind)) for name, kind in named.items() if not isinstance(kind, Constant)}
        taken = [other.symbol for other in unit.functions.values()]
        attrs: dict[str, Any] = {"sym_name": f"{self.name}_{len(taken)}" if self.name in taken else self.name}
        attrs["function_type"] = t.Signature(tuple(value.type for value in values.values()), ())
        if entry:
            attrs["pto.entry"] = UNIT
        function = unit.functions[self, kinds] = Function("func.func", [], (), attrs, place.source, place.offset)
        trace = FunctionTrace(unit, place, self.core)

        def body() -> None:
            given = {n: k.value if isinstance(k, Constant) else received(k, values[n]) for n, k in named.items()}
            for inst in trace.root.block.insts:  # the views of the parameters belong to the `def`, not to the caller
                inst.source, inst.offset, inst.loc, _ = place
                inst.result.name = f"{inst.operands[0].name}_view"
            trace.unnamed.clear()
            bound = inspect.BoundArguments(self.signature, given)
            if self.body(*bound.args, **bound.kwargs) is not None:
                raise self.error("a kernel returns nothing; store its results into an argument")

        trace.root.block.args = [*values.values()]
        function.regions = [[trace.run(body)]]
        if core := self.core or _only_core(function):  # ptoas cannot always tell
            attrs["pto.kernel_kind"] = ENUMS["kernel_kind"](core)
        return function


def _only_core(function: Function) -> str | None:
    insts = list(function.walk())
    return None if any(is_section(inst) or inst.name == "func.call" for inst in insts) else only_kind(insts)


def module_of(unit: Unit, insert_sync: bool) -> Module:
    functions = [*unit.functions.values()]
    attrs: dict[str, Any] = {"pto.target_arch": unit.target.name}
    if insert_sync and not all(map(syncs_itself, functions)):
        attrs[INSERT_SYNC_MARK] = UNIT
    return Module.around(functions, attrs)
