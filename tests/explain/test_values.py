"""Wrong values are traced to the stores that left them, and to the op at which they left the range of their type."""

import numpy as np
import pytest

import ptolab
from ptolab import In, Out, pto
from ptolab.driver.runner import Runner

ROWS, COLS = 64, 64


def data(dtype=np.float32):
    return np.random.default_rng(0).uniform(0.5, 1.5, (ROWS, COLS)).astype(dtype)


def rowwise(body):
    @pto.jit(target="a3")
    def kernel(x, out):
        for row in pto.range(8 * pto.get_block_idx(), ROWS, 8 * pto.get_block_num()):
            out[row : row + 8] = body(pto.load(x[row : row + 8]))

    return kernel


def mismatch_of(body, x, want, **options):
    (mismatch,) = rowwise(body).check(x, np.zeros_like(want), expect={"out": want}, **options).mismatches
    return mismatch


def test_one_blocks_share_is_named():
    x = data()
    want = 2 * x
    want[8:16] += 1
    want[40:48] += 1
    want[41, 3] += 5
    mismatch = mismatch_of(lambda t: t + t, x, want, blocks=4)
    assert (mismatch.wrong, mismatch.worst.index, mismatch.origin) == (16 * COLS, (41, 3), None)
    assert mismatch.spread == ((range(8, 16), range(40, 48)), (range(COLS),))
    (stores,) = mismatch.stores
    assert (stores.blocks, stores.all_blocks, stores.stores, stores.all_stores) == ((1,), 4, 2, 8)
    assert "out[row" in stores.first.location.text
    assert stores.first.iterations == (("%row", 8),)


def test_the_text_names_the_pattern_and_the_last_tile():
    x = data()
    want = 2 * x
    want[56:, 1::2] = 0
    with pytest.raises(ptolab.KernelError) as raised:
        rowwise(lambda t: t + t)(x, np.zeros_like(x), expect={"out": want})
    for part in ("all of rows 56 to 63, columns 1 to 63 in steps of 2", "only the last tile", "iteration %row = 56"):
        assert part in str(raised.value)


def test_elements_that_nothing_stores_are_counted():
    x, out = data(), np.zeros((ROWS + 2, COLS), np.float32)
    report = rowwise(lambda t: t + t).check(x, out, expect={"out": np.concatenate([2 * x, x[:2]])})
    assert [(m.wrong, m.unstored, m.stores) for m in report.mismatches] == [(2 * COLS, 2 * COLS, ())]


def through_f16(t):
    return t.astype(pto.f16).astype(pto.f32)


@pytest.mark.parametrize(
    ("body", "special", "anomaly", "op", "reached"),
    [
        (lambda t: pto.tile.sqrt(t) + t, -4, "nan", "pto.tsqrt", 1),
        (lambda t: pto.tile.log(t) * t, -4, "nan", "pto.tlog", 1),
        (lambda t: t + pto.tile.rowsum((t + 1) / t), 0, "infinity", "pto.tdiv", COLS),
        (lambda t: t / pto.tile.rowsum(pto.tile.exp(t)), 100, "overflow", "pto.texp", COLS),
        (lambda t: t + pto.tile.colmax(through_f16(t)), 1e6, "overflow", "pto.tcvt", 8),
        (lambda t: t.astype(pto.i32).astype(pto.f32), 1e10, "saturation", "pto.tcvt", 1),
    ],
)
def test_the_first_anomaly_that_reaches_a_wrong_value_is_named(body, special, anomaly, op, reached):
    x = data()
    x[21, 5] = special
    origin = mismatch_of(body, x, np.full_like(x, -7)).origin
    assert (origin.anomaly, origin.step.op, origin.index, origin.reached) == (anomaly, op, (5, 5), reached)
    assert origin.step.iterations == (("%row", 16),)


def test_an_anomaly_that_reaches_only_right_values_is_not_blamed():
    x = data()
    x[3, 3] = 100
    with np.errstate(over="ignore"):
        want = np.exp(x)
    want[50] = 0
    assert mismatch_of(pto.tile.exp, x, want).origin is None


def test_an_overflow_is_followed_through_the_cube():
    @pto.jit(target="a3")
    def product(a, b, out):
        out[:] = pto.load(a, memory_space="mat") @ pto.load(b, memory_space="mat")

    a = data(np.float16)
    a[9] = 2000
    (finding,) = product(a, data(np.float16), np.zeros_like(a)).findings
    assert (finding.kind, finding.severity) == ("not-finite", "warning")
    assert f"overflows f16, which reaches {COLS} elements of out" in finding.message


