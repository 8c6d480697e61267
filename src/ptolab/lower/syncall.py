"""`syncall`, with the protocols of pto-isa's `SyncAll.hpp` and `syncall_soft.hpp`."""

from __future__ import annotations

from ptolab.ir import Enum, Inst, Value
from ptolab.ir import types as t
from ptolab.lower.builder import CannotLower, InstBuilder
from ptolab.target import SYNCALL_CUBES, SYNCALL_TO_CUBE, SYNCALL_TO_LANES, SYNCALL_VECTORS, Pipe


def syncall(b: InstBuilder, inst: Inst) -> None:
    if "old_scratch" in inst.roles:
        raise CannotLower("a soft syncall now takes only its workspace and a count, with no scratch tiles")
    cores = inst.attrs["core_type"]
    b.barrier()
    if cores not in ("mix", "aic_only" if b.kind == "cube" else "aiv_only"):
        return
    if inst.attrs["mode"] == "soft":
        _through_memory(b, inst)
    elif cores != "mix":
        _among_own_kind(b)
    elif b.kind == "vector":  # the lanes report to their cube core, which meets the other cube cores
        b.cluster_event("set", Pipe.MTE3, SYNCALL_TO_CUBE)
        b.cluster_event("wait", Pipe.S, SYNCALL_TO_LANES)
    else:
        b.cluster_event("wait", Pipe.S, SYNCALL_TO_CUBE)
        _among_own_kind(b)
        b.cluster_event("set", Pipe.FIX, SYNCALL_TO_LANES)


def _among_own_kind(b: InstBuilder) -> None:
    pipe, id = (Pipe.FIX, SYNCALL_CUBES) if b.kind == "cube" else (Pipe.MTE3, SYNCALL_VECTORS)
    b.ffts("set", pipe, id, mode=0)
    b.ffts("wait", Pipe.S, id, mode=0)


def _participants(b: InstBuilder, inst: Inst) -> Value:
    """A count of 0, or none, stands for every core of the launch."""
    everyone = b.launch_value("pto.get_block_num")
    if inst.attrs["core_type"] == "mix":
        everyone = b.times(everyone, b.launch_value("ptolab.get_cores_per_block"))
    if "cores" not in inst.roles:
        return everyone
    given = b.index(inst["cores"])
    with b.when(b.compare(given, "slt", 0)):
        b.halt("flag-misuse", "syncall cannot wait for {} cores", given)
    return b.value("arith.select", {"condition": b.compare(given, "eq", 0), "lhs": everyone, "rhs": given}, t.INDEX)


def _through_memory(b: InstBuilder, inst: Inst) -> None:
    """Each core adds 1 to a counter, and waits until it has reached the next multiple of their number."""
    workspace = inst.get("workspace")
    if workspace is None:
        raise CannotLower("a soft syncall needs a workspace")
    assert isinstance(workspace.type, t.Pointer | t.View)
    count = _participants(b, inst)
    b.add("ptolab.require_residency")
    counter = b.view_at(workspace, 0, [1], [1], Value(workspace.name, t.View((1,), workspace.type.element)))
    b.dsb()
    before = b.value("ptolab.fetch_add", {"signal": counter, "value": b.index(1)}, t.I32)
    goal = b.times(b.plus(b.quotient(before, count), 1), count)
    b.add("pto.comm.twait", {"signal": counter, "value": goal}, cmp=Enum("ge"))
    b.dsb()
    b.barrier()
