"""The baseline's file and its keys."""

import linecache

import pytest

from ptolab import Finding, InputError, Location, Report
from ptolab.scripts.baseline import key_of, read_baseline
from ptolab.scripts.ledger import Ledger


def finding(file, line, kind="race", severity="error"):
    place = Location("build/k.pto", 7, 3, origin=Location(str(file), line, 5), text="  pto.tstore ins(%t)")
    return Finding(kind, severity, "words", (place,))


def test_equal_lines_have_keys_of_their_own_which_survive_a_move(tmp_path):
    file, text = tmp_path / "m.py", "def f():\n    y = x\n    y = x\ndef g():\n    y = x\n"
    file.write_text(text)
    keys = [key_of(finding(file, line), tmp_path) for line in (2, 3, 5)]
    assert len(set(keys)) == 3
    moved = tmp_path / "clone" / "m.py"
    moved.parent.mkdir()
    moved.write_bytes(b"\xef\xbb\xbf" + ("# é\n" + text.replace("    ", "\t")).replace("\n", "\r\n").encode())
    linecache.clearcache()
    assert [key_of(finding(moved, line + 1), moved.parent) for line in (2, 3, 5)] == keys


def test_an_update_adds_to_the_file_but_never_accepts_what_was_not_modelled(tmp_path):
    (tmp_path / "m.py").write_text("a = 1\nb = 2\n")
    path = tmp_path / "known.json"
    for found, verdict in [((1,), "clean"), ((2,), "clean"), ((2, "unsupported", "warning"), "incomplete")]:
        ledger = Ledger(path, update=True)
        ledger.add(ledger.record_of(Report([finding(tmp_path / "m.py", *found)])))
        ledger.save()
        assert ledger.verdict == verdict
    assert [key[1] for key in sorted(read_baseline(path))] == ["m.py::: a = 1 -> tstore", "m.py::: b = 2 -> tstore"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{", "known.json:1:2: this is not a baseline"),
        ("[]", "is not a baseline that ptolab wrote"),
        ('{"ptolab_baseline": 1, "findings": [[1]]}', "is not a baseline that ptolab wrote"),
        ('{"ptolab_baseline": 2, "findings": {}}', "format version 2, but this ptolab reads version 1"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_even_for_an_update(tmp_path, text, words):
    (tmp_path / "known.json").write_text(text)
    with pytest.raises(InputError, match=words):
        Ledger(tmp_path / "known.json", update=True)