def test_a_nan_in_an_output_is_a_warning_with_no_golden():
    x, out = data(), np.zeros((ROWS, COLS), np.float32)
    x[2, 2] = -1
    (finding,) = rowwise(pto.tile.sqrt)(x, out).findings
    assert (finding.code, finding.problem.origin.operands) == ("not-finite", (-1,))
    np.testing.assert_array_equal(np.argwhere(np.isnan(out)), [[2, 2]])
    assert not rowwise(pto.tile.sqrt)(x, out, finite=False).findings
    assert not rowwise(pto.tile.sqrt)(x, np.zeros_like(x), expect={"out": out}).findings


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_what_the_inputs_bring_is_no_warning(special):
    x = data()
    x[2, 2] = special
    assert rowwise(lambda t: t * 2 + 1)(x, np.zeros_like(x)).verdict == "clean"


@pytest.mark.parametrize("body", [lambda t: t + float("-inf"), lambda t: pto.tile.exp((t - 3e38) - 3e38)])
def test_masking_is_neither_a_warning_nor_an_origin(body):
    x = data()
    assert rowwise(body)(x, np.zeros_like(x)).verdict == "clean"
    assert mismatch_of(body, x, x).origin is None


@pto.jit(target="a3")
def masked_roots(x, between, out):
    """Rows 0 to 7 get roots by way of global memory, 8 to 15 a copy, and the others keep a constant."""
    filler = pto.load(x[:8])
    pto.tile.expands(float("-inf"), filler)
    for row in pto.range(0, ROWS, 8):
        out[row : row + 8] = filler
    between[:8] = pto.tile.sqrt(pto.load(x[:8]))
    out[:8] = pto.load(between[:8])
    out[8:16] = pto.load(x[8:16])


def test_constants_and_copies_cost_no_second_run(monkeypatch):
    x, (between, out) = data(), np.zeros((2, ROWS, COLS), np.float32)
    x[9, 9] = np.nan
    monkeypatch.delattr(Runner, "repeated")
    assert masked_roots(x, between, out).verdict == "clean"
    assert np.isneginf(out[16:]).all() and np.isnan(out[9, 9])


def test_a_nan_is_followed_through_a_copy():
    x, (between, out) = data(), np.zeros((2, ROWS, COLS), np.float32)
    x[2, 2] = -1
    (finding,) = masked_roots(x, between, out).findings
    assert (finding.problem.output, finding.problem.origin.reached) == ("out", 1)


def test_made_up_data_gives_no_warning():
    @pto.jit(target="a3")
    def root(x: pto.Tensor[pto.f32, 8, 64], out: pto.Tensor[pto.f32, 8, 64]):
        out[:] = pto.tile.sqrt(pto.load(x) - 5)

    assert root.check().verdict == "clean"


@pytest.mark.parametrize(("offset", "left"), [(512, 0), (513, ROWS * COLS)])
def test_widening_tells_rounding_from_logic(offset, left):
    x = data(np.float16)
    out = np.zeros_like(x)
    with pytest.raises(ptolab.KernelError) as raised:
        rowwise(lambda t: (t + 512) - offset)(x, out, expect={"out": x}, widen=True)
    assert raised.value.report.mismatches[0].wrong_when_widened == left
    np.testing.assert_array_equal(out, (x + np.float16(512)) - np.float16(offset))


def pipeline(bodies):
    """Each body is a task, which reads what the one before it wrote."""
    x = data()
    text = "\n".join(rowwise(body).ir(x, x).replace("@kernel", f"@stage{number}") for number, body in enumerate(bodies))

    def orchestration(graph, x, out):
        tensors = [x, *(graph.alloc(x.shape, "f32", name="middle") for _ in bodies[1:]), out]
        for number in range(len(bodies)):
            graph.submit(f"stage{number}", In(tensors[number]), Out(tensors[number + 1]))

    return ptolab.Orchestration(orchestration, ptolab.load(f"module {{\n{text}\n}}"))


def test_intermediates_show_the_first_task_that_diverges():
    x, out = data(), np.zeros((ROWS, COLS), np.float32)
    right = pipeline([lambda t: t + 1, lambda t: t * 2, lambda t: t + 3, lambda t: t * t])
    goldens = right.run(x, out, insert_sync=True, intermediates=True).intermediates
    np.testing.assert_array_equal(goldens["middle.2"], (x + 1) * 2)
    wrong = pipeline([lambda t: t + 1, lambda t: t * 4, lambda t: t + 3, lambda t: t * t])
    report = wrong.check(x, out, insert_sync=True, expect={"out": out, **goldens})
    assert [mismatch.name for mismatch in report.mismatches] == ["middle.2", "middle.3", "out"]
    assert "(stage1), in middle.2" in str(report).splitlines()[-1]


def test_an_origin_is_followed_from_task_to_task():
    program = pipeline([lambda t: t - 1, pto.tile.sqrt, lambda t: t * 2])
    (finding,) = program.check(data(), data(), insert_sync=True).findings
    assert finding.problem.origin.step.core.task.name == "stage1"
