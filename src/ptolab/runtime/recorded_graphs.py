"""`rt_submit_graph`: a function whose tasks are recorded at its first call and replayed at the later ones.

The function is run at every call here. That gives the recording's tasks, unless it computes with a scalar that has
changed since, which is reported. Source: simpler's `host_build_graph/docs/GRAPH_EXECUTION.md`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

from ptolab.diagnostics import Location
from ptolab.runtime.faults import RuntimeFault
from ptolab.runtime.orchestrator import Orchestrator
from ptolab.runtime.requests import Request


class BoundaryScalar(NamedTuple):
    """A scalar argument of a graph. A replay takes its new value only where it is passed straight on to a task."""

    bits: int
    recorded: int

    def read(self) -> int:
        if self.bits != self.recorded:
            raise RuntimeFault(
                "invalid",
                f"the graph computes with a scalar that is now {self.bits}, but was recorded as {self.recorded}",
                "a replay does not run this function, and so goes on using the recorded value",
                "compute the value outside the graph, and pass it in as a scalar of its own",
            )
        return self.bits


def boundary_layout(request: Request) -> Hashable:
    """What must stay the same about a graph's tensors for a recording to be replayed."""
    return tuple((tensor.shape, tensor.strides, tensor.element, role) for tensor, role in request.tensors)


class RecordedGraphs:
    """The recordings of one run of an orchestration. `groups` is handed on to the graphs' functions."""

    def __init__(self, orchestrator: Orchestrator, groups: object) -> None:
        self._orchestrator = orchestrator
        self._groups = groups
        self._recorded_scalars: dict[Hashable, list[int]] = {}

    def submit(
        self, function: Callable[..., None], request: Request, config: Mapping[str, Hashable], location: Location
    ) -> None:
        key = function, tuple(config.values()), boundary_layout(request), len(request.scalars)
        recorded = self._recorded_scalars.setdefault(key, list(request.scalars))
        scalars = list(map(BoundaryScalar, request.scalars, recorded))
        tensors = [tensor for tensor, _ in request.tensors]
        with self._orchestrator.subgraph(request, location):
            function(self._orchestrator, self._groups, tensors, scalars, dict(config))
