import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ptolab.cli import main

KERNELS = Path(__file__).parent / "kernels"
SYNC = str(KERNELS / "sync.pto")


@pytest.mark.parametrize("flags", [["--pto-arch=a5", "--pto-level=level2"], ["--pto-arch", "a5", "--pto-level", "2"]])
def test_flags_take_either_form(flags, tmp_path):
    assert main(["compile", SYNC, "-o", str(tmp_path / "k.cpp"), *flags]) == 0
    assert "set_intra_block(PIPE_MTE3, id);" in (tmp_path / "k.cpp").read_text()


@pytest.mark.parametrize(("flag", "inserted"), [("--enable-insert-sync", True), ("--enable-insert-sync=false", False)])
def test_prints_without_an_output(flag, inserted, capsys):
    assert main(["compile", flag, str(KERNELS / "matmul.pto")]) == 0
    assert ("set_flag(" in capsys.readouterr().out) == inserted


@pytest.mark.parametrize("flag", ["--enable-op-fusion", "--mlir-print-ir-tree-dir=x", "--vpto-scheduler=on"])
def test_a_flag_that_is_lacking_is_named(flag, capsys):
    with pytest.raises(SystemExit) as raised:
        main(["compile", SYNC, flag])
    assert raised.value.code == 2
    assert flag.partition("=")[0] in capsys.readouterr().err.splitlines()[-1]


def test_no_object_code(capsys):
    assert main(["compile", SYNC, "--pto-backend=vpto"]) == 2
    assert "--emit-vpto" in capsys.readouterr().err


def test_a_folder_goes_on_past_a_bad_file_and_keeps_its_old_result(tmp_path, capsys):
    source, output = tmp_path / "in", tmp_path / "out"
    shutil.copytree(KERNELS, source / "good")
    (source / "bad.pto").write_text("func.func @k() {\n  pto.barrier <PIPE_X>\n  return\n}\n")
    output.mkdir()
    (output / "bad.cpp").write_text("old")
    assert main(["compile", str(source), "-o", str(output), "--json"]) == 2
    result = json.loads(capsys.readouterr().out)
    assert result["failed"] == 1
    assert "bad.pto:2:" in result["files"][0]["error"]
    assert (output / "bad.cpp").read_text() == "old"
    assert {path.stem for path in (output / "good").iterdir()} == {path.stem for path in KERNELS.iterdir()}


def test_switches_take_a_value_as_in_ptoas(capsys):
    outputs = []
    for flags in (["--enable-insert-sync"], ["--enable-insert-sync=1", "--enable-op-fusion=false"], []):
        assert main(["compile", str(KERNELS / "matmul.pto"), *flags]) == 0
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1] != outputs[2]


def test_results_that_would_clash_are_refused(tmp_path, capsys):
    copy = shutil.copy(SYNC, tmp_path)
    assert main(["compile", SYNC, copy, "-o", str(tmp_path / "out")]) == 2
    assert main(["compile", str(tmp_path), "--emit-pto-ir", "-o", str(tmp_path)]) == 2
    assert capsys.readouterr().err.count("error:") == 2
    assert [path.name for path in tmp_path.iterdir()] == ["sync.pto"]


def test_compiling_needs_no_numpy():
    code = "import sys; from ptolab.cli import main; main(sys.argv[1:]); assert 'numpy' not in sys.modules"
    command = [sys.executable, "-c", code, "compile", KERNELS / "fifo.pto", "--enable-insert-sync"]
    assert "TPUSH" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
