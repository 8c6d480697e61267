"""Faults of a whole program that no single schedule need show."""

import numpy as np
import pytest
from runtime.builds import KERNELS, add, chip, distributed, fill, kernel, kinds, outcome, rows, single, task, tensor

import ptolab
from ptolab import NoDep, pto
from ptolab.runtime.capacity import ring_sizes

NOTHING = ptolab.load(kernel("nothing", "", ""))
WARNED = [("warning", "deadlock")]


def capacity_report(build, **options):
    return ptolab.Orchestration(build, NOTHING, **options).run()


@pytest.mark.parametrize(("tasks", "expected"), [(7, []), (8, WARNED)])
def test_a_scope_must_fit_the_task_window(monkeypatch, tasks, expected):
    monkeypatch.setenv("PTO2_RING_TASK_WINDOW", "8")

    def build(graph):
        for _ in range(3):
            with graph.scope():
                graph.alloc([1], "f32")  # this takes a slot too
                for _ in range(tasks - 1):
                    graph.submit("nothing")

    report = capacity_report(build)
    assert kinds(report) == expected
    assert all("PTO2_RING_TASK_WINDOW=16" in finding.help for finding in report.findings)
    assert kinds(capacity_report(build, runtime="host_build_graph")) == WARNED


def test_the_ring_sizes_of_one_call_overrule_the_environment(monkeypatch):
    monkeypatch.setenv("PTO2_RING_TASK_WINDOW", "8")

    def build(graph):
        for _ in range(10):
            graph.submit("nothing")

    for task_window, expected in [(16, []), ([16, 0, 0, 0], []), ([0, 16, 16, 16], WARNED), (0, WARNED)]:
        with ring_sizes(task_window, 0):
            assert kinds(capacity_report(build)) == expected


@pytest.mark.parametrize(("depth", "expected"), [(2, []), (3, WARNED)])
def test_scopes_below_the_third_share_its_heap(depth, expected):
    def build(graph):
        def nest(level):
            with graph.scope():
                if level < depth:
                    nest(level + 1)
                    return
                graph.alloc([1], "i8")
                for _ in range(2):
                    with graph.scope():
                        graph.alloc([128 << 20], "i8")

        nest(1)

    report = capacity_report(build)
    assert kinds(report) == expected
    assert all(f"PTO2_RING_HEAP={(256 << 20) + 1024}" in finding.help for finding in report.findings)


def test_a_bad_size_in_the_environment_is_refused(monkeypatch):
    monkeypatch.setenv("PTO2_RING_HEAP", "1G")
    with pytest.raises(ptolab.InputError, match="PTO2_RING_HEAP must be one integer"):
        capacity_report(lambda graph: None)


LAST_ROW = "uint32_t shape[2] = {1, 8}; uint32_t at[2] = {1, 0}; Tensor last = y.view(shape, at);"
BY_ELEMENTS = (
    "for (int64_t i = 0; i < 8; i += 1) { uint32_t at[2] = {1, (uint32_t)i}; set_tensor_data<float>(y, 2, at, 0.0f); }"
)


@pytest.mark.parametrize(
    ("direction", "rest", "missing"),
    [
        ("OUT", "", True),
        ("INOUT", "", False),
        ("OUT", LAST_ROW + fill("b", "last", 0), False),
        ("OUT", BY_ELEMENTS, False),
    ],
)
def test_a_pure_output_must_be_written_whole(tmp_path, direction, rest, missing):
    folder = single(tmp_path, fill("a", "y", 1) + rest, [tensor("y", [2, 8])], signature=[direction])
    messages = [finding.message for finding in outcome(folder, np.zeros((2, 8), np.float32)).findings]
    assert messages == (
        ["8 of the 16 elements of the output y are never written; the first is [1, 0]"] if missing else []
    )


def test_so_must_that_of_a_device_under_a_host_script(tmp_path):
    chip(tmp_path / "next_levels/half", fill("a", "y", 1), ["y"], signature=["OUT"])
    body = '_submit_chip(orch, callables["half"], arguments((host("y"), "OUTPUT_EXISTING")), config, 0)'
    report = outcome(distributed(tmp_path, body, [tensor("y", [2, 8])], 1), rows(2))
    assert kinds(report) == [("warning", "uninitialized")]


