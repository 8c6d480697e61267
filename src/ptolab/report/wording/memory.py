"""Words for accesses outside a buffer, and for uninitialized data."""

from __future__ import annotations

from ptolab.findings.memory import OutsideBuffer, UninitializedRead, UninitializedReadUndecided
from ptolab.report.wording.languages import Language
from ptolab.report.wording.phrases import Words, access_at, at, memory_name, op_name


def outside_buffer(problem: OutsideBuffer, language: Language) -> Words:
    if problem.buffer is None:
        where = f"address {problem.start:#x}, which is in no buffer"
    else:
        state = "has been freed" if problem.size is None else f"has {problem.size} bytes"
        where = f"bytes [{problem.start}, {problem.end}) of {problem.buffer}, which {state}"
    message = f"{problem.op.removeprefix('pto.')} {'writes' if problem.writes else 'reads'} {where}"
    help = ""
    if problem.size is not None:
        help = "check the offset and the size of this access, above all in the last iteration, or pass a larger array"
    return Words(message, [problem.places[0].labelled(f"through {problem.operand}")], help=help)


def uninitialized_read(problem: UninitializedRead, language: Language) -> Words:
    (read,) = problem.accesses
    labels = [access_at(read), *([at(problem.escape, "passes them along")] if problem.escape else [])]
    state, why = "nothing has written", "they hold whatever an earlier kernel left there"
    if problem.scratch_of:
        op, place = problem.scratch_of
        state, why = f"{op.removeprefix('pto.')} has left undefined", "a device uses those bytes as scratch space"
        labels.append(place.labelled("overwrites them"))
        help = "give that op a tile of its own to work in, or write those bytes again"
    elif problem.accumulates:
        help = f"start the sum with {language.first_matmul}, and accumulate only after it"
    elif read.space == "gm":
        help = "have an earlier task fill the buffer, or read only the part that has been written"
    else:
        help = "write those bytes first, or narrow the valid shape to what has been written"
    if result := problem.result:
        why += f"; {result.size} bytes of {result.buffer} depend on them, from byte {result.first} on"
    return Words(
        f"{op_name(read.step)} reads bytes of {memory_name(read)} that {state}, "
        f"and they reach {result.buffer if result else problem.steers}",
        labels,
        why,
        help,
        [f"the read of unwritten bytes at {place} may be to blame too" for place in problem.others],
    )


def uninitialized_read_undecided(problem: UninitializedReadUndecided, language: Language) -> Words:
    (read,) = problem.accesses
    return Words(
        f"{op_name(read.step)} reads undefined bytes of {memory_name(read)}, and they reach the scalar unit",
        [access_at(read), *([at(problem.use, "takes their value")] if problem.use != read.step else [])],
        "runs with other values in those bytes gave the same results, but some value that was not tried may not",
        "write those bytes first, or read only those that have been written",
    )
