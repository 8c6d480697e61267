"""Kernels small enough to time by hand, from the published figures."""

import pytest
from passes.kernels import random_kernel
from timeline.recorded import ADD, CHAIN, CHAIN_CYCLES, LOAD, STORE, UNPRIMED, arguments, recorded

import ptolab
from ptolab.timeline.hangs import wait_graph

pytestmark = pytest.mark.usefixtures("all_in_l2")
CUBE_TILES = "tile m0 0\ntile l0 0\ntile r0 0\ntile a0 0\n"  # of 4,096 bytes each
WIDE_TILES = "tile w0 0\ntile w1 8192\ntile w2 16384\n"  # of 32 repeats each
UNSYNCHRONIZED = "load v0 x 0\ntadd v0 v0 v1\nstore v1 y 0"


def cycles(body, **options):
    return recorded(body, **options).timeline().cycles


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("", 0),
        ("load v0 x 0", LOAD),
        ("store v0 y 0", STORE),
        ("texp v0 v1", 13 + 8 * 2 + 18),
        ("tdiv v0 v1 v2", 11 + 8 * 4 + 19),
        ("tmov v0 v1", 4),
        (CHAIN, CHAIN_CYCLES),
        ("load v0 x 0\nload v1 x 8", 2 * LOAD),
        ("tadd v0 v0 v1\ntadd v2 v2 v3", 10 + 16 + 16 + 14),  # a head and a tail are hidden
        ("tadd v0 v0 v1\nbarrier V\ntadd v1 v1 v2", ADD + 1 + ADD),
        ("load v0 x 0\ntadd v1 v1 v2", 1 + ADD),  # side by side
        ("load v0 x 0\nbarrier ALL\ntadd v1 v1 v2", LOAD + 1 + ADD),
        ("load v0 x 0\nset MTE2 V 0\nload v1 x 8\nwait MTE2 V 0", 2 * LOAD),  # a set holds nothing back
        ("wait MTE2 V 0\ntadd v0 v0 v1\nload v0 x 0\nset MTE2 V 0", 2 + LOAD + 2 + ADD),
        ("load v0 x 0\nset MTE2 S 0\nwait MTE2 S 0\npeek v0\nstore v1 y 0", LOAD + 2 + 1 + STORE),
    ],
)
def test_vector_core(body, expected):
    assert cycles(body) == expected


@pytest.mark.parametrize(
    ("body", "arch", "expected"),
    [
        ("load m0 x 0", "a3", 53),
        ("tmov m0 l0", "a3", 16),
        ("tmov m0 r0", "a3", 32),
        ("tmov m0 r0", "a5", 16),
        ("tmatmul l0 r0 a0", "a3", 6 + 2 * 2 * 4 * 2),
        ("store a0 y 0", "a3", 100),
    ],
)
def test_cube_core(body, arch, expected):
    assert cycles(body, arch=arch, kind="cube", tiles=CUBE_TILES) == expected


def test_a_binary_op_pays_for_a_part_of_a_repeat():
    tile = "!pto.tile_buf<vec, 1x72xf32>"
    body = f"%t = pto.alloc_tile : {tile}\npto.tadd ins(%t, %t : {tile}, {tile}) outs(%t : {tile})"
    assert cycles(body, tiles="") == 10 + 2 * 2 + 16 + 14


def test_a_full_queue_holds_the_scalar_unit():
    """MTE2 queues 16 ops, so the 20th enters when the 4th starts."""
    *_, add = recorded("for i 20 {\nload v0 x 0\n}\ntadd v1 v1 v2").timeline().ops()
    assert (add.name, add.pipe, add.start) == ("tadd", "V", 3 * LOAD + 1)


def test_sync_left_to_ptoas_costs_what_it_would_insert():
    assert cycles(UNSYNCHRONIZED, insert_sync=True) == CHAIN_CYCLES + 1  # and the closing barrier
    assert cycles("tadd v0 v0 v1\ntadd v1 v1 v2", insert_sync=True) == ADD + 1 + ADD + 1
    assert cycles("tadd w0 w0 w1\ntadd w1 w1 w2", tiles=WIDE_TILES, insert_sync=True) == 10 + 64 + 64 + 14 + 1


def buffered(count, trips=16):
    """Loads and adds `trips` times, with `count` buffers for the loads."""
    steps = "wait V MTE2 #\nload v# x 0\nset MTE2 V #\nwait MTE2 V #\ntadd v# v# v3\nset V MTE2 #\n"
    parts = "set V MTE2 #\n", steps, "wait V MTE2 #\n"
    start, body, end = ("".join(part.replace("#", str(n)) for n in range(count)) for part in parts)
    return f"{start}for i {trips // count} {{\n{body}}}\n{end}"


def test_double_buffering_hides_the_loads():
    single, double = cycles(buffered(1)), cycles(buffered(2))
    assert single == 2 + 16 * (LOAD + 2 + ADD + 2)
    assert 16 * LOAD < double < 0.6 * single


def test_profile():
    profile = recorded(buffered(1)).timeline().profile
    assert {use.pipe: (use.ops, use.busy) for use in profile.pipes} == {"V": (16, 16 * ADD), "MTE2": (16, 16 * LOAD)}
    assert [(share.what, share.cycles, share.times) for share in profile.critical[:2]] == [
        ("tadd", 16 * ADD, 16),
        ("tload", 16 * LOAD, 16),
    ]
    assert "pto.tadd" in profile.critical[0].location.text
    assert {wait.what for wait in profile.waits} == {"wait_flag for V", "wait_flag for MTE2"}


def test_work_beside_the_critical_path_is_not_on_it():
    profile = recorded("store v3 y 8\n" + CHAIN).timeline().profile
    assert [share.times for share in profile.critical if share.what == "tstore"] == [1]


@pytest.mark.parametrize("seed", range(25))
def test_random_kernels_keep_the_invariants(seed):
    x, y, *_ = arguments()
    program = ptolab.load(random_kernel(seed))
    timeline = program.check(x, y, 3, 2, 1, 0, insert_sync=True, check=False, record=True).timeline()
    assert timeline.complete
    assert sum(share.cycles for share in timeline.profile.critical) == timeline.cycles
    assert timeline.cycles == max((op.end for op in timeline.ops()), default=0)
    assert all(use.busy + use.waiting <= use.span for use in timeline.profile.pipes)


def test_guesses_are_those_figures_without_a_source():
    on_a3, on_a5 = ({figure.what for figure in recorded(CHAIN, arch).timeline().guesses} for arch in ("a3", "a5"))
    assert on_a5 - on_a3 == {"clock", "L2", "GM to UB", "UB to GM"}


def test_a_hang_gives_its_cycle_of_waits():
    timeline = recorded(UNPRIMED).timeline()
    assert not timeline.complete
    assert {(a.pipe, b.pipe) for a, b in wait_graph(timeline.jobs).edges} == {("MTE2", "V"), ("V", "MTE2")}


def test_a_timeline_needs_a_recording():
    with pytest.raises(ptolab.InputError, match="record=True"):
        ptolab.Report().timeline()
