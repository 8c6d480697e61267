"""`load`, `run` and `check`."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from kernel_text import ROW, function, kinds, load, mixed, outcome, store

import ptolab

EXAMPLE = Path(__file__).parents[2] / "examples/matmul_relu.pto"
PARAMS = "%x: !pto.ptr<f32>, %out: !pto.ptr<f32>"
TILE = f"%a = pto.alloc_tile : {ROW}\n"
COPY = TILE + load("in", "%x", "%a", ROW, 1, 8) + store("to", "%out", "%a", ROW, 1, 8)


def example_arguments():
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 64, 64)).astype(np.float16)
    return [a, b, *np.zeros((2, 64, 64), np.float32), np.zeros(1, np.int64)]


@pytest.mark.parametrize("arch", ["a2", "a3", "a5"])
def test_the_first_example_is_right_and_clean(arch):
    a, b, _, out, _ = arguments = example_arguments()
    assert ptolab.load(EXAMPLE, arch).run(*arguments).verdict == "clean"
    assert (out == np.maximum(a.astype(int) @ b.astype(int), 0)).all()


def test_threads_may_share_a_program():
    program = ptolab.load(EXAMPLE)

    def result(_):
        arguments = example_arguments()
        return program.run(*arguments).verdict, arguments[3].tobytes()

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(result, range(32)))) == 1


def test_run_goes_on_and_then_raises():
    x, out = np.ones(8, np.float32), np.zeros(8, np.float32)
    with pytest.raises(ptolab.KernelError, match=r"error\[race\]") as caught:
        ptolab.load(function(COPY, PARAMS)).run(x, out)
    assert caught.value.report.verdict == "error"
    assert out.all()


def test_a_comment_waives_a_finding_of_its_kind():
    def report(kind):
        text = function(COPY.rstrip() + f" // ptolab: allow({kind})", PARAMS)
        return outcome(text, np.ones(8, np.float32), np.zeros(8, np.float32), check=True)

    assert (report("race").verdict, report("race").waived) == ("clean", 1)
    assert (report("deadlock").verdict, report("deadlock").waived) == ("error", 0)


def read_only():
    array = np.zeros(8, np.float32)
    array.flags.writeable = False
    return array


GOOD = np.zeros(8, np.float32)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((GOOD, GOOD), "takes 3 arguments"),
        ((GOOD, [1.0, 2.0], 1), "is a list of 2"),
        ((GOOD, "text", 1), "takes a NumPy array"),
        ((GOOD, np.zeros(8), 1), "must have f32 elements, not float64"),
        ((GOOD, np.zeros(8, np.uint32), 1), "must have f32 elements"),
        ((GOOD, np.zeros(8, ">f4"), 1), "must have f32 elements"),
        ((GOOD, np.zeros(16, np.float32)[::2], 1), "must be contiguous"),
        ((GOOD, read_only(), 1), "read-only"),
        ((GOOD, GOOD, 256), "does not fit in i8"),
        ((GOOD, GOOD, 1.5), "takes an integer"),
        ((GOOD, GOOD, GOOD), "takes a number"),
    ],
)
def test_a_bad_argument_is_named(arguments, words):
    with pytest.raises(ptolab.InputError, match=f"<text>:1:1: .*{words}"):
        ptolab.load(function(COPY, PARAMS + ", %n: i8")).run(*arguments)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"blocks": 0}, "at least 1"),
        ({"blocks": 1 << 40}, "limit"),
        ({"devices": 10**9}, "limit"),
        ({"entry": "nope"}, "no function @nope"),
    ],
)
def test_a_bad_option_is_named(options, words):
    with pytest.raises(ptolab.InputError, match=words):
        ptolab.load(function(COPY, PARAMS)).run(GOOD, GOOD, **options)


@pytest.mark.parametrize("dtype", [np.uint16, ml_dtypes.bfloat16])
def test_bf16_comes_as_itself_or_as_bits(dtype):
    body = "%v = arith.constant 1.5 : bf16\npto.store_scalar %v, %p[%c0] : !pto.ptr<bf16>, bf16"
    array = np.zeros(1, dtype)
    ptolab.load(function(body, "%p: !pto.ptr<bf16>")).run(array)
    assert array.view(np.uint16)[0] == 0x3FC0


def test_torch_tensors_are_updated_in_place():
    torch = pytest.importorskip("torch")
    x, out = torch.arange(8.0, requires_grad=True), torch.zeros(8)
    ptolab.load(function(COPY, PARAMS)).run(x, out, insert_sync=True)
    assert out.tolist() == list(range(8))


def test_arguments_that_share_memory_are_aliases():
    """The assembler orders accesses only through one parameter, so the same bytes through two are a race."""
    body = (
        f"{TILE}%b = pto.alloc_tile : {ROW}\n%one = arith.constant 1.0 :"
        f" f32\npto.texpands ins(%one : f32) outs(%b : {ROW})\n"
    )
    text = function(body + store("to", "%out", "%b", ROW, 1, 8) + load("in", "%x", "%a", ROW, 1, 8), PARAMS)
    memory = np.zeros(16, np.float32)
    assert kinds(outcome(text, memory[:8], memory[8:], insert_sync=True, check=True)) == []
    assert kinds(outcome(text, memory[:8], memory[4:], insert_sync=True, check=True)) == ["race"]


def test_pypto_parameters_are_filled_unless_they_are_passed():
    body = "%at = arith.index_cast %__pypto_spmd_block_idx : i32 to index\n"
    body += "pto.store_scalar %__pypto_spmd_block_num, %out[%at] : !pto.ptr<i32>, i32"
    text = function(body, "%out: !pto.ptr<i32>, %__pypto_spmd_block_idx: i32, %__pypto_spmd_block_num: i32")
    filled, passed = np.zeros((2, 3), np.int32)
    outcome(text, filled, blocks=3)
    outcome(text, passed, 1, 9)
    assert (filled.tolist(), passed.tolist()) == ([3, 3, 3], [0, 9, 0])


def test_the_entry_is_asked_for_when_it_is_not_obvious():
    two = function("", name="first") + function("pto.trap", name="second")
    with pytest.raises(ptolab.InputError, match="choose an entry from: first; second"):
        ptolab.load(two).run()
    assert ptolab.load(two).run(entry="first").verdict == "clean"
    assert kinds(ptolab.load(two).check()) == ["invalid"]
    assert ptolab.load(mixed("", "")).run().verdict == "clean"


def test_check_changes_no_argument_and_says_what_it_assumed():
    out = np.zeros(8, np.float32)
    report = ptolab.load(function(COPY, PARAMS)).check(None, out, insert_sync=True)
    assert (report.verdict, report.assumed) == ("clean", ["seeded data in %x (8 x f32)"])
    assert not out.any()


def test_check_lists_the_ops_that_never_ran():
    body = f"%go = arith.cmpi eq, %n, %c64 : index\nscf.if %go {{\n{COPY}}}"
    program = ptolab.load(function(body, PARAMS + ", %n: index"))
    assert [at.text.split()[0] for at in program.check(GOOD, GOOD, 1).unreached] == ["pto.tload", "pto.tstore"]
    assert program.check().findings[0].witness.args == (None, None, 64)


def test_check_holds_a_kernel_to_the_size_of_its_views():
    text = function(TILE + load("in", "%x", "%a", ROW, 1, 8, row="%lane_plus"), PARAMS)
    text = text.replace("%a = ", "%lane_plus = arith.addi %lane, %c1 : index\n%a = ")
    assert kinds(ptolab.load(text).check()) == ["out-of-bounds"]
    assert ptolab.load(text).check().verdict == "error"


def test_a_fault_that_only_made_up_data_causes_is_no_error():
    body = "%i = pto.load_scalar %rows[%c0] : !pto.ptr<i32> -> i32\n%r = arith.index_cast %i : i32 to index\n"
    program = ptolab.load(
        function(body + TILE + load("in", "%x", "%a", ROW, 1, 8, row="%r"), PARAMS + ", %rows: !pto.ptr<i32>")
    )
    assert program.check().verdict == "clean"
    assert program.check().assumed == ["rows keeps the accesses to x within bounds"]
    assert program.check(GOOD, GOOD, np.ones(1, np.int32)).verdict == "error"


def test_a_watch_sees_tiles_by_line_core_and_iteration():
    body = f"{TILE}scf.for %i = %c0 to %c2 step %c1 {{\n{load('in', '%x', '%a', ROW, 1, 8, row='%i')}}}"
    text, seen = function(body, PARAMS), []
    line = next(number for number, line in enumerate(text.split("\n"), 1) if "pto.tload" in line)
    watch = ptolab.Watch([line], lambda at: seen.append((at.core, at.iteration, at["a"][0, 0])))
    outcome(text, np.arange(16, dtype=np.float32), GOOD, watch=watch)
    assert seen == [("aiv0", (0,), 0), ("aiv0", (1,), 8)]


def test_hostile_names_stay_text():
    name = 'k\\"); import os; os._exit(3) #\\0A'
    text = function(
        'pto.print ins("{__import__}\\22)\\0Aexit()", %c1 : index)\npto.trap loc("a\\0Ab\\1B[2J":1:1)', name=f'"{name}"'
    )
    report = outcome(text, output=lambda line: None)
    assert report.printed == ['{__import__}")\nexit()']
    assert "\x1b" not in str(report)
