"""Builds kernels for the tests: short ones from lines of shorthand, and random ones from a seed."""

import random
import re

import ptolab
from ptolab.passes.sync.insert import insert_sync

VEC = "!pto.tile_buf<vec, 8x64xf32>"
TYPES = {
    "v": VEC,
    "h": "!pto.tile_buf<vec, 4x64xf32>",
    "w": "!pto.tile_buf<vec, 32x64xf32>",
    "m": "!pto.tile_buf<mat, 32x32xf32, blayout=col_major, slayout=row_major>",
    "l": "!pto.tile_buf<left, 32x32xf32, blayout=col_major, slayout=row_major>",
    "r": "!pto.tile_buf<right, 32x32xf32, slayout=col_major>",
    "a": "!pto.tile_buf<acc, 32x32xf32, blayout=col_major, slayout=row_major, fractal=1024>",
}
MULTI = f"!pto.multi_tile_buf<{VEC}, count=2>"
VIEW = "!pto.tensor_view<?x?xf32>"
ROWS = 256  # of each of the arrays %x and %y, which have 64 columns
PARAMETERS = "%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %n0: index, %n1: index, %p0: i1, %p1: i1"
HELPER = f"""func.func private @helper(%t: {VEC}, %y: !pto.ptr<f32>) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c64 = arith.constant 64 : index
  %Y = pto.make_tensor_view %y, shape = [%c64, %c64], strides = [%c64, %c1] : {VIEW}
  %g = pto.partition_view %Y, offsets = [%c1, %c0], sizes = [%c8, %c64] : {VIEW} -> !pto.partition_tensor_view<8x64xf32>
  pto.tabs ins(%t : {VEC}) outs(%t : {VEC})
  pto.tstore ins(%t : {VEC}) outs(%g : !pto.partition_tensor_view<8x64xf32>)
  return
}}
"""


def kernel(body, arch="a3", kind="vector", attrs="", others=""):
    """Expands shorthand. A tile's first letter gives its type, and what is not shorthand is passed through.

    tile v0 [ADDRESS]      load v0 x ROW      store v0 y ROW      tadd v0 v1 v2 (the result comes last)
    for i BOUND {          set V MTE2 0       wait V MTE2 0       barrier V
    """
    lines, numbers, addresses = [], {0, 1, 2, 64, ROWS}, set()
    depth = 2
    for count, line in enumerate(filter(None, map(str.strip, body.splitlines()))):
        depth -= line.startswith("}")
        lines += ["  " * depth + text for text in _expand(line, count, arch, numbers, addresses)]
        depth += line.endswith("{")
    numbers |= {int(n) for n in re.findall(r"%c(\d+)\b", body)}
    head = [f"%c{n} = arith.constant {n} : index" for n in sorted(numbers)]
    head += [f"%at{n} = arith.constant {n} : i64" for n in sorted(addresses)]
    head += ["%one = arith.constant 1.0 : f32"]
    head += [
        f"%{p.upper()} = pto.make_tensor_view %{p}, shape = [%c{ROWS}, %c64], strides = [%c64, %c1] : {VIEW}"
        for p in "xy"
    ]
    marks = ", ".join(filter(None, [kind and f"pto.kernel_kind = #pto.kernel_kind<{kind}>", attrs]))
    text = "\n".join([*("    " + line for line in head), *lines])
    return (
        f'module attributes {{pto.target_arch = "{arch}"}} {{\n{others}'
        f"  func.func @k({PARAMETERS}) attributes {{{marks}}} {{\n{text}\n    return\n  }}\n}}\n"
    )


