"""`ptolab fix` for a `.pto` file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ptolab.api.fix.result import FixResult, fix_result, source_lines, text_of
from ptolab.api.kernel_program import KernelProgram
from ptolab.api.load import load_source
from ptolab.diagnostics import Source
from ptolab.driver.options import Options
from ptolab.findings import Finding
from ptolab.ir import Module
from ptolab.ops.functions import is_micro_op, wants_sync
from ptolab.ops.kinds import action_of
from ptolab.passes.sync.complete import OpPlace, Races, missing_drains, missing_halves, missing_order
from ptolab.passes.sync.insert import SyncPlan
from ptolab.passes.sync.splice import SharedLine, SourceLine, splice
from ptolab.report import Report
from ptolab.target import Target

_ROUNDS = 12  # a run may show only the first of several faults, so checking and mending take turns
_FLAG_FAULTS = ("deadlock", "flag-misuse")
_LEFT_TO_THE_AUTHOR = {
    "race": "flags and barriers order the pipes of one core; a race between cores or devices, or between "
    "two pointers to one array, needs a change of protocol",
    "deadlock": "only a missing half of a flag with a static id can be supplied; events, pipes and barriers "
    "between cores need a change of protocol",
    "flag-misuse": "only a missing half of a flag with a static id can be supplied; other ids and events "
    "need a change of protocol",
    "stale-cache": "where to flush the scalar cache depends on the protocol between cores",
}


def fix_ir(path: Path, write: bool, arch: str | None, args: Sequence[Any], options: Options) -> FixResult:
    lines = source_lines(path, options.limits)
    fixer = _Fixer(str(path) if write else f"{path} (fixed)", arch, args, options)
    original = fixer.check(lines, str(path))
    try:
        fixed = fixer.order(fixer.balance(original))
    except SharedLine as shared:
        raise shared.inst.error("sync is needed beside this op, but there is no line break to put it at") from None
    remarks = _remarks(fixed, len(fixed.lines) - len(lines))
    return fix_result(path, write, fixed.lines, original.report, fixed.report, remarks)


class _Draft(NamedTuple):
    lines: list[SourceLine]
    program: KernelProgram
    report: Report

    def findings(self, *kinds: str) -> list[Finding]:
        return [finding for finding in self.report.findings if finding.kind in kinds]

    def races(self) -> dict[frozenset[OpPlace], frozenset[OpPlace]]:
        """The two ops of each race. The key has their places in the original text, and the value those in this one."""
        pairs = (frozenset(map(OpPlace.of, finding.locations[:2])) for finding in self.findings("race"))
        return {frozenset(OpPlace(self.lines[at.line - 1].number, at.column) for at in pair): pair for pair in pairs}


class _Fixer:
    def __init__(self, name: str, arch: str | None, args: Sequence[Any], options: Options) -> None:
        self._name = name
        self._arch = arch
        self._args = args
        self._options = options

    def check(self, lines: list[SourceLine], name: str) -> _Draft:
        program = load_source(Source(name, text_of(lines)), self._arch, self._options.limits)
        return _Draft(lines, program, program.check_all(self._args, self._options))

    def balance(self, original: _Draft) -> _Draft:
        """Supplies missing sets and waits. A flag that is only held up by something else is left alone."""
        draft = original
        for _ in range(_ROUNDS):
            places = {OpPlace.of(at) for finding in draft.findings(*_FLAG_FAULTS) for at in finding.locations}
            plan = missing_halves(draft.program.module, draft.program.target, places) if places else {}
            if not plan:
                break
            draft = self._with(draft, plan)
        return draft if len(draft.findings(*_FLAG_FAULTS)) < len(original.findings(*_FLAG_FAULTS)) else original

    def order(self, draft: _Draft) -> _Draft:
        if any(map(is_micro_op, draft.program.module.walk())):
            return self._order_micro_ops(draft)
        # The text alone does not tell which conflicts the author has waived.
        draft = self._mend(draft, partial(missing_order, only_races=draft.report.waived > 0))
        return self._mend(draft, missing_drains)

    def _order_micro_ops(self, draft: _Draft) -> _Draft:
        from ptolab.passes.sync.micro import missing_micro_sync

        for _ in range(_ROUNDS):
            plan = missing_micro_sync(
                draft.program.module, filter(None, (race.problem for race in draft.findings("race")))
            )
            trial = self._with(draft, plan) if plan else draft
            if draft.races().keys() <= trial.races().keys():
                break
            draft = trial
        return draft

    def _mend(self, draft: _Draft, missing: Callable[[Module, Target, bool, Races], SyncPlan]) -> _Draft:
        """What is added for a race that stays, as one between cores does, is taken out again."""
        stubborn: set[frozenset[OpPlace]] = set()
        for _ in range(_ROUNDS):
            races = {key: places for key, places in draft.races().items() if key not in stubborn}
            module = draft.program.module
            plan = missing(
                module, draft.program.target, wants_sync(module, self._options.insert_sync), set(races.values())
            )
            if not plan:
                break
            trial = self._with(draft, plan)
            if stayed := races.keys() & trial.races().keys():
                stubborn |= stayed
            else:
                draft = trial
        return draft

    def _with(self, draft: _Draft, plan: SyncPlan) -> _Draft:
        return self.check(splice(draft.lines, draft.program.module, plan), self._name)


def _remarks(fixed: _Draft, added: int) -> tuple[str, ...]:
    kinds = {finding.kind: None for finding in fixed.report.findings if finding.severity != "note"}
    remarks = [
        f"cannot repair the {kind}: {_LEFT_TO_THE_AUTHOR[kind]}" for kind in kinds if kind in _LEFT_TO_THE_AUTHOR
    ]
    if others := [kind for kind in kinds if kind not in _LEFT_TO_THE_AUTHOR]:
        remarks.append(f"cannot repair what is not a lack of sync: {', '.join(others)}")
    allocations = (
        inst for inst in fixed.program.module.walk() if action_of(inst) in ("alloc_tile", "alloc_multi_tile")
    )
    if added and any("addr" not in inst.roles for inst in allocations):
        remarks.append(
            "tiles with no address were taken not to overlap; if a memory planner lets two of them share bytes, "
            "that needs more sync, so fix the planned IR instead"
        )
    return tuple(remarks)
