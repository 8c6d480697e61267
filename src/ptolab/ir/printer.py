"""Writes a module as text that both this parser and ptoas read."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from ptolab.ir import syntax as s
from ptolab.ir.attributes import Attribute, Symbol, quote, spell
from ptolab.ir.nodes import Block, Function, Inst, Module, Region, Value
from ptolab.ir.types import INDEX, Signature, Type

_STRUCTURAL = ("sym_name", "sym_visibility", "function_type", "callee")


def to_text(inst: Inst, syntaxes: Mapping[str, s.Syntax]) -> str:
    """Values keep their names; one that would clash with another in scope gets a suffix."""
    return Printer(syntaxes).statement(inst)


class Printer:
    def __init__(self, syntaxes: Mapping[str, s.Syntax]) -> None:
        self.syntaxes = syntaxes
        self.names: dict[Value, str] = {}
        self.taken: dict[str, int] = {}  # the names in scope, oldest first, each with the last suffix tried
        self.spellings: dict[Type, str] = {}
        self.indent = ""

    def claim(self, wish: str) -> str:
        name = stem = re.sub(r"[^\w.$-]", "_", wish, flags=re.ASCII) or "v"
        if stem[0].isdigit() and not stem.isdigit():
            name = stem = "v" + stem
        while name in self.taken:
            self.taken[stem] += 1
            name = f"{'v' if stem.isdigit() else ''}{stem}_{self.taken[stem]}"
        self.taken[name] = 0
        return "%" + name

    def define(self, value: Value) -> str:
        self.names[value] = self.claim(value.name)
        return self.names[value]

    def use(self, values: Iterable[Value]) -> str:
        return ", ".join([self.names.get(value) or repr(value) for value in values])

    def types(self, values: Iterable[Value]) -> str:
        cache = self.spellings
        return ", ".join([cache.get(v.type) or cache.setdefault(v.type, str(v.type)) for v in values])

    def typed(self, values: Sequence[Value]) -> str:
        return f"{self.use(values)} : {self.types(values)}" if values else ""

    def parameters(self, block: Block) -> str:
        return ", ".join(f"{self.define(value)}: {value.type}" for value in block.args)

    def statement(self, inst: Inst) -> str:
        known = len(self.taken)
        text = self.custom(inst) if inst.name in self.syntaxes else self.control(inst)
        self.forget(known)
        if inst.results:
            stem, grouped, _ = inst.result.name.partition("#")
            if grouped and all(value.name == f"{stem}#{index}" for index, value in enumerate(inst.results)):
                name = self.claim(stem)
                self.names |= {value: f"{name}#{index}" for index, value in enumerate(inst.results)}
                text = f"{name}:{len(inst.results)} = {text}"
            else:
                text = f"{', '.join(map(self.define, inst.results))} = {text}"
        return f"{self.indent}{text.rstrip()}{f' {inst.loc}' if inst.loc else ''}\n"

    def forget(self, known: int) -> None:
        while len(self.taken) > known:
            self.taken.popitem()

    def region(self, region: Region, label_entry: bool = False) -> str:
        outer, known = self.indent, len(self.taken)
        self.indent += "  "
        lines = ["{\n"]
        for index, block in enumerate(region):
            if index or (label_entry and block.args):
                lines.append(f"{outer}^{block.label}{f'({self.parameters(block)})' if block.args else ''}:\n")
            lines += map(self.statement, block.insts)
        self.indent = outer
        self.forget(known)
        return "".join(lines) + outer + "}"

    def custom(self, inst: Inst) -> str:
        syntax = self.syntaxes[inst.name]
        form, placed = _form_for(syntax, frozenset(inst.roles), frozenset(inst.attrs), bool(inst.results))
        if form is None:
            return self.generic(inst, syntax.slots)
        rest = {name: value for name, value in inst.attrs.items() if name not in placed}
        unprinted = {role: inst.roles.count(role) for role in inst.roles} if form.clauses else {}
        parts, untyped = [], list[Value]()
        for step, what, piece in form.steps:
            if step == s.LITERAL:
                pass
            elif s.OPERAND <= step <= s.OPERANDS:
                values = inst.all(what.role)
                untyped += values
                piece = self.use(values)
            elif step in (s.TYPES, s.TYPE_OF):
                piece, untyped = self.types(untyped if step == s.TYPES else [inst[what]]), []
            elif step == s.TYPES_OF:
                piece = self.types(inst.all(what))
            elif step == s.ATTRIBUTE:
                piece = spell(inst.attrs[what], typed=what == "value")
            elif step == s.RESULTS:
                piece = self.types(inst.results)
            elif step == s.REGION:
                piece = self.region(inst.regions[0], label_entry=True)
            elif step == s.CLAUSE:
                piece = self.clauses(inst, what, untyped, unprinted, rest)
            elif step == s.DICTIONARY and what:
                piece = _dictionary({n: inst.attrs[n] for n in what if n in inst.attrs}, typed=piece[0] == "{")
            elif step == s.DICTIONARY:
                piece, rest = _dictionary(rest), {}
            parts.append(piece)
        text = "".join(parts).lstrip()
        return f"{inst.name}{'' if text[:1] in '([' else ' '}{text}{_dictionary(rest)}"

    def clauses(
        self, inst: Inst, clause: s.Form, untyped: list[Value], unprinted: dict[str, int], rest: dict[str, Attribute]
    ) -> str:
        """A clause, as often as it applies. It takes its operands from `unprinted`, and its attributes from `rest`."""
        flags = {what[0] or what[1]: what for step, what, _ in clause.steps if step == s.FLAG}
        if not clause.positional <= rest.keys():
            return ""
        if any(key not in rest or (name and rest[key] != word) for key, (name, word) in flags.items()):
            return ""
        typed = [inst.roles.count(what) for step, what, _ in clause.steps if step == s.TYPE_OF]
        counts = [unprinted.get(role, 0) for role in clause.roles] + typed
        count = min(counts, default=1 if flags or clause.positional else 0)
        parts = []
        for index in range(count):
            for step, what, piece in clause.steps:
                if step == s.OPERAND:
                    untyped.append(inst.all(what.role)[index])
                    piece = self.use(untyped[-1:])
                elif step == s.TYPE_OF:
                    piece = self.types([inst.all(what)[index]])
                elif step == s.ATTRIBUTE:
                    piece = str(rest[what])
                elif step == s.FLAG:
                    piece = what[1]
                parts.append(piece)
        if count:
            for role in clause.roles:
                unprinted[role] -= count
            for name in (*flags, *clause.positional):
                del rest[name]
        return "".join(parts)

    def generic(self, inst: Inst, slots: Sequence[s.Slot] = ()) -> str:
        operands, attrs = inst.operands, spell(inst.attrs)[1:-1]
        if slots:
            operands = [value for slot in slots for value in inst.all(slot.role)]
            counts = ", ".join(str(inst.roles.count(slot.role)) for slot in slots)
            attrs += f"{', ' if attrs else ''}operandSegmentSizes = array<i32: {counts}>"
        text = f"{quote(inst.name)}({self.use(operands)})"
        if inst.targets:
            text += f" [{', '.join('^' + block.label for block in inst.targets)}]"
        if inst.regions:
            text += f" ({', '.join(self.region(region, label_entry=True) for region in inst.regions)})"
        signature = Signature(tuple(v.type for v in operands), tuple(v.type for v in inst.results))
        return f"{text}{f' {{{attrs}}}' if attrs else ''} : {signature}"

    def control(self, inst: Inst) -> str:
        attrs = _dictionary({name: value for name, value in inst.attrs.items() if name not in _STRUCTURAL})
        keyed = f" attributes{attrs}" if attrs else ""
        outputs = f" -> ({self.types(inst.results)})" if inst.results else ""
        signature = Signature(tuple(v.type for v in inst.operands), tuple(v.type for v in inst.results))
        if isinstance(inst, Module):
            name = f" {spell(Symbol(inst.attrs['sym_name']))}" if "sym_name" in inst.attrs else ""
            return f"module{name}{keyed} {self.region(inst.regions[0])}"
        if isinstance(inst, Function):
            return self.function(inst, keyed)
        match inst.name:
            case "func.call":
                return f"func.call {spell(inst.attrs['callee'])}({self.use(inst.operands)}){attrs} : {signature}"
            case "func.return" | "scf.yield":
                return f"{inst.name.removeprefix('func.')} {self.typed(inst.operands)}"
            case "scf.condition":
                return f"scf.condition({self.use(inst.all('condition'))}) {self.typed(inst.all('values'))}"
            case "scf.for":
                index, *carried = inst.body.args
                lower, upper, step = (self.use([inst[role]]) for role in ("lower", "upper", "step"))
                text = f"scf.for {self.define(index)} = {lower} to {upper} step {step}"
                text += f" iter_args({self.bindings(carried, inst)}){outputs}" if carried else ""
                text += "" if index.type == INDEX else f" : {index.type}"
                return f"{text} {self.region(inst.regions[0])}{attrs}"
            case "scf.if":
                regions = " else ".join(self.region(region) for region in inst.regions if region)
                return f"scf.if {self.use(inst.operands)}{outputs} {regions}{attrs}"
            case "scf.while":
                known = len(self.taken)
                text = f"scf.while ({self.bindings(inst.body.args, inst)}) : {signature} {self.region(inst.regions[0])}"
                self.forget(known)
                return f"{text} do {self.region(inst.regions[1], label_entry=True)}{keyed}"
            case "scf.execute_region":
                return f"scf.execute_region{outputs} {self.region(inst.regions[0])}{attrs}"
            case "cf.br" | "cf.cond_br":
                passed = (inst.all(role) for role in ("values", "else_values"))
                jumps = (
                    f"^{b.label}{f'({self.typed(v)})' if v else ''}" for b, v in zip(inst.targets, passed, strict=False)
                )
                return f"{inst.name} {', '.join([*(self.use([c]) for c in inst.all('condition')), *jumps])}"
        return self.generic(inst)

    def bindings(self, carried: Sequence[Value], inst: Inst) -> str:
        pairs = zip(carried, inst.all("inits"), strict=True)
        return ", ".join(f"{self.define(value)} = {self.use([init])}" for value, init in pairs)

    def function(self, function: Function, attrs: str) -> str:
        visibility = function.attrs.get("sym_visibility")
        inputs, _, outputs = str(function.signature).rpartition(" -> ")
        if function.defined:
            inputs = f"({self.parameters(function.body)})"
        text = f"func.func {f'{visibility} ' if visibility else ''}{spell(Symbol(function.symbol))}{inputs}"
        text += f"{f' -> {outputs}' if function.signature.outputs else ''}{attrs}"
        return f"{text} {self.region(function.regions[0])}" if function.defined else text


@lru_cache(maxsize=4096)
def _form_for(
    syntax: s.Syntax, roles: frozenset[str], attrs: frozenset[str], has_results: bool
) -> tuple[s.Form | None, frozenset[str]]:
    """The first form that has a place for each operand and asks for nothing else, and the attributes that it places."""
    lists = {slot.role for slot in syntax.slots if slot.arity == "*"}
    for form in syntax.forms:
        fits = roles <= form.roles | form.optional_roles and form.roles <= roles | lists and form.positional <= attrs
        if fits and (has_results or not form.has_results):
            return form, form.positional.union(*(what for step, what, _ in form.steps if step == s.DICTIONARY))
    return None, frozenset()


def _dictionary(attrs: dict[str, Attribute], typed: bool = True) -> str:
    return " " + spell(attrs, typed) if attrs else ""
