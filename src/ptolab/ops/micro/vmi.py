"""VMI: ops on logical vectors of any length, which ptoas spreads over registers (PTOAS `docs/isa/vmi-isa`).

Besides the ops of the manual, the dialect keeps an older set, named like MLIR's own. Those are rows of the same
functions.
"""

from __future__ import annotations

from collections.abc import Sequence

from ptolab.ops.definition import ANY, Operand, Rule, integer, listed, takes
from ptolab.ops.micro import rules as m
from ptolab.ops.micro.definition import (
    ACC,
    LHS,
    MASK,
    OFFSET,
    PREDICATE,
    READ_PTR,
    REGISTER,
    RHS,
    SRC,
    VALUE,
    WRITE_PTR,
    MicroOp,
    vector_op,
)
from ptolab.ops.micro.vector import BINARY, NUMBER, RELATIONS, UNARY, WITH_SCALAR, two_result_ops

_ANY_MASK = takes("mask?", PREDICATE)
_ONE, _LEFT, _RIGHT = (takes(role, REGISTER + PREDICATE) for role in ("src", "lhs", "rhs"))
_INDICES, _FALLBACK = takes("indices", REGISTER), takes("fallback", REGISTER)
_STRIDE, _BLOCK_STRIDE = integer("stride"), integer("block_stride")
_REPEAT_STRIDE = integer("repeat_stride?")  # only August's syntax has it: the blocks by which the access starts later
_SAME = (m.same_lanes, m.mask_fits)
_PREDICATES = (*(f"{kind}{name}" for kind in ("", "o", "u", "s") for name in RELATIONS), "ord", "uno", "true", "false")
_ATTRIBUTES = (
    m.counts("group", "num_groups", "group_size"),
    *(m.one_of(name, _PREDICATES) for name in ("cmp", "cmp_mode", "predicate")),
    m.one_of("rounding", tuple("RAFCZOH")),
    m.one_of("saturate", ("SAT", "NOSAT")),
    m.one_of("order", ("ASC", "DESC")),
)


def _op(
    name: str,
    compute: str,
    operands: Sequence[Operand] = (),
    *forms: str,
    variant: str = "",
    results: int = 1,
    rules: Sequence[Rule] = (),
) -> MicroOp:
    rules = [*rules, *_ATTRIBUTES]
    return vector_op(f"vmi.{name}", compute, operands, *forms, variant=variant, results=results, rules=rules)


def _lanewise(name: str, variant: str, operands: Sequence[Operand], rules: Sequence[Rule] = ()) -> MicroOp:
    return _op(name, "arithmetic.lanewise", [*operands, _ANY_MASK], variant=variant, rules=[*_SAME, *rules])


def _access_form(stored: Sequence[Operand], extra: Sequence[Operand]) -> str:
    """The types of integer operands are left out by August's syntax, and some by 0.80's too."""
    head = "".join(f"${operand.role}, " for operand in stored) + "$ptr[$offset]"
    head += listed([OFFSET, *extra]).removeprefix("$offset")
    types = "".join(f"^{operand.role}, " for operand in stored) + "^ptr[?, ^offset?]"
    for operand in extra:
        if operand.role != "stride":
            types += f"[|, ^{operand.role}|]" if operand.arity == "?" else f"[?, ^{operand.role}?]"
    return f"{head}{{}} : {types}{'' if stored else ' -> results'}"


def _access(
    name: str,
    compute: str,
    stored: Sequence[Operand],
    extra: Sequence[Operand] = (),
    results: int = 1,
    modes: Sequence[str] = ("continuous",),
) -> MicroOp:
    forms = dict.fromkeys(_access_form(values, extra) for values in (stored, [o for o in stored if o.arity == "1"]))
    operands = [*stored, WRITE_PTR if stored else READ_PTR, OFFSET, *extra]
    compute = compute and f"logical.{compute}"
    rules = [m.IN_UB, m.mask_fits, m.one_of("dist_mode", modes)]
    return _op(name, compute, operands, *forms, results=0 if stored else results, rules=rules)


