"""How cores are named, in findings and in what kernels print."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ptolab.findings.facts import CoreFact
from ptolab.findings.values import unbroken_runs


def slot_name(slot: int) -> str:
    return f"aiv{slot - 1}" if slot else "aic"


def core_name(core: CoreFact) -> str:
    block = f"block {core.block} " if core.task.blocks > 1 else ""
    device = f"device {core.device} " if core.device else ""
    return f"{device}{block}{slot_name(core.slot)}"


def cores_phrase(cores: Sequence[CoreFact], devices: int) -> str:
    """Names a group of cores, such as "aiv0 and aiv1 of blocks 0-23"."""
    text = " and ".join(sorted({slot_name(core.slot) for core in cores}))
    if any(core.task.blocks > 1 for core in cores):
        text += " of " + _numbered("block", (core.block for core in cores))
    if devices > 1:
        text += " of " + _numbered("device", (core.device for core in cores))
    tasks = sorted({core.task.name for core in cores if core.task.managed})
    return f"{text} in {', '.join(tasks)}" if tasks else text


def _numbered(noun: str, numbers: Iterable[int]) -> str:
    """Such as "blocks 0-3, 7"."""
    ordered = sorted(set(numbers))
    listed = ", ".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in unbroken_runs(ordered))
    return f"{noun}s {listed}" if len(ordered) > 1 else f"{noun} {listed}"
