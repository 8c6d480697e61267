"""The search over one launch's arguments: the solver picks them, and the machine judges each run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cached_property
from itertools import islice, product
from typing import Any

from ptolab.diagnostics import InputError
from ptolab.driver.options import Options
from ptolab.driver.runnable import Runnable
from ptolab.findings.search import Precondition, Property
from ptolab.inputs.arguments import arrays_of
from ptolab.inputs.bind import Entry
from ptolab.ir import Inst
from ptolab.search import domain, goals
from ptolab.search.accesses import MAX_MEETINGS, Meeting, meetings_between_cores
from ptolab.search.attribution import input_names
from ptolab.search.budget import Budget
from ptolab.search.buffers import ArgumentMaker, view_spans
from ptolab.search.coverage import by_site, is_logged
from ptolab.search.proof import claims
from ptolab.search.samples import Sample, met, nearest
from ptolab.search.solver import Solver
from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.launch import model_of, overlapping
from ptolab.search.symbolic.model import KernelModel, OpNode
from ptolab.search.symbolic.terms import COMPUTED, Expr, Variable
from ptolab.search.trials import Trials

_MAX_PAIRS = 300
_VARIED = 3  # guards that depend on what tile ops compute
_FILLS = (0, 1000, -1)
_SWEPT = (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 17, 33, 65, 129, -1)
_SWEPT_TOGETHER = (0, 1, 2, 3)


class KernelSearch:
    def __init__(self, program: Runnable, entry: Entry, args: Sequence[Any], options: Options) -> None:
        limits, options = options.limits, options._replace(finite=False)  # made-up data may well overflow
        self.program, self.entry, self.args, self.options = program, entry, args, options
        self.budget = Budget(limits.search)
        self.preconditions: list[Precondition] = []
        self.assumptions = program.assumptions(options)
        self._frame(range(1, limits.blocks + 1) if options.any_blocks else options.blocks)
        if options.any_blocks:
            counts = domain.intended_blocks(self.model, self.solver, program.target)
            if self.model.blocks in x.free(self._stated):  # the user's word on blocks replaces the inferred one
                counts = range(1, limits.blocks + 1)
            elif counts[-1] < limits.blocks and (counts[-1] > 1 or self.model.block in self.model.steering):
                self.preconditions.append(Precondition("blocks", f"{'<=' if counts[1:] else '=='} {counts[-1]}"))
            self._frame(counts if counts[1:] else counts[0])
        if sizes := self.model.sizes & self.model.steering:
            self.preconditions.append(Precondition("natural", "", input_names(sizes)))
        self.preconditions += [Precondition("stated", assumption.text) for assumption in self.assumptions]
        self.maker = ArgumentMaker(entry, args, self.model, options)
        self.preconditions += [Precondition("signalled", entry.values[at].name) for at in sorted(self.maker.signalled)]
        self.trials = Trials(program, self.model, self.maker, options, self.budget)
        self.proved: list[Property] = []
        self.untried = 0  # goals that the budget left no room for

    def _frame(self, blocks: int | range) -> None:
        """Builds the model, and tells the solver what holds of all arguments."""
        model = self.model = model_of(self.entry, self.args, blocks)
        solver = self.solver = Solver(self.budget)
        self._stated = [domain.stated(each, self.entry.parameters, model, self.args) for each in self.assumptions]
        solver.premises += [test for test in (x.less(model.block, model.blocks), *model.axioms) if test != 1]
        for assumption, test in zip(self.assumptions, self._stated, strict=True):
            domain.assume(solver, assumption, test)
        for test in (*domain.syncall_counts(model), *self._within_given_arrays(model)):
            if not x.is_constant(test) and solver.possible(test):
                solver.premises.append(test)

    def _within_given_arrays(self, model: KernelModel) -> Iterator[Expr]:
        for position, arg in enumerate(self.args):
            size = getattr(arrays_of(arg)[0], "nbytes", None) if self.entry.parameters[position].is_array else None
            for span in view_spans(model, position) if size is not None else ():
                if all(isinstance(leaf, Variable) and leaf.role == "argument" for leaf in x.free([span])):
                    yield x.at_most(span, size)

    @cached_property
    def origin(self) -> Sample:
        """Each unknown that can matter, with its plainest value. Those that come first are the last to be changed."""
        model = self.model
        steering = model.steering | x.sources([*self._stated, *self.solver.premises])
        inputs = [
            unknown
            for unknown in model.arguments
            if isinstance(unknown, Variable) and not unknown.is_local
            if unknown in steering or unknown in model.extents or (COMPUTED in steering and unknown.role == "argument")
        ]
        inputs.sort(key=lambda unknown: (unknown in model.sizes, unknown.role != "contents"))
        unknowns = [model.blocks, *inputs] if isinstance(model.blocks, Variable) else inputs
        plain = [1.0 if v.type.is_float else 1 if v in model.sizes or v.role == "blocks" else 0 for v in unknowns]
        return Sample(tuple(zip(unknowns, plain, strict=True)))

    @cached_property
    def _wishes(self) -> list[Expr]:
        """Only those that can fail."""
        return [wish for wish in goals.safety(self.model) if not self.solver.always(wish)]

    @cached_property
    def typical(self) -> Sample:
        """The least arguments with which every loop runs, on whole tiles and within its views."""
        if not self.origin.values:
            return self.origin
        wishes = [*goals.some_work(self.model), *self._wishes, *goals.whole_tiles(self.model)]
        sample = nearest(self.solver, 1, self.origin, wishes) or nearest(self.solver, 1, self.origin)
        if sample is None and self._stated:
            raise InputError("the solver found no arguments that meet the assumptions")
        return sample or self.origin

    @cached_property
    def _safety(self) -> list[Expr]:
        """The wishes that can be met."""
        return met(self.solver, self.typical, self._wishes)

    @cached_property
    def _starts(self) -> list[Sample]:
        """Each goal is solved near each of these."""
        least = nearest(self.solver, 1, self.origin, [*goals.some_work(self.model), *self._safety]) or self.typical
        return list(dict.fromkeys([least, self.typical]))

    def explore(self) -> None:
        model = self.model
        self.trials.run(self.typical, float("inf"))
        self._pursue([1])
        self._pursue(goals.violations(model), is_safe=False)
        self._vary_data()
        self._pursue(self._unreached_guards())
        self._pursue([*goals.trip_counts(model), *goals.block_counts(model), *goals.branch_sides(model)])
        self._pursue(self._unreached_guards(), is_safe=False)
        self._pursue(meeting.likely for meeting in self._meetings)
        self._pursue([*goals.tails(model), *goals.changes(model)])
        suspects = self._prove()
        self._pursue(suspects, is_needed=False)
        if "within cores" not in self.proved or self.unreached or self._has_sync_between_cores:
            self._spend_half(self._sweep())
            self._spend_half(s for goal in islice(goals.pairs(model), _MAX_PAIRS) for s in self._samples(goal, True))

    def clears(self, ops: Set[Inst]) -> bool:
        """Whether each of these ops can be reached or proved dead, and the sync within each core proved right.

        It takes far fewer runs than `explore`, which can still follow it.
        """
        for guard in self._unreached_guards(ops):  # the plainest arguments mostly do, and are much easier to find
            if sample := nearest(self.solver, guard, self.origin):
                self.trials.run(sample)
        self._pursue(guard for guard in self._unreached_guards(ops) if self.solver.possible(guard) is not False)
        return all(inst in self.trials.sites or self.is_dead(inst) for inst in ops) and self._prove_within_cores()[0]

    @property
    def _has_sync_between_cores(self) -> bool:
        return any(node.action in ("set_event", "open_fifo", *domain.BETWEEN_BLOCKS) for node in self.model.ops)

    @cached_property
    def _meetings(self) -> list[Meeting]:
        return list(islice(meetings_between_cores(self.model), MAX_MEETINGS + 1))

    def _samples(self, goal: Expr, is_safe: bool) -> Iterator[Sample]:
        for start in self._starts:
            sample = nearest(self.solver, goal, start)
            if sample and is_safe and sample not in self._starts and sample.evaluate(x.all_of(self._safety)) == 0:
                sample = nearest(self.solver, goal, start, self._safety) or sample
            if sample:
                yield sample

    def _pursue(self, wanted: Iterable[Expr], is_safe: bool = True, is_needed: bool = True) -> None:
        for goal in wanted:
            if self.budget.left < self.budget.units // 5:  # the rest is for proofs and witnesses
                self.untried += is_needed and goal != 0
                continue
            runs = [self.trials.run(sample) for sample in self._samples(goal, is_safe)]
            self.untried += is_needed and bool(runs) and not any(runs)

    def _spend_half(self, samples: Iterable[Sample]) -> None:
        """For runs that no goal calls for, in case the model has missed something."""
        stop = self.budget.spent + min(self.budget.left // 2, self.budget.units // 8)
        for sample in samples:
            if self.budget.spent > stop:
                return
            if self.allows(sample):
                self.trials.run(sample, stop - self.budget.spent)

    def _vary_data(self) -> None:
        """The solver cannot see through tile ops, so each buffer is filled in turn. A fill that reaches more stays."""
        model, trials, stop = self.model, self.trials, self.budget.spent + self.budget.left // 3
        read = {use.buffer for _, use in model.uses if use.effect.reads and not use.is_scalar}
        buffers = [model.arguments[at] for at in self.maker.made if at in read and model.arguments[at] is not None]
        buffers = sorted((b for b in buffers if self.origin[b] is b), key=lambda contents: contents.type.is_float)
        for guard in islice((guard for guard in self._unreached_guards() if COMPUTED in x.sources([guard])), _VARIED):
            best = next(self._samples(guard, is_safe=True), None)
            if best is None or not trials.run(best):
                continue
            for contents, fill in product(buffers, _FILLS):
                if self.budget.spent > stop or next(self._unreached_guards(), None) is None:
                    return
                reached, sample = len(trials.sites), best.filled(contents, min(max(fill, contents.low), contents.high))
                trials.run(sample)
                best = sample if len(trials.sites) > reached else best

    def _sweep(self) -> Iterator[Sample]:
        integers = [unknown for unknown, _ in self.origin.values if not unknown.type.is_float]
        for value, unknown, start in product(_SWEPT, integers, self._starts):
            if unknown.role != "blocks" or value <= _SWEPT_TOGETHER[-1] + 1:
                yield start.changed({unknown: value})
        for values in product(_SWEPT_TOGETHER, repeat=len(integers)) if len(integers) <= 3 else ():
            yield self.typical.changed(dict(zip(integers, values, strict=True)))

    def allows(self, sample: Sample) -> bool:
        in_range = all(
            unknown.type.is_float or unknown.low <= value <= unknown.high for unknown, value in sample.values
        )
        return in_range and all(sample.evaluate(premise) != 0 for premise in self.solver.premises)

    # Coverage

    @cached_property
    def ops(self) -> dict[Inst, list[OpNode]]:
        """Each op of the launch that touches memory or synchronizes, with its nodes. One with none cannot run."""
        nodes: dict[Inst, list[OpNode]] = {}
        for function in self.model.functions:
            nodes |= {inst: [] for inst in function.walk() if is_logged(inst)}
        for node in self.model.ops:
            if node.inst in nodes:
                nodes[node.inst].append(node)
        return nodes

    @property
    def unreached(self) -> list[Inst]:
        """The ops that no run has executed, and that are not proved dead."""
        missed = [] if self._is_one_run_all else [inst for inst in self.ops if inst not in self.trials.sites]
        return [inst for inst in missed if not self.is_dead(inst)]

    def is_dead(self, inst: Inst) -> bool:
        guards = (node.guard for node in self.ops[inst])
        return self.model.is_complete and all(self.solver.possible(guard) is False for guard in guards)

    def _unreached_guards(self, ops: Set[Inst] | None = None) -> Iterator[Expr]:
        """Later ops first, as the arguments that reach them tend to reach the earlier ones too."""
        wanted, tried = self.ops if ops is None else ops, set[Expr]()
        for node in reversed(self.model.ops):
            if node.inst in wanted and node.inst not in self.trials.sites and node.guard not in tried:
                tried.add(node.guard)
                yield node.guard

    # Proofs

    def _prove(self) -> list[Expr]:
        """Gives goals that may show a fault where the proof failed."""
        model, options = self.model, self.options
        arrays = [array for arg in self.args for array in arrays_of(arg) if getattr(array, "ndim", 0)]
        if not options.check or overlapping(arrays):
            return []
        is_proved, suspects = self._prove_within_cores()
        if is_proved:
            self.proved.append("within cores")
        are_all = len(self._meetings) <= MAX_MEETINGS and options.devices == 1
        if are_all and claims.between_cores(model, self._meetings, self.solver):
            self.proved.append("between cores")
        return suspects

    def _prove_within_cores(self) -> tuple[bool, list[Expr]]:
        commands = by_site(self.trials.commands)
        return claims.within_cores(self.model, commands, self.solver, self.program.target, self.options.strict)

    def conclude_from_one_run(self) -> None:
        if not self._is_one_run_all:
            self._prove()
        elif self.options.check:
            self.proved += ["within cores", "between cores"]

    @property
    def _is_one_run_all(self) -> bool:
        """Whether no input that is left to choose can change what the kernel does, and its run got to the end."""
        if self.origin.values:
            return False
        model = self.model
        is_steered = any(source.role not in ("block", "lane") for source in model.steering)
        is_followed = model.is_complete and all(node.op or node.inst.regions for node in model.ops)
        has_ended = all(trial.report.passed for trial in self.trials.ended)
        return is_followed and has_ended and not is_steered
