"""`ptolab exec` and `pytest --ptolab`, on doubles of the frameworks."""

import json
import re
import textwrap

import numpy as np
import pytest
from runtime import builds
from runtime.builds import add, fill, tensor, write
from scripts import doubles

from ptolab.cli import main

MODEL = """\
def model(x, y):
    half = pl.create_tensor([1, 8], manual_dep=True)
    with pl.at(name_hint="fill"):
        half[:] = 2
    with pl.at(name_hint="add"):
        y[:] = half + 1
"""
HEAD = """\
import numpy as np
from pypto.runtime import device_runner
x, y = np.zeros((1, 8), np.float32), np.zeros((1, 8), np.float32)
"""


def located(kernel, file, scope):
    """As PyPTO does, it puts the views at the line of the scope, and the rest at the line of the statement."""
    kernel = re.sub(r"(make_tensor_view.*)", rf'\1 loc("{file}":{scope}:5)', kernel)
    return re.sub(r"(pto\.t(?:load|store|adds|expands) .*)", rf'\1 loc("{file}":{scope + 1}:9)', kernel)


def runnable(folder):
    manifest = folder / "kernel_config.py"
    head = "from pathlib import Path\nfrom simpler.task_interface import ArgDirection as _D\n_ROOT = Path()\n"
    manifest.write_text(head + manifest.read_text().partition("\n")[2])


def build(path, name, body, model=MODEL):
    write(path / "model.py", model)
    lines = {kernel: model[: model.index(f'"{kernel}"')].count("\n") + 1 for kernel in ("add", "fill")}
    kernels = {kernel: located(builds.KERNELS[kernel], path / "model.py", line) for kernel, line in lines.items()}
    runnable(builds.single(path / name, body, [tensor("x"), tensor("y")], kernels=kernels))


def two_steps(manual):
    made = builds.buffer("half_inline3").replace("FLOAT32", f"FLOAT32, {manual}")
    return made + fill("f", "half_inline3", 2) + add("a", "half_inline3", "y", 1)


@pytest.fixture
def project(tmp_path):
    doubles.install(tmp_path, "pypto", doubles.PYPTO)
    build(tmp_path, "good", two_steps("false"))
    build(tmp_path, "racy", two_steps("true"))
    return tmp_path


def execute(project, script, *options, arguments=(), head=HEAD):
    write(project / "script.py", head + textwrap.dedent(script))
    return doubles.python(project, "-m", "ptolab", "exec", *options, "script.py", *arguments)


def test_a_script_gets_its_arguments_and_results_and_each_launch_has_its_own_files(project):
    script = """
        import sys
        device_runner.run("good", x, y), device_runner.run("good", x, y)
        print(__name__, sys.argv[1:], y.tolist())
    """
    done = execute(project, script, "--report", "r.html", "--dump", "d", arguments=["-p", "a2a3", "--seed", "1"])
    assert done.stdout == f"__main__ ['-p', 'a2a3', '--seed', '1'] {[[3.0] * 8]}\n"
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, "ptolab: clean: 2 launches")
    assert (project / "r.html").exists() and (project / "r.2.html").exists()
    assert np.load(project / "d.2/y.npy").tolist() == [[3.0] * 8]


def test_a_race_is_shown_once_at_its_python_lines_and_its_folder_is_kept(project):
    script = """
        import shutil
        device_runner.run("racy", x, y), device_runner.run("racy", x, y)
        shutil.rmtree("racy")
    """
    done = execute(project, script)
    assert done.returncode == 1 and done.stderr.endswith("ptolab: error: 2 launches, 1 error\n")
    assert done.stderr.count("= why: half has `manual_dep=True`") == 1
    assert re.findall(r"^(\d) \| ", done.stderr, re.MULTILINE) == ["6", "4", "5", "3", "2"]
    assert "put it in the `deps=[...]` of add" in done.stderr and "_inline" not in done.stderr
    assert (project / "racy/ptoas/add.pto").exists()


def test_each_reason_for_a_missing_edge_is_named_and_equal_constants_only_warn(project):
    cases = {
        "manual": f"PTO2_SCOPE(PTO2ScopeMode::MANUAL) {{\n{fill('f', 'x', 2)}{add('a', 'x', 'y', 1)}}}",
        "reader": add("a", "y", "x", 1) + fill("f", "y", 2),
        "output": add("a", "x", "y", 1) + fill("f", "y", 2),
        "unequal": fill("f", "y", 2) + fill("g", "y", 3),
    }
    for name, body in cases.items():
        build(project, name, body)
    build(project, "equal", fill("f", "x", 2) + fill("g", "x", 2))
    kernel = project / "equal/ptoas/fill.pto"
    constant = "%two = arith.constant 2.0 : f32\n  pto.texpands ins(%two"
    kernel.write_text(kernel.read_text().replace("pto.texpands ins(%c", constant))
    script = f"for name in {['equal', *cases]}: device_runner.run(name, x, y)"
    findings = json.loads(execute(project, script, "--json").stdout)["findings"]
    assert [(finding["severity"], finding["why"].partition(",")[0]) for finding in findings] == [
        ("warning", "nothing orders the two stores"),
        ("error", "inside `pl.manual_scope()` the runtime infers no dependency"),
        ("error", "the runtime makes no task wait for an earlier reader"),
        ("error", "fill has y as an output only"),
        ("error", "a later one has y as an output only"),
    ]


