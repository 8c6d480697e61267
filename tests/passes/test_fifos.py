"""Sync around the front-end fifo ops, judged by the race checker."""

import numpy as np
import pytest
from passes.kernels import ROWS, TYPES, kernel, sync_in
from passes.test_random_kernels import with_sync

import ptolab

POPPED = "!pto.tile_buf<vec, 32x32xf32>"


def pair(arch, local_slots, consume):
    """The cube pushes a product for each pop in `consume`, %n0 times over."""
    shape = "dir_mask = 1, slot_size = 4096, slot_num = 4, nosplit = true"
    shape += f", local_slot_num = {local_slots}" * (arch == "a3")
    buffers = "gm_slot_buffer = %x : !pto.ptr<f32>, " * (arch == "a3") + "c2v_consumer_buf = %ring : i32"
    push = f"tmatmul l0 r0 a0\npto.tpush_to_aiv(%a0 : {TYPES['a']}) {{split = 0}}\n"
    cube = kernel(
        '%ring = pto.import_reserved_buffer {name = "ring", peer_func = @k} -> i32\n'
        f"pto.aic_initialize_pipe {{{shape}}} ({buffers})\n"
        "tile m0 0\ntile l0 0\ntile r0 0\ntile a0 0\nload m0 y 224\ntmov m0 l0\ntmov m0 r0\n"
        f"for i n0 {{\n{push * consume.count('tpop')}}}",
        arch,
        "cube",
    )
    place = "location = #pto.address_space<vec>, auto = false, base = 0"
    return kernel(
        f'%ring = pto.reserve_buffer {{name = "ring", size = 16384, {place}}} -> i32\n'
        f"pto.aiv_initialize_pipe {{{shape}}} ({buffers})\n"
        f"%sum = pto.alloc_tile addr = %at16384 : {POPPED}\ntile v0 16384\n"
        f"for i n0 {{\n{consume}}}",
        arch,
        others=cube.split("\n", 1)[1].removesuffix("}\n").replace("@k(", "@producer("),
    )


def pop(name):
    return f"%{name} = pto.tpop_from_aic {{split = 0}} -> {POPPED}\n"


def use(name):
    return f"pto.tabs ins(%{name} : {POPPED}) outs(%sum : {POPPED})\npto.tfree_from_aic {{split = 0}}\n"


def store(name):
    view = "!pto.partition_tensor_view<32x32xf32>"
    return (
        f"%to_{name} = pto.partition_view %Y, offsets = [%c0, %c0], sizes = [%c32, %c32] : !pto.tensor_view<?x?xf32> "
        f"-> {view}\npto.tstore ins(%{name} : {POPPED}) outs(%to_{name} : {view})\npto.tfree_from_aic {{split = 0}}\n"
    )


CONSUMERS = {
    "one": pop("a") + use("a"),
    "stored": pop("a") + store("a"),
    "two": pop("a") + use("a") + pop("b") + store("b"),
    "three": pop("a") + store("a") + pop("b") + use("b") + pop("c") + use("c"),
    "nested": pop("a") + use("a") + "for j 1 {\n" + pop("b") + store("b") + "}\n",
}


@pytest.mark.parametrize("consumer", CONSUMERS)
@pytest.mark.parametrize(("arch", "local_slots"), [("a3", 1), ("a3", 2), ("a3", 4), ("a5", 4)])
def test_slots_are_not_refilled_or_freed_while_in_use(arch, local_slots, consumer):
    text = pair(arch, local_slots, CONSUMERS[consumer])
    arguments = [*(np.ones((ROWS, 64), np.float32) for _ in "xy"), 6, 0, 0, 0]
    assert ptolab.load(text).check(*arguments).verdict == "error"
    report = ptolab.load(with_sync(text)).check(*arguments)
    assert report.verdict == "clean", report


def test_a_pop_from_a_local_ring_moves_no_data():
    found = sync_in(with_sync(pair("a5", 4, CONSUMERS["one"])))
    assert found[-5:] == ["for", "tpop_from_aic", "tabs", "tfree_from_aic", "barrier ALL"]
