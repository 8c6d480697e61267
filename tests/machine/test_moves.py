"""What a device asks of moves between tiles and of the cube, and how it lays out the cube's tiles."""

import numpy as np
import pytest
from kernel_text import cube_tile, function, kinds, load, outcome, store

import ptolab
from ptolab import pto

PARAMS = "%a: !pto.ptr<f16>, %b: !pto.ptr<f16>, %out: !pto.ptr<f32>"
both_archs = pytest.mark.parametrize("arch", ["a3", "a5"])


def tile(text):
    return f"!pto.tile_buf<{text}>"


def moving(source, dest, op="tmov", at=(0, 0), addresses=(0, 8192)):
    """The position is not a constant, as the verifier would see that."""
    text = "".join(
        f"%{name}_at = arith.constant {address} : i64\n%{name} = pto.alloc_tile addr = %{name}_at : {type}\n"
        for name, type, address in zip("sd", (source, dest), addresses, strict=True)
    )
    if op == "tmov":
        return f"{text}pto.tmov ins(%s : {source}) outs(%d : {dest})\n"
    text += f"%row = arith.addi %c{at[0]}, %block : index\n%col = arith.addi %c{at[1]}, %block : index\n"
    return f"{text}pto.{op} ins(%s, %row, %col : {source}, index, index) outs(%d : {dest})\n"


def multiplying(lhs, rhs, dst, op="tmatmul", onto=""):
    text = "".join(f"%{n} = pto.alloc_tile : {type}\n" for n, type in zip("lrde", (lhs, rhs, dst, dst), strict=True))
    operands = f"{onto}, %l, %r : {dst}, " if onto else "%l, %r : "
    return f"{text}pto.{op} ins({operands}{lhs}, {rhs}) outs(%d : {dst})\n"


def factors(element, result="f32"):
    return cube_tile("left", 16, 32, element), cube_tile("right", 32, 32, element), cube_tile("acc", 16, 32, result)


WIDE, NARROW = tile("vec, 8x32xf32"), tile("vec, 8x8xf32")
WIDE_COLUMNS, COLUMNS = (tile(f"vec, 8x{cols}xf32, blayout=col_major") for cols in (32, 8))
MAT, LEFT, ACC = cube_tile("mat", 32, 64, "f16"), cube_tile("left", 16, 32, "f16"), cube_tile("acc", 32, 64, "f32")
RIGHT, SHORT_ACC = cube_tile("right", 32, 64, "f16"), cube_tile("acc", 32, 32, "f32", "valid=16x32, ")
ONE_ROW = (
    cube_tile("left", 16, 32, "f16", "valid=1x32, "),
    factors("f16")[1],
    cube_tile("acc", 16, 32, "f32", "valid=1x32, "),
)

