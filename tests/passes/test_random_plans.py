"""A run gives each tile with no address storage of its own, so it tells what any right plan must compute."""

import random
from itertools import count

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from passes.kernels import ROWS, VEC, kernel

import ptolab
from ptolab.passes.memory import plan_memory
from ptolab.passes.sync.insert import insert_sync


def dataflow(seed):
    """A random kernel that reads only what it has written, and stores to different rows each time."""
    rng, names, rows = random.Random(seed), count(), count(0, 8)
    declared, lines = [], []

    def block(depth, tiles):
        for _ in range(rng.randint(2, 7 - depth)):
            roll, new = rng.random(), f"v{next(names)}"
            one, other = rng.choices(tiles[-4:], k=2)
            if roll < 0.25 and depth < 3:
                opening = rng.choice([f"for i{new} n0 {{", f"for i{new} n1 {{", "scf.if %p0 {", "scf.if %p1 {"])
                lines.append(opening)
                block(depth + 1, tiles)
                if "if" in opening and rng.random() < 0.5:
                    lines.append("} else {")
                    block(depth + 1, tiles)
                lines.append("}")
            elif roll < 0.55:
                rng.choice([declared, lines]).append(f"tile {new}")
                lines.append(rng.choice([f"load {new} x {rng.randrange(200)}", f"tadd {one} {other} {new}"]))
                tiles = [*tiles, new]
            elif roll < 0.62:
                lines.append(f"%{new} = arith.select %p0, %{one}, %{other} : {VEC}")
                tiles = [*tiles, new]
            elif roll < 0.7:
                lines.extend([f"half h{new} {one} 4", f"load h{new} x {rng.randrange(200)}"])
            elif roll < 0.8:
                lines.append(f"tneg {one} {other}")
            else:
                lines.append(f"store {one} y {next(rows) % ROWS}")
        lines.append(f"store {tiles[-1]} y {next(rows) % ROWS}")

    lines += ["tile vfirst", "load vfirst x 0"]
    block(0, ["vfirst"])
    return kernel("\n".join(declared + lines))


def in_the_least_room(text):
    """Plans it in the smallest UB that the planner accepts."""
    for size in range(2048, 192 << 10, 2048):
        program = ptolab.load(text)
        spaces = dict(program.target.spaces)
        spaces["vec"] = spaces["vec"]._replace(usable=size)
        try:
            plan_memory(program.module, program.target._replace(spaces=spaces))
        except ptolab.InputError:
            continue
        insert_sync(program.module, program.target)
        return str(program)
    raise AssertionError("it does not fit at all")


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.integers(0, 10**6))
def test_sharing_bytes_changes_no_result(seed):
    text = dataflow(seed)
    private, planned = ptolab.load(text), ptolab.load(in_the_least_room(text))
    x = np.random.default_rng(0).integers(-9, 9, (ROWS, 64)).astype(np.float32)
    for path in [(0, 2, 0, 1), (3, 0, 1, 0), (2, 3, 1, 1), (1, 2, 0, 0)]:
        expected, found = np.zeros_like(x), np.zeros_like(x)
        private.run(x, expected, *path, insert_sync=True, check=False)
        assert planned.run(x, found, *path).verdict == "clean"
        np.testing.assert_array_equal(found, expected)
