"""Blocks whose scalar code runs ahead give the values and the findings that they give in the ordinary way."""

import random

import numpy as np
import pytest
from kernel_text import ROW, cube_tile, function, kinds, load, outcome, store

import ptolab
from ptolab import In, Out
from ptolab.device import backlog
from ptolab.device.run_ahead import RunAhead

BLOCKS = 12
POINTERS = "%x: !pto.ptr<f32>, %y: !pto.ptr<f32>"


@pytest.fixture
def ahead(monkeypatch):
    """The blocks that ran ahead."""
    traces, original = [], RunAhead.next_blocks

    def next_blocks(*arguments):
        traces.extend(taken := original(*arguments))
        return taken

    monkeypatch.setattr(RunAhead, "next_blocks", next_blocks)
    return traces


def doubling(before="", source_row="%block", between=""):
    body = f"""%t = pto.alloc_tile : {ROW}
    {before}{load("from", "%x", "%t", ROW, 1, 8, row=source_row, height="%c128")}{between}
    pto.tadd ins(%t, %t : {ROW}, {ROW}) outs(%t : {ROW})
    {store("to", "%y", "%t", ROW, 1, 8, row="%block")}"""
    return function(body, POINTERS, kind="vector")


def on_both_engines(text, *arrays, **options):
    """The fast engine's report, which is the reference engine's too. The arrays hold the results of both."""
    copies = [array.copy() for array in arrays]
    report = outcome(text, *arrays, blocks=BLOCKS, check=True, **options)
    assert str(report) == str(outcome(text, *copies, blocks=BLOCKS, check=True, engine="reference", **options))
    assert [array.tobytes() for array in arrays] == [copy.tobytes() for copy in copies]
    return report


def rows(count=BLOCKS):
    return np.arange(count * 8, dtype=np.float32).reshape(count, 8)


def test_each_block_gets_its_own_values(ahead):
    x, y = rows(), np.zeros_like(rows())
    assert on_both_engines(doubling(), x, y, insert_sync=True).verdict == "clean"
    assert (y == 2 * x).all()
    assert len(ahead) == BLOCKS


def test_a_race_is_found_in_blocks_that_ran_ahead(ahead):
    assert "race" in kinds(on_both_engines(doubling(), rows(), rows()))
    assert len(ahead) == BLOCKS


def test_one_block_that_leaves_its_buffer_is_reported_and_the_others_run():
    x, y = rows(BLOCKS - 1), np.zeros_like(rows())
    assert kinds(on_both_engines(doubling(), x, y, insert_sync=True)) == ["out-of-bounds"]
    assert (y[:-1] == 2 * x).all()


def test_a_wait_that_nothing_sets_is_a_deadlock():
    text = doubling(between="pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]")
    assert "deadlock" in kinds(on_both_engines(text, rows(), rows()))


def test_a_division_by_zero_in_one_block_is_reported():
    text = doubling(before="%q = arith.divsi %c1, %block : index\n", source_row="%q")
    assert kinds(on_both_engines(text, rows(), rows(), insert_sync=True)) == ["invalid"]


def test_scalar_code_sees_what_its_own_block_stored(ahead):
    after = f"""%first = arith.muli %block, %c8 : index
    %seen = pto.load_scalar %y[%first] : !pto.ptr<f32> -> f32
    pto.tadds ins(%t, %seen : {ROW}, f32) outs(%t : {ROW})
    {store("again", "%y", "%t", ROW, 1, 8, row="%block")}
    return"""
    x, y = rows(), np.zeros_like(rows())
    on_both_engines(doubling().replace("return", after), x, y, insert_sync=True)
    assert (y == 2 * x + 2 * x[:, :1]).all()
    assert not ahead


