"""Checks across the tasks of a graph."""

import gc

import numpy as np
import pytest

import ptolab
from ptolab import In, NoDep, Out
from ptolab.checks import Checker
from ptolab.device import Machine


def kernel(name, *body):
    """A function on the 4x16 tile at column `%at` of two 4x64 matrices."""
    views = [
        f"%{m}_all = pto.make_tensor_view %{m}, shape = [%c4, %c64], strides = [%c64, %c1] : !matrix\n"
        f"%{m}_part = pto.partition_view %{m}_all, offsets = [%c0, %at], sizes = [%c4, %c16] : !matrix -> !part"
        for m in "xy"
    ]
    return "\n".join(
        [
            f"func.func @{name}(%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %at: index)",
            "    attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {",
            *(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 4, 16, 64)),
            *views,
            "%t = pto.alloc_tile : !tile",
            "pto.tload ins(%x_part : !part) outs(%t : !tile)",
            *body,
            "return }",
        ]
    )


SET, WAIT = (f"pto.{action}_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID0>]" for action in ("set", "wait"))
STORE, DRAIN = "pto.tstore ins(%t : !tile) outs(%y_part : !part)", "pto.barrier <PIPE_ALL>"
KERNELS = "\n".join(
    [
        "!tile = !pto.tile_buf<vec, 4x16xf32>",
        "!matrix = !pto.tensor_view<?x?xf32>",
        "!part = !pto.partition_tensor_view<4x16xf32>",
        kernel("copy", SET, WAIT, STORE, DRAIN),
        kernel("add", SET, WAIT, STORE + " {atomicType = #pto<atomic_type atomic_add>}", DRAIN),
        kernel("hasty", SET, WAIT, STORE),
    ]
)


def check(function, **options):
    program = ptolab.Orchestration(function, ptolab.load(KERNELS, arch="a3"))
    return program.check(*(np.ones((4, 64), np.float32) for _ in range(3)), **options)


def only(report):
    assert len(report.findings) == 1, str(report)
    return report.findings[0]


@pytest.mark.parametrize("seed", range(3))
def test_the_runtime_does_not_order_a_write_after_a_read(seed):
    def overwrite(graph, a, b, c):
        graph.submit("copy", In(a), Out(b), 0)
        graph.submit("copy", In(c), Out(a), 0)

    finding = only(check(overwrite, seed=seed))
    assert finding.kind == "race" and "no chain of dependencies" in finding.why
    assert "wait for an earlier reader" in finding.why
    first = overwrite.__code__.co_firstlineno
    assert {at.line for at in finding.locations if at.file == __file__} == {first + 1, first + 2}


def test_a_path_through_other_tasks_orders_two():
    def chained(graph, a, b, c):
        reader = graph.submit("copy", In(a), Out(b), 0)
        graph.submit("copy", In(c), Out(a), 0, after=graph.join(graph.join(reader)))

    assert not check(chained).findings


@pytest.mark.parametrize(("step", "verdict"), [(16, "clean"), (15, "error")])
def test_tasks_race_only_on_bytes_that_they_really_share(step, verdict):
    def side_by_side(graph, a, b, c):
        for column in range(0, 4 * step, step):
            graph.submit("copy", In(a), NoDep(b), column)

    assert check(side_by_side).verdict == verdict


def test_one_missing_edge_is_found_among_many_tasks():
    def chain(missing):
        def function(graph, a, b, c):
            last = []
            for number in range(200):
                job = graph.submit("copy", In(a), NoDep(b), 0, after=last[:-1] if number == missing else last)
                last = [*last[-2:], job]

        return function

    assert not check(chain(None)).findings
    assert only(check(chain(120))).count == 1


def test_work_may_not_outlive_its_task():
    finding = only(check(lambda graph, a, b, c: graph.submit("hasty", In(a), Out(b), 0)))
    assert finding.kind == "race" and finding.message == "tstore may still be running when task hasty ends"
    plain = ptolab.load(KERNELS).check(np.ones(256, np.float32), np.ones(256, np.float32), 0, entry="hasty")
    assert not plain.findings


@pytest.mark.parametrize(("fill", "kinds"), [(0, []), (None, ["uninitialized"])])
def test_a_sum_needs_a_buffer_that_starts_at_zero(fill, kinds):
    def total(graph, a, b, c):
        partial = graph.alloc((4, 64), np.float32, fill=fill)
        adds = [graph.submit("add", In(source), NoDep(partial), 0) for source in (a, b)]
        graph.submit("copy", In(partial), Out(c), 0, after=adds)

    assert [finding.kind for finding in check(total).findings] == kinds


def test_unwritten_memory_counts_only_if_it_reaches_a_result():
    def relay(column):
        def function(graph, a, b, c):
            first, second = (graph.alloc((4, 64), np.float32) for _ in range(2))
            graph.submit("copy", In(a), first, 0)
            for at in (0, 16):
                graph.submit("copy", In(first), second, at)
            graph.submit("copy", In(second), Out(c), column)

        return function

    assert not check(relay(0)).findings
    assert only(check(relay(16))).kind == "uninitialized"


def test_the_arguments_keep_the_results_of_the_first_run():
    def leak(graph, a, b):
        graph.submit("add", In(graph.alloc((4, 64), np.float32)), b, 0)
        graph.submit("add", In(a), b, 0)

    a, b = np.ones((4, 64), np.float32), np.full((4, 64), 2, np.float32)
    with pytest.raises(ptolab.KernelError, match="uninitialized"):
        ptolab.Orchestration(leak, ptolab.load(KERNELS)).run(a, b)
    assert (b[:, :16] == 3).all() and (b[:, 16:] == 2).all()


class Edges:
    def __init__(self):
        self.count = 0

    def task_started(self, task):
        self.count += len(task.after)

    def block_ended(self, traces, buffers):
        pass


def test_readers_of_many_views_follow_one_join_of_their_writers():
    async def gather(graph, a, b, c):
        for n in range(100):
            graph.submit("copy", In(a), Out(b[4 * n : 4 * n + 4]), 0)
        for n in range(100):
            graph.submit("copy", In(b), Out(c[4 * n : 4 * n + 4]), 0)
        await graph.write(b, 0, 0, value=7)  # waits for the readers behind the join

    a, (b, c), edges = np.ones((4, 64), np.float32), np.zeros((2, 400, 64), np.float32), Edges()
    report = ptolab.Orchestration(gather, ptolab.load(KERNELS, arch="a3")).run(a, b, c, observers=[edges])
    assert report.verdict == "clean" and b[0, 0] == 7 and (c[:, :16] == 1).all()
    assert edges.count < 1000


def test_the_memory_of_a_run_does_not_wait_for_the_cycle_collector():
    def copy(graph, a, b, c):
        graph.submit("copy", In(a), Out(b), 0)

    def alive():
        return sum(type(found) in (Machine, Checker) for found in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = alive()
        check(copy)
        assert alive() == before
    finally:
        gc.enable()
