# Generated from the op table by `python -m ptolab.dsl.stubs`.
# fmt: off
# ruff: noqa

from collections.abc import Sequence

from ptolab.dsl.choices import Choice
from ptolab.dsl.pointers import Pointer
from ptolab.dsl.scalars import DType, Number, Scalar
from ptolab.dsl.tensors import Tensor, load_tile, store_tile
from ptolab.dsl.tiles import Tile
from ptolab.dsl.trace import Handle, Traced

load = load_tile
store = store_tile

def reshape(src: Tile, *, shape: Sequence[int], dtype: DType | None = None, blayout: str | None = None) -> Tile:
    """`pto.treshape`: the same bytes with another shape."""

def abs(src: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tabs`: reads src; writes dst.

    Left out, dst is allocated.
    """

def add(src0: Tile, src1: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tadd`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    """

def addc(src0: Tile, src1: Tile, src2: Tile, dst: Tile | None = None) -> Tile:
    """`pto.taddc`: reads src0, src1, src2; writes dst.

    Left out, dst is allocated.
    """

def addrelu(src0: Tile, src1: Tile, dst: Tile | None = None) -> Tile:
    """`pto.taddrelu`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    """

def adds(src: Tile, scalar: Number, dst: Tile | None = None) -> Tile:
    """`pto.tadds`: reads src; writes dst.

    Left out, dst is allocated.
    """

def addsc(src0: Tile, scalar: Number, src1: Tile, dst: Tile | None = None) -> Tile:
    """`pto.taddsc`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    """

def axpy(src: Tile, scalar: Number, dst: Tile) -> Tile:
    """`pto.taxpy`: reads src; updates dst."""

def bit_and(src0: Tile, src1: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tand`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    """

def bit_ands(src: Tile, scalar: Number, dst: Tile | None = None) -> Tile:
    """`pto.tands`: reads src; writes dst.

    Left out, dst is allocated.
    """

def bit_not(src: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tnot`: reads src; writes dst.

    Left out, dst is allocated.
    """

def bit_or(src0: Tile, src1: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tor`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    """

def bit_ors(src: Tile, scalar: Number, dst: Tile | None = None) -> Tile:
    """`pto.tors`: reads src; writes dst.

    Left out, dst is allocated.
    """

def bit_shl(src0: Tile, src1: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tshl`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    """

def bit_shls(src: Tile, scalar: Number, dst: Tile | None = None) -> Tile:
    """`pto.tshls`: reads src; writes dst.

    Left out, dst is allocated.
    """

def bit_shr(src0: Tile, src1: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tshr`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    """

def bit_shrs(src: Tile, scalar: Number, dst: Tile | None = None) -> Tile:
    """`pto.tshrs`: reads src; writes dst.

    Left out, dst is allocated.
    """

def bit_xor(src0: Tile, src1: Tile, tmp: Tile | None = None, dst: Tile | None = None) -> Tile:
    """`pto.txor`: reads src0, src1; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    """

def bit_xors(src: Tile, scalar: Number, tmp: Tile | None = None, dst: Tile | None = None) -> Tile:
    """`pto.txors`: reads src; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    """

def ci(start: Number, dst: Tile, *, tmp: Tile | None = None, descending: bool | None = None) -> Tile:
    """`pto.tci`: writes dst; may overwrite tmp."""

def cmp(src0: Tile, src1: Tile, dst: Tile, *, cmp_mode: str | Choice | None = None) -> Tile:
    """`pto.tcmp`: reads src0, src1; writes dst.

    cmp_mode: eq, ne, lt, le, gt, ge
    """

def cmps(src: Tile, scalar: Tile | Number, dst: Tile, *, cmp_mode: str | Choice | None = None) -> Tile:
    """`pto.tcmps`: reads src, scalar; writes dst.

    cmp_mode: eq, ne, lt, le, gt, ge
    """

def colargmax(src: Tile, dst_idx: Tile, dst_val: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.tcolargmax`: reads src; writes dst_idx, dst_val; may overwrite tmp."""

def colargmin(src: Tile, dst_idx: Tile, dst_val: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.tcolargmin`: reads src; writes dst_idx, dst_val; may overwrite tmp."""

def colexpand(src: Tile, dst: Tile) -> Tile:
    """`pto.tcolexpand`: reads src; writes dst."""

def colexpandadd(src0: Tile, src1: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tcolexpandadd`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    """

def colexpanddiv(src0: Tile, src1: Tile, dst: Tile | None = None, *, precision: str | Choice | None = None) -> Tile:
    """`pto.tcolexpanddiv`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    precision: default, high_precision, intrinsic, diff_compensation, precision_0ulp_ftz_false,
    precision_0ulp_ftz_true, precision_1ulp_ftz_false, precision_1ulp_ftz_true
    """

def colexpandexpdif(src0: Tile, src1: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tcolexpandexpdif`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    """

def colexpandmax(src0: Tile, src1: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tcolexpandmax`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    """

def colexpandmin(src0: Tile, src1: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tcolexpandmin`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    """

def colexpandmul(src0: Tile, src1: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tcolexpandmul`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    """

def colexpandsub(src0: Tile, src1: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tcolexpandsub`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    """

def colmax(src: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tcolmax`: reads src; writes dst.

    Left out, dst is allocated.
    """

def colmin(src: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tcolmin`: reads src; writes dst.

    Left out, dst is allocated.
    """

def colprod(src: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tcolprod`: reads src; writes dst.

    Left out, dst is allocated.
    """

def colsum(src: Tile, dst: Tile | None = None, *, tmp: Tile | None = None, is_binary: bool | None = None) -> Tile:
    """`pto.tcolsum`: reads src; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    """

def concat(src0: Tile, src1: Tile, dst: Tile) -> Tile:
    """`pto.tconcat`: reads src0, src1; writes dst."""

def concatidx(src0: Tile, src1: Tile, src0_idx: Tile, src1_idx: Tile, dst: Tile) -> Tile:
    """`pto.tconcatidx`: reads src0, src1, src0_idx, src1_idx; writes dst."""

def cvt(src: Tile, dst: Tile, *, tmp: Tile | None = None, rmode: str | Choice | None = None, sat_mode: str | Choice | None = None) -> Tile:
    """`pto.tcvt`: reads src; writes dst; may overwrite tmp.

    rmode: NONE, RINT, ROUND, FLOOR, CEIL, TRUNC, ODD, CAST_RINT
    sat_mode: ON, OFF
    """

def deinterleave(src: Tile, dst0: Tile, dst1: Tile, *, src1: Tile | None = None) -> Tile:
    """`pto.tdeinterleave`: reads src, src1; writes dst0, dst1."""

def dequant(src: Tile, scale: Tile, offset: Tile, dst: Tile) -> Tile:
    """`pto.tdequant`: reads src, scale, offset; writes dst."""

def div(src0: Tile, src1: Tile, dst: Tile | None = None, *, precision: str | Choice | None = None) -> Tile:
    """`pto.tdiv`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    precision: default, high_precision, intrinsic, diff_compensation, precision_0ulp_ftz_false,
    precision_0ulp_ftz_true, precision_1ulp_ftz_false, precision_1ulp_ftz_true
    """

def divs(src: Tile | Number, scalar: Tile | Number, dst: Tile | None = None, *, precision: str | Choice | None = None) -> Tile:
    """`pto.tdivs`: reads src, scalar; writes dst.

    Left out, dst is allocated.
    precision: default, high_precision, intrinsic, diff_compensation, precision_0ulp_ftz_false,
    precision_0ulp_ftz_true, precision_1ulp_ftz_false, precision_1ulp_ftz_true
    """

def exp(src: Tile, dst: Tile | None = None, *, precision: str | Choice | None = None) -> Tile:
    """`pto.texp`: reads src; writes dst.

    Left out, dst is allocated.
    precision: default, high_precision
    """

def expands(scalar: Number, dst: Tile) -> Tile:
    """`pto.texpands`: writes dst."""

def extract(src: Tile, dst: Tile, index_row: Number, index_col: Number, *, fp: Tile | None = None, pre_quant: Number | None = None, mode: str | Choice | None = None, relu_pre_mode: str | Choice | None = None) -> Tile:
    """`pto.textract`: reads src, fp; writes dst.

    mode: single_mode_vec0, single_mode_vec1, dual_mode_split_m, dual_mode_split_n
    relu_pre_mode: no_relu, normal_relu, scalar_relu, vector_relu, pwl
    """

def fillpad(src: Tile, dst: Tile, *, pad_value: str | None = None) -> Tile:
    """`pto.tfillpad`: reads src; writes dst."""

def fillpad_expand(src: Tile, dst: Tile, *, pad_value: str | None = None) -> Tile:
    """`pto.tfillpad_expand`: reads src; writes dst."""

def fillpad_inplace(src: Tile, dst: Tile, *, pad_value: str | None = None) -> Tile:
    """`pto.tfillpad_inplace`: reads src; writes dst."""

def fmod(src0: Tile, src1: Tile, dst: Tile | None = None, *, precision: str | Choice | None = None) -> Tile:
    """`pto.tfmod`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    precision: default, high_precision
    """

def fmods(src: Tile, scalar: Number, dst: Tile | None = None) -> Tile:
    """`pto.tfmods`: reads src; writes dst.

    Left out, dst is allocated.
    """

def gather(src: Tile, dst: Tile, *, cdst: Tile | None = None, indices: Tile | None = None, tmp: Tile | None = None, k_value: Number | None = None, mask_pattern: str | Choice | None = None, axis: str | None = None, cmp_mode: str | Choice | None = None, offset: int | None = None) -> Tile:
    """`pto.tgather`: reads src, indices; writes dst, cdst; may overwrite tmp.

    mask_pattern: P0101, P1010, P0001, P0010, P0100, P1000, P1111
    cmp_mode: eq, ne, lt, le, gt, ge
    """

def gatherb(src: Tile, offsets: Tile, dst: Tile) -> Tile:
    """`pto.tgatherb`: reads src, offsets; writes dst."""

def gemv(lhs: Tile, rhs: Tile, dst: Tile | None = None, *, acc_phase: str | Choice | None = None) -> Tile:
    """`pto.tgemv`: reads lhs, rhs; writes dst.

    Left out, dst is allocated.
    acc_phase: unspecified, partial, final
    """

def gemv_acc(acc_in: Tile, lhs: Tile, rhs: Tile, dst: Tile | None = None, *, acc_phase: str | Choice | None = None) -> Tile:
    """`pto.tgemv.acc`: reads acc_in, lhs, rhs; writes dst.

    Left out, dst is acc_in.
    acc_phase: unspecified, partial, final
    """

def gemv_bias(lhs: Tile, rhs: Tile, bias: Tile, dst: Tile | None = None, *, acc_phase: str | Choice | None = None) -> Tile:
    """`pto.tgemv.bias`: reads lhs, rhs, bias; writes dst.

    Left out, dst is allocated.
    acc_phase: unspecified, partial, final
    """

def gemv_mx(lhs: Tile, lhs_scale: Tile, rhs: Tile, rhs_scale: Tile, dst: Tile | None = None, *, acc_phase: str | Choice | None = None) -> Tile:
    """`pto.tgemv.mx`: reads lhs, lhs_scale, rhs, rhs_scale; writes dst.

    Left out, dst is allocated.
    acc_phase: unspecified, partial, final
    """

def gemv_mx_acc(acc_in: Tile, lhs: Tile, lhs_scale: Tile, rhs: Tile, rhs_scale: Tile, dst: Tile | None = None, *, acc_phase: str | Choice | None = None) -> Tile:
    """`pto.tgemv.mx.acc`: reads acc_in, lhs, lhs_scale, rhs, rhs_scale; writes dst.

    Left out, dst is acc_in.
    acc_phase: unspecified, partial, final
    """

def gemv_mx_bias(lhs: Tile, lhs_scale: Tile, rhs: Tile, rhs_scale: Tile, bias: Tile, dst: Tile | None = None, *, acc_phase: str | Choice | None = None) -> Tile:
    """`pto.tgemv.mx.bias`: reads lhs, lhs_scale, rhs, rhs_scale, bias; writes dst.

    Left out, dst is allocated.
    acc_phase: unspecified, partial, final
    """

def get_prefetch_async_session(context: Traced) -> Handle:
    """`pto.get_prefetch_async_session`."""

def get_scale_addr(src: Tile, dst: Tile) -> Tile:
    """`pto.tget_scale_addr`."""

def getval(src: Tile, offset: Number) -> Scalar:
    """`pto.tgetval`: reads src."""

def histogram(src: Tile, idx: Tile, dst: Tile, *, byte: int | None = None, is_msb: bool | None = None) -> Tile:
    """`pto.thistogram`: reads src, idx; writes dst."""

def insert(src: Tile, dst: Tile, index_row: Number, index_col: Number, *, fp: Tile | None = None, pre_quant: Number | None = None, mode: str | Choice | None = None, relu_pre_mode: str | Choice | None = None, tinsert_mode: str | Choice | None = None) -> Tile:
    """`pto.tinsert`: reads src, fp; writes dst.

    mode: single_mode_vec0, single_mode_vec1, dual_mode_split_m, dual_mode_split_n
    relu_pre_mode: no_relu, normal_relu, scalar_relu, vector_relu, pwl
    tinsert_mode: split2, split4
    """

def interleave(src0: Tile, src1: Tile, dst0: Tile, dst1: Tile) -> Tile:
    """`pto.tinterleave`: reads src0, src1; writes dst0, dst1."""

def log(src: Tile, dst: Tile | None = None, *, precision: str | Choice | None = None) -> Tile:
    """`pto.tlog`: reads src; writes dst.

    Left out, dst is allocated.
    precision: default, high_precision
    """

def lrelu(src: Tile, slope: Number, dst: Tile | None = None) -> Tile:
    """`pto.tlrelu`: reads src; writes dst.

    Left out, dst is allocated.
    """

def make_prefetch_async_context(workspace: Pointer) -> Handle:
    """`pto.make_prefetch_async_context`."""

def matmul(lhs: Tile, rhs: Tile, dst: Tile | None = None, *, acc_phase: str | Choice | None = None, tf32_mode: str | Choice | None = None) -> Tile:
    """`pto.tmatmul`: reads lhs, rhs; writes dst.

    Left out, dst is allocated.
    acc_phase: unspecified, partial, final
    tf32_mode: round_even, round_away
    """

def matmul_acc(acc_in: Tile, lhs: Tile, rhs: Tile, dst: Tile | None = None, *, acc_phase: str | Choice | None = None, tf32_mode: str | Choice | None = None) -> Tile:
    """`pto.tmatmul.acc`: reads acc_in, lhs, rhs; writes dst.

    Left out, dst is acc_in.
    acc_phase: unspecified, partial, final
    tf32_mode: round_even, round_away
    """

def matmul_bias(lhs: Tile, rhs: Tile, bias: Tile, dst: Tile | None = None, *, acc_phase: str | Choice | None = None, tf32_mode: str | Choice | None = None) -> Tile:
    """`pto.tmatmul.bias`: reads lhs, rhs, bias; writes dst.

    Left out, dst is allocated.
    acc_phase: unspecified, partial, final
    tf32_mode: round_even, round_away
    """

def matmul_mx(lhs: Tile, lhs_scale: Tile, rhs: Tile, rhs_scale: Tile, dst: Tile | None = None, *, acc_phase: str | Choice | None = None) -> Tile:
    """`pto.tmatmul.mx`: reads lhs, lhs_scale, rhs, rhs_scale; writes dst.

    Left out, dst is allocated.
    acc_phase: unspecified, partial, final
    """

def matmul_mx_acc(acc_in: Tile, lhs: Tile, lhs_scale: Tile, rhs: Tile, rhs_scale: Tile, dst: Tile | None = None, *, acc_phase: str | Choice | None = None) -> Tile:
    """`pto.tmatmul.mx.acc`: reads acc_in, lhs, lhs_scale, rhs, rhs_scale; writes dst.

    Left out, dst is acc_in.
    acc_phase: unspecified, partial, final
    """

def matmul_mx_bias(lhs: Tile, lhs_scale: Tile, rhs: Tile, rhs_scale: Tile, bias: Tile, dst: Tile | None = None, *, acc_phase: str | Choice | None = None) -> Tile:
    """`pto.tmatmul.mx.bias`: reads lhs, lhs_scale, rhs, rhs_scale, bias; writes dst.

    Left out, dst is allocated.
    acc_phase: unspecified, partial, final
    """

def max(src0: Tile, src1: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tmax`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    """

def maxs(src: Tile, scalar: Number, dst: Tile | None = None) -> Tile:
    """`pto.tmaxs`: reads src; writes dst.

    Left out, dst is allocated.
    """

def mgather(mem: Tensor, idx: Tile | Tensor, dst: Tile, *, scratch: Tensor | None = None, coalesce: str | Choice | None = None, gather_oob: str | Choice | None = None) -> Tile:
    """`pto.mgather`: reads mem, idx; writes dst; may overwrite scratch.

    coalesce: row, elem
    gather_oob: undefined, clamp, wrap, zero
    """

def min(src0: Tile, src1: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tmin`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    """

def mins(src: Tile, scalar: Number, dst: Tile | None = None) -> Tile:
    """`pto.tmins`: reads src; writes dst.

    Left out, dst is allocated.
    """

def mov(src: Tile, dst: Tile, *, fp: Tile | None = None, pre_quant: Number | None = None, mode: str | Choice | None = None, relu_pre_mode: str | Choice | None = None, st_phase: str | Choice | None = None, group_axis: str | Choice | None = None) -> Tile:
    """`pto.tmov`: reads src, fp; writes dst.

    mode: single_mode_vec0, single_mode_vec1, dual_mode_split_m, dual_mode_split_n
    relu_pre_mode: no_relu, normal_relu, scalar_relu, vector_relu, pwl
    st_phase: unspecified, partial, final
    group_axis: axis0, axis1
    """

def mrgsort(src: Tile | Sequence[Tile], dst: Tile, block_len: Number | None = None, *, tmp: Tile | None = None, excuted: Traced | None = None, exhausted: bool | None = None) -> Tile:
    """`pto.tmrgsort`: reads src; writes dst; may overwrite tmp."""

def mscatter(src: Tile, idx: Tile, mem: Tensor, *, coalesce: str | Choice | None = None, atomic_op: str | Choice | None = None, oob: str | Choice | None = None, conflict: str | Choice | None = None) -> None:
    """`pto.mscatter`: reads src, idx; writes mem.

    coalesce: row, elem
    atomic_op: none, add, max, min
    oob: undefined, skip, clamp, wrap
    conflict: default, last
    """

def mul(src0: Tile, src1: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tmul`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    """

def muls(src: Tile, scalar: Number, dst: Tile | None = None) -> Tile:
    """`pto.tmuls`: reads src; writes dst.

    Left out, dst is allocated.
    """

def neg(src: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tneg`: reads src; writes dst.

    Left out, dst is allocated.
    """

def partadd(src0: Tile, src1: Tile, dst: Tile) -> Tile:
    """`pto.tpartadd`: reads src0, src1; writes dst."""

def partargmax(src0: Tile, src1: Tile, src0_idx: Tile, src1_idx: Tile, dst: Tile, dst_idx: Tile) -> Tile:
    """`pto.tpartargmax`: reads src0, src1, src0_idx, src1_idx; writes dst, dst_idx."""

def partargmin(src0: Tile, src1: Tile, src0_idx: Tile, src1_idx: Tile, dst: Tile, dst_idx: Tile) -> Tile:
    """`pto.tpartargmin`: reads src0, src1, src0_idx, src1_idx; writes dst, dst_idx."""

def partmax(src0: Tile, src1: Tile, dst: Tile) -> Tile:
    """`pto.tpartmax`: reads src0, src1; writes dst."""

def partmin(src0: Tile, src1: Tile, dst: Tile) -> Tile:
    """`pto.tpartmin`: reads src0, src1; writes dst."""

def partmul(src0: Tile, src1: Tile, dst: Tile) -> Tile:
    """`pto.tpartmul`: reads src0, src1; writes dst."""

def partsel(mask: Tile, src0: Tile, src1: Tile, dst: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.tpartsel`: reads mask, src0, src1; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    """

def pow(base: Tile, exp: Tile, dst: Tile | None = None, *, tmp: Tile | None = None, precision: str | Choice | None = None) -> Tile:
    """`pto.tpow`: reads base, exp; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    precision: default, high_precision
    """

def pows(src: Tile, scalar: Number, dst: Tile | None = None, *, tmp: Tile | None = None, precision: str | Choice | None = None) -> Tile:
    """`pto.tpows`: reads src; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    precision: default, high_precision
    """

def prefetch(src: Tensor, dst: Tile) -> Tile:
    """`pto.tprefetch`: reads src; writes dst."""

def prefetch_async(src: Tensor, context: Traced) -> Handle:
    """`pto.tprefetch_async`."""

def prelu(src0: Tile, src1: Tile, dst: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.tprelu`: reads src0, src1; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    """

def print(src: Tile | Tensor, tmp: Tensor | None = None, *, print_format: str | Choice | None = None) -> None:
    """`pto.tprint`: reads src; may overwrite tmp.

    print_format: width8_precision4, width8_precision2, width10_precision6
    """

def quant(src: Tile, fp: Tile, dst: Tile, quant_type: str | Choice, *, offset: Tile | None = None, tmp: Tile | None = None) -> Tile:
    """`pto.tquant`: reads src, fp, offset; writes dst; may overwrite tmp.

    quant_type: INT8_SYM, INT8_ASYM, MXFP8, MXFP4_E2M1
    """

def quant_mx(src: Tile, dst: Tile, exp: Tile, max_tile: Tile, scaling: Tile, quant_type: str | Choice, *, exp_zz: Tile | None = None, scale_alg: str | Choice | None = None, store_mode: str | Choice | None = None, group_axis: str | Choice | None = None, interleave: bool | None = None) -> Tile:
    """`pto.tquant.mx`: reads src; writes dst, exp, max_tile, scaling, exp_zz.

    quant_type: INT8_SYM, INT8_ASYM, MXFP8, MXFP4_E2M1
    scale_alg: ocp, nv
    store_mode: nd, nz
    group_axis: axis0, axis1
    """

def random(key0: Number, key1: Number, counter0: Number, counter1: Number, counter2: Number, counter3: Number, dst: Tile, *, rounds: int | None = None) -> Tile:
    """`pto.trandom`: writes dst."""

def recip(src: Tile, dst: Tile | None = None, *, precision: str | Choice | None = None) -> Tile:
    """`pto.trecip`: reads src; writes dst.

    Left out, dst is allocated.
    precision: default, high_precision
    """

def relu(src: Tile, dst: Tile | None = None) -> Tile:
    """`pto.trelu`: reads src; writes dst.

    Left out, dst is allocated.
    """

def rem(src0: Tile, src1: Tile, dst: Tile | None = None, *, tmp: Tile | None = None, precision: str | Choice | None = None) -> Tile:
    """`pto.trem`: reads src0, src1; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    precision: default, high_precision
    """

def rems(src: Tile, scalar: Number, dst: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.trems`: reads src; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    """

def rowargmax(src: Tile, dst_idx: Tile, dst_val: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.trowargmax`: reads src; writes dst_idx, dst_val; may overwrite tmp."""

def rowargmin(src: Tile, dst_idx: Tile, dst_val: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.trowargmin`: reads src; writes dst_idx, dst_val; may overwrite tmp."""

def rowexpand(src: Tile, dst: Tile) -> Tile:
    """`pto.trowexpand`: reads src; writes dst."""

def rowexpandadd(src0: Tile, src1: Tile, dst: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.trowexpandadd`: reads src0, src1; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    """

def rowexpanddiv(src0: Tile, src1: Tile, dst: Tile | None = None, *, tmp: Tile | None = None, precision: str | Choice | None = None) -> Tile:
    """`pto.trowexpanddiv`: reads src0, src1; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    precision: default, high_precision, intrinsic, diff_compensation, precision_0ulp_ftz_false,
    precision_0ulp_ftz_true, precision_1ulp_ftz_false, precision_1ulp_ftz_true
    """

def rowexpandexpdif(src0: Tile, src1: Tile, dst: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.trowexpandexpdif`: reads src0, src1; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    """

def rowexpandmax(src0: Tile, src1: Tile, dst: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.trowexpandmax`: reads src0, src1; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    """

def rowexpandmin(src0: Tile, src1: Tile, dst: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.trowexpandmin`: reads src0, src1; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    """

def rowexpandmul(src0: Tile, src1: Tile, dst: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.trowexpandmul`: reads src0, src1; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    """

def rowexpandsub(src0: Tile, src1: Tile, dst: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.trowexpandsub`: reads src0, src1; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    """

def rowmax(src: Tile, dst: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.trowmax`: reads src; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    """

def rowmin(src: Tile, dst: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.trowmin`: reads src; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    """

def rowprod(src: Tile, dst: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.trowprod`: reads src; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    """

def rowsum(src: Tile, dst: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.trowsum`: reads src; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    """

def rsqrt(src: Tile, dst: Tile | None = None, *, tmp: Tile | None = None, precision: str | Choice | None = None) -> Tile:
    """`pto.trsqrt`: reads src; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    precision: default, high_precision
    """

def scatter(src: Tile, dst: Tile, *, indexes: Tile | None = None, mask_pattern: str | Choice | None = None, axis: str | None = None) -> Tile:
    """`pto.tscatter`: reads src, indexes; writes dst.

    mask_pattern: P0101, P1010, P0001, P0010, P0100, P1000, P1111
    """

def sel(mask: Tile, src0: Tile, src1: Tile, dst: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.tsel`: reads mask, src0, src1; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    """

def sels(mask: Tile, src: Tile, scalar: Number, dst: Tile | None = None, *, tmp: Tile | None = None) -> Tile:
    """`pto.tsels`: reads mask, src; writes dst; may overwrite tmp.

    Left out, dst is allocated.
    """

def setval(dst: Tile, offset: Number, value: Number) -> Tile:
    """`pto.tsetval`: writes dst."""

def sort32(src: Tile, idx: Tile, dst: Tile, *, tmp: Tile | None = None) -> Tile:
    """`pto.tsort32`: reads src, idx; writes dst; may overwrite tmp."""

def sqrt(src: Tile, dst: Tile | None = None, *, precision: str | Choice | None = None) -> Tile:
    """`pto.tsqrt`: reads src; writes dst.

    Left out, dst is allocated.
    precision: default, high_precision
    """

def sub(src0: Tile, src1: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tsub`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    """

def subc(src0: Tile, src1: Tile, src2: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tsubc`: reads src0, src1, src2; writes dst.

    Left out, dst is allocated.
    """

def subs(src: Tile, scalar: Number, dst: Tile | None = None) -> Tile:
    """`pto.tsubs`: reads src; writes dst.

    Left out, dst is allocated.
    """

def subsc(src0: Tile, scalar: Number, src1: Tile, dst: Tile | None = None) -> Tile:
    """`pto.tsubsc`: reads src0, src1; writes dst.

    Left out, dst is allocated.
    """

def sync(*events: Traced) -> None:
    """`pto.tsync`."""

def transpose(src: Tile, tmp: Tile | None, dst: Tile) -> Tile:
    """`pto.ttrans`: reads src; writes dst; may overwrite tmp."""

def tri(diagonal: Number, dst: Tile, *, upper_or_lower: int | str | None = None) -> Tile:
    """`pto.ttri`: writes dst."""
