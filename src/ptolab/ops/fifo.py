"""The rings through which the cube core and the vector cores pass tiles (TPUSH, TPOP, TFREE).

The dialect calls them pipes. Here they are fifos, and "pipe" is kept for the queues inside a core. Each op has a
front-end form, which names its fifo by `id`, and a lowered form, which takes a handle.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.ops import rules as r
from ptolab.ops.definition import HANDLE, POINTER, TILE, VIEW, Attr, Op, OpView, Pointed, integer, reads, takes, writes
from ptolab.ops.move import space_of
from ptolab.target import Pipe, Target
from ptolab.traits import Trait


class Conversion(NamedTuple):
    """One `quant` of an `acc_push_epilogue`: what the fixpipe does to an accumulator as it is pushed."""

    cpp: str  # a case of QuantMode_t
    source: str  # element types, as in `ops.rules`
    result: str
    scale: str = ""  # "scalar" or "vector", if it needs a `set_quant_*`
    only_a5: bool = False


CONVERSIONS = {
    "no_convert": Conversion("NoQuant", "f32 i32", "f32 i32"),
    "f32_f16": Conversion("F322F16", "f32", "f16"),
    "f32_bf16": Conversion("F322BF16", "f32", "bf16"),
    "req8_scalar": Conversion("REQ8", "i32", "si8 ui8", "scalar"),
    "req8_vec": Conversion("VREQ8", "i32", "si8", "vector"),
    "deqf16_scalar": Conversion("DEQF16", "i32", "f16", "scalar"),
    "deqf16_vec": Conversion("VDEQF16", "i32", "f16", "vector"),
    "qf322b8_pre_scalar": Conversion("QF322B8_PRE", "f32", "si8 ui8", "scalar"),
    "qf322b8_pre_vec": Conversion("VQF322B8_PRE", "f32", "si8", "vector"),
    "qf322f16_pre_scalar": Conversion("QF322F16_PRE", "f32", "f16", "scalar"),
    "qf322bf16_pre_scalar": Conversion("QF322BF16_PRE", "f32", "bf16", "scalar"),
    "qs322bf16_pre_scalar": Conversion("QS322BF16_PRE", "i32", "bf16", "scalar", only_a5=True),
    "qs322bf16_pre_vec": Conversion("VQS322BF16_PRE", "i32", "bf16", "vector", only_a5=True),
    "qf322hif8_pre_scalar": Conversion("QF322HIF8_PRE", "f32", "hif8", "scalar", only_a5=True),
    "qf322fp8_pre_scalar": Conversion("QF322FP8_PRE", "f32", "f8E4M3FN", "scalar", only_a5=True),
}
EPILOGUE_LAYOUTS = {"nz2nd": "ND", "nz2dn": "DN", "nz2nz": "NZ"}  # and the layout of the tile that is popped
_EPILOGUE_CHOICES: dict[str, Collection[str]] = {
    "layout": EPILOGUE_LAYOUTS,
    "quant": CONVERSIONS,
    "relu": ("no_relu", "normal_relu"),
}


def _known_attrs(use: OpView) -> Iterator[str]:
    """An option that would be ignored is refused. Those with a dialect's prefix are other tools' notes."""
    known = (*use.op.attrs, *(["acc_push_epilogue"] if use.op.action == "open_fifo" else []))
    for name in use.inst.attrs:
        if name not in known and "." not in name:
            yield f"it has no attribute '{name}'; it takes {', '.join(known)}"
    if use.inst.attrs.get("id", 0) < 0:
        yield "the id must not be negative"


def _epilogue(use: OpView) -> Iterator[str]:
    given = use.inst.attrs.get("acc_push_epilogue")
    if given is None:
        return
    for key, choices in _EPILOGUE_CHOICES.items():
        if not isinstance(given, dict) or given.get(key) not in choices:
            yield Pointed(f"the {key} of acc_push_epilogue must be {r.either(list(choices))}", "#pto.acc_push_epilogue")
    if use.attr("dir_mask") != 1 or not (use.attr("nosplit") or use.inst.results):
        yield "acc_push_epilogue needs dir_mask = 1 and nosplit = true: the fixpipe converts only whole tiles"
    if CONVERSIONS[given["quant"]].only_a5 and not use.target.is_a5:
        yield f"the conversion {given['quant']} exists only on A5"


def _entry_operands(use: OpView) -> Iterator[str]:
    inst = use.inst
    entry = inst.result if inst.results else inst.get("entry")
    type = entry.type if entry else None
    if inst.results and not isinstance(type, t.View if use.op.action == "alloc_entry" else t.Tile | t.View):
        yield f"the result cannot be {type}"
    if "lane" in use and not (use.attr("split") and isinstance(type, t.Tile) and type.space == "vec"):
        yield "aiv_subblockid says which half of a split vec tile is meant, so it needs one, and a split other than 0"
    if "valid_row" in use and not (isinstance(type, t.Tile) and None in type.valid):
        yield "it is given a valid shape, so its result must be a tile that leaves the valid shape open (?x?)"


_OPENS = (_known_attrs, _epilogue)
_TRANSFERS = (_known_attrs, r.attr_in("split", range(5)), _entry_operands)


def _push_pipe(inst: Inst, target: Target) -> Pipe:
    return Pipe.FIX if inst.name == "pto.tpush_to_aiv" or space_of(inst["entry"]) == "acc" else Pipe.MTE3


_ENTRY = TILE + VIEW
_FRONT = [Attr("id", 0), Attr("split", 0)]
_LOWERED = [Attr("split", 0)]
_SHAPE = [
    Attr("dir_mask", 0),
    Attr("slot_size", 0),
    Attr("slot_num", 0),
    Attr("local_slot_num", 0),
    Attr("nosplit", False),
]
_FIFO = takes("fifo", HANDLE)
_LANE = integer("lane?")
_VALID = (integer("valid_row?"), integer("valid_col?"))
_BY_ID = "bare{id split}"
_ON_LANE = "[? aiv_subblockid($lane)?]"
_SHAPE_FORM = "bare{id dir_mask slot_size slot_num local_slot_num flag_base nosplit acc_push_epilogue}"
_BUFFERS = ("gm_slot_buffer", "gm_slot_tensor", "c2v_consumer_buf", "v2c_consumer_buf")


def _front_end_forms() -> list[str]:
    """Any of the named buffers, in order."""
    choices = ([name for bit, name in enumerate(_BUFFERS) if mask >> bit & 1] for mask in range(15, -1, -1))
    return [f"{_SHAPE_FORM} ({', '.join(f'{name} = ${name} : types' for name in names)})" for names in choices]


_is_named = r.require(lambda use: isinstance(use.attr("name"), str), "name must be a string")

ROWS = (
    Op(
        "reserve_buffer",
        (),
        "bare{name size location auto base}{} -> results",
        attrs=[
            Attr("name"),
            Attr("size", 0),
            Attr("location", None, "address_space"),
            Attr("auto", False),
            Attr("base", -1),
        ],
        rules=[
            _is_named,
            r.attr_in("location", ("vec", "mat")),
            r.require(lambda use: use.attr("size") > 0, "size must be above 0"),
            r.require(lambda use: use.attr("auto") or use.attr("base") >= 0, "with auto = false it needs a base"),
        ],
        results=1,
        aliases={"autoAlloc": "auto"},
    ),
    Op(
        "import_reserved_buffer",
        (),
        "bare{name peer_func}{} -> results",
        attrs=[Attr("name"), Attr("peer_func")],
        rules=[_is_named],
        results=1,
    ),
    *(
        Op(
            f"{core}_initialize_pipe",
            [takes(f"{name}?", POINTER + VIEW) if name.startswith("gm") else integer(f"{name}?") for name in _BUFFERS],
            *_front_end_forms(),
            action="open_fifo",
            compute=kind,
            attrs=[Attr("id", 0), *_SHAPE],
            rules=_OPENS,
        )
        for core, kind in (("aic", "cube"), ("aiv", "vector"))
    ),
    Op(
        "initialize_l2g2l_pipe",
        [takes("gm_addr", POINTER + VIEW), integer("local_addr?"), integer("peer_local_addr?")],
        _SHAPE_FORM + " ($gm_addr : types[?, $local_addr : types?][?, $peer_local_addr : types?]){} -> results",
        action="open_fifo",
        attrs=[*_SHAPE, Attr("flag_base", -1)],
        rules=_OPENS,
        results=1,
    ),
    Op(
        "initialize_l2l_pipe",
        [integer("local_addr"), integer("peer_local_addr?")],
        _SHAPE_FORM + " ($local_addr : types[?, $peer_local_addr : types?]){} -> results",
        action="open_fifo",
        attrs=[*_SHAPE, Attr("flag_base", -1)],
        rules=_OPENS,
        results=1,
    ),
    *(
        op
        for peer, lane, on_lane in (("aiv", (), ""), ("aic", (_LANE,), _ON_LANE))
        for op in (
            Op(
                f"talloc_to_{peer}",
                (),
                _BY_ID + "{} -> results",
                action="alloc_entry",
                attrs=_FRONT,
                rules=_TRANSFERS,
                results=1,
            ),
            Op(
                f"tpush_to_{peer}",
                [reads("entry", kinds=_ENTRY), *lane],
                "($entry : types)" + _BY_ID + on_lane,
                action="push",
                traits=Trait.PUSH,
                pipe=_push_pipe,
                attrs=_FRONT,
                rules=_TRANSFERS,
            ),
            Op(
                f"tpop_from_{peer}",
                [*_VALID, *lane],
                "[?($valid_row, $valid_col)?]" + _BY_ID + on_lane + "{} -> results",
                action="pop",
                traits=Trait.POP | Trait.SYNCHRONIZES | Trait.STATEFUL,
                attrs=_FRONT,
                rules=_TRANSFERS,
                results=1,
            ),
            Op(
                f"tfree_from_{peer}",
                [takes("entry?", _ENTRY)],
                "[?($entry : types)?]" + _BY_ID,
                action="free",
                traits=Trait.FREE,
                attrs=_FRONT,
                rules=_TRANSFERS,
            ),
        )
    ),
    Op(
        "talloc",
        [takes("entry", VIEW), _FIFO],
        "($entry, $fifo : types)bare{split}",
        action="alloc_entry",
        attrs=_LOWERED,
        rules=_TRANSFERS,
        rebinds="entry",
    ),
    Op(
        "tpush",
        [reads("entry", kinds=_ENTRY), _FIFO, _LANE],
        "($entry, $fifo : types)bare{split}" + _ON_LANE,
        action="push",
        traits=Trait.PUSH,
        pipe=_push_pipe,
        attrs=_LOWERED,
        rules=_TRANSFERS,
    ),
    Op(
        "tpop",
        [writes("entry", kinds=_ENTRY), _FIFO, _LANE],
        "($entry, $fifo : types)bare{split}" + _ON_LANE,
        action="pop",
        traits=Trait.POP | Trait.SYNCHRONIZES | Trait.STATEFUL,
        attrs=_LOWERED,
        rules=_TRANSFERS,
        rebinds="entry",
    ),
    Op(
        "tfree",
        [takes("entry?", _ENTRY), _FIFO],
        "([?$entry, ?]$fifo : types)bare{split}",
        action="free",
        traits=Trait.FREE,
        attrs=_LOWERED,
        rules=_TRANSFERS,
    ),
    # The scale for the fixpipe conversion of the pushes that follow.
    Op(
        "set_quant_scalar",
        [takes("scale")],
        "($scale : types)bare{id}",
        action="set_quant",
        attrs=[Attr("id", 0)],
        rules=[_known_attrs, r.elements("scale", "f32")],
    ),
    Op(
        "set_quant_vector",
        [takes("scale", TILE)],
        "($scale : types)bare{id}",
        action="set_quant",
        attrs=[Attr("id", 0)],
        rules=[_known_attrs, r.in_space("scale", "scaling"), r.elements("scale", "i64")],
    ),
)
