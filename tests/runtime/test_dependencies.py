"""Which edges the runtime infers, and what follows when one is missing."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runtime.builds import FIRST_LINE, add, buffer, fill, kinds, outcome, rows, single, task, tensor

import ptolab
from ptolab.ir.types import F32
from ptolab.runtime.tensors import TaskTensor, TensorBuffer
from ptolab.runtime.writers import Writers

XY = [tensor("x"), tensor("y")]
RACE = [("error", "race")]


def follows(name):
    return f"set_dependencies({name}_id, 1)"


def named(name):
    return f"PTO2TaskId {name}_id[1] = {{{name}.task_id()}};\n"


def manual(body):
    return f"PTO2_SCOPE(PTO2ScopeMode::MANUAL) {{\n{body}}}\n"


ORDERED = {
    "read after write": fill("a", "x", 1) + add("b", "x", "y", 2),
    "inout after write": fill("a", "y", 1) + fill("b", "y", 3, role="inout"),
    "explicit": manual(fill("a", "x", 1) + named("a") + add("b", "x", "y", 2, follows("a"))),
    "through a dummy task": manual(
        fill("a", "x", 1)
        + "std::vector<PTO2TaskId> ids(static_cast<size_t>(x.shapes[0])); ids[0] = a.task_id();\n"
        + "CoreTaskArgs join; join.set_dependencies(ids.data(), 1); TaskOutputTensors d = rt_submit_dummy_task(join);\n"
        + named("d")
        + add("b", "x", "y", 2, follows("d"))
    ),
    "through a read by the orchestration": fill("a", "x", 1)
    + "float seen = get_tensor_data<float>(x, 0, nullptr);\n"
    + manual(task("b", 0, "add_input(x)", "add_output(y)", "add_scalar(to_u64(seen + 1))")),
    "from the task that creates it": "uint32_t shape[2] = {1, 8}; TensorCreateInfo info(shape, 2, DataType::FLOAT32);\n"
    + fill("a", "info", 1)
    + task("b", 0, "add_no_dep(a.get_ref(0))", "add_output(y)", "add_scalar(to_u64(2.0f))"),
    "an initial value": buffer("t", extra="t_ci.set_initial_value(static_cast<float>(1));") + add("b", "t", "y", 2),
}
UNORDERED = {
    "write after read": add("a", "x", "y", 2) + fill("b", "x", 1, role="inout"),
    "output after write": fill("a", "y", 1) + fill("b", "y", 3),
    "no_dep": fill("a", "x", 1, role="no_dep") + add("b", "x", "y", 2),
    "in a manual scope": manual(fill("a", "x", 1) + add("b", "x", "y", 2)),
    "after a manual scope": manual(fill("a", "x", 1)) + add("b", "x", "y", 2),
    "a scope's end is no barrier": f"PTO2_SCOPE() {{ {add('a', 'x', 'y', 2)} }}" + fill("b", "x", 1),
    "tracking turned off": buffer("t").replace("FLOAT32", "FLOAT32, true") + fill("a", "t", 1) + add("b", "t", "y", 2),
}


@pytest.mark.parametrize("body", ORDERED.values(), ids=ORDERED)
def test_ordered_tasks_give_one_result(tmp_path, body):
    program = ptolab.load(single(tmp_path, body, XY))
    for seed in range(6):
        y = rows()
        assert program.run(rows(), y, seed=seed).verdict == "clean"
        assert (y == 3).all()


@pytest.mark.parametrize("body", UNORDERED.values(), ids=UNORDERED)
def test_a_missing_edge_is_a_race_and_shows_under_some_seed(tmp_path, body):
    program, results = ptolab.load(single(tmp_path, body, XY)), set()
    for seed in range(12):
        y = rows()
        assert kinds(outcome(program, rows(), y, seed=seed)) == RACE
        results.add(y.tobytes())
    assert len(results) == 2


def test_a_race_names_both_tasks_and_their_lines(tmp_path):
    (finding,) = outcome(single(tmp_path, UNORDERED["write after read"], XY), rows(), rows()).findings
    places = {(at.file.rpartition("/")[2], at.line) for at in finding.locations}
    assert {("main.cpp", FIRST_LINE), ("main.cpp", FIRST_LINE + 1)} <= places
    assert {file for file, _ in places} == {"main.cpp", "add.pto", "fill.pto"}


def test_seed_0_is_the_order_of_submission(tmp_path):
    body = fill("a", "x", 1) + add("b", "x", "y", 1) + fill("c", "y", 9)
    y = rows()
    ptolab.load(single(tmp_path, body, XY)).run(rows(), y, check=False)
    assert (y == 9).all()


def test_one_array_passed_twice_is_one_buffer(tmp_path):
    x, z = rows(), rows()
    ptolab.load(single(tmp_path, fill("a", "x", 1) + add("b", "y", "z", 2), [*XY, tensor("z")])).run(x, x, z)
    assert (z == 3).all()


def test_a_reader_follows_every_one_of_many_writers(tmp_path):
    body = """
    for (int64_t i = 0; i < 20; i += 1) { WRITE }
    """.replace("WRITE", task("a", 2, "add_output(cells)", "add_scalar(i)"))
    body += "uint32_t at[1] = {0}; int64_t last = get_tensor_data<int64_t>(cells, 1, at);\n"
    body += "at[0] = 1; set_tensor_data<int64_t>(cells, 1, at, last);"
    program = ptolab.load(single(tmp_path, body, [tensor("cells", [2], "int64")]))
    for seed in range(5):
        cells = np.full(2, -1)
        program.run(cells, seed=seed, check=False)
        assert cells[0] == cells[1] >= 0


@pytest.mark.parametrize(
    ("op", "value", "runs"), [("GT", 1, True), ("GT", -1, False), ("EQ", 0, True), ("NE", 0, False)]
)
def test_a_predicate_is_read_when_the_task_is_ready(tmp_path, op, value, runs):
    body = task("a", 2, "add_output(gate)", f"add_scalar((uint64_t){value})") + named("a")
    body += "CoreTaskPredicate p; p.operand.tensor = &gate; p.operand.ndims = 1; p.operand.indices[0] = 0;"
    body += f"p.op = PredicateOp::{op}; p.target = 0;\n" + fill("b", "y", 3, follows("a"), "set_predicate(p)")
    y = rows()
    ptolab.load(single(tmp_path, body, [tensor("gate", [1], "int64"), tensor("y")])).run(np.array([-value or 1]), y)
    assert np.array_equal(y, np.full((1, 8), 3) if runs else rows())


def test_a_write_by_the_orchestration_waits_for_readers_of_an_intermediate(tmp_path):
    body = buffer("t") + fill("a", "t", 1) + add("b", "t", "x", 0)
    body += "set_tensor_data<float>(t, 0, nullptr, 5.0f);\n" + add("c", "t", "y", 0)
    x, y = rows(), rows()
    assert ptolab.load(single(tmp_path, body, XY)).run(x, y).verdict == "clean"
    assert (x.tolist(), y.tolist()) == ([[1] * 8], [[5] + [1] * 7])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (manual(fill("a", "x", 1)) + "get_tensor_data<float>(x, 0, nullptr);", ("warning", "race")),
        (add("a", "x", "y", 1) + "set_tensor_data<float>(x, 0, nullptr, 1.0f);", ("warning", "race")),
        (buffer("t") + "get_tensor_data<float>(t, 0, nullptr);", ("error", "uninitialized")),
        (buffer("t") + add("a", "t", "y", 1), ("error", "uninitialized")),
        (f"ChipTensor kept = x; PTO2_SCOPE() {{ {buffer('t')} kept = t; }}" + fill("a", "kept", 1), ("error", "race")),
    ],
)
def test_unsafe_uses_of_buffers(tmp_path, body, expected):
    assert kinds(outcome(single(tmp_path, body, XY), rows(), rows())) == [expected]


@pytest.mark.parametrize(("direction", "expected"), [("INOUT", []), ("OUT", [("error", "uninitialized")])])
def test_a_pure_output_is_not_uploaded(tmp_path, direction, expected):
    folder = single(tmp_path, add("a", "x", "y", 1), XY, signature=[direction, "OUT"])
    assert kinds(outcome(folder, rows(), rows()))[:1] == expected


def test_intermediates_are_freed_when_their_scope_and_users_end(tmp_path):
    step = buffer("t", rows=1024) + add("a", "y", "t", 1) + add("b", "t", "y", 0).replace("add_output", "add_inout")
    loop = f"for (int64_t i = 0; i < 50; i += 1) {{ SCOPE {{ {step} }} }}"
    limits, y = ptolab.Limits(allocation=3 * 1024 * 32), rows()
    ptolab.load(single(tmp_path, loop.replace("SCOPE", "PTO2_SCOPE()"), [tensor("y")])).run(y, limits=limits)
    assert np.array_equal(y, rows() + 50)
    unfinished = loop.replace("SCOPE", "").replace(
        "TaskOutputTensors b", "get_tensor_data<float>(t, 0, nullptr); auto b"
    )
    with pytest.raises(ptolab.InputError, match="limit"):
        ptolab.load(single(tmp_path, unfinished, [tensor("y")])).run(y, limits=limits)


def test_a_long_orchestration_waits_for_room(tmp_path, monkeypatch):
    monkeypatch.setattr("ptolab.runtime.orchestrator._WINDOW", 8)
    step = task("a", 0, "add_inout(y)", "add_inout(y)", "add_scalar(to_u64(1.0f))")
    y = rows()
    ptolab.load(single(tmp_path, f"for (int64_t i = 0; i < 99; i += 1) {{ {step} }}", [tensor("y")])).run(y)
    assert np.array_equal(y, rows() + 99)


SHAPE = (4, 5, 6)
BOXES = st.tuples(*(st.lists(st.integers(0, n), min_size=2, max_size=2, unique=True).map(sorted) for n in SHAPE))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(BOXES, st.booleans()), max_size=8))
def test_the_writers_of_boxes_are_found_exactly(steps):
    whole, writers, masks = TaskTensor(TensorBuffer("x", 4 * 120, 0), F32, SHAPE), Writers(), {}
    for number, (box, replace) in enumerate(steps):
        key, mask = tuple(slice(*ends) for ends in box), np.zeros(SHAPE, bool)
        mask[key] = True
        found = {writer for group in writers.find(whole[key], replace) for writer in group}
        assert found == {writer for writer, other in masks.items() if (mask & other).any()}
        masks = {writer: other for writer, other in masks.items() if not replace or (other & ~mask).any()}
        masks[number] = mask
        writers.add(whole[key], number)


def test_views_with_other_strides_overlap_by_range():
    whole, writers = TaskTensor(TensorBuffer("x", 4 * 16, 0), F32, (4, 4)), Writers()
    writers.add(whole[:, :1], "the first column")
    assert writers.find(whole.reshape([16])[1:3]) == [["the first column"]]
    assert writers.find(whole.reshape([16])[13:]) == []
