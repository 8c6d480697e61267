"""The exact intrinsics for events, fences and syncall."""

import re
from pathlib import Path

import pytest
from compile.building import TYPES, compiled, kernel, statements

from ptolab import InputError
from ptolab.ops.sync import LIMITS

FFTS = "pto.set_ffts %ffts : !pto.ptr<i64>\n"
EVENTS = r"cross_core|flag_dev|intra_block"
FENCE = "pto.fence.barrier_all #pto.fence_scope<gm>"
LOAD = "%t = pto.alloc_tile : !t\npto.tload ins(%gm : !v) outs(%t : !t)\n"
CUBE_LOAD = "%m = pto.alloc_tile : !m\npto.tload ins(%gm : !v) outs(%m : !m)\n"
PUT = "%t = pto.alloc_tile : !t\npto.comm.tput(%gm, %gm, buf(%t) : !v, !v, !t)\n"
VECTOR_FENCE = ["pipe_barrier(PIPE_ALL);", "dsb(DSB_DDR);"]
DRAIN = ["pipe_barrier(PIPE_MTE2);", "pipe_barrier(PIPE_MTE3);", "pipe_barrier(PIPE_FIX);", "dsb(DSB_DDR);"]
SOFT = "mode = #pto.sync_all_mode<soft>, core_type = #pto.sync_core_type<mix>"


@pytest.mark.parametrize(
    ("op", "a3", "a5"),
    [
        (
            "sync.set <PIPE_FIX>, 3",
            "ffts_cross_core_sync(PIPE_FIX, getFFTSMsg(FFTS_MODE_VAL, 3))",
            "ffts_cross_core_sync(PIPE_FIX, getFFTSMsg(2, 3))",
        ),
        (
            "sync.set <PIPE_FIX>, %index {ffts_mode = 1 : i32}",
            "ffts_cross_core_sync(PIPE_FIX, getFFTSMsg(1, index))",
            None,
        ),
        ("sync.wait <PIPE_MTE2>, 15", "wait_flag_dev(15)", "wait_flag_dev(PIPE_MTE2, 15)"),
        ("set_cross_block <PIPE_FIX>, 0", "ffts_cross_core_sync(PIPE_FIX, getFFTSMsg(0, 0))", None),
        ("wait_cross_block <PIPE_MTE2>, %index", "wait_flag_dev(index)", "wait_flag_dev(PIPE_MTE2, index)"),
        (
            "set_intra_block <PIPE_FIX>, 4",
            "ffts_cross_core_sync(PIPE_FIX, getFFTSMsg(FFTS_MODE_VAL, 4))",
            "set_intra_block(PIPE_FIX, 4)",
        ),
        ("wait_intra_block <PIPE_MTE1>, %id : i32", "wait_flag_dev(id_id)", "wait_intra_block(PIPE_MTE1, id)"),
    ],
)
@pytest.mark.parametrize("builtin", [False, True])
def test_events(op, a3, a5, builtin):
    for arch, call in (("a2", a3), ("a3", a3), ("a5", a5 or a3)):
        cpp = compiled(kernel(f"{FFTS}pto.{op}", "cube"), arch, builtin_intrinsics=builtin)
        assert statements(cpp, EVENTS) == [f"{'__builtin_cce_' * builtin}{call};"]


@pytest.mark.parametrize(
    ("arch", "op", "message"),
    [
        ("a5", "sync.set <PIPE_FIX>, 16", "from 0 to 15, not 16.*set_intra_block"),
        ("a3", "sync.set <PIPE_FIX>, 16", "from 0 to 15, not 16$"),
        ("a3", "sync.wait <PIPE_FIX>, -1", "not -1"),
        ("a3", "set_intra_block <PIPE_FIX>, 16", "from 0 to 15"),
        ("a5", "set_intra_block <PIPE_FIX>, 32", "from 0 to 31"),
        ("a3", "sync.set <PIPE_ALL>, 1", "not PIPE_ALL"),
        ("a3", "set_intra_block <PIPE_S>, 1", "not PIPE_S"),
        ("a5", "sync.set <PIPE_FIX>, 1 {ffts_mode = 3 : i32}", "0, 1 or 2, not 3"),
        ("a5", "set_cross_block <PIPE_FIX>, 1 {ffts_mode = 2 : i32}", "write pto.sync.set"),
        ("a3", "wait_cross_block <PIPE_FIX>, 1 {ffts_mode = 1 : i32}", "write pto.sync.wait"),
        ("a5", "sync.set <PIPE_V>, 1", "a cube core of A5 has no PIPE_V"),
    ],
)
def test_bad_events(arch, op, message):
    with pytest.raises(InputError) as raised:
        compiled(kernel(f"{FFTS}pto.{op}", "cube"), arch)
    assert re.search(message, raised.value.message)
    assert op in raised.value.location.text


