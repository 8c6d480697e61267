"""Reading and printing the IR."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ptolab

EXAMPLE = (Path(__file__).parents[2] / "examples/matmul_relu.pto").read_text()
LONG = (
    "!pto.tile_buf<loc=vec, dtype=f32, rows=8, cols=8, v_row=?, v_col=8, blayout=row_major, slayout=none_box,"
    " fractal=512, pad=0>"
)
SHORT = "!pto.tile_buf<vec, 8x8xf32, valid=?x8>"
VARIED = f"""module attributes {{"pto.device-spec" = "Ascend950"}} {{ module @inner {{
  func.func private @twice(%n: i32) -> i32
  func.func @k(%p: !pto.ptr<f32, gm>, %n: index, %s: f32) attributes {{pto.entry}} {{
    %c1 = pto.constant 1 : index loc("model.py":12:5)
    %q = pto.addptr %p, %c1 : <f32, gm>, index -> <f32, gm>
    %r = pto.addptr %q, %c1 : !pto.ptr<f32> -> !pto.ptr<f32>
    %old = pto.load_scalar %r[%n] : !pto.ptr<f32> -> f32
    pto.store %old, %r[%n] : !pto.ptr<f32>, index, f32
    %t = pto.alloc_tile valid_row = %n : {LONG}
    pto.tdivs ins(%s, %t : f32,
                  {SHORT}) outs(%t : {LONG})
      {{precisionType = #pto<div_precision intrinsic>}}
    pto.tcvt ins(%t {{rmode = #pto<round_mode FLOOR>}} : {SHORT}) outs(%t : {SHORT})
    %v:2 = scf.for %i = %c1 to %n step %c1 iter_args(%a = %n, %b = %s) -> (index, f32) {{
      %less = arith.cmpi ult, %a, %i : index
      scf.if %less {{
        pto.barrier #pto.pipe<PIPE_V>
      }}
      scf.yield %i, %b : index, f32
    }}
    pto.sync.set <PIPE_MTE3>, %v#0 {{ffts_mode = 1 : i32}}
    return
  }}
}} }}"""


def statements(text):
    return [line.strip() for line in str(ptolab.load(text)).splitlines()]


@pytest.mark.parametrize("text", [EXAMPLE, VARIED], ids=["example", "varied"])
def test_printed_text_reads_back_the_same(text):
    assert statements("\n".join(statements(text))) == statements(text)


def test_both_generations_print_in_one_spelling_with_the_authors_names():
    printed = statements(VARIED)
    assert "%q = pto.addptr %p, %c1 : !pto.ptr<f32>, index -> !pto.ptr<f32>" in printed
    assert f"%t = pto.alloc_tile valid_row = %n : {SHORT}" in printed
    assert '%c1 = pto.constant 1 : index loc("model.py":12:5)' in printed
    assert "pto.sync.set <PIPE_MTE3>, %v#0 {ffts_mode = 1 : i32}" in printed
    assert ptolab.load(VARIED).target.name == "a5"


def test_ptoas_reads_our_text_and_we_read_its_generic_form():
    ir = pytest.importorskip("ptoas.mlir.ir")
    from ptoas.mlir.dialects import pto

    with ir.Context() as context:
        pto.register_dialect(context, load=True)
        module = ir.Module.parse(str(ptolab.load(EXAMPLE))).operation
        generic = module.get_asm(print_generic_op_form=True, enable_debug_info=True)
    ours, theirs = (ptolab.load(text).module for text in (EXAMPLE, generic))
    assert [(i.name, sorted(i.roles)) for i in ours.walk()] == [(i.name, sorted(i.roles)) for i in theirs.walk()]
    assert all(inst.location.origin for inst in theirs.walk())
    assert ptolab.load(generic).check().verdict == "clean"


def test_an_unknown_op_loads_only_in_the_generic_form():
    text = "func.func @k() {\n%s\nreturn\n}"
    assert '"pto.novel"() : () -> ()' in statements(text % '"pto.novel"() : () -> ()')
    with pytest.raises(ptolab.InputError, match=r"2:1: pto.vldz is not an op that ptolab knows; did you mean pto.vld"):
        ptolab.load(text % "pto.vldz")


def test_a_file_reads_the_same_however_it_was_saved(tmp_path):
    path = tmp_path / "k.pto"
    path.write_bytes(("\ufeff// 向量 kernel\n" + EXAMPLE.replace("    ", "\t")).replace("\n", "\r\n").encode())
    assert str(ptolab.load(path)) == str(ptolab.load(EXAMPLE))


@pytest.mark.parametrize(
    ("line", "column", "words"),
    [
        ("%x = arith.addi %n, %y : index", 21, "%y is not defined"),
        ("%n = arith.constant 0 : index", 1, "%n is already defined"),
        ("%x = arith.addi %n, %n : i32", 26, "%n is used as i32, but it is defined as index"),
        ("%x = arith.constant 300 : i8", 21, "300 does not fit in i8"),
        ("%t = pto.alloc_tile : !pto.tile_buf<l2, 8x8xf32>", 23, "unknown address space 'l2'"),
        ("pto.tabs ins(%n : index) outs(%n : index)", 14, "expected a tile as src in pto.tabs"),
        ("pto.set_flag[<PIPE_V>, <PIPE_Q>, <EVENT_ID0>]", 1, "dst_pipe of pto.set_flag must be one of"),
        ("%a, %b = pto.get_block_idx", 1, "has 1 results, but 2 are named"),
        ("func.call @nowhere() : () -> ()", 1, "there is no function @nowhere"),
        ("cf.br ^nowhere", 7, "there is no block ^nowhere"),
        ("%r = scf.if %n -> (index) {", 13, "used as i1"),
        ("scf.yield", 1, "must be the last op of its block"),
        ('"pto.tabs"(%n) : (index) -> ()', 1, "wrong operands for pto.tabs"),
    ],
)
def test_an_error_shows_its_place_and_line(tmp_path, line, column, words):
    path = tmp_path / "bad.pto"
    path.write_text(f"func.func @k(%n: index) {{\n{line}\nreturn\n}}")
    with pytest.raises(ptolab.InputError) as caught:
        ptolab.load(path)
    first, shown, caret = str(caught.value).split("\n")
    assert first.startswith(f"{path}:2:{column}: ")
    assert words in first
    assert (shown, caret) == (f"2 | {line}", f"  | {' ' * (column - 1)}^")


def test_a_value_must_be_defined_on_every_path():
    text = """func.func @k(%c: i1) {
      cf.cond_br %c, ^a, ^b
    ^a:
      %x = arith.constant 1 : i32
      cf.br ^b
    ^b:
      %y = arith.addi %x, %x : i32
      return
    }"""
    with pytest.raises(ptolab.InputError, match=r":7:12: %x is not defined on every path"):
        ptolab.load(text)


def test_deep_nesting_is_refused():
    with pytest.raises(ptolab.InputError, match="deeper than the limit"):
        ptolab.load("module {\n" * 5000)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.sampled_from([EXAMPLE, VARIED]), st.data())
def test_damaged_text_is_refused_or_read_but_never_crashes(text, data):
    start, other = (data.draw(st.integers(0, len(text))) for _ in range(2))
    patch = data.draw(st.text('%@^#!<>(){}[]:,="-0x?\n ', max_size=2) | st.just(text[other : other + 12]))
    try:
        printed = str(ptolab.load(text[:start] + patch + text[start + data.draw(st.integers(0, 30)) :] + "\n"))
    except ptolab.InputError as error:
        assert error.location
    else:
        assert str(ptolab.load(printed)) == printed
