"""Each `.pto` file here is lowered, and its `.out` file holds the result. Read a changed one against pto-isa."""

import os
from pathlib import Path

import pytest

import ptolab
from ptolab.lower import lower_function, lowered_text
from ptolab.ops.functions import declared_kind
from ptolab.ops.rings import find_rings

CASES = sorted(Path(__file__).parent.glob("*.pto"))


def lowered(path, arch):
    program = ptolab.load(path, arch=arch)
    module, target = program.module, program.target
    rings = find_rings(module, target)
    return "".join(
        lowered_text(function, lower_function(function, declared_kind(attrs), target, lambda: rings, False))
        for function, attrs in module.functions()
    )


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_the_lowered_text_is_as_recorded(path, arch):
    text, recorded = lowered(path, arch), path.with_suffix(f".{arch}.out")
    if os.environ.get("UPDATE_SNAPSHOTS"):
        recorded.write_text(text)
    assert text == recorded.read_text()


def test_a_users_file_cannot_hold_the_lowered_ops():
    text = 'func.func @k() {\n  "ptolab.exit"() : () -> ()\n  return\n}'
    try:
        verdict = ptolab.load(text).check().verdict
    except ptolab.InputError:
        verdict = "refused"
    assert verdict in ("incomplete", "refused")
