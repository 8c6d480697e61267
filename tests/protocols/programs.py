"""Seeded random protocols with branches, dependencies, waits, assertions, atomics and caches, written out as source."""

import random

from ptolab.protocols import Protocol

HEADER = """\
p = Protocol("random")
x, y = p.line("l", x=0, y=0)
z = p.variable("z")
r = p.register("r")
"""


def _statement(rng, variable, target, atomics):
    order = rng.choice(["relaxed", "relaxed", "acquire", "release", "acq_rel"])
    value = rng.choice(["1", "1", "1", "2", "2", "a", "b"])
    choices = {
        f"t.store({variable}, {value})": 10,
        f"t.store_release({variable}, {value})": 1,
        f"{target} = t.load({variable})": 8,
        f"{target} = t.load_acquire({variable})": 1,
        f"{target} = t.load(x if a else z)": 1,
        f"t.barrier({rng.choice(['full', 'store', 'load'])!r})": 2,
        f"{target} = t.wait_until({variable}, {rng.choice(['1', 'bool'])}, dcci={rng.random() < 0.4})": 2,
        f"t.wait_until({variable}, bool, acquire={rng.random() < 0.3})": 1,
        f"{target} = t.fetch_add({variable}, 1, {order!r})": atomics,
        f"{target} = t.exchange({variable}, {value}, {order!r})": atomics,
        f"{target} = t.compare_and_swap({variable}, {rng.randrange(2)}, {value}, {order!r})": atomics,
        f"t.compare_and_swap({variable}, {rng.randrange(2)}, {value}, {order!r}, wait=True)": atomics,
        f"t.dcci({rng.choice([variable, ''])})": 1,
        f"assert (a, b) != ({rng.randrange(2)}, {rng.randrange(1, 3)})": 1,
    }
    return rng.choices(list(choices), list(choices.values()))[0]


def source(seed, caches):
    rng = random.Random(seed)
    names = rng.sample("xyzr", rng.choice([2, 2, 3]))
    count = rng.choice([2, 2, 3])
    atomics = 2 if seed % 3 == 0 else 0  # the weight of each atomic statement
    lines = []
    for index in range(count):
        lines += ["@p.aicore" if caches and rng.random() < 0.5 else "@p.thread", f"def t{index}(t):", "    a = b = 0"]
        for step in range(rng.randint(2, 7 - count)):
            # Threads that go round the variables out of step are the ones that can show a reordering.
            variable = names[(index + step) % len(names)] if rng.random() < 0.8 else rng.choice(names)
            guard = f"if {rng.choice(['a', 'b', 'not a'])}: " if rng.random() < 0.2 else ""
            lines.append(f"    {guard}{_statement(rng, variable, 'ab'[step % 2], atomics)}")
        lines.append(f"    return {rng.choice(['a, b', 'a, b', 'b'])}")
    return HEADER + "\n".join(lines)


def compiled(text):
    namespace = {"Protocol": Protocol}
    exec(compile(text, "random.py", "exec"), namespace)
    return namespace["p"]


def behaviour(result):
    assert not result.incomplete
    return {violation.key for violation in result.violations}, {tuple(end.items()) for end in result.outcomes}
