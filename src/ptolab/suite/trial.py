"""One run of a case's program: its arguments, its options, and its results beside the expected ones."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ptolab.api.load import load
from ptolab.api.program import Program
from ptolab.diagnostics import InputError
from ptolab.driver.options import Options
from ptolab.driver.values import ArgumentArrays
from ptolab.inputs.arguments import COMM_CONTEXT, NULL, Window, unstacked
from ptolab.inputs.compare import Golden, Tolerance, goldens_of
from ptolab.inputs.npz import read_arrays
from ptolab.inputs.parameters import Parameter, left_out, position_of
from ptolab.ir.types import FLOAT_BITS, Scalar
from ptolab.limits import Limits
from ptolab.numerics.plan import Array
from ptolab.report import Report
from ptolab.suite.case import INPUTS, Case, Named

_INTEGER = re.compile(r"index|i1|[su]?i(8|16|32|64)")


def load_program(case: Case, arch: str | None) -> Program:
    folder, cpp = case.program, case.cpp
    include = [folder / path for path in cpp.include]
    return load(folder / cpp.main, arch, _limits(case), include=include, defines=cpp.defines)


class CaseRun:
    """Making one reads and checks everything that the run and the comparison need."""

    def __init__(self, case: Case, program: Program) -> None:
        self.case, self.program = case, program
        self.options = _options(case)
        self.parameters = program.parameters(self.options)
        self.arguments = self._arguments()
        self.expect(_arrays(case.expected), str(case.expected))
        if case.expected and not self.expected:
            raise InputError(f"{case.expected} holds no arrays")
        self.rules = dict(zip(self._positions(case.tolerances), case.tolerances.values(), strict=True))
        self.compared = self._as_compared()
        absent = left_out(self.parameters, self.arguments)
        if absent and (case.inputs or case.expected):
            raise InputError(
                f'{case.file}: nothing is given for {", ".join(absent)}; arrays go in {INPUTS}, scalars in "scalars"'
            )
        self.made_up = bool(absent)

    def expect(self, arrays: Mapping[str, Array], where: str) -> None:
        self.expected = goldens_of(arrays, where=where)
        self.outputs = {golden.key: position_of(golden.key, self.parameters, where) for golden in self.expected}

    def run(self) -> Report:
        if self.made_up:
            return self.program.check_all(self.arguments, self.options)
        return self.program.execute(self.arguments, self.options._replace(expect=self.goldens()))

    def goldens(self) -> list[Golden]:
        goldens = []
        for golden in self.expected:
            position = self.outputs[golden.key]
            rule, element = self.rules.get(position, self.case.rule), self.compared[position].element
            goldens.append(golden._replace(tolerance=Tolerance(rule.rtol, rule.atol, rule.bits), element=element))
        return goldens

    def misfit(self) -> str:
        """Says so if an expected array cannot be compared with its argument."""
        try:
            list(ArgumentArrays(self.parameters, self.arguments).comparisons(self.goldens(), {}))
        except InputError as error:
            return str(error)
        return ""

    def _as_compared(self) -> list[Parameter]:
        """The parameters, with the element types that the case says their bytes have."""
        parameters, dtypes = list(self.parameters), self.case.dtypes
        for position, (key, element) in zip(self._positions(dtypes), dtypes.items(), strict=True):
            declared = parameters[position].element
            known = element in FLOAT_BITS or _INTEGER.fullmatch(element)
            if not known or Scalar(element).size != Scalar(declared).size:
                raise InputError(f"{element} is not an element type of the width of {key.name}'s {declared}", key.at)
            parameters[position] = parameters[position]._replace(element=element)
        return parameters

    def _positions(self, keys: Iterable[Named]) -> list[int]:
        """A parameter is known by its name, or as `N` or `argN` by its position."""
        positions: list[int] = []
        for name, at in keys:
            position = position_of(f"arg{name}" if name.isdecimal() else name, self.parameters, at=at)
            if position in positions:
                raise InputError(f"{self.parameters[position].name} is given twice", at)
            positions.append(position)
        return positions

    def _arguments(self) -> list[Any]:
        case, parameters = self.case, self.parameters
        arguments = self._inputs()
        values = [*case.scalars.values(), *[COMM_CONTEXT] * len(case.context), *[NULL] * len(case.cpp.null)]
        keys = [*case.scalars, *case.context, *case.cpp.null]
        for key, position, value in zip(keys, self._positions(keys), values, strict=True):
            if parameters[position].is_array != (value is COMM_CONTEXT or value is NULL):
                kind = f"an array, which goes in {INPUTS}" if parameters[position].is_array else "not a pointer"
                raise InputError(f"{parameters[position].name} is {kind}", key.at)
            if arguments[position] is not None:
                raise InputError(f"{parameters[position].name} is given in {INPUTS} too", key.at)
            arguments[position] = value
        for key, position in zip(case.windows, self._positions(case.windows), strict=True):
            given = arguments[position]
            if given is None or given is COMM_CONTEXT or given is NULL or not parameters[position].is_array:
                raise InputError(f"the window {key.name} must be an array of {INPUTS}", key.at)
            arguments[position] = Window(given if case.devices > 1 else [given])
        return arguments

    def _inputs(self) -> list[Any]:
        path, devices = self.case.inputs, self.case.devices
        arguments: list[Any] = [None] * len(self.parameters)
        for key, array in _arrays(path).items():
            position = position_of(key, self.parameters, str(path))
            if arguments[position] is not None:
                raise InputError(f"{path}: {self.parameters[position].name} is given twice")
            arguments[position] = unstacked(array, devices, self.parameters[position].is_array, f"{path}: {key}")
        return arguments


def _arrays(path: Path | None) -> Mapping[str, Array]:
    return read_arrays(path) if path else {}


def _limits(case: Case) -> Limits:
    for name, at in case.limits:
        if name not in Limits._fields:
            raise InputError(f"there is no limit '{name}'; there are {', '.join(Limits._fields)}", at)
    return Limits(**{key.name: value for key, value in case.limits.items()})


def _options(case: Case) -> Options:
    limits = _limits(case)
    limits.admit("blocks", case.blocks)
    limits.admit("devices", case.devices)
    return Options(
        entry=case.entry or None,
        cores=case.cpp.cores,
        blocks=case.blocks,
        devices=case.devices,
        insert_sync=case.insert_sync,
        check=case.check,
        strict=case.strict,
        seed=case.seed,
        notes=bool(case.fault and "redundant-sync" in case.fault.kinds),
        limits=limits,
        output=lambda line: None,
    )
