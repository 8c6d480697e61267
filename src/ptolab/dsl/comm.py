"""`pto.comm`: the op table's communication ops. A peer's memory is an ordinary tensor. `comm.pyi` lists them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ptolab.dsl import table

_OPS = table.comm_ops()
__all__: list[str] = []


def __getattr__(name: str) -> Callable[..., Any]:
    return table.lookup(globals(), _OPS, name)


def __dir__() -> list[str]:
    return [*_OPS]
