"""Pure outputs, which the runtime does not upload but copies back whole: bytes that nothing writes come back undefined.

Source: `needs_copy_back` and `is_pure_output` in simpler's `host/runtime_maker.cpp`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

import numpy as np

from ptolab.findings.runtime import OutputPartlyWritten
from ptolab.runtime.tensors import TaskTensor, TensorBuffer
from ptolab.trace import BufferInfo, Task, Trace
from ptolab.trace.footprint import Box


class PureOutput:
    def __init__(self, tensor: TaskTensor) -> None:
        assert tensor.buffer.address is not None
        self.tensor = tensor
        self.address = tensor.buffer.address
        self.written = np.zeros(tensor.buffer.size, bool)  # for each byte

    def mark(self, address: int, box: Box) -> None:
        """Notes a write, unless it goes to another buffer."""
        offset = address - self.address
        if offset + box.start >= 0 and offset + box.end <= len(self.written):
            box.mark(self.written, offset)

    def problem(self) -> OutputPartlyWritten | None:
        if self.written.all():
            return None
        tensor = self.tensor
        missing = ~self.written.reshape(-1, tensor.itemsize).all(axis=1)
        return OutputPartlyWritten(
            kind="uninitialized",
            severity="warning",
            name=tensor.buffer.name,
            missing=int(missing.sum()),
            elements=tensor.size,
            first=tuple(map(int, np.unravel_index(missing.argmax(), tensor.shape))),
        )


class OutputWrites:
    """An observer that marks what kernels and the host write of the pure outputs."""

    def __init__(self) -> None:
        self._outputs: dict[TensorBuffer, PureOutput] = {}
        self._given: dict[Task, list[PureOutput]] = {}  # to each task that has any
        self._latest: dict[int, tuple[object, list[int], list[tuple[int, Box]]]] = {}  # by slot: a path and its writes

    def follow(self, tensor: TaskTensor) -> PureOutput:
        return self._outputs.setdefault(tensor.buffer, PureOutput(tensor))

    def task_takes(self, task: Task, tensors: Iterable[TaskTensor]) -> None:
        if given := {tensor.buffer for tensor in tensors} & self._outputs.keys():
            self._given[task] = [self._outputs[buffer] for buffer in given]

    def host_writes(self, tensor: TaskTensor) -> None:
        if output := self._outputs.get(tensor.buffer):
            strides = [stride * tensor.itemsize for stride in tensor.strides]
            output.mark(output.address, Box.of(tensor.start, tensor.itemsize, tensor.shape, strides))

    def task_started(self, task: Task) -> None:
        pass

    def block_ended(self, traces: Sequence[Trace], buffers: Mapping[int, BufferInfo]) -> None:
        for trace in traces:
            outputs = self._given.get(trace.task)
            if not outputs:
                continue
            for entry, box in self._writes(trace):
                for start in trace.indexed.get(entry, trace.addresses[entry : entry + 1]):
                    for output in outputs:
                        output.mark(int(start), box)

    def _writes(self, trace: Trace) -> list[tuple[int, Box]]:
        """Each write's index in `Trace.addresses`, and its box. Blocks in a row mostly take the same path."""
        table, steps, writes = self._latest.get(trace.core.slot, (None, [], []))
        if table is not trace.table or not (steps is trace.steps or steps == trace.steps):
            by_number = {number: trace.table[number].gm for number in set(trace.steps)}
            accesses = chain.from_iterable(map(by_number.__getitem__, trace.steps))
            writes = [(entry, access.pattern.box) for entry, access in enumerate(accesses) if access.writes]
            self._latest[trace.core.slot] = trace.table, trace.steps, writes
        return writes
