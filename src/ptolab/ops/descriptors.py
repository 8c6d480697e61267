"""Ops that describe memory without touching it: pointers, tensor views and tiles."""

from __future__ import annotations

from ptolab.ir import Inst
from ptolab.ir import types as t
from ptolab.ir.nodes import constant_of
from ptolab.ops import conv
from ptolab.ops import descriptor_rules as d
from ptolab.ops import rules as r
from ptolab.ops.definition import ANY, POINTER, TILE, VIEW, Attr, Op, integer, like, takes, typed
from ptolab.traits import Trait

_PLACEMENT = (integer("addr?"), integer("valid_row?"), integer("valid_col?"))
_ALLOC = "[? addr = $addr?][? valid_row = $valid_row?][? valid_col = $valid_col?]{} : results"
_RETYPE = "$src{} : types -> results"
_OF_TILE = r.require(lambda use: isinstance(use.inst["src"].type, t.Tile), "src must be a tile")


def _partition_type(inst: Inst) -> list[t.Type]:
    source = inst["source"].type
    assert isinstance(source, t.View)
    # As in ptoas, only `arith.constant` makes an extent static.
    sizes = (
        constant_of(size) if size.maker and size.maker.name == "arith.constant" else None for size in inst.all("sizes")
    )
    shape = tuple(int(size) if isinstance(size, int) and size >= 0 else None for size in sizes)
    return [t.View(shape, source.element, partition=True, layout=source.layout)]


ROWS = (
    Op(
        "addptr",
        [takes("ptr", POINTER), integer("offset")],
        "$ptr, $offset{} : ^ptr[?, ^offset?] -> results",
        results=1,
        infer=like("ptr"),
        rules=d.ADD_POINTER,
        cpp="$ptr + $offset",
    ),
    *(
        Op(name, [takes("src", ANY)], _RETYPE, action="castptr", results=1, rules=d.CAST_POINTER, cpp="(^result)$src")
        for name in ("castptr", "ptrtoint", "inttoptr")
    ),
    Op(
        "make_tensor_view",
        [takes("ptr", POINTER), integer("shape*"), integer("strides*")],
        "$ptr, shape = [$shape], strides = [$strides]{} : results",
        attrs=[Attr("layout", "", "layout")],
        results=1,
        rules=d.TENSOR_VIEW,
    ),
    Op(
        "partition_view",
        [takes("source", VIEW), integer("offsets*"), integer("sizes*")],
        "$source, offsets = [$offsets], sizes = [$sizes]{} : ^source[? -> results?]",
        results=1,
        infer=_partition_type,
        rules=d.PARTITION,
    ),
    *(
        Op(
            f"get_tensor_view_{name}",
            [takes("view", VIEW), integer("axis")],
            "$view, $axis : ^view -> results",
            action="view_property",
            compute=name,
            results=1,
        )
        for name in ("dim", "stride")
    ),
    Op("declare_global", (), "{} -> results", results=1, rules=[r.gives_a(t.View)]),
    Op(
        "alloc_tile", _PLACEMENT, _ALLOC, results=1, traits=Trait.CONV_TILES, rules=conv.or_else(conv.ALLOCATE, d.ALLOC)
    ),
    Op("alloc_multi_tile", _PLACEMENT, _ALLOC, results=1, rules=d.ALLOC_MANY),
    Op(
        "multi_tile_get",
        [takes("source", (t.MultiTile,)), integer("slot")],
        "$source[$slot]{} : ^source -> results",
        results=1,
        rules=d.SLOT,
    ),
    Op("declare_tile", (), "{} -> results", results=1, rules=[r.gives_a(t.Tile)]),
    Op(
        "tassign",
        [takes("tile", TILE), integer("addr")],
        "$tile, $addr{} : ^tile -> results",
        results=1,
        rebinds="tile",
        traits=Trait.CONV_TILES,
        rules=d.ASSIGN,
    ),
    # The same bytes, with an address and a valid shape that can change apart from those of the source.
    Op(
        "copy_tile_descriptor",
        [takes("src", TILE)],
        "$src{} : types",
        results=1,
        infer=like("src"),
        traits=Trait.CONV_TILES,
        rules=[r.gives(lambda use: use.inst["src"].type)],
    ),
    Op(
        "subview",
        [takes("source", TILE), integer("offsets*"), integer("valid_row?"), integer("valid_col?")],
        "$source[$offsets] sizes @sizes[? valid [$valid_row, $valid_col]?]{} : ^source -> results",
        results=1,
        rules=d.SUBVIEW,
    ),
    Op("treshape", [takes("src", TILE)], _RETYPE, action="retype", results=1, rules=d.RETYPE),
    Op("bitcast", [takes("src", ANY)], _RETYPE, action="retype", results=1, rules=d.RETYPE),
    Op(
        "set_validshape",
        [takes("tile", TILE), integer("valid_row"), integer("valid_col")],
        "$tile, $valid_row, $valid_col{} : ^tile",
        rebinds="tile",
        rules=d.SET_VALID,
    ),
    Op("get_validshape", [takes("src", TILE)], "$src{} : types", results=2, infer=typed(t.INDEX, t.INDEX)),
    *(
        Op(
            f"tile_valid_{axis}",
            [takes("src", ANY)],
            _RETYPE,
            action="valid_extent",
            compute=axis,
            results=1,
            rules=[_OF_TILE],
        )
        for axis in ("rows", "cols")
    ),
    Op("tile_buf_addr", [takes("src", ANY)], _RETYPE, results=1, rules=[_OF_TILE], cpp="(^result)$src.data()"),
    Op(
        "tget_scale_addr",
        [takes("src", TILE), takes("dst", TILE)],
        "ins($src : types) outs($dst : types)",
        rebinds="dst",
        rules=d.SCALE_ADDRESS,
        cpp="TASSIGN($dst, GetScaleAddr($src.data()))",
    ),
    *(Op(f"section.{kind}", (), "region", action="section", compute=kind) for kind in ("cube", "vector")),
)
