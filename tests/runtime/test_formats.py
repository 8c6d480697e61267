"""What PyPTO's generator has written since September 2026."""

import numpy as np
import pytest
from runtime.builds import (
    KERNELS,
    add,
    buffer,
    chip,
    distributed,
    fill,
    kernel,
    kinds,
    outcome,
    put,
    rows,
    scalar,
    single,
    task,
    tensor,
)

import ptolab

XY = [tensor("x"), tensor("y")]

LAYER = """
static std::vector<uint64_t> pypto_graph_boundary_layout(const GraphTaskArgs& args) {
    std::vector<uint64_t> layout;
    return layout;
}
struct layerConfig : simpler::hbg::ConfigBase {
    std::vector<uint64_t> boundary;
    uint64_t scalar_1 = 0;
    uint64_t hash() const { return simpler::hbg::config_hash_field(0, scalar_1); }
    bool operator==(const layerConfig& other) const { return scalar_1 == other.scalar_1; }
};
static void layer(const GraphTaskArgs& args, const layerConfig& config) {
    const Tensor& x = args.tensor(0).ref();
    const Tensor& y = args.tensor(1).ref();
    const auto step = args.scalar(0);
    BEFORE_THE_LOOP
    for (int64_t i = 0; i < from_u64<int64_t>(config.scalar_1); i += 1) { SIMPLER_SCOPE() { IN_THE_LOOP } }
}
""".replace("BEFORE_THE_LOOP", buffer("t") + add("first", "x", "t", 0) + add("second", "t", "y", 0)).replace(
    "IN_THE_LOOP", task("more", 0, "add_input(y)", "add_inout(y)", "add_scalar(step)")
)


def call_layer(source, target, step, repeats):
    return f"""{{ GraphTaskArgs g; layerConfig c; float step = {step}f;
        g.add_input({source}); g.add_inout({target}); g.add_scalar(step);
        c.scalar_1 = to_u64((uint64_t){repeats}); g.add_scalar((uint64_t){repeats});
        c.boundary = pypto_graph_boundary_layout(g); rt_submit_graph(&layer, g, c); }}
    """


def with_functions(path, functions, body, parameters=XY, runtime="host_build_graph"):
    file = single(path, body, parameters, runtime=runtime) / "orchestration/main.cpp"
    file.write_text(file.read_text().replace("__attribute__", functions + "__attribute__"))
    return path


def test_the_new_names_mean_what_the_old_ones_did(tmp_path):
    body = f"""
    float c = orch_args.scalar<float>(0); int32_t n = orch_args.scalar<int32_t>(1);
    SIMPLER_SCOPE() {{ SIMPLER_SCOPE(ScopeMode::MANUAL) {{
        Tensor target = y; std::vector<TaskId> ids(static_cast<size_t>(-n)); ids[0] = TaskId::invalid();
        {fill("a", "x", 2, "set_task_timing_slot(3)", "launch_spec.set_static_block_mapping(true)")}
        ids[0] = a.task_id();
        {task("b", 0, "add_input(x)", "add_output(target)", "add_scalar(to_u64(c))", "set_dependencies(ids.data(), 1)")}
    }} }}"""
    x, y = rows(), rows()
    report = outcome(single(tmp_path, body, [*XY, scalar("c", "fp32"), scalar("n", "int32")]), x, y, 0.5, -1)
    assert (kinds(report), y.tolist()) == ([], [[2.5] * 8])


@pytest.mark.parametrize("seed", [0, 1])
def test_recorded_graphs_follow_each_other_and_take_new_scalars(tmp_path, seed):
    body = buffer("h") + call_layer("x", "h", 1.5, 2) + call_layer("h", "y", 10.0, 2) + add("last", "y", "y", 1)
    x, y = rows(), rows()
    assert kinds(outcome(with_functions(tmp_path, LAYER, body), x, y, seed=seed)) == []
    np.testing.assert_array_equal(y, x + 3 + 20 + 1)


def test_only_its_boundary_orders_a_graph_with_other_tasks(tmp_path):
    body = call_layer("x", "y", 1.0, 1).replace("add_inout", "add_no_dep") + add("last", "y", "x", 1)
    assert ("error", "race") in kinds(outcome(with_functions(tmp_path, LAYER, body), rows(), rows()))


