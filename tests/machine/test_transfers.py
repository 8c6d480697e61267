"""What a device asks of loads, stores, gathers and copies. Each broken kernel has a twin that is clean."""

import numpy as np
import pytest
from kernel_text import cube_tile, function, outcome

import ptolab

PARAMS = "%x: !pto.ptr<f32>, %out: !pto.ptr<f32>"
COLUMN = "!pto.tile_buf<vec, 8x1xf32, blayout=col_major>"
BY_COLUMNS = "!pto.tile_buf<vec, 8x8xf32, blayout=col_major>"
NZ, ZN = (
    cube_tile("mat", 16, 16, "f32"),
    cube_tile("mat", 16, 16, "f32").replace("blayout=col_major, slayout=row", "slayout=col"),
)


def vec(rows, cols, valid=""):
    return f"!pto.tile_buf<vec, {rows}x{cols}xf32{valid and ', valid=' + valid}>"


def window(name, pointer, shape, strides, sizes=None, offsets=None, layout=""):
    """Defines %name, and gives the text and the operand. Offsets are not constants, as the verifier would see those."""
    sizes, text, lists = sizes or shape, "", []
    for key, numbers in {"n": shape, "s": strides, "o": offsets or [0] * len(shape), "z": sizes}.items():
        names = [f"%{name}_{key}{axis}" for axis in range(len(numbers))]
        for value, number in zip(names, numbers, strict=True):
            text += f"{value}{'c' if key == 'o' else ''} = arith.constant {number} : index\n"
            text += f"{value} = arith.addi {value}c, %block : index\n" if key == "o" else ""
        lists.append(", ".join(names))
    whole, named = f"!pto.tensor_view<{'?x' * len(shape)}f32>", layout and f"{{layout = #pto.layout<{layout}>}}"
    text += f"%{name}_all = pto.make_tensor_view {pointer}, shape = [{lists[0]}], strides = [{lists[1]}]"
    text += f" {named} : {whole}\n"
    text += f"%{name} = pto.partition_view %{name}_all, offsets = [{lists[2]}], sizes = [{lists[3]}] : {whole}\n"
    return text, f"%{name} : !pto.partition_tensor_view<{'x'.join(map(str, sizes))}xf32>"


def allocated(tile, valid=None):
    given = f"valid_row = %c{valid[0]} valid_col = %c{valid[1]}" if valid else ""
    return f"%t = pto.alloc_tile {given} : {tile}\n"


def loading(tile, *view, valid=None, **options):
    text, operand = window("v", "%x", *view, **options)
    return f"{allocated(tile, valid)}{text}pto.tload ins({operand}) outs(%t : {tile})\n"


def storing(tile, *view, valid=None, attrs="", **options):
    text, operand = window("w", "%out", *view, **options)
    return f"{allocated(tile, valid)}{text}pto.tstore ins(%t : {tile}) outs({operand}) {attrs}\n"


def gathering(strides):
    text, operand = window("v", "%x", (8, 8), strides)
    index = "!pto.tile_buf<vec, 1x8xi32>"
    return (
        f"{allocated(vec(8, 8))}%i = pto.alloc_tile : {index}\n{text}"
        f"pto.mgather ins({operand.replace(' :', ', %i :')}, {index}) outs(%t : {vec(8, 8)})"
        " {coalesce = #pto<coalesce row>}\n"
    )


def putting(tile, shape, strides=None, **part):
    strides = strides or (shape[1], 1)
    source, _ = window("v", "%x", shape, strides, **part)
    dest, operand = window("w", "%out", shape, strides, part.get("sizes"))
    type = operand.partition(" : ")[2]
    return f"{allocated(tile)}{source}{dest}pto.comm.tput(%w, %v, buf(%t) : {type}, {type}, {tile})\n"


def found(body, arch="a3", size=1 << 12):
    report = outcome(function(body, PARAMS), np.zeros(size, np.float32), np.zeros(size, np.float32), arch=arch)
    return [(finding.severity, finding.message) for finding in report.findings]


