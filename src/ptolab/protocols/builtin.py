"""The protocols between an AICPU and its AICores, in each version, as threads for the explorer."""

from collections.abc import Callable
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

from ptolab.diagnostics import InputError
from ptolab.protocols import steps, two_round
from ptolab.protocols.language import Protocol, Thread
from ptolab.protocols.steps import HandshakeCore

DEFAULT_CORES = 3
MAX_CORES = 16
PLATFORMS = ("sim", "silicon")
PAYLOAD = 100  # a task's payload is this plus its token


class Version(NamedTuple):
    aicpu: Callable[[Thread, list[HandshakeCore]], None]
    aicore: Callable[[Thread, HandshakeCore], None]
    started: bool = False  # it begins after the handshake


def _two_round(variant: two_round.HandshakeVariant) -> Version:
    return Version(partial(two_round.greet, variant=variant), two_round.answer)


def _join(aicore: Thread, core: HandshakeCore) -> None:
    steps.report(aicore, core)
    steps.enter(aicore, core)


def _serve(aicore: Thread, core: HandshakeCore) -> None:
    """A core's resident loop."""
    token = steps.IDLE
    while (token := steps.poll(aicore, core, token)) != steps.EXIT:
        aicore.check(steps.accept(aicore, core, token) == PAYLOAD + token, "a core runs a stale payload")
        steps.complete(aicore, core, token)
    steps.leave(aicore, core)


def _stop(aicpu: Thread, cores: list[HandshakeCore], hardened: bool) -> None:
    for core in cores:
        steps.signal_exit(aicpu, core, hardened)
        steps.close_window(aicpu, core)


def _pipeline(aicpu: Thread, cores: list[HandshakeCore], hardened: bool, await_ack: bool = True) -> None:
    """Two tasks a core, the second pending while the first runs."""
    for core in cores:
        steps.send(aicpu, core, 1, PAYLOAD + 1, hardened)
    for core in cores:
        if await_ack:
            steps.await_ack(aicpu, core, 1)
        steps.send(aicpu, core, 2, PAYLOAD + 2, hardened)
    for core in cores:
        steps.await_ack(aicpu, core, 2)  # which implies that the first has finished
        steps.collect(aicpu, core, 1)
        steps.await_fin(aicpu, core, 2)
        steps.collect(aicpu, core, 2)
    _stop(aicpu, cores, hardened)


def _clear_late(aicore: Thread, core: HandshakeCore) -> None:
    """Until March 2026 a core cleared its own register, which could erase the exit signal."""
    aicore.store(core.data_main_base, steps.IDLE)
    _serve(aicore, core)


def _run(aicpu: Thread, cores: list[HandshakeCore]) -> None:
    """What `live.Cores` does: start each core on first use, then one task at a time. The third reuses a buffer."""
    for token in (1, 2, 3):
        for core in cores:
            if token == 1:
                steps.open_windows(aicpu, [core], True)
            steps.send(aicpu, core, token, PAYLOAD + token, True)
            steps.await_ack(aicpu, core, token)
        for core in cores:
            steps.await_fin(aicpu, core, token)
            steps.collect(aicpu, core, token)
    _stop(aicpu, cores, True)


def _reside(aicore: Thread, core: HandshakeCore) -> None:
    _join(aicore, core)
    _serve(aicore, core)


def _serving(aicpu: Callable[..., None], hardened: bool) -> Version:
    return Version(partial(aicpu, hardened=hardened), _serve, started=True)


BUILTIN = MappingProxyType(
    {
        "handshake": {
            "unfixed": _two_round(two_round.HandshakeVariant(fix=False, review=False)),
            "fixed": _two_round(two_round.HandshakeVariant(fix=True, review=False)),
            "reviewed": _two_round(two_round.HandshakeVariant(fix=True, review=True)),
            "bare-fixed": _two_round(two_round.HandshakeVariant(fix=True, review=False, wrapped=False)),
            "bare-reviewed": _two_round(two_round.HandshakeVariant(fix=True, review=True, wrapped=False)),
            "one-round": Version(partial(steps.open_windows, hardened=False), _join),
            "hardened": Version(partial(steps.open_windows, hardened=True), _join),
        },
        "dispatch": {
            "no-ack": _serving(partial(_pipeline, await_ack=False), False),
            "current": _serving(_pipeline, False),
            "hardened": _serving(_pipeline, True),
        },
        "shutdown": {
            "late-clear": Version(partial(_stop, hardened=False), _clear_late, started=True),
            "current": _serving(_stop, False),
            "hardened": _serving(_stop, True),
        },
        "runtime": {"hardened": Version(_run, _reside)},
    }
)


def builtin(name: str, cores: int = DEFAULT_CORES, platform: str = "sim") -> dict[str, Protocol]:
    """Each version of a built-in protocol. A core is a host thread on "sim", and has its own cache on "silicon"."""
    if name not in BUILTIN:
        raise InputError(f"there is no protocol {name!r}; choose from {', '.join(BUILTIN)}, or give a .py file")
    if not 1 <= cores <= MAX_CORES:
        raise InputError(f"the number of cores must be from 1 to {MAX_CORES}, not {cores}")
    if platform not in PLATFORMS:
        raise InputError(f"there is no platform {platform!r}; choose from {', '.join(PLATFORMS)}")
    return {title: _assemble(title, version, cores, platform) for title, version in BUILTIN[name].items()}


def _assemble(title: str, version: Version, count: int, platform: str) -> Protocol:
    protocol = Protocol(title)
    cores = [HandshakeCore(protocol, f"core{index}", version.started) for index in range(count)]
    protocol.thread(lambda aicpu: version.aicpu(aicpu, cores), "aicpu")
    for core in cores:
        protocol.thread(_bound(version.aicore, core), core.name, cached=platform == "silicon")
    return protocol


def _bound(body: Callable[[Thread, HandshakeCore], None], core: HandshakeCore) -> Callable[[Thread], None]:
    return lambda aicore: body(aicore, core)
