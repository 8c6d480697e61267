"""No command writes a result over one of its inputs."""

import os

import numpy as np
import pytest
from kernel_text import function

from ptolab.cli import main

KERNEL = function("", "%x: !pto.ptr<f32>", kind="vector")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("k.pto", "all/a.pto", "all/out/a.pto"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(KERNEL)
    np.savez("x.npz", x=np.zeros(4, np.float32))
    os.link("k.pto", "same.txt")
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "compile k.pto -o k.pto",
        "compile k.pto -o all/../k.pto --emit-pto-ir",
        "compile k.pto -o same.txt",
        "compile all -o all/out --emit-pto-ir",
        "run k.pto -o k.pto",
        "run k.pto --inputs x.npz -o x.npz",
        "run k.pto --expect x.npz --trace x.npz",
        "check k.pto --report k.pto",
        "diff k.pto all/a.pto --report all/a.pto",
        "test all --junit all/a.pto",
        "run k.pto --trace twice --report twice",
    ],
)
def test_it_is_refused_before_anything_is_written(command, folder, capsys):
    before = contents(folder)
    assert main(command.split()) == 2
    assert "written" in capsys.readouterr().err
    assert contents(folder) == before


def test_an_earlier_result_is_replaced():
    assert [main(["compile", "all", "-o", "all/cpp"]) for _ in range(2)] == [0, 0]
    assert [main(["run", "k.pto", "--inputs", "x.npz", "-o", "y.npz"]) for _ in range(2)] == [0, 0]