OPEN = vec(8, 16, "?x?")
ACC = cube_tile("acc", 16, 32, "f32", "valid=?x?, ")

# The targets that it holds for, a broken kernel, the severity and some words of its finding, and the repaired kernel.
CASES = {
    "stride along a row": (
        "a3 a5", loading(vec(8, 8), (8, 8), (16, 2)), "error", "2 apart", loading(vec(8, 8), (8, 8), (16, 1)),
    ),
    "column stored with a stride": (
        "a3 a5", storing(COLUMN, (8, 1), (2, 1)), "warning", "side by side", storing(vec(8, 8, "8x1"), (8, 1), (2, 1)),
    ),
    "column loaded from rows": (
        "a3 a5", loading(COLUMN, (8, 1), (8, 1)), "error", "layout nd", loading(COLUMN, (8, 1), (1, 1)),
    ),
    "columns stored to rows": (
        "a3 a5", storing(BY_COLUMNS, (8, 8), (8, 1)), "error", "is DN", storing(BY_COLUMNS, (8, 8), (1, 8)),
    ),
    "padded columns with no layout": (
        "a3", loading(BY_COLUMNS, (8, 8), (1, 9)), "error",
        "layout nd", loading(BY_COLUMNS, (8, 8), (1, 9), layout="dn"),
    ),
    "rows into ZN": ("a3 a5", loading(ZN, (16, 16), (16, 1)), "error", "is ZN", loading(ZN, (16, 16), (1, 16))),
    "columns into NZ": ("a3", loading(NZ, (16, 16), (1, 16)), "error", "layout dn", loading(NZ, (16, 16), (16, 1))),
    "rows on an outer axis": (
        "a3 a5", loading(NZ, (16, 1, 16), (32, 16, 1)), "error", "last two axes", loading(NZ, (1, 16, 16), (16, 32, 1)),
    ),
    "rows that overlap": (
        "a3", loading(vec(8, 8), (8, 8), (0, 1)), "error", "0 apart", loading(vec(1, 8), (1, 8), (0, 1)),
    ),
    "more valid columns than the view": (
        "a3 a5",
        storing(OPEN, (8, 8), (16, 1), valid=(8, 16)),
        "error",
        "valid over 8x16",
        storing(OPEN, (8, 8), (16, 1), valid=(8, 8)),
    ),
    "more rows in the view than are valid": (
        "a3 a5",
        storing(OPEN, (8, 16), (16, 1), valid=(4, 16)),
        "error",
        "valid over 4x16",
        storing(OPEN, (4, 16), (16, 1), valid=(8, 16)),
    ),
    "fewer valid columns than the view": (
        "a3",
        loading(OPEN, (8, 16), (16, 1), valid=(8, 8)),
        "error",
        "valid over 8x8",
        loading(OPEN, (1, 16), (16, 1), valid=(1, 8)),
    ),
    "accumulator taller than the view": (
        "a3 a5",
        storing(ACC, (8, 32), (32, 1), valid=(16, 32)),
        "error",
        "valid over 16x32",
        storing(ACC, (16, 32), (32, 1), valid=(8, 32)),
    ),
    "plain L1 rows that are no whole blocks": (
        "a3",
        loading(vec(2, 8, "2x6").replace("vec", "mat"), (2, 6), (8, 1)),
        "error",
        "multiples of 32 bytes",
        loading(vec(1, 8, "1x6").replace("vec", "mat"), (1, 6), (8, 1)),
    ),
    "store past the end of a row": (
        "a3 a5",
        storing(vec(8, 8), (8, 12), (12, 1), (8, 8), (0, 8)),
        "error",
        "[8, 16) on axis 1",
        storing(vec(8, 8), (8, 12), (12, 1), (8, 8), (0, 4)),
    ),
    "load past the end of a row": (
        "a3",
        loading(vec(8, 8), (8, 12), (12, 1), (8, 8), (0, 8)),
        "warning",
        "[8, 16) on axis 1",
        loading(vec(8, 8), (8, 12), (12, 1), (8, 8), (4, 0)),
    ),
    "negative offset": (
        "a3",
        loading(vec(1, 8), (8, 8), (8, 1), (1, 8), (2, -8)),
        "error",
        "[-8, 0) on axis 1",
        loading(vec(1, 8), (8, 8), (8, 1), (1, 8), (2, 0)),
    ),
    "store past the last row": (
        "a3",
        storing(vec(8, 8), (8, 8), (8, 1), (8, 8), (4, 0)),
        "warning",
        "[4, 12) on axis 0",
        storing(vec(6, 8), (2, 3, 8), (24, 8, 1), (1, 6, 8)),
    ),
    "copy from a negative offset": (
        "a3",
        putting(vec(1, 8), (4, 8), sizes=(1, 8), offsets=(2, -8)),
        "error",
        "[-8, 0) on axis 1",
        putting(vec(1, 8), (4, 8), sizes=(1, 8), offsets=(2, 0)),
    ),
    "gather from padded rows": ("a5", gathering((16, 1)), "error", "goes by [8, 1]", gathering((8, 1))),
    "gather with a stride along the row": ("a3", gathering((16, 2)), "error", "goes by [16, 1]", gathering((16, 1))),
    "copy narrower than its staging tile": (
        "a3", putting(vec(1, 16), (1, 8)), "error", "16 valid columns", putting(vec(1, 16, "1x8"), (1, 8)),
    ),
    "copy that is no whole number of chunks": (
        "a3", putting(vec(1, 16), (1, 24)), "error", "chunks of 1x16", putting(vec(1, 16), (2, 32)),
    ),
    "copy with a stride along the row": (
        "a3", putting(vec(1, 16), (1, 16), (32, 2)), "error", "2 apart", putting(vec(1, 16), (2, 16), (32, 1)),
    ),
}  # fmt: skip