_OLDER_BINARY = {"addf": "add", "subf": "sub", "mulf": "mul", "divf": "div", "maxf": "max", "minf": "min"}
_OLDER_BINARY |= {f"{name}i": name for name in ("add", "sub", "mul", "and", "or", "xor", "shl")}
_OLDER_BINARY |= {f"mask_{name}": name for name in ("and", "or", "xor")}
_OLDER_UNARY = {"negf": "neg", "absf": "abs", "absi": "abs", "ln": "log", "mask_not": "not"}
_OLDER_UNARY |= {name: name for name in ("exp", "sqrt", "relu", "not")}
_CONVERSIONS = {"vcvt": "", "extf": "", "truncf": "", "trunci": "", "fptosi": "", "fptoui": ""}
_CONVERSIONS |= {"extsi": "signed", "sitofp": "signed", "extui": "unsigned"}
_REDUCTIONS = {f"vc{name}": name for name in ("add", "max", "min")}
_REDUCTIONS |= {
    f"{g}reduce_{name}{kind}": name for g in ("", "group_") for name in ("add", "max", "min") for kind in "fi"
}


def _general_load() -> MicroOp:
    op = _access("vload", "load", [], [integer("stride?")], modes=("continuous", "brc", "unpack", "dintlv"))
    op.syntax.most_results = 2
    return op


def _general_store() -> MicroOp:
    stored, modes = [VALUE, takes("second?", REGISTER)], ("continuous", "intlv", "dintlv")
    return _access("vstore", "store", stored, [integer("stride?"), _REPEAT_STRIDE, _ANY_MASK], modes=modes)


def _splitting() -> MicroOp:
    op = _op("channel_split", "logical.split_channels", [SRC], results=2)
    op.syntax.most_results = 4
    return op


