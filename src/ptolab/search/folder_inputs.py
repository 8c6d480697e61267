"""Arguments for a build folder that is checked without any. It declares all but dynamic extents and scalars."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from ptolab.diagnostics import InputError
from ptolab.driver.options import Options
from ptolab.driver.runnable import GeneratedInputs, Runnable
from ptolab.driver.runner import Runner
from ptolab.findings import Finding
from ptolab.limits import Limits
from ptolab.numerics.formats import dtype_of
from ptolab.runtime.pypto.config import EntryParameter, spell_shape
from ptolab.search.generate import seeded

_GUESSES = (128, 256, 16, 512)  # for dynamic extents and integer scalars, in the order in which they are tried
_MAX_TRIAL_BYTES = 2 << 30  # of the dynamic tensors, past which only the smallest guess is tried


def _shape(parameter: EntryParameter, guess: int, devices: int) -> list[int]:
    """On several devices, the first axis is nearly always the rank."""
    shape = parameter.shape or ()
    return [
        (devices if devices > 1 and axis == 0 and len(shape) > 1 else guess) if extent is None else extent
        for axis, extent in enumerate(shape)
    ]


def _is_guess(parameter: EntryParameter) -> bool:
    return not parameter.element.is_float if parameter.shape is None else None in parameter.shape


def doubt(finding: Finding, parameters: Sequence[EntryParameter], args: Sequence[Any]) -> Finding:
    """Lowers to a warning what the kernels' text cannot show to be the doing of made-up arguments, but may well be."""
    missing = [parameter for parameter, arg in zip_longest(parameters, args) if arg is None]
    if not missing or finding.severity != "error" or not finding.locations:
        return finding
    language = Path(finding.locations[0].file).suffix
    sizes_matter = finding.kind == "out-of-bounds" or (finding.kind == "invalid" and language == ".cpp")
    if (sizes_matter and any(map(_is_guess, missing))) or (finding.kind == "invalid" and language == ".py"):
        note = "this may come from the sizes and data that were made up; pass real ones to be sure"
        return replace(finding, severity="warning", notes=(*finding.notes, note))
    return finding


def generate_inputs(
    program: Runnable, parameters: Sequence[EntryParameter], args: Sequence[Any], options: Options
) -> GeneratedInputs:
    """All unknown sizes get one guess: the first with which nothing goes wrong, or else the best."""
    missing = {index: parameter for index, parameter in enumerate(parameters) if args[index] is None}
    unknown = {index: parameter for index, parameter in missing.items() if _is_guess(parameter)}

    def size(among: dict[int, EntryParameter], guess: int) -> int:
        return sum(prod(_shape(p, guess, options.devices)) * p.element.size for p in among.values())

    def value(index: int, guess: int) -> Any:
        parameter = parameters[index]
        element, shape = parameter.element, _shape(parameter, guess, options.devices)
        if parameter.shape is None:
            return 1.0 if element.is_float else min(guess, (1 << element.bits - 1) - 1 or 1)
        # Integers that the program changes are mostly counters, which must start at zero.
        if parameter.direction == "Out" or (parameter.direction == "InOut" and not element.is_float):
            return np.zeros(shape, dtype_of(element.name))
        return seeded(element.name, shape, (options.seed, index))

    def faults(guess: int) -> int:
        trial = [value(index, guess) if index in unknown else arg for index, arg in enumerate(arguments)]
        machine = Runner(program.target, options, program.bind_arguments(trial, options)).repeat(0)
        machine.memory.undo()
        return sum(finding.severity == "error" for finding in machine.problems)

    guesses = [guess for guess in _GUESSES if size(unknown, guess) <= _MAX_TRIAL_BYTES] or [min(_GUESSES)]
    needed, limit = size(missing, min(guesses)), (options.limits or Limits()).allocation
    if needed > limit:
        raise InputError(f"making up the arguments needs {needed} bytes, which passes the limit of {limit}")
    arguments = [value(i, 0) if i in missing and i not in unknown else arg for i, arg in enumerate(args)]
    scores: dict[int, int] = {}
    for guess in guesses:
        scores[guess] = faults(guess) if unknown and guesses[1:] else 0
        if not scores[guess]:
            break
    best = min(scores, key=scores.__getitem__)
    for index in unknown:
        arguments[index] = value(index, best)

    scalars = [f"{p.name} = {arguments[index]}" for index, p in missing.items() if p.shape is None]
    shapes = [f"{p.name} {spell_shape(arguments[index].shape)}" for index, p in unknown.items() if p.shape is not None]
    tensors = len(missing) - len(scalars)
    assumed = [", ".join(scalars)] * bool(scalars) + [f"the shapes {', '.join(shapes)}"] * bool(shapes)
    assumed += [f"seeded data in {tensors} tensor{'s' * (tensors > 1)}"] * bool(tensors)
    return GeneratedInputs(arguments, assumed, frozenset(parameter.name for parameter in unknown.values()))
