"""The table of adapters, and the import hook that starts each one when a script imports its framework."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple

from ptolab.scripts.session import ScriptSession
from ptolab.scripts.upstream import HookLost, Upstream


class Adapter(NamedTuple):
    """`function(session, upstream)` sets the hooks. Its module says in `KNOWN` which versions it was written for."""

    module: str  # in this package
    function: str = "attach"
    replaces: bool = False  # the framework's module is never loaded: it starts empty, and the adapter fills it


# By the module whose import starts the adapter.
ADAPTERS = {
    "ptodsl": Adapter("ptodsl"),
    "torch_npu": Adapter("torch_npu", replaces=True),
    "pypto": Adapter("pypto"),
    "harness.core.environment": Adapter("pypto", "attach_harness"),
    "simpler": Adapter("simpler.scenes", "attach_runtime", replaces=True),
    "simpler_setup": Adapter("simpler.scenes"),
}


def install(session: ScriptSession) -> None:
    """For the rest of the process."""
    sys.meta_path.insert(0, _Finder(session))
    for name in [name for name in ADAPTERS if name in sys.modules]:
        if ADAPTERS[name].replaces:
            raise HookLost(f"ptolab cannot take the place of {name}, which has been imported already")
        _attach(name, session)


def _attach(name: str, session: ScriptSession) -> None:
    module = import_module(f"{__package__}.{ADAPTERS[name].module}")
    upstream = Upstream(module.KNOWN)
    try:
        getattr(module, ADAPTERS[name].function)(session, upstream)
    except HookLost as error:
        session.refusals.append(error)
        raise
    upstream.apply()


class _Finder:
    def __init__(self, session: ScriptSession) -> None:
        self._session = session
        self._searching: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in ADAPTERS or name in self._searching:
            return None
        if ADAPTERS[name].replaces:
            return ModuleSpec(name, _Loader(None, self._session), is_package=True)  # type: ignore[arg-type]
        self._searching.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._searching.remove(name)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self._session)  # type: ignore[assignment]
        return spec


class _Loader:
    """Loads a module as usual, and then starts its adapter. If that fails, so does the import."""

    def __init__(self, usual: Any, session: ScriptSession) -> None:
        self._usual = usual
        self._session = session

    def create_module(self, spec: ModuleSpec) -> Any:
        return self._usual and self._usual.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        if self._usual:
            assert module.__spec__
            module.__loader__ = module.__spec__.loader = self._usual
            self._usual.exec_module(module)
        _attach(module.__name__, self._session)
