"""Supplies the scratch tiles that the IR lets an author leave out, but that pto-isa's calls take.

The sizes follow what the library's A2/A3 code uses. Most A5 calls take the tile and never touch it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from ptolab.ir import Inst, Module
from ptolab.ir import types as t
from ptolab.ops import OPS, OpView
from ptolab.ops import rules as r
from ptolab.ops.extents import Scratch
from ptolab.passes.normalize import blocks_of
from ptolab.target import KIB, Target

_I8 = t.Scalar("i8")
_ROW_EXPAND_BYTES = 8 * KIB


def _vec(rows: int, cols: int, element: t.Scalar, valid_cols: int | None = None) -> t.Tile:
    rows, cols = max(rows, 1), max(cols, 1)
    whole = r.round_up(cols, r.BLOCK_BYTES // element.size)
    return t.Tile("vec", rows, whole, element, (rows, cols if valid_cols is None else valid_cols))


def _like(role: str, element: t.Scalar | None = None) -> Callable[[OpView], t.Tile]:
    def make(use: OpView) -> t.Tile:
        tile = use.tile(role)
        return replace(_vec(tile.rows, tile.cols, element or tile.element), valid=use.valid(role))

    return make


def _rows_of(role: str, rows: int) -> Callable[[OpView], t.Tile]:
    return lambda use: _vec(rows, use.tile(role).cols, use.element(role), use.valid(role)[1])


def _prelu(use: OpView) -> t.Tile:
    rows, cols = use.valid("dst")
    tile = _vec(rows + 1, -(-cols // 8), _I8)
    return replace(tile, valid=(rows, tile.valid[1]))


def _grown(use: OpView, tile: t.Tile) -> t.Tile:
    """The tile itself if it is as large as the op's row demands, or else one that is."""
    for rule in use.op.rules:
        if isinstance(rule, Scratch):
            rows, size = rule.need(use)
            pitch = tile.size if rows == 1 else tile.cols * tile.element.size
            if tile.rows < rows or pitch < size:
                return _vec(rows, -(-size // tile.element.size), tile.element)
    return tile


def _row_expand(use: OpView) -> t.Tile | None:
    """A column of scalars is first spread over whole blocks."""
    if all(use.tile(role).blayout == "row_major" for role in ("src0", "src1")):
        return None
    return _vec(1, _ROW_EXPAND_BYTES // use.element("dst").size, use.element("dst"))


def _narrowing(use: OpView) -> t.Tile | None:
    """Without saturation, A2/A3 narrows by way of 32-bit integers."""
    source, dest = use.element("src"), use.element("dst")
    if use.attr("satmode") != "OFF" or not r.is_one_of(dest, {"f32": "i16", "f16": "i16 i8"}.get(source.name, "")):
        return None
    rows, cols = use.valid("dst")
    if source.name == "f16":
        width = min(cols, 64)
        return _vec(1, max(32 * -(-width // 8), (128 + 32 * -(-width // 16)) * (dest.bits == 8)), _I8)
    tails = {cols % 64} if use.tile("dst").valid[1] is not None else {min(cols, 63)}
    tail = max(32 * ((min(rows, 255) - 1) * (use.tile("src").cols // 8) + -(-n // 8)) * bool(n) for n in tails)
    return _vec(1, max(256 * min(cols // 64, 255), tail), _I8)


def _tree_sum(use: OpView) -> t.Tile | None:
    rows, cols = use.valid("src")
    return _vec(-(-rows // 2), cols, use.element("src")) if use.attr("isBinary") else None


def _power(use: OpView) -> t.Tile | None:
    return _like("dst")(use) if use.element("dst").is_float else None


def _sort_tail(use: OpView) -> t.Tile | None:
    """Only a last group of fewer than 32 needs one."""
    source = use.inst["src"]
    cols = use.tile(source).valid[1]
    if cols is None and source.maker and source.maker.name == "pto.alloc_tile":
        cols = r.constant(use, source.maker["valid_col"])
    return None if cols is not None and cols % 32 == 0 else _like("src")(use)


def _merge(use: OpView) -> t.Tile | None:
    if "executed" not in use:
        return None
    total = sum(use.tile(source).cols for source in use.inst.all("srcs"))
    return _vec(1, max(total, use.tile("dst").cols), use.element("dst"))


Maker = Callable[[OpView], t.Tile | None]

_REDUCTIONS = ("trowmax", "trowmin", "trowsum", "trowprod", "trowargmax", "trowargmin", "tcolargmax", "tcolargmin")
_ROW_EXPANDS = tuple(f"pto.trowexpand{name}" for name in ("add", "sub", "mul", "div", "max", "min"))
# With no tile, a row expansion uses the top 8 KiB of UB, which an author at level 3 keeps free; tci counts in scalars.
_CAN_DO_WITHOUT = (*_ROW_EXPANDS, "pto.tci")

_EVERYWHERE: Mapping[str, Maker] = {
    "pto.tcolsum": _tree_sum,
    "pto.tpow": _power,
    "pto.tpows": _power,
    "pto.tsort32": _sort_tail,
    "pto.tmrgsort": _merge,
}
_IDLE_ON_A5: Mapping[str, Maker] = {
    **{f"pto.{name}": _like("src") for name in (*_REDUCTIONS, "ttrans")},
    "pto.txor": _like("dst"),
    "pto.txors": _like("dst"),
    "pto.tprelu": _prelu,
    "pto.trem": _rows_of("dst", 1),
    "pto.trems": _rows_of("dst", 1),
    "pto.tsel": lambda use: _vec(1, 16, t.I32),
    "pto.tgather": lambda use: _like("indices")(use) if "indices" in use else None,
    "pto.tsels": _rows_of("src0", 1),
}
_BEFORE_A5: Mapping[str, Maker] = {
    **_EVERYWHERE,
    **_IDLE_ON_A5,
    **dict.fromkeys(_ROW_EXPANDS, _row_expand),
    "pto.tci": lambda use: _vec(1, 448 if use.element("dst").bits == 16 else 192, t.F32),
    "pto.tquant": _like("src", t.F32),
    "pto.tcvt": _narrowing,
}


def add_scratch(module: Module, target: Target, level: int) -> None:
    """Allocates each scratch tile that is missing. At level 3 nothing would place it, so the author must give it."""

    def needed(use: OpView) -> t.Tile | None:
        if level == 3 and use.inst.name in _CAN_DO_WITHOUT:
            return None
        tile = makers[use.inst.name](use)
        if tile and level == 3:
            raise use.inst.error(
                f"{use.inst.name}: here it needs a tmp tile such as {tile}. At level 3 you must place one and pass it"
            )
        return tile

    makers = _EVERYWHERE if target.is_a5 else _BEFORE_A5
    for use in _supply(module, target, dict.fromkeys(makers, needed)):
        use.inst["tmp"].type = _grown(use, use.tile("tmp"))


def add_idle_scratch(module: Module, target: Target) -> None:
    """Gives A5's calls the tiles that they take but never touch. These get no address."""

    def one_block(use: OpView) -> t.Tile | None:
        tile = _IDLE_ON_A5[use.inst.name](use)
        return _vec(1, r.BLOCK_BYTES // tile.element.size, tile.element) if tile else None

    if target.is_a5:
        _supply(module, target, dict.fromkeys(_IDLE_ON_A5, one_block))


def _supply(module: Module, target: Target, makers: Mapping[str, Maker]) -> list[OpView]:
    """Gives the ops that got a tile."""
    supplied = []
    for function, _ in module.functions():
        for block in blocks_of(function):
            insts = []
            for inst in block.insts:
                if inst.name in makers and "tmp" not in inst.roles:
                    use = OpView(OPS[inst.name], inst, target)
                    if tile := makers[inst.name](use):
                        insts.append(Inst.build("pto.alloc_tile", results={"tmp": tile}, at=inst))
                        inst.set("tmp", insts[-1].result)
                        supplied.append(use)
                insts.append(inst)
            block.insts = insts
    return supplied
