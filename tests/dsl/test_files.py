"""Python files on the command line."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ptolab.cli import main

HEAD = "import numpy as np\nfrom ptolab import pto\n\n"
SCALE = """@pto.jit(target="a3")
def scale(x, out, *, by=2):
    tile = pto.load(x)
    tile *= by
    out[...] = tile
"""
RACY = SCALE.replace('"a3"', '"a3", insert_sync=False')
LAUNCH = "x = np.ones((2, 32), np.float32)\nscale(x, x.copy())\n"
MAIN = 'if __name__ == "__main__":\n    x = np.ones((2, 32), np.float32)\n    scale(x, x.copy(), by=3)\n    1 / 0\n'
COPY = """@pto.jit(target="a3")
def copy(x: pto.Tensor[pto.f32, 4, 32], out: pto.Tensor[pto.f32, 4, 32], row: pto.i32):
    out[0] = pto.load(x[row % 4])
    with pto.if_(row == 77):
        pto.wait_flag("V", "MTE3", row - 77)
"""
X = np.arange(64, dtype=np.float32).reshape(2, 32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, *parts):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(HEAD + "\n".join(parts))


def test_run_takes_types_from_the_inputs_and_constants_from_defines():
    write("k.py", SCALE)
    np.savez("in.npz", x=X, arg1=np.zeros_like(X))
    assert main(["run", "k.py", "--inputs", "in.npz", "-D", "by=5", "-o", "out.npz", "--save-case", "case"]) == 0
    assert np.array_equal(np.load("out.npz")["out"], X * 5)
    assert main(["test", "case"]) == 0


def test_run_falls_back_on_the_scripts_own_launch():
    write("k.py", SCALE, MAIN)
    assert main(["run", "k.py", "-o", "out.npz"]) == 0
    assert np.array_equal(np.load("out.npz")["out"], np.full((2, 32), 3))


def test_the_witness_of_a_search_is_a_command_that_shows_it_again(capsys):
    write("k.py", SCALE, COPY)
    assert main(["check", "k.py::copy", "--json"]) == 1
    (finding,) = json.loads(capsys.readouterr().out)["findings"]
    assert (finding["kind"], finding["locations"][0]["file"]) == ("deadlock", "k.py")
    assert main(finding["witness"]["command"].split()[1:]) == 1


def test_check_finds_the_kernels_in_a_folder(capsys):
    write("all/a.py", SCALE, COPY, MAIN)
    write("all/deep/racy.py", RACY, LAUNCH)
    Path("all/tool.py").write_text("raise SystemExit('this must not run')")
    Path("all/empty.pto").write_text("func.func @nothing() {\n  return\n}\n")
    assert main(["check", "all", "--json"]) == 1
    verdicts = {name: facts["verdict"] for name, facts in json.loads(capsys.readouterr().out)["sources"].items()}
    wanted = {"a.py::scale": "clean", "a.py::copy": "error", "deep/racy.py": "error", "empty.pto": "clean"}
    assert verdicts == {f"all/{name}": verdict for name, verdict in wanted.items()}


def test_the_scripts_own_verdicts_are_not_printed(capsys):
    write("k.py", SCALE, "x = np.ones((2, 32), np.float32)\nprint(scale(x, x.copy()))")
    assert main(["check", "k.py"]) == 0
    assert "".join(capsys.readouterr()).count("clean") == 1


def test_a_script_of_another_framework_is_not_run(capsys):
    Path("model.py").write_text("import pypto.language as pl\n")
    assert main(["check", "model.py"]) == 2
    assert "`ptolab exec model.py`" in capsys.readouterr().err


def test_each_file_imports_its_own_neighbours():
    for name, factor in ("a", 2), ("b", 3):
        write(f"{name}/k.py", "from settings import BY", SCALE.replace("by=2", "by=BY"), LAUNCH)
        write(f"{name}/settings.py", f"BY = {factor}")
    assert main(["diff", "a/k.py", "a/k.py"]) == 0
    assert main(["diff", "a/k.py", "b/k.py"]) == 1


def test_fix_adds_lines_to_the_python():
    write("k.py", RACY, MAIN)
    before = Path("k.py").read_text()
    assert main(["fix", "k.py"]) == 0
    assert Path("k.py").read_text() == before
    assert main(["check", "k.py"]) == 1
    assert main(["fix", "k.py", "--write"]) == 0
    assert main(["check", "k.py"]) == 0
    assert "".join(line for line in Path("k.py").read_text().splitlines(True) if "_flag" not in line) == before


def test_fix_repairs_a_long_kernel_with_no_flag_to_spare():
    head = """@pto.jit(target="a3", insert_sync=False)
def k(x: pto.Tensor[pto.f32, 12, 64], y: pto.Tensor[pto.f32, 12, 64]):
    a, b = pto.alloc_tile([1, 64], pto.f32), pto.alloc_tile([1, 64], pto.f32)"""
    stage = "    pto.tile.load(x[{0}:{0}+1], a)\n    pto.tile.exp(a, b)\n    pto.tile.store(b, y[{0}:{0}+1])"
    write("k.py", head, *map(stage.format, range(12)))
    assert main(["fix", "k.py", "--write"]) == 0
    # Each stage hands on both tiles, and all but the last hand both back.
    assert Path("k.py").read_text().count("set_flag") == 4 * 12 - 2


def test_compile(capsys):
    write("k.py", SCALE, COPY, MAIN)
    assert main(["compile", "k.py::scale", "-D", "by=7", "-pto-arch=a5", "--enable-plan-memory"]) == 0
    text = capsys.readouterr().out
    assert "TMULS" in text and "7.0" in text and "set_flag" in text
    assert main(["compile", "k.py::scale", "k.py::copy", "--enable-insert-sync=false", "-o", "out"]) == 0
    assert "set_flag" not in Path("out/scale.cpp").read_text() + Path("out/copy.cpp").read_text()


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        (SCALE, "k.py", "k.py:5:1: the script does not launch scale, which needs a type for `x`"),
        (SCALE + COPY, "k.py", "has several kernels; write k.py::NAME with one of scale, copy"),
        (SCALE, "k.py::shift", "has no kernel 'shift'"),
        (SCALE, "k.py --arg by=3", "give it as -D by=VALUE"),
        (SCALE, "k.py -D to=3", "the constants of scale are by"),
        ("", "k.py", "has no @pto.jit kernel"),
        ("def (", "k.py", "k.py:4:5: SyntaxError"),
        (COPY.replace("row % 4", "rows"), "k.py", "k.py:6:25: NameError"),
        (COPY, "absent.py", "No such file"),
    ],
)
def test_bad_input(capsys, text, words, message):
    write("k.py", text)
    assert main(["run", *words.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")
def test_the_stand_in_compiles_and_replaces_no_other_program(capsys):
    assert main(["stand-in", "my tools"]) == main(["stand-in", "my tools"]) == 0
    text = "func.func @nothing() {\n  return\n}\n"
    done = subprocess.run(
        ["my tools/ptoas", "-", "-pto-level=level2", "--color"], input=text, text=True, capture_output=True
    )
    assert "void nothing()" in done.stdout
    Path("ptoas").write_text("the real one")
    assert main(["stand-in", "."]) == 2
    assert Path("ptoas").read_text() == "the real one"
