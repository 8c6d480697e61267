"""The search against runs on all small arguments. It must miss no fault that they show, and prove nothing false."""

import functools
import itertools
import os
import random

import numpy as np
import pytest
from search.sized_kernels import Writer

import ptolab

KERNELS = int(os.environ.get("PTOLAB_RANDOM_KERNELS", 8))
ROWS = 64
SIZES = list(itertools.product(range(7), range(3)))
SYNC = {"race", "deadlock", "flag-misuse"}


class RandomKernel(Writer):
    """A correct pipeline, in which now and then a flag is dropped, made conditional or given another id."""

    def __init__(self, seed):
        super().__init__("%n: index, %m: index", ROWS)
        self.random, self.indices = random.Random(seed), []
        self.mistakes = self.random.choice([0, 0.05, 0.15])
        for _ in range(self.random.randint(1, 2)):
            self.stage()

    def condition(self):
        pick = self.random.choice
        number = pick([*self.indices, *self.indices, "%n", "%m"])
        if self.random.random() < 0.3:
            return self.test(pick(["eq", "ne"]), self.op("remsi", number, pick([2, 3])), pick([0, 1]))
        other = pick([0, 1, 2, 4, "%m", self.op("subi", "%n", 1)])
        return self.test(pick(["eq", "ne", "slt", "sge"]), number, other)

    def sync(self, verb, source, dest, id):
        if self.random.random() >= self.mistakes:
            self.flag(verb, source, dest, id)
        elif self.random.random() < 0.75:
            self.when(self.condition())
            self.flag(verb, source, dest, id)
            self.end()
        else:
            self.flag(verb, source, dest, self.op("remsi", self.random.choice([*self.indices, "%n"]), 2))

    def stage(self):
        pick = self.random.choice
        slots, is_primed, is_nested = pick([1, 2, 3]), pick([True, False]), pick([True, False, False])
        if is_nested:
            self.indices.append(self.loop("%m"))
        for slot in range(slots if is_primed else 0):
            self.sync("set", "MTE3", "MTE2", slot)
        trips = pick(["%n", "%n", self.op("minsi", "%n", 3), self.op("divsi", "%n", 2), self.op("addi", "%m", 1)])
        i = self.loop(trips)
        self.indices.append(i)
        self.trip(i, self.op("remsi", i, slots), None if is_primed else slots)
        self.indices.pop()
        self.end()
        for slot in range(slots):
            self.when(self.test("sgt", trips, -1 if is_primed else slot))
            self.sync("wait", "MTE3", "MTE2", slot)
            self.end()
        if is_nested:
            self.indices.pop()
            self.end()

    def trip(self, i, slot, first_wait):
        self.when(self.test("sge", i, first_wait or 0))
        self.sync("wait", "MTE3", "MTE2", slot)
        self.end()
        self.when(self.condition() if self.random.random() < 0.4 else self.test("sge", i, 0))
        self.load(i, slot)
        self.sync("set", "MTE2", "MTE3", 0)
        self.sync("wait", "MTE2", "MTE3", 0)
        self.store(self.random.choice([i, i, i, i, slot, self.op("divsi", i, 4)]), slot)
        self.end()
        self.sync("set", "MTE3", "MTE2", slot)


def faults(report):
    return {finding.kind for finding in report.findings} & SYNC


@functools.cache
def searched(seed):
    program = ptolab.load(str(RandomKernel(seed)))
    return program, program.check()


@pytest.mark.parametrize("seed", range(KERNELS))
def test_the_search_agrees_with_enumeration(seed):
    program, report = searched(seed)
    x, y = np.zeros((2, ROWS * 64), np.float32)
    shown = set().union(*(faults(program.check(x, y, n, m)) for n, m in SIZES))
    assert shown <= faults(report)
    assert not (shown and "within cores" in report.exploration.proved)
    for finding in report.findings[:1]:
        again = program.check(*finding.witness.args, blocks=finding.witness.blocks)
        assert finding.kind in {other.kind for other in again.findings}


def test_the_random_kernels_are_both_proved_and_refuted():
    reports = [searched(seed)[1] for seed in range(KERNELS)]
    assert any(report.exploration.is_proved for report in reports)
    assert any(map(faults, reports))
