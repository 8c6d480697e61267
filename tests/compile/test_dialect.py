"""The op table against ptoas 0.80's dialect, as its Python bindings state it."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest

from ptolab.ir import Inst
from ptolab.ops import OPS
from ptolab.ops.attributes import dropped_attributes

PTOAS = find_spec("ptoas")
pytestmark = pytest.mark.skipif(PTOAS is None, reason="ptoas is not installed")

# The ops on tiles are those with a `t` in front, and these families. The rest of the dialect is micro-ops and scalars.
TILE_LEVEL = re.compile(
    r"pto\.(t(?!hreadfence|ensor_view_addr)|m(gather|scatter)|comm\.|sync\.|ai[cv]_|initialize_|set_(fmatrix|img2col)"
    r"|.*(_tile|tile_|_view$|validshape|_flag|_buf$|_buf_dyn|_buffer|_event$|l2_cache|prefetch))"
)
# No call of pto-isa takes these, so they are refused.
REFUSED = {
    "pto.alloc_tile": {"config"},  # but on a conv tile
    "pto.tload": {"pad_mode", "init_out_buffer"},
    **{f"pto.{name}": {"roundingmode", "saturation"} for name in ("ftof", "ftoi", "itof")},
    "pto.divf": {"precisionType"},
}


class Definition(NamedTuple):
    name: str
    attributes: list


def definitions():
    text = (Path(PTOAS.origin).parent / "mlir/dialects/_pto_ops_gen.py").read_text()
    for source in text.split("@_ods_cext.register_operation")[1:]:
        yield Definition(
            re.search(r'OPERATION_NAME = "(.*)"', source)[1], re.findall(r'attributes\["(\w+)"\] = ', source)
        )


def test_every_tile_level_op_has_a_row():
    names = [name for name, _ in definitions() if TILE_LEVEL.match(name)]
    assert len(names) > 170
    assert [name for name in names if name not in OPS] == []


def test_every_attribute_of_a_tile_level_op_is_honoured_or_refused():
    refused = {}
    for name, attributes in definitions():
        if name in OPS and (TILE_LEVEL.match(name) or name in REFUSED):
            attrs = dict.fromkeys(OPS[name].syntax.aliases.get(attribute, attribute) for attribute in attributes)
            if dropped := set(dropped_attributes(Inst.build(name, attrs=attrs))):
                refused[name] = dropped
    assert refused == REFUSED
