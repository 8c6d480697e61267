"""The kernel language: `from ptolab import pto`.

Where PTOAS's Python DSL, PTODSL, has a tile-level name, this module has the same one, with the same arguments.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ptolab.dsl import comm, pipe, tile
from ptolab.dsl.access import load, store
from ptolab.dsl.aggregates import LocalArray, declare_struct, struct_get, struct_set, struct_type
from ptolab.dsl.allocation import Tiles, alloc_tile, alloc_tiles
from ptolab.dsl.choices import (
    BLayout,
    CmpMode,
    MemorySpace,
    Precision,
    RoundMode,
    SatMode,
    SLayout,
    SyncAllMode,
    SyncCoreType,
)
from ptolab.dsl.control import else_, for_, if_, range, section, static_range
from ptolab.dsl.expected import expect
from ptolab.dsl.functions import (
    abs,
    add,
    bitcast,
    bytewidth,
    ceildiv,
    const,
    div,
    exp,
    floordiv,
    get_block_idx,
    get_block_num,
    get_subblock_idx,
    get_subblock_num,
    log,
    max,
    maximum,
    min,
    minimum,
    mul,
    neg,
    rem,
    select,
    shl,
    shr,
    sqrt,
    sub,
)
from ptolab.dsl.kernel import Kernel, func, jit, merge_jit_modules
from ptolab.dsl.parameters import const_expr
from ptolab.dsl.peers import CommContext
from ptolab.dsl.pipe import import_reserved_buffer, reserve_buffer
from ptolab.dsl.pointers import Pointer, addptr, castptr, ptr
from ptolab.dsl.printing import assert_, print, trap
from ptolab.dsl.scalars import (
    Scalar,
    bf16,
    cast,
    f4e1m2x2,
    f4e2m1x2,
    f8e4m3,
    f8e5m2,
    f8e8m0,
    f16,
    f32,
    hif8,
    i1,
    i8,
    i16,
    i32,
    i64,
    index,
    si8,
    si16,
    si32,
    si64,
    ui8,
    ui16,
    ui32,
    ui64,
)
from ptolab.dsl.scalars import compare as cmp
from ptolab.dsl.sync import (
    RETIRED,
    dsb,
    fence,
    flush_cache,
    get_buf,
    pipe_barrier,
    rls_buf,
    set_cross_block,
    set_ffts,
    set_flag,
    set_intra_block,
    sync_set,
    sync_wait,
    syncall,
    wait_cross_block,
    wait_flag,
    wait_intra_block,
)
from ptolab.dsl.table import missing, tile_ops
from ptolab.dsl.tensors import Tensor, make_tensor_view, partition_view
from ptolab.dsl.tile_types import tile_type
from ptolab.dsl.tiles import Tile
from ptolab.target import Pipe

__all__ = [
    "BLayout", "CmpMode", "CommContext", "DivPrecision", "ExpPrecision", "Kernel", "LocalArray", "LogPrecision",
    "MemorySpace", "PartitionTensorView", "Pipe", "Pointer", "Precision", "RecipPrecision", "RemPrecision",
    "RoundMode", "RsqrtPrecision", "SLayout", "SatMode", "Scalar", "SqrtPrecision", "SyncAllMode", "SyncCoreType",
    "Tensor", "TensorView", "Tile", "Tiles", "abs", "add", "addptr", "alloc_tile", "alloc_tiles", "assert_", "bf16",
    "bitcast", "bytewidth", "cast", "castptr", "ceildiv", "cmp", "comm", "const", "const_expr", "declare_struct",
    "div", "dsb", "else_", "exp", "expect", "f4e1m2x2", "f4e2m1x2", "f8e4m3", "f8e5m2", "f8e8m0", "f16", "f32",
    "fence", "float16", "float32", "floordiv", "flush_cache", "for_", "func", "get_block_idx", "get_block_num",
    "get_buf", "get_subblock_idx", "get_subblock_num", "gm_ptr", "hif8", "i1", "i8", "i16", "i32", "i64", "if_",
    "import_reserved_buffer", "index", "int1", "int8", "int16", "int32", "int64", "jit", "load", "log",
    "make_tensor_view", "max", "maximum", "merge_jit_modules", "min", "minimum", "mul", "neg", "partition_view",
    "pipe", "pipe_barrier", "print", "ptr", "range", "rem", "reserve_buffer", "rls_buf", "section", "select",
    "set_cross_block", "set_ffts", "set_flag", "set_intra_block", "shl", "shr", "si8", "si16", "si32", "si64", "sqrt",
    "static_range", "store", "struct_get", "struct_set", "struct_type", "sub", "sync_set", "sync_wait", "syncall",
    "tile", "tile_type", "tload", "trap", "tstore", "ui8", "ui16", "ui32", "ui64", "wait_cross_block", "wait_flag",
    "wait_intra_block",
]  # fmt: skip

# PTODSL's other spellings.
float16, float32, int1, int8, int16, int32, int64 = f16, f32, i1, i8, i16, i32, i64
TensorView = PartitionTensorView = Tensor
DivPrecision = ExpPrecision = LogPrecision = RecipPrecision = RemPrecision = RsqrtPrecision = SqrtPrecision = Precision
gm_ptr = ptr
tload, tstore = tile.load, tile.store

if TYPE_CHECKING:
    tprint = tile.print
else:

    def __getattr__(name: str) -> object:
        """A tile op may also be called by its name in the IR: `pto.tadd` is `pto.tile.add`."""
        if name in RETIRED:
            raise AttributeError(f"pto.{name} is retired; write pto.{RETIRED[name]}(pipe, event_id)")
        functions = {op.name.removeprefix("pto.").replace(".", "_"): short for short, op in tile_ops().items()}
        if name not in functions:
            raise missing("pto", name, [*__all__, *functions])
        return globals().setdefault(name, getattr(tile, functions[name]))