@pytest.mark.parametrize(("direction", "expected"), [("INOUT", []), ("OUT", [("error", "uninitialized")])])
def test_a_device_under_a_host_script_is_not_sent_its_pure_output(tmp_path, direction, expected):
    chip(tmp_path / "next_levels/bump", add("a", "y", "y", 1), ["y"], signature=[direction])
    body = 'for r in range(2): _submit_chip(orch, callables["bump"], arguments((host("y", r), "INOUT")), config, r)'
    y = rows(2).reshape(2, 1, 8)
    assert kinds(outcome(distributed(tmp_path, body, [tensor("y", [2, 1, 8])], 2), y)) == expected


@pto.jit(target="a3")
def send(signal: pto.Tensor[pto.i32, 1]):
    pto.comm.notify(signal, 1, "add")


@pto.jit(target="a3")
def spin(signal: pto.Tensor[pto.i32, 1], goal: pto.i32):
    pto.comm.wait(signal, goal, ">=")


DEFER = (
    kernel(
        "defer",
        "%signal: !pto.ptr<i32>, %index: i64, %goal: i64, %raw: !pto.ptr<i64>",
        "  func.call @pypto_register_counter_completion(%raw, %signal, %index, %goal)"
        " : (!pto.ptr<i64>, !pto.ptr<i32>, i64, i64) -> ()",
    )
    + "func.func private @pypto_register_counter_completion(!pto.ptr<i64>, !pto.ptr<i32>, i64, i64)"
)
SIGNALLING = [ptolab.load(text, arch="a3") for text in (send.ir(), spin.ir(), DEFER, KERNELS["fill"], KERNELS["add"])]


def signalled(build, *arrays, **options):
    return kinds(
        outcome(ptolab.Orchestration(build, *SIGNALLING), np.zeros(2, np.int32), *arrays, insert_sync=True, **options)
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("blocks", "hangs"), [([47], False), ([48], True), ([24, 24], True)])
def test_waiters_that_can_take_every_core_are_found_at_any_seed(seed, blocks, hangs):
    def build(graph, signal):
        graph.submit("send", NoDep(signal))
        for count in blocks:
            graph.submit("spin", NoDep(signal), 1, blocks=count)

    assert signalled(build, seed=seed) == ([("error", "deadlock")] if hangs else [])


def test_waiters_that_follow_each_other_or_their_sender_leave_room():
    def build(graph, signal):
        first = graph.submit("send", NoDep(signal))
        graph.submit("send", NoDep(signal))  # nobody needs this one
        graph.submit("spin", NoDep(signal), 1, blocks=48, after=first)
        graph.submit("send", NoDep(signal[1:]))
        half = graph.submit("spin", NoDep(signal[1:]), 1, blocks=24)
        graph.submit("spin", NoDep(signal[1:]), 1, blocks=24, after=half)

    assert signalled(build) == []


def test_waiters_can_starve_a_task_that_their_signal_only_depends_on():
    def build(graph, signal):
        graph.submit("send", NoDep(signal[1:]), after=graph.submit("spin", NoDep(signal), 1))
        graph.submit("send", NoDep(signal))
        graph.submit("spin", NoDep(signal[1:]), 1, blocks=47)

    assert signalled(build) == [("error", "deadlock")]


@pytest.mark.parametrize("seed", range(3))
def test_a_deferred_wait_holds_no_core_and_orders_its_successors(seed):
    def build(graph, signal, data, out):
        waits = [graph.submit("defer", NoDep(signal), 1, 1) for _ in range(60)]
        graph.submit("add", NoDep(data), out, 1.0, after=waits)
        graph.submit("send", NoDep(signal[1:]), after=graph.submit("fill", NoDep(data), 5.0))

    out = rows()
    assert signalled(build, rows(), out, seed=seed) == []
    assert out.tolist() == [[6.0] * 8]