def _expand(line, count, arch, numbers, addresses):
    def type_of(name):
        return TYPES[name[0]].replace("blayout=col_major, ", "") if name[0] == "l" and arch != "a5" else TYPES[name[0]]

    def typed(*names):
        return f"{', '.join('%' + n for n in names)} : {', '.join(map(type_of, names))}"

    def index(word):
        if word.isdigit():
            numbers.add(int(word))
        return f"%c{word}" if word.isdigit() else f"%{word}"

    match line.split():
        case [("tile" | "tiles") as op, name, *address]:
            addresses.update(map(int, address))
            at = "".join(f" addr = %at{a}" for a in address)
            return [
                f"%{name} = pto.alloc_{f'tile{at} : {type_of(name)}' if op == 'tile' else f'multi_tile{at} : {MULTI}'}"
            ]
        case ["slot", name, tiles, number]:
            return [f"%{name} = pto.multi_tile_get %{tiles}[{index(number)}] : {MULTI} -> {VEC}"]
        case ["half", name, tile, row]:
            return [f"%{name} = pto.subview %{tile}[{index(row)}, %c0] sizes [4, 64] : {VEC} -> {TYPES['h']}"]
        case [("load" | "store") as op, tile, array, row]:
            rows, cols = re.search(r"(\d+)x(\d+)", type_of(tile)).groups()
            type = f"!pto.partition_tensor_view<{rows}x{cols}xf32>"
            place = f"offsets = [{index(row)}, %c0], sizes = [{index(rows)}, {index(cols)}]"
            ends = [f"%g{count} : {type}", typed(tile)][:: 1 if op == "load" else -1]
            return [
                f"%g{count} = pto.partition_view %{array.upper()}, {place} : {VIEW} -> {type}",
                f"pto.t{op} ins({ends[0]}) outs({ends[1]})",
            ]
        case ["for", name, bound, "{"]:
            return [f"scf.for %{name} = %c0 to {index(bound)} step %c1 {{"]
        case [("set" | "wait") as op, source, dest, id]:
            return [f"pto.{op}_flag[<PIPE_{source}>, <PIPE_{dest}>, <EVENT_ID{id}>]"]
        case ["barrier", pipe]:
            return [f"pto.barrier <PIPE_{pipe}>"]
        case ["poke", tile]:
            return [f"pto.tsetval ins(%c1, %one : index, f32) outs({typed(tile)})"]
        case ["peek", tile]:
            return [f"%s{count} = pto.tgetval ins(%{tile}, %c1 : {type_of(tile)}, index) outs : f32"]
        case [op, *sources, dest] if op.startswith("t"):
            return [f"pto.{op} ins({typed(*sources)}) outs({typed(dest)})"]
    return [line]


def sync_in(text):
    """The sync instructions of a text, in shorthand, and the tile ops between them."""
    pattern = r"pto\.(set|wait)_flag\w*\[<PIPE_(\w+)>, <PIPE_(\w+)>"
    pattern += r"|pto\.(barrier) <PIPE_(\w+)>|pto\.(t(?!arget)[a-z._]+)[ (]|scf\.(for|if)"
    return [" ".join(filter(None, groups)) for groups in re.findall(pattern, text)]


