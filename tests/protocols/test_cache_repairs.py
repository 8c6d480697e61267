"""Repairs that add a `dcci`, written back into the source and compared with trying every smaller set."""

from itertools import combinations

import pytest
from protocols.programs import compiled

from ptolab.protocols.barriers import advise
from ptolab.protocols.explorer import explore

# The two threads, each with its decorator, and the kinds that the repair needs.
SHAPES = {
    "core to core": (
        ["aicore", "t.store(x, 1)", "t.store(y, 1)"],
        ["aicore", "t.wait_until(y, 1)", "assert t.load(x)"],
        ["dcci", "dcci", "dcci-on-miss"],
    ),
    "stale copy": (
        ["thread", "t.store(x, 1)", "t.store(go, 1)"],
        ["aicore", "t.load(x)", "t.wait_until(go, 1)", "assert t.load(x)"],
        ["store", "dcci"],
    ),
    "result": (
        ["aicore", "t.store(x, 1)", "t.store(go, 1)"],
        ["thread", "t.wait_until(go, 1)", "assert t.load(x)"],
        ["dcci", "load"],
    ),
    "atomic flag": (
        ["aicore", "t.store(x, 1)", "t.fetch_add(y, 1)"],
        ["thread", "t.wait_until(y, 1, acquire=True)", "assert t.load(x)"],
        ["dcci"],
    ),
}


def shape(name, edits=()):
    """The shape with each (kind, line, before) written in, and every `dcci` that could be."""
    lines = ["p = Protocol('shape')", "x, y = map(p.variable, 'xy')", "go = p.register('go')"]
    for index, (decorator, *statements) in enumerate(SHAPES[name][:2]):
        lines += [f"@p.{decorator}", f"def t{index}(t):", *(f"    {statement}" for statement in statements)]
    accesses = {number: line.partition("(")[2][0] for number, line in enumerate(lines, 1) if " t." in line}
    accesses = {number: variable for number, variable in accesses.items() if variable in "xy"}
    for kind, number, before in edits:
        line = lines[number - 1].strip()
        if kind == "dcci-on-miss":
            lines[number - 1] = "    " + line.replace("until(y, 1", "until(y, 1, dcci=True")
        else:
            call = f"t.dcci({accesses[number]})" if kind == "dcci" else f"t.barrier({kind!r})"
            lines[number - 1] = f"    {call}; {line}" if before else f"    {line}; {call}"
    kinds = [("dcci", True), ("dcci", False), ("dcci-on-miss", False)]
    return compiled("\n".join(lines)), [(kind, number, before) for number in accesses for kind, before in kinds]


@pytest.mark.parametrize("name", SHAPES)
def test_a_repair_works_and_fewer_cache_operations_do_not(name):
    protocol, possible = shape(name)
    repair = advise(protocol).repair
    assert [edit.kind for edit in repair] == SHAPES[name][2]
    assert explore(shape(name, [(edit.kind, edit.site.line, edit.before) for edit in repair])[0]).verdict == "clean"
    count = sum(edit.kind.startswith("dcci") for edit in repair)
    for fewer in combinations(possible, count - 1):
        assert explore(shape(name, fewer)[0], "sc").verdict == "error"


def test_no_dcci_repairs_two_writers_of_one_line():
    text = "p = Protocol('shared')\nx, y = p.line('l', x=0, y=0)\n"
    text += "p.aicore(lambda t: t.store(x, 1))\np.thread(lambda t: t.store(y, 1), 'other')\n"
    text += "@p.at_end\ndef kept(end):\n    assert end['l.y'] == 1"
    advice = advise(compiled(text))
    assert advice.repair is None
    assert "whatever dcci is added" in advice.why_not