# The targets that it holds for, a broken kernel, the severity and some words of its finding, and the repaired kernel.
CASES = {
    "acc to vec": ("a3", moving(ACC, tile("vec, 32x64xf32")), "error", "no path", moving(ACC, MAT)),
    "acc to mat as f32": ("a3", moving(ACC, MAT.replace("f16", "f32")), "error", "cannot turn", moving(ACC, MAT)),
    "plain rows to a factor": ("a3 a5", moving(tile("mat, 32x64xf16"), RIGHT), "error", "NZ or ZN", moving(MAT, RIGHT)),
    "a factor of another type": (
        "a3", moving(MAT, RIGHT.replace("f16", "bf16")), "error", "holds bf16", moving(MAT, RIGHT),
    ),
    "factor that ends past its buffer": (
        "a3 a5",
        moving(MAT, RIGHT.replace("f16, ", "f16, valid=16x64, "), addresses=(0, 63488)),
        "error",
        "past the 0x10000 bytes",
        moving(MAT, RIGHT.replace("f16, ", "f16, valid=16x64, compact=1, "), addresses=(0, 63488)),
    ),
    "window inside a box": (
        "a3 a5",
        moving(MAT, LEFT, "textract", (0, 8)),
        "error",
        "multiple of 16",
        moving(MAT, LEFT, "textract", (16, 32)),
    ),
    "window outside its source": (
        "a3 a5",
        moving(WIDE, NARROW, "textract", (0, 32)),
        "error",
        "columns 32 to 40",
        moving(WIDE, NARROW, "textract", (0, 16)),
    ),
    "window inside a block of UB": (
        "a3",
        moving(NARROW, WIDE, "tinsert", (0, 4)),
        "error",
        "multiple of 8",
        moving(tile("vec, 1x8xf32, valid=1x1"), WIDE, "tinsert", (0, 4)),
    ),
    "window of a tile stored by columns": (
        "a3", moving(WIDE_COLUMNS, COLUMNS, "textract"), "error", "ND or NZ", moving(WIDE, NARROW, "textract"),
    ),
    "move as a transpose": ("a3 a5", moving(NARROW, COLUMNS), "error", "is DN", moving(COLUMNS, COLUMNS)),
    "move of part of a block": (
        "a3",
        moving(tile("vec, 8x8xf32, valid=8x3"), NARROW),
        "warning",
        "overwrites 8x8",
        moving(tile("vec, 8x8xf32, valid=8x3"), NARROW, "tinsert"),
    ),
    "move ahead of its source": (
        "a3 a5", moving(WIDE, WIDE, addresses=(0, 32)), "error",
        "before they are read", moving(WIDE, WIDE, addresses=(0, 0)),
    ),
    "extract onto its source": (
        "a3 a5",
        moving(WIDE, NARROW, "textract", addresses=(0, 0)),
        "warning",
        "destroys",
        moving(tile("vec, 1x32xf32"), tile("vec, 1x8xf32"), "textract", (0, 8), (0, 32)),
    ),
    "insert of a short accumulator": (
        "a3 a5", moving(SHORT_ACC, MAT, "tinsert", (16, 0)), "error",
        "rows 16 to 48", moving(SHORT_ACC, MAT, "tinsert"),
    ),
    "rows of UB into boxes of L1": (
        "a5",
        moving(tile("vec, 32x64xf16"), MAT, "tinsert"),
        "error",
        "is ND",
        moving(MAT.replace("mat", "vec"), MAT, "tinsert"),
    ),
    "short bias": (
        "a3 a5",
        moving(tile("mat, 1x8xf32"), tile("bias, 1x8xf32"), addresses=(0, 0)),
        "error",
        "64 bytes",
        moving(tile("mat, 1x16xf16").replace("16x", "32x"), tile("bias, 1x32xf32"), addresses=(0, 0)),
    ),
    "sum into another tile": (
        "a3 a5",
        multiplying(*factors("f16"), "tmatmul.acc", "%e"),
        "error",
        "the same tile",
        multiplying(*factors("f16"), "tmatmul.acc", "%d"),
    ),
    "unsigned factors": (
        "a3 a5", multiplying(*factors("ui8", "i32")), "error", "unsigned", multiplying(*factors("i8", "i32")),
    ),
    "gemv of boxes": ("a3 a5", multiplying(*ONE_ROW, "tgemv"), "error", "one row", multiplying(*ONE_ROW)),
}  # fmt: skip


@pytest.mark.parametrize(("name", "arch"), [(name, arch) for name, case in CASES.items() for arch in case[0].split()])
def test_a_broken_move_is_reported_and_its_repair_is_clean(name, arch):
    _, broken, severity, words, repaired = CASES[name]
    findings = outcome(function(broken), arch=arch).findings
    assert [(finding.severity, words in finding.message) for finding in findings] == [(severity, True)]
    assert outcome(function(repaired), arch=arch).findings == []


@pytest.mark.parametrize(("arch", "columns"), [("a3", 8), ("a5", 3)])
def test_a_move_within_ub_copies_whole_blocks_before_a5(arch, columns):
    part = tile("vec, 8x8xf32, valid=8x3")
    filling = f"%whole = pto.alloc_tile addr = %s_at : {NARROW}\n" + load("in", "%x", "%whole", NARROW, 8, 8)
    body = moving(part, NARROW).replace("pto.tmov", filling + "pto.tmov") + store("to", "%out", "%d", NARROW, 8, 8)
    out = np.zeros((8, 8), np.float32)
    outcome(function(body, "%x: !pto.ptr<f32>, %out: !pto.ptr<f32>"), np.ones(64, np.float32), out, arch=arch)
    assert out.sum(axis=1).tolist() == [columns] * 8


