"""Code that reports a transfer through a partition which leaves the view that it is cut from."""

from __future__ import annotations

from functools import partial
from typing import Any

from ptolab.device.core import Core
from ptolab.findings.views import OutsideView
from ptolab.ir import Inst, Value
from ptolab.jit.emitter import PyEmitter
from ptolab.jit.values import Code
from ptolab.ops import OPS


def guard_window(w: PyEmitter, view: Value, number: Any, address: str) -> None:
    """`number` is the command that goes through the view, at `address`. An unused partition may lie anywhere."""
    while (cut := view.maker) and cut.name in OPS and OPS[cut.name].action == "partition_view":
        view = cut["source"]
        offsets, sizes = ([w[value] for value in cut.all(role)] for role in ("offsets", "sizes"))
        axes = list(zip(offsets, sizes, w[view].shape, strict=False))
        if tests := [test for axis in axes if (test := _leaves(w, *axis))]:
            listed = ", ".join(f"({w.codes(axis)})" for axis in axes)
            report = w.code(partial(_report, w.site, cut))
            w.emit(f"if {' or '.join(tests)}: {report}(core, {w.code(number)}, {address}, [{listed}])")


def _leaves(w: PyEmitter, offset: Any, size: Any, extent: Any) -> str:
    """The test that a window leaves an axis; "" if it is sure not to."""
    if not isinstance(size, Code) and not isinstance(extent, Code):
        if isinstance(offset, Code):
            return f"not 0 <= {offset.text} <= {extent - size}"
        return "" if 0 <= offset <= extent - size else "True"
    if offset == 0 and size == extent:
        return ""
    return f"not 0 <= {w.code(offset)} <= {w.code(extent)} - {w.code(size)}"


def _report(site: Inst, cut: Inst, core: Core, number: int, address: int, axes: list[tuple[int, int, int]]) -> None:
    """An access that leaves its buffer too is reported as that."""
    command = core.table[number]
    if not command.gm or not core.calls.engine.memory.holds(address, command.gm[0].pattern):
        return
    access = command.gm[0]
    if len(axes) == 2 and not access.indexed:  # the tile's valid shape may keep the transfer inside
        axes = [
            (offset, min(size, moved), extent) for (offset, size, extent), moved in zip(axes, access.shape, strict=True)
        ]
    for axis, (offset, size, extent) in enumerate(axes):
        if not 0 <= offset <= extent - size:
            problem = OutsideView(
                kind="out-of-bounds",
                places=(site.location, cut.location),
                op=site.name,
                view=repr(cut["source"]),
                writes=access.writes,
                axis=axis,
                start=offset,
                end=offset + size,
                extent=extent,
            )
            core.report(problem)
            return
