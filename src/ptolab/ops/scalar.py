"""Scalar arithmetic, in both spellings (`arith.*` and `pto.*`), and what else the scalar unit does by itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.ops import rules as r
from ptolab.ops.definition import (
    ANY,
    POINTER,
    Attr,
    Op,
    Operand,
    OpView,
    Rule,
    always,
    integer,
    like,
    reads,
    takes,
    typed,
    writes,
)
from ptolab.target import Pipe
from ptolab.traits import Trait

ROUNDING = "[| round(@rounding)|][| !saturation=sat|][| !saturation=nosat|]"  # the clauses of a SIMT conversion
_PAIR = (takes("lhs", ANY), takes("rhs", ANY))
_SIGNEDNESS = {"signedness": ("signed", "unsigned")}
_RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")
_INT_PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge"
_FLOAT_PREDICATES = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"


def is_unsigned(op: Op, inst: Inst) -> bool:
    """Whether a scalar op takes its integers as unsigned."""
    if "signedness" in op.attrs:
        return bool(op.attr(inst, "signedness") == "unsigned")
    return op.compute == "compare" and inst.attrs["predicate"][0] == "u"


def is_thread_conversion(inst: Inst) -> bool:
    """Whether a cast names its rounding or its saturation, which only a SIMT thread can."""
    return not inst.attrs.keys().isdisjoint(("rounding", "roundingmode", "saturation"))


def relation(inst: Inst) -> str:
    """A comparison's predicate with no signedness. Those of floats keep their `o` (ordered) or `u` (unordered)."""
    predicate = str(inst.attrs["predicate"]).lower()
    if inst.name == "pto.cmpf" and predicate in _RELATIONS:
        return ("u" if predicate == "ne" else "o") + predicate
    return predicate[-2:] if inst.name == "arith.cmpi" else predicate


def arith_op(compute: str, type: t.Scalar, unsigned: bool) -> str | None:
    """The name of the `arith` op that applies an operation to two numbers of this type, if there is one."""
    suffixes = ("f",) if type.is_float else ("ui" if unsigned else "si", "i")
    return next((name for suffix in suffixes if (name := f"arith.{compute}{suffix}") in _NAMES), None)


def _row(name: str, compute: str, operands: Sequence[Operand], form: str, sign: str = "") -> Op:
    """`sign` is "signed" or "unsigned" if the name implies it, and "?" if it is written after the operands."""
    return Op(
        name,
        operands,
        form.replace("{}", " @signedness{}") if sign == "?" else form,
        action="scalar",
        compute=compute,
        attrs=[Attr("signedness", None if sign == "?" else sign)] if sign else [],
        results=1,
        infer=like(operands[-1].role),
        keywords=_SIGNEDNESS if sign == "?" else None,
    )


def _binary(name: str, compute: str, sign: str = "") -> Op:
    return _row(name, compute, _PAIR, "$lhs, $rhs{} : ^lhs", sign)


def _unary(name: str, compute: str, sign: str = "") -> Op:
    return _row(name, compute, [takes("src", ANY)], "$src{} : types", sign)


def _cast(name: str, sign: str = "", compute: str = "cast") -> Op:
    return _row(name, compute, [takes("src", ANY)], f"$src{{}} : types {'to' if '.' in name else '->'} results", sign)


def _compare(name: str, compute: str, form: str, predicates: Sequence[str]) -> Op:
    keywords = {"predicate": predicates} | (_SIGNEDNESS if "signedness" in form else {})
    attrs = [Attr(key) for key in keywords]
    return Op(
        name,
        _PAIR,
        form,
        action="scalar",
        compute=compute,
        attrs=attrs,
        results=1,
        infer=typed(t.I1),
        keywords=keywords,
    )


def _constant_type(inst: Inst) -> list[t.Type]:
    value = inst.attrs["value"]
    type = t.I1 if isinstance(value, bool) else getattr(value, "type", None)
    if type is None:
        raise inst.error("a constant is a number with its type, such as `0 : index`")
    return [type]


def _holds(role: str) -> Rule:
    """The value that is read or written has the type of the elements behind `role`."""

    def rule(use: OpView) -> Iterator[str]:
        value = use.inst.get("value") or use.inst.result
        if value.type != use.element(role) and not isinstance(value.type, t.Array):  # threads move short vectors
            yield f"{r.named(use, role)} holds {use.element(role)}, but {value} is {value.type}"

    return rule


