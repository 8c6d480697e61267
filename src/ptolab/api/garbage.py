"""Keeps Python's cycle collector from walking the IR and the traces over and over."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

YOUNG_OBJECTS = 200_000


@contextmanager
def rare_collections() -> Iterator[None]:
    """Loading and running make many small objects that last. At the usual pace, collecting them outgrows the job."""
    young, *older = gc.get_threshold()
    if not 0 < young < YOUNG_OBJECTS:  # the user's own setting, or that of a call which is still under way
        yield
        return
    gc.set_threshold(YOUNG_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)
