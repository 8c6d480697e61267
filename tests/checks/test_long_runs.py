"""The shortcuts that keep long runs cheap must not change a verdict."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ptolab
from ptolab.ordering import loop_summary

PIPES = ("MTE2", "V", "MTE3")
OPS = {
    "MTE2": "pto.tload ins(%{part} : !part) outs(%{tile} : !tile)",
    "V": "pto.tabs ins(%{other} : !tile) outs(%{tile} : !tile)",
    "MTE3": "pto.tstore ins(%{tile} : !tile) outs(%{part} : !part)",
}


def looped(before, body, after):
    """`%near` is the same row in each trip, and `%far` comes round after `%lap` trips."""
    row = "pto.partition_view %X, offsets = [{}, %c0], sizes = [%c1, %c16] : !matrix -> !part".format
    lines = [
        "!tile = !pto.tile_buf<vec, 1x16xf32>",
        "!matrix = !pto.tensor_view<?x?xf32>",
        "!part = !pto.partition_tensor_view<1x16xf32>",
        "func.func @loop(%x: !pto.ptr<f32>, %trips: index, %lap: index)",
        "    attributes {pto.kernel_kind = #pto.kernel_kind<vector>} {",
        *(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 16)),
        "%X = pto.make_tensor_view %x, shape = [%c16, %c16], strides = [%c16, %c1] : !matrix",
        f"%near = {row('%c0')}",
        *(f"%{name} = pto.alloc_tile : !tile" for name in "abc"),
        *before,
        "scf.for %i = %c0 to %trips step %c1 {",
        "%row = arith.remui %i, %lap : index",
        f"%far = {row('%row')}",
        *body,
        "}",
        *after,
        "return }",
    ]
    return "\n".join(lines)


def random_loop(seed):
    """Each op is followed by flags to some other pipes, whose waits may stand in the next trip."""
    rng = random.Random(seed)
    before, body, after = [], [], []
    for number in range(rng.randint(2, 4)):
        pipe = rng.choice(PIPES)
        body.append(OPS[pipe].format(part=rng.choice(["near", "far"]), tile=rng.choice("abc"), other=rng.choice("abc")))
        for other in PIPES:
            flag = f"_flag[<PIPE_{pipe}>, <PIPE_{other}>, <EVENT_ID{number}>]"
            if rng.random() < 0.15:
                continue
            if other == pipe:
                body.append(f"pto.barrier <PIPE_{pipe}>")
            elif rng.random() < 0.6:
                body += [f"pto.set{flag}", f"pto.wait{flag}"]
            else:
                before.append(f"pto.set{flag}")
                body = [f"pto.wait{flag}", *body, f"pto.set{flag}"]
                after.append(f"pto.wait{flag}")
    after.append(OPS[rng.choice(PIPES)].format(part="near", tile=rng.choice("abc"), other="a"))
    return looped(before, body, after), rng.choice([1, 3, 7])


def findings(text, trips, lap, **options):
    return ptolab.load(text, arch="a3").check(np.ones(256, np.float32), trips, lap, **options).findings


def test_a_few_rounds_of_a_loop_give_the_findings_of_all(monkeypatch):
    verdicts = set()
    for seed in range(80):
        text, lap = random_loop(seed)
        monkeypatch.setattr(loop_summary, "LONG", 1 << 30)
        whole = findings(text, 30, lap)
        monkeypatch.setattr(loop_summary, "LONG", 32)
        assert findings(text, 30, lap) == whole, text
        verdicts.add(frozenset(finding.kind for finding in whole))
    assert {frozenset(), frozenset(["race"]), frozenset(["uninitialized"])} <= verdicts


def test_a_fault_in_one_late_trip_of_a_long_loop_is_found():
    body = [
        OPS["MTE2"].format(part="far", tile="a"),
        "%usual = arith.cmpi ne, %i, %odd : index",
        "scf.if %usual { pto.barrier <PIPE_ALL> }",
        OPS["V"].format(other="a", tile="b"),
        "pto.barrier <PIPE_ALL>",
    ]
    [finding] = findings(looped(["%odd = arith.constant 4321 : index"], body, []), 5000, 7)
    assert finding.kind == "race" and finding.count == 1
    assert all(at.label.endswith("iteration %i = 4321") for at in finding.locations)


@pytest.mark.parametrize("insert_sync", [False, True])
def test_runs_that_share_a_program_get_their_own_findings(insert_sync):
    program = ptolab.load(
        looped([], [OPS["MTE2"].format(part="far", tile="a"), OPS["MTE3"].format(part="far", tile="a")], [])
    )

    def count(trips):
        report = program.check(np.ones(256, np.float32), trips, 16, insert_sync=insert_sync)
        return sum(finding.count for finding in report.findings)

    alone = [count(trips) for trips in range(8)]
    assert alone == [0] * 8 if insert_sync else alone == sorted(set(alone))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, [*range(8)] * 5)) == alone * 5
