"""A program of several devices: the host submits device programs, and each device runs its own one after another."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np

from ptolab.device import Until
from ptolab.device.scheduler import Actor
from ptolab.runtime.claims import unordered_claims
from ptolab.runtime.devices import Devices
from ptolab.runtime.faults import RuntimeFault
from ptolab.runtime.pypto.chip import KernelGroups
from ptolab.runtime.pypto.collectives import Collective
from ptolab.runtime.pypto.host import HOST, Host, HostArgument, KeptWindows, Member, Submission
from ptolab.runtime.pypto.sub_workers import run_sub_worker
from ptolab.runtime.pypto.user_code import Script
from ptolab.runtime.reachability import Reachability
from ptolab.runtime.requests import Role
from ptolab.runtime.scheduler import NO_KERNELS, no_arguments
from ptolab.runtime.tensors import TaskTensor, TensorBuffer
from ptolab.runtime.writers import ViewOverlap, overlap
from ptolab.trace import Task

BUILTIN = "builtin."
Stage = Generator[Until, None, Task]  # returns a task that follows all of it


class HostProgram:
    """The Python files of a distributed folder, as read."""

    def __init__(self, path: Path) -> None:
        self.script = Script(path / "orchestration" / "host_orch.py")
        self.sub_workers = {file.stem: Script(file) for file in sorted(path.glob("sub_workers/*.py"))}
        self.builtins = [folder.name for folder in path.glob(f"next_levels/{BUILTIN}*")]


class CollectiveCall:
    """The ranks that have entered a collective."""

    def __init__(self) -> None:
        self.entered: dict[int, tuple[Submission, Sequence[Task]]] = {}
        self.end: Task | None = None


class HostRun:
    """One run of a host program."""

    def __init__(
        self,
        program: HostProgram,
        chips: Mapping[str, KernelGroups],
        devices: Devices,
        windows: KeptWindows | None = None,
    ) -> None:
        self._program = program
        self._chips = chips
        self._devices = devices
        self._machine = devices.machine
        self._host = Host(program.script, devices, [*chips, *program.builtins], program.sub_workers, windows)
        self._calls: dict[tuple[int, str], CollectiveCall] = {}
        self._uploads: dict[tuple[int, int, int], int] = {}

    def start(self, arguments: Mapping[str, HostArgument]) -> None:
        self._host.execute(arguments)
        self._undefine_pure_outputs()
        if self._devices.checks:
            self._report_unordered()
        queues: dict[int, list[Submission]] = {}
        for submission in self._host.submissions:
            queues.setdefault(submission.device, []).append(submission)
        for device, queue in queues.items():
            self._devices.spawn(self._work(device, queue))

    def _undefine_pure_outputs(self) -> None:
        """A device is not sent its pure outputs. So a host tensor is undefined, if each part is first used as one."""
        outputs: dict[TensorBuffer, list[TaskTensor]] = {}
        defined = set[TensorBuffer]()
        for submission in self._host.submissions:
            groups = self._chips.get(submission.name)
            directions = () if groups is None else groups.chip.directions
            for (tensor, role), direction in zip_longest(submission.claims, directions[: len(submission.claims)]):
                earlier = outputs.setdefault(tensor.buffer, [])
                is_traced = groups is not None or role is Role.INPUT
                if direction == "OUT":
                    earlier.append(tensor)
                elif not (is_traced and any(overlap(view, tensor) is ViewOverlap.COVERS for view in earlier)):
                    defined.add(tensor.buffer)
        for buffer in outputs.keys() - defined:
            if buffer.device == HOST and buffer.address is not None:
                self._machine.memory.undefine(buffer.address)

    def _report_unordered(self) -> None:
        """The race checker sees neither sub-workers nor collectives, and sees a device's programs in one order only."""
        submissions = self._host.submissions
        order = Reachability(submissions, lambda submission: submission.after, submissions)

        def may_race(earlier: Submission, later: Submission) -> bool:
            if order.precedes(earlier, later):
                return False
            if earlier.device == later.device != HOST:
                # A device takes programs as they become ready, so the later one is first only if it is ready sooner.
                return not all(order.precedes(awaited, later) for awaited in earlier.after)
            return not (earlier.name in self._chips and later.name in self._chips)

        for problem in unordered_claims(submissions, set(submissions), may_race):
            self._machine.report(problem)

    def _work(self, device: int, queue: list[Submission]) -> Actor:
        def first_ready() -> Submission | None:
            return next((submission for submission in queue if all(other.end for other in submission.after)), None)

        previous: list[Task] = []
        while queue:
            while not (submission := first_ready()):
                yield Until(lambda: bool(first_ready()), f"the inputs of {queue[0].name}", queue[0].location)
            queue.remove(submission)
            after = list(dict.fromkeys([*previous, *(other.end for other in submission.after if other.end)]))
            if device == HOST:
                submission.end = yield from self._sub_worker(submission, after)
            elif submission.name in self._chips:
                groups, tensors = self._chips[submission.name], self._upload(submission)
                pairs = zip(tensors, submission.claims, strict=True)
                windows = [own.buffer for own, (given, _) in pairs if given.buffer.device != HOST]
                run = groups.run(self._devices, device, tensors, submission.scalars, after, windows)
                submission.end = yield from run
            else:
                submission.end = yield from self._collective(submission, after)
            # Sub-workers may run side by side, so only a device orders its programs.
            previous = [] if device == HOST else [submission.end]

    def _upload(self, submission: Submission) -> list[TaskTensor]:
        """A device program sees each argument as a buffer of its own, with no memory of earlier writers."""
        memory, device = self._machine.memory, submission.device
        buffers: dict[tuple[int, int], TensorBuffer] = {}
        tensors = []
        for tensor, _ in submission.claims:
            address, size, name = self._devices.address(tensor), tensor.end - tensor.start, tensor.buffer.name
            if tensor.buffer.device == HOST:
                key = address, size, device
                if key not in self._uploads:
                    self._uploads[key] = memory.attach(memory.array(address, np.uint8, [size]), name, device)
                address = self._uploads[key]
            buffer = buffers.setdefault((address, size), TensorBuffer(name, size, device, address))
            tensors.append(TaskTensor(buffer, tensor.element, tensor.shape, tensor.strides))
        return tensors

    def _mark(self, submission: Submission, after: Sequence[Task]) -> Stage:
        """Puts work that Python did into the graph."""
        ended: list[bool] = []
        task = self._machine.task(submission.name, max(submission.device, 0), 0, after, submission.location, True)
        self._machine.launch(task, NO_KERNELS, no_arguments, lambda: ended.append(True))
        yield Until(lambda: bool(ended), submission.name)
        return task

    def _sub_worker(self, submission: Submission, after: Sequence[Task]) -> Stage:
        name = submission.name
        arrays = [self._devices.array(tensor, write=role is not Role.INPUT) for tensor, role in submission.claims]
        if name in self._devices.stand_ins:
            self._devices.stand_ins[name](*arrays)
        elif failure := run_sub_worker(self._program.sub_workers[name], name, arrays, submission.location):
            self._machine.report(failure)
        return self._mark(submission, after)

    def _collective(self, submission: Submission, after: Sequence[Task]) -> Stage:
        collective = Collective.named(submission.name)
        member = next((self._host.members[s] for s in submission.scalars if s in self._host.members), None)
        if collective is None or member is None:
            problem = "is given no communication context" if collective else "is not a collective that ptolab knows"
            message = f"{submission.name} {problem}, and was skipped"
            self._machine.report(RuntimeFault("unsupported", message).problem(submission.location))
            return (yield from self._mark(submission, after))
        key = member.domain, collective.name
        call = self._calls.setdefault(key, CollectiveCall())
        call.entered[member.rank] = submission, after
        if len(call.entered) == len(member.devices):
            del self._calls[key]
            call.end = yield from self._perform(collective, call, member)
        while not call.end:
            yield Until(lambda: bool(call.end), f"every rank to enter {collective.name}", submission.location)
        return call.end

    def _perform(self, collective: Collective, call: CollectiveCall, last: Member) -> Stage:
        entries = [call.entered[rank] for rank in range(len(last.devices))]
        submission = call.entered[last.rank][0]
        try:
            collective.run([[self._devices.array(t, write=True) for t, _ in entry.claims] for entry, _ in entries])
        except RuntimeFault as fault:
            self._machine.report(fault.problem(submission.location))
        return self._mark(submission, list(dict.fromkeys(task for _, after in entries for task in after)))
