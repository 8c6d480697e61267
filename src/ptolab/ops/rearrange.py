"""Vector ops that move elements within UB: transposing, joining, gathering, scattering and sorting."""

from __future__ import annotations

from ptolab.ir import types as t
from ptolab.ops.row import Attr, position, reads, scratch, takes, tile_op, writes

_MASK = [Attr("maskPattern", "", "mask_pattern"), Attr("axis", "row")]
_BY_MASK = "ins($src,{maskPattern} : types[?, @axis?]) outs($dst : types)"

ROWS = (
    tile_op("ttrans", "trans", [reads("src"), scratch(), writes()]),
    tile_op("tconcat", "concat", [reads("src0"), reads("src1"), writes()]),
    tile_op("tconcatidx", "concatidx", [*map(reads, ("src0", "src1", "idx0", "idx1")), writes()]),
    tile_op(
        "tgather",
        "gather",
        [reads("src"), writes(), writes("counts?"), reads("indices?"), scratch(), takes("threshold?")],
        "ins($src, $indices[?, $tmp?] : types) outs($dst : types)",
        _BY_MASK,
        "ins($src, $threshold[?, $tmp?] : types) outs($dst, $counts : types)",
        attrs=[*_MASK, Attr("cmpMode", "eq", "cmp"), Attr("offset", 0)],
    ),
    tile_op("tgatherb", "gatherb", [reads("src"), reads("offsets"), writes()]),
    tile_op(
        "tscatter",
        "scatter",
        [reads("src"), writes(), reads("indices?")],
        "ins($src, $indices : types) outs($dst : types)",
        _BY_MASK,
        attrs=_MASK,
    ),
    tile_op("tsort32", "sort32", [reads("src"), reads("idx"), scratch(), writes()]),
    tile_op(
        "tmrgsort",
        "mrgsort",
        [reads("srcs*"), position("block_len?"), writes(), scratch(), takes("executed?", (t.Array,))],
        "ins($srcs, $block_len : types) outs($dst : types)",
        "ins($srcs, $tmp{exhausted} : types) outs($dst, $executed : types)",
        "ins($srcs no_tmp{exhausted} : types) outs($dst, $executed : types)",
        attrs=[Attr("exhausted", False)],
    ),
)
