"""Blocks in lockstep must leave the bytes that each leaves alone on the reference engine.

The paths are seeded random commands on integers. Their tiles overlap in every way, many have equal rows or columns, and
many results are never read. Some loads bring the same tile to all blocks.
"""

import random

import numpy as np
import pytest

from ptolab.device.backlog import Backlog, rewritten_reads
from ptolab.device.calls import EnginePool
from ptolab.device.known import KnownBlock, KnownPath
from ptolab.device.run_ahead import checked_spans
from ptolab.device.state import MachineState
from ptolab.diagnostics import Location
from ptolab.engine import FastEngine, ReferenceEngine
from ptolab.engine.deferred import lockstep, plans
from ptolab.engine.deferred.path import Blocks, WorkPath, joined
from ptolab.engine.memory import GlobalMemory
from ptolab.ir import types as t
from ptolab.limits import Limits
from ptolab.steps.tiles import layout_of
from ptolab.target import TARGETS, Pipe
from ptolab.trace import CoreId, GlobalAccess, LocalAccess, Task, Trace
from ptolab.trace import commands as c
from ptolab.trace.access import AccessShape
from ptolab.trace.table import CommandTable
from ptolab.traits import Dataflow

BLOCKS, PITCH, ROWS = 11, 16, 8
WHOLE, HALF, ROW, COLUMN, SHORT_ROW = (ROWS, 16), (ROWS, 8), (1, 16), (ROWS, 1), (1, ROWS)
HALF_A_CELL = (1, 4)
SHARED, VARIED, EQUAL_ROWS, OUTPUT = range(4)  # the buffers; of the first, all blocks read one part
SLOTS = 64  # for tiles in each block's part of a buffer


class Site:
    name, location = "op", Location("k.pto", 1, 1)


class RandomPath:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.table = CommandTable(TARGETS["a3"])
        self.reloads = seed % 4 == 0
        # Which part of a buffer each block has. With None, each part is a buffer of its own.
        self.order = [None, np.arange(BLOCKS), np.arange(BLOCKS) * 3 % BLOCKS][seed % 3]
        self.steps, self.with_scalars, self.places, self.written = [], [], [], []
        for _ in range(self.random.randint(2, 4)):
            steps, places = len(self.steps), len(self.places)
            self.issue(c.Iteration, [])
            for _ in range(self.random.randint(3, 12)):
                self.random.choice(self.ACTIONS)(self)
            loop, addresses = self.steps[steps:], self.places[places:]
            scalars = [position for position in self.with_scalars if position >= steps]
            for round in range(1, self.random.choice([1, 1, 6])):
                self.steps, self.places = self.steps + loop, self.places + addresses
                self.with_scalars += [position + round * len(loop) for position in scalars]
        for _ in range(3):
            self.store()

    def tile(self, shape, reuse=0.7):
        """Often the bytes of a recent result, of which a column can be seen as a row."""
        address, declared = self.random.choice([0, 32, 256, 512, 544, 1024, 1536]), shape
        recent = [tile for tile in self.written[-6:] if np.prod(tile.shape) == np.prod(shape)]
        if recent and self.random.random() < reuse:
            tile = self.random.choice(recent)
            if tile.shape == shape:
                return tile
            address = tile.start
        elif shape != COLUMN and self.random.random() < 0.3:
            declared = WHOLE
        order = "col_major" if shape == COLUMN else "row_major"
        type = t.Tile("vec", *declared, t.Scalar("i32"), declared, order, "none_box", 512)
        return self.table.storage.slice(layout_of(type, address), (0, 0, *shape))

    def source(self, shape, **more):
        tile = self.tile(shape)
        return LocalAccess("%t", "src", "vec", tile.footprint, True, False, shape, tile=tile, **more)

    def result(self, shape, **more):
        tile = self.tile(shape, reuse=0.3)
        self.written.append(tile)
        return LocalAccess("%t", "dst", "vec", tile.footprint, False, True, shape, tile=tile, **more)

    def issue(self, kind, local, **fields):
        self.steps.append(self.table.add(kind(c.Origin(Site), Pipe.V, tuple(local), **fields)))

    def gm(self, shape, buffer, writes=False):
        pattern = AccessShape(np.int32, shape, (4 * PITCH, 4))
        self.places.append((buffer, len(self.places) % SLOTS))
        return (GlobalAccess("%m", "m", "gm", (pattern.box,), not writes, writes, root=str(buffer), pattern=pattern),)

    def shape(self):
        return self.random.choice([WHOLE, WHOLE, HALF, ROW, COLUMN, SHORT_ROW, HALF_A_CELL])

    def load(self):
        dst = self.result(self.shape())
        self.issue(c.Load, [dst], gm=self.gm(dst.shape, self.random.choice([SHARED, VARIED, EQUAL_ROWS])), dst=dst.tile)

    def store(self):
        src = self.source(self.random.choice(self.written[-4:]).shape if self.written else WHOLE)
        self.issue(c.Store, [src], gm=self.gm(src.shape, OUTPUT, True), src=src.tile, epilogue=c.Epilogue())
        if self.reloads:
            dst = self.result(src.shape)
            self.issue(c.Load, [dst], gm=self.gm(dst.shape, OUTPUT), dst=dst.tile)
            self.places[-1] = self.places[-2]

    def move(self):
        shape = self.shape()
        src, dst = self.source(shape), self.result(shape)
        self.issue(c.Move, [src, dst], src=src.tile, destinations=(c.Destination(dst.tile),), epilogue=c.Epilogue())

    def compute(self, function, **arguments):
        local = [given for given in arguments.values() if isinstance(given, LocalAccess)]
        self.issue(c.Compute, local + arguments.get("spoiled", []), function=function, arguments=arguments)

    def fill(self):
        self.compute(
            "broadcast.fill", scalar=np.array(self.random.randrange(99), np.int32), dst=self.result(self.shape())
        )

    def expand(self):
        self.compute("broadcast.expand", src=self.source(self.random.choice([ROW, COLUMN])), dst=self.result(WHOLE))

    def add(self):
        shape = self.shape()
        self.compute("elementwise.add", src0=self.source(shape), src1=self.source(shape), dst=self.result(shape))

    def add_scalar(self):
        self.with_scalars.append(len(self.steps))
        self.compute("elementwise.add", src0=self.source(ROW), src1=c.Runtime(0, np.int32), dst=self.result(ROW))

    def add_to_rows(self):
        src0, src1 = self.source(WHOLE), self.source(self.random.choice([ROW, COLUMN, HALF]))
        self.compute("broadcast.add", src0=src0, src1=src1, dst=self.result(WHOLE))

    def reduce(self):
        function, shape = self.random.choice([("reduce.rowsum", COLUMN), ("reduce.colmax", ROW)])
        src, dst, tmp = self.source(WHOLE), self.result(shape), self.result(WHOLE, scratch=True)
        is_apart = tmp.tile.end <= dst.tile.start or dst.tile.end <= tmp.tile.start
        self.compute(function, src=src, dst=dst, spoiled=[tmp] if is_apart else [])

    def gather(self):
        """Now and then, an index is outside the source."""
        mask, indices = np.array(self.random.choice([127, 127, 255]), np.int32), self.result(ROW)
        self.compute("elementwise.bit_and", src0=self.source(ROW), src1=mask, dst=indices)
        tile = indices.tile
        indices = LocalAccess("%t", "i", "vec", tile.footprint, True, False, ROW, tile=tile, dataflow=Dataflow.INDEX)
        facts = {"mask_pattern": "", "axis": "row", "cmp_mode": "eq", "offset": 0, "a5": False, "shape": {}}
        beyond = self.table.storage.moved(self.tile(ROW, reuse=0), 4096)  # a gather must not overwrite its operands
        self.written.append(beyond)
        dst = LocalAccess("%t", "dst", "vec", beyond.footprint, False, True, ROW, tile=beyond)
        if tile.start < 4096:
            self.compute("rearrange.gather", src=self.source(WHOLE), indices=indices, dst=dst, **facts)

    ACTIONS = (load, load, load, store, move, fill, expand, expand, add, add, add_scalar, add_to_rows, reduce, gather)


