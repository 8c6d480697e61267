"""Answers the calls of a compiled orchestration. `cpp/include/simpler/pto_orchestration_api.h` makes them."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from types import GeneratorType

from ptolab.device import Until
from ptolab.diagnostics import Location
from ptolab.jit.frame import VariableFrame
from ptolab.runtime.cpp_memory import OrchestrationMemory, element_type, numbered
from ptolab.runtime.faults import RuntimeFault
from ptolab.runtime.jobs import RuntimeJob
from ptolab.runtime.kernel_group import KernelGroup
from ptolab.runtime.orchestrator import Orchestrator, Outputs
from ptolab.runtime.requests import COMPARISONS, Predicate, Request, Role
from ptolab.runtime.scalars import MASK
from ptolab.runtime.tensors import TaskTensor

Answer = Generator[Until, None, int]


class OrchestrationApi:
    """The call NAME is answered by `_on_NAME`. Requests and tasks are known to C++ by their numbers."""

    def __init__(
        self,
        orchestrator: Orchestrator,
        groups: Mapping[tuple[int, int, int], KernelGroup],
        tensors: Sequence[TaskTensor],
        scalars: Sequence[int],
    ) -> None:
        self._orchestrator = orchestrator
        self._groups = groups
        self._tensors = tensors
        self._scalars = scalars
        self._memory = OrchestrationMemory(orchestrator.device)
        self._requests: list[Request] = []
        self._outputs: list[Outputs] = []
        self._open_scopes = 0
        self._location: Location | None = None

    def answer(self, name: str, location: Location, frame: VariableFrame, *words: int) -> Answer:
        """The result, as a signed number of 64 bits."""
        self._location, self._memory.frame = location, frame
        result = getattr(self, f"_on_{name}")(*words)
        if isinstance(result, GeneratorType):
            result = yield from result
        return int.from_bytes(((result or 0) & MASK).to_bytes(8), signed=True)

    # The entry's arguments, and the device

    def _on_tensor(self, index: int) -> int:
        return self._memory.describe(numbered(self._tensors, index, "tensor"))

    def _on_scalar(self, index: int) -> int:
        return numbered(self._scalars, index, "scalar")

    def _on_tensor_count(self) -> int:
        return len(self._tensors)

    def _on_scalar_count(self) -> int:
        return len(self._scalars)

    def _on_clusters(self) -> int:
        return self._orchestrator.target.clusters

    def _on_vector_cores(self) -> int:
        return self._orchestrator.target.cores("vector")

    def _on_fatal(self, code: int) -> None:
        raise RuntimeFault("invalid", f"the orchestration reports the fatal error {code}")

    # Tensors

    def _on_element_size(self, type: int) -> int:
        return element_type(type).size

    def _on_numel(self, tensor: int) -> int:
        return self._memory.tensor(tensor).size

    def _on_view(self, result: int, tensor: int, shape: int, offsets: int, manual: int) -> None:
        whole = self._memory.tensor(tensor)
        window = (self._memory.extents(address, len(whole.shape)) for address in (shape, offsets))
        self._memory.put(result, whole.view(*window), manual)

    def _on_reshape(self, result: int, tensor: int, shape: int, rank: int, manual: int) -> None:
        self._memory.put(result, self._memory.tensor(tensor).reshape(self._memory.extents(shape, rank)), manual)

    def _on_transpose(self, result: int, tensor: int, first: int, second: int, manual: int) -> None:
        self._memory.put(result, self._memory.tensor(tensor).transpose(first, second), manual)

    def _on_external(self, result: int, data: int, shape: int, rank: int, type: int, manual: int) -> None:
        memory = self._memory
        memory.put(result, TaskTensor(memory.buffer(data), element_type(type), memory.extents(shape, rank)), manual)

    def _element(self, tensor: int, rank: int, indices: int) -> tuple[TaskTensor, TaskTensor]:
        whole = self._memory.tensor(tensor)
        return whole, whole.at(self._memory.extents(indices, rank))

    def _on_read(self, tensor: int, rank: int, indices: int) -> Answer:
        return self._orchestrator.read(*self._element(tensor, rank, indices), self._location)

    def _on_write(self, tensor: int, rank: int, indices: int, bits: int) -> Generator[Until, None, None]:
        yield from self._orchestrator.write(*self._element(tensor, rank, indices), bits, self._location)

    def _on_load(self, address: int, size: int) -> Answer:
        found = self._memory.find(address, size)
        if isinstance(found, bytes):
            return int.from_bytes(found, "little")
        self._orchestrator.refuse_if_in_use(found, writes=False)
        return (yield from self._orchestrator.read(found, found, self._location))

    def _on_store(self, address: int, size: int, bits: int) -> Generator[Until, None, None]:
        found = self._memory.find(address, size)
        if isinstance(found, bytes):
            raise RuntimeFault("unsupported", "a store to a descriptor that the runtime gave is not modelled")
        self._orchestrator.refuse_if_in_use(found, writes=True)
        yield from self._orchestrator.write(found, found, bits, self._location)

    # A task's arguments

    def _request(self, number: int) -> Request:
        return numbered(self._requests, number, "CoreTaskArgs")

    def _job(self, task: int) -> RuntimeJob:
        return numbered(self._outputs, task, "task").job

    def _on_request(self) -> int:
        self._requests.append(Request())
        return len(self._requests) - 1

    def _on_add_tensor(self, request: int, role: int, tensor: int) -> None:
        self._request(request).tensors.append((self._memory.tensor(tensor), Role(role)))

    def _on_add_new(self, request: int, info: int) -> None:
        tensor = self._memory.blueprint(info).build(self._orchestrator.device)
        self._request(request).tensors.append((tensor, Role.NEW))

    def _on_add_scalar(self, request: int, bits: int) -> None:
        self._request(request).scalars.append(bits & MASK)

    def _on_added_tensor(self, request: int, index: int) -> int:
        return self._memory.describe(numbered(self._request(request).tensors, index, "tensor")[0])

    def _on_added_scalar(self, request: int, index: int) -> int:
        return numbered(self._request(request).scalars, index, "scalar")

    def _on_add_dep(self, request: int, task: int) -> None:
        self._request(request).after = [*self._request(request).after, self._job(task)]

    def _on_set_deps(self, request: int, tasks: int, count: int) -> None:
        self._request(request).after = list(map(self._job, self._memory.unpack(f"<{count}q", tasks)))

    def _on_set_blocks(self, request: int, count: int) -> None:
        self._request(request).blocks = count

    def _on_set_together(self, request: int, together: int) -> None:
        self._request(request).together = bool(together)

    def _on_set_predicate(self, request: int, tensor: int, rank: int, indices: int, op: int, target: int) -> None:
        comparison = numbered(["", *COMPARISONS], op, "PredicateOp")
        predicate = Predicate(self._element(tensor, rank, indices)[1], comparison, target) if comparison else None
        self._request(request).predicate = predicate

    # Tasks and scopes

    def _on_submit(self, request: int, *ids: int) -> Answer:
        group = self._groups[ids[0], ids[1], ids[2]] if ids else None
        self._outputs.append(self._orchestrator.submit(group, self._request(request), self._location))
        if self._orchestrator.full:
            yield from self._orchestrator.make_room()
        return len(self._outputs) - 1

    def _on_allocate(self, *infos: int) -> int:
        self._outputs.append(self._orchestrator.allocate(map(self._memory.blueprint, infos), self._location))
        return len(self._outputs) - 1

    def _on_output(self, task: int, index: int) -> int:
        return self._memory.describe(numbered(numbered(self._outputs, task, "task").tensors, index, "output"))

    def _on_open_scope(self, manual: int) -> None:
        self._orchestrator.open_scope(bool(manual))
        self._open_scopes += 1

    def _on_close_scope(self) -> None:
        if not self._open_scopes:
            raise RuntimeFault("invalid", "the orchestration ends a scope that it has not begun")
        self._orchestrator.close_scope()
        self._open_scopes -= 1
