"""TPUSH, TPOP and TFREE between the cube core and its lanes."""

import numpy as np
import pytest
from kernel_text import cube_tile, kinds, load, mixed, outcome, store

PARAMS = (
    "%x: !pto.ptr<f32>, %eye: !pto.ptr<f32>, %out: !pto.ptr<f32>, %ring: !pto.ptr<f32>, %pushes: index, %pops: index"
)
MAT, LEFT, RIGHT, ACC = (cube_tile(space, 32, 32, "f32") for space in ("mat", "left", "right", "acc"))
HALVES = {0: (32, 32), 1: (16, 32), 2: (32, 16)}
both_archs = pytest.mark.parametrize("arch", ["a3", "a5"])


def opening(core, slots):
    buffer = (
        'pto.reserve_buffer {name = "slots", size = 32768, location = <vec>, auto = true}'
        if core == "aiv"
        else 'pto.import_reserved_buffer {name = "slots", peer_func = @vector}'
    )
    return f"""%slots = {buffer} -> i32
      %none = arith.constant 0 : i32
      pto.{core}_initialize_pipe {{dir_mask = 1, slot_size = 4096, slot_num = {slots}}}
        (gm_slot_buffer = %ring : !pto.ptr<f32>, c2v_consumer_buf = %slots : i32, v2c_consumer_buf = %none : i32)\n"""


def stream(split=1, slots=4, after_pushes="", before_pops="", after_pops="", free=True):
    """The cube passes each 32x32 block of x through a product with the identity; the lanes store what they pop."""
    rows, cols = HALVES[split]
    half = f"!pto.tile_buf<vec, {rows}x{cols}xf32>"
    tiles = "".join(f"%{n} = pto.alloc_tile : {t}\n" for n, t in zip("mlra", (MAT, LEFT, RIGHT, ACC), strict=True))
    cube = f"""{opening("aic", slots)}{tiles}{load("ve", "%eye", "%m", MAT, 32, 32)}
      pto.tmov ins(%m : {MAT}) outs(%r : {RIGHT})
      scf.for %i = %c0 to %pushes step %c1 {{
        %row = arith.muli %i, %c32 : index
        {load("vx", "%x", "%m", MAT, 32, 32, row="%row")}
        pto.tmov ins(%m : {MAT}) outs(%l : {LEFT})
        pto.tmatmul ins(%l, %r : {LEFT}, {RIGHT}) outs(%a : {ACC})
        pto.tpush_to_aiv(%a : {ACC}) {{split = {split}}}
      }}
      {after_pushes}"""
    vector = f"""{opening("aiv", slots)}{before_pops}
      %step = arith.constant {(0, 512, 16)[split]} : index
      %shift = arith.muli %lane, %step : index
      %mine = pto.addptr %out, %shift : !pto.ptr<f32> -> !pto.ptr<f32>
      scf.for %i = %c0 to %pops step %c1 {{
        %row = arith.muli %i, %c32 : index
        %t = pto.tpop_from_aic {{split = {split}}} -> {half}
        {store("vo", "%mine", "%t", half, rows, cols, row="%row", pitch=32)}
        {f"pto.tfree_from_aic {{split = {split}}}" * free}
      }}
      {after_pops}"""
    return mixed(cube, vector, PARAMS)


def run(text, pushes, pops, **options):
    x = np.arange(pushes * 1024, dtype=np.float32)
    out, ring = np.zeros(max(pushes, pops) * 1024, np.float32), np.zeros(8 * 1024, np.float32)
    report = outcome(text, x, np.eye(32, dtype=np.float32), out, ring, pushes, pops, insert_sync=True, **options)
    return report, out.tolist() == x.tolist()


@pytest.mark.parametrize(("arch", "split"), [("a3", 0), ("a3", 1), ("a3", 2), ("a5", 1), ("a5", 2)])
@pytest.mark.parametrize("slots", [1, 2, 4, 8])
def test_tiles_arrive_in_order_through_a_ring_that_wraps(arch, split, slots):
    report, right = run(stream(split, slots), 11, 11, arch=arch, seed=slots - 1)
    assert report.verdict == "clean", str(report)
    assert right


