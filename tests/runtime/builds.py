"""Writes small PyPTO build folders. Their kernels work on rows of eight floats."""

import json
import textwrap

import numpy as np
from kernel_text import report_of

import ptolab

SPMD = "%__pypto_spmd_block_idx: i32, %__pypto_spmd_block_num: i32"
BLOCK = "  %block = arith.index_cast %__pypto_spmd_block_idx : i32 to index\n"
TILE = "!pto.tile_buf<vec, 1x8xf32>"
WHOLE, PART = "!pto.tensor_view<?x?xf32>", "!pto.partition_tensor_view<1x8xf32>"


def kernel(name, parameters, body, kind="vector"):
    constants = "".join(f"  %c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 4, 8))
    attributes = f"attributes {{pto.kernel_kind = #pto.kernel_kind<{kind}>}}"
    return f"func.func @{name}({parameters}) {attributes} {{\n{constants}{body}\n  return\n}}\n"


def row(name, index="%c0", rows="%c1"):
    return (
        f"  %{name}_all = pto.make_tensor_view %{name}, shape = [{rows}, %c8], strides = [%c8, %c1] : {WHOLE}\n"
        f"  %{name}_row = pto.partition_view %{name}_all, offsets = [{index}, %c0], sizes = [%c1, %c8] : {WHOLE}\n"
        f"  %{name}_tile = pto.alloc_tile : {TILE}\n"
    )


def load(name):
    return f"  pto.tload ins(%{name}_row : {PART}) outs(%{name}_tile : {TILE})\n"


def store(name):
    return f"  pto.tstore ins(%{name}_tile : {TILE}) outs(%{name}_row : {PART})\n"


def put(value, pointer, index="%c0"):
    """Stores an index as an i64, and writes it back from the scalar cache."""
    name = value.lstrip("%")
    return (
        f"  %{name}_wide = arith.index_cast {value} : index to i64\n"
        f"  pto.store_scalar %{name}_wide, {pointer}[{index}] : !pto.ptr<i64>, i64\n"
        "  pto.cmo.cacheinvalid all #pto.address_space<gm>\n"
    )


KERNELS = {
    # y[block] = x[block] + c
    "add": kernel(
        "add",
        f"%x: !pto.ptr<f32>, %y: !pto.ptr<f32>, %c: f32, %rows: index, {SPMD}",
        BLOCK
        + row("x", "%block", "%rows")
        + row("y", "%block", "%rows")
        + load("x")
        + f"  pto.tadds ins(%x_tile, %c : {TILE}, f32) outs(%y_tile : {TILE})\n"
        + store("y"),
    ),
    # y[0] = c
    "fill": kernel(
        "fill",
        "%y: !pto.ptr<f32>, %c: f32",
        row("y") + f"  pto.texpands ins(%c : f32) outs(%y_tile : {TILE})\n" + store("y"),
    ),
    # cell = n
    "note": kernel("note", "%cell: !pto.ptr<i64>, %n: index", put("%n", "%cell")),
}

FRAME = """\
#include <stdint.h>
#include "pto_orchestration_api.h"
extern "C" {{
__attribute__((visibility("default")))
void aicpu_orchestration_entry(const ChipTaskArgs& orch_args) {{
{tensors}
{body}
}}
}}
"""
FIRST_LINE = 7  # of the body


def tensor(name, shape=(1, 8), dtype="fp32", direction="InOut"):
    return {"name": name, "direction": direction, "shape": shape, "dtype": dtype}


def scalar(name, dtype):
    return tensor(name, None, dtype, "In")


def task(name, id, *calls, core="aiv"):
    """One line that submits a task."""
    adds = " ".join(f"{name}_args.{call};" for call in calls)
    submit = f"TaskOutputTensors {name} = rt_submit_{core}_task({id}, {name}_args);"
    return f"CoreTaskArgs {name}_args; {adds} {submit}\n"


def add(name, x, y, c, *calls):
    return task(name, 0, f"add_input({x})", f"add_output({y})", f"add_scalar(to_u64({c:f}f))", *calls)


def fill(name, y, c, *calls, role="output"):
    return task(name, 1, f"add_{role}({y})", f"add_scalar(to_u64({c:f}f))", *calls)


def buffer(name, rows=1, extra=""):
    return (
        f"uint32_t {name}_shape[2] = {{{rows}, 8}}; TensorCreateInfo {name}_ci({name}_shape, 2, DataType::FLOAT32); "
        f"{extra} TaskOutputTensors {name}_alloc = alloc_tensors({name}_ci); "
        f"const ChipTensor& {name} = {name}_alloc.get_ref(0);\n"
    )


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def chip(path, body, names, kernels=KERNELS, external=(), runtime="tensormap_and_ringbuffer", signature=()):
    """The kernels' ids are their positions, with the external ones last."""
    tensors = " ".join(f"const ChipTensor& {name} = orch_args.tensor({i}).ref();" for i, name in enumerate(names))
    write(path / "orchestration/main.cpp", FRAME.format(tensors=tensors, body=body))
    entries = ""
    for id, name in enumerate([*kernels, *external]):
        source = f'"{name}.cpp", "external": True' if name in external else f'str(_ROOT / "kernels" / "{name}.cpp")'
        entries += f'    {{"func_id": {id}, "name": "{name}", "source": {source}}},\n'
    for name, text in kernels.items():
        write(path / f"ptoas/{name}.pto", text)
    directions = ", ".join(f"_D.{direction}" for direction in signature)
    write(
        path / "kernel_config.py",
        "raise SystemExit('this file is only to be read')\n"
        f'RUNTIME_CONFIG = {{"runtime": "{runtime}"}}\n'
        'ORCHESTRATION = {"source": str(_ROOT / "orchestration" / "main.cpp"),'
        f' "function_name": "aicpu_orchestration_entry", "signature": [{directions}]}}\n'
        f"KERNELS = [\n{entries}]\n",
    )


def single(path, body, parameters, backend="Ascend910B", **options):
    chip(path, body, [p["name"] for p in parameters if p["shape"] is not None], **options)
    write(path / "compiled_meta.json", json.dumps({"params": parameters, "backend_type": backend}))
    return path


HOST = """\
import torch
from simpler.task_interface import CallConfig, CommBufferSpec, DataType, TaskArgs, TensorArgType
from pypto.runtime.tensor_arg import make_tensor_arg
from pypto.runtime.distributed_runner import _submit_chip

def main(orch, _args, config, *, tensors, callables, sub_ids, _keep, world_size, _domain_provider=None):
    def host(name, *index):
        return make_tensor_arg(orch._worker, tensors[name][index])

    def arguments(*items):
        result = TaskArgs()
        for item in items:
            if isinstance(item, tuple):
                result.add_tensor(item[0], getattr(TensorArgType, item[1]))
            else:
                result.add_scalar(item)
        return result

{body}

main._pypto_distributed_entry = True
"""


def distributed(path, body, parameters, devices):
    write(path / "orchestration/host_orch.py", HOST.format(body=textwrap.indent(textwrap.dedent(body), "    ")))
    meta = {"params": parameters, "backend_type": "Ascend910B", "distributed_config": {"device_ids": [*range(devices)]}}
    write(path / "distributed_meta.json", json.dumps(meta))
    return path


def outcome(program, *args, **options):
    return report_of((program if isinstance(program, ptolab.Program) else ptolab.load(program)), *args, **options)


def kinds(report):
    return [(finding.severity, finding.kind) for finding in report.findings]


def rows(count=1, start=0):
    return np.arange(start, start + count * 8, dtype=np.float32).reshape(count, 8)
