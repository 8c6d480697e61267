"""What `check` finds, proves and assumes when it has arguments to choose."""

import json
import shlex
import subprocess
import sys

import numpy as np
import pytest
from kernel_text import kinds, outcome
from search.sized_kernels import PART, TILE, WHOLE, Writer, ring

import ptolab
from ptolab.cli import main


def check(kernel, *args, **options):
    return ptolab.load(str(kernel)).check(*args, **options)


def racing_when(condition, params="%n: index"):
    w = Writer(params, 16)
    w.load(0)
    w.when(condition(w))
    w.store(0)
    w.end()
    return w


def test_a_ring_with_releases_is_proved_for_every_trip_count():
    report = check(ring(3))
    assert (report.verdict, report.exploration.is_proved) == ("clean", True)
    assert "proved free of races" in str(report)


def test_a_long_ring_without_releases_races_once_it_wraps():
    report = check(ring(40, releases=False))
    finding = report.findings[0]
    assert (finding.kind, finding.severity, finding.depends_on) == ("race", "error", {"n"})
    assert finding.witness[:2] == ((None, None, 41), 1)
    assert finding.witness.condition == "when n > 40"
    assert not report.exploration.is_proved


@pytest.mark.parametrize(
    ("params", "condition", "value"),
    [
        ("%n: index", lambda w: w.test("eq", w.op("muli", "%n", 3), 111), 37),
        ("%n: index", lambda w: w.test("slt", "%n", -5), -6),
        ("%n: i1", lambda w: "%n", 1),
        ("%n: f32", lambda w: w.value(f"arith.cmpf oeq, %n, {w.value('arith.constant 2.5 : f32')} : f32"), 2.5),
    ],
)
def test_each_side_of_a_branch_is_reached(params, condition, value):
    (finding,) = check(racing_when(condition, params)).findings
    assert (finding.kind, finding.witness.args[2]) == ("race", value)


def test_integers_in_memory_are_chosen_too():
    def differ(w):
        first, second = (w.value(f"pto.load_scalar %n[%c{at}] : !pto.ptr<i32> -> i32") for at in (0, 3))
        return w.value(f"arith.cmpi sgt, {first}, {second} : i32")

    kernel = racing_when(differ, "%n: !pto.ptr<i32>")
    (finding,) = check(kernel).findings
    counts = finding.witness.args[2]
    assert counts[0] > counts[3]
    assert kinds(check(kernel, *finding.witness.args)) == ["race"]
    assert check(kernel, assume="n == 4").verdict == "clean"


def test_a_value_that_a_loop_carries_is_followed():
    w = Writer(rows=16)
    w.add("%sum = scf.for %i = %c0 to %n step %c1 iter_args(%s = %c2) -> (index) {")
    w.add(f"scf.yield {w.op('addi', '%s', 3)} : index\n}}")
    w.when(w.test("eq", "%sum", 302))
    w.flag("wait", "V", "MTE2")
    w.end()
    (finding,) = check(w).findings
    assert (finding.kind, finding.witness.args[2]) == ("deadlock", 100)


def test_a_while_loop_is_followed():
    w = Writer(rows=16)
    w.add("%last = scf.while (%i = %c0) : (index) -> index {")
    w.add(f"scf.condition({w.test('slt', '%i', '%n')}) %i : index\n}} do {{\n^bb0(%j: index):")
    w.when(w.test("eq", "%j", 50))
    w.flag("set", "V", "MTE2")
    w.end()
    w.add(f"scf.yield {w.op('addi', '%j', 2)} : index\n}}")
    (finding,) = check(w).findings
    assert (finding.kind, finding.witness.condition) == ("flag-misuse", "when n > 50")


def shared_rows(step):
    w = Writer()
    count = w.value(f"arith.index_cast {w.value('pto.get_block_num')} : i64 to index")
    i = w.loop("%n", "%block", count if step is None else step)
    w.copy(i, i)
    w.end()
    return w