@both_archs
def test_a_full_ring_reopens_only_after_a_whole_batch_is_freed(arch):
    """With 4 slots, a fifth push needs two releases. An ideal queue would need one."""
    sent, received = "pto.sync.set <PIPE_FIX>, 9\n", "pto.sync.wait <PIPE_V>, 9\npto.barrier <PIPE_ALL>\n"
    report, _ = run(stream(after_pushes=sent, after_pops=received), 5, 1, arch=arch)
    assert kinds(report) == ["deadlock"]
    assert any(location.text.strip().startswith("pto.tpush_to_aiv") for location in report.findings[0].locations)
    assert run(stream(after_pushes=sent, before_pops=received), 4, 4, arch=arch)[0].verdict == "clean"


@both_archs
def test_a_pop_with_no_push_hangs(arch):
    report, _ = run(stream(), 2, 3, arch=arch)
    assert kinds(report) == ["deadlock"]
    assert "tpop_from_aic" in report.findings[0].message


@both_archs
def test_the_producer_waits_at_its_end_for_the_credits_that_it_is_owed(arch):
    assert kinds(run(stream(), 2, 1, arch=arch)[0]) == ["deadlock"]


def test_only_a5_needs_the_free():
    assert run(stream(free=False), 6, 6, arch="a3")[0].verdict == "clean"
    assert kinds(run(stream(free=False), 6, 6, arch="a5")[0]) == ["deadlock"]


def codes(report):
    return [finding.problem.code for finding in report.findings if finding.kind == "invalid"]


def narrowed(valid):
    """The lanes pop with this valid shape, and store nothing."""
    text = stream().replace("pto.tpop_from_aic {", f"pto.tpop_from_aic({valid}) {{")
    text = text.replace("-> !pto.tile_buf<vec, 16x32xf32>", "-> !pto.tile_buf<vec, 16x32xf32, valid=?x?>")
    return "\n".join(line for line in text.split("\n") if "pto.tstore" not in line)


def test_a_pop_of_fewer_columns_than_were_pushed_is_reported():
    assert codes(run(narrowed("%c16, %c16"), 3, 3, check=True)[0]) == ["pop-pitch-mismatch"]
    assert codes(run(narrowed("%c16, %c32"), 3, 3, check=True)[0]) == []


def test_a_pop_of_fewer_rows_on_lane_1_starts_among_those_of_lane_0():
    fewer = "%less = arith.muli %lane, %c4 : index\n%rows = arith.subi %c16, %less : index\n%t = "
    (finding,) = run(narrowed("%rows, %c32").replace("%t = ", fewer), 3, 3, check=True)[0].findings
    assert (
        finding.message == "on lane 1, tpop_from_aic starts at row 12 of its slot, but the first 16 rows are lane 0's"
    )


def test_on_a5_the_popped_tile_must_be_as_wide_as_the_pushed_one():
    text = stream().replace("!pto.tile_buf<vec, 16x32xf32>", "!pto.tile_buf<vec, 16x64xf32, valid=16x32>")
    assert codes(run(text, 3, 3, arch="a5", check=True)[0]) == ["pop-pitch-mismatch"]


@pytest.mark.parametrize(("local_slots", "found"), [(1, ["popped-tile-overwritten"]), (2, [])])
def test_a_popped_tile_lives_until_its_local_slot_comes_round_again(local_slots, found):
    second = "%u = pto.tpop_from_aic {split = 1} -> !pto.tile_buf<vec, 16x32xf32>\n  %vo_rows = "
    text = (
        stream().replace("%vo_rows = ", second).replace("slot_num = 4", f"slot_num = 4, local_slot_num = {local_slots}")
    )
    assert codes(run(text, 4, 2, check=True)[0]) == found


@both_archs
def test_the_local_slots_must_lie_in_the_reserved_buffer(arch):
    text = stream().replace(
        "size = 32768, location = <vec>, auto = true", "size = 8192, location = <vec>, auto = false, base = 0"
    )
    assert kinds(run(text, 2, 2, arch=arch)[0]) == []
    assert "which reserves 8192" in run(text, 3, 3, arch=arch)[0].findings[0].message


def test_the_cube_pushes_only_accumulators():
    report, _ = run(stream().replace(f"pto.tpush_to_aiv(%a : {ACC})", f"pto.tpush_to_aiv(%m : {MAT})"), 1, 1)
    assert any("must be in acc, not in mat" in finding.message for finding in report.findings)