@pytest.mark.parametrize("line", ["half + 1", "manual_dep=True)"])
def test_a_comment_in_the_python_waives(project, line):
    build(project, "racy", two_steps("true"), MODEL.replace(line, f"{line}  # ptolab: allow(race)"))
    done = execute(project, 'device_runner.run("racy", x, y)')
    assert (done.returncode, done.stderr) == (0, "ptolab: clean: 1 launch, 1 waived\n")


def test_a_baseline_accepts_old_findings_after_edits_but_no_new_ones(project):
    script = 'device_runner.run("racy", x, y)'
    first = execute(project, script, "--baseline", "known.json")
    assert first.returncode == 1 and "recorded 1 finding" in first.stderr
    build(project, "racy", "\n\n" + two_steps("true").replace("inline3", "inline7"), "# moved down\n\n" + MODEL)
    moved = execute(project, script, "--baseline", "known.json")
    assert (moved.returncode, moved.stderr) == (0, "ptolab: clean: 1 launch, 1 in the baseline\n")
    build(project, "racy", two_steps("true"), MODEL.replace("def model", "def another"))
    assert execute(project, script, "--baseline", "known.json").returncode == 1
    assert len(json.loads((project / "known.json").read_text())["findings"]) == 1


def test_an_old_error_in_the_baseline_does_not_hide_a_new_read_of_undefined_data(project):
    overrun = add("a", "x", "x", 1, "launch_spec.set_block_num(2)")
    build(project, "old", overrun)
    build(project, "new", overrun + builds.buffer("fresh") + add("b", "fresh", "y", 1))
    execute(project, 'device_runner.run("old", x, y)', "--baseline", "known.json")
    result = json.loads(execute(project, 'device_runner.run("new", x, y)', "--baseline", "known.json", "--json").stdout)
    assert result["in_baseline"] and [finding["kind"] for finding in result["findings"]] == ["uninitialized"]


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        ("pass", 3, "no kernel was launched"),
        ('device_runner.run("good", x, y); raise SystemExit(7)', 7, "the script failed with status 7"),
        ("device_runner.Compiler()", 1, "does not provide simpler_setup.KernelCompiler"),
    ],
)
def test_exit_status(project, script, status, words):
    done = execute(project, script)
    assert done.returncode == status and words in done.stderr and "runpy" not in done.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [("", "_capture_deps_subprocess is not there"), ("def _capture_deps_subprocess(spec): pass", "now takes (spec)")],
)
def test_a_lost_hook_stops_the_script_even_if_it_catches_the_error(project, text, words):
    write(project / "pypto/runtime/runner.py", text)
    done = execute(project, "try:\n import pypto\n print('went on')\nexcept Exception:\n pass", head="")
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr and "It knows PyPTO" in done.stderr


def test_windows_and_resident_tensors_last_from_one_launch_to_the_next(project):
    host = """
        specs = [CommBufferSpec(name="sum", dtype="opaque", count=32, nbytes=32)]
        with orch.allocate_domain(name="d", workers=[0, 1], window_size=32, buffers=specs) as domain:
            for r in range(world_size):
                window = domain[r].buffers["sum"].tensor(shapes=(1, 8), dtype=DataType.FLOAT32)
                _submit_chip(orch, callables["bump"], arguments((window, "INOUT"), (window, "INOUT")), config, r)
                _submit_chip(orch, callables["bump"], arguments((window, "INPUT"), (host("y", r), "INOUT")), config, r)
    """
    builds.chip(project / "two/next_levels/bump", add("a", "x", "y", 1), ["x", "y"])
    builds.distributed(project / "two", host, [tensor("y", (2, 1, 8))], 2)
    script = """
        from types import SimpleNamespace as Object
        from pypto.runtime.distributed_runner import DistributedWorker
        for reset in (False, True):
            worker = DistributedWorker("two", reset)
            shards = [Object(buffer=worker._w.malloc(32, r), shape=(1, 8), dtype="torch.float32") for r in (0, 1)]
            for _ in range(3):
                worker(y=Object(shards=shards))
            worker._w.copy_from(x, shards[1].buffer)
            print(x[0, 0])
    """
    done = execute(project, script)
    assert (done.stdout, done.stderr) == ("4.0\n2.0\n", "ptolab: clean: 6 launches\n")


def test_a_race_in_a_window_names_its_buffer(project):
    host = """
        specs = [CommBufferSpec(name=name, dtype="opaque", count=64, nbytes=64) for name in ("pad", "sum__ssa_v0")]
        with orch.allocate_domain(name="d", workers=[0, 1], window_size=128, buffers=specs) as domain:
            window = domain[1].buffers["sum__ssa_v0"].tensor(shapes=(1, 8), dtype=DataType.FLOAT32)
            _submit_chip(orch, callables["twice"], arguments((window, "INOUT")), config, 1)
    """
    builds.chip(project / "two/next_levels/twice", fill("f", "x", 1) + fill("g", "x", 2), ["x"])
    builds.distributed(project / "two", host, [], 2)
    script = """
        from pypto.runtime.distributed_runner import DistributedWorker
        DistributedWorker("two", True)()
    """
    errors = execute(project, script).stderr
    assert "writes bytes [0x0000, 0x0020) of device 1's sum on" in errors
    assert "has device 1's sum as an output only" in errors