def test_blocks_are_searched_unless_they_are_given():
    assert check(shared_rows(None)).exploration.is_proved
    assert check(shared_rows(1)).findings[0].witness[:2] == ((None, None, 2), 2)
    assert check(shared_rows(1), blocks=1).verdict == "clean"


def test_a_fixed_stride_bounds_the_blocks():
    report = check(shared_rows(24))
    assert report.verdict == "clean"
    assert "blocks <= 24" in report.assumed


def unclamped_tail():
    w = Writer()
    i, tile, part = w.loop("%n", step=8), TILE.replace("1x64", "8x64"), PART.replace("1x64", "8x64")
    cut = w.value(f"pto.partition_view %x_all, offsets = [{i}, %c0], sizes = [%c8, %c64] : {WHOLE} -> {part}")
    w.add(f"pto.tload ins({cut} : {part}) outs({w.value(f'pto.alloc_tile : {tile}')} : {tile})")
    w.add("pto.barrier <PIPE_ALL>\n}")
    return str(w)


def test_an_overrun_of_a_views_own_extent_is_a_warning_with_its_condition():
    (finding,) = check(unclamped_tail()).findings
    assert (finding.kind, finding.severity) == ("out-of-bounds", "warning")
    assert finding.witness.condition == "unless n % 8 == 0"
    assert check(unclamped_tail(), assume=["n % 8 == 0"]).verdict == "clean"
    assert check(unclamped_tail(), None, None, ptolab.OneOf(8, 16)).verdict == "clean"
    assert check(unclamped_tail(), None, None, ptolab.OneOf(8, 9)).findings[0].witness.args[2] == 9


def test_an_overrun_that_no_size_avoids_is_an_error():
    w = Writer()
    i = w.loop(w.op("addi", "%n", 1))
    w.copy(i, i)
    w.end()
    assert check(w).verdict == "error"


def test_indices_are_assumed_to_be_in_range_and_to_differ():
    w = Writer("%ids: !pto.ptr<i32>", 16)
    i = w.loop(4)
    row = w.value(f"arith.index_cast {w.value(f'pto.load_scalar %ids[{i}] : !pto.ptr<i32> -> i32')} : i32 to index")
    w.load(i, i)
    w.hand_over("MTE2", "MTE3")
    w.store(row, i)
    w.end()
    report = check(w)
    assert report.verdict == "clean"
    assert report.assumed == [
        "ids keeps the accesses to y from overlapping",
        "ids keeps the accesses to y within bounds",
    ]
    assert not report.exploration.is_proved
    assert check(w, None, None, np.zeros(4, np.int32)).verdict == "error"


def test_a_comment_states_a_precondition_which_a_run_checks():
    text = "// ptolab: assume(%n % 8 == 0 and 0 < n <= 64)\n" + unclamped_tail()
    x = np.zeros(16 * 64, np.float32)
    assert check(text).verdict == outcome(text, x, x.copy(), 8).verdict == "clean"
    finding = outcome(text, x, x.copy(), 0).findings[0]
    assert (finding.code, finding.locations[0].line) == ("assumption-broken", 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').abort()", "cannot use"),
        ("n ** 99 > 0", "cannot use"),
        ("k > 0", "there is no parameter 'k'"),
        ("n >", "not an expression"),
        ("n % 0 == 1", "divides by zero"),
        ("n > 5 and n < 3", "no arguments meet it"),
    ],
)
def test_a_bad_assumption_is_refused(text, message):
    with pytest.raises(ptolab.InputError, match=message):
        check(ring(2), assume=[text])


