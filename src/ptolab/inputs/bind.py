"""A plain launch: the caller's arguments bound to one function, or to a cube and a vector function."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from ptolab.device import Machine
from ptolab.device.comm_context import attach_context
from ptolab.device.launch import Arguments
from ptolab.diagnostics import InputError
from ptolab.engine.memory import GlobalMemory
from ptolab.inputs.arguments import COMM_CONTEXT, NULL, Window, arrays_of, as_array, as_bytes, as_scalar
from ptolab.inputs.entries import candidates
from ptolab.inputs.parameters import Parameter
from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.jit import CompiledKernel, Executable
from ptolab.jit.descriptors import dense_view
from ptolab.jit.scalars import blank

_SPMD = re.compile("(?:__)?pypto_spmd_(block_idx|block_num|subblock_idx)")  # emitted C++ drops the underscores


def element_of(value: Value) -> t.Scalar:
    assert isinstance(value.type, t.Scalar | t.Pointer | t.View)
    return value.type if isinstance(value.type, t.Scalar) else value.type.element


def passable(kernel: CompiledKernel) -> list[Value]:
    """The parameters that a caller can give. Tiles and handles exist only inside a core."""
    values = (value for value in kernel.function.body.args if isinstance(value.type, t.Scalar | t.View | t.Pointer))
    return [value for value in values if getattr(value.type, "space", "gm") == "gm"]


class Entry:
    def __init__(self, executable: Executable, names: str | Sequence[str] | None) -> None:
        module = executable.module
        if not names:
            found = candidates(module)
            if len(found) != 1:
                choices = "; ".join(",".join(names) for names in found)
                raise module.error(
                    f"pass --entry (entry=) to choose an entry from: {choices}"
                    if found
                    else "there is no function to run"
                )
            names = found[0]
        self.executable = executable
        listed = dict.fromkeys([names] if isinstance(names, str) else names)
        self.members = [kernel for name in listed for kernel in executable.kernels(name.removeprefix("@"))]
        self.name = " + ".join(kernel.function.symbol for kernel in self.members)
        cubes, vectors = ([kernel for kernel in self.members if kind in kernel.kinds] for kind in ("cube", "vector"))
        if len(cubes) > 1 or len(vectors) > 1:
            raise InputError(f"an entry is one function, or a cube and a vector function; {self.name} is neither")
        cube, vector = next(iter(cubes), None), next(iter(vectors), None)
        self.kernels = cube, vector, vector if cube else None
        self.filled = _filled_by_launch(cube, vector)
        longest = max(self.members, key=lambda kernel: (len(self._required(kernel)), len(passable(kernel))))
        self.values, self.least = passable(longest), len(self._required(longest))
        self.location = longest.function.location
        for kernel in self.members:
            for value in kernel.function.body.args:
                if isinstance(value.type, t.VReg | t.VMask | t.Align):
                    raise kernel.function.error(
                        f"{self.name} cannot be launched, as {value} lives in a vector register"
                    )
            for ours, theirs in zip(self._required(kernel), self.values, strict=False):
                if isinstance(ours.type, t.Scalar) != isinstance(theirs.type, t.Scalar):
                    raise kernel.function.error(
                        f"{self.name} run on the same arguments, but {ours} and {theirs} differ"
                    )

    def _required(self, kernel: CompiledKernel) -> list[Value]:
        return [value for value in passable(kernel) if value not in self.filled]

    @property
    def parameters(self) -> list[Parameter]:
        return [
            Parameter(v.name, element_of(v).name, not isinstance(v.type, t.Scalar), v in self.filled)
            for v in self.values
        ]

    def bind_arguments(self, args: Sequence[Any], blocks: int, devices: int) -> Callable[[Machine], None]:
        if not self.least <= len(args) <= len(self.values):
            names = ", ".join(map(repr, self.values[: self.least]))
            raise InputError(f"{self.name} takes {self.least} arguments ({names}), not {len(args)}", self.location)
        pairs = [(v, arg) for v, arg in zip(self.values, args, strict=False) if arg is not None or v not in self.filled]
        given = {value: self._by_rank(value, arg, devices) for value, arg in pairs}
        windows = [value for value, arg in pairs if isinstance(arg, Window)]

        def start(machine: Machine) -> None:
            bound = _attach(machine.memory, given, windows, devices)
            for rank in range(devices):
                arguments = self._arguments({value: per_rank[rank] for value, per_rank in bound.items()}, blocks)
                machine.launch(machine.task(self.name, rank, blocks), self.kernels, arguments)

        return start

    def _by_rank(self, value: Value, arg: Any, devices: int) -> list[Any]:
        """The checked argument of each rank."""
        name, type, element, at = repr(value), value.type, element_of(value).name, self.location
        listed = isinstance(arg, Window | list | tuple)
        items = arrays_of(arg)
        if listed and len(items) != devices:
            raise InputError(
                f"{name} is a list of {len(items)}; a list has an item for each device, here {devices}", at
            )
        if isinstance(type, t.Scalar):
            checked: list[Any] = [as_scalar(item, name, element, at) for item in items]
        else:
            checked = [self._array(item, name, element) for item in items]
        if isinstance(arg, Window) and not _have_one_size(checked):
            raise InputError(f"the window {name} must be an array of one size on every device", at)
        if isinstance(type, t.View):
            if None in type.shape:
                raise InputError(f"{name} is a view of unknown shape, which a launch cannot give; take a pointer", at)
            if any(getattr(array, "size", 0) < prod(extent or 0 for extent in type.shape) for array in checked):
                raise InputError(f"{name} is too short for {type}", at)
        return checked if listed else checked * devices

    def _array(self, item: Any, name: str, element: str) -> Any:
        if item is COMM_CONTEXT or item is NULL:
            return item
        if self.executable.module.source.is_cpp and element != "f64":
            return as_bytes(item, name, self.location)
        return as_array(item, name, element, self.location)

    def _arguments(self, bound: dict[Value, Any], blocks: int) -> Arguments:
        overrides = {self.filled[value]: number for value, number in bound.items() if value in self.filled}
        shared = [item for value, item in bound.items() if value not in self.filled]
        fixed: dict[Value, Any] = {}
        for kernel in self.members:
            fixed |= zip(self._required(kernel), shared, strict=False)
            for value in kernel.function.body.args:
                if isinstance(value.type, t.View):
                    view = dense_view(value.type, fixed[value])
                    fixed[value] = view.address, *view.shape, *view.strides
                elif isinstance(value.type, t.Tile):
                    fixed[value] = kernel.tile_parameter(value)

        def arguments(block: int, slot: int) -> Sequence[Any]:
            kernel = self.kernels[min(slot, 1)]
            assert kernel
            lane = slot - 1 if slot and self.kernels[0] else 0
            launch = {"block_idx": block, "block_num": blocks, "subblock_idx": lane} | overrides
            return [
                fixed[v] if v in fixed else launch[self.filled[v]] if v in self.filled else blank(v.type)
                for v in kernel.function.body.args
            ]

        return arguments


def _have_one_size(items: Sequence[Any]) -> bool:
    return all(item is not NULL and item is not COMM_CONTEXT and item.nbytes == items[0].nbytes for item in items)


def _filled_by_launch(cube: CompiledKernel | None, vector: CompiledKernel | None) -> dict[Value, str]:
    """PyPTO's parameters for the block's index, the number of blocks and the lane."""
    lists = [passable(kernel) for kernel in (cube, vector) if kernel]
    scalars = (value for values in lists for value in values if isinstance(value.type, t.Scalar))
    filled = {value: name[1] for value in scalars if (name := _SPMD.fullmatch(value.name))}
    # ptoas drops the names. The lane is still the one parameter that a pair's vector function has and its cube one
    # lacks.
    if len(lists) == 2 and len(lists[1]) == len(lists[0]) + 1:
        last = lists[1][-1]
        if last.type == t.I32 and last.name in (f"arg{len(lists[0])}", f"v{len(lists[1])}"):
            filled[last] = "subblock_idx"
    return filled


def _attach(
    memory: GlobalMemory, given: dict[Value, list[Any]], windows: list[Value], devices: int
) -> dict[Value, list[Any]]:
    """Replaces each array by its address."""
    bound = {value: list(per_rank) for value, per_rank in given.items()}
    # Windows come first, rank by rank, so that each is as far from its rank's first as on every other rank.
    order = [(value, rank) for rank in range(devices) for value in windows]
    order += [(value, rank) for value in given if value not in windows for rank in range(devices)]
    for value, rank in order:
        item = given[value][rank]
        if item is COMM_CONTEXT:
            bases, size = (bound[windows[0]], given[windows[0]][0].nbytes) if windows else ([0] * devices, 0)
            bound[value][rank] = attach_context(memory, rank, rank, bases, size)
        elif item is NULL:
            bound[value][rank] = 0
        elif rank and item is given[value][0] and value not in windows:
            bound[value][rank] = bound[value][0]
        elif not isinstance(value.type, t.Scalar):
            bound[value][rank] = memory.attach(item, f"{value} of rank {rank}" if devices > 1 else repr(value), rank)
    return bound
