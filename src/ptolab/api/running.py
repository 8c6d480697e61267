"""Makes a machine, runs it, and gathers the report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ptolab.api.garbage import rare_collections
from ptolab.api.options import Options
from ptolab.events import Observer
from ptolab.machine import Machine
from ptolab.report import Report
from ptolab.target import Target


class Runner:
    """One program on one set of arguments. `start` puts the arguments and the work on a machine."""

    def __init__(self, target: Target, options: Options, start: Callable[[Machine], None]) -> None:
        self.target = target
        self.options = options
        self.start = start
        self.printed: list[str] = []
        self.written: set[str] = set()
        self.overrun: dict[str, int] = {}

    def run(self, observers: Sequence[Observer] = (), undoable: bool = False) -> Machine:
        """If it is `undoable`, `machine.memory.undo()` puts the arguments back; `memory.saved` lists those written."""
        machine = self._run([*observers, *self.options.observers], 0, undoable, self._print)
        memory = machine.memory
        self.written = set(map(parameter_name, memory.written_names()))
        overrun = [(memory.info[number], size) for number, size in memory.wanted.items()]
        self.overrun = {parameter_name(buffer.name): size for buffer, size in overrun if size > buffer.size}
        return machine

    def repeat(self, fill: int, observers: Sequence[Observer] = ()) -> Machine:
        """An undoable run that shows the user nothing, in which undefined memory holds the byte `fill`."""
        return self._run(observers, fill, True, None)

    def _print(self, text: str) -> None:
        self.printed.append(text)
        self.options.output(text)

    def _run(
        self, observers: Sequence[Observer], fill: int, undoable: bool, output: Callable[[str], None] | None
    ) -> Machine:
        options = self.options
        machine = Machine(
            self.target,
            options.devices,
            seed=options.seed,
            limits=options.limits,
            observers=observers,
            fill=fill,
            undoable=undoable,
            output=output,
        )
        try:
            self.start(machine)
            machine.run()
        except KeyboardInterrupt as interrupt:
            for place in machine.whereabouts():
                interrupt.add_note(place)
            raise
        return machine


def parameter_name(buffer_name: str) -> str:
    return buffer_name.removeprefix("%").partition(" of rank")[0]


@rare_collections()
def execute(target: Target, options: Options, start: Callable[[Machine], None], memo: dict[Any, Any]) -> Report:
    recording = None
    if options.record:
        from ptolab.timeline import Recording

        recording = Recording(target)
        options = options._replace(observers=[*options.observers, recording])
    runner = Runner(target, options, start)
    if options.check:
        from ptolab.api.checking import checked_findings

        findings = checked_findings(runner, memo)
    else:
        findings = runner.run().findings
    return Report.of(
        findings,
        checked=bool(options.check),
        printed=runner.printed,
        written=runner.written,
        overrun=runner.overrun,
        recording=recording,
    )
