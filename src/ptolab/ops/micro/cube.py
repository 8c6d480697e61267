"""The cube core's micro-ops: loads in fractals, products, and the fixpipe (PTOAS `micro-isa/16-cube-matmul.md`)."""

from __future__ import annotations

from collections.abc import Mapping

from ptolab.ops.definition import POINTER, SCALAR, Operand, integer, listed, reads, takes, updates
from ptolab.ops.micro import rules as m
from ptolab.ops.micro.definition import TO, MicroOp, integers
from ptolab.ops.micro.dma import copy_op, setter
from ptolab.target import Pipe

# Each mode stands at its code in the packed word of `copy_matrix_cc_to_*`.
_SCALED = (
    "qf322hif8_pre qf322hif8_pre_hybrid deqs32_int req8 deqf16 qf322fp8_pre qf322f32_pre",
    "qf162b8_pre qf162s4_pre req4 qf322b8_pre qf322s4_pre deqs16 qf162s16_pre qf322f16_pre qf322bf16_pre qs322bf16_pre",
)
_EARLY, _LATE = ([f"{name}_{kind}" for name in names.split() for kind in ("vec", "scalar")] for names in _SCALED)
QUANT_MODES = ("no_convert", "f32_f16", *_EARLY, "f32_bf16", *_LATE)
RELU_MODES = ("no_relu", "normal_relu", "scalar_relu", "vector_relu")

_SATURATION = "[|{0}!sat_mode=sat|][|{0}!sat_mode=nosat|]"
_MAD_CLAUSES = (
    f"[| unit_flag(@unit_flag_mode)|][| !disable_gemv|]{_SATURATION.format(' ')}[| tf32_mode(@tf32_mode)|][| !n_dir|]"
)
_MAD_SWITCHES = integers("unit_flag_value? acc_init_value? disable_gemv_value? bias_init_value?")
_FACTORS = reads("lhs", kinds=POINTER), reads("rhs", kinds=POINTER)
_BIAS = reads("bias", kinds=POINTER)


def _product(name: str, operands: list[Operand], *forms: str) -> MicroOp:
    return MicroOp(
        name,
        operands,
        *forms,
        action="addressed",
        compute="cube.multiply",
        variant="mx" if "_mx" in name else "",
        pipe=Pipe.M,
        core="cube",
        rules=[
            m.spaces(lhs="left", rhs="right", dst="acc", bias="bias"),
            m.one_of("unit_flag_mode", ("check_only", "check_and_set")),
            m.one_of("tf32_mode", ("round_even", "round_away")),
        ],
    )


def _products(family: str) -> list[MicroOp]:
    accumulator, rows = updates(kinds=POINTER), []
    for suffix, tiles in (("", [TO]), ("_acc", [accumulator]), ("_bias", [TO, _BIAS])):
        operands = [*_FACTORS, *tiles, *integers("m n k")]
        rows.append(
            _product(family + suffix, operands + _MAD_SWITCHES, f"{listed(operands)}{_MAD_CLAUSES}{{}} : types")
        )
    rows.append(_product(f"{family}_raw", [*_FACTORS, accumulator, integer("word")]))
    return [*rows, _product(f"{family}_bias_raw", [*_FACTORS, TO, _BIAS, integer("word")])]


_BLOCKS = "m_start k_start m_step k_step src_stride dst_stride"
_SCALE_KEYWORDS = {"m_start": "x_start", "k_start": "y_start", "m_step": "x_step", "k_step": "y_step"}


def _operand_loads(letter: str, space: str, shape: str) -> list[MicroOp]:
    """The written ops take either a shape, or the blocks that the emitted ones do."""
    route, groups = f"mat {space}", (f"{shape} start_row start_col", _BLOCKS)
    either = [integer(f"{role}?") for group in groups for role in group.split()]
    forms = [f"$src, $dst, {listed(integers(group))}{{}} : types" for group in reversed(groups)]
    emitted = f"load_cbuf_to_c{letter}"

    def by_keywords(names: Mapping[str, str]) -> list[str]:
        """The second form goes through the keywords again and again, and so takes them in any order."""
        clauses = "".join(f"[|, {names.get(operand.role, operand.role)}(${operand.role})|]" for operand in either)
        return [f"$src, $dst{clauses * rounds}{{}} : types" for rounds in (1, len(_BLOCKS.split()))]

    return [
        copy_op(f"mte_l1_l0{letter}", "cube.load_factor", route, either, *forms, *by_keywords({})),
        copy_op(
            f"mte_l1_l0{letter}_mx",
            "cube.load_scales",
            route,
            either,
            *forms,
            *by_keywords(_SCALE_KEYWORDS),
            variant="written",
        ),
        copy_op(emitted, "cube.load_factor", route, integers(_BLOCKS)),
        copy_op(f"{emitted}_s4", "cube.load_factor", route, integers(f"{_BLOCKS} transpose")),
        copy_op(f"{emitted}_mx", "cube.load_scales", route, integers(_BLOCKS)),
    ]


