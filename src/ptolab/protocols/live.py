"""Starts, feeds and stops a simulated device's cores by executing the steps that `ptolab explore runtime` checks.

    cores = Cores(72)                  # one for each device of a run; nothing is shared between two
    seen = cores.dispatch(5, payload)  # starts core 5 if need be; token, then ACK
    ...                                # run the kernel that `seen` describes
    cores.finish(5)                    # FIN; core 5 is free again
    cores.shutdown()                   # EXIT for every core that was started

One Python thread plays both sides, in an order in which every wait is already satisfied.
"""

from typing import Any, TypeVar, cast

from ptolab.protocols import steps
from ptolab.protocols.language import BarrierKind, Condition, Order, Protocol, Thread, Update, Variable

Payload = TypeVar("Payload")


class ProtocolError(RuntimeError):
    """The caller broke the protocol. That is a bug in the runtime, never in a kernel."""


class Direct(Thread):
    """One core's shared words, accessed at once and in order, so barriers have nothing to do."""

    __slots__ = ("busy", "memory", "token")

    def __init__(self, memory: list[int]) -> None:
        self.memory = memory
        self.token = 0
        self.busy = False

    def load(self, variable: Variable) -> int:
        return self.memory[variable.index]

    def store(self, variable: Variable, value: int) -> None:
        self.memory[variable.index] = value

    load_acquire = load
    store_release = store

    def barrier(self, kind: BarrierKind = "full") -> None:
        pass

    def dcci(self, variable: Variable | None = None) -> None:
        pass

    def wait_until(self, variable: Variable, condition: Condition, *, acquire: bool = False, dcci: bool = False) -> int:
        value = self.memory[variable.index]
        if condition(value) if callable(condition) else value == condition:
            return value
        raise ProtocolError(f"a wait on {variable.name}, which holds {value:#x}, would never end")

    def fetch_update(self, variable: Variable, update: Update, order: Order = "relaxed", *, wait: bool = False) -> int:
        raise ProtocolError("the runtime's steps use no atomics")


class Cores:
    """The cores of one device, numbered from 0. Each runs one task at a time."""

    def __init__(self, count: int) -> None:
        layout = Protocol("live")
        self._count = count
        self._core = steps.HandshakeCore(layout, "core")
        self._reset = [variable.initial for variable in layout.variables]
        self._started: dict[int, Direct] = {}

    def start(self, core: int) -> None:
        """Run the handshake. `dispatch` does so on a core's first use."""
        if not 0 <= core < self._count:
            raise ProtocolError(f"there is no core {core} among {self._count}")
        if core in self._started:
            raise ProtocolError(f"core {core} is already started")
        both = self._started[core] = Direct(self._reset.copy())
        steps.report(both, self._core)
        steps.open_windows(both, [self._core], True)
        steps.enter(both, self._core)

    def dispatch(self, core: int, payload: Payload) -> Payload:
        """Hand any object to a free core, wait for its ACK, and return what the core read from its payload buffer."""
        if core not in self._started:
            self.start(core)
        both = self._started[core]
        if both.busy:
            raise ProtocolError(f"core {core} has not finished its task")
        shared = self._core
        token = steps.next_token(both.token)
        word: Any = payload  # the steps only move it, so the object stands for its own address
        steps.send(both, shared, token, word, True)
        both.token = steps.poll(both, shared, both.token)
        word = steps.accept(both, shared, both.token)
        steps.await_ack(both, shared, token)
        both.busy = True
        return cast(Payload, word)

    def finish(self, core: int) -> None:
        """The core's kernel has returned: it writes FIN, and the AICPU sees it."""
        both = self._started.get(core)
        if both is None or not both.busy:
            raise ProtocolError(f"core {core} has no task to finish")
        shared = self._core
        steps.complete(both, shared, both.token)
        steps.await_fin(both, shared, both.token)
        steps.collect(both, shared, both.token)
        both.busy = False

    def shutdown(self) -> list[int]:
        """Stop every started core. Returns those stuck in a kernel, which only a reset of the device stops."""
        stuck = []
        for core, both in self._started.items():
            steps.signal_exit(both, self._core, True)
            if both.busy:
                stuck.append(core)
                continue
            steps.poll(both, self._core, both.token)
            steps.leave(both, self._core)
            steps.close_window(both, self._core)
        self._started.clear()
        return stuck