def _one_index_per_axis(use: OpView) -> Iterator[str]:
    array = use.inst["array"].type
    assert isinstance(array, t.Array)
    if len(use.inst.all("indices")) != len(array.shape):
        yield f"{r.named(use, 'array')} needs {len(array.shape)} indices"


def _storable(type: t.Type) -> bool:
    if isinstance(type, t.Struct):
        return all(map(_storable, type.fields))
    return isinstance(type, t.Scalar) and r.is_one_of(type, f"{r.INTS} i64 f16 bf16 f32 f64")


def _path_to_scalar(use: OpView) -> Iterator[str]:
    field, path = use.inst["struct"].type, use.inst.attrs["path"]
    for index in path if isinstance(path, list) else [None]:
        if not isinstance(field, t.Struct) or not isinstance(index, int) or not 0 <= index < len(field.fields):
            yield f"{field} has no field {index}"
            return
        field = field.fields[index]
    value = use.inst.get("value") or use.inst.result
    if not isinstance(field, t.Scalar):
        yield f"the path must lead to a scalar, but ends at {field}"
    if value.type != field:
        yield f"the field is {field}, but {value} is {value.type}"


_ARRAY_RULES = (_one_index_per_axis, _holds("array"))
_DECLARED = {
    "local_array": [r.gives_a(t.Array)],
    "eventid_array": [r.gives_a(t.EventIds)],
    "struct": [
        r.gives_a(t.Struct),
        r.require(
            lambda use: _storable(use.inst.result.type),
            "a struct holds only integers of 8 to 64 bits, f16, bf16, f32, f64 and other structs",
        ),
    ],
}
_PLAIN = {
    "addi": "add",
    "subi": "sub",
    "muli": "mul",
    "addf": "add",
    "subf": "sub",
    "mulf": "mul",
    "divf": "divf",
    "remf": "remf",
}
_SIGNED = {
    "div": "divi",
    "rem": "remi",
    "min": "mini",
    "max": "maxi",
    "shr": "shr",
    "ceildiv": "ceildiv",
    "floordiv": "floordiv",
}
_SIGNS = {"s": "signed", "u": "unsigned"}
_SELECT = (takes("condition", ANY), *_PAIR)
_SELECT_FORMS = ("$condition, $lhs, $rhs{} : ^lhs", "$condition, $lhs, $rhs{} : ^condition, ^lhs")
_ELEMENT = (integer("offset"),)
_PATH = "$struct@path"

