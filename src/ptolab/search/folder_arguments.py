"""The arguments of a build folder that the caller leaves out: their unknowns, and their values for one sample."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ptolab.diagnostics import InputError
from ptolab.driver.options import Options
from ptolab.inputs.arguments import copies_of
from ptolab.numerics.formats import dtype_of
from ptolab.report.wording.phrases import plural
from ptolab.runtime.pypto.config import EntryParameter, spell_shape
from ptolab.search.data import seeded
from ptolab.search.domain import TermAlgebra
from ptolab.search.samples import Sample
from ptolab.search.symbolic import terms as x
from ptolab.search.symbolic.launch import MAX_SIZE
from ptolab.search.symbolic.terms import Expr, Variable


class FolderArguments:
    """`shapes` and `scalars` have an item for each parameter, made of numbers and `unknowns`."""

    def __init__(self, parameters: Sequence[EntryParameter], args: Sequence[Any], options: Options) -> None:
        self._parameters, self._args, self._options = parameters, args, options
        self.unknowns: list[Variable] = []
        self.shapes = [self._shape(*pair) for pair in zip(parameters, args, strict=True)]
        self.scalars = [self._scalar(*pair) for pair in zip(parameters, args, strict=True)]

    def _unknown(self, name: str, most: int) -> Variable:
        self.unknowns.append(Variable("argument", name, len(self.unknowns), bounds=(1, most)))
        return self.unknowns[-1]

    def _shape(self, parameter: EntryParameter, arg: Any) -> list[Expr]:
        """On several devices, the first axis is the rank."""
        if arg is not None:
            return list(getattr(arg, "shape", ()))
        shape, devices = list[Expr](parameter.shape or ()), self._options.devices
        if devices > 1 and shape[1:] and shape[0] is None:
            shape[0] = devices
        name = parameter.name
        return [self._unknown(f"{name}.shape[{axis}]", MAX_SIZE) if n is None else n for axis, n in enumerate(shape)]

    def _scalar(self, parameter: EntryParameter, arg: Any) -> Expr | None:
        element = parameter.element
        if parameter.shape is not None or arg is not None:
            return arg if parameter.shape is None else None
        if element.is_float:
            return 1.0
        greatest = max((1 << element.bits - 1) - 1, 1)  # as a signed number, or for an i1
        return self._unknown(parameter.name, min(greatest, MAX_SIZE))

    def uniform(self, size: int) -> Sample:
        return Sample(tuple((unknown, int(min(size, unknown.high))) for unknown in self.unknowns))

    def size(self, sample: Sample, dynamic: bool = False) -> int:
        """The bytes of the tensors that are made up, or of those with a dynamic extent."""
        made = (at for at, arg in enumerate(self._args) if arg is None)
        chosen = (at for at in made if not dynamic or x.free(self.shapes[at]))
        return sum(prod(sample[n] for n in self.shapes[at]) * self._parameters[at].element.size for at in chosen)

    def arguments(self, sample: Sample, with_floats: bool = True) -> list[Any]:
        if (needed := self.size(sample)) > (limit := self._options.limits.allocation):
            raise InputError(f"making up the arguments needs {needed} bytes, which passes the limit of {limit}")
        arguments = copies_of(self._args)
        for at, parameter in enumerate(self._parameters):
            if arguments[at] is None:
                arguments[at] = (
                    sample[self.scalars[at]] if parameter.shape is None else self.array(sample, at, with_floats)
                )
        return arguments

    def array(self, sample: Sample, position: int, with_floats: bool = True) -> Any:
        """Integers that the program changes are mostly counters, which must start at zero."""
        parameter, shape = self._parameters[position], [sample[n] for n in self.shapes[position]]
        element, direction = parameter.element, parameter.direction
        is_data = element.is_float or element.size == 1
        if direction == "Out" or (direction == "InOut" and not element.is_float) or (is_data and not with_floats):
            return np.zeros(shape, dtype_of(element.name))
        return seeded(element.name, shape, (self._options.seed, position))

    def described(self, sample: Sample) -> list[str]:
        made = [(at, p) for at, p in enumerate(self._parameters) if self._args[at] is None]
        scalars = [f"{p.name} = {sample[self.scalars[at]]}" for at, p in made if p.shape is None]
        shapes = [
            f"{p.name} {spell_shape([sample[n] for n in self.shapes[at]])}" for at, p in made if x.free(self.shapes[at])
        ]
        lines = [", ".join(scalars)] if scalars else []
        if shapes:
            lines.append(f"the shapes {', '.join(shapes)}")
        if tensors := len(made) - len(scalars):
            lines.append(f"seeded data in {plural(tensors, 'tensor')}")
        return lines


class FolderTerms(TermAlgebra):
    def __init__(self, made: FolderArguments, args: Sequence[Any]) -> None:
        super().__init__(1, made.scalars, args)
        self._shapes = made.shapes

    def extent(self, position: int, axis: int) -> Expr:
        return self._shapes[position][axis]
