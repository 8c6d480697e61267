"""Which nodes of a dependency graph a path orders with a chosen few."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

from ptolab.trace import Task

Node = TypeVar("Node", bound=Hashable)


def leads_to(earlier: Task, later: Task) -> bool:
    """For one question about a graph that is still growing. A task leads to itself."""
    pending, seen = [later], {later}
    while pending:
        for task in pending.pop().after:
            if task is earlier:
                return True
            if task.number > earlier.number and task not in seen:
                seen.add(task)
                pending.append(task)
    return earlier is later


class Reachability(Generic[Node]):
    """`nodes` are in an order in which each comes after its predecessors. Any other predecessor is ignored."""

    def __init__(
        self, nodes: Sequence[Node], predecessors: Callable[[Node], Iterable[Node]], chosen: Iterable[Node]
    ) -> None:
        # A set of chosen nodes is an integer with a bit for each.
        self._bits = {node: 1 << index for index, node in enumerate(dict.fromkeys(chosen))}
        self._ancestors: dict[Node, int] = {}
        self._descendants: dict[Node, int] = dict.fromkeys(nodes, 0)
        for node in nodes:
            found = 0
            for earlier in predecessors(node):
                found |= self._ancestors.get(earlier, 0) | self._bits.get(earlier, 0)
            self._ancestors[node] = found
        for node in reversed(nodes):
            for earlier in predecessors(node):
                if earlier in self._descendants:
                    self._descendants[earlier] |= self._descendants[node] | self._bits.get(node, 0)

    def precedes(self, chosen: Node, other: Node) -> bool:
        return bool(self._ancestors[other] & self._bits[chosen])

    def are_ordered(self, chosen: Node, other: Node) -> bool:
        return bool((self._ancestors[other] | self._descendants[other]) & self._bits[chosen])
