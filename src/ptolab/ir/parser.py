"""Reads statements: ops in their own syntax, or in MLIR's generic form."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ptolab.diagnostics import Source, did_you_mean
from ptolab.ir import syntax as s
from ptolab.ir import types as t
from ptolab.ir.attributes import UNIT, Enum, Number, Real, unquote
from ptolab.ir.control import CONTROL, SHORT_NAMES
from ptolab.ir.lexer import END
from ptolab.ir.nodes import Function, Inst, Module, Value
from ptolab.ir.reader import Reader
from ptolab.ir.structure import check_structure
from ptolab.ir.sugar import SUGAR
from ptolab.ir.type_parser import parse_type
from ptolab.limits import Limits

_NODES: dict[str, type[Inst]] = {"builtin.module": Module, "func.func": Function}
_KIND_NAMES = {
    t.Tile: "tile",
    t.View: "tensor view",
    t.Opaque: "handle",
    t.VReg: "vector register",
    t.VMask: "mask",
    t.Align: "!pto.align value",
}
_TYPE_STEPS = (s.TYPES, s.TYPE_OF, s.TYPES_OF)
_MAX_RESULTS = 4096

Mismatch = tuple[int, str]  # where a form stopped fitting, and what it wanted there
MoreSyntaxes = Callable[[], Mapping[str, s.Syntax]]


def parse(source: Source, syntaxes: Mapping[str, s.Syntax], more: MoreSyntaxes, limits: Limits = Limits()) -> Module:
    """Raises InputError unless the text is sound in syntax, SSA and types.

    `more` gives a larger table of syntaxes. It is called only for an op that `syntaxes` lacks.
    """
    parser = Parser(source, syntaxes, more, limits.nesting)
    parser.expand_aliases()
    top = []
    while parser.peek() != END:
        top.append(parser.statement())
    if not top:
        raise parser.error("there is no module or function here")
    module = top[0] if len(top) == 1 and isinstance(top[0], Module) else Module.around(top, {})
    check_structure(module)
    return module


class Parser(Reader):
    def __init__(self, source: Source, syntaxes: Mapping[str, s.Syntax], more: MoreSyntaxes, nesting: int) -> None:
        super().__init__(source, nesting)
        self.syntaxes = syntaxes
        self.more = more

    def statement(self) -> Inst:
        tokens, start = self.tokens, self.at
        names = self._result_names() if tokens[start][0] == "%" else ()
        name = tokens[self.at]
        inst = Inst(name, [], (), {}, self.source, self.offsets[self.at])
        self.at += 1
        if syntax := self.syntaxes.get(name):
            types = self._custom(inst, syntax)
        else:
            inst, types = self._other(inst)
        if tokens[self.at] == "{":
            inst.attrs |= self.dictionary()
        inst.loc = self.location()
        if names:
            if len(names) != len(types):
                raise self.error(f"{inst.name} has {len(types)} results, but {len(names)} are named", start)
            for index, name in enumerate(names):
                inst.results.append(value := Value(name, types[index], inst))
                self.define(value, start)
        elif types:
            inst.results = [Value("unused", type, inst) for type in types]
        return inst

    def _result_names(self) -> list[str]:
        """`%a, %b:2 =`"""
        names = []
        while True:
            name = self.name()
            if self.tokens[self.at] == ":":
                self.at += 1
                names += [f"{name}#{index}" for index in range(self._result_count())]
            else:
                names.append(name)
            if self.accept("="):
                return names
            if not self.accept(","):
                raise self.expected("'='")

    def _result_count(self) -> int:
        if not self.peek().isdecimal() or len(self.peek()) > 4 or not 0 < int(self.peek()) <= _MAX_RESULTS:
            raise self.expected("a number of results")
        return int(self.take())

    def _other(self, inst: Inst) -> tuple[Inst, Sequence[t.Type]]:
        generic = inst.name[0] == '"' and len(inst.name) > 2
        name = unquote(inst.name) if generic else SHORT_NAMES.get(inst.name, inst.name)
        if not all(part.isidentifier() for part in name.split(".")) or "." not in name:
            raise self.expected("an op or '}'" if self.depth else "a module or a function", self.at - 1)
        inst = _NODES.get(name, Inst)(name, [], (), {}, self.source, inst.offset)
        if name in SUGAR and not generic:
            return inst, SUGAR[name](self, inst)
        if name not in CONTROL and name not in self.syntaxes:
            self.syntaxes = self.more()
        if generic:
            return inst, self._generic(inst)
        if name in CONTROL:
            return inst, CONTROL[name][0](self, inst)
        if name not in self.syntaxes:
            guess = did_you_mean(name, self.syntaxes, cutoff=0.85)
            raise self.error(f"{name} is not an op that ptolab knows{guess}", self.at - 1)
        return inst, self._custom(inst, self.syntaxes[name])

    def _custom(self, inst: Inst, syntax: s.Syntax) -> Sequence[t.Type]:
        start, misses = self.at, []
        for form in syntax.forms:
            types: list[t.Type] = []
            roles: list[str] = []
            inst.roles = roles
            miss = self._match(inst, form, types, roles)
            if miss is None:
                if syntax.keywords:
                    _spell_keywords(inst, syntax)
                if form.has_results:
                    if fault := syntax.result_count_fault(inst.name, len(types)):
                        raise self.error(fault, start - 1)
                    return types
                return syntax.infer(inst) if syntax.infer else ()
            misses.append(miss)
            self.at = start
            inst.operands, inst.attrs = [], {}
        furthest = max(at for at, _ in misses)
        wanted = " or ".join(dict.fromkeys(what for at, what in misses if at == furthest))
        raise self.expected(f"{wanted} in {inst.name}", furthest)

    def _match(self, inst: Inst, form: s.Form, results: list[t.Type], roles: list[str]) -> Mismatch | None:
        """Reads the op as `form` has it. This is the parser's inner loop, hence one function and local names."""
        tokens, scope, operands, at = self.tokens, self.scope, inst.operands, self.at
        typed = 0
        for step, what, _ in form.steps:
            if step == s.LITERAL:
                for token in what:
                    if tokens[at] != token:
                        return at, f"'{token}'"
                    at += 1
            elif step <= s.OPERANDS:
                while value := scope.get(tokens[at]) or (tokens[at][0] == "%" and self.lookup(at)):
                    if not isinstance(value.type, what.kinds):
                        return at, f"{_describe(what)} as {what.role}"
                    operands.append(value)
                    roles.append(what.role)
                    at += 1
                    if step == s.OPERAND or tokens[at] != "," or tokens[at + 1][0] != "%":
                        break
                    if step == s.ALL_BUT_LAST and tokens[at + 2] != ",":
                        break
                    at += 1
                else:
                    if step == s.OPERAND:
                        return at, "a value"
            elif step == s.RESULTS:
                self.at = at
                results.append(self.type())
                while self.accept(","):
                    results.append(self.type())
                at = self.at
            elif step in _TYPE_STEPS:
                if step == s.TYPES_OF:
                    values = inst.all(what)
                elif step == s.TYPE_OF and what not in roles:
                    return at, "no more types"
                else:
                    values = operands[typed:] if step == s.TYPES else [operands[roles.index(what)]]
                typed = len(operands)
                for index, value in enumerate(values):
                    if index:
                        if tokens[at] != ",":
                            return at, f"',' and the type of {value}"
                        at += 1
                    try:
                        type = parse_type(tokens[at])
                    except ValueError:
                        self.at = at
                        type = self.type()
                    if type is not value.type:
                        if step == s.TYPE_OF and _may_be_another(what, type, tokens[at + 1]):
                            return at, f"the type of {value}"
                        self.declare(value, type, at)
                    at += 1
            elif step == s.FLAG:
                name, word = what
                if tokens[at] != word:
                    return at, f"'{word}'"
                inst.attrs[name or word] = Enum(word, word) if name else UNIT
                at += 1
            elif step == s.CLAUSE:
                self.at = at
                self._clauses(inst, what, roles)
                at = self.at
            elif step != s.DICTIONARY or tokens[at] == "{":
                self.at = at
                if step == s.ATTRIBUTE and tokens[at][0] in "%:]){":
                    return at, f"the {what}"
                self._read_part(inst, step, what)
                at = self.at
        self.at = at
        return None

    def _clauses(self, inst: Inst, clause: s.Form, roles: list[str]) -> None:
        """Reads a clause as often as it stands here."""
        while self.tokens[self.at] not in (":", END):
            start, count, attrs = self.at, len(roles), dict(inst.attrs)
            if self._match(inst, clause, [], roles):
                self.at, inst.attrs = start, attrs
                del roles[count:], inst.operands[count:]
                return

    def _read_part(self, inst: Inst, step: int, name: str) -> None:
        if step == s.DICTIONARY:
            inst.attrs |= self.dictionary()
        elif step == s.ATTRIBUTE:
            inst.attrs[name] = self.attribute(typed=name == "value")
        else:
            inst.regions = [self.region()]

    def _generic(self, inst: Inst) -> Sequence[t.Type]:
        start = self.at - 1
        inst.operands = self.enclosed("(", self.value, ")")
        if self.peek() == "[":
            inst.targets = self.enclosed("[", self.block_named, "]")
        if self.accept("<"):
            inst.attrs |= self.dictionary()
            self.expect(">")
        if self.peek() == "(":
            inst.regions = self.enclosed("(", lambda: self.region(isolated=inst.name in _NODES), ")")
        if self.peek() == "{":
            inst.attrs |= self.dictionary()
        self.expect(":")
        signature = self.type()
        if not isinstance(signature, t.Signature):
            raise self.expected("a function type", self.at - 1)
        self.declare_all(inst.operands, signature.inputs, start)
        inst.roles = [""] * len(inst.operands)
        if inst.name in CONTROL:
            _, slots, regions = CONTROL[inst.name]
            _assign_roles(inst, slots, regions)
        elif syntax := self.syntaxes.get(inst.name):
            _adopt(inst, syntax, len(signature.outputs))
        return signature.outputs


