"""Writes kernels whose control flow depends on the sizes %n and %m."""

from kernel_text import function

TILE = "!pto.tile_buf<vec, 1x64xf32>"
WHOLE, PART = "!pto.tensor_view<?x?xf32>", "!pto.partition_tensor_view<1x64xf32>"


class Writer:
    """Integers are names or numbers. `x` and `y` are views of `rows` rows."""

    def __init__(self, params="%n: index", rows="%n"):
        self.params, self.lines, self.count = params, [], 0
        for name in "xy":
            shape = f"shape = [{self.name(rows)}, %c64], strides = [%c64, %c1]"
            self.add(f"%{name}_all = pto.make_tensor_view %{name}, {shape} : {WHOLE}")

    def add(self, line):
        self.lines.append(line)

    def value(self, text):
        self.count += 1
        self.add(f"%v{self.count} = {text}")
        return f"%v{self.count}"

    def name(self, number):
        return number if isinstance(number, str) else self.value(f"arith.constant {number} : index")

    def op(self, name, a, b):
        return self.value(f"arith.{name} {self.name(a)}, {self.name(b)} : index")

    def test(self, predicate, a, b):
        return self.op(f"cmpi {predicate},", a, b)

    def loop(self, upper, lower=0, step=1):
        bounds = f"{self.name(lower)} to {self.name(upper)} step {self.name(step)}"
        self.count += 1
        self.add(f"scf.for %i{self.count} = {bounds} {{")
        return f"%i{self.count}"

    def when(self, test):
        self.add(f"scf.if {test} {{")

    def end(self):
        self.add("}")

    def tile(self, slot=0):
        address = self.value(f"arith.index_cast {self.op('muli', slot, 256)} : index to i64")
        return self.value(f"pto.alloc_tile addr = {address} : {TILE}")

    def row(self, view, row):
        cut = f"offsets = [{self.name(row)}, %c0], sizes = [%c1, %c64]"
        return self.value(f"pto.partition_view %{view}_all, {cut} : {WHOLE} -> {PART}")

    def load(self, row, slot=0):
        self.add(f"pto.tload ins({self.row('x', row)} : {PART}) outs({self.tile(slot)} : {TILE})")

    def store(self, row, slot=0):
        self.add(f"pto.tstore ins({self.tile(slot)} : {TILE}) outs({self.row('y', row)} : {PART})")

    def flag(self, verb, source, dest, id=0):
        self.add(f"pto.{verb}_flag_dyn[<PIPE_{source}>, <PIPE_{dest}>, {self.name(id)}]")

    def hand_over(self, source, dest):
        self.flag("set", source, dest, 7)
        self.flag("wait", source, dest, 7)

    def copy(self, source, dest):
        """One row, with all the sync that it needs."""
        self.load(source)
        self.hand_over("MTE2", "MTE3")
        self.store(dest)
        self.hand_over("MTE3", "MTE2")

    def __str__(self):
        params = ", ".join(filter(None, ["%x: !pto.ptr<f32>, %y: !pto.ptr<f32>", self.params]))
        return function("\n".join(self.lines), params, kind="vector")


def ring(slots, releases=True):
    """Copies %n rows through a ring of tiles."""
    w = Writer()
    for slot in range(slots if releases else 0):
        w.flag("set", "MTE3", "MTE2", slot)
    i = w.loop("%n")
    slot = w.op("remsi", i, slots)
    if releases:
        w.flag("wait", "MTE3", "MTE2", slot)
    w.load(i, slot)
    w.hand_over("MTE2", "MTE3")
    w.store(i, slot)
    if releases:
        w.flag("set", "MTE3", "MTE2", slot)
    w.end()
    for slot in range(slots if releases else 0):
        w.flag("wait", "MTE3", "MTE2", slot)
    return w
