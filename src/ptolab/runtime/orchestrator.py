"""What an orchestration calls: scopes, buffers, tasks with their inferred edges, and reads and writes of elements.

The rules are those of simpler's `pto_dep_compute.h` and `pto_runtime2.cpp`. Every ordering that they give is an edge
between tasks, and no other is, because the race checker knows nothing else.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from ptolab.device import Until
from ptolab.device.scheduler import Actor
from ptolab.diagnostics import Location
from ptolab.findings.runtime import HostRace, UnorderedClaims
from ptolab.runtime.capacity import MAX_SCOPE_DEPTH, CapacityUse
from ptolab.runtime.claims import unordered_claims
from ptolab.runtime.devices import Devices
from ptolab.runtime.faults import RuntimeFault
from ptolab.runtime.jobs import RuntimeJob
from ptolab.runtime.kernel_group import KernelGroup
from ptolab.runtime.reachability import Reachability, leads_to
from ptolab.runtime.requests import (
    MAX_GRAPH_SCALARS,
    MAX_GRAPH_TASKS,
    MAX_GRAPH_TENSORS,
    MAX_SCALARS,
    MAX_TENSORS,
    Request,
    Role,
)
from ptolab.runtime.scheduler import KernelJob, ScalarArguments, Scheduler
from ptolab.runtime.tensors import Blueprint, TaskTensor, TensorBuffer
from ptolab.runtime.variants import RuntimeVariant
from ptolab.runtime.writers import ViewOverlap, Writers, overlap
from ptolab.trace import Task

_WINDOW = 16384  # tasks in flight, past which the orchestration waits, as it does for the real task ring
_FAN_IN = 8  # more writers of one view than this are joined once, so that each reader needs one edge
_WIDE_FAN_IN = 64  # the same, for writers of different views that one reader's view overlaps


class Outputs(NamedTuple):
    """`TaskOutputTensors`"""

    job: RuntimeJob
    tensors: Sequence[TaskTensor]


class OpenScope(NamedTuple):
    manual: bool
    buffers: list[TensorBuffer]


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
        self._jobs: list[KernelJob] = []
        self._steps = self._submitted = 0
        self._past: set[RuntimeJob] = set()  # a cache of jobs that are known to precede the frontier
        self._wide_joins: set[RuntimeJob] = set()
        self._capacity = CapacityUse(variant.whole)
        self._in_subgraph = False
        # The frontier follows every task that the orchestration has waited for. Each new task follows the frontier.
        start = self.machine.task(f"start of {name}", device, 0, after, None, True)
        self._frontier: RuntimeJob = self._add(KernelJob(start), ())

    @property
    def end(self) -> Task:
        """After `finish`, a task that follows all others."""
        return self._frontier.task

    def fail(self, fault: RuntimeFault, location: Location | None) -> None:
        self.machine.report(fault.problem(location))

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > self.machine.limits.steps:
            raise self._past_limit("steps")

    def _past_limit(self, name: str) -> RuntimeFault:
        message = f"the orchestration passes the limit of {getattr(self.machine.limits, name)} {name}"
        return RuntimeFault("unsupported", message, help=f"if it is meant to run that long, pass --limit {name}=N")

    def finish(self) -> Actor:
        while self._scopes:
            self._free(self._scopes.pop())
        self._frontier = self._join(f"end of {self.name}", [job for job in self._jobs if not job.successors])
        yield from self._until(lambda: not self._scheduler.unfinished, f"the tasks of {self.name}", None)
        self.devices.shut_down(self.device)
        for problem in (*self._capacity.problems(), *self._stand_in_races()):
            self.machine.report(problem)

    def _stand_in_races(self) -> Iterable[UnorderedClaims]:
        """A stand-in leaves no trace for the race checker, so its task is judged by its claims."""
        if not (self.devices.checks and self.devices.stand_ins):
            return ()
        untraced = {job for job in self._jobs if job.group and job.group.externals}
        order = Reachability([job.task for job in self._jobs], lambda task: task.after, (job.task for job in untraced))

        def may_race(earlier: KernelJob, later: KernelJob) -> bool:
            subject, other = (earlier, later) if earlier in untraced else (later, earlier)
            return not order.are_ordered(subject.task, other.task)

        return unordered_claims(self._jobs, untraced, may_race)

    def open_scope(self, manual: bool) -> None:
        if self._scopes[-1].manual and not manual:
            raise RuntimeFault("invalid", "an automatic scope cannot open inside a manual one")
        if len(self._scopes) == MAX_SCOPE_DEPTH:
            raise RuntimeFault("invalid", f"the runtime's scopes nest at most {MAX_SCOPE_DEPTH - 1} deep")
        self._scopes.append(OpenScope(manual, []))
        self._infers = self.variant.infers and not manual

    def close_scope(self) -> None:
        self._free(self._scopes.pop())
        self._capacity.end_scope(len(self._scopes))
        self._infers = self.variant.infers and not self._scopes[-1].manual

    def _free(self, scope: OpenScope) -> None:
        for buffer in scope.buffers:
            buffer.expired = True
            self.devices.release(buffer)

    def _own(self, tensor: TaskTensor) -> TaskTensor:
        # A graph that is built whole reclaims nothing before its end.
        self._scopes[0 if self.variant.whole else -1].buffers.append(tensor.buffer)
        return tensor

    def _occupy(self, created: Sequence[TaskTensor], location: Location | None) -> None:
        """Counts a task and its new buffers. The tasks inside a recorded graph take no slot in the task window."""
        slots = 0 if self._in_subgraph else 1
        self._capacity.take(len(self._scopes) - 1, slots, [tensor.buffer.size for tensor in created], location)

    def allocate(self, blueprints: Iterable[Blueprint], location: Location | None) -> Outputs:
        """simpler makes this a task that ends at once. An edge from it would order nothing, so no task is made."""
        created = [self._own(blueprint.build(self.device)) for blueprint in blueprints]
        self._occupy(created, location)
        return Outputs(self._frontier, created)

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
        if len(found) > _WIDE_FAN_IN and not replace:
            found = [self._join(f"the writers of {tensor.buffer.name}", found)]
            tensor.buffer.writers.note_join(tensor, found[0])
            self._wide_joins.add(found[0])
        return found

    def submit(self, group: KernelGroup | None, request: Request, location: Location | None) -> Outputs:
        """Without kernels, the task only joins others."""
        self._submitted += 1
        if self._submitted > self.machine.limits.tasks:
            raise self._past_limit("tasks")
        tensors = [tensor for tensor, _ in request.tensors]
        if group and group.externals and self.devices.stand_ins.keys().isdisjoint(group.stand_in_names()):
            group = group.compiled(self.target, len(tensors), len(request.scalars), self.machine.limits)
        by_slot = self._bind(group, request, tensors) if group else {}
        created = [self._own(tensor) for tensor, role in request.tensors if role is Role.NEW]
        self._occupy(created, location)
        held = [tensor.buffer for tensor in tensors if tensor.buffer.owned]
        if request.predicate and request.predicate.element.buffer.owned:
            held.append(request.predicate.element.buffer)
        for buffer in held:
            self._check_alive(buffer, location)
            buffer.holds += 1
        name, blocks = (group.name, request.blocks) if group else ("a dummy task", 0)
        job = self._job(name, blocks, self._predecessors(request), location, request.together)
        job.group, job.tensors, job.claims, job.held = group, tensors, tuple(request.tensors), held
        job.scalars, job.scalar_arguments, job.predicate = tuple(request.scalars), by_slot, request.predicate
        job.infers = self._infers
        self.devices.jobs.append(job)
        self._record(request, job)
        return Outputs(job, created)

    def _predecessors(self, request: Request) -> list[RuntimeJob]:
        after = [self._frontier, *request.after]
        if self._infers:
            for tensor, role in request.tensors:
                if tensor.buffer.creator and role is not Role.NEW:
                    after.append(tensor.buffer.creator)
                if tensor.tracked and (role is Role.INPUT or role is Role.INOUT):
                    after += self._writers(tensor, role is Role.INOUT)
        return list(dict.fromkeys(after))

    def _record(self, request: Request, job: RuntimeJob) -> None:
        """Notes the job's claims, for later tasks and for the orchestration's own accesses."""
        for tensor, role in request.tensors:
            self.devices.claimed.add(tensor.buffer)
            if role is Role.INPUT:
                tensor.buffer.readers.append((tensor, job))
            elif role is Role.NEW:
                tensor.buffer.creator = job
            elif role is not Role.NO_DEP:
                if self._infers and tensor.tracked:
                    tensor.buffer.writers.add(tensor, job)
                else:
                    tensor.buffer.unrecorded.append((tensor, job))

    @contextmanager
    def subgraph(self, request: Request, location: Location | None) -> Iterator[None]:
        """The tasks submitted inside count as one with the claims of `request`, and have edges of their own."""
        if not self.variant.whole:
            raise RuntimeFault("invalid", "only the runtime host_build_graph has rt_submit_graph")
        if not 1 <= len(request.tensors) <= MAX_GRAPH_TENSORS or len(request.scalars) > MAX_GRAPH_SCALARS:
            limit = f"1 to {MAX_GRAPH_TENSORS} tensors, and at most {MAX_GRAPH_SCALARS} scalars"
            raise RuntimeFault("invalid", f"a graph takes {limit}")
        self._occupy((), location)
        start = self._join("the start of a graph", self._predecessors(request), location)
        outer_writers = {tensor.buffer: tensor.buffer.writers for tensor, _ in request.tensors}
        for buffer in outer_writers:
            buffer.writers = Writers()
        outer_frontier, first_job, submitted = self._frontier, len(self._jobs), self._submitted
        self._frontier, self._in_subgraph = start, True
        # A recording starts in an automatic scope of its own, even if it is called in a manual one.
        self._scopes.append(OpenScope(False, []))
        self._infers = True
        yield
        self.close_scope()
        self._frontier, self._in_subgraph = outer_frontier, False
        for buffer, writers in outer_writers.items():
            buffer.writers = writers
        if (tasks := self._submitted - submitted) > MAX_GRAPH_TASKS:
            raise RuntimeFault("invalid", f"the graph has {tasks} tasks, but a recording holds {MAX_GRAPH_TASKS}")
        self._record(request, self._join("the end of a graph", [start, *self._jobs[first_job:]], location))

    def _bind(self, group: KernelGroup, request: Request, tensors: Sequence[TaskTensor]) -> dict[int, ScalarArguments]:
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
        by_slot, last = {}, None
        for slot, binding in group.bindings(len(tensors), len(scalars)).items():
            if binding is not last:
                arguments, last = (binding.values(tensors, scalars, workspace), binding.order), binding
            by_slot[slot] = arguments
        return by_slot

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
        if job.done and job not in self._past and leads_to(job.task, self._frontier.task):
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
        frontier = self._frontier = self._join(f"the wait for {what}", [self._frontier, *new], location)
        yield from self._until(lambda: frontier.done, what, location)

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
        joins = (successor for job in jobs for successor in job.successors if successor in self._wide_joins)
        jobs += [successor for job in [*jobs, *dict.fromkeys(joins)] for successor in job.successors]
        if buffer.owned:
            jobs += [job for _, job in buffer.readers + buffer.unrecorded]
        yield from self.wait(jobs, f"the users of {buffer.name}", location)
        self._check_order(buffer.unrecorded, element, location, host_writes=True, task_writes=True)
        self._check_order(buffer.readers, element, location, host_writes=True, task_writes=False)
        self.devices.bits(element, write=True)[0] = bits & (1 << 8 * element.itemsize) - 1

    def refuse_if_in_use(self, element: TaskTensor, writes: bool) -> None:
        """An access through a plain pointer waits for nothing, so what it meets would depend on timing."""
        buffer = element.buffer
        uses = buffer.unrecorded + (buffer.readers if writes else [])
        jobs = self._producers(element) + [job for view, job in uses if overlap(view, element) is not ViewOverlap.NONE]
        if not all(map(self._is_past, jobs)):
            message = f"an access to {buffer.name} through a pointer, while a task may be using it, is not modelled"
            raise RuntimeFault("unsupported", message, help="get_tensor_data and set_tensor_data wait for the task")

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
