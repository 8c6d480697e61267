"""Blocks with a cube core and two lanes leave the same bytes and traces when they run ahead as in the ordinary way."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from checks import test_random_clusters as clusters
from checks.test_random_clusters import CUBE, HALF, LANES, SQUARES, TYPES, cells, half, square
from kernel_text import outcome, report_of

from ptolab.checks.checker import Checker
from ptolab.device import backlog, run_ahead, scheduler
from ptolab.device.run_ahead import RunAhead
from ptolab.engine.deferred import products
from ptolab.engine.deferred.lockstep import Lockstep

BLOCKS, RING = 8, 1024
WEIGHTS = "%weights : !pto.partition_tensor_view<16x16xf32>"  # which all blocks read, and none writes
EXAMPLES = Path(__file__).parents[2] / "examples"


class Cluster(clusters.Cluster):
    """Its cube core makes whole products, between whose steps the lanes may load and store."""

    def __init__(self, seed):
        self.is_tidy = seed % 4 > 0  # it then moves and stores only what it has loaded and multiplied
        self.lanes_meddle = seed % 4 < 3
        self.has_product = False
        super().__init__(seed)
        for _ in range(0 if self.slots else 2):
            self.cube_work()

    def hand_over(self):
        if self.is_tidy and not self.has_product:
            self.matmul()
        super().hand_over()

    def meddle(self):
        while self.lanes_meddle and self.chance(0.3):
            self.lane_work(self.random.choice(LANES))

    def lane_work(self, lane):
        if self.chance(0.97):
            super().lane_work(lane)
        else:
            view, memory = half(self.random.randrange(2 * SQUARES))  # perhaps the other lane's
            self.work(lane, f"pto.tstore ins(%own : {HALF}) outs({view})", "MTE3", cells((lane, "own")), memory)

    def between(self, *cores_and_pipes):
        """Now and then the sender's part is missing."""
        sender = cores_and_pipes[0]
        before = len(self.code[sender])
        super().between(*cores_and_pipes)
        if self.chance(0.005):
            del self.code[sender][before:]

    def matmul(self):
        for factor in ("left", "right") if self.is_tidy else ():
            if not self.has_product or self.chance(0.9 if self.lanes_meddle else 0.5):
                view, memory = square(self.random.randrange(SQUARES)) if self.chance(0.4) else (WEIGHTS, cells())
                self.work(CUBE, f"pto.tload ins({view}) outs(%mat : {TYPES['mat']})", "MTE2", memory, cells("mat"))
                text = f"pto.tmov ins(%mat : {TYPES['mat']}) outs(%{factor} : {TYPES[factor]})"
                self.work(CUBE, text, "MTE1", cells("mat"), cells(factor))
                self.meddle()
        super().matmul()
        self.has_product = True

    def cube_work(self):
        if not self.is_tidy:
            super().cube_work()
            return
        self.matmul()
        view, memory = square(self.random.randrange(SQUARES))
        self.work(CUBE, f"pto.tstore ins(%acc : {TYPES['acc']}) outs({view})", "FIX", cells("acc"), memory)
        self.meddle()

    def text(self):
        """Each block has a part of the memory to itself, which `%order` picks."""
        own_parts = f"""%block = pto.get_block_idx
        %index = arith.index_cast %block : i64 to index
        %picked = pto.load_scalar %order[%index] : !pto.ptr<i32> -> i32
        %part = arith.index_cast %picked : i32 to index
        %size = arith.constant {RING} : index
        %start = arith.muli %part, %size : index
        %m = pto.addptr %all, %start : !pto.ptr<f32> -> !pto.ptr<f32>
        %ring = pto.addptr %rings, %start : !pto.ptr<f32> -> !pto.ptr<f32>
        %one = arith.constant 1 : index
        %nil = arith.constant 0 : index
        %n = arith.constant 16 : index
        %W = pto.make_tensor_view %w, shape = [%n, %n], strides = [%n, %one] : !pto.tensor_view<?x?xf32>
        %weights = pto.partition_view %W, offsets = [%nil, %nil], sizes = [%n, %n] : !pto.tensor_view<?x?xf32>
        %c0 ="""
        parameters = "%all: !pto.ptr<f32>, %rings: !pto.ptr<f32>, %order: !pto.ptr<i32>, %w: !pto.ptr<f32>"
        zeros = f"""%zero = arith.constant 0.0 : f32
        pto.texpands ins(%zero : f32) outs(%own : {HALF})
        pto.barrier <PIPE_ALL>"""
        text = self.build()[0].replace(clusters.PARAMETERS, parameters).replace("%c0 =", own_parts)
        return text.replace("%lane =", f"{zeros}\n%lane =")