def run(path, engine):
    """The output, the indices in each trace, and how often an op failed."""
    data = np.random.default_rng(0).integers(0, 1000, (4, BLOCKS, SLOTS, ROWS, PITCH), np.int32)
    data[EQUAL_ROWS:] = data[EQUAL_ROWS:, :, :, :1]
    memory = GlobalMemory(0)
    if path.order is None:
        bases = [[memory.attach(part, "") for part in buffer] for buffer in data]
    else:
        bases = [(memory.attach(buffer, "") + path.order * buffer[0].nbytes).tolist() for buffer in data]
    bases[SHARED] = bases[SHARED][:1] * BLOCKS
    state = MachineState(TARGETS["a3"], 1, Limits(), memory, engine, None)
    core = KnownPath(WorkPath(path.table.commands, path.steps, path.with_scalars), EnginePool(path.table), "vector")
    traces = [Trace(Task("k", 0), CoreId(0, block, 1), 0, Site, path.table.commands) for block in range(BLOCKS)]
    waiting, known, blocks = Backlog(state), KnownBlock(state, [core], traces[:1]), []
    for block, trace in enumerate(traces):
        trace.addresses = [bases[buffer][block] + slot * data[0, 0, 0].nbytes for buffer, slot in path.places]
        blocks.append(Blocks([trace], [[(block,)] * len(path.with_scalars)], np.array([trace.addresses])))
    for launch in blocks if path.order is None else [joined(blocks)]:
        groups = {known: [launch]}
        spans = checked_spans(memory, groups)
        waiting.add(groups, spans, rewritten_reads(spans))
    waiting.materialize()
    return data.tobytes(), [trace.selectors for trace in traces], sum(problem.count for problem in state.problems)


@pytest.mark.parametrize("first", range(0, 300, 100))
def test_random_paths_give_the_same_bytes(first, monkeypatch):
    monkeypatch.setattr(plans, "_WORTH_COMPARING", 0)
    monkeypatch.setattr(plans, "MANY_REPEATS", 0)
    ran, original = [], lockstep.Lockstep.run
    monkeypatch.setattr(
        lockstep.Lockstep, "run", lambda *arguments: ran.append(arguments[0]._plan) or original(*arguments)
    )
    for seed in range(first, first + 100):
        path = RandomPath(seed)
        together = run(path, FastEngine)
        with monkeypatch.context() as patch:
            patch.setattr(plans, "FEWEST_BLOCKS", 1 << 30)
            assert together == run(path, ReferenceEngine), f"seed {seed}"
    assert len(ran) > 90
    assert sum(any(held.is_shared for held in plan.homes) for plan in ran) > 50