ROWS = (
    *(
        Op(name, (), "@value", action="constant", results=1, infer=_constant_type)
        for name in ("arith.constant", "constant")
    ),
    *(_binary(dialect + name, compute) for name, compute in _PLAIN.items() for dialect in ("arith.", "")),
    *(_binary(f"arith.{name}i", name) for name in ("and", "or", "xor", "shl")),
    *(_binary(name, name) for name in ("and", "or", "xor", "shl")),
    *(_binary(f"arith.{name}{s}i", name, sign) for name in _SIGNED for s, sign in _SIGNS.items()),
    *(_binary(name, compute, "?") for compute, name in _SIGNED.items()),
    *(_binary(f"arith.{name}f", name) for name in ("maximum", "minimum", "maxnum", "minnum")),
    *(_binary(name, name) for name in ("maximum", "minimum")),
    _binary("maxf", "maxnum"),
    _binary("minf", "minnum"),
    *(_unary(name, "neg") for name in ("arith.negf", "negf", "negi")),
    _row("absf", "abs", [takes("src", ANY)], "$src{} : types[| -> results|]"),  # August's syntax repeats the type
    _unary("absi", "abs", "?"),
    *(_row(name, name, [takes("src", ANY)], "$src{} : types[? -> results?]") for name in ("exp", "log", "sqrt")),
    *(_cast(f"arith.{name}", "signed") for name in ("index_cast", "extsi", "sitofp", "fptosi")),
    *(_cast(f"arith.{name}", "unsigned") for name in ("index_castui", "extui", "uitofp", "fptoui")),
    *(_cast(name) for name in ("arith.trunci", "arith.truncf", "arith.extf", "trunci")),
    *(_cast(name, "?") for name in ("index_cast", "exti")),
    *(
        _row(name, "cast", [takes("src", ANY)], f"$src{'{}' if sign else ''}{ROUNDING} : types -> results", sign)
        for name, sign in (("ftof", ""), ("itof", "?"), ("ftoi", "?"))
    ),
    _cast("builtin.unrealized_conversion_cast"),
    _cast("arith.bitcast", compute="bitcast"),
    _compare("arith.cmpi", "compare", "@predicate, $lhs, $rhs{} : ^lhs", _INT_PREDICATES.split()),
    _compare("arith.cmpf", "compare_floats", "@predicate, $lhs, $rhs{} : ^lhs", _FLOAT_PREDICATES.split()),
    _compare("cmpi", "compare", "@predicate $lhs, $rhs @signedness{} : ^lhs", _RELATIONS),
    _compare("cmpf", "compare_floats", "@predicate $lhs, $rhs{} : ^lhs", (*_RELATIONS, *_FLOAT_PREDICATES.split())),
    *(
        Op(name, _SELECT, *_SELECT_FORMS, action="scalar", compute="select", results=1, infer=like("rhs"))
        for name in ("arith.select", "select")
    ),
    *(
        Op(
            f"get_{name}",
            (),
            "",
            action="launch_value",
            compute=name,
            results=1,
            infer=typed(t.I64),
            cpp=f"get_{intrinsic}()",
        )
        for name, intrinsic in (
            ("block_idx", "block_idx"),
            ("block_num", "block_num"),
            ("subblock_idx", "subblockid"),
            ("subblock_num", "subblockdim"),
        )
    ),
    # Global memory, through the scalar cache. The `_scalar` names are the older spelling.
    *(
        Op(
            name,
            [reads("ptr", kinds=POINTER), *_ELEMENT],
            form,
            action="load",
            traits=Trait.POLLS | Trait.IDEMPOTENT,
            pipe=always(Pipe.S),
            results=1,
            rules=[_holds("ptr")],
            cpp="$ptr[$offset]",
        )
        for name, form in (
            ("load", "$ptr[$offset]{} : ^ptr[?, ^offset?] -> results"),
            ("load_scalar", "$ptr[$offset]{} : ^ptr -> results"),
        )
    ),
    *(
        Op(
            name,
            [writes("ptr", kinds=POINTER), *_ELEMENT, takes("value", (t.Scalar, t.Array))],
            form,
            action="store",
            pipe=always(Pipe.S),
            rules=[_holds("ptr")],
            cpp="$ptr[$offset] = $value",
        )
        for name, form in (
            ("store", "$value, $ptr[$offset]{} : ^ptr[?, ^offset?], ^value"),
            ("store_scalar", "$value, $ptr[$offset]{} : ^ptr, ^value"),
        )
    ),
    # Small arrays and records on the scalar unit's stack.
    *(
        Op(f"declare_{name}", (), "{} -> results", action="declare_aggregate", results=1, rules=rules)
        for name, rules in _DECLARED.items()
    ),
    Op(
        "local_array_get",
        [takes("array", (t.Array,)), integer("indices*")],
        "$array[$indices]{} : ^array -> results",
        action="array_get",
        results=1,
        rules=_ARRAY_RULES,
    ),
    Op(
        "local_array_set",
        [takes("array", (t.Array,)), integer("indices*"), takes("value")],
        "$array[$indices], $value{} : ^array, ^value",
        action="array_set",
        traits=Trait.STATEFUL,
        rules=_ARRAY_RULES,
    ),
    Op(
        "eventid_array_get",
        [takes("array", (t.EventIds,)), integer("indices")],
        "$array[$indices]{} : ^array",
        action="array_get",
        results=1,
        infer=typed(t.INDEX),
    ),
    Op(
        "eventid_array_set",
        [takes("array", (t.EventIds,)), integer("indices"), takes("value")],
        "$array[$indices], $value{} : ^array",
        action="array_set",
        traits=Trait.STATEFUL,
    ),
    Op(
        "struct_get",
        [takes("struct", (t.Struct,))],
        _PATH + "{} : ^struct -> results",
        results=1,
        rules=[_path_to_scalar],
    ),
    Op(
        "struct_set",
        [takes("struct", (t.Struct,)), takes("value", ANY)],
        _PATH + ", $value{} : types",
        traits=Trait.STATEFUL,
        rules=[_path_to_scalar],
    ),
    Op("print", [takes("scalar")], "ins(@format, $scalar : types)", cpp="cce::printf(@format, $scalar)"),
    Op(
        "assert",
        [integer("condition")],
        "$condition{} : types",
        attrs=[Attr("message", "")],
        cpp="DEBUG_CHECK($condition, @message)",
    ),
    Op("trap", (), "", cpp="trap()"),
)
_NAMES = frozenset(op.name for op in ROWS)
