"""Vector ops that change the element type: conversion, quantization and its inverse."""

from __future__ import annotations

from ptolab.ops.row import Attr, follows, ins_outs, reads, scratch, tile_op, writes

_CVT = [follows("src"), scratch(), writes()]
_QUANT_TYPE = Attr("quant_type", None, "quant_type")

ROWS = (
    tile_op(
        "tcvt",
        "cvt",
        _CVT,
        ins_outs(_CVT, "rmode satmode"),
        attrs=[Attr("rmode", "CAST_RINT", "round_mode"), Attr("satmode", "ON", "saturation_mode")],
        aliases={"sat_mode": "satmode"},
    ),
    tile_op(
        "tquant",
        "quant",
        [follows("src"), reads("scale"), reads("offset?"), scratch(), writes()],
        "ins($src, $scale[?, $offset?] : types) outs($dst[?, $tmp?] : types)",
        attrs=[_QUANT_TYPE],
    ),
    tile_op(
        "tquant.mx",
        "quant_mx",
        [reads("src"), *map(writes, ("dst", "exp", "max", "scaling", "exp_zz?"))],
        attrs=[
            _QUANT_TYPE,
            Attr("quantScaleAlg", "ocp", "quant_scale_alg"),
            Attr("storeMode", "", "vec_store_mode"),
            Attr("grpAxis", "axis1", "mx_group_axis"),
            Attr("interleave", False),
        ],
    ),
    tile_op("tdequant", "dequant", [follows("src"), reads("scale"), reads("offset"), writes()]),
)
