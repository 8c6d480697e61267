"""Engines give work commands their values. An engine knows memory, and nothing of cores, flags or findings.

`ReferenceEngine` is the specification. `FastEngine` must give the same values, and tests compare the two.
"""

from ptolab.engine.fast import FastEngine
from ptolab.engine.reference import Call, Listener, ReferenceEngine

__all__ = ["ENGINES", "Call", "Listener", "ReferenceEngine"]

ENGINES: dict[str, type[ReferenceEngine]] = {"fast": FastEngine, "reference": ReferenceEngine}
