"""Host programs: devices, windows, collectives and sub-workers."""

import numpy as np
import pytest
from runtime import builds
from runtime.builds import add, chip, distributed, kernel, kinds, outcome, rows, task, tensor

import ptolab
from ptolab.runtime.pypto.collectives import Collective

BLOCKS = "launch_spec.set_block_num(x.shapes[0])"
DOMAIN = """
specs = [CommBufferSpec(name=name, dtype="opaque", count=256, nbytes=256) for name in ("data", "result", "signal")]
with orch.allocate_domain(name="d", workers=[*range(world_size)], window_size=768, buffers=specs) as domain:
    def window(rank, name, *shape):
        return domain[rank].buffers[name].tensor(shapes=shape, dtype=DataType.FLOAT32)
"""


def build(path, body, devices, x=(-1, -1, 8), y=(-1, -1, 8)):
    chip(path / "next_levels/copy", add("a", "x", "y", 0, BLOCKS), ["x", "y"])
    chip(path / "next_levels/bump", add("a", "x", "y", 1, BLOCKS), ["x", "y"])
    return distributed(path, body, [tensor("x", x), tensor("y", y)], devices)


def collective_program(path, name, devices, sent, received, ranks="range(world_size)"):
    """Copies x into a window, runs the collective, and copies the outcome to y."""
    apart = "gather" in name or "to_all" in name
    result = "result" if apart else "data"
    tensors = f'(window(r, "data", {sent}, 8), "INPUT"), ' * apart + f'(window(r, "{result}", {received}, 8), "INOUT")'
    (path / "next_levels" / name).mkdir(parents=True)
    body = f"""{DOMAIN}
    for r in range(world_size):
        inward = arguments((host("x", r), "INPUT"), (window(r, "data", {sent}, 8), "INOUT"))
        _submit_chip(orch, callables["copy"], inward, config, r)
    for r in {ranks}:
        given = arguments({tensors}, (window(r, "signal", 8), "INOUT"), domain[r].domain_size, domain[r].device_ctx)
        orch.submit_next_level(callables["{name}"], given, CallConfig(), worker=r)
    for r in range(world_size):
        outward = arguments((window(r, "{result}", {received}, 8), "INPUT"), (host("y", r), "OUTPUT_EXISTING"))
        _submit_chip(orch, callables["copy"], outward, config, r)
    """
    return build(path, body, devices)


def scattered(x):
    result = x.copy()
    result[range(4), range(4)] = x.sum(0)
    return result


@pytest.mark.parametrize(
    ("name", "sent", "reference"),
    [
        ("allreduce__sum__fp32", 4, lambda x: [x.sum(0)] * 4),
        ("allreduce__max__fp32", 4, lambda x: [x.max(0)] * 4),
        ("allreduce_ring__sum__fp32", 4, lambda x: [x.sum(0)] * 4),
        ("reduce_scatter__sum__fp32", 4, scattered),
        ("broadcast__root2__fp32", 4, lambda x: [x[2]] * 4),
        ("allgather__fp32", 1, lambda x: [x[:, 0]] * 4),
        ("all_to_all__fp32", 4, lambda x: x.transpose(1, 0, 2)),
        ("barrier__fp32", 4, lambda x: x),
    ],
)
def test_collectives(tmp_path, name, sent, reference):
    program = ptolab.load(collective_program(tmp_path, f"builtin.tensor.{name}", 4, sent, 4))
    x = np.random.default_rng(0).integers(-99, 99, (4, sent, 8)).astype(np.float32)
    for seed in (0, 1):
        y = np.zeros((4, 4, 8), np.float32)
        assert program.run(x, y, seed=seed).verdict == "clean"
        assert np.array_equal(y, reference(x))


def test_all_to_all_v_moves_whole_slots_and_caps_the_counts():
    def rank(first, counts):
        return [
            np.arange(first, first + 4.0).reshape(4, 1),
            np.zeros((4, 1)),
            np.zeros(2),
            np.array(counts),
            np.zeros(2, int),
        ]

    ranks = [rank(0, [1, 5]), rank(10, [0, 2])]
    Collective.named("builtin.tensor.all_to_all_v__fp32").run(ranks)
    assert [tensors[1].ravel().tolist() for tensors in ranks] == [[0, 1, 10, 11], [2, 3, 12, 13]]
    assert [tensors[4].tolist() for tensors in ranks] == [[1, 0], [2, 2]]


