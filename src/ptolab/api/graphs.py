"""Orchestration written in Python, over the same runtime as build folders."""

from __future__ import annotations

import inspect
import linecache
import sys
import types
from collections.abc import Callable, Generator, Iterable, Sequence
from traceback import walk_tb
from typing import Any, NamedTuple

import numpy as np

from ptolab.api.arguments import COMM_CONTEXT, Window, as_array, as_scalar, numpy_view
from ptolab.api.options import Options
from ptolab.api.program import MadeUp, Parameter, Program
from ptolab.api.tasks import TaskProgram
from ptolab.diagnostics import InputError, Location
from ptolab.ir.types import I64, Pointer, Scalar
from ptolab.machine import Executable, Kernel, Machine, Until
from ptolab.machine.comm_context import attach_context
from ptolab.numerics.formats import dtype_of, scalar
from ptolab.runtime.devices import Actor, Devices
from ptolab.runtime.faults import Fault
from ptolab.runtime.orchestrator import DEFAULT_VARIANT, VARIANTS, Orchestrator
from ptolab.runtime.pypto.c_library import ELEMENTS
from ptolab.runtime.requests import Predicate, Request, Role
from ptolab.runtime.scalars import to_bits
from ptolab.runtime.scheduler import Job
from ptolab.runtime.teams import Team
from ptolab.runtime.tensors import Blueprint, Buffer, Tensor

_COMPARISONS = {"==": "EQ", "!=": "NE", "<": "LT", "<=": "LE", ">": "GT", ">=": "GE"}
_ELEMENTS = {name: element for _, _, torch, element in ELEMENTS for name in (torch, element.name)}


class _Claim:
    role: Role

    def __init__(self, tensor: Tensor) -> None:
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


def _line(frame: types.FrameType, line: int) -> Location:
    text = linecache.getline(frame.f_code.co_filename, line).rstrip("\n")
    return Location(frame.f_code.co_filename, line, len(text) - len(text.lstrip()) + 1, text=text)


def _caller() -> Location:
    frame = sys._getframe(2)
    return _line(frame, frame.f_lineno)


def _bits(value: float, element: Scalar) -> int:
    return int.from_bytes(scalar(value, dtype_of(element.name)).tobytes(), "little")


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

    def __init__(self, orchestrator: Orchestrator, team: Callable[[tuple[str, ...]], Team]) -> None:
        self._orchestrator = orchestrator
        self._team = team
        self.rank = orchestrator.device
        self.devices = orchestrator.machine.devices
        self.clusters = orchestrator.target.clusters

    def alloc(self, shape: Sequence[int], dtype: Any, *, fill: float | None = None, name: str = "") -> Tensor:
        """A buffer that lasts until its scope has ended and its tasks have too. Without `fill` it is undefined."""
        at = _caller()
        element = _ELEMENTS.get(dtype if isinstance(dtype, str) else np.dtype(dtype).name)
        if element is None:
            raise InputError(f"unknown element type {dtype!r}", at)
        blueprint = Blueprint(name or f"the buffer from line {at.line}", tuple(map(int, shape)), element)
        blueprint.fill = None if fill is None else _bits(fill, element)
        return self._orchestrator.allocate([blueprint]).tensors[0]

    def scope(self, *, manual: bool = False) -> _Scope:
        """For `with`. In a manual scope no edges are inferred."""
        return _Scope(self._orchestrator, manual)

    def submit(
        self,
        kernel: str | Sequence[str],
        *args: Tensor | In | Out | NoDep | float,
        blocks: int = 1,
        after: Job | Iterable[Job] = (),
        together: bool = False,
        when: tuple[Tensor, str, int] | None = None,
    ) -> Job:
        """Queues a kernel, or a cube and a vector kernel, on `args`. A bare tensor counts as read and written.

        `together` starts all blocks at once. With `when=(element, ">", 0)` it runs only if that holds once it is ready.
        """
        at = _caller()
        try:
            team = self._team((kernel,) if isinstance(kernel, str) else tuple(kernel))
        except InputError as error:
            raise InputError(error.message, at) from None
        request = self._request(after, at)
        request.blocks, request.together = int(as_scalar(blocks, "blocks", "i32", at)), together
        function = max((k.function for k in team.kernels if k), key=lambda function: len(function.body.args))
        if len(args) > len(function.body.args):
            raise InputError(f"{team.name} takes at most {len(function.body.args)} arguments, not {len(args)}", at)
        for arg, parameter in zip(args, function.body.args, strict=False):
            name, type = f"{parameter} of {team.name}", parameter.type
            tensor, role = (arg.tensor, arg.role) if isinstance(arg, _Claim) else (arg, Role.INOUT)
            if isinstance(type, Scalar):
                request.scalars.append(to_bits(as_scalar(arg, name, type.name, at), type))
            elif isinstance(type, Pointer) and isinstance(tensor, Tensor) and _fits(tensor.element, type.element):
                request.tensors.append((tensor, role))
            else:
                given = repr(tensor) if isinstance(tensor, Tensor) else tensor.__class__.__name__
                raise InputError(f"{name} is {type}, and cannot take {given}", at)
        if when:
            element, comparison, target = when
            if comparison not in _COMPARISONS or element.size != 1 or element.element.is_float:
                raise InputError(
                    f"`when` takes one integer element, one of {' '.join(_COMPARISONS)}, and an integer", at
                )
            request.predicate = Predicate(element, _COMPARISONS[comparison], target)
        return self._orchestrator.submit(team, request, at).job

    def join(self, *tasks: Job) -> Job:
        """A task with no kernel, which follows `tasks`."""
        at = _caller()
        return self._orchestrator.submit(None, self._request(tasks, at), at).job

    def _request(self, after: Job | Iterable[Job], at: Location) -> Request:
        request = Request()
        request.after = [after] if isinstance(after, Job) else list(after)
        if not all(isinstance(job, Job) and job.task.device == self.rank for job in request.after):
            raise InputError("a task can only follow what `submit` or `join` returned on the same device", at)
        return request

    def wait(self, *tasks: Job) -> _Waiting:
        """To be awaited. Whatever is submitted afterwards follows `tasks`."""
        at = _caller()
        return _Waiting(self._orchestrator.wait(self._request(tasks, at).after, "tasks to end", at))

    def read(self, tensor: Tensor, *indices: int) -> _Waiting:
        """To be awaited. Gives one element, once the tasks that are known to write the tensor have ended."""
        element, at = tensor.at(indices), _caller()

        def steps() -> Generator[Until, None, Any]:
            yield from self._orchestrator.read(tensor, element, at)
            return self._orchestrator.devices.array(element).item()

        return _Waiting(steps())

    def write(self, tensor: Tensor, *indices: int, value: float) -> _Waiting:
        """To be awaited. Sets one element, once the tensor's known writers and their successors have ended."""
        return _Waiting(self._orchestrator.write(tensor, tensor.at(indices), _bits(value, tensor.element), _caller()))


