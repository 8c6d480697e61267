"""Gathers the runs of a search into one report."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ptolab.diagnostics import SEVERITIES, Severity
from ptolab.findings import Finding, Problem
from ptolab.findings.hangs import AwaitedBufferId, AwaitedFlag, Deadlock
from ptolab.findings.search import Exploration, Precondition, SearchCutShort, Witness
from ptolab.findings.sync import BufferIdMisused, FlagLeftSet, FlagSetTwice
from ptolab.inputs.bind import element_of
from ptolab.inputs.parameters import plain_name
from ptolab.report import Report
from ptolab.report.wording import LANGUAGES, worded
from ptolab.report.wording.search import preconditions
from ptolab.search import witnesses
from ptolab.search.accesses import inside
from ptolab.search.attribution import Attribution, Ruling, input_names, picks_by_data
from ptolab.search.command_line import command_for
from ptolab.search.coverage import ops_unreached
from ptolab.search.kernel import KernelSearch
from ptolab.search.samples import Sample
from ptolab.search.symbolic.terms import Variable
from ptolab.search.trials import Trial

SYNC_FAULTS = ("race", "deadlock", "flag-misuse")
_WORK_PER_WITNESS = 100_000
_WORK_FOR_VALUES = 100_000  # a typical run that costs more is repeated with its tiles computed only if need be


class KernelCheck(NamedTuple):
    """What `Runnable.search` gives for a kernel."""

    search: KernelSearch

    def check(self) -> Report:
        search = self.search
        trials, options = search.trials, search.options
        if not search.origin.values:  # there is only one run to make
            shown = trials.show(search.typical)[0]
            search.conclude_from_one_run()
            return _Judge(search, shrinks=False).report(shown, is_search=True)
        search.explore()
        typical = trials.done[search.typical]
        is_watched = (
            options.watch
            or options.record
            or options.expect
            or any("print" in node.action for node in search.model.ops)
        )
        if not is_watched and not (typical and not typical.is_full and typical.full_work <= _WORK_FOR_VALUES):
            return _Judge(search, shrinks=True).report(trials.ended[0], is_search=True)
        faulty = (trial.sample for trial in trials.ended if options.record and trial.report.verdict == "error")
        shown = trials.show(next(faulty, search.typical))[0]
        return _Judge(search, shrinks=not options.record).report(shown, is_search=True)

    def run_once(self) -> tuple[Report, list[Any]]:
        search = self.search
        shown, arguments = search.trials.show(search.typical)
        return _Judge(search, shrinks=False).report(shown, is_search=False), arguments

    def arguments(self) -> list[Any]:
        search = self.search
        search.trials.size_buffers(search.typical)
        return search.maker.arguments(search.typical, "seeded")


def chosen_values(search: KernelSearch, sample: Sample) -> list[str]:
    """What was made up for one run."""
    arguments = [unknown for unknown in search.model.arguments if isinstance(unknown, Variable)]
    scalars = [f"%{v} = {1 if sample[v] is v else sample[v]}" for v in arguments if v.role == "argument"]
    buffers = []
    for position, count in search.maker.counts(sample).items():
        value = search.entry.values[position]
        contents = "" if search.maker.is_seeded(sample, position, count) else "not seeded, "
        buffers.append(f"{value} ({contents}{count} x {element_of(value)})")
    return list(filter(None, [", ".join(scalars), f"seeded data in {', '.join(buffers)}" if buffers else ""]))


class _Judge:
    def __init__(self, search: KernelSearch, shrinks: bool) -> None:
        self._search, self._trials, self._shrinks = search, search.trials, shrinks
        buffers = [plain_name(value.name) for value in search.entry.values]
        search.budget.units += _WORK_PER_WITNESS  # telling faults from preconditions is never cut short
        self._attribution = Attribution(search.model, search.solver, search.program.target, buffers)
        self._preconditions: list[Precondition] = []

    def report(self, first: Trial, is_search: bool) -> Report:
        search, trials = self._search, self._trials
        unreached = search.unreached
        findings: dict[Hashable, Finding] = {}
        while fresh := [key for trial in (first, *trials.ended) for key in trial.faults if key not in findings]:
            findings[fresh[0]] = self._judged(fresh[0], first)  # shrinking one finding can show another
        kept = [finding for finding in findings.values() if finding.witness]
        waived = max(trial.report.waived for trial in trials.ended)
        proved = [] if waived or any(finding.kind == "unsupported" for finding in kept) else search.proved
        if faults := [finding for finding in findings.values() if finding.kind in SYNC_FAULTS]:
            are_apart = all(len({access.step.core for access in finding.accesses}) > 1 for finding in faults)
            proved = [claim for claim in proved if claim == "within cores" and are_apart]
        if is_search and all(finding.severity != "error" and finding.kind != "unsupported" for finding in kept):
            kept += (worded(problem, LANGUAGES[search.program.language]) for problem in self._gaps(len(proved) == 2))
        report = replace(first.report, findings=Report.of(kept).findings, waived=waived, assumed=[])
        report.unreached = [inst.location for inst in unreached]
        if not is_search or not search.origin.values:
            report.assumed += chosen_values(search, first.sample)
        if is_search:
            self._preconditions = [*search.preconditions, *self._preconditions, *self._index_preconditions()]
            reached = len(search.ops.keys() & trials.sites)
            dead = len(search.ops) - reached - len(search.unreached)
            runs = len(trials.ended)
            report.exploration = Exploration(runs, len(search.ops), reached, dead, tuple(proved), search.budget.spent)
        report.assumed += preconditions(dict.fromkeys(self._preconditions))
        return report

    def _gaps(self, is_proved: bool) -> Iterator[Problem]:
        search = self._search
        if unreached := search.unreached:
            yield ops_unreached(unreached)
        if cases := self._trials.open_doubts + (0 if is_proved else search.untried):
            limit = search.budget.units - _WORK_PER_WITNESS
            yield SearchCutShort(kind="unsupported", severity="warning", limit=limit, cases=cases)

    def _index_preconditions(self) -> Iterator[Precondition]:
        """The search never tries to break these."""
        model, solver = self._search.model, self._search.solver
        for node, use in model.uses:
            if use.view.extents and model.indices([inside(use)]) and not solver.always(inside(use), node.guard):
                yield from filter(None, [self._attribution.overrun(node, use).precondition])

    def _ruling(self, key: Hashable, trial: Trial) -> Ruling:
        finding = trial.faults[key]
        sites = {node.inst for node in self._trials.nodes_of(finding)}
        comparable = [other for other in self._trials.ended if other.is_full or not self._needs_values(key, trial)]
        passed = (other.faults.get(key) for other in comparable if not sites.isdisjoint(other.sites))
        is_avoidable = any(same is None or same.severity != finding.severity for same in passed)
        ruling = self._attribution.rule(finding, trial.sample, is_avoidable)
        if ruling == Ruling() and finding.kind == "race" and self._follows_overrun(finding, trial):
            return Ruling(at_most="warning")
        if (
            ruling == Ruling()
            and finding.kind == "out-of-bounds"
            and self._picks_by_data(finding)
            and self._search.maker.made
        ):
            # Seeded numbers need not be valid indices, but zeros are.
            again = self._trials.with_values(trial.sample, "zeros")
            if again and key not in again.faults:
                return Ruling(Precondition("in-range", next(iter(sites)).name.removeprefix("pto.")))
        return ruling

    def _follows_overrun(self, race: Finding, trial: Trial) -> bool:
        """Whether one of its ops left its view in that run, as it does only for some arguments."""
        places = {str(access.step.location) for access in race.accesses if access.space == "gm"}
        overruns = (f for f in trial.report.findings if f.kind == "out-of-bounds" and f.locations)
        own = (finding for finding in overruns if str(finding.locations[0]) in places)
        return any(self._attribution.rule(finding, trial.sample, True) != Ruling() for finding in own)

    def _needs_values(self, key: Hashable, trial: Trial) -> bool:
        return trial.faults[key].kind == "uninitialized" or self._picks_by_data(trial.faults[key])

    def _picks_by_data(self, finding: Finding) -> bool:
        return picks_by_data(finding, self._trials.nodes_of(finding))

    def _judged(self, key: Hashable, first: Trial) -> Finding:
        """The finding, with a witness unless all the runs that showed it broke a precondition."""
        runs = [trial for trial in (first, *self._trials.ended) if key in trial.faults]
        ruling, trial = self._gravest(key, runs)
        finding = trial.faults[key]
        if ruling.precondition:
            self._preconditions.append(ruling.precondition)
            return finding
        minimal = self._minimal(key, trial, ruling)
        shown = self._trials.done.get(minimal.sample) or trial
        finding = shown.faults.get(key, finding)
        condition = f"unless {ruling.unless}" if ruling.unless else minimal.condition and f"when {minimal.condition}"
        severity = _severity(finding, ruling)
        inputs = frozenset(input_names(minimal.needed)) - {"blocks"}
        problem = finding.problem and finding.problem.replace(severity=severity, depends_on=inputs)
        return replace(finding, severity=severity, problem=problem, witness=self._witness(minimal, condition))

    def _gravest(self, key: Hashable, runs: Sequence[Trial]) -> tuple[Ruling, Trial]:
        """The first run in which the finding weighs most, with the ruling on it there."""
        most = min(SEVERITIES.index(trial.faults[key].severity) for trial in runs)
        ruled: dict[tuple[bool, int], tuple[Ruling, Trial]] = {}
        for trial in runs:
            ruling = self._ruling(key, trial)
            rank = bool(ruling.precondition), SEVERITIES.index(_severity(trial.faults[key], ruling))
            ruled.setdefault(rank, (ruling, trial))
            if rank == (False, most):
                break
        return ruled[min(ruled)]

    def _minimal(self, key: Hashable, trial: Trial, ruling: Ruling) -> witnesses.Minimal:
        search, finding = self._search, trial.faults[key]
        unknowns = [unknown for unknown, _ in trial.sample.values]
        if not self._shrinks or _severity(finding, ruling) == "note" or finding.kind == "unsupported":
            return witnesses.Minimal(trial.sample, unknowns, "")
        stop = min(search.budget.spent + _WORK_PER_WITNESS, search.budget.units - _WORK_PER_WITNESS // 2)
        needs_values = trial.is_full and (self._needs_values(key, trial) or key in self._only_with_values())

        def shows(sample: Sample) -> bool | None:
            known = self._trials.done.get(sample)
            if not search.allows(sample):
                return None
            if not known or (needs_values and not known.is_full):
                known = self._trials.run(sample, stop - search.budget.spent, needs_values)
            if not known or (needs_values and not known.is_full):
                return None
            return key in known.faults and self._ruling(key, known) == ruling

        return witnesses.minimized(trial.sample, shows)

    def _only_with_values(self) -> set[Hashable]:
        full = {key for trial in self._trials.ended if trial.is_full for key in trial.faults}
        return full - {key for trial in self._trials.ended if not trial.is_full for key in trial.faults}

    def _witness(self, minimal: witnesses.Minimal, condition: str) -> Witness:
        search, sample = self._search, minimal.sample
        args, counts = list(search.args), search.maker.counts(sample)
        stated = []
        for unknown in minimal.needed:
            if unknown.role == "argument":
                args[unknown.number] = sample[unknown]
            elif unknown.role == "contents":
                args[unknown.number] = search.maker.array(sample, unknown.number, counts[unknown.number], "zeros")
                cells = [f"{unknown}[{index}] == {value}" for (owner, index), value in sample.cells if owner == unknown]
                stated += cells or [f"{unknown} == {sample[unknown]}"]
        blocks = sample[search.model.blocks]
        options = search.options._replace(blocks=blocks, assume=[*search.options.assume, *stated])
        return Witness(tuple(args), blocks, command_for(search.program, args, options), condition, bool(sample.values))


def _severity(finding: Finding, ruling: Ruling) -> Severity:
    return max(finding.severity, ruling.at_most, key=SEVERITIES.index)


def is_within_core(finding: Finding) -> bool:
    """Whether it is a fault of sync among the pipes of one core, on its own buffers."""
    if finding.kind not in SYNC_FAULTS:
        return False
    cores = {access.step.core for access in finding.accesses}
    if isinstance(finding.problem, Deadlock):
        return all(isinstance(wait.awaited, AwaitedFlag | AwaitedBufferId) for wait in finding.problem.waits)
    if finding.kind == "race":
        return len(cores) < 2 and all(access.space != "gm" for access in finding.accesses)
    return isinstance(finding.problem, FlagSetTwice | FlagLeftSet | BufferIdMisused)
