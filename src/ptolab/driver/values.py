"""Looks at what a run has left: compares it with the goldens, and explains values that are wrong or not finite."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ptolab.device import Machine
from ptolab.diagnostics import InputError
from ptolab.driver.runner import Runner
from ptolab.findings.values import Mismatch, NotFinite
from ptolab.inputs.arguments import Window, numpy_view
from ptolab.inputs.compare import Golden, GoldenComparison, ResultArrays
from ptolab.inputs.parameters import Parameter, position_of
from ptolab.numerics.encodings import exponent_mask
from ptolab.numerics.formats import dtype_of, name_of
from ptolab.numerics.plan import Array

if TYPE_CHECKING:
    from ptolab.checks import Checker

_CHUNK = 1 << 17  # elements, which stay in the CPU's cache


def intermediates(machine: Machine) -> dict[str, ResultArrays]:
    """The tensors that the orchestration allocated, by name. The second of one name is `NAME.2`."""
    seen: Counter[str] = Counter()
    found = {}
    for name, device, address, element, shape in machine.intermediates or ():
        name = f"{name}.device{device}" if machine.devices > 1 else name
        seen[name] += 1
        array = machine.memory.array(address, dtype_of(element), shape)
        found[name if seen[name] == 1 else f"{name}.{seen[name]}"] = ResultArrays([array], element)
    return found


class ArgumentArrays:
    """The arrays that a program is given, which hold its results after each run."""

    def __init__(self, parameters: Sequence[Parameter], arguments: Sequence[Any]) -> None:
        self._parameters = parameters
        self._arguments = arguments

    def _of(self, position: int) -> ResultArrays | None:
        parameter, given = self._parameters[position], self._arguments[position : position + 1]
        if not (given and parameter.is_array):
            return None
        items = given[0].arrays if isinstance(given[0], Window) else given[0]
        arrays = [numpy_view(item) for item in (items if isinstance(items, list | tuple) else [items])]
        if not (arrays and all(isinstance(array, np.ndarray) for array in arrays)):
            return None
        return ResultArrays(arrays, parameter.element or name_of(arrays[0].dtype))

    def is_parameter(self, golden: Golden) -> bool:
        try:
            position_of(golden.key, self._parameters, golden.where)
        except InputError:
            return False
        return True

    def comparisons(self, goldens: Sequence[Golden], others: Mapping[str, ResultArrays]) -> Iterator[GoldenComparison]:
        """`others` are the intermediates."""
        for golden in goldens:
            if golden.key in others and not self.is_parameter(golden):
                result: ResultArrays | None = others[golden.key]
            elif golden.optional and not self.is_parameter(golden):
                continue
            else:
                result = self._of(position_of(golden.key, self._parameters, golden.where))
            if result is None:
                raise InputError(f"{golden.where}: {golden.key} is a scalar, so it has no result")
            if not golden.optional or golden.values.size == sum(array.size for array in result.arrays):
                yield GoldenComparison(golden, result)

    def not_finite(self, machine: Machine) -> Iterator[tuple[str, Array, Array]]:
        """Each output in which the run has put a NaN or an infinity: its name, its array, and those elements."""
        saved = [(entry.now.ctypes.data, entry) for entry in machine.memory.undo_log.entries]
        for position, parameter in enumerate(self._parameters):
            result = self._of(position)
            if result is None or not (mask := exponent_mask(result.element)):
                continue
            for array in result.arrays:
                start, size = array.ctypes.data, dtype_of(result.element).itemsize
                if array.nbytes % size:
                    continue
                bits, found = array.reshape(-1).view(f"u{size}"), list[Array]()
                for address, entry in saved:
                    first, count = (address - start) // size, len(entry.old) // size
                    if 0 <= first < len(bits):
                        now, old = bits[first : first + count], entry.old[: count * size].view(bits.dtype)
                        indices = _all_set(now, mask)
                        if len(new := indices[old[indices] != now[indices]]):
                            found.append(first + new)
                if found:
                    yield parameter.name, bits, np.unique(np.concatenate(found))


def _all_set(bits: Array, mask: int) -> Array:
    """The indices of the elements that have all the bits of the mask."""
    scratch, found = np.empty(min(len(bits), _CHUNK), bits.dtype), [np.zeros(0, np.intp)]
    for start in range(0, len(bits), _CHUNK):
        part = bits[start : start + _CHUNK]
        masked = np.bitwise_and(part, mask, out=scratch[: len(part)])
        if masked.max() == mask:
            found.append(start + np.flatnonzero(masked == mask))
    return np.concatenate(found)


def _may_be_computed(machine: Machine, checker: Checker, array: Array, indices: Array) -> bool:
    """False if the traces show that these elements of an argument are all constants, or copies of inputs."""
    from ptolab.checks.computed import computed_bytes

    table = checker.happens_before.table
    for number, buffer in machine.memory.buffers.items():
        if number in table.buffers and (buffer.data.ctypes.data, buffer.data.nbytes) == (
            array.ctypes.data,
            array.nbytes,
        ):
            return bool(computed_bytes(table, number).reshape(-1, array.itemsize)[indices].any())
    return True


def examine(
    runner: Runner, results: ArgumentArrays, checker: Checker | None, explains: bool
) -> tuple[list[Mismatch], list[NotFinite]]:
    """`explains` is false if a finding already says why values may be wrong."""
    options, machine = runner.options, runner.machine
    compared = list(results.comparisons(options.expect, intermediates(machine)))
    failed = [found for found in compared if len(found.wrong)]
    suspects = []
    if explains and checker and options.finite:  # where a golden agrees, the NaN or the infinity is meant
        approved = {array.ctypes.data for found in compared if not len(found.wrong) for array in found.arrays}
        suspects = [suspect for suspect in results.not_finite(machine) if suspect[1].ctypes.data not in approved]
        suspects = [suspect for suspect in suspects if _may_be_computed(machine, checker, *suspect[1:])]
    mismatches = [comparison.mismatch() for comparison in failed]
    if not (explains and (failed or suspects)):
        return mismatches, []
    from ptolab.explain.explanation import Explanation
    from ptolab.explain.origins import MarkedMemory, OriginEngine
    from ptolab.timeline.recording import Recording

    goldens = [found.golden for found in failed]
    memory, recording = MarkedMemory(runner.allocation), Recording(runner.target)
    with runner.repeated(memory, [recording], OriginEngine) as second:
        explanation = Explanation(memory, recording)
        again = results.comparisons(goldens, intermediates(second))
        mismatches = [
            explanation.of_mismatch(mismatch, repeat.arrays, first.wrong)
            for mismatch, first, repeat in zip(mismatches, failed, again, strict=True)
        ]
        origins = ((name, explanation.origin([array], indices)) for name, array, indices in suspects)
        warnings = {
            origin.step.location: NotFinite(
                kind="not-finite", severity="warning", places=(origin.step.location,), output=name, origin=origin
            )
            for name, origin in origins
            if origin
        }
    if options.widen and failed:
        counts = _wrong_when_widened(runner, results, goldens)
        mismatches = [m.replace(wrong_when_widened=count) for m, count in zip(mismatches, counts, strict=True)]
    mismatches.sort(key=lambda mismatch: mismatch.stores[0].first.core.task.number if mismatch.stores else np.inf)
    return mismatches, list(warnings.values())


def _wrong_when_widened(runner: Runner, results: ArgumentArrays, goldens: Sequence[Golden]) -> list[int]:
    from ptolab.explain.widened import WideEngine, WideMemory

    with runner.repeated(WideMemory(runner.allocation), [], WideEngine) as second:
        return [len(comparison.wrong) for comparison in results.comparisons(goldens, intermediates(second))]