def _fits(given: Scalar, wanted: Scalar) -> bool:
    """Integers of one width are alike, and an unsigned one may hold the bits of a float that NumPy lacks."""
    if wanted.is_float and given != wanted:
        return given.is_unsigned and given.size == wanted.size and wanted.name not in ("f16", "f32", "f64")
    return given.size == wanted.size and given.is_float == wanted.is_float


class Orchestration(TaskProgram):
    """A program whose tasks `function(graph, *args)` submits. It may be `async`, to await the graph's reads.

    `kernels` are loaded programs whose functions it names. `runtime` is one of simpler's ways to build a graph:
    "tensormap_and_ringbuffer" infers edges while tasks run, "aicpu_build_graph" has only the edges given with `after`,
    and "host_build_graph" starts no task until the function has returned.
    """

    def __init__(self, function: Callable[..., object], *kernels: Program, runtime: str = DEFAULT_VARIANT) -> None:
        if not callable(function) or inspect.isgeneratorfunction(function):
            raise InputError("an orchestration is a plain function or an `async` one")
        if runtime not in VARIANTS:
            raise InputError(f"unknown runtime {runtime!r}; the known ones are {', '.join(VARIANTS)}")
        if not kernels or not all(isinstance(k, Program) and k.target == kernels[0].target for k in kernels):
            raise InputError("an orchestration needs one or more results of `ptolab.load`, all for the same arch")
        super().__init__(kernels[0].target, [module for program in kernels for module in program.modules()])
        self._function = function
        self._name = getattr(function, "__name__", "the orchestration")
        self._variant = VARIANTS[runtime]

    def _names(self) -> list[str]:
        return list(inspect.signature(self._function).parameters)[1:]

    def parameters(self, options: Options) -> Sequence[Parameter]:
        return [Parameter(name, "", True) for name in self._names()]

    def make_up(self, args: Sequence[Any], options: Options) -> MadeUp:
        if missing := [name for name, arg in zip(self._names(), args, strict=False) if arg is None]:
            raise InputError(f"{self._name} declares no types, so {', '.join(missing)} cannot be made up")
        return MadeUp(list(args), [])

    def starter(self, args: Sequence[Any], options: Options) -> Callable[[Machine], None]:
        names = self._names()
        if len(args) != len(names):
            raise InputError(f"{self._name} takes {len(names)} arguments ({', '.join(names)}), not {len(args)}")
        given = [_by_rank(name, arg, options.devices) for name, arg in zip(names, args, strict=True)]
        windows = [index for index, arg in enumerate(args) if isinstance(arg, Window)]
        teams = _Teams(self.executables(options).values())

        def start(machine: Machine) -> None:
            devices = Devices(machine)
            for rank, values in enumerate(_attach(machine, names, given, windows)):
                machine.spawn(self._orchestrate(devices, rank, teams, values))

        return start

    def _orchestrate(self, devices: Devices, rank: int, teams: _Teams, values: Sequence[Any]) -> Actor:
        orchestrator = Orchestrator(devices, rank, self._variant, self._name)
        try:
            result = self._function(Graph(orchestrator, teams.__getitem__), *values)
            if inspect.iscoroutine(result):
                yield from result.__await__()
        except Fault as fault:
            frames = [
                (f, n)
                for f, n in walk_tb(fault.__traceback__)
                if not f.f_globals.get("__name__", "").startswith("ptolab.")
            ]
            orchestrator.fail(fault, _line(*frames[-1]))
        yield from orchestrator.finish()


