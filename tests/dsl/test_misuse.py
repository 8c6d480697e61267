"""Each kernel here is wrong. The comment on the line at fault is a part of the error that it must raise there."""

import inspect

import numpy as np
import pytest

import ptolab
from ptolab import pto

CASES = []


def wrong(function):
    CASES.append(function)
    return function


@wrong
def python_if(x, n):
    if n > 0:  # write `with pto.if_(condition):`
        pto.pipe_barrier("V")


@wrong
def python_min(x, n):
    min(n, 4)  # pto.min


@wrong
def list_subscript(x, n):
    [1, 2][n]  # pto.alloc_tiles


def counts(n):
    for _ in range(n):  # write pto.range(...)
        pass


@wrong
def range_in_a_plain_helper(x, n):
    counts(n)


def advances(x):
    row = 0
    for _ in pto.range(4):  # `row` changes from one iteration to the next
        pto.load(x[row])
        row = row + 1


@wrong
def state_in_a_plain_helper(x, n):
    advances(x)


@wrong
def state_in_a_with(x, n):
    row = 0
    with pto.for_(0, n):  # .carry(row=...)
        pto.load(x[row])
        row += 1


@wrong
def state_in_a_list(x, n):
    rows = [0]
    for _ in range(n):  # changes `rows[0]`
        rows[0] += 1


@wrong
def state_in_a_dict(x, n):
    state = {"rows": [0]}
    for _ in range(n):  # changes `state['rows'][0]`
        state["rows"][0] += 1


@wrong
def growing_list(x, n):
    tiles = []
    for _ in range(n):  # changes `tiles`
        tiles.append(pto.load(x))


class Ring:
    slot = 0

    def advance(self):
        self.slot ^= 1


@wrong
def state_in_an_attribute(x, n):
    ring = Ring()
    with pto.if_(n > 1):  # changes `ring.slot`
        ring.advance()


loads = 0


def counted_load(x):
    global loads
    loads += 1
    return pto.load(x)


@wrong
def state_in_a_helpers_global(x, n):
    while n > 0:  # changes `loads`
        counted_load(x)
        n -= 1


@wrong
def state_in_a_closure(x, n):
    row = 0

    def advance():
        nonlocal row
        row += 1

    for _ in range(n):  # changes `row`
        pto.load(x[row])
        advance()


@wrong
def state_in_an_iterator(x, n):
    rows = iter(range(4))
    for _ in range(n):  # changes `rows`
        pto.load(x[next(rows)])


@wrong
def number_set_in_a_branch(x, n):
    row = 0
    with pto.if_(n > 1):  # use pto.select
        row = 1
    pto.load(x[row])


@wrong
def tile_outside_its_loop(x, n):
    for i in range(n):
        tile = pto.load(x[i])
    x[0] = tile  # `tile` was made inside the loop on line


@wrong
def counter_outside_its_loop(x, n):
    for i in pto.range(4):  # noqa: B007
        pass
    pto.print(i)  # `i` was made inside the loop


@wrong
def tile_outside_its_section(x, n):
    with pto.section("vector"):
        tile = pto.load(x)
    x[:] = tile  # cores share data only through global memory


@wrong
def section_in_a_section(x, n):
    with pto.section("vector"), pto.section("cube"):  # already for the vector core
        pass


@wrong
def break_from_a_loop(x, n):
    for _ in pto.range(n):  # cannot be left with `break`
        break


@wrong
def break_under_a_branch(x, n):
    for i in range(4):
        with pto.if_(n == i):
            break  # cannot be left with `break`


@wrong
def return_under_a_branch(x, n):
    with pto.if_(n > 0):
        for _ in range(2):
            return  # put what should be skipped under


@wrong
def enumerated_loop(x, n):
    for _, _ in enumerate(pto.range(n)):  # compute from i
        pass


@wrong
def tile_comparison(x, n):
    if pto.load(x) == 0:  # pto.tile.cmp
        pass


