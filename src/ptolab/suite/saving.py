"""Saves a run as a case."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ptolab.api.cpp_program import CppProgram
from ptolab.api.kernel_program import KernelProgram
from ptolab.api.program import Program
from ptolab.diagnostics import InputError
from ptolab.driver.options import Options
from ptolab.files import new_folder
from ptolab.findings import Finding
from ptolab.inputs.arguments import COMM_CONTEXT, NULL, Window, stacked
from ptolab.inputs.compare import Tolerance
from ptolab.inputs.npz import write_arrays
from ptolab.inputs.parameters import Parameter, left_out
from ptolab.limits import Limits
from ptolab.numerics.plan import Array
from ptolab.report import Report
from ptolab.suite.case import CASE_FILE, CPP_FIELDS, EXPECTED, INPUTS, KERNEL, VERSION, read_case
from ptolab.suite.folders import pack, unpack
from ptolab.suite.trial import CaseRun, load_program

_BUILD, _SOURCE = "build", "source"


class SavedRun(NamedTuple):
    """A run that has not begun."""

    source: Path
    program: Program
    arguments: Sequence[Any]  # one for each parameter; those that are None are made up
    options: Options
    expected: Mapping[str, Array]  # if empty, the run's own results are
    tolerance: Tolerance
    warnings_as_errors: bool = False


def save_case(folder: Path, run: SavedRun) -> str:
    """Writes a new case, leaves the arguments as they are, and says what the case expects.

    What it expects comes from a run of the saved files themselves, so the case is known to be complete and to repeat.
    """
    parameters, arguments = run.program.parameters(run.options), run.arguments
    with new_folder(folder, last=CASE_FILE) as draft:
        if left_out(parameters, arguments):
            arguments = run.program.search(arguments, run.options).arguments()
        # This refuses bad arguments while the message can name the user's files.
        run.program.bind_arguments(arguments, run.options)
        keys = _keys(parameters)
        inputs = {
            key: stacked(arg, run.options.devices)
            for key, parameter, arg in zip(keys, parameters, arguments, strict=True)
            if parameter.is_array and arg is not COMM_CONTEXT and arg is not NULL
        }
        facts = _copy_program(run, draft) | _launch(run) | _others(keys, parameters, arguments)
        facts = {"version": VERSION if facts.keys() & CPP_FIELDS else 1} | facts  # so that older releases read it
        _write_facts(draft, facts)
        write_arrays(draft / INPUTS, inputs)
        case = read_case(draft)
        trial = CaseRun(case, load_program(case, run.program.target.name))
        report = trial.run()
        run.program.refuse_short_arrays(report, run.arguments, run.options)
        failing = ("error", "warning") if run.warnings_as_errors else ("error",)
        fault = next((f for f in report.findings if f.severity in failing and f.kind != "unsupported"), None)
        own = {} if fault or report.verdict == "incomplete" else _results(trial, report, keys, inputs)
        if expected := run.expected or own:
            write_arrays(draft / EXPECTED, expected)
            trial.expect(expected, "the expected arrays")
            if misfit := trial.misfit():
                raise InputError(misfit)
            facts["tolerances"] = {
                key: _tolerance(parameters[position], run.tolerance) for key, position in trial.outputs.items()
            }
        _write_facts(draft, facts | (_fault(fault, case.program) if fault else {}))
    if fault:
        return f"the {fault.kind} finding" + (f" at line {fault.locations[0].line}" if fault.locations else "")
    if expected:
        return f"{'the given' if run.expected else 'these'} values of {', '.join(trial.outputs)}"
    return "a run with no errors"


def _keys(parameters: Sequence[Parameter]) -> list[str]:
    """The parameters' names, unless one could be taken for a position, a mask or another parameter."""
    names = [parameter.name for parameter in parameters]
    if len(set(names)) == len(names) and not any(name.isdecimal() or f"{name}_mask" in names for name in names):
        return names
    return [f"arg{position}" for position in range(len(names))]


