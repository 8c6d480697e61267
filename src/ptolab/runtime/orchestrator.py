"""What an orchestration calls: scopes, buffers, tasks with their inferred edges, and reads and writes of elements.

The rules are those of simpler's `pto_dep_compute.h` and `pto_runtime2.cpp`. Every ordering that they give is an edge
between tasks, and no other is, because the race checker knows nothing else.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from ptolab.device import Until
from ptolab.diagnostics import Location
from ptolab.findings.runtime import HostRace
from ptolab.runtime.devices import Actor, Devices
from ptolab.runtime.faults import RuntimeFault
from ptolab.runtime.jobs import RuntimeJob
from ptolab.runtime.kernel_group import KernelGroup
from ptolab.runtime.requests import MAX_SCALARS, MAX_TENSORS, Request, Role
from ptolab.runtime.scheduler import KernelJob, Scheduler, Tail
from ptolab.runtime.tensors import Blueprint, TaskTensor, TensorBuffer
from ptolab.runtime.writers import ViewOverlap, overlap
from ptolab.trace import Task

_WINDOW = 16384  # tasks in flight, past which the orchestration waits, as it does for the real task ring
_FAN_IN = 8  # more writers of one view than this are joined once, so that each reader needs one edge


class RuntimeVariant(NamedTuple):
    """A way of building the graph."""

    infers: bool  # edges from the roles of tensors
    whole: bool  # no task starts before the orchestration has ended


DEFAULT_VARIANT = "tensormap_and_ringbuffer"
VARIANTS = {
    DEFAULT_VARIANT: RuntimeVariant(infers=True, whole=False),
    "aicpu_build_graph": RuntimeVariant(infers=False, whole=False),
    "host_build_graph": RuntimeVariant(infers=True, whole=True),
}


class Outputs(NamedTuple):
    """`TaskOutputTensors`"""

    job: RuntimeJob
    tensors: Sequence[TaskTensor]


class OpenScope(NamedTuple):
    manual: bool
    buffers: list[TensorBuffer]


def _precedes(earlier: Task, later: Task) -> bool:
    pending, seen = [later], {later}
    while pending:
        for task in pending.pop().after:
            if task is earlier:
                return True
            if task.number > earlier.number and task not in seen:
                seen.add(task)
                pending.append(task)
    return earlier is later


class Orchestrator:
    """One program on one device."""

    def __init__(
        self, devices: Devices, device: int, variant: RuntimeVariant, name: str, after: Sequence[Task] = ()
    ) -> None:
        self.devices = devices
        self.machine = devices.machine
        self.target = self.machine.target
        self.device = device
        self.variant = variant
        self.name = name
        self._scheduler = Scheduler(devices)
        self._scopes = [OpenScope(False, [])]
        self._infers = variant.infers
        self._jobs: list[RuntimeJob] = []
        self._steps = self._submitted = 0
        self._past: set[RuntimeJob] = set()  # some of those that the floor follows
        # All that the orchestration has waited for so far. Whatever it submits next comes after this.
        start = self.machine.task(f"start of {name}", device, 0, after, None, True)
        self._floor: RuntimeJob = self._add(KernelJob(start), ())

    @property
    def end(self) -> Task:
        """After `finish`, a task that follows all others."""
        return self._floor.task

    def fail(self, fault: RuntimeFault, location: Location | None) -> None:
        self.machine.report(fault.problem(location))

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > self.machine.limits.steps:
            raise self._past_limit("steps")

    def _past_limit(self, name: str) -> RuntimeFault:
        message = f"the orchestration passes the limit of {getattr(self.machine.limits, name)} {name}"
        return RuntimeFault("unsupported", message, help=f"if it is meant to run that long, raise the limit on {name}")

    def finish(self) -> Actor:
        while self._scopes:
            self._free(self._scopes.pop())
        self._floor = self._join(f"end of {self.name}", [job for job in self._jobs if not job.successors])
        yield from self._until(lambda: not self._scheduler.unfinished, f"the tasks of {self.name}", None)
        self.devices.shut_down(self.device)

    def open_scope(self, manual: bool) -> None:
        if self._scopes[-1].manual and not manual:
            raise RuntimeFault("invalid", "an automatic scope cannot open inside a manual one")
        self._scopes.append(OpenScope(manual, []))
        self._infers = self.variant.infers and not manual

    def close_scope(self) -> None:
        self._free(self._scopes.pop())
        self._infers = self.variant.infers and not self._scopes[-1].manual

    def _free(self, scope: OpenScope) -> None:
        for buffer in scope.buffers:
            buffer.expired = True
            self.devices.release(buffer)

    def _own(self, tensor: TaskTensor) -> TaskTensor:
        # A graph that is built whole reclaims nothing before its end.
        self._scopes[0 if self.variant.whole else -1].buffers.append(tensor.buffer)
        return tensor

    def allocate(self, blueprints: Iterable[Blueprint]) -> Outputs:
        """The real runtime makes this a task that ends at once, so to follow it adds nothing."""
        return Outputs(self._floor, [self._own(blueprint.build(self.device)) for blueprint in blueprints])

    def _add(self, job: KernelJob, after: Sequence[RuntimeJob]) -> KernelJob:
        self._jobs.append(job)
        self._scheduler.add(job, after)
        return job

    def _job(
        self, name: str, blocks: int, after: Sequence[RuntimeJob], at: Location | None, together: bool = False
    ) -> KernelJob:
        task = self.machine.task(name, self.device, blocks, [job.task for job in after], at, True, together)
        return self._add(KernelJob(task), after)

    def _join(self, name: str, jobs: Iterable[RuntimeJob], location: Location | None = None) -> RuntimeJob:
        return self._job(name, 0, list(dict.fromkeys(jobs)), location)

    def _writers(self, tensor: TaskTensor, replace: bool = False) -> list[RuntimeJob]:
        found: list[RuntimeJob] = []
        for group in tensor.buffer.writers.find(tensor, replace):
            if len(group) > _FAN_IN and not replace:
                group[:] = [self._join(f"the writers of {tensor.buffer.name}", group)]
            found += group
        return found

    def submit(self, group: KernelGroup | None, request: Request, location: Location | None) -> Outputs:
        """Without kernels, the task only joins others."""
        self._submitted += 1
        if self._submitted > self.machine.limits.tasks:
            raise self._past_limit("tasks")
        tensors, roles = zip(*request.tensors, strict=True) if request.tensors else ((), ())
        tails = self._bind(group, request, tensors) if group else {}
        infers = self._infers
        after = [self._floor, *request.after]
        held, created = [], []
        for tensor, role in request.tensors:
            buffer = tensor.buffer
            if buffer.owned:
                held.append(buffer)
            if role is Role.NEW:
                created.append(self._own(tensor))
            elif infers:
                if buffer.creator:
                    after.append(buffer.creator)
                if tensor.tracked and (role is Role.INPUT or role is Role.INOUT):
                    after += self._writers(tensor, role is Role.INOUT)
        if request.predicate and request.predicate.element.buffer.owned:
            held.append(request.predicate.element.buffer)
        for buffer in held:
            self._check_alive(buffer, location)
            buffer.holds += 1
        name, blocks = (group.name, request.blocks) if group else ("a dummy task", 0)
        job = self._job(name, blocks, list(dict.fromkeys(after)), location, request.together)
        job.group, job.tensors, job.roles, job.held, job.tails = group, tensors, roles, held, tails
        job.scalars, job.predicate = tuple(request.scalars), request.predicate
        for tensor, role in request.tensors:
            if role is Role.INPUT:
                tensor.buffer.readers.append((tensor, job))
            elif role is Role.NEW:
                tensor.buffer.creator = job
            elif role is not Role.NO_DEP:
                if infers and tensor.tracked:
                    tensor.buffer.writers.add(tensor, job)
                else:
                    tensor.buffer.unrecorded.append((tensor, job))
        return Outputs(job, created)

    def _bind(self, group: KernelGroup, request: Request, tensors: Sequence[TaskTensor]) -> dict[int, Tail]:
        blocks, scalars = request.blocks, request.scalars
        if blocks < 1:
            raise RuntimeFault("invalid", f"{group.name} is submitted with {blocks} blocks; a task has at least one")
        if request.together and blocks > (room := self.target.cores("vector" if group.lone_vector else "cube")):
            raise RuntimeFault(
                "deadlock", f"the {blocks} blocks of {group.name} must start together, but the device holds {room}"
            )
        if len(tensors) > MAX_TENSORS or len(scalars) > MAX_SCALARS:
            limit = f"a task takes at most {MAX_TENSORS} and {MAX_SCALARS}"
            raise RuntimeFault(
                "invalid", f"{group.name} is given {len(tensors)} tensors and {len(scalars)} scalars; {limit}"
            )
        if group.externals:
            return {}
        workspace = partial(self.devices.workspace, self.device)
        tails, last = {}, None
        for slot, binding in group.bindings(len(tensors), len(scalars)).items():
            if binding is not last:
                tail, last = (binding.values(tensors, scalars, workspace), binding.order), binding
            tails[slot] = tail
        return tails

    def _check_alive(self, buffer: TensorBuffer, location: Location | None) -> None:
        if buffer.expired:
            why = "the runtime may give its memory to another buffer once the tasks submitted in that scope have ended"
            fault = RuntimeFault(
                "race", f"{buffer.name} is used after its scope has ended", why, "allocate it further out"
            )
            self.fail(fault, location)

    @property
    def full(self) -> bool:
        return self._scheduler.unfinished > _WINDOW and not self.variant.whole

    def make_room(self) -> Actor:
        return self._until(lambda: self._scheduler.unfinished <= _WINDOW // 2, "room for more tasks", None)

    def _until(self, condition: Callable[[], bool], what: str, location: Location | None) -> Actor:
        scheduler = self._scheduler
        until = Until(lambda: condition() or scheduler.has_work(), what, location)
        while not condition():
            scheduler.advance()
            yield until

    def _is_past(self, job: RuntimeJob) -> bool:
        if job.done and job not in self._past and _precedes(job.task, self._floor.task):
            self._past.add(job)
        return job in self._past

    def wait(self, jobs: Iterable[RuntimeJob], what: str, location: Location | None) -> Actor:
        """Waits for tasks to end, so that all later tasks follow them."""
        new = [job for job in jobs if not self._is_past(job)]
        if not new:
            return
        if self.variant.whole:
            message = f"the orchestration waits for {what}, but under host_build_graph no task starts before it ends"
            raise RuntimeFault("deadlock", message)
        floor = self._floor = self._join(f"the wait for {what}", [self._floor, *new], location)
        yield from self._until(lambda: floor.done, what, location)

    def _producers(self, tensor: TaskTensor) -> list[RuntimeJob]:
        return self._writers(tensor) + ([tensor.buffer.creator] if tensor.buffer.creator else [])

    def read(self, tensor: TaskTensor, element: TaskTensor, location: Location | None) -> Generator[Until, None, int]:
        """The bits of one element of `tensor`, once the known writers of the tensor have ended."""
        buffer = tensor.buffer
        self._check_alive(buffer, location)
        if producers := self._producers(tensor):
            yield from self.wait(producers, f"the writers of {buffer.name}", location)
        if buffer.unrecorded:
            self._check_order(buffer.unrecorded, element, location, host_writes=False, task_writes=True)
        elif buffer.address is None and buffer.fill is None and not buffer.expired:
            self.fail(
                RuntimeFault("uninitialized", f"the orchestration reads {buffer.name}, which nothing has written"),
                location,
            )
        return int(self.devices.bits(element)[0])

    def write(self, tensor: TaskTensor, element: TaskTensor, bits: int, location: Location | None) -> Actor:
        """Also waits for the tasks that follow those writers. A reader of a buffer from outside may follow none."""
        buffer = tensor.buffer
        self._check_alive(buffer, location)
        jobs = self._producers(tensor)
        jobs += [successor for job in jobs for successor in job.successors]
        if buffer.owned:
            jobs += [job for _, job in buffer.readers + buffer.unrecorded]
        yield from self.wait(jobs, f"the users of {buffer.name}", location)
        self._check_order(buffer.unrecorded, element, location, host_writes=True, task_writes=True)
        self._check_order(buffer.readers, element, location, host_writes=True, task_writes=False)
        self.devices.bits(element, write=True)[0] = bits & (1 << 8 * element.itemsize) - 1

    def _check_order(
        self,
        uses: list[tuple[TaskTensor, RuntimeJob]],
        element: TaskTensor,
        location: Location | None,
        host_writes: bool,
        task_writes: bool,
    ) -> None:
        """A warning only, as it goes by what the task declares: its kernel may leave that element alone."""
        uses[:] = [(view, job) for view, job in uses if not self._is_past(job)]
        for view, job in uses:
            if overlap(view, element) is not ViewOverlap.NONE:
                problem = HostRace(
                    kind="race",
                    severity="warning",
                    places=tuple(filter(None, (location, job.task.location))),
                    buffer=element.buffer.name,
                    task=job.task.name,
                    host_writes=host_writes,
                    task_writes=task_writes,
                )
                self.machine.report(problem)
