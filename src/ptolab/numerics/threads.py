"""The host's threads that products run on.

BLAS itself is held to one thread. More change the bits of a result, and on a busy machine they spin against each other
and run many times slower. Instead, whole products and slices of them are shared out, which changes no bit.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from ptolab.host import usable_cores
from ptolab.numerics.plan import Array

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MAX_THREADS = 4  # more would mostly wait for the interpreter's lock
_BLAS_THREADS_ABOVE = 1 << 18  # multiplications; OpenBLAS keeps smaller products on the calling thread


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _from_any_thread() -> Iterator[None]:
    """Once a thread has changed OpenBLAS's setting, threadpoolctl ignores the others until it forgets that."""
    from threadpoolctl import OpenBLASController

    OpenBLASController.clear_controlling_thread(force=True)
    yield
    OpenBLASController.clear_controlling_thread()


class _BlasLimit:
    """The number of BLAS threads is one setting for the whole process. The last holder puts the caller's own back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                with _from_any_thread():
                    self._limit = _blas().limit(limits=1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                with _from_any_thread():
                    self._limit.restore_original_limits()


_BLAS_LIMIT = _BlasLimit()


class _Resources(ExitStack):
    """Each costs more to get than a product does, so it is got when first needed and then kept."""

    holds_blas = False
    is_sharing = False  # the pool is in use

    def hold_blas(self) -> None:
        if not self.holds_blas:
            self.holds_blas = True
            self.enter_context(_BLAS_LIMIT)

    @cached_property
    def pool(self) -> Executor:
        from concurrent.futures import ThreadPoolExecutor

        return self.enter_context(ThreadPoolExecutor(_MAX_THREADS - 1))


_CURRENT: ContextVar[_Resources | None] = ContextVar("resources", default=None)


@contextmanager
def keeping_threads() -> Iterator[_Resources]:
    """Goes around many products, such as a whole run. Afterwards no thread and no setting is left."""
    if (current := _CURRENT.get()) is not None:
        yield current
        return
    with _Resources() as resources:
        resources.callback(_CURRENT.reset, _CURRENT.set(resources))
        yield resources


def multiply(lhs: Array, rhs: Array) -> Array:
    """Of two matrices, or of two stacks of them."""
    if lhs.shape[-2] * lhs.shape[-1] * rhs.shape[-1] > _BLAS_THREADS_ABOVE:
        resources = _CURRENT.get()
        if resources is None:
            with keeping_threads():
                return multiply(lhs, rhs)
        resources.hold_blas()
    product: Array = lhs @ rhs
    return product


def shared_out(function: Callable[[_Item], _Result], items: Sequence[_Item], worth: int) -> Iterator[_Result]:
    """The result for each item, in order. `worth` is the number of threads that the work would pay for.

    Other threads go on with later items while the caller deals with a result. The caller must take all the results.
    """
    count = min(len(items), worth, usable_cores(), _MAX_THREADS)
    resources = _CURRENT.get()
    if count < 2 or (resources and resources.is_sharing):
        return map(function, items)
    return _on_threads(function, items, count)


def _on_threads(function: Callable[[_Item], _Result], items: Sequence[_Item], count: int) -> Iterator[_Result]:
    results: dict[int, _Result] = {}
    pending = enumerate(items)

    def work() -> None:
        for index, item in pending:
            results[index] = function(item)

    with keeping_threads() as resources:
        resources.hold_blas()
        resources.is_sharing = True
        helpers: list[Future[None]] = []
        with suppress(RuntimeError):  # once the main thread has ended, a pool takes no more work
            helpers += (resources.pool.submit(copy_context().run, work) for _ in range(count - 1))
        try:
            given = 0
            for index, item in pending:
                results[index] = function(item)
                while given in results:
                    yield results.pop(given)
                    given += 1
            for helper in helpers:
                if not helper.cancel():  # on a busy machine, it may never have started
                    helper.result()
            yield from (results.pop(index) for index in range(given, len(items)))
        finally:
            deque(pending, maxlen=0)  # after an error, the other threads take no more
            resources.is_sharing = False