@pytest.mark.parametrize(("first", "offset"), [(0, 0), (4, -4), (0, -1), (0, 1)])
def test_scalar_code_reads_at_any_offset_from_a_parameter(first, offset):
    before = f"""%first = arith.constant {first} : index
    %offset = arith.constant {offset} : index
    %moved = pto.addptr %order, %first : !pto.ptr<i32> -> !pto.ptr<i32>
    %at = arith.addi %block, %offset : index
    %picked = pto.load_scalar {"%moved" if first else "%order"}[%at] : !pto.ptr<i32> -> i32
    %row = arith.index_cast %picked : i32 to index
    """
    text = doubling(before, "%row").replace(POINTERS, f"{POINTERS}, %order: !pto.ptr<i32>")
    x, y, order = rows(), rows(), np.arange(BLOCKS, dtype=np.int32)[::-1].copy()
    report = on_both_engines(text, x, y, order, insert_sync=True)
    assert kinds(report) == (["out-of-bounds"] if first + offset else [])
    assert first + offset or (y == 2 * x[order]).all()


def test_a_large_scalar_argument_wraps_around_as_usual():
    before = "%zero = arith.muli %large, %c4 : index\n%row = arith.addi %zero, %block : index\n"
    x, y = rows(), rows()
    text = doubling(before, "%row").replace(POINTERS, f"{POINTERS}, %large: index")
    assert outcome(text, x, y, 1 << 62, blocks=BLOCKS, insert_sync=True).verdict == "clean"
    assert (y == 2 * x).all()


def test_one_array_may_be_both_input_and_output(ahead):
    x = rows()
    assert outcome(doubling(), x, x, blocks=BLOCKS, insert_sync=True, check=True).verdict == "clean"
    assert (x == 2 * rows()).all()
    assert len(ahead) == BLOCKS


def k_loop(row_of_b, attrs="", element="i8", total="i32", result="i32", rows_per_block=32):
    """Each block multiplies its own 32 rows of %a, side by side, by two tiles of %b, and stores after each step."""
    shapes = {"ta": ("mat", 16, 32), "tb": ("mat", 32, 32), "l": ("left", 16, 32), "r": ("right", 32, 32)}
    t = {name: cube_tile(*shape, element) for name, shape in shapes.items()} | {"acc": cube_tile("acc", 16, 32, total)}
    body = "".join(f"%{name} = pto.alloc_tile : {type}\n" for name, type in t.items())
    body += (
        f"%a0 = arith.muli %block, %c{rows_per_block} : index\n%a1 = arith.addi %a0, %c16 : index\n%b0 = {row_of_b}\n"
    )
    body += "%b1 = arith.constant 32 : index\n%all = arith.constant 1024 : index\n"
    for step, multiply in enumerate(["tmatmul ins(%l, %r : ", f"tmatmul.acc ins(%acc, %l, %r : {t['acc']}, "]):
        body += load(f"va{step}", "%a", "%ta", t["ta"], 16, 32, element, row=f"%a{step}", height="%all")
        body += load(f"vb{step}", "%b", "%tb", t["tb"], 32, 32, element, row=f"%b{step}", height="%all")
        body += f"""pto.tmov ins(%ta : {t["ta"]}) outs(%l : {t["l"]})
        pto.tmov ins(%tb : {t["tb"]}) outs(%r : {t["r"]})
        pto.{multiply}{t["l"]}, {t["r"]}) outs(%acc : {t["acc"]})
        {store(f"to{step}", "%out", "%acc", t["acc"], 16, 32, result, attrs, row=f"%a{step}")}"""
    return function(body, f"%a: !pto.ptr<{element}>, %b: !pto.ptr<{element}>, %out: !pto.ptr<{result}>", kind="cube")


@pytest.mark.parametrize("adds", [False, True])
@pytest.mark.parametrize("shift", [0, 1], ids=["one form", "a form for each block"])
def test_cube_blocks_store_their_own_products(ahead, shift, adds):
    random = np.random.default_rng(0)
    a, b = random.integers(-128, 128, (BLOCKS, 2, 16, 32), np.int8), random.integers(-128, 128, (64, 32), np.int8)
    out = np.ones((BLOCKS, 2, 16, 32), np.int32)
    attrs = "{atomicType = #pto<atomic_type atomic_add>}" if adds else ""
    text = k_loop(f"arith.muli %block, %c{shift} : index", attrs)
    assert on_both_engines(text, a, b, out, insert_sync=True).verdict == "clean"
    firsts = np.stack([a[block, 0].astype(int) @ b[shift * block :][:32] for block in range(BLOCKS)])
    assert (out == np.stack([firsts, firsts + a[:, 1].astype(int) @ b[32:]], axis=1) + adds).all()
    assert len(ahead) == BLOCKS