def _may_be_another(role: str, type: t.Type, following: str) -> bool:
    """Whether a type that is not this operand's may belong to another form of the op.

    August's syntax gives an offset or a stride no type, and a select may give that of its condition first.
    """
    return role in ("offset", "block_stride", "repeat_stride") or (type == t.I1 and following == ",")


def _describe(slot: s.Slot) -> str:
    return "a " + " or ".join(_KIND_NAMES.get(kind, kind.__name__.lower()) for kind in slot.kinds)


def _adopt(inst: Inst, syntax: s.Syntax, results: int) -> None:
    """Holds an op in generic form to what its own syntax would have demanded."""
    regions = sum(step == s.REGION for step, _, _ in syntax.forms[0].steps)
    _assign_roles(inst, syntax.slots, regions)
    inst.attrs = {syntax.aliases.get(name, name): value for name, value in inst.attrs.items()}
    if fault := syntax.result_count_fault(inst.name, results):
        raise inst.error(fault)
    if missing := frozenset.intersection(*(form.positional for form in syntax.forms)) - inst.attrs.keys():
        raise inst.error(f"{inst.name} needs the attribute '{min(missing)}'")
    _spell_keywords(inst, syntax)
    if "value" in syntax.forms[0].positional and type(inst.attrs["value"]) in (int, float):
        value = inst.attrs["value"]  # MLIR leaves out the types i64 and f64
        inst.attrs["value"] = Real(value, t.Scalar("f64")) if isinstance(value, float) else Number(value, t.I64)


