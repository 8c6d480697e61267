"""The functions of `pto.tile` and `pto.comm`, made from the rows of the op table."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ptolab.diagnostics import did_you_mean
from ptolab.dsl.places import misuse
from ptolab.dsl.rows import KIND_NAMES, issue
from ptolab.dsl.scalars import scalar_of
from ptolab.dsl.tile_layouts import by_columns, by_rows, convert, issue_elementwise, unit_axes
from ptolab.dsl.tiles import Tile, accumulator
from ptolab.dsl.trace import Handle, Traced, current, describe
from ptolab.ir import types as t
from ptolab.ir.attributes import bracketed
from ptolab.ops import OPS, Effect, Op
from ptolab.ops.enums import ENUMS

_TILE_ACTIONS = ("tile", "matmul", "move", "tload", "mgather", "mscatter", "tgetval", "tsetval", "tprint", "tsync")

# Below is only where PTODSL departs from the table. A function is named after its op, less the `t`.
_RENAMED = {"trans": "transpose"} | {
    name: f"bit_{name}" for name in ("not", "and", "ands", "or", "ors", "xor", "xors", "shl", "shls", "shr", "shrs")
}
# Its positional parameters are the op's required operands. `name=role` renames one, and `?` makes it optional.
_POSITIONAL = {
    name: spelling
    for names, spelling in {
        "tadds tsubs tmuls tdivs tmaxs tmins tfmods trems tpows": "src=src0 scalar=src1 dst",
        "tands tors tshls tshrs tcmps": "src=src0 scalar=src1 dst",
        "taddsc tsubsc": "src0 scalar=src1 src1=src2 dst",
        "tlrelu": "src=src0 slope=src1 dst",
        "tpow": "base=src0 exp=src1 dst",
        "txor": "src0 src1 tmp? dst",
        "txors": "src=src0 scalar=src1 tmp? dst",
        "ttrans": "src tmp? dst",
        "tsels": "mask src=src0 scalar=src1 dst",
        "textract tinsert": "src dst index_row=row index_col=col",
        "tconcatidx": "src0 src1 src0_idx=idx0 src1_idx=idx1 dst",
        "tpartargmax tpartargmin": "src0 src1 src0_idx=idx0 src1_idx=idx1 dst dst_idx",
        "trowargmax trowargmin tcolargmax tcolargmin": "src dst_idx=dst dst_val=values?",
        "tmatmul.acc tgemv.acc": "acc_in=acc lhs rhs dst",
        "tmatmul.mx.acc tgemv.mx.acc": "acc_in=acc lhs lhs_scale rhs rhs_scale dst",
        "tinterleave": "src0 src1 dst0=dst dst1",
        "tdeinterleave": "src=src0 dst0=dst dst1",
        "tquant": "src fp=scale dst quant_type",
        "tquant.mx": "src dst exp max_tile=max scaling quant_type",
        "tmrgsort": "src=srcs dst block_len?",
        "tprint": "src tmp?",
        "comm.tnotify": "signal value op=notifyOp",
        "comm.twait comm.ttest": "signal value cmp",
    }.items()
    for name in names.split()
}
# The other operands and the attributes are keywords, in snake case.
_KEYWORDS = {
    "precisionType": "precision",
    "accToVecMode": "mode",
    "satmode": "sat_mode",
    "counts": "cdst",
    "threshold": "k_value",
    "executed": "excuted",
    "quantScaleAlg": "scale_alg",
    "grpAxis": "group_axis",
    "scatterAtomicOp": "atomic_op",
    "scatterOob": "oob",
    "scatterConflict": "conflict",
    "tscatter.indices": "indexes",
}
# What the ops with a result give; any other gives an element of its source.
_RESULTS: Mapping[str, t.Type] = {
    **dict.fromkeys(("comm.ttest", "comm.wait_async_event", "comm.test_async_event"), t.I1),
    **dict.fromkeys(("comm.build_async_session", "get_prefetch_async_session"), t.Opaque("!pto.async_session")),
    **dict.fromkeys(("comm.tput_async", "comm.tget_async", "tprefetch_async"), t.Opaque("!pto.async_event")),
    "make_prefetch_async_context": t.Opaque("!pto.prefetch_async_context"),
}


def _short(op: Op) -> str:
    return op.name.removeprefix("pto.")


def tile_ops() -> dict[str, Op]:
    """By the names of their functions."""
    chosen = (op for op in OPS.values() if op.action in _TILE_ACTIONS or re.search("prefetch|scale_addr", op.name))
    named = {_short(op).removeprefix("t").replace(".", "_"): op for op in chosen if op.is_in_dialect}
    return {_RENAMED.get(name, name): op for name, op in named.items() if name != "load"}


def comm_ops() -> dict[str, Op]:
    names = (name for name in OPS if name.startswith("pto.comm.") and OPS[name].syntax.results < 2)
    return {re.sub(r"pto\.comm\.(t(?!est_))?", "", name): OPS[name] for name in names}


class OpParameter(NamedTuple):
    name: str
    key: str  # the role of an operand, or the name of an attribute
    optional: bool


def _maker(op: Op) -> Callable[[Mapping[str, Any]], Tile] | None:
    """How to allocate the op's destination, if that follows from its sources."""
    family, _, function = op.compute.partition(".")
    if op.action == "matmul":
        return lambda given: given["acc"] if "acc" in given else accumulator(_tile(given, "lhs"), _tile(given, "rhs"))
    if family == "reduce" and re.fullmatch("(row|col)(sum|max|min|prod)", function):
        return lambda given: _reduced(_tile(given, "src"), function.startswith("row"))
    alike = family == "elementwise" or (family == "broadcast" and "src1" in op.by_role) or function == "select"
    if alike and op.by_role["dst"].effect is Effect.WRITE:
        return lambda given: _tile(given, "src", "src0", "src1").like()
    return None


