import re
import shutil
import subprocess

import pytest
from passes.kernels import HELPER, VEC, VIEW, kernel, sync_in

from ptolab import ops
from ptolab.diagnostics import Source
from ptolab.ops.functions import declared_target
from ptolab.passes.sync.insert import insert_sync

TILES = "tile v0 0\ntile v1 2048\ntile v2 4096\n"
CUBE = "tile m0 0\ntile l0 0\ntile r0 0\ntile a0 0\n"


def synced(text):
    module = ops.read_module(Source("k.pto", text))
    insert_sync(module, declared_target(module))
    result = ops.write_module(module)
    ops.read_module(Source("out.pto", result))
    return result


def shape(body, **options):
    *found, tail = sync_in(synced(kernel(body, **options)))
    assert tail == "barrier ALL"
    return "; ".join(found)


def test_load_compute_store():
    assert shape(TILES + "load v0 x 0\nload v1 x 8\ntadd v0 v1 v2\nstore v2 y 0") == (
        "tload; tload; set MTE2 V; wait MTE2 V; tadd; set V MTE3; wait V MTE3; tstore"
    )


ROW = "!pto.tile_buf<vec, 1x64xf32>"


def through_memory(view, stored, loaded):
    """Stores a row and then loads one, each through a window at the given offsets."""
    part, lines = (
        "!pto.partition_tensor_view<1x64xf32>",
        [f"%t = pto.alloc_tile : {ROW}", f"%u = pto.alloc_tile : {ROW}"],
    )
    for name, (array, offsets) in {"to": stored, "from": loaded}.items():
        lines += [
            f"%{name} = pto.partition_view %{array}, offsets = [{offsets}], sizes = [%c1, %c64] : {VIEW} -> {part}"
        ]
    lines += [f"pto.tstore ins(%t : {ROW}) outs(%to : {part})", f"pto.tload ins(%from : {part}) outs(%u : {ROW})"]
    return shape("\n".join([view, *lines]))


def view_of(pointer, pitch):
    return f"%Z = pto.make_tensor_view %{pointer}, shape = [%c8, %c64], strides = [%{pitch}, %c1] : {VIEW}"


CHOSEN_POINTER = """%of_x = pto.castptr %x : !pto.ptr<f32> -> i64
%of_y = pto.castptr %y : !pto.ptr<f32> -> i64
%either = arith.select %p0, %of_x, %of_y : i64
%z = pto.castptr %either : i64 -> !pto.ptr<f32>
"""


@pytest.mark.parametrize(
    ("view", "stored", "loaded", "conflicts"),
    [
        ("", ("Y", "%c0, %c0"), ("Y", "%c1, %c0"), False),
        ("", ("Y", "%c0, %n0"), ("Y", "%c1, %c0"), True),
        (view_of("y", "n0"), ("Z", "%c0, %c0"), ("Z", "%c1, %c0"), True),
        (CHOSEN_POINTER + view_of("z", "c64"), ("Z", "%c0, %c0"), ("Y", "%c0, %c0"), True),
    ],
    ids=["other rows", "a window runs into the next row", "rows may overlap", "a pointer made from an integer"],
)
def test_windows_are_apart_only_if_that_is_proved(view, stored, loaded, conflicts):
    assert ("wait MTE3 MTE2" in through_memory(view, stored, loaded)) == conflicts


def test_order_that_follows_from_other_flags_is_not_repeated():
    found = shape(TILES + "load v0 x 0\ntabs v0 v0\nstore v0 y 0\nload v0 x 8\ntabs v0 v1")
    assert found.count("set") == 4
    assert "barrier" not in found and "V MTE2" not in found and "MTE2 MTE3" not in found


@pytest.mark.parametrize(("arch", "expected"), [("a3", "tabs; barrier V; tabs"), ("a5", "tabs; tabs")])
def test_vector_barrier(arch, expected):
    assert shape(TILES + "tabs v0 v1\ntabs v1 v2", arch=arch) == expected


def test_long_chain_needs_no_barrier_unless_it_is_carried():
    tiles = "tile w0 0\ntile w1 8192\ntile w2 16384\n"
    assert shape(tiles + "tabs w0 w1\ntabs w1 w2") == "tabs; tabs"
    assert shape(tiles + "tabs w0 w1\ntabs w2 w0") == "tabs; barrier V; tabs"
    assert shape(tiles + "for i n0 {\ntabs w0 w0\n}") == "for; barrier V; tabs"


@pytest.mark.parametrize(("arch", "barriers"), [("a3", 1), ("a5", 0)])
def test_small_matmuls(arch, barriers):
    found = shape(CUBE + "tmatmul l0 r0 a0\ntmatmul.acc a0 l0 r0 a0", arch=arch, kind="cube")
    assert found.count("barrier M") == barriers


