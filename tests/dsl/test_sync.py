"""The sync functions: what they emit, the limits that they follow, and kernels that rely on them."""

import inspect

import numpy as np
import pytest

import ptolab
from ptolab import pto
from ptolab.pto import Pipe

EVENTS = ["set_cross_block", "wait_cross_block", "set_intra_block", "wait_intra_block"]


def text_of(body, target="a3"):
    @pto.jit(target=target)
    def kernel(n: pto.i32):
        body(n)

    assert str(ptolab.load(str(kernel)))
    return str(kernel)


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (lambda n: pto.set_flag("MTE2", Pipe.V, event_id=3), "PIPE_MTE2>, #pto.pipe<PIPE_V>, #pto.event<EVENT_ID3>]"),
        (lambda n: pto.wait_flag("PIPE_V", "mte3", event_id=n), "pto.wait_flag_dyn["),
        (lambda n: pto.pipe_barrier(Pipe.ALL), "pto.barrier #pto.pipe<PIPE_ALL>"),
        (lambda n: pto.get_buf(Pipe.V, 31), "pto.get_buf[#pto.sync_op_type<TVEC>, 31, 0]"),
        (lambda n: pto.rls_buf(Pipe.V, n), "pto.rls_buf_dyn["),
        (lambda n: pto.sync_set(5, pipe=Pipe.FIX, ffts_mode=0), "<PIPE_FIX>, 5 {ffts_mode = 0 : i32}"),
        (lambda n: pto.sync_wait(n, pipe=Pipe.V, core_type="aiv"), "pto.section.vector {\n      %n_index"),
        (lambda n: pto.set_cross_block(Pipe.MTE3, 15), "pto.set_cross_block #pto.pipe<PIPE_MTE3>, 15"),
        (lambda n: pto.wait_intra_block(Pipe.V, n), "pto.wait_intra_block #pto.pipe<PIPE_V>, %n : i32"),
        (lambda n: pto.syncall(mode=pto.SyncAllMode.HARD, core_type="mix"), "#pto.sync_core_type<mix>"),
        (lambda n: pto.fence(), "pto.fence.barrier_all #pto.fence_scope<gm>"),
        (lambda n: pto.dsb(), "pto.dsb"),
    ],
)
def test_emitted(body, text):
    assert text in text_of(body)


@pytest.mark.parametrize(
    ("body", "target", "message"),
    [
        (lambda n: pto.set_flag(Pipe.V, Pipe.MTE3, event_id=8), "a3", "from 0 to 7, not 8"),
        (lambda n: pto.set_flag(Pipe.ALL, Pipe.V), "a3", "not PIPE_ALL"),
        (lambda n: pto.set_flag("MTE9", Pipe.V), "a3", "a pipe must be one of PIPE_S"),
        (lambda n: pto.get_buf(Pipe.V, 32), "a5", "from 0 to 31, not 32"),
        (lambda n: pto.set_cross_block(Pipe.FIX, 16), "a5", "from 0 to 15, not 16"),
        (lambda n: pto.set_intra_block(Pipe.FIX, 16), "a3", "from 0 to 15, not 16"),
        (lambda n: pto.set_intra_block(Pipe.FIX, 32), "a5", "from 0 to 31, not 32"),
        (lambda n: pto.sync_set(0, pipe=Pipe.M), "a3", "not PIPE_M"),
        (lambda n: pto.sync_set(0, pipe=Pipe.FIX, ffts_mode=3), "a3", "ffts_mode must be 0, 1 or 2"),
    ],
)
def test_limits(body, target, message):
    with pytest.raises(ptolab.InputError, match=message):
        text_of(body, target)


@pytest.mark.parametrize("name", EVENTS)
def test_named_events_take_a_pipe_and_an_id(name):
    assert list(inspect.signature(getattr(pto, name)).parameters) == ["pipe", "event_id"]
    with pytest.raises(TypeError, match="ffts_mode"):
        getattr(pto, name)(Pipe.FIX, 0, ffts_mode=2)
    with pytest.raises(AttributeError, match=f"write pto.{name}"):
        getattr(pto, name.replace("block", "flag"))


def test_buffer_ids_order_the_pipes():
    @pto.jit(insert_sync=False)
    def kernel(x, out):
        tile = pto.alloc_tile([64], pto.f32)
        steps = {Pipe.MTE2: lambda: pto.tile.load(x, tile), Pipe.V: lambda: pto.tile.neg(tile, tile)}
        for pipe, step in (steps | {Pipe.MTE3: lambda: pto.tile.store(tile, out)}).items():
            pto.get_buf(pipe, 0)
            step()
            pto.rls_buf(pipe, 0)

    x = np.arange(64, dtype=np.float32)
    kernel.test(x, pto.expect(-x))


