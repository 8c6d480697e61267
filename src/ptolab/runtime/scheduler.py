"""Hands the tasks of one orchestration to the machine as their predecessors end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from heapq import heappop, heappush

import numpy as np

from ptolab.diagnostics import Location
from ptolab.findings.runtime import KernelSkipped
from ptolab.ir.types import Scalar
from ptolab.runtime.devices import Devices
from ptolab.runtime.faults import RuntimeFault
from ptolab.runtime.jobs import RuntimeJob
from ptolab.runtime.kernel_group import KernelGroup
from ptolab.runtime.requests import COMPARISONS, Predicate, Role
from ptolab.runtime.scalars import Bits, from_bits
from ptolab.runtime.tensors import TaskTensor, TensorBuffer
from ptolab.trace import Task

ScalarArguments = tuple[list[float], list[int]]  # `Binding.values` and `Binding.order`

NO_KERNELS = None, None, None


def no_arguments(block: int, slot: int) -> Sequence[float]:
    return ()


class KernelJob(RuntimeJob):
    """A task, and what the scheduler needs to run it. One with no kernels only joins others."""

    __slots__ = ("claims", "group", "held", "infers", "predicate", "scalar_arguments", "scalars", "tensors")

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.group: KernelGroup | None = None
        self.tensors: Sequence[TaskTensor] = ()
        self.claims: Sequence[tuple[TaskTensor, Role]] = ()
        self.infers = True  # whether its claims give it edges
        self.scalars: Sequence[int] = ()
        self.scalar_arguments: dict[int, ScalarArguments] = {}  # by slot
        self.predicate: Predicate | None = None
        self.held: list[TensorBuffer] = []  # the runtime's buffers that must stay until it ends

    @property
    def name(self) -> str:
        return self.task.name

    @property
    def location(self) -> Location | None:
        return self.task.location


class Scheduler:
    """With seed 0, runs one task at a time in the order of submission, and starts another only if all are stuck.

    Any other seed starts ready tasks in a random order, and a random number at once.
    """

    def __init__(self, devices: Devices) -> None:
        self.devices = devices
        self.machine = devices.machine
        self.unfinished = 0
        self._running = 0
        self._ready: list[tuple[float, int, KernelJob]] = []

    def add(self, job: KernelJob, after: Sequence[RuntimeJob]) -> None:
        self.unfinished += 1
        for other in after:
            other.successors.append(job)
            if not other.done:
                job.pending += 1
        if not job.pending:
            self._enqueue(job)

    def _enqueue(self, job: RuntimeJob) -> None:
        assert isinstance(job, KernelJob)
        heappush(self._ready, (self.machine.random.random() if self.machine.seed else 0, job.task.number, job))

    def has_work(self) -> bool:
        return bool(self._ready) and (not self._running or self.machine.issue_past_waits)

    def advance(self) -> None:
        machine = self.machine
        while self._ready and (self.has_work() or (machine.seed and machine.random.random() < 0.5)):
            self._start(heappop(self._ready)[2])
            if not machine.seed:
                return

    def _start(self, job: KernelJob) -> None:
        self._running += 1
        group = job.group
        try:
            if group and job.predicate and not self._passes(job.predicate):
                group = None
            if group and group.externals:
                self._stand_in(job, group)
                group = None
        except RuntimeFault as fault:
            self.machine.report(fault.problem(job.task.location))
            group = None
        if group:
            self.devices.outputs.task_takes(job.task, job.tensors)
            self.machine.launch(job.task, group.kernels, self._arguments(job, group), partial(self._finish, job))
        else:
            self.machine.launch(job.task, NO_KERNELS, no_arguments, partial(self._finish, job))

    def _finish(self, job: KernelJob) -> None:
        job.done = True
        self._running -= 1
        self.unfinished -= 1
        for buffer in job.held:
            self.devices.release(buffer)
        for successor in job.successors:
            successor.pending -= 1
            if not successor.pending:
                self._enqueue(successor)
        self.advance()

    def _passes(self, predicate: Predicate) -> bool:
        element = predicate.element
        value = from_bits(int(self.devices.bits(element)[0]), Scalar(f"i{8 * element.itemsize}"))
        return bool(COMPARISONS[predicate.comparison](value, predicate.target))

    def _arguments(self, job: KernelJob, group: KernelGroup) -> Callable[[int, int], Sequence[float]]:
        pointers: list[float] = list(map(self.devices.address, job.tensors))
        scalar_arguments, blocks, shared = job.scalar_arguments, job.task.blocks, group.shared_workspace
        share = 0
        if shared is not None and shared < len(pointers):
            share = job.tensors[shared].shape[0] // blocks * job.tensors[shared].itemsize

        def arguments(block: int, slot: int) -> Sequence[float]:
            values, order = scalar_arguments[slot]
            known = [*pointers, *values, block, blocks, max(slot - 1, 0)]
            if share and shared is not None:
                known[shared] += block * share
            return [known[index] for index in order]

        return arguments

    def _stand_in(self, job: KernelJob, group: KernelGroup) -> None:
        """Python does the work of the whole task, on all its blocks and cores, in one call."""
        given = self.devices.stand_ins
        arrays = [self.devices.array(t, role is not Role.INPUT) for t, role in job.claims]
        functions = [given[name] for name in group.stand_in_names() if name in given]
        if functions:
            for array, (_, role) in zip(arrays, job.claims, strict=True):
                array.flags.writeable = role is not Role.INPUT
            scalars = (s.value if isinstance(s, Bits) else from_bits(s, Scalar("i64")) for s in job.scalars)
            functions[0](*arrays, *scalars)
            return
        for array, (tensor, role) in zip(arrays, job.claims, strict=True):
            if role is Role.OUTPUT or (tensor.buffer.owned and role is not Role.INPUT):
                array[...] = np.zeros((), array.dtype)  # so that its readers are not blamed for undefined data
        problem = KernelSkipped(
            kind="unsupported",
            severity="warning",
            places=(job.task.location,) if job.task.location else (),
            name=group.name,
            sources=tuple(dict.fromkeys(kernel.source for kernel in group.externals)),
            refusal=next((kernel.refusal for kernel in group.externals if kernel.refusal), ""),
        )
        self.machine.report(problem)
