"""Random kernels whose tiles have no addresses, each with a NumPy model of what it computes.

In the model each tile has storage of its own, which it keeps for the whole run. NaN stands for undefined data.
"""

import random
from collections import defaultdict
from itertools import count
from typing import NamedTuple

import numpy as np
from passes.kernels import ROWS, VEC, VIEW, kernel

OPEN = "!pto.tile_buf<vec, 8x64xf32, valid=?x?>"
HELPERS = f"""func.func private @double(%t: {VEC}) {{
  %own = pto.alloc_tile : {VEC}
  pto.tneg ins(%t : {VEC}) outs(%own : {VEC})
  pto.tsub ins(%t, %own : {VEC}, {VEC}) outs(%t : {VEC})
  return
}}
func.func private @negated(%t: {VEC}) -> {VEC} {{
  %own = pto.alloc_tile : {VEC}
  pto.tneg ins(%t : {VEC}) outs(%own : {VEC})
  return %own : {VEC}
}}
func.func private @remember(%t: {VEC}, %now: i1) {{
  %kept = pto.alloc_tile : {VEC}
  scf.if %now {{
    pto.tneg ins(%t : {VEC}) outs(%kept : {VEC})
  }}
  pto.tadd ins(%t, %kept : {VEC}, {VEC}) outs(%t : {VEC})
  return
}}
"""


class Scope(NamedTuple):
    """The names that a statement may use."""

    tiles: list
    counts: list  # from 1 to 8
    conditions: list
    depth: int = 0


