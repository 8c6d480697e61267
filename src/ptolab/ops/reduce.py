"""Vector ops that reduce each row, or each column, to one value."""

from __future__ import annotations

from ptolab.ops.row import Attr, reads, scratch, tile_op, writes

ROWS = (
    *(
        tile_op(f"trow{name}", f"row{name}", [reads("src"), scratch(), writes()])
        for name in ("sum", "max", "min", "prod")
    ),
    *(tile_op(f"tcol{name}", f"col{name}", [reads("src"), writes()]) for name in ("max", "min", "prod")),
    tile_op(
        "tcolsum",
        "colsum",
        [reads("src"), scratch(), writes()],
        "ins($src, $tmp{isBinary} : types) outs($dst : types)",
        "ins($src : types) outs($dst : types)",
        attrs=[Attr("isBinary", False)],
    ),
    *(
        tile_op(f"t{axis}arg{name}", f"{axis}arg{name}", [reads("src"), scratch(), writes(), writes("values?")])
        for axis in ("row", "col")
        for name in ("max", "min")
    ),
    tile_op("thistogram", "histogram", [reads("src"), reads("idx"), writes()], attrs=[Attr("byte", 1)]),
)