def test_a_collective_that_one_rank_skips_hangs(tmp_path):
    path = collective_program(tmp_path, "builtin.tensor.barrier__fp32", 2, 1, 1, ranks="[0]")
    report = outcome(path, rows(2)[:, None].copy(), rows(2)[:, None].copy())
    assert kinds(report) == [("error", "deadlock")]
    assert "every rank to enter builtin.tensor.barrier__fp32" in report.findings[0].message


def test_an_unknown_collective_is_incomplete(tmp_path):
    path = collective_program(tmp_path, "builtin.tensor.scan__fp32", 2, 1, 1)
    assert ptolab.load(path).check(rows(2)[:, None].copy(), rows(2)[:, None].copy()).verdict == "incomplete"


PIPELINE = """
tensors["t"] = torch.zeros((2, 8), dtype=torch.float32).share_memory_()
_submit_chip(orch, callables["bump"], arguments((host("x"), "INPUT"), (host("t"), "OUTPUT_EXISTING")), config, None)
_submit_chip(orch, callables["bump"], arguments((host("t"), "ROLE"), (host("y"), "OUTPUT_EXISTING")), config, None)
"""


@pytest.mark.parametrize(("role", "expected"), [("INPUT", []), ("NO_DEP", [("error", "race")])])
def test_the_host_orders_programs_on_different_devices_by_their_tensors(tmp_path, role, expected):
    y = rows(2)
    report = outcome(build(tmp_path, PIPELINE.replace("ROLE", role), 2, (2, 8), (2, 8)), rows(2), y)
    assert kinds(report) == expected
    assert expected or np.array_equal(y, rows(2) + 2)


def test_a_device_runs_its_programs_one_after_another(tmp_path):
    y = rows(2)
    assert (
        outcome(build(tmp_path, PIPELINE.replace("ROLE", "NO_DEP"), 1, (2, 8), (2, 8)), rows(2), y).verdict == "clean"
    )
    assert np.array_equal(y, rows(2) + 2)


def test_the_host_can_assemble_tensors(tmp_path):
    y = rows(2)
    ptolab.load(build(tmp_path, 'tensors["y"][0:1, 0:8] = tensors["x"][1:2]', 1, (2, 8), (2, 8))).run(rows(2, 50), y)
    assert y[:, 0].tolist() == [58, 8]


