"""Words for faults inside one vector scope or one SIMT launch."""

from __future__ import annotations

from ptolab.findings import micro as m
from ptolab.report.wording.languages import Language
from ptolab.report.wording.phrases import Words, plural


def _short(op: str) -> str:
    return op.removeprefix("pto.")


def _verb(writes: bool) -> str:
    return "writes" if writes else "reads"


def missing_mem_bar(problem: m.MissingMemBar, language: Language) -> Words:
    later, earlier = map(_short, problem.ops)
    first, then = problem.needed.split("_")
    message = {
        "VST_VLD": f"{later} can read UB before {earlier} has written it",
        "VLD_VST": f"{later} can overwrite UB before {earlier} has read it",
        "VST_VST": f"{later} and an earlier {earlier} can write UB in either order",
    }[problem.needed]
    why = "within a vector scope the hardware tracks registers but not addresses, so it may reorder accesses"
    if problem.present:
        why += f'; the mem_bar "{problem.present}" between them orders other kinds of access'
    labels = f"{_verb(then == 'VST')} UB[{problem.address:#06x}]", f"{_verb(first == 'VST')} it earlier"
    return Words(
        message,
        [place.labelled(label) for place, label in zip(problem.places, labels, strict=True)],
        why,
        f'put pto.mem_bar "{problem.needed}" before line {problem.places[0].line}',
        ["ptoas 0.80 inserts this barrier, except with --enable-vecscope-mem-bar=false; that of August 2026 does not"],
    )


def misaligned_access(problem: m.MisalignedAccess, language: Language) -> Words:
    help = f"start each row at a multiple of {problem.alignment} bytes"
    if problem.unaligned_form:
        help += (
            ", or use vstus and vstas" if problem.writes else ", or use vldas and vldus, or a BRC load for one value"
        )
    return Words(
        f"{_short(problem.op)} {_verb(problem.writes)} at {problem.address:#x}, which is not a multiple of"
        f" {problem.alignment} bytes",
        [problem.places[0].labelled(f"through {problem.operand}")],
        "a device raises an exception here, whatever the mask is",
        help,
    )


def unflushed_stream(problem: m.UnflushedStream, language: Language) -> Words:
    lost = "its last bytes may" if problem.lost is None else f"its last {plural(problem.lost, 'byte')}"
    return Words(
        f"the stream of {_short(problem.op)} is never flushed, so {lost} never reach UB",
        [problem.places[0].labelled("the last store of the stream")],
        "an unaligned store writes whole blocks of 32 bytes, and keeps the rest in its !pto.align value",
        f"end the stream with pto.{'vstar' if problem.lost is None else 'vstas'}",
    )


def misplaced_flush(problem: m.MisplacedFlush, language: Language) -> Words:
    return Words(
        f"{_short(problem.op)} flushes at {problem.address:#x}, but its stream stopped at {problem.expected:#x}",
        why="the !pto.align value holds the last bytes, but not their address",
        help="pass the pointer that the last store returned, with an offset of 0",
    )


def thread_race(problem: m.ThreadRace, language: Language) -> Words:
    sides = [f"thread {thread} {_verb(writes)}" for thread, writes in zip(problem.threads, problem.writes, strict=True)]
    why = "threads run at their own pace, and no pto.syncthreads stands between the two accesses"
    if problem.fenced:
        why += "; a fence orders the accesses of one thread, but does not make other threads wait"
    same_op = problem.places[0] == problem.places[1]
    return Words(
        f"{sides[0]} an element of {problem.operand} that {sides[1]}, in no fixed order",
        [place.labelled(side) for place, side in zip(problem.places, sides, strict=True)],
        why,
        "give each thread an element of its own, or use an atomic op"
        if same_op
        else "put pto.syncthreads between them",
    )


def divergent_barrier(problem: m.DivergentBarrier, language: Language) -> Words:
    return Words(
        f"only {problem.arrived} of {plural(problem.threads, 'thread')} reach this syncthreads",
        [problem.places[0].labelled(f"thread {problem.absent} does not come here")],
        "the barrier waits for all the threads of the launch, so a device may hang",
        "move the barrier out of the branch, or give every thread the same number of iterations",
    )
