"""Pure outputs, which the runtime does not upload but copies back whole: bytes that nothing writes come back undefined.

Source: `needs_copy_back` and `is_pure_output` in simpler's `host/runtime_maker.cpp`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from math import gcd

import numpy as np

from ptolab.findings.runtime import OutputPartlyWritten
from ptolab.numerics.plan import Array
from ptolab.runtime.tensors import TaskTensor, TensorBuffer
from ptolab.trace import BufferInfo, Task, Trace
from ptolab.trace.footprint import Box

_Writes = dict[Box, list[int]]  # of a path: for each box, the indices in `Trace.addresses` at which it is written


class PureOutput:
    def __init__(self, tensor: TaskTensor) -> None:
        assert tensor.buffer.address is not None
        self.tensor = tensor
        self.address = tensor.buffer.address
        self._writes: dict[Box, set[int]] = {}  # the addresses at which each box was written

    def mark(self, addresses: Iterable[int], box: Box) -> None:
        """Notes writes, but for those that go to another buffer."""
        first, last = self.address - box.start, self.address + self.tensor.buffer.size - box.end
        if inside := [address for address in addresses if first <= address <= last]:
            self._writes.setdefault(box, set()).update(inside)

    def _written(self) -> tuple[Array, int]:
        """A flag for each unit of the buffer, and the bytes in a unit. No write starts or ends inside one."""
        size = unit = self.tensor.buffer.size
        offsets = {box: [at + box.start - self.address for at in ats] for box, ats in self._writes.items()}
        for box, starts in offsets.items():
            unit = gcd(unit, box.length, *(stride for _, stride in box.dims), *starts)
        unit = unit or 1
        flags = np.zeros(size // unit, bool)
        for box, starts in offsets.items():
            in_units = Box(0, box.length // unit, tuple((count, stride // unit) for count, stride in box.dims))
            for start in starts:
                in_units.mark(flags, start // unit)
        return flags, unit

    def problem(self) -> OutputPartlyWritten | None:
        written, unit = self._written()
        if written.all():
            return None
        tensor = self.tensor
        missing = ~written.repeat(unit).reshape(-1, tensor.itemsize).all(axis=1)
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
        self._latest: dict[int, tuple[object, list[int], _Writes]] = {}  # by slot: a path and its writes

    def follow(self, tensor: TaskTensor) -> PureOutput:
        return self._outputs.setdefault(tensor.buffer, PureOutput(tensor))

    def task_takes(self, task: Task, tensors: Iterable[TaskTensor]) -> None:
        if given := {tensor.buffer for tensor in tensors} & self._outputs.keys():
            self._given[task] = [self._outputs[buffer] for buffer in given]

    def host_writes(self, tensor: TaskTensor) -> None:
        if output := self._outputs.get(tensor.buffer):
            strides = [stride * tensor.itemsize for stride in tensor.strides]
            output.mark([output.address], Box.of(tensor.start, tensor.itemsize, tensor.shape, strides))

    def task_started(self, task: Task) -> None:
        pass

    def block_ended(self, traces: Sequence[Trace], buffers: Mapping[int, BufferInfo]) -> None:
        for trace in traces:
            outputs = self._given.get(trace.task)
            if not outputs:
                continue
            for box, entries in self._writes(trace).items():
                addresses = [trace.addresses[entry] for entry in entries if entry not in trace.indexed]
                addresses += (int(at) for entry in trace.indexed.keys() & entries for at in trace.indexed[entry])
                for output in outputs:
                    output.mark(addresses, box)

    def _writes(self, trace: Trace) -> _Writes:
        """Blocks in a row mostly take the same path."""
        table, steps, writes = self._latest.get(trace.core.slot, (None, [], {}))
        if table is not trace.table or not (steps is trace.steps or steps == trace.steps):
            by_number = {number: trace.table[number].gm for number in set(trace.steps)}
            accesses = chain.from_iterable(map(by_number.__getitem__, trace.steps))
            writes = {}
            for entry, access in enumerate(accesses):
                if access.writes:
                    writes.setdefault(access.pattern.box, []).append(entry)
            self._latest[trace.core.slot] = trace.table, trace.steps, writes
        return writes
