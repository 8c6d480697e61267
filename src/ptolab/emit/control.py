"""Loops, branches and jumps, and the variables in which their values meet."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ptolab.emit import tiles, views
from ptolab.emit.writer import CppWriter
from ptolab.ir import Block, Inst, Region, Value
from ptolab.ir import types as t
from ptolab.ir.control import TERMINATORS

_MAX_DEPTH = 200  # clang stops at 256 open braces

Leave = Callable[[Inst], None]  # writes the terminator that leaves a region


def passed(w: CppWriter, value: Value) -> tuple[str, str]:
    """The type that a value has where it meets others, and an expression for it with that type."""
    return views.generalized(w, value) if isinstance(value.type, t.View) else (w.types[value], w.operand(value))


def mismatch(w: CppWriter, inst: Inst, value: Value, found: str, wanted: str) -> Exception:
    return inst.error(
        f"{inst.name}: {value} has the C++ type {w.unaliased(found)}, but here it must be {w.unaliased(wanted)}. "
        "A subview keeps the strides of its source, and a view keeps its layout"
    )


class Flow:
    """Writes the structure of one function; `statement` writes any other op."""

    def __init__(self, w: CppWriter, statement: Callable[[Inst], None]) -> None:
        self.w = w
        self.statement = statement
        self._untyped: dict[Value, int] = {}  # variables that take the type of their first value, and their lines
        self._labels: dict[Block, str] = {}
        self._label_count = 0

    def block(self, block: Block, leave: Leave) -> None:
        for inst in block.insts:
            if inst.name not in TERMINATORS:
                self.statement(inst)
            elif inst.targets:
                self._branch(inst)
            else:
                leave(inst)

    # Variables

    def declare(self, variables: Sequence[Value]) -> None:
        for variable in variables:
            self.w.bind(variable, "?")
            self._untyped[variable] = len(self.w.lines)
            self.w.line("")

    def assign(self, inst: Inst, variables: Sequence[Value], values: Sequence[Value]) -> None:
        """All at once: a value may be, or depend on, a variable that is also assigned."""
        w = self.w
        changes = []
        for variable, value in zip(variables, values, strict=True):
            type, text = passed(w, value)
            if variable in self._untyped:
                self._settle(variable, value, type)
            if type != w.types[variable]:
                raise mismatch(w, inst, value, type, w.types[variable])
            if text != w.names[variable]:
                changes.append((w.names[variable], type, text))
        names = {w.names[variable] for variable in variables}
        tangled = len(changes) > 1 and any(text in names or "(" in text for _, _, text in changes)
        if tangled:
            copies = [w.claim(f"next_{name}") for name, _, _ in changes]
            w.line(*(f"{type} {copy} = {text};" for copy, (_, type, text) in zip(copies, changes, strict=True)))
            changes = [(name, type, copy) for copy, (name, type, _) in zip(copies, changes, strict=True)]
        for name, _, text in changes:
            w.line(f"{name} = {text};")

    def _settle(self, variable: Value, first: Value, type: str) -> None:
        w, line = self.w, self._untyped.pop(variable)
        w.types[variable] = type
        if isinstance(first.type, t.Tile):
            w.tiles[variable] = tiles.tile_of(w, first)
        is_view = isinstance(first.type, t.View)
        if is_view:
            views.receive(w, variable, w.windows[first].layout)
        w.lines[line] = f"{w.lines[line][0]}{type} {w.names[variable]}{'(nullptr)' if is_view else ''};", ""

    def _start(self, inst: Inst, variables: Sequence[Value]) -> None:
        self.declare(variables)
        self.assign(inst, variables, inst.all("inits"))

    def _into(self, variables: Sequence[Value]) -> Leave:
        return lambda last: self.assign(last, variables, last.all("values"))

    # Structured control flow

    def for_loop(self, inst: Inst) -> None:
        w = self.w
        index, *carried = inst.body.args
        self._start(inst, carried)
        lower, upper, step = (w.operand(inst[role]) for role in ("lower", "upper", "step"))
        with w.scope(""):
            name, heading = w.bind(index), len(w.lines) - 1
            advance = f"++{name}" if step == "1" else f"{name} += {step}"
            opening = f"for ({w.types[index]} {name} = {lower}; {name} < {upper}; {advance}) {{"
            w.lines[heading] = w.lines[heading][0] + opening, ""
            self.block(inst.body, self._into(carried))
        for result, variable in zip(inst.results, carried, strict=True):
            w.share(result, variable)

    def if_else(self, inst: Inst) -> None:
        then, otherwise = inst.regions
        self.declare(inst.results)
        with self.w.scope(f"if ({self.w.names[inst['condition']]}) {{", "" if otherwise else "}"):
            self.block(then[0], self._into(inst.results))
        if otherwise:
            with self.w.scope("} else {"):
                self.block(otherwise[0], self._into(inst.results))

    def select(self, inst: Inst) -> None:
        """Between two tiles or views, whose C++ types may differ."""
        self.declare(inst.results)
        with self.w.scope(f"if ({self.w.names[inst['condition']]}) {{", ""):
            self.assign(inst, inst.results, [inst["lhs"]])
        with self.w.scope("} else {"):
            self.assign(inst, inst.results, [inst["rhs"]])

    def while_loop(self, inst: Inst) -> None:
        w = self.w
        before, after = inst.body, inst.regions[1][0]

        def test(condition: Inst) -> None:
            self.assign(condition, inst.results, condition.all("values"))
            w.line(f"if (!{w.names[condition['condition']]}) break;")

        self._start(inst, before.args)
        self.declare(inst.results)
        with w.scope("while (true) {"):
            self.block(before, test)
            for argument, result in zip(after.args, inst.results, strict=True):
                w.share(argument, result)
            self.block(after, self._into(before.args))

    def execute_region(self, inst: Inst) -> None:
        (region,) = inst.regions
        end = self._label("done") if len(region) > 1 else ""

        def leave(last: Inst) -> None:
            self.assign(last, inst.results, last.all("values"))
            if end:
                self.w.line(f"goto {end};")

        self.declare(inst.results)
        with self.w.scope("{"):
            self.region(region, leave)
        if end:
            self.w.line(f"{end}:;")

    # Jumps

    def region(self, region: Region, leave: Leave) -> None:
        """A jump must not pass a declaration, so each block is nested in the one that dominates it."""
        children = _dominated(region)
        self._labels |= {block: self._label(block.label) for block in region[1:]}

        def nest(block: Block) -> None:
            for child in children[block]:
                self.declare(child.args)
            self.block(block, leave)
            for child in children[block]:
                with self.w.scope(f"{self._labels[child]}: {{"):
                    nest(child)

        nest(region[0])

    def _label(self, wish: str) -> str:
        self._label_count += 1
        return self.w.claim(f"{wish}_{self._label_count}")

    def _branch(self, inst: Inst) -> None:
        def jump(target: Block, role: str) -> None:
            self.assign(inst, target.args, inst.all(role))
            self.w.line(f"goto {self._labels[target]};")

        if len(inst.targets) == 2:
            with self.w.scope(f"if ({self.w.names[inst['condition']]}) {{"):
                jump(inst.targets[0], "values")
        with self.w.scope("{"):
            jump(inst.targets[-1], "else_values" if len(inst.targets) == 2 else "values")


def _dominated(region: Region) -> dict[Block, list[Block]]:
    """The blocks that each reachable block immediately dominates, each after some block that leads to it."""
    parents: dict[Block, Block] = {}
    order = [region[0]]

    def ancestry(block: Block) -> list[Block]:
        line = [block]
        while line[-1] in parents:
            line.append(parents[line[-1]])
        if len(line) > _MAX_DEPTH:
            raise block.insts[-1].error(f"the blocks that lead here nest deeper than the limit of {_MAX_DEPTH}")
        return line

    changed = len(region) > 1
    while changed:
        changed = False
        for block in order:
            for target in block.insts[-1].targets:
                if target not in parents:
                    order.append(target)
                mine = set(ancestry(block))
                common = next(above for above in ancestry(parents.get(target, block)) if above in mine)
                changed |= parents.get(target) is not common
                parents[target] = common
    children: dict[Block, list[Block]] = {block: [] for block in order}
    for block in order[1:]:
        children[parents[block]].append(block)
    return children
