"""simpler's `Worker`. Device memory is host memory, and a launch has ended by the time its call returns."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from math import prod
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from ptolab.numerics.plan import Array
from ptolab.runtime.capacity import ring_sizes
from ptolab.scripts.simpler.tensors import DataType, SimplerBuffer, SimplerTaskArgs
from ptolab.scripts.upstream import refuse_attribute

ChipRun = Callable[[str, SimplerTaskArgs], None]  # a device program, which takes the platform and its arguments


@dataclass
class CallConfig:
    """Of all this, only the sizes of the rings matter here."""

    aicpu_thread_num: int = 0
    enable_chip_swimlane: int = 0
    enable_dump_args: int = 0
    enable_pmu: int = 0
    enable_dep_gen: bool = False
    enable_scope_stats: bool = False
    output_prefix: str = ""
    runtime_env: SimpleNamespace = field(default_factory=lambda: SimpleNamespace(ring_task_window=0, ring_heap=0))

    def applied(self) -> AbstractContextManager[None]:
        if self.output_prefix:
            print("ptolab writes no DFX files; see its --trace, --profile and --dump", file=sys.stderr)
        return ring_sizes(self.runtime_env.ring_task_window, self.runtime_env.ring_heap)


class _Unavailable:
    """The `orch` of a host function. An adapter runs the host programs that it knows by itself."""

    def __getattr__(self, name: str) -> NoReturn:
        refuse_attribute("orch", name)


class _EndedRun:
    def __init__(self, error: Exception | None) -> None:
        self._error = error

    def result(self, timeout: float | None = None) -> None:
        if self._error:
            raise self._error


def _bytes(buffer: Any) -> Array:
    return buffer.data if isinstance(buffer, SimplerBuffer) else np.frombuffer(buffer, np.uint8)


class SimplerWorker:
    def __init__(self, level: int, platform: str, **_: object) -> None:
        self.level = level
        self._platform = platform
        self._allocated: set[SimplerBuffer] = set()

    def __getattr__(self, name: str) -> NoReturn:
        refuse_attribute("Worker", name)

    def init(self, prewarm_config: CallConfig | None = None) -> None:
        """There is nothing to start."""

    def close(self) -> None:
        self._allocated.clear()

    def register(self, callee: object) -> object:
        """The callee is its own handle."""
        return callee

    def unregister(self, handle: object) -> None:
        """Registering holds nothing."""

    def run(self, handle: Any, args: SimplerTaskArgs | None = None, config: CallConfig | None = None) -> None:
        if self.level == 2:
            with (config or CallConfig()).applied():
                handle(self._platform, args or SimplerTaskArgs())
        else:
            self.submit(handle, args, config).result()

    def submit(self, function: Callable[..., object], args: object = None, config: object = None) -> _EndedRun:
        try:
            function(_Unavailable(), args, config)
        except Exception as error:
            return _EndedRun(error)
        return _EndedRun(None)

    def malloc(self, nbytes: int, worker_id: int = 0) -> SimplerBuffer:
        buffer = SimplerBuffer(nbytes, worker_id)
        self._allocated.add(buffer)
        return buffer

    def alloc_child_tensor(self, worker_id: int, shapes: Sequence[int], dtype: DataType) -> SimplerBuffer:
        return self.malloc(prod(shapes) * dtype.value.size, worker_id)

    def free(self, buffer: SimplerBuffer) -> None:
        self._allocated.remove(buffer)

    def committed_device_memory(self, worker_id: int = 0) -> int:
        return sum(buffer.nbytes for buffer in self._allocated if buffer.device == worker_id)

    def create_buffer(self, nbytes: int) -> SimplerBuffer:
        return SimplerBuffer(nbytes, None)

    def release_buffer(self, buffer: SimplerBuffer) -> None:
        """Its memory goes with the last reference."""

    def copy_to(self, device: SimplerBuffer, host: object) -> None:
        self._part(device, host)[...] = _bytes(host)

    def copy_from(self, host: object, device: SimplerBuffer) -> None:
        _bytes(host)[...] = self._part(device, host)

    def _part(self, device: SimplerBuffer, host: object) -> Array:
        if (size := len(_bytes(host))) > device.nbytes:
            raise ValueError(f"a copy of {size} bytes does not fit a device buffer of {device.nbytes}")
        return device.data[:size]
