"""The part of a core that all scalar code needs: its trace, its flags, and a limit on its steps."""

from __future__ import annotations

from ptolab.device.state import MachineState
from ptolab.target import FLAG_IDS, QUEUES, Pipe
from ptolab.trace import Trace
from ptolab.trace.faults import Halt


def flag_index(source: Pipe, dest: Pipe, id: int) -> int:
    """Where a flag stands in `ScalarUnit.flags`."""
    return (source * len(QUEUES) + dest) * FLAG_IDS + id


_FLAGS = flag_index(Pipe.ALL, Pipe.S, 0)


class ScalarUnit:
    def __init__(self, state: MachineState, trace: Trace, launch_values: dict[str, int]) -> None:
        self.state = state
        self.trace = trace
        self.table = trace.table
        self.launch_values = launch_values
        self.flags = [0] * _FLAGS
        self._fuel = state.limits.steps

    def loop(self, number: int, lower: int, upper: int, step: int, cost: int) -> range:
        """Starts a counted loop. It is paid for at once, so one that is far too long is refused before it starts."""
        if step <= 0:
            if lower < upper:
                raise Halt("invalid", f"the loop's step is {step}; it must be above 0")
            step = 1
        if lower < upper:
            self._fuel += cost * ((lower - upper) // step)
            if self._fuel < 0:
                raise self._out_of_fuel()
        trace = self.trace
        trace.steps.append(number)
        trace.loops.append((lower, step))
        return range(lower, upper, step)

    def spend(self, cost: int) -> None:
        self._fuel -= cost
        if self._fuel < 0:
            raise self._out_of_fuel()

    def _out_of_fuel(self) -> Halt:
        message = f"this loop takes the core past the limit of {self.state.limits.steps} steps"
        return Halt("unsupported", message, "if it is meant to run that long, pass --limit steps=N")
