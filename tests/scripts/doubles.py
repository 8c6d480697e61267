"""Small stand-ins for torch, PyPTO and simpler's test framework, which have only the parts that the adapters touch."""

import os
import subprocess
import sys
import textwrap

from runtime.builds import write

TORCH = """
from types import SimpleNamespace

class Tensor:
    device = SimpleNamespace(type="cpu")

    def __init__(self, array):
        self.array, self.shape, self.ndim, self.dtype = array, array.shape, array.ndim, f"torch.{array.dtype}"

    def is_contiguous(self):
        return self.array.flags.c_contiguous

    def detach(self):
        return self

    def numpy(self):
        return self.array
"""

PYPTO = {
    "__init__": "",
    "jit/decorator": "def _ptoas_available(): return False",
    "backend/__init__": "def reset_for_testing(): pass",
    "backend/pto_backend": "def _run_ptoas(pto_path, output_path, ptoas_flags=None): raise FileNotFoundError('ptoas')",
    "runtime/bench": "def _dispatch_loop(handle, args, *, rounds): pass",
    "runtime/runner": "def _capture_deps_subprocess(spec, dfx_dir, run_id=''): pass",
    "runtime/device_runner": """
        from simpler.task_interface import TaskArgs
        from simpler.worker import Worker
        from simpler_setup import KernelCompiler
        from simpler_setup.torch_interop import make_tensor_arg
        import torch

        class Compiler(KernelCompiler):
            pass

        def compile_and_assemble(work_dir, platform):
            return Compiler(platform)

        def run(folder, *arrays):
            worker, args = Worker(level=2, platform="a2a3"), TaskArgs()
            for array in arrays:
                args.add_tensor(array if isinstance(array, tuple) else make_tensor_arg(worker, torch.Tensor(array)))
            worker.run(worker.register(compile_and_assemble(folder, "a2a3")[0]), args)
    """,
    "runtime/distributed_runner": """
        from pathlib import Path
        from simpler.task_interface import CallConfig
        from simpler.worker import Worker

        def _load_orch_entry(output_dir):
            raise AssertionError("not hooked")

        class DistributedWorker:
            def __init__(self, folder, reset):
                self._w, self._reset_persistent_windows = Worker(level=3, platform="a2a3"), reset
                entry, _ = _load_orch_entry(Path(folder))
                self.state = {"entry_fn": entry, "sub_ids": {}, "device_nums": 2, "persistent_id": "p0"}

            def _validate_persistent_runtime_hooks(self):
                raise AssertionError("not hooked")

            def _submit_persistent(self, state, tensors, call_config, keepalive, cleanup):
                raise AssertionError("not hooked")

            def __call__(self, **tensors):
                self._submit_persistent(self.state, tensors, CallConfig(), [], []).result()
    """,
}

SIMPLER_SETUP = {
    "__init__": "from simpler import env_manager\nfrom .pto_isa import ensure_pto_isa_root",
    "pto_isa": "def ensure_pto_isa_root(verbose=False): raise OSError('this would clone')",
    "torch_interop": "def make_tensor_arg(worker, tensor): raise AssertionError('not hooked')",
    "scene_test": """
        from types import SimpleNamespace
        from .pto_isa import ensure_pto_isa_root

        def _compile_chip_callable_from_spec(spec, platform, runtime, cache_key): raise AssertionError("not hooked")
        def _dispatch_test_phases_standalone(module_name, selected_by_cls, args): raise AssertionError("not hooked")

        def _build_l2_ref_args(test_args, orch_signature, worker):
            from simpler.task_interface import TaskArgs
            from .torch_interop import make_tensor_arg

            args = TaskArgs()
            for tensor in test_args.tensors:
                args.add_tensor(make_tensor_arg(worker, tensor))
            return args, []

        def run(spec, **tensors):
            from simpler.worker import Worker

            ensure_pto_isa_root()
            worker = Worker(level=2, platform="a2a3")
            given = SimpleNamespace(tensors=tensors.values(), tensor_names=lambda: list(tensors))
            chip = _compile_chip_callable_from_spec(spec, "a2a3", "tensormap_and_ringbuffer", None)
            worker.run(worker.register(chip), _build_l2_ref_args(given, [], worker)[0])
    """,
}


def install(folder, name, modules):
    write(folder / "torch.py", TORCH)
    for path, text in modules.items():
        write(folder / name / f"{path}.py", textwrap.dedent(text))


def python(folder, *arguments):
    """The hooks last for a process, so each test starts its own."""
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    environment["PYTEST_XDIST_WORKER"] = "gw7"  # as when a worker starts the process, which is not one itself
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8", check=False)
