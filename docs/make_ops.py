"""Writes ops.md from the op table: python docs/make_ops.py"""

import textwrap
from collections import defaultdict
from pathlib import Path

from ptolab import ops
from ptolab.ir.control import CONTROL
from ptolab.ops import Effect

PAGE = Path(__file__).with_name("ops.md")
INTRO = """# Ops

Written by `python docs/make_ops.py` from the op table. Every op here is parsed, run and compiled. Any other op,
such as a micro-op, loads and prints unchanged, and makes a run incomplete if it is reached.

`?` marks an optional operand and `*` a list. The operands that an op reads and writes are those that the race checker
and the sync inserter see; scratch tiles count as written. The meaning of each op is in pto-isa's manual (`docs/isa`).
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
    lines = ["| Ops | Read | Write | Also take | Attributes |", "|---|---|---|---|---|"] * bool(groups)
    lines += [f"| {quoted(names)} | {' | '.join(cells)} |" for cells, names in groups.items()]
    return "\n\n".join(filter(None, ["\n".join(lines), textwrap.fill(quoted(plain), 120)]))


def page():
    sections = [f"## {title}\n\n{family(getattr(ops, name).ROWS)}\n" for name, title in TITLES.items()]
    return "\n".join([INTRO, *sections, f"## Structure\n\n{textwrap.fill(quoted(CONTROL), 120)}\n"])


if __name__ == "__main__":
    PAGE.write_text(page())
