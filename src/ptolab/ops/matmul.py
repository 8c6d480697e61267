"""The cube unit's products. Their sizes come from the valid shapes of the two factors."""

from __future__ import annotations

from ptolab.ir import Value
from ptolab.ops.row import Attr, Op, always, reads, writes
from ptolab.ops.use import Rect, Use
from ptolab.target import Pipe

MX_GROUP = 32  # elements along K that share one scale


def sizes(use: Use) -> tuple[int, int, int]:
    """M, K and N."""
    rows, depth = use.valid("lhs")
    return 1 if use.op.compute == "gemv" else rows, depth, use.valid("rhs")[1]


def _lhs(use: Use, tile: Value) -> Rect:
    return 0, 0, *sizes(use)[:2]


def _rhs(use: Use, tile: Value) -> Rect:
    return 0, 0, *sizes(use)[1:]


def _product(use: Use, tile: Value) -> Rect:
    return 0, 0, *sizes(use)[::2]


def _bias(use: Use, tile: Value) -> Rect:
    return 0, 0, 1, sizes(use)[2]


def _lhs_scale(use: Use, tile: Value) -> Rect:
    rows, depth, _ = sizes(use)
    return 0, 0, rows, -(-depth // MX_GROUP)


def _rhs_scale(use: Use, tile: Value) -> Rect:
    _, depth, cols = sizes(use)
    return 0, 0, -(-depth // MX_GROUP), cols


def _row(kind: str, mx: str, start: str) -> Op:
    """`start` says what the sum starts from: zero, an accumulator or a row of biases."""
    operands = [
        *([reads("acc", _product)] if start == ".acc" else []),
        reads("lhs", _lhs),
        *([reads("lhs_scale", _lhs_scale)] if mx else []),
        reads("rhs", _rhs),
        *([reads("rhs_scale", _rhs_scale)] if mx else []),
        *([reads("bias", _bias)] if start == ".bias" else []),
        writes("dst", _product),
    ]
    attrs = [Attr("accPhase", "unspecified", "acc_phase")]
    return Op(f"t{kind}{mx}{start}", operands, action="matmul", compute=kind, pipe=always(Pipe.M), attrs=attrs)


ROWS = tuple(
    _row(kind, mx, start) for kind in ("matmul", "gemv") for mx in ("", ".mx") for start in ("", ".acc", ".bias")
)
