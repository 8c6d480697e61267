"""Says the same thing in the way that the compiler's later steps, and ptoas, get right."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ptolab.ir import Enum, Function, Inst, Number
from ptolab.ir import types as t
from ptolab.ir.nodes import constant_of
from ptolab.ops import OPS
from ptolab.ops.enums import ENUMS
from ptolab.ops.kinds import action_of, is_plain_load_or_store
from ptolab.ops.rules import FP4, is_one_of
from ptolab.ops.sync import named_pipes
from ptolab.target import Target

_BY_OP_TYPE = ("pto.record_event", "pto.wait_event", "pto.barrier_sync")


def open_computed_sizes(function: Function) -> None:
    """Writes `?` for each computed size in the type of a partition that only loads and stores take.

    The C++ of ptoas would go by the extent in the type.
    """
    insts = list(function.walk())
    kept = {value for inst in insts if not is_plain_load_or_store(inst) for value in inst.operands}
    for inst in insts:
        if action_of(inst) != "partition_view" or inst.result in kept:
            continue
        view, sizes = inst.result.type, inst.all("sizes")
        if isinstance(view, t.View) and len(view.shape) == len(sizes) and not is_one_of(view.element, FP4):
            # pto-isa asserts that some extents are 1 at compile time.
            pairs = zip(view.shape, sizes, strict=True)
            shape = [extent if extent == 1 or constant_of(size) is not None else None for extent, size in pairs]
            inst.result.type = replace(view, shape=tuple(shape))


def respell(inst: Inst, target: Target) -> Iterator[Inst]:
    """Turns a sync op that only spells another into that op, in place. Gives it after any that it then needs."""
    op = OPS.get(inst.name)
    if op and inst.name in _BY_OP_TYPE:
        pipes = named_pipes(inst)
        inst.attrs |= {attr: ENUMS["pipe"](pipe.spelling) for attr, pipe in pipes.items() if pipe is not None}
        inst.name = f"pto.{op.action}"
    elif op and op.action in ("get_buf", "rls_buf") and not isinstance(name := inst.attrs["pipe"], Enum):
        # ptoas reads a string such as "PIPE_V" only in the form without brackets, which is not the one that is printed.
        inst.attrs["pipe"] = Enum(name, f"#pto.{'pipe' if name in ENUMS['pipe'].cases else 'pipe_event_type'}<{name}>")
    elif op and op.action in ("set_event", "wait_event") and inst.name.endswith("_block"):
        # Only A5 has intra-block events. Elsewhere they are FFTS mode 2, and the cross-block ops are mode 0 everywhere.
        stays = op.compute == "intra" and target.is_a5
        if not stays:
            inst.attrs["ffts_mode"] = Number(op.attr(inst, "ffts_mode"))
            inst.name = f"pto.sync.{op.action.removesuffix('_event')}"
        if (id := inst.get("id")) and (id.type == t.INDEX) == stays:  # ptoas wants an index only on `sync.*`
            cast = Inst.build("arith.index_cast", {"src": id}, {}, {f"{id.name}_id": t.I32 if stays else t.INDEX}, inst)
            inst.set("id", cast.result)
            yield cast
    yield inst
