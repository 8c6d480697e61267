"""Random programs on several pipes and cores: the checker must agree with an enumeration of their schedules."""

import random
from collections import Counter

import numpy as np
import pytest
from checks.schedules import Machine, Op
from kernel_text import FFTS

import ptolab

ROWS, COLS = 2, 8  # of a tile; the matrix in global memory is 4 x 24
TILE = f"!pto.tile_buf<vec, {ROWS}x{COLS}xf32>"
PART = f"!pto.partition_tensor_view<{ROWS}x{COLS}xf32>"
WORD = "!pto.partition_tensor_view<1x1xi32>"
ADDRESSES = (0, 32, 128)  # the first two tiles overlap
CORNERS = ((0, 0), (0, 8), (1, 4), (2, 0), (0, 16))
PIPES = ("S", "V", "MTE2", "MTE3")


class Program:
    """Grows op by op. Each op that conflicts with an earlier one is usually, but not always rightly, put behind it."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.arch = self.random.choice(["a3", "a5"])
        self.code = [[] for _ in range(self.random.randint(1, 3))]
        self.sent = Counter()
        self.history = []
        for _ in range(self.random.randint(3, 6)):
            self.work(self.random.randrange(len(self.code)))

    def emit(self, core, text, *op, **fields):
        self.code[core].append((text, Op(*op, **fields)))

    def tile(self, core):
        address = self.random.choice(ADDRESSES)
        return f"%t{address}", frozenset((core, address + byte) for byte in range(0, ROWS * COLS * 4, 4))

    def work(self, core):
        (tile, cells), (other, other_cells) = self.tile(core), self.tile(core)
        row, col = self.random.choice(CORNERS)
        part = f"%p{row}_{col} : {PART}"
        matrix = frozenset(("gm", row + r, col + c) for r in range(ROWS) for c in range(COLS))
        first = frozenset([min(cells)])
        store = f"pto.tstore ins({tile} : {TILE}) outs({part})"
        other, other_cells = (tile, cells) if cells & other_cells else (other, other_cells)
        choices = [
            (f"pto.tload ins({part}) outs({tile} : {TILE})", "MTE2", matrix, cells, False),
            (store, "MTE3", cells, matrix, False),
            (store + " {atomicType = #pto<atomic_type atomic_add>}", "MTE3", cells, matrix, True),
            (f"pto.tabs ins({other} : {TILE}) outs({tile} : {TILE})", "V", other_cells, cells, False),
            (f"pto.tsetval ins(%c0, %half : index, f32) outs({tile} : {TILE})", "S", frozenset(), first, False),
            (
                f"%v{len(self.history)} = pto.tgetval ins({tile}, %c0 : {TILE}, index) outs : f32",
                "S",
                first,
                frozenset(),
                False,
            ),
        ]
        text, pipe, reads, writes, atomic = self.random.choices(choices, [4, 4, 2, 3, 1, 1])[0]
        op = Op("work", pipe, reads=reads, writes=writes, atomic=atomic)
        for owner, source in dict.fromkeys((c, old.pipe) for c, old in self.history[::-1] if Machine.clash(old, op)):
            if self.random.random() < 0.9:
                (self.within if owner == core else self.between)(owner, self.slip(source), core, self.slip(pipe))
        self.code[core].append((text, op))
        self.history.append((core, op))

    def slip(self, pipe):
        return pipe if self.random.random() < 0.9 else self.random.choice(PIPES)

    def barrier(self, core, pipe):
        self.emit(core, f"pto.barrier <PIPE_{pipe}>", "barrier", pipe)

    def flag(self, core, source, dest):
        key = source, dest, self.random.randrange(2)
        name = f"[<PIPE_{source}>, <PIPE_{dest}>, <EVENT_ID{key[2]}>]"
        self.emit(core, f"pto.set_flag{name}", "set", source, key)
        self.emit(core, f"pto.wait_flag{name}", "wait", dest, key)

    def within(self, core, source, _, dest):
        way = self.random.random()
        if way < 0.1:
            self.barrier(core, "ALL")
        elif way < 0.4:
            relay = self.random.choice([pipe for pipe in PIPES if pipe not in (source, dest)])
            self.flag(core, source, relay)
            self.flag(core, relay, dest)
        elif source != dest:
            self.flag(core, source, dest)
        elif source != "S":
            self.barrier(core, source)

    def between(self, sender, source, receiver, dest):
        if self.random.random() < 0.5:
            source, dest = (pipe.replace("S", "V") for pipe in (source, dest))
            for core in range(len(self.code)):
                pipes = (source if core == sender else "V"), (dest if core == receiver else "V")
                self.emit(core, f"pto.set_cross_block <PIPE_{pipes[0]}>, 1", "send", pipes[0], 1)
                held = pipes[1] if self.arch == "a5" else "S"
                self.emit(core, f"pto.wait_cross_block <PIPE_{pipes[1]}>, 1", "receive", held, 1)
            return
        if source != "S":
            self.within(sender, source, sender, "S")
        word = self.random.randrange(2)
        bystanders = [core for core in range(len(self.code)) if self.random.random() < 0.2]
        for core in [sender, *bystanders]:
            text = f"pto.comm.tnotify(%s{word}, %i1 : {WORD}, i32) {{notifyOp = #pto<notify_op atomic_add>}}"
            self.emit(core, text, "notify", "S", word)
            self.emit(core, None, "barrier", "ALL")
            self.sent[word] += 1
        need = self.sent[word] - (self.random.random() < 0.2)
        text = f"pto.comm.twait(%s{word}, %i{need} : {WORD}, i32) {{cmp = #pto<wait_cmp ge>}}"
        self.emit(receiver, text, "poll", "S", word, need)

    def hoist_a_wait(self):
        """Issues some wait ahead of its set and of what stands before that, which may well hang."""
        code = self.random.choice(self.code)
        waits = [
            i for i, (_, op) in enumerate(code) if op.action == "wait" and i >= 2 and code[i - 2][1].action == "work"
        ]
        if waits:
            index = self.random.choice(waits)
            code.insert(index - 2, code.pop(index))

    def build(self):
        """The IR, and each core's ops with their line numbers."""
        lines = [
            "func.func @random(%m: !pto.ptr<f32>, %s: !pto.ptr<i32>)",
            "attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {",
            *(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 4, 8, 16, 24)),
            *(f"%i{n} = arith.constant {n} : i32" for n in range(max(self.sent.values(), default=0) + 2)),
            *(f"%a{n} = arith.constant {n} : i64" for n in {*ADDRESSES, 1, 2}),
            *FFTS.splitlines(),
            "%half = arith.constant 0.5 : f32",
            "%block = pto.get_block_idx",
            "%M = pto.make_tensor_view %m, shape = [%c4, %c24], strides = [%c24, %c1] : !pto.tensor_view<?x?xf32>",
            "%S = pto.make_tensor_view %s, shape = [%c2, %c16], strides = [%c16, %c1] : !pto.tensor_view<?x?xi32>",
            *(f"%t{n} = pto.alloc_tile addr = %a{n} : {TILE}" for n in ADDRESSES),
            *(
                f"%p{r}_{c} = pto.partition_view %M, offsets = [%c{r}, %c{c}], sizes = [%c2, %c8] : "
                f"!pto.tensor_view<?x?xf32> -> {PART}"
                for r, c in CORNERS
            ),
            *(
                f"%s{n} = pto.partition_view %S, offsets = [%c{n}, %c0], sizes = [%c1, %c1] : "
                f"!pto.tensor_view<?x?xi32> -> {WORD}"
                for n in range(2)
            ),
        ]
        cores = []
        for core, code in enumerate(self.code):
            lines += [f"%is{core} = arith.cmpi eq, %block, %a{core} : i64", f"scf.if %is{core} {{"]
            cores.append([])
            for text, op in code:
                lines += [text] if text else []
                cores[-1].append(op._replace(line=len(lines)))
            lines.append("}")
        return "\n".join([*lines, "return", "}"]), cores


