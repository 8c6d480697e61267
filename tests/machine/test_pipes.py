"""Pipes run apart from the scalar unit: work waits behind flags, with the operands that it was issued with."""

import numpy as np
import pytest
from kernel_text import ROW, function, kinds, lines_of, load, outcome, store

PARAMS = "%x: !pto.ptr<f32>, %out: !pto.ptr<f32>"
TILES = f"%a = pto.alloc_tile : {ROW}\n%b = pto.alloc_tile : {ROW}\n"
LOAD, STORE = load("in", "%x", "%a", ROW, 1, 8), store("to", "%out", "%b", ROW, 1, 8)
DOUBLE = f"pto.tadd ins(%a, %a : {ROW}, {ROW}) outs(%b : {ROW})\n"


def flag(op, source, dest, id=0):
    return f"pto.{op}_flag[<PIPE_{source}>, <PIPE_{dest}>, <EVENT_ID{id}>]\n"


def doubled(body, **options):
    x, out = np.arange(8, dtype=np.float32), np.zeros(8, np.float32)
    report = outcome(function(TILES + body, PARAMS), x, out, **options)
    return report, out.tolist() == (2 * x).tolist()


def test_a_program_written_backwards_runs_forwards():
    body = flag("wait", "V", "MTE3") + STORE + flag("wait", "MTE2", "V") + DOUBLE + flag("set", "V", "MTE3")
    report, right = doubled(body + LOAD + flag("set", "MTE2", "V"))
    assert report.verdict == "clean"
    assert right


def test_record_event_and_dynamic_ids_name_the_same_flags():
    record = "pto.record_event[#pto.sync_op_type<TLOAD>, #pto.sync_op_type<TVEC>, <EVENT_ID3>]\n"
    wait = "%id = arith.addi %block, %c3 : index\npto.wait_flag_dyn[<PIPE_MTE2>, <PIPE_V>, %id]\n"
    report, right = doubled(wait + DOUBLE + LOAD + record + "pto.barrier <PIPE_ALL>\n" + STORE)
    assert report.verdict == "clean"
    assert right


def test_held_work_keeps_the_scalars_of_its_own_iteration():
    loop = f"""scf.for %i = %c0 to %c4 step %c1 {{
      %n = arith.index_cast %i : index to i32
      %f = arith.sitofp %n : i32 to f32
      {flag("wait", "MTE2", "V")}{flag("set", "MTE3", "V")}{flag("wait", "MTE3", "V")}
      pto.texpands ins(%f : f32) outs(%b : {ROW})
      {flag("set", "V", "MTE3")}{flag("wait", "V", "MTE3")}{store("to", "%out", "%b", ROW, 1, 8, row="%i")}
    }}\n"""
    out = np.zeros((4, 8), np.float32)
    text = function(TILES + loop + flag("set", "MTE2", "V") * 4, PARAMS)
    assert outcome(text, out.copy(), out).verdict == "clean"
    assert out[:, 0].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(("count", "found"), [(60, []), (70, ["deadlock"])])
def test_a_full_queue_stalls_the_scalar_unit(count, found):
    report, _ = doubled(flag("wait", "MTE2", "V") + DOUBLE * count + flag("set", "MTE2", "V"))
    assert kinds(report) == found


def test_a_barrier_on_all_pipes_waits_for_held_work():
    report, _ = doubled(flag("wait", "MTE2", "V") + "pto.barrier <PIPE_ALL>\n" + flag("set", "MTE2", "V"))
    (finding,) = report.findings
    assert lines_of(finding) == [
        flag("wait", "MTE2", "V").strip(),
        "pto.barrier <PIPE_ALL>",
        flag("set", "MTE2", "V").strip(),
    ]
    assert "sets issued: 0, waits: 1" in finding.locations[0].label


def test_inserted_sync_keeps_work_behind_the_held_op_that_it_conflicts_with():
    hold, free = (f"pto.{op}_flag_dyn[<PIPE_S>, <PIPE_MTE2>, %c0]\n" for op in ("wait", "set"))
    body = hold + LOAD + DOUBLE + STORE + free
    assert doubled(body, insert_sync=True)[1]
    assert not doubled(body)[1]


def test_buffer_ids_are_granted_in_the_order_of_issue():
    def bracket(kind, body):
        return "".join(
            [f"pto.get_buf[#pto.sync_op_type<{kind}>, 1]\n", body, f"pto.rls_buf[#pto.sync_op_type<{kind}>, 1]\n"]
        )

    body = flag("wait", "S", "MTE2") + bracket("TLOAD", LOAD) + bracket("TVEC", DOUBLE) + bracket("TSTORE_VEC", STORE)
    report, right = doubled(body + flag("set", "S", "MTE2"), arch="a5")
    assert report.verdict == "clean"
    assert right
    assert kinds(doubled(body, arch="a3")[0]) == ["flag-misuse"]


def test_a_pipe_that_the_core_lacks_is_an_error():
    (finding,) = outcome(function("pto.barrier <PIPE_FIX>", kind="vector")).findings
    assert (finding.kind, finding.severity) == ("flag-misuse", "error")
