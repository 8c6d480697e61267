"""Orchestrations that are written by hand, and compiled."""

import numpy as np
import pytest
from runtime import builds

import ptolab

HELPERS = """\
#include "pto_orchestration_api.h"
#define ADD 0
static TaskOutputTensors add(const ChipTensor& from, const auto& to, float step) {
    CoreTaskArgs args;
    args.add_input(from), args.add_output(to), args.add_scalar(step, 1L);
    return rt_submit_aiv_task(ADD, args);
}
static ChipTensor row(const ChipTensor& of, uint32_t index) {
    uint32_t shape[] = {1, of.shapes[1]}, offsets[] = {index, 0};
    return of.view(shape, offsets);
}
extern "C" void aicpu_orchestration_entry(const ChipTaskArgs& given) {
    const ChipTensor &x = given.tensor(0).ref(), &y = given.tensor(1).ref();
"""
LINE = 14  # of the body


@pytest.fixture
def program(tmp_path):
    def load(body):
        folder = builds.single(tmp_path, "", [builds.tensor(name, (-1, 8)) for name in "xy"])
        (folder / "by_hand.cpp").write_text(f"{HELPERS}{body}\n}}\n")
        manifest = folder / "kernel_config.py"
        generated = 'str(_ROOT / "orchestration" / "main.cpp")'
        manifest.write_text(manifest.read_text().replace(generated, '"by_hand.cpp", "external": True'))
        return ptolab.load(folder)

    return load


def test_helpers_macros_and_pointers_build_the_graph(program):
    x, y = np.arange(24, dtype=np.float32).reshape(3, 8), np.zeros((3, 8), np.float32)
    report = program("""
        uint32_t shape[] = {1, 8}, last[] = {2, 7}, r = 0;
        TensorCreateInfo between(shape, 2, x.dtype);
        while (r < x.shapes[0]) PTO2_SCOPE() {
            const ChipTensor& sum = add(row(x, r), between, x.data_as<float>()[8 * r + 1]).get_ref(0);
            add(sum, row(y, r++), 0.5f);
        }
        set_tensor_data(y, 2, last, -get_tensor_data<float>(y, 2, last));""").run(x, y)
    expected = x + x[:, 1:2] + 0.5
    expected[2, 7] *= -1
    assert report.verdict == "clean"
    np.testing.assert_array_equal(y, expected)


def test_arguments_can_be_read_back(program):
    x, y = np.arange(16, dtype=np.float32).reshape(2, 8), np.zeros((2, 8), np.float32)
    program("""
        CoreTaskArgs context;
        context.add_input(x), context.add_output(y), context.add_scalar(1);
        add(row(context.tensor(0).ref(), context.scalar(0)), row(context.tensor(1).ref(), 0), 2);""").run(x, y)
    np.testing.assert_array_equal(y, [x[1] + 2, np.zeros(8)])


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("PTO2_SCOPE(PTO2ScopeMode::MANUAL) { add(x, y, 1); add(y, x, 1); }", "race", ""),
        ("row(x, 3);", "out-of-bounds", "leaves x"),
        ("y.data_as<float>()[0] = x.data_as<float>()[8];", "out-of-bounds", "bytes [32, 36) of x"),
        ("add(x, y, 1); add(x, x, *y.data_as<float>());", "unsupported", "through a pointer"),
        ("rt_submit_aiv_task(9, CoreTaskArgs());", "invalid", "no kernel with the id 9"),
        ('rt_report_fatal(PTO2_ERROR_INVALID_ARGS, "no");', "invalid", "fatal error 5"),
        ("row(x, block_idx);", "invalid", "no block_idx"),
        ("row(x, 8 / (x.shapes[0] - 1));", "invalid", "divides by zero"),
        ("for (;;) {}", "unsupported", "limit of 10000 steps"),
    ],
)
def test_a_fault_is_a_finding(program, body, kind, words):
    x, y = np.ones((2, 1, 8), np.float32)
    finding = program(body).check(x, y, limits=ptolab.Limits(steps=10_000)).findings[0]
    assert finding.kind == kind
    assert words in finding.message
    if kind != "race":
        place = finding.locations[0]
        assert LINE in (place.line, place.origin and place.origin.line)
