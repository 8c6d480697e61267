"""An engine for runs in which only sync and addresses matter."""

from __future__ import annotations

from functools import partial

from ptolab.engine.reference import Call, ReferenceEngine
from ptolab.trace import Command, GlobalAccess
from ptolab.trace import commands as c


class SkeletonEngine(ReferenceEngine):
    """Skips all work on tiles, but for checking that it stays in its buffers. The scalar unit works as usual."""

    def bind(self, command: Command) -> Call:
        if not isinstance(command, c.Compute | c.Load | c.Store | c.Move | c.Matmul):
            return super().bind(command)
        return partial(self._admit, command, command.gm[0]) if command.gm else _skip

    def _admit(self, command: Command, access: GlobalAccess, address: int, *others: object) -> None:
        try:
            self.memory.view(address, access.pattern)
        except LookupError:
            self.listener.refused(command, access, address)


def _skip(*operands: object) -> None:
    pass
