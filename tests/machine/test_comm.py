"""Several devices: windows, signals, transfers and collectives."""

import numpy as np
import pytest
from kernel_text import ROW, function, kinds, load, outcome, store, view

import ptolab

PARAMS = "%ctx: !pto.ptr<i64>, %data: !pto.ptr<f32>, %flag: !pto.ptr<i32>, %own: !pto.ptr<f32>, %rank: index"
TILES = "".join(f"%{name} = pto.alloc_tile : {ROW}\n" for name in ("ping", "pong", "sum"))


def peer(name, pointer, element, rank):
    """The same place in another rank's window, found through the context's table."""
    return f"""%{name}_mine = arith.addi %rank, %c4 : index
      %{name}_theirs = arith.addi {rank}, %c4 : index
      %{name}_from = pto.load_scalar %ctx[%{name}_mine] : !pto.ptr<i64> -> i64
      %{name}_to = pto.load_scalar %ctx[%{name}_theirs] : !pto.ptr<i64> -> i64
      %{name}_bytes = arith.subi %{name}_to, %{name}_from : i64
      %{name}_far = arith.index_cast %{name}_bytes : i64 to index
      %{name}_words = arith.divsi %{name}_far, %c4 : index
      %{name} = pto.addptr {pointer}, %{name}_words : !pto.ptr<{element}> -> !pto.ptr<{element}>\n"""


def operands(*views):
    """The text that defines the views, their names, and their types."""
    made = [view(f"v{index}", *spec) for index, spec in enumerate(views)]
    names, types = zip(*(operand.split(" : ") for _, operand in made), strict=True)
    return "".join(text for text, _ in made), names, types


def run(body, own_rows=1, devices=3, **options):
    data = [np.full(8, rank + 1, np.float32) for rank in range(devices)]
    own = [np.repeat(np.arange(own_rows, dtype=np.float32), 8) + 10 * (rank + 1) for rank in range(devices)]
    flags = [np.zeros(16, np.int32) for _ in range(devices)]
    arguments = ptolab.COMM_CONTEXT, ptolab.Window(data), ptolab.Window(flags), own, list(range(devices))
    report = outcome(function(TILES + body, PARAMS), *arguments, devices=devices, insert_sync=True, **options)
    return report, [array[0] for array in data], [array[::8].tolist() for array in own]


def ring(threshold, wait="pto.comm.twait(%v3, %need : SIGNAL, i32) {cmp = #pto<wait_cmp ge>}"):
    """Each rank puts its own row in the next rank's window, and gets what it was sent."""
    text, _, (data, _, signal, *_) = operands(
        ("%next_data", 1, 8), ("%own", 1, 8), ("%next_flag", 1, 1, "i32"), ("%flag", 1, 1, "i32"), ("%data", 1, 8)
    )
    return f"""%after = arith.addi %rank, %c1 : index
      %next = arith.remsi %after, %c3 : index
      {peer("next_data", "%data", "f32", "%next")}{peer("next_flag", "%flag", "i32", "%next")}{text}
      %one = arith.constant 1 : i32
      %need = arith.constant {threshold} : i32
      pto.comm.tput(%v0, %v1, buf(%ping) : {data}, {data}, {ROW})
      pto.barrier <PIPE_ALL>
      pto.comm.tnotify(%v2, %one : {signal}, i32) {{notifyOp = #pto<notify_op atomic_add>}}
      {wait.replace("SIGNAL", signal)}
      pto.comm.tget(%v1, %v4, buf(%ping, %pong) : {data}, {data}, {ROW}, {ROW})"""


SPIN = """scf.while : () -> () {
  %seen = pto.comm.ttest(%v3, %need : SIGNAL, i32) {cmp = #pto<wait_cmp ge>} -> i1
  %true = arith.constant true
  %again = arith.xori %seen, %true : i1
  scf.condition(%again)
} do {
  scf.yield
}"""


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("wait", [(), (SPIN,)], ids=["twait", "ttest"])
def test_a_ring_passes_rows_on(seed, wait):
    report, _, own = run(ring(1, *wait), seed=seed)
    assert report.verdict == "clean"
    assert own == [[30], [10], [20]]


def test_a_signal_that_never_comes_is_a_deadlock_with_its_value():
    report, _, _ = run(ring(2))
    assert report.findings[0].locations[0].label == "aiv0 of devices 0-2 waits for %v3 >= 2; it holds 1"


def test_a_loop_that_polls_in_vain_is_a_deadlock():
    assert kinds(run(ring(2, SPIN))[0]) == ["deadlock"]


def collective(op, own_rows, tiles="recv(%ping)", attrs=""):
    peers = "".join(peer(f"p{rank}", "%data", "f32", f"%c{rank}") for rank in range(3))
    text, names, types = operands(("%own", own_rows, 8), *((f"%p{rank}", 1, 8) for rank in range(3)))
    listed = ", ".join([types[0], *[ROW] * tiles.count("%"), *types[1:]])
    call = f"pto.comm.{op}({names[0]}, {tiles}, group({', '.join(names[1:])}) : {listed}) {{root = 1 : i32{attrs}}}"
    report, data, own = run(
        f"{peers}{text}%root = arith.cmpi eq, %rank, %c1 : index\nscf.if %root {{\n{call}\n}}", own_rows
    )
    assert report.verdict == "clean", str(report)
    return data, own[1]


