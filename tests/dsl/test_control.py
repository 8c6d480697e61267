"""A function with loops and branches gives the same numbers as a kernel as it does in plain Python."""

import random
import runpy

import numpy as np
import pytest

from ptolab import pto


def traced(function, n):
    helper = pto.func(ast_rewrite=True)(function)

    @pto.jit
    def kernel(out, n: pto.index):
        for at, value in enumerate(helper(n)):
            out[at] = value
        pto.flush_cache()

    out = np.zeros(len(function(1)), np.int64)
    kernel(out, n)
    return tuple(out.tolist())


def fibonacci(n):
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a, b


def read_only_in_the_loop(n):
    offset, last = 0, -1
    for _ in range(n):
        last = offset
        offset += 32
    return (last,)


def backwards(n):
    digits = 0
    for i in range(n, -3, -2):
        digits = digits * 10 + i % 4
    return (digits,)


def collatz(n):
    steps = 0
    while n > 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return (steps,)


def static_loops_stay_python(n):
    total, k = n, 0
    while True:
        k += 1
        if k == 2:
            continue
        if k > 3:
            break
        total += [10, 20, 30, 40][k]
    for k in range(9):
        if k == 2:
            break
        total += k
    else:
        total = 0
    return total, k


def branches(n):
    kind = 0
    if n > 2 and not n == 5:  # noqa: SIM201
        kind, fresh = 1, n
    elif n == 0 or 10 // n == 2:
        fresh = 7
    else:
        kind += 2
        fresh = -n
    return kind, fresh


def closure_reads_a_carried_value(n):
    total = 0

    def doubled():
        return total * 2

    for i in range(n):
        total = doubled() + i
    return (doubled(),)


@pytest.mark.parametrize("n", [0, 1, 5, 7])
@pytest.mark.parametrize(
    "function",
    [
        fibonacci,
        read_only_in_the_loop,
        backwards,
        collatz,
        static_loops_stay_python,
        branches,
        closure_reads_a_carried_value,
    ],
)
def test_same_as_python(function, n):
    assert traced(function, n) == function(n)


def statements(choose, depth):
    for _ in range(choose.randint(1, 3)):
        x, y, z = (choose.choice("abcn") for _ in range(3))
        heads = [f"if {x} % 3 > {y} % 2:", f"for i{depth} in range({x} % 3):", f"for i{depth} in range(2):"]
        if depth and choose.random() < 0.6:
            head = choose.choice(heads)
            yield head
            yield from ("    " + line for line in statements(choose, depth - 1))
            if head.startswith("if") and choose.random() < 0.5:
                yield "else:"
                yield from ("    " + line for line in statements(choose, depth - 1))
        else:
            yield choose.choice([f"{x} = ({y} * 3 - {z}) % 101", f"{x} += 1", f"{x} = 4", f"{x}, {y} = {y}, {x}"])


@pytest.mark.parametrize("seed", range(60))
def test_random_programs(seed, tmp_path):
    choose = random.Random(seed)
    lines = ["a, b, c = 1, 2, n", *statements(choose, 3), f"return {', '.join(choose.sample('abcn', 2))}"]
    path = tmp_path / "generated.py"
    path.write_text("def function(n):\n" + "".join(f"    {line}\n" for line in lines))
    function = runpy.run_path(str(path))["function"]
    for n in (2, 7):
        assert traced(function, n) == function(n), "\n".join(lines)


def test_explicit_forms():
    @pto.jit
    def kernel(out, n: pto.i32):
        loop = pto.for_(0, n, step=2).carry(total=pto.i32(0))
        with loop:
            with pto.if_(loop.iv > 2) as branch:
                with branch.then_:
                    branch.assign(term=loop.iv)
                with branch.else_:
                    branch.assign(term=100)
            loop.update(total=loop.total + branch.term)
        out[0] = loop.final("total")
        with pto.for_(1, 4) as i:
            with pto.if_(i == 2):
                out[i] = 1
            with pto.else_():
                out[i] = -i
        pto.flush_cache()

    kernel.test(pto.expect(np.array([100 + 100 + 4 + 6, -1, 1, -3], np.int32)), 7)


def test_a_loop_swaps_tiles():
    @pto.jit
    def kernel(x, out, n: pto.i32):
        old = pto.load(x)
        new = old.like()
        for _ in range(n):
            pto.tile.adds(old, 1, new)
            old, new = new, old
        out[:] = old

    x = np.arange(64, dtype=np.float32)
    kernel.test(x, pto.expect(x + 3), 3)


def test_a_tile_updated_in_place_is_not_carried():
    @pto.jit
    def kernel(x, out):
        total = pto.load(x[0])
        for i in pto.range(1, 4):
            total += pto.load(x[i])
        out[:] = total

    x = np.arange(256, dtype=np.float32).reshape(4, 64)
    kernel.test(x, pto.expect(x.sum(axis=0)))
    assert "iter_args" not in kernel.ir(x, x[0])


def test_a_kernel_with_no_source_file():
    namespace = {"pto": pto}
    exec("def fill(out):\n for i in pto.range(4):\n  out[i] = pto.alloc_tile([8], pto.f32).fill(i)", namespace)
    pto.jit(namespace["fill"]).test(pto.expect(np.arange(4.0).repeat(8).reshape(4, 8)))


def test_a_module_that_is_edited_and_run_again(tmp_path):
    path = tmp_path / "edited.py"
    for step in (1, 20):
        path.write_text(f"def function(n):\n    k = 0\n    for _ in range(n):\n        k += {step}\n    return (k,)\n")
        assert traced(runpy.run_path(str(path))["function"], 3) == (3 * step,)