ROWS = (
    *(_lanewise(name, variant, [_ONE], rules) for name, (variant, rules) in UNARY.items()),
    *(_lanewise(name, variant, [_LEFT, _RIGHT], rules) for name, (variant, rules) in BINARY.items()),
    *(_lanewise(name, variant, [SRC, NUMBER], rules) for name, (variant, rules) in WITH_SCALAR.items()),
    *(_lanewise(name, variant, [_ONE]) for name, variant in _OLDER_UNARY.items()),
    *(_lanewise(name, variant, [_LEFT, _RIGHT]) for name, variant in _OLDER_BINARY.items()),
    _lanewise("vmula", "mula", [ACC, LHS, RHS]),
    _lanewise("vaxpy", "axpy", [SRC, ACC, NUMBER], [m.floats]),
    *two_result_ops(_op, _SAME),
    _op("vcmp", "arithmetic.compare", [LHS, RHS, MASK], rules=_SAME),
    _op("vcmps", "arithmetic.compare", [SRC, NUMBER, MASK], rules=_SAME),
    *(
        _op(name, "arithmetic.compare", [LHS, RHS], "@cmp, $lhs, $rhs{} : types -> results", rules=_SAME)
        for name in ("cmpf", "cmpi")
    ),
    *(_op(name, "arithmetic.select", [MASK, LHS, RHS], rules=_SAME) for name in ("vsel", "select")),
    *(_op(name, "logical.broadcast", [takes("src", ANY)]) for name in ("vbrc", "broadcast", "group_broadcast")),
    *(_op(name, "arithmetic.iota", [takes("base")]) for name in ("vci", "iota", "group_iota")),
    *(
        _op(name, "convert.convert_logical", [SRC, _ANY_MASK], variant=sign, rules=[m.mask_fits])
        for name, sign in _CONVERSIONS.items()
    ),
    _op("vexpdif", "convert.exp_of_difference", [LHS, RHS, MASK], rules=[m.floats, m.mask_fits]),
    *(_op(name, "convert.bitcast", [_ONE]) for name in ("vinterpret_cast", "bitcast")),
    *(_op(f"ensure_{name}", "convert.bitcast", [_ONE]) for name in ("layout", "mask_layout", "mask_granularity")),
    *(
        _op(name, "reduce.by_groups", [SRC, MASK], variant=variant, rules=[m.mask_fits])
        for name, variant in _REDUCTIONS.items()
    ),
    *(
        _op(f"v{name[0]}hist", "reduce.histogram", [ACC, SRC, MASK], variant=name)
        for name in ("cumulative", "distribution")
    ),
    _op("vintlv", "rearrange.interleave", [LHS, RHS, MASK], results=2, rules=_SAME),
    _op("vdintlv", "rearrange.deinterleave", [LHS, RHS, MASK], results=2, rules=_SAME),
    _op("vselr", "rearrange.permute", [SRC, _INDICES]),
    _op("shuffle", "logical.shuffle", [SRC], "$src @indices{} : types -> results"),
    _op("compress", "rearrange.squeeze", [SRC, MASK], rules=_SAME),
    _op("active_prefix_index", "rearrange.active_before", [MASK]),
    _op("channel_merge", "logical.merge_channels", [takes("channels*", REGISTER)]),
    _splitting(),
    _op("deinterleave_extf", "logical.split_channels", [SRC], results=2),
    _op("vzip", "", [LHS, RHS]),
    _op("vunzip", "", [SRC], results=2),
    *(_op(name, "predicates.pattern", (), "@pattern{} : results") for name in ("pset", "pge")),
    _op("plt", "predicates.tail", [integer("count")], results=2),
    *(_op(name, "predicates.first_of_each_group", [integer("count")]) for name in ("create_mask", "create_group_mask")),
    *(_op(name, "logical.constant", (), "{} : results") for name in ("constant", "constant_mask")),
    _general_load(),
    _access("load", "load", []),
    _access("deinterleave_load", "load_pair", [], results=2),
    *(_access(name, "load", [], [_STRIDE]) for name in ("group_load", "group_slot_load")),
    _access("group_broadcast_load", "load_and_broadcast", [], [_STRIDE]),
    _access("stride_load", "load", [], [_BLOCK_STRIDE, _REPEAT_STRIDE, MASK]),
    _access("masked_load", "load", [], [MASK, _FALLBACK]),
    _access("expand_load", "expand_load", [], [MASK, _FALLBACK]),
    _general_store(),
    _access("store", "store", [VALUE]),
    _access("interleave_store", "store_pair", [LHS, RHS]),
    _access("group_store", "store", [VALUE], [_STRIDE]),
    _access("masked_store", "store", [VALUE], [MASK]),
    *(_access(name, "store", [VALUE], [_BLOCK_STRIDE, _REPEAT_STRIDE, MASK]) for name in ("stride_store", "vsstb")),
    _access("compress_store", "compress_store", [VALUE], [MASK]),
    _op("vgather", "memory.gather", [READ_PTR, _INDICES, MASK], rules=[m.IN_UB]),
    _op("vgatherb", "memory.gather", [READ_PTR, _INDICES, MASK], variant="bytes", rules=[m.IN_UB]),
    _op(
        "gather",
        "memory.gather",
        [READ_PTR, _INDICES, MASK, _FALLBACK],
        "$ptr[$indices], $mask, $fallback{} : types -> results",
        rules=[m.IN_UB],
    ),
    _op("vscatter", "memory.scatter", [VALUE, WRITE_PTR, _INDICES, MASK], results=0, rules=[m.IN_UB]),
    _op(
        "scatter",
        "memory.scatter",
        [VALUE, WRITE_PTR, _INDICES, MASK],
        "$value, $ptr[$indices], $mask{} : types",
        results=0,
        rules=[m.IN_UB],
    ),
)
