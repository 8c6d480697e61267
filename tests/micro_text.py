"""Writes small kernels of micro-ops for tests.

In a body, `V[f32]` is a register, `M[32]` a predicate, `P[f32]` a pointer into UB and `G[f32]` one into global memory.
`L[96xf32]` and `K[96]` are VMI's vectors and masks. `%c7`, `%w7` and `%l7` are 7 as an index, an i32 and an i64.
"""

import re

import numpy as np
from kernel_text import outcome

SIZE = 4096  # bytes of each of the two buffers
_CONSTANT_TYPES = {"c": "index", "w": "i32", "l": "i64"}


def _type(match):
    letter, inner = match.groups()
    if letter == "V":
        return f"!pto.vreg<{2048 // int(re.search(r'[0-9]+', inner)[0])}x{inner}>"
    forms = {"M": "mask<b{}>", "P": "ptr<{}, ub>", "G": "ptr<{}, gm>", "L": "vmi.vreg<{}>", "K": "vmi.mask<{}xpred>"}
    return "!pto." + forms[letter].format(inner)


def function(name, params, body, attribute):
    used = sorted(set(re.findall(r"%([cwl])([0-9]+)\b", body)))
    constants = "".join(f"%{kind}{n} = arith.constant {n} : {_CONSTANT_TYPES[kind]}\n" for kind, n in used)
    text = f"func.func @{name}({params}) attributes {{pto.{attribute}}} {{\n{constants}{body}\nreturn\n}}\n"
    return re.sub(r"\b([VMPGLK])\[(\w+)\]", _type, text)


def module(functions, kind="vector"):
    return (
        f'module attributes {{pto.target_arch = "a5", pto.kernel_kind = #pto.kernel_kind<{kind}>}} {{\n{functions}}}\n'
    )


def flag(source, dest):
    return "".join(f"pto.{op}_flag[<PIPE_{source}>, <PIPE_{dest}>, <EVENT_ID0>]\n" for op in ("set", "wait"))


def in_ub(body, source="f32", dest=None, extra="", loaded=SIZE):
    """Copies the two arrays into UB as %x and %y, runs the body, and copies %y back."""
    dest = dest or source
    burst = "nburst(%l1, %l0, %l0)"
    text = f"""%x = pto.castptr %l0 : i64 -> P[{source}]
%y = pto.castptr %l{2 * SIZE} : i64 -> P[{dest}]
pto.mte_gm_ub %gx, %x, %l0, %l{loaded} {burst} : G[{source}], P[{source}], i64, i64, i64, i64, i64
pto.mte_gm_ub %gy, %y, %l0, %l{SIZE} {burst} : G[{dest}], P[{dest}], i64, i64, i64, i64, i64
{flag("MTE2", "V")}{body}
{flag("V", "MTE3")}pto.mte_ub_gm %y, %gy, %l{SIZE} {burst} : P[{dest}], G[{dest}], i64, i64, i64, i64
pto.barrier <PIPE_ALL>"""
    return module(function("k", f"%gx: G[{source}], %gy: G[{dest}]", text, "kernel") + extra)


def scope(body, source="f32", dest=None, **options):
    """The body is one vector scope, in which %all8, %all16 and %all32 are full predicates."""
    masks = "".join(f'%all{n} = pto.pset_b{n} "PAT_ALL" : M[{n}]\n' for n in (8, 16, 32) if f"%all{n}" in body)
    return in_ub(f"pto.vecscope {{\n{masks}{body}\n}}", source, dest, **options)


def threads(body, count=64, element="i32"):
    """Each thread runs the body, with its number as %tid and, as an index, %me."""
    pointers = f"P[{element}], P[{element}]"
    head = "%tid = pto.get_tid_x : i32\n%me = arith.index_castui %tid : i32 to index\n"
    code = function("threads", f"%x: P[{element}], %y: P[{element}]", head + body, "simt_entry")
    return in_ub(f"pto.simt_launch @threads<<<%w{count}, %w1, %w1>>>(%x, %y) : ({pointers}) -> ()", element, extra=code)


def numbers(dtype=np.float32, seed=0):
    """Fills a buffer."""
    rng, count = np.random.default_rng(seed), SIZE // np.dtype(dtype).itemsize
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(count).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, count, dtype, endpoint=True)


def run(text, x, dtype=None, **options):
    """The report, and %y, which starts as sevens."""
    dtype = np.dtype(dtype or x.dtype)
    y = np.full(SIZE // dtype.itemsize, 7, dtype)
    return outcome(text, x, y, arch="a5", check=True, **options), y


def result(text, x, dtype=None):
    """%y after a clean run, on which the two engines must agree."""
    (report, y), (plain_report, plain) = (run(text, x, dtype, engine=engine) for engine in ("fast", "reference"))
    assert report.verdict == plain_report.verdict == "clean", str(report)
    assert y.tobytes() == plain.tobytes()
    return y
