"""Shared-memory protocols: a small language for them, an explorer of their executions, and the runtime's own.

Only the language is imported here, because every run of a program imports `live`.
"""

from ptolab.protocols.language import Protocol, Thread, Variable

__all__ = ["Protocol", "Thread", "Variable"]
