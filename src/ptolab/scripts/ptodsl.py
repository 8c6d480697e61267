"""The adapter for PTOAS's `ptodsl`. It traces as usual; `kernel[grid, stream](...)` then runs the IR here."""

from __future__ import annotations

import sys
import weakref
from typing import Any

from ptolab.api.kernel_program import KernelProgram
from ptolab.api.load import load_source
from ptolab.diagnostics import InputError, Location, Source
from ptolab.driver.options import Options
from ptolab.inputs.arguments import NULL
from ptolab.inputs.parameters import Parameter
from ptolab.numerics.formats import dtype_of
from ptolab.scripts.ptodsl_lines import OpLocator, move_to_python
from ptolab.scripts.python_lines import python_line
from ptolab.scripts.session import ScriptSession
from ptolab.scripts.torch_npu import device_bytes
from ptolab.scripts.upstream import Upstream

KNOWN = "the ptodsl of ptoas 0.80, and that of August 2026"
_HANDLE = "ptodsl._kernel_compilation:CompiledKernelHandle"
_SPEC_FIELDS = {"function_name", "target_arch", "mode", "insert_sync", "jit_source"}


def attach(session: ScriptSession, upstream: Upstream) -> None:
    device = _PTODSLDevice(session, upstream)
    if lost := _SPEC_FIELDS - upstream.require("ptodsl._tracing:KernelModuleSpec.__dataclass_fields__").keys():
        raise upstream.lost(f"KernelModuleSpec.{min(lost)} is not there")
    for name in ("mlir_module", "mlir_text"):
        upstream.require(f"{_HANDLE}.{name}")
    upstream.replace("ptodsl._runtime.launch:LaunchHandle.__call__", lambda handle, *args: device.launch(handle, args))
    upstream.replace("ptodsl._runtime.native_build:build_native_library", _refuse_native_library)
    OpLocator(upstream).install()


def _refuse_native_library(**_: object) -> None:
    raise NotImplementedError("ptolab is the device here, and builds no library; launch with kernel[grid, stream]")


class _PTODSLDevice:
    def __init__(self, session: ScriptSession, upstream: Upstream) -> None:
        self._session = session
        self._upstream = upstream
        self._marshal = upstream.require("ptodsl._runtime.launch:_marshal_launch_args")
        self._inserts_sync = upstream.require("ptodsl._runtime.native_build:_effective_insert_sync")
        self._programs: weakref.WeakKeyDictionary[object, KernelProgram] = weakref.WeakKeyDictionary()

    def launch(self, handle: Any, args: tuple[object, ...]) -> None:
        try:
            compiled, blocks, spec, signature = self._parts(handle)
            values = [item.value for item in self._marshal(signature, args)]
            if compiled not in self._programs:
                self._programs[compiled] = _loaded(compiled, spec, signature)
            program = self._programs[compiled]
            insert_sync = self._inserts_sync(mode=spec.mode, insert_sync=spec.insert_sync)
            insert_sync = insert_sync or "--enable-insert-sync" in getattr(spec, "ptoas_flags", ())
            parameters = program.parameters(Options(entry=spec.function_name, insert_sync=insert_sync))
            arguments = list(map(_argument, parameters, values))
        except InputError as error:
            self._session.refuse(error, None)
            raise
        name = spec.function_name
        self._session.launch(
            name, program, arguments, reword=lambda finding: finding, entry=name, blocks=blocks, insert_sync=insert_sync
        )

    def _parts(self, handle: Any) -> tuple[Any, int, Any, Any]:
        try:
            return handle._compiled, handle._grid, handle._compiled._module_spec, handle._compiled._kernel_signature
        except AttributeError as error:
            raise self._upstream.lost(str(error)) from None


def _loaded(compiled: Any, spec: Any, signature: Any) -> KernelProgram:
    if spec.jit_source is not None:
        text = compiled.mlir_text()
    else:
        text = compiled.mlir_module().operation.get_asm(enable_debug_info=True, use_local_scope=True)
    program = load_source(Source(f"<IR of {spec.function_name}>", text), spec.target_arch)
    move_to_python(program.module)
    values = program.module.symbols()[spec.function_name].body.args
    for value, parameter in zip(values, signature.positional_parameters, strict=True):
        value.name = parameter.name
    return program


def _argument(parameter: Parameter, value: Any) -> Any:
    """As on a device, a pointer has no type of its own, and reaches to the end of its allocation."""
    if not parameter.is_array:
        return value
    if not value:
        return NULL
    memory, dtype = device_bytes(value), dtype_of(parameter.element)
    if memory is None:
        message = f"`{parameter.name}` does not point into a tensor on the NPU; it is on the host, or has been freed"
        raise InputError(message, _launching_line())
    return memory[: memory.size - memory.size % dtype.itemsize].view(dtype)


def _launching_line() -> Location | None:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals is globals():
        frame = frame.f_back
    return python_line(Location(frame.f_code.co_filename, frame.f_lineno, 1))
