"""Copies in bursts, as people write them (`mte_*`) and as ptoas emits them (`copy_*`), and the state that they obey."""

from __future__ import annotations

from collections.abc import Sequence

from ptolab.ir import types as t
from ptolab.ops.definition import POINTER, Operand, integer, reads, takes, writes
from ptolab.ops.micro import rules as m
from ptolab.ops.micro.definition import FROM, OFFSET, TO, MicroOp, integers
from ptolab.target import CoreKind, Pipe
from ptolab.traits import Trait

# For each pair of buffers: the pipe that copies, and its core.
ROUTES: dict[tuple[str, str], tuple[Pipe, CoreKind]] = {
    ("gm", "vec"): (Pipe.MTE2, "vector"),
    ("vec", "gm"): (Pipe.MTE3, "vector"),
    ("vec", "vec"): (Pipe.V, "vector"),
    ("vec", "mat"): (Pipe.MTE3, "vector"),
    ("gm", "mat"): (Pipe.MTE2, "cube"),
    ("mat", "scaling"): (Pipe.FIX, "cube"),
    **{("mat", space): (Pipe.MTE1, "cube") for space in ("vec", "left", "right", "bias")},
    **{("acc", space): (Pipe.FIX, "cube") for space in ("gm", "mat", "vec")},
}
# The fields of CTRL that make stores atomic (PTOAS `VPTOExpandWrapperOps.cpp`). Each case stands at its code.
ATOMIC_TYPES = ("none", "f32", "f16", "s16", "s32", "s8", "bf16")
ATOMIC_OPS = ("add", "max", "min")
ATOMIC_TYPE_SHIFT, ATOMIC_OP_SHIFT = 6, 9

_FIXPIPE_WORDS = (
    m.one_of("atomic_type", ATOMIC_TYPES[1:]),
    m.one_of("atomic_op", ATOMIC_OPS),
    m.one_of("unit_flag", ("off", "check_only", "check_and_clear")),
    m.one_of("dst_mode", ("single", "split_m", "split_n")),
)
_BURSTS = integers("length count src_stride dst_stride")
_LOOPS = integers("loop_counts* loop_src_strides* loop_dst_strides*")
_NBURST = " nburst($count, $src_stride, $dst_stride)"
_LOOP = "[| loop($loop_counts, $loop_src_strides, $loop_dst_strides)|]"
_TYPES = "^length, ^count, ^src_stride, ^dst_stride"
_LOOP_TYPES = "[|, loop ^loop_counts, ^loop_src_strides, ^loop_dst_strides|]"
_PLAIN = f"$src, $dst, $length{_NBURST}{{}} : types"
_LOOPED = f"$src, $dst, $length{_NBURST}{_LOOP}{{}} : ^src, ^dst, {_TYPES}{_LOOP_TYPES}"
_EMITTED = integers("sid count length src_stride dst_stride")


def _with_numbered_loops(form: str) -> tuple[str, str]:
    """The form, and one in which a `loop` may also be written `loop1` or `loop2`."""
    numbered = form
    for clause in (_LOOP, _LOOP_TYPES):
        spellings = (clause.replace(" loop", f" loop{number}", 1) for number in ("", "1", "2"))
        numbered = numbered.replace(clause, "".join(spellings))
    return form, numbered


def copy_op(
    name: str, compute: str, route: str, operands: Sequence[Operand], *forms: str, variant: str = ""
) -> MicroOp:
    """`route` names the two buffers. `compute` names a function of `steps.addressed`."""
    source, dest = route.split()
    pipe, core = ROUTES[source, dest]
    return MicroOp(
        name,
        [FROM, TO, *operands],
        *forms,
        action="addressed" if compute else "unmodelled",
        compute=compute,
        variant=variant,
        pipe=pipe,
        core=core,
        rules=[m.spaces(src=source, dst=dest), *(_FIXPIPE_WORDS if source == "acc" else ())],
    )


def setter(name: str, *operands: Operand) -> MicroOp:
    """Sets the special register that it is named after."""
    return MicroOp(f"set_{name}", operands, action="set_register", variant=name, traits=Trait.STATEFUL)


_WORD, _TWO_WORDS = integer("value"), integers("first second")
_LOOP_REGISTERS = ("loop1_stride", "loop2_stride", "loop_size")

