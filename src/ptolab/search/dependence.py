"""Tells which findings could be the doing of made-up arguments alone."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ptolab.findings import Finding
from ptolab.findings.memory import OutsideBuffer
from ptolab.ir import Inst, Module, Value
from ptolab.ir import types as t
from ptolab.ops import OPS

_READS_DATA = ("load", "tgetval", "poll")
_PICKS_BY_DATA = ("indices", "idx", "offsets", "idx0")


class InputDependence:
    """Follows, through the text of each function, what depends on loaded data and what on a guessed parameter."""

    def __init__(self, modules: Sequence[Module], guessed: frozenset[str]) -> None:
        self.guessed = guessed
        self.insts: dict[tuple[str, int, int], Inst] = {}
        self.from_data: set[Value | Inst] = set()  # an instruction is in a set if whether it runs depends on it
        self.from_guess: set[Value | Inst] = set()
        for function, _ in (pair for module in modules for pair in module.functions() if pair[0].defined):
            insts = list(function.walk())
            self.insts |= {(at.file, at.line, at.column): inst for inst in insts if (at := inst.location)}
            loads = (inst for inst in insts if inst.name in OPS and OPS[inst.name].action in _READS_DATA)
            self.from_data |= _spread(insts, {value for inst in loads for value in inst.results})
            self.from_guess |= _spread(
                insts, {v for v in function.body.args if repr(v) in guessed and isinstance(v.type, t.Scalar)}
            )

    def downgrade(self, finding: Finding) -> Finding:
        if finding.severity != "error" or not self._doubtful(finding):
            return finding
        note = "this depends on arguments that were made up; pass real ones to be sure"
        return replace(finding, severity="warning", notes=(*finding.notes, note))

    def _doubtful(self, finding: Finding) -> bool:
        insts = [inst for at in finding.locations if (inst := self.insts.get((at.file, at.line, at.column)))]
        if not insts:
            return False
        match finding.kind:
            case "out-of-bounds" | "invalid" | "uninitialized":
                made_up = self.from_data | self.from_guess
                open_buffer = isinstance(finding.problem, OutsideBuffer) and finding.problem.buffer in self.guessed
                by_value = finding.kind != "invalid" or not finding.message.startswith("pto.")
                return open_buffer or (
                    by_value and any(_steered(inst, made_up) or inst.name == "pto.trap" for inst in insts)
                )
            case "deadlock" | "flag-misuse":
                polls = (inst for inst in insts if inst.name == "pto.comm.twait")
                return any(polls) or any(inst in self.from_data or _steered(inst, self.from_data) for inst in insts)
        in_gm = all(access.space == "gm" for access in finding.accesses)
        return in_gm and any(_steered(inst, self.from_data) for inst in insts)


def _steered(inst: Inst, tainted: set[Value | Inst]) -> bool:
    """Whether what it touches, or the id that it uses, depends on the tainted values or on a tile's contents."""
    picks = inst.name in OPS and OPS[inst.name].pipe is not None and any(role in _PICKS_BY_DATA for role in inst.roles)
    return picks or any(value in tainted for value in inst.operands)


def _spread(insts: Sequence[Inst], seeds: Iterable[Value]) -> set[Value | Inst]:
    tainted: set[Value | Inst] = set(seeds)
    size = 0
    while size != len(tainted):  # a second pass carries it round the loops
        size = len(tainted)
        for inst in insts:
            blocks = [block for region in inst.regions for block in region]
            ends = (block.insts[-1] for block in blocks if block.insts and block.insts[-1].name.startswith("scf."))
            if any(value in tainted for source in (inst, *ends) for value in source.operands):
                tainted.update(inst.results, *(block.args for block in blocks), inst.walk())
                if inst.name in OPS and (role := OPS[inst.name].rebinds) in inst.roles:
                    tainted.add(inst[role])
    return tainted
