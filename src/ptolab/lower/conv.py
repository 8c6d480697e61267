"""The ops on conv tiles, and the registers that `timg2col` reads."""

from __future__ import annotations

from ptolab.ir import Inst, Value
from ptolab.ir import types as t
from ptolab.ir.attributes import Real
from ptolab.lower.builder import CannotLower, InstBuilder
from ptolab.ops import OPS
from ptolab.ops.conv import ConvConfig, config_of

_FMATRIX_FIELDS = 6  # height, width and four paddings
_BOX_COLS = 16


def _config(inst: Inst) -> ConvConfig:
    config = config_of(inst["src"])
    if config is None:
        raise CannotLower(f"{inst.name}: {inst['src']} must come straight from its pto.alloc_tile", "unsupported")
    return config


def _bank(inst: Inst) -> int:
    """There are two sets of registers, A and B."""
    return 1 if OPS[inst.name].attr(inst, "fmatrixMode").startswith("b") else 0


class Img2colRegisters:
    """The registers of one function. They start as zeros, so a height of 0 means that nothing has set FMATRIX."""

    def __init__(self, prologue: InstBuilder) -> None:
        self._fmatrix = prologue.array(t.INDEX, 2 * _FMATRIX_FIELDS)
        self._padding = prologue.array(t.F32, 2)

    def set_up(self, b: InstBuilder, inst: Inst) -> None:
        b.check_rules()
        self._set(b, inst, OPS[inst.name].compute)

    def _set(self, b: InstBuilder, inst: Inst, register: str) -> None:
        config = _config(inst)
        if register == "fmatrix":
            for at, number in enumerate((config.fmap_h, config.fmap_w, *config.pad_list)):
                b.set(self._fmatrix, _bank(inst) * _FMATRIX_FIELDS + at, b.index(number))
        elif register == "padding":
            value = b.value("arith.constant", {}, t.F32, value=Real(config.pad_value))
            b.set(self._padding, self._padding_bank(b, inst), value)
        elif config.repeat_time != 1 or config.dst_mposition:
            raise CannotLower(f"{inst.name}: only repeat_time = 1 and dst_mposition = 0 are modelled", "unsupported")

    @staticmethod
    def _padding_bank(b: InstBuilder, inst: Inst) -> int:
        """A2/A3 has only one register for the padding (pto-isa `npu/*/TImg2col.hpp`)."""
        return _bank(inst) if b.target.is_a5 else 0

    def img2col(self, b: InstBuilder, inst: Inst) -> None:
        b.check_rules()
        config, tile = _config(inst), inst["src"].type
        assert isinstance(tile, t.ConvTile)
        if config.transpose or not config.channel_size or config.channel_size % tile.cols or tile.dims[0] != 1:
            message = f"{inst.name}: only one image, with whole blocks of channels and no transposition, is modelled"
            raise CannotLower(message, "unsupported")
        if OPS[inst.name].attr(inst, "fmatrixMode").endswith("_auto"):
            for register in ("fmatrix", "repeat", "padding"):
                self._set(b, inst, register)
        fmatrix = [b.get(self._fmatrix, _bank(inst) * _FMATRIX_FIELDS + at) for at in range(_FMATRIX_FIELDS)]
        with b.when(b.compare(fmatrix[0], "eq", 0)):
            b.halt("invalid", f"{inst.name}: no pto.set_fmatrix in this function has given this mode its feature map")
        window = (
            config.filter_h,
            config.filter_w,
            config.dilation_h,
            config.dilation_w,
            config.stride_h,
            config.stride_w,
        )
        operands = {
            "dst": [inst["dst"]],
            "src": [inst["src"]],
            "start": [b.index(inst.get(role) or 0) for role in ("pos_m", "pos_k")],
            "fmatrix": fmatrix,
            "pad_value": [b.get(self._padding, self._padding_bank(b, inst))],
            "window": [b.index(number) for number in window],
            "channels": [b.index(config.channel_size)],
        }
        b.add("ptolab.img2col", operands)


def extract_weights(b: InstBuilder, inst: Inst) -> None:
    """Weights in a fractal layout lie in L1 just as a K x N matrix of ZN boxes does."""
    b.check_rules()
    tile = inst["src"].type
    assert isinstance(tile, t.ConvTile)
    cols = tile.dims[-2] if len(tile.dims) == 5 else tile.dims[-3] * _BOX_COLS
    rows = tile.count // cols
    matrix = t.Tile("mat", rows, cols, tile.element, (rows, cols), "row_major", "col_major")
    source = b.value("pto.treshape", {"src": inst["src"]}, Value(inst["src"].name, matrix))
    b.add(inst.name, {"src": source, "row": inst["row"], "col": inst["col"], "dst": inst["dst"]})
