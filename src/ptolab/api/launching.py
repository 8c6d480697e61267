"""A plain launch: the caller's arguments bound to one function, or to a cube and a vector function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from ptolab.api.arguments import COMM_CONTEXT, Window, as_array, as_scalar
from ptolab.api.entries import candidates
from ptolab.api.options import Options
from ptolab.api.program import Parameter
from ptolab.diagnostics import InputError
from ptolab.ir import Value
from ptolab.ir import types as t
from ptolab.machine import Executable, Kernel, Machine
from ptolab.machine.comm_context import attach_context
from ptolab.machine.launch import Kernels
from ptolab.machine.translate.descriptors import dense_view

_SPMD = "__pypto_spmd_"


class Entry:
    def __init__(self, executable: Executable, names: str | Sequence[str] | None) -> None:
        module = executable.module
        if not names:
            found = candidates(module)
            if len(found) != 1:
                choices = "; ".join(" with ".join(names) for names in found)
                raise module.error(
                    f"choose an entry from: {choices}" if found else "the module defines no function to run"
                )
            names = found[0]
        names = [names] if isinstance(names, str) else names
        self.executable = executable
        self.members = [executable.kernel(name.removeprefix("@")) for name in names]
        self.name = " + ".join(kernel.function.symbol for kernel in self.members)
        cubes, vectors = ([k for k in self.members if kind in k.kinds] for kind in ("cube", "vector"))
        if len(cubes) > 1 or len(vectors) > 1:
            raise InputError(f"an entry is one function, or a cube and a vector function; {self.name} is neither")
        cube, vector = next(iter(cubes), None), next(iter(vectors), None)
        self.kernels: Kernels = cube, vector, vector if cube else None
        self.longest = max(self.members, key=lambda kernel: (len(_own(kernel)), len(passed(kernel))))
        self.values = passed(self.longest)
        self.location = self.longest.function.location
        for kernel in self.members:
            for ours, theirs in zip(_own(kernel), self.values, strict=False):
                if isinstance(ours.type, t.Scalar) != isinstance(theirs.type, t.Scalar):
                    raise kernel.function.error(
                        f"{self.name} run on the same arguments, but {ours} and {theirs} differ"
                    )

    @property
    def parameters(self) -> list[Parameter]:
        return [
            Parameter(v.name, getattr(v.type, "element", v.type).name, not isinstance(v.type, t.Scalar), _is_spmd(v))  # type: ignore[union-attr]
            for v in self.values
        ]

    def starter(self, args: Sequence[Any], options: Options) -> Callable[[Machine], None]:
        least = len(_own(self.longest))
        if not least <= len(args) <= len(self.values):
            names = ", ".join(map(repr, self.values[:least]))
            raise InputError(f"{self.name} takes {least} arguments ({names}), not {len(args)}", self.location)
        ranks = range(options.devices)
        given = [self._by_rank(value, arg, options.devices) for value, arg in zip(self.values, args, strict=False)]
        windows = [index for index, arg in enumerate(args) if isinstance(arg, Window)]

        def start(machine: Machine) -> None:
            bound, memory = [list(per_rank) for per_rank in given], machine.memory
            # Windows come first, rank by rank, so that each lies at the same offset from its rank's first.
            order = [(i, rank) for rank in ranks for i in windows] + [
                (i, r) for i in range(len(args)) if i not in windows for r in ranks
            ]
            for index, rank in order:
                item, name = given[index][rank], repr(self.values[index])
                if item is COMM_CONTEXT:
                    bases = bound[windows[0]] if windows else [0] * len(ranks)
                    bound[index][rank] = attach_context(
                        memory, rank, rank, bases, given[windows[0]][0].nbytes if windows else 0
                    )
                elif rank and item is given[index][0] and index not in windows:
                    bound[index][rank] = bound[index][0]
                elif not isinstance(item, int | float | None):
                    bound[index][rank] = memory.attach(item, f"{name} of rank {rank}" if ranks[1:] else name, rank)
            for rank in ranks:
                task = machine.task(self.name, rank, options.blocks)
                machine.launch(
                    task, self.kernels, self._arguments([per_rank[rank] for per_rank in bound], options.blocks)
                )

        return start

    def _by_rank(self, value: Value, arg: Any, devices: int) -> list[Any]:
        """The checked argument of each rank."""
        name, type, at = repr(value), value.type, self.location
        items = arg.arrays if isinstance(arg, Window) else arg if isinstance(arg, list | tuple) else [arg]
        listed = isinstance(arg, Window | list | tuple)
        if listed and len(items) != devices:
            raise InputError(
                f"{name} is a list of {len(items)}, which must have one item for each of {devices} devices", at
            )
        if arg is None and _is_spmd(value):
            return [None] * devices
        if isinstance(type, t.Scalar):
            checked: list[Any] = [as_scalar(item, name, type.name, at) for item in items]
        else:
            assert isinstance(type, t.Pointer | t.View)
            checked = [item if item is COMM_CONTEXT else as_array(item, name, type.element.name, at) for item in items]
        if isinstance(arg, Window) and len({getattr(array, "nbytes", None) for array in checked} - {None}) != 1:
            raise InputError(f"the window {name} must be an array of one size on every device", at)
        if isinstance(type, t.View):
            if None in type.shape:
                raise InputError(
                    f"{name} is a view whose shape is not known, so it cannot be passed; take a pointer", at
                )
            if any(getattr(array, "size", 0) < prod(extent or 0 for extent in type.shape) for array in checked):
                raise InputError(f"{name} is too short for {type}", at)
        return checked if listed else checked * devices

    def _arguments(self, bound: Sequence[Any], blocks: int) -> Callable[[int, int], Sequence[Any]]:
        by_name = {
            value.name: item
            for value, item in zip(self.values, bound, strict=False)
            if _is_spmd(value) and item is not None
        }
        fixed = {kernel: dict(zip(_own(kernel), bound, strict=False)) for kernel in self.members}
        for kernel, values in fixed.items():
            for value in kernel.function.body.args:
                if isinstance(value.type, t.View):
                    view = dense_view(value.type, values[value])
                    values[value] = view.address, *view.shape, *view.strides
                elif value not in values and not _is_spmd(value):
                    values[value] = kernel.tile_parameter(value) if isinstance(value.type, t.Tile) else 0

        def arguments(block: int, slot: int) -> Sequence[Any]:
            kernel = self.kernels[min(slot, 1)]
            assert kernel
            lane = slot - 1 if slot and self.kernels[0] else 0
            spmd = {f"{_SPMD}block_idx": block, f"{_SPMD}block_num": blocks, f"{_SPMD}subblock_idx": lane} | by_name
            return [fixed[kernel].get(value, spmd.get(value.name, 0)) for value in kernel.function.body.args]

        return arguments


def _is_spmd(value: Value) -> bool:
    return value.name.startswith(_SPMD) and isinstance(value.type, t.Scalar)


def passed(kernel: Kernel) -> list[Value]:
    """The parameters that a caller can give. Tiles and handles exist only inside a core."""
    passable = (value for value in kernel.function.body.args if isinstance(value.type, t.Scalar | t.View | t.Pointer))
    return [value for value in passable if getattr(value.type, "space", "gm") == "gm"]


def _own(kernel: Kernel) -> list[Value]:
    return [value for value in passed(kernel) if not _is_spmd(value)]
