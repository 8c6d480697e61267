"""Reading build folders, binding their arguments, and what stands in for C++ kernels."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime import builds
from runtime.builds import (
    BLOCK,
    KERNELS,
    SPMD,
    add,
    buffer,
    fill,
    kernel,
    kinds,
    outcome,
    put,
    rows,
    single,
    task,
    tensor,
)

import ptolab

XY = [tensor("x", [-1, 8]), tensor("y", [-1, 8], direction="Out")]
BLOCKS = "launch_spec.set_block_num(x.shapes[0])"
CHAIN = buffer("t", "x.shapes[0]") + add("a", "x", "t", 1, BLOCKS) + add("b", "t", "y", 2, BLOCKS)


@pytest.fixture
def folder(tmp_path):
    return single(tmp_path / "build", CHAIN, XY)


def adds_three(program, count=3, **options):
    y = np.zeros((count, 8), np.float32)
    verdict = program.run(rows(count), y, **options).verdict
    return verdict == "clean" and np.array_equal(y, rows(count) + 3)


def test_blocks_run_in_waves(folder):
    assert adds_three(ptolab.load(folder), count=130)


def test_files_with_a_bom_and_crlf_read_alike(folder):
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert adds_three(ptolab.load(folder))


def test_the_arch_comes_from_the_folder(tmp_path):
    path = single(tmp_path, CHAIN, XY, backend="Ascend950")
    assert (ptolab.load(path).target.name, ptolab.load(path, "a2").target.name) == ("a5", "a2")


def test_check_makes_up_arguments(folder):
    report = ptolab.load(folder).check()
    assert report.verdict == "clean"
    assert "x [128, 8]" in report.assumed[0]


def test_a_fault_that_depends_on_a_made_up_extent_is_a_warning(tmp_path):
    program = ptolab.load(single(tmp_path, buffer("t", 3) + add("a", "x", "t", 1, BLOCKS), XY))
    assert kinds(program.check()) == [("warning", "out-of-bounds")]
    assert kinds(program.check(rows(4), rows(4))) == [("error", "out-of-bounds")]


def test_text_and_cpp_cover_every_kernel(folder):
    program = ptolab.load(folder)
    assert set(ptolab.load(str(program)).modules()[0].symbols()) == set(KERNELS)
    cpp = program.compile(insert_sync=True)
    assert all(f"void {name}(" in cpp for name in KERNELS)


def test_the_command_line_takes_inputs_by_name(folder, tmp_path):
    np.savez(tmp_path / "in.npz", x=rows(2), y=rows(2))
    command = [
        sys.executable,
        "-m",
        "ptolab",
        "run",
        folder,
        "--inputs",
        tmp_path / "in.npz",
        "-o",
        tmp_path / "out.npz",
    ]
    subprocess.run(command, check=True)
    assert np.array_equal(np.load(tmp_path / "out.npz")["y"], rows(2) + 3)


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ([rows()], {}, r"takes 2 arguments \(x, y\), not 1"),
        ([rows(), rows().reshape(2, 4)], {}, r"y must have shape \[\?, 8\], not \[2, 4\]"),
        ([rows().astype(np.float16), rows()], {}, "x must have f32 elements, not float16"),
        ([rows(), 3], {}, "y takes a NumPy array"),
        ([rows(), rows()], {"devices": 2}, "was built for 1 device, not 2"),
        ([rows(), rows()], {"blocks": 2}, "`blocks` does not apply"),
        ([rows(), rows()], {"entry": "add"}, "has no entry add; it has main"),
        ([rows(), rows()], {"stand_ins": {"add": print}}, "no C\\+\\+ kernel or sub-worker is called add"),
    ],
)
def test_bad_arguments_are_named(folder, args, options, message):
    with pytest.raises(ptolab.InputError, match=message):
        ptolab.load(folder).run(*args, **options)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("compiled_meta.json", None, None, "compiled_meta.json: No such file"),
        ("kernel_config.py", None, None, "kernel_config.py: No such file"),
        ("orchestration/main.cpp", None, None, "main.cpp: No such file"),
        ("ptoas/fill.pto", None, None, r"kernel_config.py:6:5: no .pto file in \S+ defines the kernel fill"),
        ("compiled_meta.json", '"params"', "params", "compiled_meta.json:1:2: Expecting property name"),
        ("compiled_meta.json", "fp32", "fp33", "parameter 0: unknown dtype 'fp33'"),
        ("compiled_meta.json", "[-1, 8]", '"wide"', "parameter 0: `shape` cannot be 'wide'"),
        ("compiled_meta.json", "Ascend910B", "Other", "unknown backend 'Other'"),
        ("kernel_config.py", "KERNELS = [", "KERNELS = [[", "kernel_config.py:4:"),
        ("kernel_config.py", "KERNELS", "OTHERS", "has no `KERNELS`"),
        ("kernel_config.py", '"func_id": 1', '"func_id": 0', "two kernels have the id 0"),
        ("kernel_config.py", "tensormap_and_ringbuffer", "other", "unknown runtime 'other'"),
        ("orchestration/main.cpp", "aicpu_orchestration_entry", "other", "there is no function `aicpu_orch"),
        ("ptoas/add.pto", "%x_tile, %c", "%nothing, %c", r"add.pto:\d+:\d+: .*%nothing"),
    ],
)
def test_a_broken_folder_is_refused_at_load(folder, file, old, new, message):
    path = folder / file
    path.write_text(path.read_text().replace(old, new)) if old else path.unlink()
    with pytest.raises(ptolab.InputError, match=message):
        ptolab.load(folder)


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(ptolab.InputError, match="is not a PyPTO build folder"):
        ptolab.load(tmp_path)


def test_several_programs_without_a_host_are_entries(tmp_path):
    single(tmp_path / "next_levels/chain", CHAIN, XY)
    single(tmp_path / "next_levels/racy", fill("a", "y", 1) + fill("b", "y", 2), [tensor("y")])
    program = ptolab.load(tmp_path)
    assert adds_three(program, entry="chain")
    assert kinds(program.check()) == [("error", "race")]
    with pytest.raises(ptolab.InputError, match="needs an entry; it has chain, racy"):
        program.run(rows())


@pytest.mark.parametrize(
    ("expression", "extent", "expected"),
    [
        ("muli %n, %c4", 24, 6),
        ("addi %c2, %n", 24, 22),
        ("subi %n, %c2", 24, 26),
        ("subi %c8, %n", 3, 5),
        ("divsi %n, %c4", 3, 12),
    ],
)
def test_dynamic_extents_are_worked_out_from_the_tensors(tmp_path, expression, extent, expected):
    body = f"%rows = arith.{expression} : index\n" + builds.row("x", rows="%rows") + put("%n", "%cell")
    kernels = {"measure": kernel("measure", "%x: !pto.ptr<f32>, %cell: !pto.ptr<i64>, %n: index, %unused: index", body)}
    parameters = [XY[0], tensor("cell", [1], "int64")]
    cell = np.zeros(1, np.int64)
    path = single(tmp_path, task("a", 0, "add_input(x)", "add_output(cell)"), parameters, kernels=kernels)
    ptolab.load(path).run(rows(extent), cell)
    assert cell[0] == expected


def mixed_pair():
    """The cube core and each lane write their number, from 1, to a cache line of their own."""
    place = "%first = arith.muli %block, %c4 : index\n%line = arith.addi %first, %slot : index\n"
    place += "%at = arith.muli %line, %c8 : index\n%number = arith.addi %line, %c1 : index\n" + put(
        "%number", "%out", "%at"
    )
    lane = "%lane = arith.index_cast %__pypto_spmd_subblock_idx : i32 to index\n%slot = arith.addi %lane, %c1 : index\n"
    own = f"%out: !pto.ptr<i64>, {SPMD}"
    return (
        kernel("pair_aic", own, BLOCK + "%slot = arith.constant 0 : index\n" + place, "cube"),
        kernel("pair_aiv", own + ", %__pypto_spmd_subblock_idx: i32", BLOCK + lane + place),
    )


def test_the_layout_without_ptoas(tmp_path):
    body = """
    // Task 0: fill
    FILL
    // Group pair: MixedKernels (AIC + AIV lanes)
    CoreTaskArgs both; both.add_output(out); both.launch_spec.set_core_num(2);
    MixedKernels mixed_1 = {5, 3, 3};
    rt_submit_task(mixed_1, both);
    """.replace("FILL", fill("a", "y", 7))
    single(tmp_path, body, [tensor("y"), tensor("out", [8, 8], "int64")])
    shutil.rmtree(tmp_path / "ptoas")
    (tmp_path / "kernel_config.py").unlink()
    builds.write(tmp_path / "kernels/aiv/fill.pto", KERNELS["fill"])
    builds.write(tmp_path / "kernels/pair.pto", "".join(mixed_pair()))
    y, out = rows(), np.zeros((8, 8), np.int64)
    assert ptolab.load(tmp_path).run(y, out).verdict == "clean"
    assert (y == 7).all()
    assert out[:, 0].tolist() == [1, 2, 3, 0, 5, 6, 7, 0]


def test_each_block_gets_its_own_share_of_the_pipe_workspace(tmp_path):
    pipe = "{dir_mask = 1, slot_size = 1024, slot_num = 2} (gm_slot_buffer = %pipe : !pto.ptr<f32>,"
    pipe += " c2v_consumer_buf = %zero : i32, v2c_consumer_buf = %zero : i32)\n"
    zero = "%zero = arith.constant 0 : i32\n%one = arith.constant 1.0 : f32\n"
    mark = (
        builds.row("pipe") + f"pto.texpands ins(%one : f32) outs(%pipe_tile : {builds.TILE})\n" + builds.store("pipe")
    )
    kernels = {
        "k_aic": kernel("k_aic", f"%pipe: !pto.ptr<f32>, {SPMD}", f"{zero}pto.aic_initialize_pipe {pipe}", "cube"),
        "k_aiv": kernel("k_aiv", "%pipe: !pto.ptr<f32>", zero + mark),
    }
    body = "CoreTaskArgs a; a.add_output(pipe); a.launch_spec.set_block_num(3);"
    body += "MixedKernels m = {0, 1, INVALID_KERNEL_ID}; rt_submit_task(m, a);"
    workspace = np.zeros(3 * 512, np.float32)
    outcome(single(tmp_path, body, [tensor("pipe", [-1])], kernels=kernels), workspace, check=False)
    assert np.flatnonzero(workspace)[::8].tolist() == [0, 512, 1024]


@pytest.mark.parametrize(
    ("blocks", "together", "expected"), [(4, True, []), (4, False, ["warning"]), (49, False, ["error"])]
)
def test_a_barrier_needs_its_blocks_to_be_resident(tmp_path, blocks, together, expected):
    barrier = "pto.syncall() mode = #pto.sync_all_mode<hard>, core_type = #pto.sync_core_type<aiv_only>"
    calls = f"launch_spec.set_block_num({blocks})", f"launch_spec.set_require_sync_start({int(together)})"
    report = outcome(single(tmp_path, task("a", 0, *calls), [], kernels={"meet": kernel("meet", "", barrier)}))
    assert sorted({finding.severity for finding in report.findings})[:1] == expected


def test_a_strided_slice_that_was_dropped_is_flagged(tmp_path):
    whole = "!pto.tile_buf<vec, 16x8xf32>"
    body = f"%t = pto.alloc_tile : {whole}\n"
    body += f"%column = pto.subview %t[%c0, %c0] sizes [16, 1] : {whole} -> !pto.tile_buf<vec, 16x1xf32>\n"
    body += f"%top = pto.subview %t[%c0, %c0] sizes [2, 8] : {whole} -> !pto.tile_buf<vec, 2x8xf32>\n"
    (finding,) = outcome(single(tmp_path, "", [], kernels={"k": kernel("k", "", body)})).findings
    assert (finding.severity, finding.locations[0].text[:7]) == ("warning", "%column")


@pytest.fixture
def with_cpp(tmp_path):
    body = buffer("t") + task("a", 3, "add_input(x)", "add_output(t)", "add_scalar(to_u64(0.5f))", "add_scalar(-2)")
    return ptolab.load(single(tmp_path, body + add("b", "t", "y", 1), XY, external=["native"]))


def test_a_cpp_kernel_without_a_stand_in_is_incomplete(with_cpp):
    report = outcome(with_cpp, rows(), rows())
    assert report.verdict == "incomplete"
    assert [finding.message for finding in report.findings] == ["native is a C++ kernel, and was skipped"]


def test_a_stand_in_does_the_work_of_a_cpp_kernel(with_cpp):
    def native(x, t, scale, offset):
        assert not x.flags.writeable
        t[...] = x * scale + offset

    y = rows()
    assert with_cpp.run(rows(), y, stand_ins={"native": native}).verdict == "clean"
    assert np.array_equal(y, rows() / 2 - 1)


def test_a_stand_in_raises_to_its_author(with_cpp):
    with pytest.raises(IndexError):
        with_cpp.run(rows(), rows(), stand_ins={"native": lambda x, *_: x[5]})


def test_threads_share_programs_without_interfering(tmp_path):
    programs = [ptolab.load(single(tmp_path / str(n), CHAIN.replace("2.0", f"{n}.0"), XY)) for n in range(4)]

    def run(number):
        y = np.zeros((9, 8), np.float32)
        report = programs[number % 4].run(rows(9, number), y, seed=number)
        return report.verdict == "clean" and np.array_equal(y, rows(9, number) + 1 + number % 4)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(run, range(80)))
    finally:
        sys.setswitchinterval(interval)
