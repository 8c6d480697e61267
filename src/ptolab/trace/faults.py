"""How a front end and the device say that something is wrong at one op."""

from __future__ import annotations

from types import TracebackType

from ptolab.diagnostics import Kind, severity_of
from ptolab.findings import BrokenRule, CoreFact
from ptolab.findings.facts import TaskFact
from ptolab.trace.commands import Site
from ptolab.trace.records import CoreId, Task

SITES = "__sites__"  # in the globals of generated code: the site of each of its lines


class Halt(Exception):
    """A core cannot go on. The scheduler finds the line that it was at, and reports it there."""

    def __init__(self, kind: Kind, message: str, help: str = "") -> None:
        super().__init__(message)
        self.kind = kind
        self.help = help


def fault(kind: Kind, site: Site, message: str, help: str = "", label: str = "") -> BrokenRule:
    place = site.location.labelled(label)
    return BrokenRule(kind=kind, severity=severity_of(kind), places=(place,), message=message, help=help)


def core_fact(task: Task, core: CoreId) -> CoreFact:
    of = TaskFact(name=task.name, number=task.number, blocks=task.blocks, managed=task.managed, location=task.location)
    return CoreFact(task=of, device=core.device, block=core.block, slot=core.slot)


def short_name(site: Site) -> str:
    return site.name.removeprefix("pto.").removeprefix("ptolab.")


def site_in(traceback: TracebackType | None) -> Site | None:
    """The op that generated code was at when an exception passed through it."""
    site = None
    while traceback:
        if sites := traceback.tb_frame.f_globals.get(SITES):
            site = sites[traceback.tb_lineno - 1]
        traceback = traceback.tb_next
    return site
