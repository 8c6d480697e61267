"""Seeded random streams of work commands, built with no IR, and a way to run them on an engine.

Everything is an integer, so each engine must give the very same bytes. Tiles overlap in several layouts, two of the
global buffers share memory, results are stored over factors, and some accesses leave their buffer.
"""

import random

import numpy as np

from ptolab.engine.memory import GlobalMemory
from ptolab.ir import types as t
from ptolab.steps.tiles import layout_of
from ptolab.target import TARGETS, Pipe
from ptolab.trace import GlobalAccess, LocalAccess
from ptolab.trace import commands as c
from ptolab.trace.access import AccessShape
from ptolab.trace.storage import LocalStorage

ORIGIN = c.Origin(site=None)
PITCH = 256  # bytes in a row of each global buffer
ROWS = 96
BUFFERS = 5  # the last two share memory
SIDE = 32  # of one step of a product
NZ, ZN, ZZ = ("col_major", "row_major"), ("row_major", "col_major"), ("row_major", "row_major")
PLAIN = c.Epilogue()


class Stream:
    """`steps` holds, for each issue, the core, the command, a place in global memory if it has one, and scalars."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.storage = LocalStorage(TARGETS["a3"])
        self.steps = []
        self.core = 0
        self.stored = []  # where recent stores went
        self.loaded = []
        actions = {
            self.k_loop: 5,
            self.shared_weights: 1,
            self.load_l1: 3,
            self.row_loads: 2,
            self.product: 3,
            self.biased_product: 1,
            self.store_acc: 3,
            self.vector_work: 3,
            self.scalar_access: 2,
            self.inspect: 2,
            self.switch_core: 1,
            self.next_block: 1,
        }
        for action in self.random.choices(list(actions), list(actions.values()), k=self.random.randint(5, 25)):
            action()

    def chance(self, probability):
        return self.random.random() < probability

    def issue(self, command, place=None, *scalars):
        self.steps.append((self.core, command, place, scalars))

    def switch_core(self):
        self.core = 1 - self.core

    def next_block(self):
        self.issue(None)

    # Operands

    def tile(self, space, element, shape, layout, address, rect=None):
        fractal = 1024 if space == "acc" else 512
        type = t.Tile(space, *shape, t.Scalar(element), shape, *layout, fractal)
        return self.storage.slice(layout_of(type, address), rect or (0, 0, *shape))

    def l1(self, rect):
        address = self.random.choice([0, 0, 4096, 1024])
        return self.tile("mat", "i8", (64, 64), self.random.choice([NZ, NZ, ZN]), address, rect)

    def window(self):
        return self.random.choice([0, SIDE]), self.random.choice([0, SIDE]), SIDE, SIDE

    def acc(self):
        return self.tile("acc", "i32", (SIDE, SIDE), NZ, self.random.choice([0, 0, 0, 4096, 2048]))

    def ub(self):
        layout = NZ if self.chance(0.1) else ("row_major", "none_box")
        return self.tile("vec", "i32", (16, 16), layout, self.random.choice([0, 1024, 2048]))

    def place(self, recent=()):
        """A buffer and an offset: often one that has just been used, and now and then too near the end."""
        if recent and self.chance(0.6):
            return self.random.choice(recent[-4:])
        row = ROWS - 8 if self.chance(0.05) else self.random.choice([0, 0, 16, 32])
        return self.random.randrange(BUFFERS), row * PITCH + self.random.choice([0, 0, 32, 128])

    def gm(self, tile, writes=False, transposed=False, atomic=False):
        strides = (PITCH, tile.dtype.itemsize * (2 if not writes and self.chance(0.1) else 1))
        pattern = AccessShape(tile.dtype, tile.shape, strides[::-1] if transposed else strides)
        if tile.shape == (1, 1):
            pattern = AccessShape(tile.dtype, (), ())
        return (GlobalAccess("%m", "m", "gm", (pattern.box,), not writes, writes, atomic=atomic, pattern=pattern),)

    def local(self, tile, writes=False):
        return LocalAccess("%t", "t", tile.layout.space, tile.footprint, not writes, writes, tile.shape, tile=tile)

    # Commands

    def load(self, tile, place, transposed=False, padding=None):
        self.loaded.append(place)
        gm = self.gm(tile, transposed=transposed)
        self.issue(c.Load(ORIGIN, Pipe.MTE2, gm=gm, dst=tile, padding=padding, transient=self.chance(0.1)), place)

    def store(self, tile, place, epilogue=PLAIN):
        self.stored.append(place)
        gm = self.gm(tile, writes=True, atomic=self.chance(0.1))
        self.issue(c.Store(ORIGIN, Pipe.MTE3, gm=gm, src=tile, epilogue=epilogue), place)

    def move(self, source, dest):
        self.issue(c.Move(ORIGIN, Pipe.MTE1, src=source, destinations=(c.Destination(dest),), epilogue=PLAIN))

    def factor(self, space, layout):
        return self.tile(space, "i8", (SIDE, SIDE), layout, self.random.choice([0, 0, 1024, 512]))

    def matmul(self, lhs, rhs, dst, start):
        left, right = self.factor("left", ZZ), self.factor("right", ZN)
        self.move(lhs, left)
        self.move(rhs, right)
        if self.chance(0.05):  # the product then takes whatever earlier moves left there
            left = self.factor("left", ZZ)
        self.issue(c.Matmul(ORIGIN, Pipe.M, lhs=left, rhs=right, dst=dst, start=start))

    # What a kernel might do

    def load_l1(self):
        rect = self.random.choice([(0, 0, 64, 64), (0, 0, 64, 64), self.window(), (0, 0, 40, 64)])
        tile = self.l1(rect)
        padded = self.storage.slice(tile.layout, (0, 0, 64, 64))
        padding = c.Padding(padded, np.int8(7)) if self.chance(0.1) else None
        self.load(tile, self.place(self.stored), self.chance(0.3), padding)

    def row_loads(self):
        """Fills a tile a few rows at a time, and sometimes uses it in between."""
        layout = self.l1((0, 0, 1, 1)).layout
        for _ in range(self.random.randint(1, 4)):
            self.load(self.storage.slice(layout, (self.random.randrange(0, 64, 8), 0, 8, 64)), self.place())
            if self.chance(0.5):
                source, acc = self.storage.slice(layout, self.window()), self.acc()
                self.matmul(source, self.l1(self.window()), acc, acc)
        self.inspect()

    def product(self):
        acc = self.acc()
        self.matmul(self.l1(self.window()), self.l1(self.window()), acc, self.random.choice([None, acc, self.acc()]))

    def biased_product(self):
        """The place that the bias came from is overwritten before the product is stored."""
        row = ("row_major", "none_box")
        staged, bias = self.tile("mat", "i32", (1, SIDE), row, 16384), self.tile("bias", "i32", (1, SIDE), row, 0)
        place, acc = self.place(), self.acc()
        self.load(staged, place)
        self.move(staged, bias)
        self.matmul(self.l1(self.window()), self.l1(self.window()), acc, bias)
        self.store(self.ub(), place)
        self.store(acc, self.place())

    def k_loop(self):
        """Each step goes on where the last ended, though it may do so in another buffer."""
        (a, a_offset), (b, b_offset), acc = self.place(self.loaded), self.place(self.loaded), self.acc()
        along_k, stride = self.chance(0.5), self.random.choice([SIDE, SIDE, 0])
        for step in range(self.random.choice([1, 1, 2, 3, 5])):
            lhs, rhs = (self.tile("mat", "i8", (SIDE, SIDE), NZ, address) for address in (8192, 12288))
            a, b = (self.random.randrange(BUFFERS) if self.chance(0.15) else buffer for buffer in (a, b))
            self.load(lhs, (a, a_offset + step * stride))
            self.load(rhs, (b, b_offset + step * stride * (1 if along_k else PITCH)), along_k)
            self.matmul(lhs, rhs, acc, acc if step else None)
        if self.chance(0.8):
            self.store(acc, self.place(self.stored + self.loaded))
        if self.chance(0.5):
            self.next_block()

    def shared_weights(self):
        """Products of one step each, stored side by side. Some have the very same right factor."""
        lhs, rhs = (self.tile("mat", "i8", (SIDE, SIDE), NZ, address) for address in (8192, 12288))
        for column in (0, 128):
            acc = self.acc()
            self.load(lhs, (0, column))
            self.load(rhs, (1, self.random.choice([0, SIDE])))
            self.matmul(lhs, rhs, acc, None)
            self.store(acc, (2, column))

    def store_acc(self):
        self.store(self.acc(), self.place(self.loaded), c.Epilogue(relu=self.chance(0.2)))

    def vector_work(self):
        tile = self.ub()
        if self.chance(0.6):
            self.load(tile, self.place(self.stored))
        if self.chance(0.6):
            operands = {"src0": self.local(tile), "dst": self.local(self.ub(), writes=True)}
            runtime = self.chance(0.5)
            operands["src1"] = c.Runtime(0, tile.dtype) if runtime else self.local(self.ub())
            local = tuple(operand for operand in operands.values() if isinstance(operand, LocalAccess))
            command = c.Compute(ORIGIN, Pipe.V, local, function="elementwise.add", arguments=operands)
            for _ in range(2):
                self.issue(command, None, *([self.random.randrange(100)] if runtime else []))
        self.store(self.ub(), self.place(self.loaded))

    def scalar_access(self):
        element, writes = self.tile("vec", "i32", (1, 1), ("row_major", "none_box"), 0), self.chance(0.5)
        command = c.ScalarAccess(ORIGIN, gm=self.gm(element, writes))
        self.issue(command, self.place(self.stored + self.loaded), *([self.random.randrange(1000)] if writes else []))

    def inspect(self):
        wide = self.tile("mat", "i16", (32, 32), NZ, self.random.choice([0, 512, 4096]))
        tile = self.random.choice([self.l1(self.window()), self.l1((0, 0, 64, 64)), self.acc(), self.ub(), wide])
        self.issue(c.Inspect(ORIGIN, Pipe.S, (self.local(tile),), hook=lambda values, show: show(values)))


class Listener:
    has_twin = True

    def __init__(self, heard):
        self.heard = heard

    def refused(self, command, access, address):
        self.heard.append(("refused", command, address))

    def storing(self, command, address, old, new):
        if command.gm[0].pattern.shape != (SIDE, SIDE):  # a cube core has no twin to tell of its stores
            self.heard.append(("storing", command, old.tobytes(), new.tobytes()))


def run(stream, engine_type, fill):
    """All that can be seen of a run: each value that was read or heard, and the arguments at the end."""
    data = np.random.default_rng(0).integers(0, 256, (BUFFERS, ROWS * PITCH), np.uint8)
    arrays = [*data[:-1], data.reshape(-1)[(BUFFERS - 2) * ROWS * PITCH + 16 * PITCH :][: ROWS * PITCH]]
    memory, seen = GlobalMemory(0, fill), []
    bases = [memory.attach(array, "") for array in arrays]
    engines, calls = [engine_type(stream.storage) for _ in range(2)], {}
    for engine in engines:
        engine.begin(memory, Listener(seen))
    for core, command, place, scalars in stream.steps:
        if command is None:
            engines[core].end()
            engines[core].begin(memory, Listener(seen))
            continue
        operands = [bases[place[0]] + place[1], *scalars] if place else scalars
        if isinstance(command, c.Inspect):
            operands = [lambda values: seen.append(values.tobytes())]
        result = calls.setdefault((core, command), engines[core].bind(command))(*operands)
        if isinstance(command, c.ScalarAccess) and not scalars:
            seen.append(result)
    memory.pending.materialize()
    return seen, data.tobytes()