def product(valid, compact, arch, engine="fast"):
    """A 64x64x64 matmul of which only `valid` counts. `compact` names the tiles that are so."""
    m, k, n = valid

    def typed(space, rows, cols, element="f16"):
        type = cube_tile(space, 64, 64, element, f"valid={rows}x{cols}, ")
        return type.replace(">", ", compact=1>") if space in compact else type

    types = typed("mat", m, k), typed("mat", k, n), typed("left", m, k), typed("right", k, n), typed("acc", m, n, "f32")
    body = "".join(f"%{name} = pto.alloc_tile : {type}\n" for name, type in zip("pqlrc", types, strict=True))
    body += load("va", "%a", "%p", types[0], m, k, "f16") + load("vb", "%b", "%q", types[1], k, n, "f16")
    body += (
        f"pto.tmov ins(%p : {types[0]}) outs(%l : {types[2]})\npto.tmov ins(%q : {types[1]}) outs(%r : {types[3]})\n"
    )
    body += f"pto.tmatmul ins(%l, %r : {types[2]}, {types[3]}) outs(%c : {types[4]})\n"
    body += store("vo", "%out", "%c", types[4], m, n)
    rng = np.random.default_rng(0)
    a, b = (rng.integers(1, 5, shape).astype(np.float16) for shape in ((m, k), (k, n)))
    out = np.zeros((m, n), np.float32)
    report = outcome(function(body, PARAMS), a, b, out, arch=arch, check=True, insert_sync=True, engine=engine)
    return report, out, out == a.astype(np.float32) @ b.astype(np.float32)


@both_archs
@pytest.mark.parametrize("valid", [(20, 64, 64), (64, 20, 64), (64, 64, 20), (17, 33, 47)])
def test_compact_tiles_give_the_product_of_any_valid_shape(arch, valid):
    report, _, right = product(valid, "left right acc", arch)
    assert report.findings == []
    assert right.all()


@pytest.mark.parametrize(
    ("arch", "valid", "compact", "severity", "rows", "cols"),
    [
        ("a3", (32, 64, 64), "left right", "error", 32, 16),
        ("a5", (32, 64, 64), "left right", "error", 32, 16),
        ("a3", (64, 32, 64), "right acc", "warning", 16, 64),
        ("a5", (32, 64, 64), "right acc", "warning", 0, 0),
        ("a3", (64, 64, 32), "left acc", "warning", 0, 0),
    ],
)
def test_a_tile_that_is_not_compact_is_read_at_the_wrong_pitch(arch, valid, compact, severity, rows, cols):
    report, out, right = product(valid, compact, arch)
    assert [f.severity for f in report.findings if f.problem.code == "pitch-mismatch"] == [severity]
    assert right[:rows, :cols].all() and not right.all()
    assert np.array_equal(out, product(valid, compact, arch, "reference")[1])


@pytest.mark.parametrize(("arch", "valid"), [("a3", (16, 20, 64)), ("a5", (64, 20, 64)), ("a3", (60, 64, 50))])
def test_a_pitch_that_changes_no_address_needs_no_compact_factor(arch, valid):
    report, _, right = product(valid, "acc", arch)
    assert report.findings == []
    assert right.all()


@pytest.mark.parametrize(("arch", "found"), [("a3", []), ("a5", ["race"])])
def test_a_store_with_scales_waits_for_their_move_before_a5(arch, found):
    scales, sums = tile("scaling, 1x32xui64"), cube_tile("acc", 16, 32, "i32")
    text = moving(tile("mat, 1x32xui64"), scales, addresses=(0, 0)) + f"%c = pto.alloc_tile addr = %d_at : {sums}\n"
    text += store("to", "%out", "%c", sums, 16, 32, "f16").replace(f"{sums})", f"{sums} fp %d : {scales})")
    text = function(f"pto.barrier <PIPE_ALL>\n{text}pto.barrier <PIPE_ALL>", "%out: !pto.ptr<f16>")
    report = outcome(text, np.zeros(512, np.float16), arch=arch, check=True)
    assert [kind for kind in kinds(report) if kind == "race"] == found


