"""Counts the sync instructions that ptolab inserts, beside those of ptoas if it is installed.

    python benchmarks/sync_count.py [FILE or FOLDER ...] [-k REGEX]

With no paths, it uses a few kernels of its own. A file's architecture is the one that its module names, and its level
is 3 if its tiles have addresses. The counts are of instructions in the text, not of those that a run executes.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import ptolab

COLUMNS = ("flags", "barriers", "PIPE_ALL")
SYNC = re.compile(r"pto\.(?:(set_flag|wait_flag)|barrier <(\w+)>)")
VIEW = "!pto.tensor_view<?x?xf16>"


class Writer:
    """Writes a kernel on three f16 matrices of 1024 x 1024."""

    def __init__(self, name, kind):
        self.name, self.kind = name, kind
        self.lines = [f"%c{n} = arith.constant {n} : index" for n in (0, 1, 64, 128, 1024)]
        self.lines += [
            f"%{p}v = pto.make_tensor_view %{p}, shape = [%c1024, %c1024], strides = [%c1024, %c1] : {VIEW}"
            for p in "abc"
        ]
        self.types = {}

    def tile(self, name, space, layout=""):
        self.types[name] = f"!pto.tile_buf<{space}, 64x64x{'f32' if space == 'acc' else 'f16'}{layout}>"
        self.lines.append(f"%{name} = pto.alloc_tile : {self.types[name]}")

    def window(self, matrix, row, col):
        name = f"w{len(self.lines)}"
        self.types[name] = "!pto.partition_tensor_view<64x64xf16>"
        place = f"offsets = [%{row}, %{col}], sizes = [%c64, %c64]"
        self.lines.append(f"%{name} = pto.partition_view %{matrix}v, {place} : {VIEW} -> {self.types[name]}")
        return name

    def op(self, op, *names):
        ins, outs = (
            f"{', '.join('%' + n for n in group)} : {', '.join(self.types[n] for n in group)}"
            for group in (names[:-1], names[-1:])
        )
        self.lines.append(f"pto.{op} ins({ins}) outs({outs})")

    def loop(self, index, step):
        self.lines.append(f"scf.for %{index} = %c0 to %c1024 step %c{step} {{")

    def save(self, folder):
        pointers = ", ".join(f"%{p}: !pto.ptr<f16>" for p in "abc")
        head = f"func.func @{self.name}({pointers}) attributes {{pto.kernel_kind = #pto.kernel_kind<{self.kind}>}} {{"
        lines = ['module attributes {pto.target_arch = "a3"} {', head, *self.lines, "return", "}", "}"]
        (folder / f"{self.name}.pto").write_text("\n".join(lines) + "\n")


def gated_product():
    k = Writer("gated_product", "vector")
    for name in "xyz":
        k.tile(name, "vec")
    k.loop("i", 64)
    k.loop("j", 64)
    k.op("tload", k.window("a", "i", "j"), "x")
    k.op("tload", k.window("b", "i", "j"), "y")
    k.op("texp", "y", "y")
    k.op("tmul", "x", "y", "z")
    k.op("tstore", "z", k.window("c", "i", "j"))
    k.lines += ["}", "}"]
    return k


def matmul(name, stages):
    k = Writer(name, "cube")
    blocked = ", blayout=col_major, slayout=row_major"
    k.tile("sum", "acc", blocked + ", fractal=1024")
    for s in range(stages):
        k.tile(f"a{s}", "mat", blocked)
        k.tile(f"b{s}", "mat", blocked)
        k.tile(f"l{s}", "left", ", slayout=row_major")
        k.tile(f"r{s}", "right", ", slayout=col_major")
    k.loop("i", 64)
    k.loop("k0", 64 * stages)
    k.lines += ["%k1 = arith.addi %k0, %c64 : index", "%first = arith.cmpi eq, %k0, %c0 : index"]
    for s in range(stages):
        k.op("tload", k.window("a", "i", f"k{s}"), f"a{s}")
        k.op("tload", k.window("b", f"k{s}", "c0"), f"b{s}")
        k.op("tmov", f"a{s}", f"l{s}")
        k.op("tmov", f"b{s}", f"r{s}")
        if s == 0:
            k.lines.append("scf.if %first {")
            k.op("tmatmul", "l0", "r0", "sum")
            k.lines.append("} else {")
        k.op("tmatmul.acc", "sum", f"l{s}", f"r{s}", "sum")
        k.lines += ["}"] * (s == 0)
    k.lines.append("}")
    k.op("tstore", "sum", k.window("c", "i", "c0"))
    k.lines.append("}")
    return k


def count(text):
    kinds = ("flags" if flag else "PIPE_ALL" if pipe == "PIPE_ALL" else "barriers" for flag, pipe in SYNC.findall(text))
    return Counter(kinds)


def measure(path, ptoas):
    """The counts of both tools and ptolab's CPU time, or None if either refuses the file."""
    level = 3 if re.search(r"alloc_\w*tile\s+addr", path.read_text(errors="replace")) else 2
    start = time.process_time()
    try:
        program = ptolab.load(path)
        ours = program.compile(level=level, insert_sync=True, emit="ir")
    except ptolab.InputError as error:
        print(f"skipped: {str(error).splitlines()[0]}", file=sys.stderr)
        return None
    seconds = time.process_time() - start
    if not ptoas:
        return count(ours), Counter(), seconds
    flags = [f"--pto-arch={program.target.name}", f"--pto-level=level{level}", "--enable-insert-sync", "--emit-pto-ir"]
    theirs = subprocess.run([ptoas, *flags, str(path)], capture_output=True, text=True, check=False)
    if theirs.returncode:
        print(f"skipped: ptoas refuses {path}", file=sys.stderr)
        return None
    return count(ours), count(theirs.stdout), seconds


def report(paths):
    ptoas = shutil.which("ptoas")
    rows = [row for path in paths if (row := measure(path, ptoas))]
    ours, theirs = (sum((row[side] for row in rows), Counter()) for side in (0, 1))
    print(f"{len(rows)} files; ptolab took {sum(row[2] for row in rows):.2f} s of CPU time to load and compile them")
    print(f"{'':8}" + "".join(f"{name:>10}" for name in (*COLUMNS, "total")))
    for name, counts in [("ptolab", ours), *([("ptoas", theirs)] if ptoas else [])]:
        print(f"{name:8}" + "".join(f"{counts[column]:>10}" for column in COLUMNS) + f"{counts.total():>10}")
    if theirs:
        more = sum(mine.total() > other.total() for mine, other, _ in rows)
        print(f"{1 - ours.total() / theirs.total():.1%} fewer in all; more than ptoas in {more} files")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("-k", default="", metavar="REGEX", help="only the files whose name matches")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for kernel in (gated_product(), matmul("matmul", 1), matmul("matmul_two_stages", 2)):
            kernel.save(Path(folder))
        roots = args.paths or [Path(folder)]
        files = [file for root in roots for file in (sorted(root.rglob("*.pto")) if root.is_dir() else [root])]
        report([file for file in files if re.search(args.k, file.name)])


if __name__ == "__main__":
    main()
