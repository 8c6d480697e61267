"""Random programs for a cube core and its lanes, with events and a fifo, against an enumeration of their schedules.

The events and the fifo's credits are written out here from their specification, and owe nothing to ptolab's lowering.
"""

import random
from collections import Counter

import numpy as np
import pytest
from checks.schedules import Machine, Op
from kernel_text import FFTS, cube_tile, outcome

CUBE, LANES = 0, (1, 2)
PIPES = {CUBE: ("MTE2", "MTE1", "M", "FIX"), 1: ("MTE2", "V", "MTE3"), 2: ("MTE2", "V", "MTE3")}
SIGNALLING = {CUBE: ("MTE2", "MTE1", "FIX"), 1: PIPES[1], 2: PIPES[2]}
TYPES = {space: cube_tile(space, 16, 16, "f32") for space in ("mat", "left", "right", "acc")}
HALF = "!pto.tile_buf<vec, 8x16xf32>"
SQUARES = 2  # of 16 x 16 elements in global memory; each lane stores only to its own half of one
PRELUDE = """%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%c8 = arith.constant 8 : index
%c16 = arith.constant 16 : index
%c24 = arith.constant 24 : index
%c32 = arith.constant 32 : index
%none = arith.constant 0 : i32
%M = pto.make_tensor_view %m, shape = [%c32, %c16], strides = [%c16, %c1] : !pto.tensor_view<?x?xf32>"""
PARAMETERS = "%m: !pto.ptr<f32>, %ring: !pto.ptr<f32>"


def cells(*names):
    return frozenset(names)


def square(number):
    return f"%square{number} : !pto.partition_tensor_view<16x16xf32>", cells(("gm", 2 * number), ("gm", 2 * number + 1))


def half(number):
    return f"%half{number} : !pto.partition_tensor_view<8x16xf32>", cells(("gm", number))


