"""Estimates when each op of a recorded run would start and end on a device."""

from ptolab.costs import Figure
from ptolab.timeline.estimate import TimedOp, Timeline
from ptolab.timeline.recording import Recording

__all__ = ["Figure", "Recording", "TimedOp", "Timeline"]
