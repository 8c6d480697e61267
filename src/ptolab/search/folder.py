"""The search over a build folder's dynamic extents and scalars."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple, Protocol

from ptolab.device import Machine
from ptolab.driver.options import Options
from ptolab.driver.runnable import Runnable
from ptolab.engine.memory import GlobalMemory
from ptolab.findings import Finding
from ptolab.findings.memory import OutsideBuffer
from ptolab.findings.search import Exploration, Precondition, Witness
from ptolab.inputs.assumptions import Assumption
from ptolab.inputs.bind import Entry
from ptolab.ir import Inst
from ptolab.report import Report
from ptolab.report.wording import LANGUAGES, worded
from ptolab.report.wording.search import preconditions
from ptolab.runtime.pypto.config import EntryParameter
from ptolab.search.attribution import picks_by_data
from ptolab.search.budget import Budget
from ptolab.search.command_line import command_for
from ptolab.search.coverage import Coverage, identity, is_logged, ops_unreached
from ptolab.search.domain import assume
from ptolab.search.extents import ComparisonLog, Rehearsal, TracedInt
from ptolab.search.folder_arguments import FolderArguments, FolderTerms
from ptolab.search.kernel import KernelSearch
from ptolab.search.samples import Sample, nearest
from ptolab.search.solver import Solver
from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.launch import MAX_SIZE, model_of
from ptolab.search.symbolic.model import KernelModel, Node, terms_of
from ptolab.search.symbolic.terms import Expr
from ptolab.search.verdict import KernelCheck, is_within_core
from ptolab.trace import Site

_TYPICAL = 128  # for what nothing constrains
_OTHER_SIZES = (16, 8, 256)  # if kernels leave their buffers with that
_EDGES = (1, 3, 129)  # tried besides, for races and hangs
_REHEARSALS = 32
_MAX_ATTEMPTS = 6
_MAX_BYTES = 2 << 30  # of the dynamic tensors in one attempt
_SIZE_FAULTS = ("invalid", "out-of-bounds", "uninitialized")


class FolderAccess(Protocol):
    """What the search needs of a folder, besides running it."""

    def start_on_shapes(
        self, args: Sequence[Any], shapes: Sequence[Sequence[int]], options: Options
    ) -> Callable[[Machine], None]:
        """Like `bind_arguments`, but the orchestration sees these shapes."""

    def kernels(self, options: Options) -> Sequence[tuple[Runnable, Entry, Options]]:
        """Each kernel as a program of its own, with the options that launch it."""


class _Attempt(NamedTuple):
    sample: Sample
    report: Report
    arguments: list[Any]


class FolderSearch:
    def __init__(
        self,
        program: Runnable,
        folder: FolderAccess,
        parameters: Sequence[EntryParameter],
        args: Sequence[Any],
        options: Options,
    ) -> None:
        self._program, self._folder, self._parameters, self._args = program, folder, parameters, args
        self._options, self._limits = options._replace(finite=False), options.limits
        self._budget = Budget(self._limits.search)
        self._solver = Solver(self._budget)
        self._made = FolderArguments(parameters, args, options)
        self._sites: set[Site] = set()
        self._attempts: dict[Sample, _Attempt] = {}
        self._needs: dict[Sample, Expr | None] = {}  # what each rehearsal found missing
        self._preconditions = [Precondition("stated", text) for text in options.assume]
        for assumption in map(Assumption, options.assume):
            test = assumption.meaning(program.parameters(options), FolderTerms(self._made, args))
            assume(self._solver, assumption, test)

    # Choosing

    def _solved(self, start: Sample, goal: Expr = 1) -> Sample:
        """The sample nearest to `start` that the orchestration accepts, or else the last that was tried."""
        sample, needs = start, [goal]
        for _ in range(_REHEARSALS if self._made.unknowns else 0):
            if self._solver.premises or needs != [1]:
                found = nearest(self._solver, x.all_of(needs), start)
                if found is None or self._made.size(found, dynamic=True) > _MAX_BYTES:
                    break
                sample = found
            if sample not in self._needs:
                self._needs[sample] = self._rehearse(sample)
            if (needed := self._needs[sample]) is None:
                break
            needs.append(needed)
        return sample

    def _rehearse(self, sample: Sample) -> Expr | None:
        options, log = self._options._replace(check=False), ComparisonLog()

        def traced(extent: Expr) -> int:
            return int(extent) if x.is_constant(extent) else TracedInt(sample[extent], log, lambda: extent)

        shapes = [list(map(traced, shape)) for shape in self._made.shapes]
        memory = GlobalMemory(self._limits.allocation)
        machine = Rehearsal(self._program.target, memory, options.devices, limits=self._limits, output=None)
        machine.log = log
        self._folder.start_on_shapes(self._made.arguments(sample, with_floats=False), shapes, options)(machine)
        machine.run()
        self._budget.spend(20 * machine.tasks)
        return machine.needed

    def _run(self, sample: Sample) -> _Attempt:
        if sample not in self._attempts:
            coverage, options, arguments = Coverage({}), self._options, self._made.arguments(sample)
            report = self._program.execute(arguments, options._replace(observers=[*options.observers, coverage]))
            self._budget.spend(coverage.work + coverage.arithmetic)
            self._sites |= coverage.sites
            self._attempts[sample] = _Attempt(sample, report, arguments)
        return self._attempts[sample]

    def _size_faults(self, attempt: _Attempt) -> list[Finding]:
        faults = (f for f in attempt.report.findings if f.severity == "error" and f.kind in _SIZE_FAULTS)
        return [finding for finding in faults if not self._by_data(finding)]

    def _candidates(self) -> Iterator[Sample]:
        """Extents that the orchestration leaves free tend to equal one that it fixes, as the count of tokens does."""
        first = self._solved(self._made.uniform(_TYPICAL))
        solved = [value for _, value in first.values if value != _TYPICAL]
        leading = [shape[0] for shape in self._made.shapes if shape and x.is_constant(shape[0]) and shape[0] < _TYPICAL]
        common = sorted(set(leading), key=lambda size: (-leading.count(size), -size))[:2]
        for size in dict.fromkeys([*solved[:2], _TYPICAL, *_OTHER_SIZES[:2], *common, _OTHER_SIZES[2]]):
            sample = first if size == _TYPICAL else self._solved(self._made.uniform(size))
            if self._made.size(sample, dynamic=True) <= _MAX_BYTES or size in _OTHER_SIZES[:2]:
                yield sample
                # A kernel has gone past the end of a dynamic tensor, so that must be larger.
                if (room := self._room(self._run(sample))) != 1:
                    yield self._solved(sample, room)

    def _room(self, attempt: _Attempt) -> Expr:
        tests = []
        for finding in self._size_faults(attempt):
            for parameter, shape in zip(self._parameters, self._made.shapes, strict=True):
                if isinstance(finding.problem, OutsideBuffer) and finding.problem.buffer == parameter.name:
                    size: Expr = parameter.element.size
                    for extent in shape:
                        size = x.mul(size, extent)
                    if not x.is_constant(size):
                        tests.append(x.at_most(max(finding.problem.end, 4 * attempt.sample.evaluate(size)), size))
        return x.all_of(tests)

    def _unfitness(self, attempt: _Attempt) -> tuple[int, int]:
        """Sizes at which the program breaks off are worse than those that only leave padding unwritten."""
        faults = self._size_faults(attempt)
        return sum(fault.kind != "uninitialized" for fault in faults), len(faults)

    @cached_property
    def _typical(self) -> _Attempt:
        for sample in self._candidates():
            if (
                not self._size_faults(self._run(sample))
                or not self._made.unknowns
                or len(self._attempts) >= _MAX_ATTEMPTS
            ):
                break
        return min(self._attempts.values(), key=self._unfitness)

    # What `Runnable.search` promises

    def arguments(self) -> list[Any]:
        return self._made.arguments(self._typical.sample if self._made.unknowns else self._made.uniform(_TYPICAL))

    def run_once(self) -> tuple[Report, list[Any]]:
        typical = self._typical
        return self._report([typical]), typical.arguments

    def check(self) -> Report:
        typical = self._typical
        cost = self._budget.spent // len(self._attempts)
        self._options = self._options.silenced()._replace(record=False, watch=None)
        for size in _EDGES if self._made.unknowns else ():
            if self._budget.left // 2 > cost:
                self._run(self._solved(self._made.uniform(size)))
        report = self._report([typical, *self._attempts.values()])
        ops = [inst for module in self._program.modules() for inst in module.walk() if is_logged(inst)]
        runs, dead, has_passed = len(self._attempts), set[Inst](), report.passed
        for search, missed in self._unreached_kernels() if has_passed else ():
            if not search.clears(missed) or any(map(is_within_core, search.trials.findings)):
                known = set(map(identity, report.findings))
                alone = filter(is_within_core, KernelCheck(search).check().findings)
                report.findings += (finding for finding in alone if identity(finding) not in known)
                dead |= search.ops.keys() - search.trials.sites - set(search.unreached)
            dead.update(inst for inst in missed - search.trials.sites if search.is_dead(inst))
            runs += len(search.trials.ended)
            self._sites |= search.trials.sites
        unreached = [inst for inst in ops if inst not in self._sites and inst not in dead]
        if has_passed and unreached:
            report.findings.append(worded(ops_unreached(unreached), LANGUAGES[self._program.language]))
        report.findings = Report.of(report.findings).findings
        report.unreached = [inst.location for inst in unreached]
        reached = sum(inst in self._sites for inst in ops)
        report.exploration = Exploration(
            runs, len(ops), reached, len(ops) - reached - len(unreached), (), self._budget.spent
        )
        return report

    def _unreached_kernels(self) -> Iterator[tuple[KernelSearch, set[Inst]]]:
        """A kernel with ops that the program's runs missed is searched on its own, for faults within a core."""
        for program, entry, options in self._kernels:
            ops = {inst for kernel in entry.members for inst in kernel.function.walk() if is_logged(inst)}
            if missed := {inst for inst in ops if inst not in self._sites}:
                yield (
                    KernelSearch(program, entry, [None] * len(entry.values), options._replace(any_blocks=True)),
                    missed,
                )

    # Judging

    @cached_property
    def _kernels(self) -> Sequence[tuple[Runnable, Entry, Options]]:
        options = Options(insert_sync=True, strict=self._options.strict, limits=self._limits)
        return self._folder.kernels(options.silenced())

    @cached_property
    def _model_of(self) -> Callable[[Entry], KernelModel]:
        return cache(lambda entry: model_of(entry, [None] * len(entry.values), range(1, MAX_SIZE)))

    def _nodes(self, finding: Finding) -> list[Node]:
        places = finding.problem.places[:2] if finding.problem else ()
        return [
            node
            for place in places
            for _, entry, _ in self._kernels
            if entry.location.file == place.file
            for node in self._model_of(entry).at(place)
        ]

    def _by_data(self, finding: Finding) -> Precondition | None:
        """The precondition that made-up data broke, if they decide where the ops of a finding go."""
        nodes = self._nodes(finding)
        is_collision = finding.kind in ("race", "stale-cache") and all(a.space == "gm" for a in finding.accesses)
        if not nodes or not (is_collision or finding.kind in _SIZE_FAULTS):
            return None
        by_tile = picks_by_data(finding, nodes)
        inputs = x.sources(term for node in nodes for term in terms_of(node))
        steps = [access.step for access in finding.accesses]
        is_one_trip = is_collision and len({(step.core, step.iterations) for step in steps}) == 1
        if is_one_trip or not (by_tile or any(source.role in ("contents", "computed") for source in inputs)):
            return None
        if is_collision:
            return Precondition("distinct", finding.accesses[0].buffer)
        if isinstance(finding.problem, OutsideBuffer) and finding.problem.buffer:
            return Precondition("in-view", finding.problem.buffer)
        return Precondition("in-range", nodes[0].inst.name.removeprefix("pto."))

    def _report(self, attempts: Sequence[_Attempt]) -> Report:
        typical, findings = attempts[0], dict[Hashable, Finding]()
        is_any_data_made = any(
            arg is None and p.shape is not None for p, arg in zip(self._parameters, self._args, strict=True)
        )
        for attempt in attempts:
            # Sizes that the program is not written for can make any ops collide.
            is_sound = attempt is typical or not self._size_faults(attempt)
            for finding in attempt.report.findings:
                if is_any_data_made and (precondition := self._by_data(finding)):
                    self._preconditions.append(precondition)
                elif attempt is typical or is_within_core(finding) or (is_sound and finding.kind not in _SIZE_FAULTS):
                    findings.setdefault(identity(finding), self._witnessed(finding, attempt))
        report = replace(typical.report, findings=Report.of(findings.values()).findings)
        report.assumed = [*self._made.described(typical.sample), *preconditions(dict.fromkeys(self._preconditions))]
        return report

    def _witnessed(self, finding: Finding, attempt: _Attempt) -> Finding:
        """What sizes may be to blame for is a warning, since no sizes were found that suit the whole program."""
        sample, args = attempt.sample, list(self._args)
        is_doubtful = finding.kind in _SIZE_FAULTS and (bool(self._made.unknowns) or not self._nodes(finding))
        in_all = all(identity(finding) in map(identity, other.report.findings) for other in self._attempts.values())
        for at, parameter in enumerate(self._parameters):
            if x.free([self._made.scalars[at], *self._made.shapes[at]]):
                args[at] = sample[self._made.scalars[at]] if parameter.shape is None else self._made.array(sample, at)
        extents = [f"{unknown} == {value}" for unknown, value in sample.values if unknown not in self._made.scalars]
        options = self._options._replace(assume=[*self._options.assume, *extents])
        severity = "warning" if is_doubtful and finding.severity == "error" else finding.severity
        inputs = frozenset(() if in_all else (unknown.name.partition(".")[0] for unknown in self._made.unknowns))
        problem = finding.problem and finding.problem.replace(severity=severity, depends_on=inputs)
        witness = Witness(
            tuple(args), 1, command_for(self._program, args, options), is_chosen=bool(self._made.unknowns)
        )
        return replace(finding, severity=severity, problem=problem, witness=witness)
