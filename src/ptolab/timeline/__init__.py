"""Estimates when each op of a recorded run would start and end on a device."""

from ptolab.timeline.estimate import Op, Timeline
from ptolab.timeline.figures import Figure
from ptolab.timeline.recording import Recording

__all__ = ["Figure", "Op", "Recording", "Timeline"]
