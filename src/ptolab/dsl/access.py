"""`pto.load` and `pto.store`: of a whole tile, or of one element."""

from __future__ import annotations

from typing import overload

from ptolab.dsl.places import misuse
from ptolab.dsl.pointers import Pointer
from ptolab.dsl.scalars import Index, Number, Scalar, as_value
from ptolab.dsl.tensors import Tensor, load_tile, store_any
from ptolab.dsl.tiles import Tile
from ptolab.dsl.trace import current
from ptolab.ir import Inst

_WRITES = {"pto.tgetval": ("pto.tsetval", "src", "dst"), "pto.load": ("pto.store", "ptr", "ptr")}


def _subscript(element: Scalar) -> list[Inst]:
    """The instructions of the `tile[row, column]` that was just evaluated. In PTODSL that is a place, not a value."""
    insts = current().scopes[-1].block.insts
    made = insts[-1:] if element.value.type == element.element else insts[-2:]
    if not made or element.value.maker is not made[-1] or made[0].name not in _WRITES:
        raise misuse(
            "a subscript gives a number, not a place; write `x = tile[row, column]` or `tile[row, column] = x`"
        )
    return made


@overload
def load(source: Tensor, *, memory_space: str = ...) -> Tile: ...
@overload
def load(source: Pointer | Scalar, offset: Index = ...) -> Scalar: ...
def load(source: Tensor | Pointer | Scalar, offset: Index = 0, *, memory_space: str = "ub") -> Tile | Scalar:
    """From a tensor, a new tile that holds it. From a pointer, the element at `offset`."""
    if isinstance(source, Scalar):
        _subscript(source)
        return source
    return source[offset] if isinstance(source, Pointer) else load_tile(source, memory_space=memory_space)


def store(value: Tile | Number, dest: Tensor | Pointer | Scalar, offset: Index = 0) -> None:
    """Stores a tile to a tensor, or a number to `tile[row, column]` or to the element at `offset` from a pointer."""
    if isinstance(dest, Pointer):
        dest[offset] = value  # type: ignore[assignment]
    elif isinstance(dest, Scalar):
        trace, made = current(), _subscript(dest)
        if dest.value not in trace.unnamed:
            raise misuse("to store one element, write `tile[row, column] = value`")
        del trace.scopes[-1].block.insts[-len(made) :]
        name, old, new = _WRITES[made[0].name]
        trace.emit(name, {new: made[0][old], "offset": made[0]["offset"], "value": as_value(value, dest.element)})
    else:
        store_any(value, dest)  # type: ignore[arg-type]
