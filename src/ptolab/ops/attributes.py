"""The attributes that an op may carry besides those on its row. C++ is written for no op that has any other."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import Inst
from ptolab.ops import OPS
from ptolab.ops.conv import has_conv_tile

# By action: those that a back end reads itself, as they are no enumeration or number.
_READ_ELSEWHERE = {
    "open_fifo": ("acc_push_epilogue",),
    "partition_view": ("layout",),
}
# These only permit what the emitted C++ does not do, or what it does anyway.
_PERMISSIONS = ("fastmath", "overflowFlags")
# ptoas's own passes leave these behind: `layout` repeats that of a view, and `candidates` lists its expansions.
_NOTES = {"layout": ("tload", "tstore"), "candidates": ("tile", "move", "matmul", "tload", "tstore")}
# Kernels for an earlier expansion of `trowexpand*` have these. No version of the dialect defines them.
_OBSOLETE = ("src1Col", "src0eqdst", "highPrecision")


def dropped_attributes(inst: Inst) -> Iterator[str]:
    """Those that nothing honours, and that are not known to be harmless.

    As in MLIR, a name with a dot in it is some tool's annotation, which any other tool may discard.
    """
    op = OPS.get(inst.name)
    if op is None:
        return
    for name in inst.attrs:
        if name in op.attrs or "." in name or name in _PERMISSIONS or name in _READ_ELSEWHERE.get(op.action, ()):
            continue
        if name == "config" and op.action == "alloc_tile" and has_conv_tile(inst):
            continue
        if op.action in _NOTES.get(name, ()) or (name in _OBSOLETE and op.name.startswith("pto.trowexpand")):
            continue
        if not any(name in form.positional for form in op.syntax.forms):
            yield name
