"""Each short cut of the ordering against a plain twin."""

import random
from functools import cache

import numpy as np
import pytest
from checks.test_cases import CASES, check
from checks.test_long_runs import OPS, looped

import ptolab
from ptolab.ordering import access_table, channels, inter_core, path_analysis, task_order, vector_clocks
from ptolab.ordering.arrays import among
from ptolab.ordering.auto_sync import edges_across_threads, local_edges
from ptolab.ordering.edges import ISSUE, Edges
from ptolab.ordering.folding import folded_runs
from ptolab.ordering.path import Path
from ptolab.ordering.vector_clocks import CoreOrder, EdgeGraph
from ptolab.timeline import Recording
from ptolab.trace import BUFFER_BITS, Box, Task


def random_box(rng):
    pitch = rng.choice([8, 8, 8, 12])
    dims = rng.choice([(), ((rng.randint(2, 6), pitch),), ((rng.randint(2, 3), 8 * pitch), (rng.randint(2, 4), pitch))])
    return Box(0, rng.randint(1, 7 if dims else 40), dims)


def cells_of(byte_sets):
    """The distinct sets of boxes that share a byte."""
    return {frozenset(i for i, own in enumerate(byte_sets) if byte in own) for byte in set().union(*byte_sets)}


def test_folded_boxes_have_the_same_cells():
    for seed in range(200):
        rng = random.Random(seed)
        boxes = [random_box(rng) for _ in range(rng.randint(1, 7))]
        starts = sorted((rng.randint(0, 1) << BUFFER_BITS) + rng.randint(0, 60) for _ in boxes)
        plain = [
            {start + run + byte for run in box.starts() for byte in range(box.length)}
            for box, start in zip(boxes, starts, strict=True)
        ]
        folded = [set() for _ in boxes]
        for box, start, end in zip(*folded_runs(boxes, np.arange(len(boxes)), np.array(starts)), strict=True):
            folded[box] |= set(range(start, end))
        assert cells_of(folded) == cells_of(plain), seed


@pytest.mark.parametrize("width", [1, 3, 4096])
def test_sweeps_agree_with_a_search_of_the_task_graph(width, monkeypatch):
    monkeypatch.setattr(task_order, "WIDTH", width)
    for seed in range(30):
        rng, tasks = random.Random(seed), []
        for number in range(14):
            tasks.append(Task("task", number, after=rng.sample(tasks[-4:], min(number, rng.randint(0, 3)))))

        @cache
        def precedes(first, second, tasks=tuple(tasks)):
            return any(task.number == first or precedes(first, task.number) for task in tasks[second].after)

        order, (first, second) = task_order.TaskOrder(tasks), np.divmod(np.arange(14 * 14), 14)
        assert order.precedes(first, second).tolist() == list(map(precedes, first, second))
        uses = [(place, task, rng.random() < 0.4) for place in range(6) for task in range(14) if rng.random() < 0.4]
        contended = [
            any(
                (writes or also_writes) and not precedes(*sorted((task, other)))
                for there, other, also_writes in uses
                if there == place and other != task
            )
            for place, task, writes in uses
        ]
        assert order.contended(*map(np.array, zip(*uses, strict=True))).tolist() == contended


def test_a_sweep_gives_the_clocks_of_the_rounds(monkeypatch):
    monkeypatch.setattr(vector_clocks, "SWEEP_COST", 0)
    swept = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        (source, dest), upto = rng.integers(0, 14, (2, 60)), rng.integers(0, 20, 60)
        graph = EdgeGraph(Edges(source, upto, dest, np.maximum(upto + rng.integers(-(seed % 2) * 9, 9, 60), 0) + 1))
        expected = [graph.spread(graph.source == thread) for thread in range(14)]
        assert np.array_equal(list(graph.spread_each(graph.source, range(14))), expected)
        swept += bool(graph._sweep)
    assert 20 <= swept < 40


@pytest.mark.parametrize("asked_often", [1, 1000])
def test_channels_prove_every_short_walk_and_nothing_that_is_no_walk(asked_often, monkeypatch):
    monkeypatch.setattr(channels, "ASKED_OFTEN", asked_often)
    monkeypatch.setattr(channels, "BUDGET", 10**6)
    monkeypatch.setattr(channels, "HOPS", 2)
    source, upto, thread, position = np.indices((5, 8, 5, 9)).reshape(4, -1) - np.c_[[0, 0, 0, 1]]
    for seed in range(20):
        rng = np.random.default_rng(seed)
        edges = list(zip(*(rng.integers(0, top, 12).tolist() for top in (5, 8, 5, 8)), strict=True))
        twice = [
            (a, at, d, since) for a, at, b, arrival in edges for c, on, d, since in edges if b == c and arrival <= on
        ]
        expected = np.any(
            [(source == a) & (upto <= at) & (thread == b) & (position >= since) for a, at, b, since in edges + twice],
            axis=0,
        )
        proved = channels.Channels(Edges(*np.array(edges).T)).prove(source, upto, thread[None], position[None])
        assert np.array_equal(proved, expected), seed


@pytest.mark.parametrize("count", [0, 1, 9])
def test_among_is_isin(count):
    values, others = np.arange(-3, 20), np.random.default_rng(count).integers(0, 12, count)
    assert np.array_equal(among(values, others), np.isin(values, others))


def random_rows_kernel(rng):
    """Tiles that overlap in part, so that each pipe cuts them into cells in its own way."""
    before = []
    for name in "defg":
        before.append(f"%at_{name} = arith.constant {rng.randrange(0, 128, 32)} : i64")
        before.append(f"%{name} = pto.alloc_tile addr = %at_{name} : !tile")
    ops = [*OPS.values(), "pto.tsetval ins(%c0, %unit : index, f32) outs(%{tile} : !tile)"]
    body = [
        rng.choice(ops).format(part=rng.choice(["near", "far"]), tile=rng.choice("defg"), other="a")
        for _ in range(rng.randint(3, 7))
    ]
    return looped(["%unit = arith.constant 1.0 : f32", *before], body, [])


def test_edges_across_threads_give_the_order_of_all_edges():
    for seed in range(40):
        program = ptolab.load(random_rows_kernel(random.Random(seed)), arch="a3")
        recording = Recording(program.target)
        program.check(np.ones(256, np.float32), 3, 2, insert_sync=True, observers=[recording])
        ((trace,),) = recording.blocks
        path = Path(trace.table, trace.steps)
        orders = CoreOrder(local_edges(path)), CoreOrder(edges_across_threads(path))
        thread, position = np.divmod(np.arange((ISSUE + 1) * len(path)), len(path))
        whole, across = (list(order.passed(path.busy_pipes, thread, position)) for order in orders)
        assert np.array_equal(whole, across), seed


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_the_cases_have_the_same_findings_by_other_routes(path, monkeypatch):
    usual = check(path.name, path.read_text()).findings
    monkeypatch.setattr(access_table, "LONG_RUN", 0)
    monkeypatch.setattr(inter_core.Channels, "prove", lambda self, source, *_: np.zeros(len(source), bool))
    monkeypatch.setattr(path_analysis, "_share_commands", lambda table, paths: None)
    assert check(path.name, path.read_text()).findings == usual
