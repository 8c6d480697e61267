"""simpler's runtimes, which build the task graph in different ways."""

from __future__ import annotations

from typing import NamedTuple

from ptolab.diagnostics import InputError


class RuntimeVariant(NamedTuple):
    """A way of building the graph."""

    infers: bool  # edges from the roles of tensors
    whole: bool  # no task starts before the orchestration has ended


DEFAULT_VARIANT = "tensormap_and_ringbuffer"
_VARIANTS = {
    DEFAULT_VARIANT: RuntimeVariant(infers=True, whole=False),
    "aicpu_build_graph": RuntimeVariant(infers=False, whole=False),
    "host_build_graph": RuntimeVariant(infers=True, whole=True),
}


def variant_named(name: object, where: str = "") -> RuntimeVariant:
    """`where` is the file that names it, if one does."""
    if not isinstance(name, str) or name not in _VARIANTS:
        message = f"unknown runtime {name!r}; the known ones are {', '.join(_VARIANTS)}"
        raise InputError(f"{where}: {message}" if where else message)
    return _VARIANTS[name]