@pytest.mark.parametrize(("binding", "expected"), [("const uint64_t& n", []), ("uint64_t n", [("error", "invalid")])])
def test_a_copied_scalar_would_be_frozen_in_the_recording(tmp_path, binding, expected):
    function = f"""static void layer(const GraphTaskArgs& args) {{ {binding} = args.scalar(0);
        {task("a", 2, "add_inout(args.tensor(0).ref())", "add_scalar(n)")} }}
    """
    body = """for (int64_t i = 1; i < 3; i += 1) {
        GraphTaskArgs g; g.add_inout(x); g.add_scalar(i); rt_submit_graph(&layer, g); }"""
    cell = np.zeros(1, np.int64)
    assert kinds(outcome(with_functions(tmp_path, function, body, [tensor("x", [1], "int64")]), cell)) == expected
    assert cell[0] == (1 if expected else 2)


@pytest.mark.parametrize(
    ("runtime", "repeats", "message"),
    [("tensormap_and_ringbuffer", 1, "only the runtime host_build_graph"), ("host_build_graph", 1023, "1025 tasks")],
)
def test_graphs_that_the_runtime_refuses(tmp_path, runtime, repeats, message):
    folder = with_functions(tmp_path, LAYER, call_layer("x", "y", 1.0, repeats), runtime=runtime)
    assert message in outcome(folder, rows(), rows(), check=False).findings[0].message


def test_the_offset_of_the_uncached_alias_is_supplied(tmp_path):
    body = "  %n = arith.index_cast %__pypto_l2_cache_offset : i64 to index\n" + put("%n", "%cell")
    kernels = {"k": kernel("k", "%cell: !pto.ptr<i64>, %__pypto_l2_cache_offset: i64", body)}
    cell = np.full(1, 7, np.int64)
    folder = single(tmp_path, task("a", 0, "add_inout(x)"), [tensor("x", [1], "int64")], kernels=kernels)
    assert (kinds(outcome(folder, cell)), cell[0]) == ([], 0)


def test_an_nz_parameter_takes_its_logical_shape_or_its_blocked_one(tmp_path):
    program = ptolab.load(single(tmp_path, "", [tensor("w", [1, 2, 2, 16, 8]) | {"layout": "NZ"}]))
    for shape in ((32, 16), (1, 2, 2, 16, 8)):
        assert program.run(np.zeros(shape, np.float32)).verdict == "clean"
    with pytest.raises(ptolab.InputError, match="must have shape"):
        program.run(np.zeros((16, 32), np.float32))


def test_a_collective_inside_a_device_program_is_a_kernel_with_no_ir(tmp_path):
    name = "__builtin_all_to_all_v__fp32"
    folder = single(tmp_path, task("a", len(KERNELS), "add_inout(x)"), [tensor("x")], kernels={**KERNELS, name: ""})
    (folder / f"ptoas/{name}.pto").unlink()
    assert outcome(folder, rows()).verdict == "incomplete"


@pytest.mark.parametrize(("edge", "expected"), [("second.add_dep_wait(handle)", []), ("", [("error", "race")])])
def test_host_scripts_with_handles_and_filled_tensors(tmp_path, edge, expected):
    chip(tmp_path / "next_levels/bump", add("a", "x", "y", 1), ["x", "y"])
    body = f"""
    from pypto.runtime.distributed_runner import add_chip_tensor_arg
    tensors["seven"] = torch.full((1, 8), 7.0, dtype=torch.float32).share_memory_()
    first, second = TaskArgs(), TaskArgs()
    for given, names in ((first, ("x", "y")), (second, ("seven", "x"))):
        for index, role in enumerate((TensorArgType.INPUT, TensorArgType.OUTPUT_EXISTING)):
            add_chip_tensor_arg(given, orch._worker, tensors[names[index]], role, callables, "bump", index)
    handle = _submit_chip(orch, callables["bump"], first, config, 0)
    {edge}
    _submit_chip(orch, callables["bump"], second, config, 1)
    """
    x, y = rows(), rows()
    assert kinds(outcome(distributed(tmp_path, body, XY, 2), x, y)) == expected
    if not expected:
        assert (x.tolist(), y.tolist()) == ([[8] * 8], (rows() + 1).tolist())
