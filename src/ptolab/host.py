"""The computer that ptolab itself runs on."""

from __future__ import annotations

import gc
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

YOUNG_OBJECTS = 1_000_000
_MANY_OBJECTS = 10_000


@cache
def usable_cores() -> int:
    """A container may see all the cores of its host, yet have a quota of a few."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("PTOLAB_CACHE") or Path(base, "ptolab"))


class _OldObjects:
    """What a large job leaves, such as a program, will mostly last. Searching it for garbage at once is wasted time."""

    def __init__(self) -> None:
        self._unsearched = 0

    def take_in_the_young(self) -> None:
        count = gc.get_count()[0]
        if count < _MANY_OBJECTS or gc.get_freeze_count():  # the user's frozen objects must stay so
            return
        self._unsearched += count
        if self._unsearched > YOUNG_OBJECTS:  # Python itself does not count these towards its next full collection
            self._unsearched = 0
            gc.collect()
        else:
            gc.freeze()
            gc.unfreeze()  # which leaves all objects in the oldest generation


_OLD_OBJECTS = _OldObjects()


@contextmanager
def relaxed_gc() -> Iterator[None]:
    """Runs Python's cycle collector rarely.

    Loading and running make many small objects that last. At the usual pace, collecting them takes longer than the job.
    """
    young, *older = gc.get_threshold()
    if not 0 < young < YOUNG_OBJECTS:  # the user's own setting, or that of a call which is still under way
        yield
        return
    gc.set_threshold(YOUNG_OBJECTS)
    try:
        yield
    finally:
        _OLD_OBJECTS.take_in_the_young()
        gc.set_threshold(young, *older)
