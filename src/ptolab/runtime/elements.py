"""The element types of a program's tensors, under the names that each tool has for them."""

from __future__ import annotations

from typing import NamedTuple

from ptolab.ir.types import Scalar


class ElementNames(NamedTuple):
    simpler: str
    pypto: str
    torch: str
    element: Scalar


# In the order of the numbers of simpler's `DataType`.
ELEMENTS = tuple(
    ElementNames(simpler, pypto, torch, Scalar(ir))
    for simpler, pypto, torch, ir in (
        ("FLOAT32", "fp32", "float32", "f32"),
        ("FLOAT16", "fp16", "float16", "f16"),
        ("INT32", "int32", "int32", "i32"),
        ("INT16", "int16", "int16", "i16"),
        ("INT8", "int8", "int8", "i8"),
        ("UINT8", "uint8", "uint8", "ui8"),
        ("BFLOAT16", "bfloat16", "bfloat16", "bf16"),
        ("INT64", "int64", "int64", "i64"),
        ("UINT64", "uint64", "uint64", "ui64"),
        ("UINT16", "uint16", "uint16", "ui16"),
        ("UINT32", "uint32", "uint32", "ui32"),
        ("BOOL", "bool", "bool", "i1"),
        ("FP8E4M3FN", "fp8e4m3fn", "float8_e4m3fn", "f8E4M3FN"),
        ("FP8E8M0", "fp8e8m0", "float8_e8m0fnu", "f8E8M0"),
        ("FP4E2M1", "fp4", "float4_e2m1fn_x2", "f4E2M1x2"),
        ("FP4E2M1", "fp4e2m1x2", "float4_e2m1fn_x2", "f4E2M1x2"),  # another name of PyPTO's for the same type
        ("FP8E5M2", "fp8e5m2", "float8_e5m2", "f8E5M2"),
    )
)
DATA_TYPES = {names.simpler: names.element for names in ELEMENTS}
ELEMENTS_BY_NAME = {name: names.element for names in ELEMENTS for name in (names.torch, names.element.name)}
