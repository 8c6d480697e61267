"""The conversions that a store, a move or a push may apply to what it reads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ptolab.ir import types as t
from ptolab.machine.memory import Array
from ptolab.machine.pad import Pad
from ptolab.machine.plans.place import Draft
from ptolab.machine.tiles import Region, TileRef
from ptolab.numerics.fixpipe import finish, quant_word
from ptolab.ops import Effect


class Outlet(NamedTuple):
    relu: bool = False
    scales: TileRef | None = None  # a word for each column
    scale_name: str = ""
    scalar: bool = False  # one word comes with each call

    @classmethod
    def of(cls, draft: Draft) -> Outlet:
        mode = draft.attr("reluPreMode")
        if mode not in ("no_relu", "normal_relu"):
            draft.refuse("unsupported", f"{draft.name} with reluPreMode {mode} is not modelled")
        scales = draft.ref("fp") if "fp" in draft and draft.tile("src").space == "acc" else None
        return cls(mode == "normal_relu", scales, repr(draft.inst.get("fp")), "pre_quant" in draft)

    @property
    def converts(self) -> bool:
        return self.relu or self.scalar or self.scales is not None

    def reading(self, draft: Draft, region: Region, dtype: np.dtype[Any]) -> Callable[[Pad], Callable[..., Array]]:
        """Binds a call that reads the region and gives it as `dtype`."""
        words = None
        if self.scales:  # the fixpipe reads 64-bit words, whatever the tile's type says
            words = draft.touch_flat(self.scale_name, "fp", self.scales, t.Scalar("ui64"), region.shape[1], Effect.READ)

        def bind(pad: Pad) -> Callable[..., Array]:
            read = pad.reader(region)
            if words:
                read_words = pad.reader(words)
                return lambda *_: finish(read(), dtype, self.relu, read_words())
            if self.scalar:
                return lambda scale: finish(read(), dtype, self.relu, quant_word(scale))
            if self.relu or (
                region.dtype != dtype and (region.layout.space == "acc" or region.dtype.itemsize != dtype.itemsize)
            ):
                return lambda: finish(read(), dtype, self.relu)
            return read if region.dtype == dtype else lambda: read().view(dtype)

        return bind
