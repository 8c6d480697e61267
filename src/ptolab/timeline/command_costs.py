"""What one command costs, from the bytes that it touches."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod
from typing import NamedTuple

from ptolab import costs
from ptolab.costs import Figure
from ptolab.target import REPEAT_BYTES, Pipe, Target
from ptolab.trace import Access, Command
from ptolab.trace import commands as c
from ptolab.traits import Trait


class Cost(NamedTuple):
    """In cycles. Only the body takes the pipe up: the head and the tail overlap the ops before and after."""

    head: int
    body: int
    tail: int


class Workload(NamedTuple):
    """Bytes from and to global memory, and arithmetic."""

    loaded: int
    stored: int
    flops: int


def op_name(command: Command) -> str:
    return command.site.name.removeprefix("pto.").removeprefix("comm.").removeprefix("func.")


def size(access: Access) -> int:
    return sum(box.length * prod(count for count, _ in box.dims) for box in access.footprint)


def workload(command: Command) -> Workload:
    """A product of the cube counts as two operations, and an element of a vector op as one."""
    if not isinstance(command, c.Work | c.AsyncCopy):
        return Workload(0, 0, 0)
    flops = 0
    if isinstance(command, c.Matmul):
        flops = 2 * prod(command.dst.shape) * command.lhs.shape[1]
    elif isinstance(command, c.Compute):
        flops = max((prod(access.shape) for access in command.local if not access.scratch), default=0)
    loaded = stored = 0
    for access in command.gm:
        moved = size(access)
        if isinstance(command, c.Indexed) and access.indexed:
            moved = prod(command.tile.shape) * command.tile.dtype.itemsize
        if access.writes:
            stored += moved
        else:
            loaded += moved
    return Workload(loaded, stored, flops)


def _largest(accesses: Iterable[Access], otherwise: str) -> str:
    access = max(accesses, key=size, default=None)
    return access.space if access else otherwise


def _ceildiv(amount: int, divisor: int) -> int:
    return -(-amount // divisor)


class CostModel:
    """Gives the cost of each command, and remembers which figures it has used."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.used: dict[Figure, None] = {}
        self._known: dict[Command, Cost] = {}

    def use(self, figure: Figure) -> int:
        self.used[figure] = None
        return figure.number

    def of(self, command: Command) -> Cost:
        if command not in self._known:
            self._known[command] = self._work_out(command)
        return self._known[command]

    def with_misses(self, command: Command, share: float, sharers: float) -> Cost:
        """The cost of a load of which a share comes from HBM, while so many cores load from there."""
        cost = self.of(command)
        if not share:
            return cost
        rate = self.use(costs.hbm_rate(self.target)) // max(round(sharers), self.target.clusters)
        from_hbm = max(_ceildiv(size(command.gm[0]), rate), cost.body)
        return cost._replace(body=round(share * from_hbm + (1 - share) * cost.body))

    def _work_out(self, command: Command) -> Cost:
        if isinstance(command, c.Notify | c.Poll):
            return Cost(0, self.use(costs.SCALAR_GLOBAL), 0)
        if not isinstance(command, c.Work | c.AsyncCopy):
            return Cost(0, self.use(costs.SYNC), 0)
        if isinstance(command, c.Scope):
            self.used[costs.SCOPE] = None
            head, each, tail = costs.SCOPE.phases
            return Cost(head, each * command.issues, tail)
        if not (command.local or command.gm) or isinstance(
            command, c.SlotArrival
        ):  # the pop of a local slot moves nothing
            return Cost(0, 0, 0)
        if command.gm and Trait.REMOTE in command.traits:
            moved = sum(size(access) for access in command.gm if access.writes or isinstance(command, c.Work))
            rate = costs.DMA_RATE if isinstance(command, c.AsyncCopy) else costs.LINK_RATE
            return Cost(0, _ceildiv(moved, self.use(rate)), 0)
        if command.pipe is Pipe.S and isinstance(command, c.Work):
            elements = max((prod(access.shape) for access in command.local if not access.scratch), default=1)
            return Cost(0, max(elements, 1) * self.use(costs.SCALAR_GLOBAL if command.gm else costs.SCALAR_LOCAL), 0)
        if isinstance(command, c.Matmul):
            return self._matmul(command)
        if command.pipe is Pipe.V and not isinstance(command, c.Move):
            return self._vector(command)
        return self._copy(command)

    def _matmul(self, command: c.Matmul) -> Cost:
        (rows, cols), depth, itemsize = command.dst.shape, command.lhs.shape[1], command.lhs.dtype.itemsize
        blocks = costs.matmul_blocks(rows, depth, cols, itemsize)
        return Cost(self.use(costs.MATMUL_START), blocks * self.use(costs.matmul_block(self.target, itemsize)), 0)

    def _vector(self, command: Command) -> Cost:
        instruction = command.instruction if isinstance(command, c.Compute) else ""
        figure = costs.vector(self.target, instruction)
        self.used[figure] = None
        head, each, tail = figure.phases
        length = max((size(access) for access in command.local if not access.scratch), default=0)
        body = each * _ceildiv(length, REPEAT_BYTES)
        if length % REPEAT_BYTES and costs.is_binary(instruction) and not self.target.is_a5:
            body += self.use(costs.PART_REPEAT)
        return Cost(head, body, tail)

    def _copy(self, command: Command) -> Cost:
        """The length is that of the side in global memory if it is known, and else that of what is written."""
        tiles = [access for access in command.local if not access.scratch]
        written = [access for access in tiles if access.writes]
        source = _largest((access for access in tiles if not access.writes), "fill")
        dest = _largest(written, "vec")
        if any(access.writes for access in command.gm):
            dest = "gm"
        elif command.gm:
            source = "gm"
        measured = (
            command.gm if command.gm and not any(access.indexed for access in command.gm) else written or tiles[:1]
        )
        return Cost(0, _ceildiv(sum(map(size, measured)), self.use(costs.rate(self.target, source, dest))), 0)
