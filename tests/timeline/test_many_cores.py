"""Blocks on cores, events and signals between them, and tasks."""

from pathlib import Path

import numpy as np
import pytest
from kernel_text import function, load, mixed, outcome, view
from timeline.recorded import CHAIN, CHAIN_CYCLES, LOAD, diamond, recorded, tasks

import ptolab
from ptolab.timeline.hangs import wait_graph

pytestmark = pytest.mark.usefixtures("all_in_l2")
EXAMPLE = Path(__file__).parents[2] / "examples" / "matmul_relu.pto"
TILE = "!pto.tile_buf<vec, 8x64xf32>"
EVENT, SIGNAL, LINK, DISPATCH, SCALAR = 100, 200, 2000, 1000, 10
# Block n loads n tiles.
STAGGERED = (
    f"%t = pto.alloc_tile : {TILE}\nscf.for %i = %c0 to %block step %c1 {{\n{load('v', '%x', '%t', TILE, 8, 64)}}}\n"
)
SYNCALL = "pto.syncall({}) mode = #pto.sync_all_mode<{}>, core_type = #pto.sync_core_type<aiv_only>\n"


def staggered(rest, blocks):
    text = function(STAGGERED + rest, "%x: !pto.ptr<f32>, %words: !pto.ptr<i32>", kind="vector")
    return outcome(text, np.ones(512, np.float32), np.zeros(16, np.int32), blocks=blocks, record=True).timeline()


@pytest.mark.parametrize(("arch", "blocks", "rounds"), [("a3", 48, 1), ("a3", 49, 2), ("a3", 100, 3), ("a5", 72, 1)])
def test_blocks_fill_the_device_in_rounds(arch, blocks, rounds):
    one = recorded(CHAIN, arch).timeline().cycles
    timeline = recorded(CHAIN, arch, blocks=blocks).timeline()
    assert timeline.cycles == rounds * one
    assert [share.times for share in timeline.profile.critical if share.what == "tload"] == [rounds]


def test_a_block_takes_the_first_core_that_comes_free():
    """Block 0 is over at once, so block 48 starts at 0 too, and block 49 follows block 1."""
    assert staggered("", 50).cycles == (1 + 49) * LOAD


def test_the_seed_does_not_change_the_estimate():
    assert len({recorded(CHAIN, blocks=60, seed=seed).timeline().cycles for seed in range(3)}) == 1


def test_a_cube_core_hands_over_to_its_lanes():
    cube = 2 * 106 + 2 + 32 + 64 + 2 + (6 + 64) + 2 + 400 + 1  # loads, moves, matmul, store and the event's set
    lane = 1 + 139 + 2 + (10 + 32 + 13) + 2 + 76  # the event's wait, load, ReLU and store
    timeline = ptolab.load(EXAMPLE).check(record=True).timeline()
    assert timeline.cycles == cube + EVENT + lane
    assert {stretch.timed.core for stretch in timeline.profile.path} == {"aic0", "aiv0"}
    assert timeline.profile.waits[0].what == "sync.wait for event 0"


def test_a_barrier_lets_all_go_when_the_slowest_has_arrived():
    timeline = staggered(SYNCALL.format("", "hard"), 4)
    assert {timed.end for timed in timeline.traces} == {3 * LOAD + 1 + 1 + EVENT + 1}


def test_a_soft_barrier_waits_for_the_slowest_signal():
    timeline = staggered("%n = arith.constant 4 : i32\n" + SYNCALL.format("%words, %n : !pto.ptr<i32>, i32", "soft"), 4)
    sent = 3 * LOAD + 1 + 1 + SCALAR  # after a barrier and a dsb
    assert [timed.end for timed in timeline.traces[:3]] == [sent + SIGNAL + SCALAR + 2] * 3


def signals(notifies, count):
    """The cores for which `notifies` holds add 1 to a word, and then all wait for it to reach `count`."""
    text, word = view("word", "%words", 1, 1, "i32")
    name, type = word.split(" : ")
    return f"""{text}
        %one = arith.constant 1 : i32
        %count = arith.constant {count} : i32
        %notifies = {notifies}
        scf.if %notifies {{
          pto.comm.tnotify({name}, %one : {type}, i32) {{notifyOp = #pto<notify_op atomic_add>}}
        }} else {{
          pto.comm.twait({name}, %count : {type}, i32) {{cmp = #pto<wait_cmp ge>}}
        }}
    """


def test_a_poll_waits_only_for_the_signals_that_it_needs():
    """Blocks 0 to 2 notify at once, and the last block, which waits for `count` of them, has loads of its own."""
    ends = [staggered(signals("arith.cmpi slt, %block, %c3 : index", count), 4).traces[3].end for count in (0, 1, 3)]
    assert ends == [3 * LOAD, SCALAR + SIGNAL + SCALAR, 2 + SCALAR + SIGNAL + SCALAR]


def test_a_signal_between_devices_takes_longer():
    text = function(
        signals("arith.cmpi eq, %rank, %c1 : index", 1), "%words: !pto.ptr<i32>, %rank: index", kind="vector"
    )
    words = np.zeros(16, np.int32)
    assert outcome(text, [words, words], [0, 1], devices=2, record=True).timeline().cycles == SCALAR + LINK + SCALAR


def test_the_wait_for_graph_names_the_silent_lane():
    send = "%first = arith.cmpi eq, %lane, %c0 : index\nscf.if %first {\npto.sync.set <PIPE_MTE3>, 3\n}"
    ffts = "pto.set_ffts %ffts : !pto.ptr<i64>\n"
    text = mixed(ffts + "pto.sync.wait <PIPE_MTE2>, 3", ffts + send, "%ffts: !pto.ptr<i64>")
    timeline = outcome(text, np.zeros(1, np.int64), entry=["cube", "vector"], blocks=2, record=True).timeline()
    graph = wait_graph(timeline.jobs)
    assert [(a.core, what, b.core, b.command) for (a, b), what in graph.edges.items()] == [
        ("aic", "event 3", "aiv1", None)
    ]
    assert [len(runs) for runs in graph.nodes.values()] == [2, 2]


def test_tasks_run_side_by_side_unless_one_follows_the_other():
    timeline = tasks(diamond).timeline()
    begins = [job.begin for job in timeline.jobs if job.blocks]
    assert begins == [DISPATCH + level * (CHAIN_CYCLES + DISPATCH) for level in (0, 1, 1, 2)]
    assert list(timeline.task_rows().values()) == [0, 0, 1, 0]
    assert timeline.profile.critical[0][:4] == ("starting tasks", "", None, 3 * DISPATCH)


@pytest.mark.parametrize(("together", "delay"), [(False, 0), (True, CHAIN_CYCLES)])
def test_blocks_that_start_together_wait_for_room(together, delay):
    timeline = tasks(lambda graph, launch: (launch(blocks=40), launch(blocks=16, together=together))).timeline()
    first, second = (job for job in timeline.jobs if job.blocks)
    assert second.begin - first.begin == delay