def compare(seed):
    program = Program(seed)
    if program.random.random() < 0.3:
        program.hoist_a_wait()
    text, cores = program.build()
    in_order = ["V"] if program.arch == "a5" else []
    races, outcomes = Machine(cores, lambda core, key: range(len(cores)), in_order).explore()
    arguments = np.zeros(4 * 24, np.float32), np.zeros(32, np.int32)
    report = ptolab.load(text, arch=program.arch).check(*arguments, blocks=len(cores), strict=True, seed=seed % 3)
    found = {frozenset(at.line for at in f.locations[:2]) for f in report.findings if f.kind == "race"}
    kinds = {f.kind for f in report.findings if f.severity != "note"}
    assert kinds <= {"race", "deadlock", "uninitialized"}, f"{text}\n{report}"
    hangs = any(f.kind == "deadlock" for f in report.findings)
    assert ("hangs" if hangs else "ends") in outcomes, f"{text}\n{report}"
    if "hangs" in outcomes:
        return "hangs"
    assert found <= races and bool(found) == bool(races), f"seed {seed}: {races}\n{text}\n{report}"
    return "races" if races else "clean"


@pytest.mark.parametrize("first", [0, 100, 200])
def test_the_checker_agrees_with_every_schedule(first):
    outcomes = Counter(map(compare, range(first, first + 100)))
    assert outcomes["races"] >= 15 and outcomes["clean"] >= 15, outcomes
