"""The rings through which the cube core and the vector cores pass tiles (TPUSH, TPOP, TFREE).

The dialect calls them pipes. Here they are fifos, and "pipe" is kept for the queues inside a core. Each op has a
front-end form, which names its fifo by `id`, and a lowered form, which takes a handle.
"""

from __future__ import annotations

from ptolab.ir import Inst
from ptolab.ops.move import space_of
from ptolab.ops.row import ANY, HANDLE, POINTER, TILE, VIEW, Attr, Op, reads, takes, writes
from ptolab.target import Pipe, Target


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
_LANE = takes("lane?")
_VALID = (takes("valid_row?"), takes("valid_col?"))
_BY_ID = "bare{id split}"
_ON_LANE = "[? aiv_subblockid($lane)?]"
_SHAPE_FORM = "bare{id dir_mask slot_size slot_num local_slot_num flag_base nosplit acc_push_epilogue}"
_BUFFERS = ("gm_slot_buffer", "gm_slot_tensor", "c2v_consumer_buf", "v2c_consumer_buf")


def _front_end_forms() -> list[str]:
    """Any of the named buffers, in order."""
    choices = ([name for bit, name in enumerate(_BUFFERS) if mask >> bit & 1] for mask in range(15, -1, -1))
    return [f"{_SHAPE_FORM} ({', '.join(f'{name} = ${name} : types' for name in names)})" for names in choices]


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
        results=1,
        aliases={"autoAlloc": "auto"},
    ),
    Op(
        "import_reserved_buffer",
        (),
        "bare{name peer_func}{} -> results",
        attrs=[Attr("name"), Attr("peer_func")],
        results=1,
    ),
    *(
        Op(
            f"{core}_initialize_pipe",
            [takes(f"{name}?", ANY) for name in _BUFFERS],
            *_front_end_forms(),
            action="open_fifo",
            compute=kind,
            attrs=[Attr("id", 0), *_SHAPE],
        )
        for core, kind in (("aic", "cube"), ("aiv", "vector"))
    ),
    Op(
        "initialize_l2g2l_pipe",
        [takes("gm_addr", POINTER + VIEW), takes("local_addr?"), takes("peer_local_addr?")],
        _SHAPE_FORM + " ($gm_addr : types[?, $local_addr : types?][?, $peer_local_addr : types?]){} -> results",
        action="open_fifo",
        attrs=[*_SHAPE, Attr("flag_base", -1)],
        results=1,
    ),
    Op(
        "initialize_l2l_pipe",
        [takes("local_addr"), takes("peer_local_addr?")],
        _SHAPE_FORM + " ($local_addr : types[?, $peer_local_addr : types?]){} -> results",
        action="open_fifo",
        attrs=[*_SHAPE, Attr("flag_base", -1)],
        results=1,
    ),
    *(
        op
        for peer, lane in (("aiv", ()), ("aic", (_LANE,)))
        for op in (
            Op(f"talloc_to_{peer}", (), _BY_ID + "{} -> results", action="alloc_entry", attrs=_FRONT, results=1),
            Op(
                f"tpush_to_{peer}",
                [reads("entry", kinds=_ENTRY), *lane],
                "($entry : types)" + _BY_ID + _ON_LANE * len(lane),
                action="push",
                pipe=_push_pipe,
                attrs=_FRONT,
            ),
            Op(
                f"tpop_from_{peer}",
                [*_VALID, *lane],
                "[?($valid_row, $valid_col)?]" + _BY_ID + _ON_LANE * len(lane) + "{} -> results",
                action="pop",
                attrs=_FRONT,
                results=1,
            ),
            Op(
                f"tfree_from_{peer}",
                [takes("entry?", _ENTRY)],
                "[?($entry : types)?]" + _BY_ID,
                action="free",
                attrs=_FRONT,
            ),
        )
    ),
    Op(
        "talloc",
        [takes("entry", VIEW), _FIFO],
        "($entry, $fifo : types)bare{split}",
        action="alloc_entry",
        attrs=_LOWERED,
        rebinds="entry",
    ),
    Op(
        "tpush",
        [reads("entry", kinds=_ENTRY), _FIFO, _LANE],
        "($entry, $fifo : types)bare{split}" + _ON_LANE,
        action="push",
        pipe=_push_pipe,
        attrs=_LOWERED,
    ),
    Op(
        "tpop",
        [writes("entry", kinds=_ENTRY), _FIFO, _LANE],
        "($entry, $fifo : types)bare{split}" + _ON_LANE,
        action="pop",
        attrs=_LOWERED,
        rebinds="entry",
    ),
    Op(
        "tfree",
        [takes("entry?", _ENTRY), _FIFO],
        "([?$entry, ?]$fifo : types)bare{split}",
        action="free",
        attrs=_LOWERED,
    ),
    # The scale for the fixpipe conversion of the pushes that follow.
    Op("set_quant_scalar", [takes("scale")], "($scale : types)bare{id}", action="set_quant", attrs=[Attr("id", 0)]),
    Op(
        "set_quant_vector",
        [takes("scale", TILE)],
        "($scale : types)bare{id}",
        action="set_quant",
        attrs=[Attr("id", 0)],
    ),
)
