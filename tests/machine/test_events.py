"""The rules of FFTS and intra-block events."""

import numpy as np
import pytest
from kernel_text import function, kinds, lines_of, mixed, outcome

import ptolab

both_archs = pytest.mark.parametrize("arch", ["a3", "a5"])
CELLS = "%cells: !pto.ptr<i32>"


def send(pipe, id=0, mode=2):
    return f"pto.sync.set <PIPE_{pipe}>, {id} {{ffts_mode = {mode} : i32}}\n"


def wait(id=0):
    """Holds the scalar unit on either arch."""
    return f"pto.sync.wait <PIPE_MTE2>, {id}\npto.barrier <PIPE_ALL>\n"


def put(cell, value, name="x"):
    return f"%{name} = arith.constant {value} : i32\npto.store_scalar %{name}, %cells[{cell}] : !pto.ptr<i32>, i32\n"


def copy(source, dest, name="y"):
    return (
        f"%{name} = pto.load_scalar %cells[{source}] : !pto.ptr<i32> -> i32\n"
        f"pto.store_scalar %{name}, %cells[{dest}] : !pto.ptr<i32>, i32\n"
    )


def only(who, number, body):
    return f"%is_{who}{number} = arith.cmpi eq, %{who}, %c{number} : index\nscf.if %is_{who}{number} {{\n{body}}}\n"


def repeat(times, body):
    return f"%n{times} = arith.constant {times} : index\nscf.for %i = %c0 to %n{times} step %c1 {{\n{body}}}\n"


@both_archs
@pytest.mark.parametrize("seed", range(3))
def test_a_cube_notification_reaches_both_lanes(arch, seed):
    cells = np.zeros(3, np.int32)
    text = mixed(put("%c2", 7) + send("FIX"), wait() + copy("%c2", "%lane"), CELLS)
    assert outcome(text, cells, arch=arch, seed=seed).verdict == "clean"
    assert cells.tolist() == [7, 7, 7]


@both_archs
@pytest.mark.parametrize("seed", range(3))
def test_a_cube_wait_ends_only_after_both_lanes(arch, seed):
    cells = np.zeros(4, np.int32)
    text = mixed(wait() + copy("%c0", "%c2") + copy("%c1", "%c3", "z"), put("%lane", 5) + send("MTE3"), CELLS)
    assert outcome(text, cells, arch=arch, seed=seed).verdict == "clean"
    assert cells.tolist() == [5, 5, 5, 5]


@both_archs
def test_two_sets_of_one_lane_do_not_stand_in_for_the_other(arch):
    report = outcome(mixed(wait(), only("lane", 0, send("MTE3") * 2)), arch=arch)
    assert kinds(report) == ["deadlock"]
    assert "has one only from aiv0" in " ".join(report.findings[0].notes)


@both_archs
@pytest.mark.parametrize(("sets", "waits", "found"), [(3, 3, []), (15, 15, []), (3, 4, ["deadlock"])])
def test_notifications_are_credits(arch, sets, waits, found):
    """The receiver starts waiting only after every set has been sent."""
    down = mixed(repeat(sets, send("FIX")) + send("FIX", 1), wait(1) + repeat(waits, wait()))
    up = mixed(wait(1) + repeat(waits, wait()), repeat(sets, send("MTE3")) + send("MTE3", 1))
    assert kinds(outcome(down, arch=arch)) == kinds(outcome(up, arch=arch)) == found


@both_archs
def test_ids_are_separate_counters(arch):
    assert kinds(outcome(mixed(send("FIX", 3), wait(4)), arch=arch)) == ["deadlock"]


@both_archs
def test_an_event_stays_in_its_cluster(arch):
    report = outcome(mixed(only("block", 0, send("FIX") * 2), wait()), arch=arch, blocks=2)
    assert kinds(report) == ["deadlock"]
    assert "aiv0 and aiv1 of block 1" in report.findings[0].locations[0].label


@both_archs
def test_an_event_stays_on_its_device(arch):
    text = mixed("scf.if %go {\n" + send("FIX") * 2 + "}", wait(), "%go: i1")
    report = outcome(text, [1, 0], arch=arch, devices=2)
    assert kinds(report) == ["deadlock"]
    assert "of device 1" in report.findings[0].locations[0].label


@both_archs
def test_each_run_starts_with_no_credits(arch):
    program = ptolab.load(mixed("scf.if %go {\n" + send("FIX") * 2 + "}", wait(), "%go: i1"), arch=arch)
    program.run(1, check=False)
    with pytest.raises(ptolab.KernelError, match="deadlock"):
        program.run(0, check=False)


@both_archs
@pytest.mark.parametrize("kind", ["cube", "vector"])
@pytest.mark.parametrize("named", [False, True])
def test_mode_0_is_a_barrier_among_cores_of_one_kind(arch, kind, named):
    pipe = "FIX" if kind == "cube" else "MTE3"
    arrive = f"pto.set_cross_block <PIPE_{pipe}>, 2\n" if named else send(pipe, 2, mode=0)
    leave = "pto.wait_cross_block <PIPE_MTE2>, 2\npto.barrier <PIPE_ALL>\n" if named else wait(2)
    cells = np.zeros(5, np.int32)
    body = only("block", 3, put("%c4", 9)) + arrive + leave + copy("%c4", "%block")
    assert outcome(function(body, CELLS, kind=kind), cells, arch=arch, blocks=4).verdict == "clean"
    assert cells.tolist() == [9] * 5