def _tile(given: Mapping[str, Any], *roles: str) -> Tile:
    for role in roles:
        if isinstance(tile := given.get(role), Tile):
            return tile
    first = next(given[role] for role in roles if role in given)
    raise misuse(f"expected a Tile, not {describe(first)}; pto.load(...) loads one from a tensor")


def _reduced(src: Tile, by_row: bool) -> Tile:
    (rows, cols), type = src.extents(), src.type
    if not by_row:
        return Tile.fitted((1, cols), (1, type.cols), type.element, "vec", "nd")
    return Tile.fitted((rows, 1), (type.rows, 1), type.element, "vec", "dn")


def _parameters(op: Op) -> tuple[list[OpParameter], list[OpParameter]]:
    """Those that are positional, and the keywords."""
    required = " ".join(slot.role for slot in op.operands if slot.arity != "?")
    positional = []
    for word in _POSITIONAL.get(_short(op), required).split():
        name, _, key = word.removesuffix("?").partition("=")
        positional.append(OpParameter(name, key or name, word.endswith("?") or (name == "dst" and bool(_maker(op)))))
    placed = {parameter.key for parameter in positional}
    keywords = []
    for key in (*op.by_role, *op.attrs):
        if key not in placed:
            name = (
                _KEYWORDS.get(f"{_short(op)}.{key}") or _KEYWORDS.get(key) or re.sub("(?<=[a-z])([A-Z])", r"_\1", key)
            )
            keywords.append(OpParameter(name.lower(), key, key in op.by_role or op.attrs[key].default is not None))
    return positional, keywords


def _annotation(op: Op, parameter: OpParameter) -> str:
    if slot := op.by_role.get(parameter.key):
        text = " | ".join(KIND_NAMES.get(kind, "Traced") for kind in slot.kinds)
        text = f"{text} | Sequence[{text}]" if slot.arity == "*" else text
    else:
        _, default, enum = op.attrs[parameter.key]
        plain = {bool: "bool", int: "int | str" if parameter.key == "upperOrLower" else "int"}.get(type(default), "str")
        text = "str | Choice" if enum else plain
    return f"{text} | None" if parameter.optional else text


def _returned(op: Op) -> str:
    if op.syntax.results:
        return "Handle" if isinstance(_RESULTS.get(_short(op)), t.Opaque) else "Scalar"
    return "Tile" if "dst" in op.by_role and op.by_role["dst"].kinds == (t.Tile,) else "None"


def _documented(op: Op) -> Iterator[str]:
    positional, keywords = _parameters(op)
    names = {parameter.key: parameter.name for parameter in positional + keywords}
    verbs = {Effect.READ: "reads", Effect.WRITE: "writes", Effect.UPDATE: "updates", Effect.SCRATCH: "may overwrite"}
    touched = {
        verb: [names[slot.role] for slot in op.operands if slot.effect is effect] for effect, verb in verbs.items()
    }
    effects = "; ".join(f"{verb} {', '.join(roles)}" for verb, roles in touched.items() if roles)
    yield f"`{op.name}`: {effects}." if effects else f"`{op.name}`."
    notes = []
    if _maker(op):
        notes.append("Left out, dst is acc_in." if "acc" in op.by_role else "Left out, dst is allocated.")
    for name, _, enum in op.attrs.values():
        if enum:
            notes += _wrapped(f"{names[name]}: {', '.join(ENUMS[enum].cases)}")
    if notes:
        yield from ("", *notes, "")


def _wrapped(text: str) -> list[str]:
    return re.findall(r"\S.{0,110}(?=\s|$)", text)