def test_overlapping_loads_are_ordered_only_if_read():
    loads = TILES + "load v0 x 0\nload v0 x 8\n"
    assert shape(loads) == "tload; tload"
    assert shape(loads + "tabs v0 v1").startswith("tload; barrier MTE2; tload")


def test_tiles_alias_by_address():
    assert "set MTE2 V" in shape("tile v0 0\ntile v1 1024\ntile v2 8192\nload v0 x 0\ntabs v1 v2")
    assert shape(TILES + "half h0 v0 0\nhalf h1 v0 4\nload h0 x 0\ntabs h1 h1") == "tload; tabs"


def test_global_memory():
    assert shape(TILES + "store v0 y 0\nstore v0 y 8\nload v1 x 0") == "tstore; tstore; tload"
    assert shape(TILES + "store v0 y 0\nstore v0 y 4") == "tstore; barrier MTE3; tstore"
    assert shape(TILES + "store v0 y 0\nload v1 y 4") == "tstore; set MTE3 MTE2; wait MTE3 MTE2; tload"


@pytest.mark.parametrize(("stride", "expected"), [(8, "for; tstore"), (4, "for; barrier MTE3; tstore")])
def test_stores_that_move_with_the_loop(stride, expected):
    assert shape(TILES + f"for i n0 {{\n%r = arith.muli %i, %c{stride} : index\nstore v0 y r\n}}") == expected


def test_clamped_offsets_of_unknown_sign_may_meet():
    body = "%b = arith.addi %n0, %c8 : index\n%r0 = arith.maxsi %n0, %c0 : index\n%r1 = arith.maxsi %b, %c0 : index\n"
    assert "barrier MTE3" in shape(TILES + body + "store v0 y r0\nstore v0 y r1")
    assert "barrier MTE3" not in shape(TILES + body + "store v0 y n0\nstore v0 y b")


def test_existing_barriers_count():
    assert shape(TILES + "load v0 x 0\nbarrier ALL\ntabs v0 v1") == "tload; barrier ALL; tabs"
    both = "load v0 x 0\nscf.if %p0 {\nbarrier ALL\n} else {\nbarrier ALL\n}\ntabs v0 v1"
    assert "set" not in shape(TILES + both)
    assert "set MTE2 V" in shape(TILES + "load v0 x 0\nscf.if %p0 {\nbarrier ALL\n}\ntabs v0 v1")


def test_a_loop_that_may_not_run_gives_no_credit():
    body = "load v0 x 0\nfor i {} {{\nbarrier ALL\n}}\ntabs v0 v1"
    assert "set MTE2 V" in shape(TILES + body.format("n0"))
    assert "set" not in shape(TILES + body.format("2"))


def test_a_simple_loop_needs_no_priming():
    found = shape(TILES + "for i n0 {\nload v0 x 0\ntabs v0 v1\n}", arch="a5")
    assert found.startswith("for") and found.count("set") == found.count("wait") == 2


def test_unrolled_double_buffering_keeps_its_overlap():
    body = "tile w0 0\ntile w1 8192\nfor i n0 {\nload w0 x 0\ntabs w0 w0\nload w1 x 0\ntabs w1 w1\n}"
    # Each load waits for the use of its own tile, and not for that of the other.
    assert [step for step in shape(body, arch="a5").split("; ") if not step.endswith("MTE2 V")] == [
        *("for", "set V MTE2", "tload", "tabs", "set V MTE2"),
        *("wait V MTE2", "tload", "tabs", "wait V MTE2"),
    ]


def test_branches_that_take_turns_on_two_buffers_wait_only_for_themselves():
    sides = [f"load {tile} x 0\ntabs {tile} {tile}\n" for tile in ("v0", "v1")]
    found = shape(TILES + "for i n0 {{\nscf.if %p0 {{\n{}}} else {{\n{}}}\n}}".format(*sides), arch="a5")
    side = "wait V MTE2; tload; set MTE2 V; wait MTE2 V; tabs; set V MTE2"
    assert found == f"set V MTE2; set V MTE2; for; if; {side}; {side}; wait V MTE2; wait V MTE2"


def test_branches_that_take_turns_still_order_their_stores():
    sides = [f"load {tile} x 0\nstore {tile} y 0\n" for tile in ("v0", "v1")]
    assert "barrier MTE3" in shape(TILES + "for i n0 {{\nscf.if %p0 {{\n{}}} else {{\n{}}}\n}}".format(*sides))