def random_kernel(seed):
    """Loops of %n0 and %n1 trips and branches on %p0, %p1 and the loop indices, around random work on a few tiles."""
    rng = random.Random(seed)
    kind, arch = rng.choice(["vector", "vector", "cube", ""]), rng.choice(["a3", "a5"])

    def declare(name, unit, slots, op="tile"):
        return f"{op} {name} {rng.randrange(slots) * unit}"

    lines = []
    if kind != "cube":
        lines += [declare(f"v{n}", 1024, 10) for n in range(4)] + [declare(f"w{n}", 8192, 4) for n in range(2)]
        lines += [declare("pair", 4096, 12, "tiles"), "half h0 v0 0", "half h1 v0 4"]
    if kind != "vector":
        lines += [declare(f"{letter}{n}", 4096, 3) for letter in "mlra" for n in range(2)]
    names = iter(range(10**6))

    def vector_work(tiles, row):
        tile = rng.choice(tiles)
        family = [other for other in tiles if other[0] == tile[0]]
        others = rng.choices(family, k=2)
        return rng.choice(
            [f"load {tile} {rng.choice('xxy')} {row}"] * 3
            + [f"store {tile} y {row}"] * 2
            + [f"tadd {others[0]} {others[1]} {tile}", f"tabs {tile} {tile}", f"tabs {others[0]} {tile}"]
            + [rng.choice([f"poke {tile}", f"peek {tile}", "barrier MTE2", f"tneg {tile} {tile}"])]
        )

    def cube_work(row):
        m, left, right, acc = (letter + rng.choice("01") for letter in "mlra")
        return rng.choice(
            [
                *(f"load {m} {array} {row}" for array in "xy"),
                *(f"tmov {m} {factor}" for factor in (left, right)),
                f"tmatmul {left} {right} {acc}",
                f"tmatmul.acc {acc} {left} {right} {acc}",
                f"store {acc} y {row}",
            ]
        )

    def take_turns(depth, rows, conditions):
        """A branch whose sides have tiles of their own."""
        for side, opening in enumerate([f"scf.if %{rng.choice(conditions)} {{", "} else {"][: rng.choice([1, 2, 2])]):
            own = [f"vo{next(names)}" for _ in range(2)]
            lines.extend([opening, *(f"tile {name} {65536 + side * 8192 + n * 2048}" for n, name in enumerate(own))])
            block(max(depth, 2), own, rows, conditions)
        lines.append("}")

    def block(depth, tiles, rows, conditions):
        for _ in range(rng.randint(1, 7 - depth)):
            roll, n = rng.random() if depth < 3 else 1, next(names)
            if roll < 0.2:
                lines.append(f"for i{n} {rng.choice(['n0', 'n1', 'n0', 'n1', '1', '2'])} {{")
                lines.append(f"%row{n} = arith.muli %i{n}, %c{rng.choice([4, 8, 32])} : index")
                lines.append(f"%next{n} = arith.addi %i{n}, %c1 : index")
                lines.append(f"%now{n} = arith.remsi %i{n}, %c2 : index")
                lines.append(f"%then{n} = arith.remsi %next{n}, %c2 : index")
                lines.append(f"%odd{n} = arith.cmpi eq, %now{n}, %c1 : index")
                more = []
                if kind != "cube" and rng.random() < 0.5:
                    lines.extend([f"slot vs{n} pair now{n}", f"slot vt{n} pair then{n}"])
                    lines.extend([f"%at{n}r = arith.muli %now{n}, %c4 : index", f"half hm{n} v1 at{n}r"])
                    lines.append(f"%vu{n} = arith.select %odd{n}, %v1, %v2 : {VEC}")
                    more = [f"vs{n}"] * 6 + rng.choice([[], [f"vt{n}"] * 3, [f"vu{n}"] * 3, [f"hm{n}"] * 9])
                if kind == "vector" and rng.random() < 0.25:
                    take_turns(depth + 1, [*rows, f"row{n}"], [f"odd{n}"])
                else:
                    block(depth + 1, tiles + more, [*rows, f"row{n}", f"row{n}"], [*conditions, f"odd{n}"])
                lines.append("}")
            elif roll < 0.35:
                lines.append(f"scf.if %{rng.choice(conditions)} {{")
                block(depth + 1, tiles, rows, conditions)
                if rng.random() < 0.5:
                    lines.append("} else {")
                    block(depth + 1, tiles, rows, conditions)
                lines.append("}")
            elif roll < 0.39:
                test = [f"peek {rng.choice(tiles)}"] * (kind == "vector" and rng.random() < 0.5)
                lines.append(f"%end{n} = scf.while (%k{n} = %c0) : (index) -> index {{")
                lines.extend([*test, f"%go{n} = arith.cmpi slt, %k{n}, %n1 : index"])
                lines.extend([f"scf.condition(%go{n}) %k{n} : index", "} do {", f"^body(%j{n}: index):"])
                block(depth + 1, tiles, [*rows, f"j{n}"], conditions)
                lines.extend([f"%more{n} = arith.addi %j{n}, %c1 : index", f"scf.yield %more{n} : index", "}"])
            elif roll < 0.42 and kind == "vector":  # two tiles that change places in each iteration
                swapped = f"iter_args(%va{n} = %v2, %vb{n} = %v3) -> ({VEC}, {VEC})"
                lines.append(f"%last{n}:2 = scf.for %i{n} = %c0 to %n0 step %c1 {swapped} {{")
                block(depth + 1, tiles + [f"va{n}", f"vb{n}"] * 4, rows, conditions)
                lines.extend([f"scf.yield %vb{n}, %va{n} : {VEC}, {VEC}", "}"])
            elif roll < 0.45 and kind == "vector":
                lines.append(f"func.call @helper(%v0, %y) : ({VEC}, !pto.ptr<f32>) -> ()")
            elif kind:
                lines.append(cube_work(rng.choice(rows)) if kind == "cube" else vector_work(tiles, rng.choice(rows)))
            else:  # each core keeps to an array of its own, as nothing orders one core after another
                core = rng.choice(["cube", "vector"])
                row = rng.choice(rows)
                work = cube_work(row).replace(" x ", " y ") if core == "cube" else vector_work(tiles, row)
                work = work if core == "cube" else work.replace("store", "load").replace(" y ", " x ")
                lines.extend([f"pto.section.{core} {{", work, "}"])

    everything = ["v0", "v1", "v2", "v3", "h0", "h1", "w0", "w1", "w0"], ["0", "4", "32"], ["p0", "p1"]
    block(0, *everything)
    if rng.random() < 0.15:
        lines += ["cf.br ^again(%c0 : index)", "^again(%turn: index):"]
        block(2, *everything)
        lines += ["%turns = arith.addi %turn, %c1 : index", "%stay = arith.cmpi slt, %turns, %n0 : index"]
        lines += ["cf.cond_br %stay, ^again(%turns : index), ^done", "^done:"]
        block(2, *everything)
    return kernel("\n".join(lines), arch, kind, others=HELPER * any("@helper" in line for line in lines))


def with_sync(text):
    """As a careful author would write it: the flags order each tile, and know nothing of addresses."""
    program = ptolab.load(text)
    insert_sync(program.module, program.target)
    return str(program)