_MATRIX = integers("m n src_stride dst_stride")
_PAYLOADS = [takes("quant?", SCALAR + POINTER), takes("alpha?", SCALAR + POINTER), takes("clip?")]
_LAYOUT = integers("split? loop0_stride? loop3_count? loop3_src_stride? loop3_dst_stride?")
_FIXPIPE = (
    "[|, unit_flag(@unit_flag)|][|, pre_quant($quant, mode = @pre_quant_mode)|]"
    "[|, pre_relu($alpha, mode = @pre_relu_mode, clip = $clip)|][|, pre_relu($alpha, mode = @pre_relu_mode)|]"
    "[|, pre_relu(mode = @pre_relu_mode, clip = $clip)|][|, pre_relu(mode = @pre_relu_mode)|]"
    "[|, !mode=nz2nd|][|, !mode=nz2dn($loop0_stride)|][|, !mode=nz2nz($split)|][|, !mode=nz2nz|]"
    "[|, loop3($loop3_count, $loop3_src_stride, $loop3_dst_stride)|][|, sat(!sat_mode=preserve_nan)|]"
) + _SATURATION.format(", ")
_WRITE_BACK = f"$src, $dst, {listed(_MATRIX)}"
_NZ_SHAPE = "shape($n, $d), src_layout($src_stride[?, $matrix_stride?]), "
_NZ_GROUPS = "dst_group($matrices, $row_step, $block_step, $matrix_step), ctrl($cache, $small_c0)"
_NZ_TYPES = (
    "^src, ^dst, @mode, shape ^n, ^d, src_layout(^src_stride[|, ^matrix_stride|]), "
    "dst_group ^matrices, ^row_step, ^block_step, ^matrix_step, ctrl ^cache, ^small_c0"
)

ROWS = (
    *_products("mad"),
    *_products("mad_mx"),
    *_operand_loads("a", "left", "m k"),
    *_operand_loads("b", "right", "k n"),
    copy_op(
        "mte_gm_l1_frac",
        "cube.load_fractals",
        "gm mat",
        integers("n d src_stride matrix_stride? matrices row_step block_step matrix_step cache small_c0"),
        f"$src, $dst, @mode, {_NZ_SHAPE}{_NZ_GROUPS}{{}} : {_NZ_TYPES}",
    ),
    *(
        copy_op(
            f"copy_gm_to_cbuf_multi_{mode}",
            "cube.load_fractals",
            "gm mat",
            integers("sid src_stride cache n d matrix_stride small_c0"),
            variant=mode,
        )
        for mode in ("nd2nz", "dn2nz")
    ),
    copy_op(
        "mte_l0c_gm",
        "fixpipe.written",
        "acc gm",
        [*_MATRIX, *_PAYLOADS, *integers("sid cache"), *_LAYOUT],
        f"{_WRITE_BACK}, $sid, $cache{_FIXPIPE}[|, atomic(type = @atomic_type, op = @atomic_op)|]{{}} : types",
    ),
    copy_op(
        "mte_l0c_l1",
        "fixpipe.written",
        "acc mat",
        [*_MATRIX, *_PAYLOADS, *_LAYOUT],
        f"{_WRITE_BACK}{_FIXPIPE}{{}} : types",
    ),
    copy_op(
        "mte_l0c_ub",
        "fixpipe.written",
        "acc vec",
        [*_MATRIX, *_PAYLOADS, integer("lane?"), *_LAYOUT],
        f"{_WRITE_BACK}[|, dst_mode($lane)|][|, dst_mode(@dst_mode)|]{_FIXPIPE}{{}} : types",
    ),
    *(
        copy_op(f"copy_matrix_cc_to_{name}", "fixpipe.emitted", f"acc {space}", integers("shape config"))
        for name, space in (("gm", "gm"), ("cbuf", "mat"), ("ub", "vec"))
    ),
    *(setter(name, integer("value")) for name in ("mte2_nz_para", "quant_pre", "relu_alpha", "fix_clip_relu", "fpc")),
    *(setter(name, *integers("first second")) for name in ("loop3_para", "channel_para")),
    # Loads that unfold an image for a convolution, and their state.
    *(setter(name, integer("value")) for name in ("l3d_fmatrix", "l3d_rpt", "padding")),
    *(copy_op(name, "", "mat left", [integer("fields*")]) for name in ("mte_l1_l0a_3d", "load_l1_to_l0a_3d")),
)