@pytest.fixture
def both_ways(monkeypatch):
    """Calls a function with and without running ahead. Each time, it gives the result and the events in the traces."""
    events, original = [], Checker.block_ended

    def block_ended(self, traces, buffers):
        ticks = sorted(tick for trace in traces for tick in trace.received.values())
        for trace in traces:
            sends = {at: [(by.core, sent) for by, sent in taken] for at, taken in trace.matched_sends.items()}
            times = [(issued, ticks.index(tick)) for issued, tick, position in trace.resumptions if position is None]
            events.append((trace.core, sends, times, bool(trace.equal_stores)))
        original(self, traces, buffers)

    def run(function):
        results = []
        for fewest in (BLOCKS, 1 << 30):
            monkeypatch.setattr(scheduler, "_WORTH_RUNNING_AHEAD", fewest)
            results.append((function(), sorted(events, key=lambda event: event[0])))
            events.clear()
        return results

    monkeypatch.setattr(Checker, "block_ended", block_ended)
    return run


def counting(monkeypatch, owner, method):
    """The results of its calls."""
    results, original = [], getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *arguments: results.append(result := original(*arguments)) or result)
    return results


def run_cluster(text, arch, seed):
    random = np.random.default_rng(seed)
    data, rings, weights = random.standard_normal((3, BLOCKS, RING), np.float32) / 4
    order = (random.permutation(BLOCKS) if seed % 2 else np.arange(BLOCKS)).astype(np.int32)
    report = outcome(text, data, rings, order, weights, arch=arch, blocks=BLOCKS, check=True)
    return str(report), data.tobytes(), rings.tobytes()


@pytest.mark.parametrize(("first", "one_at_a_time"), [(0, False), (40, False), (80, False), (0, True)])
def test_random_clusters(first, one_at_a_time, both_ways, monkeypatch):
    if one_at_a_time:
        monkeypatch.setattr(run_ahead, "_MAX_BLOCKS", 1)
        monkeypatch.setattr(backlog, "_MAX_BLOCKS", 0)
    ahead, reduced = counting(monkeypatch, RunAhead, "next_blocks"), counting(monkeypatch, products.ProductForms, "run")
    for seed in range(first, first + 40):
        cluster = Cluster(seed)
        monkeypatch.setattr(products, "WORTH_DEFERRING", 1 << 30 if seed % 3 else 0)

        together, ordinary = both_ways(partial(run_cluster, cluster.text(), cluster.arch, seed))
        assert together == ordinary, f"seed {seed}"
    assert sum(map(bool, ahead)) > 15
    assert len(reduced) > 4


def test_flash_attention_runs_in_lockstep_with_the_same_bits(both_ways, monkeypatch):
    attention = runpy.run_path(EXAMPLES / "flash_attention.py")["attention"]
    lanes, cubes = counting(monkeypatch, Lockstep, "run"), counting(monkeypatch, products.ProductForms, "run")
    random = np.random.default_rng(0)
    q, k, v = (random.standard_normal((rows, 64)).astype(np.float16) for rows in (BLOCKS * 64, 384, 384))

    def run():
        out, scores = np.zeros(q.shape, np.float32), np.zeros((BLOCKS, 64, 128), np.float32)
        weights, mixes = scores.astype(np.float16), np.zeros((BLOCKS, 64, 64), np.float32)
        report = report_of(attention, q, k, v, out, scores, weights, mixes, np.zeros(32, np.int64), blocks=BLOCKS)
        p = np.exp(q.astype(float) @ k.astype(float).T / 8)
        np.testing.assert_allclose(out, p / p.sum(axis=1, keepdims=True) @ v.astype(float), atol=1e-3)
        return report.verdict, out.tobytes()

    together, ordinary = both_ways(run)
    assert together == ordinary
    assert (together[0][0], len(lanes), len(cubes)) == ("clean", 2, 1)
