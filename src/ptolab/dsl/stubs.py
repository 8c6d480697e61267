"""Writes the stubs from which editors complete `pto.tile` and `pto.comm`: `python -m ptolab.dsl.stubs`.

It also prints the table of limits that `docs/dsl.md` holds.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ptolab.dsl import sync, table
from ptolab.ops import Op
from ptolab.ops.sync import LIMITS

_HEAD = """\
# Generated from the op table by `python -m ptolab.dsl.stubs`.
# fmt: off
# ruff: noqa

from collections.abc import Sequence

from ptolab.dsl.choices import Choice
from ptolab.dsl.pointers import Pointer
from ptolab.dsl.scalars import DType, Number, Scalar
from ptolab.dsl.tensors import Tensor, load_tile, store_tile
from ptolab.dsl.tiles import Tile
from ptolab.dsl.trace import Handle, Traced
"""
_NOT_FROM_THE_TABLE = '''
load = load_tile
store = store_tile

def reshape(src: Tile, *, shape: Sequence[int], dtype: DType | None = None, blayout: str | None = None) -> Tile:
    """`pto.treshape`: the same bytes with another shape."""
'''


def _functions(ops: Mapping[str, Op]) -> str:
    return "".join(f"\n{table.definition(name, op)}" for name, op in sorted(ops.items()))


def stubs() -> dict[Path, str]:
    here = Path(__file__).parent
    return {
        here / "tile.pyi": _HEAD + _NOT_FROM_THE_TABLE + _functions(table.tile_ops()),
        here / "comm.pyi": _HEAD + _functions(table.comm_ops()),
    }


def limits_table() -> str:
    """The manual's table of the pipes and ids that each sync function may name."""
    rows = ["| Functions | A2/A3 ids | A2/A3 pipes | A5 ids | A5 pipes |", "|---|---|---|---|---|"]
    for names, *by_target in LIMITS:
        functions = (name.replace(".", "_") for name in names)
        cells = [", ".join(f"`{name}`" for name in functions if hasattr(sync, name))]
        for ids, pipes in by_target:
            cells += [f"0-{ids[-1]}", ", ".join(pipe.name for pipe in pipes)]
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)


if __name__ == "__main__":
    for path, text in stubs().items():
        path.write_text(text, encoding="utf-8", newline="\n")
    print(limits_table())