@both_archs
def test_mode_0_needs_every_block_resident(arch):
    report = outcome(function(send("FIX", mode=0) + wait(), kind="cube"), arch=arch, blocks=40)
    assert kinds(report) == ["deadlock"]
    assert "cannot start until cores come free" in " ".join(report.findings[0].notes)


@both_archs
def test_mode_1_joins_the_two_lanes_only(arch):
    cells = np.zeros(3, np.int32)
    lanes = only("lane", 1, put("%c2", 4)) + send("MTE3", mode=1) + wait() + copy("%c2", "%lane")
    assert outcome(mixed("", lanes, CELLS), cells, arch=arch).verdict == "clean"
    assert cells.tolist() == [4, 4, 4]
    assert kinds(outcome(mixed(wait(), send("MTE3", mode=1) + wait()), arch=arch)) == ["deadlock"]


@both_archs
@pytest.mark.parametrize(
    ("cube", "words"),
    [
        (send("FIX", mode=3), "not ffts_mode = 3"),
        (send("FIX", mode=1), "a cube core cannot set it"),
        (send("FIX", id=16), "its ids are 0 to 15"),
        ("pto.sync.set <PIPE_FIX>, %c32", "uses id 32"),
        ("pto.sync.set <PIPE_FIX>, 0 {count = 2 : i32}", "a count of 1"),
        ("pto.set_cross_block <PIPE_FIX>, 0 {ffts_mode = 2 : i32}", "only mode 0"),
        ("pto.sync.set <PIPE_ALL>, 0", "cannot name PIPE_ALL"),
        (repeat(16, send("FIX")), "overflows the counter"),
    ],
)
def test_misuse_is_an_explicit_error(arch, cube, words):
    report = outcome(mixed(cube, ""), arch=arch)
    assert kinds(report) == ["flag-misuse"]
    assert words in report.findings[0].message


@both_archs
def test_a_full_counter_is_no_error_while_its_receiver_can_move(arch):
    assert outcome(mixed(repeat(40, send("FIX")), repeat(40, wait())), arch=arch).verdict == "clean"


def intra(op, pipe, id):
    return f"pto.{op}_intra_block <PIPE_{pipe}>, {id}\n"


def test_intra_block_on_a5_names_one_lane():
    lanes = intra("wait", "V", 5)
    report = outcome(mixed(intra("set", "FIX", 5), lanes), arch="a5")
    assert report.findings[0].locations[0].label.startswith("aiv1: V waits for intra-block event 5")
    assert outcome(mixed(intra("set", "FIX", 5) + intra("set", "FIX", 21), lanes), arch="a5").verdict == "clean"


@pytest.mark.parametrize(("id", "verdict"), [(21, "clean"), (5, "error")])
def test_lane_1_reaches_the_cube_at_id_plus_16(id, verdict):
    text = mixed(intra("wait", "MTE2", id), only("lane", 1, intra("set", "MTE3", 5)))
    assert outcome(text, arch="a5").verdict == verdict


def test_intra_block_is_mode_2_before_a5_and_a_bank_of_its_own_on_it():
    text = mixed(intra("set", "FIX", 5), wait(5))
    assert outcome(text, arch="a3").verdict == "clean"
    assert kinds(outcome(text, arch="a5")) == ["deadlock"]


def test_a_wait_holds_the_whole_core_before_a5_and_one_pipe_on_it():
    lanes = "pto.sync.wait <PIPE_V>, 0\n" + send("MTE3", 1)
    text = mixed(wait(1) + send("FIX"), lanes)
    assert kinds(outcome(text, arch="a3")) == ["deadlock"]
    assert outcome(text, arch="a5").verdict == "clean"


@both_archs
def test_a_deadlock_groups_cores_and_names_the_sender(arch):
    never = "%no = arith.constant false\nscf.if %no {\n" + send("FIX", 6) + "}"
    (finding,) = outcome(mixed(never, "pto.sync.wait <PIPE_MTE2>, 6"), arch=arch, blocks=8).findings
    assert lines_of(finding) == ["pto.sync.wait <PIPE_MTE2>, 6", send("FIX", 6).strip()]
    assert finding.locations[0].label.startswith("aiv0 and aiv1 of blocks 0-7")
    assert "never issued" in finding.locations[1].label


@both_archs
@pytest.mark.parametrize("mode", ["hard", "soft"])
@pytest.mark.parametrize("cores", ["mix", "aiv_only", "aic_only"])
def test_syncall_is_a_barrier(arch, mode, cores):
    operands = "%counter : !pto.ptr<i32>" if mode == "soft" else ""
    barrier = f"pto.syncall({operands}) mode = #pto.sync_all_mode<{mode}>, core_type = #pto.sync_core_type<{cores}>\n"
    writer, reader = only("block", 2, put("%c3", 6)), copy("%c3", "%block")
    params = f"{CELLS}, %counter: !pto.ptr<i32>"
    if cores == "mix":
        text = mixed(barrier * 2 + reader, barrier + writer + barrier, params)
    else:
        text = function(barrier + writer + barrier + reader, params, kind="cube" if cores == "aic_only" else "vector")
    cells = np.zeros(4, np.int32)
    assert outcome(text, cells, np.zeros(16, np.int32), arch=arch, blocks=3).verdict == "clean"
    assert cells.tolist() == [6] * 4