@pytest.mark.parametrize(("index", "goal", "kind"), [(0, 1, "deadlock"), (-1, 0, "out-of-bounds"), (0, -1, "invalid")])
def test_deferred_waits_that_cannot_end(index, goal, kind):
    assert signalled(lambda graph, signal: graph.submit("defer", NoDep(signal), index, goal)) == [("error", kind)]


@pytest.mark.parametrize(
    ("base", "expected"), [("", [("error", "invalid")]), ("pto.set_ffts %table : !pto.ptr<i64>", [])]
)
def test_a_kernel_that_cannot_be_compiled_is_not_clean(tmp_path, base, expected):
    kernels = {
        name: kernel(name, "%table: !pto.ptr<i64>", f"{base}\n pto.sync.{verb} <PIPE_{pipe}>, 3", kind)
        for name, verb, pipe, kind in (("c", "wait", "MTE2", "cube"), ("v", "set", "MTE3", "vector"))
    }
    body = "CoreTaskArgs a; a.add_input(x); MixedKernels m = {0, 1, 1}; rt_submit_task(m, a);"
    report = outcome(single(tmp_path, body, [tensor("x", [8], "int64")], kernels=kernels), np.zeros(8, np.int64))
    assert sorted(set(kinds(report))) == expected


LARGE = "!pto.tile_buf<vec, 512x512xf32>"
SMALL = "!pto.tile_buf<vec, 8x8xf32>"
MIXED = f"%at = arith.constant 0 : i64\n%a = pto.alloc_tile addr = %at : {SMALL}\n%b = pto.alloc_tile : {SMALL}"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f"%t = pto.alloc_tile : {LARGE}\npto.tabs ins(%t : {LARGE}) outs(%t : {LARGE})", "does not fit in UB"),
        (MIXED, "at level 3 it needs"),
    ],
    ids=["a tile that does not fit", "tiles with and without an address"],
)
def test_a_kernel_that_no_task_runs_must_still_compile(body, words):
    program = ptolab.Orchestration(lambda graph: graph.submit("nothing"), NOTHING, ptolab.load(kernel("k", "", body)))
    for _ in range(2):
        with pytest.raises(ptolab.KernelError) as raised:
            program.run()
        (finding,) = raised.value.report.findings
        assert (finding.kind, finding.count) == ("invalid", 1) and words in finding.message


@pytest.mark.parametrize(("role", "expected"), [("input", [("warning", "race")]), ("inout", [])])
def test_a_stand_in_is_judged_by_its_claims(tmp_path, role, expected):
    body = task("a", len(KERNELS), f"add_{role}(x)") + fill("b", "x", 1, role="inout")
    folder = single(tmp_path, body, [tensor("x")], external=["outside"])
    assert kinds(outcome(folder, rows(), stand_ins={"outside": lambda x: None})) == expected


def host_report(path, body, devices=2):
    chip(path / "next_levels/bump", add("a", "x", "y", 1), ["x", "y"])
    helper = """
    def bump(source, target, device):
        given = arguments((host(source), "INPUT"), (host(target), "INOUT"))
        _submit_chip(orch, callables["bump"], given, config, device)
    """
    return kinds(
        outcome(distributed(path, helper + body, list(map(tensor, "wxyz")), devices), *(rows() for _ in "wxyz"))
    )


def test_a_program_that_is_ready_sooner_overtakes_a_reader_on_its_device(tmp_path):
    overwrite = (
        '_submit_chip(orch, callables["bump"], arguments((host("w"), "INPUT"), (host("x"), "OUTPUT")), config, 0)'
    )
    assert host_report(tmp_path / "in_order", f'bump("x", "y", 0); {overwrite}') == []
    late = f'bump("z", "y", 1); bump("x", "y", 0); {overwrite}'
    assert ("warning", "race") in host_report(tmp_path / "overtaken", late)


def test_a_host_script_that_copies_what_a_device_may_be_writing(tmp_path):
    copy = 'tensors["z"][0:1] = tensors["y"][0:1]'
    assert host_report(tmp_path / "before", f'{copy}; bump("x", "y", 0)') == []
    assert host_report(tmp_path / "after", f'bump("x", "y", 0); {copy}') == [("warning", "race")]
