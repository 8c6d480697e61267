"""URMA transfers: the scalar unit walks the two tables, and starts one asynchronous copy for each segment."""

from __future__ import annotations

from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.ir.attributes import Number
from ptolab.lower.builder import CannotLower, InstBuilder
from ptolab.ops import OPS
from ptolab.ops.urma import ENTRY_BYTES, EVENT

_BYTE = t.Scalar("i8")
_NEXT_REMOTE, _NEXT_SEGMENT, _REMOTE_OFFSET = range(3)


def session(b: InstBuilder, inst: Inst) -> None:
    b.check_rules()
    b.value("ptolab.handle", {}, inst.results[0])
    b.value("arith.constant", {}, inst.results[1], value=Number(1, t.I1))


def _entry(b: InstBuilder, table: Value, number: Value) -> tuple[Value, Value]:
    """The address in a table's entry, and the count behind it."""

    def load(type: t.Scalar, byte: int) -> Value:
        words = b.value("pto.castptr", {"src": table}, Value(table.name, t.Pointer(type)))
        offset = b.plus(b.times(number, ENTRY_BYTES // type.size), byte // type.size)
        return b.value("pto.load", {"ptr": words, "offset": offset}, type)

    return b.value("pto.castptr", {"src": load(t.I64, 0)}, t.Pointer(_BYTE)), b.index(load(t.Scalar("ui32"), 8))


def _advance(b: InstBuilder, cursors: Value, which: int, step: Value | int) -> Value:
    """Gives the cursor as it was."""
    before = b.get(cursors, which)
    b.set(cursors, which, b.plus(before, step))
    return before


def transfer(b: InstBuilder, inst: Inst) -> None:
    b.check_rules()
    op, (event, posted) = OPS[inst.name], inst.results
    if op.attr(inst, "submit_mode") == "defer":
        raise CannotLower(f"{inst.name}: when a deferred transfer starts is not modelled", "unsupported")
    b.value("ptolab.handle", {}, event)
    if "remotes" not in inst.roles:
        b.value("arith.constant", {}, posted, value=Number(1, t.I1))
        return
    remote_count, segment_count = b.index(inst["remote_count"]), b.index(inst["segment_count"])
    both = {"lhs": b.compare(remote_count, "ne", 0), "rhs": b.compare(segment_count, "ne", 0)}
    with b.when(b.value("arith.andi", both, posted)):
        cursors = b.array(t.INDEX, 3)
        with b.repeat(remote_count):
            remote, count = _entry(b, inst["remotes"], _advance(b, cursors, _NEXT_REMOTE, 1))
            b.set(cursors, _REMOTE_OFFSET, b.index(0))
            with b.when(b.compare(b.plus(b.get(cursors, _NEXT_SEGMENT), count), "sgt", segment_count)):
                b.halt("invalid", f"{inst.name}: the remote ranges take more than the {{}} segments", segment_count)
            with b.repeat(count):
                local, length = _entry(b, inst["segments"], _advance(b, cursors, _NEXT_SEGMENT, 1))
                ends = [
                    b.view_at(base, offset, [length], [1], Value(name, t.View((None,), _BYTE, partition=True)))
                    for name, base, offset in (
                        ("segment", local, 0),
                        ("remote_range", remote, _advance(b, cursors, _REMOTE_OFFSET, length)),
                    )
                ]
                source, dest = ends if op.compute == "put" else reversed(ends)
                b.value(
                    f"pto.comm.t{op.compute}_async", {"dst": dest, "src": source, "session": inst["session"]}, EVENT
                )
        with b.when(b.compare(b.get(cursors, _NEXT_SEGMENT), "ne", segment_count)):
            b.halt("invalid", f"{inst.name}: the remote ranges take fewer than the {{}} segments", segment_count)
