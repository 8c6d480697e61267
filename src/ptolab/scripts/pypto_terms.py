"""Retells a finding in the terms of the PyPTO source: its tensors, window buffers, scopes and dependencies."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from ptolab.diagnostics import Location
from ptolab.findings import AccessFact, Finding, Problem
from ptolab.findings.races import SharedRace
from ptolab.findings.scopes import NoEdge, SameConstant, UnorderedScopes
from ptolab.ir import Function, Inst
from ptolab.ir.nodes import constant_of
from ptolab.ops import OPS
from ptolab.report.wording import LANGUAGES, worded
from ptolab.runtime.devices import Devices
from ptolab.runtime.requests import Role
from ptolab.runtime.scheduler import KernelJob
from ptolab.runtime.tensors import TensorBuffer
from ptolab.scripts.python_lines import python_first, python_line, python_tree

# What PyPTO's passes append to the names in the source.
_SUFFIXES = re.compile(r"_inline\d+|__(?:ssa|rv|phi|iter|tmp)_v\d+|__tile(?:_\d+)?")


def source_name(name: str) -> str:
    return _SUFFIXES.sub("", name)


class PyPTOTerms:
    """For the findings of one run."""

    def __init__(self, devices: Devices) -> None:
        self._devices = devices

    @cached_property
    def _jobs(self) -> dict[int, KernelJob]:
        return {job.task.number: job for job in self._devices.jobs if isinstance(job, KernelJob)}

    @cached_property
    def _scopes(self) -> dict[tuple[str, int], Location]:
        """For each line of the orchestration that submits a task, the Python line of that scope or function."""
        submitters = {(at.file, at.line): job for job in self._jobs.values() if (at := job.task.location)}
        origins = {line: next(_origins(_functions(job)), None) for line, job in submitters.items()}
        return {line: _header(origin) for line, origin in origins.items() if origin}

    def reword(self, finding: Finding) -> Finding:
        if finding.problem:
            problem = self._retold(finding.problem)
            finding = worded(problem, LANGUAGES["ir"]) if problem != finding.problem else finding
        scopes = (self._scopes.get((at.file, at.line)) for at in finding.locations)
        pairs = zip(finding.locations, scopes, strict=True)
        locations = tuple(
            scope.labelled(at.label or "a task of this is submitted") if scope else at for at, scope in pairs
        )
        return python_first(replace(finding, locations=locations))

    def _retold(self, problem: Problem) -> Problem:
        named = problem.replace(accesses=tuple(map(self._named, problem.accesses))) if problem.accesses else problem
        if not (isinstance(problem, SharedRace) and isinstance(named, SharedRace)):
            return named
        shared: dict[str, Any] = {name: getattr(named, name) for name in ("kind", "places", "accesses", "count")}
        first, second = sorted(problem.accesses, key=lambda access: access.step.core.task.number)
        earlier, later = (self._jobs.get(access.step.core.task.number) for access in (first, second))
        if not (earlier and later) or first.space != "gm":
            return named
        constant = _stored_constant(earlier, first)
        if constant is not None and constant == _stored_constant(later, second):
            return SameConstant(**shared, severity="warning", race=named, value=constant[0])
        if earlier is later or first.step.core.device != second.step.core.device:
            return named
        part = self._in_window(first)
        if not (reason := _why_no_edge(earlier, later, part[0].name if part else first.buffer)):
            return named
        created = _creation(source_name(first.buffer), self._files()) if reason == "manual_dep" else None
        return UnorderedScopes(
            **shared, race=named, reason=reason, created=created, earlier=earlier.task.name, later=later.task.name
        )

    def _in_window(self, access: AccessFact) -> tuple[TensorBuffer, int] | None:
        """A window is one piece of memory, but the source knows only its buffers. This gives one, and its offset."""
        offset = 0
        for buffer in self._devices.window_buffers.get(access.buffer, ()):
            if offset <= access.start < offset + buffer.size:
                return buffer, offset
            offset += buffer.size
        return None

    def _named(self, access: AccessFact) -> AccessFact:
        if part := self._in_window(access):
            buffer, offset = part
            name = f"device {buffer.device}'s {buffer.name}"
            access = access.replace(buffer=name, start=access.start - offset, end=access.end - offset)
        return access.replace(buffer=source_name(access.buffer), operand=source_name(access.operand))

    def _files(self) -> set[str]:
        return {scope.file for scope in self._scopes.values()}


def _functions(job: KernelJob) -> list[Function]:
    return [kernel.function for kernel in job.group.kernels if kernel] if job.group else []


def _origins(functions: Sequence[Function]) -> Iterator[Location]:
    """PyPTO puts the first ops of a kernel, which make its views, at the line of the scope."""
    return (line for function in functions for inst in function.walk() if (line := python_line(inst.origin)))


def _header(place: Location) -> Location:
    """For a kernel that is a function of its own, that line is one of its parameters. This gives its `def`."""
    for node in ast.walk(python_tree(place.file)):
        if isinstance(node, ast.FunctionDef) and node.lineno <= place.line < node.body[0].lineno:
            return python_line(Location(place.file, node.lineno, node.col_offset + 1)) or place
    return place


def _why_no_edge(earlier: KernelJob, later: KernelJob, buffer: str) -> NoEdge | None:
    before, after = (
        [(tensor, role) for tensor, role in job.claims if tensor.buffer.name == buffer] for job in (earlier, later)
    )
    if not (earlier.infers and later.infers):
        return "manual_scope"
    if not (before and after):
        return None
    if any(all(not tensor.tracked for tensor, _ in claims) for claims in (before, after)):
        return "manual_dep"
    if any(all(role is Role.NO_DEP for _, role in claims) for claims in (before, after)):
        return "no_dep"
    if all(role is Role.INPUT for _, role in before):
        return "reader first"
    return "pure output" if all(role is Role.OUTPUT for _, role in after) else None


def _creation(tensor: str, files: set[str]) -> Location | None:
    """The generated code does not record it, so it is looked up by name. Of several, none is named."""
    found = [
        Location(file, node.lineno, node.col_offset + 1)
        for file in files
        for node in ast.walk(python_tree(file))
        if _makes_manual_tensor(node, tensor) and isinstance(node, ast.stmt)
    ]
    return python_line(found[0]) if len(found) == 1 else None


def _makes_manual_tensor(node: ast.AST, tensor: str) -> bool:
    match node:
        case ast.Assign([ast.Name(name)], ast.Call(keywords=keywords)) | ast.AnnAssign(
            ast.Name(name), _, ast.Call(keywords=keywords)
        ):
            return name == tensor and any(keyword.arg == "manual_dep" for keyword in keywords)
    return False


def _stored_constant(job: KernelJob, access: AccessFact) -> tuple[float, object] | None:
    """The value and its type, if the access stores a tile that nothing but one fill has written."""
    if access.effect != "write":
        return None
    for function in _functions(job):
        insts = list(function.walk())
        for store in (inst for inst in insts if _is_at(inst, access)):
            tile = store.get("src")
            users = [inst for inst in insts if tile in inst.operands and inst.name != store.name]
            if len(users) == 1 and users[0].name in OPS and OPS[users[0].name].compute == "broadcast.fill":
                scalar = users[0]["scalar"]
                value = constant_of(scalar)
                return (value, scalar.type) if isinstance(value, int | float) else None
    return None


def _is_at(inst: Inst, access: AccessFact) -> bool:
    return inst.name == access.step.op and str(inst.location) == str(access.step.location)
