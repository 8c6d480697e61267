"""Float products on one BLAS thread.

More threads change the bits of a result, and on a busy machine they spin against each other and run many times slower.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from ptolab.numerics.plan import Array

_THREADED_ABOVE = 1 << 18  # multiplications; OpenBLAS keeps smaller products on the calling thread
_SETTING = threading.Lock()  # the number of threads is one for the whole process
_HELD = ContextVar("held", default=False)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    """The caller's own setting is put back afterwards. Threads that run in a copy of this context share the hold."""
    with _SETTING, _blas().limit(limits=1):
        token = _HELD.set(True)
        try:
            yield
        finally:
            _HELD.reset(token)


def multiply(lhs: Array, rhs: Array) -> Array:
    product: Array
    if lhs.size * rhs.shape[1] <= _THREADED_ABOVE or _HELD.get():
        product = lhs @ rhs
    else:
        with one_thread():
            product = lhs @ rhs
    return product
