"""Engines give work commands their values. An engine knows memory, and nothing of cores, flags or findings.

`ReferenceEngine` is the specification. `FastEngine` must give the same values, and tests compare the two.
`SkeletonEngine` gives tiles no values at all, for the runs of `check` that need none.
"""

from ptolab.engine.fast import FastEngine
from ptolab.engine.reference import Call, Listener, ReferenceEngine
from ptolab.engine.skeleton import SkeletonEngine

__all__ = ["ENGINES", "Call", "Listener", "ReferenceEngine"]

ENGINES: dict[str, type[ReferenceEngine]] = {
    "fast": FastEngine,
    "reference": ReferenceEngine,
    "skeleton": SkeletonEngine,
}
