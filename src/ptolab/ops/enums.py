"""The dialect's enumerations: how each is spelled, and its cases."""

from __future__ import annotations

from typing import NamedTuple

from ptolab import ir


class Enumeration(NamedTuple):
    template: str
    cases: tuple[str, ...]

    def __call__(self, case: str) -> ir.Enum:
        return ir.Enum(case, self.template.format(case))


def _dotted(**cases: str) -> dict[str, Enumeration]:
    return {name: Enumeration(f"#pto.{name}<{{}}>", tuple(words.split())) for name, words in cases.items()}


def _spaced(**cases: str) -> dict[str, Enumeration]:
    return {name: Enumeration(f"#pto<{name} {{}}>", tuple(words.split())) for name, words in cases.items()}


_PRECISIONS = ("exp", "log", "recip", "rem", "rsqrt", "sqrt", "fmod", "pow")

ENUMS = _dotted(
    acc_to_vec_mode="single_mode_vec0 single_mode_vec1 dual_mode_split_m dual_mode_split_n",
    address_space="gm mat left right acc vec bias scaling",
    event=" ".join(f"EVENT_ID{index}" for index in range(8)),
    fence_scope="local_memory gm all",
    kernel_kind="cube vector",
    layout="nd dn nz mx_a_zz mx_b_nn",
    mask_pattern="P0101 P1010 P0001 P0010 P0100 P1000 P1111",
    pipe="PIPE_S PIPE_V PIPE_M PIPE_MTE1 PIPE_MTE2 PIPE_MTE3 PIPE_ALL PIPE_MTE4 PIPE_MTE5 PIPE_V2 PIPE_FIX"
    " VIRTUAL_PIPE_MTE2_L1A VIRTUAL_PIPE_MTE2_L1B PIPE_NUM PIPE_UNASSIGNED",
    sync_all_mode="hard soft",
    sync_core_type="aiv_only aic_only mix",
    sync_op_type="TLOAD TSTORE_ACC TSTORE_VEC TMOV_M2L TMOV_M2S TMOV_M2B TMOV_M2V TMOV_V2M TMATMUL TVEC TVECWAIT_EVENT",
    tinsert_mode="split2 split4",
) | _spaced(
    acc_phase="unspecified partial final",
    atomic_type="atomic_none atomic_add",
    cmp="eq ne lt le gt ge",
    coalesce="row elem",
    div_precision="default high_precision intrinsic diff_compensation precision_0ulp_ftz_false"
    " precision_0ulp_ftz_true precision_1ulp_ftz_false precision_1ulp_ftz_true",
    gather_oob="undefined clamp wrap zero",
    mx_group_axis="axis0 axis1",
    notify_op="atomic_add set",
    print_format="width8_precision4 width8_precision2 width10_precision6",
    quant_scale_alg="ocp nv",
    quant_type="INT8_SYM INT8_ASYM MXFP8 MXFP4_E2M1",
    reduce_op="sum max min",
    relu_pre_mode="no_relu normal_relu scalar_relu vector_relu pwl",
    round_mode="NONE RINT ROUND FLOOR CEIL TRUNC ODD CAST_RINT",
    saturation_mode="ON OFF",
    scatter_atomic_op="none add max min",
    scatter_conflict="default last",
    scatter_oob="undefined skip clamp wrap",
    st_phase="unspecified partial final",
    vec_store_mode="nd nz",
    wait_cmp="eq ne gt ge lt le",
    **{f"{name}_precision": "default high_precision" for name in _PRECISIONS},
)
