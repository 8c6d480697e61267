"""Times the tracing of kernels of 1,000 tile ops and more, side by side with PTODSL where that is installed.

Both trace the same source file. Each figure is the best of several runs, in CPU time, from the decorator to the module
in memory and then on to its text. ptolab's figures include checking every op against its target's rules.
"""

import importlib.util
import runpy
import tempfile
import time
from pathlib import Path

HEAD = """
def kernel(x: pto.ptr(pto.f32, "gm"), out: pto.ptr(pto.f32, "gm"), rows: pto.i32):
    source = pto.make_tensor_view(x, shape=[65536, 64], strides=[64, 1])
    dest = pto.make_tensor_view(out, shape=[65536, 64], strides=[64, 1])
    a = pto.alloc_tile(shape=[16, 64], dtype=pto.f32)
    b = pto.alloc_tile(shape=[16, 64], dtype=pto.f32)
"""
STEP = [
    "pto.tile.load(source, a, offsets=[ROW, 0])",
    "pto.tile.muls(a, 0.5, b)",
    "pto.tile.exp(b, b)",
    "pto.tile.add(a, b, b)",
    "pto.tile.store(b, dest, offsets=[ROW, 0])",
]


def written_out(ops: int) -> str:
    return "".join(f"    {line.replace('ROW', str(16 * i))}\n" for i in range(ops // len(STEP)) for line in STEP)


def unrolled(ops: int) -> str:
    body = "".join(f"        {line.replace('ROW', '16 * i')}\n" for line in STEP)
    return f"    for i in pto.static_range({ops // len(STEP)}):\n{body}"


def new_tiles(ops: int) -> str:
    """No op repeats an earlier one, so every rule is applied every time."""
    return unrolled(ops) + "".join(f"    {line}\n" for line in HEAD.splitlines() if "alloc_tile" in line)


def branch(row: str, indent: str) -> str:
    body = "".join(f"{indent}    {line.replace('ROW', row)}\n" for line in STEP)
    return f"{indent}with pto.if_(rows > {row}) as branch:\n{indent} with branch.then_:\n{body}"


def unrolled_branches(ops: int) -> str:
    return f"    for i in pto.static_range({ops // len(STEP)}):\n{branch('16 * i', ' ' * 8)}"


def written_out_branches(ops: int) -> str:
    return "".join(branch(str(16 * i), " " * 4) for i in range(ops // len(STEP)))


def best(pto, build, path: Path, runs: int) -> tuple[float, float]:
    times = []
    for _ in range(runs):
        function = runpy.run_path(str(path), {"pto": pto})["kernel"]
        start = time.process_time()
        traced = build(pto.jit(target="a3", kernel_kind="vector")(function))
        built = time.process_time()
        str(traced)
        times.append((built - start, time.process_time() - start))
    return min(first for first, _ in times), min(second for _, second in times)


def main() -> None:
    tools = {"ptolab": lambda kernel: kernel.program()}
    if importlib.util.find_spec("ptodsl"):
        tools["ptodsl"] = lambda kernel: kernel.compile().build()
    print(f"{'kernel':<34}{'tool':<8}{'traced':>10}{'as text':>10}")
    with tempfile.TemporaryDirectory() as folder:
        bodies = unrolled, written_out, new_tiles, unrolled_branches, written_out_branches
        for body, ops in (*((body, 1000) for body in bodies), (unrolled, 10_000), (written_out_branches, 10_000)):
            path = Path(folder, f"{body.__name__}_{ops}.py")
            path.write_text(HEAD + body(ops), encoding="utf-8")
            label, results = f"{ops} ops, {body.__name__.replace('_', ' ')}", []
            for tool, build in tools.items():
                if tool == "ptodsl" and "branches" in label:  # it reuses constants across branches, which MLIR refuses
                    continue
                results.append(best(importlib.import_module(f"{tool}.pto"), build, path, 5 if ops <= 1000 else 2))
                print(f"{label:<34}{tool:<8}" + "".join(f"{1000 * seconds:>7.0f} ms" for seconds in results[-1]))
            if results[1:]:
                print(f"{'':<34}{'ratio':<8}" + "".join(f"{a / b:>10.2f}" for a, b in zip(*results, strict=True)))


if __name__ == "__main__":
    main()
