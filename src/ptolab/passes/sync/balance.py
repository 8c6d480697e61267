"""Supplies the missing halves of hand-written flags, so that sets and waits take turns on every path."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ptolab.ops.kinds import make_flag
from ptolab.passes.sync.flag_ids import Addition, Rank
from ptolab.passes.sync.solver import InsertionPoint
from ptolab.passes.sync.summary import FlagKey, SyncNode, leaves


def balance(blocks: Sequence[list[SyncNode]], which: FlagKey) -> list[Addition]:
    """A missing set goes straight before its wait, and a missing wait before the next work that it would hold."""
    balancer = _Balancer(which)
    for nodes in blocks:
        balancer.block(nodes, up=False, leave=False)
    return balancer.added


class _Balancer:
    def __init__(self, which: FlagKey) -> None:
        self.added: list[Addition] = []
        self._flag = which

    def block(self, nodes: Sequence[SyncNode], up: bool, leave: bool) -> None:
        """`up` is the flag's state at the start, and `leave` the one to end with."""
        since = 0  # the gap from which it has been up
        for index, node in enumerate(nodes):
            uses = list(self._uses([node]))
            if not uses:
                continue
            needs = not uses[0]  # whether the flag should be up when the node starts
            if node.loop:  # a loop must leave the flag as it found it
                # Of the state before it, the one that its first use needs, and the one that its last leaves, most win.
                needs = [up, needs, uses[-1]].count(True) >= 2
            elif node.blocks and up:
                needs = any(not next(self._uses(block), True) for block in node.blocks)
            elif node.blocks:
                needs = False
            if needs and not up:
                self._add("set_flag", InsertionPoint(node.inst, False), Rank.PRIME)
            elif up and not needs:
                self._lower(nodes, since, index)
            up, since = self._inner(node, needs) if node.blocks else uses[0], index + 1
        if nodes and leave and not up:
            self._add("set_flag", InsertionPoint(nodes[-1].inst, True), Rank.PRIME)
        elif nodes and up and not leave:
            self._lower(nodes, since, len(nodes))

    def _inner(self, node: SyncNode, up: bool) -> bool:
        """Balances the blocks of a loop or a branch, and gives the state in which all of them leave the flag."""
        endings = {[up, *self._uses(block)][-1] for block in node.blocks}
        leave = endings.pop() if len(endings) == 1 and not node.loop else up
        for block in node.blocks:
            self.block(block, up, leave)
        return leave

    def _lower(self, nodes: Sequence[SyncNode], since: int, until: int) -> None:
        """Adds a wait between two gaps: before the first work on the waiting pipe, or else at once."""
        held = next((node for node in nodes[since:until] if node.work >> self._flag.dest & 1), None)
        if held:
            at = InsertionPoint(held.inst, False)
        elif since:
            at = InsertionPoint(nodes[since - 1].inst, True)
        else:
            at = InsertionPoint(nodes[0].inst, False)
        self._add("wait_flag", at, Rank.WAIT)

    def _uses(self, nodes: Sequence[SyncNode]) -> Iterator[bool]:
        """True for each set of the flag, and False for each wait."""
        return (leaf.sets is not None for leaf in leaves([nodes]) if self._flag in (leaf.sets, leaf.waits))

    def _add(self, name: str, at: InsertionPoint, rank: Rank) -> None:
        self.added.append(Addition(at, rank, [make_flag(name, *self._flag, at.inst)]))
