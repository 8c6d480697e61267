"""Writes small kernels for tests, so that each test shows only the lines that it is about."""

import ptolab

ROW = "!pto.tile_buf<vec, 1x8xf32>"
_CONSTANTS = "".join(f"  %c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 3, 4, 8, 16, 32, 64, 128))
FFTS = """  %ffts_at = arith.constant 0 : i64
  %ffts_base = pto.castptr %ffts_at : i64 -> !pto.ptr<i64>
  pto.set_ffts %ffts_base : !pto.ptr<i64>
"""  # which A2/A3 needs before any event between cores


def function(body, params="", name="k", kind=None):
    """A function with the usual index constants, the block's number as %block and the lane as %lane."""
    attrs = f" attributes {{pto.kernel_kind = #pto.kernel_kind<{kind}>}}" if kind else ""
    ids = "".join(
        f"  %{name}_i64 = pto.get_{op}\n  %{name} = arith.index_cast %{name}_i64 : i64 to index\n"
        for name, op in (("block", "block_idx"), ("lane", "subblock_idx"))
    )
    ffts = FFTS if "pto.sync." in body or "_block <" in body else ""
    return f"func.func @{name}({params}){attrs} {{\n{_CONSTANTS}{ids}{ffts}{body}\n  return\n}}\n"


def mixed(cube, vector, params=""):
    return function(cube, params, "cube", "cube") + function(vector, params, "vector", "vector")


def view(name, pointer, rows, cols, element="f32", row="%c0", pitch=None, height=None):
    """Defines %name as `rows` by `cols` elements from `row` on. Gives the text and the operand with its type."""
    numbers = "".join(
        f"  %{name}_{key} = arith.constant {value} : index\n"
        for key, value in (("rows", rows), ("cols", cols), ("pitch", pitch or cols))
    )
    shape = f"[%{name}_rows, %{name}_cols]"
    whole = f"!pto.tensor_view<?x?x{element}>"
    text = (
        f"{numbers}  %{name}_all = pto.make_tensor_view {pointer}, shape = [{height or f'%{name}_rows'}, %{name}_cols],"
        f" strides = [%{name}_pitch, %c1] : {whole}\n"
        f"  %{name} = pto.partition_view %{name}_all, offsets = [{row}, %c0], sizes = {shape} : {whole}\n"
    )
    return text, f"%{name} : !pto.partition_tensor_view<{rows}x{cols}x{element}>"


def load(name, pointer, tile, type, rows, cols, element="f32", **where):
    text, operand = view(name, pointer, rows, cols, element, **where)
    return f"{text}  pto.tload ins({operand}) outs({tile} : {type})\n"


def store(name, pointer, tile, type, rows, cols, element="f32", attrs="", row="%c0", **where):
    """The view reaches down to the last row that is stored."""
    end = "" if row == "%c0" else f"  %{name}_end = arith.addi {row}, %{name}_rows : index\n"
    text, operand = view(name, pointer, rows, cols, element, row, height=end and f"%{name}_end", **where)
    text = text.replace(f"  %{name}_all =", f"{end}  %{name}_all =")
    return f"{text}  pto.tstore ins({tile} : {type}) outs({operand}) {attrs}\n"


def cube_tile(space, rows, cols, element, extra=""):
    layout = {
        "mat": "blayout=col_major, slayout=row_major",
        "left": "slayout=row_major",
        "right": "slayout=col_major",
        "acc": "blayout=col_major, slayout=row_major, fractal=1024",
    }[space]
    return f"!pto.tile_buf<{space}, {rows}x{cols}x{element}, {extra}{layout}>"


def report_of(program, *args, **options):
    """The report of a run, whatever its verdict."""
    try:
        return program.run(*args, **options)
    except ptolab.KernelError as error:
        return error.report


def outcome(text, *args, arch="a3", check=False, **options):
    return report_of(ptolab.load(text, arch=arch), *args, check=check, **options)


def truncated(a, b):
    """The quotient as C gives it."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def kinds(report):
    return [finding.kind for finding in report.findings]


def lines_of(finding):
    return [location.text.strip() for location in finding.locations]
