"""The adapter for simpler's scene tests. Their framework, `simpler_setup`, runs as usual; `simpler` is replaced."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from ptolab.diagnostics import Location, Source
from ptolab.runtime.compiled_orchestration import CompiledOrchestration
from ptolab.runtime.pypto.chip import Chip
from ptolab.runtime.pypto.config import KernelEntry
from ptolab.runtime.variants import variant_named
from ptolab.scripts.session import ScriptSession
from ptolab.scripts.simpler.modules import provide_simpler, pto_isa_root
from ptolab.scripts.simpler.programs import DispatchedProgram, target_of
from ptolab.scripts.simpler.tensors import SimplerTaskArgs, host_tensor
from ptolab.scripts.simpler.worker import ChipRun
from ptolab.scripts.upstream import Upstream

KNOWN = "simpler 93adc38 (August 2026)"
_FRAMEWORK = "simpler_setup.scene_test"


def attach_runtime(session: ScriptSession, upstream: Upstream) -> None:
    provide_simpler()


def attach(session: ScriptSession, upstream: Upstream) -> None:
    build_arguments = upstream.require(f"{_FRAMEWORK}:_build_l2_ref_args")

    def build_named_arguments(test_args: Any, orch_signature: Any, worker: object) -> Any:
        arguments, outputs = build_arguments(test_args, orch_signature, worker)
        arguments.names = test_args.tensor_names()
        return arguments, outputs

    upstream.replace(f"{_FRAMEWORK}:_build_l2_ref_args", build_named_arguments)
    upstream.replace(f"{_FRAMEWORK}:_compile_chip_callable_from_spec", partial(_build, session))
    upstream.replace(f"{_FRAMEWORK}:_dispatch_test_phases_standalone", _run_groups_here)
    upstream.replace("simpler_setup.torch_interop:make_tensor_arg", lambda worker, tensor: host_tensor(tensor))
    for module in ("simpler_setup", "simpler_setup.pto_isa", _FRAMEWORK):
        upstream.replace(f"{module}:ensure_pto_isa_root", pto_isa_root)
    session.on_conftest.append(_keep_tests_here)


def _keep_tests_here(conftest: ModuleType) -> None:
    """simpler's conftest.py starts a process for each runtime, since a real device can hold only one."""
    if hasattr(conftest, "_dispatch_test_phases"):
        vars(conftest)["_dispatch_test_phases"] = lambda session, resource_specs: None


def _run_groups_here(module_name: str, selected_by_cls: Mapping[Any, object], args: object) -> bool:
    """The same for a scene that is run as a script."""
    command, passed = sys.argv, True
    for runtime, level in dict.fromkeys((scene._st_runtime, int(scene._st_level)) for scene in selected_by_cls):
        sys.argv = [*command, "--runtime", runtime, "--level", str(level)]
        try:
            sys.modules[_FRAMEWORK].SceneTestCase.run_module(module_name)
        except SystemExit as exit:
            passed = passed and not exit.code
        finally:
            sys.argv = command
    return passed


class SceneChip(Chip):
    """The `CALLABLE` of a scene, in which the kernels and the orchestration are all C++."""

    def __init__(self, spec: Mapping[str, Any], runtime: str) -> None:
        orchestration = spec["orchestration"]
        source = Path(orchestration["source"])
        self.path, self.name, self.variant = source.parent, source.stem, variant_named(runtime)
        self.modules, self.homes = {}, {}
        self.directions = [direction.name for direction in orchestration.get("signature", ())]
        self.orchestration = CompiledOrchestration(Source.read(source), orchestration["function_name"], [])
        self.kernels = {kernel["func_id"]: _kernel(kernel) for kernel in spec["incores"]}


def _kernel(kernel: Mapping[str, Any]) -> KernelEntry:
    source = str(kernel["source"])
    include = tuple(os.path.expandvars(folder) for folder in kernel.get("extra_include_dirs", ()))
    return KernelEntry(kernel.get("name") or Path(source).stem, source, Location(source, 1, 1), include)


def _build(session: ScriptSession, spec: Mapping[str, Any], platform: str, runtime: str, cache_key: object) -> ChipRun:
    chip = SceneChip(spec, runtime)
    program = DispatchedProgram(target_of(platform), {chip.name: chip})
    program.language = "cpp"

    def run(_: str, arguments: SimplerTaskArgs) -> None:
        call = program.on_one_device(arguments, arguments.names)
        session.launch(chip.name, call, call.arrays)
        call.release()

    return run