def test_dead_ops_leave_the_verdict_clean_and_unreached_ones_do_not():
    dead = check(racing_when(lambda w: w.test("eq", w.op("muli", "%n", 2), 7)))
    assert (dead.verdict, dead.exploration.dead, dead.unreached) == ("clean", 1, [])

    def rare(w):  # the solver is not told what a conversion to an integer gives
        return w.test("eq", w.value(f"arith.index_cast {w.value('arith.fptosi %n : f32 to i64')} : i64 to index"), 777)

    report = check(racing_when(rare, "%n: f32"))
    assert report.verdict == "incomplete"
    assert [at.text.split()[0] for at in report.unreached] == ["pto.tstore"]


def test_a_small_budget_gives_no_clean_verdict():
    report = check(ring(40, releases=False), limits=ptolab.Limits(search=100))
    assert (report.verdict, report.findings[0].code) == ("incomplete", "search-cut-short")


def test_arrays_that_overlap_still_do_in_a_check():
    w = Writer("", 16)
    w.load(0, 0)
    w.load(1, 1)
    w.hand_over("MTE2", "MTE3")
    w.load(2, 2)
    w.store(0, 0)
    memory = bytearray(18 * 256)
    x, y = (np.frombuffer(memory, np.float32, 16 * 64, offset) for offset in (0, 512))
    assert kinds(check(w, x, y)) == ["race"]
    assert kinds(check(w, x, y.copy())) == []


def test_the_command_of_a_witness_shows_it_again(tmp_path, capsys):
    path = tmp_path / "a ring.pto"
    path.write_text(str(ring(5, releases=False)))
    assert main(["check", str(path), "--json"]) == 1
    found = json.loads(capsys.readouterr().out)["findings"][0]
    assert (found["witness"]["args"], found["depends_on"]) == ([None, None, 6], ["n"])
    assert main(shlex.split(found["witness"]["command"])[1:]) == 1
    assert main(["check", str(path), "--arg", "n=1,5"]) == 0
    assert main(["check", str(path), "--assume", "n <= 5"]) == 0


def test_fix_repairs_a_kernel_for_all_arguments(tmp_path):
    path = tmp_path / "ring.pto"
    path.write_text(str(ring(2, releases=False)))
    result = ptolab.fix(path)
    assert (result.before.verdict, result.after.verdict) == ("error", "clean")
    assert result.after.exploration.is_proved


def test_fix_gives_each_slot_of_a_rotation_a_flag_of_its_own(tmp_path):
    w, slots = Writer(), f"!pto.multi_tile_buf<{TILE}, count=2>"
    both = w.value(f"pto.alloc_multi_tile : {slots}")
    i = w.loop("%n")
    tile = w.value(f"pto.multi_tile_get {both}[{w.op('remsi', i, 2)}] : {slots} -> {TILE}")
    w.add(f"pto.tload ins({w.row('x', i)} : {PART}) outs({tile} : {TILE})")
    w.add("pto.set_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]\npto.wait_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]")
    w.add(f"pto.tstore ins({tile} : {TILE}) outs({w.row('y', i)} : {PART})\n}}")
    path = tmp_path / "slots.pto"
    path.write_text(str(w))
    result = ptolab.fix(path)
    assert (result.before.findings[0].witness.condition, result.after.exploration.is_proved) == ("when n > 2", True)
    assert b"wait_flag_dyn" in result.diff


def test_the_solver_is_not_imported_when_there_is_nothing_to_choose():
    w = Writer("", 16)
    w.copy(0, 0)
    script = "import sys, ptolab; ptolab.load(sys.stdin.read()).check(); sys.exit('z3' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], input=str(w), text=True).returncode == 0


@pytest.mark.parametrize("element", ["!pto.hif8", "f8E4M3FN"])
def test_a_scalar_of_a_type_that_the_solver_lacks_is_searched_too(element):
    register = f"!pto.vreg<256x{element}>"
    text = f"""func.func @k(%value: {element}) {{
      pto.vecscope {{
        %spread = pto.vbr %value : {element} -> {register}
      }}
      return
    }}"""
    assert ptolab.load(text, arch="a5").check().verdict == "clean"
