"""An engine together with the commands that have been bound to it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ptolab.engine import Call, ReferenceEngine
from ptolab.findings import Problem
from ptolab.target import CoreKind
from ptolab.trace.table import CommandTable


class BoundCommands(dict[int, Call]):
    """Maps a command's number to the call that performs it on one engine."""

    report: Callable[[Problem], None]  # of the core that has the engine now

    def __init__(self, table: CommandTable, engine: ReferenceEngine) -> None:
        self.table = table
        self.engine = engine

    def __missing__(self, number: int) -> Call:
        command, faults = self.table.commands[number], self.table.faults.get(number)

        def report_and_perform(*operands: Any) -> Any:
            for problem in faults or ():
                self.report(problem)
            try:
                return self.engine.bind(command)(*operands)
            except (ValueError, TypeError, IndexError):  # operands that break a rule need not fit together
                return 0

        call = self[number] = report_and_perform if faults else self.engine.bind(command)
        return call


class EnginePool:
    """Binding a command costs far more than running it, so a kernel keeps its engines and lends them to its blocks."""

    def __init__(self, table: CommandTable) -> None:
        self.table = table
        self._idle: defaultdict[tuple[type[ReferenceEngine], CoreKind], list[BoundCommands]] = defaultdict(list)

    def take(self, engine: type[ReferenceEngine], kind: CoreKind) -> BoundCommands:
        try:
            return self._idle[engine, kind].pop()
        except IndexError:
            return BoundCommands(self.table, engine(self.table.storage))

    def give_back(self, calls: BoundCommands, kind: CoreKind) -> None:
        calls.engine.end()
        del calls.report
        self._idle[type(calls.engine), kind].append(calls)
