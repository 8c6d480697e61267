"""Vector ops in which each element of the result comes from the same element of the inputs."""

from __future__ import annotations

from ptolab.ops.row import SCALAR, TILE, Attr, Op, Operand, follows, reads, scratch, takes, tile_op, updates, writes

_SRC, _SRC0, _SRC1, _SCALAR, _DST, _TMP = (
    follows("src"),
    follows("src0"),
    follows("src1"),
    takes("scalar"),
    writes(),
    scratch(),
)


def _row(name: str, compute: str, *operands: Operand, precision: str = "") -> Op:
    attrs = [Attr("precisionType", "default", f"{precision}_precision")] if precision else []
    return tile_op(name, compute, operands, attrs=attrs)


_CMP = [Attr("cmpMode", "eq", "cmp")]

ROWS = (
    *(_row(f"t{name}", name, _SRC, _DST) for name in ("abs", "neg", "not", "relu")),
    *(_row(f"t{name}", name, _SRC, _DST, precision=name) for name in ("exp", "log", "sqrt", "recip")),
    _row("trsqrt", "rsqrt", _SRC, _DST, _TMP, precision="rsqrt"),
    *(
        _row(f"t{name}", name, _SRC0, _SRC1, _DST)
        for name in ("add", "sub", "mul", "max", "min", "and", "or", "shl", "shr", "addrelu")
    ),
    *(_row(f"t{name}", name, _SRC0, _SRC1, _DST, precision=name) for name in ("div", "fmod")),
    _row("trem", "rem", _SRC0, _SRC1, _TMP, _DST, precision="rem"),
    _row("tpow", "pow", _SRC0, _SRC1, _DST, _TMP, precision="pow"),
    *(_row(f"t{name}", name, _SRC0, _SRC1, _TMP, _DST) for name in ("xor", "prelu")),
    *(
        _row(f"t{name}s", name, _SRC0, takes("src1"), _DST)
        for name in ("add", "sub", "mul", "max", "min", "and", "or", "shl", "shr", "fmod")
    ),
    *(_row(f"t{name}s", name, _SRC0, takes("src1"), _TMP, _DST) for name in ("rem", "xor")),
    _row("tpows", "pow", _SRC0, takes("src1"), _DST, _TMP, precision="pow"),
    # The scalar may stand first or second, and the second operand is the divisor.
    _row("tdivs", "div", follows("src0", TILE + SCALAR), follows("src1", TILE + SCALAR), _DST, precision="div"),
    _row("tlrelu", "prelu", _SRC0, takes("src1"), _DST),
    _row("taxpy", "axpy", _SRC, _SCALAR, updates()),
    *(_row(f"t{name}c", f"{name}c", _SRC0, _SRC1, follows("src2"), _DST) for name in ("add", "sub")),
    *(_row(f"t{name}sc", f"{name}c", _SRC0, takes("src1"), follows("src2"), _DST) for name in ("add", "sub")),
    *(_row(f"tpart{name}", f"part{name}", reads("src0"), reads("src1"), _DST) for name in ("add", "mul", "max", "min")),
    *(
        _row(
            f"tpartarg{name}", f"partarg{name}", *map(reads, ("src0", "src1", "idx0", "idx1")), _DST, writes("dst_idx")
        )
        for name in ("max", "min")
    ),
    tile_op(
        "tcmp",
        "cmp",
        [reads("src0"), reads("src1"), _DST],
        "ins($src0, $src1{cmpMode} : types) outs($dst : types)",
        attrs=_CMP,
    ),
    tile_op(
        "tcmps",
        "cmp",
        [reads("src0"), takes("src1", TILE + SCALAR), _DST],
        "ins($src0, $src1{cmpMode} : types) outs($dst : types)",
        attrs=_CMP,
    ),
    _row("tsel", "sel", reads("mask"), _SRC0, _SRC1, _TMP, _DST),
    _row("tsels", "sel", reads("mask"), _SRC0, _TMP, takes("src1"), _DST),
)
