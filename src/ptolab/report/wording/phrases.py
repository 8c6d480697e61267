"""The phrases that findings are made of: who, where in memory, and in which iteration."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ptolab.diagnostics import Location
from ptolab.findings import AccessFact, StepFact
from ptolab.findings.names import core_name, slot_name

_LISTED = 4  # ranges
_VERBS = {"read": "reads", "write": "writes", "add": "adds to", "scratch": "writes"}


class Words(NamedTuple):
    """What (`message`), where (`locations`, labelled; left out, the problem's places), `why`, and what to do."""

    message: str
    locations: Sequence[Location] = ()
    why: str = ""
    help: str = ""
    notes: Sequence[str] = ()


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def spelled_ranges(ranges: Sequence[range]) -> str:
    """Such as "3, 8 to 15 and 2 more"."""
    parts = []
    for indices in ranges[:_LISTED]:
        stride = f" in steps of {indices.step}" if indices.step > 1 else ""
        parts.append(f"{indices[0]} to {indices[-1]}{stride}" if len(indices) > 1 else str(indices[0]))
    return ", ".join(parts) + (f" and {len(ranges) - _LISTED} more" if len(ranges) > _LISTED else "")


def op_name(step: StepFact) -> str:
    return step.op.removeprefix("ptolab.").removeprefix("pto.").removeprefix("comm.")


def at(step: StepFact, what: str) -> Location:
    """The step's place, with a label such as `sets it on aiv0 MTE2, iteration %i = 1`."""
    core = step.core
    label = f"{what} on {core_name(core)} {'DMA engine' if step.pipe is None else step.pipe.name}"
    if step.iterations:
        label += ", iteration " + ", ".join(f"{variable} = {value}" for variable, value in step.iterations)
    return step.location.labelled(label, (core.task.number, core.block, core.slot, step.position))


def bytes_phrase(access: AccessFact) -> str:
    name, bounds = access.buffer or access.space, f"[{access.start:#06x}, {access.end:#06x})"
    text = f"bytes {bounds} of {name}" if " " in name else name + bounds
    if access.buffer and access.space != "gm":
        text += f" in {access.space}"
    if access.owner is not None:
        text = f"{slot_name(access.owner)}'s {text}"
    return f"{access.runs[0]} runs of {access.runs[1]} bytes in {text}" if access.runs else text


def access_at(access: AccessFact) -> Location:
    manner = " as scratch" if access.effect == "scratch" else ""
    return at(access.step, f"{_VERBS[access.effect]} {bytes_phrase(access)}{manner}")


def memory_name(access: AccessFact) -> str:
    """A global buffer goes by its own name, and local bytes by that of the tile."""
    return access.buffer if access.space == "gm" else access.operand


def whose(step: StepFact, other: StepFact) -> str:
    """Words that tell where a step ran, as seen from another one."""
    task, other_task = step.core.task, other.core.task
    if task == other_task:
        return "" if step.core == other.core else f" on {core_name(step.core)}"
    text = f" in task {task.name}" if task.managed else ""
    return text if step.core.device == other.core.device else f"{text} on device {step.core.device}"


def submits(*steps: StepFact) -> list[Location]:
    """Where the steps' tasks are submitted, unless they are one task."""
    tasks = list(dict.fromkeys(step.core.task for step in steps))
    if len(tasks) == 1:
        return []
    return [task.location.labelled(f"submits task {task.number} ({task.name})") for task in tasks if task.location]
