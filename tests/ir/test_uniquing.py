"""Equal types are one object, and rules that look only at types are applied once for each set of them."""

import copy
import pickle
from dataclasses import replace
from pathlib import Path

import pytest

from ptolab.diagnostics import InputError, Source
from ptolab.ir import types as t
from ptolab.ir.type_parser import parse_type
from ptolab.ops import OPS, OpView, broken_rule, read_module
from ptolab.target import TARGETS


def test_equal_types_are_one_object():
    tile = t.Tile("vec", 8, 16, t.Scalar("f32"), (8, 16))
    assert tile is parse_type("!pto.tile_buf<vec, 8x16xf32>")
    assert tile is t.Tile(valid=(8, 16), element=t.F32, cols=16, rows=8, space="vec", fractal=512)
    assert tile is replace(replace(tile, rows=4), rows=8)
    assert tile is copy.deepcopy(tile) is pickle.loads(pickle.dumps(tile))
    assert t.Pointer(t.F32) != t.MemRef(t.F32)
    with pytest.raises(AttributeError):
        tile.rows = 4


def every_rule_in_turn(use):
    return next((f"{use.op.name}: {message}" for rule in use.op.rules for message in rule(use)), None)


def test_rules_give_what_they_would_if_all_were_applied():
    broken = 0
    for path in sorted(Path(__file__).parent.parent.rglob("*.pto")):
        try:
            module = read_module(Source.read(path))
        except InputError:
            continue
        for inst in module.walk():
            for arch in ("a3", "a5") if inst.name in OPS else ():
                use = OpView(OPS[inst.name], inst, TARGETS[arch])
                assert broken_rule(use) == every_rule_in_turn(use), inst
                broken += broken_rule(use) is not None
    assert broken > 0


def test_ops_of_the_same_types_differ_by_their_constants():
    text = """
    !t = !pto.tile_buf<vec, 8x8xf32>
    func.func @k() {
      %good = arith.constant 32 : i64
      %bad = arith.constant 33 : i64
      %a = pto.alloc_tile addr = %good : !t
      %b = pto.alloc_tile addr = %bad : !t
      return
    }
    """
    allocations = [inst for inst in read_module(Source("k", text)).walk() if inst.name == "pto.alloc_tile"]
    first, second = (broken_rule(OpView(OPS[inst.name], inst, TARGETS["a3"])) for inst in allocations)
    assert first is None
    assert "multiple of 32" in second
