"""How commands and their accesses are declared."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

_Class = TypeVar("_Class")


@dataclass_transform(eq_default=False, frozen_default=True)
def frozen(*, kw_only: bool = False) -> Callable[[type[_Class]], type[_Class]]:
    """A dataclass that compares by identity, and that the type checker holds frozen.

    One that is frozen at run time takes three times as long to define and to build.
    """
    return dataclass(eq=False, repr=False, kw_only=kw_only)