class Cluster:
    """Grows op by op. Each op that conflicts with an earlier one is usually, but not always rightly, put behind it."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.arch = self.random.choice(["a3", "a5"])
        self.slots = self.random.choice([0, 0, 1, 2, 4])  # 0 for no fifo
        self.period = self.slots if self.slots <= 2 else self.slots // 2
        self.code = {core: [] for core in PIPES}
        self.history = []
        self.pushes = self.credits_taken = 0
        if self.slots:
            for _ in range(self.random.randint(1, min(self.slots + 2, 3))):
                self.hand_over()
            for _ in range(self.pushes // self.period - self.credits_taken):
                self.await_room()
        else:
            for _ in range(self.random.randint(3, 6)):
                self.cube_work() if self.chance(0.6) else self.lane_work(self.random.choice(LANES))

    def chance(self, probability):
        return self.random.random() < probability

    def emit(self, core, text, *op):
        self.code[core].append((text, Op(*op)))

    def held(self, pipe):
        """Before A5, a wait for another core holds the whole core."""
        return pipe if self.arch == "a5" else "S"

    def slip(self, core, pipe, pipes=PIPES):
        return pipe if pipe in pipes[core] and self.chance(0.93) else self.random.choice(pipes[core])

    # Work

    def order(self, core, op):
        earlier = [(owner, old) for owner, old in self.history[::-1] if Machine.clash(old, op)]
        for owner, source in dict.fromkeys((owner, old.pipe) for owner, old in earlier):
            if owner == core and self.chance(0.95):
                self.within(core, self.slip(core, source), self.slip(core, op.pipe))
            elif owner != core and not self.slots and self.chance(0.95):
                self.between(owner, self.slip(owner, source, SIGNALLING), core, self.slip(core, op.pipe, SIGNALLING))
        self.history.append((core, op))

    def work(self, core, text, pipe, reads, writes):
        op = Op("work", pipe, reads=reads, writes=writes)
        self.order(core, op)
        self.code[core].append((text, op))

    def matmul(self):
        text = f"pto.tmatmul ins(%left, %right : {TYPES['left']}, {TYPES['right']}) outs(%acc : {TYPES['acc']})"
        self.work(CUBE, text, "M", cells("left", "right"), cells("acc"))

    def cube_work(self):
        (view, memory), factor = square(self.random.randrange(SQUARES)), self.random.choice(["left", "right"])
        match self.random.choice(["load", "move", "matmul", "store", "store"]):
            case "load":
                self.work(CUBE, f"pto.tload ins({view}) outs(%mat : {TYPES['mat']})", "MTE2", memory, cells("mat"))
            case "move":
                text = f"pto.tmov ins(%mat : {TYPES['mat']}) outs(%{factor} : {TYPES[factor]})"
                self.work(CUBE, text, "MTE1", cells("mat"), cells(factor))
            case "matmul":
                self.matmul()
            case "store":
                self.work(CUBE, f"pto.tstore ins(%acc : {TYPES['acc']}) outs({view})", "FIX", cells("acc"), memory)

    def lane_work(self, lane):
        if self.chance(0.5):
            view, memory = half(self.random.randrange(2 * SQUARES))
            self.work(lane, f"pto.tload ins({view}) outs(%own : {HALF})", "MTE2", memory, cells((lane, "own")))
        else:
            self.store_half(lane, "%own", cells((lane, "own")))

    def store_half(self, lane, tile, tile_cells):
        view, memory = half(2 * self.random.randrange(SQUARES) + lane - 1)
        self.work(lane, f"pto.tstore ins({tile} : {HALF}) outs({view})", "MTE3", tile_cells, memory)

    # Sync

    def within(self, core, source, dest):
        if source == dest:
            self.emit(core, f"pto.barrier <PIPE_{source}>", "barrier", source)
            return
        name = f"[<PIPE_{source}>, <PIPE_{dest}>, <EVENT_ID1>]"
        self.emit(core, f"pto.set_flag{name}", "set", source, (source, dest))
        self.emit(core, f"pto.wait_flag{name}", "wait", dest, (source, dest))

    def between(self, sender, source, receiver, dest):
        """An event's key starts with the cores whose sends make one credit."""
        if CUBE not in (sender, receiver):
            senders, receivers, names, id = LANES, LANES, ("sync.set", "sync.wait"), "5 {ffts_mode = 1 : i32}"
        elif self.arch == "a5" and self.chance(0.5):
            lane = sender or receiver
            key = ((sender,), receiver)
            for core, verb, action, pipe in ((sender, "set", "send", source), (receiver, "wait", "receive", dest)):
                id = 7 + (16 if core == CUBE and lane == 2 else 0)
                self.emit(core, f"pto.{verb}_intra_block <PIPE_{pipe}>, {id}", action, pipe, key)
            return
        else:
            senders, receivers = ((CUBE,), LANES) if sender == CUBE else (LANES, (CUBE,))
            names, id = ("sync.set", "sync.wait"), "6"
        for core in senders:
            pipe = source if core == sender else "V"
            self.emit(core, f"pto.{names[0]} <PIPE_{pipe}>, {id}", "send", pipe, (senders, id))
        for core in receivers:
            pipe = dest if core == receiver else "V"
            self.emit(core, f"pto.{names[1]} <PIPE_{pipe}>, {id}", "receive", self.held(pipe), (senders, id))

    # The fifo. Before A5 its ring lies in global memory, and on A5 in each lane's UB.

    def await_room(self):
        self.emit(CUBE, None, "receive", self.held("FIX"), (LANES, "room"))
        self.credits_taken += 1

    def hand_over(self):
        number, slot = self.pushes, self.pushes % self.slots
        if self.chance(0.4):
            self.matmul()
        ring = {lane: (lane, "slot", slot) if self.arch == "a5" else ("ring", slot, lane) for lane in LANES}
        push = Op("work", "FIX", reads=cells("acc"), writes=cells(*ring.values()))
        self.order(CUBE, push)
        self.code[CUBE].append((f"pto.tpush_to_aiv(%acc : {TYPES['acc']}) {{split = 1}}", None))
        if number >= self.slots and number % self.period == 0:
            self.await_room()
        self.code[CUBE].append((None, push))
        self.emit(CUBE, None, "send", "FIX", ((CUBE,), "data"))
        self.pushes += 1
        for lane in LANES:
            self.consume(lane, f"%popped{number}", cells(ring[lane]), cells((lane, "slot", slot)))

    def consume(self, lane, tile, ring, local):
        ends_batch, room = self.pushes % self.period == 0, (LANES, "room")
        load = Op("work", "MTE2", reads=ring, writes=local)
        if self.arch == "a3":
            self.order(lane, load)
        self.emit(
            lane, f"{tile} = pto.tpop_from_aic {{split = 1}} -> {HALF}", "receive", self.held("V"), ((CUBE,), "data")
        )
        if self.arch == "a3":
            self.code[lane].append((None, load))
            if ends_batch:
                self.emit(lane, None, "send", "MTE2", room)
        stores, frees_early = self.chance(0.5), self.chance(0.07)

        def free():
            if self.arch == "a5" and stores and self.chance(0.93):
                self.within(lane, "MTE3", "V")
            self.code[lane].append(("pto.tfree_from_aic {split = 1}", None))
            if self.arch == "a5" and ends_batch:
                self.emit(lane, None, "send", "V", room)

        if frees_early:
            free()
        if not stores:
            self.work(lane, f"pto.tabs ins({tile} : {HALF}) outs(%own : {HALF})", "V", local, cells((lane, "own")))
        else:
            if self.arch == "a5" and self.chance(0.93):
                self.within(lane, "V", "MTE3")
            self.store_half(lane, tile, local)
        if not frees_early:
            free()

    # The text

    def opening(self, side):
        if not self.slots:
            return []
        buffer = 'pto.import_reserved_buffer {name = "slots", peer_func = @vector}'
        if side == "aiv":
            buffer = 'pto.reserve_buffer {name = "slots", size = 4096, location = <vec>, auto = false, base = 4096}'
        return [
            f"%slots = {buffer} -> i32",
            f"pto.{side}_initialize_pipe {{dir_mask = 1, slot_size = 1024, slot_num = {self.slots}}} (gm_slot_buffer ="
            " %ring : !pto.ptr<f32>, c2v_consumer_buf = %slots : i32, v2c_consumer_buf = %none : i32)",
        ]

    def build(self):
        """The IR, and each core's ops with their line numbers."""
        lines, cores = [], []

        def begin(kind, tiles, name, rows):
            lines.append(
                f"func.func @{kind}({PARAMETERS}) attributes {{pto.kernel_kind = #pto.kernel_kind<{kind}>}} {{"
            )
            lines.extend([*PRELUDE.split("\n"), *FFTS.splitlines(), "%at0 = arith.constant 0 : i64"])
            lines.extend(f"%{tile} = pto.alloc_tile addr = %at0 : {type}" for tile, type in tiles.items())
            for number in range(16 * SQUARES // rows):
                window = f"offsets = [%c{number * rows}, %c0], sizes = [%c{rows}, %c16]"
                lines.append(f"%{name}{number} = pto.partition_view %M, {window} : !pto.tensor_view<?x?xf32>")

        def body(core):
            cores.append([])
            for text, op in self.code[core]:
                lines.extend([text] if text else [])
                cores[-1].extend([op._replace(line=len(lines))] if op else [])

        begin("cube", TYPES, "square", 16)
        lines += self.opening("aic")
        body(CUBE)
        lines += ["return", "}"]
        begin("vector", {"own": HALF}, "half", 8)
        lines += [*self.opening("aiv"), "%lane = pto.get_subblock_idx", "%first = arith.cmpi eq, %lane, %at0 : i64"]
        for lane, header in zip(LANES, ("scf.if %first {", "} else {"), strict=True):
            lines.append(header)
            body(lane)
        return "\n".join([*lines, "}", "return", "}"]), cores


def compare(seed):
    cluster = Cluster(seed)
    text, cores = cluster.build()
    lines = text.split("\n")

    def named(pair):
        """On A5 a pop moves nothing, and a race with the push's write may be shown at either."""
        return frozenset("fifo" if "tpush" in lines[line - 1] or "tpop" in lines[line - 1] else line for line in pair)

    races, outcomes = Machine(cores, lambda core, key: key[0], ["V"] if cluster.arch == "a5" else []).explore()
    assert outcomes == {"ends"}, text
    arguments = np.zeros(16 * 16 * SQUARES, np.float32), np.zeros(1024, np.float32)
    report = outcome(text, *arguments, arch=cluster.arch, check=True, strict=True, seed=seed % 3)
    assert {f.kind for f in report.findings} <= {"race", "uninitialized"}, f"seed {seed}\n{text}\n{report}"
    found = {named(at.line for at in f.locations[:2]) for f in report.findings if f.kind == "race"}
    agree = bool(found) == bool(races) and found <= set(map(named, races))
    assert agree, f"seed {seed}: {races}\n{text}\n{report}"
    return "fifo" if cluster.slots else "events", "races" if races else "clean"


@pytest.mark.parametrize("first", [0, 40])
def test_the_checker_agrees_with_every_schedule(first):
    outcomes = Counter(map(compare, range(first, first + 40)))
    assert len(outcomes) == 4 and min(outcomes.values()) >= 2, outcomes
