"""Runs of one program on chosen arguments. Every finding of a search comes from one of these."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ptolab.driver.options import Options
from ptolab.driver.runnable import Runnable
from ptolab.findings import Finding
from ptolab.findings.races import SharedRace
from ptolab.findings.search import NeedsValues
from ptolab.report import Report
from ptolab.search.budget import Budget
from ptolab.search.buffers import ArgumentMaker, Data
from ptolab.search.coverage import BYTES_PER_WORK, Coverage, OverBudget, identity
from ptolab.search.samples import Sample
from ptolab.search.symbolic.model import KernelModel, LoopNode, Node
from ptolab.search.symbolic.terms import COMPUTED
from ptolab.trace import Command, Site

_WORK_PER_RUN = 1000
_GROWTHS = 8  # the most runs in which open buffers find their size
_STEPS_PER_WORK = 4  # `Limits.steps` also counts scalar ops, which leave no mark in a trace
_MAX_BLOCKS = 4096


@dataclass(frozen=True)
class Trial:
    sample: Sample
    report: Report
    sites: set[Site]
    full_work: int  # what it costs with the tiles computed
    is_full: bool  # they were
    doubts: frozenset[Hashable] = frozenset()  # possible faults that only the tiles' values can decide

    @cached_property
    def faults(self) -> dict[Hashable, Finding]:
        return {identity(finding): finding for finding in reversed(self.report.findings)}


class Trials:
    def __init__(
        self, program: Runnable, model: KernelModel, maker: ArgumentMaker, options: Options, budget: Budget
    ) -> None:
        self._program, self._model, self._maker, self._budget = program, model, maker, budget
        self._options = options
        self._quiet = options.silenced()._replace(watch=None, record=False, expect=(), intermediates=False)
        self._needs_values = COMPUTED in model.steering or options.engine == "reference"
        self._settled: set[Hashable] = set()
        self.done: dict[Sample, Trial | None] = {}  # None for one that was too long to run
        self.commands: dict[Command, None] = {}
        self.sites: set[Site] = set()

    @property
    def ended(self) -> list[Trial]:
        return [trial for trial in self.done.values() if trial]

    @property
    def findings(self) -> list[Finding]:
        return [finding for trial in self.ended for finding in trial.report.findings]

    def run(self, sample: Sample, allowed: float | None = None, with_values: bool = False) -> Trial | None:
        """Tiles are computed only if their values steer the kernel, or decide whether something is a fault."""
        known = self.done.get(sample)
        if sample not in self.done or (with_values and known and not known.is_full):
            allowed = self._budget.left // 2 if allowed is None else allowed
            trial = self._attempt(sample, self._needs_values or with_values, allowed) or known
            if trial and not trial.doubts <= self._settled:
                trial = self._settle(trial, allowed)
            self.done[sample] = trial
        return self.done[sample]

    def _settle(self, trial: Trial, allowed: float) -> Trial | None:
        """Each doubt is settled once, by the first sample that raises it."""
        full = self._attempt(trial.sample, True, allowed) if trial.full_work <= allowed else None
        if full:
            self._settled |= trial.doubts
        return full or trial

    @property
    def open_doubts(self) -> int:
        return len({doubt for trial in self.ended for doubt in trial.doubts} - self._settled)

    def with_values(self, sample: Sample, data: Data = "seeded") -> Trial | None:
        return self._attempt(sample, True, float("inf"), data)

    def size_buffers(self, sample: Sample) -> None:
        self._maker.counts(sample)
        if self._maker.open and sample not in self.done:
            self._attempt(sample, self._needs_values, float("inf"))

    def show(self, sample: Sample) -> tuple[Trial, list[Any]]:
        """The run that the user watches and records. It also gives the arguments as it left them."""
        self.size_buffers(sample)
        arguments = self._maker.arguments(sample, "seeded")
        coverage, options = Coverage(self.commands), self._options
        report = self._program.execute(
            arguments, options._replace(blocks=sample[self._model.blocks], observers=[*options.observers, coverage])
        )
        self.sites |= coverage.sites
        trial = self.done[sample] = Trial(sample, report, coverage.sites, 0, True)
        return trial, arguments

    def _attempt(self, sample: Sample, is_full: bool, allowed: float, data: Data = "seeded") -> Trial | None:
        options, limits = self._quiet, self._quiet.limits
        blocks, setup = sample[self._model.blocks], self._maker.size(sample) // BYTES_PER_WORK
        if allowed < float("inf") and (blocks > _MAX_BLOCKS or _WORK_PER_RUN + (setup if is_full else 0) > allowed):
            return None
        steps = int(min(limits.steps, allowed * _STEPS_PER_WORK))
        for _ in range(_GROWTHS):
            coverage = Coverage(self.commands, allowed)
            case = options._replace(
                blocks=blocks, limits=limits._replace(steps=steps), observers=[*options.observers, coverage]
            )
            arguments = self._maker.arguments(sample, data if is_full else "zeros")
            try:
                report = self._program.execute(arguments, case if is_full else case._replace(engine="skeleton"))
            except OverBudget:
                return None
            finally:
                self._budget.spend(_WORK_PER_RUN + coverage.work + (setup + coverage.arithmetic if is_full else 0))
            if not self._maker.grow(report.overrun):
                break
        if steps < limits.steps and any(map(self._is_step_limit, report.findings)):
            return None
        self.sites |= coverage.sites
        doubted = [] if is_full else list(filter(_is_doubt, report.findings))
        report.findings = [finding for finding in report.findings if finding not in doubted]
        doubts = frozenset(map(identity, doubted))
        return Trial(sample, report, coverage.sites, coverage.work + setup + coverage.arithmetic, is_full, doubts)

    def _is_step_limit(self, finding: Finding) -> bool:
        """Only that limit stops a core at a loop."""
        return finding.kind == "unsupported" and any(isinstance(node, LoopNode) for node in self.nodes_of(finding))

    def nodes_of(self, finding: Finding) -> list[Node]:
        """Those of the op that it names first."""
        return self._model.at(finding.locations[0]) if finding.locations else []


def _is_doubt(finding: Finding) -> bool:
    """With no tile arithmetic, a run cannot tell if undefined data matter, or if two lanes store the same values."""
    if not isinstance(finding.problem, SharedRace) or not all(access.writes for access in finding.accesses):
        return isinstance(finding.problem, NeedsValues)
    one, other = (access.step.core for access in finding.accesses)
    return (one.device, one.block) == (other.device, other.block) and {one.slot, other.slot} == {1, 2}
