"""Headers, macros, the cache, and bad input."""

import shutil
import subprocess

import numpy as np
import pytest

import ptolab
from ptolab.cli import main
from ptolab.cpp import clang

STORE = """
    #include "value.h"
    __global__ [aicore] void f(__gm__ int* out, __gm__ int* extra) { out[0] = VALUE + OFFSET + (extra ? 100 : 0); }
"""


def stored(path, **options):
    out = np.zeros(1, np.int32)
    ptolab.load(path, **options).run(out, ptolab.NULL, entry="f", check=False)
    return out[0]


def test_the_cache_follows_headers_and_macros(write, tmp_path, monkeypatch):
    path, header = write(STORE), tmp_path / "include" / "value.h"
    header.parent.mkdir()
    header.write_text("constexpr int VALUE = 1;")
    assert stored(path, include=[header.parent], defines={"OFFSET": 10}) == 11
    assert stored(path, include=[header.parent], defines={"OFFSET": 20}) == 21
    header.write_text("constexpr int VALUE = 2;")
    assert stored(path, include=[header.parent], defines={"OFFSET": 10}) == 12
    for entry in (tmp_path / "cache" / "clang").iterdir():  # as after a power cut
        entry.write_bytes(entry.read_bytes()[:100])
    assert stored(path, include=[header.parent], defines={"OFFSET": 10}) == 12
    monkeypatch.delattr(subprocess, "Popen")
    assert stored(path, include=[header.parent], defines={"OFFSET": 10}) == 12


def test_the_command_line_takes_a_compiler_s_options(write, tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include" / "value.h").write_text("constexpr int VALUE = 1;")
    np.savez(tmp_path / "in.npz", out=np.zeros(1, np.int32))
    options = ["-I", tmp_path / "include", "-DOFFSET=4", "--arg", "extra=null", "--cores", "cube", "--no-check"]
    files = ["--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz"]
    assert main(["run", *map(str, [write(STORE), *options, *files])]) == 0
    assert np.load(tmp_path / "out.npz")["out"].tolist() == [5]


@pytest.mark.parametrize(
    ("text", "entry", "message"),
    [
        ("void f() {\n  int x = undefined_name;\n}", "f", r"k.cpp:6:11: use of undeclared identifier 'undefined_name'"),
        ('#include "missing.h"', "f", r"k.cpp:5:10: 'missing.h' file not found"),
        (
            "void f() { Row row;\n TABS(row, Shape<>()); }",
            "f",
            r"k.cpp:6:2: .*takes tiles, tensors, numbers and events",
        ),
        ("void f() {}", "g", "the entry g: use of undeclared identifier 'g'"),
        ("void f();", "f", "does not define a function f"),
        ("void f() {}", "f; }", "is not the name of a function"),
        ("struct P { int a, b; }; void f(P p) {}", "f", "p is neither a number nor a pointer"),
        ("int x;", None, "has no kernel to run"),
    ],
)
def test_bad_input_is_refused_at_its_line(kernel, text, entry, message):
    with pytest.raises(ptolab.InputError, match=message):
        kernel(text).check(entry=entry)


def test_clang_has_a_limit_on_memory(kernel):
    doubling = "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(40))
    program = kernel(f"#define A0 1,\n{doubling}int x[] = {{A40}};", limits=ptolab.Limits(clang_bytes=100 << 20))
    with pytest.raises(ptolab.InputError, match="clang needed more than the limit"):
        program.check(entry="f")


def test_a_missing_extra_says_how_to_install_it(kernel, monkeypatch):
    monkeypatch.setattr(clang, "find_spec", lambda name: None)
    with pytest.raises(ptolab.InputError, match=r"pip install \"ptolab\[cpp\]\""):
        kernel("void f() {}").check(entry="f")


def test_no_file_may_hold_the_ops_of_lifted_code():
    with pytest.raises(ptolab.InputError, match="exists only inside ptolab"):
        ptolab.load('func.func @f() {\n ptolab.printf() {format = ""}\n return\n}')


def test_a_saved_case_holds_the_headers_and_the_options(tmp_path, write):
    (tmp_path / "work" / "headers").mkdir(parents=True)
    (tmp_path / "work" / "headers" / "step.h").write_text("constexpr int step = 2 * HALF;")
    path = write(
        """
        #include <step.h>
        template <int N> __global__ AICORE void f(__gm__ int* x, __gm__ int* offset) {
            x[0] = N * step + (offset ? *offset : 0);
            dcci(x, SINGLE_CACHE_LINE);
        }""",
        "work/k.cpp",
    )
    options = ["-I", str(path.parent / "headers"), "-DHALF=3", "--entry=f<7>", "--cores=cube", "--arg=offset=null"]
    assert main(["run", str(path), *options, "--save-case", str(tmp_path / "case")]) == 0
    assert '"version": 2' in (tmp_path / "case" / "case.json").read_text()
    shutil.rmtree(tmp_path / "work")
    assert np.load(tmp_path / "case" / "expected.npz")["x"][0] == 42
    assert main(["test", str(tmp_path / "case")]) == 0
    (tmp_path / "case" / "source" / "headers" / "step.h").write_text("constexpr int step = HALF;")
    assert main(["test", str(tmp_path / "case")]) == 1