def _spell_keywords(inst: Inst, syntax: s.Syntax) -> None:
    for name, words in syntax.keywords.items():
        word = inst.attrs[name]
        if isinstance(word, int) and 0 <= word < len(words):
            word = words[word]
        if word not in words:
            raise inst.error(f"the {name} of {inst.name} must be one of {', '.join(words)}")
        inst.attrs[name] = Enum(word, str(word))


def _assign_roles(inst: Inst, slots: Sequence[s.Slot], regions: int) -> None:
    """The generic form lists operands in the order of the slots, with their counts where those are in doubt."""
    counts = inst.attrs.pop("operandSegmentSizes", None)
    if not isinstance(counts, list):
        spare = len(inst.operands) - sum(slot.arity == "1" for slot in slots)
        counts = []
        for slot in slots:
            if slot.arity == "1":
                counts.append(1)
            else:
                counts.append(min(spare, 1) if slot.arity == "?" else spare)
                spare -= counts[-1]
    counts = [count if isinstance(count, int) else -1 for count in counts] + [0] * (len(slots) - len(counts))
    pairs = list(zip(slots, counts, strict=False))  # other versions of the dialect add optional operands at the end
    fits = all(
        count == 1 or (count == 0 and slot.arity == "?") or (count >= 0 and slot.arity == "*") for slot, count in pairs
    )
    if not fits or sum(count for _, count in pairs) != len(inst.operands):
        wanted = ", ".join(slot.role + slot.arity.strip("1") for slot in slots) or "none"
        raise inst.error(f"wrong operands for {inst.name}: it takes {wanted}")
    placed = [slot for slot, count in pairs for _ in range(count)]
    inst.roles = [slot.role for slot in placed]
    for slot, value in zip(placed, inst.operands, strict=True):
        if not isinstance(value.type, slot.kinds):
            raise inst.error(f"{inst.name} needs {_describe(slot)} as {slot.role}, but {value} is {value.type}")
    if len(inst.regions) != regions:
        raise inst.error(f"{inst.name} has {regions} regions, not {len(inst.regions)}")
