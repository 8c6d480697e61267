"""What one step costs, from the bytes that it touches."""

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


def op_name(step: Command) -> str:
    return step.site.name.removeprefix("pto.").removeprefix("comm.").removeprefix("func.")


def size(access: Access) -> int:
    return sum(box.length * prod(count for count, _ in box.dims) for box in access.footprint)


def workload(step: Command) -> Workload:
    """A product of the cube counts as two operations, and an element of a vector op as one."""
    if not isinstance(step, c.Work | c.AsyncCopy):
        return Workload(0, 0, 0)
    flops = 0
    if isinstance(step, c.Matmul):
        flops = 2 * prod(step.dst.shape) * step.lhs.shape[1]
    elif isinstance(step, c.Compute):
        flops = max((prod(access.shape) for access in step.local if not access.scratch), default=0)
    loaded = stored = 0
    for access in step.gm:
        moved = size(access)
        if isinstance(step, c.Indexed) and access.indexed:
            moved = prod(step.tile.shape) * step.tile.dtype.itemsize
        if access.writes:
            stored += moved
        else:
            loaded += moved
    return Workload(loaded, stored, flops)


def _largest(accesses: Iterable[Access], otherwise: str) -> str:
    access = max(accesses, key=size, default=None)
    return access.space if access else otherwise


def _parts(amount: int, part: int) -> int:
    return -(-amount // part)


class CostModel:
    """Gives the cost of each command, and remembers which figures it has used."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.used: dict[Figure, None] = {}
        self._known: dict[int, Cost] = {}  # by the id of the step, which its table keeps alive

    def use(self, figure: Figure) -> int:
        self.used[figure] = None
        return figure.number

    def of(self, step: Command) -> Cost:
        if id(step) not in self._known:
            self._known[id(step)] = self._work_out(step)
        return self._known[id(step)]

    def with_misses(self, step: Command, share: float, sharers: float) -> Cost:
        """The cost of a load of which a share comes from HBM, while so many cores load from there."""
        cost = self.of(step)
        if not share:
            return cost
        rate = self.use(costs.hbm_rate(self.target)) // max(round(sharers), self.target.clusters)
        from_hbm = max(_parts(size(step.gm[0]), rate), cost.body)
        return cost._replace(body=round(share * from_hbm + (1 - share) * cost.body))

    def _work_out(self, step: Command) -> Cost:
        if isinstance(step, c.Notify | c.Poll):
            return Cost(0, self.use(costs.SCALAR_GLOBAL), 0)
        if not isinstance(step, c.Work | c.AsyncCopy):
            return Cost(0, self.use(costs.SYNC), 0)
        if isinstance(step, c.Scope):
            self.used[costs.SCOPE] = None
            head, each, tail = costs.SCOPE.phases
            return Cost(head, each * step.issues, tail)
        if not (step.local or step.gm) or isinstance(step, c.SlotArrival):  # the pop of a local slot moves nothing
            return Cost(0, 0, 0)
        if step.gm and Trait.REMOTE in step.traits:
            moved = sum(size(access) for access in step.gm if access.writes or isinstance(step, c.Work))
            rate = costs.DMA_RATE if isinstance(step, c.AsyncCopy) else costs.LINK_RATE
            return Cost(0, _parts(moved, self.use(rate)), 0)
        if step.pipe is Pipe.S and isinstance(step, c.Work):
            elements = max((prod(access.shape) for access in step.local if not access.scratch), default=1)
            return Cost(0, max(elements, 1) * self.use(costs.SCALAR_GLOBAL if step.gm else costs.SCALAR_LOCAL), 0)
        if isinstance(step, c.Matmul):
            return self._matmul(step)
        if step.pipe is Pipe.V and not isinstance(step, c.Move):
            return self._vector(step)
        return self._copy(step)

    def _matmul(self, step: c.Matmul) -> Cost:
        (rows, cols), depth, itemsize = step.dst.shape, step.lhs.shape[1], step.lhs.dtype.itemsize
        blocks = costs.matmul_blocks(rows, depth, cols, itemsize)
        return Cost(self.use(costs.MATMUL_START), blocks * self.use(costs.matmul_block(self.target, itemsize)), 0)

    def _vector(self, step: Command) -> Cost:
        instruction = step.instruction if isinstance(step, c.Compute) else ""
        figure = costs.vector(self.target, instruction)
        self.used[figure] = None
        head, each, tail = figure.phases
        length = max((size(access) for access in step.local if not access.scratch), default=0)
        body = each * _parts(length, REPEAT_BYTES)
        if length % REPEAT_BYTES and costs.is_binary(instruction) and not self.target.is_a5:
            body += self.use(costs.PART_REPEAT)
        return Cost(head, body, tail)

    def _copy(self, step: Command) -> Cost:
        """The length is that of the side in global memory if it is known, and else that of what is written."""
        tiles = [access for access in step.local if not access.scratch]
        written = [access for access in tiles if access.writes]
        source = _largest((access for access in tiles if not access.writes), "fill")
        dest = _largest(written, "vec")
        if any(access.writes for access in step.gm):
            dest = "gm"
        elif step.gm:
            source = "gm"
        measured = step.gm if step.gm and not any(access.indexed for access in step.gm) else written or tiles[:1]
        return Cost(0, _parts(sum(map(size, measured)), self.use(costs.rate(self.target, source, dest))), 0)