@pytest.mark.parametrize(("name", "arch"), [(name, arch) for name, case in CASES.items() for arch in case[0].split()])
def test_a_broken_transfer_is_reported_and_its_repair_is_clean(name, arch):
    _, broken, severity, words, repaired = CASES[name]
    assert [(level, words in message) for level, message in found(broken, arch)] == [(severity, True)]
    assert found(repaired, arch) == []


@pytest.mark.parametrize(("arch", "stride", "count"), [("a3", 65535, 0), ("a3", 65536, 1), ("a5", 65536, 0)])
def test_a_load_into_boxes_has_16_bits_for_its_stride_before_a5(arch, stride, count):
    assert len(found(loading(NZ, (16, 16), (stride, 1)), arch, 1 << 20)) == count


def test_a_load_takes_its_rows_from_the_view_and_not_from_the_valid_shape():
    (finding,) = found(loading(OPEN, (8, 16), (16, 1), valid=(2, 16)), size=32)
    assert finding == ("error", "tload reads bytes [0, 512) of %x, which has 128 bytes")


def test_what_only_the_expansion_of_ptoas_takes_is_a_note_on_a5():
    assert [level for level, _ in found(loading(vec(8, 16, "8x8"), (8, 16), (16, 1)), "a5")] == ["note"]


def test_a_window_that_leaves_its_buffer_too_is_reported_once():
    assert len(found(storing(vec(8, 8), (8, 12), (12, 1), (8, 8), (0, 8)), size=96)) == 1


@pytest.mark.parametrize(("element", "count"), [("i32", 0), ("ui32", 1)])
def test_an_atomic_add_has_no_unsigned_form(element, count):
    body = storing(vec(8, 8), (8, 8), (8, 1), attrs="{atomicType = #pto<atomic_type atomic_add>}")
    arrays = np.zeros((2, 64), np.int32 if element == "i32" else np.uint32)
    assert len(outcome(function(body, PARAMS).replace("f32", element), *arrays).findings) == count


