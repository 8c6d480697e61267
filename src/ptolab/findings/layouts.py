"""Data that one op lays out in one way and another op reads in another."""

from __future__ import annotations

from ptolab.findings.problem import Problem


class PitchMismatch(Problem):
    """`accesses` holds a read of a tile of boxes, and the write that it gets its data from."""

    by_rows: bool  # the boxes are stored by rows, so a pitch counts columns
    read_pitch: int
    write_pitch: int
    moved_out: bool  # the reader is a move, which may ignore `compact`


class PopPitchMismatch(Problem):
    """`accesses` holds the write of a pop's tile, and the read of the push's."""

    pop_pitch: int  # bytes from one row of the slot to the next
    push_pitch: int


class PopRowsOverlap(Problem):
    """Lane 1's half of a tile that is split by rows starts inside lane 0's. `accesses` are as above."""

    start: int  # the row of the slot at which lane 1 starts
    above: int  # the rows that lane 0 takes


class PoppedTileOverwritten(Problem):
    """`accesses` holds a read of a popped tile, and the later pop that has taken its slot."""


class InvariantOverwritten(Problem):
    """`accesses` holds a read of a tile that was loaded before a loop, and the loop's write of another tile over it."""