class _Teams(dict[tuple[str, ...], Team]):
    def __init__(self, executables: Iterable[Executable]) -> None:
        self._homes: dict[str, list[Executable]] = {}
        for executable in executables:
            for name, function in executable.symbols.items():
                if function.defined:
                    self._homes.setdefault(name, []).append(executable)

    def _kernel(self, name: str) -> Kernel:
        homes = self._homes.get(name, [])
        if len(homes) != 1:
            raise InputError(f"{len(homes) or 'no'} kernels are called {name}; there are {', '.join(self._homes)}")
        return homes[0].kernel(name)

    def __missing__(self, names: tuple[str, ...]) -> Team:
        kernels = list(map(self._kernel, names))
        cubes, vectors = ([kernel for kernel in kernels if kind in kernel.kinds] for kind in ("cube", "vector"))
        if not kernels or len(cubes) > 1 or len(vectors) > 2:
            raise InputError("a task has a kernel for the cube core, for the lanes, or for each of these")
        lanes = vectors * 2 if cubes and len(vectors) == 1 else vectors
        team = self[names] = Team([cubes[0] if cubes else None, *[*lanes, None, None][:2]])
        return team


def _by_rank(name: str, arg: Any, devices: int) -> list[Any]:
    """Arrays are checked. Anything else reaches the function as it is."""
    listed = isinstance(arg, Window) or (devices > 1 and isinstance(arg, list))
    items = [numpy_view(item) for item in (arg.arrays if isinstance(arg, Window) else arg if listed else [arg])]
    if listed and len(items) != devices:
        raise InputError(f"{name} is a list of {len(items)}, which must have one item for each of {devices} devices")
    for item in items:
        if isinstance(item, np.ndarray):
            if item.dtype.name not in _ELEMENTS:
                raise InputError(f"{name} has {item.dtype} elements, which a device does not have")
            as_array(item, name, _ELEMENTS[item.dtype.name].name)
    if isinstance(arg, Window) and len({getattr(item, "nbytes", None) for item in items} - {None}) != 1:
        raise InputError(f"the window {name} must be an array of one size on every device")
    return items if listed else items * devices


def _attach(
    machine: Machine, names: Sequence[str], given: Sequence[list[Any]], windows: Sequence[int]
) -> list[list[Any]]:
    """Each rank's arguments, with tensors for arrays."""
    memory, ranks = machine.memory, range(machine.devices)
    values = [[items[rank] for items in given] for rank in ranks]
    buffers: dict[tuple[int, int], Buffer] = {}
    # Windows come first, rank by rank, so that each lies at the same offset from its rank's first.
    for indices in (windows, range(len(given))):
        for rank in ranks:
            for index in indices:
                if isinstance(array := values[rank][index], np.ndarray):
                    key, name = (rank, id(array)), names[index] + f" of rank {rank}" * (len(ranks) > 1)
                    if key not in buffers:
                        buffers[key] = Buffer(name, array.nbytes, rank, memory.attach(array, name, rank))
                    values[rank][index] = Tensor(buffers[key], _ELEMENTS[array.dtype.name], array.shape or [1])
    firsts = [own[windows[0]].buffer for own in values] if windows else []
    bases = [buffer.address for buffer in firsts] or [0] * len(ranks)
    for rank, own in enumerate(values):
        for index, value in enumerate(own):
            if value is COMM_CONTEXT:
                address = attach_context(memory, rank, rank, bases, firsts[0].size if firsts else 0)
                own[index] = NoDep(Tensor(Buffer(names[index], I64.size, rank, address), I64, [1]))
    return values
