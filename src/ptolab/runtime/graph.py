"""The task graph as an orchestration written in Python sees it."""

from __future__ import annotations

import linecache
import sys
import types
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptolab.device import Until
from ptolab.diagnostics import InputError, Location
from ptolab.inputs.arguments import as_scalar
from ptolab.ir.types import Pointer, Scalar
from ptolab.runtime.elements import ELEMENTS_BY_NAME
from ptolab.runtime.jobs import RuntimeJob
from ptolab.runtime.kernel_group import KernelGroup
from ptolab.runtime.orchestrator import Orchestrator
from ptolab.runtime.requests import Predicate, Request, Role
from ptolab.runtime.scalars import element_bits, to_bits
from ptolab.runtime.tensors import Blueprint, TaskTensor

_COMPARISONS = {"==": "EQ", "!=": "NE", "<": "LT", "<=": "LE", ">": "GT", ">=": "GE"}


class _Claim:
    role: Role

    def __init__(self, tensor: TaskTensor) -> None:
        self.tensor = tensor


class In(_Claim):
    """The task reads this tensor, so it waits for earlier tasks that write it."""

    role = Role.INPUT


class Out(_Claim):
    """The task writes this tensor. Later readers wait for it, but it waits for nobody."""

    role = Role.OUTPUT


class NoDep(_Claim):
    """No edge is inferred from this tensor."""

    role = Role.NO_DEP


def python_line(frame: types.FrameType, line: int) -> Location:
    text = linecache.getline(frame.f_code.co_filename, line).rstrip("\n")
    return Location(frame.f_code.co_filename, line, len(text) - len(text.lstrip()) + 1, text=text)


def _caller() -> Location:
    frame = sys._getframe(2)
    return python_line(frame, frame.f_lineno)


class _Waiting:
    """Lets `await` hand a wait on to the machine."""

    def __init__(self, steps: Generator[Until, None, Any]) -> None:
        self.steps = steps

    def __await__(self) -> Generator[Until, None, Any]:
        return self.steps


class _Scope(NamedTuple):
    orchestrator: Orchestrator
    manual: bool

    def __enter__(self) -> None:
        self.orchestrator.open_scope(self.manual)

    def __exit__(self, *_: object) -> None:
        self.orchestrator.close_scope()


class Graph:
    """What an orchestration function builds its tasks with. On several devices each rank has its own."""

    def __init__(self, orchestrator: Orchestrator, group: Callable[[tuple[str, ...]], KernelGroup]) -> None:
        self._orchestrator = orchestrator
        self._group = group
        self.rank = orchestrator.device
        self.devices = orchestrator.machine.devices
        self.clusters = orchestrator.target.clusters

    def alloc(self, shape: Sequence[int], dtype: Any, *, fill: float | None = None, name: str = "") -> TaskTensor:
        """A buffer that lasts until its scope has ended and its tasks have too. Without `fill` it is undefined."""
        at = _caller()
        element = ELEMENTS_BY_NAME.get(dtype if isinstance(dtype, str) else np.dtype(dtype).name)
        if element is None:
            raise InputError(f"unknown element type {dtype!r}", at)
        blueprint = Blueprint(name or f"the buffer from line {at.line}", tuple(map(int, shape)), element)
        blueprint.fill = None if fill is None else element_bits(fill, element)
        return self._orchestrator.allocate([blueprint], at).tensors[0]

    def scope(self, *, manual: bool = False) -> _Scope:
        """For `with`. In a manual scope no edges are inferred."""
        return _Scope(self._orchestrator, manual)

    def submit(
        self,
        kernel: str | Sequence[str],
        *args: TaskTensor | In | Out | NoDep | float,
        blocks: int = 1,
        after: RuntimeJob | Iterable[RuntimeJob] = (),
        together: bool = False,
        when: tuple[TaskTensor, str, int] | None = None,
    ) -> RuntimeJob:
        """Queues a kernel, or a cube and a vector kernel, on `args`. A bare tensor counts as read and written.

        `together` starts all blocks at once. With `when=(element, ">", 0)` it runs only if that holds once it is ready.
        """
        at = _caller()
        try:
            group = self._group((kernel,) if isinstance(kernel, str) else tuple(kernel))
        except InputError as error:
            raise InputError(error.message, at) from None
        request = self._request(after, at)
        request.blocks, request.together = int(as_scalar(blocks, "blocks", "i32", at)), together
        function = max((k.function for k in group.kernels if k), key=lambda function: len(function.body.args))
        if len(args) > len(function.body.args):
            raise InputError(f"{group.name} takes at most {len(function.body.args)} arguments, not {len(args)}", at)
        for arg, parameter in zip(args, function.body.args, strict=False):
            name, type = f"{parameter} of {group.name}", parameter.type
            tensor, role = (arg.tensor, arg.role) if isinstance(arg, _Claim) else (arg, Role.INOUT)
            if isinstance(type, Scalar):
                request.scalars.append(to_bits(as_scalar(arg, name, type.name, at), type))
            elif isinstance(type, Pointer) and isinstance(tensor, TaskTensor) and _fits(tensor.element, type.element):
                request.tensors.append((tensor, role))
            else:
                given = repr(tensor) if isinstance(tensor, TaskTensor) else tensor.__class__.__name__
                raise InputError(f"{name} is {type}, and cannot take {given}", at)
        if when:
            element, comparison, target = when
            if comparison not in _COMPARISONS or element.size != 1 or element.element.is_float:
                raise InputError(
                    f"`when` takes one integer element, one of {' '.join(_COMPARISONS)}, and an integer", at
                )
            request.predicate = Predicate(element, _COMPARISONS[comparison], target)
        return self._orchestrator.submit(group, request, at).job

    def join(self, *tasks: RuntimeJob) -> RuntimeJob:
        """A task with no kernel, which follows `tasks`."""
        at = _caller()
        return self._orchestrator.submit(None, self._request(tasks, at), at).job

    def _request(self, after: RuntimeJob | Iterable[RuntimeJob], at: Location) -> Request:
        request = Request()
        request.after = [after] if isinstance(after, RuntimeJob) else list(after)
        if not all(isinstance(job, RuntimeJob) and job.task.device == self.rank for job in request.after):
            raise InputError("a task can only follow what `submit` or `join` returned on the same device", at)
        return request

    def wait(self, *tasks: RuntimeJob) -> _Waiting:
        """To be awaited. Whatever is submitted afterwards follows `tasks`."""
        at = _caller()
        return _Waiting(self._orchestrator.wait(self._request(tasks, at).after, "tasks to end", at))

    def read(self, tensor: TaskTensor, *indices: int) -> _Waiting:
        """To be awaited. Gives one element, once the tasks that are known to write the tensor have ended."""
        element, at = tensor.at(indices), _caller()

        def steps() -> Generator[Until, None, Any]:
            yield from self._orchestrator.read(tensor, element, at)
            return self._orchestrator.devices.array(element).item()

        return _Waiting(steps())

    def write(self, tensor: TaskTensor, *indices: int, value: float) -> _Waiting:
        """To be awaited. Sets one element, once the tensor's known writers and their successors have ended."""
        return _Waiting(
            self._orchestrator.write(tensor, tensor.at(indices), element_bits(value, tensor.element), _caller())
        )


def _fits(given: Scalar, wanted: Scalar) -> bool:
    """Integers of one width are alike, and an unsigned one may hold the bits of a float that NumPy lacks."""
    if wanted.is_float and given != wanted:
        return given.is_unsigned and given.size == wanted.size and wanted.name not in ("f16", "f32", "f64")
    return given.size == wanted.size and given.is_float == wanted.is_float
