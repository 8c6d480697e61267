"""How loads and stores use the L2 cache. None of this changes a value."""

from __future__ import annotations

from collections.abc import Iterator

from ptolab.ir import types as t
from ptolab.ops import rules as r
from ptolab.ops.definition import Attr, Op, OpView, position, typed

_NEAREST_ALIAS = 1 << 32  # the uncached alias of global memory lies further from it than any one buffer is long

OFFSET = position("l2_offset?")  # in bytes, from an address to its uncached alias
LOAD_ATTRS = (Attr("cache_policy", "default", "load_cache_policy"), Attr("l2_hint", "", "load_l2_hint"))
STORE_HINT = Attr("l2_hint", "", "store_l2_hint")


def bypasses(use: OpView) -> bool:
    """Whether a load goes through the uncached alias. ptoas adds the offset only under that policy."""
    return "l2_offset" in use and use.attr("cache_policy") == "l2_bypass"


def _offset_is_an_alias(use: OpView) -> Iterator[str]:
    if not bypasses(use) or use.inst["l2_offset"].name.startswith("__pypto_"):  # PyPTO's runtime fills that one in
        return
    offset = use.integer("l2_offset")
    if offset and abs(offset) < _NEAREST_ALIAS:
        yield (
            f"an offset of {offset} bytes does not reach the uncached alias of src, so other data would be loaded; "
            "pass the result of pto.get_l2_cache_offset"
        )


HINT_RULE = r.require(lambda use: use.target.is_a5 or not use.attr("l2_hint"), "l2_hint exists only on A5")
LOAD_RULES = (
    HINT_RULE,
    r.require(
        lambda use: not use.attr("l2_hint") or ("l2_offset" not in use and use.attr("cache_policy") == "default"),
        "l2_hint cannot be combined with the l2_bypass policy or an offset",
    ),
    _offset_is_an_alias,
)

# The machine has one address for each byte, so there the offset is 0.
ROWS = (Op("get_l2_cache_offset", (), "", action="handle", results=1, infer=typed(t.I64), cpp="get_l2_cache_offset()"),)
