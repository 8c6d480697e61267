"""Orchestration written in Python."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from runtime.builds import KERNELS, kernel, kinds, outcome, put, rows

import ptolab
from ptolab import In, NoDep, Orchestration, Out
from ptolab.protocols.live import Cores

RUNTIMES = ("tensormap_and_ringbuffer", "aicpu_build_graph", "host_build_graph")
PEEK = "%word = pto.load_scalar %context[%c2] : !pto.ptr<i64> -> i64\n%n = arith.index_cast %word : i64 to index\n"
EXTRA = kernel("peek", "%context: !pto.ptr<i64>, %at: index, %cell: !pto.ptr<i64>", PEEK + put("%n", "%cell", "%at"))
PROGRAM = ptolab.load("".join(KERNELS.values()) + EXTRA)


def run(function, *args, runtime=RUNTIMES[0], **options):
    return outcome(Orchestration(function, PROGRAM, runtime=runtime), *args, insert_sync=True, **options)


def chain(graph, x, y, explicit):
    middle = graph.alloc(x.shape, np.float32)
    first = graph.submit("add", In(x), Out(middle), 1, blocks=x.shape[0])
    for row in range(x.shape[0]):
        graph.submit("add", In(middle[row : row + 1]), Out(y[row : row + 1]), row, after=[first] * explicit)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_every_runtime_follows_explicit_edges_through_the_dispatch_protocol(runtime, monkeypatch):
    stopped, shutdown, dispatched, dispatch = [], Cores.shutdown, [], Cores.dispatch
    monkeypatch.setattr(Cores, "shutdown", lambda self: stopped.append(shutdown(self)))
    monkeypatch.setattr(Cores, "dispatch", lambda *args: dispatched.append(dispatch(*args)))
    y = rows(3)
    assert run(chain, rows(3), y, True, runtime=runtime, seed=3).verdict == "clean"
    assert np.array_equal(y, rows(3) + np.array([[1], [2], [3]]))
    assert (len(dispatched), stopped) == (6, [[]])


@pytest.mark.parametrize(("runtime", "verdict"), [*zip(RUNTIMES, ("clean", "error", "clean"), strict=True)])
def test_only_aicpu_build_graph_infers_no_edges(runtime, verdict):
    report = run(chain, rows(3), rows(3), False, runtime=runtime)
    assert report.verdict == verdict
    assert verdict == "clean" or any(at.file == __file__ for at in report.findings[0].locations)


async def as_often_as_a_kernel_says(graph, y, times):
    cell = graph.alloc([1], "i64")
    task = graph.submit("note", Out(cell), times)
    await graph.wait(task)
    for _ in range(await graph.read(cell, 0)):
        graph.submit("add", y, y, 1.0, after=task)
        task = graph.join(graph.submit("note", Out(graph.alloc([1], "int64")), 0))


def test_a_graph_may_depend_on_results():
    y = rows()
    assert run(as_often_as_a_kernel_says, y, 4).verdict == "clean"
    assert np.array_equal(y, rows() + 4)


def test_a_graph_that_is_built_whole_cannot():
    report = run(as_often_as_a_kernel_says, rows(), 4, runtime="host_build_graph")
    assert kinds(report) == [("error", "deadlock")]
    assert report.findings[0].locations[0].text.strip() == "await graph.wait(task)"


def test_fills_writes_and_predicates():
    async def build(graph, y):
        gates = graph.alloc([2], "i32", fill=-1)
        await graph.write(gates, 1, value=7)
        for row in range(2):
            graph.submit("add", In(graph.alloc([1, 8], "f32", fill=2.5)), Out(y[row]), 0, when=(gates[row], ">", 0))

    y = rows(2)
    assert run(build, y).verdict == "clean"
    assert np.array_equal(y, [rows()[0], [2.5] * 8])


@pytest.mark.parametrize(
    ("manual", "claim", "verdict"), [(False, In, "clean"), (True, In, "error"), (False, NoDep, "error")]
)
def test_scopes_and_claims(manual, claim, verdict):
    def build(graph, x, y):
        with graph.scope(manual=manual):
            graph.submit("fill", Out(x), 1)
            graph.submit("add", claim(x), Out(y), 1)

    assert run(build, rows(), rows()).verdict == verdict


def test_each_rank_builds_its_own_graph():
    def build(graph, window, context, position):
        graph.submit("peek", context, position + graph.rank, Out(window))

    windows = [np.zeros(3, np.int64) for _ in range(2)]
    assert run(build, ptolab.Window(windows), ptolab.COMM_CONTEXT, [0, 1], devices=2).verdict == "clean"
    assert [window.tolist() for window in windows] == [[2 << 32, 0, 0], [0, 0, (2 << 32) + 1]]


def test_check_changes_nothing_and_makes_nothing_up():
    program, y = Orchestration(chain, PROGRAM), rows(2)
    assert program.check(rows(2), y, True, insert_sync=True).verdict == "clean"
    assert np.array_equal(y, rows(2))
    with pytest.raises(ptolab.InputError, match="y, explicit cannot be made up"):
        program.check(rows(2))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda graph, x: graph.submit("absent"), "no kernels are called absent"),
        (lambda graph, x: graph.submit("fill", 1.0, x), "%y of fill is !pto.ptr<f32>, and cannot take float"),
        (lambda graph, x: graph.submit("fill", x, x), "%c of fill takes a number"),
        (lambda graph, x: graph.submit("note", x, 1), "cannot take x: 1x8xf32"),
        (lambda graph, x: graph.submit("fill", x, 1, 2), "takes at most 2 arguments, not 3"),
        (lambda graph, x: graph.submit("fill", x, 1, after=[3]), "can only follow"),
        (lambda graph, x: graph.submit("fill", x, 1, when=(x, ">", 0)), "`when` takes one integer element"),
        (lambda graph, x: graph.alloc([1], "f33"), "unknown element type 'f33'"),
    ],
)
def test_misuse_is_refused_at_the_callers_line(build, message):
    with pytest.raises(ptolab.InputError) as caught:
        run(build, rows())
    assert message in caught.value.message
    assert (caught.value.location.file, caught.value.location.line) == (__file__, build.__code__.co_firstlineno)


def test_the_example(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/task_graph.py"), run_name="__main__")
    assert "error[race]" in capsys.readouterr().out
