"""Words for what goes wrong in a program outside its kernels."""

from __future__ import annotations

from ptolab.findings.runtime import DroppedSlice, HostRace, KernelSkipped
from ptolab.report.wording.languages import Language
from ptolab.report.wording.phrases import Words


def host_race(problem: HostRace, language: Language) -> Words:
    does, may = "writes" if problem.host_writes else "reads", "write" if problem.task_writes else "read"
    labels = f"{does} it", f"submits {problem.task}"
    return Words(
        f"the orchestration {does} an element of {problem.buffer} while {problem.task} may still {may} it",
        [place.labelled(label) for place, label in zip(problem.places, labels, strict=False)],
        "the runtime makes it wait only for recorded writers, and before a write for their successors",
    )


def kernel_skipped(problem: KernelSkipped, language: Language) -> Words:
    return Words(
        f"{problem.name} is a C++ kernel, and was skipped",
        why=f"it has no IR, only {', '.join(problem.sources)}; whatever is computed from its outputs is meaningless",
        help=f"pass stand_ins={{{problem.name!r}: function}}, which gets the task's arrays and then its scalars",
    )


def dropped_slice(problem: DroppedSlice, language: Language) -> Words:
    return Words(
        f"a strided slice of {problem.tile} is never used, so PyPTO has probably miscompiled it",
        why="an op that needs such a slice in another shape gets a dense tile at the slice's address, "
        "which holds the wrong elements, on a device as here",
        help="load the slice from global memory by itself, or reduce the whole tile to it",
    )