def test_multi_buffering_has_a_flag_for_each_slot():
    body = "tiles pair 0\ntile v1 8192\nfor i n0 {\n%s = arith.remsi %i, %c2 : index\nslot v0 pair s\n"
    text = synced(kernel(body + "load v0 x 0\ntabs v0 v1\n}", arch="a5"))
    assert "pto.wait_flag_dyn[<PIPE_V>, <PIPE_MTE2>, %s]" in text
    assert "pto.set_flag_dyn[<PIPE_V>, <PIPE_MTE2>, %s]" in text
    assert sync_in(text)[:3] == ["set V MTE2", "set V MTE2", "for"]


def test_running_out_of_ids_needs_no_full_barrier():
    tiles = "".join(f"tile v{n} {n * 2048}\n" for n in range(300))
    loads, uses = ("".join(line.format(n) for n in range(300)) for line in ("load v{} x 0\n", "tabs v{0} v{0}\n"))
    text = synced(kernel(tiles + loads + uses))
    up = set()
    for op, id in re.findall(r"(set|wait)_flag\[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID(\d+)>", text):
        assert (id in up) == (op == "wait") and int(id) < 8
        up ^= {id}
    assert not up and text.count("PIPE_ALL") == 1


def test_ids_of_dynamic_flags_and_of_the_library_are_left_alone():
    dynamic = "pto.set_flag_dyn[<PIPE_MTE2>, <PIPE_V>, {0}]\nload v0 x 0\ntabs v0 v1\n"
    dynamic += "pto.wait_flag_dyn[<PIPE_MTE2>, <PIPE_V>, {0}]\npeek v1"
    text = synced(kernel(TILES + dynamic.format("%c0")))
    assert "EVENT_ID1" in text and "EVENT_ID0" not in text
    assert "tload; barrier ALL; tabs" in shape(TILES + dynamic.format("%n0"))


def test_a_function_with_its_own_flags_is_skipped():
    text = kernel(TILES + "set MTE2 V 0\nwait MTE2 V 0\nload v0 x 0\ntabs v0 v1")
    assert sync_in(synced(text)) == sync_in(text)


def test_tail():
    assert "pto.barrier <PIPE_ALL> {pto.auto_sync_tail_barrier}" in synced(kernel(TILES + "store v0 y 0"))
    hinted = kernel(TILES + "store v0 y 0", attrs='pto.auto_sync_tail_hint = "mte3-to-s-event0"')
    assert sync_in(synced(hinted)) == ["tstore", "set MTE3 S", "wait MTE3 S"]


def test_sync_outside_a_section_gets_one():
    body = "pto.section.vector {\nload v0 x 0\n}\nfor i n0 {\npto.section.vector {\ntabs v0 v1\n}\n}"
    module = ops.read_module(Source("k", synced(kernel(TILES + body, kind=""))))
    guarded = {inst for outer in module.walk() if outer.name == "pto.section.vector" for inst in outer.walk()}
    flags = [inst for inst in module.walk() if "flag" in inst.name]
    assert len(flags) == 2 and guarded.issuperset(flags)


def test_calls():
    helper = f"func.func private @f(%t: {VEC}) {{\npto.tabs ins(%t : {VEC}) outs(%t : {VEC})\nreturn\n}}\n"
    helper += "func.func private @g() {\nreturn\n}\n"
    body = TILES + f"load v0 x 0\nfunc.call @g() : () -> ()\nfunc.call @f(%v0) : ({VEC}) -> ()\nstore v0 y 0"
    assert shape(body, others=helper) == "tabs; barrier ALL; tload; barrier ALL; tstore"


def test_a_call_in_a_loop_waits_for_the_iteration_before():
    body = f"for i n0 {{\nbarrier V\nfunc.call @helper(%v0, %y) : ({VEC}, !pto.ptr<f32>) -> ()\nstore v1 y 0\n}}"
    assert "for; barrier V; barrier ALL; tstore" in shape(TILES + body, others=HELPER)


@pytest.mark.skipif(not shutil.which("ptoas"), reason="needs ptoas")
def test_ptoas_takes_the_result(tmp_path):
    body = "tiles pair 0\ntile v1 8192\ntile v2 16384\nfor i n0 {\n%s = arith.remsi %i, %c2 : index\nslot v0 pair s\n"
    path = tmp_path / "k.pto"
    path.write_text(synced(kernel(body + "load v2 x 0\nload v0 x 0\ntadd v0 v2 v1\ntabs v0 v1\nstore v1 y 0\n}")))
    done = subprocess.run(["ptoas", "--pto-level=level3", str(path)], capture_output=True, text=True, check=True)
    assert "_dyn" in path.read_text()
    assert done.stdout.partition("void k(")[2].count("set_flag(") == path.read_text().count("pto.set_flag")
