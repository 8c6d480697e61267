"""Writes small cases for the tests."""

import json
import re
import shutil
import time
from pathlib import Path
from textwrap import indent

import numpy as np

from ptolab.suite import Settings
from ptolab.suite.case import read_case
from ptolab.suite.judge import Judge
from ptolab.suite.results import CaseJob

FROZEN = Path(__file__).parent / "version1"
SOUND = (FROZEN / "pair" / "good.pto").read_text()  # y = factor * x, in two blocks
RACY = (FROZEN / "pair" / "bad.pto").read_text()  # lines 21 and 22 race
UNSYNCED = re.sub(r"pto.\w+_flag.*", "", SOUND)
STUCK = SOUND.replace("pto.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]", "")
X = np.arange(16, dtype=np.float32).reshape(2, 8)

ENDLESS = """func.func @endless(%word: !pto.ptr<i32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %many = arith.constant 1000000000000 : index
  %one = arith.constant 1 : i32
  scf.for %i = %c0 to %many step %c1 {
    %old = pto.load_scalar %word[%c0] : !pto.ptr<i32> -> i32
    %new = arith.addi %old, %one : i32
    pto.store_scalar %new, %word[%c0] : !pto.ptr<i32>, i32
  }
  return
}
"""


def write_case(folder, kernel=SOUND, expected=None, **fields):
    folder.mkdir(parents=True)
    (folder / "kernel.pto").write_text(kernel)
    (folder / "case.json").write_text(json.dumps({"blocks": 2, "scalars": {"factor": 3}} | fields, indent=1))
    np.savez(folder / "inputs.npz", x=X, y=np.zeros_like(X))
    np.savez(folder / "expected.npz", **({"y": 3 * X} if expected is None else expected))
    return folder


def write_build(folder, kernel=UNSYNCED):
    """A PyPTO build folder whose one task scales the first row by 3."""
    for part in ("orchestration", "ptoas"):
        (folder / part).mkdir(parents=True)
    fixed = kernel.replace(", %factor: f32) {", ") {").replace(
        "  %c0 =", "  %factor = arith.constant 3.0 : f32  %c0 =", 1
    )
    (folder / "ptoas" / "scale.pto").write_text(fixed)
    (folder / "orchestration" / "main.cpp").write_text(
        """void aicpu_orchestration_entry(const ChipTaskArgs& orch_args) {
          const ChipTensor& x = orch_args.tensor(0).ref();
          const ChipTensor& y = orch_args.tensor(1).ref();
          CoreTaskArgs task;
          task.add_input(x);
          task.add_inout(y);
          rt_submit_aiv_task(0, task);
        }"""
    )
    (folder / "kernel_config.py").write_text(
        'ORCHESTRATION = {"source": "main.cpp", "function_name": "aicpu_orchestration_entry"}\n'
        'KERNELS = [{"func_id": 0, "name": "scale", "source": "scale.cpp", "core_type": "aiv"}]\n'
    )
    params = [
        {"name": name, "direction": direction, "shape": [2, 8], "dtype": "fp32"}
        for name, direction in (("x", "In"), ("y", "InOut"))
    ]
    (folder / "compiled_meta.json").write_text(json.dumps({"params": params, "backend_type": "Ascend910B"}))
    return folder


def write_script(folder, code, **fields):
    """A case whose host program is the given Python, with which a test can crash or hang the process."""
    (folder / "orchestration").mkdir(parents=True)
    (folder / "orchestration" / "host_orch.py").write_text(
        "import os, pathlib, signal, sys, time\n"
        f"def host_orch(*args, **keywords):\n{indent(code, '    ')}\n"
        "host_orch._pypto_distributed_entry = True\n"
    )
    meta = {"params": [], "backend_type": "Ascend910B", "distributed_config": {"device_ids": [0]}}
    (folder / "distributed_meta.json").write_text(json.dumps(meta))
    (folder / "case.json").write_text(json.dumps({"check": False} | fields))
    return folder


def copy_frozen(name, folder):
    return Path(shutil.copytree(FROZEN / name, folder))


def decide(folder, **settings):
    """The outcome of one case, in this process."""
    return Judge(CaseJob(folder.name, read_case(folder), Settings(**settings)), lambda stage: None).decide()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