class PressureKernel:
    """Each method that adds a statement writes its text, and returns its meaning: a function of the values by name."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.names, self.rows = count(), count(0, 8)
        self.declared, self.lines = [], ["%n0r = arith.addi %n0, %c1 : index", "%pitch = arith.muli %n0, %c32 : index"]
        self.lines += ["tile vfirst", "load vfirst x 0"]
        self.kinds = [self.loop, self.branch, self.define, self.define, self.define, self.add, self.store, self.store]
        extras = [self.short_load, self.tail, self.reshaped, self.window, self.window, self.select, self.poke]
        self.kinds += rng.sample([*extras, self.call, self.set_once, self.set_once, self.through_memory], 5)
        self.body = self.block(Scope(["vfirst"], ["c3", "c8", "n0r"], ["p0", "p1"]))
        body = "\n".join([*self.declared, *self.lines, "// %c3 %c8"])
        self.text = kernel(body, rng.choice(["a3", "a5"]), others=HELPERS if "func.call" in body else "")

    def expected(self, x, n0, n1, p0, p1):
        """What the kernel leaves in %y, which starts as zeros."""
        values = defaultdict(lambda: np.full((8, 64), np.nan, np.float32))
        values |= {f"c{n}": n for n in range(9)} | {"n0": n0, "n1": n1, "p0": p0, "p1": p1, "n0r": n0 + 1}
        values |= {"x": x, "y": np.zeros_like(x), "vfirst": x[:8].copy()}
        self.body(values)
        return values["y"]

    def name(self, prefix):
        return f"{prefix}{next(self.names)}"

    def block(self, scope):
        scope = scope._replace(tiles=list(scope.tiles))
        kinds = self.kinds if scope.depth < 3 else self.kinds[2:]
        steps = [self.rng.choice(kinds)(scope) for _ in range(self.rng.randint(3, 9 - 2 * scope.depth))]
        steps.append(self.store(scope))

        def run(values):
            for step in steps:
                step(values)

        return run

    def pick(self, scope):
        return self.rng.choice(scope.tiles[-4:])

    def new_tile(self, scope):
        name = self.name("v")
        self.rng.choice([self.declared, self.lines]).append(f"tile {name}")
        scope.tiles.append(name)
        return name

    def transfer(self, op, tile, type, rows, row, view=None, col="c0"):
        """`rows` names a value, and is also the number of rows in the type if that is a constant."""
        part = self.name("part")
        part_type = f"!pto.partition_tensor_view<{rows[1:] if rows[0] == 'c' else '?'}x64xf32>"
        view = view or ("X" if op == "load" else "Y")
        place = f"offsets = [%c{row}, %{col}], sizes = [%{rows}, %c64]"
        ends = [f"%{part} : {part_type}", f"%{tile} : {type}"][:: 1 if op == "load" else -1]
        self.lines.append(f"%{part} = pto.partition_view %{view}, {place} : {VIEW} -> {part_type}")
        self.lines.append(f"pto.t{op} ins({ends[0]}) outs({ends[1]})")

    # Control flow

    def loop(self, scope):
        i, bound = self.name("i"), self.rng.choice(["n0", "n1", "c2", "c3", *scope.counts[3:]])
        for _ in range(self.rng.choice([0, 0, 1, 2])):  # tiles that only the loop can define
            self.new_tile(scope)
        self.lines += [
            f"scf.for %{i} = %c0 to %{bound} step %c1 {{",
            f"%{i}a = arith.muli %{i}, %c5 : index",
            f"%{i}b = arith.remsi %{i}a, %c8 : index",
            f"%{i}count = arith.subi %c8, %{i}b : index",
            f"%{i}first = arith.cmpi eq, %{i}, %c0 : index",
            f"%{i}later = arith.cmpi sgt, %{i}, %c0 : index",
            f"%{i}second = arith.cmpi eq, %{i}, %c1 : index",
            f"%{i}parity = arith.remsi %{i}, %c2 : index",
            f"%{i}even = arith.cmpi eq, %{i}parity, %c0 : index",
            f"%{i}next = arith.addi %{i}, %c1 : index",
            f"%{i}more = arith.cmpi slt, %{i}next, %{bound} : index",
        ]
        conditions = [*scope.conditions, *(i + name for name in ("first", "first", "later", "second", "even", "more"))]
        body = self.block(Scope(scope.tiles, [*scope.counts, f"{i}count", f"{i}count"], conditions, scope.depth + 1))
        self.lines.append("}")

        def run(values):
            for n in range(values[bound]):
                values |= {f"{i}count": 8 - n * 5 % 8, f"{i}first": n == 0, f"{i}later": n > 0, f"{i}second": n == 1}
                values |= {f"{i}even": n % 2 == 0, f"{i}more": n + 1 < values[bound]}
                body(values)

        return run

    def branch(self, scope):
        condition, inner = self.rng.choice(scope.conditions), scope._replace(depth=scope.depth + 1)
        self.lines.append(f"scf.if %{condition} {{")
        then = self.block(inner)
        self.lines.append("} else {")
        otherwise = self.block(inner) if self.rng.random() < 0.5 else lambda values: None
        self.lines.append("}")
        return lambda values: then(values) if values[condition] else otherwise(values)

    def set_once(self, scope):
        """A tile that only some iterations write, and that the others may update."""
        source, condition, updates = self.pick(scope), self.rng.choice(scope.conditions), self.rng.random() < 0.5
        tile = self.new_tile(scope)
        self.lines += [f"scf.if %{condition} {{", f"tneg {source} {tile}", "} else {"]
        self.lines += [f"tadd {tile} {source} {tile}", "}"] if updates else ["}"]

        def run(values):
            if values[condition]:
                values[tile][:] = -values[source]
            elif updates:
                values[tile] += values[source]

        return run

    def call(self, scope):
        tile, condition, result = self.pick(scope), self.rng.choice(scope.conditions), self.name("v")
        callee = self.rng.choice(["double", "negated", "remember"])
        self.lines.append(
            {
                "double": f"func.call @double(%{tile}) : ({VEC}) -> ()",
                "negated": f"%{result} = func.call @negated(%{tile}) : ({VEC}) -> {VEC}",
                "remember": f"func.call @remember(%{tile}, %{condition}) : ({VEC}, i1) -> ()",
            }[callee]
        )
        if callee == "negated":
            scope.tiles.append(result)

        def run(values):
            if callee == "negated":
                values[result] = np.negative(values[tile], out=values["own"])
                return
            if callee == "remember" and values[condition]:
                values["kept"][:] = -values[tile]
            values[tile] += values[tile] if callee == "double" else values["kept"]

        return run

    def select(self, scope):
        one, other, condition = self.pick(scope), self.pick(scope), self.rng.choice(scope.conditions)
        scope.tiles.append(result := self.name("v"))
        self.lines.append(f"%{result} = arith.select %{condition}, %{one}, %{other} : {VEC}")
        return lambda values: values.update({result: values[one if values[condition] else other]})

    # Whole tiles

    def define(self, scope):
        if self.rng.random() < 0.5:
            return self.add(scope, new=True)
        tile, row = self.some_tile(scope), self.rng.randrange(200)
        self.lines.append(f"load {tile} x {row}")
        return lambda values: np.copyto(values[tile], values["x"][row : row + 8])

    def add(self, scope, new=False):
        one, other = self.pick(scope), self.pick(scope)
        result = self.new_tile(scope) if new else self.pick(scope)
        self.lines.append(f"tadd {one} {other} {result}")
        return lambda values: np.add(values[one], values[other], out=values[result])

    def store(self, scope):
        tile, row = self.pick(scope), next(self.rows) % (ROWS - 16) + 16
        self.lines.append(f"store {tile} y {row}")
        return lambda values: np.copyto(values["y"][row : row + 8], values[tile])

    # Parts of tiles

    def some_tile(self, scope):
        return self.new_tile(scope) if self.rng.random() < 0.5 else self.pick(scope)

    def short_load(self, scope):
        tile, rows, row = self.some_tile(scope), self.rng.choice(scope.counts), self.rng.randrange(200)
        self.transfer("load", tile, VEC, rows, row)
        return lambda values: np.copyto(values[tile][: values[rows]], values["x"][row : row + values[rows]])

    def poke(self, scope):
        tile = self.some_tile(scope)
        self.lines.append(f"poke {tile}")
        return lambda values: values[tile].put(1, 1)

    def window(self, scope):
        """Loads, or negates in place, one or both halves of a tile."""
        tile, row, loads = self.some_tile(scope), self.rng.randrange(200), self.rng.random() < 0.7
        starts = self.rng.choice([[0], [4], [0, 4]])
        for start in starts:
            half = self.name("h")
            self.lines += [f"half {half} {tile} {start}", f"load {half} x {row}" if loads else f"tneg {half} {half}"]

        def run(values):
            for half in (values[tile][start : start + 4] for start in starts):
                half[:] = values["x"][row : row + 4] if loads else -half

        return run

    def tail(self, scope):
        """Two tiles with valid shapes that only a run knows. The second may be taken further than it was written."""
        first, second, row, to = self.name("t"), self.name("t"), self.rng.randrange(200), next(self.rows) % 240 + 16
        rows = self.rng.choice(scope.counts)
        for tile in (first, second):
            self.lines.append(f"%{tile} = pto.alloc_tile valid_row = %{rows} valid_col = %c64 : {OPEN}")
        self.transfer("load", first, OPEN, rows, row)
        self.lines.append(f"pto.tneg ins(%{first} : {OPEN}) outs(%{second} : {OPEN})")
        stored = self.rng.choice([rows, rows, *scope.counts])
        if stored != rows:
            self.lines.append(f"pto.set_validshape %{second}, %{stored}, %c64 : {OPEN}")
        self.transfer("store", second, OPEN, stored, to)

        def run(values):
            values[second][: values[rows]] = -values["x"][row : row + values[rows]]
            values["y"][to : to + values[stored]] = values[second][: values[stored]]

        return run

    def reshaped(self, scope):
        """Writes the first rows of a tile, and goes on with all of it."""
        short, rows, row = self.name("t"), self.rng.choice(scope.counts), self.rng.randrange(200)
        scope.tiles.append(whole := self.name("v"))
        self.lines.append(f"%{short} = pto.alloc_tile valid_row = %{rows} valid_col = %c64 : {OPEN}")
        self.transfer("load", short, OPEN, rows, row)
        self.lines.append(f"%{whole} = pto.treshape %{short} : {OPEN} -> {VEC}")
        return lambda values: np.copyto(values[whole][: values[rows]], values["x"][row : row + values[rows]])

    # Global memory

    def through_memory(self, scope):
        """Stores one row of a tile to the top of %y, and loads another, through windows that only a run can place."""
        tile, row_type = self.pick(scope), "!pto.tile_buf<vec, 1x64xf32>"
        line, view, col = self.name("r"), self.name("S"), self.name("col")
        columns, strided = self.rng.choice(["c0", *scope.counts]), self.rng.random() < 0.5
        rows = [self.rng.randrange(3) for _ in range(2)]
        strides = f"[%{'pitch' if strided else 'c64'}, %c1]"
        self.lines += [
            f"%{view} = pto.make_tensor_view %y, shape = [%c4, %c64], strides = {strides} : {VIEW}",
            f"%{col} = arith.muli %{columns}, %c8 : index",
            f"%{line} = pto.subview %{tile}[%c0, %c0] sizes [1, 64] : {VEC} -> {row_type}",
        ]
        self.transfer("store", line, row_type, "c1", rows[0], view, col)
        other = self.name("r")
        loaded = self.pick(scope)
        self.lines.append(f"%{other} = pto.subview %{loaded}[%c0, %c0] sizes [1, 64] : {VEC} -> {row_type}")
        self.transfer("load", other, row_type, "c1", rows[1], view)

        def run(values):
            flat, pitch = values["y"].reshape(-1), values["n0"] * 32 if strided else 64
            flat[rows[0] * pitch + values[columns] * 8 :][:64] = values[tile][0]
            values[loaded][0] = flat[rows[1] * pitch :][:64]

        return run
