"""All that the machine knows of an op in the user's source."""

from __future__ import annotations

from typing import Protocol

from ptolab.diagnostics import Location, Source


class Site(Protocol):
    """The op in the user's source that a command comes from. One op may issue several commands."""

    @property
    def name(self) -> str: ...

    @property
    def location(self) -> Location: ...

    @property
    def source(self) -> Source: ...
