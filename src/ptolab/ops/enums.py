"""The dialect's enumerations: how each is spelled, and its cases."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from ptolab import ir
from ptolab.ir.types import CONV_LAYOUTS


class Enumeration(NamedTuple):
    template: str
    cases: tuple[str, ...]
    cpp: Mapping[str, str]  # each case in pto-isa; one that is missing has no C++ form

    def __call__(self, case: str) -> ir.Enum:
        return ir.Enum(case, self.template.format(case))


def _cpp(scope: str, cases: list[str], names: str) -> dict[str, str]:
    """Left out, the C++ names are the cases in CamelCase."""
    spelled = names.split() or [case.title().replace("_", "") for case in cases]
    return {case: scope + name for case, name in zip(cases, spelled, strict=False)}


def _enum(template: str, name: str, cases: str, scope: str = "", names: str = "") -> dict[str, Enumeration]:
    words = cases.split()
    return {name: Enumeration(template.format(name), tuple(words), _cpp(scope, words, names))}


_dotted = partial(_enum, "#pto.{}<{{}}>")
_spaced = partial(_enum, "#pto<{} {{}}>")

_EVENTS = " ".join(f"EVENT_ID{index}" for index in range(8))
_MASKS = "P0101 P1010 P0001 P0010 P0100 P1000 P1111"
_PIPES = (
    "PIPE_S PIPE_V PIPE_M PIPE_MTE1 PIPE_MTE2 PIPE_MTE3 PIPE_ALL PIPE_MTE4 PIPE_MTE5 PIPE_V2 PIPE_FIX"
    " VIRTUAL_PIPE_MTE2_L1A VIRTUAL_PIPE_MTE2_L1B PIPE_NUM PIPE_UNASSIGNED"
)
_OP_TYPES = "TLOAD TSTORE_ACC TSTORE_VEC TMOV_M2L TMOV_M2S TMOV_M2B TMOV_M2V TMOV_V2M TMATMUL TVEC TVECWAIT_EVENT"
_CACHED = "normal_first_victim normal_last_victim normal_persistent"
_QUANT_TYPES = "INT8_SYM INT8_ASYM MXFP8 MXFP4_E2M1"
_DIVISIONS = (
    "default high_precision intrinsic diff_compensation precision_0ulp_ftz_false precision_0ulp_ftz_true"
    " precision_1ulp_ftz_false precision_1ulp_ftz_true"
)

_ALL = (
    _dotted(
        "acc_to_vec_mode",
        "single_mode_vec0 single_mode_vec1 dual_mode_split_m dual_mode_split_n",
        "pto::AccToVecMode::",
    ),
    _dotted("address_space", "gm mat left right acc vec bias scaling", "TileType::"),
    _dotted(
        "async_submit_mode",
        "immediate defer defer_and_submit",
        "pto::comm::AsyncSubmitMode::",
        "IMMEDIATE DEFER DEFER_AND_SUBMIT",
    ),
    _dotted("conv_layout", " ".join(CONV_LAYOUTS), "pto::Layout::", " ".join(CONV_LAYOUTS).upper()),
    _dotted("event", _EVENTS, "", _EVENTS),
    _dotted("fence_scope", "local_memory gm all"),
    _dotted(
        "fmatrix_mode",
        "a_auto b_auto a_manual b_manual",
        "pto::SetFmatrixMode::FMATRIX_",
        "A_AUTO B_AUTO A_MANUAL B_MANUAL",
    ),
    _dotted("kernel_kind", "cube vector"),
    _dotted("layout", "nd dn nz mx_a_zz mx_b_nn", "pto::Layout::", "ND DN NZ MX_A_ZZ MX_B_NN"),
    _dotted("load_cache_policy", "default l2_bypass"),
    _dotted("load_l2_hint", f"{_CACHED} not_alloc_keep not_alloc_clean not_alloc_drop", "pto::TLoadL2Hint::"),
    _dotted("mask_pattern", _MASKS, "MaskPattern::", _MASKS),
    _dotted("pipe", _PIPES, "", _PIPES),
    _dotted("store_l2_hint", f"{_CACHED} not_alloc_clean", "pto::TStoreL2Hint::"),
    _dotted("sync_all_mode", "hard soft", "SyncAllMode::"),
    _dotted("sync_core_type", "aiv_only aic_only mix", "SyncCoreType::", "AIVOnly AICOnly Mix"),
    _dotted("sync_op_type", _OP_TYPES),
    _dotted("tinsert_mode", "split2 split4", "pto::TInsertMode::", "SPLIT2 SPLIT4"),
    _dotted("urma_cqe_policy", "no_cqe one_cqe final", "pto::comm::urma::UrmaCqePolicy::"),
    _spaced("acc_phase", "unspecified partial final", "pto::AccPhase::"),
    _spaced("atomic_type", "atomic_none atomic_add", "AtomicType::"),
    _spaced("cmp", "eq ne lt le gt ge", "CmpMode::", "EQ NE LT LE GT GE"),
    _spaced("coalesce", "row elem", "pto::Coalesce::"),
    _spaced(
        "div_precision",
        _DIVISIONS,
        "pto::DivAlgorithm::",
        "DEFAULT HIGH_PRECISION DEFAULT HIGH_PRECISION HIGH_PRECISION HIGH_PRECISION HIGH_PRECISION HIGH_PRECISION",
    ),
    _spaced("gather_oob", "undefined clamp wrap zero", "pto::GatherOOB::"),
    _spaced("mx_group_axis", "axis0 axis1", "", "0 1"),
    _spaced("notify_op", "atomic_add set", "pto::comm::NotifyOp::"),
    _spaced(
        "print_format",
        "width8_precision4 width8_precision2 width10_precision6",
        "pto::PrintFormat::",
        "Width8_Precision4 Width8_Precision2 Width10_Precision6",
    ),
    _spaced("quant_scale_alg", "ocp nv", "pto::QuantScaleAlg::", "OCP NV"),
    _spaced("quant_type", _QUANT_TYPES, "pto::QuantType::", _QUANT_TYPES),
    _spaced("reduce_op", "sum max min", "pto::comm::ReduceOp::"),
    _spaced("relu_pre_mode", "no_relu normal_relu scalar_relu vector_relu pwl", "ReluPreMode::"),
    _spaced(
        "round_mode",
        "NONE RINT ROUND FLOOR CEIL TRUNC ODD CAST_RINT",
        "RoundMode::CAST_",
        "NONE RINT ROUND FLOOR CEIL TRUNC ODD RINT",
    ),
    _spaced("saturation_mode", "ON OFF", "SaturationMode::", "ON OFF"),
    _spaced("scatter_atomic_op", "none add max min", "pto::ScatterAtomicOp::"),
    _spaced("scatter_conflict", "default last", "pto::ScatterConflict::"),
    _spaced("scatter_oob", "undefined skip clamp wrap", "pto::ScatterOOB::"),
    _spaced("st_phase", "unspecified partial final", "STPhase::"),
    _spaced("tf32_mode", "round_even round_away"),
    _spaced("vec_store_mode", "nd nz", "pto::VecStoreMode::", "ND NZ"),
    _spaced("wait_cmp", "eq ne gt ge lt le", "pto::comm::WaitCmp::", "EQ NE GT GE LT LE"),
    *(
        _spaced(
            f"{name}_precision", "default high_precision", f"pto::{name.title()}Algorithm::", "DEFAULT HIGH_PRECISION"
        )
        for name in ("exp", "log", "recip", "rem", "rsqrt", "sqrt", "fmod", "pow")
    ),
)
ENUMS = {name: enumeration for entry in _ALL for name, enumeration in entry.items()}

# What pto-isa calls each type of element.
CPP_ELEMENTS = {
    **{f"i{bits}": f"int{bits}_t" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}_t" for bits in (8, 16, 32, 64)},
    "f32": "float",
    "f16": "half",
    "bf16": "bfloat16_t",
    "f8E4M3FN": "float8_e4m3_t",
    "f8E5M2": "float8_e5m2_t",
    "f8E8M0": "float8_e8m0_t",
    "hif8": "hifloat8_t",
    "f4E2M1x2": "float4_e2m1x2_t",
    "f4E1M2x2": "float4_e1m2x2_t",
}
