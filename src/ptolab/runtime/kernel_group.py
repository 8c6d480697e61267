"""The kernels that make up a task: up to one for the cube core and one for each lane."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from ptolab.diagnostics import InputError
from ptolab.jit import CompiledKernel
from ptolab.limits import Limits
from ptolab.runtime.binding import Binding, pipe_workspace, takes_block_index
from ptolab.runtime.cpp_kernels import CppTaskKernel
from ptolab.runtime.faults import RuntimeFault
from ptolab.target import CoreKind, Target
from ptolab.trace import CUBE


class External(NamedTuple):
    """A kernel written in C++, which has not been compiled."""

    name: str
    source: str
    code: CppTaskKernel | None = None  # None if there is no source that can run
    refusal: str = ""  # why its source cannot run


class KernelGroup:
    def __init__(self, members: Sequence[CompiledKernel | External | None]) -> None:
        cube, first, second = (member if isinstance(member, CompiledKernel) else None for member in members)
        self._members = members
        self._compiled: dict[tuple[int, int], KernelGroup] = {}
        self.kernels = cube, first, second
        self.externals = list(dict.fromkeys(member for member in members if isinstance(member, External)))
        self.slots = [slot for slot, member in enumerate(members) if member]
        names = [m.name if isinstance(m, External) else m.function.symbol for m in dict.fromkeys(members) if m]
        groups = {name[:-4] if name.endswith(("_aic", "_aiv")) else name for name in names}
        self.name = groups.pop() if len(groups) == 1 < len(names) else " + ".join(dict.fromkeys(names))
        for slot, kernel in enumerate(self.kernels):
            kind = "cube" if slot == CUBE else "vector"
            if kernel and kind not in kernel.kinds:
                raise RuntimeFault(
                    "invalid", f"@{kernel.function.symbol} has no work for the {kind} core that it is given"
                )
        self._bindings: dict[tuple[int, int], dict[int, Binding]] = {}

    def compiled(self, target: Target, tensors: int, scalars: int, limits: Limits) -> KernelGroup:
        """The group with its C++ kernels built for a task. One that clang refuses stays external, and says why."""

        def member(slot: int, given: CompiledKernel | External | None) -> CompiledKernel | External | None:
            if not isinstance(given, External) or not given.code:
                return given
            try:
                kind: CoreKind = "cube" if slot == CUBE else "vector"
                return given.code.kernel(given.name, kind, target, tensors, scalars, limits)
            except InputError as error:
                return given._replace(code=None, refusal=str(error).partition("\n")[0])

        if (tensors, scalars) not in self._compiled:
            self._compiled[tensors, scalars] = KernelGroup([member(*pair) for pair in enumerate(self._members)])
        return self._compiled[tensors, scalars]

    def stand_in_names(self) -> list[str]:
        return [self.name, *(kernel.name for kernel in self.externals)]

    @property
    def lone_vector(self) -> bool:
        return len(self.slots) == 1 and self.slots[0] != CUBE

    def bindings(self, tensors: int, scalars: int) -> dict[int, Binding]:
        """By slot."""
        if (tensors, scalars) not in self._bindings:
            bindings = {s: Binding(k.function, tensors, scalars) for s, k in enumerate(self.kernels) if k}
            if self.lone_vector:  # it runs on either lane
                bindings = dict.fromkeys((1, 2), *bindings.values())
            self._bindings[tensors, scalars] = bindings
        return self._bindings[tensors, scalars]

    @cached_property
    def shared_workspace(self) -> int | None:
        """The tensor of which each block gets its own share: the pipes' workspace, if any kernel knows its block."""
        functions = [kernel.function for kernel in dict.fromkeys(self.kernels) if kernel]
        if len(self.slots) == 1 or not any(map(takes_block_index, functions)):
            return None
        return next((position for position in map(pipe_workspace, functions) if position is not None), None)
