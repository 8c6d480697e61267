"""Turns the sync ops that only spell another op into that op."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import Enum, Inst, Number
from ptolab.ir import types as t
from ptolab.ops import OPS
from ptolab.ops.enums import ENUMS
from ptolab.ops.sync import named_pipes
from ptolab.target import Target

_BY_OP_TYPE = ("pto.record_event", "pto.wait_event", "pto.barrier_sync")


def respell(inst: Inst, target: Target) -> Iterator[Inst]:
    """Changes the instruction in place, and gives it after any that it then needs."""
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
