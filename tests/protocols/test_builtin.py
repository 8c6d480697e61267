"""What the built-in protocols do under each model, and that the runtime executes the one that passes."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from ptolab.protocols import live, steps
from ptolab.protocols.barriers import advise
from ptolab.protocols.builtin import BUILTIN, PLATFORMS, builtin
from ptolab.protocols.explorer import Explorer, explore
from ptolab.protocols.live import Cores, ProtocolError
from ptolab.protocols.models import SC
from ptolab.protocols.ops import Edits, OpKind

MODELS = ("sc", "tso", "armv8", "lazy")
GAP = {"the AICPU reads a stale core id", "the AICPU reads a stale core type"}


@pytest.fixture(params=PLATFORMS)
def handshake(request):
    return builtin("handshake", 3, request.param)


def failures(protocol, model):
    result = explore(protocol, model)
    assert not result.incomplete
    return {violation.message if violation.kind == "assertion" else "deadlock" for violation in result.violations}


def test_the_fix_removes_a_deadlock_that_only_lazy_has(handshake):
    assert failures(handshake["unfixed"], "lazy") == {"deadlock"}
    assert failures(handshake["fixed"], "lazy") == set()
    for version in ("unfixed", "fixed"):
        assert "deadlock" not in failures(handshake[version], "armv8")
        assert failures(handshake[version], "sc") == failures(handshake[version], "tso") == set()


def test_bare_registers_need_the_barrier_from_review(handshake):
    assert failures(handshake["bare-fixed"], "armv8") - GAP == {"a core sees unset registers"}
    assert failures(handshake["bare-reviewed"], "armv8") - GAP == set()


@pytest.mark.parametrize("version", ["unfixed", "fixed", "reviewed", "one-round"])
def test_the_load_load_gap_is_real_and_load_barriers_close_it(handshake, version):
    assert failures(handshake[version], "armv8") == GAP
    repair = advise(handshake[version], "armv8").repair
    assert [barrier.kind for barrier in repair] == ["load"] * (1 if version == "one-round" else 2)
    assert all("aicpu.wait_until" in barrier.site.location().text and not barrier.before for barrier in repair)


def test_the_three_added_barriers_do_nothing_on_armv8(handshake):
    def uses(version):
        existing = advise(handshake[version], "armv8").existing
        return {barrier.site.location().text.rstrip()[-3:]: barrier.use for barrier in existing}

    assert uses("reviewed").items() >= {"(a)": "idle", "(b)": "idle", "(c)": "idle"}.items()
    assert uses("bare-reviewed")["(b)"] == "needed"


def test_a_counterexample_marks_only_the_reordering_that_matters():
    for violation in explore(builtin("handshake")["bare-fixed"]).violations:
        assert sum(bool(line.mark) for line in violation.trace.lines) == 1


@pytest.mark.parametrize("platform", PLATFORMS)
def test_dispatch_and_shutdown(platform):
    dispatch = builtin("dispatch", 2, platform)
    shutdown = builtin("shutdown", 2, platform)
    assert failures(dispatch["no-ack"], "sc") == {"the AICPU reads a stale result"}
    assert failures(shutdown["late-clear"], "sc") == {"deadlock"}
    for current in (dispatch["current"], shutdown["current"]):
        assert [failures(current, model) for model in MODELS] == [set(), set(), set(), {"deadlock"}]


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("name", BUILTIN)
def test_what_the_runtime_uses_passes_every_model(name, platform):
    protocol = builtin(name, 2, platform)["hardened"]
    for model in MODELS:
        result = explore(protocol, model)
        assert result.verdict == "clean"
        assert result.outcomes


def test_the_runtime_takes_the_steps_that_are_explored(monkeypatch):
    """Each side's accesses and barriers, by source line, are those of a finished path of the explored protocol."""
    taken = {"aicpu": [], "aicore": []}

    def logged(method):
        def call(self, *args, **options):
            frame = sys._getframe(1)
            taken[frame.f_code.co_varnames[0]].append(frame.f_lineno)
            return method(self, *args, **options)

        return call

    for name in ("load", "store", "store_release", "barrier", "dcci", "wait_until"):
        monkeypatch.setattr(live.Direct, name, logged(getattr(live.Direct, name)))
    cores = Cores(1)
    for payload in range(3):
        cores.dispatch(0, payload)
        cores.finish(0)
    cores.shutdown()

    def finished(branch):
        if branch.op.kind is OpKind.END:
            yield []
        for child in branch.children.values():
            yield from ([branch.op.site.line, *rest] for rest in finished(child))

    explorer = Explorer(builtin("runtime", 1)["hardened"])
    explorer.run(SC, Edits())
    assert taken["aicpu"] in finished(explorer.unfolding.tops["aicpu"][None])
    assert taken["aicore"] in finished(explorer.unfolding.tops["core0"][None])


def test_devices_share_nothing():
    def device(number):
        cores = Cores(72)
        seen = []
        for turn in range(20):
            seen += [cores.dispatch(core, (number, turn, core)) for core in range(72)]
            for core in range(72):
                cores.finish(core)
        return seen, cores.shutdown()

    with ThreadPoolExecutor(8) as pool:
        for number, result in enumerate(pool.map(device, range(8))):
            assert result == ([(number, turn, core) for turn in range(20) for core in range(72)], [])


def test_misuse_of_a_core_is_refused():
    cores = Cores(2)
    cores.dispatch(1, "task")
    for misuse in (
        lambda: cores.dispatch(1, ""),
        lambda: cores.finish(0),
        lambda: cores.start(1),
        lambda: cores.start(2),
    ):
        with pytest.raises(ProtocolError):
            misuse()
    assert cores.shutdown() == [1]


def test_tokens_wrap_before_the_reserved_values_and_keep_alternating():
    assert steps.next_token(0x7FFFFFEE) == 0x7FFFFFEF
    assert steps.next_token(0x7FFFFFEF) == 0