def definition(name: str, op: Op) -> str:
    """The `def` line and the docstring: all of a stub, and the head of the real function."""
    positional, keywords = _parameters(op)
    last_required = max((at for at, parameter in enumerate(positional) if not parameter.optional), default=-1)

    def declared(parameter: OpParameter, has_default: bool) -> str:
        text = f"{parameter.name}: {_annotation(op, parameter)}"
        return f"{text} = None" if has_default else text

    parts = [declared(parameter, at > last_required) for at, parameter in enumerate(positional)]
    if op.action == "tsync":
        parts = [f"*{positional[0].name}: Traced"]
    if keywords:
        parts += ["*", *(declared(parameter, parameter.optional) for parameter in keywords)]
    doc = re.sub(r"\n +\n", "\n\n", "\n    ".join(_documented(op)))
    return f'def {name}({", ".join(parts)}) -> {_returned(op)}:\n    """{doc}"""\n'


def _scratch(src: Tile) -> Tile | None:
    """The compiler supplies a reduction's scratch tile, but ptoas does so only if the valid shape is static."""
    return Tile.scratch(src.type.shape, src.type.element) if None in src.type.valid else None


def _with_usable_layouts(op: Op, given: dict[str, Any]) -> dict[str, Any]:
    """A reduction or a broadcast takes its matrix by rows, and a lone column by columns. Others are copied first."""

    def usable(role: str, tile: object) -> object:
        if not isinstance(tile, Tile) or role not in ("src", "src0", "src1"):
            return tile
        return by_columns(tile) if role == "src1" and "rowexpand" in op.name and unit_axes(tile)[1] else by_rows(tile)

    return {role: usable(role, tile) for role, tile in given.items()}


def _drops_padding(src: object, dst: object) -> bool:
    """A load into L1 pads its tile to suit either factor. A `tmov` cannot leave that padding behind."""
    if not (isinstance(src, Tile) and isinstance(dst, Tile) and src.type.space == "mat"):
        return False
    is_smaller = src.type.shape != dst.type.shape and dst.type.rows <= src.type.rows and dst.type.cols <= src.type.cols
    return is_smaller and dst.type.space in ("left", "right") and src.type.valid == dst.type.valid


def _merge_counts() -> Handle:
    """Where a merge of several lists reports how many elements it took from each."""
    zeros = bracketed("dense<0>")
    zeros.type = t.Array("vector", (4,), t.Scalar("i16"))
    return Handle(current().emit("arith.constant", None, {"value": zeros}, [zeros.type], "executed").result)


def _result(op: Op, given: Mapping[str, Any]) -> Traced:
    type = _RESULTS.get(_short(op)) or _tile(given, "src").type.element
    inst = issue(op.name, given, [type])
    return scalar_of(inst.result) if isinstance(type, t.Scalar) else Handle(inst.result)


def function(name: str, op: Op, module: str) -> Callable[..., Any]:
    maker, gives_tile = _maker(op), _returned(op) == "Tile"
    is_elementwise = op.compute.startswith("elementwise.") and "expand" not in op.name

    def call(given: dict[str, Any]) -> Any:
        if op.syntax.results:
            return _result(op, given)
        if maker and given["dst"] is None:
            if op.compute.startswith("reduce.") or "expand" in op.name:
                given = _with_usable_layouts(op, given)
            given["dst"] = maker(given)
        if op.compute.startswith("reduce.row") and given["tmp"] is None:
            given["tmp"] = _scratch(_tile(given, "src"))
        if "executed" in given and given["executed"] is given["block_len"] is None:
            given["executed"] = _merge_counts()
        if op.name == "pto.tcvt":
            convert(given)
        elif op.name == "pto.tmov" and _drops_padding(given["src"], given["dst"]):
            issue("pto.textract", {"src": given["src"], "row": 0, "col": 0, "dst": given["dst"]})
        elif is_elementwise:
            issue_elementwise(op.name, given)
        else:
            issue(op.name, given)
        return given["dst"] if gives_tile else None

    # Compiled from text so that Python itself binds the arguments, and `help` shows what the stub does.
    items = ", ".join(f"{p.key!r}: {p.name}" for group in _parameters(op) for p in group)
    namespace: dict[str, Any] = {"call": call, "__name__": module}
    exec(compile(f"{definition(name, op)}    return call({{{items}}})", __file__, "exec"), namespace)
    made: Callable[..., Any] = namespace[name]
    return made


def lookup(namespace: dict[str, Any], ops: Mapping[str, Op], name: str) -> Callable[..., Any]:
    """A module's `__getattr__`: makes a function when it is first asked for."""
    if name not in ops:
        raise missing(namespace["__name__"].replace("ptolab.dsl", "pto"), name, [*ops, *namespace["__all__"]])
    return namespace.setdefault(name, function(name, ops[name], namespace["__name__"]))  # type: ignore[no-any-return]


def missing(owner: str, name: str, names: list[str]) -> AttributeError:
    return AttributeError(f"{owner} has no '{name}'{did_you_mean(name, names, owner + '.')}")
