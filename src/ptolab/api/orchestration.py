"""Orchestration written in Python, over the same runtime as build folders."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from traceback import walk_tb
from typing import Any

import numpy as np

from ptolab.api.program import Program
from ptolab.api.task_program import TaskProgram
from ptolab.device import Machine
from ptolab.device.comm_context import attach_context
from ptolab.device.scheduler import Actor
from ptolab.diagnostics import InputError
from ptolab.driver.options import Options
from ptolab.driver.runnable import ArgumentSearch
from ptolab.inputs.arguments import COMM_CONTEXT, Window, as_array, numpy_view
from ptolab.inputs.parameters import Parameter
from ptolab.ir.types import I64
from ptolab.jit import CompiledKernel, Executable
from ptolab.runtime.devices import Devices
from ptolab.runtime.elements import ELEMENTS_BY_NAME
from ptolab.runtime.faults import RuntimeFault
from ptolab.runtime.graph import Graph, NoDep, python_line
from ptolab.runtime.kernel_group import KernelGroup
from ptolab.runtime.orchestrator import Orchestrator
from ptolab.runtime.tensors import TaskTensor, TensorBuffer
from ptolab.runtime.variants import DEFAULT_VARIANT, variant_named


class Orchestration(TaskProgram):
    """A program whose tasks `function(graph, *args)` submits. It may be `async`, to await the graph's reads.

    `kernels` are loaded programs whose functions it names. `runtime` is one of simpler's ways to build a graph:
    "tensormap_and_ringbuffer" infers edges while tasks run, "aicpu_build_graph" has only the edges given with `after`,
    and "host_build_graph" starts no task until the function has returned.
    """

    def __init__(self, function: Callable[..., object], *kernels: Program, runtime: str = DEFAULT_VARIANT) -> None:
        if not callable(function) or inspect.isgeneratorfunction(function):
            raise InputError("an orchestration is a plain function or an `async` one")
        if not kernels or not all(isinstance(k, Program) and k.target == kernels[0].target for k in kernels):
            raise InputError("an orchestration needs one or more results of `ptolab.load`, all for the same arch")
        super().__init__(kernels[0].target, [module for program in kernels for module in program.modules()])
        self._function = function
        self._name = getattr(function, "__name__", "the orchestration")
        self._variant = variant_named(runtime)

    def _names(self) -> list[str]:
        return list(inspect.signature(self._function).parameters)[1:]

    def parameters(self, options: Options) -> Sequence[Parameter]:
        return [Parameter(name, "", True) for name in self._names()]

    def search(self, args: Sequence[Any], options: Options) -> ArgumentSearch:
        missing = [name for name, arg in zip(self._names(), args, strict=False) if arg is None]
        raise InputError(f"{self._name} declares no types, so {', '.join(missing)} cannot be made up")

    def bind_arguments(self, args: Sequence[Any], options: Options) -> Callable[[Machine], None]:
        names = self._names()
        if len(args) != len(names):
            raise InputError(f"{self._name} takes {len(names)} arguments ({', '.join(names)}), not {len(args)}")
        given = [_by_rank(name, arg, options.devices) for name, arg in zip(names, args, strict=True)]
        windows = [index for index, arg in enumerate(args) if isinstance(arg, Window)]
        groups = _KernelGroups(self.executables(options).values())

        def start(machine: Machine) -> None:
            devices = self.devices(machine, options)
            for rank, values in enumerate(_attach(machine, names, given, windows)):
                devices.spawn(self._orchestrate(devices, rank, groups, values))

        return start

    def _orchestrate(self, devices: Devices, rank: int, groups: _KernelGroups, values: Sequence[Any]) -> Actor:
        orchestrator = Orchestrator(devices, rank, self._variant, self._name)
        try:
            result = self._function(Graph(orchestrator, groups.__getitem__), *values)
            if inspect.iscoroutine(result):
                yield from result.__await__()
        except RuntimeFault as fault:
            frames = [
                (f, n)
                for f, n in walk_tb(fault.__traceback__)
                if not f.f_globals.get("__name__", "").startswith("ptolab.")
            ]
            orchestrator.fail(fault, python_line(*frames[-1]))
        yield from orchestrator.finish()


class _KernelGroups(dict[tuple[str, ...], KernelGroup]):
    def __init__(self, executables: Iterable[Executable]) -> None:
        self._homes: dict[str, list[Executable]] = {}
        for executable in executables:
            for name, function in executable.symbols.items():
                if function.defined:
                    self._homes.setdefault(name, []).append(executable)

    def _kernel(self, name: str) -> CompiledKernel:
        homes = self._homes.get(name, [])
        if len(homes) != 1:
            raise InputError(f"{len(homes) or 'no'} kernels are called {name}; there are {', '.join(self._homes)}")
        return homes[0].kernel(name)

    def __missing__(self, names: tuple[str, ...]) -> KernelGroup:
        kernels = list(map(self._kernel, names))
        cubes, vectors = ([kernel for kernel in kernels if kind in kernel.kinds] for kind in ("cube", "vector"))
        if not kernels or len(cubes) > 1 or len(vectors) > 2:
            raise InputError("a task has a kernel for the cube core, for the lanes, or for each of these")
        lanes = vectors * 2 if cubes and len(vectors) == 1 else vectors
        group = self[names] = KernelGroup([cubes[0] if cubes else None, *[*lanes, None, None][:2]])
        return group


def _by_rank(name: str, arg: Any, devices: int) -> list[Any]:
    """Arrays are checked. Anything else reaches the function as it is."""
    listed = isinstance(arg, Window) or (devices > 1 and isinstance(arg, list))
    items = [numpy_view(item) for item in (arg.arrays if isinstance(arg, Window) else arg if listed else [arg])]
    if listed and len(items) != devices:
        raise InputError(f"{name} is a list of {len(items)}, which must have one item for each of {devices} devices")
    for item in items:
        if isinstance(item, np.ndarray):
            if item.dtype.name not in ELEMENTS_BY_NAME:
                raise InputError(f"{name} has {item.dtype} elements, which a device does not have")
            as_array(item, name, ELEMENTS_BY_NAME[item.dtype.name].name)
    if isinstance(arg, Window) and len({getattr(item, "nbytes", None) for item in items} - {None}) != 1:
        raise InputError(f"the window {name} must be an array of one size on every device")
    return items if listed else items * devices


def _attach(
    machine: Machine, names: Sequence[str], given: Sequence[list[Any]], windows: Sequence[int]
) -> list[list[Any]]:
    """Each rank's arguments, with tensors for arrays."""
    memory, ranks = machine.memory, range(machine.devices)
    values = [[items[rank] for items in given] for rank in ranks]
    buffers: dict[tuple[int, int], TensorBuffer] = {}
    # Windows come first, rank by rank, so that each lies at the same offset from its rank's first.
    for indices in (windows, range(len(given))):
        for rank in ranks:
            for index in indices:
                if isinstance(array := values[rank][index], np.ndarray):
                    key = rank, id(array)
                    name = f"{names[index]} of rank {rank}" if len(ranks) > 1 else names[index]
                    if key not in buffers:
                        buffers[key] = TensorBuffer(name, array.nbytes, rank, memory.attach(array, name, rank))
                    values[rank][index] = TaskTensor(
                        buffers[key], ELEMENTS_BY_NAME[array.dtype.name], array.shape or [1]
                    )
    firsts = [own[windows[0]].buffer for own in values] if windows else []
    bases = [buffer.address for buffer in firsts] or [0] * len(ranks)
    for rank, own in enumerate(values):
        for index, value in enumerate(own):
            if value is COMM_CONTEXT:
                address = attach_context(memory, rank, rank, bases, firsts[0].size if firsts else 0)
                own[index] = NoDep(TaskTensor(TensorBuffer(names[index], I64.size, rank, address), I64, [1]))
    return values
