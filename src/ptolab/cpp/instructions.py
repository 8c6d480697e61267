"""Lifts one call of pto-isa's library to the op of its row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ptolab.cpp.builder import CannotLift, LiftedBuilder
from ptolab.cpp.enums import CPP_ENUMS, ir_case
from ptolab.cpp.library_calls import Attributes, RoleArguments, as_library_means
from ptolab.cpp.operands import (
    HANDLE,
    CallArgument,
    EnumArgument,
    NumberArgument,
    TileArgument,
    argument_names,
    declared,
    static,
)
from ptolab.cpp.signatures import CallParameter, Overload, overloads
from ptolab.ir import Attribute, Enum, Value
from ptolab.ir import types as t
from ptolab.ir.attributes import Number
from ptolab.ir.nodes import constant_of
from ptolab.ops import Effect, Op
from ptolab.ops.enums import ENUMS
from ptolab.ops.library_only import RELAYOUTS
from ptolab.target import Target

# The enumerations that stand for no attribute of the same cases.
_SPECIAL_ENUMS: dict[str, Callable[[str], Attributes]] = {
    "GatherAxis": lambda case: {"axis": case.removeprefix("GATHER_").lower()},
    "ScatterAxis": lambda case: {"axis": case.removeprefix("SCATTER_").lower()},
    "HistByte": lambda case: {"byte": Number(int(case[-1]))},
    "MxQuantAlg": lambda case: {
        "quantScaleAlg": Enum("nv" if case.startswith("Nv") else "ocp"),
        "quant_type": Enum("MXFP8" if "Fp8" in case else "MXFP4_E2M1"),
    },
    # The operands tell these, or they change no value.
    **{name: lambda case: {} for name in ("TFillPadMode", "PadValue", "GatherExec")},
}


class LibraryCall(NamedTuple):
    name: str
    template: Sequence[NumberArgument]
    arguments: Sequence[CallArgument]
    enums: Sequence[EnumArgument]


def for_each_value(b: LiftedBuilder, value: Value, cases: Sequence[int], lift: Callable[[int], None]) -> None:
    """For what the IR has as an attribute, and C++ may choose at run time."""
    number = constant_of(value)
    if number is not None or not cases:
        if number not in cases:
            raise CannotLift("an argument has a value that this call does not take", "invalid")
        lift(int(number or 0))
        return
    taken, others = b.conditional(b.compare(value, "eq", cases[0]))
    for block, rest in ((taken, partial(lift, cases[0])), (others, partial(for_each_value, b, value, cases[1:], lift))):
        with b.arm(block):
            try:
                rest()
            except CannotLift as error:
                b.halt(error)


class InstructionLifter:
    def __init__(self, b: LiftedBuilder, target: Target) -> None:
        self.b = b
        self.target = target

    def lift(self, call: LibraryCall) -> Value | None:
        """Gives the op's result, if it has one."""
        for index, (enum, value) in enumerate(call.enums):
            if constant_of(value) is None:
                cases = list(dict.fromkeys(CPP_ENUMS[enum].values.values()))
                for_each_value(self.b, value, cases, partial(self._lift_case, call, index))
                return None
        types = [argument.type for argument in call.arguments]
        has_conv_tile = any(isinstance(type, t.ConvTile) for type in types)
        if has_conv_tile and call.name == "TMOV":
            call = call._replace(name="TEXTRACT")  # from the start of the weights
        if has_conv_tile and call.name == "TTRANS":
            self._relayout(call)
            return None
        if any(enum == "TFillPadMode" and CPP_ENUMS[enum].case(static(v, enum)) == "InPlace" for enum, v in call.enums):
            call = call._replace(name="TFILLPAD_INPLACE")
        for overload in overloads().get(call.name, ()):
            if len(call.template) <= len(overload.template) and (parameters := overload.match(types)) is not None:
                if has_conv_tile and overload.op.action not in ("tload", "move", "img2col", "set_img2col"):
                    raise CannotLift(f"{call.name} of a ConvTile is not modelled")
                return self._add(call, overload, parameters)
        raise CannotLift(f"this form of {call.name}, with {len(types)} operands, is not modelled")

    def _relayout(self, call: LibraryCall) -> None:
        """The op takes its tiles as runs of elements, and their layouts as attributes."""
        roles, attrs = dict[str, TileArgument](), Attributes()
        for role, tile in zip(("dst", "src", "tmp"), call.arguments, strict=False):
            if not isinstance(tile, TileArgument):
                raise CannotLift("this form of TTRANS is not modelled")
            if isinstance(type := tile.type, t.ConvTile):
                attrs |= {f"{role}Layout": type.layout, f"{role}Dims": list(type.dims)}
                tile = TileArgument(t.Tile(type.space, 1, type.count, type.element, (1, type.count)), tile.address)
            roles[role] = tile
        if (attrs.get("srcLayout"), attrs.get("dstLayout")) not in RELAYOUTS or "tmp" not in roles:
            raise CannotLift("TTRANS between these two layouts is not modelled")
        names = argument_names(self.b, call.name, len(roles))
        operands = {
            role: tile.declare(self.b, name or role) for (role, tile), name in zip(roles.items(), names, strict=True)
        }
        self.b.add("ptolab.trelayout", operands, **attrs)

    def _lift_case(self, call: LibraryCall, index: int, number: int) -> None:
        enums = list(call.enums)
        enums[index] = enums[index]._replace(value=self.b.constant(number))
        self.lift(call._replace(enums=enums))

    def _add(self, call: LibraryCall, overload: Overload, parameters: Sequence[CallParameter]) -> Value | None:
        b, op = self.b, overload.op
        attrs = self._attributes(call, overload)
        texts = argument_names(b, call.name.rpartition("::")[2], len(parameters))
        roles, names = RoleArguments(), dict[str, list[str]]()
        for parameter, argument, text in zip(parameters, call.arguments, texts, strict=True):
            if parameter.sigil == "@" and isinstance(argument, NumberArgument):
                attrs[parameter.name] = _attribute(op, parameter.name, argument)
            else:
                roles.setdefault(parameter.name, []).append(argument)
                names.setdefault(parameter.name, []).append(text)
        for parameter in overload.parameters:
            if parameter.default is not None:
                roles.setdefault(parameter.name, [NumberArgument(t.I64, b.constant(parameter.default))])
        as_library_means(b, op, self.target, roles, attrs)
        operands: dict[str, list[Value]] = {operand.role: [] for operand in op.operands}
        for role, arguments in roles.items():
            for argument, text in zip(arguments, names.get(role) or names.get("dst") or [""], strict=False):
                if isinstance(argument, NumberArgument):
                    operands[role].append(argument.converted(b, _scalar_type(overload, role, roles)))
                    continue
                is_scratch = op.by_role[role].effect is Effect.SCRATCH
                if isinstance(argument, TileArgument) and argument.is_unassigned and not is_scratch:
                    message = f"{call.name} uses {text or f'its {role}'} before TASSIGN has given it an address"
                    raise CannotLift(message, "invalid")
                operands[role].append(declared(b, argument, text or role))
        inst = b.add(op.name, operands, **attrs)
        for message in op.malformed(inst):
            b.block.insts.pop()
            raise CannotLift(message, "invalid")
        if not op.syntax.results:
            return None
        if op.action == "async_transfer":
            b.result(inst, HANDLE)
            return None
        return b.result(inst, _element(inst["src"]) if "src" in inst.roles else t.I1)

    def _attributes(self, call: LibraryCall, overload: Overload) -> Attributes:
        op, attrs = overload.op, Attributes()
        for parameter, argument in zip(overload.template, call.template, strict=False):
            if parameter.sigil == "@":
                attrs[parameter.name] = _attribute(op, parameter.name, argument)
        for enum, value in call.enums:
            case = CPP_ENUMS[enum].case(static(value, enum)) or "?"
            matches = ((name, ir_case(attr.enum, enum, case)) for name, attr in op.attrs.items() if attr.enum)
            if found := {name: ENUMS[op.attrs[name].enum](known) for name, known in matches if known}:
                attrs |= found
            elif enum.endswith("Algorithm"):  # the library takes the enumeration of any op for any other
                attrs["precisionType"] = Enum(case.lower())
            elif enum in _SPECIAL_ENUMS and case != "Hif4":
                attrs |= _SPECIAL_ENUMS[enum](case)
            else:
                raise CannotLift(f"{call.name} with {enum}::{case} is not modelled")
        return attrs


def _element(value: Value) -> t.Scalar:
    assert isinstance(value.type, t.Tile | t.View)
    return value.type.element


def _attribute(op: Op, name: str, argument: NumberArgument) -> Attribute:
    number, attr = static(argument.value, f"the {name} of this call"), op.attrs[name]
    if attr.enum:
        return ENUMS[attr.enum](ENUMS[attr.enum].cases[bool(number)])
    return bool(number) if isinstance(attr.default, bool) else Number(number)


def _scalar_type(overload: Overload, role: str, roles: RoleArguments) -> t.Scalar:
    written = next(parameter.element for parameter in overload.parameters if parameter.name == role)
    if written or overload.op.by_role[role].is_integer:
        return written or t.I32
    sources = (argument for name in ("src", "src0", "src1", "dst") for argument in roles.get(name, ()))
    return next(argument.type.element for argument in sources if isinstance(argument, TileArgument))
