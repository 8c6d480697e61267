import pytest
from passes.kernels import kernel

from ptolab import ops
from ptolab.diagnostics import InputError, Source
from ptolab.ir.nodes import constant_of
from ptolab.ops.functions import declared_target
from ptolab.passes.memory import plan_memory

BIG = "!pto.tile_buf<vec, 256x64xf32>"  # a third of A3's UB
FIRST = "%first = arith.cmpi eq, %i, %c0 : index\nscf.if %first {\n"


def planned(body, **options):
    """The address of each tile and reserved buffer."""
    module = ops.read_module(Source("k.pto", kernel(body, **options)))
    plan_memory(module, declared_target(module))
    insts = ops.read_module(Source("out.pto", ops.write_module(module))).walk()
    return {
        inst.result.name: inst.attrs["base"] if "base" in inst.attrs else constant_of(inst["addr"])
        for inst in insts
        if "alloc" in inst.name or "reserve" in inst.name
    }


def big(*names):
    return "".join(f"%{name} = pto.alloc_tile : {BIG}\n" for name in names)


def fill(*names):
    return "".join(f"pto.texpands ins(%one : f32) outs(%{name} : {BIG})\n" for name in names)


def read(*names):
    return "".join(f"%read_{name} = pto.tgetval ins(%{name}, %c0 : {BIG}, index) outs : f32\n" for name in names)


def use(*names):
    return "".join(fill(name) + read(name) for name in names)


def test_nothing_is_shared_while_everything_fits():
    assert planned(big(*"abc") + use(*"abc")) == {"a": 0, "b": 65536, "c": 131072}


def test_what_has_been_free_longest_is_reused_first():
    assert planned(big(*"abcde") + use(*"abcde")) == {"a": 0, "b": 65536, "c": 131072, "d": 0, "e": 65536}


def test_alignment_slots_and_fixed_addresses():
    small = "!pto.tile_buf<left, 16x8xf16>"
    assert planned(f"%a = pto.alloc_tile : {small}\n%b = pto.alloc_tile : {small}", kind="cube")["b"] == 512
    assert planned("tile v0 1024\ntiles pair\ntile v1") == {"v0": 1024, "pair": 3072, "v1": 7168}


def test_a_tile_takes_whole_fractal_boxes():
    row = "!pto.tile_buf<acc, 1x32xf32, blayout=col_major, slayout=row_major, fractal=1024>"
    assert planned(f"%a = pto.alloc_tile : {row}\n%b = pto.alloc_tile : {row}", kind="cube")["b"] == 16 * 32 * 4


def test_a_reserved_buffer_is_never_shared():
    attrs = 'name = "r", size = 65536, location = #pto.address_space<vec>, auto = true'
    ring = f"%ring = pto.reserve_buffer {{{attrs}}} -> i32\n"
    found = planned(big(*"abc") + ring + use(*"abc"))
    assert found["ring"] not in (found["a"], found["b"], found["c"])


@pytest.mark.parametrize(
    "body",
    [
        fill("a") + "for i n0 {\n" + read("a") + use(*"bcd") + "}",
        "for i n0 {\n" + read("a") + fill("a") + use(*"bcd") + "}",
        "for i n0 {\n" + use(*"bcd") + "scf.if %p0 {\n" + fill("a") + "}\n}\n" + read("a"),
        "for i n0 {\n" + FIRST + fill("a") + "}\n" + read("a") + use(*"bcd") + "}",
        f"%s = pto.treshape %a : {BIG} -> {BIG}\n" + fill("a") + use(*"bcd") + read("s"),
        f"%s = arith.select %p0, %a, %a : {BIG}\n" + fill("a") + use(*"bcd") + read("s"),
        fill("a") + f"%s = scf.for %i = %c0 to %n0 step %c1 iter_args(%t = %a) -> ({BIG}) {{\n"
        f"scf.yield %t : {BIG}\n}}\n" + use(*"bcd") + read("s"),
        fill("a") + "cf.br ^loop\n^loop:\n" + read("a") + use(*"bcd") + "cf.cond_br %p0, ^loop, ^end\n^end:",
        "for j 3 {\n" + use(*"bcd") + FIRST.replace("%i,", "%j,") + fill("a") + "}\n}\n" + read("a"),
    ],
    ids=[
        "read in a loop",
        "carried",
        "read after",
        "set once",
        "reshape",
        "select",
        "yield",
        "jumps",
        "before the last trip",
    ],
)
def test_a_tile_that_is_still_needed_is_kept(body):
    found = planned(big(*"abcd") + body)
    assert found["a"] not in (found["b"], found["c"], found["d"])


def test_tiles_that_each_iteration_overwrites_share():
    found = planned(big(*"abcd") + "for i n0 {\n" + use(*"abcd") + "}")
    assert found["a"] == found["d"]