def test_ffts_base_is_needed_before_a5():
    text = kernel("pto.sync.set <PIPE_FIX>, 1", "cube")
    assert "ffts_cross_core_sync" in compiled(text, "a5")
    with pytest.raises(InputError, match="set_ffts"):
        compiled(text, "a3")


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize(
    ("body", "kind", "expected"),
    [
        (FENCE, "vector", VECTOR_FENCE),
        (FENCE.replace("gm", "all"), "vector", VECTOR_FENCE),
        (LOAD + FENCE, None, VECTOR_FENCE),
        (PUT + FENCE, None, VECTOR_FENCE),
        (f"pto.section.cube {{\n{CUBE_LOAD}}}\npto.section.vector {{\n{FENCE}\n}}", None, VECTOR_FENCE),
        (f"pto.section.vector {{\n{LOAD}}}\npto.section.cube {{\n{FENCE}\n}}", None, DRAIN),
        (FENCE, "cube", DRAIN),
        (FENCE, None, DRAIN),
        (LOAD + CUBE_LOAD + FENCE, None, DRAIN),
    ],
)
def test_fences(body, kind, expected, arch):
    assert statements(compiled(kernel(body, kind), arch), "pipe_barrier|dsb") == expected


def test_a_helper_of_vector_code_has_the_vector_fence():
    text = kernel("func.call @publish() : () -> ()", "vector") + f"func.func private @publish() {{\n{FENCE}\nreturn\n}}"
    assert statements(compiled(text), "pipe_barrier|dsb") == VECTOR_FENCE


def test_soft_syncall():
    cpp = compiled(kernel(f"pto.syncall(%words, %id : !pto.ptr<i32>, i32) {SOFT}"))
    assert statements(cpp, "SYNCALL") == ["SYNCALL<SyncAllMode::Soft, SyncCoreType::Mix>(words_view, id);"]
    assert "pto::Shape<1, 1, 1, 1, 16>" in cpp
    old = f"%t = pto.alloc_tile : !t\npto.syncall(%words, %t, %id : !pto.ptr<i32>, !t, i32) {SOFT}"
    with pytest.raises(InputError, match="no longer takes scratch tiles"):
        compiled(kernel(old))


def test_tail_hint():
    text = (
        f'{TYPES}func.func @k(%gm: !v) attributes {{pto.auto_sync_tail_hint = "mte3-to-s-event0"}} {{\n{LOAD}return\n}}'
    )
    assert statements(compiled(text, insert_sync=True), "PIPE") == [
        "set_flag(PIPE_MTE3, PIPE_S, EVENT_ID0);",
        "wait_flag(PIPE_MTE3, PIPE_S, EVENT_ID0);",
    ]


MICRO = """
pto.set_cross_block <PIPE_MTE3>, 1
pto.vecscope {
  %mask = pto.pset_b32 "PAT_ALL" : !pto.mask<b32>
}
pto.wait_intra_block <PIPE_V>, 2
"""


@pytest.mark.parametrize("emit", ["vpto", "ir"])
@pytest.mark.parametrize(
    ("arch", "wait"),
    [("a5", "pto.wait_intra_block <PIPE_V>, 2"), ("a3", "pto.sync.wait <PIPE_V>, 2 {ffts_mode = 2 : i32}")],
)
def test_micro_ops_are_carried_through(emit, arch, wait):
    text = compiled(kernel(MICRO, "vector"), arch, emit=emit)
    assert statements(text, r"pto\.(sync|\w+_block|pset)") == [
        "pto.sync.set <PIPE_MTE3>, 1 {ffts_mode = 0 : i32}",
        '%mask = pto.pset_b32 "PAT_ALL" : !pto.mask<b32>',
        wait,
    ]
    assert compiled(text, arch, emit=emit) == text


def test_each_level_of_ops_keeps_to_its_back_end():
    with pytest.raises(InputError, match="does not expand"):
        compiled(kernel(LOAD), "a5", emit="vpto")
    with pytest.raises(InputError, match="--emit-vpto"):
        compiled(kernel(MICRO, "vector"), "a5")


def test_the_manual_shows_the_limits():
    manual = (Path(__file__).parents[2] / "docs/compile.md").read_text()
    for names, *by_arch in LIMITS:
        cells = [f"0-{limits.ids[-1]}; {', '.join(pipe.name for pipe in limits.pipes)}" for limits in by_arch]
        assert f"| {', '.join(f'`{name}`' for name in names)} | {' | '.join(cells)} |" in manual


@pytest.mark.parametrize("space", ["gm", "ub"])
def test_a_function_that_stores_a_scalar_ends_as_it_does_in_a_run(space):
    pointer = f"!pto.ptr<i64, {space}>"
    body = f"%at = arith.constant 64 : i64\n%p = pto.castptr %at : i64 -> {pointer}\n"
    cpp = compiled(kernel(f"{body}pto.store %at, %p[%index] : {pointer}, i64", "vector"))
    assert re.search(r"pipe_barrier\(PIPE_ALL\);\s+dcci\(.*ENTIRE_DATA_CACHE\);\s+dsb", cpp)
