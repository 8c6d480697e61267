"""How an adapter changes another project's modules: all of its hooks, or none."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

from ptolab.diagnostics import InputError


class HookLost(InputError):
    """A framework has changed, and no longer has something that its adapter relies on."""


def lacking(name: str) -> str:
    return f"ptolab is the device here, and does not provide {name}"


def refuse_attribute(owner: str, name: str) -> NoReturn:
    """For a `__getattr__`. Python and test frameworks probe for private names, and must learn that they are absent."""
    raise AttributeError(name) if name.startswith("_") else NotImplementedError(lacking(f"{owner}.{name}"))


def not_provided(name: str) -> Any:
    """Stands for a class or a function that may be imported and derived from, but that raises when it is used."""

    class Refusing(type):
        def __call__(cls, *_: object, **__: object) -> NoReturn:
            raise NotImplementedError(lacking(name))

        def __getattr__(cls, attribute: str) -> NoReturn:
            refuse_attribute(name, attribute)

    return Refusing(name.rpartition(".")[2], (), {})


def provide_module(name: str, /, **members: object) -> ModuleType:
    """Makes `import name` give a module with these members. A parent that is not imported yet is an empty one."""
    module = sys.modules.setdefault(name, ModuleType(name))
    vars(module).update(members)
    vars(module).setdefault("__path__", [])
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules.get(parent) or provide_module(parent), child, module)
    return module


class Upstream:
    """The framework that an adapter hooks. Replacements take effect only once the adapter has found every one."""

    def __init__(self, known: str) -> None:
        self._known = known  # the versions that the adapter was written for
        self._replacements: list[tuple[object, str, object]] = []

    def lost(self, what: str) -> HookLost:
        return HookLost(f"ptolab cannot be the device of this script: {what}. It knows {self._known}")

    def _locate(self, point: str) -> tuple[object, str]:
        module, _, path = point.partition(":")
        *owners, name = path.split(".")
        try:
            owner: object = import_module(module)
            for attribute in owners:
                owner = getattr(owner, attribute)
            getattr(owner, name)
        except (ImportError, AttributeError) as error:
            raise self.lost(f"{module}.{path} is not there ({error})") from None
        return owner, name

    def require(self, point: str) -> Any:
        """`point` is written as "package.module:Class.name"."""
        return getattr(*self._locate(point))

    def replace(self, point: str, replacement: Callable[..., object]) -> None:
        """The function must still take the same number of positional parameters as its replacement."""
        owner, name = self._locate(point)
        theirs, ours = _positional(getattr(owner, name)), _positional(replacement)
        if len(theirs) != len(ours):
            raise self.lost(f"{point.replace(':', '.')} now takes ({', '.join(theirs)}), not ({', '.join(ours)})")
        self._replacements.append((owner, name, replacement))

    def apply(self) -> None:
        for owner, name, replacement in self._replacements:
            setattr(owner, name, replacement)


def _positional(function: Callable[..., object]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
