"""Memory models, each given as the pairs of a thread's accesses that may take effect out of order."""

from collections.abc import Iterable
from typing import NamedTuple

from ptolab.diagnostics import InputError
from ptolab.protocols.ops import STORES, MemoryOp, OpKind

BARRIER_BITS = {"store": 1, "load": 2, "full": 4}


class Model(NamedTuple):
    name: str
    reorders: frozenset[str]
    holds_stores: bool = False  # a store may stay buffered for as long as its writer only spins
    atomics_fence: bool = True  # an atomic update is also a full barrier, as a locked instruction of x86 is
    caveat: str = ""

    def implied_barriers(self, op: MemoryOp) -> int:
        return BARRIER_BITS["full"] if op.atomic and self.atomics_fence else 0

    def orders(self, earlier: MemoryOp, later: OpKind, crossed: int) -> bool:
        """Whether `earlier` must take effect before a `later` access, given the barriers between the two."""
        if earlier.kind is OpKind.DCCI or later is OpKind.DCCI:
            return True
        crossed |= self.implied_barriers(earlier)
        first = "store" if earlier.kind in STORES else "load"
        second = "store" if later in STORES else "load"
        return (
            f"{first}-{second}" not in self.reorders
            or bool(crossed & BARRIER_BITS["full"])
            or bool(crossed and self.holds_stores)
            or bool(crossed & BARRIER_BITS["store"] and first == second == "store")
            or bool(crossed & BARRIER_BITS["load"] and first == "load")
            or earlier.kind is OpKind.ACQUIRE
            or later is OpKind.RELEASE
            or (earlier.kind is OpKind.RELEASE and later is OpKind.ACQUIRE)
            # Leaving a spin loop is a branch, and no processor lets others see a store made on a guess.
            or (earlier.waits and second == "store")
        )


SC = Model("sc", frozenset())
TSO = Model("tso", frozenset({"store-load"}))
ARMV8 = Model(
    "armv8",
    frozenset({"store-load", "store-store", "load-load", "load-store"}),
    atomics_fence=False,
    caveat="leaves out mixed sizes, Device memory, and the order that an address dependency or `isb` gives to two "
    "loads.",
)
LAZY = Model(
    "lazy",
    TSO.reorders,
    holds_stores=True,
    caveat="is a hypothesis: a store may stay buffered for as long as its writer only spins. Armv8 does not allow it.",
)
MODELS = (SC, TSO, ARMV8, LAZY)


def models_named(names: Iterable[str]) -> list[Model]:
    known = {model.name: model for model in MODELS}
    try:
        return [known[name] for name in dict.fromkeys(names)]
    except KeyError as error:
        raise InputError(f"there is no memory model {error}; choose from {', '.join(known)}") from None
