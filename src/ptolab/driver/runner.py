"""Makes a machine and runs it, as often as a job needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ptolab.device import Machine
from ptolab.driver.options import Options
from ptolab.engine import ENGINES, ReferenceEngine
from ptolab.engine.buffers import GlobalBuffer
from ptolab.engine.memory import GlobalMemory
from ptolab.findings.names import cores_phrase
from ptolab.target import Target
from ptolab.trace import Observer


class Runner:
    """One program on one set of arguments. `start` puts the arguments and the work on a machine."""

    machine: Machine  # that of the first run, once it has started

    def __init__(
        self, target: Target, options: Options, start: Callable[[Machine], None], keeps_intermediates: bool
    ) -> None:
        self.target = target
        self.options = options
        self.start = start
        self.keeps_intermediates = keeps_intermediates
        self.allocation = options.limits.allocation
        self.printed: list[str] = []
        self.written: set[str] = set()
        self.overrun: dict[str, int] = {}

    def run(self, observers: Sequence[Observer] = ()) -> Machine:
        """If it may have to be repeated, its memory keeps what the arguments held at the start."""
        memory = GlobalMemory(self.allocation, undoable=bool(self.options.check or self.options.expect))
        self.machine = machine = self._run(memory, [*observers, *self.options.observers], None, self._printer())
        self.written = set(map(parameter_name, memory.written_names()))
        overrun = [(memory.info[number], size) for number, size in memory.wanted.items()]
        self.overrun = {parameter_name(buffer.name): size for buffer, size in overrun if size > buffer.size}
        return machine

    @contextmanager
    def repeated(
        self,
        memory: GlobalMemory,
        observers: Sequence[Observer],
        engine: type[ReferenceEngine] | None = None,
        blank: Sequence[GlobalBuffer] = (),
    ) -> Iterator[Machine]:
        """Runs again from the same arguments, in an undoable memory, and shows the user nothing.

        Inside the block the arguments hold the new results, and after it those of the first run. The arguments
        in `blank` count as undefined memory.
        """
        results = [(buffer.data, buffer.data.copy()) for buffer in {*self.machine.memory.written, *blank}]
        try:
            self.machine.memory.undo_log.undo()
            for buffer in blank:
                buffer.data.fill(memory.fill)
            yield self._run(memory, observers, engine, None)
        finally:
            memory.undo_log.undo()
            for data, result in results:
                data[...] = result

    def _printer(self) -> Callable[[str], None]:
        """It does not refer to the runner, so that the machine's memory is freed as soon as the runner is."""
        printed, output = self.printed, self.options.output

        def show(text: str) -> None:
            printed.append(text)
            output(text)

        return show

    def _run(
        self,
        memory: GlobalMemory,
        observers: Sequence[Observer],
        engine: type[ReferenceEngine] | None,
        output: Callable[[str], None] | None,
    ) -> Machine:
        options = self.options
        machine = Machine(
            self.target,
            memory,
            options.devices,
            seed=options.seed,
            limits=options.limits,
            observers=observers,
            engine=engine or ENGINES[options.engine],
            output=output,
        )
        machine.intermediates = [] if self.keeps_intermediates else None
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
