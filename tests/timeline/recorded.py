"""Recorded runs of kernels in the shorthand of `passes.kernels`. A `v` tile has 2,048 bytes, or 8 repeats."""

import numpy as np
from kernel_text import outcome
from passes.kernels import ROWS, kernel

import ptolab

LOAD, STORE, ADD = 35, 19, 40  # 2048 / 59, 2048 / 109, and 10 + 8 * 2 + 14
TILES = "".join(f"tile v{number} {2048 * number}\n" for number in range(4))
CHAIN = """
    load v0 x 0
    set MTE2 V 0
    wait MTE2 V 0
    tadd v0 v0 v1
    set V MTE3 0
    wait V MTE3 0
    store v1 y 0
"""
CHAIN_CYCLES = LOAD + 2 + ADD + 2 + STORE
UNPRIMED = "wait V MTE2 0\nload v0 x 0\nset MTE2 V 0\nwait MTE2 V 0\ntadd v0 v0 v1\nset V MTE2 0"


def arguments():
    return np.ones((ROWS, 64), np.float32), np.zeros((ROWS, 64), np.float32), 0, 0, 0, 0


def recorded(body, arch="a3", kind="vector", tiles=TILES, **options):
    return outcome(kernel(tiles + body, arch, kind), *arguments(), arch=arch, record=True, **options)


def tasks(submit):
    """`submit(graph, launch)` makes tasks of CHAIN with `launch`, which orders nothing by itself."""

    def orchestration(graph, x, y):
        submit(graph, lambda **options: graph.submit("k", ptolab.NoDep(x), ptolab.NoDep(y), 0, 0, 0, 0, **options))

    program = ptolab.Orchestration(orchestration, ptolab.load(kernel(TILES + CHAIN)))
    return program.run(*arguments()[:2], check=False, record=True)


def diamond(graph, launch):
    first = launch()
    launch(after=[first, launch(after=first), launch(after=first)])
