"""Launch scripts for PTOAS's `ptodsl`, under `ptolab exec`. Each runs in a process of its own, as the hooks stay."""

import json
import subprocess
import sys
from importlib.util import find_spec
from textwrap import dedent

import pytest

needs_ptodsl = pytest.mark.skipif(not find_spec("ptodsl"), reason="ptodsl is not installed")
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="torch is not installed")

KERNELS = """\
import numpy as np
from ptodsl import pto

def fetch(part, tile):
    pto.tile.load(part, tile)

def scale_rows(x, out, by):
    rows = pto.alloc_tile(shape=[1, 64], dtype=pto.f32)
    views = [pto.make_tensor_view(p, shape=[2, 64], strides=[64, 1]) for p in (x, out)]
    source, result = (pto.partition_view(v, offsets=[pto.get_block_idx(), 0], sizes=[1, 64]) for v in views)
    fetch(source, rows)
    pto.tile.muls(rows, by, rows)
    pto.tile.store(rows, result)

@pto.jit(target="a3")
def scale(x: pto.ptr(pto.f32, "gm"), out: pto.ptr(pto.f32, "gm"), by: pto.f32):
    scale_rows(x, out, by)

@pto.jit(target="a3", insert_sync=False)
def racy(x: pto.ptr(pto.f32, "gm"), out: pto.ptr(pto.f32, "gm"), by: pto.f32):
    scale_rows(x, out, by)
"""
# Device memory without torch.
MEMORY = """
from ptolab.scripts.torch_npu import put_on_device

class Storage:
    def __init__(self, array):
        self.array, self.data_ptr, self.nbytes = array, lambda: array.ctypes.data, lambda: array.nbytes
        put_on_device(self)

x, out = Storage(np.arange(192, dtype=np.float32)), Storage(np.zeros(192, np.float32))
"""


@pytest.fixture
def execute(tmp_path):
    def run(*parts):
        (tmp_path / "launch.py").write_text("".join(map(dedent, parts)))
        command = [sys.executable, "-m", "ptolab", "exec", "--json", "launch.py"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@needs_ptodsl
def test_a_launch_works_on_the_memory_behind_addresses(execute):
    script = """
        scale[2, None](x.data_ptr() + 256, out, 3)
        assert np.array_equal(out.array, np.r_[3 * np.arange(64, 192), np.zeros(64)])
    """
    done = execute(KERNELS, MEMORY, script)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["verdict"] == "clean"


@needs_ptodsl
def test_findings_are_at_python_lines(execute):
    done = execute(KERNELS, MEMORY, "racy[1, None](x, out, 3)\nscale[2, None](x.data_ptr() + 512, out, 3)")
    race, overrun = json.loads(done.stdout)["findings"]
    assert (done.returncode, race["kind"], overrun["kind"]) == (1, "race", "out-of-bounds")
    assert [(at["file"], at["line"]) for at in race["locations"]] == [("launch.py", 12), ("launch.py", 5)]
    load = race["locations"][1]
    assert (load["origin"]["line"], load["origin"]["origin"]["line"]) == (11, 21)
    assert "%rows" in race["message"] and "%x" in overrun["message"]


@needs_ptodsl
def test_a_host_address_fails_the_script_even_if_it_catches_the_error(execute):
    script = """
        try:
            scale[1, None](np.zeros(64).ctypes.data, out, 3)
        except Exception:
            pass
    """
    done = execute(KERNELS, MEMORY, script)
    assert done.returncode == 2
    assert "`x` does not point into a tensor on the NPU" in done.stderr and "|     scale[1" in done.stderr


def test_a_ptodsl_without_its_hook_point_stops_the_script(execute, tmp_path):
    (tmp_path / "ptodsl").mkdir()
    (tmp_path / "ptodsl" / "__init__.py").touch()
    done = execute("import ptodsl\nprint('went on')")
    assert done.returncode == 2
    assert "It knows the ptodsl of ptoas 0.80" in done.stderr and "went on" not in done.stderr


@needs_ptodsl
@needs_torch
def test_torch_tensors_are_on_the_host_or_on_the_device(execute):
    script = """
        import pytest, torch, torch_npu
        torch.manual_seed(0)
        torch.npu.set_device("npu:0")
        host = torch.randn(3, 64)
        x = host.npu() + 0
        out = torch.empty(3, 64, device=x.device)
        before = out.cpu()
        scale[2, torch.npu.current_stream()._as_parameter_](x[1:].data_ptr(), out[1:], 2)
        torch.npu.synchronize()
        assert torch.equal(out[1:].cpu(), 2 * host[1:]) and out[0].isnan().all() and before.isnan().all()

        array = np.ones(4, np.float32)
        moved = [torch.from_numpy(array).to(torch.device("npu", 0)), torch.as_tensor(array, device="npu")]
        for tensor in moved:
            tensor.zero_()
        assert array.all()
        on_device = [*moved, x.half(), x.T, x.to("npu"), host.to(x), torch.zeros_like(host, device="npu"), x.max(0)[0]]
        assert all(tensor.is_npu and tensor.device.type == "npu" for tensor in on_device)
        on_host = [host, x.cpu(), x.to("cpu"), x.to(host), x.to(device="cpu"), torch.zeros(3, 64).copy_(x)]
        assert not any(tensor.is_npu for tensor in on_host)

        weights = torch.ones(2, requires_grad=True)
        (weights * 3).sum().backward()
        assert weights.grad.tolist() == [3, 3]
        with pytest.raises(NotImplementedError):
            torch.npu.Stream()
        with pytest.raises(AttributeError, match="does not provide torch_npu.npu_rms_norm"):
            torch_npu.npu_rms_norm
    """
    done = execute(KERNELS, script)
    assert done.returncode == 0, done.stderr


@needs_ptodsl
def test_a_kernel_may_call_a_module_in_a_loop(execute):
    script = """
        @pto.jit(target="a5", entry=False)
        def mark(out: pto.ptr(pto.f32, "gm"), at: pto.i32):
            pto.store(pto.const(1.0, dtype=pto.f32), out, at)

        @pto.jit(target="a5")
        def marks(out: pto.ptr(pto.f32, "gm"), count: pto.i32):
            for at in range(count):
                mark(out, at)

        marks[1, None](out, 3)
        assert out.array[:4].tolist() == [1, 1, 1, 0]
    """
    done = execute(KERNELS, MEMORY, script)
    assert done.returncode == 0, done.stderr