def test_compile_takes_what_only_a_device_refuses():
    assert "TLOAD" in ptolab.load(function(CASES["stride along a row"][1], PARAMS, kind="vector")).compile()


@pytest.mark.parametrize(("wait", "kinds"), [("MTE2", ["race"]), ("ALL", [])])
def test_the_scalar_unit_reads_the_indices_of_a_gather_by_rows(wait, kinds):
    text, operand = window("n", "%rows", (1, 8), (8, 1))
    filling = f"{text}pto.tload ins({operand}) outs(%i : {vec(1, 8)})\npto.barrier <PIPE_{wait}>\n".replace(
        "f32", "i32"
    )
    body = gathering((8, 1)).replace("pto.mgather", filling + "pto.mgather") + "pto.barrier <PIPE_ALL>\n"
    arrays = np.zeros(64, np.float32), np.zeros(64, np.float32), np.arange(8, dtype=np.int32)
    report = outcome(function(body, PARAMS + ", %rows: !pto.ptr<i32>"), *arrays, check=True)
    assert [finding.kind for finding in report.findings] == kinds


def with_computed_rows(rows):
    tile = vec(8, 8, "?x?")
    text = loading(tile, (8, 8), (8, 1), (rows, 8), valid=(rows, 8)).replace(f"view<{rows}x8", "view<8x8")
    text = text.replace("\npto.tload", " -> !pto.partition_tensor_view<8x8xf32>\npto.tload")
    return text.replace(f"%v_z0 = arith.constant {rows} :", f"%v_z0 = arith.addi %c{rows}, %block :")


@pytest.mark.parametrize("arch", ["a3", "a5"])
def test_a_computed_size_must_be_open_in_the_type(arch):
    assert found(with_computed_rows(8), arch) == []
    assert found(with_computed_rows(3), arch) == [
        ("warning", "pto.tload: src %v has the sizes 3x8, but its type says 8x8")
    ]
    compiled = ptolab.load(function(with_computed_rows(3), PARAMS), arch=arch).compile(emit="ir")
    assert "partition_tensor_view<?x8xf32>" in compiled
    assert outcome(compiled, *np.zeros((2, 64), np.float32), arch=arch).findings == []


FP4 = "!pto.f4E2M1x2"


def copying_fp4(per_byte):
    """Copies the first 32 bytes of 4 rows of 64, through views that count so many elements to a byte."""
    shape, tile = (4, 32 * per_byte), vec(4, 32, "?x?")
    text, operand = window("w", "%out", shape, (shape[1], 1))
    body = (
        loading(tile, shape, (64 * per_byte, 1), valid=(4, 32)) + f"{text}pto.tstore ins(%t : {tile}) outs({operand})"
    )
    return function(body, PARAMS, kind="vector").replace("f32", FP4)


@pytest.mark.parametrize(("per_byte", "severities"), [(1, []), (2, ["warning"] * 2)])
def test_a_view_of_4_bit_floats_counts_pairs_or_numbers(per_byte, severities):
    x, out = np.arange(256, dtype=np.uint8).reshape(4, 64), np.zeros((4, 32), np.uint8)
    report = outcome(copying_fp4(per_byte), x, out, arch="a5")
    assert [finding.severity for finding in report.findings] == severities
    assert np.array_equal(out, x[:, :32])
    cpp = ptolab.load(copying_fp4(per_byte), arch="a5").compile()
    assert "pto::Shape<1, 1, 1, 4, 64>" in cpp and "128, 1>" in cpp and "4, 128>" not in cpp


def test_4_bit_floats_in_l1_are_not_modelled():
    body = loading(cube_tile("mat", 16, 64, "f32"), (16, 64), (64, 1))
    report = outcome(function(body, PARAMS).replace("f32", FP4), *np.zeros((2, 512), np.uint8), arch="a5")
    assert [finding.kind for finding in report.findings] == ["unsupported"]
