"""Publishing to another device and consuming there, right and wrong."""

import numpy as np
import pytest
from kernel_text import report_of

import ptolab

FENCE = "pto.fence.barrier_all #pto.fence_scope<gm>"
DRAIN = "pto.barrier <PIPE_ALL>"
FLUSH = "pto.cmo.cacheinvalid all #pto.address_space<gm>"
NOTIFY = "pto.comm.tnotify(%their_flag, %one : !word, i32) {notifyOp = #pto<notify_op atomic_add>}"
WAIT = "pto.comm.twait(%our_flag, %one : !word, i32) {cmp = #pto<wait_cmp ge>}"
PUT = "pto.comm.tput(%their_box, %source, buf(%stage) : !line, !line, !row)"
GET = "pto.comm.tget(%result, %their_box, buf(%stage) : !line, !line, !row)"
FILL_OURS = "pto.comm.tput(%our_box, %source, buf(%stage) : !line, !line, !row)"
PUT_ASYNC = """%space = pto.castptr %x : !pto.ptr<i32> -> !pto.ptr<i8>
%session = pto.comm.build_async_session(%stage, %space : !row, !pto.ptr<i8>) -> !pto.async_session
%event = pto.comm.tput_async(%their_box, %source, %session : !line, !line, !pto.async_session) -> !pto.async_event"""
AWAIT = "%done = pto.comm.wait_async_event(%event, %session : !pto.async_event, !pto.async_session) -> i1"
STORE = """%sent = pto.load %x[%c0] : !pto.ptr<i32>, index -> i32
pto.store %sent, %theirs[%c0] : !pto.ptr<i32>, index, i32"""
LOAD = """pto.tload ins(%our_box : !line) outs(%tile : !row)
pto.set_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID1>]
pto.wait_flag[<PIPE_MTE2>, <PIPE_MTE3>, <EVENT_ID1>]
pto.tstore ins(%tile : !row) outs(%result : !line)"""
PEEK = "%peeked = pto.load %window[%c1] : !pto.ptr<i32>, index -> i32"
READ = """%got = pto.load %window[%c0] : !pto.ptr<i32>, index -> i32
pto.store %got, %y[%c0] : !pto.ptr<i32>, index, i32"""


def view(name, pointer, row, width):
    kind = "!line" if width == 16 else "!word"
    return f"""%{name}_all = pto.make_tensor_view %{pointer}, shape = [%c2, %c16], strides = [%c16, %c1] : !matrix
%{name} = pto.partition_view %{name}_all, offsets = [%c{row}, %c0], sizes = [%c1, %c{width}] : !matrix -> {kind}"""


def exchange(*body):
    """Two ranks run `body`. A window is a line of data, and then a line with a flag."""
    lines = [
        "!row = !pto.tile_buf<vec, 1x16xi32>",
        "!matrix = !pto.tensor_view<?x?xi32>",
        "!line = !pto.partition_tensor_view<1x16xi32>",
        "!word = !pto.partition_tensor_view<1x1xi32>",
        "func.func @exchange(%x: !pto.ptr<i32>, %y: !pto.ptr<i32>, %window: !pto.ptr<i32>, %table: !pto.ptr<i64>,",
        "    %rank: index) attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {",
        *(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 4, 5, 16)),
        "%one = arith.constant 1 : i32",
        "%our_entry = arith.addi %c4, %rank : index",
        "%their_entry = arith.subi %c5, %rank : index",
        "%our_base = pto.load %table[%our_entry] : !pto.ptr<i64>, index -> i64",
        "%their_base = pto.load %table[%their_entry] : !pto.ptr<i64>, index -> i64",
        "%bytes = arith.subi %their_base, %our_base : i64",
        "%distance = arith.index_cast %bytes : i64 to index",
        "%words = arith.divsi %distance, %c4 : index",
        "%theirs = pto.addptr %window, %words : !pto.ptr<i32> -> !pto.ptr<i32>",
        view("source", "x", 0, 16),
        view("result", "y", 0, 16),
        *(view(f"{whose}_box", pointer, 0, 16) for whose, pointer in (("our", "window"), ("their", "theirs"))),
        *(view(f"{whose}_flag", pointer, 1, 1) for whose, pointer in (("our", "window"), ("their", "theirs"))),
        "%stage = pto.alloc_tile : !row",
        "%tile = pto.alloc_tile : !row",
        *body,
        DRAIN,
        "return }",
    ]
    program = ptolab.load("\n".join(lines), arch="a3")
    for seed in range(3):
        x = [np.full(16, 10 + rank, np.int32) for rank in range(2)]
        y = [np.zeros(16, np.int32) for _ in range(2)]
        window = ptolab.Window([np.zeros(32, np.int32) for _ in range(2)])
        report = report_of(program, x, y, window, ptolab.COMM_CONTEXT, [0, 1], devices=2, seed=seed)
        yield report, [int(result[0]) for result in y]


RIGHT = {
    "put": (PUT, FENCE, NOTIFY, WAIT, LOAD),
    "get": (FILL_OURS, FENCE, NOTIFY, WAIT, GET),
    "async put": (PUT_ASYNC, AWAIT, FENCE, NOTIFY, WAIT, LOAD),
    "scalar store": (STORE, FLUSH, FENCE, NOTIFY, WAIT, FLUSH, READ),
    "first scalar read": (PUT, FENCE, NOTIFY, WAIT, READ),
}
WRONG = {
    "no drain": ((PUT, NOTIFY, WAIT, LOAD), "race", "is a scalar store, and does not wait for MTE3"),
    "one pipe's barrier": ((PUT, "pto.barrier <PIPE_MTE3>", NOTIFY, WAIT, LOAD), "race", "does not wait for MTE3"),
    "no dsb": ((PUT, DRAIN, NOTIFY, WAIT, LOAD), "race", "only a dsb"),
    "no dsb before a get": ((FILL_OURS, DRAIN, NOTIFY, WAIT, GET), "race", "only a dsb"),
    "fence before the data": ((FENCE, PUT, DRAIN, NOTIFY, WAIT, LOAD), "race", "only a dsb"),
    "no wait": ((PUT, FENCE, NOTIFY, LOAD), "race", "no signal"),
    "late wait": ((PUT, FENCE, NOTIFY, LOAD, WAIT), "race", "comes only after"),
    "copy not awaited": ((PUT_ASYNC, FENCE, NOTIFY, WAIT, LOAD), "race", "does not wait for the copy"),
    "store not flushed": ((STORE, FENCE, NOTIFY, WAIT, FLUSH, READ), "stale-cache", "stays in its core's data cache"),
    "line not dropped": ((STORE, FLUSH, FENCE, PEEK, NOTIFY, WAIT, READ), "stale-cache", "may be cached before"),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_exchange_is_clean(name):
    for report, results in exchange(*RIGHT[name]):
        assert report.verdict == "clean", str(report)
        assert results == [11, 10]


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_exchange_is_explained_in_every_schedule(name):
    body, kind, why = WRONG[name]
    for report, _ in exchange(*body):
        faults = [finding for finding in report.findings if finding.code != "signal-left-set"]
        assert [(finding.kind, finding.severity) for finding in faults] == [(kind, "error")], str(report)
        assert why in report.findings[0].why, str(report)
