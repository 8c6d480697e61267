"""`ptolab fix`: adds the sync that a kernel file lacks, and checks the result."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from ptolab.api.kernel_program import KernelProgram
from ptolab.api.load import CPP_SUFFIXES, load_source, target_named
from ptolab.diagnostics import InputError, Source
from ptolab.driver.options import Keywords, Options
from ptolab.files import replacing
from ptolab.findings import Finding
from ptolab.ir import Module
from ptolab.limits import Limits
from ptolab.ops.functions import is_micro_op, wants_sync
from ptolab.ops.kinds import action_of
from ptolab.passes.sync.complete import OpPlace, Races, missing_drains, missing_halves, missing_order
from ptolab.passes.sync.insert import SyncPlan
from ptolab.passes.sync.splice import SharedLine, SourceLine, splice, unified_diff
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
_LEFT_IN_CPP = (
    "in C++, only races between the pipes of one core are repaired, and only before a statement of this file that "
    "starts its line; follow the help of each finding that is left"
)


@dataclass(frozen=True)
class Fix:
    data: bytes  # the file with the new lines
    diff: bytes  # unified; empty if nothing is added
    added: int  # lines
    before: Report
    after: Report  # its findings are those that are left, at their lines in `data`
    remarks: tuple[str, ...]  # why they are left, and what else the author should know

    def to_json(self) -> dict[str, Any]:
        facts = {"added": self.added, "diff": self.diff.decode(errors="replace"), "remarks": list(self.remarks)}
        return self.after.to_json() | facts | {"before": self.before.to_json()}


def fix(
    path: str | os.PathLike[str],
    *args: Any,
    arch: str | None = None,
    write: bool = False,
    include: Sequence[str | os.PathLike[str]] = (),
    defines: Mapping[str, object] | None = None,
    **keywords: Unpack[Keywords],
) -> Fix:
    """Works out the missing flags and barriers of a `.pto` or C++ file; with `write`, also puts them in it.

    `args` and the keywords are those of `Program.check`, which runs before and after. With `insert_sync`, the functions
    that ptoas will synchronize are left to it.
    """
    return fix_file(Path(path), args, arch, write, Options.for_check(keywords), include, defines or {})


def fix_file(
    path: Path,
    args: Sequence[Any],
    arch: str | None,
    write: bool,
    options: Options,
    include: Sequence[str | os.PathLike[str]],
    defines: Mapping[str, object],
) -> Fix:
    lines = source_lines(path)
    if path.suffix in CPP_SUFFIXES:
        from ptolab.api.cpp_program import load_cpp
        from ptolab.api.fix_cpp import with_sync
        from ptolab.api.fix_lines import fixed_by_lines

        def check(source: Source) -> Report:
            program = load_cpp(source, target_named(arch or "a3"), include, defines, options.limits or Limits())
            return program.check_all(args, options._replace(check=True, output=lambda text: None))

        first, best = fixed_by_lines(str(path), lines, check, with_sync)
        remarks = (_LEFT_IN_CPP,) if best.report.verdict == "error" else ()
        return fix_result(path, write, best.lines, first.report, best.report, remarks)
    fixer = _Fixer(str(path) if write else f"{path} (fixed)", arch, args, options)
    original = fixer.check(lines, str(path))
    try:
        fixed = fixer.order(fixer.balance(original))
    except SharedLine as shared:
        raise shared.inst.error("sync is needed beside this op, but there is no line break to put it at") from None
    return fix_result(
        path, write, fixed.lines, original.report, fixed.report, _remarks(fixed, len(fixed.lines) - len(lines))
    )


def source_lines(path: Path) -> list[SourceLine]:
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: fix takes one .pto file, and not a folder or a stream")
    Source.read(path)  # refuses what cannot be read, or is too large
    return [SourceLine(data, number) for number, data in enumerate(path.read_bytes().splitlines(keepends=True), 1)]


def fix_result(
    path: Path, write: bool, lines: list[SourceLine], before: Report, after: Report, remarks: tuple[str, ...]
) -> Fix:
    data = b"".join(line.data for line in lines)
    added = sum(line.added for line in lines)
    if write and added:
        with replacing(path) as file:
            file.write(data)
    return Fix(data, unified_diff(os.fsencode(path), lines), added, before, after, remarks)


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
        self._options = options._replace(check=True, output=lambda text: None)

    def check(self, lines: list[SourceLine], name: str) -> _Draft:
        data = io.BytesIO(b"".join(line.data for line in lines))
        text = io.TextIOWrapper(data, encoding="utf-8-sig", errors="replace").read()
        program = load_source(Source(name, text), self._arch)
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
