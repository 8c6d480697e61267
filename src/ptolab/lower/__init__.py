"""Lowers library ops to the plain ops that pto-isa makes of them, as IR.

A push, a `syncall` or a `comm` op stands for a small protocol of transfers, flags and events. The machine runs the
lowered form, so each protocol is written once, here, and `lowered_text` prints it.
"""

from ptolab.lower.function import Lowered, lower_function, lowered_text

__all__ = ["Lowered", "lower_function", "lowered_text"]
