"""Writes ops.md from the op table: python docs/make_ops.py"""

import textwrap
from collections import defaultdict
from pathlib import Path

from ptolab import ops
from ptolab.ir.control import CONTROL
from ptolab.ops import Effect, micro

PAGE = Path(__file__).with_name("ops.md")
INTRO = """# Ops

This page lists every op that ptolab knows. `python docs/make_ops.py` writes it from the op table. ptolab parses, runs
and compiles all of these ops, except that [micro-ops](#micro-ops) have no C++ form. Any other op can be loaded only in
MLIR's generic syntax, and makes a run incomplete if it is reached.

The tables show which operands an op reads and writes, which is what the race checker and sync insertion go by. Scratch
tiles count as written. `?` marks an optional operand, and `*` a list. Ops that list no such operand are named
below their table. For the meaning of an op, see pto-isa's manual (`docs/isa`), and
[machine.md](machine.md) for its quirks.
"""
TITLES = {
    "move": "Loads, stores and moves",
    "matmul": "Matrix products",
    "conv": "Convolution",
    "elementwise": "Element by element",
    "broadcast": "Broadcasts and fills",
    "reduce": "Reductions",
    "rearrange": "Transposes, gathers and sorts",
    "convert": "Conversions",
    "fifo": "Pipes between cube and vector cores",
    "comm": "Communication",
    "urma": "Scattered transfers on A5",
    "l2_cache": "The L2 cache",
    "dump": "Dumps",
    "sync": "Synchronization",
    "descriptors": "Pointers, views and tiles",
    "scalar": "Scalars",
}

MICRO_TITLES = {"vector": "VPTO's vector ops", "dma": "Copies", "cube": "The cube", "vmi": "VMI", "simt": "SIMT"}


def quoted(names):
    return ", ".join(f"`{name.removeprefix('pto.')}`" for name in names)


def columns(op):
    def roles(test):
        return ", ".join(o.role + o.arity.strip("1") for o in op.operands if test(o.effect))

    reads, writes = roles(lambda effect: effect.reads), roles(lambda effect: effect.writes)
    return reads, writes, roles(lambda effect: effect is Effect.NONE), ", ".join(op.attrs)


def family(rows):
    groups, plain = defaultdict(list), []
    for op in rows:
        (groups[columns(op)] if any(columns(op)[:2]) else plain).append(op.name)
    lines = ["| Ops | Read | Write | Also take | Attributes |", "|---|---|---|---|---|"] if groups else []
    lines += [f"| {quoted(names)} | {' | '.join(cells)} |" for cells, names in groups.items()]
    return "\n\n".join(filter(None, ["\n".join(lines), textwrap.fill(quoted(plain), 120)]))


def micro_ops():
    parts, assumed = ["## Micro-ops", "See [micro-ops.md](micro-ops.md)."], defaultdict(list)
    for name, title in MICRO_TITLES.items():
        names = [op.name for op in getattr(micro, name).ROWS if op.action != "unmodelled"]
        parts.append(textwrap.fill(f"**{title}:** {quoted(names)}", 120))
    unmodelled = [op.name for op in micro.ROWS if op.action == "unmodelled"]
    parts.append(textwrap.fill(f"**Not modelled**, so a run that reaches one is incomplete: {quoted(unmodelled)}", 120))
    for op in micro.ROWS:
        if op.manual:
            assumed[op.manual].append(op.name)
    rows = [f"| {quoted(names)} | {words} |" for words, names in assumed.items()]
    table = ["| Ops | What ptolab assumes, from the manual alone |", "|---|---|", *rows]
    return "\n\n".join([*parts, "\n".join(table)]) + "\n"


def page():
    sections = [f"## {title}\n\n{family(getattr(ops, name).ROWS)}\n" for name, title in TITLES.items()]
    return "\n".join([INTRO, *sections, f"## Structure\n\n{textwrap.fill(quoted(CONTROL), 120)}\n", micro_ops()])


if __name__ == "__main__":
    PAGE.write_text(page())
