"""Damaged arrays and odd conditions get an error that names them, exit status 2, and no output file."""

import builtins
import io
import os
import zipfile

import numpy as np
import pytest
from suite.suite_cases import SOUND, X

import ptolab
from ptolab.cli import main
from ptolab.inputs.npz import read_arrays, write_folder

HEADER = "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 8), }"


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def with_header(header):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + X.tobytes()


def zipped(members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(f"{name}.npy", data)
    return file.getvalue()


@pytest.fixture
def refusal(tmp_path, capsys, monkeypatch):
    """Runs a sound kernel with more options, and returns the error."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.pto").write_text(SOUND)
    np.savez("in.npz", x=X, y=X, factor=np.float32(1))

    def refusal(*options):
        before = set(tmp_path.iterdir())
        outputs = ["-o", "out.npz", "--dump", "dump", "--save-case", "case"]
        assert main(["run", "k.pto", "--blocks=2", "--inputs=in.npz", *outputs, *options]) == 2
        assert set(tmp_path.iterdir()) == before
        return capsys.readouterr().err

    return refusal


DAMAGED = {
    "empty": b"",
    "cut short": npy(X)[:-4],
    "open bracket": with_header(HEADER.replace(")", "")),
    "long number": with_header(HEADER.replace("(2,", f"({10**30},")),
    "overflowing size": with_header(HEADER.replace("(2,", f"({2**62},")),
    "bad type": with_header(HEADER.replace("<f4", "f4,(")),
    "pickle": npy(np.array([None])),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_array_is_refused_in_an_archive_and_in_a_dump(name, refusal, tmp_path):
    (tmp_path / "bad.npz").write_bytes(zipped({"y": DAMAGED[name]}))
    assert refusal("--expect=bad.npz").startswith("error: bad.npz: ")
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "y.npy").write_bytes(DAMAGED[name])
    assert refusal("--expect=old").startswith("error: old/y.npy: not an .npy file")


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_damaged_archive_is_refused(method, refusal, tmp_path):
    data = zipped({"y": npy(X)}, method)
    (tmp_path / "bad.npz").write_bytes(data[:50] + bytes(20) + data[70:])
    assert refusal("--expect=bad.npz").startswith("error: bad.npz: ")


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"y": np.zeros((), "V0")}, "does not fit the result"),
        ({"y": X.astype(str)}, "does not fit the result"),
        ({"y": X, "y_mask": np.ones(3, bool)}, "y_mask must have one truth value"),
        ({"y": X, "y_mask": X.astype(str)}, "y_mask must have one truth value"),
    ],
)
def test_expected_arrays_that_cannot_be_compared_are_refused(arrays, words, refusal):
    np.savez("odd.npz", **arrays)
    assert words in refusal("--expect=odd.npz")


def test_an_empty_expected_array_of_another_type_matches_an_empty_result():
    program = ptolab.load("func.func @f(%y: !pto.ptr<f32>) {\n  return\n}")
    assert not program.run(np.zeros(0, np.float32), expect={"y": np.zeros(0, np.int8)}).mismatches


def test_a_dump_keeps_every_name_and_ignores_hidden_files(tmp_path):
    write_folder(tmp_path / "dump", {".a/b": X})
    (tmp_path / "dump" / "._y.npy").write_bytes(b"Mac OS X")
    assert list(read_arrays(tmp_path / "dump")) == [".a/b"]


@pytest.mark.parametrize(
    "condition",
    ["open('marker', 'w')", "[open('marker', 'w') for _ in (1,)]", "f\"{open('marker', 'w')}\"", "x.fill(0)"],
)
def test_an_assumption_is_never_run_as_python(condition, refusal, tmp_path):
    assert "cannot use" in refusal("--assume", condition)
    (tmp_path / "k.pto").write_text(SOUND.replace("func.func", f"// ptolab: assume({condition})\nfunc.func"))
    assert "cannot use" in refusal()


def test_a_good_assumption_is_not_run_as_python_either(monkeypatch):
    from ptolab.inputs.assumptions import Assumption, broken
    from ptolab.inputs.parameters import Parameter

    monkeypatch.delattr(builtins, "eval")
    monkeypatch.delattr(builtins, "exec")
    found = broken([Assumption("n % 16 == 0"), Assumption("n > 32")], [Parameter("n", "i32", False)], [32], 1, 1)
    monkeypatch.undo()
    assert [each.text for each in found] == ["n > 32"]


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("n == 0 or 12 % n == 0", True),
        ("n == 0 || 12 // n > 1", True),
        ("n == 0 && 12 % n == 0", False),
        ("t == 0 or 12 % t == 0", True),
        ("12 % t == 0", False),
        ("(t < 2) - (t < 1) in (0, 1)", True),
    ],
)
def test_an_assumption_has_a_value_where_a_divisor_is_zero(condition, holds):
    program = ptolab.load("func.func @f(%n: i32, %t: !pto.ptr<i32>) {\n  return\n}")
    report = program.check(0, np.arange(4, dtype=np.int32), blocks=1, assume=condition)
    assert report.verdict == ("clean" if holds else "error")


def test_a_searched_assumption_may_guard_a_divisor_that_is_given_as_zero():
    program = ptolab.load("func.func @f(%n: i32, %m: i32) {\n  return\n}")
    assert program.check(0, assume="n == 0 or m % n == 0").verdict == "clean"


def test_a_file_in_utf16_is_named_as_such(refusal, tmp_path):
    (tmp_path / "k.pto").write_text(SOUND, encoding="utf-16")
    assert "k.pto:1:1: the file is not UTF-8" in refusal()


def test_arrays_are_not_read_from_a_device(refusal):
    assert "cannot be read from a pipe or a device" in refusal("--expect", os.devnull)


def test_a_limit_far_above_the_memory_costs_nothing(tmp_path):
    (tmp_path / "k.pto").write_text(SOUND)
    assert ptolab.load(tmp_path / "k.pto", limits=ptolab.Limits(file_bytes=1 << 61)).check(blocks=2).verdict == "clean"


def test_endless_recursion_stops_under_any_limit():
    program = ptolab.load("func.func @f() {\n  func.call @f() : () -> ()\n  return\n}")
    assert "recurse" in str(program.check(limits=ptolab.Limits(call_depth=100_000)))


def test_a_tile_of_terabytes_is_a_finding():
    huge = "!pto.tile_buf<vec, 1048576x1048576xf32>"
    body = f"%t = pto.alloc_tile : {huge}\npto.texpands ins(%v : f32) outs(%t : {huge})\nreturn"
    assert ptolab.load(f"func.func @f(%v: f32) {{\n{body}\n}}").check(1.0).verdict == "error"


def test_a_fence_in_a_function_of_no_kind_is_a_warning():
    text = "func.func @f() {\n  pto.fence.barrier_all #pto.fence_scope<gm>\n  return\n}"
    (finding,) = ptolab.load(text).check().findings
    assert (finding.severity, "PIPE_FIX" in finding.message) == ("warning", True)
