"""VPTO's vector ops: work on registers of 256 bytes, under predicates of 256 bits (PTOAS `docs/isa/micro-isa`)."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ptolab.ir import types as t
from ptolab.ops.definition import ANY, POINTER, Attr, Operand, Rule, integer, reads, takes
from ptolab.ops.micro import rules as m
from ptolab.ops.micro.definition import (
    ACC,
    FROM,
    LHS,
    MASK,
    OFFSET,
    PREDICATE,
    READ_PTR,
    REGISTER,
    RHS,
    SRC,
    TO,
    VALUE,
    WRITE_PTR,
    MicroOp,
    integers,
    vector_op,
)
from ptolab.target import Pipe

# For each kind of `mem_bar`: the earlier and the later accesses that it orders. The scalar unit's have no "V".
MEM_BARS = {
    **{f"{first}_{then}": ({first}, {then}) for first, then in (("VST", "VLD"), ("VLD", "VST"), ("VST", "VST"))},
    **{f"{first}_{then}": ({first}, {then}) for first, then in (("VST", "LD"), ("VLD", "ST"), ("VST", "ST"))},
    **{f"{first}_{then}": ({first}, {then}) for first, then in (("ST", "VLD"), ("LD", "VST"), ("ST", "VST"))},
    **{f"{first}_{then}": ({first}, {then}) for first, then in (("ST", "LD"), ("LD", "ST"), ("ST", "ST"))},
    "SS_ALL": ({"LD", "ST"}, {"LD", "ST"}),
    "VV_ALL": ({"VLD", "VST"}, {"VLD", "VST"}),
    "VS_ALL": ({"VLD", "VST"}, {"LD", "ST"}),
    "SV_ALL": ({"LD", "ST"}, {"VLD", "VST"}),
}
LOAD_DISTRIBUTIONS = (
    "NORM BRC_B8 BRC_B16 BRC_B32 BRC_BLK US_B8 US_B16 DS_B8 DS_B16 UNPK_B8 UNPK_B16 UNPK_B32 UNPK4 E2B_B16 E2B_B32"
    " SPLT4CHN SPLT2CHN_B8 SPLT2CHN_B16"
)
STORE_DISTRIBUTIONS = (
    "NORM_B8 NORM_B16 NORM_B32 1PT_B8 1PT_B16 1PT_B32 PK_B16 PK_B32 PK_B64 PK4_B32 MRG4CHN_B8 MRG2CHN_B8 MRG2CHN_B16"
)
RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")

# The ops that work lane by lane, in VPTO and VMI alike: their function in `numerics.lanes`, and what they take.
UNARY: dict[str, tuple[str, list[Rule]]] = {
    "vabs": ("abs", []),
    "vneg": ("neg", []),
    "vrelu": ("relu", []),
    "vexp": ("exp", [m.floats]),
    "vln": ("log", [m.floats]),
    "vsqrt": ("sqrt", [m.floats]),
    "vnot": ("not", []),
}
BINARY: dict[str, tuple[str, list[Rule]]] = {
    **{f"v{name}": (name, []) for name in ("add", "sub", "mul", "div", "max", "min", "and", "or", "xor")},
    **{f"v{name}": (name, [m.whole_numbers]) for name in ("shl", "shr")},
    "vprelu": ("prelu", [m.floats]),
}
WITH_SCALAR: dict[str, tuple[str, list[Rule]]] = {
    **{f"v{name}s": BINARY[f"v{name}"] for name in ("add", "mul", "max", "min", "shl", "shr")},
    "vlrelu": BINARY["vprelu"],
}
NUMBER = takes("scalar")

_ALIGN = takes("align", (t.Align,))
_INDICES = takes("indices", REGISTER)
_MASKS = takes("lhs", PREDICATE), takes("rhs", PREDICATE)
_ONE_MASK = takes("src", PREDICATE)
_STORED_MASK = takes("value", PREDICATE)
_WIDTHS = ("8", "16", "32")
_HALVES = m.one_of("part", ("LOWER", "HIGHER"))
_PARTS = m.one_of("part", ("EVEN", "ODD", "P0", "P1", "P2", "P3"))
_ROUNDINGS = tuple("RAFCZOH")
_SAME = (m.whole_registers, m.same_lanes)
_MEMORY = (m.whole_registers, m.IN_UB)
_ROUNDS_ONCE = "the product is not rounded before the sum"


def _lanewise(name: str, variant: str, operands: Sequence[Operand], rules: Sequence[Rule], manual: str = "") -> MicroOp:
    rules = [*_SAME, *rules]
    return vector_op(name, "arithmetic.lanewise", [*operands, MASK], variant=variant, rules=rules, manual=manual)


def two_result_ops(make: Callable[..., MicroOp], same: Sequence[Rule]) -> Iterator[MicroOp]:
    """Integer arithmetic with a carry or a high half. VPTO and VMI differ only in how they make a row."""
    rules = [*same, m.whole_numbers]
    for name in ("add", "sub"):
        for suffix, carry in (("", []), ("s", [takes("carry", PREDICATE)])):
            operands = [LHS, RHS, *carry, MASK]
            yield make(f"v{name}c{suffix}", "arithmetic.with_carry", operands, variant=name, results=2, rules=rules)
    yield make("vmull", "arithmetic.wide_product", [LHS, RHS, MASK], results=2, rules=rules)


_ARITHMETIC = (
    *(_lanewise(name, variant, [SRC], rules) for name, (variant, rules) in UNARY.items()),
    *(_lanewise(name, variant, [LHS, RHS], rules) for name, (variant, rules) in BINARY.items()),
    *(_lanewise(name, variant, [SRC, NUMBER], rules) for name, (variant, rules) in WITH_SCALAR.items()),
    _lanewise("vmula", "mula", [ACC, LHS, RHS], [], _ROUNDS_ONCE),
    _lanewise("vmadd", "fma", [ACC, LHS, RHS], [m.floats], _ROUNDS_ONCE),
    _lanewise("vaxpy", "axpy", [SRC, ACC, NUMBER], [m.floats], _ROUNDS_ONCE),
    *two_result_ops(vector_op, _SAME),
    *(
        vector_op(
            name,
            "arithmetic.compare",
            [*pair, MASK],
            after=", @cmp_mode",
            rules=[*_SAME, m.one_of("cmp_mode", RELATIONS)],
        )
        for name, pair in (("vcmp", (LHS, RHS)), ("vcmps", (SRC, NUMBER)))
    ),
    vector_op("vsel", "arithmetic.select", [LHS, RHS, MASK], rules=_SAME),
    vector_op("vbr", "arithmetic.broadcast", [takes("src")], rules=_SAME),
    vector_op("vdup", "arithmetic.broadcast", [takes("src", ANY), MASK], rules=_SAME),
    vector_op("vci", "arithmetic.iota", [takes("base")], rules=[*_SAME, m.one_of("order", ("ASC", "DESC"))]),
    vector_op(
        "vcvt",
        "convert.convert",
        [SRC, MASK],
        rules=[m.whole_registers, _PARTS, m.one_of("rnd", _ROUNDINGS), m.one_of("sat", ("SAT", "NOSAT"))],
        manual="a widening conversion obeys the mask bit of its source lane",
    ),
    vector_op(
        "vtrc",
        "convert.to_integral",
        [SRC, MASK],
        after=", @round_mode",
        rules=[*_SAME, m.floats, m.one_of("round_mode", _ROUNDINGS)],
    ),
    vector_op(
        "vmulscvt",
        "convert.scaled",
        [SRC, NUMBER, MASK],
        after=", @rnd, @part",
        rules=[m.whole_registers, _PARTS, m.one_of("rnd", _ROUNDINGS)],
    ),
    vector_op("vexpdif", "convert.exp_of_difference", [LHS, RHS, MASK], after="[?, @part?]", rules=[m.floats, _PARTS]),
    vector_op("vbitcast", "convert.bitcast", [SRC], rules=[m.whole_registers]),
    vector_op("vaddreluconv", "", [LHS, RHS]),
    vector_op("vmulconv", "", [LHS, RHS]),
)

_REDUCTIONS = (
    vector_op("vcadd", "reduce.total", [SRC, MASK], rules=[m.whole_registers]),
    *(vector_op(f"vc{name}", "reduce.extreme", [SRC, MASK], variant=name, rules=_SAME) for name in ("max", "min")),
    *(
        vector_op(
            f"vcb{name}",
            "reduce.marked_extreme",
            [SRC, MASK],
            variant=name,
            results=2,
            rules=_SAME,
            manual="marks every active lane that equals the extreme",
        )
        for name in ("max", "min")
    ),
    *(
        vector_op(f"vcg{name}", "reduce.by_blocks", [SRC, MASK], variant=name, rules=_SAME)
        for name in ("add", "max", "min")
    ),
    vector_op("vcpadd", "reduce.prefix_sum", [SRC, MASK], rules=_SAME, manual="an inclusive prefix sum"),
    *(
        vector_op(f"{name[0]}histv2", "reduce.histogram", [ACC, SRC, MASK, integer("half")], variant=name)
        for name in ("cumulative", "distribution")
    ),
)

_REARRANGING = (
    vector_op("vintlv", "rearrange.interleave", [LHS, RHS], results=2, rules=_SAME),
    vector_op("vdintlv", "rearrange.deinterleave", [LHS, RHS], results=2, rules=_SAME),
    *(
        vector_op(
            name,
            f"rearrange.{function}",
            [LHS, RHS],
            after=", @part",
            rules=[*_SAME, _HALVES],
            manual="one half of the result of the op without `v2`",
        )
        for name, function in (("vintlvv2", "interleave"), ("vdintlvv2", "deinterleave"))
    ),
    vector_op("vpack", "rearrange.pack", [SRC], after=", @part", rules=[m.whole_registers, _HALVES]),
    *(
        vector_op(
            f"v{kind[0]}unpack",
            "rearrange.unpack",
            [SRC, integer("part")],
            "$src, $part{} : ^src -> results",
            variant=kind,
        )
        for kind in ("sign", "zero")
    ),
    vector_op("vselr", "rearrange.permute", [SRC, _INDICES], rules=[m.whole_registers]),
    vector_op("vselrv2", "", [LHS, RHS]),
    vector_op("vsqz", "rearrange.squeeze", [SRC, MASK], rules=_SAME, manual="packs the active lanes to the front"),
    vector_op("vusqz", "rearrange.active_before", [SRC, MASK], rules=_SAME),
)

_PREDICATES = (
    *(
        vector_op(
            f"{name}_b{width}",
            "predicates.pattern",
            after="@pattern",
            manual="`PAT_H` and `PAT_Q` are the first half and the first quarter",
        )
        for name in ("pset", "pge")
        for width in _WIDTHS
    ),
    *(vector_op(f"plt_b{width}", "predicates.tail", [integer("count")], results=2) for width in _WIDTHS),
    *(
        vector_op(f"pltm_b{width}", "predicates.tail_of_trip", integers("trip count"), manual="as `plt` on that trip")
        for width in _WIDTHS
    ),
    *(vector_op(f"p{name}", "arithmetic.lanewise", [*_MASKS, MASK], variant=name) for name in ("and", "or", "xor")),
    vector_op("pnot", "predicates.complement", [_ONE_MASK, MASK]),
    vector_op("psel", "arithmetic.select", [*_MASKS, MASK], manual="picks bit by bit"),
    vector_op("pbitcast", "convert.bitcast", [_ONE_MASK]),
    vector_op("ppack", "predicates.pack", [_ONE_MASK], after=", @part", rules=[_HALVES]),
    vector_op("punpack", "predicates.unpack", [_ONE_MASK], after=", @part", rules=[_HALVES]),
    *(vector_op(f"pintlv_b{w}", "rearrange.interleave", _MASKS, variant=w, results=2) for w in _WIDTHS),
    *(vector_op(f"pdintlv_b{w}", "rearrange.deinterleave", _MASKS, variant=w, results=2) for w in _WIDTHS),
)

# August's syntax gives the offset of `vlds` and `vsts` no type.
_LOAD = "$ptr[$offset]{} : ^ptr[?, ^offset?] -> results"
_ADVANCED = "[? -> results?]"
_STRIDES = integers("block_stride offset")

_ACCESSES = (
    vector_op(
        "vlds",
        "memory.load",
        [READ_PTR, OFFSET],
        _LOAD,
        advances=True,
        attrs=[Attr("dist", "NORM")],
        rules=[*_MEMORY, m.one_of("dist", LOAD_DISTRIBUTIONS.split())],
    ),
    vector_op(
        "vldsx2",
        "memory.load_pair",
        [READ_PTR, OFFSET],
        "$ptr[$offset], @dist{} : types -> results",
        results=2,
        advances=True,
        rules=[*_MEMORY, m.one_of("dist", ("BDINTLV", *(f"DINTLV_B{width}" for width in _WIDTHS)))],
    ),
    vector_op(
        "vsts",
        "memory.store",
        [VALUE, WRITE_PTR, OFFSET, MASK],
        "$value, $ptr[$offset], $mask{} : ^value, ^ptr[?, ^offset?], ^mask" + _ADVANCED,
        results=0,
        advances=True,
        rules=[*_MEMORY, m.one_of("dist", STORE_DISTRIBUTIONS.split())],
        manual="`1PT` ignores the mask",
    ),
    vector_op(
        "vstsx2",
        "memory.store_pair",
        [LHS, RHS, WRITE_PTR, OFFSET, MASK],
        "$lhs, $rhs, $ptr[$offset], @dist, $mask{} : types",
        results=0,
        rules=[*_MEMORY, m.one_of("dist", [f"INTLV_B{width}" for width in _WIDTHS])],
        manual="ignores the mask",
    ),
    vector_op("vsldb", "memory.load_blocks", [READ_PTR, *_STRIDES, MASK], advances=True, rules=_MEMORY),
    vector_op(
        "vsstb", "memory.store_blocks", [VALUE, WRITE_PTR, *_STRIDES, MASK], results=0, advances=True, rules=_MEMORY
    ),
    vector_op("vgather2", "memory.gather", [READ_PTR, _INDICES, MASK], rules=_MEMORY),
    vector_op("vgather2_bc", "memory.gather", [READ_PTR, _INDICES, MASK], rules=_MEMORY),
    vector_op("vgatherb", "memory.gather_blocks", [READ_PTR, _INDICES, MASK], rules=_MEMORY),
    vector_op(
        "vscatter",
        "memory.scatter",
        [VALUE, WRITE_PTR, _INDICES, MASK],
        results=0,
        rules=_MEMORY,
        manual="of two lanes with one index, the later wins",
    ),
    *(
        vector_op(
            f"pld{kind[0]}",
            "memory.load_mask",
            [READ_PTR, OFFSET],
            "$ptr[$offset], @dist{} : types -> results",
            variant=kind,
            advances=True,
            rules=[m.IN_UB, m.one_of("dist", ("NORM", "US", "DS"))],
        )
        for kind in ("scalar", "immediate")
    ),
    *(
        vector_op(
            f"pst{kind[0]}",
            "memory.store_mask",
            [_STORED_MASK, WRITE_PTR, OFFSET],
            "$value, $ptr[$offset], @dist{} : types" + _ADVANCED,
            variant=kind,
            results=0,
            advances=True,
            rules=[m.IN_UB, m.one_of("dist", ("NORM", "PK"))],
        )
        for kind in ("scalar", "immediate")
    ),
)

_STREAMS = (
    vector_op("vldas", "streams.prime", [READ_PTR], rules=_MEMORY),
    vector_op("vldus", "streams.load", [READ_PTR, _ALIGN, integer("offset?")], results=2, advances=True, rules=_MEMORY),
    vector_op("uvld", "streams.load_once", [READ_PTR, OFFSET], _LOAD, rules=_MEMORY, manual="`vldas`, then `vldus`"),
    vector_op("init_align", "streams.start"),
    vector_op("vstus", "streams.store", [_ALIGN, OFFSET, VALUE, WRITE_PTR], advances=True, rules=_MEMORY),
    vector_op("pstu", "streams.store_mask", [_ALIGN, _STORED_MASK, WRITE_PTR], results=2, rules=_MEMORY),
    vector_op(
        "vstur",
        "streams.store_squeezed",
        [_ALIGN, VALUE, WRITE_PTR],
        after=", @mode",
        rules=[*_MEMORY, m.one_of("mode", ("POST_UPDATE", "NO_POST_UPDATE"))],
        manual="stores what the last `vsqz` kept, at the pointer plus AR bytes",
    ),
    vector_op("vstas", "streams.flush", [_ALIGN, WRITE_PTR, OFFSET], results=0, advances=True, rules=_MEMORY),
    vector_op("vstar", "streams.flush", [_ALIGN, WRITE_PTR], results=0, rules=_MEMORY, manual="ends a `vstur` stream"),
    vector_op("sprclr", "streams.clear_cursor", after="@spr", results=0, rules=[m.one_of("spr", ["AR"])]),
    *(
        vector_op(
            f"sprst{kind[0]}",
            "streams.store_cursor",
            [WRITE_PTR, OFFSET],
            "@spr, $ptr[$offset]{} : types" + _ADVANCED,
            variant=kind,
            results=0,
            advances=True,
            rules=[m.IN_UB, m.one_of("spr", ["AR"])],
        )
        for kind in ("scalar", "immediate")
    ),
)

_LISTS = [reads(f"src{number}", kinds=POINTER) for number in range(4)]

ROWS = (
    *_ARITHMETIC,
    *_REDUCTIONS,
    *_REARRANGING,
    *_PREDICATES,
    *_ACCESSES,
    *_STREAMS,
    MicroOp("vecscope", (), "region", action="vecscope", core="vector"),
    MicroOp(
        "strict_vecscope",
        [takes("captures*", ANY)],
        "($captures) region{} : (types) -> ()",
        action="vecscope",
        core="vector",
    ),
    vector_op("mem_bar", "memory.barrier", after="@kind", results=0, rules=[m.one_of("kind", list(MEM_BARS))]),
    *(
        MicroOp(name, operands, action="addressed", compute=f"sorting.{function}", pipe=Pipe.V, core="vector")
        for name, function, operands in (
            ("vbitsort", "sort_runs", [TO, FROM, reads("indices", kinds=POINTER), integer("runs")]),
            ("vmrgsort4", "merge_lists", [TO, *_LISTS, *integers("lengths config")]),
        )
    ),
    MicroOp("get_vms4_sr", action="get_merged", results=4, core="vector"),
)
