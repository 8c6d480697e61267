"""Orchestration C++: what its expressions and statements compute, and how bad code is refused."""

import random
import shutil
import subprocess

import numpy as np
import pytest
from runtime.builds import FIRST_LINE, add, kinds, outcome, rows, scalar, single, task, tensor

import ptolab


def stores(expressions):
    return "".join(
        f"{{ uint32_t at[1] = {{{i}}}; set_tensor_data<int64_t>(out, 1, at, {expression}); }}\n"
        for i, expression in enumerate(expressions)
    )


def evaluate(path, expressions, prelude=""):
    out = np.zeros(len(expressions), np.int64)
    ptolab.load(single(path, prelude + stores(expressions), [tensor("out", [-1], "int64")], kernels={})).run(out)
    return out.tolist()


def test_arithmetic_is_c(tmp_path):
    cases = {
        "(-7 / 2)": -3,
        "(-7 % 2)": -1,
        "(7 % -2)": 1,
        "(3u - 5u)": 2**32 - 2,
        "(-1 < 1u)": 0,
        "(n < 1u)": 1,  # int64_t holds every uint32_t
        "static_cast<uint32_t>(n)": 2**32 - 5,
        "static_cast<int8_t>(200)": -56,
        "(uint64_t)-1": -1,
        "(65536u * 65536u)": 0,
        "(4294967296 / 2)": 2**31,
        "std::min<uint32_t>(n, 9)": 9,
        "std::max<int64_t>(n, -9)": -5,
        "((n) * (n))": 25,
        "((n) - (1))": -6,
        "(-n)": 5,
        "(n < 0 ? 1u : 2u)": 1,
        "(n > 0 && 1 / 0)": 0,
        "static_cast<int64_t>(-2.75f)": -2,
        "to_u64(1.000000f)": 0x3F800000,
        "static_cast<int64_t>(16777216.0f + 1.0f)": 2**24,
        "from_u64<int32_t>(4294967295)": -1,
        "(010 + 0x10)": 24,
        "rt_available_cluster_count() + rt_available_aiv_count()": 72,
        "([&]() -> uint32_t { const int64_t d = n * n; always_assert((d & 1u) == 1u); return d / 2; }())": 12,
    }
    assert evaluate(tmp_path, list(cases), "int64_t n = -5;\n") == list(cases.values())


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_random_expressions_agree_with_a_compiler(tmp_path):
    choose = random.Random(0).choice
    types = [f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    numbers = ["0", "1", "7", "-3", "200u", "65535", "2147483647", "4294967295u", "-4294967297", "9223372036854775807"]

    def expression(depth):
        if not depth:
            return choose([choose(numbers), f"v{choose(range(len(types)))}"])
        a, b, c = (expression(depth - 1) for _ in range(3))
        return choose(
            [
                f"({a} {choose(['+', '-', '*', '&', '|', '^', '==', '!=', '<=', '>=', '&&', '||'])} {b})",
                f"({a} {choose('/%')} ((({b}) & 1023) + 2))",
                f"({a} >> (({b}) & 15))",
                f"({choose('-~!')}({a}))",
                f"({a} ? {b} : {c})",
                f"static_cast<{choose(types)}>({a})",
                f"std::{choose(['min', 'max'])}<{choose(types)}>({a}, {b})",
            ]
        )

    prelude = "".join(f"{type} v{i} = {choose(numbers)};\n" for i, type in enumerate(types))
    expressions = [expression(3) for _ in range(400)]
    prints = "".join(f'printf("%lld\\n", (long long)({text}));\n' for text in expressions)
    source = f"#include <algorithm>\n#include <cstdint>\n#include <cstdio>\nint main() {{\n{prelude}{prints}}}"
    binary = tmp_path / "reference"
    subprocess.run(["g++", "-fwrapv", "-w", "-xc++", "-", "-o", binary], input=source, text=True, check=True)
    expected = list(map(int, subprocess.check_output(binary).split()))
    assert evaluate(tmp_path / "build", expressions, prelude) == expected


def test_statements(tmp_path):
    prelude = """
    int64_t sum = 0, step = -3; bool odd;
    for (int64_t i = 10; (((step) > 0 && i < 0) || ((step) < 0 && i > 0)); i += step) { sum = sum * 100 + i; }
    int32_t items[4] = {0}; uint32_t count = 0;
    for (int64_t i = 0; i < 3; ++i) if (i != 1) items[count++] = i + 5; else odd = true;
    int64_t shadowed = 1;
    { int64_t shadowed = 2; shadowed *= 4; }
    int64_t moving = 1; const int64_t& follower = moving; int64_t copy = moving; moving = 9;
    #if SIMPLER_ORCH_PROFILING
    uint64_t start = rt_orch_profile_now();
    #endif
    (void)orch_args; /* π */ // PTO2_SCOPE() in a comment
    """
    names = ["sum", "items[0]", "items[1]", "items[2]", "count", "odd", "shadowed", "follower", "copy"]
    assert evaluate(tmp_path, names, prelude) == [10070401, 5, 7, 0, 2, 1, 1, 9, 1]


def test_python_names_in_the_source_are_only_names(tmp_path):
    prelude = "int64_t rt = 1, yield = 2, __import__ = 3, v1 = 4, None = 5;\n"
    assert evaluate(tmp_path, ["rt + yield + __import__ + v1 + None"], prelude) == [15]


def test_scalars_arrive_as_bits(tmp_path):
    body = stores(["from_u64<int32_t>(orch_args.scalar(0))", "from_u64<float>(orch_args.scalar(1)) * 4"])
    parameters = [scalar("n", "int32"), tensor("out", [2], "int64"), scalar("x", "fp32")]
    out = np.zeros(2, np.int64)
    ptolab.load(single(tmp_path, body, parameters)).run(-7, out, 2.25)
    assert out.tolist() == [-7, 9]


def test_views(tmp_path):
    body = """
    uint32_t cube[3] = {2, 3, 8}; ChipTensor blocks = x.reshape(cube, 3);
    uint32_t extents[3] = {1, 2, 8}; uint32_t corner[3] = {1, 1, 0};
    ChipTensor window = blocks.view(extents, corner);
    ChipTensor flat = window;
    flat.ndims = 2;
    for (int32_t i = 1; i >= 0; --i) { flat.shapes[i] = window.shapes[i + 1]; flat.strides[i] = window.strides[i + 1]; }
    flat.is_contiguous = true;
    uint32_t at[2] = {5, 1};
    """ + add("t", "flat", "y", 0.5, "launch_spec.set_block_num(flat.shapes[0])")
    body += "int64_t element = get_tensor_data<float>(flat.transpose(0, 1), 2, at);\n"
    body += stores(["element", "window.ndims", "flat.numel()", "get_tensor_data<float>(flat, 0, nullptr)"])
    x, y, out = rows(6), rows(2), np.zeros(4, np.int64)
    parameters = [tensor("x", [6, 8]), tensor("y", [2, 8]), tensor("out", [4], "int64")]
    ptolab.load(single(tmp_path, body, parameters)).run(x, y, out)
    assert np.array_equal(y, x[4:] + 0.5)
    assert out.tolist() == [x[5, 5], 3, 16, x[4, 0]]


@pytest.mark.parametrize(
    ("code", "message", "column"),
    [
        ("while (true) {}", "unknown construct in orchestration code: while statement", 1),
        ("switch (1) {}", "unknown construct in orchestration code: switch statement", 1),
        ("/* é */ launch(3);", "unknown function `launch`", 9),
        ("int64_t a = b;", "unknown name `b`", 13),
        ("uint64_t a = orch_args.scalar<half>(0);", "`scalar` needs a type of number between", 24),
        ("x.transpose<int>(0, 1);", "`transpose` takes no template argument", 3),
        ("uint64_t a = to_u64<float>(1);", "`to_u64` takes no template argument", 14),
        ("int64_t a = std::min(1, 2);", "`std::min` needs a type of number between", 13),
        ("SIMPLER_SCOPE(Other::MANUAL) {}", "unknown kind of scope", 1),
        ("GraphTaskArgs g; rt_submit_graph(&nobody, g);", "the first argument of `rt_submit_graph` must be", 18),
        ("GraphTaskArgs g; g.set_allow_early_resolve(true);", "unknown function `set_allow_early_resolve`", 20),
        ("Widget w;", "unknown type `Widget`", 1),
        ("int64_t a = x.rows;", "unknown field `rows` of Tensor", 15),
        ("int64_t a = x;", "expected int64_t, found Tensor", 13),
        ("x.transpose(1);", "`transpose` takes 2 arguments, not 1", 1),
        ("x = x;", "cannot assign to `x` here", 1),
        ('int64_t a = "text";', "unknown construct in orchestration code: string literal", 13),
        ("uint32_t a[99999999999];", "the length of this array must be a number from 0 to", 10),
        ("PTO2_SCOPE(PTO2ScopeMode::ODD) {}", "unknown kind of scope", 1),
        ("int64_t a = (1 + 2;", "expected `)`", 19),
        ("CoreTaskArgs a; rt_submit_aiv_task(9, a);", "the folder has no kernel with the id 9", 36),
    ],
)
def test_refusals_name_the_construct_and_its_place(tmp_path, code, message, column):
    with pytest.raises(ptolab.InputError) as caught:
        ptolab.load(single(tmp_path, code, [tensor("x")]))
    assert f"main.cpp:{FIRST_LINE}:{column}: {message}" in str(caught.value)


@pytest.mark.parametrize("code", ["{" * 3000 + "}" * 3000, "int64_t a = " + "1 + " * 150 + "1;"])
def test_deep_nesting_is_refused(tmp_path, code):
    with pytest.raises(ptolab.InputError, match="nested too deeply"):
        ptolab.load(single(tmp_path, code, [tensor("x")]))


@pytest.mark.parametrize(
    ("code", "kind", "message"),
    [
        ("int64_t zero = 0; int64_t a = 1 / zero;", "invalid", "divides by zero"),
        ("int64_t a[2]; a[2] = 1;", "out-of-bounds", "outside its array"),
        ("int64_t a[2]; int64_t i = -1; a[i] = 1;", "out-of-bounds", "the index -1"),
        ("always_assert(x.shapes[0] == 2);", "invalid", "assertion"),
        ("uint32_t a[2] = {1, 8}; x.view(a, a);", "out-of-bounds", "a view of [1, 8] at [1, 8] leaves x: 1x8xf32"),
        ("uint32_t a[1] = {9}; x.reshape(a, 1);", "invalid", "cannot reshape x"),
        ("uint32_t a[2] = {0, 8}; get_tensor_data<float>(x, 2, a);", "out-of-bounds", "element [0, 8]"),
        ("orch_args.tensor(1);", "invalid", "takes tensor 1, but was given 1"),
        ("PTO2_SCOPE(PTO2ScopeMode::MANUAL) { PTO2_SCOPE() {} }", "invalid", "inside a manual one"),
        (add("t", "x", "x", 1, "launch_spec.set_block_num(0)"), "invalid", "with 0 blocks"),
        (task("t", 1, "add_output(x)"), "invalid", "%c: f32 of @fill gets nothing"),
        (task("t", 1, "add_output(x)", "add_input(x)"), "invalid", "too many for @fill"),
        (task("t", 1, "add_output(x)", "add_scalar(1)", core="aic"), "invalid", "no work for the cube core"),
        (
            add("t", "x", "x", 1, "launch_spec.set_block_num(49)", "launch_spec.set_require_sync_start(true)"),
            "deadlock",
            "the device holds 48",
        ),
    ],
)
def test_faults_are_findings_at_their_line(tmp_path, code, kind, message):
    report = outcome(single(tmp_path, "\n" + code, [tensor("x")]), rows())
    assert kinds(report) == [("error", kind)]
    assert message in report.findings[0].message
    assert report.findings[0].locations[0].line == FIRST_LINE + 1
