"""How the machine's parts say that something is wrong."""

from __future__ import annotations

from ptolab.diagnostics import Finding, Kind, severity_of
from ptolab.events import Site


class Halt(Exception):
    """A core cannot go on. The scheduler finds the line that it was at, and reports it there."""

    def __init__(self, kind: Kind, message: str, help: str = "") -> None:
        super().__init__(message)
        self.kind = kind
        self.help = help


def fault(kind: Kind, site: Site, message: str, help: str = "", label: str = "") -> Finding:
    return Finding(kind, severity_of(kind), message, (site.location.labelled(label),), help=help)


def short_name(site: Site) -> str:
    return site.name.removeprefix("pto.")
