"""Tells a fault of the kernel from a run whose made-up arguments break what the kernel may take for granted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ptolab.diagnostics import Severity
from ptolab.findings import AccessFact, Finding
from ptolab.findings.memory import OutsideBuffer, UninitializedRead
from ptolab.findings.search import Precondition
from ptolab.findings.views import OutsideView
from ptolab.ops import OPS, OpView, broken_rule
from ptolab.search.accesses import axes_inside, inside, position_terms, twins
from ptolab.search.samples import Sample
from ptolab.search.solver import Solver
from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.model import GlobalUse, KernelModel, Node, OpNode, Requirement, terms_of
from ptolab.search.symbolic.terms import Expr, Term, Variable
from ptolab.target import Target


class Ruling(NamedTuple):
    """A finding stands as it is, unless it only breaks a `precondition`, or weighs less."""

    precondition: Precondition | None = None
    at_most: Severity = "error"  # lower if it is a fault only for some sizes, or some uses of the results
    unless: str = ""  # a condition that is proved to rule it out


def _warning_if(is_doubtful: object) -> Ruling:
    return Ruling(at_most="warning" if is_doubtful else "error")


def input_names(inputs: Iterable[Variable]) -> tuple[str, ...]:
    chosen = sorted(inputs, key=lambda variable: (variable.role in ("blocks", "block"), variable.number))
    kept = (v for v in chosen if v.role in ("argument", "contents", "blocks", "block"))
    return tuple(dict.fromkeys("blocks" if variable.role == "block" else variable.name for variable in kept))


def _chosen(inputs: Iterable[Variable]) -> frozenset[Variable]:
    return frozenset(variable for variable in inputs if variable.role != "lane")


class Attribution:
    def __init__(self, model: KernelModel, solver: Solver, target: Target, buffers: Sequence[str]) -> None:
        self._model, self._solver, self._target, self._buffers = model, solver, target, buffers
        self._overruns: dict[tuple[Expr, GlobalUse], Ruling] = {}

    def rule(self, finding: Finding, sample: Sample, is_avoidable: bool) -> Ruling:
        """`is_avoidable` says that some run got past the op without this finding."""
        problem = finding.problem
        nodes = self._model.at(problem.places[0]) if problem and problem.places else []
        if finding.kind in ("race", "stale-cache"):
            return self._collision(finding.accesses, sample)
        if isinstance(problem, OutsideBuffer | OutsideView) and (
            uses := [(n, use) for n in _ops(nodes) for use in n.globals]
        ):
            rulings = [self.overrun(node, use) for node, use in uses]
            return next((ruling for ruling in rulings if ruling != Ruling()), Ruling())
        if (
            isinstance(problem, UninitializedRead)
            and self._model.is_task
            and problem.result
            and not problem.accumulates
        ):
            # PyPTO pads the tensors between its tasks. Only the whole program shows whether the padding is read.
            return Ruling(at_most="warning" if finding.severity == "error" else "note")
        if finding.kind in ("invalid", "out-of-bounds", "uninitialized"):
            return self._operands(finding, nodes, is_avoidable)
        return Ruling()

    def _buffer(self, use: GlobalUse) -> str:
        return self._buffers[use.buffer] if use.buffer is not None and use.buffer < len(self._buffers) else "memory"

    # Accesses outside a view

    def overrun(self, node: OpNode, use: GlobalUse) -> Ruling:
        if (node.guard, use) not in self._overruns:
            self._overruns[node.guard, use] = self._overrun(node, use)
        return self._overruns[node.guard, use]

    def _overrun(self, node: OpNode, use: GlobalUse) -> Ruling:
        model, view = self._model, use.view
        inputs = _chosen(x.sources([*position_terms(use), *view.extents, *node.numbers.values()]))
        if not inputs or self._solver.possible(node.guard, inside(use)) is False:
            return Ruling()
        assumed = Ruling(Precondition("in-view", self._buffer(use), input_names(inputs)))
        if model.indices([*position_terms(use), *node.numbers.values()]) or not view.extents:
            return assumed
        tests = axes_inside(view, use.moved)
        axes = [axis for axis, test in enumerate(tests) if not self._solver.always(test, node.guard)]
        if not axes and not x.sources([view.base, *view.strides]):  # then the caller's own array is too short
            return Ruling()
        own = [axis for axis in axes if self._follows_extent(node, use, axis)]
        own = [axis for axis in own if not self._holds_if_sizes_agree(node, tests[axis])]
        if not own:
            return assumed
        cures = [self._cure(node, use, axis, tests[axis]) for axis in own]
        if all(cure.endswith(" >= 1") for cure in cures) and self._model.is_task:  # PyPTO has no empty tensors
            return Ruling(Precondition("stated", cures[0]))
        if all(cures):
            return Ruling(at_most="warning", unless=" and ".join(dict.fromkeys(cures)))
        return _warning_if(not self._is_unavoidable(node, use))

    def _follows_extent(self, node: OpNode, use: GlobalUse, axis: int) -> bool:
        """Whether the kernel itself works out how far to go along an axis, from the scalar that is its extent."""
        extent = x.sources([use.view.extents[axis]]) & self._model.extents
        return bool(extent & x.sources([use.view.offsets[axis], use.moved[axis], node.guard]))

    def _cure(self, node: OpNode, use: GlobalUse, axis: int, test: Expr) -> str:
        """A simple condition under which the op runs, and stays within this axis."""
        size = x.bounds(use.moved[axis])[1]
        steps = [loop.step for loop in node.loops if x.is_constant(loop.step)]
        units = sorted({int(unit) for unit in (size, 2 * size, *steps) if 1 < unit < 1 << 20})
        for extent in x.ordered(x.sources([use.view.extents[axis]]) & self._model.extents):
            candidates = [(f"{extent} % {unit} == 0", x.equals(x.mod(extent, unit), 0)) for unit in units]
            candidates += [(f"{extent} >= {unit}", x.at_most(unit, extent)) for unit in (1, *units)]
            for text, condition in candidates:
                given = x.all_of([node.guard, condition])
                if self._solver.always(test, given) and self._solver.possible(given):
                    return text
        return ""

    def _is_unavoidable(self, node: OpNode, use: GlobalUse) -> bool:
        """Whether, however large the sizes are, the last trip of the loops around it overruns."""
        last = x.all_of(x.negated(loop.runs(x.add(loop.counter, 1))) for loop in node.loops)
        return x.is_constant(self._model.block) and self._solver.possible(node.guard, last, inside(use)) is False

    # Operands out of range

    def _operands(self, finding: Finding, nodes: Sequence[Node], is_avoidable: bool) -> Ruling:
        terms = [term for node in nodes for term in _operand_terms(node)]
        if finding.kind == "uninitialized":  # what has been written before also depends on the path
            terms += [term for node in self._model.nodes for term in _operand_terms(node)]
        inputs = _chosen(x.sources(terms))
        if not inputs or any(map(self._is_broken_as_written, nodes)):
            return Ruling()
        requirements = [node for node in nodes if isinstance(node, Requirement)]
        can_hold = requirements and all(self._solver.possible(node.guard, node.holds) for node in requirements)
        if not (is_avoidable or can_hold):
            return _warning_if(self._model.indices(terms))
        is_relation = bool(requirements) and all(self._holds_if_sizes_agree(node, node.holds) for node in requirements)
        if self._model.indices(terms) or is_relation or any(node.halts for node in requirements):
            op = nodes[0].inst.name.removeprefix("pto.") if nodes else "an op"
            return Ruling(Precondition("in-range", op, input_names(inputs)))
        return Ruling(at_most="warning")

    def _holds_if_sizes_agree(self, node: Node, test: Expr) -> bool:
        """Whether it fails only where two sizes that go together differ, or a task has more blocks than work."""
        model = self._model
        sizes = x.ordered(x.sources([node.guard, test]) & model.sizes)
        agreement = [x.equals(size, sizes[0]) for size in sizes[1:]]
        if model.is_block_argument and model.blocks not in model.steering:
            agreement.append(x.equals(model.block, 0))
        return self._solver.always(test, x.all_of([node.guard, *agreement]))

    def _is_broken_as_written(self, node: Node) -> bool:
        op = OPS.get(node.inst.name)
        return op is not None and bool(broken_rule(OpView(op, node.inst, self._target)))

    # Accesses that meet

    def _collision(self, accesses: Sequence[AccessFact], sample: Sample) -> Ruling:
        """Two accesses to global memory race only by the choice of indices if other indices would part them."""
        if len(accesses) != 2 or any(access.space != "gm" for access in accesses):
            return Ruling()
        model, (one, two) = self._model, (access.step for access in accesses)
        # The orchestration says how many blocks such a kernel gets, and the runtime gives each a ring of its own.
        is_launch_free = (
            model.is_block_argument and not x.is_constant(model.blocks) and one.core.block != two.core.block
        )
        if is_launch_free and one.internal and two.internal:
            return Ruling(Precondition("own-ring", accesses[0].buffer.removeprefix("%")))
        sides = [next(self._instances(access, sample), None) for access in accesses]
        if sides[0] is None or sides[1] is None:
            return Ruling()
        (use, address, trips), (_, other, other_trips) = sides[0], sides[1]
        if (one.core, one.iterations) != (two.core, two.iterations):
            other = x.substitute(other, twins([other], other_core=False))
        if indices := self._model.indices([x.sub(address, other)]):
            return Ruling(Precondition("distinct", self._buffer(use), input_names(indices)))
        # A count that is not the view's extent may have a bound, which keeps each core within its own part.
        counts = _chosen(x.sources(trips + other_trips)) - x.sources(use.view.extents)
        if one.core != two.core and counts and counts.isdisjoint([model.block, model.blocks]):
            return Ruling(Precondition("distinct", self._buffer(use), input_names(counts)))
        return _warning_if(is_launch_free and model.blocks not in model.steering)

    def _instances(self, access: AccessFact, sample: Sample) -> Iterator[tuple[GlobalUse, Expr, list[Expr]]]:
        """Its address, with only the unknowns left in it, and the counts of the loops past their second trip."""
        model, step = self._model, access.step
        for node in _ops(model.at(step.location)):
            values: dict[Term, Expr] = {model.block: step.core.block, model.lane: max(step.core.slot - 1, 0)}
            values = {variable: value for variable, value in values.items() if isinstance(variable, Term)}
            trips = []
            for loop, (_, index) in zip(
                node.loops[len(node.loops) - len(step.iterations) :], step.iterations, strict=False
            ):
                trip = sample.evaluate(x.floordiv(x.sub(index, loop.lower), loop.step), values)
                if x.is_constant(trip):
                    values[loop.counter] = trip
                    trips += [loop.trips] if trip > 1 else []
            for use in sorted(node.globals, key=lambda use: use.effect.writes != access.writes):
                address = x.add(use.view.start(use.itemsize), node.numbers.get("indices", 0))
                yield use, x.substitute(address, values), trips


def picks_by_data(finding: Finding, nodes: Iterable[Node]) -> bool:
    """Whether it is an overrun by a tile op, such as a gather, whose indices are the values in a tile."""
    return finding.kind == "out-of-bounds" and any(node.action == "tile" for node in _ops(nodes))


def _ops(nodes: Iterable[Node]) -> list[OpNode]:
    return [node for node in nodes if isinstance(node, OpNode)]


def _operand_terms(node: Node) -> list[Expr]:
    if isinstance(node, OpNode):
        return [*node.local_terms, *(term for use in node.globals for term in (*use.view.shape, *use.view.strides))]
    return terms_of(node)