@pytest.mark.parametrize(("shift", "second"), [(0, 32 + 32), (16, 32 + 32 * 32)])
def test_a_cube_block_may_store_over_its_first_factor_or_its_next(ahead, shift, second):
    data, b = np.ones((BLOCKS * 64 + 16, 32), np.float16), np.ones((64, 32), np.float16)
    text = k_loop("arith.constant 0 : index", element="f16", total="f32", result="f16", rows_per_block=64)
    outcome(text, data[:-16], b, data[shift:], blocks=BLOCKS, insert_sync=True)
    assert (data[:-16].reshape(BLOCKS, 4, -1)[:, 1 + shift // 16] == second).all()
    assert len(ahead) == BLOCKS


def test_atomic_adds_come_in_the_order_of_the_blocks(ahead):
    adding = "{atomicType = #pto<atomic_type atomic_add>}"
    twice = "".join(store(name, "%y", "%t", ROW, 1, 8, attrs=adding) for name in ("first", "second"))
    busy = f"pto.tabs ins(%t : {ROW}) outs(%t : {ROW})\n" * 8
    body = f"%t = pto.alloc_tile : {ROW}\n{load('from', '%x', '%t', ROW, 1, 8, row='%block', height='%c128')}"
    x = np.random.default_rng(0).standard_normal((BLOCKS, 8), np.float32)
    on_both_engines(function(body + busy + twice, POINTERS, kind="vector"), x, rows(1), insert_sync=True)
    assert len(ahead) == BLOCKS


def test_a_rule_that_only_some_blocks_break_is_reported():
    tile = "!pto.tile_buf<vec, 1x8xf32, valid=?x?>"
    body = f"""%is_late = arith.cmpi sgt, %block, %c2 : index
    %cols = arith.select %is_late, %c16, %c8 : index
    %t = pto.alloc_tile valid_row = %c1 valid_col = %cols : {tile}
    %one = arith.constant 1.0 : f32
    pto.texpands ins(%one : f32) outs(%t : {tile})"""
    assert kinds(on_both_engines(function(body, kind="vector"), insert_sync=True)) == ["invalid"]


ADDING = f"""func.func @add(%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %z: !pto.ptr<f32>) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %t = pto.alloc_tile : {ROW}
  %u = pto.alloc_tile : {ROW}
  {load("a", "%x", "%t", ROW, 1, 8)}{load("b", "%y", "%u", ROW, 1, 8)}
  pto.tadd ins(%t, %u : {ROW}, {ROW}) outs(%t : {ROW})
  {store("c", "%z", "%t", ROW, 1, 8)}
  return
}}"""


@pytest.mark.parametrize("seed", range(12))
def test_tasks_see_what_earlier_tasks_and_the_host_wrote(seed, ahead, monkeypatch):
    """Rows of two arguments that share memory, and of short-lived tensors, are added in a random chain."""
    monkeypatch.setattr(backlog, "_MAX_LEVELS", 256 if seed % 2 else 3)
    choose, wanted, data = random.Random(seed), rows(24), rows(24)

    async def chain(graph, low, high):
        places = [(low[row], wanted[row]) for row in range(16)] + [(high[row], wanted[8 + row]) for row in range(16)]
        last = []
        for _ in range(80):
            (x, first), (y, second) = choose.choices(places, k=2)
            if choose.random() < 0.3:
                places.append((graph.alloc((8,), "f32"), np.zeros(8, np.float32)))
            z, total = places[-1] if not places[-1][1].any() else choose.choice(places)
            last = [graph.submit("add", In(x), In(y), Out(z), after=last)]
            total[...] = first + second
            if choose.random() < 0.03:
                assert await graph.read(z, 1) == total[1]
            if choose.random() < 0.1:
                await graph.wait(last[0])
                await graph.write(x, 2, value=5)
                first[2] = 5

    program = ptolab.Orchestration(chain, ptolab.load(ADDING))
    assert program.run(data[:16], data[8:], insert_sync=True, check=False).verdict == "clean"
    assert (data == wanted).all()
    assert len(ahead) == 80
