"""Words for the changes that would end a problem."""

from __future__ import annotations

from ptolab.findings import fixes as f
from ptolab.findings.problem import Fix
from ptolab.report.wording.languages import Language


def advice(fix: Fix | None, language: Language) -> str:
    match fix:
        case f.AddFlag():
            text = f"{language.flag.format(fix.source.name, fix.dest.name, fix.id)} after line {fix.set_after.line} "
            text += f"and wait for it before line {fix.wait_before.line}"
            return f"{text}; also set it once before the loop, and wait once after it" if fix.across_trips else text
        case f.AddSet():
            text = f"{language.flag.format(fix.source.name, fix.dest.name, fix.id)} before line {fix.before.line}"
            text += ", or remove that wait"
            return (
                f"{text}; if each iteration sets it for the next, also set it before the loop" if fix.in_loop else text
            )
        case f.AddBarrier():
            barrier = language.barrier.format(fix.pipe.name)
            return (
                f"put `{barrier}` before line {fix.before.line}" if fix.before else f"end the function with `{barrier}`"
            )
        case f.AwaitCopy():
            place = f"line {fix.before.line}" if fix.before else "the function returns"
            return f"wait for the copy's event with `{language.await_copy}` before {place}"
        case f.AddFence():
            return f"put `{language.fence}` before line {fix.before.line}"
        case f.UsePipe():
            return f"make line {fix.op.line} name {fix.pipe.spelling}"
        case f.FlushCache():
            return f"put `{language.flush}` before line {fix.before.line}"
        case f.PublishStore():
            return f"put `{language.flush}` and `{language.fence}` after line {fix.after.line}"
    return ""
