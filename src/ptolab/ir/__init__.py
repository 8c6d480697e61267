"""PTO's IR: types, values and instructions, and their text form. The ops' own syntax is handed in by the caller."""

from ptolab.ir.attributes import UNIT, Attribute, Enum, Number, Symbol
from ptolab.ir.nodes import Block, Function, Inst, Module, Region, Value
from ptolab.ir.parser import parse
from ptolab.ir.printer import to_text
from ptolab.ir.syntax import Slot, Syntax

__all__ = [
    "UNIT",
    "Attribute",
    "Block",
    "Enum",
    "Function",
    "Inst",
    "Module",
    "Number",
    "Region",
    "Slot",
    "Symbol",
    "Syntax",
    "Value",
    "parse",
    "to_text",
]
