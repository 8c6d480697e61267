"""simpler's start-up handshake of April 2026, around its fix for a hang on aarch64 (commit c0ff61976)."""

from typing import NamedTuple

from ptolab.protocols.language import Thread
from ptolab.protocols.steps import COND_IDLE, CORE_ID, CORE_TYPE, FAST_PATH_OPEN, IDLE, PAYLOAD_ADDRESS, HandshakeCore


class HandshakeVariant(NamedTuple):
    fix: bool  # the store barriers (a) and (c), after each flag
    review: bool  # the store barrier (b), before the second flag, which was asked for in review
    wrapped: bool = True  # each register access stands between full barriers, as it did in simpler


def greet(aicpu: Thread, cores: list[HandshakeCore], variant: HandshakeVariant) -> None:
    for core in cores:
        aicpu.store(core.task, PAYLOAD_ADDRESS)
        aicpu.barrier("store")
        aicpu.store(core.aicpu_ready, 1)
    if variant.fix:
        aicpu.barrier("store")  # (a)
    for core in cores:
        aicpu.wait_until(core.aicore_regs_ready, 1)
        aicpu.check(aicpu.load(core.physical_core_id) == CORE_ID, "the AICPU reads a stale core id")
        for register, value in ((core.fast_path, FAST_PATH_OPEN), (core.data_main_base, IDLE)):
            if variant.wrapped:
                aicpu.barrier("full")  # before a register write
            aicpu.store(register, value)
            if variant.wrapped:
                aicpu.barrier("full")  # after a register write
        if variant.review:
            aicpu.barrier("store")  # (b)
        aicpu.store(core.aicpu_regs_ready, 1)
        if variant.fix:
            aicpu.barrier("store")  # (c)
        aicpu.wait_until(core.aicore_done, 1)
        aicpu.check(aicpu.load(core.core_type) == CORE_TYPE, "the AICPU reads a stale core type")


def answer(aicore: Thread, core: HandshakeCore) -> None:
    aicore.wait_until(core.aicpu_ready, 1, dcci=True)
    aicore.store(core.physical_core_id, CORE_ID)
    aicore.barrier("store")
    aicore.store(core.aicore_regs_ready, 1)
    aicore.dcci(core.aicore_regs_ready)
    aicore.wait_until(core.aicpu_regs_ready, 1, dcci=True)
    aicore.store(core.cond, COND_IDLE)
    aicore.store(core.core_type, CORE_TYPE)
    aicore.barrier("store")
    aicore.store(core.aicore_done, 1)
    aicore.dcci(core.aicore_done)
    aicore.check(aicore.load(core.task) == PAYLOAD_ADDRESS, "a core reads a null task pointer")
    ready = aicore.load(core.fast_path) == FAST_PATH_OPEN and aicore.load(core.data_main_base) == IDLE
    aicore.check(ready, "a core sees unset registers")
