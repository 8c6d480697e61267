"""Stands in for `torch_npu`. A tensor on the NPU is a CPU tensor whose storage is known to be device memory."""

from __future__ import annotations

import ctypes
import sys
import weakref
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from ptolab.numerics.plan import Array
from ptolab.scripts.session import ScriptSession
from ptolab.scripts.upstream import Upstream, lacking, not_provided, provide_module

KNOWN = "torch 2.13"
_UNDEFINED = 0xFF  # a NaN in every float type, so that an output which is never stored cannot pass by luck
_LEAVE_UNDEFINED = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")
_MAY_SHARE = ("as_tensor", "asarray")  # with a NumPy array
_storages: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # by id; they are the process's


def put_on_device(storage: Any) -> None:
    """For as long as it lives."""
    _storages[id(storage)] = storage


def device_bytes(address: int) -> Array | None:
    """From this address to the end of its allocation. None if no live tensor on the NPU has the address."""
    for storage in reversed(list(_storages.values())):  # a launch mostly takes the latest
        offset = address - storage.data_ptr()
        if 0 <= offset < storage.nbytes():
            memory = (ctypes.c_uint8 * (storage.nbytes() - offset)).from_address(address)
            memory.owner = storage  # the array keeps it alive
            return np.frombuffer(memory, np.uint8)
    return None


def attach(session: ScriptSession, upstream: Upstream) -> None:
    rename = upstream.require("torch.utils:rename_privateuse1_backend")
    mode = upstream.require("torch.overrides:TorchFunctionMode")
    upstream.require("torch:Tensor.untyped_storage")
    torch = sys.modules["torch"]
    rename("npu")
    placement = _Placement(torch)
    type("NPUMode", (mode,), {"__torch_function__": lambda _, *call: placement.call(*call)})().__enter__()
    torch.Tensor.npu = lambda tensor, device=0, non_blocking=False: tensor.to("npu")
    torch.Tensor.is_npu = property(placement.is_on_device)
    torch.npu = provide_module("torch_npu.npu", **_device_functions(), __getattr__=partial(_absent, "torch.npu"))  # type: ignore[attr-defined]
    provide_module("torch_npu", __getattr__=partial(_absent, "torch_npu"))
    sys.modules["torch.npu"] = torch.npu


def _absent(module: str, name: str) -> NoReturn:
    raise AttributeError(lacking(f"{module}.{name}"))


class _Stream:
    """A launch has ended by the time that it returns, so a stream has nothing to order."""

    _as_parameter_ = ctypes.c_void_p(0)
    npu_stream = 0

    def synchronize(self) -> None:
        pass


def _device_functions() -> dict[str, object]:
    """There is one device and one stream. Work on two streams could race, which nothing here would see."""
    stream = _Stream()

    def ignore(*_: object, **__: object) -> None:
        pass

    settings = "set_device", "set_compile_mode", "synchronize", "empty_cache", "manual_seed", "manual_seed_all"
    return dict.fromkeys(settings, ignore) | {
        "config": SimpleNamespace(allow_internal_format=False),
        "is_available": lambda: True,
        "_is_in_bad_fork": lambda: False,  # torch.manual_seed asks
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "device": nullcontext,
        "current_stream": lambda device=None: stream,
        "default_stream": lambda device=None: stream,
        "Stream": not_provided("torch.npu.Stream"),
        "Event": not_provided("torch.npu.Event"),
    }


class _Placement:
    """Sees each call of torch's, runs it on the CPU, and notes which results a real run would have on the NPU."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch

    def is_on_device(self, tensor: Any) -> bool:
        return tensor.layout is self._torch.strided and id(tensor.untyped_storage()) in _storages

    def _tensors(self, item: object) -> Iterator[Any]:
        if isinstance(item, self._torch.Tensor):
            yield item
        elif isinstance(item, list | tuple):
            for member in item:
                yield from self._tensors(member)

    def _names_npu(self, item: object) -> bool | None:
        """None if it does not name a place at all."""
        if isinstance(item, self._torch.Tensor):
            return self.is_on_device(item)
        return str(item).startswith("npu") if isinstance(item, str | self._torch.device) else None

    def call(self, function: Any, types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None) -> Any:
        torch, kwargs, name = self._torch, dict(kwargs or {}), getattr(function, "__name__", "")
        if function is torch.device:
            return function(*args, **kwargs)
        if name == "__get__":  # of a property, which makes no new storage
            is_device = function.__self__ is torch.Tensor.device and self.is_on_device(args[0])
            return torch.device("npu:0") if is_device else function(*args)
        was_on_device = any(map(self.is_on_device, self._tensors([*args, *kwargs.values()])))
        wanted = False if name == "cpu" else self._names_npu(kwargs.get("device"))
        if wanted:
            kwargs["device"] = "cpu"
        if name == "to" and len(args) > 1 and self._names_npu(args[1]) is not None:
            wanted, was_on_device = self._names_npu(args[1]), self.is_on_device(args[0])
            args = args[0], "cpu" if wanted and not isinstance(args[1], torch.Tensor) else args[1], *args[2:]
        result = function(*args, **kwargs)
        if wanted is None and not was_on_device:
            return result
        inputs = [tensor.untyped_storage() for tensor in self._tensors([*args, *kwargs.values()])]
        if wanted is not None and isinstance(result, torch.Tensor) and self.is_on_device(result) != wanted:
            is_shared = name in _MAY_SHARE or any(result.untyped_storage() is storage for storage in inputs)
            result = result.clone() if is_shared else result
        for tensor in self._tensors(result) if wanted is not False else ():
            storage = tensor.untyped_storage()
            if not any(storage is known for known in inputs):
                put_on_device(storage)
                if name in _LEAVE_UNDEFINED:
                    storage.fill_(_UNDEFINED)
        return result