def _copy_program(run: SavedRun, draft: Path) -> dict[str, Any]:
    if isinstance(run.program, KernelProgram):  # its text may have come through a pipe
        text = str(run.program) if run.program.language == "dsl" else run.program.module.source.text
        (draft / KERNEL).write_bytes(text.encode())
        return {"program": KERNEL}
    if isinstance(run.program, CppProgram):
        return _copy_sources(run.program, draft / _SOURCE)
    unpack(pack(run.source), draft / _BUILD)
    return {"program": _BUILD}


def _copy_sources(program: CppProgram, folder: Path) -> dict[str, Any]:
    """The kernel and its own headers, which keep their places relative to each other."""
    sources = program.kernels.sources
    files = {Path(os.path.abspath(source.name)): source for source in sources.files.values()}
    include = [Path(os.path.abspath(path)) for path in sources.include]
    include = [path for path in include if any(file.is_relative_to(path) for file in files)]
    root = os.path.commonpath([*include, *(file.parent for file in files)])
    for file, source in files.items():
        copy = folder / file.relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(source.text.encode())
    facts = {
        "program": folder.name,
        "main": next(iter(files)).relative_to(root).as_posix(),
        "include": [path.relative_to(root).as_posix() for path in include],
        "defines": {name: str(value) for name, value in program.kernels.defines.items()},
    }
    return {name: value for name, value in facts.items() if value}


def _launch(run: SavedRun) -> dict[str, Any]:
    """The options, less those that the format has as its defaults."""
    options, usual = run.options, Limits()._asdict()
    limits = options.limits._asdict()
    given = {
        "arch": run.program.target.name,
        "entry": options.entry,
        "cores": options.cores,
        "blocks": options.blocks if options.blocks > 1 else None,
        "devices": options.devices if options.devices > 1 else None,
        "sync": "auto" if options.insert_sync else None,
        "strict": options.strict,
        "seed": options.seed,
        "limits": {name: limit for name, limit in limits.items() if limit != usual[name]},
    }
    return {name: value for name, value in given.items() if value} | ({} if options.check else {"check": False})


def _others(keys: Sequence[str], parameters: Sequence[Parameter], arguments: Sequence[Any]) -> dict[str, Any]:
    """What the arrays alone do not say about the arguments."""
    named = list(zip(keys, parameters, arguments, strict=True))
    given = {
        "scalars": {key: _scalar(arg) for key, parameter, arg in named if not parameter.is_array and arg is not None},
        "windows": [key for key, _, arg in named if isinstance(arg, Window)],
        "context": [key for key, _, arg in named if arg is COMM_CONTEXT],
        "null": [key for key, _, arg in named if arg is NULL],
    }
    return {name: value for name, value in given.items() if value}


def _scalar(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_scalar, value))
    number = value.item() if isinstance(value, np.ndarray | np.generic) else value
    return number if math.isfinite(number) else str(number)


def _results(trial: CaseRun, report: Report, keys: Sequence[str], inputs: Mapping[str, Array]) -> dict[str, Array]:
    """The arrays that a kernel stored to, or that the host's code changed."""
    results = {}
    for key, parameter, argument in zip(keys, trial.parameters, trial.arguments, strict=True):
        if key in inputs:
            array = stacked(argument, trial.case.devices)
            if parameter.name in report.written or array.tobytes() != inputs[key].tobytes():
                results[key] = array
    return results


def _tolerance(parameter: Parameter, given: Tolerance) -> dict[str, float]:
    """Written out, so that the case means the same if the usual ones change."""
    rtol, atol = given.for_type(parameter.element)
    return {"rtol": rtol, "atol": atol}


def _fault(finding: Finding, program: Path) -> dict[str, Any]:
    facts: dict[str, Any] = {"fault": finding.kind}
    if inside := [at for at in finding.locations if Path(at.file).is_relative_to(program)]:
        facts["lines"] = sorted({at.line for at in inside if at.file == inside[0].file})
        if program.is_dir():
            facts["fault_file"] = Path(inside[0].file).relative_to(program).as_posix()
    return facts


def _write_facts(draft: Path, facts: Mapping[str, Any]) -> None:
    """A field to a line, for people to edit."""
    lines = (f'  "{name}": {json.dumps(value, ensure_ascii=False)}' for name, value in facts.items())
    (draft / CASE_FILE).write_bytes(("{\n" + ",\n".join(lines) + "\n}\n").encode())