@wrong
def formatted(x, n):
    pto.print(f"n = {n}")  # pto.print("x = %d", x)


@wrong
def matmul_from_ub(x, n):
    pto.load(x) @ pto.load(x)  # memory_space='mat'


@wrong
def fresh_tile_carried(x, n):
    total = pto.load(x[0])
    for i in range(n):  # `total += ...`
        total = total + pto.load(x[i])


@wrong
def tensor_carried(x, n):
    for _ in range(n):  # change an offset
        x = x[1:]


@wrong
def integer_becomes_float(x, n):
    total = 0
    for i in range(n):  # such as pto.f32(0)
        total += x[i, 0]


@wrong
def shapes_differ(x, n):
    pto.load(x) + pto.load(x[:4])  # 16x32 and 4x32


@wrong
def types_differ(x, n):
    pto.load(x) + pto.load(x).astype(pto.f16)  # f32 and f16


@wrong
def load_of_another_shape(x, n):
    pto.tile.load(x[:4], pto.alloc_tile([8, 32], pto.f32))  # 4x32


@wrong
def store_of_another_shape(x, n):
    x[:4] = pto.load(x[:8])  # 8x32


@wrong
def store_of_too_little(x, n):
    x[:8] = pto.load(x[:4])  # the slice is 8x32


@wrong
def store_of_another_type(x, n):
    x[:] = pto.load(x).astype(pto.i32)  # astype


@wrong
def rows_not_aligned(x, n):
    pto.alloc_tile([4, 5], pto.f32)  # give it 8 elements


@wrong
def run_time_shape(x, n):
    pto.load(x[:n])  # give the run-time size as its valid_shape


@wrong
def slice_past_the_end(x, n):
    pto.load(x[8:24])  # axis 0 has 16 elements


@wrong
def tensor_for_a_tile(x, n):
    pto.tile.exp(x, pto.alloc_tile([16, 32], pto.f32))  # load it into one first


@wrong
def tensor_arithmetic(x, n):
    x + x  # pto.load(...)


@wrong
def number_for_a_tile(x, n):
    pto.tile.add(pto.load(x), 1.0)  # such as adds


@wrong
def numpy_type(x, n):
    pto.alloc_tile([8], np.float32)  # such as pto.f32


@wrong
def numpy_function(x, n):
    np.exp(pto.load(x))  # pto.tile


@wrong
def unknown_case(x, n):
    pto.tile.exp(pto.load(x), precision="best")  # one of default, high_precision


@wrong
def true_division(x, n):
    n / 2  # write `//`


@wrong
def float_offset(x, n):
    x[n * 0.5]  # expected an integer


@wrong
def literal_too_large(x, n):
    pto.i8(300)  # does not fit in i8


@wrong
def returns_a_tile(x, n):  # store its results into an argument
    return pto.load(x)


@pytest.mark.parametrize("function", CASES)
def test_fails_at_the_line_and_says_what_to_write(function):
    with pytest.raises(ptolab.InputError) as caught:
        pto.jit(function)(np.zeros((16, 32), np.float32), 3)
    at = caught.value.location
    assert __file__.endswith(at.file)
    assert at.text == inspect.getsource(inspect.getmodule(function)).split("\n")[at.line - 1]
    _, marked, wanted = at.text.partition("  # ")
    assert marked and wanted in caught.value.message, caught.value


def test_outside_a_kernel():
    with pytest.raises(ptolab.InputError, match=r"marked @pto\.jit"):
        pto.alloc_tile([8], pto.f32)


def test_a_value_of_another_trace():
    kept = []
    pto.jit(lambda: kept.append(pto.get_block_idx())).ir()
    with pytest.raises(ptolab.InputError, match="belongs to another kernel"):
        pto.jit(lambda: pto.print(kept[0])).ir()


def test_a_misspelt_name():
    with pytest.raises(AttributeError, match=r"did you mean pto\.tile\.rowsum\?"):
        _ = pto.tile.row_sum
