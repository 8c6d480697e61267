"""Keeps what has been worked out about a path or a set of commands with that object, for all who share it."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, Protocol, TypeVar, TypeVarTuple


class HasFacts(Protocol):
    facts: dict[object, Any]


Subject = TypeVar("Subject", bound=HasFacts)
Keys = TypeVarTuple("Keys")
Result = TypeVar("Result")


def memoized(function: Callable[[Subject, *Keys], Result]) -> Callable[[Subject, *Keys], Result]:
    """Like `functools.cache`, but the results are kept in the first argument, and are freed with it."""

    @wraps(function)
    def kept(subject: Subject, *keys: *Keys) -> Result:
        key = function, *keys
        if key not in subject.facts:
            subject.facts[key] = function(subject, *keys)
        result: Result = subject.facts[key]
        return result

    return kept
