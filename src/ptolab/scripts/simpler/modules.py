"""The modules that take the place of simpler's."""

from __future__ import annotations

import ctypes
import logging
import os
from enum import IntEnum
from pathlib import Path

from ptolab.scripts.simpler.tensors import (
    DataType,
    SimplerTaskArgs,
    SimplerTensor,
    data_type_of,
    host_tensor,
    scalar_to_uint64,
)
from ptolab.scripts.simpler.worker import CallConfig, SimplerWorker
from ptolab.scripts.upstream import not_provided, provide_module

ArgDirection = IntEnum("ArgDirection", ["SCALAR", "IN", "OUT", "INOUT"], start=0)
TensorArgType = IntEnum("TensorArgType", ["INPUT", "OUTPUT", "INOUT", "OUTPUT_EXISTING", "NO_DEP"], start=0)
_LOG_LEVELS = {"debug": 10, "info": 20, "timing": 25, "warn": 30, "warning": 30, "error": 40, "null": 60}


def _provide(module: str, lacking: tuple[str, ...] = (), **members: object) -> None:
    provide_module(module, **members, **{name: not_provided(f"{module}.{name}") for name in lacking})


def pto_isa_root(verbose: bool = False) -> str:
    """Nothing is cloned. C++ kernels are compiled against ptolab's own headers, so this folder is only named."""
    return os.environ.get("PTO_ISA_ROOT") or str(Path(__file__).parents[2] / "cpp")


def provide_simpler() -> None:
    _provide("simpler", ("env_manager",))
    _provide(
        "simpler.task_interface",
        ("ChipCallable", "ChipStorageTaskArgs", "ChipTensor", "CommBufferSpec", "CoreCallable"),
        ArgDirection=ArgDirection,
        CallConfig=CallConfig,
        DataType=DataType,
        TaskArgs=SimplerTaskArgs,
        Tensor=SimplerTensor,
        TensorArgType=TensorArgType,
        scalar_to_uint64=scalar_to_uint64,
    )
    _provide("simpler.worker", Worker=SimplerWorker)
    _provide("simpler._log", get_logger=lambda: logging.getLogger("simpler"))
    _provide(
        "simpler.buffer",
        AccessMode=IntEnum("AccessMode", ["READWRITE"]),
        BackendKind=IntEnum("BackendKind", ["FORK_SHM"]),
        mint_owner_instance_id=lambda: os.urandom(16),
        wrap_fork_inherited=lambda address, nbytes, *_, **__: (ctypes.c_ubyte * nbytes).from_address(address),
    )


def provide_simpler_setup() -> None:
    _provide("simpler_setup", ("KernelCompiler",))
    _provide("simpler_setup.pto_isa", ensure_pto_isa_root=pto_isa_root)
    _provide("simpler_setup.log_config", parse_level=_parse_level)
    _provide(
        "simpler_setup.torch_interop",
        ("make_chip_tensor_arg",),
        make_tensor_arg=lambda worker, tensor: host_tensor(tensor),
        torch_dtype_to_datatype=data_type_of,
    )


def _parse_level(level: int | str) -> int:
    return level if isinstance(level, int) else _LOG_LEVELS.get(level.lower(), _LOG_LEVELS["timing"])
