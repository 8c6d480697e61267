"""Where pto-isa's device code does something else than an op's name promises, a run does the same, or says so."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from kernel_text import function, kinds, load, outcome, store
from numerics.harness import UNTOUCHED, Case, Scalar, Tile, at, blank, column, noise

import ptolab

F32, I32 = noise("f32", 8, 64, 1), noise("i32", 8, 64, 1)
TALL, MASK = column(noise("f32", 8, 1, 1)), blank("ui8", 8, 32)
GAPPED = column(noise("f32", 16, 4, valid=(9, 4)))
REM_TMP = blank("f32", 1, 256)


def filled(value, dtype, cols=64):
    return Tile(np.full((1, cols), value, dtype))


def as_f32(value):
    return struct.unpack("f", struct.pack("f", value))[0]


def as_f16(value):
    return struct.unpack("e", struct.pack("e", value))[0]


def same(op, element, count=2):
    return Case(op, [noise(element, 8, 32, 1)] * count, [blank(element, 8, 32)])


def matching(src, bound):
    ins = [src, Scalar(bound, src.element), blank("ui8", 8, 512)]
    return Case("tgather", ins, [blank("ui32", 8, 64), blank("ui32", 1, 8)], after="cmpMode = #pto<cmp gt>")


def counting(cols, filters):
    return Case("thistogram", [noise("ui16", 2, 64, 0), filters], [blank("ui32", 2, cols, valid=(2, 256))])


def quantizing(scale):
    return Case("tquant", [F32, scale], [blank("i8", 8, 64)], after="quant_type = #pto<quant_type INT8_SYM>")


REFUSED = [
    # Types
    (same("tadd", "ui32"), "a3", "not ui32"),
    (same("tmax", "ui16"), "a3", "not ui16"),
    (same("tpartadd", "ui16"), "a3", "not ui16"),
    (same("tfmod", "i32"), "a3", "must hold f32"),
    (same("tpow", "i32"), "a3", "only f32"),
    (same("tmul", "i8"), "a5", "not i8"),
    (Case("tcolmax", [noise("ui32", 8, 8, 0)], [blank("ui32", 1, 8)]), "a3", "not ui32"),
    (Case("tcolargmax", [I32, I32], [blank("i32", 1, 64)]), "a3", "not i32"),
    (Case("tcvt", [F32], [blank("i8", 8, 64)]), "a3", "convert to i16, then to f16, then to i8"),
    (Case("tcvt", [I32], [blank("f16", 8, 64)]), "a5", "cannot convert i32 to f16"),
    (Case("tcmp", [I32, I32], [MASK], inner="cmpMode = #pto<cmp lt>"), "a3", "cannot compare i32 values with lt"),
    # In place
    (Case("tdivs", [Scalar(2.0, "f32"), at(F32, 0)], [at(F32, 0)]), "a3", "still read"),
    (Case("trem", [F32, F32, REM_TMP], [at(F32, 0)]), "a3", "still read"),
    (Case("trems", [F32, Scalar(2.0, "f32"), REM_TMP], [at(F32, 0)]), "a3", "still read"),
    (Case("tpow", [F32, F32, F32], [at(F32, 0)]), "a3", "still read"),
    (Case("trsqrt", [F32], [at(F32, 256)]), "a5", "before they are read"),
    (Case("tcolmax", [F32], [at(blank("f32", 1, 64), 512)]), "a3", "before they are read"),
    (Case("tpartadd", [replace(F32, valid=(8, 16)), F32], [at(F32, 0)]), "a3", "the narrower source"),
    (Case("trowmax", [F32, F32], [at(TALL, 768)]), "a5", "overwrites rows before they are read"),
    # Scratch
    (Case("trowexpandmul", [F32, TALL, at(F32, 0)], [F32]), "a3", "tmp %x2 lies over src0"),
    (Case("trowsum", [I32, at(I32, 0)], [column(blank("i32", 8, 1))]), "a3", "tmp %x1 lies over src"),
    (Case("trowsum", [F32], [TALL]), "a3", "must place one"),
    (Case("trowmax", [noise("f32", 1, 96), blank("f32", 8, 8)], [blank("f32", 1, 8, valid=(1, 1))]), "a3", "each row"),
    (Case("tcolargmax", [F32, blank("f32", 1, 64)], [blank("i32", 1, 64)]), "a3", "uses 512"),
    # Fields and pitches
    (Case("tmuls", [GAPPED, Scalar(2.0, "f32")], [GAPPED]), "a3", "no gaps between their valid elements"),
    (Case("trowexpandmul", [replace(F32, valid=(8, 8)), TALL], [blank("f32", 8, 8)]), "a5", "as far apart"),
    (Case("tcolexpandadd", [noise("f32", 256, 8), noise("f32", 1, 8)], [blank("f32", 256, 8)]), "a3", "up to 255 rows"),
    (Case("trowexpandmul", [F32, noise("f32", 8, 16, valid=(8, 8))], [F32]), "a5", "32 bytes apart"),
    (
        Case("texp", [at(noise("f32", 8, 2048, valid=(8, 128)), 65536)], [blank("f32", 8, 128)]),
        "a3",
        "at most 64 of the 128 columns",
    ),
    (
        Case("tsort32", [noise("f32", 1, 40), blank("ui32", 1, 40), blank("f32", 1, 64)], [blank("f32", 1, 80)]),
        "a3",
        "192 bytes past the end",
    ),
    # Gathers, joins and counts on A5
    (Case("tgather", [F32, noise("i16", 8, 64, 0)], [F32]), "a5", "must have 32 bits"),
    (Case("tgather", [noise("i8", 8, 64), noise("i32", 8, 64, 0)], [blank("i8", 8, 64)]), "a5", "must have 16 bits"),
    (matching(noise("f16", 8, 32, 0), 2.0), "a5", "a multiple of 64"),
    (Case("tgatherb", [F32, blank("ui32", 8, 8)], [replace(F32, valid=(8, 0))]), "a5", "no valid columns"),
    (Case("tconcat", [noise("f8E5M2", 2, 32)] * 2, [blank("f8E5M2", 2, 64)]), "a5", "not f8E5M2"),
    (counting(512, column(blank("ui8", 32, 1, valid=(2, 1)))), "a5", "but must be 256"),
    (counting(256, column(blank("ui8", 32, 2, valid=(2, 1)))), "a5", "must be 32x1"),
    (quantizing(noise("f32", 8, 8, valid=(8, 1))), "a5", "reads them side by side"),
]


@pytest.mark.parametrize(("case", "arch", "words"), REFUSED, ids=lambda value: getattr(value, "op", ""))
def test_what_a_device_gets_wrong_is_an_error(case, arch, words):
    [finding] = case.outcome(arch)[0].findings
    assert finding.severity == "error"
    assert words in finding.message


@pytest.mark.parametrize(
    ("case", "arch"),
    [
        (same("tadd", "ui32"), "a5"),
        (Case("tmuls", [TALL, Scalar(2.0, "f32")], [TALL]), "a3"),
        (Case("trowmax", [F32, F32], [at(TALL, 32)]), "a5"),
        (Case("tcmp", [I32, I32], [MASK], inner="cmpMode = #pto<cmp ne>"), "a3"),
        (Case("tcmp", [I32, I32], [MASK], inner="cmpMode = #pto<cmp lt>"), "a5"),
        (Case("trem", [F32, F32, REM_TMP], [at(F32, 0)]), "a5"),
        (Case("tprelu", [F32, at(F32, 8192), blank("ui8", 9, 32)], [at(F32, 8192)]), "a3"),
        (Case("tpartadd", [F32, replace(F32, valid=(8, 16))], [at(F32, 0)]), "a3"),
        (Case("trowsum", [noise("f32", 8, 128), at(noise("f32", 8, 128), 0)], [TALL]), "a3"),
        (Case("trowsum", [F32], [TALL]), "a5"),
        (Case("tcolmax", [F32], [at(blank("f32", 1, 64), 0)]), "a3"),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_near_misses_are_clean(case, arch):
    assert not case.outcome(arch)[0].findings


@pytest.mark.parametrize(
    ("value", "bound", "arch", "matches"), [(2.25, 2.0, "a5", 0), (-1.0, 2.0, "a5", 1), (2.25, 2.5, "a3", 1)]
)
def test_a_gather_by_comparison_works_in_whole_numbers(value, bound, arch, matches):
    src = Tile(np.zeros((8, 64), np.float32))
    src.data[0, 0] = value
    report, tiles = matching(src, bound).outcome(arch)
    assert (report.verdict, bool(tiles[-1][0, 0])) == ("warning", matches)


def test_a5_numbers_the_rows_of_a_gather_by_comparison_in_whole_repeats():
    src = Tile(np.eye(8, dtype=np.float32))
    assert matching(src, 0.0).run("a5")[0][:, 0].tolist() == list(range(0, 8 * 65, 65))
    assert matching(src, 0.0).run("a3")[0][:, 0].tolist() == list(range(0, 8 * 9, 9))


@pytest.mark.parametrize(
    "case",
    [
        Case("tconcat", [noise("i8", 8, 32)] * 2, [blank("i8", 8, 64)]),
        Case("tgather", [F32], [blank("f32", 4, 64)], inner="maskPattern = #pto.mask_pattern<P0101>", tail=', "col"'),
    ],
    ids=["a join of bytes", "a gather of rows"],
)
def test_what_only_the_expansion_of_ptoas_may_get_right(case):
    assert case.outcome("a5")[0].verdict == "warning"
    assert case.outcome("a5", module=', pto.backend = "vpto"')[0].verdict == "clean"


def test_a5_takes_the_scales_of_tquant_from_a_row_too():
    scales = np.arange(8, dtype=np.float32)
    (result,) = quantizing(Tile(scales[None])).run("a5")
    assert np.array_equal(result, np.rint(F32.data * scales[:, None]))


BIG = 2**24 + 1
DETOURS = [
    (Case("tsubs", [filled(BIG, "i4"), Scalar(BIG, "i32")], [filled(0, "i4")]), 1, 0),
    (Case("trems", [filled(BIG, "i4"), Scalar(2, "i32"), blank("i32", 1, 256)], [filled(9, "i4")]), 0, 1),
    # As f16, the bits of -2 are a NaN.
    (
        Case("tcmps", [filled(-2, "i2"), Scalar(1, "i16")], [filled(9, "u1", 32)], inner="cmpMode = #pto<cmp lt>"),
        0,
        255,
    ),
]


@pytest.mark.parametrize(("case", "on_a3", "promised"), DETOURS, ids=lambda value: getattr(value, "op", ""))
def test_a_detour_that_changes_a_value_gives_the_devices_value_and_a_warning(case, on_a3, promised):
    report, tiles = case.outcome("a3")
    assert (report.verdict, tiles[-1][0, 0]) == ("warning", on_a3)
    report, tiles = case.outcome("a5")
    assert (report.verdict, tiles[-1][0, 0]) == ("clean", promised)


@pytest.mark.parametrize(("start", "verdict"), [(0, "clean"), (5, "warning")])
def test_the_vector_form_of_tci_may_count_down_wrongly(start, verdict):
    case = Case("tci", [Scalar(start, "i32"), blank("f32", 1, 192)], [filled(0, "i4")], after="descending = true")
    assert case.outcome("a3")[0].verdict == verdict


@pytest.mark.parametrize(("valid", "verdict"), [((3, 64), "clean"), ((1, 5), "clean"), ((3, 5), "warning")])
def test_texpands_may_miss_the_gaps_of_a_static_valid_shape(valid, verdict):
    assert Case("texpands", [Scalar(1.0, "f32")], [replace(F32, valid=valid)]).outcome("a3")[0].verdict == verdict


def test_taxpy_rounds_its_product_on_a3():
    x, a, y = as_f16(43.28), as_f16(4.508), as_f16(-195.0)
    case = Case("taxpy", [filled(x, "f2"), Scalar(a, "f16")], [filled(y, "f2")])
    assert case.run("a3")[0][0, 0] == as_f16(as_f16(x * a) + y)
    assert case.run("a5")[0][0, 0] == as_f16(x * a + y) != as_f16(as_f16(x * a) + y)


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_fmod_rounds_at_each_step(arch):
    x, y = 1e9, as_f32(0.7)
    case = Case("tfmod", [filled(x, "f4"), filled(y, "f4")], [filled(0, "f4")])
    assert case.run(arch)[0][0, 0] == x - as_f32(int(as_f32(x / y)) * y) != as_f32(x % y)


def test_tdivs_in_place_multiplies_by_the_reciprocal_on_a3():
    case = Case("tdivs", [filled(5, "f4"), Scalar(3.0, "f32")], [at(filled(5, "f4"), 0)])
    assert case.run("a3")[0][0, 0] == as_f32(5 * as_f32(1 / 3)) != as_f32(5 / 3)
    assert case.run("a5")[0][0, 0] == as_f32(5 / 3)


@pytest.mark.parametrize(
    ("value", "modes", "wanted"),
    [(3e9, "satmode = #pto<saturation_mode OFF>", 2**31 - 1), (2.75, "rmode = #pto<round_mode NONE>", 2)],
)
def test_modes_that_a_conversion_to_i32_lacks(value, modes, wanted):
    assert Case("tcvt", [filled(value, "f4")], [filled(0, "i4")], inner=modes).run("a3")[0][0, 0] == wanted


@pytest.mark.parametrize(
    ("case", "rows", "end"),
    [
        (Case("tcolexpand", [noise("f32", 1, 16, 0, 4, valid=(1, 5))], [blank("f32", 4, 16, valid=(3, 5))]), 3, 8),
        (Case("tcolmax", [noise("f32", 4, 16, valid=(4, 5))], [blank("f32", 1, 16, valid=(1, 5))]), 1, 8),
        (
            Case(
                "tconcat", [noise("f32", 4, 8), noise("f32", 4, 8, valid=(4, 3))], [blank("f32", 4, 24, valid=(4, 11))]
            ),
            4,
            16,
        ),
        (Case("ttrans", [noise("f32", 16, 8, valid=(5, 8)), F32], [blank("f32", 8, 16, valid=(8, 5))]), 8, 8),
    ],
    ids=lambda value: getattr(value, "op", ""),
)
def test_a3_writes_whole_blocks(case, rows, end):
    cols = case.outs[0].valid[1]
    [result] = case.run("a3")
    assert (result[:rows, cols:end] != UNTOUCHED).all()
    assert (result[:, end:] == UNTOUCHED).all()
    assert (case.run("a5")[0][:, cols:] == UNTOUCHED).all()


def test_a3_pads_the_last_block_only_if_the_pad_value_changes():
    source, result = noise("f32", 2, 16, 1, valid=(2, 5)), blank("f32", 2, 16, options="pad=1")
    assert not Case("tfillpad", [source], [result]).run("a3")[0][:, 5:].any()
    [padded] = Case("tfillpad", [replace(source, options="pad=1")], [result]).run("a3")
    np.testing.assert_array_equal(padded, np.pad(source.data[:, :8], [(0, 0), (0, 8)]))


@pytest.mark.parametrize(("arch", "survives"), [("a3", False), ("a5", True)])
def test_scratch_loses_its_data(arch, survives):
    _, (_, tmp, _) = Case("trowsum", [noise("f32", 8, 128), blank("f32", 8, 64)], [TALL]).outcome(arch)
    assert (tmp == UNTOUCHED).all() if survives else (tmp != UNTOUCHED).all()


@pytest.mark.parametrize(
    ("module", "entry", "row", "notes"),
    [
        ("", "", [0, 1, 2], 0),
        (', pto.backend = "emitc"', ", pto.entry", [0, 1, 2], 0),
        (', pto.backend = "vpto"', "", [0, 0, 0], 0),
        (', pto.backend = "emitc"', ", pto.kernel", [0, 0, 0], 1),
    ],
)
def test_a5_spreads_a_block_as_the_modules_back_end_does(module, entry, row, notes):
    case = Case("trowexpandadd", [filled(0, "f4"), Tile(np.arange(8, dtype="f4")[None])], [filled(9, "f4")])
    report, tiles = case.outcome("a5", module=module, function=entry)
    assert tiles[-1][0, 8:11].tolist() == row
    assert [finding.severity for finding in report.findings] == ["note"] * notes


# Kernels of several ops

TILE, HALF = "!pto.tile_buf<vec, 8x64xf32>", "!pto.tile_buf<vec, 4x32xf32>"
COLUMN, CODES = "!pto.tile_buf<vec, 8x1xf32, blayout=col_major>", "!pto.tile_buf<vec, 8x64xi8>"
IOTA = """%five = arith.constant 5 : i32
  %i = pto.alloc_tile : !pto.tile_buf<vec, 1x8xi32>
  pto.tci ins(%five : i32) outs(%i : !pto.tile_buf<vec, 1x8xi32>)"""
ALL = "  pto.barrier <PIPE_ALL>\n"


def placed(name, type, address):
    return f"  %at_{name} = arith.constant {address} : i64\n  %{name} = pto.alloc_tile addr = %at_{name} : {type}\n"


def run(middle, arch="a3", address=0):
    """Loads %a, fills %c with twos, does `middle` with %b to spare, and stores %a."""
    body = (
        placed("a", TILE, address)
        + placed("b", TILE, 4096)
        + placed("c", COLUMN, 8192)
        + placed("d", TILE, 12288)
        + "  %two = arith.constant 2.0 : f32\n"
        + f"  pto.texpands ins(%two : f32) outs(%c : {COLUMN})\n"
        + f"  pto.texpands ins(%two : f32) outs(%b : {TILE})\n"
        + f"  pto.texpands ins(%two : f32) outs(%d : {TILE})\n"
        + load("from", "%x", "%a", TILE, 8, 64)
        + f"{ALL}{middle}\n{ALL}"
        + store("to", "%y", "%a", TILE, 8, 64)
    )
    x, y = np.full((8, 64), 3, np.float32), np.zeros((8, 64), np.float32)
    text = function(body, "%x: !pto.ptr<f32>, %y: !pto.ptr<f32>", kind="vector")
    return outcome(text, x, y, arch=arch, check=True), y


def scale(tile):
    return f"  pto.trowexpandmul ins(%{tile}, %c : {TILE}, {COLUMN}) outs(%{tile} : {TILE})\n"


def flag(verb, id):
    return f"  pto.{verb}_flag[<PIPE_V>, <PIPE_S>, <EVENT_ID{id}>]\n"


def window(name, row, col):
    return f"  %{name} = pto.subview %a[%c{row}, %c{col}] sizes [4, 32] : {TILE} -> {HALF}\n"


@pytest.mark.parametrize(("arch", "survives"), [("a3", False), ("a5", True)])
def test_tquant_destroys_its_source_on_a3(arch, survives):
    quant = (
        f"  pto.tquant ins(%a, %c : {TILE}, {COLUMN}) outs(%q, %b : {CODES}, {TILE})"
        " {quant_type = #pto<quant_type INT8_SYM>}"
    )
    report, stored = run(placed("q", CODES, 16384) + quant, arch)
    assert (stored == 3).all() == survives
    assert kinds(report) == ([] if survives else ["uninitialized"])


def test_scratch_that_is_stored_afterwards_is_reported():
    report, _ = run(f"  pto.trsqrt ins(%b, %a : {TILE}, {TILE}) outs(%d : {TILE})")
    assert kinds(report) == ["uninitialized"]


@pytest.mark.parametrize(("op", "wanted"), [("tadds", ["invalid"]), ("tmuls", [])])
def test_some_ops_do_nothing_unless_the_valid_shapes_are_equal(op, wanted):
    short = "!pto.tile_buf<vec, 8x64xf32, valid=?x64>"
    ops = (
        f"  %s = pto.alloc_tile addr = %at_a valid_row = %c4 : {short}\n"
        f"  pto.{op} ins(%b, %two : {TILE}, f32) outs(%s : {short})"
    )
    assert kinds(run(ops)[0]) == wanted


@pytest.mark.parametrize(
    ("columns", "added", "verdict"), [("1", 1.0, "clean"), ("?", 1.0, "warning"), ("?", 1e-9, "clean")]
)
def test_a_column_whose_width_is_dynamic_is_not_stepped_through(columns, added, verdict):
    line = f"!pto.tile_buf<vec, 8x1xf32, valid=8x{columns}, blayout=col_major>"
    width = "valid_col = %c1" if columns == "?" else ""
    ops = (
        f"  %s = pto.alloc_tile addr = %at_c {width} : {line}\n  %more = arith.constant {added:.9f} : f32\n"
        f"  pto.tadds ins(%s, %more : {line}, f32) outs(%s : {line})"
    )
    assert run(ops)[0].verdict == verdict


def test_a_row_expansion_with_no_tmp_takes_the_top_of_ub():
    assert (run(scale("b"), address=184 * 1024)[1][0] != 3).all()
    report, stored = run(scale("b") + scale("d"), address=182 * 1024)
    assert not report.findings
    assert (stored == 3).all()


@pytest.mark.parametrize(
    ("source", "result", "wanted"), [((0, 0), (2, 0), 1), ((0, 4), (4, 0), 1), ((2, 8), (0, 8), 0)]
)
def test_windows_of_one_tile_must_be_aligned_and_keep_behind_their_reads(source, result, wanted):
    ops = window("s", *source) + window("t", *result) + f"  pto.tabs ins(%s : {HALF}) outs(%t : {HALF})"
    assert kinds(run(ops)[0]) == ["invalid"] * wanted


@pytest.mark.parametrize(("id", "wanted"), [(0, {"flag-misuse"}), (1, set())])
def test_a_flag_that_is_up_clashes_with_the_one_inside_an_op(id, wanted):
    expand = f"  pto.trowexpand ins(%c : {COLUMN}) outs(%b : {TILE})\n"
    assert set(kinds(run(flag("set", id) + expand + flag("wait", id))[0])) == wanted


@pytest.mark.parametrize(("op", "wanted"), [("tfmod", []), ("tadd", ["race"])])
def test_an_op_that_ends_in_a_barrier_needs_no_other(op, wanted):
    first = f"  pto.{op} ins(%a, %d : {TILE}, {TILE}) outs(%b : {TILE})\n"
    assert kinds(run(f"{first}  pto.tabs ins(%b : {TILE}) outs(%a : {TILE})")[0]) == wanted


@pytest.mark.parametrize(
    ("statement", "call"),
    [
        (f"pto.tprelu ins(%a, %a : {TILE}, {TILE}) outs(%b : {TILE})", "TileType::Vec, uint8_t"),
        (f"pto.trowexpandexpdif ins(%a, %c : {TILE}, {COLUMN}) outs(%b : {TILE})", "TROWEXPANDEXPDIF(b, a, c, tmp)"),
        (f"{IOTA} {{descending = false}}", "(i, five, tmp)"),
        (f"{IOTA} {{descending = true}}", "(i, five)"),
    ],
)
def test_the_scratch_that_is_supplied(statement, call):
    tiles = f"  %a = pto.alloc_tile : {TILE}\n  %b = pto.alloc_tile : {TILE}\n  %c = pto.alloc_tile : {COLUMN}\n"
    assert call in ptolab.load(function(tiles + statement, kind="vector"), arch="a3").compile()