def test_kernels_reach_each_other_through_the_context(tmp_path):
    signal = "!pto.partition_tensor_view<1xi32>"
    body = """
    %word = pto.load_scalar %context[%c2] : !pto.ptr<i64> -> i64
    %low = arith.trunci %word : i64 to i32
    %rank = arith.index_cast %low : i32 to index
    %other = arith.subi %c1, %rank : index
    %ours_at = arith.addi %c4, %rank : index
    %theirs_at = arith.addi %c4, %other : index
    %ours = pto.load_scalar %context[%ours_at] : !pto.ptr<i64> -> i64
    %theirs = pto.load_scalar %context[%theirs_at] : !pto.ptr<i64> -> i64
    %gap = arith.subi %theirs, %ours : i64
    %bytes = arith.index_cast %gap : i64 to index
    %shift = arith.divsi %bytes, %c4 : index
    %x = pto.addptr %data, %shift : !pto.ptr<f32> -> !pto.ptr<f32>
    %there = pto.addptr %here, %shift : !pto.ptr<i32> -> !pto.ptr<i32>
    %one = arith.constant 1 : i32
    """
    for name in ("here", "there"):
        body += (
            f"%{name}_all = pto.make_tensor_view %{name}, shape = [%c1], strides = [%c1] : !pto.tensor_view<?xi32>\n"
        )
        body += (
            f"%{name}_word = pto.partition_view %{name}_all, offsets = [%c0], sizes = [%c1] : !pto.tensor_view<?xi32>\n"
        )
    body += f"pto.comm.tnotify(%there_word, %one : {signal}, i32) {{notifyOp = #pto<notify_op atomic_add>}}\n"
    body += f"pto.comm.twait(%here_word, %one : {signal}, i32) {{cmp = #pto<wait_cmp ge>}}\n"
    body += builds.row("x") + builds.row("y") + builds.load("x") + builds.store("y").replace("%y_tile", "%x_tile")
    swap = kernel(
        "swap", "%data: !pto.ptr<f32>, %here: !pto.ptr<i32>, %y: !pto.ptr<f32>, %context: !pto.ptr<i64>", body
    )
    calls = "add_input(data)", "add_inout(signal)", "add_output(y)", "add_scalar(orch_args.scalar(0))"
    chip(tmp_path / "next_levels/swap", task("a", 0, *calls), ["data", "signal", "y"], kernels={"swap": swap})
    host = f"""{DOMAIN}
    for r in range(world_size):
        data, signal = (window(r, "data", 1, 8), "INOUT"), (window(r, "signal", 1), "INOUT")
        _submit_chip(orch, callables["copy"], arguments((host("x", r), "INPUT"), data), config, r)
        last = arguments(data, signal, (host("y", r), "OUTPUT_EXISTING"), domain[r].device_ctx)
        _submit_chip(orch, callables["swap"], last, config, r)
    """
    program, x = ptolab.load(build(tmp_path, host, 2)), rows(2)[:, None].copy()
    for seed in range(4):
        y = np.zeros_like(x)
        assert program.run(x, y, seed=seed).verdict == "clean"
        assert np.array_equal(y, x[::-1])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('callables["absent"]', "next_levels/absent is missing"),
        ('_submit_chip(orch, callables["copy"], TaskArgs(), config, 5)', "there is no device 5; the program has 2"),
        ('tensors["x"][7]', "index 7 is outside axis 0 of x"),
        ("1 / 0", "ZeroDivisionError: division by zero"),
        ("def", "invalid syntax"),
    ],
)
def test_errors_in_the_host_name_its_line(tmp_path, line, message):
    with pytest.raises(ptolab.InputError, match=rf"host_orch.py:19:\d+: {message}"):
        ptolab.load(build(tmp_path, line, 2, (2, 8), (2, 8))).run(rows(2), rows(2))


def with_sub_worker(path, line):
    builds.write(
        path / "sub_workers/finish.py",
        "import torch\nfrom pypto.runtime.distributed_runner import _tensor_from_continuous\n\n"
        f"def finish(args):\n    y = _tensor_from_continuous(args[0])\n    {line}\n",
    )
    body = PIPELINE.replace("ROLE", "INPUT") + 'orch.submit_sub(sub_ids["finish"], arguments((host("y"), "INOUT")))'
    return build(path, body, 2, (2, 8), (2, 8))


@pytest.fixture
def no_torch(monkeypatch):
    monkeypatch.setattr("ptolab.runtime.pypto.sub_workers.find_spec", lambda name: None)


def test_a_sub_worker_gets_real_tensors_if_torch_is_installed(tmp_path):
    pytest.importorskip("torch")
    y = rows(2)
    ptolab.load(with_sub_worker(tmp_path, "y[:] = torch.cumsum(y, dim=1)")).run(rows(2), y)
    assert np.array_equal(y, np.cumsum(rows(2) + 2, axis=1))


def test_a_sub_worker_runs_after_its_inputs(tmp_path, no_torch):
    y = rows(2)
    ptolab.load(with_sub_worker(tmp_path, "y[1:] = torch.add(y[1:], y[:1]) * 2")).run(rows(2), y)
    assert np.array_equal(y, [rows()[0] + 2, 4 * rows()[0] + 24])


def test_a_sub_worker_that_raises_is_an_error_at_its_line(tmp_path, no_torch):
    (finding,) = outcome(with_sub_worker(tmp_path, "assert y.max().item() < 0, 'too large'"), rows(2), rows(2)).findings
    assert finding.message == "the sub-worker finish raised AssertionError: too large"
    assert finding.locations[0].line == 6


@pytest.mark.parametrize("line", ["y[:] = torch.softmax(y, 1)", "y.transpose(0, 1)", "y == y"])
def test_a_sub_worker_that_needs_torch_is_incomplete_until_replaced(tmp_path, line, no_torch):
    program, y = ptolab.load(with_sub_worker(tmp_path, line)), rows(2)
    assert outcome(program, rows(2), y).verdict == "incomplete"
    assert program.run(rows(2), y, stand_ins={"finish": lambda y: y.fill(4)}).verdict == "clean"
    assert (y == 4).all()
