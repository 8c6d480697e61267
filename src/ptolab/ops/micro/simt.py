"""SIMT: scalar code that up to 2048 threads of a vector core run together (PTOAS `micro-isa/17-simt.md`)."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.ops.definition import ANY, HANDLE, POINTER, Attr, Operand, integer, like, takes, updates
from ptolab.ops.micro.definition import OFFSET, READ_PTR, WRITE_PTR, MicroOp, integers
from ptolab.ops.scalar import ROUNDING
from ptolab.target import Pipe

SIMT_ENTRY = "pto.simt_entry"  # the attribute of a function that threads run

_SRC, _LHS, _RHS, _ACC, _VALUE = (takes(role, ANY) for role in ("src", "lhs", "rhs", "acc", "value"))
_SIGN = "[| !signedness=signed|][| !signedness=unsigned|]"
_L1, _L2 = "[| l1cache(@l1cache)|]", "[| l2cache(@l2cache)|]"
_STACK = takes("ptr", HANDLE)
_QUERIES = (
    *(f"{name}_{axis}" for name in ("tid", "block_dim", "block_idx", "grid_dim") for axis in "xyz"),
    *(f"lanemask_{relation}" for relation in ("eq", "le", "lt", "ge", "gt")),
    "laneid",
    "veccoreid",
)


def _op(
    name: str,
    compute: str,
    operands: Sequence[Operand] = (),
    *forms: str,
    variant: str = "",
    after: str = "",
    results: int = 1,
    infer: Callable[[Inst], Sequence[t.Type]] | None = None,
    attrs: Sequence[Attr] = (),
    manual: str = "",
) -> MicroOp:
    """`compute` names a method of `jit.micro.threads.ThreadCompiler`."""
    return MicroOp(
        name,
        operands,
        *forms,
        action="thread",
        compute=compute,
        variant=variant,
        after=after,
        results=results,
        infer=infer,
        attrs=attrs,
        manual=manual,
    )


def _element_type(inst: Inst) -> list[t.Type]:
    vector = inst["src"].type
    assert isinstance(vector, t.Array)
    return [vector.element]


def _math(name: str, operands: Sequence[Operand], variant: str = "", after: str = "", manual: str = "") -> MicroOp:
    return _op(name, "math", operands, variant=variant or name, after=after, manual=manual)


ROWS = (
    MicroOp(
        "simt_launch",
        [*integers("x y z"), takes("values*", ANY)],
        "@callee<<<$x, $y, $z>>>($values){} : (^values) -> ()",
        action="simt_launch",
        pipe=Pipe.V,
        core="vector",
    ),
    MicroOp("section.simt", (), " <<<@dimX, @dimY, @dimZ>>> region", action="simt_section", pipe=Pipe.V, core="vector"),
    MicroOp("store_vfsimt_info", integers("z y x"), action="set_register", variant="simt_dims", core="vector"),
    *(_op(f"get_{name}", "query", variant=name) for name in _QUERIES),
    *(MicroOp(f"get_clock{bits}", action="unmodelled", results=1) for bits in (32, 64)),
    *(_math(name, [_SRC]) for name in ("ceil", "floor", "rint", "sin", "cos")),
    _math("round", [_SRC], manual="ties go away from zero"),
    _math("pow", [_LHS, _RHS]),
    _math("fmax", [_LHS, _RHS], "maxnum"),
    _math("fmin", [_LHS, _RHS], "minnum"),
    _math("fma", [_LHS, _RHS, _ACC]),
    _math("prmt", [_LHS, _RHS, takes("selector")]),
    _math("mulhi", [_LHS, _RHS], after=_SIGN),
    _math("mul_i32toi64", [_LHS, _RHS], "mul_wide", after=_SIGN),
    _op(
        "mul_extended",
        "extended",
        [_LHS, _RHS],
        f"$lhs, $rhs{_SIGN}{{}} : ^lhs",
        variant="mul",
        results=2,
        infer=lambda inst: [inst["lhs"].type] * 2,
    ),
    _op("addui_extended", "extended", [_LHS, _RHS], "$lhs, $rhs{} : results", variant="add", results=2),
    _op("convert", "convert", [_SRC], after=ROUNDING + _SIGN),
    *(_op(f"vote_{name}", "vote", [_SRC], variant=name) for name in ("all", "any", "uni", "ballot")),
    *(
        _op(
            f"shuffle_{name}",
            "shuffle",
            [_SRC, takes("lane")],
            variant=name,
            attrs=[Attr("width", 32)],
            manual="a thread whose source is outside its group keeps its own value",
        )
        for name in ("idx", "up", "down", "bfly")
    ),
    *(
        _op(f"redux_{name}{kind}", "redux", [_SRC], variant=name, after=_SIGN)
        for name in ("add", "max", "min")
        for kind in ("", "i", "f")
    ),
    _op("ldg", "load", [READ_PTR, OFFSET], f"$ptr[$offset]{_L1}{_L2}{{}} : ^ptr[?, ^offset?] -> results"),
    _op(
        "stg",
        "store",
        [WRITE_PTR, OFFSET, _VALUE],
        f"$value, $ptr[$offset]{_L1}{_L2}{{}} : ^ptr, ^offset, ^value",
        f"$value, $ptr[$offset]{_L1}{_L2}{{}} : ^ptr, ^value",
        results=0,
    ),
    *(
        _op(
            f"atomic_{name}",
            "atomic",
            [updates("ptr", kinds=POINTER), _VALUE],
            variant=name,
            after=_L2 + _SIGN,
            manual="threads take their turns in the order of their ids",
        )
        for name in ("exch", "add", "sub", "min", "max", "and", "or", "xor")
    ),
    _op(
        "atomic_cas",
        "atomic",
        [updates("ptr", kinds=POINTER), takes("expected", ANY), _VALUE],
        f"$ptr, $expected, $value{_L2}{_SIGN}{{}} : ^ptr, ^value -> results",
        variant="cas",
    ),
    _op("syncthreads", "barrier", results=0),
    *(_op(name, "fence", results=0) for name in ("threadfence", "threadfence_block")),
    _op("keep", "keep", [_VALUE], results=0, attrs=[Attr("slot")]),
    _op("resume", "resume", attrs=[Attr("slot")]),
    # The few ops of MLIR's other dialects that ptodsl writes into SIMT code: short vectors, and a thread's stack.
    _op("llvm.mlir.undef", "undefined"),
    _op("llvm.bitcast", "bitcast", [_SRC], "$src{} : types to results"),
    _op(
        "llvm.insertelement",
        "insert",
        [takes("src", (t.Array,)), _VALUE, integer("index")],
        "$value, $src[$index : ^index]{} : results",
    ),
    _op(
        "llvm.extractelement",
        "extract",
        [takes("src", (t.Array,)), integer("index")],
        "$src[$index : ^index]{} : ^src",
        infer=_element_type,
    ),
    _op("llvm.alloca", "allocate", [integer("count")], "$count x @elem_type{} : (types) -> results"),
    _op(
        "llvm.getelementptr",
        "element_pointer",
        [_STACK, integer("offset?")],
        "$ptr[$offset]{} : (types) -> ^ptr, @elem_type",
        "$ptr[@index]{} : (types) -> ^ptr, @elem_type",
        infer=like("ptr"),
    ),
    _op("llvm.load", "load", [_STACK]),
    _op("llvm.store", "store", [_VALUE, _STACK], results=0),
)