@pytest.mark.parametrize("how", ["hard", "soft", "cross_block", "none"])
def test_a_barrier_among_blocks(how):
    @pto.jit(target="a3")
    def rotate(x, between, out, ffts, workspace):
        block = pto.get_block_idx()
        pto.set_ffts(ffts)
        between[block] = pto.load(x[block])
        pto.pipe_barrier(Pipe.ALL)
        if how == "cross_block":
            pto.set_cross_block(Pipe.MTE3, 0)
            pto.wait_cross_block(Pipe.MTE2, 0)
        elif how != "none":
            pto.syncall(mode=how, gm_workspace=workspace if how == "soft" else None)
        out[block] = pto.load(between[(block + 1) % pto.get_block_num()])

    x = np.arange(256, dtype=np.float32).reshape(4, 64)
    args = x, np.zeros_like(x), pto.expect(np.roll(x, -1, 0)), np.zeros(32, np.int64), np.zeros(16, np.int32)
    if how == "none":
        with pytest.raises(AssertionError, match=r"error\[race\]"):
            rotate.test(*args, blocks=4)
    else:
        rotate.test(*args, blocks=4)


A, B = np.random.default_rng(0).integers(-3, 3, (2, 32, 32)).astype(np.float16)
PRODUCT = A.astype(np.float32) @ B.astype(np.float32)


def product(a, b):
    return pto.load(a, memory_space="mat") @ pto.load(b, memory_space="mat")


@pytest.mark.parametrize("launch", ["merged", "called"])
@pytest.mark.parametrize("target", ["a3", "a5"])
def test_a_pipe_of_tiles(target, launch):
    def ring(inbox, slots):
        return pto.pipe.c2v(slot_size=4096, consumer_buf=inbox, gm_slot_buffer=slots if target == "a3" else None)

    @pto.jit(target=target, kernel_kind="vector")
    def consumer(a, b, out, slots):
        pipe = ring(pto.reserve_buffer("inbox", size=8 * 4096, location="vec"), slots)
        pipe.init_simd()
        first = pto.get_subblock_idx() * 16
        out[first : first + 16] = -pipe.pop(1, pto.tile_type([16, 32], pto.f32))
        pipe.free(split=1)

    @pto.jit(target=target, kernel_kind="cube")
    def producer(a, b, out, slots):
        pipe = ring(pto.import_reserved_buffer("inbox", peer_func=consumer), slots)
        pipe.init_cube()
        pipe.push(product(a, b), 1)

    @pto.jit(target=target)
    def both(a, b, out, slots):
        producer(a, b, out, slots)
        consumer(a, b, out, slots)

    kernel = both if launch == "called" else pto.merge_jit_modules(producer, consumer)
    kernel.test(A, B, pto.expect(-PRODUCT), np.zeros(8 * 1024, np.float32))


def test_a_pipe_of_slots_in_global_memory():
    def ring(slots):
        return pto.pipe.c2v(gm_slot_tensor=pto.make_tensor_view(slots, shape=[32, 32]), nosplit=True)

    @pto.jit(target="a3", kernel_kind="cube")
    def producer(a, b, out, slots):
        pipe = ring(slots)
        pipe.init_cube()
        slot = pipe.alloc()
        slot[:] = product(a, b)
        pipe.push(slot)

    @pto.jit(target="a3", kernel_kind="vector")
    def consumer(a, b, out, slots):
        pipe = ring(slots)
        pipe.init_simd()
        slot = pipe.pop()
        out[:] = pto.load(slot)
        pipe.free(slot)

    pto.merge_jit_modules(producer, consumer).test(A, B, pto.expect(PRODUCT), np.zeros(8 * 1024, np.float32))


def test_a_collective():
    @pto.jit(target="a3")
    def total(x, out, context: pto.CommContext):
        with pto.if_(context.rank == context.size - 1):
            group = [context.peer(x, rank) for rank in range(3)]
            tiles = pto.alloc_tile([1, 64], pto.f32), pto.alloc_tile([1, 64], pto.f32)
            pto.comm.reduce(out, *tiles, group, reduce_op="sum", root=2)

    x = np.arange(192, dtype=np.float32).reshape(3, 1, 64)
    out = [np.zeros_like(x[0]), np.zeros_like(x[0]), pto.expect(x.sum(axis=0))]
    total.test(ptolab.Window(x), out, ptolab.COMM_CONTEXT, devices=3)
