"""The Python objects that the body of a run-time loop or branch can reach, and whether it has changed one."""

from __future__ import annotations

import dis
import itertools
import operator
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from numbers import Real
from types import CellType, CodeType, FrameType, FunctionType, GeneratorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from ptolab.dsl.trace import Traced, current

_LIBRARIES = frozenset({*sys.stdlib_module_names, "ptolab", "numpy", "torch"}) - {"__main__"}
_FOLLOWED_ITEMS = 256  # of one container; later items are compared, but what they hold is not
_ARRAY_BYTES = 1 << 16  # a larger array is not compared
_ABSENT = object()
_PLAIN = Traced, int, float, str, type(None)  # they hold nothing that could change


def is_same(first: object, second: object) -> bool:
    return first is second or (
        isinstance(first, Real | str | bytes) and type(first) is type(second) and first == second
    )


def nested_codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_codes(constant)


def _names(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that it mentions."""
    return tuple(dict.fromkeys(name for inner in nested_codes(code) for name in inner.co_names))


def _last_cell_stores(code: CodeType) -> dict[str, int]:
    if not (code.co_cellvars or code.co_freevars):
        return {}
    return {step.argval: step.offset for step in dis.get_instructions(code) if step.opname == "STORE_DEREF"}


@cache
def _is_users(module: object) -> bool:
    return str(module).partition(".")[0] not in _LIBRARIES


def _is_of_users_class(item: object) -> bool:
    """Whether it is such a class, or an instance of one."""
    return _is_users((item if isinstance(item, type) else type(item)).__module__)


def _entries(names: tuple[str, ...], table: Mapping[str, object]) -> dict[Any, object]:
    return {name: table[name] for name in names if name in table}


def _cells(cells: Mapping[str, CellType]) -> dict[Any, object]:
    contents = {}
    for name, cell in cells.items():
        with suppress(ValueError):  # it is still empty
            contents[name] = cell.cell_contents
    return contents


def _attributes(item: object) -> dict[Any, object]:
    slots = {name: getattr(item, name, None) for name in getattr(type(item), "__slots__", ())}
    return {name: held for name, held in (slots | dict(getattr(item, "__dict__", {}))).items() if name[:2] != "__"}


class _Holder(NamedTuple):
    spelling: str  # of one of its entries, with {key} in it
    name: str
    read: Callable[[], dict[Any, object]]
    before: dict[Any, object]


class PythonState:
    """A record of what a frame's variables, globals and helper functions hold. Its own variables are not part of it."""

    def __init__(self, frame: FrameType) -> None:
        self._holders: list[_Holder] = []
        self._seen: dict[int, object] = {}
        self._once = current().unit.once
        self._mentioned = self._once(_names, frame.f_code)
        stores = self._once(_last_cell_stores, frame.f_code)
        self._assigned = {name for name, offset in stores.items() if offset > frame.f_lasti}
        self._pending = deque((name, item) for name, item in frame.f_locals.items() if not isinstance(item, _PLAIN))
        self._record("{key}", "", partial(_entries, self._mentioned, frame.f_globals))
        while self._pending:
            name, item = self._pending.popleft()
            if not isinstance(item, _PLAIN) and id(item) not in self._seen:
                self._seen[id(item)] = item
                self._visit(name, item)

    def changed(self) -> str | None:
        """How the user writes the first thing that has changed."""
        for spelling, name, read, before in self._holders:
            now = read()
            if [*now] == [*before] and all(map(operator.is_, now.values(), before.values())):
                continue
            for key in (*before, *now.keys() - before.keys()):
                old, new = before.get(key, _ABSENT), now.get(key, _ABSENT)
                if not is_same(old, new) and not _is_temporary(old, new):
                    return spelling.format(name=name, key=key)
        return None

    def _record(self, spelling: str, name: str, read: Callable[[], dict[Any, object]]) -> None:
        before = read()
        self._holders.append(_Holder(spelling, name, read, before))
        followed = itertools.islice(before.items(), _FOLLOWED_ITEMS)
        self._pending += (
            (spelling.format(name=name, key=key), item) for key, item in followed if not isinstance(item, _PLAIN)
        )

    def _record_whole(self, name: str, summary: Callable[[], object]) -> None:
        self._holders.append(_Holder("{name}", name, lambda: {None: summary()}, {None: summary()}))

    def _visit(self, name: str, item: Any) -> None:
        if isinstance(item, ModuleType):
            if _is_users(item.__name__):
                self._record("{name}.{key}", name, partial(_entries, self._mentioned, vars(item)))
        elif isinstance(item, dict):
            self._record("{name}[{key!r}]", name, lambda: dict(item))
        elif isinstance(item, list | tuple | deque):
            self._record_whole(name, item.__len__)
            self._record("{name}[{key}]", name, lambda: dict(enumerate(item)))
        elif isinstance(item, set):
            self._record_whole(name, lambda: hash(frozenset(item)))
        elif isinstance(item, itertools.count):
            self._record_whole(name, item.__repr__)
        elif isinstance(item, GeneratorType):
            self._record("{name}", name, lambda: dict(item.gi_frame.f_locals) if item.gi_frame else {})
        elif isinstance(item, Iterator) and hasattr(item, "__length_hint__"):
            self._record_whole(name, lambda: operator.length_hint(item))
        elif isinstance(item, FunctionType):
            self._visit_function(item)
        elif isinstance(item, MethodType):
            self._pending += (name, item.__self__), (name, item.__func__)
        elif type(item).__module__ == "numpy":
            if getattr(item, "ndim", 0) > 0 and item.nbytes <= _ARRAY_BYTES:
                self._record_whole(name, item.tobytes)
        elif isinstance(item, SimpleNamespace) or _is_of_users_class(item):
            self._record("{name}.{key}", name, partial(_attributes, item))
            self._pending.append((type(item).__name__, type(item)))

    def _visit_function(self, function: FunctionType) -> None:
        if _is_users(function.__module__):
            code = function.__code__
            cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
            self._record("{key}", "", partial(_entries, self._once(_names, code), function.__globals__))
            self._record("{key}", "", partial(_cells, {name: c for name, c in cells if name not in self._assigned}))


def _is_temporary(old: object, new: object) -> bool:
    """Whether a place that held nothing got a run-time value. Using that value after the body is refused anyway."""
    is_free = old is _ABSENT or old is None or (isinstance(old, Traced) and not old.scope.open)
    return is_free and isinstance(new, Traced)
