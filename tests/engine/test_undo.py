"""A run can be undone, although only the pages that it writes are kept."""

import random

import numpy as np
import pytest

from ptolab.engine import undo
from ptolab.engine.memory import GlobalMemory
from ptolab.trace.access import AccessShape

SIZE = 40 * undo.PAGE + 100


@pytest.fixture(autouse=True)
def no_buffer_is_small(monkeypatch):
    monkeypatch.setattr(undo, "_SMALL", 0)


def write(memory, address, size, scattered):
    pattern = AccessShape(np.uint8, (size,), (1,))
    if scattered:
        entries, offsets = memory.entries(pattern, np.array([address, address + 3 * undo.PAGE]), write=True)
        entries[offsets] += 1
    else:
        memory.view(address, pattern, write=True)[...] += 1


@pytest.mark.parametrize("seed", range(20))
def test_random_writes_through_two_arguments_that_overlap_are_undone(seed):
    choose, data = random.Random(seed), np.random.default_rng(seed).integers(0, 256, SIZE + 5000, np.uint8)
    before, memory = data.copy(), GlobalMemory(0, undoable=True)
    bases = [memory.attach(data[:SIZE], "a"), memory.attach(data[5000:], "b")]
    for _ in range(choose.choice([1, 3, 30])):
        size = choose.choice([1, 100, undo.PAGE + 1])
        offset = choose.choice([0, undo.PAGE - 1, choose.randrange(SIZE - size - 3 * undo.PAGE)])
        write(memory, choose.choice(bases) + offset, size, scattered=choose.random() < 0.3)
    assert (data != before).any()
    memory.undo_log.undo()
    assert (data == before).all()


def test_a_small_write_keeps_only_its_pages():
    data, memory = np.arange(SIZE).astype(np.uint8), GlobalMemory(0, undoable=True)
    before, base = data.copy(), memory.attach(data, "cache")
    write(memory, base + 7 * undo.PAGE - 2, 4, scattered=False)
    (entry,) = memory.undo_log.entries
    assert len(entry.old) == 2 * undo.PAGE
    assert (memory.undo_log.original(entry.buffer) == before).all()
    start = 7 * undo.PAGE - 3
    assert (memory.undo_log.original(entry.buffer, start, start + 6) == before[start : start + 6]).all()
