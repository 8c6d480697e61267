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
_MANY_OBJECTS = 20_000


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
        if gc.get_count()[0] > _MANY_OBJECTS:
            gc.collect(1)  # which would else look at them all twice, once for each young generation
        gc.set_threshold(young, *older)
