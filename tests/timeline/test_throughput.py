"""L2 and HBM, the totals of tasks and kernels, and what bounds them."""

import numpy as np
import pytest
from kernel_text import function, load, outcome, view
from timeline.recorded import CHAIN, LOAD, diamond, recorded, tasks
from timeline.test_one_core import CUBE_TILES, buffered

from ptolab import costs
from ptolab.report import profile
from ptolab.timeline.throughput import Bound

TILE = "!pto.tile_buf<vec, 8x64xf32>"
MISS = 69  # 2,048 bytes at 720 / 24 a cycle
EIGHT_LOADS = "".join(f"load v0 x {8 * number}\n" for number in range(8))


def test_only_the_first_load_of_a_window_goes_to_hbm():
    assert recorded("load v0 x 0\nload v1 x 0\nload v2 x 8").timeline().cycles == MISS + LOAD + MISS


def test_what_was_just_stored_is_in_l2():
    (total,) = recorded("store v0 y 0\nbarrier ALL\nload v1 y 0\nload v2 x 0").timeline().tasks
    assert (total.loaded, total.from_hbm, total.stored) == (4096, 2048, 2048)


@pytest.mark.parametrize(("tiles", "passes_from_hbm"), [(512, 1), (513, 2)])
def test_l2_drops_what_was_used_longest_ago(monkeypatch, tiles, passes_from_hbm):
    monkeypatch.setattr(costs, "l2_size", lambda target: costs.Figure("L2", 1, "MiB"))
    text = function(
        f"""%t = pto.alloc_tile : {TILE}
        %c512 = arith.constant 512 : index
        scf.for %pass = %c0 to %c2 step %c1 {{
          scf.for %i = %c0 to %n step %c512 {{
            %at = pto.addptr %x, %i : <f32> -> <f32>
            {load("v", "%at", "%t", TILE, 8, 64)}
          }}
        }}""",
        "%x: !pto.ptr<f32>, %n: index",
        kind="vector",
    )
    (total,) = outcome(text, np.ones(512 * tiles, np.float32), 512 * tiles, record=True, check=False).timeline().tasks
    assert total.from_hbm == passes_from_hbm * 2048 * tiles


@pytest.mark.parametrize(("blocks", "cycles"), [(1, MISS), (24, MISS), (48, 137)])
def test_cores_share_the_bandwidth_of_hbm(blocks, cycles):
    body = f"""%t = pto.alloc_tile : {TILE}
        %c512 = arith.constant 512 : index
        %offset = arith.muli %block, %c512 : index
        %at = pto.addptr %x, %offset : <f32> -> <f32>
        {load("v", "%at", "%t", TILE, 8, 64)}"""
    text = function(body, "%x: !pto.ptr<f32>", kind="vector")
    assert outcome(text, np.ones(512 * blocks, np.float32), blocks=blocks, record=True).timeline().cycles == cycles


def test_a_product_counts_twice_and_an_element_once():
    (cube,) = recorded("tmatmul l0 r0 a0", kind="cube", tiles=CUBE_TILES).timeline().kernels
    (vector,) = recorded(CHAIN, blocks=3).timeline().kernels
    assert (cube.flops, vector.flops, vector.cores) == (2 * 32**3, 3 * 8 * 64, 3)


def test_a_kernel_sums_up_its_tasks():
    timeline = tasks(diamond).timeline()
    (kernel,) = timeline.kernels
    assert (kernel.tasks, kernel.loaded, kernel.bound) == (4, 4 * 2048, Bound.DISPATCH)
    assert kernel.cycles == sum(task.cycles for task in timeline.tasks)
    assert [bool(task.critical) for task in timeline.tasks] == [True, True, True, False]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (EIGHT_LOADS, "bound by HBM"),
        ("for i 64 {\nload v0 x 0\n}", "bound by loads"),
        ("for i 64 {\ntexp v0 v1\n}", "bound by vector arithmetic"),
        (buffered(1), "Double-buffer"),
    ],
)
def test_the_profile_says_what_bounds_a_kernel(body, words):
    (sentence,) = profile.bounds(recorded(body).timeline())
    assert words in sentence
    assert "1 of 48 vector cores" in sentence


ROW = "!pto.tile_buf<vec, 1x4096xf32>"
GET = "pto.comm.tget(%to, %from, buf(%ping, %pong) : {0}, {0}, {1}, {1})"
GET_ASYNC = """%session = pto.comm.build_async_session(%ping, %x : {1}, !pto.ptr<f32>) -> !pto.async_session
    %event = pto.comm.tget_async(%to, %from, %session : {0}, {0}, !pto.async_session) -> !pto.async_event
    %done = pto.comm.wait_async_event(%event, %session : !pto.async_event, !pto.async_session) -> i1"""


@pytest.mark.parametrize(("copy", "measured"), [(GET, 4.85), (GET_ASYNC, 10.49)])
def test_copies_between_devices_are_near_their_published_rates(copy, measured):
    count = 1 << 20
    (source, _), (dest, operand) = view("from", "%x", 1, count), view("to", "%y", 1, count)
    tiles = f"%ping = pto.alloc_tile : {ROW}\n%pong = pto.alloc_tile : {ROW}\n"
    body = source + dest + tiles + copy.format(operand.split(" : ")[1], ROW)
    text = function(body, "%x: !pto.ptr<f32>, %y: !pto.ptr<f32>", kind="vector")
    timeline = outcome(text, *np.ones((2, count), np.float32), record=True, check=False).timeline()
    assert 4 * count / timeline.microseconds / 1e3 == pytest.approx(measured, rel=0.2)
