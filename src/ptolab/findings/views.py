"""Transfers that leave the view that they go through."""

from __future__ import annotations

from ptolab.findings.problem import Problem


class OutsideView(Problem):
    """A transfer that leaves its view, but not the buffer. `places` are the op and the partition."""

    op: str
    view: str
    writes: bool
    axis: int
    start: int
    end: int
    extent: int
