"""The ops that only the C++ front end writes, for what C++ can say and the dialect cannot. No file may hold them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ptolab.ops.definition import HANDLE, POINTER, VIEW, Attr, Op, takes
from ptolab.traits import Trait

# The variables that clang left in memory form a frame, of which each core has its own. They lie at negative addresses,
# where no buffer does, and so far apart that an index out of range reaches no neighbour.
VARIABLE_BITS = 36
MAX_VARIABLE_BYTES = 1 << 20
_FIRST_VARIABLE = -(1 << 62)


def variable_address(number: int) -> int:
    return _FIRST_VARIABLE + (number << VARIABLE_BITS)


def nearest_variable(address: int) -> int:
    return (address - _FIRST_VARIABLE + (1 << VARIABLE_BITS - 1)) >> VARIABLE_BITS


# On a function lifted from simpler's `kernel_entry`: the `DescriptorField` that each of its last parameters holds.
DESCRIPTOR_FIELDS = "ptolab.descriptor_fields"


class DescriptorField(NamedTuple):
    tensor: int
    field: str  # "shapes", "strides", "ndims" or "size"
    axis: int = 0

    def __str__(self) -> str:
        return f"{self.field}[{self.axis}]" if self.field in ("shapes", "strides") else self.field

    def of(self, shape: Sequence[int], strides: Sequence[int], size: int) -> int:
        """Strides count elements, and the size bytes."""
        numbers = {"shapes": shape, "strides": strides, "ndims": [len(shape)], "size": [size]}[self.field]
        return numbers[self.axis] if self.axis < len(numbers) else 0


_IN_FRAME = (takes("frame", HANDLE), takes("ptr", POINTER))

ROWS = (
    # Stops the core with a finding. A `{}` in the message stands for the operand.
    Op("ptolab.halt", [takes("value?")], "[?$value : types?]", attrs=[Attr("kind"), Attr("message")]),
    Op("ptolab.handle", (), "", action="handle", results=1),  # a session or an event, which holds nothing here
    # Each of the variables has a name and a size, and may have its first bytes as hexadecimal `data`.
    Op("ptolab.frame", (), "", attrs=[Attr("variables")], results=1),
    Op("ptolab.frame_load", _IN_FRAME, "$frame, $ptr : types -> results", results=1),
    Op("ptolab.frame_store", [*_IN_FRAME, takes("value")], "$frame, $ptr, $value : types", traits=Trait.STATEFUL),
    Op("ptolab.view_addr", [takes("src", VIEW)], "$src : types -> results", action="castptr", results=1),
    Op("ptolab.printf", [takes("values*")], "($values)", attrs=[Attr("format")]),
    # From an orchestration, to the runtime. The values may be addresses in the frame.
    Op(
        "ptolab.ask_runtime",
        [takes("frame", HANDLE), takes("values*")],
        "$frame ($values)",
        attrs=[Attr("name")],
        results=1,
        traits=Trait.STATEFUL,
    ),
    # The destructor of a TPipe.
    Op("ptolab.close_fifo", [takes("fifo", HANDLE)], "$fifo : types", action="close_fifo", traits=Trait.STATEFUL),
)