ROWS = (
    copy_op(
        "mte_gm_ub",
        "dma.load",
        "gm vec",
        [integer("cache"), *_BURSTS, *_LOOPS, takes("pad?"), *integers("left? right?")],
        *_with_numbered_loops(
            f"$src, $dst, $cache, $length{_NBURST}{_LOOP}[| pad($pad, $left, $right)|][| pad($pad)|]{{}}"
            f" : ^src, ^dst, ^cache, {_TYPES}{_LOOP_TYPES}[|, pad ^pad|][|, ^left, ^right|]"
        ),
        variant="outtoub",
    ),
    copy_op(
        "mte_ub_gm",
        "dma.store",
        "vec gm",
        [*_BURSTS, integer("cache?"), *_LOOPS],
        *_with_numbered_loops(
            f"$src, $dst, $length{_NBURST}[| l2_cache_ctl($cache)|]{_LOOP}{{}}"
            f" : ^src, ^dst, {_TYPES}[|, ^cache|]{_LOOP_TYPES}"
        ),
        variant="ubtoout",
    ),
    copy_op("mte_gm_l1", "dma.load", "gm mat", [*_BURSTS, *_LOOPS], *_with_numbered_loops(_LOOPED), variant="outtol1"),
    copy_op("mte_ub_ub", "dma.move", "vec vec", integers("count length src_stride dst_stride"), _PLAIN),
    copy_op("mte_ub_l1", "dma.move", "vec mat", integers("count length src_stride dst_stride"), _PLAIN),
    copy_op("mte_l1_ub", "dma.move", "mat vec", [*_BURSTS, *_LOOPS], *_with_numbered_loops(_LOOPED)),
    copy_op("mte_l1_bt", "dma.move_biases", "mat bias", _BURSTS, _PLAIN),
    copy_op("mte_l1_fb", "dma.move_parameters", "mat scaling", _BURSTS, _PLAIN),
    copy_op(
        "copy_gm_to_ubuf",
        "dma.load",
        "gm vec",
        integers("sid count length left right pads cache src_stride dst_stride"),
        variant="outtoub",
    ),
    copy_op(
        "copy_ubuf_to_gm",
        "dma.store",
        "vec gm",
        integers("sid count length cache dst_stride src_stride"),
        variant="ubtoout",
    ),
    copy_op("copy_gm_to_cbuf", "dma.load", "gm mat", _EMITTED[1:], variant="outtol1"),
    copy_op("copy_ubuf_to_ubuf", "dma.move", "vec vec", _EMITTED),
    copy_op("copy_ubuf_to_cbuf", "dma.move", "vec mat", _EMITTED),
    copy_op("copy_cbuf_to_ubuf", "dma.move", "mat vec", _EMITTED),
    copy_op("copy_cbuf_to_bt", "dma.move_biases", "mat bias", [integer("converts"), *_EMITTED[1:]]),
    copy_op("copy_cbuf_to_fbuf", "dma.move_parameters", "mat scaling", _EMITTED[1:]),
    *(
        MicroOp(
            name,
            [TO, *integers(f"{offset} value count length dst_stride")],
            action="addressed",
            compute="dma.fill",
            pipe=Pipe.MTE2,
            core="cube",
            rules=[m.spaces(dst="mat")],
        )
        for name, offset in (("raw_fill_l1", "offset"), ("create_cbuf_matrix", ""))
    ),
    *(setter(f"{name}_{way}", *_TWO_WORDS) for name in _LOOP_REGISTERS for way in ("outtoub", "ubtoout")),
    *(setter(f"{name}_outtol1", _WORD) for name in (*_LOOP_REGISTERS, "pad_val")),
    setter("mov_pad_val", takes("value")),
    setter("ctrl", _WORD),
    MicroOp("get_ctrl", action="get_register", variant="ctrl", results=1),
    *(MicroOp(f"sbitset{bit}", integers("word bit"), action="set_bit", variant=bit, results=1) for bit in "01"),
    *(
        MicroOp(f"set_atomic_{name}", action="set_atomic", variant=name, traits=Trait.STATEFUL)
        for name in (*ATOMIC_TYPES, *ATOMIC_OPS)
    ),
    MicroOp("set_store_atomic_cfg", [_WORD], action="unmodelled"),
    MicroOp("tensor_view_addr", [takes("view", (t.View, t.MemRef))], action="view_address", results=1),
    # The scalar unit's accesses that pass by its cache, and the op that flushes it.
    MicroOp(
        "ld_dev",
        [reads("ptr", kinds=POINTER), OFFSET],
        "$ptr[$offset]{} : ^ptr[?, ^offset?] -> results",
        action="uncached",
        results=1,
        pipe=Pipe.S,
        rules=[m.spaces(ptr="gm")],
        traits=Trait.POLLS | Trait.IDEMPOTENT | Trait.UNCACHED,
    ),
    MicroOp(
        "st_dev",
        [takes("value"), writes("ptr", kinds=POINTER), OFFSET],
        "$value, $ptr[$offset]{} : ^ptr, ^offset, ^value",
        "$value, $ptr[$offset]{} : ^ptr, ^value",
        action="uncached",
        pipe=Pipe.S,
        rules=[m.spaces(ptr="gm")],
        traits=Trait.UNCACHED,
    ),
    MicroOp("dcci", [takes("addr", POINTER)], after=" @cache[?, @dst?]", action="dcci"),
)
