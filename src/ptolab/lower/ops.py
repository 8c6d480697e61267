"""The ops that exist only in lowered IR. No user's file can hold them."""

from __future__ import annotations

from ptolab.ops import OPS
from ptolab.ops.conv import UNROLLED
from ptolab.ops.definition import VIEW, Attr, Op, always, integer, reads, scratch, takes, tile_op, updates, writes
from ptolab.ops.transfer_limits import STAGED
from ptolab.target import Pipe
from ptolab.traits import Dataflow

_ROWS = (
    Op("ptolab.exit", (), ""),  # returns from the function at once
    Op("ptolab.require_residency", (), ""),  # all the blocks of the launch must be running at the same time
    Op("ptolab.get_cores_per_block", (), "", action="launch_value", compute="cores_per_block", results=1),
    Op(
        "ptolab.fetch_add",
        [updates("signal", kinds=VIEW), integer("value")],
        "$signal, $value : types",
        action="notify",
        attrs=[Attr("notifyOp", "atomic_add")],
        results=1,
    ),
    # `timg2col`, with the registers and the config that it reads as operands.
    tile_op(
        "ptolab.img2col",
        "conv.img2col",
        [UNROLLED, reads("src"), *map(takes, ("start*", "fmatrix*", "pad_value", "window*", "channels"))],
        "$dst, $src start($start) fmatrix($fmatrix) pad($pad_value) window($window) channels($channels)",
        pipe=always(Pipe.MTE1),
    ),
    # From here on, the consumer's pipes see the data that the producer wrote into a slot of a local ring.
    Op("ptolab.slot_arrival", [writes()], "@pipe $dst : types", attrs=[Attr("pipe")]),
    # The scalar unit's part in a gather by rows, which it issues one row at a time.
    Op("ptolab.read_indices", [reads("idx")._replace(dataflow=Dataflow.ANY)], "$idx : types", pipe=always(Pipe.S)),
    # The part of a copy through UB that one pipe does. With `in_bytes`, the staging tile's shape plays no part.
    Op(
        "ptolab.stage",
        [reads("src*", kinds=VIEW), writes("dst*", kinds=VIEW), scratch("staging*")],
        "@pipe from($src) to($dst) through($staging)",
        attrs=[Attr("pipe"), Attr("route", "broadcast"), Attr("atomic", False), Attr("in_bytes", False)],
        limits=STAGED,
    ),
)

ALL_OPS: dict[str, Op] = OPS | {op.name: op for op in _ROWS}
