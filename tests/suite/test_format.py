"""What a case file means, and how a bad one is refused."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from suite.suite_cases import FROZEN, RACY, SOUND, STUCK, UNSYNCED, X, copy_frozen, decide, write_build, write_case

from ptolab import InputError
from ptolab.suite import case as case_format
from ptolab.suite.case import read_case

ROOT = Path(__file__).parents[2]


# Never edit or regenerate version1/: it stands for the cases that users have stored.
# Release 0.1 wrote those whose names start with "saved".
STORED = [folder for folder in FROZEN.iterdir() if folder.name != "skipped"]


@pytest.mark.parametrize("folder", [*STORED, *(ROOT / "examples" / "cases").iterdir()], ids=lambda p: p.name)
def test_a_stored_case_passes(folder):
    assert decide(folder).status == "OK"


def test_a_stored_case_may_ask_to_be_skipped():
    with pytest.raises(case_format.Skipped, match="it waits for a new op"):
        read_case(FROZEN / "skipped")


def test_the_stored_cases_have_every_field_of_version_1_and_it_gains_none():
    stored = {name for file in FROZEN.glob("*/case.json") for name in json.loads(file.read_text())}
    assert stored - {"source"} == set(case_format._FIELDS)


def test_a_saved_case_loads_whole():
    case = read_case(FROZEN / "saved_devices")
    assert (case.archs, case.devices, case.seed) == (("a5",), 2, 7)
    assert (case.insert_sync, case.check, case.strict) == (True, False, True)
    assert [key.name for key in (*case.windows, *case.context)] == ["window", "context"]
    named = {key.name: value for part in (case.limits, case.scalars, case.tolerances) for key, value in part.items()}
    assert named == {"steps": 1000, "factor": [2, -np.inf], "window": (0.5, 1e-5, False), "rank": (0.5, 0, False)}
    pair = read_case(FROZEN / "saved_two_functions")
    assert (pair.entry, pair.blocks) == (("cube", "vector"), 2)
    assert read_case(FROZEN / "saved_build_fault").fault == (("uninitialized",), (21, 24), "ptoas/scale.pto")


def test_the_fields_of_version_2_are_notes_in_version_1_unless_the_program_is_cpp(tmp_path):
    fields = {"defines": {"N": 64, "EMPTY": ""}, "cores": "cube"}
    assert read_case(write_case(tmp_path / "old", **fields)).cpp == case_format.CppSettings()
    new = read_case(write_case(tmp_path / "new", version=2, **fields)).cpp
    assert (new.defines, new.cores) == ({"N": "64", "EMPTY": ""}, "cube")
    (tmp_path / "k.cpp").touch()
    with pytest.raises(InputError, match='"defines" needs "version": 2'):
        read_case(write_case(tmp_path / "cpp", program="../k.cpp", **fields))


def test_the_defaults_of_version_1_stay():
    case = read_case(FROZEN / "bare")
    assert (case.archs, case.devices, case.seed, case.rule) == ((None,), 1, 0, (0, 0, False))
    assert (case.insert_sync, case.check, case.strict, case.fault) == (False, True, False, None)


def test_every_field_is_documented():
    manual = (ROOT / "docs" / "suites.md").read_text()
    assert [name for name in (*case_format._FIELDS, *case_format.CPP_FIELDS) if f"`{name}`" not in manual] == []


def test_a_newer_version_is_refused_before_its_fields_are_read(tmp_path):
    folder = write_case(tmp_path / "case", version=3, blocks={"x": 1}, block=3)
    with pytest.raises(InputError, match=r"case.json:\d+:2: this case has format version 3.* upgrade ptolab"):
        read_case(folder)


def test_a_file_from_a_windows_editor_reads_like_a_clean_one(tmp_path):
    folder = copy_frozen("every_field", tmp_path / "case")
    clean = read_case(folder)
    for file in (folder / "case.json", folder / "ranks.pto"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert read_case(folder) == clean
    assert decide(folder).status == "OK"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "1:1: not JSON"),
        ('{"blocks": 2,\n}', ": not JSON"),
        ("[]", "1:1: the file must be an object"),
        ("null", "1:1: the file must be an object"),
        ("[" * 100_000, "1:1: a number is too long, or the nesting too deep"),
        ('{"seed": 1,\n "seed": 2}', '2:2: "seed" is given twice'),
        ('{"note": "\\"blocks\\": [",\n "blocks": "2"}', '2:2: blocks must be an integer of at least 1, not "2"'),
        ('{"blocks": true}', "1:2: blocks must be an integer"),
        ('{"blocks": 1.5}', "1:2: blocks must be an integer"),
        ('{"blocks": Infinity}', "1:2: blocks must be an integer"),
        ('{"version": "1"}', "1:2: version must be an integer"),
        ('{"rtol": NaN}', "1:2: rtol must be a finite number"),
        ('{"atol": -1}', "1:2: atol must be a finite number"),
        ('{"timeout": 0}', "1:2: timeout must be above 0"),
        ('{"check": "false"}', "1:2: check must be true or false"),
        ('{"arch": "a4"}', "1:2: arch must be one of"),
        ('{"scalars": {"a": [1,\n "x"]}}', "2:2: scalars.a[1] must be a number"),
        ('{"scalars": [1]}', "1:2: scalars must be an object"),
        ('{"fualt": "race"}', 'did you mean "fault"?'),
        ('{"Also-Arch": "a5"}', 'did you mean "also_arch"?'),
        ('{"block": 2}', 'did you mean "blocks"?'),
        ('{"faults": "race"}', 'did you mean "fault"?'),
        ('{"fault": "oops"}', "1:2: fault must be one of"),
        ('{"lines": [3]}', '1:2: "lines" means nothing without "fault"'),
        ('{"tolerances": {"y": {"tol": 1}}}', '1:23: a tolerance has no field "tol"'),
        ('{"program": "gone.pto"}', "gone.pto does not exist"),
        ('{"program": "/kernel.pto"}', "must be a path relative to"),
    ],
    ids=lambda value: value[:30],
)
def test_a_malformed_file_is_refused_at_its_place(tmp_path, text, complaint):
    folder = write_case(tmp_path / "case")
    (folder / "case.json").write_text(text)
    with pytest.raises(InputError, match=re.escape(complaint)) as refusal:
        read_case(folder)
    assert refusal.value.location.file == str(folder / "case.json")


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"scalars": {}}, "nothing is given for factor"),
        ({"scalars": {"gain": 3}}, "case.json:4:3: there is no parameter 'gain'"),
        ({"scalars": {"factor": 3, "2": 4}}, "case.json:5:3: factor is given twice"),
        ({"scalars": {"x": 3}}, "x is an array"),
        ({"windows": "factor"}, "the window factor must be an array"),
        ({"devices": 3}, "must be the 3 devices"),
        ({"limits": {"step": 1}}, "there is no limit 'step'"),
        ({"limits": {"file_bytes": 10}}, "larger than the limit of 10 bytes"),
        ({"devices": 2**31}, "devices are more than the limit"),
        ({"dtypes": {"y": "f16"}}, "f16 is not an element type of the width"),
        ({"tolerances": {"z": {}}}, "there is no parameter 'z'"),
        ({"expected": {"z": X}}, "expected.npz: there is no parameter 'z'"),
        ({"expected": {}}, "holds no arrays"),
        ({"kernel": "func.func @"}, "kernel.pto:1:"),
    ],
)
def test_what_does_not_fit_the_program_fails_at_load(tmp_path, fields, complaint):
    outcome = decide(write_case(tmp_path / "case", **fields))
    assert (outcome.status, outcome.stage) == ("FAIL", "load")
    assert complaint in outcome.message


@pytest.mark.parametrize(
    ("fields", "stage", "headline"),
    [
        ({"kernel": STUCK}, "run", "error[deadlock]"),
        ({"blocks": 3}, "run", "error[out-of-bounds]"),
        ({"kernel": RACY}, "check", "error[race]"),
        ({"kernel": UNSYNCED, "sync": "auto"}, None, ""),
        ({"kernel": RACY, "check": False}, None, ""),
        ({"scalars": {"factor": 4}}, "compare", "y: 15 of 16 values differ: [0, 1] is 4.0, expected 3.0;"),
        ({"expected": {"y": 3 * X + 0.01}}, "compare", "16 of 16"),
        ({"expected": {"y": 3 * X + 0.01}, "atol": 0.02}, None, ""),
        ({"expected": {"y": 3 * X + 0.01}, "atol": 0.02, "tolerances": {"arg1": {"atol": 0}}}, "compare", "16 of 16"),
        ({"expected": {"y": np.where(X, 3 * X, -0.0)}}, None, ""),
        ({"expected": {"y": np.where(X, 3 * X, -0.0)}, "compare": "bits"}, "compare", "1 of 16"),
        ({"expected": {"y": np.zeros(17, np.float32)}}, "compare", "does not fit"),
        ({"kernel": RACY, "fault": "race", "lines": [22]}, None, ""),
        ({"kernel": RACY, "fault": "race", "lines": [5]}, "check", "expected race at line 5, but only these"),
        ({"kernel": RACY, "fault": "deadlock"}, "check", "expected deadlock"),
        ({"fault": "race"}, "check", "expected race, but nothing was found"),
        ({"kernel": RACY, "fault": "race", "repaired": "kernel.pto"}, "check", "kernel.pto: error[race]"),
        ({"kernel": SOUND.replace("%in,", "%typo,"), "fault": "invalid", "lines": [21]}, None, ""),
        ({"kernel": SOUND.replace("%in,", "%typo,"), "fault": "invalid"}, "load", "typo"),
        ({"kernel": RACY, "arch": "a2", "also_arch": "a5"}, "check", "on a2: error[race]"),
    ],
)
def test_a_failure_names_its_stage(tmp_path, fields, stage, headline):
    outcome = decide(write_case(tmp_path / "case", **fields))
    assert (outcome.status, outcome.stage) == ("FAIL" if stage else "OK", stage)
    assert headline in outcome.headline


def test_without_checks_an_expected_finding_is_still_sought(tmp_path):
    assert decide(write_case(tmp_path / "racy", RACY), check=False).status == "OK"
    assert decide(FROZEN / "pair", check=False).status == "OK"


def test_the_repair_is_compared(tmp_path):
    folder = copy_frozen("pair", tmp_path / "case")
    np.savez(folder / "expected.npz", y=X)
    assert decide(folder).headline.startswith("good.pto: wrong values in y")


def test_inputs_are_made_up_only_if_no_values_are_expected(tmp_path):
    folder = write_case(tmp_path / "case", RACY)
    (folder / "inputs.npz").unlink()
    assert "nothing is given for x, y" in decide(folder).message
    (folder / "expected.npz").unlink()
    assert decide(folder).headline.startswith("error[race]")


def test_a_build_folder_is_a_case_once_it_has_a_case_file(tmp_path):
    folder = write_build(tmp_path / "build")
    (folder / "case.json").write_text("{}")
    np.savez(folder / "inputs.npz", x=X, y=-X)
    np.savez(folder / "expected.npz", y=[3 * X[0], -X[1]])
    assert decide(folder).status == "OK"
    (folder / "case.json").write_text(json.dumps({"fault": "race", "fault_file": "ptoas/scale.pto"}))
    assert decide(folder).headline == "expected race in ptoas/scale.pto, but nothing was found"


def test_a_warning_fails_only_on_request(tmp_path):
    load = "  pto.tload ins(%from : !part) outs(%in : !row)\n"
    folder = write_case(tmp_path / "case", SOUND.replace(load, load * 2))
    lenient, harsh = decide(folder), decide(folder, warnings_as_errors=True)
    assert (lenient.status, harsh.status, harsh.stage) == ("OK", "FAIL", "check")
    assert lenient.headline == harsh.headline
    assert lenient.headline.startswith("warning[race]")
