"""`audit` compares a tile kernel with its lowering."""

import json
import shutil

import pytest
from kernel_text import function, load, store
from micro_text import flag, scope

from ptolab import audit
from ptolab.cli import main

TILE = "!pto.tile_buf<vec, 2x64xf32>"
NEGATE = function(
    f"%t = pto.alloc_tile : {TILE}\n{load('in', '%gx', '%t', TILE, 2, 64)}{flag('MTE2', 'V')}"
    f"pto.tneg ins(%t : {TILE}) outs(%t : {TILE})\n{flag('V', 'MTE3')}{store('out', '%gy', '%t', TILE, 2, 64)}",
    "%gx: !pto.ptr<f32>, %gy: !pto.ptr<f32>",
    kind="vector",
)


@pytest.fixture
def kernel(tmp_path):
    (tmp_path / "tile.pto").write_text(NEGATE)
    return tmp_path / "tile.pto"


def lowering(kernel, lanes):
    text = scope(f"""%none = scf.for %i = %c0 to %c128 step %c64 iter_args(%left = %w{lanes}) -> i32 {{
%m, %rest = pto.plt_b32 %left : i32 -> M[32], i32
%a = pto.vlds %x[%i] : P[f32] -> V[f32]
%r = pto.vneg %a, %m : V[f32], M[32] -> V[f32]
pto.vsts %r, %y[%i], %all32 : V[f32], P[f32], M[32]
scf.yield %rest : i32
}}""")
    path = kernel.with_name("lowered.pto")
    path.write_text(text.replace("4096", "512"))
    return path


def test_a_right_lowering(kernel):
    result = audit(kernel, lowered=lowering(kernel, 128))
    assert (result.verdict, result.difference) == ("clean", None)


def test_a_short_mask_is_traced_to_both_stores(kernel, capsys):
    difference = audit(kernel, lowered=lowering(kernel, 100)).difference
    assert (difference.argument, difference.element, difference.found) == ("%gy", 100, 0)
    assert "pto.tstore" in difference.store.text
    assert "pto.mte_ub_gm" in difference.lowered_store.text
    assert main(["audit", str(kernel), "--lowered", str(lowering(kernel, 100)), "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["difference"]["element"] == 100


@pytest.mark.skipif(not shutil.which("ptoas"), reason="needs ptoas")
def test_what_ptoas_makes(kernel):
    result = audit(kernel)
    assert "pto.vlds" in result.lowered_text
    assert (result.verdict, result.difference) == ("clean", None)
