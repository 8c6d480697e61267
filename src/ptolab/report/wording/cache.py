"""Words for faults of the scalar cache."""

from __future__ import annotations

from ptolab.findings.cache import BypassedStore, LostWrite, StaleLine, UnflushedStore
from ptolab.findings.fixes import FlushCache
from ptolab.report.wording.fixes import advice
from ptolab.report.wording.languages import Language
from ptolab.report.wording.phrases import Words, access_at, at, memory_name, op_name, submits, whose
from ptolab.target import CACHE_LINE

_FILLS = "brings the line into the cache"


def unflushed_store(problem: UnflushedStore, language: Language) -> Words:
    read, write = problem.accesses
    writer = op_name(write.step) + whose(write.step, read.step)
    return Words(
        f"{op_name(read.step)} can miss what {writer} wrote to {read.buffer}",
        (access_at(read), access_at(write), *submits(read.step, write.step)),
        "a scalar store stays in its core's data cache until the line is flushed, and nothing else can see that cache",
        f"{advice(problem.fix, language)}, before the flag or signal",
    )


def stale_line(problem: StaleLine, language: Language) -> Words:
    read, write = problem.accesses
    writer = op_name(write.step) + whose(write.step, read.step)
    return Words(
        f"{op_name(read.step)} can read an old copy of {read.buffer} from the scalar cache",
        (access_at(read), access_at(write), at(problem.fill, _FILLS), *submits(read.step, write.step)),
        f"the line may be cached before {writer} writes it, and nothing invalidates it afterwards",
        f"{advice(problem.fix, language)}, after the wait",
    )


def lost_write(problem: LostWrite, language: Language) -> Words:
    store, other = problem.accesses
    writer = op_name(other.step) + whose(other.step, store.step)
    fill = [at(problem.fill, _FILLS)] if problem.fill != store.step else []
    if isinstance(problem.fix, FlushCache):
        help = f"wait for {op_name(other.step)}, then {advice(problem.fix, language)}"
    elif problem.fix:
        help = f"{advice(problem.fix, language)}, before line {other.step.location.line}"
    else:
        help = f"give each core {CACHE_LINE}-byte lines of its own, or write the results with a tile store"
    return Words(
        f"{op_name(store.step)} can undo what {writer} wrote to the same cache line of {store.buffer}",
        (access_at(store), access_at(other), *fill, *submits(store.step, other.step)),
        f"the scalar cache writes back all {CACHE_LINE} bytes of a line, with old values where this core did not write",
        help,
    )


def bypassed_store(problem: BypassedStore, language: Language) -> Words:
    load, store = problem.accesses
    return Words(
        f"{op_name(load.step)} bypasses L2, and can miss what {op_name(store.step)} wrote to {memory_name(load)}",
        (access_at(load), access_at(store)),
        "a store stays in L2, and no barrier or fence writes it back to where this load reads",
        "drop the l2_bypass policy; it is for data that the kernel only reads",
    )