def part(tile, row):
    half = "!pto.tile_buf<vec, 128x64xf32>"
    return (
        f"%{tile}{row} = pto.subview %{tile}[%c{row}, %c0] sizes [128, 64] : {BIG} -> {half}\n"
        f"pto.texpands ins(%one : f32) outs(%{tile}{row} : {half})\n"
    )


SHORT_LOAD = f"""%g = pto.partition_view %X, offsets = [%c0, %c0], sizes = [%i, %c64] : !pto.tensor_view<?x?xf32>
pto.tload ins(%g : !pto.partition_tensor_view<?x64xf32>) outs(%a : {BIG})
"""
NEXT_ONE = """%parity = arith.remsi %j, %c2 : index
%even = arith.cmpi eq, %parity, %c0 : index
%next = arith.addi %j, %c1 : index
%more = arith.cmpi slt, %next, %n1 : index
"""
FIRST_J = FIRST.replace("%i,", "%j,")


@pytest.mark.parametrize(
    ("body", "shares"),
    [
        (part("a", 0) + part("a", 128) + read("a"), True),
        ("scf.if %p0 {\n" + fill("a") + "}\n" + read("a"), True),
        ("for j n1 {\n" + FIRST_J + fill("a") + "} else {\n" + read("a") + "}\n}\n" + read("a"), True),
        (
            "for j n1 {\n"
            + NEXT_ONE
            + "scf.if %even {\nscf.if %more {\n"
            + fill("a")
            + "}\n} else {\n"
            + read("a")
            + "}\n}\n",
            True,
        ),
        (SHORT_LOAD + read("a"), False),
        (FIRST + fill("a") + "}\n" + read("a"), False),
        (part("a", 0) + read("a") + part("a", 128), False),
        ("for j i {\n" + fill("a") + "}\n" + read("a"), False),
        (FIRST + fill("a") + "}\nfor j n1 {\n" + fill("a") + "}\n" + read("a"), False),
    ],
    ids=[
        "halves",
        "same branch",
        "sum",
        "prefetch",
        "short load",
        "first trip",
        "half later",
        "may be empty",
        "empty after first",
    ],
)
def test_a_tile_of_a_loop_shares_only_if_no_iteration_needs_the_last(body, shares):
    found = planned("for i n0 {\n" + big(*"abcd") + body + use(*"bcd") + "}")
    assert (found["a"] in (found["b"], found["c"], found["d"])) == shares


def test_a_returned_tile_is_not_shared():
    ones = f"func.func private @f() -> {BIG} {{\n%one = arith.constant 1.0 : f32\n"
    ones += f"{big('r')}{fill('r')}return %r : {BIG}\n}}\n"
    found = planned(f"%s = func.call @f() : () -> {BIG}\n" + big(*"abc") + use(*"abc") + read("s"), others=ones)
    assert found["r"] not in (found["a"], found["b"], found["c"])


def test_an_op_runs_in_place_only_if_it_must_and_may():
    add = f"pto.tadd ins(%a, %b : {BIG}, {BIG}) outs(%d : {BIG})\n"
    assert len(set(planned(big(*"abd") + fill(*"ab") + add + read("d")).values())) == 3
    found = planned(big(*"abcd") + fill(*"abc") + add + read(*"bcd"))
    assert found["d"] == found["a"]
    gather = f"pto.tgather ins(%a, %b : {BIG}, {BIG}) outs(%d : {BIG})\n"
    with pytest.raises(InputError, match="does not fit"):
        planned(big(*"abcd") + fill(*"abc") + gather + read(*"cd"))


def test_a_callee_does_not_overwrite_its_caller():
    helper = (
        "func.func private @f() {\n%one = arith.constant 1.0 : f32\n" + big("inner") + fill("inner") + "return\n}\n"
    )
    found = planned(big(*"abc") + fill("a") + "func.call @f() : () -> ()\n" + read("a") + use(*"bc"), others=helper)
    assert found["a"] != found["inner"]


def test_the_tiles_that_do_not_fit_are_named():
    with pytest.raises(InputError) as raised:
        planned(big(*"abcde") + use("e") + fill(*"abcd") + read(*"abcd"))
    assert raised.value.message == (
        "%d does not fit in UB: @k needs 262144 of its 196608 bytes at once: "
        "%a (65536), %b (65536), %c (65536), %d (65536)"
    )
    assert "%d = pto.alloc_tile" in raised.value.location.text


def test_a5_keeps_the_top_of_its_buffer():
    with pytest.raises(InputError, match="of its 253952 bytes"):
        planned(big(*"abcd") + fill(*"abcd") + read(*"abcd"), arch="a5")
