"""Short ways to compile a few lines of IR."""

import re

from ptolab.diagnostics import Source
from ptolab.driver.compile import CompileSettings, compile_source

TYPES = """\
!t = !pto.tile_buf<vec, 16x64xf32>
!m = !pto.tile_buf<mat, 16x64xf32, blayout=col_major, slayout=row_major>
!v = !pto.partition_tensor_view<16x64xf32>
"""
PARAMETERS = "%ffts: !pto.ptr<i64>, %words: !pto.ptr<i32>, %gm: !v, %index: index, %id: i32"


def kernel(body, kind=None, parameters=PARAMETERS):
    marks = f"attributes {{pto.kernel_kind = #pto.kernel_kind<{kind}>}}" if kind else ""
    return f"{TYPES}func.func @k({parameters}) {marks} {{\n{body}\nreturn\n}}\n"


def compiled(text, arch="a3", *, level=2, insert_sync=False, emit="cpp", builtin_intrinsics=False):
    return compile_source(Source("k.pto", text), arch, CompileSettings(level, insert_sync, emit, builtin_intrinsics))


def statements(cpp, pattern):
    return [line.strip() for line in cpp.splitlines() if re.search(pattern, line)]