def test_broadcast_scatter_and_gather():
    assert collective("tbroadcast", 1)[0] == [20, 20, 20]
    assert collective("tscatter", 3)[0] == [20, 21, 22]
    assert collective("tgather", 3)[1] == [1, 2, 3]


@pytest.mark.parametrize(("how", "result"), [("sum", 6), ("max", 3), ("min", 1)])
def test_reduce(how, result):
    assert collective("treduce", 1, "%sum, recv(%ping, %pong)", f", reduceOp = #pto<reduce_op {how}>")[1] == [result]


def test_an_asynchronous_copy_has_landed_once_it_is_waited_for():
    text, _, (type, _) = operands(("%data", 1, 8), ("%own", 1, 8))
    scratch, session, event = "!pto.tile_buf<vec, 1x256xi8>", "!pto.async_session", "!pto.async_event"
    body = f"""{text}%scratch = pto.alloc_tile : {scratch}
      %s = pto.comm.build_async_session(%scratch, %flag : {scratch}, !pto.ptr<i32>) -> {session}
      %e = pto.comm.tput_async(%v0, %v1, %s : {type}, {type}, {session}) -> {event}
      %done = pto.comm.wait_async_event(%e, %s : {event}, {session}) -> i1"""
    assert run(body)[1] == [10, 20, 30]


SCRATCH, SESSION, EVENT = "!pto.tile_buf<vec, 1x256xi8>", "!pto.async_session", "!pto.async_event"


def in_session(body, options="", arch="a3"):
    """Runs on three rows of eight numbers, which are %v0 to %v2. The result is the report and the array."""
    text = f"%scratch = pto.alloc_tile : {SCRATCH}\n%t = pto.alloc_tile : {ROW}\n"
    text += "".join(view(f"v{row}", "%x", 1, 8, row=f"%c{row}", height="%c3")[0] for row in range(3))
    text += f"%s = pto.comm.build_async_session(%scratch, %space : {SCRATCH}, !pto.ptr<i8>) {options} -> {SESSION}\n"
    x = np.arange(24, dtype=np.float32)
    kernel = function(text + body, "%x: !pto.ptr<f32>, %space: !pto.ptr<i8>", kind="vector")
    return outcome(kernel, x, np.zeros(64, np.int8), arch=arch, check=True), x


def copying(verb, dest, source):
    part = "!pto.partition_tensor_view<1x8xf32>"
    return f"%e{dest} = pto.comm.t{verb}_async(%v{dest}, %v{source}, %s : {part}, {part}, {SESSION}) -> {EVENT}\n"


def awaiting(dest):
    return f"%done{dest} = pto.comm.wait_async_event(%e{dest}, %s : {EVENT}, {SESSION}) -> i1\n"


@pytest.mark.parametrize(("arch", "verb", "found"), [("a3", "put", []), ("a5", "get", []), ("a5", "put", ["race"])])
def test_the_engine_starts_after_a_barrier_but_a5_puts_through_its_pipes(arch, verb, found):
    fill = load("in", "%x", "%t", ROW, 1, 8) + "pto.barrier <PIPE_ALL>\n" + store("out", "%x", "%t", ROW, 1, 8)
    assert kinds(in_session(fill + copying(verb, 1, 0) + awaiting(1), arch=arch)[0]) == found


@pytest.mark.parametrize(("awaited", "found"), [(2, []), (1, ["race"])])
def test_a_wait_covers_the_copies_up_to_that_of_its_event(awaited, found):
    use = load("in", "%x", "%t", ROW, 1, 8, row="%c2", height="%c3") + "pto.barrier <PIPE_ALL>\n"
    body = copying("get", 1, 0) + copying("get", 2, 0) + awaiting(awaited) + use + awaiting(3 - awaited)
    assert kinds(in_session(body)[0]) == found


@pytest.mark.parametrize(("awaited", "found"), [(2, []), (1, ["race"])])
def test_an_event_keeps_its_place_when_a_loop_hands_it_on(awaited, found):
    loop = f"%e0 = scf.for %i = %c0 to %c2 step %c1 iter_args(%e = %e{awaited}) -> ({EVENT}) {{\n"
    loop += f"scf.yield %e : {EVENT}\n}}\n"
    use = load("in", "%x", "%t", ROW, 1, 8, row="%c2", height="%c3")
    assert kinds(in_session(copying("get", 1, 0) + copying("get", 2, 0) + loop + awaiting(0) + use)[0]) == found


def test_a_wait_covers_no_copy_of_another_session():
    other = f"%other = pto.comm.build_async_session(%scratch, %space : {SCRATCH}, !pto.ptr<i8>) -> {SESSION}\n"
    body = other + copying("get", 1, 0).replace("%s :", "%other :") + copying("get", 2, 0) + awaiting(2)
    assert kinds(in_session(body + load("in", "%x", "%t", ROW, 1, 8, row="%c1", height="%c3"))[0]) == ["race"]


def test_a_sessions_offset_moves_both_ends():
    report, x = in_session(copying("put", 1, 0) + awaiting(1), "{comm_block_offset = 32 : i64}")
    assert (report.findings, x[::8].tolist()) == ([], [0, 8, 8])


def test_a_session_has_only_so_many_queues():
    assert kinds(in_session("", "{queue_num = 49 : i32}")[0]) == ["invalid"]
