"""`ptolab run --save-case`"""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from suite.suite_cases import FROZEN, RACY, SOUND, STUCK, X, decide, write_build

RUN = ("run", "k.pto", "--blocks", 2, "--inputs", "in.npz", "--arg", "factor=3", "--save-case", "case")


@pytest.fixture
def case(tmp_path):
    (tmp_path / "k.pto").write_text(SOUND)
    np.savez(tmp_path / "in.npz", x=X, y=-X)
    return tmp_path / "case"


def facts(case):
    return json.loads((case / "case.json").read_text())


def arrays(path):
    with np.load(path) as archive:
        return dict(archive)


def test_it_holds_the_inputs_from_before_the_run_and_the_results(ptolab, case):
    status, out, _ = ptolab(*RUN, "-o", "out.npz")
    assert status == 0
    assert out.endswith("saved the case case, which expects these values of y\n")
    np.testing.assert_equal(arrays(case / "inputs.npz"), {"x": X, "y": -X})
    np.testing.assert_equal(arrays(case / "expected.npz"), {"y": 3 * X})
    np.testing.assert_equal(arrays("out.npz"), {"x": X, "y": 3 * X})
    assert facts(case)["version"] == 1
    assert decide(case).status == "OK"
    (case / "kernel.pto").write_text(SOUND.replace("tmuls", "tadds"))
    assert decide(case).stage == "compare"


def test_made_up_inputs_and_standard_input_are_saved(ptolab, case):
    words = [sys.executable, "-m", "ptolab", "run", "-", "--blocks", "2", "-o", "out.npz", "--save-case", "case"]
    subprocess.run(words, input=SOUND, text=True, check=True, stdout=subprocess.DEVNULL)
    before, after = arrays(case / "inputs.npz"), arrays("out.npz")
    np.testing.assert_equal(before["x"], after["x"])
    np.testing.assert_equal(arrays(case / "expected.npz"), {"y": before["x"] * facts(case)["scalars"]["factor"]})
    assert (before["y"] != after["y"]).all()
    assert decide(case).status == "OK"


def test_a_failing_run_records_its_finding(ptolab, case, tmp_path):
    (tmp_path / "k.pto").write_text(RACY)
    status, out, _ = ptolab(*RUN, "--json")
    assert (status, json.loads(out)["case"]["folder"]) == (1, "case")
    assert (facts(case)["fault"], facts(case)["lines"]) == ("race", [21, 22])
    assert not (case / "expected.npz").exists()
    assert decide(case).status == "OK"
    (case / "kernel.pto").write_text(SOUND)
    assert decide(case).stage == "check"


def test_given_values_are_kept_even_if_the_run_misses_them(ptolab, case):
    np.savez("want.npz", arg1=X, arg1_mask=X > 3)
    assert ptolab(*RUN, "--expect", "want.npz", "--atol", 0.5)[0] == 1
    assert facts(case)["tolerances"]["arg1"]["atol"] == 0.5
    assert "12 of 16 values differ" in decide(case).message


def test_several_devices(ptolab, case):
    frozen = FROZEN / "every_field"
    marks = ("--arg", "context=context", "--arg", "window=window", "--arg", "factor=2,-1e999")
    options = ("--devices", 2, "--no-check", "--limit", "steps=99", "--seed", 5, "--save-case", "case")
    assert ptolab("run", frozen / "ranks.pto", "--inputs", frozen / "inputs.npz", *marks, *options)[0] == 0
    wanted = {"devices": 2, "check": False, "seed": 5, "limits": {"steps": 99}, "scalars": {"factor": [2, "-inf"]}}
    assert facts(case).items() >= (wanted | {"windows": ["window"], "context": ["context"]}).items()
    assert arrays(case / "expected.npz")["window"].tolist() == [[6], [-np.inf]]
    assert decide(case).status == "OK"


def test_a_parameter_named_like_a_mask_is_not_taken_for_one(ptolab, case, tmp_path):
    (tmp_path / "k.pto").write_text(SOUND.replace("%x", "%y_mask"))
    assert ptolab("run", "k.pto", "--save-case", "case")[0] == 0
    assert list(arrays(case / "inputs.npz")) == ["arg0", "arg1"]
    assert decide(case).status == "OK"


@pytest.mark.parametrize("given", [(), ("--inputs", "in.npz")], ids=["made up", "given"])
def test_a_build_folder_is_copied_without_its_binaries(ptolab, case, tmp_path, given):
    (write_build(tmp_path / "b") / "ptoas" / "scale.so").write_bytes(b"\x7fELF")
    assert ptolab("run", "b", *given, "--save-case", "b/case")[0] == 0
    shutil.move(tmp_path / "b/case", case)
    shutil.rmtree(tmp_path / "b")
    assert not list(case.rglob("*.so"))
    np.testing.assert_equal(arrays(case / "expected.npz")["y"][0], 3 * arrays(case / "inputs.npz")["x"][0])
    assert decide(case).status == "OK"


def test_a_finding_in_a_build_folder_names_its_file(ptolab, case, tmp_path):
    write_build(tmp_path / "b", STUCK)
    assert ptolab("run", "b", "--save-case", "case")[0] == 1
    assert (facts(case)["fault"], facts(case)["fault_file"]) == ("deadlock", "ptoas/scale.pto")
    assert decide(case).status == "OK"


def test_an_earlier_case_is_never_overwritten(ptolab, case):
    case.mkdir()
    assert ptolab(*RUN)[0] == 0
    status, _, err = ptolab(*RUN, "--seed", 1)
    assert (status, "seed" in facts(case)) == (2, False)
    assert "exists already" in err


@pytest.mark.parametrize("bad", [{"z": X}, {"y": np.zeros(99, np.float32)}])
def test_bad_input_leaves_nothing_behind(ptolab, case, tmp_path, bad):
    np.savez("want.npz", **bad)
    before = set(tmp_path.iterdir())
    assert ptolab(*RUN, "--expect", "want.npz")[0] == 2
    assert set(tmp_path.iterdir()) == before


def test_a_plain_run_does_not_import_the_suite():
    code = "import sys, ptolab.cli.run; sys.exit('ptolab.suite' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
