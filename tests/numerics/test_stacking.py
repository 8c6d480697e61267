"""A planner that takes stacks gives each tile the bits that it would get alone."""

import inspect

import ml_dtypes
import numpy as np
import pytest

from ptolab import numerics
from ptolab.numerics.stacking import STACKING

BLOCKS, ROWS, COLS = 3, 16, 72
FLOATS = [np.float32, np.float16, ml_dtypes.bfloat16]
INTEGERS = [np.int32, np.int16]
FACTS = {"a5": False, "in_place": False, "rmode": "ROUND", "satmode": "ON", "valid": {}, "shape": {}}
FACTS |= {"mask_pattern": "", "axis": "row", "cmp_mode": "eq", "offset": 0}


def forms(function):
    """Each form gives the shape of every operand."""
    family, name = function.split(".")
    whole, wanted = (ROWS, COLS), inspect.signature(numerics.lookup(function)).parameters
    if family == "reduce":
        return [{"src": whole, "dst": (ROWS, 1) if name.startswith("row") else (1, COLS)}]
    if family == "rearrange":
        return {
            "concat": [{"src0": (ROWS, 8), "src1": (ROWS, COLS - 8), "dst": whole}],
            "transpose": [{"src": whole, "dst": (COLS, ROWS)}],
            "gather": [{"src": whole, "indices": (4, 8), "dst": (4, 8)}],
        }[name]
    if "src1" in wanted:
        others = [(ROWS, 1), (1, COLS), (ROWS, 16)] if family == "broadcast" else [whole, ()]
        return [{"src0": whole, "src1": other, "dst": whole} for other in others]
    if name == "fill":
        return [{"scalar": (), "dst": whole}]
    return [{"src": shape, "dst": whole} for shape in ([(ROWS, 1), (1, COLS)] if name == "expand" else [whole])]


def type_pairs(function):
    if function == "quantize.cvt":
        return [(a, b) for a in (*FLOATS, np.int32) for b in (*FLOATS, np.int8, ml_dtypes.float8_e4m3fn)]
    is_bitwise = any(word in function for word in ("bit_", "shl", "shr", "invert"))
    needs_floats = any(word in function for word in ("exp", "log", "sqrt")) and "expand" not in function
    return [(type, type) for type in (INTEGERS if is_bitwise else FLOATS if needs_floats else FLOATS + INTEGERS)]


def perform(function, operands):
    planner = numerics.lookup(function)
    facts = {name: FACTS[name] for name in inspect.signature(planner).parameters if name in FACTS}
    with np.errstate(all="ignore"):
        planner(**operands, **facts)()
    return operands["dst"]


def operands_of(form, source_type, result_type, repeated=()):
    """Stacks with gaps between their tiles. A source is constant along the `repeated` axes, with a stride of 0."""
    random, operands = np.random.default_rng(0), {}
    for role, shape in form.items():
        type = np.int32 if role == "indices" else result_type if role == "dst" else source_type
        stack = random.uniform(1, 9, (BLOCKS, 2, *shape)).astype(type)[:, 0] if shape else np.array(3, type)
        if shape and role != "dst":
            first = tuple(slice(1 if axis - 1 in repeated else None) for axis in range(3))
            stack = np.broadcast_to(stack[first], stack.shape)
        operands[role] = stack
    return operands


def one_by_one(function, operands):
    tiles = [{role: (a[block] if a.ndim else a).copy() for role, a in operands.items()} for block in range(BLOCKS)]
    return np.stack([perform(function, tile) for tile in tiles])


@pytest.mark.parametrize("function", STACKING)
@pytest.mark.parametrize("repeated", [(), (0,), (0, 1)])
def test_a_stack_gives_what_its_tiles_give(function, repeated):
    for form in forms(function):
        for types in type_pairs(function):
            operands = operands_of(form, *types, repeated)
            wanted = one_by_one(function, operands)
            assert perform(function, operands).tobytes() == wanted.tobytes(), (form, types)


@pytest.mark.parametrize(
    ("function", "axis"), [(function, axis) for function, keeps in STACKING.items() for axis in (0, 1) if keeps[axis]]
)
def test_one_row_or_column_stands_for_all_that_are_equal(function, axis):
    first = np.s_[:, :1] if axis == 0 else np.s_[:, :, :1]
    for form in forms(function):
        for types in type_pairs(function):
            operands = operands_of(form, *types, repeated=(axis,))
            wanted = one_by_one(function, operands)
            narrow = perform(function, {role: a[first] if a.ndim else a for role, a in operands.items()})
            assert np.broadcast_to(narrow, wanted.shape).tobytes() == wanted.tobytes(), (form, types)


@pytest.mark.parametrize("shape", [(BLOCKS, ROWS, 640), (1, 1, 640)])
def test_a_column_spreads_over_long_rows_and_leaves_numpy_as_it_was(shape):
    random, size = np.random.default_rng(0), np.getbufsize()
    rows, column = (random.standard_normal(own, np.float32) for own in (shape, (BLOCKS, ROWS, 1)))
    dst = np.empty((BLOCKS, ROWS, 640), np.float32)
    numerics.lookup("broadcast.mul")(src0=rows, src1=column, dst=dst)()
    assert np.array_equal(dst, rows * column)
    assert np.getbufsize() == size
