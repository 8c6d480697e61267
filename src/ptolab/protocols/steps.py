"""The steps by which an AICPU starts, feeds and stops one AICore.

They follow simpler's `aicore_executor.cpp`, `scheduler/` and `platform_regs.cpp` of August 2026. `builtin` strings them
into threads for the explorer and `live` executes them, so what is checked is what runs. `hardened` adds the barriers
that simpler lacks and some model needs; the runtime always sets it.

The AICPU's register accesses are plain, as on the device. The core's acquire and release, as in simpler's simulator;
on the device, where the core runs in order, that changes nothing.
"""

from ptolab.protocols.language import Protocol, Thread

# Register values, from simpler's platform_config.h.
IDLE = 0x7FFFFFFD
EXIT = 0x7FFFFFF0
FIN = 0x80000000
COND_IDLE = 0xFFFFFFFF
COND_EXITED = 0xFFFFFFFE
FAST_PATH_OPEN = 0xE
FAST_PATH_CLOSE = 0xF

# Stand-ins for values of which a protocol needs only to know that they arrived.
PAYLOAD_ADDRESS = 0x1000
CORE_ID = 7
CORE_TYPE = 2


class HandshakeCore:
    """What one AICore shares with the AICPU. A `started` one is as the handshake leaves it."""

    def __init__(self, protocol: Protocol, name: str, started: bool = False) -> None:
        self.name = name
        (
            self.task,
            self.aicpu_ready,
            self.physical_core_id,
            self.aicore_regs_ready,
            self.aicpu_regs_ready,
            self.core_type,
            self.aicore_done,
        ) = protocol.line(
            name,
            task=0,
            aicpu_ready=0,
            physical_core_id=0,
            aicore_regs_ready=0,
            aicpu_regs_ready=0,
            core_type=0,
            aicore_done=0,
        )
        self.data_main_base = protocol.register(f"{name}.DATA_MAIN_BASE", IDLE if started else 0)
        self.cond = protocol.register(f"{name}.COND", COND_IDLE if started else 0)
        self.fast_path = protocol.register(f"{name}.FAST_PATH_ENABLE", FAST_PATH_OPEN if started else 0)
        self.payloads = [protocol.variable(f"{name}.payload[{slot}]") for slot in range(2)]
        self.results = [protocol.variable(f"{name}.result[{slot}]") for slot in range(2)]


def next_token(token: int) -> int:
    """Tokens skip the reserved values. EXIT is even, so the two payload buffers still alternate."""
    return (token + 1) % EXIT


def report(aicore: Thread, core: HandshakeCore) -> None:
    aicore.store(core.physical_core_id, CORE_ID)
    aicore.store(core.core_type, CORE_TYPE)
    aicore.barrier("store")
    aicore.store(core.aicore_done, 1)
    aicore.dcci(core.aicore_done)


def open_windows(aicpu: Thread, cores: list[HandshakeCore], hardened: bool) -> None:
    for core in cores:
        aicpu.wait_until(core.aicore_done, 1)
        if hardened:
            aicpu.barrier("load")  # a branch does not order two loads
        aicpu.check(aicpu.load(core.physical_core_id) == CORE_ID, "the AICPU reads a stale core id")
        aicpu.check(aicpu.load(core.core_type) == CORE_TYPE, "the AICPU reads a stale core type")
    for core in cores:
        aicpu.store(core.task, PAYLOAD_ADDRESS)  # only now, or the core's flush would wipe it
    aicpu.barrier("store")
    for core in cores:
        aicpu.store(core.fast_path, FAST_PATH_OPEN)
        aicpu.store(core.data_main_base, IDLE)
    aicpu.barrier("store")


def enter(aicore: Thread, core: HandshakeCore) -> None:
    aicore.wait_until(core.data_main_base, lambda value: value != 0, acquire=True)
    aicore.store_release(core.cond, COND_IDLE)
    aicore.dcci(core.task)
    aicore.check(aicore.load(core.task) == PAYLOAD_ADDRESS, "a core reads a null task pointer")


def send(aicpu: Thread, core: HandshakeCore, token: int, payload: int, hardened: bool) -> None:
    aicpu.store(core.payloads[token & 1], payload)
    aicpu.barrier("store")
    aicpu.store(core.data_main_base, token)
    if hardened:
        aicpu.barrier("store")  # for `lazy` alone


def poll(aicore: Thread, core: HandshakeCore, last: int) -> int:
    """The next token, or EXIT."""
    return aicore.wait_until(core.data_main_base, lambda value: value != IDLE and value != last, acquire=True)


def accept(aicore: Thread, core: HandshakeCore, token: int) -> int:
    """Acknowledge a token and return its payload."""
    aicore.dcci()
    aicore.store_release(core.cond, token)
    return aicore.load(core.payloads[token & 1])


def await_ack(aicpu: Thread, core: HandshakeCore, token: int) -> None:
    # COND holds only the latest value, so FIN may have replaced the ACK.
    aicpu.wait_until(core.cond, lambda value: value & ~FIN == token)


def complete(aicore: Thread, core: HandshakeCore, token: int) -> None:
    aicore.store(core.results[token & 1], token)
    aicore.dcci(core.results[token & 1])  # the kernel's duty: the dispatch loop flushes nothing
    aicore.store_release(core.cond, token | FIN)


def await_fin(aicpu: Thread, core: HandshakeCore, token: int) -> None:
    aicpu.wait_until(core.cond, token | FIN)


def collect(aicpu: Thread, core: HandshakeCore, token: int) -> None:
    aicpu.barrier("load")
    aicpu.check(aicpu.load(core.results[token & 1]) == token, "the AICPU reads a stale result")


def signal_exit(aicpu: Thread, core: HandshakeCore, hardened: bool) -> None:
    aicpu.store(core.data_main_base, EXIT)
    if hardened:
        aicpu.barrier("store")  # for `lazy` alone


def leave(aicore: Thread, core: HandshakeCore) -> None:
    aicore.store_release(core.cond, COND_EXITED)
    aicore.dcci(core.aicore_done)


def close_window(aicpu: Thread, core: HandshakeCore) -> None:
    aicpu.wait_until(core.cond, COND_EXITED)
    aicpu.store(core.data_main_base, IDLE)
    aicpu.store(core.fast_path, FAST_PATH_CLOSE)
