"""The adapter for PyPTO and pypto-lib.

PyPTO compiles as usual, and its own workers still check every call. What it would hand to ptoas, to a C++ compiler
and to simpler comes here instead.
"""

from __future__ import annotations

import weakref
from argparse import Namespace
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from ptolab.diagnostics import InputError
from ptolab.runtime.pypto.host import KeptWindows
from ptolab.runtime.variants import DEFAULT_VARIANT
from ptolab.scripts.pypto_builds import Build
from ptolab.scripts.session import ScriptSession
from ptolab.scripts.simpler.modules import provide_simpler, provide_simpler_setup
from ptolab.scripts.simpler.worker import CallConfig
from ptolab.scripts.upstream import Upstream

KNOWN = "PyPTO e2d0f78 and pypto-lib 634e77b (August 2026)"
_DISTRIBUTED = "pypto.runtime.distributed_runner"
_SOURCES = "*.pto", "kernel_config.py", "orchestration/*.cpp", "orchestration/*.py", "sub_workers/*.py"
_KEPT_BUILDS = 8
_GENERATED = "_pypto_generated."  # the package that PyPTO loads a folder's sub-workers into


def attach(session: ScriptSession, upstream: Upstream) -> None:
    provide_simpler()
    provide_simpler_setup()
    device = _PyPTODevice(session)
    upstream.replace("pypto.jit.decorator:_ptoas_available", lambda: True)
    upstream.replace("pypto.backend.pto_backend:_run_ptoas", _assemble_nothing)
    upstream.replace("pypto.runtime.device_runner:compile_and_assemble", device.compile_and_assemble)
    upstream.replace("pypto.runtime.runner:_capture_deps_subprocess", lambda spec, dfx_dir, run_id="": None)
    upstream.replace("pypto.runtime.bench:_dispatch_loop", _refuse_benchmark)
    upstream.replace(f"{_DISTRIBUTED}:_load_orch_entry", device.load_host_entry)
    upstream.replace(f"{_DISTRIBUTED}:DistributedWorker._validate_persistent_runtime_hooks", lambda worker: None)
    upstream.replace(
        f"{_DISTRIBUTED}:DistributedWorker._submit_persistent",
        lambda worker, state, tensors, config, keepalive, cleanup: device.submit_persistent(
            worker, state, tensors, config
        ),
    )
    session.before_each_test.append(partial(_forget_backend, upstream.require("pypto.backend:reset_for_testing")))


def attach_harness(session: ScriptSession, upstream: Upstream) -> None:
    """The harness of PyPTO's system tests. Another project may have a module of the same name."""
    if hasattr(import_module("harness.core.environment"), "get_simpler_root"):
        upstream.replace("harness.core.environment:is_hardware_available", lambda: True)


def _forget_backend(reset: Callable[[], None], options: Namespace) -> None:
    """A process chooses it once, but a suite may have tests for both. Threads that compile ahead still need it."""
    if not getattr(options, "precompile_workers", None):
        reset()


def _assemble_nothing(pto_path: str, output_path: str, ptoas_flags: object = None) -> None:
    """ptolab runs the IR, and applies the assembler's rules when it does."""
    Path(output_path).write_text("// ptolab runs the IR of this kernel, so no C++ was generated.\n")


def _refuse_benchmark(handle: object, args: object, **_: object) -> None:
    raise NotImplementedError("ptolab is the device here, and measures no time; its --profile gives an estimate")


class _PyPTODevice:
    def __init__(self, session: ScriptSession) -> None:
        self._session = session
        self._windows: weakref.WeakKeyDictionary[object, dict[str, KeptWindows]] = weakref.WeakKeyDictionary()
        self._builds: dict[Path, tuple[object, Build]] = {}

    def _build(self, folder: Path) -> Build:
        """Only the last few are kept, and none whose files have changed."""
        stamp = {file: hash(file.read_bytes()) for pattern in _SOURCES for file in folder.rglob(pattern)}
        known = self._builds.pop(folder, None)
        if known is None or known[0] != stamp:
            known = stamp, Build(folder, self._session)
        self._builds = dict([*self._builds.items(), (folder, known)][-_KEPT_BUILDS:])
        return known[1]

    def compile_and_assemble(self, work_dir: Path, platform: str) -> tuple[object, str, dict[str, Any]]:
        """The handle that it gives runs the folder. PyPTO executes the manifest too, to get these settings."""
        folder = Path(work_dir).absolute()
        manifest = folder / "kernel_config.py"
        names: dict[str, Any] = {"__file__": str(manifest)}
        exec(compile(manifest.read_text(), manifest, "exec"), names)
        settings = names.get("RUNTIME_CONFIG", {})
        run = partial(self._guarded, folder, Build.run_chip)
        return run, settings.get("runtime", DEFAULT_VARIANT), settings

    def _guarded(self, folder: Path, run: Callable[..., None], *arguments: Any) -> None:
        try:
            build = self._build(folder)
        except InputError as error:
            self._session.refuse(error, folder)
            raise
        run(build, *arguments)

    def load_host_entry(self, output_dir: Path) -> tuple[Callable[..., None], None]:
        """ptolab executes `host_orch.py` itself, and that includes making its intermediate tensors."""

        def entry(
            orch: object,
            args: object,
            config: CallConfig,
            *,
            tensors: Mapping[str, Any],
            sub_ids: Mapping[str, Any],
            world_size: int,
            _domain_provider: KeptWindows | None = None,
            **_: object,
        ) -> None:
            callbacks = {name: f for name, f in sub_ids.items() if not _is_generated(f)}
            with config.applied():
                self._guarded(output_dir.absolute(), Build.run_host, tensors, world_size, callbacks, _domain_provider)

        return entry, None

    def submit_persistent(
        self, worker: Any, state: Mapping[str, Any], tensors: Mapping[str, Any], config: CallConfig
    ) -> object:
        """Windows that are reset before each launch are as good as new ones."""
        windows = None
        if not worker._reset_persistent_windows:
            windows = self._windows.setdefault(worker, {}).setdefault(state["persistent_id"], KeptWindows())
        given = {"sub_ids": state["sub_ids"], "world_size": state["device_nums"], "_domain_provider": windows}
        return worker._w.submit(partial(state["entry_fn"], tensors=tensors, **given), None, config)


def _is_generated(function: object) -> bool:
    return str(getattr(function, "__module__", "")).startswith(_GENERATED)