def test_an_element_of_a_part_is_counted_along_the_rows_of_the_whole():
    @pto.jit(target="a3")
    def kernel(x, out):
        out[0] = pto.load(x)[2:6, 8:16][1, 2]

    x, out = np.arange(256, dtype=np.float32).reshape(8, 32), np.zeros(1, np.float32)
    kernel(x, out)
    assert out[0] == x[3, 10]


@pytest.mark.parametrize(("offset", "found"), [(32, []), (8, ["out-of-bounds"]), (128, ["out-of-bounds"])])
def test_an_element_must_lie_in_its_tile(offset, found):
    part = tile("vec, 4x8xf32")
    body = f"%t = pto.alloc_tile : {WIDE}\n%p = pto.subview %t[%c0, %c0] sizes [4, 8] : {WIDE} -> {part}\n"
    body += f"%v = pto.tgetval ins(%p, %c{offset} : {part}, index) outs : f32"
    assert kinds(outcome(function(body))) == found


def adding(count, size="64x256"):
    type = tile(f"vec, {size}xf32")
    body = "%one = arith.constant 1.0 : f32\n"
    for n in range(count):
        body += f"%t{n} = pto.alloc_tile : {type}\npto.texpands ins(%one : f32) outs(%t{n} : {type})\n"
    return body + "".join(f"pto.tadd ins(%t0, %t{n} : {type}, {type}) outs(%t0 : {type})\n" for n in range(count))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (adding(1, "512x512"), "does not fit in UB"),
        (adding(4), "does not fit in UB"),
        (f"%no = arith.constant false\nscf.if %no {{\n{moving(WIDE, NARROW)}}}", "same shape"),
        ("pto.sync.set <PIPE_MTE3>, 0 {ffts_mode = 0 : i32}\npto.sync.wait <PIPE_MTE2>, 0", "pto.set_ffts"),
        ("func.call @k() : () -> ()", "cannot recurse"),
    ],
    ids=["one tile too large", "too many live tiles", "an op that never runs", "no FFTS base", "recursion"],
)
def test_what_compile_refuses_is_an_error_in_a_run(body, words):
    text = function(body, kind="vector").replace("pto.set_ffts", "// ")
    assert any(f.severity == "error" and words in f.message for f in outcome(text).findings)
    with pytest.raises(ptolab.InputError):
        ptolab.load(text, arch="a3").compile(level=3 if "addr =" in text else 2)


def test_tiles_that_fit_only_by_taking_turns_are_clean():
    body = adding(2) + adding(2).replace("%t", "%u").replace("%one", "%two")
    assert outcome(function(body)).findings == []


@pytest.mark.parametrize(
    ("address", "source", "found"), [(0, "%u", ["invariant-overwritten"]), (4096, "%u", []), (0, "%bias", [])]
)
def test_a_loop_must_not_put_a_result_on_a_tile_that_it_reads_again(address, source, found):
    """In the last case the result is computed in place from that tile, which is how compilers carry a value."""
    body = "".join(
        f"%{name}_at = arith.constant {at} : i64\n%{name} = pto.alloc_tile addr = %{name}_at : {NARROW}\n"
        for name, at in (("bias", 0), ("u", 1024), ("y", address))
    )
    body += f"""{load("in", "%x", "%bias", NARROW, 8, 8)}
      scf.for %i = %c0 to %c3 step %c1 {{
        pto.tabs ins(%bias : {NARROW}) outs(%u : {NARROW})
        pto.tadd ins(%u, {source} : {NARROW}, {NARROW}) outs(%y : {NARROW})
        {store("to", "%x", "%y", NARROW, 8, 8)}
      }}"""
    report = outcome(function(body, "%x: !pto.ptr<f32>"), np.ones(64, np.float32), check=True, insert_sync=True)
    assert [finding.problem.code for finding in report.findings] == found
