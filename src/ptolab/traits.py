"""Properties that an op declares on its row, so that no pass or check needs a list of op names."""

from __future__ import annotations

from enum import Enum, Flag, auto


class Trait(Flag):
    NONE = 0
    PLAIN_LOAD = auto()  # ptoas puts no barrier between two of these, even where they fill the same bytes
    POLLS = auto()  # reads global memory, so a loop around it may be waiting for another core
    IDEMPOTENT = auto()  # doing it again, while nothing else has changed, changes nothing
    STATEFUL = auto()  # has no pipe of its own, yet doing it again changes something
    SYNCHRONIZES = auto()  # orders other work, and has no pipe of its own
    FENCE = auto()  # makes earlier writes visible to other devices
    SYNCALL = auto()  # a barrier among the cores of a launch
    PUSH = auto()  # hands a fifo's slot to its consumer
    POP = auto()  # takes a fifo's next slot from its producer
    FREE = auto()  # hands a fifo's slot back to its producer
    REMOTE = auto()  # may reach the memory of another device
    CONV_TILES = auto()  # takes or gives a `!pto.conv_tile_buf` as well as other tiles
    MICRO = auto()  # is below the level of tiles
    ON_CUBE = auto()  # only a cube core has it, though no tile among its operands says so
    ON_VECTOR = auto()  # likewise for a vector core
    UNCACHED = auto()  # the scalar unit makes this access past its cache
    POINT_TO_POINT = auto()  # copies one view of global memory to one other


class Dataflow(Enum):
    """Which elements of an op's result one element of an input can reach."""

    ELEMENT = auto()  # the one in the same place; an input of one row or one column is repeated along the result
    PRODUCT = auto()  # the same, but among integers the other operand can cancel it, as a factor of zero does
    ROW = auto()  # any in the same row
    COLUMN = auto()  # any in the same column
    TRANSPOSE = auto()  # the one in the mirrored place
    OVERLAY = auto()  # the one in the same place, of a result that may be larger than the input
    PACK = auto()  # the bit in the same place of a mask, which has eight to a byte
    ROUTE = auto()  # those to which it is moved unchanged; the values of any MASK, INDEX or TARGET operand decide
    MASK = auto()  # of an operand: each of its bits chooses the source of the element in the same place
    INDEX = auto()  # of an operand: each of its elements says where the one in the same place comes from
    TARGET = auto()  # of an operand: each of its elements says where one of the source goes
    ANY = auto()  # not known
