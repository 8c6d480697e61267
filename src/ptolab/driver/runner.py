"""Makes a machine and runs it, as often as a job needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ptolab.device import Machine
from ptolab.driver.options import Options
from ptolab.findings.names import cores_phrase
from ptolab.target import Target
from ptolab.trace import Observer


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
            engine=options.engine,
            output=output,
        )
        try:
            self.start(machine)
            machine.run()
        except KeyboardInterrupt as interrupt:
            for site, cores in machine.whereabouts().items():
                interrupt.add_note(f"{cores_phrase(cores, machine.devices)}: {site.location} ({site.name})")
            raise
        return machine


def parameter_name(buffer_name: str) -> str:
    return buffer_name.removeprefix("%").partition(" of rank")[0]
