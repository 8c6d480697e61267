"""Words for accesses outside a buffer, and for uninitialized data."""

from __future__ import annotations

from ptolab.findings.memory import OutsideBuffer, PaddingNotFollowed, UninitializedRead
from ptolab.report.wording.languages import Language
from ptolab.report.wording.phrases import Words, access_at, at, memory_name, op_name


def outside_buffer(problem: OutsideBuffer, language: Language) -> Words:
    if problem.buffer is None:
        where = f"address {problem.start:#x}, which is in no buffer"
    else:
        state = "has been freed" if problem.size is None else f"has {problem.size} bytes"
        where = f"bytes [{problem.start}, {problem.end}) of {problem.buffer}, which {state}"
    message = f"{problem.op.removeprefix('pto.')} {'writes' if problem.writes else 'reads'} {where}"
    return Words(message, [problem.places[0].labelled(f"through {problem.operand}")])


def uninitialized_read(problem: UninitializedRead, language: Language) -> Words:
    (read,) = problem.accesses
    outcome, evidence = problem.diverged, "the run goes another way"
    if problem.changed:
        outcome, count, first = problem.changed
        evidence = f"{count} bytes of {outcome} change, from byte {first} on"
    if problem.accumulates:
        help = f"start the sum with {language.first_matmul}, and accumulate only after it"
    elif read.space == "gm":
        help = "have an earlier task fill the buffer, or read only the part that has been written"
    else:
        help = "write those bytes first, or narrow the valid shape to what has been written"
    return Words(
        f"{op_name(read.step)} reads bytes of {memory_name(read)} that nothing has written, and they reach {outcome}",
        [access_at(read), *([at(problem.escape, "passes them along")] if problem.escape else [])],
        f"they hold whatever an earlier kernel left there; with other contents, {evidence}",
        help,
        [f"the read of unwritten bytes at {place} may be to blame too" for place in problem.others],
    )


def padding_not_followed(problem: PaddingNotFollowed, language: Language) -> Words:
    return Words(
        "unwritten padding passes between kernels, and was not followed further",
        [access_at(read) for read in problem.accesses],
        "only a second run can tell whether it reaches a result, and this run is a long one",
        "a strict check makes that second run",
    )
