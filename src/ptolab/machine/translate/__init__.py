"""Translates a function, once for each kind of core, to the source of a Python generator.

Scalars become local variables and constants are folded. Views and tiles that are the same on every execution vanish. A
tile op becomes `log(7); run[7]()`: its step's number goes into the trace, and the pad's call for that step is made.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ptolab.ir import Function
from ptolab.machine.core import Stall
from ptolab.machine.translate import comm, control, descriptors, fifos, scalars, sync, work
from ptolab.machine.translate.writer import Writer
from ptolab.target import CoreKind

if TYPE_CHECKING:
    from ptolab.machine.executable import Executable

_HANDLERS = {
    action: handler
    for module in (comm, control, descriptors, fifos, scalars, sync, work)
    for action, handler in module.HANDLERS.items()
}


def translate(executable: Executable, function: Function, kind: CoreKind) -> Callable[..., Stall]:
    writer = Writer(executable, function, kind, _HANDLERS)
    control.function_body(writer)
    return writer.finish()
