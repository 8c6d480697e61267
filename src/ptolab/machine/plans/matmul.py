"""Products on the cube unit. A plain one only adds a term to the accumulator's `Product`."""

from __future__ import annotations

from functools import partial

from ptolab.machine.cube_store import Product, matrix_of
from ptolab.machine.pad import Call, Pad
from ptolab.machine.plans.place import Draft, Plan
from ptolab.machine.tiles import Region
from ptolab.numerics.formats import is_float, widen
from ptolab.numerics.matmul import scaled, sum_of_products
from ptolab.ops.matmul import sizes


def plan_matmul(draft: Draft) -> Plan:
    draft.check_rules()
    touched = {role: draft.touch(role) for role in draft.inst.roles}
    regions = {role: region for role, region in touched.items() if region}
    if len(regions) < len(touched):
        draft.local.clear()
        return draft.plan()
    spaces = tuple(regions[role].layout.space for role in ("lhs", "rhs", "dst"))
    floats = {is_float(regions[role].dtype) for role in ("lhs", "rhs", "dst")}
    if (
        spaces != ("left", "right", "acc")
        or len(floats) > 1
        or regions.get("acc", regions["dst"]).layout.space != "acc"
    ):
        draft.refuse(
            "invalid", f"{draft.name} multiplies a left and a right tile into an acc tile, all floats or all integers"
        )
    if any(regions[role].dtype.itemsize > 1 for role in ("lhs_scale", "rhs_scale") if role in regions):
        draft.refuse(
            "invalid", f"the scales of {draft.name} must be one-byte exponents (f8E8M0), which is all the cube reads"
        )
    bind = _bind_scaled if "lhs_scale" in regions else _bind_plain
    return draft.plan(partial(bind, regions), depth=sizes(draft)[1], phased=draft.attr("accPhase") != "unspecified")


def _bind_plain(regions: dict[str, Region], pad: Pad) -> Call:
    lhs, rhs, dst, acc, bias = regions["lhs"], regions["rhs"], regions["dst"], regions.get("acc"), regions.get("bias")
    left, right, results = pad.cube["left"].read, pad.cube["right"].read, pad.cube["acc"]
    in_left, in_right, in_acc = map(pad.executable.overlaps, (lhs, rhs, acc or dst))
    read_bias, depth, dtypes = pad.reader(bias) if bias else None, lhs.shape[1], (lhs.dtype, rhs.dtype)

    def multiply() -> None:
        product = results.newest(in_acc) if acc is dst else None
        if not isinstance(product, Product) or product.dtypes != dtypes:
            start = matrix_of(results.read(in_acc), acc) if acc else widen(read_bias()) if read_bias else None
            product = Product(dst.shape, dtypes, start)
            results.write(dst, product)
        product.add(left(in_left), right(in_right), depth)

    return multiply


def _bind_scaled(regions: dict[str, Region], pad: Pad) -> Call:
    read = {role: pad.reader(region) for role, region in regions.items()}
    start, write = read.get("acc") or read.get("bias"), pad.writer(regions["dst"])

    def multiply() -> None:
        factors = scaled(read["lhs"](), read["lhs_scale"]()), scaled(read["rhs"]().T, read["rhs_scale"]().T).T
        write(sum_of_products([factors], widen(start()) if start else None).astype(regions["dst"].dtype))

    return multiply
