"""Float products on one BLAS thread.

More threads change the bits of a result, and on a busy machine they spin against each other and run many times slower.
"""

from __future__ import annotations

import threading
from functools import cache
from typing import Any

from ptolab.numerics.plan import Array

_THREADED_ABOVE = 1 << 18  # multiplications; OpenBLAS keeps smaller products on the calling thread
_SETTING = threading.Lock()  # the number of threads is one for the whole process


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def multiply(lhs: Array, rhs: Array) -> Array:
    """`lhs @ rhs`. The caller's own setting is put back afterwards."""
    product: Array
    if lhs.size * rhs.shape[1] <= _THREADED_ABOVE:
        product = lhs @ rhs
    else:
        with _SETTING, _blas().limit(limits=1):
            product = lhs @ rhs
    return product
