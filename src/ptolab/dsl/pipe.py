"""`pto.pipe`: rings that pass tiles between a block's cube core and its vector cores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from ptolab.dsl.choices import choose
from ptolab.dsl.places import misuse
from ptolab.dsl.pointers import Pointer
from ptolab.dsl.rows import issue
from ptolab.dsl.scalars import Index, Scalar, as_value, scalar_of
from ptolab.dsl.tensors import Tensor
from ptolab.dsl.tiles import Tile
from ptolab.dsl.trace import Handle, current, describe
from ptolab.ir import Symbol, Value
from ptolab.ir import types as t
from ptolab.ops.enums import ENUMS

_MASKS = {"c2v": 1, "v2c": 2, "both": 3}


def reserve_buffer(name: str, *, size: int, location: str, auto: bool = True, base: int | None = None) -> Scalar:
    """Sets aside `size` bytes of the consumer's buffer, "vec" or "mat", for a ring's slots. Gives their address."""
    space = ENUMS["address_space"](choose(location, ("vec", "mat"), "location"))
    given = {"name": name, "size": size, "location": space, "auto": auto and base is None, "base": base}
    return scalar_of(issue("pto.reserve_buffer", given, [t.I32]).result)


def import_reserved_buffer(name: str, *, peer_func: Any) -> Scalar:
    """The address of what another kernel, given as itself or by name, has reserved."""
    given = {"name": name, "peer_func": Symbol(getattr(peer_func, "name", peer_func))}
    return scalar_of(issue("pto.import_reserved_buffer", given, [t.I32]).result)


@dataclass(frozen=True, eq=False)
class FifoHandle:
    """Each core calls its `init_` method once. The producer pushes, and the consumer pops and then frees.

    With `split` 1, each lane takes half of the rows; with 2, half of the columns.
    """

    direction: str
    id: int
    slot_size: int
    options: dict[str, int | None]
    buffers: dict[str, Any]
    slot: Tensor | None = None  # the model of a slot, where the cores pass global memory and not tiles

    @property
    def c2v(self) -> FifoHandle:
        return self._way("c2v")

    @property
    def v2c(self) -> FifoHandle:
        return self._way("v2c")

    def _way(self, direction: str) -> FifoHandle:
        if self.direction not in ("both", direction):
            raise misuse(f"this pipe is {self.direction}, so it has no {direction} side")
        return replace(self, direction=direction)

    def init_cube(self) -> None:
        self._open("aic")

    def init_simd(self) -> None:
        self._open("aiv")

    def _open(self, core: str) -> None:
        operands: dict[str, Value] = {}
        if self.slot is not None:
            operands["gm_slot_tensor"] = self.slot.whole()
        for role, given in self.buffers.items():
            if given is not None:
                memory = given.as_ptr() if isinstance(given, Tensor) else given
                operands[role] = memory.operand() if isinstance(memory, Pointer) else as_value(memory, t.I32)
        attrs = {"id": self.id, "dir_mask": _MASKS[self.direction], "slot_size": self.slot_size, **self.options}
        current().emit(f"pto.{core}_initialize_pipe", operands, {k: v for k, v in attrs.items() if v is not None})

    def _issue(self, verb: str, given: dict[str, Any], split: int, *results: t.Type) -> Sequence[Value]:
        if self.direction == "both":
            raise misuse("this pipe goes both ways; use its .c2v or its .v2c")
        producing = verb.endswith("_to")
        peer = "aiv" if (self.direction == "c2v") == producing else "aic"
        entry = given.get("entry")
        if isinstance(entry, Tensor):
            given["entry"] = Handle(entry.whole())
        return issue(f"pto.{verb}_{peer}", given | {"id": self.id, "split": split}, results, "entry").results

    def _entry(self, verb: str, split: int) -> Tensor:
        if self.slot is None:
            raise misuse("this pipe passes tiles: push one, or pop with result_type=, a tile like the one wanted")
        (value,) = self._issue(verb, {}, split, self.slot.value.type)
        return self.slot.over(value)

    def alloc(self, split: int = 0) -> Tensor:
        """The next free slot in global memory, to store into and then push."""
        return self._entry("talloc_to", split)

    def push(self, entry: Tile | Tensor, split: int = 0) -> None:
        self._issue("tpush_to", {"entry": entry}, split)

    def pop(
        self,
        split: int = 0,
        result_type: Tile | Tensor | t.Tile | None = None,
        *,
        valid_shape: Sequence[Index] | None = None,
        valid_row: Index | None = None,
        valid_col: Index | None = None,
    ) -> Any:
        """The next entry. `result_type` is a tile like the one wanted, or the result of `pto.tile_type`."""
        if result_type is None or isinstance(result_type, Tensor):
            return self._entry("tpop_from", split)
        type = result_type.type if isinstance(result_type, Tile) else result_type
        if not isinstance(type, t.Tile):
            raise misuse(f"result_type must be a tile or a pto.tile_type(...), not {describe(result_type)}")
        rows, cols = [1, *valid_shape][-2:] if valid_shape else (valid_row, valid_col)
        if (rows is None) != (cols is None):
            raise misuse("give both valid_row and valid_col, or neither")
        type = type if rows is None else replace(type, valid=(None, None))
        return Tile(self._issue("tpop_from", {"valid_row": rows, "valid_col": cols}, split, type)[0])

    def free(self, entry: Tile | Tensor | None = None, split: int = 0) -> None:
        """Gives the oldest popped slot back to the producer."""
        self._issue("tfree_from", {"entry": entry}, split)


class _OneWay:
    def __init__(self, direction: str) -> None:
        self._direction = direction

    def __call__(
        self,
        *,
        slot_size: int | None = None,
        consumer_buf: Index | None = None,
        gm_slot_buffer: Pointer | Tensor | None = None,
        gm_slot_tensor: Tensor | None = None,
        id: int = 0,
        slot_num: int | None = None,
        local_slot_num: int | None = None,
        nosplit: bool | None = None,
    ) -> FifoHandle:
        """A ring of tiles, which land at `consumer_buf`; on A2/A3 they pass through `gm_slot_buffer`.

        Or a ring of slots in global memory, each shaped like `gm_slot_tensor`.
        """
        if (consumer_buf is None) == (gm_slot_tensor is None):
            raise misuse("a pipe takes either consumer_buf, from pto.reserve_buffer(...), or gm_slot_tensor")
        if slot_size is None:
            if gm_slot_tensor is None or not nosplit:
                raise misuse("a pipe needs slot_size, the bytes of one entry")
            slot_size = prod(gm_slot_tensor.shape) * gm_slot_tensor.dtype.element.size
        options = {"slot_num": slot_num, "local_slot_num": local_slot_num, "nosplit": nosplit}
        buffers = {"gm_slot_buffer": gm_slot_buffer, f"{self._direction}_consumer_buf": consumer_buf}
        return FifoHandle(self._direction, id, int(slot_size), options, buffers, gm_slot_tensor)


c2v = _OneWay("c2v")  # from the cube core to the vector cores
v2c = _OneWay("v2c")


def bidirectional(
    *,
    slot_size: int,
    c2v_consumer_buf: Index,
    v2c_consumer_buf: Index,
    gm_slot_buffer: Pointer | Tensor | None = None,
    id: int = 0,
    slot_num: int | None = None,
    local_slot_num: int | None = None,
    nosplit: bool | None = None,
) -> FifoHandle:
    """A ring each way: use its `c2v` and its `v2c`."""
    options = {"slot_num": slot_num, "local_slot_num": local_slot_num, "nosplit": nosplit}
    buffers = {"gm_slot_buffer": gm_slot_buffer, "c2v_consumer_buf": c2v_consumer_buf}
    return FifoHandle("both", id, slot_size, options, buffers | {"v2c_consumer_buf": v2c_consumer_buf})
