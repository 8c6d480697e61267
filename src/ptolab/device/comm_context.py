"""The table from which a kernel learns its rank and its peers' windows (simpler's `comm_context.h`)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ptolab.engine.memory import GlobalMemory

_MAX_RANKS = 64


def attach_context(memory: GlobalMemory, device: int, rank: int, windows: Sequence[int], window_size: int) -> int:
    """Makes one rank's table, and returns its address. `windows` holds the address of each rank's window."""
    words = np.zeros(4 + 2 * _MAX_RANKS, np.int64)
    words[2:4] = rank | len(windows) << 32, window_size
    for first in (4, 4 + _MAX_RANKS):
        words[first : first + len(windows)] = windows
    return memory.attach(words, f"the communication context of rank {rank}", device)
