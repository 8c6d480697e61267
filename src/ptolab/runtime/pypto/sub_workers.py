"""Sub-workers: the user's Python functions that a host program runs between device programs.

They are written for torch. Where torch is not installed, the few operations that mean exactly the same in NumPy are
provided, and any other makes the run incomplete.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from ptolab.diagnostics import Location
from ptolab.findings import BrokenRule
from ptolab.numerics.plan import Array
from ptolab.runtime.pypto.user_code import Script


class NeedsTorch(BaseException):
    """Not an `Exception`, so that the user's code does not swallow it."""


def _arithmetic(function: Callable[[Any, Any], Any]) -> Callable[..., Plain]:
    """The two libraries promote types differently, so only float32 and Python's numbers are mixed here."""

    def apply(*operands: object, **options: object) -> Plain:
        values = [operand.array if isinstance(operand, Plain) else operand for operand in operands]
        if options or not all(isinstance(v, int | float) or getattr(v, "dtype", None) == np.float32 for v in values):
            raise NeedsTorch("arithmetic on anything but float32")
        return Plain(np.asarray(function(*values), np.float32))

    return apply


def _method(function: Callable[[Any, Any], Any]) -> tuple[Any, Any, Any]:
    """An operator's plain, reflected and in-place forms."""
    apply = _arithmetic(function)
    return apply, lambda self, other: apply(other, self), lambda self, other: self.copy_(apply(self, other))


class Plain:
    """An array that looks like a torch tensor, as far as it safely can."""

    __add__, __radd__, __iadd__ = _method(operator.add)
    __sub__, __rsub__, __isub__ = _method(operator.sub)
    __mul__, __rmul__, __imul__ = _method(operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _method(operator.truediv)

    def __init__(self, array: Array) -> None:
        self.array = array
        self.shape = array.shape

    def __getattr__(self, name: str) -> NoReturn:
        raise NeedsTorch(f"Tensor.{name}")

    def _refuse(self, *_: object) -> NoReturn:
        raise NeedsTorch("an operator on tensors")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __abs__ = __pow__ = __matmul__ = _refuse
    __mod__ = __floordiv__ = __and__ = __or__ = __xor__ = __invert__ = __index__ = _refuse

    def __getitem__(self, key: Any) -> Plain:
        keys = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(index, int | slice) for index in keys):
            raise NeedsTorch("indexing by anything but integers and slices")
        return Plain(self.array[(*keys, ...)])

    def __setitem__(self, key: Any, value: Plain | float) -> None:
        self[key].copy_(value)

    def __len__(self) -> int:
        return len(self.array)

    def __bool__(self) -> bool:
        return bool(self.array)

    def copy_(self, value: Plain | float) -> Plain:
        self.array[...] = value.array if isinstance(value, Plain) else value
        return self

    def item(self) -> Any:
        return self.array.item()

    def max(self, *along: object, **options: object) -> Plain:
        return self._refuse() if along or options else Plain(np.asarray(self.array.max()))

    def min(self, *along: object, **options: object) -> Plain:
        return self._refuse() if along or options else Plain(np.asarray(self.array.min()))


class _PlainTorch:
    float32 = np.float32
    add, sub, mul, div = map(
        staticmethod, map(_arithmetic, (operator.add, operator.sub, operator.mul, operator.truediv))
    )

    def __getattr__(self, name: str) -> NoReturn:
        raise NeedsTorch(f"torch.{name}")

    def full(self, size: Sequence[int], fill_value: float, dtype: Any = None) -> Plain:
        return Plain(np.full(size, fill_value, dtype or (np.float32 if isinstance(fill_value, float) else None)))

    def allclose(
        self, input: Plain, other: Plain, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
    ) -> bool:
        return bool(np.allclose(input.array, other.array, rtol, atol, equal_nan))


def _as_torch(array: Array) -> object:
    torch = import_module("torch")
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def run_sub_worker(script: Script, name: str, arrays: Sequence[Array], submitted: Location) -> BrokenRule | None:
    real = find_spec("torch") is not None
    modules: dict[str, object] = {} if real else {"torch": _PlainTorch()}
    modules["pypto.runtime.distributed_runner"] = SimpleNamespace(_tensor_from_continuous=_as_torch if real else Plain)
    submitted = submitted.labelled(f"submits {name}")
    try:
        script.execute(modules)[name](arrays)
    except NeedsTorch as error:
        message = f"the sub-worker {name} uses {error}, and torch is not installed"
        help = f"install torch, or pass stand_ins={{{name!r}: function}}, which gets NumPy arrays"
        places = script.raised_at(error), submitted
        return BrokenRule(kind="unsupported", severity="warning", places=places, message=message, help=help)
    except Exception as error:
        message = f"the sub-worker {name} raised {type(error).__name__}: {error}"
        return BrokenRule(kind="invalid", places=(script.raised_at(error), submitted), message=message)
    return None
