"""Makes the command of a scope that has been recorded."""

from __future__ import annotations

from collections.abc import Callable
from itertools import compress
from typing import Any

from ptolab.device.core import Core
from ptolab.numerics.plan import Array
from ptolab.steps.byte_sets import Variants, byte_accesses
from ptolab.steps.vector.analysis import ScopeAnalysis, runs_in
from ptolab.steps.vector.tape import Tape
from ptolab.target import Pipe
from ptolab.trace import LocalAccess
from ptolab.trace.commands import Origin
from ptolab.trace.table import CommandTable
from ptolab.trace.vector import Opcode, VectorScope

_REMEMBERED_OUTCOMES = 64


def _accesses(analysis: ScopeAnalysis) -> tuple[LocalAccess, ...]:
    touched = [(by, writes, pages) for (by, writes), pages in analysis.touched.items() if any(pages.values())]
    return tuple(one for by, writes, pages in touched for one in byte_accesses(by, runs_in(pages), writes))


def _issues(opcodes: list[Opcode]) -> int:
    """The slots that the vector unit spends. Loads issue beside the other work, and so do stores."""
    loads = opcodes.count(Opcode.READ) + opcodes.count(Opcode.GATHER)
    stores = opcodes.count(Opcode.WRITE) + opcodes.count(Opcode.SCATTER)
    return max(loads, stores, opcodes.count(Opcode.COMPUTE))


class ScopePlan:
    """What a scope does for one set of values of the scalars that steer it.

    `results` are the scope's values that later code uses: each scalar, and each register if it is a constant.
    """

    def __init__(self, table: CommandTable, origin: Origin, tape: Tape, results: tuple[Any, ...]) -> None:
        self.results = results
        self.steps = tape.steps
        self._table = table
        self._instructions = tape.instructions
        self._outcomes: dict[bytes, tuple[int, ScopeAnalysis]] = {}
        analysis = ScopeAnalysis(tape.instructions, table.storage, {})
        opcodes = [instruction.opcode for instruction in tape.instructions]
        is_work = [opcode is not Opcode.BARRIER for opcode in opcodes]
        work, live = tuple(compress(tape.instructions, is_work)), analysis.live
        self._command = VectorScope(
            origin,
            Pipe.V,
            _accesses(analysis),
            issues=_issues(opcodes),
            sites=frozenset(tape.sites),
            instructions=work,
            depths=tuple(compress(analysis.depths, is_work)),
            live=tuple(live.get(one.result, 0) if one.result else one.type.every_lane for one in work),
            watched=tuple(analysis.watched),
        )
        self._variants = Variants(table, self._command)
        later = () if analysis.watched else analysis.problems.values()  # or else each run reports its own
        self.number = table.add(self._command, [*tape.problems.values(), *tape.unflushed.values(), *later])

    def follow_up(self, core: Core) -> Callable[[list[Array]], None] | None:
        """For the step that has just been logged: the call that puts the bytes that it really accessed in the trace."""
        if not self._command.watched:
            return None
        position = len(core.trace.steps) - 1

        def observe(values: list[Array]) -> None:
            core.trace.steps[position], analysis = self._outcome(values)
            for problem in analysis.problems.values():
                core.report(problem)

        return observe

    def _outcome(self, values: list[Array]) -> tuple[int, ScopeAnalysis]:
        key = b"".join(value.tobytes() for value in values)
        if outcome := self._outcomes.get(key):
            return outcome
        observed = dict(zip(self._command.watched, values, strict=True))
        analysis = ScopeAnalysis(self._instructions, self._table.storage, observed)
        outcome = self._variants.number(_accesses(analysis)), analysis
        if len(self._outcomes) < _REMEMBERED_OUTCOMES:
            self._outcomes[key] = outcome
        return outcome
