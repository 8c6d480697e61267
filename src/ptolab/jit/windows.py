"""Code that reports a transfer through a partition which leaves the view that it is cut from."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from ptolab.device.core import Core
from ptolab.diagnostics import Severity
from ptolab.findings.views import OutsideView
from ptolab.ir import Inst, Value
from ptolab.jit.emitter import PyEmitter
from ptolab.jit.values import Code
from ptolab.ops import OPS
from ptolab.trace.commands import Load, Store


class _Axis(NamedTuple):
    """One axis of a window: its own offset and size, and the extent and the stride of its view."""

    offset: int
    size: int
    extent: int
    stride: int


def guard_windows(w: PyEmitter, views: Sequence[Value], number: Any, addresses: Sequence[str]) -> None:
    """`views` are those of the first global accesses of the command `number`. An unused partition may lie anywhere."""
    for index, (view, address) in enumerate(zip(views, addresses, strict=False)):
        _guard(w, view, number, index, address)


def _guard(w: PyEmitter, view: Value, number: Any, index: int, address: str) -> None:
    while (cut := view.maker) and cut.name in OPS and OPS[cut.name].action == "partition_view":
        view = cut["source"]
        offsets, sizes = ([w[value] for value in cut.all(role)] for role in ("offsets", "sizes"))
        axes = list(zip(offsets, sizes, w[view].shape, w[view].strides, strict=False))
        if tests := [test for axis in axes if (test := _leaves(w, *axis[:3]))]:
            report = w.call_with(partial(_report, w.site, cut, index), Code("core"), number, Code(address), *axes)
            w.emit(f"if {' or '.join(tests)}: {report}")


def _leaves(w: PyEmitter, offset: Any, size: Any, extent: Any) -> str:
    """The test that a window leaves an axis; "" if it is sure not to."""
    if not isinstance(size, Code) and not isinstance(extent, Code):
        if isinstance(offset, Code):
            return f"not 0 <= {offset.text} <= {extent - size}"
        return "" if 0 <= offset <= extent - size else "True"
    if offset == 0 and size == extent:
        return ""
    return f"not 0 <= {w.code(offset)} <= {w.code(extent)} - {w.code(size)}"


def _report(
    site: Inst, cut: Inst, which: int, core: Core, number: int, address: int, *axes: tuple[int, int, int, int]
) -> None:
    """An access that leaves its buffer too is reported as that."""
    command = core.table[number]
    if len(command.gm) <= which or not core.state.memory.holds(address, command.gm[which].pattern):
        return
    access, window = command.gm[which], [_Axis(*axis) for axis in axes]
    if len(window) == 2 and isinstance(command, Load | Store):  # the tile's valid shape may keep the transfer inside
        window = [axis._replace(size=min(axis.size, moved)) for axis, moved in zip(window, access.shape, strict=True)]
    for index, axis in enumerate(window):
        if severity := _severity(axis, [*window[:index], *window[index + 1 :]], access.writes):
            problem = OutsideView(
                kind="out-of-bounds",
                severity=severity,
                places=(site.location, cut.location),
                op=site.name,
                view=repr(cut["source"]),
                writes=access.writes,
                axis=index,
                start=axis.offset,
                end=axis.offset + axis.size,
                extent=axis.extent,
            )
            core.report(problem)


def _severity(axis: _Axis, others: Sequence[_Axis], writes: bool) -> Severity | None:
    """Past the end of an inner axis lie other elements of the view. Past the outermost, it may just be declared short.

    A load there may be of padding that goes unused, so it weighs one step less than a store.
    """
    if axis.offset < 0:
        return "error"
    if axis.offset + axis.size <= axis.extent:
        return None
    outer = [other for other in others if other.extent > 1 and abs(other.stride) > abs(axis.stride)]
    if not outer:
        return "warning" if writes else None
    is_whole_rounds = axis.offset == 0 and axis.extent > 0 and axis.size % axis.extent == 0
    if is_whole_rounds and any(other.size == 1 and other.stride == axis.extent * axis.stride for other in outer):
        return None  # PyPTO takes two dense axes as one in this way
    return "error" if writes else "warning"
