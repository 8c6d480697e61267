"""What a run on the `OriginEngine` says about the elements of its results."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ptolab.explain.elements import BufferElements, locate
from ptolab.explain.origins import MarkedMemory
from ptolab.explain.stores import StoreLog
from ptolab.findings.values import Mismatch, ValueOrigin
from ptolab.numerics.plan import Array
from ptolab.timeline.recording import Recording


class Explanation:
    def __init__(self, memory: MarkedMemory, recording: Recording) -> None:
        self._memory = memory
        self._log = StoreLog(recording)

    def of_mismatch(self, mismatch: Mismatch, arrays: Sequence[Array], wrong: Array) -> Mismatch:
        """`wrong` has the indices of the wrong elements, counted through the arrays."""
        stores, unstored = self._log.blame(locate(arrays, wrong, self._memory), len(wrong))
        return mismatch.replace(stores=tuple(stores), unstored=unstored, origin=self.origin(arrays, wrong))

    def origin(self, arrays: Sequence[Array], indices: Array) -> ValueOrigin | None:
        """The first anomaly that reaches any of these elements."""
        marks = np.zeros(len(indices), np.uint16)
        for elements in locate(arrays, indices, self._memory):
            marks[elements.picks] = np.maximum(marks[elements.picks], self._marks(elements))
        if not marks.any():
            return None
        occurrences = self._memory.occurrences
        arisen, element, trace, command, issue = occurrences[int(marks.max())]
        same_op = [mark for mark, occurrence in occurrences.items() if occurrence.command.site is command.site]
        return ValueOrigin(
            anomaly=arisen.anomaly,
            step=self._log.issue(trace, command, issue),
            element=element,
            index=arisen.first,
            operands=arisen.operands,
            result=arisen.result,
            reached=int(np.isin(marks, same_op).sum()),
        )

    def _marks(self, elements: BufferElements) -> Array:
        shadow = self._memory.shadows.get(elements.buffer)
        return shadow.stored()[elements.offsets // shadow.unit] if shadow else np.zeros(len(elements.picks), np.uint16)
