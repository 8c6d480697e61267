"""Words for data that is read in another layout than it was written in."""

from __future__ import annotations

from ptolab.findings.layouts import (
    InvariantOverwritten,
    PitchMismatch,
    PoppedTileOverwritten,
    PopPitchMismatch,
    PopRowsOverlap,
)
from ptolab.report.wording.languages import Language
from ptolab.report.wording.phrases import Words, access_at, at, op_name


def pitch_mismatch(problem: PitchMismatch, language: Language) -> Words:
    read, write = problem.accesses
    unit = "columns" if problem.by_rows else "rows"
    if problem.moved_out:
        help = f"give {read.operand} no more {unit} than are valid, rounded up to 16; a move may ignore compact"
    else:
        help = f"make the tile compact (compact=1), or give it no more {unit} than are valid, rounded up to a box"
    return Words(
        f"{op_name(read.step)} reads {read.operand} as a tile of {problem.read_pitch} {unit}, but "
        f"{op_name(write.step)} laid it out as one of {problem.write_pitch}",
        [access_at(read), access_at(write)],
        "the cube unit lays a tile out by its valid shape, but a move or a store uses the full shape unless the "
        f"tile is compact, so only the first {'row' if problem.by_rows else 'column'} of boxes is right "
        "(pto-isa `npu/*/TMatmul.hpp`, `common/arch/memory`)",
        help,
    )


def pop_pitch_mismatch(problem: PopPitchMismatch, language: Language) -> Words:
    pop, push = problem.accesses
    return Words(
        f"{op_name(pop.step)} expects the rows of its slot to be {problem.pop_pitch} bytes apart, but "
        f"{op_name(push.step)} put them {problem.push_pitch} apart",
        [at(pop.step, f"pops {pop.operand}"), at(push.step, f"pushes {push.operand}")],
        "a slot has no shape, so each end derives the row stride from its own tile (pto-isa `npu/*/TPush.hpp`)",
        "pop as many columns as were pushed, and narrow the valid shape afterwards",
    )


def pop_rows_overlap(problem: PopRowsOverlap, language: Language) -> Words:
    pop, push = problem.accesses
    return Words(
        f"on lane 1, {op_name(pop.step)} starts at row {problem.start} of its slot, "
        f"but the first {problem.above} rows are lane 0's",
        [at(pop.step, f"pops {pop.operand}"), at(push.step, f"pushes {push.operand}")],
        "lane 1 assumes that lane 0 has the same number of valid rows (pto-isa `npu/*/TPush.hpp`)",
        "pop half of the pushed rows on both lanes, and narrow the valid shape afterwards",
    )


def popped_tile_overwritten(problem: PoppedTileOverwritten, language: Language) -> Words:
    read, pop = problem.accesses
    return Words(
        f"{op_name(read.step)} reads {read.operand} after the pop of {pop.operand} has taken its slot",
        [access_at(read), access_at(pop)],
        "pops take the local slots in turn, whether or not the tiles in them are still needed",
        "raise local_slot_num to the number of popped tiles that are live at once, or copy the tile out first",
    )


def invariant_overwritten(problem: InvariantOverwritten, language: Language) -> Words:
    read, write = problem.accesses
    return Words(
        f"{op_name(read.step)} reads {read.operand}, which was loaded before the loop, after {write.operand} was "
        "written over it",
        [access_at(read), access_at(write)],
        "the two tiles share their bytes, so only the first iteration sees what was loaded",
        f"give {write.operand} another address; to update {read.operand} on purpose, write to that tile itself",
    )
