"""What bounds a kernel's estimated time, and what to try."""

from __future__ import annotations

from ptolab.target import Target
from ptolab.timeline.throughput import Bound, Throughput

# For a pipe that sets the pace: what it does, and how to give it less to do.
_PIPES = {
    "S": ("the scalar unit", "Replace work on single elements with tile ops."),
    "V": ("vector arithmetic", "Fuse or drop passes over the data, or compute in a narrower type."),
    "M": ("the cube's arithmetic", "Only a narrower type or less arithmetic will help."),
    "MTE1": ("moves from L1 to L0", "Use larger L0 tiles, so that each is moved less often."),
    "MTE2": ("loads", "Use larger tiles, or keep a tile on the chip that is now loaded again."),
    "MTE3": ("stores", "Store a narrower type, or fuse it with the kernel that reads its results."),
    "FIX": ("moves out of L0C", "Accumulate over more of K before each store, or store a narrower type."),
    "DMA": ("copies between devices", "Send less, or start the copies earlier and compute meanwhile."),
}


def _cause(total: Throughput) -> str:
    pipe = total.busiest
    busy = f"{pipe.pipe} is busy {pipe.share:.0%} of the time"
    busiest = f"{pipe.pipe} on the {pipe.kind} core, works for {pipe.share:.0%}"
    match total.bound:
        case Bound.DISPATCH:
            return "is shorter than the runtime takes to start it. Merge it into a neighbour."
        case Bound.HBM:
            return (
                f"is bound by HBM: {busy}, and {total.from_hbm / total.loaded:.0%} of what it loads is not in L2."
                " Load a narrower type, or order the blocks so that those that run together share their inputs."
            )
        case Bound.PIPE:
            work, remedy = _PIPES[pipe.pipe]
            return f"is bound by {work}: {busy}. {remedy}"
        case Bound.OTHER_CORES:
            return (
                f"is bound by waits for other cores: its busiest pipe, {busiest} of the time."
                " Hand over smaller pieces through more slots, or balance the work of the cores."
            )
        case Bound.OVERLAP:
            return (
                f"has pipes that take turns: its busiest pipe, {busiest} of the time."
                " Double-buffer its tiles, so that the next load overlaps this computation."
            )


def advice(total: Throughput, target: Target) -> str:
    text = f"{total.name} {_cause(total)}"
    available = target.cores(total.busiest.kind)
    if total.bound is not Bound.DISPATCH and total.tasks == 1 and 2 * total.cores <= available:
        text += f" It uses {total.cores} of {available} {total.busiest.kind} cores, so more blocks may help too."
    return text
