"""The enumerations of pto-isa and of the device's compiler, and the case of the IR that each value stands for."""

from __future__ import annotations

from typing import NamedTuple

from ptolab.ops.enums import CPP_ELEMENTS, ENUMS
from ptolab.ops.fifo import CONVERSIONS


class CppEnum(NamedTuple):
    name: str
    values: dict[str, int]
    namespace: str
    is_scoped: bool

    def case(self, value: int) -> str | None:
        return next((name for name, known in self.values.items() if known == value), None)

    def declaration(self) -> str:
        cases = ", ".join(f"{name} = {value}" for name, value in self.values.items())
        base = "uint64_t" if max(self.values.values()) >> 31 else "int"
        text = f"enum {'class ' if self.is_scoped else ''}{self.name} : {base} {{ {cases} }};"
        return f"namespace {self.namespace} {{ {text} }}" if self.namespace else text


def _enum(name: str, cases: str, namespace: str = "pto", is_scoped: bool = True) -> CppEnum:
    """As in C++, a case with no `=` has the value after that of the case before it."""
    values, value = {}, -1
    for case, _, written in (word.partition("=") for word in cases.split()):
        value = int(written, 0) if written else value + 1
        values[case] = value
    return CppEnum(name, values, namespace, is_scoped)


_ALGORITHMS = ("Div", "Exp", "Fmod", "FmodS", "Log", "Pow", "Recip", "Rem", "RemS", "Rsqrt", "Sqrt")
_LAYOUTS = (
    "ND DN NZ SCALE MX_A_ND MX_A_DN MX_A_ZZ MX_B_ND MX_B_DN MX_B_NN HIF4_A_ZZ HIF4_B_NN NC1HWC0 GNC1HWC0 NCHW GNCHW "
    "NHWC NDC1HWC0 NCDHW FRACTAL_Z FRACTAL_Z_S16S8 FRACTAL_Z_3D MAX"
)

# The values are those of pto-isa's `common/type.hpp`, `common/fifo.hpp` and `comm/comm_types.hpp`.
_ALL = (
    _enum("pipe_t", " ".join(ENUMS["pipe"].cases), "", is_scoped=False),
    _enum("event_t", " ".join(ENUMS["event"].cases), "", is_scoped=False),
    _enum("cache_line_t", "SINGLE_CACHE_LINE ENTIRE_DATA_CACHE", "", is_scoped=False),
    _enum("dcci_dst_t", "CACHELINE_ALL CACHELINE_UB CACHELINE_OUT CACHELINE_ATOMIC", "", is_scoped=False),
    _enum("mem_dsb_t", "DSB_ALL DSB_DDR DSB_UB DSB_SEQ", "", is_scoped=False),
    _enum("QuantMode_t", " ".join(conversion.cpp for conversion in CONVERSIONS.values()), "", is_scoped=False),
    _enum("TileType", "Vec Mat Left Right Acc Bias Scaling ScaleLeft ScaleRight Ctrl"),
    _enum("BLayout", "RowMajor ColMajor"),
    _enum("SLayout", "NoneBox RowMajor ColMajor"),
    _enum("PadValue", "Null Zero Max Min CustomBase=0x100000000"),
    _enum("CompactMode", "Null Normal RowPlusOne RowAlignedPadding"),
    _enum("Layout", _LAYOUTS),
    _enum("AccPhase", "Unspecified Unknown=0 Partial=2 Final"),
    _enum("STPhase", "Unspecified Partial=2 Final"),
    _enum("AccToVecMode", "SingleModeVec0 SingleModeVec1 DualModeSplitM DualModeSplitN"),
    _enum("AtomicType", "AtomicNone AtomicAdd"),
    _enum("CmpMode", "EQ NE LT LE GT GE"),
    _enum("Coalesce", "Row Elem"),
    _enum("GatherAxis", "GATHER_ROW GATHER_COL"),
    _enum("GatherExec", "Scalar Simt"),
    _enum("GatherOOB", "Undefined Clamp Wrap Zero"),
    _enum("HistByte", "BYTE_0 BYTE_1 BYTE_2 BYTE_3"),
    _enum("MaskPattern", "P0101=1 P1010 P0001 P0010 P0100 P1000 P1111"),
    _enum("MxQuantAlg", "OcpMxFp8E4M3 NvMxFp8E4M3 OcpMxFp4E2M1 NvMxFp4E2M1 Hif4"),
    _enum("PrintFormat", "Width8_Precision4 Width8_Precision2 Width10_Precision6"),
    _enum("QuantScaleAlg", "OCP NV"),
    _enum("QuantType", "MXFP8 MXFP4_E2M1 INT8_SYM INT8_ASYM"),
    _enum("ReluPreMode", "NoRelu NormalRelu"),
    _enum("RoundMode", "CAST_NONE CAST_RINT CAST_ROUND CAST_FLOOR CAST_CEIL CAST_TRUNC CAST_ODD"),
    _enum("SaturationMode", "ON OFF"),
    _enum("ScatterAtomicOp", "None Add Max Min"),
    _enum("ScatterAxis", "SCATTER_ROW SCATTER_COL"),
    _enum("ScatterConflict", "Last Default"),
    _enum("ScatterOOB", "Undefined Skip Clamp Wrap"),
    _enum("SetFmatrixMode", "FMATRIX_A_AUTO FMATRIX_B_AUTO FMATRIX_A_MANUAL FMATRIX_B_MANUAL"),
    _enum("SyncAllMode", "Hard Soft"),
    _enum("SyncCoreType", "AIVOnly AICOnly Mix"),
    _enum("TFillPadMode", "Normal InPlace Expand"),
    _enum("TInsertMode", "SPLIT2=2 SPLIT4"),
    _enum("VecStoreMode", "ND NZ"),
    *(_enum(f"{name}Algorithm", "DEFAULT HIGH_PRECISION") for name in _ALGORITHMS),
    _enum("LayoutMode_t", "NZ2NZ NZ2ND NZ2DN"),
    _enum("ClipReluMode_t", "NOCLIP_RELU CLIP_RELU", is_scoped=False),
    _enum(
        "TileSplitAxis",
        "TILE_NO_SPLIT TILE_UP_DOWN TILE_LEFT_RIGHT TILE_UP_DOWN_ODD TILE_LEFT_RIGHT_ODD",
        is_scoped=False,
    ),
    _enum(
        "Direction",
        "UNDEFINED DIR_C2V DIR_V2C DIR_BOTH DIR_V2C_CTRL DIR_C2V_GM DIR_V2C_GM DIR_BOTH_GM",
        is_scoped=False,
    ),
    _enum("NotifyOp", "AtomicAdd Set", "pto::comm"),
    _enum("WaitCmp", "EQ NE GT GE LT LE", "pto::comm"),
    _enum("ReduceOp", "Sum Max Min", "pto::comm"),
    _enum("DmaEngine", "SDMA URMA RDMA", "pto::comm"),
    _enum("CollEngine", "AIV CCU", "pto::comm"),
)
CPP_ENUMS = {enum.name: enum for enum in _ALL}

# The element types, by their names in C++.
ELEMENTS = {
    **{cpp: name for name, cpp in CPP_ELEMENTS.items()},
    "char": "i8",
    "bool": "ui8",
    "long long": "i64",
    "unsigned long long": "ui64",
}


def ir_case(enumeration: str, cpp_type: str, cpp_case: str) -> str | None:
    """The case of one of the dialect's enumerations that C++ spells this way."""
    spellings = ENUMS[enumeration].cpp.items()
    return next((case for case, text in spellings if f"::{text}".endswith(f"::{cpp_type}::{cpp_case}")), None)