def test_a_dump_of_one_version_is_the_golden_of_the_next(project):
    execute(project, 'device_runner.run("good", x, y)', "--dump", "before")
    build(project, "good", two_steps("false").replace("2.000000f", "5.000000f"))
    done = execute(project, 'device_runner.run("good", x, y), device_runner.run("good", x, y)', "--expect", "before")
    assert done.returncode == 1 and "wrong values in half_inline3" in done.stderr
    assert "--expect had values for 1 of the 2 launches" in done.stderr


def test_an_error_in_a_forked_process_is_raised_there(project):
    script = """
        import multiprocessing
        device_runner.run("good", x, y)
        child = multiprocessing.get_context("fork").Process(target=device_runner.run, args=("racy", x, y))
        child.start(), child.join()
        raise SystemExit(child.exitcode)
    """
    done = execute(project, script)
    assert done.returncode == 1 and "KernelError" in done.stderr


def test_a_scene_of_simpler_runs_its_cpp(tmp_path):
    pytest.importorskip("ziglang")
    doubles.install(tmp_path, "simpler_setup", doubles.SIMPLER_SETUP)
    kernel = """
        #include <pto/pto-inst.hpp>
        #include "tensor.h"
        extern "C" __aicore__ void kernel_entry(__gm__ int64_t* args) {
            auto cell = (__gm__ int32_t*)((__gm__ ChipTensor*)args[0])->buffer.addr;
            volatile int32_t delay = 0;
            for (int32_t i = 0, n = args[1] * 50000000; i < n; i++) delay++;
            *cell = args[1];
            dcci(cell, SINGLE_CACHE_LINE);
            dsb(DSB_DDR);
        }"""
    orchestration = """
        #include "pto_orchestration_api.h"
        extern "C" void entry(const ChipTaskArgs& given) {
            CoreTaskArgs args;
            args.add_inout(given.tensor(0).ref());
            args.add_scalar(42);
            rt_submit_aiv_task(5, args);
            rt_submit_aiv_task(6, args);
        }"""
    write(tmp_path / "put.cpp", kernel)
    write(tmp_path / "idle.cpp", 'extern "C" void kernel_entry(long* args) {}')
    write(tmp_path / "main.cpp", orchestration)
    script = """
        import os, numpy as np, torch
        from simpler.task_interface import ArgDirection
        from simpler_setup import scene_test
        cells = np.zeros(16, np.int32)
        main = {"source": os.path.abspath("main.cpp"), "function_name": "entry", "signature": [ArgDirection.INOUT]}
        kernels = [{"func_id": id, "source": os.path.abspath(file)} for id, file in ((5, "put.cpp"), (6, "idle.cpp"))]
        scene_test.run({"orchestration": main, "incores": kernels}, cells=torch.Tensor(cells))
        print(cells[0])
    """
    done = execute(tmp_path, script, head="")
    assert (done.stdout, done.stderr) == ("42\n", "ptolab: clean: 1 launch\n")


PYTEST = "-m", "pytest", "-q", "-p", "no:cacheprovider", "-p", "ptolab.pytest_plugin"


@pytest.mark.parametrize("workers", [(), ("-p", "xdist.plugin", "-n", "1")])
def test_pytest_fails_each_test_that_has_an_error(project, workers):
    write(project / "conftest.py", "import pypto")
    runs = {"good": "good", "racy": "racy", "again": "racy"}
    tests = "".join(f"def test_{name}(): device_runner.run({folder!r}, x, y)\n" for name, folder in runs.items())
    write(project / "test_model.py", HEAD + tests)
    done = doubles.python(project, *PYTEST, *workers, "--ptolab", "--ptolab-options=--baseline known.json")
    assert done.returncode == 1 and "2 failed, 1 passed" in done.stdout
    assert "\nerror: 3 launches, 1 error\n" in done.stdout
    assert len(json.loads((project / "known.json").read_text())["findings"]) == 1


def test_without_the_option_the_plugin_imports_nothing(tmp_path):
    test = """
        import sys
        def test_modules():
            assert sorted(name for name in sys.modules if "ptolab" in name) == ["ptolab", "ptolab.pytest_plugin"]
            assert "numpy" not in sys.modules
    """
    write(tmp_path / "test_it.py", textwrap.dedent(test))
    done = doubles.python(tmp_path, *PYTEST)
    assert done.returncode == 0 and "ptolab" not in done.stdout


def test_a_kernel_file_is_sent_to_check(tmp_path, capsys):
    (tmp_path / "k.pto").touch()
    assert main(["exec", str(tmp_path / "k.pto")]) == 2
    assert "use `ptolab check`" in capsys.readouterr().err
