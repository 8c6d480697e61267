"""Writes the stubs from which editors complete `pto.tile` and `pto.comm`: `python -m ptolab.dsl.stubs`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ptolab.dsl import table
from ptolab.ops import Op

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


if __name__ == "__main__":
    for path, text in stubs().items():
        path.write_text(text, encoding="utf-8", newline="\n")
